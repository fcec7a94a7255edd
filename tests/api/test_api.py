"""The Python API."""

import asyncio
import threading

import pytest

import fairgate
from fairgate import Case, Contains, Equals, Suite


def suite(agent, *cases, assertions=(), **settings):
    cases = [Case(each, each) if isinstance(each, str) else each for each in cases]
    assertions = assertions or [fairgate.NonEmpty()]
    return Suite(name="s", agent=agent, cases=cases, assertions=assertions, **settings)


def outcomes(report):
    return [case.cause or case.outcome for _, case in report.cases()]


def trials(report):
    return [trial for _, case in report.cases() for trial in case.trials]


def test_the_exports():
    assert " ".join(fairgate.__all__) == (
        "Anthropic AnthropicAgent Cancellation Case CaseResult CommandAgent Contains Context "
        "Conversation Equals ExpectError FunctionAgent Graded Harness HarnessRun "
        "HarnessUnsupportedError HttpAgent JsonMatch JsonSchema Judge MaxCost MaxLatency "
        "MaxTokens MaxToolCalls MaxTtft NonEmpty NotContains OpenAI OpenAIAgent PythonAgent Regex "
        "Report Reporter Require Run Scorer Similar Suite SuiteResult ToolsCalled ToolsForbidden "
        "ToolsSucceeded TraceBounds Trajectory Ungraded UsageError Verify comment compare html "
        "junit load_report run run_async save_report"
    )
    assert all(getattr(fairgate, name) for name in fairgate.__all__)
    assert not hasattr(fairgate, "asyncio")


def test_every_kind_of_the_manifest_is_exported():
    from fairgate import agents, assertions

    for kind in (*agents.KINDS.values(), *assertions.KINDS.values()):
        assert getattr(fairgate, kind.__name__) is kind


@pytest.mark.anyio
async def test_results_keep_case_order_sync_or_async():
    async def agent(text):
        await asyncio.sleep(0.03 if text == "slow" else 0)
        return text

    evals = suite(
        agent, "slow", "quick", "bad", assertions=[fairgate.NotContains("bad")], concurrency=3
    )
    for report in (await fairgate.run_async(evals), fairgate.run(evals)):
        assert [trial.output for trial in trials(report)] == ["slow", "quick", "bad"]
        assert (report.verdict, report.exit_code) == ("fail", 1)


def test_a_manifest_gives_the_report_that_the_command_does(sandbox):
    sandbox.project("def answer(text): return '' if text == 'b' else text", ["a", "b"])
    ours = fairgate.run(sandbox.path / "fairgate.yml")
    theirs = fairgate.load_report(sandbox.fairgate("run").out)
    built = fairgate.run(suite(lambda text: "" if text == "b" else text, "a", "b"))
    assert ours.counts == theirs.counts == built.counts
    assert [t.assertions for t in trials(built)] == [t.assertions for t in trials(theirs)]


def test_multimodal_input_and_options_reach_an_object_with_run():
    parts = [{"type": "text", "text": "What?"}, {"type": "image", "data": "AAAA"}]

    class Target:
        def run(self, input, context):
            return [input, context.options]

    case = Case("c", parts, [parts, {"mode": "x"}], options={"mode": "x"})
    assert fairgate.run(suite(Target(), case, assertions=[Equals()])).verdict == "pass"


@pytest.mark.parametrize("name", ["timeout", "concurrency", "trials"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), 2**31, True])
def test_bad_numbers_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        suite(str, "a", **{name: value})


def test_the_defaults():
    assert (suite(str, "a").timeout, suite(str, "a").concurrency) == (30, 1)


def test_counts_and_means_leave_out_what_was_not_graded():
    async def agent(text):
        if text == "down":
            raise ConnectionError
        await asyncio.sleep(60 * (text == "late"))
        return text

    stopped = fairgate.Cancellation()
    stopped.cancel()
    late, never = Case("late", "late", timeout=0.05), Case("never", "", cancellation=stopped)
    named = fairgate.FunctionAgent(agent, name="support", version=7)
    checks = [Contains("a"), Contains("b", name="b")]
    report = fairgate.run(suite(named, "ab", "a", "down", late, never, assertions=checks))
    counts, result = report.counts, report.suites[0]
    assert (counts.total, counts.passed, counts.failed, counts.ungraded) == (5, 1, 1, 3)
    assert (counts.graded, counts.timed_out, counts.cancelled, counts.infrastructure) == (
        2,
        1,
        1,
        1,
    )
    assert (counts.agent_runs, counts.assertions_failed) == (4, 1)
    assert (result.agent_name, result.agent_version) == ("support", "7")
    assert (result.graded_score, result.assertion_scores["b"]) == (0.75, 0.5)
    assert [each.score for each in report.fitness()] == [1, 0.5, 0, 0, 0]
    assert "`b`" in report.fitness()[1].feedback
    assert "Not graded" in report.fitness()[2].feedback


