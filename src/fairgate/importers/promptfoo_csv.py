"""A row of one of promptfoo's tables, as the test that its YAML would hold."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

HEADER_NAMES = ("__expected", "__expected1", "__description")

_TYPES = (
    r"i?contains(?:-a(?:ll|ny))?|(?:contains|is)-(?:json|html|sql|xml)|is-refusal|is-valid-[a-z-]+"
    r"|equals|regex|starts-with|word-count|levenshtein|latency|cost|similar(?::(?:cosine|dot|euclidean))?"
    r"|llm-rubric|g-eval|factuality|model-graded-[a-z]+|(?:agent|search)-rubric|answer-relevance"
    r"|context-[a-z]+|conversation-relevance|classifier|moderation|guardrails|webhook|pi|ruby|python"
    r"|javascript|bleu|gleu|meteor|rouge-n|perplexity(?:-score)?|finish-reason|tool-call-f1"
    r"|skill-used|trace-[a-z-]+|trajectory:[a-z-]+"
)
_ASSERTION = re.compile(rf"((?:not-)?(?:{_TYPES}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_SHORT_FORMS = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(\d{0,4}):threshold")


def test_of(row: Mapping[str, str], columns: Sequence[str]) -> dict[str, Any]:
    """A `__` column that promptfoo does not know keeps its name, as a key of the test."""
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds = {}
    for name in filter(None, columns):
        cell = row.get(name, "")
        if not name.startswith(("__", "_expected")):
            test["vars"][name] = cell
        elif not cell.strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(_assertion(cell.strip()))
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name in ("__description", "__providerOutput"):
            test[name[2:]] = cell
        elif name == "__threshold":
            test["threshold"] = _number(cell)
        elif key := re.fullmatch(r"__metadata:(.+?)(\[\])?", name):
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            test["metadata"][key[1]] = items if key[2] else cell
        elif place := _THRESHOLD_COLUMN.fullmatch(name):
            thresholds[int(place[1] or 1)] = _number(cell)
        elif name != "__metric":
            test[name] = cell
    for number, assertion in enumerate(test["assert"], 1):
        assertion |= {"threshold": thresholds[number]} if number in thresholds else {}
        assertion |= {"metric": row["__metric"]} if row.get("__metric") else {}
    return test


def _assertion(cell: str) -> dict[str, Any]:
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in _SHORT_FORMS:
        return {"type": _SHORT_FORMS[prefix], "value": rest.strip()}
    if script := re.fullmatch(r"file://.*\.(py|[cm]?[jt]s)(:\w+)?", cell):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    if not (written := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = written.groups()
    assertion: dict[str, Any] = {"type": kind, "value": value and value.strip()}
    # promptfoo passes a threshold in brackets to only some types, and gives those a default.
    if default := {"similar": 0.8, "latency": 0.75, "cost": 0.75}.get(kind):
        assertion["threshold"] = float(threshold or default)
    return assertion


def _number(cell: str) -> float | str:
    try:
        return float(cell)
    except ValueError:
        return cell
