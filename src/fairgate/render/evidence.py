"""What shows why one case failed: the reasons, the diffs, and the command that runs it again."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.model.results import COMPLETED, AssertionResult
from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.render.diff import call_line, calls_diff, output_diff, unmatched_diff
from fairgate.render.figures import counted
from fairgate.render.findings import Found
from fairgate.render.text import excerpt, one_line, plain

_LINES = 14
_LONGEST_COMMAND = 1000


@dataclass(frozen=True, slots=True)
class Exhibit:
    caption: str
    text: str
    is_diff: bool = False


def reason(text: str) -> str:
    """The line that says most, which in a bare traceback is the last."""
    text = text.strip()
    return text.rpartition("\n")[2] if text.startswith("Traceback") else text.partition("\n")[0]


def said(result: AssertionResult) -> str:
    """Feedback for a sentence. A traceback has an exhibit of its own."""
    return reason(result.feedback) if result.name == COMPLETED else result.feedback


def exhibits(found: Found, lines: int = _LINES) -> list[Exhibit]:
    """Whatever `details` says: the caller decides whether they may be shown."""
    failures = found.failures
    crash = next((each.feedback for each in failures if each.name == COMPLETED), None)
    if crash is not None:
        return _traceback(crash, lines)
    unmatched = [shown for each in failures[:3] for shown in _unmatched(each, lines)]
    return [*unmatched, *_tool_calls(found, lines, bool(unmatched)), *_output(found, lines)]


def _diff(caption: str, lines: list[str]) -> list[Exhibit]:
    return [Exhibit(caption, "\n".join(lines), is_diff=True)] if lines else []


def _traceback(feedback: str, lines: int) -> list[Exhibit]:
    rest = feedback.strip().split("\n")[1:]
    ending = "\n".join(one_line(line, 160) for line in rest[-lines:] if line.strip())
    return [Exhibit("Error", ending)] if ending else []


def _unmatched(result: AssertionResult, lines: int) -> list[Exhibit]:
    if not isinstance(result.detail, dict):
        return []
    missing, unexpected = (_calls(result.detail.get(key)) for key in ("missing", "unexpected"))
    return _diff(
        "Tool calls, expected (−) and made (+)", unmatched_diff(missing, unexpected, lines)
    )


def _calls(listed: Any) -> list[ToolCall]:
    items = listed if isinstance(listed, list | tuple) else []
    named = [item for item in items if isinstance(item, dict)]
    return [ToolCall(as_text(item.get("name")), item.get("arguments")) for item in named]


def _tool_calls(found: Found, lines: int, explained: bool) -> list[Exhibit]:
    base, calls = found.case.base, found.trial.tool_calls
    if base and base.tool_calls is not None and not (explained and found.inherited):
        changes = calls_diff(base.tool_calls, calls, lines)
        if changes:
            return _diff("Tool calls, on the base (−) and here (+)", changes)
    if explained or not calls or not any("tool" in each.name for each in found.failures):
        return []
    listed = [call_line(call) for call in calls[: lines // 2]]
    if len(calls) > len(listed):
        listed.append(f"… {counted(len(calls) - len(listed), 'more call')}")
    return [Exhibit("Tool calls", "\n".join(listed))]


def _output(found: Found, lines: int) -> list[Exhibit]:
    base, output = found.case.base, found.trial.output
    if base and base.output is not None and not found.inherited:
        changes = _against_excerpt(base.output, output, lines)
        if changes:
            return _diff("Output, on the base (−) and here (+)", changes)
    for result in found.failures:
        if isinstance(result.detail, dict) and "expected" in result.detail:
            actual = result.detail.get("actual", output)
            changes = output_diff(result.detail["expected"], actual, lines)
            if changes:
                return _diff("Output, expected (−) and given (+)", changes)
    if output is None:
        return []
    return [Exhibit("Output", excerpt(as_text(output), lines // 2, lines * 40) or '""')]


def _against_excerpt(stored: str, output: Any, lines: int) -> list[str]:
    """A baseline keeps only the start of a long output, and the rest is no difference."""
    text = as_text(output)
    if stored.endswith("…") and len(text) >= len(stored):
        return output_diff(stored, text[: len(stored) - 1] + "…", lines)
    return output_diff(stored, output, lines)


def is_real(source: Source) -> bool:
    """Whether it could be a line of a file in the repository."""
    path = source.path
    inside = not {"", ".", ".."} & set(path.split("/"))
    return inside and 0 < source.line < 2**31 and plain(one_line(path, 300)) == path


def command(report: Report, found: Found) -> str | None:
    """For a shell at the repository's root. Null when it would be too long to show whole."""
    words = ["fairgate", "run"]
    if report.manifest not in (None, "fairgate.yml"):
        words.append(f"./{report.manifest}" if report.manifest[:1] == "-" else report.manifest)
    words += _option("--case", found.label)
    if report.key != "default":
        words += _option("--key", report.key)
    if report.evals_from == "base":
        words += ["--evals-from", "base"]
    line = " ".join(_shell_word(word[:_LONGEST_COMMAND]) for word in words)
    return line if len(line) <= _LONGEST_COMMAND else None


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _shell_word(word: str) -> str:
    if plain(word) == word and not re.search("[\n\t]|```", word):
        return shlex.quote(word)
    # Shown as it is, this word would be altered, so its bytes are spelled out.
    raw = word.encode(errors="replace")
    return "$'" + re.sub(rb"[^\w ./-]", lambda byte: b"\\x%02x" % byte[0][0], raw).decode() + "'"
