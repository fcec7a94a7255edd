"""The diffs and quotations that show why a case failed."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from textwrap import wrap
from typing import Any

from fairgate.model.errors import Source
from fairgate.model.record import STORED_ARGUMENTS, STORED_CALLS
from fairgate.model.report import Report
from fairgate.model.results import COMPLETED, AssertionResult
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text, shorten
from fairgate.render.diff import WIDTH, call_line, calls_diff, output_diff, unmatched_diff
from fairgate.render.escaping import excerpt, one_line, plain
from fairgate.render.grouping import CaseView
from fairgate.render.numbers import counted

_LINES = 14
_LONGEST_COMMAND = 1000
# A report does not name the default branch. To spell it out does no harm.
_USUAL_BASES = ("main", "master")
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
    crash = next((each.feedback for each in failures if each.name == COMPLETED), None)
    if crash is not None:
        return _traceback(crash, lines)
    unmatched = [shown for each in failures[:3] for shown in _unmatched(each, lines)]
    blamed = _blames_calls(view, failures)
    calls = _changed_calls(view, lines)
    if blamed and not (calls or unmatched):
        calls = _calls_made(view.trial.tool_calls, lines)
    output = _output(view, failures, lines)
    return [*unmatched, *calls, *output] if blamed or unmatched else [*output, *calls]


def _blames_calls(view: CaseView, failures: Sequence[AssertionResult]) -> bool:
    """A result does not give its kind, and users can rename it, so its feedback is read too."""
    base = view.case.base
    calls = [*view.trial.tool_calls[:STORED_CALLS], *((base and base.tool_calls) or ())]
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
    missing, unexpected = (_calls(result.detail.get(key)) for key in ("missing", "unexpected"))
    changes = unmatched_diff(missing, unexpected, lines)
    return _diff("Tool calls", "expected (−) and made (+)", changes)


def _calls(listed: Any) -> list[ToolCall]:
    items = listed if isinstance(listed, list | tuple) else []
    named = [item for item in items if isinstance(item, dict)]
    return [ToolCall(as_text(item.get("name")), item.get("arguments")) for item in named]


def _changed_calls(view: CaseView, lines: int) -> list[Snippet]:
    base = view.case.base
    if not base or base.tool_calls is None or view.as_before:
        return []
    calls = _as_stored(view.trial.tool_calls, base.tool_calls)
    return _diff("Tool calls", _BEFORE_AND_AFTER, calls_diff(base.tool_calls, calls, lines))


def _as_stored(calls: Sequence[ToolCall], stored: Sequence[ToolCall]) -> Sequence[ToolCall]:
    """Cut where the baseline was cut, since what it did not keep is no difference."""
    # Beside a whole trace, a few hundred calls are more than any diff has room for.
    calls = calls[: STORED_CALLS if len(stored) == STORED_CALLS else 10 * STORED_CALLS]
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
    base, output = view.case.base, view.trial.output
    if base and base.output is not None and not view.as_before:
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


def is_in_repository(source: Source) -> bool:
    """Whether it could be a line of a file in the repository."""
    path = source.path
    inside = not {"", ".", ".."} & set(path.split("/"))
    return inside and 0 < source.line < 2**31 and plain(one_line(path, 300)) == path


def command(report: Report, view: CaseView) -> str | None:
    """For a shell at the repository's root. Null when it would be too long to show whole."""
    arguments = ["fairgate", "run"]
    if report.manifest not in (None, "fairgate.yml"):
        arguments.append(f"./{report.manifest}" if report.manifest[:1] == "-" else report.manifest)
    arguments += _option("--case", view.label)
    if report.base_branch and report.base_branch not in _USUAL_BASES:
        arguments += _option("--base", report.base_branch)
    if report.key != "default":
        arguments += _option("--key", report.key)
    if report.evals_from == "base":
        arguments += ["--evals-from", "base"]
    line = " ".join(_shell_word(word[:_LONGEST_COMMAND]) for word in arguments)
    return line if len(line) <= _LONGEST_COMMAND else None


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _shell_word(word: str) -> str:
    if plain(word) == word and not re.search("[\n\t]|```", word):
        return shlex.quote(word)
    # Shown as it is, this word would be altered, so its bytes are spelled out.
    raw = word.encode(errors="replace")
    return "$'" + re.sub(rb"[^\w ./-]", lambda byte: b"\\x%02x" % byte[0][0], raw).decode() + "'"
