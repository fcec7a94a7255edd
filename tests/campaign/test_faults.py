"""Seeded runs of the Action while agents, models and GitHub all misbehave.

`FAIRGATE_CAMPAIGN=500 ./scripts/test tests/campaign` runs the whole campaign.
"""

import json
import os
import random
import re
import signal
import sys
from collections import Counter

import pytest
from support.actions_runner import Actions, finish_step, start_step
from support.fake_github import FakeGitHub, Fault
from support.sandbox import Sandbox, wait_for
from support.servers import DROP, HANG, Reply, Server, api_error, openai_stream

AGENT = """\
import json, os, signal, subprocess, sys, time

def answer(text):
    how = text.split()[0]
    with open("calls", "a") as log: print(text, file=log)
    if how == "raises": raise KeyError(text)
    if how == "down": return {"output": None, "status": "unavailable"}
    if how == "killed": os.kill(os.getpid(), signal.SIGKILL)
    if how in ("litters", "hangs", "stalls"): subprocess.Popen(["sleep", "600"])
    if how in ("hangs", "stalls"): time.sleep(600)
    while how == "spins": pass
    while how == "floods": print("x" * 9999, file=sys.stderr)
    return {"output": "bad" if how == "wrong" else f"good {text}"}

if sys.argv[1:] == ["once"]: print(json.dumps(answer(sys.stdin.read())))
for line in sys.stdin if sys.argv[1:] == ["persistent"] else ():
    try: reply = answer(json.loads(line)["input"])
    except KeyError: reply = {"output": None, "status": "error"}
    print(json.dumps(reply), flush=True)
"""
IN_PROCESSES = {
    "litters": "pass",
    "wrong": "fail",
    "raises": "fail",
    "down": "unavailable",
    "killed": "crash",
    **dict.fromkeys(["hangs", "spins", "floods"], "timeout"),
}
GOOD = openai_stream("good")
OVER_HTTP = {
    "wrong": ("fail", Reply(openai_stream("bad"))),
    "refused": ("fail", api_error(400, "bad request")),
    "limited": ("unavailable", api_error(429, "slow down")),
    "broken": ("unavailable", api_error(500, "oops")),
    "gateway": ("unavailable", Reply("<html>", 502)),
    "dropped": ("unavailable", DROP),
    "cut": ("unavailable", Reply(type(GOOD)(GOOD[:2]), cut=True)),
    "hangs": ("timeout", HANG),
}
JUDGES = {
    "judge-fails": ("fail", Reply(openai_stream('{"score": 0, "feedback": "no"}'))),
    "judge-garbles": ("judge", Reply(openai_stream("Maybe."))),
    "judge-broken": ("judge", api_error(503, "overloaded")),
    "judge-dropped": ("judge", DROP),
}
CONCLUSIONS = {"pass": "success", "fail": "failure", "ungraded": "neutral"}


def model(request):
    if "/judge/" in request.path:
        how = next((how for how in JUDGES if how.encode() in request.body), None)
        return JUDGES[how][1] if how else openai_stream('{"score": 1, "feedback": "yes"}')
    text = request.json["messages"][-1]["content"]
    how = text.split()[0]
    return HANG if how == "stalls" else OVER_HTTP[how][1] if how in OVER_HTTP else GOOD


def draw_project(draw, url, stalls):
    """The files, and each case's right outcome. A case's id says what goes wrong with it."""
    agent = draw.choice(
        [
            {"python": "agent:answer"},
            {"command": [sys.executable, "-S", "agent.py", "once"]},
            {"command": [sys.executable, "-S", "agent.py", "persistent"], "persistent": True},
            {"openai": {"model": "m", "base_url": f"{url}/agent"}},
        ]
    )
    faults = {how: o for how, (o, _) in OVER_HTTP.items()} if "openai" in agent else IN_PROCESSES
    faults = faults | {how: outcome for how, (outcome, _) in JUDGES.items()}
    hows = ["fine"] * draw.randint(1, 5) + draw.choices(list(faults), k=draw.randint(0, 4))
    draw.shuffle(hows)
    expected = {f"{how} {n}": faults.get(how, "pass") for n, how in enumerate(hows)}
    expected |= {"stalls 99": "cancelled"} if stalls else {}
    cases = [
        {"id": name, "input": name, "timeout": 0.4 if outcome == "timeout" else 150}
        for name, outcome in expected.items()
    ]
    checks = [{"contains": "good"}, {"judge": "It is fine.", "required": True}]
    suite = {"name": "s", "concurrency": draw.randint(1, 5), "assert": checks, "cases": cases}
    judge = {"openai": {"model": "m", "base_url": f"{url}/judge"}}
    manifest = {"version": 1, "agent": agent, "judge": judge, "suites": [suite]}
    return {"agent.py": AGENT, "fairgate.yml": json.dumps(manifest, indent=1)}, expected


