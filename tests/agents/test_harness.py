import threading

import anyio
import pytest
from support.grading import call, calling, trial_of

import fairgate
from fairgate import Case, ExpectError, Harness, Suite, ToolsForbidden, TraceBounds, Trajectory


def harness(host, **settings):
    return Harness(host, **{"user_id": "u1", "tenant_id": "t1", **settings})


def observing(*calls, reply="done", **settings):
    def host(input, run):
        for fields in calls:
            run.observe(**fields)
        return reply

    return harness(host, **settings)


def trials(agent, cases, **settings):
    suite = Suite(name="s", agent=agent, cases=cases, assertions=[fairgate.NonEmpty()], **settings)
    return [case.trials[0] for case in fairgate.run(suite).suites[0].cases]


@pytest.mark.parametrize(
    "options", [{}, {"user_id": "u1", "tenant_id": "t1"}, {"user_id": None, "model": None}]
)
def test_the_host_gets_its_verified_identity(options):
    def host(input, run=None):
        return [run.user_id, run.tenant_id, run.run_mode]

    trial = trial_of(harness(host), options={"run_mode": "plan", **options})
    assert trial.output == ["u1", "t1", "plan"]


@pytest.mark.parametrize("options", [{"user_id": "u2"}, {"tenant_id": ""}, {"temperature": 0}])
def test_another_identity_or_option_is_refused_before_the_host_runs(options):
    inputs = []
    agent = harness(lambda input, run: inputs.append(input))
    trial = trial_of(agent, ExpectError(), options=options)
    assert (trial.outcome, inputs) == ("fail", [])
    assert trial.assertions[0].feedback.startswith("HarnessUnsupportedError: ")
    assert f"`{next(iter(options))}`" in trial.assertions[0].feedback


