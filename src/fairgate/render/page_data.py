"""A case as the page's script reads it: a row for the list, and the details.

Values from cases and runs are sent as text, so that the browser rounds no number in them.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from fairgate.model.record import STORED_CALLS
from fairgate.model.report import BaseResult
from fairgate.model.results import AssertionResult, Trial
from fairgate.model.run import Difference, ModelCall, ToolCall, TraceGap
from fairgate.model.values import same
from fairgate.render import numbers
from fairgate.render.causes import UNSETTLED, explain, what_broke
from fairgate.render.costs import request_part
from fairgate.render.diff import ending
from fairgate.render.escaping import TEXT, one_line
from fairgate.render.grouping import CaseView
from fairgate.render.remarks import remarks
from fairgate.render.shell import run_command, show_command
from fairgate.render.snippets import as_stored, listed_calls, reason, short_feedback
from fairgate.render.summary import Summary
from fairgate.traces.transcript import read_turns

Data = dict[str, Any]

# The script sets what is in backticks as code.
_IN_BACKTICKS = replace(TEXT, name=lambda name: f"`{TEXT.name(name)}`")
_REASON_LENGTH = 200
_RESULTS = {"pass": "passed", "fail": "failed", "ungraded": "not graded"}
_GAPS: dict[TraceGap | None, str] = {
    "unreported": "the agent did not report its tool calls.",
    "unread": "part of the reply could not be read, so calls may be missing.",
    "bounds": "the calls past the agent's `trace` limits were not kept.",
    "error": "the run ended in an error, so calls may be missing.",
    "cut_short": "the run did not end, so calls may be missing.",
}


def row(summary: Summary, view: CaseView) -> Data:
    case = view.case
    trials = f"{view.passes}/{view.graded_trials}" if view.graded_trials else ""
    if result := view.side_by_side:
        trials = f"{result.base_passes}/{result.pairs} → {result.head_passes}/{result.pairs}"
    elif trials and case.base and case.base.trials:
        trials = f"{case.base.passes}/{case.base.trials} → {trials}"
    why = next((short_feedback(each) or each.name for each in view.failures), None)
    changes = [
        f"`{each.name}` now {'passes' if each.after == 'pass' else 'fails'}"
        for each in case.advisory_changes
    ]
    return {
        "label": view.label,
        "suite": view.suite.name,
        "kinds": [kind for kind, holds in _kinds(view).items() if holds],
        "trials": trials,
        "reason": one_line(why or reason(case.message or ""), _REASON_LENGTH),
        "advisory": f"Advisory: {', '.join(changes)}" if changes else None,
    }


def _kinds(view: CaseView) -> dict[str, bool]:
    case = view.case
    return {
        "regressed": case.change == "regressed",
        "blocking": case.blocking,
        "accepted": bool(case.accepted),
        "ungraded": case.outcome == "ungraded",
        "varies": 0 < view.passes < view.graded_trials or case.change == "flaky",
        "failed": case.outcome == "fail",
        "fixed": case.change == "fixed",
        "new": case.change == "new",
        "edited": case.change == "edited",
        "advisory": bool(case.advisory_changes),
        "passed": case.outcome == "pass",
    }


def details(summary: Summary, view: CaseView) -> Data:
    case = view.case
    commands = {
        "To read it without running it:": show_command(view.label),
        "To run it again:": run_command(summary.report, view.label),
    }
    left, right = _first_sides(view)
    status = summary.status(view)
    return {
        "status": f"It {status}.",
        "source": case.source and str(case.source),
        "remarks": list(_remarks(summary, view)),
        "input": _text(case.input),
        "differences": list(map(_difference, view.differences)),
        "runs": list(_runs(summary, view)),
        "left": left,
        "right": right,
        "commands": [(purpose, line) for purpose, line in commands.items() if line],
    }


def _remarks(summary: Summary, view: CaseView) -> Iterator[str]:
    case = view.case
    if case.unsettled:
        yield "Not judged: {}. {}".format(*UNSETTLED[case.unsettled])
    if case.cause == "environment":
        yield "Not graded: {}. {}".format(*summary.explanation(view))
    if model := summary.changed_model(case.side_by_side):
        yield model
    yield from (f"Accepted until {entry.until}: {entry.reason}" for entry in case.accepted)
    yield from remarks(view, _IN_BACKTICKS, private=False)


def _difference(difference: Difference) -> Data:
    return {
        "what": f"In {request_part(_IN_BACKTICKS, difference.part, difference.name)}:",
        "before": difference.before,
        "after": difference.after,
        "ignore": difference.ignore,
    }


def _first_sides(view: CaseView) -> tuple[str | None, str | None]:
    """The keys of the two runs that best show what changed."""
    case = view.case
    if pair := view.shown_pair:
        number = next(n for n, each in enumerate(case.pairs, 1) if each is pair)
        return f"base-{number}", f"head-{number}"
    numbered = {trial.outcome: str(n) for n, trial in reversed(list(enumerate(case.trials, 1)))}
    right = numbered.get("fail") or numbered.get(case.outcome) or "1"
    if "pass" in numbered and "fail" in numbered:
        return numbered["pass"], right
    return "baseline", right


def _runs(summary: Summary, view: CaseView) -> Iterator[Data]:
    case = view.case
    stored = case.base.tool_calls if case.base else None
    if case.base and (case.base.output is not None or stored is not None):
        yield _baseline(summary, case.base)
    for number, trial in enumerate(case.trials, 1):
        label = f"Trial {number}" if len(case.trials) > 1 or case.pairs else "This run"
        yield {"key": str(number), "label": label, "series": "Trials", **_trial(trial, stored)}
    for number, pair in enumerate(case.pairs, 1):
        keys = {"left": f"base-{number}", "right": f"head-{number}"}
        sides = (("left", summary.base, pair.base), ("right", "here", pair.head))
        for side, name, trial in sides:
            label, series = f"Pair {number}, {name}", f"Side by side, {name}"
            head = {"key": keys[side], "label": label, "series": series, "partner": keys}
            data = head | _trial(trial, stored)
            if (fault := view.blamed_fault) and trial is pair.head and trial.cause == fault.cause:
                advice = f"Here {what_broke(fault)}, and on {summary.base} it works."
                data |= {"outcome": "fail", "result": "gave no answer", "advice": advice}
            yield data


def _baseline(summary: Summary, base: BaseResult) -> Data:
    data: Data = {
        "key": "baseline",
        "label": "The last baseline"
        if summary.report.job == "record"
        else f"Baseline of {summary.base}",
        "stored": True,
        "result": f"passed {numbers.out_of(base.passes, base.trials)}",
        "measures": "An excerpt of one run",
    }
    if base.output is not None:
        data |= {"output": base.output, "output_cut": base.output.endswith("…")}
    if base.tool_calls is not None:
        calls = list(map(_call, base.tool_calls))
        data |= {"calls": calls, "calls_cut": len(calls) == STORED_CALLS}
    return data


def _trial(trial: Trial, stored: Sequence[ToolCall] | None) -> Data:
    run = trial.run
    # Each of these may be read from disk.
    output, made, messages = run.output, run.tool_calls, run.messages
    calls = list(map(_call, made))
    if stored:
        for data, call, kept in zip(calls, made, as_stored(made, stored), strict=True):
            if kept.arguments != call.arguments:
                data["stored"] = _text(kept.arguments)
    for result in trial.assertions:
        for index in _calls_at_fault(result, made):
            calls[index].setdefault("fails", result.name)
    data = {
        "outcome": trial.outcome,
        "result": _RESULTS[trial.outcome],
        "measures": numbers.measures(run),
        "assertions": [_assertion(result, output) for result in trial.assertions],
        "calls": calls,
        "turns": _turns(messages, made, calls),
        "model_calls": list(map(_model_call, run.model_calls)),
        "reasoning": run.reasoning,
        "log": run.log,
        "gap": _GAPS.get(run.trace_gap) if made else None,
        "altered": ", ".join(run.altered),
    }
    if trial.outcome == "ungraded":
        data |= {
            "advice": "Not graded: {}. {}".format(*explain(trial.fault)),
            "fault": trial.message,
        }
    if output is not None or not (run.fault or run.error):
        data["output"] = _text(output)
    return data


def _calls_at_fault(result: AssertionResult, calls: Sequence[ToolCall]) -> list[int]:
    """Those that a failed assertion lists as unexpected, or else those of a tool that it names."""
    if result.outcome != "fail":
        return []
    if isinstance(result.detail, dict) and "unexpected" in result.detail:
        unexpected = listed_calls(result.detail["unexpected"])
        return [
            index
            for index, call in enumerate(calls)
            if any(u.name == call.name and same(u.arguments, call.arguments) for u in unexpected)
        ]
    return [index for index, call in enumerate(calls) if f"`{call.name}`" in result.feedback]


def _assertion(result: AssertionResult, output: Any) -> Data:
    data: Data = {
        "name": result.name,
        "outcome": result.outcome,
        "required": result.required,
        "remark": numbers.remark(result),
        "feedback": result.feedback,
    }
    detail = result.detail
    keys = detail.keys() if isinstance(detail, dict) else set()
    if "expected" in keys:
        values = detail["expected"], detail.get("actual", output)
        # The number 5 and the text "5" are told apart by their quotes.
        spell = _json if _text(values[0]) == _text(values[1]) else _text
        return data | {"expected": spell(values[0]), "actual": spell(values[1])}
    if {"missing", "unexpected"} <= keys:
        return data | {
            k: list(map(_call, listed_calls(detail[k]))) for k in ("missing", "unexpected")
        }
    return data | {"detail": _text(detail)}


def _call(call: ToolCall) -> Data:
    data = {
        "name": call.name,
        "arguments": _text(call.arguments),
        "result": _text(call.result),
        "error": call.error,
        "ending": ending(call) or ("no result" if call.pending else None),
    }
    return {name: value for name, value in data.items() if value is not None}


def _turns(messages: Sequence[Any], made: Sequence[ToolCall], calls: list[Data]) -> list[Data]:
    """A turn's call is given as its position among the run's, which know how each was graded."""
    positions: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, call in enumerate(made):
        positions[call.id, call.name].append(index)

    def located(call: ToolCall) -> int | Data:
        if not (waiting := positions[call.id, call.name]):
            return _call(call)
        index = waiting.popleft()
        if call.result is not None:
            calls[index].setdefault("result", _text(call.result))
        return index

    return [
        {
            "role": turn.role,
            "text": turn.text,
            "reasoning": turn.reasoning,
            "calls": list(map(located, turn.calls)),
        }
        for turn in read_turns(messages)
    ]


def _model_call(call: ModelCall) -> Data:
    return {
        "model": call.model,
        "replayed": call.replayed,
        "status": call.status,
        "measures": numbers.measures(call),
        "text": call.text,
        "tools": call.tools,
    }


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return _json(value)


def _json(value: Any) -> str:
    return to_json(value, inf_nan_mode="strings", fallback=str).decode()
