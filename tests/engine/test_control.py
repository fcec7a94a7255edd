"""The base commit runs beside the pull request before anyone is blamed or excused."""

import json
import sys
import venv

import pytest
from support.provider import Provider, Said
from support.repos import Repo
from support.servers import refusing_url

CASES = [f"c{number}" for number in range(8)]
AGENT = """
import os

def answer(text):
    with open(os.environ["CALLS"], "a") as log: print(os.getcwd(), file=log)
    return "" if text in os.environ.get("DRIFT", "").split() else text
"""
MODEL_AGENT = """
import json, os, urllib.request

def answer(text):
    body = {"model": os.environ.get("MODEL", "m"), "messages": [{"role": "user", "content": text}]}
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    headers["content-type"] = "application/json"
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""
SERVER = """
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from agent import answer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, text = 200, answer(asked["input"])
        except Exception:
            sys.excepthook(*sys.exc_info())
            status, text = 500, "Internal Server Error"
        self.send_response(status if self.path == "/chat" else 404)
        self.send_header("content-length", len(text))
        self.end_headers()
        self.wfile.write(text.encode())

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def broken(line):
    return AGENT.replace("    return", f"    {line}\n    return")


class Project:
    """A repository with a baseline on `main`, and a branch to change."""

    def __init__(self, sandbox, code=AGENT, files=None, *, env=None, recorded=True, **settings):
        self.sandbox, self.temporary = sandbox, sandbox.path.parent / "tmp"
        self.temporary.mkdir()
        self.calls = sandbox.path.parent / "calls"
        self.env = {"CALLS": str(self.calls), "TMPDIR": str(self.temporary)} | (env or {})
        sandbox.project(code, CASES, **{"concurrency": 8} | settings).write(files or {})
        self.env["PYTHONDONTWRITEBYTECODE"] = "1"
        self.repo = Repo.create(sandbox.path, {})
        if recorded:
            assert sandbox.fairgate("record", env=self.env).code == 0
        self.repo.switch("change", "main")

    def run(self, files=None, *arguments, **env):
        self.repo.commit(files)
        self.calls.unlink(missing_ok=True)
        refs = self.repo.git("for-each-ref")
        result = self.sandbox.fairgate("run", *arguments, env=self.env | env)
        assert (self.repo.git("for-each-ref"), self.repo.git("status", "-s")) == (refs, "")
        assert not list(self.temporary.iterdir())
        return result

    def manifest(self, old, new):
        text = json.dumps(json.loads((self.sandbox.path / "fairgate.yml").read_text()))
        assert old in text
        return {"fairgate.yml": text.replace(old, new)}

    @property
    def folders(self):
        return set(self.calls.read_text().split())


def served(port="${FAIRGATE_PORT}"):
    serve = [sys.executable, "server.py", str(port)]
    return {"http": f"http://127.0.0.1:{port}/chat", "serve": serve}


def blamed(result):
    return {name for name, case in result.cases.items() if case["blocking"]}


def test_a_run_with_no_suspect_never_runs_the_base(sandbox):
    project = Project(sandbox, policy="regression", agent={"control": "trusted"})
    assert project.run({"notes.txt": "harmless"}).report["verdict"] == "pass"
    assert project.folders == {str(sandbox.path)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"agent.py": None}, "No module named 'agent'"),
        ({"agent.py": "import forgotten\n" + AGENT}, "No module named 'forgotten'"),
        ({"build.sh": "echo no wheel for it; exit 1"}, "no wheel for it"),
        ({"agent.py": broken("while True: pass")}, "deadline"),
        ({"agent.py": broken("os.kill(os.getpid(), 11)")}, "Segmentation fault"),
    ],
)
def test_a_break_that_no_infrastructure_explains_is_red(sandbox, change, words):
    timeout = 0.5 if words == "deadline" else 60
    project = Project(
        sandbox,
        files={"build.sh": ""},
        agent={"build": "sh build.sh"},
        recorded=False,
        timeout=timeout,
    )
    result = project.run(change)
    assert (result.code, words in result.comment, "side by side" in result.comment) == (
        1,
        True,
        True,
    )

    project.repo.git("branch", "--force", "main", "HEAD")
    assert project.run({"notes.txt": "harmless"}).report["verdict"] == "ungraded"


@pytest.mark.parametrize("fixed_port", [False, True])
def test_an_error_in_the_server_that_fairgate_started_is_red(sandbox, fixed_port):
    with refusing_url() as url:
        agent = served(url.rpartition(":")[2]) if fixed_port else served()
    project = Project(sandbox, files={"server.py": SERVER}, agent=agent)
    result = project.run({"agent.py": broken("misspelt")})
    assert (result.code, "NameError" in result.comment) == (1, True)


def test_a_registry_that_fails_once_is_not_red(sandbox):
    once = 'test -e "$CALLS.tried" || { touch "$CALLS.tried"; echo it broke; exit 1; }'
    project = Project(sandbox, agent={"build": once}, recorded=False)
    assert project.run({"notes.txt": "harmless"}).report["verdict"] == "pass"


def test_an_outage_is_never_put_to_the_control(sandbox):
    project = Project(sandbox, agent={"control": "trusted"})
    result = project.run({"agent.py": broken("raise ConnectionRefusedError(111, 'refused')")})
    assert (set(result.outcomes.values()), project.folders) == (
        {"unavailable"},
        {str(sandbox.path)},
    )


