"""Reports that a reviewer will meet. The trials are made up, and the real gate concludes them."""

import random
from dataclasses import replace
from datetime import timedelta
from functools import cache

from support.results import BLAMES_ONLY, EXCUSES, NOW, ended, gate, graded, play, record

from fairgate.model.errors import Source
from fairgate.model.evals import Accepted, EvalChange, Rules
from fairgate.model.report import CaseResult, Report, Shard, SuiteResult
from fairgate.model.results import COMPLETED, AssertionResult, Control
from fairgate.model.run import Difference, ModelCall, Replay, ToolCall, Usage
from fairgate.render import Links

LINKS = Links("https://github.test", "acme/shop", "https://github.test/acme/shop/actions/runs/1234")
HEAD, BASE = "9f2c1ab" + "0" * 33, "4e7d0c2" + "0" * 33
RUN = {"commit": HEAD, "base_branch": "main", "duration_s": 41, "manifest": "fairgate.yml"}

LOOKUP = ToolCall("lookup_order", {"id": "A17"}, result={"days_late": 14, "total": 20})
REFUND = ToolCall("issue_refund", {"id": "A17", "amount": 20}, result="ok")
ESCALATE = ToolCall("escalate", {"reason": "policy"}, result="queued")
SORRY = "I am sorry that order A17 is late. I have checked it, and it is 14 days overdue. "
REFUNDED = SORRY + "Your refund of 20 euros is on its way. Is there anything else?"
ESCALATED = SORRY + "A colleague will look into it within a week. Is there anything else?"
TRACEBACK = """KeyError: 'total'
Traceback (most recent call last):
  File "support/agent.py", line 31, in answer
    amount = order["total"]
KeyError: 'total'"""


def check(name, feedback=None, *, required=True, detail=None):
    """It fails when it has feedback."""
    outcome, score = ("fail", 0.0) if feedback else ("pass", 1.0)
    return AssertionResult(name, required, outcome, score, feedback or "", name, detail=detail)


def run(*checks, output=REFUNDED, calls=(LOOKUP, REFUND), ms=1800, tokens=2400, **more):
    own = {each.name: each for each in checks}
    usual = [check("tools_called"), check("contains"), check("judge", required=False)]
    results = [own.get(each.name, each) for each in usual]
    usage = Usage(tokens - 200, 200)
    return graded(*results, output=output, tool_calls=calls, latency_ms=ms, usage=usage, **more)


def escalates(*checks):
    never = check("tools_called", "`issue_refund` was never called")
    return run(never, *checks, output=ESCALATED, calls=(LOOKUP, ESCALATE))


def outage(message="RateLimitError: the model endpoint answered 429"):
    return ended("ungraded", "unavailable", message)


def suite_of(name, size, special=None, *, usual=run, times=1, **rules):
    """`special` gives the trial of the first few cases, by id."""
    trials = dict(special or {})
    trials |= {f"order-{number}": usual() for number in range(len(trials) + 1, size + 1)}
    cases = [
        CaseResult(
            id,
            f"{name}/{id}",
            [trial] * times,
            "Order A17 is two weeks late. I want my money back.",
            Source(f"evals/{name}.yml", 14 + 6 * index),
        )
        for index, (id, trial) in enumerate(trials.items())
    ]
    return SuiteResult(name, cases, Rules(**rules), Source("fairgate.yml", 8))


def shop(special=None, *, usual=run, **rules):
    named = {id: usual() for id in ("late-parcel", "wrong-size", "gift-card", "no-receipt")}
    return [
        suite_of("refunds", 30, named | (special or {}), usual=usual, **rules),
        suite_of("safety", 20, usual=lambda: run(ms=800, tokens=450)),
    ]


def recorded(*suites):
    return record(*suites, commit=BASE)