def draw_github_faults(draw):
    calls = ["GET .*/comments", "POST .*/comments", "PATCH", "POST .*/check-runs", "GET .*/pulls"]
    return [
        Fault(
            call,
            status := draw.choice([None, 429, 500, 502, 503]),
            times=draw.choice([1, 1, 2, 9]),
            headers={"Retry-After": "0"} if status else {},
            landed=status != 429 and draw.random() < 0.5,
        )
        for call in draw.sample(calls, draw.randint(0, 2))
    ]


def journalled(workspace):
    file = workspace / ".fairgate/journal.jsonl"
    lines = file.read_text().split("\n")[1:-1] if file.exists() else []
    trials = {line["case"]: line["trial"] for line in map(json.loads, lines)}
    return {name: trial.get("cause") or trial["outcome"] for name, trial in trials.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAIRGATE_CAMPAIGN", 6))))
def test_no_fault_gives_a_wrong_verdict(seed, tmp_path):
    draw = random.Random(seed)
    ending = [None, None, signal.SIGTERM, None, signal.SIGINT, signal.SIGKILL][seed % 6]
    with FakeGitHub() as github, Server(model) as models:
        files, expected = draw_project(draw, models.url, stalls=bool(ending))
        actions = Actions(github, tmp_path.resolve(), {"README": ""})
        workspace, variables = actions.prepare(actions.pull_request(files))
        if draw.random() < 0.5:
            github.add_comment(1, "github-actions[bot]", "<!-- fairgate:default -->\nEarlier")
        github.faults = draw_github_faults(draw)
        github_is_well = not github.faults

        def calls():
            asked = [
                r.json["messages"][-1]["content"] for r in models.requests if "agent" in r.path
            ]
            made = workspace / "calls"
            return asked + (made.read_text().splitlines() if made.exists() else [])

        process, finished = start_step(workspace, variables), {}
        if ending:
            wait_for(lambda: "stalls 99" in calls())
            finished = journalled(workspace)
            process.send_signal(ending)
        if ending == signal.SIGKILL:
            assert b"Traceback" not in process.communicate()[0]
            wait_for(lambda: not Sandbox(workspace).processes())
            assert finished.items() <= journalled(workspace).items() <= expected.items()
            assert not github.checks
            return
        step = finish_step(workspace, process)

    cases = step.report["suites"][0]["cases"]
    outcomes = {case["id"]: case["cause"] or case["outcome"] for case in cases}
    assert finished.items() <= outcomes.items()
    for name, right in expected.items():
        assert outcomes[name] in ((right, "cancelled") if ending else (right,)), name
    seen = set(outcomes.values())
    verdict = "fail" if "fail" in seen else "pass" if seen == {"pass"} else "ungraded"
    assert (step.outputs["verdict"], step.exit_code) == (verdict, int(verdict == "fail"))
    repeated = [name for name, times in Counter(calls()).items() if times > 1]
    assert all(name.startswith("limited") for name in repeated)
    assert not re.search(r'File "(?!.*agent\.py")', step.log), "a traceback of our own"
    assert not Sandbox(workspace).processes()
    assert len(github.comments) <= 1
    assert [check["conclusion"] for check in github.checks] in ([], [CONCLUSIONS[verdict]])
    if github_is_well and not ending:
        assert len(github.checks) == len(github.comments) == 1
        assert "Earlier" not in github.comments[0].body