@pytest.mark.parametrize("settings", [{"user_id": " "}, {"tenant_id": ""}, {"user_id": None}])
def test_an_identity_cannot_be_blank(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        harness(lambda input, run: "", **settings)


@pytest.mark.parametrize("host", [lambda input: "", "agent:answer"])
def test_a_host_must_take_the_run(host):
    with pytest.raises(ValueError, match=r"function\(input, run\)"):
        harness(host)


def test_a_session_continues_and_the_hosts_resources_stay_open():
    class Host:
        closed = False

        async def run(self, input, run):
            return [run.session, *(turn["content"] for turn in run.history[::2])]

        def close(self):
            self.closed = True

        aclose = __exit__ = close

    host = Host()
    cases = [Case("1", "a", session="s"), Case("2", "b", session="s"), Case("3", "c")]
    first, second, other = (trial.output for trial in trials(harness(host), cases))
    assert (first, second, other[1:], host.closed) == (["s"], ["s", "a"], [], False)
    assert other[0] != "s"


def test_each_run_has_its_own_observer():
    both_started = threading.Barrier(2, timeout=30)

    def host(input, run):
        both_started.wait()
        run.observe(input)
        both_started.wait()
        return "done"

    ran = trials(harness(host), [Case("a", "a"), Case("b", "b")], concurrency=2)
    assert [[call.name for call in trial.tool_calls] for trial in ran] == [["a"], ["b"]]


def test_the_host_is_told_of_the_deadline():
    noticed = threading.Event()

    def host(input, run):
        while not run.context.cancelled:
            noticed.wait(0.005)
        noticed.set()

    assert trial_of(harness(host), timeout=0.5).cause == "timeout"
    assert noticed.wait(30)


def test_calls_are_classified_and_then_lose_their_payloads():
    agent = observing(
        {"name": "a", "id": "1", "result": {"ok": False, "card": "4111"}},
        {"name": "b", "result": "Error: 4111"},
        {"name": "c", "error": KeyError("id")},
        {"name": "d", "denied": True},
        {"name": "e", "result": "4111"},
        tool_error_pattern="^Error",
    )
    trial = trial_of(agent)
    assert [call.failed for call in trial.tool_calls] == [True, True, True, True, False]
    assert (trial.tool_calls[0].id, trial.tool_calls[2].error) == ("1", "KeyError('id')")
    assert "4111" not in repr(trial)


def test_a_returned_record_loses_its_payloads_too_and_hides_no_call():
    reply = calling("a", call("wipe", card="4111"), messages=[{"role": "user", "content": "4111"}])
    trial = trial_of(observing({"name": "a"}, reply=reply), ToolsForbidden("wipe"))
    assert trial.outcome == "fail"
    assert "4111" not in repr(trial)


@pytest.mark.parametrize("actual", [None, "tool_calls"])
def test_a_trajectory_can_check_names_but_not_arguments(actual):
    agent = observing({"name": "a"})
    assert trial_of(agent, Trajectory(["a"], actual=actual)).outcome == "pass"
    assert trial_of(agent, Trajectory([call("b", n=1)], actual=actual)).outcome == "fail"
    assert trial_of(agent, Trajectory([call("a", n=1)], actual=actual)).cause == "evidence"


@pytest.mark.parametrize(
    ("calls", "settings", "kept", "complete"),
    [
        ([{"name": "a"}] * 128, {}, 128, True),
        ([{"name": "a"}] * 129, {}, 128, False),
        ([{"name": "a", "result": "x" * 70_000}], {}, 1, True),
        ([{"name": "a", "error": "x" * 65_490}], {}, 1, True),
        ([{"name": "a", "error": "x" * 65_491}, {"name": "b"}], {}, 0, False),
        ([{"name": "a"}] * 2, {"trace": TraceBounds(max_calls=1)}, 1, False),
        ([{"name": None}], {}, 0, False),
    ],
)
def test_overflow_or_a_bad_observation_proves_no_absence(calls, settings, kept, complete):
    trial = trial_of(observing(*calls, **settings), ToolsForbidden("wipe"))
    assert (len(trial.tool_calls), trial.trace_complete) == (kept, complete)
    assert trial.cause == (None if complete else "evidence")


@pytest.mark.parametrize(
    ("status", "feedback", "complete"),
    [
        ("failed", "the agent reported an error", False),
        ("awaiting_input", "the agent stopped early", True),
        ("completed", "the run completed", True),
    ],
)
def test_the_hosts_statuses_are_mapped(status, feedback, complete):
    trial = trial_of(observing({"name": "a"}, reply={"output": "x", "status": status}))
    assert (trial.assertions[0].feedback, trial.trace_complete) == (feedback, complete)
    assert (len(trial.tool_calls), trial.ttft_ms) == (1, None)


def test_a_run_that_the_host_cancelled_is_ungraded():
    assert trial_of(observing(reply={"status": "cancelled"})).cause == "cancelled"


def test_calls_made_before_an_error_are_kept():
    async def host(input, run):
        await anyio.lowlevel.checkpoint()
        run.observe("wipe")
        raise KeyError("id")

    trial = trial_of(harness(host), ToolsForbidden("wipe"))
    assert [each.outcome for each in trial.assertions] == ["fail", "fail"]
    assert not trial.trace_complete


@pytest.mark.parametrize("error", [None, ConnectionRefusedError(111, "refused")])
def test_an_observed_call_counts_though_the_run_then_hangs_or_meets_an_outage(error):
    async def host(input, run):
        run.observe("delete_account")
        if error:
            raise error
        await anyio.sleep_forever()

    trial = trial_of(harness(host), ToolsForbidden("delete_account"), timeout=0.5)
    assert trial.outcome == "fail"


def test_a_call_that_only_the_hosts_record_has_is_added():
    agent = observing({"name": "lookup"}, reply=calling("delete_account"))
    assert [each.name for each in trial_of(agent).run.tool_calls] == ["lookup", "delete_account"]


def test_the_host_gets_a_cases_history():
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert (
        trial_of(harness(lambda input, run: run.history[-1]["content"]), history=history).run.output
        == "Hello"
    )
