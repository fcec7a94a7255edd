from dataclasses import dataclass
from types import SimpleNamespace

import anyio
import pytest
from support.grading import call, calling, grade, outcome, replying, trial_of

from fairgate import Contains, Scorer, Ungraded
from fairgate.assertions.assertion import Inherited


def returning(answer, **options):
    return Scorer(lambda case, run: answer, **options)


@pytest.mark.parametrize(
    ("answer", "result", "score"),
    [
        (True, "pass", 1),
        (False, "fail", 0),
        (0.7, "pass", 0.7),
        (0.69, "fail", 0.69),
        (1, "pass", 1),
        ({"pass": True}, "pass", 1),
        ({"pass": False, "score": 0}, "fail", 0),
        ({"pass": False, "score": 0.9}, "fail", 0.9),
        ({"pass": True, "score": 0}, "fail", 0),
    ],
)
def test_a_pass_needs_both_the_flag_and_the_threshold(answer, result, score):
    graded = grade(returning(answer), "x")
    assert (graded.outcome, graded.score) == (result, score)


def test_a_threshold_of_zero_is_honoured_and_the_nearest_one_wins():
    assert outcome(returning(0), "x", threshold=0) == "pass"
    assert outcome(returning(0, threshold=0), "x", threshold=0.9) == "pass"
    assert outcome(returning(0.8), "x", threshold=0.9) == "fail"
    assert outcome(returning(False), "x", threshold=0) == "fail"


@pytest.mark.parametrize("threshold", [-0.1, 1.1, True, float("nan")])
def test_a_threshold_is_from_zero_to_one(threshold):
    with pytest.raises(ValueError, match="threshold"):
        returning(1, threshold=threshold)


def test_an_answer_is_read_as_its_json():
    @dataclass
    class Verdict:
        score: object

    assert grade(returning(Verdict(SimpleNamespace(tolist=lambda: 0.75))), "x").score == 0.75


def test_feedback_and_detail_are_kept():
    result = grade(returning({"score": 0.5, "feedback": "too long", "detail": {"words": 90}}), "x")
    assert result.feedback == "too long (scored 0.5, under the threshold of 0.7)"
    assert result.detail == {"words": 90}


@pytest.mark.parametrize(
    "answer",
    [
        *(None, "PASS", "0.9", [1], 1.01, -1, 10**400, float("nan"), float("inf"), {}),
        *({"score": True}, {"pass": 1}, {"pass": "no"}, {"score": 1, "feedback": 1}),
        {"score": 1, "passed": False},
    ],
    ids=lambda answer: repr(answer)[:30],
)
def test_a_malformed_answer_is_ungraded_even_at_threshold_zero(answer):
    result = grade(returning(answer, threshold=0), "x")
    assert (result.outcome, result.cause, result.score) == ("ungraded", "scorer", None)
    assert result.feedback.startswith("the scorer returned ")


def test_a_scorer_may_declare_itself_ungraded():
    def declines(case, run):
        raise Ungraded("no reference")

    for scorer in (Scorer(declines), returning({"ungraded": "no reference"})):
        result = grade(scorer, "x")
        assert (result.outcome, result.feedback) == ("ungraded", "no reference")


def test_a_scorer_that_raises_leaves_the_case_ungraded_and_the_others_graded():
    broken = Scorer(lambda case, run: 1 / 0)
    trial = trial_of(replying("x"), broken, Contains("x"))
    assert (trial.outcome, trial.cause) == ("ungraded", "scorer")
    assert [each.outcome for each in trial.assertions] == ["pass", "ungraded", "pass"]
    assert "ZeroDivisionError" in trial.message
    assert trial_of(replying("x"), broken, Contains("y")).outcome == "fail"
    assert trial_of(replying("x"), broken.replace(required=False)).outcome == "pass"


def test_it_sees_the_case_the_run_and_the_context():
    async def score(case, run, context):
        seen.extend([case.expected, run.output, run.tool_calls[0].arguments, context.suite])
        return 0 < context.remaining <= 60 and not context.cancelled

    seen = []
    assert outcome(Scorer(score), calling(call("a", n=1)), expected={"n": 1}) == "pass"
    assert seen == [{"n": 1}, "done", {"n": 1}, "s"]


def test_actual_becomes_the_output():
    assert outcome(Scorer(lambda case, run: run.output == 1, actual="output.n"), {"n": 1}) == "pass"


def test_a_missing_expected_value_is_none():
    assert outcome(Scorer(lambda case, run: case.expected is None), "x") == "pass"


def test_a_slow_scorer_is_a_timeout_and_the_output_survives():
    async def slow(case, run):
        await anyio.sleep(60)

    trial = trial_of(replying("x"), Scorer(slow), Contains("x"), timeout=0.5)
    assert (trial.cause, trial.output, trial.assertions[2].outcome) == ("timeout", "x", "pass")


SCORERS = """
    import os

    def sees(case, run, context):
        seen = [case.expected, run.output, run.tool_calls[0].name, context.remaining > 0]
        return {"pass": seen == [None, "done", "a", True], "feedback": str(seen)}

    def spins(case, run):
        while True: pass

    def exits(case, run): os._exit(0)
    def raises(case, run): raise ConnectionError("down")
    def nan(case, run): return float("nan")
    def declines(case, run): return {"ungraded": "no reference"}
"""


def test_from_a_manifest_it_runs_in_a_worker_that_can_be_killed(sandbox):
    names = ["spins", "exits", "raises", "nan", "declines", "absent", "sees"]
    cases = [{"id": n, "input": "", "assert": [{"python": f"scorers:{n}"}]} for n in names]
    cases[0]["timeout"] = 1.5
    agent = "def answer(input): return {'output': 'done', 'tool_calls': [{'name': 'a'}]}"
    result = sandbox.project(agent, cases).write({"scorers.py": SCORERS}).fairgate("run")
    assert result.outcomes == dict.fromkeys(names, "scorer") | {"spins": "timeout", "sees": "pass"}
    assert (result.code, sandbox.processes()) == (0, [])


def test_the_fingerprint_follows_the_scorers_own_code():
    def fingerprint(source):
        suite = Inherited(read_file={"checks.py": source.encode()}.get)
        return Scorer("checks:short").inherit(suite).fingerprint

    source = "MOST = 5\ndef agent(x): return 1\ndef short(case, run): return len(run.output) < MOST"
    assert fingerprint(source) == fingerprint(source.replace("return 1", "return 2") + "  # note")
    assert fingerprint(source) != fingerprint(source.replace("5", "50"))
    assert fingerprint(source) != fingerprint(source.replace("<", "<="))


def test_a_scorers_own_assert_fails_the_assertion(sandbox):
    code = """
        def answer(text): return text
        def polite(case, run):
            assert "please" in run.output, "it never says please"
            return True
    """
    result = sandbox.project(code, ["now", "please"], **{"assert": [{"python": "agent:polite"}]})
    cases = result.fairgate("run").cases
    assert (cases["now"]["outcome"], cases["please"]["outcome"]) == ("fail", "pass")
    assert cases["now"]["trials"][0]["assertions"][1]["feedback"] == "it never says please"


def test_so_does_a_check_of_pytests():
    result = grade(Scorer(lambda case, run: pytest.fail("it is rude")), "now")
    assert (result.outcome, result.feedback) == ("fail", "it is rude")
