"""promptfoo's files: their references to one another, and the tests that a table's rows hold."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairgate.importers.promptfoo_templates import Unsupported
from fairgate.manifest.document import MAX_CASES, Document, Mistake, Trail, holds, shown
from fairgate.manifest.reading import LocalFiles, Reader, decode
from fairgate.manifest.validation import describe
from fairgate.model.errors import UsageError

_ADVICE = {
    "providers": "; name what answers as the manifest's `agent`",
    "provider": "; the manifest names the `agent` and the `judge`",
    "evaluateOptions": "; a suite has `trials`, `concurrency` and `timeout`",
}
FILE = "file://"
_DATA = re.compile(r"\.(ya?ml|jsonl?|csv|xlsx(#.*)?)$", re.IGNORECASE)
NOT_TEXT = re.compile(
    r"\.([cm]?[jt]s|py|rb|sh|pdf|png|jpe?g|gif|webp|svg|wav|mp[34])(:[\w.]+)?$", re.IGNORECASE
)
DEEPEST_REFERENCE = 20
_MOST_PARTS = 10 * MAX_CASES
_HEADER_NAMES = ("__expected", "__expected1", "__description")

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


@dataclass(frozen=True, slots=True)
class Node:
    """A value, and where it is written."""

    value: Any
    document: Document
    trail: Trail = ()

    def __getitem__(self, step: str | int) -> "Node":
        value = self.value[step] if holds(self.value, step) else None
        return Node(value, self.document, (*self.trail, step))

    def members(self) -> list["Node"]:
        """Those of a list, or else itself, unless it is absent."""
        if isinstance(self.value, list):
            return [self[index] for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def fields(self, what: str) -> dict[str, "Node"]:
        if not isinstance(self.value, dict | None):
            raise self.error(f"{what} should be a mapping, but is {describe(self.value)}")
        return {key: self[key] for key in self.value or ()}

    def error(self, message: str) -> UsageError:
        return self.document.error(message, self.trail)


class ConfigFiles:
    """One file and those that it names, with the notes on what they hold that has no equal."""

    def __init__(self, path: str, notes: dict[str, None]) -> None:
        self._path = path
        self._reader = Reader(path, LocalFiles(Path.cwd()))
        self._notes = notes
        self._loaded: dict[str, list[Node]] = {}
        self._parts = 0

    def note(self, node: Node, message: str) -> None:
        self._notes[f"{node.document.source(node.trail)}: {node.document.part}{message}"] = None

    @contextmanager
    def at(self, node: Node, outcome: str, *, lenient: bool = False) -> Iterator[None]:
        """Note what has no equal. A mistake ends the import, or is noted too if `lenient`."""
        try:
            yield
        except Unsupported as what:
            self.note(node, f"{what} has no equal, and {outcome}")
        except Mistake as mistake:
            if not lenient:
                raise node.error(mistake.message) from None
            self.note(node, f"{shown(node['type'].value)} {outcome}: {mistake.message}")

    def note_others(self, node: Node, known: Collection[str]) -> None:
        for key in node.value if isinstance(node.value, dict) else ():
            if key not in known:
                advice = _ADVICE.get(key, "")
                self.note(node[key], f"{shown(key)} has no equal, and is left out{advice}")

    def entries(self, node: Node, depth: int = 0) -> list[Node]:
        """A list's members, with what each file's name or `$ref` stands for in its place."""
        entries = []
        for member in node.members():
            self._parts += 1
            if depth == DEEPEST_REFERENCE or self._parts > _MOST_PARTS:
                raise member.error("these references go round in a circle, or repeat too much")
            with self.at(member, "is left out"):
                if (targets := self._targets(member)) is None:
                    entries.append(member)
                for target in targets or ():
                    entries += self.entries(target, depth=depth + 1)
        return entries

    def resolved(self, node: Node) -> Node:
        with self.at(node, "is kept as it is written"):
            return (self._targets(node) or [node])[0] if holds(node.value, "$ref") else node
        return node

    def _targets(self, node: Node) -> list[Node] | None:
        if isinstance(reference := node["$ref"].value, str):
            path, _, pointer = reference.partition("#")
            found = self._files(path)[0] if path else Node(node.document.value, node.document)
            for step in pointer.split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[
                    int(key)
                    if isinstance(found.value, list) and re.fullmatch(r"\d{1,9}", key)
                    else key
                ]
            if found.value is None:
                raise Mistake(f"{shown(reference)} leads nowhere")
            return [found]
        generator = (
            node["path"].value if "tests" in node.trail[-2:] and not node["vars"].value else None
        )
        written = generator or node.value
        return self._files(written) if isinstance(written, str) else None

    def _files(self, written: str) -> list[Node]:
        path = written.removeprefix(FILE)
        if "://" in path or NOT_TEXT.search(path):
            raise Unsupported(f"{shown(written)}, which is code or lies elsewhere,")
        if not _DATA.search(path) and "*" not in path:
            raise Mistake(f"{shown(written)} should be a mapping, or a YAML, JSON or CSV file")
        return [node for found in self._reader.find(path) for node in self.load(found)]

    def load(self, path: str) -> list[Node]:
        if not _DATA.search(path):
            raise Mistake(f"{shown(path)} is not a YAML, JSON, CSV or .xlsx file")
        if path not in self._loaded:
            documents = self._reader.dataset(path, _HEADER_NAMES)
            for each in documents:
                self._notes |= dict.fromkeys(each.warnings)
                if each.columns:
                    each.value = [_test_of(row, each.columns) for row in each.value]
            self._loaded[path] = [Node(each.value, each) for each in documents]
        return self._loaded[path]

    def contents(self, written: str, parses_json: bool = False) -> list[Any]:
        """The text of each file that a `file://` names, or the data in it if it is YAML."""
        if NOT_TEXT.search(written):
            raise Unsupported(f"{shown(written)}, which is code or media,")
        contents = []
        folder = posixpath.dirname(self._path)
        for path in self._reader.find(written.removeprefix(FILE)):
            if path.endswith((".yml", ".yaml")) or (parses_json and path.endswith(".json")):
                contents.append(self.load(path)[0].value)
            elif (data := self._reader.source_file(posixpath.relpath(path, folder or "."))) is None:
                raise Mistake(f"there is no file {shown(path)}")
            else:
                contents.append(decode(path, data))
        return contents


def _test_of(row: Mapping[str, str], columns: Sequence[str]) -> dict[str, Any]:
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
