"""The diffs and quotations that show why a case failed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from textwrap import wrap
from typing import Any

from fairgate.model.record import STORED_ARGUMENTS, STORED_CALLS
from fairgate.model.results import COMPLETED, AssertionResult
from fairgate.model.run import Run, ToolCall
from fairgate.model.values import as_text, shorten
from fairgate.render.diff import WIDTH, call_line, calls_diff, output_diff, unmatched_diff
from fairgate.render.escaping import excerpt, one_line
from fairgate.render.grouping import CaseView
from fairgate.render.numbers import counted

_LINES = 14
# More than any diff has room for.
_MOST_CALLS = 500
_BEFORE_AND_AFTER = "on the base (−) and here (+)"


@dataclass(frozen=True, slots=True)
class Snippet:
    subject: str
    text: str
    sides: str | None = None
    """What `-` and `+` stand for, in a diff."""

    @property
    def caption(self) -> str:
        return f"{self.subject}, {self.sides}" if self.sides else self.subject

    @property
    def against_base(self) -> bool:
        return self.sides == _BEFORE_AND_AFTER


def reason(text: str) -> str:
    """The line that says most, which in a bare traceback is the last."""
    text = text.strip()
    return text.rpartition("\n")[2] if text.startswith("Traceback") else text.partition("\n")[0]


def short_feedback(result: AssertionResult) -> str:
    """Feedback for a sentence. A traceback is shown as a snippet."""
    return reason(result.feedback) if result.name == COMPLETED else result.feedback


def snippets(view: CaseView, lines: int = _LINES) -> list[Snippet]:
    """The most telling first. The caller decides whether `details` lets them be shown."""
    failures = view.failures
    crashes = (each for each in failures if each.name == COMPLETED or view.blamed_fault)
    crash = next((each.feedback for each in crashes), None)
    if crash is not None:
        return _traceback(crash, lines)
    unmatched = [shown for each in failures[:3] for shown in _unmatched(each, lines)]
    about_calls = _is_about_calls(view, failures)
    calls = _changed_calls(view, lines)
    if about_calls and not (calls or unmatched):
        calls = _calls_made(view.trial.run.tool_calls, lines)
    output = _output(view, failures, lines)
    ordered = [*unmatched, *calls, *output] if about_calls or unmatched else [*output, *calls]
    return ordered + _request(view, lines)


def _request(view: CaseView, lines: int) -> list[Snippet]:
    for each in view.differences:
        if each.before and each.after:
            sides = "in two runs of one commit" if each.ignore else _BEFORE_AND_AFTER
            changes = output_diff(each.before, each.after, lines)
            return _diff("First request that differed", sides, changes)
    return []


def _is_about_calls(view: CaseView, failures: Sequence[AssertionResult]) -> bool:
    """A result does not give its kind, and users can rename it, so its feedback is read too."""
    base = view.case.base
    calls = [*view.trial.run.tool_calls[:STORED_CALLS], *((base and base.tool_calls) or ())]
    said = " ".join(each.feedback[:500] for each in failures)
    names = [each.name for each in failures] or (base.failed_assertions if base else ())
    return any("tool" in name or "trajectory" in name for name in names) or any(
        f"`{call.name}`" in said for call in calls
    )


def _diff(subject: str, sides: str, lines: list[str]) -> list[Snippet]:
    return [Snippet(subject, "\n".join(lines), sides)] if lines else []


def _traceback(feedback: str, lines: int) -> list[Snippet]:
    rest = feedback.strip().split("\n")[1:]
    ending = "\n".join(one_line(line, 160) for line in rest[-lines:] if line.strip())
    return [Snippet("Error", ending)] if ending else []


def _unmatched(result: AssertionResult, lines: int) -> list[Snippet]:
    if not isinstance(result.detail, dict):
        return []
    missing, unexpected = (
        listed_calls(result.detail.get(key)) for key in ("missing", "unexpected")
    )
    changes = unmatched_diff(missing, unexpected, lines)
    return _diff("Tool calls", "expected (−) and made (+)", changes)


def listed_calls(listed: Any) -> list[ToolCall]:
    """The `missing` or `unexpected` of a result's detail. A scorer may put anything there."""
    items = listed if isinstance(listed, list | tuple) else []
    named = [item for item in items if isinstance(item, dict)]
    return [ToolCall(as_text(item.get("name")), item.get("arguments")) for item in named]


