import anyio
import pytest
from support.grading import grade, outcome, replying, trial_of

from fairgate import ExpectError, MaxCost, MaxLatency, MaxTokens, MaxTtft


def using(**usage):
    return {"output": "x", "usage": usage}


def raising(error):
    def agent(input):
        raise error

    return agent


def test_latency_is_the_agents_own_time():
    async def slow(input):
        await anyio.sleep(0.03)

    _, within, over = trial_of(slow, MaxLatency("1m"), MaxLatency("20ms")).assertions
    assert (within.outcome, over.outcome) == ("pass", "fail")
    assert over.feedback.endswith(" s, over the limit of 0.02 s")


def test_limits_are_inclusive():
    assert outcome(MaxTokens(1500), using(input_tokens=1000, output_tokens=500)) == "pass"
    assert outcome(MaxTtft("300ms"), {"output": "x", "ttft_ms": 300}) == "pass"
    assert outcome(MaxCost(0.3), using(cost=0.1 + 0.2)) == "pass"
    assert outcome(MaxCost(0), using(cost=0)) == "pass"


@pytest.mark.parametrize(
    ("assertion", "feedback"),
    [
        (MaxTokens(1499), "used 1,500 tokens, over the limit of 1,499"),
        (MaxCost(0.01), "cost 0.02, over the limit of 0.01"),
        (MaxTtft("300ms"), "the first token took 0.301 s, over the limit of 0.3 s"),
    ],
)
def test_a_failure_gives_the_measurement(assertion, feedback):
    reply = using(input_tokens=1000, output_tokens=500, cost=0.02) | {"ttft_ms": 301}
    result = grade(assertion, reply)
    assert (result.outcome, result.feedback) == ("fail", feedback)


def test_an_unmeasured_first_token_fails():
    result = grade(MaxTtft(60), "x")
    assert result.outcome == "fail"
    assert "stream the reply" in result.feedback


def test_a_generator_has_its_first_token_measured():
    def agent(input):
        yield "x"

    assert trial_of(agent, MaxTtft(60)).outcome == "pass"


def test_unreported_usage_is_ungraded_unless_a_part_is_already_over():
    assert outcome(MaxTokens(10), "x") == outcome(MaxCost(1), "x") == "evidence"
    assert outcome(MaxTokens(10), using(input_tokens=5)) == "evidence"
    assert outcome(MaxTokens(10), using(input_tokens=11)) == "fail"


@pytest.mark.parametrize("measured", [True, "3", -1])
def test_a_selected_measurement_must_be_a_real_one(measured):
    assert outcome(MaxCost(5, actual="output.price"), {"price": measured}) == "fail"


@pytest.mark.parametrize("limit", [0, -1, 1.5, True, float("nan"), float("inf")])
def test_a_token_limit_is_a_positive_whole_number(limit):
    with pytest.raises(ValueError, match="MaxTokens"):
        MaxTokens(limit)


def test_memory_changes_no_score(sandbox):
    sandbox.project("def answer(input): return str(len(b'x' * 50_000_000))", ["a"])
    (trial,) = sandbox.fairgate("run").cases["a"]["trials"]
    assert trial["memory_kb"] > 10_000
    assert [each["name"] for each in trial["assertions"]] == ["completed", "non_empty"]


def test_an_expected_error_passes_in_place_of_completed():
    agent = raising(ValueError("no such order"))
    assert trial_of(agent, ExpectError()).outcome == "pass"
    assert trial_of(agent, ExpectError("ValueError: no such")).outcome == "pass"
    assert trial_of(replying({"output": "", "error": "no"}), ExpectError("no")).outcome == "pass"


def test_another_error_or_none_fails():
    wrong = trial_of(raising(KeyError("id")), ExpectError("no such")).assertions[-1]
    assert wrong.feedback == "the error does not contain `no such`: it is `KeyError: 'id'`"
    assert grade(ExpectError(), "fine").feedback == "an error was expected, but the run completed"
    stopped = replying({"output": "", "status": "stopped"})
    assert trial_of(stopped, ExpectError()).outcome == "fail"


def test_source_lines_in_a_traceback_are_not_the_error():
    def agent(input):
        raise ValueError("no such order " + {}["id"])

    assert trial_of(agent, ExpectError("no such order")).outcome == "fail"


def test_only_the_agents_own_error_is_expected():
    async def hangs(input):
        await anyio.sleep(60)

    assert trial_of(hangs, ExpectError(), timeout=0.05).cause == "timeout"
    assert trial_of(raising(ConnectionRefusedError()), ExpectError()).cause == "unavailable"
    assert trial_of(replying({"output": "", "tool_calls": 1}), ExpectError()).outcome == "fail"
