"""Agents that are programs."""

import shutil
import sys

import pytest
from support.grading import trial_of

from fairgate import CommandAgent

ONE_SHOT = """
    case=$(cat)
    case $case in
        exit-1) echo broken >&2; exit 1;;
        exit-75) exit 75;;
        killed) kill -9 $$;;
        missing) no-such-program;;
        record) echo '{"output": "done", "tool_calls": [{"name": "search"}]}';;
        context) echo "$FAIRGATE_CASE_ID $FAIRGATE_TRIAL";;
        daemon) sleep 600 & echo left;;
        *) echo "$case";;
    esac
"""


def test_a_one_shot_command(sandbox):
    expected = {"exit-1": "fail", "exit-75": "unavailable", "killed": "crash", "missing": "build"}
    expected |= dict.fromkeys(["record", "context", "daemon", "007"], "pass")
    sandbox.project("", expected, agent={"command": ["sh", "agent.sh"]})
    result = sandbox.write({"agent.sh": ONE_SHOT}).fairgate("run")
    assert result.outcomes == expected
    trials = {name: case["trials"][0] for name, case in result.cases.items()}
    assert "broken" in trials["exit-1"]["assertions"][0]["feedback"]
    assert trials["record"]["tool_calls"][0]["name"] == "search"
    assert [trials[name]["output"] for name in ("context", "007")] == ["context 1", "007"]
    assert not sandbox.processes()


def test_a_program_that_is_missing_is_not_a_failure(sandbox):
    result = sandbox.project("", ["a"], agent={"command": ["no-such-program"]}).fairgate("run")
    assert (result.outcomes, result.code) == ({"a": "build"}, 0)


PERSISTENT = """
    import json, os, sys
    with open("starts", "a") as log: print("started", file=log)
    print("Listening...", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["input"] == "exit": os._exit(0)
        print("thinking")
        print(json.dumps({"level": "info", "output_size": 1}))
        print(json.dumps({"output": f"{request['input']} {request['case_id']}"}), flush=True)
"""


def test_a_persistent_command_starts_once_and_again_after_a_crash(sandbox):
    agent = {"command": [sys.executable, "agent.py"], "persistent": True}
    result = sandbox.project(PERSISTENT, ["a", "b", "exit", "c"], agent=agent).fairgate("run")
    assert result.outcomes == {"a": "pass", "b": "pass", "exit": "crash", "c": "pass"}
    assert [result.cases[name]["trials"][0]["output"] for name in "abc"] == ["a a", "b b", "c c"]
    assert sandbox.lines("starts") == ["started"] * 2


PYTHON_ENDINGS = {
    "raise ConnectionRefusedError(111, 'refused')": "unavailable",
    "try: raise TimeoutError\nexcept OSError: raise RuntimeError('no answer')": "unavailable",
    "raise RuntimeError('Error code: 429 - slow down')": "unavailable",
    "raise OSError(28, 'No space left on device')": "crash",
    "import os; os.environ['ABSENT_API_KEY']": "secret",
    "raise RuntimeError('Error code: 400 - bad request')": "fail",
    "raise ValueError('ConnectionError')": "fail",
    "{}['API_KEY']": "fail",
    "None.api_key": "fail",
    "import traceback\ntry: raise TimeoutError\nexcept OSError: traceback.print_exc()\n1/0": "fail",
}
NODE_ENDINGS = {
    "throw new TypeError('fetch failed', "
    "{cause: Object.assign(new Error('connect'), {code: 'ECONNREFUSED'})})": "unavailable",
    "throw Object.assign(new Error('busy'), {status: 503})": "unavailable",
    "throw Object.assign(new Error('bad request'), {status: 400})": "fail",
    "console.error({code: 'ECONNRESET'}); null.api_key": "fail",
}


@pytest.mark.parametrize(
    ("program", "endings"), [(sys.executable, PYTHON_ENDINGS), ("node", NODE_ENDINGS)]
)
def test_an_uncaught_outage_is_not_the_programs_failure(program, endings):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    trials = {code: trial_of(CommandAgent([program, "-"]), input=code) for code in endings}
    assert {code: trial.cause or trial.outcome for code, trial in trials.items()} == endings


def test_nor_is_one_while_a_persistent_command_starts():
    trial = trial_of(CommandAgent([sys.executable, "-c", "raise TimeoutError"], persistent=True))
    assert (trial.outcome, trial.cause) == ("ungraded", "unavailable")
