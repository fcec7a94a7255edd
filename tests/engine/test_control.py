"""The base commit runs beside the pull request before anyone is blamed or excused."""

import json
import os
import shutil
import sys
import venv

import pytest
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.forked import PATH, Forked
from support.provider import Provider, Said
from support.repos import Repo
from support.sandbox import Sandbox
from support.servers import Server, api_error, refusing_url

CASES = ["c0", "c1", "c2"]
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


class ForkingSandbox(Sandbox):
    def start(self, *arguments, env=None):
        return Forked(arguments, self.path, os.environ | {"PATH": PATH} | (env or {}))


@pytest.fixture
def sandbox(sandbox):
    return ForkingSandbox(sandbox.path)


def broken(line):
    return AGENT.replace("    return", f"    {line}\n    return")


class Project:
    """A repository with a baseline on `main`, and a branch to change."""

    def __init__(self, sandbox, code=AGENT, files=None, *, env=None, recorded=True, **settings):
        self.sandbox, self.temporary = sandbox, sandbox.path.parent / "tmp"
        self.temporary.mkdir()
        self.calls = sandbox.path.parent / "calls"
        self.env = {"CALLS": str(self.calls), "TMPDIR": str(self.temporary)} | (env or {})
        sandbox.project(code, **{"cases": CASES, "concurrency": 2} | settings).write(files or {})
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
    serve = [sys.executable, "-S", "server.py", str(port)]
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
        ({"agent.py": broken("while True: __import__('time').sleep(0.05)")}, "deadline"),
        ({"agent.py": broken("os.kill(os.getpid(), 11)")}, "Segmentation fault"),
    ],
)
def test_a_break_that_no_infrastructure_explains_is_red(sandbox, change, words):
    timeout = 0.5 if words == "deadline" else 60
    project = Project(
        sandbox,
        files={"build.sh": ""},
        agent={"build": "sh build.sh"} if "build.sh" in change else {},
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


@pytest.mark.parametrize(("editable", "runs"), [(False, 1), (True, 3)])
def test_a_merge_runs_each_case_once_only_where_the_control_can_excuse(sandbox, editable, runs):
    venv.create(sandbox.path / ".venv", symlinks=True)
    packages = next(sandbox.path.glob(".venv/lib/*/site-packages"))
    (packages / "_shop.pth").write_text(str(sandbox.path) * editable)
    settings = {"agent": {"control": "trusted"}, "policy": "regression", "baseline_trials": 3}
    project = Project(sandbox, files={".gitignore": ".venv"}, **settings)
    project.repo.commit({"notes.txt": "merged"})
    merge = sandbox.fairgate("record", env=project.env)
    assert {len(case["trials"]) for case in merge.cases.values()} == {runs}


def test_a_tape_in_the_output_folder_is_used_only_if_it_is_sound(sandbox):
    with Provider() as provider:
        agent = {"gateway": "openai"}
        project = Project(sandbox, MODEL_AGENT, env=provider.environment, agent=agent)
        next(sandbox.path.glob(".fairgate/tapes/*")).write_text("not a tape")
        provider.requests.clear()
        result = project.run({"notes.txt": "harmless"})
    assert (result.report["verdict"], result.report["warnings"], provider.calls) == ("pass", [], 0)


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

    cases = [f"c{number}" for number in range(8)]
    project = Project(sandbox, with_model(cases[3:])["agent.py"], policy="regression", cases=cases)
    project.sandbox.project(AGENT, [*cases, "c8"], policy="regression", concurrency=2)
    red = project.run(with_model(cases[:3]))
    assert (blamed(red), "fairgate accept" in red.comment) == (set(cases[:3]), True)

    assert sandbox.fairgate("accept", "--reason", "The new model: better overall").code == 0
    accepted = project.run()
    assert (accepted.code, "better overall" in accepted.comment) == (0, True)
    assert blamed(project.run(with_model([*cases[:3], "c8"]))) == {"c8"}
    assert project.run(with_model(cases[:3]), "--evals-from", "base").code == 1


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


def reason(result):
    return result.report["suites"][0]["control"]["reason"]


def edited(project, edit):
    manifest = json.loads((project.sandbox.path / "fairgate.yml").read_text())
    edit(manifest)
    return {"fairgate.yml": json.dumps(manifest)}


C2_BREAKS = {"agent.py": broken("if text == 'c2': return ''")}
TRUSTED = {"control": "trusted"}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_workspace_link_leads_to_each_sides_own_package(sandbox):
    files = {
        ".gitignore": "node_modules",
        "package.json": '{"name": "root", "workspaces": ["packages/*"]}',
        "packages/shop/package.json": '{"name": "shop"}',
        "packages/shop/index.js": "module.exports = text => text",
        "agent.js": """
            const reply = require("shop")
            require("readline").createInterface({input: process.stdin}).on("line", line =>
              console.log(JSON.stringify({output: reply(JSON.parse(line).input)})))
        """,
    }
    (sandbox.path / "node_modules").mkdir()
    (sandbox.path / "node_modules/shop").symlink_to("../packages/shop")
    agent = {"command": ["node", "agent.js"], "persistent": True, **TRUSTED}
    project = Project(sandbox, files=files, agent=agent, policy="regression")
    result = project.run({"packages/shop/index.js": "module.exports = t => t == 'c2' ? '' : t"})
    assert (blamed(result), result.cases["c2"]["side_by_side"]["result"]) == ({"c2"}, "blamed")


def test_a_borrowed_environment_whose_lock_file_changed_excuses_nothing(sandbox):
    venv.create(sandbox.path / ".venv", symlinks=True)
    library = next(sandbox.path.glob(".venv/lib/*/site-packages")) / "library.py"
    library.write_text("def answer(text): return text")
    files = {".gitignore": ".venv", "uv.lock": "library 1"}
    project = Project(sandbox, "from library import answer", files, agent=TRUSTED)
    library.write_text("def answer(text): return '' if text == 'c2' else text")
    result = project.run({"uv.lock": "library 2"})
    assert (blamed(result), "`uv.lock` changed" in reason(result)) == ({"c2"}, True)


@pytest.mark.parametrize("helper", [{}, {"gateway": "openai"}])
def test_a_service_that_was_deployed_from_the_change_is_never_excused(sandbox, helper):
    with Server({"output": "fine"}) as service, Provider() as provider:
        agent = {"http": service.url, **helper}
        project = Project(sandbox, agent=agent, env=provider.environment, policy="regression")
        service.script = [lambda asked: {"output": "" if asked.json["input"] == "c2" else "fine"}]
        assert blamed(project.run({"notes.txt": "deployed"})) == {"c2"}


def test_a_model_that_is_not_there_is_red_unless_the_base_names_it_too(sandbox):
    missing = api_error(404, "The model `gone` does not exist.", code="model_not_found")
    with Provider(lambda asked: missing if asked.model == "gone" else Said("fine")) as provider:
        project = Project(
            sandbox, MODEL_AGENT, env=provider.environment, agent={"gateway": "openai"}
        )
        red = project.run({"agent.py": MODEL_AGENT.replace('"m")', '"gone")')})
        assert (red.code, "404" in red.comment) == (1, True)
        assert project.run({"agent.py": MODEL_AGENT}, MODEL="gone").report["verdict"] == "ungraded"


def test_with_no_key_a_break_is_confirmed_on_the_tape(sandbox):
    agent = {"gateway": "openai", "secrets": ["OPENAI_API_KEY"]}
    with Provider() as provider:
        project = Project(
            sandbox, MODEL_AGENT, env=provider.environment, agent=agent, policy="regression"
        )
        code = MODEL_AGENT.replace('["content"]\n', '["content"] * (text != "c2")\n')
        provider.requests.clear()
        assert blamed(project.run({"agent.py": code}, OPENAI_API_KEY="")) == {"c2"}
        assert not provider.requests


def test_a_route_that_the_change_removed_is_red(sandbox):
    project = Project(sandbox, files={"server.py": SERVER}, agent=served(), recorded=False)
    result = project.run({"server.py": SERVER.replace('"/chat"', '"/talk"')})
    assert (result.code, "404" in result.comment) == (1, True)


def test_a_server_that_dies_once_is_not_red(sandbox):
    once = (
        "if not os.path.exists(died := os.environ['CALLS'] + '.died'): os.mkdir(died), os._exit(1)"
    )
    project = Project(sandbox, broken(once), {"server.py": SERVER}, agent=served(), recorded=False)
    assert project.run({"notes.txt": "harmless"}).report["verdict"] == "ungraded"


def test_the_base_never_reaches_the_server_of_the_change(sandbox):
    with refusing_url() as url:
        agent = served(url.rpartition(":")[2]) | TRUSTED
    project = Project(sandbox, files={"server.py": SERVER}, agent=agent)
    project.repo.switch("main")
    project.repo.commit(edited(project, lambda manifest: manifest["agent"].pop("serve")))
    project.repo.switch("change", "main")
    serves = edited(project, lambda manifest: manifest.update(agent=agent))
    assert blamed(project.run(serves | C2_BREAKS)) == {"c2"}


@pytest.mark.parametrize("place", ["image", "file"])
def test_the_bases_build_does_not_replace_that_of_the_change(sandbox, place):
    shared = sandbox.path.parent / "shared"
    docker = f'#!/bin/sh\ntest "$1" = build && exec cp agent.sh {shared}\nexec sh {shared}'
    Repo(sandbox.path.parent).write({"bin/docker": docker})
    (sandbox.path.parent / "bin/docker").chmod(0o755)
    agent = {
        "image": {"build": "docker build -t agent .", "command": ["docker", "run", "agent"]},
        "file": {"build": f"cp agent.sh {shared}", "command": ["sh", str(shared)]},
    }[place]
    project = Project(
        sandbox,
        files={"agent.sh": "cat"},
        env={"PATH": f"{sandbox.path.parent / 'bin'}:{PATH}"},
        agent=agent,
        policy="regression",
    )
    result = project.run({"agent.sh": "sed s/c2//"})
    assert (blamed(result), result.cases["c2"]["side_by_side"]["result"]) == ({"c2"}, "blamed")
    assert shared.read_text() == "sed s/c2//"


@pytest.mark.parametrize("how", ["exits 75", "lacks a secret"])
def test_what_only_the_change_cannot_reach_is_not_put_to_the_control(sandbox, how):
    project = Project(sandbox, agent={"command": ["sh", "-c", 'pwd >> "$CALLS"; cat']})
    change = {"command": ["sh", "-c", "exit 75"]} if how == "exits 75" else {"secrets": ["NEW_KEY"]}
    result = project.run(edited(project, lambda manifest: manifest["agent"].update(change)))
    assert (result.code, result.report["verdict"], project.calls.exists()) == (0, "ungraded", False)


def test_a_session_runs_whole_on_each_side_across_suites_and_agents(sandbox):
    remembers = "def answer(text, context): return 'x' * (text == 'first' or len(context.history))"
    suites = [
        {"name": name, "policy": "regression", "assert": ["non_empty"]}
        | {"agent": {"python": f"{name}:answer", **TRUSTED}}
        | {"cases": [{"id": name, "input": name, "session": "one"}]}
        for name in ("first", "second")
    ]
    files = {"first.py": remembers, "second.py": remembers}
    project = Project(sandbox, files=files, top={"suites": suites})
    result = project.run({"second.py": "def answer(text): return ''"})
    evidence = result.cases["second"]["side_by_side"]
    assert (blamed(result), evidence["base_passes"]) == ({"second"}, evidence["pairs"])


def test_each_agent_is_compared_with_its_own_base(sandbox):
    suites = [
        {"name": name, "agent": {"python": f"{name}:answer", **TRUSTED}, "assert": ["non_empty"]}
        | {"cases": [{"id": name + number, "input": name + number} for number in "12"]}
        for name in ("drifts", "breaks")
    ]
    files = {"drifts.py": AGENT, "breaks.py": AGENT}
    project = Project(sandbox, files=files, top={"suites": suites})
    result = project.run({"breaks.py": None}, DRIFT="drifts1")
    assert (blamed(result), result.outcomes["drifts1"]) == ({"breaks1", "breaks2"}, "environment")


def test_a_new_agent_is_not_compared_with_another(sandbox):
    project = Project(sandbox, recorded=False)
    suite = {"name": "new", "agent": {"command": ["sh", "-c", "kill -11 $$"]}}
    suite |= {"assert": ["non_empty"], "cases": [{"id": "new", "input": "new"}]}
    result = project.run(edited(project, lambda manifest: manifest["suites"].append(suite)))
    assert (result.outcomes["new"], result.cases["new"]["pairs"]) == ("crash", [])


def test_two_servers_each_have_a_port(sandbox):
    other = served() | {"serve": [*served()["serve"], "other"]}
    suites = [
        {"name": name, "agent": agent, "assert": ["non_empty"]}
        | {"cases": [{"id": name, "input": name}]}
        for name, agent in (("c1", served()), ("c2", other))
    ]
    project = Project(sandbox, files={"server.py": SERVER}, top={"suites": suites}, recorded=False)
    result = project.run({"agent.py": broken("if text == 'c2': misspelt")})
    assert result.outcomes == {"c1": "pass", "c2": "fail"}


def test_a_dataset_that_git_ignores_does_not_stop_the_control(sandbox):
    files = {".gitignore": "made.jsonl", "made.jsonl": '{"id": "c1", "input": "c1"}'}
    suites = [{"name": "s", "assert": ["non_empty"], "cases": "made.jsonl"}]
    project = Project(sandbox, files=files, top={"suites": suites}, recorded=False)
    assert blamed(project.run({"agent.py": None})) == {"c1"}


def test_a_tracked_env_file_is_each_sides_own(sandbox):
    code = "import os; __import__(os.environ['LIBRARY'])" + AGENT
    project = Project(sandbox, code, {".env": "LIBRARY=json"}, recorded=False)
    assert project.run({".env": "LIBRARY=misspelt"}).code == 1


def test_a_manifest_in_a_subfolder_of_a_shallow_clone(sandbox):
    origin = Repo.bare(sandbox.path.parent / "origin")
    ForkingSandbox(sandbox.path / "app").project(AGENT, CASES)
    repo = Repo.create(sandbox.path, {}, origin=origin)
    repo.switch("change", "main")
    repo.commit({"app/agent.py": None})
    repo.push()
    clone = origin.clone(sandbox.path.parent / "clone", "--depth=1", "--branch=change")
    env = {"CALLS": str(sandbox.path.parent / "calls")}
    assert ForkingSandbox(clone.path / "app").fairgate("run", "--base", "main", env=env).code == 1


def test_under_the_bases_evals_the_change_cannot_turn_the_control_off(sandbox):
    project = Project(sandbox, recorded=False)
    off = edited(project, lambda manifest: manifest["agent"].update(control="off"))
    assert project.run(off | {"agent.py": None}, "--evals-from", "base").code == 1


def test_one_case_by_itself_is_blamed_or_excused(sandbox):
    project = Project(sandbox, agent=TRUSTED, policy="regression")
    assert blamed(project.run(C2_BREAKS, "--case", "s/c2")) == {"c2"}
    assert project.run(None, "--case", "s/c1", DRIFT="c1").outcomes == {"c1": "environment"}


def test_a_resumed_run_reaches_the_same_verdict(sandbox):
    project = Project(sandbox, agent=TRUSTED, policy="regression")
    first = project.run(C2_BREAKS, DRIFT="c1")
    outcomes, env = first.outcomes, project.env | {"DRIFT": "c1"}
    resumed = sandbox.fairgate("run", "--resume", ".fairgate/report.json", env=env)
    assert (blamed(resumed), resumed.outcomes) == ({"c2"}, outcomes)


def test_a_private_suite_is_blamed_and_excused_in_the_action_and_shows_nothing(sandbox):
    code = broken("text = 'confidential' if text not in os.environ['DRIFT'] else 'classified'")
    code = code.replace('"" if text in os.environ.get("DRIFT", "").split() else ', "")
    checks = {"assert": [{"equals": "confidential"}]}
    sandbox.project(code, CASES, agent=TRUSTED, details="none", concurrency=2, **checks)
    files = {file.name: file.read_text() for file in sandbox.path.iterdir()}
    env = {"CALLS": str(sandbox.path / "calls"), "DRIFT": "", "PATH": PATH}
    with FakeGitHub() as github:
        actions = Actions(github, sandbox.path.parent, files)
        assert actions.run(actions.push(), env=env).exit_code == 0
        change = code.replace("    text =", "    if text == 'c2': return 'classified'\n    text =")
        step = actions.run(actions.pull_request({"agent.py": change}), env=env | {"DRIFT": "c1"})
    cases = {case["id"]: case for case in step.report["suites"][0]["cases"]}
    assert (cases["c1"]["cause"], cases["c2"]["blocking"]) == ("environment", True)
    written = [file.read_text() for file in step.report_path.parent.iterdir() if file.is_file()]
    shown = "".join([*written, step.log, step.summary, github.comments[0].body])
    assert "classified" not in shown


def test_an_accepted_pass_rate_merges_and_a_further_fall_blocks(sandbox):
    def failing(percent):
        line = f"if Random(f'{{text}} {{context.trial}}').random() < {percent / 100}: return ''"
        return {
            "agent.py": "from random import Random" + broken(line).replace("t):", "t, context):")
        }

    project = Project(
        sandbox, agent=TRUSTED, policy="regression", cases=[f"c{n}" for n in range(40)]
    )
    assert project.run(failing(25)).code == 1
    assert sandbox.fairgate("accept", "--reason", "A cheaper model").code == 0
    assert "pass_rate" in (sandbox.path / "fairgate.accepted.yml").read_text()
    assert project.run().code == 0
    assert project.run(failing(60)).code == 1
