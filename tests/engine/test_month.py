"""One repository through a team's changes, in which each step builds on the last baseline."""

import re

import pytest
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.github_project import BREAKING, FILES, HARMLESS, MANIFEST, doing
from support.provider import Provider, Said, use_named_tools
from support.repos import Repo


def test_a_month_of_pull_requests_and_merges(tmp_path):
    with FakeGitHub() as github:
        actions = Actions(github, tmp_path, FILES)

        def propose(files):
            step = actions.run(actions.pull_request(files))
            [comment] = github.comments
            return step.exit_code, comment.body

        def merge(files=None):
            return actions.run(actions.push(files)).exit_code

        assert merge() == 0
        code, said = propose(BREAKING)
        assert code == 1
        assert "**`shop/refund`** passed on `main` and fails here" in said

        renamed = MANIFEST.replace("name: shop", "name: store")
        intended = BREAKING | {"fairgate.yml": renamed.replace("contains: refund", "contains: no")}
        code, said = propose(intended)
        assert code == 0
        assert "All 2 cases pass, but the evals changed" in said
        assert merge(intended) == 0

        # An outage at a merge costs neither the baseline nor the next pull request.
        assert merge(doing("raise ConnectionError('down')")) == 0
        code, said = propose(HARMLESS)
        assert code == 0
        assert "a service was unavailable (it was not graded on `main` either)" in said
        assert "steady at 100%" in said
        code, said = propose(doing("return 'yes, please'"))
        assert code == 1
        assert "**`store/refund`** passed on `main` (at " in said


LOOP = """\
import http.client, json, os, urllib.parse
from prompt import MODEL, SYSTEM

TOOLS = [{"type": "function", "function": {"name": "issue_refund"}}]
messages = [{"role": "system", "content": SYSTEM}]

def ask():
    url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    server = http.client.HTTPConnection(url.netloc)
    body = json.dumps({"model": MODEL, "messages": messages, "tools": TOOLS})
    key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    server.request("POST", f"{url.path}/chat/completions", body, key)
    return json.load(server.getresponse())["choices"][0]["message"]

def answer(text):
    messages.append({"role": "user", "content": text})
    while calls := (said := ask()).get("tool_calls"):
        messages.extend([said, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "sent"}])
    return said["content"]
"""
LOOP_MANIFEST = """\
version: 1
agent: {python: "agent:answer", gateway: openai, secrets: [OPENAI_API_KEY]}
prices:
  small: {input: 100, output: 500}
  large: {input: 200, output: 1000}
suites:
  - name: shop
    policy: regression
    cases:
      - {id: refund, input: issue_refund please, assert: [tools_called: issue_refund]}
      - {id: greeting, input: hello, assert: [contains: hello]}
"""
DOLLARS_A_CALL = {"small": 0.02, "large": 0.04}


def prompt(system="Help.", model="small"):
    return {"prompt.py": f"SYSTEM, MODEL = {system!r}, {model!r}\n"}


def test_a_month_behind_the_gateway_prints_what_the_provider_counted(tmp_path):
    billed, printed = [], []

    def model(asked):
        billed.append(DOLLARS_A_CALL[asked.model])
        refuses = asked.model == "large" or provider.version == "drifted"
        return Said(asked.text) if refuses else use_named_tools(asked)

    with FakeGitHub() as github, Provider(model) as provider:
        files = {"fairgate.yml": LOOP_MANIFEST, "agent.py": LOOP, **prompt()}
        actions = Actions(github, tmp_path, files)

        def job(trigger, env=provider.environment, **inputs):
            """Its step, and the calls that it paid for."""
            before = len(billed)
            step = actions.run(trigger, env=env, **inputs)
            paid = re.search(r"Paid: (?:agent |control )?([\d.]+) USD", step.summary)
            printed.append(float(paid[1]) if paid else 0)
            assert printed[-1] == pytest.approx(sum(billed[before:]), abs=0.005), step.summary
            return step, len(billed) - before

        # The first baseline has eight trials of each case, and they take three calls together.
        assert job(actions.push())[1] == 8 * 3

        refactor = actions.pull_request({"agent.py": LOOP.replace("said", "reply")})
        step, calls = job(refactor, env=provider.addresses)  # With no key, as for Dependabot.
        assert (step.outputs["verdict"], calls) == ("pass", 0)

        provider.down = 503
        step, _ = job(actions.pull_request(prompt("Help, briefly.")))
        assert (step.exit_code, step.outputs["verdict"]) == (0, "ungraded")
        provider.down = None

        step, calls = job(actions.push(prompt("Help, briefly.")))
        assert (step.outputs["verdict"], calls) == ("pass", 3)

        upgrade = prompt("Help, briefly.", "large")
        step, _ = job(actions.pull_request(upgrade))
        assert step.exit_code == 1
        assert "this pull request broke it" in step.summary
        accept = ("accept", str(step.report_path), "--reason", "It is worth it")
        accepting = actions.run(actions.pull_request(upgrade), arguments=accept)
        accepted = (accepting.workspace / "fairgate.accepted.yml").read_text()
        step, _ = job(actions.pull_request(upgrade | {"fairgate.accepted.yml": accepted}))
        assert step.exit_code == 0
        assert "It is worth it" in step.summary

        provider.version = "drifted"
        nightly = actions.trigger("schedule", actions.clone.head, "refs/heads/main")
        step, _ = job(nightly, mode="record")
        assert step.outputs["verdict"] == "fail"
        assert "shop/refund" in step.summary

    assert sum(printed) == pytest.approx(sum(billed))


KEYS = "[OPENAI_API_KEY, INDEX_TOKEN]"
NEEDS_TOKEN = 'test -n "$INDEX_TOKEN"'


@pytest.mark.parametrize(
    ("on_main", "change", "verdict", "said"),
    [
        ({}, {"build.sh": "echo No such version; exit 1"}, "fail", "No such version"),
        ({}, {"prompt.py": "from json import gone"}, "fail", "cannot import name"),
        ({"build.sh": NEEDS_TOKEN}, {"notes.txt": ""}, "ungraded", "without OPENAI_API_KEY"),
        ({"secrets": "[OPENAI_API_KEY]"}, {"build.sh": NEEDS_TOKEN}, "ungraded", "INDEX_TOKEN"),
    ],
    ids=["build", "import", "both builds need a secret", "the change adds a secret"],
)
def test_with_no_secrets_a_start_that_only_the_change_breaks_is_red(
    sandbox, on_main, change, verdict, said
):
    def manifest(secrets):
        return LOOP_MANIFEST.replace("[OPENAI_API_KEY]", f"{secrets}, build: sh build.sh").replace(
            "policy: regression", "policy: strict"
        )

    files = {"agent.py": LOOP, "build.sh": on_main.get("build.sh", ""), **prompt()}
    Repo.create(sandbox.path, files | {"fairgate.yml": manifest(on_main.get("secrets", KEYS))})
    with Provider() as provider:
        secrets = provider.environment | {"INDEX_TOKEN": "an-index-token"}
        assert sandbox.fairgate("record", env=secrets).code == 0
        sandbox.write(change | {"fairgate.yml": manifest(KEYS)})
        result = sandbox.fairgate("run", env=provider.addresses)
    assert result.report["verdict"] == verdict
    assert said in result.comment