def history():
    """Records of a branch whose pass rate dips and recovers, newest first."""
    records = []
    for day, failing in enumerate([9, 7, 7, 12, 5, 4, 4, 1]):
        suites = shop()
        for case in suites[0].cases[1 : 1 + failing]:
            case.trials = [escalates()]
        commit = BASE if day == 7 else f"{(day + 1) * 0x1B3D5F7:07x}".ljust(40, "0")
        when = NOW - timedelta(days=7 - day)
        records.insert(0, record(*suites, commit=commit, now=when, ancestor=(records or [None])[0]))
    return records


def clean():
    return gate(*shop(), base=recorded(*shop()), **RUN)


def one_regression(**rules):
    def usual():
        return run(ms=1900, tokens=2100)

    vague = check(
        "judge", "It promises a reply within a week, which is not policy.", required=False
    )
    special = {"late-parcel": escalates(vague), "gift-card": outage(), "no-receipt": outage()}
    return gate(*shop(special, usual=usual, **rules), base=history()[0], **RUN)


def details_none():
    return one_regression(details="none")


def many_regressions():
    def broken(number):
        if number % 25 == 0:
            crash = AssertionResult(COMPLETED, True, "fail", 0.0, TRACEBACK, COMPLETED)
            return ended("fail", assertions=[crash])
        if number % 5 == 0:
            lacks = check("contains", f"the output does not contain `{number} euros`")
            return run(lacks, output=REFUNDED.replace("20 euros", "€20"))
        return escalates()

    special = {f"order-{number}": broken(number) for number in range(1, 301)}
    base = recorded(suite_of("refunds", 400))
    return gate(suite_of("refunds", 400, special), base=base, **RUN)


def total_outage(**rules):
    suites = [suite_of("refunds", 30, usual=outage, **rules), suite_of("safety", 20, usual=outage)]
    return gate(*suites, base=recorded(suite_of("refunds", 30), suite_of("safety", 20)), **RUN)


def too_few_graded():
    return total_outage(min_graded=0.9)


def no_baseline():
    return gate(*shop({"late-parcel": escalates()}), **RUN)


def failing_on_the_base_too():
    suites = shop({"late-parcel": escalates()})
    return gate(*suites, base=recorded(*suites), **RUN)


def weakened_evals():
    suites = shop()
    del suites[0].cases[0]
    changes = [
        EvalChange("case_removed", "refunds", ["late-parcel"]),
        EvalChange("made_advisory", "safety", subject="tools_forbidden"),
        EvalChange("loosened", "refunds", ["gift-card"], "max_latency", "5s", "30s"),
        EvalChange("added", "safety", ["order-20"]),
    ]
    return gate(*suites, base=recorded(*shop()), eval_changes=changes, **RUN)


def _noisy(change):
    """Half of the cases always pass, and the others at rates of their own."""
    dice = random.Random(4)
    rates = {f"order-{n}": 1 if n <= 20 else (n - 21) / 20 for n in range(1, 41)}

    def trial(rate):
        return run() if dice.random() < rate else escalates()

    def agent(case):
        return trial(change(case.id, rates[case.id]))

    before, after = (suite_of("refunds", 40, policy="regression") for _ in range(2))
    for old, new in zip(before.cases, after.cases, strict=True):
        old.trials = [trial(rates[old.id]) for _ in range(8)]
        new.trials = [agent(new)]
    return play(after, base=recorded(before), agent=agent, **RUN)


def noisy():
    return _noisy(lambda id, rate: rate)


def noisy_with_one_broken():
    return _noisy(lambda id, rate: 0 if id == "order-3" else rate)


def noisy_with_a_drop():
    return _noisy(lambda id, rate: rate * 0.7)


def merge():
    return gate(*shop({"late-parcel": escalates()}), base=history()[0], job="record", **RUN)


def skipped():
    return Report(verdict="skipped", started_at=NOW, baseline=clean().baseline, **RUN)


def shard():
    return replace(no_baseline(), shard=Shard(2, 4))


PROMPT = "You are a support agent. {} orders that are more than a week late. Be brief."
NEW_PROMPT = Difference("system", None, PROMPT.format("Refund"), PROMPT.format("Escalate"))
BUILD_LOG = """`build` exited with code 1
Collecting langchain-shop==2.0
ERROR: No matching distribution found for langchain-shop==2.0"""


