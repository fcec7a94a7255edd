"""What a judge is asked to reply, and the strict reading of what it did reply."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

CONTRACTS = {
    "verdict": "Reply with exactly PASS if the answer meets it, or FAIL if not, and nothing else.",
    "number": "Reply with one number from 0 (not met) to 1 (fully met), such as 0.75, "
    "and nothing else.",
    "score": 'Reply with one JSON object and nothing else: {"feedback": "<why, in a sentence or '
    'two>", "score": <a number from 0 (not met) to 1 (fully met)>}',
    "schema": "Reply with one JSON value that fits this JSON Schema, and nothing else:",
}

_FENCE = re.compile(r"```(?:[\w-]*[ \t]*\r?\n)?(.*)```", re.DOTALL)
_NUMBER = re.compile(r"0(\.[0-9]+)?|1(\.0+)?")


@dataclass(frozen=True, slots=True)
class Judgment:
    score: float
    feedback: str = ""


def unfenced(reply: str) -> str:
    """Without the whitespace, and the one code fence, around the whole of it."""
    reply = reply.strip()
    fenced = _FENCE.fullmatch(reply)
    return fenced[1].strip() if fenced else reply


def read_judgment(form: str, reply: str) -> Judgment:
    """Raises `ValueError`, whose message says what the reply is not."""
    if form == "verdict":
        if reply not in ("PASS", "FAIL"):
            raise ValueError("is not exactly PASS or FAIL")
        return Judgment(float(reply == "PASS"))
    if form == "number":
        if not _NUMBER.fullmatch(reply):
            raise ValueError("is not just a number from 0 to 1")
        return Judgment(float(reply))
    data = read_json(reply)
    score = data.get("score") if isinstance(data, dict) else None
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise ValueError("has no `score` that is a number from 0 to 1")
    feedback = data.get("feedback", data.get("reason"))
    if not isinstance(feedback, str | None):
        raise ValueError("has `feedback` that is not text")
    return Judgment(float(score), (feedback or "").strip())


def read_json(reply: str) -> Any:
    try:
        return _decode(reply)
    except (ValueError, RecursionError):
        raise ValueError("is not one valid JSON value") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that comes twice is two verdicts."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError
    return fields


def _finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError
    return number


_decode = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_finite
).decode
