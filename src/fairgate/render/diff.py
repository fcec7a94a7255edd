"""Short diffs of outputs and tool calls, as lines that begin with `-`, `+` or a space.

`difflib` is quadratic at worst, so it sees only a window that starts at the first difference.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, count, islice, zip_longest
from operator import ne
from typing import Any

from fairgate.model.run import ToolCall
from fairgate.model.values import MISSING, as_text, fingerprint, same, shorten
from fairgate.render.escaping import one_line
from fairgate.render.numbers import counted

WIDTH = 96
_WINDOW = 120
_MOST_CHARACTERS = 20_000
_CONTEXT_CHARACTERS = 32
_VALUE_WIDTH = 60
_FIELDS_PER_CALL = 4
_MOST_CANDIDATES = 8
# The full stop after a list's number ends no sentence.
_SENTENCE_END = re.compile(
    r"\n|(?<=\S[.!?])(?<!^\d\.)(?<!^\d\d\.)(?<!  \d\.) (?=\S)|(?<=[。！？])", re.MULTILINE
)

_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

Replace = Callable[[range, range], Iterable[str]]


def output_diff(before: Any, after: Any, limit: int) -> list[str]:
    """Data is compared field by field, and text sentence by sentence."""
    old, new = _as_data(before), _as_data(after)
    if isinstance(old, dict | list) and type(old) is type(new):
        return _capped(_field_lines(old, new), limit)
    return _capped(_text_lines(as_text(before), as_text(after)), limit)


def calls_diff(before: Sequence[ToolCall], after: Sequence[ToolCall], limit: int) -> list[str]:
    def replace(removed: range, added: range) -> Iterator[str]:
        return _paired_calls([before[i] for i in removed], [after[i] for i in added])

    old, new = list(map(_call_key, before)), list(map(_call_key, after))
    return _capped(_hunks(old, new, lambda i: call_line(before[i]), replace, "call"), limit)


def unmatched_diff(missing: list[ToolCall], unexpected: list[ToolCall], limit: int) -> list[str]:
    return _capped(_paired_calls(missing[:_WINDOW], unexpected[:_WINDOW]), limit)


def call_line(call: ToolCall, width: int = WIDTH) -> str:
    """Such as `issue_refund(id="A17", amount=20)`."""
    arguments = call.arguments
    if isinstance(arguments, dict):
        named = islice(arguments.items(), width // 4)
        inside = ", ".join(f"{name}={_json(value)}" for name, value in named)
    else:
        inside = "" if arguments is None else _json(arguments)
    name = one_line(call.name, width // 2)
    return f"{name}({one_line(inside, width - len(name) - 2)}){_ending(call)}"


def ending(call: ToolCall) -> str | None:
    return "denied" if call.denied else "failed" if call.failed else None


def _ending(call: ToolCall) -> str:
    return f" [{how}]" if (how := ending(call)) else ""


def _call_key(call: ToolCall) -> str:
    return fingerprint(call.name, call.arguments, _ending(call))


def _as_data(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _shared_characters(old: str, new: str) -> int:
    """Whole stretches are compared first, which is far quicker."""
    stretches = range(0, min(len(old), len(new)), _MOST_CHARACTERS)
    at = next(
        (i for i in stretches if old[i : i + _MOST_CHARACTERS] != new[i : i + _MOST_CHARACTERS]),
        None,
    )
    if at is None:
        return min(len(old), len(new))
    return at + _shared_start(old[at : at + _MOST_CHARACTERS], new[at : at + _MOST_CHARACTERS])


def _near_difference(old: str, new: str) -> tuple[str, str]:
    """Two long texts, without the far parts of the start and the end that they share."""
    start = max(_shared_characters(old, new) - 4 * WIDTH, 0)
    old, new = old[start:], new[start:]
    end = max(_shared_characters(old[::-1], new[::-1]) - 8 * WIDTH, 0)
    old, new = (
        "…" * bool(start) + shorten(t[: len(t) - end], _MOST_CHARACTERS) for t in (old, new)
    )
    return old + "…" * bool(end), new + "…" * bool(end)


def _capped(lines: Iterable[str], limit: int) -> list[str]:
    kept = list(islice(lines, limit + 1))
    return kept if len(kept) <= limit else [*kept[: limit - 1], "  … more differences"]


def _hunks(
    old: Sequence[str], new: Sequence[str], show: Callable[[int], str], replace: Replace, unit: str
) -> Iterator[str]:
    """The changes, with one unchanged item on each side of them."""
    if old == new:
        return
    from difflib import SequenceMatcher  # A run in which all passes has no diff.

    start = _shared_start(old, new)
    yield from _unchanged(range(start), show, unit, first=True, last=False)
    ours, theirs = old[start : start + _WINDOW], new[start : start + _WINDOW]
    steps = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    clipped = max(len(old), len(new)) > start + _WINDOW
    if clipped and len(steps) > 1 and steps[-1][0] != "equal":
        steps.pop()  # It may only be where the window ends.
    for step in steps:
        tag, i, j, k, m = step
        removed, added = range(start + i, start + j), range(start + k, start + m)
        if tag == "equal":
            yield from _unchanged(removed, show, unit, first=False, last=step is steps[-1])
        else:
            yield from replace(removed, added)
    if old[removed.stop :] != new[added.stop :]:
        yield "  … more differences"


def _unchanged(
    span: range, show: Callable[[int], str], unit: str, *, first: bool, last: bool
) -> Iterator[str]:
    leading, trailing = (span[:0] if first else span[:1]), (span[:0] if last else span[-1:])
    hidden = len(span) - len(leading) - len(trailing)
    if hidden < 2:
        yield from (f"  {show(index)}" for index in span)
        return
    yield from (f"  {show(index)}" for index in leading)
    yield "  …" if last else f"  … {counted(hidden, 'unchanged ' + unit)}"
    yield from (f"  {show(index)}" for index in trailing)


def _sentences(text: str) -> list[str]:
    """Without blank lines, which would be matched with each other and split a change in two."""
    return list(filter(None, map(str.rstrip, _SENTENCE_END.split(text))))


def _text_lines(before: str, after: str) -> Iterator[str]:
    if max(len(before), len(after)) > _MOST_CHARACTERS:
        before, after = _near_difference(before, after)
    old, new = _sentences(before), _sentences(after)
    if before != after and "".join(before.split()) == "".join(after.split()):
        old, new = [_json(before)], [_json(after)]  # Quoting shows the white space.

    def replace(removed: range, added: range) -> Iterator[str]:
        pairs = zip_longest((old[i] for i in removed), (new[i] for i in added), fillvalue="")
        shown = [around_difference(*pair, WIDTH) for pair in islice(pairs, _WINDOW)]
        yield from _some("-", [pair[0] for pair in shown[: len(removed)]])
        yield from _some("+", [pair[1] for pair in shown[: len(added)]])

    return _hunks(old, new, lambda index: one_line(old[index], WIDTH), replace, "line")


def _some(sign: str, lines: Sequence[str], most: int = 5) -> Iterator[str]:
    """A long removal must leave room for what replaced it."""
    yield from (f"{sign} {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"{sign} …"


def around_difference(old: str, new: str, width: int) -> tuple[str, str]:
    """Both texts, cut so that their first difference is in view."""
    shared = _shared_start(old, new)
    if max(len(old), len(new)) > width and shared > width - _CONTEXT_CHARACTERS:
        start = shared - min(_CONTEXT_CHARACTERS, width // 3)
        start = old.find(" ", start, shared) + 1 or start
        old, new = "…" + old[start:], "…" + new[start:]
    return one_line(old, width), one_line(new, width)


def _differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            below = f"{path}.{key}" if path else str(key)
            yield from _differences(old.get(key, MISSING), new.get(key, MISSING), below)
    elif isinstance(old, list) and isinstance(new, list):
        for index, (left, right) in enumerate(zip_longest(old, new, fillvalue=MISSING)):
            yield from _differences(left, right, f"{path}[{index}]")
    elif not same(old, new):
        yield path, old, new


def _field_lines(old: Any, new: Any, indent: str = "") -> Iterator[str]:
    for path, left, right in _differences(old, new):
        spelled = ["" if value is MISSING else _json(value) for value in (left, right)]
        values = around_difference(spelled[0], spelled[1], _VALUE_WIDTH)
        label = one_line(shorten(path[::-1], WIDTH // 2)[::-1])
        yield from (
            f"{sign} {indent}{label}: {v}" for sign, v in zip("-+", values, strict=True) if v
        )


def _paired_calls(removed: list[ToolCall], added: list[ToolCall]) -> Iterator[str]:
    """Each removed call beside the added call of the same tool that is most like it."""
    partners = _partners(removed, added)
    for index, call in enumerate(removed):
        if index in partners:
            yield from _changed_call(call, added[partners[index]])
        else:
            yield f"- {call_line(call)}"
    taken = set(partners.values())
    yield from (f"+ {call_line(call)}" for index, call in enumerate(added) if index not in taken)


def _partners(removed: list[ToolCall], added: list[ToolCall]) -> dict[int, int]:
    """The closest pairs are made first, so a failed try does not take its retry's partner."""
    pairs = []
    for i, call in enumerate(removed):
        same_tool = [k for k, other in enumerate(added) if other.name == call.name]
        nearby = sorted(same_tool, key=lambda k: abs(k - i))[:_MOST_CANDIDATES]
        pairs += [(_distance(call, added[k]), abs(k - i), i, k) for k in nearby]
    partners: dict[int, int] = {}
    for *_, i, k in sorted(pairs):
        if i not in partners and k not in partners.values():
            partners[i] = k
    return partners