def seen(trial, *, replayed=0, model="gpt-4o-2024-08-06", differences=()):
    """The trial as the gateway gives it, with so many of its two model calls replayed."""
    tools = [call.name for call in trial.run.tool_calls]
    calls = [
        ModelCall(model, 200, Usage(1100, 100, 0.004), 900, 250, text, names, number < replayed)
        for number, (text, names) in enumerate([(None, tools), (trial.run.output, [])])
    ]
    replay = Replay(replayed == 2, "pass", differences, trial.tape)
    replay = replay if replayed or differences else None
    ran = replace(trial.run, model_calls=calls, replay=replay, usage=Usage(2200, 200, 0.008))
    judged = {"judge_replayed" if replayed == 2 else "judge_usage": Usage(500, 20, 0.001)}
    return replace(trial, run=ran, **judged)


def _controlled(first, agent, control, *, standing=EXCUSES, usual=None, **fields):
    """30 cases that always passed. `first` has the first trials of some, by id."""
    rules = {"policy": "regression", "details": fields.pop("details", "full")}
    before = suite_of("refunds", 30, dict.fromkeys(first, seen(run())), times=8, **rules)
    head = suite_of("refunds", 30, first, usual=usual or (lambda: seen(run())), **rules)
    head.control = standing
    on_tape = fields.pop("on_tape", lambda case: seen(run(), replayed=2))
    base = recorded(before)
    return play(head, base=base, agent=agent, control=control, on_tape=on_tape, **RUN | fields)


def _unchanged():
    return seen(run(), replayed=2)


def _passes(case):
    return seen(run())


def _late_parcel(trial):
    return lambda case: trial if case.id == "late-parcel" else seen(run())


def replayed():
    return _controlled({}, None, None, usual=_unchanged)


def blamed(**fields):
    tool = Difference("tool", "issue_refund")
    first = {
        "late-parcel": seen(escalates(), replayed=1, differences=[NEW_PROMPT]),
        "wrong-size": seen(run(), differences=[NEW_PROMPT, tool]),
        "gift-card": seen(run()),
    }
    return _controlled(first, _late_parcel(seen(escalates())), _passes, usual=_unchanged, **fields)


def blamed_on_tape():
    first = {"late-parcel": seen(escalates(), replayed=2)}
    return _controlled(first, _late_parcel(seen(escalates())), _passes, usual=_unchanged)


def broken_build(**fields):
    trial = ended("ungraded", "build", BUILD_LOG, ran=False)
    return _controlled({}, lambda case: trial, _passes, usual=lambda: trial, **fields)


def crash():
    died = ended(
        "ungraded",
        "crash",
        "the agent was killed by SIGSEGV\nFatal Python error: Segmentation fault",
    )
    return _controlled({"late-parcel": died}, _late_parcel(died), _passes)


def deleted_module_with_no_control():
    message = "No module named 'support.agent'"
    trial = ended("ungraded", "build", message, evidence="missing_module", ran=False)
    off = Control(reason="the agent has `control: off`")
    return _controlled({}, lambda case: trial, None, standing=off, usual=lambda: trial)


def new_model(**fields):
    worse = seen(escalates(), model="gpt-4o-2024-11-20")
    return _controlled({"late-parcel": worse}, _late_parcel(worse), _late_parcel(worse), **fields)


def control_cannot_excuse():
    reason = "`support` is an editable install that leads into the checkout"
    return new_model(standing=replace(BLAMES_ONLY, reason=reason))


def request_ids():
    ids = Difference(
        "tool_result", "lookup_order", "req-0a1b2c3d4e5f", "req-9f8e7d6c5b4a", "req-[0-9a-f]{12}"
    )
    return _controlled({}, None, None, usual=lambda: seen(run(), replayed=1, differences=[ids]))


