import sys

import pytest
from support.grading import grade, outcome

from fairgate import Verify
from fairgate.assertions.assertion import Inherited


def shell(script):
    return Verify(["sh", "-c", script])


def python(code):
    return Verify([sys.executable, "-Sc", code])


def test_the_exit_code_is_the_verdict_and_stdout_the_feedback():
    assert outcome(shell("exit 0"), "x") == "pass"
    result = grade(shell("echo no refund in the ledger; exit 1"), "x")
    assert (result.outcome, result.feedback) == ("fail", "no refund in the ledger")
    assert "no row" in grade(shell("echo no row >&2; exit 1"), "x").feedback


@pytest.mark.parametrize(
    "command",
    [
        shell("exit 2"),
        shell("exit 75"),
        shell("kill -9 $$"),
        Verify(["./absent"]),
        python("1/0"),
        python("def (:"),
        python("try: assert False\nexcept AssertionError: raise ConnectionError"),
    ],
)
def test_a_command_that_gives_no_verdict_is_ungraded(command):
    assert outcome(command, "x") == "scorer"


def test_a_failed_assert_statement_is_a_verdict():
    assert outcome(python("assert False, 'no refund'"), "x") == "fail"


def test_it_gets_the_case_and_the_run():
    code = (
        "import json,sys; d=json.load(sys.stdin); print(d['case']['expected'], d['run']['output'])"
    )
    assert grade(python(code), "héllo", expected=7).feedback == "7 héllo"


def test_a_command_need_not_read_a_long_run():
    assert outcome(shell("exit 0"), "x" * 500_000) == "pass"


def test_a_claimed_success_does_not_pass_without_the_effect(sandbox):
    agent = """
        def answer(input):
            if input == "honest":
                open("honest.txt", "w").close()
            return {"output": "saved", "tool_calls": [{"name": "save", "result": {"exit": 0}}]}
    """
    checks = ["tools_succeeded", {"verify": ["sh", "-c", 'test -e "$FAIRGATE_CASE_ID.txt"']}]
    hangs = {"id": "hangs", "input": "honest", "timeout": 1, "assert": [{"verify": ["sleep", 60]}]}
    sandbox.project(agent, ["honest", "boasts"], **{"assert": checks})
    assert sandbox.fairgate("run").outcomes == {"honest": "pass", "boasts": "fail"}
    sandbox.project(agent, [hangs])
    assert sandbox.fairgate("run").outcomes == {"hangs": "timeout"}
    assert not sandbox.processes()


def test_the_fingerprint_follows_the_script_but_not_its_data():
    def fingerprint(script, data):
        suite = Inherited(read_file={"check.py": script, "out.py": data}.get)
        return Verify(["python", "check.py", "out.py"]).inherit(suite).fingerprint

    assert fingerprint(b"a", b"1") == fingerprint(b"a", b"2") != fingerprint(b"b", b"1")