def _distance(old: ToolCall, new: ToolCall) -> int:
    fields = sum(1 for _ in islice(_differences(old.arguments, new.arguments), 20))
    return fields + (_ending(old) != _ending(new))


def _opening(name: str, unchanged: dict[str, Any]) -> str:
    """A call's first line, with those of its unchanged arguments that fit whole."""
    line, left_out = f"{one_line(name, WIDTH // 2)}(", False
    for key, value in unchanged.items():
        argument = one_line(f"{key}={_json(value)}", WIDTH)
        if len(line) + len(argument) + 3 <= WIDTH:
            line += f"{argument}, "
        else:
            left_out = True
    return f"{line}…" if left_out else line.rstrip()


def _changed_call(old: ToolCall, new: ToolCall) -> Iterator[str]:
    lines = call_line(old), call_line(new)
    named = isinstance(old.arguments, dict) and isinstance(new.arguments, dict)
    fits = not any("…)" in line for line in lines)
    if fits or not named or same(old.arguments, new.arguments):
        yield from (f"- {lines[0]}", f"+ {lines[1]}")
        return
    kept = {k: v for k, v in new.arguments.items() if same(v, old.arguments.get(k, MISSING))}
    yield f"  {_opening(new.name, kept)}"
    yield from _capped(_field_lines(old.arguments, new.arguments, "    "), 2 * _FIELDS_PER_CALL + 1)
    if _ending(old) == _ending(new):
        yield f"  ){_ending(new)}"
    else:
        yield from (f"- ){_ending(old)}", f"+ ){_ending(new)}")