def test_cancelling_a_suite_reaches_the_agent_and_keeps_what_was_done():
    signal, noticed = fairgate.Cancellation(), []

    async def agent(text):
        if text == "b":
            threading.Thread(target=signal.cancel).start()
            try:
                await asyncio.sleep(60)
            finally:
                noticed.append(text)
        return text

    report = fairgate.run(suite(agent, "a", "b", "c"), cancellation=signal)
    assert (outcomes(report), noticed) == (["pass", "cancelled", "cancelled"], ["b"])
    assert not any(trial.cleanup_pending for trial in trials(report))


def test_a_callable_that_ignores_its_deadline_holds_its_session_until_it_ends():
    release, ended = threading.Event(), []

    def agent(text):
        if text == "stuck":
            ended.append(threading.current_thread())
            release.wait()
        return text

    stuck = fairgate.run(suite(agent, Case("a", "stuck", session="one", timeout=0.3)))
    assert (outcomes(stuck), trials(stuck)[0].cleanup_pending) == (["timeout"], True)
    again = suite(agent, Case("b", "next", session="one"), Case("c", "next", session="two"))
    assert outcomes(fairgate.run(again)) == ["session", "pass"]
    release.set()
    ended[0].join(60)
    assert outcomes(fairgate.run(again)) == ["pass", "pass"]


def test_sessions_are_fresh_unless_named_and_then_continue_in_order():
    shared = [Case(name, name, session="talk") for name in ("one", "two")]
    agent = lambda text, context: [context.session, list(context.history)]  # noqa: E731
    one, two, a, b = trials(fairgate.run(suite(agent, *shared, "a", "b", concurrency=4)))
    assert one.output == ["talk", []]
    assert [message["role"] for message in two.output[1]] == ["user", "assistant"]
    assert a.output[0] != b.output[0]
    assert a.output[1] == b.output[1] == []


def test_a_failure_after_a_lost_turn_is_not_blamed_on_the_agent():
    def agent(text, context):
        if text == "one":
            raise ConnectionError
        return "remembered" if context.history else ""

    shared = [Case(name, name, session="talk") for name in ("one", "two")]
    assert outcomes(fairgate.run(suite(agent, *shared))) == ["unavailable", "session"]


def test_mappers_shape_the_prompt_and_the_output():
    agent = fairgate.FunctionAgent(
        lambda prompt: {"text": prompt.upper()},
        prompt=lambda asked: asked["question"],
        output=lambda reply: reply["text"],
    )
    case = Case("c", {"question": "hi"}, "HI")
    assert fairgate.run(suite(agent, case, assertions=[Equals()])).verdict == "pass"


class Collector(fairgate.Reporter):
    def __init__(self):
        self.seen = []

    async def on_outcome(self, graded):
        self.seen.append((graded.suite, graded.case.id, graded.result.name, graded.trial.output))

    def on_suite(self, suite):
        self.seen.append(suite.verdict)


class Broken(fairgate.Reporter):
    def on_outcome(self, graded):
        raise OSError("disk full")


def test_reporters_errors_are_collected_unless_told_to_raise():
    collector = Collector()
    report = fairgate.run(suite(str, "a"), reporters=[Broken(), collector])
    assert collector.seen == [("s", "a", "completed", "a"), ("s", "a", "non_empty", "a"), "pass"]
    assert report.verdict == "pass"
    assert "Broken.on_outcome raised OSError: disk full" in report.reporter_errors
    with pytest.raises(OSError, match="disk full"):
        fairgate.run(suite(str, "a"), reporters=[Broken()], raise_reporter_errors=True)


def test_an_earlier_report_is_a_baseline(tmp_path):
    def evals(broken):
        return suite(lambda text: "" if text in broken else text, *"abcd", policy="regression")

    fairgate.save_report(fairgate.run(evals("a"), job="record"), tmp_path / "base.json")
    base = fairgate.load_report(tmp_path / "base.json")
    assert base.counts.agent_runs == 32
    assert fairgate.run(evals("a"), baseline=base).verdict == "pass"
    worse = fairgate.run(evals("ab"), baseline=base)
    assert [case.id for _, case in worse.cases() if case.blocking] == ["b"]
    assert "s/b" in fairgate.comment(worse)
    assert [pair.winner for pair in fairgate.compare(base, worse)] == ["tie", "a", "tie", "tie"]
