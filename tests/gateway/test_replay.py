"""Pull requests against a recorded baseline. FAIRGATE_TEST_CASES=200 runs them at full size."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.request
import zlib
from pathlib import Path

import pytest
import yaml
from support.provider import KEY, Said, use_named_tools
from support.repos import Repo
from support.servers import api_error

import fairgate

COUNT = int(os.environ.get("FAIRGATE_TEST_CASES", 4))
AGENT = {"python": "plain:answer", "gateway": "openai"}
REFUNDS = {str(number) for number in range(0, COUNT, 4)}


def tools(number):
    return ["lookup_order", "issue_refund"] if str(number) in REFUNDS else ["lookup_order"]


@pytest.fixture
def record(shop, provider):
    """Records `main`, starts a branch from it, and counts the provider's calls from there."""

    def recorded(cases=None, code="", agent=AGENT, **settings):
        cases = cases or shop.cases(COUNT, tools)
        shop.project(code, cases, agent=agent, **{"concurrency": min(16, COUNT // 2)} | settings)
        repo = Repo.create(shop.path, {".gitignore": ".fairgate*\n"})
        result = shop.fairgate("record", env=provider.environment)
        assert result.code == 0
        repo.git("switch", "--quiet", "--create", "change")
        provider.requests.clear()
        return result

    return recorded


def replayed(result):
    return {id for id, case in result.cases.items() if case["replay"] == "unchanged"}


def sent_live(result):
    return {(each["part"], each["name"]) for each in result.report["replay"]["sent_live"]}


def test_a_refactor_is_green_and_free_also_with_no_key_and_with_the_provider_down(
    shop, provider, record
):
    recorded = record()
    shop.edit("plain.py", "complete(", "ask_model(")
    for environment, down in ((provider.environment, None), (provider.addresses, 503)):
        provider.down = down
        result = shop.fairgate("run", env=environment)
        assert (result.report["verdict"], len(replayed(result)), provider.calls) == (
            "pass",
            COUNT,
            0,
        )
    for id, case in result.cases.items():
        now, then = case["trials"][0], recorded.cases[id]["trials"][0]
        assert [now[name] for name in ("output", "tool_calls", "usage", "tape")] == [
            then[name] for name in ("output", "tool_calls", "usage", "tape")
        ]


def test_a_bug_in_the_agents_own_code_is_red(shop, provider, record):
    record(policy="regression")
    shop.edit("plain.py", 'return message["content"]', 'return message["content"][:5]')
    result = shop.fairgate("run", env=provider.environment)
    assert (result.code, set(result.outcomes.values())) == (1, {"fail"})
    assert provider.calls == 0


def test_a_changed_tool_sends_live_only_the_cases_that_use_it(shop, provider, record):
    record()
    shop.edit("shop.py", "is refunded", "has been refunded")
    result = shop.fairgate("run", env=provider.environment)
    assert (result.code, result.cases.keys() - replayed(result)) == (0, REFUNDS)
    assert (provider.calls, sent_live(result)) == (len(REFUNDS), {("tool_result", "issue_refund")})
    (difference,) = result.cases["0"]["trials"][0]["replay"]["differences"]
    assert difference["after"] == "Order 0 has been refunded."
    assert re.search(r"the result of \W*issue.?_refund", result.comment)

    ungraded = {id: "unavailable" if id in REFUNDS else "pass" for id in result.cases}
    provider.down = 503
    assert shop.fairgate("run", env=provider.environment).outcomes == ungraded


@pytest.mark.parametrize(
    ("file", "old", "new", "part", "said"),
    [
        ("shop.py", "for a shop", "for a bank", ("system", None), "the system prompt"),
        ("plain.py", "gpt-4o", "gpt-5", ("model", None), "the model"),
        (
            "plain.py",
            '"temperature": 1',
            '"temperature": 0',
            ("parameter", "temperature"),
            "temperature",
        ),
        ("shop.py", "Refund an order", "Pay back", ("tool", "issue_refund"), "the tool"),
    ],
)
def test_a_change_to_what_the_model_is_sent_runs_all_live(
    shop, provider, record, file, old, new, part, said
):
    record()
    shop.edit(file, old, new)
    result = shop.fairgate("run", env=provider.environment)
    assert (result.code, replayed(result), sent_live(result)) == (0, set(), {part})
    assert provider.calls == 2 * COUNT + len(REFUNDS)
    assert said in result.comment


def test_without_a_listed_secret_what_replays_is_graded_and_nothing_goes_live(
    shop, provider, record
):
    record(agent=AGENT | {"secrets": ["OPENAI_API_KEY"]})
    shop.edit("shop.py", "is refunded", "has been refunded")
    shop.edit(
        "plain.py",
        'return message["content"]',
        'return message["content"][: 5 if "r 1" in text[-3:] else None]',
    )
    outcomes = shop.fairgate("run", env=provider.addresses).outcomes
    expected = {id: "secret" if id in REFUNDS else "pass" for id in outcomes} | {"1": "fail"}
    assert (outcomes, provider.calls) == (expected, 0)


def test_an_apology_for_an_outage_is_ungraded_and_a_forbidden_call_still_counts(shop, provider):
    provider.model = lambda asked: (
        api_error(529, "Overloaded.") if asked.results else use_named_tools(asked)
    )
    cases = shop.cases(2, tools=lambda number: [("lookup_order", "issue_refund")[number]])
    shop.project("", cases, agent=AGENT, **{"assert": [{"tools_forbidden": ["issue_refund"]}]})
    result = shop.fairgate("run", env=provider.environment)
    assert result.outcomes == {"0": "unavailable", "1": "fail"}
    assert "answered 529" in result.cases["0"]["message"]


@pytest.mark.parametrize("session", [None, "one"])
def test_a_trial_starts_again_live_when_the_provider_refuses_old_state(
    shop, provider, record, session
):
    cases = shop.cases(2, lambda number: [("lookup_order", "issue_refund")[number]])
    recorded = record([case | ({"session": session} if session else {}) for case in cases])
    old = recorded.cases["1"]["trials"][0]["tool_calls"][0]["id"]
    provider.model = lambda asked: (
        api_error(400, "The encrypted content could not be verified.")
        if old in json.dumps(asked.body)
        else use_named_tools(asked)
    )
    shop.edit("shop.py", "is refunded", "has been refunded")
    result = shop.fairgate("run", env=provider.environment)
    assert result.outcomes == {"0": "pass", "1": "pass"}
    (trial,) = result.cases["1"]["trials"]
    assert [call["replayed"] for call in trial["model_calls"]] == [False, False]
    assert provider.calls == (5 if session else 3)


def test_text_that_differs_from_run_to_run_is_quoted_with_the_pattern_that_cures_it(
    shop, provider, record
):
    shop.edit("plain.py", "shop.SYSTEM", 'f"{shop.SYSTEM} Log as req-{os.urandom(6).hex()}."')
    record()
    result = shop.fairgate("run", env=provider.environment)
    (advice,) = result.report["replay"]["to_ignore"]
    assert advice["ignore"] == "req-[0-9a-f]{12}"
    assert "Log as req-" in advice["before"] != advice["after"]

    top = {"replay": {"ignore": [advice["ignore"]]}}
    shop.project("", shop.cases(COUNT, tools), agent=AGENT, top=top)
    shop.fairgate("run", "--out", ".fairgate-first", env=provider.environment)
    provider.requests.clear()
    result = shop.fairgate("run", "--replay", ".fairgate-first", env=provider.environment)
    assert (len(replayed(result)), provider.calls) == (COUNT, 0)


def test_replay_false_only_observes(shop, provider, record):
    recorded = record(top={"replay": False})
    assert not any(case["trials"][0].get("tape") for case in recorded.cases.values())
    assert shop.fairgate("run", env=provider.environment).code == 0
    assert provider.calls == 2 * COUNT + len(REFUNDS)


def chat_model(provider):
    return {
        "openai": {"model": "m", "base_url": f"{provider.url}/v1", "api_key": "${OPENAI_API_KEY}"}
    }


def test_judges_and_simulated_users_replay_without_a_gateway(shop, provider, record):
    def model(asked):
        if "playing a user" in json.dumps(asked.body):
            return Said("GOAL_COMPLETE" if "And then?" in asked.text else "And then?")
        return Said(json.dumps({"reason": "It is.", "pass": True, "verdict": "pass", "score": 1}))

    provider.model = model
    talk = {"goal": "Hear more.", "model": chat_model(provider)}
    cases = [
        {
            "id": "a",
            "input": "Hello",
            "conversation": talk,
            "assert": [{"judge": "It is kind.", "required": True}],
        }
    ]
    echo = "def answer(text): return text"
    assert record(cases, echo, {}, top={"judge": chat_model(provider)}).outcomes == {"a": "pass"}
    result = shop.fairgate("run", env=provider.addresses)
    assert (result.outcomes, provider.calls) == ({"a": "pass"}, 0)
    assert result.report["paid"]["judge"] is None

    shop.edit("fairgate.yml", "It is kind.", "It is brief.")
    assert shop.fairgate("run", env=provider.environment).outcomes == {"a": "pass"}
    assert provider.calls == 1


@pytest.mark.parametrize(("gateway", "calls"), [({"gateway": "openai"}, 0), ({}, 1)])
def test_a_chat_agent_replays_only_where_the_manifest_says_so(shop, provider, gateway, calls):
    suites = [{"name": "s", "cases": [{"id": "a", "input": "Hello", "assert": ["non_empty"]}]}]
    manifest = {"version": 1, "agent": chat_model(provider) | gateway, "suites": suites}
    shop.write({"fairgate.yml": json.dumps(manifest)})
    shop.fairgate("run", "--out", "first", env=provider.environment)
    result = shop.fairgate("run", "--replay", "first", env=provider.environment)
    assert (result.outcomes, provider.calls) == ({"a": "pass"}, 1 + calls)


def test_no_stored_object_holds_a_key_a_request_or_a_reply(shop, provider, record):
    def model(asked):
        said = use_named_tools(asked)
        return Said("A private thought.", said.calls) if said.calls else said

    provider.model = model
    record()
    repo, stored = Repo(shop.path), b""
    committed = set(repo.git("rev-list", "--objects", "--no-object-names", "main").split())
    for id in (
        set(repo.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())
        - committed
    ):
        content = subprocess.check_output(["git", "cat-file", "-p", id], cwd=shop.path)
        stored += content
        with contextlib.suppress(zlib.error):
            stored += zlib.decompress(content, 32 + zlib.MAX_WBITS)
    assert stored.count(b'"salt"') == COUNT
    for text in (KEY, "You answer for a shop", "Find an order", "private thought"):
        assert text.encode() not in stored


def test_a_callable_in_the_python_api_replays_also_when_it_blocks_the_loop(
    shop, provider, monkeypatch
):
    async def answer(text, context):
        body = {
            "model": "m",
            "user": context.session,
            "messages": [{"role": "user", "content": text}],
        }
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": KEY})
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    agent = fairgate.FunctionAgent(answer, gateway="openai")
    cases = [fairgate.Case(id=text, input=text) for text in ("one", "two", "three")]
    suite = fairgate.Suite(name="s", agent=agent, cases=cases, assertions=[fairgate.MaxTokens(120)])
    first = fairgate.run(suite)
    second = fairgate.run(suite, baseline=first)
    assert [case.replay for _, case in second.cases()] == ["unchanged"] * 3
    assert (second.verdict, provider.calls) == ("pass", 3)
    assert os.environ["OPENAI_BASE_URL"] == f"{provider.url}/v1"


@pytest.mark.parametrize("separators", [(", ", ": "), (",", ":")])
def test_one_line_from_a_recordings_note_covers_all_that_varies_in_a_result(
    shop, provider, separators
):
    result = (
        '{"found": f"Order {order[-1]} is here.", "took": random.random(), "id": str(uuid.uuid4())}'
    )
    shop.edit("shop.py", "import os", "import json, os, random, uuid")
    shop.edit(
        "shop.py",
        'f"Order {order.split()[-1]} has shipped."',
        f"json.dumps({result}, separators={separators})",
    )
    shop.project("", shop.cases(1), agent=AGENT, trials=2)
    (note,) = shop.fairgate("run", env=provider.environment).report["warnings"]
    line = yaml.safe_load(note.split("`")[-2])
    took, id = (f'"{name}"{separators[1]}' for name in ("took", "id"))
    assert line == {"replay": {"ignore": [rf'{took}[\d.]+|{id}"[0-9a-f-]{{36}}']}}

    shop.project("", shop.cases(1), agent=AGENT, top=line)
    shop.fairgate("run", "--out", "first", env=provider.environment)
    assert replayed(shop.fairgate("run", "--replay", "first", env=provider.environment)) == {"0"}


def test_the_clock_in_a_prompt_replays_and_a_bad_tape_means_a_live_run_and_a_note(shop, provider):
    shop.edit("plain.py", "import json", "import datetime, json")
    shop.edit("plain.py", "shop.SYSTEM", 'f"It is {datetime.datetime.now()}."')
    shop.project("", shop.cases(3), agent=AGENT)
    first = shop.fairgate("run", "--out", "first", env=provider.environment)
    corrupt, missing = (first.out / "tapes" / first.cases[id]["trials"][0]["tape"] for id in "01")
    corrupt.write_bytes(corrupt.read_bytes()[:-9])
    missing.unlink()
    result = shop.fairgate("run", "--replay", "first", env=provider.environment)
    assert (result.report["verdict"], replayed(result), provider.calls) == ("pass", {"2"}, 6 + 4)
    assert result.report["warnings"] == ["A tape is missing or corrupt, so its case ran live."]


MODEL_SERVER = """
    import sys, threading
    from support.provider import Provider
    with Provider(port=int(sys.argv[1])):
        threading.Event().wait()
"""


def test_a_model_server_of_the_repositorys_own_is_seen_and_never_taped(shop, provider):
    served = shop.write({"model.py": MODEL_SERVER}).serving(sys.executable, "model.py")
    url = served.pop("http")
    shop.project("", shop.cases(1), agent=served | AGENT | {"ready": url})
    environment = {"OPENAI_BASE_URL": url, "PYTHONPATH": str(Path(__file__).parent.parent)}
    (trial,) = shop.fairgate("run", env=provider.environment | environment).cases["0"]["trials"]
    assert (trial["outcome"], len(trial["model_calls"]), trial.get("tape")) == ("pass", 2, None)