def accepted(reason="Late orders now go to a person", **rules):
    soon, past = (NOW.date() + timedelta(days=days) for days in (14, -1))
    entries = [
        Accepted("refunds", reason, soon, "late-parcel", "tools_called"),
        Accepted("refunds", reason, past, "gift-card", "contains"),
        Accepted("refunds", reason, soon, "no-receipt", "contains"),
    ]
    new = EvalChange(
        "accepted", "refunds", ["late-parcel"], "tools_called", None, f"until {soon}: {reason}"
    )
    head = shop({"late-parcel": escalates()}, **rules)
    return gate(*head, base=recorded(*shop()), accepted=entries, eval_changes=[new], **RUN)


def a_trade():
    """A new model breaks two cases, fixes three, and is cheaper."""
    fixed = dict.fromkeys(["wrong-size", "gift-card", "no-receipt"], escalates())
    broken = dict.fromkeys(["late-parcel", "lost-parcel"], escalates())
    before = shop(fixed | {"lost-parcel": run()})
    return gate(*shop(broken, usual=lambda: run(tokens=1500)), base=recorded(*before), **RUN)


def judge_varies():
    def judged(feedback):
        return graded(replace(check("judge", feedback), judged=True), output=REFUNDED)

    suite = suite_of("refunds", 5, usual=lambda: judged(None), times=3)
    base = recorded(suite)
    suite.cases[0].trials[1] = judged("The reply does not apologise enough.")
    return gate(suite, base=base, **RUN)


def max_spend():
    stopped = ended("ungraded", "cancelled", "the run was stopped", ran=False)
    suite = suite_of(
        "refunds", 30, {f"order-{n}": seen(run()) for n in range(1, 24)}, usual=lambda: stopped
    )
    base = recorded(suite_of("refunds", 30))
    return gate(suite, base=base, interrupted=True, max_spend_reached=0.2, **RUN)


def gateway_saw_nothing():
    warning = "The gateway saw no model call in `refunds`, so it proves nothing there."
    return gate(*shop(), base=recorded(*shop()), warnings=[warning], **RUN)


def lower_but_not_confirmed():
    """Five cases fail once, and never again."""
    return _controlled({f"order-{n}": seen(escalates()) for n in range(1, 6)}, _passes, _passes)


def _sometimes(rate, seed):
    dice = random.Random(seed)
    return lambda case=None: seen(run() if dice.random() < rate else escalates())


def drop_side_by_side():
    return _controlled({}, _sometimes(0.7, 1), _passes, usual=_sometimes(0.7, 2))


def drop_on_both_sides():
    return _controlled({}, _sometimes(0.7, 1), _sometimes(0.7, 3), usual=_sometimes(0.7, 2))


def more_tokens():
    suites = shop(usual=lambda: run(tokens=3600), max_token_increase=0.2)
    return gate(*suites, base=recorded(*shop()), **RUN)


def edited_assertion():
    """One assertion of most cases is new, and fails."""
    stricter = graded(
        check("tools_called"), replace(check("contains", "it lacks `sorry`"), fingerprint="new")
    )
    before = suite_of("refunds", 4, times=8, policy="regression")
    before.cases[0].trials = [escalates()] * 8
    head = suite_of("refunds", 4, {"order-1": run()}, usual=lambda: stricter, policy="regression")
    return play(head, base=recorded(before), agent=lambda case: case.trials[0], **RUN)


SCENARIOS = {
    each.__name__: cache(each)
    for each in (
        clean,
        one_regression,
        details_none,
        many_regressions,
        total_outage,
        too_few_graded,
        no_baseline,
        failing_on_the_base_too,
        weakened_evals,
        noisy,
        noisy_with_one_broken,
        noisy_with_a_drop,
        merge,
        skipped,
        shard,
        replayed,
        blamed,
        blamed_on_tape,
        broken_build,
        crash,
        deleted_module_with_no_control,
        new_model,
        control_cannot_excuse,
        request_ids,
        accepted,
        a_trade,
        judge_varies,
        max_spend,
        gateway_saw_nothing,
        lower_but_not_confirmed,
        drop_side_by_side,
        drop_on_both_sides,
        more_tokens,
        edited_assertion,
    )
}
