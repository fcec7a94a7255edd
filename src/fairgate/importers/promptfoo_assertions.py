"""promptfoo's assertions as fairgate's."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from fairgate.importers.promptfoo_templates import Unsupported, js_text
from fairgate.manifest.document import Mistake, shown
from fairgate.manifest.yaml_format import read_yaml
from fairgate.model.errors import UsageError
from fairgate.model.patterns import escaped

Fields = dict[str, Any]
Note = Callable[[str], None]

_JUDGED = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer does not contradict this reference: {}",
    "model-graded-factuality": "The answer does not contradict this reference: {}",
}
_EMBEDDINGS = "openai:embedding:text-embedding-3-large"
_JSON_OBJECT = r'\{\s*(?:"[^"]*"\s*:[\s\S]*)?\}'
_LIST_ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"\s*|([^,]*))(?:,|$)', re.DOTALL)
_JS_TOKEN = re.compile(r"\\k<|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
_IN_PYTHON = {"$": r"\Z", "[^]": r"[\s\S]", r"\k<": r"\g<"}
_PARSED = re.compile(r"JSON\.parse\(output\)((?:\.(?!length\b)[A-Za-z_]\w*|\[\d+\])*);?", re.ASCII)


def translate(written: Mapping[str, Any], note: Note) -> Fields:
    """One assertion, whose value is already filled in. `note` hears of what is not exact.

    Raises `Unsupported`, or `Mistake` for what promptfoo would refuse too.
    """
    kind = written["type"].removeprefix("not-")
    negated = kind != written["type"]
    ours = _on_text(kind, negated, written.get("value"), note) or _other(
        kind, negated, written, note
    )
    if not ours:
        raise Unsupported(shown(written["type"]))
    return ours | ({"required": False} if written.get("weight") == 0 else {})


def selector(transforms: list[str]) -> str | None:
    """The `actual` for a test's `transform` and then an assertion's, if they only pick a field."""
    code = "output"
    for transform in transforms:
        code = re.sub(r"\boutput\b", code.replace("\\", r"\\"), transform.strip(), count=1)
    if code != "output" and not (path := _PARSED.fullmatch(code)):
        raise Unsupported(
            "an assertion under a `transform` that does more than pick a field of JSON"
        )
    return f"output{path[1]}" if code != "output" and path and path[1] else None


def _on_text(kind: str, negated: bool, value: Any, note: Note) -> Fields | None:
    if family := re.fullmatch(r"(i?)contains(?:-(all|any))?", kind):
        texts = _listed(value) if family[2] else [_text(value)]
        options = {"ignore_case": True} if family[1] else {}
        if len(texts) == 1 or (family[2] == "any") == negated:
            wanted = texts if family[2] else texts[0]
            return {"not_contains" if negated else "contains": wanted, **options}
        if negated:
            each = "".join(rf"(?=[\s\S]*{escaped(text)})" for text in texts)
            return {"regex": rf"\A(?!{each})", **options}
        return {"regex": "|".join(map(escaped, texts)), **options}
    if kind == "equals":
        if isinstance(value, dict | list):
            return None if negated else {"equals": value}
        if not negated:
            return {"equals": js_text(value)}
        return _matching(rf"\A{escaped(js_text(value))}\Z", negated)
    if kind == "starts-with":
        return _matching(rf"\A{escaped(_text(value))}", negated)
    if kind == "regex":
        pattern = _JS_TOKEN.sub(lambda token: _IN_PYTHON.get(token[0], token[0]), _text(value))
        # In JavaScript, these know only ASCII.
        flags = "(?a)" if re.search(r"\\[bBdDwW]", pattern) else ""
        return {"regex": flags + _matching(pattern, negated)["regex"]}
    if kind == "word-count":
        bounds = value if isinstance(value, dict) else {"min": value, "max": value}
        least, most = (js_text(bounds.get(end, "")) for end in ("min", "max"))
        if not re.fullmatch(r"\d+,\d*|,\d+", f"{least},{most}"):
            raise Mistake("`word-count` takes a whole number, or `min` and `max`")
        return _matching(rf"\A\s*+(?:\S++\s*+){{{least or 0},{most}}}\Z", negated)
    if kind == "contains-json" and not (negated and value):
        unchecked = ", and its schema is not checked" if value else ""
        note(f"`contains-json` becomes a `regex` that finds the outline of an object{unchecked}")
        return _matching(_JSON_OBJECT, negated)
    return None


def _other(kind: str, negated: bool, written: Mapping[str, Any], note: Note) -> Fields | None:
    value, threshold = written.get("value"), written.get("threshold")
    if kind == "trajectory:tool-used" and not (
        isinstance(value, dict) and value.keys() & {"min", "max"}
    ):
        names = [_tool(each) for each in (value if isinstance(value, list) else [value])]
        return {"tools_forbidden" if negated else "tools_called": names}
    if negated:
        return None
    if kind == "is-json":
        return {"json_schema": _schema(value, note)}
    if kind in ("latency", "cost"):
        if not isinstance(threshold, int | float):
            raise Mistake(f"`{kind}` needs a number as its `threshold`")
        return {"max_cost": threshold} if kind == "cost" else {"max_latency": threshold / 1000}
    if kind in _JUDGED:
        note("`judge` asks the manifest's top-level `judge`, with fairgate's own prompt")
        rubrics = [
            _JUDGED[kind].format(_text(each))
            for each in (value if isinstance(value, list) else [value])
        ]
        threshold = 0.7 if threshold is None and kind == "g-eval" else threshold
        passes = {"reply": "verdict"} if threshold is None else {"threshold": threshold}
        return {
            "judge": rubrics if len(rubrics) > 1 else "".join(rubrics),
            **passes,
            "required": True,
        }
    if kind == "similar" and not isinstance(value, list):
        named = re.fullmatch(r"openai:embeddings?:(.+)", str(written.get("provider", _EMBEDDINGS)))
        if not named:
            raise Unsupported("`similar` with a `provider` that is not `openai:embedding:MODEL`")
        model = {"openai": {"model": named[1]}}
        threshold = 0.75 if threshold is None else threshold
        return {"similar": _text(value), "threshold": threshold, "model": model, "required": True}
    if kind == "trajectory:tool-sequence":
        order = value if isinstance(value, dict) else {"steps": value}
        steps = order.get("steps")
        match = "exact" if order.get("mode") == "exact" else "in_order"
        return {
            "trajectory": [*map(_tool, steps if isinstance(steps, list) else [None])],
            "match": match,
        }
    if kind == "trajectory:tool-args-match" and isinstance(value, dict):
        if value.keys() & {"defaults", "ignore"}:
            return None
        call = {"name": _tool(value), "arguments": value.get("args", value.get("arguments"))}
        return {
            "trajectory": [call],
            "match": "includes",
            "arguments": value.get("mode", "partial"),
        }
    return None


def _matching(pattern: str, negated: bool) -> Fields:
    if not negated:
        return {"regex": pattern}
    is_anchored = pattern.startswith(r"\A")
    return {"regex": rf"\A(?!{pattern[2:]})" if is_anchored else rf"\A(?![\s\S]*?(?:{pattern}))"}


def _text(value: Any) -> str:
    if value is None or value == "" or isinstance(value, dict | list):
        raise Mistake("its `value` should be text that is not empty")
    return js_text(value)


def _listed(value: Any) -> list[str]:
    """A list, or text that has commas between its items, which may be in quotes."""
    if not isinstance(value, list):
        found = _LIST_ITEM.findall(_text(value))
        unquoted = (
            re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) or bare.strip() for quoted, bare in found
        )
        value = [item for item in unquoted if item]
    return [_text(item) for item in value or [None]]


def _tool(value: Any) -> str:
    return _text(value.get("name", value.get("pattern")) if isinstance(value, dict) else value)


def _schema(value: Any, note: Note) -> Any:
    try:
        schema = read_yaml("", value).value if value and isinstance(value, str) else value or {}
    except UsageError as error:
        raise Mistake(f"its schema cannot be read: {error.message}") from None
    text = json.dumps(schema)
    if '"format": "' in text:
        note("`json_schema` does not check `format`")
    # promptfoo reads draft 7, in which only these mean something else.
    if isinstance(schema, dict) and re.search(r'"items": \[|"dependencies": ', text):
        return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
    return schema
