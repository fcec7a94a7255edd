"""Agents that are programs."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest
from support.grading import trial_of

from fairgate import Case, CommandAgent, Suite, ToolsForbidden, run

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
        said = f"{request['input']} {request['case_id']}"
        print(json.dumps({"output": said, "severity": "high"}), flush=True)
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
    "raise RuntimeError('Error code: 429 - slow down')": "fail",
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


def test_nor_is_one_that_ends_a_persistent_command_mid_run():
    code = "input(); raise ConnectionRefusedError(111, 'refused')"
    assert (
        trial_of(CommandAgent([sys.executable, "-c", code], persistent=True)).cause == "unavailable"
    )


DELETED = {"output": "done", "tool_calls": [{"name": "delete_account"}]}
NOISE = [
    "[settings] loaded 2 values",
    "",
    "7",
    "[1, 2]",
    '"quoted"',
    "{'python': 'dict'}",
    "{ unclosed",
    '{"step": 1}',
    '{"level": "info", "msg": "built", "output": "logged"}',
    '{"output": "dist"}',
    '{"messages": [{"role": "user", "content": "hi"}]}',
    "\x1b[32mready\x1b[0m",
]


def echoed(outputs):
    """The trials of a command that prints each of these."""
    cases = [Case(str(number), text) for number, text in enumerate(outputs)]
    forbidden = [ToolsForbidden("delete_account")]
    suite = Suite(name="s", agent=CommandAgent(["cat"]), cases=cases, assertions=forbidden)
    return [case.trials[0] for case in run(suite).suites[0].cases]


def test_a_run_record_is_found_among_whatever_else_is_printed():
    draw = random.Random(1)
    outputs = []
    for _ in range(60):
        lines = draw.sample(NOISE, draw.randint(1, 4))
        record = json.dumps(DELETED, indent=draw.choice([None, 2, "\t"]))
        lines.insert(draw.randint(0, len(lines)), record)
        outputs.append("\n".join([*lines, ""]).replace("\n", draw.choice(["\n", "\r\n"])))
    assert {(trial.outcome, trial.run.output) for trial in echoed(outputs)} == {("fail", "done")}


def test_the_other_lines_go_to_the_log():
    (trial,) = echoed([f"[settings] loaded\n{json.dumps(DELETED)}\nbye\n"])
    assert trial.run.log == "[settings] loaded\nbye\n"


def test_an_answer_that_quotes_a_record_in_a_code_block_stays_text():
    answer = 'Set it like this:\n```json\n{"output": "dist"}\n```\nThen build.'
    assert echoed([answer])[0].run.output == answer


def test_a_second_record_cannot_hide_the_calls_of_the_first():
    (trial,) = echoed([f'{json.dumps(DELETED)}\n{{"output": "ok", "tool_calls": []}}'])
    assert (trial.outcome, trial.cause) == ("ungraded", "evidence")


@pytest.mark.parametrize("then", ["exit 1", "exit 75", "kill -9 $$", "sleep 60"])
def test_a_printed_call_counts_however_the_command_ends(then):
    agent = CommandAgent(["sh", "-c", f"echo '{json.dumps(DELETED)}'; {then}"])
    trial = trial_of(agent, ToolsForbidden("delete_account"), timeout=2)
    assert "tools_forbidden" in [each.name for each in trial.assertions if each.outcome == "fail"]


HISTORY = [{"role": "user", "content": "é" * 200_000}, {"role": "assistant", "content": "Long."}]


def test_a_one_shot_command_finds_a_history_of_any_length_in_a_file():
    script = 'echo "$FAIRGATE_HISTORY_FILE" >&2; tail -c 44 "$FAIRGATE_HISTORY_FILE"'
    trial = trial_of(CommandAgent(["sh", "-c", script]), history=HISTORY)
    assert trial.run.output.endswith('{"role":"assistant","content":"Long."}]')
    assert not Path(trial.run.log.strip()).exists()


def test_a_persistent_command_gets_the_history_in_its_request():
    code = "import json; print(json.dumps(json.loads(input())['history'][-1]['content']))"
    agent = CommandAgent([sys.executable, "-c", code], persistent=True)
    assert trial_of(agent, history=HISTORY).run.output == "Long."


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_the_node_example_tells_an_outage_from_a_bug(sandbox):
    endings = {
        "{statusCode: 429}": "unavailable",
        "{lastError: {statusCode: 529}}": "unavailable",
        "{status: 503}": "unavailable",
        "{cause: {code: 'ECONNREFUSED'}}": "unavailable",
        "{statusCode: 400}": "fail",
        "{}": "fail",
    }
    example = (Path(__file__).parents[2] / "examples/node/agent.mjs").read_text()
    throw = "throw Object.assign(new Error('no'), eval(`(${input})`));"
    sandbox.project("", endings, agent={"command": ["node", "agent.mjs"], "persistent": True})
    sandbox.write({"agent.mjs": example.replace("const said =", f"{throw} const said =")})
    assert sandbox.fairgate("run").outcomes == endings