@pytest.mark.parametrize("policy", ["strict", "regression"])
def test_drift_is_excused_and_a_break_during_it_is_not(sandbox, policy):
    project = Project(sandbox, policy=policy, agent={"control": "trusted"})
    innocent = project.run({"notes.txt": "harmless"}, DRIFT="c1")
    assert (innocent.code, innocent.outcomes["c1"]) == (0, "environment")
    guilty = project.run({"agent.py": broken("if text == 'c2': return ''")}, DRIFT="c1")
    assert (guilty.code, blamed(guilty)) == (1, {"c2"})
    again = sandbox.fairgate("regrade", env=project.env)
    assert (again.code, again.outcomes) == (1, guilty.outcomes)


@pytest.mark.parametrize("control", ["auto", "off"])
def test_an_agent_that_may_be_a_wrapper_is_never_excused(sandbox, control):
    project = Project(sandbox, agent={"control": control})
    assert blamed(project.run({"notes.txt": "deployed"}, DRIFT="c1")) == {"c1"}


def test_a_base_that_lacks_an_ignored_file_excuses_nothing(sandbox):
    code = broken("if not os.path.exists('index.db'): return ''")
    files = {".gitignore": "index.db", "index.db": ""}
    project = Project(sandbox, code, files, agent={"control": "trusted"})
    change = code.replace("    return", "    if text == 'c2': return ''\n    return")
    assert blamed(project.run({"agent.py": change})) == {"c2"}


def test_an_editable_install_excuses_nothing(sandbox):
    files = {".gitignore": ".venv", "src/shop.py": "def reply(text): return text"}
    sandbox.write(files)
    venv.create(sandbox.path / ".venv", symlinks=True)
    packages = next(sandbox.path.glob(".venv/lib/*/site-packages"))
    (packages / "_shop.pth").write_text(str(sandbox.path / "src"))
    project = Project(sandbox, "from shop import reply as answer", agent={"control": "trusted"})
    result = project.run({"src/shop.py": "def reply(text): return '' if text == 'c2' else text"})
    control = result.report["suites"][0]["control"]
    assert (blamed(result), control["excuses"]) == ({"c2"}, False)


def test_an_edited_assertion_hides_no_break(sandbox):
    project = Project(sandbox, policy="regression", **{"assert": [{"contains": "c"}]})
    edit = project.manifest('"contains": "c"', '"contains": "c", "ignore_case": true')
    assert project.run(edit | {"agent.py": broken("return 'no'")}).code == 1


def test_a_scorer_that_only_the_change_makes_raise_is_red(sandbox):
    files = {"scorers.py": "def has_a_letter(case, run): return run.output[0].isalpha()"}
    scorer = {"assert": [{"python": "scorers:has_a_letter"}]}
    result = Project(sandbox, files=files, **scorer).run({"agent.py": broken("return ''")})
    assert (result.code, "IndexError" in result.comment) == (1, True)


def test_verify_looks_where_each_side_ran(sandbox):
    code = broken("open(f'{text}.made', 'w').close()")
    files = {".gitignore": "*.made", "check.sh": 'rm "$FAIRGATE_CASE_ID.made"'}
    settings = {"assert": [{"verify": ["sh", "check.sh"]}], "agent": {"control": "trusted"}}
    result = Project(sandbox, code, files, **settings).run({"agent.py": AGENT})
    assert result.code == 1
    assert {
        case["side_by_side"]["result"] for case in result.cases.values() if case["side_by_side"]
    } == {"blamed"}


def test_the_control_runs_after_shards(sandbox):
    project = Project(sandbox, policy="regression")
    project.repo.commit({"agent.py": None})
    for shard in "12":
        sandbox.fairgate("run", "--shard", f"{shard}/2", "--out", f".fairgate/{shard}")
    assert sandbox.fairgate("merge", ".fairgate/1", ".fairgate/2", env=project.env).code == 1


def test_a_new_model_behind_the_same_name_is_named_and_excused(sandbox):
    with Provider() as provider:
        project = Project(
            sandbox, MODEL_AGENT, env=provider.environment, agent={"gateway": "openai"}
        )
        provider.version = "2027-01-01"
        provider.model = lambda asked: Said("" if asked.text == "c1" else "fine")
        result = project.run({"notes.txt": "harmless"}, "--live")
    assert (result.code, result.outcomes["c1"]) == (0, "environment")
    assert "m-2027-01-01" in result.comment


def test_a_model_upgrade_merges_after_one_accept_and_a_further_break_blocks(sandbox):
    def with_model(fails):
        return {"agent.py": broken(f"if text in {fails}: return ''")}

    project = Project(sandbox, with_model(CASES[3:8])["agent.py"], policy="regression")
    project.sandbox.project(AGENT, [*CASES, "c8"], policy="regression", concurrency=8)
    red = project.run(with_model(CASES[:3]))
    assert (blamed(red), "fairgate accept" in red.comment) == (set(CASES[:3]), True)

    assert sandbox.fairgate("accept", "--reason", "The new model: better overall").code == 0
    accepted = project.run()
    assert (accepted.code, "better overall" in accepted.comment) == (0, True)
    assert blamed(project.run(with_model([*CASES[:3], "c8"]))) == {"c8"}
    assert project.run(with_model(CASES[:3]), "--evals-from", "base").code == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--until", "2020-01-01"], "has passed"),
        (["--until", "01/02/2030"], "YYYY-MM-DD"),
        (["--case", "s/c9"], "matches nothing"),
        (["--case", "s/c0"], "nothing in those cases blocks"),
    ],
)
def test_accept_refuses_what_it_cannot_write(sandbox, flags, said):
    sandbox.project("def answer(text): return '' if text == 'c1' else text", CASES).fairgate("run")
    result = sandbox.fairgate("accept", "--reason", "known", *flags)
    assert (result.code, said in result.stderr) == (2, True)
    assert not (sandbox.path / "fairgate.accepted.yml").exists()