def _base_run(view: CaseView) -> Run | None:
    """A passing run of the base commit, made just now. Unlike the baseline's, it is whole."""
    pair = view.shown_pair
    return pair.base.run if pair and view.blamed and pair.base.outcome == "pass" else None


def _changed_calls(view: CaseView, lines: int) -> list[Snippet]:
    if fresh := _base_run(view):
        before, after = (run.tool_calls[:_MOST_CALLS] for run in (fresh, view.trial.run))
        return _diff("Tool calls", _BEFORE_AND_AFTER, calls_diff(before, after, lines))
    base = view.case.base
    if not base or base.tool_calls is None or view.as_before:
        return []
    most = STORED_CALLS if len(base.tool_calls) == STORED_CALLS else _MOST_CALLS
    calls = as_stored(view.trial.run.tool_calls[:most], base.tool_calls)
    return _diff("Tool calls", _BEFORE_AND_AFTER, calls_diff(base.tool_calls, calls, lines))


def as_stored(calls: Sequence[ToolCall], stored: Sequence[ToolCall]) -> Sequence[ToolCall]:
    """With arguments cut as the baseline's were, since what it did not keep is no difference."""
    arguments = [call.arguments for call in stored]
    values = [v for each in arguments for v in (each.values() if type(each) is dict else [each])]
    cut = {value for value in values if isinstance(value, str) and value.endswith("…")}
    full = any(type(each) is dict and len(each) == STORED_ARGUMENTS for each in arguments)
    if not (cut or full):
        return calls
    length = max(map(len, cut), default=1)

    def kept(value: Any) -> Any:
        short = shorten(as_text(value), length)
        return short if short in cut else value

    def kept_of(given: Any) -> Any:
        if not isinstance(given, dict):
            return kept(given)
        return {k: kept(v) for k, v in islice(given.items(), STORED_ARGUMENTS if full else None)}

    return [replace(call, arguments=kept_of(call.arguments)) for call in calls]


def _calls_made(calls: Sequence[ToolCall], lines: int) -> list[Snippet]:
    listed = [call_line(call) for call in calls[: lines // 2]]
    if len(calls) > len(listed):
        listed.append(f"… {counted(len(calls) - len(listed), 'more call')}")
    return [Snippet("Tool calls", "\n".join(listed))] if calls else []


def _output(view: CaseView, failures: Sequence[AssertionResult], lines: int) -> list[Snippet]:
    base, output = view.case.base, view.trial.run.output
    if fresh := _base_run(view):
        if changes := output_diff(fresh.output, output, lines):
            return _diff("Output", _BEFORE_AND_AFTER, changes)
    elif base and base.output is not None and not view.as_before:
        text = as_text(output)
        # A baseline keeps only the start of a long output, and the rest is no difference.
        cut = base.output.endswith("…") and len(text) > len(base.output)
        changes = output_diff(
            base.output, shorten(text, len(base.output)) if cut else output, lines
        )
        if changes:
            return _diff("Output", _BEFORE_AND_AFTER, changes)
    for result in failures:
        if isinstance(result.detail, dict) and "expected" in result.detail:
            actual = result.detail.get("actual", output)
            if changes := output_diff(result.detail["expected"], actual, lines):
                return _diff("Output", "expected (−) and given (+)", changes)
    return [] if output is None else [Snippet("Output", _wrapped(as_text(output), lines // 2))]


def _wrapped(text: str, lines: int) -> str:
    """GitHub scrolls a long line out of sight."""
    start = excerpt(text, lines, lines * WIDTH).split("\n")
    rows = [row for line in start for row in (wrap(line, WIDTH) if len(line) > WIDTH else [line])]
    return "\n".join(rows[:lines] + ["…"] * (len(rows) > lines)) or "(empty)"
