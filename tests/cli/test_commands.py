"""The command line's own behaviour."""

import os
import pty
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from support.repos import Repo
from support.results import NOW
from support.sandbox import FAIRGATE, Sandbox

from fairgate import Report, save_report
from fairgate.cli import commands, execute
from fairgate.version import __version__

AGENT = "def answer(text):\n    print('my own log')\n    return '' if text == 'wrong' else text"


def test_version_and_help(sandbox):
    assert sandbox.fairgate("--version").stdout == f"fairgate {__version__}\n"
    bare = sandbox.fairgate()
    assert bare.code == 2
    assert "exit codes" in bare.stderr


def test_a_run_outside_git_writes_a_folder_that_ignores_itself(sandbox):
    sandbox.project(AGENT, ["right", "wrong"])
    result = sandbox.fairgate("run", "--junit", "out/j.xml", "--html", "out/p.html")
    assert (result.code, result.report["baseline"], result.report["commit"]) == (1, None, None)
    assert result.stdout.startswith("FAIL")
    assert (result.out / ".gitignore").read_text() == "*\n"
    assert ElementTree.parse(sandbox.path / "out/j.xml").getroot().get("failures") == "1"
    assert "wrong" in (sandbox.path / "out/p.html").read_text()


@pytest.mark.parametrize("command", [["show"], ["accept", "--reason", "r"]])
def test_a_case_of_a_skipped_run_is_a_wrong_call(tmp_path, capsys, command):
    save_report(Report(started_at=NOW, verdict="skipped"), tmp_path / "report.json")
    assert execute([*command, str(tmp_path), "--case", "s/a"]) == 2
    assert "that run has no cases" in capsys.readouterr().err


def test_a_case_is_shown_in_full_with_the_agents_log(sandbox):
    result = sandbox.project(AGENT, ["right", "wrong"]).fairgate("run", "--case", "s/right")
    assert (result.code, list(result.cases)) == (0, ["right"])
    assert "my own log" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--suite", "t"], "--suite `t` matches nothing"),
        (["run", "--case", "right"], "did you mean `s/right`?"),
        (["run", "--shard", "3/2"], "write I/N"),
        (["run", "other.yml"], "other.yml does not exist"),
        (["run", "--base", "main"], "needs a git repository"),
        (["run", "--resume", "agent.py"], "agent.py is corrupt"),
        (["compare", "agent.py", "none.json"], "agent.py is corrupt"),
        (["history"], "outside a git repository"),
        (["action"], "is not set"),
    ],
)
def test_a_wrong_call_exits_2_and_says_why(sandbox, monkeypatch, capsys, arguments, said):
    monkeypatch.chdir(sandbox.project(AGENT, ["right"]).path)
    assert execute(arguments) == 2
    assert said in "".join(capsys.readouterr())


def test_a_bug_does_not_exit_as_a_failure(monkeypatch):
    monkeypatch.setattr(commands, "dispatch", lambda arguments: 1 / 0)
    assert execute(["run"]) == 3


def test_the_root_manifest_is_found_from_a_subfolder(sandbox):
    Repo.create(sandbox.project(AGENT, ["right"]).write({"inner/file": ""}).path, {})
    assert Sandbox(sandbox.path / "inner").fairgate("run").report["key"] == "default"


def test_validate_counts_runs_and_calls_nothing(sandbox):
    sandbox.project("open('imported', 'w')", list("abcdefghij"), policy="regression")
    result = sandbox.fairgate("validate")
    assert result.code == 0
    assert "(10 to 1,300)" in result.stdout
    assert result.stdout.partition("1,300)")[2].split()[0] == "80"
    assert not (sandbox.path / "imported").exists()


def test_compare_counts_wins(sandbox):
    sandbox.project(AGENT, ["right", "wrong"]).fairgate("run", "--out", "a")
    sandbox.write({"agent.py": "def answer(text): return text"}).fairgate("run", "--out", "b")
    assert "A wins 0, B wins 1, 1 tie" in sandbox.fairgate("compare", "a", "b").stdout


@pytest.mark.parametrize(("no_color", "colored"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(sandbox, no_color, colored):
    ours, theirs = pty.openpty()
    folder = sandbox.project(AGENT, ["right"]).path
    subprocess.run(
        [*FAIRGATE, "run"], cwd=folder, stdout=theirs, env=os.environ | {"NO_COLOR": no_color}
    )
    assert (b"\x1b[" in os.read(ours, 9999)) == colored
    os.close(ours)
    os.close(theirs)


def test_a_reader_that_leaves_early_changes_neither_report_nor_exit_code(sandbox):
    process = sandbox.project(AGENT, ["right", "wrong"]).start("run")
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 1
    assert (sandbox.path / ".fairgate/report.json").exists()


def test_import_prints_a_dataset_that_runs_in_any_locale(sandbox):
    config = (
        "tests:\n- vars: {q: café}\n  assert: [{type: contains, value: café}, {type: latency2}]"
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    imported = sandbox.write({"old.yaml": config}).fairgate(
        "import", "promptfoo", "old.yaml", env=ascii_only
    )
    assert (imported.code, "old.yaml:3" in imported.stderr) == (0, True)
    suites = [{"name": "s", "cases": "new.yml"}]
    sandbox.project("def answer(input): return 'un café'", [], top={"suites": suites})
    assert sandbox.write({"new.yml": imported.stdout}).fairgate("run").report["verdict"] == "pass"
