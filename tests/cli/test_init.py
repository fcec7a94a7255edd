import yaml
from support.repos import Repo
from support.sandbox import Sandbox

WORKFLOW = ".github/workflows/fairgate.yml"


def steps(sandbox):
    jobs = yaml.safe_load((sandbox.path / WORKFLOW).read_text())["jobs"].values()
    return [step for job in jobs for step in job["steps"] if "fairgate" in step.get("uses", "")]


def test_two_commands_lead_from_a_function_to_a_graded_run_and_a_workflow(sandbox):
    sandbox.write({"bot/chat.py": "def reply(text): return 'Hello'"})
    assert sandbox.fairgate("init", "bot/chat.py:reply", "--action", "acme/fairgate@v1").code == 0
    result = sandbox.fairgate("run")
    assert result.cases["greeting"]["trials"][0]["output"] == "Hello"
    assert [step["uses"] for step in steps(sandbox)] == ["acme/fairgate@v1"] * 2


def test_with_no_agent_it_still_runs_and_it_overwrites_nothing(sandbox):
    sandbox.write({WORKFLOW: "mine"})
    assert f"Kept {WORKFLOW}" in sandbox.fairgate("init").stdout
    assert sandbox.fairgate("run").report["verdict"] == "pass"
    before = (sandbox.path / "fairgate.yml").read_text()
    sandbox.fairgate("init", "other:agent")
    assert (sandbox.path / "fairgate.yml").read_text() == before
    assert (sandbox.path / WORKFLOW).read_text() == "mine"


def test_the_workflow_fits_the_branch_and_the_folder(sandbox):
    Repo.create(sandbox.path, {"bots/one/file": ""}).git("branch", "--move", "trunk")
    Sandbox(sandbox.path / "bots/one").fairgate("init")
    workflow = yaml.safe_load((sandbox.path / WORKFLOW).read_text())
    assert workflow[True]["push"]["branches"] == ["trunk"]
    assert [step["with"]["manifest"] for step in steps(sandbox)] == ["bots/one/fairgate.yml"] * 2


def test_before_the_first_commit_the_workflow_names_the_branch_to_come(sandbox):
    Repo.create(sandbox.path).git("symbolic-ref", "HEAD", "refs/heads/master")
    sandbox.fairgate("init")
    workflow = yaml.safe_load((sandbox.path / WORKFLOW).read_text())
    assert workflow[True]["push"]["branches"] == ["master"]


def test_it_says_what_ci_still_lacks_for_a_second_agent(sandbox):
    Repo.create(sandbox.path, {WORKFLOW: "mine", "two/pyproject.toml": ""})
    said = Sandbox(sandbox.path / "two").fairgate("init").stdout
    assert "`manifest: two/fairgate.yml`" in said
    assert "`build: uv pip install -e .`" in said


def test_a_package_under_src_runs_before_it_is_installed(sandbox):
    graph = "from bot.words import HELLO\ndef reply(text): return HELLO"
    files = {"__init__.py": "", "words.py": "HELLO = 'Hello'", "graph.py": graph}
    sandbox.write({f"src/bot/{name}": text for name, text in files.items()})
    sandbox.fairgate("init", "src/bot/graph.py:reply")
    assert "python: bot.graph:reply" in (sandbox.path / "fairgate.yml").read_text()
    assert sandbox.fairgate("run").report["verdict"] == "pass"


def test_the_projects_provider_and_lock_file_fill_in_both_files(sandbox):
    sandbox.write({"pyproject.toml": 'dependencies = ["anthropic"]', "uv.lock": ""})
    said = sandbox.fairgate("init", "bot:reply").stdout
    assert yaml.safe_load((sandbox.path / "fairgate.yml").read_text())["agent"] == {
        "python": "bot:reply",
        "gateway": "anthropic",
        "build": "uv sync --frozen --inexact",
    }
    workflow = yaml.safe_load((sandbox.path / WORKFLOW).read_text())
    assert workflow["env"] == {"ANTHROPIC_API_KEY": "${{ secrets.ANTHROPIC_API_KEY }}"}
    assert "add ANTHROPIC_API_KEY to the repository's secrets" in said


def test_validate_counts_the_first_baseline_apart_from_later_merges(sandbox):
    agent = {"gateway": "openai"}
    sandbox.project("def answer(text): return text", list("abc"), agent=agent, policy="regression")
    assert "The next merge takes 24 runs" in sandbox.fairgate("validate").stdout


def test_accept_with_no_run_says_how_to_get_one(sandbox):
    sandbox.fairgate("init")
    result = sandbox.fairgate("accept", "--reason", "known")
    assert (result.code, "run `fairgate run` first" in result.stderr) == (2, True)
