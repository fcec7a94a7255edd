"""`fairgate import promptfoo`: promptfoo's tests as a dataset."""

import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from fairgate.importers import Imported
from fairgate.importers.dataset import dataset_yaml
from fairgate.importers.promptfoo_assertions import selector, translate
from fairgate.importers.promptfoo_csv import HEADER_NAMES, test_of
from fairgate.importers.promptfoo_templates import NoEqual, js_text, render
from fairgate.manifest.document import MAX_CASES, TOO_MANY, Document, Mistake, Trail, holds, shown
from fairgate.manifest.reading import LocalFiles, Reader, decode
from fairgate.manifest.validation import Assertions, describe
from fairgate.model.errors import Source, UsageError
from fairgate.redact import Redactor

_CONFIG_KEYS = ("tests", "scenarios", "defaultTest", "prompts")
_TEST_KEYS = ("description", "vars", "assert", "options", "metadata", "threshold")
_OPTION_KEYS = ("prefix", "suffix", "transform", "disableVarExpansion", "disableDefaultAsserts")
_ASSERTION_KEYS = ("type", "value", "threshold", "weight", "metric", "transform", "assert")
_ADVICE = {
    "providers": "; name what answers as the manifest's `agent`",
    "provider": "; the manifest names the `agent` and the `judge`",
    "evaluateOptions": "; a suite has `trials`, `concurrency` and `timeout`",
}
_FILE = "file://"
_DATA = re.compile(r"\.(ya?ml|jsonl?|csv|xlsx(#.*)?)$", re.IGNORECASE)
_NOT_TEXT = re.compile(
    r"\.([cm]?[jt]s|py|rb|sh|pdf|png|jpe?g|gif|webp|svg|wav|mp[34])(:[\w.]+)?$", re.IGNORECASE
)
_PROMPT_FILE = re.compile(r"\S+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py)(:\w+)?|\w+:(//)?\S+")
_DEEPEST_REFERENCE = 20
_MOST_PARTS = 10 * MAX_CASES


def import_promptfoo(paths: Sequence[Path], redactor: Redactor) -> Imported:
    """Raises `UsageError` for a file that cannot be read, or that holds no test."""
    cases: list[dict[str, Any]] = []
    notes: dict[str, None] = {}
    ids: Counter[str] = Counter()
    for path in map(str, paths):
        before = len(cases)
        importer = _Importer(path, notes)
        for test, case in importer.cases():
            if len(cases) == MAX_CASES:
                raise test.error(TOO_MANY)
            cases.append(case | {"id": _unique(case["id"], ids, "-")})
            if redactor.data(case) != case:
                importer.note(test, "something here looks like a secret, and was redacted")
        if len(cases) == before:
            problem = "this file has no test that can be imported"
            raise UsageError(redactor.text("\n".join([problem, *notes])), Source(path))
    return Imported(dataset_yaml(cases, redactor), [redactor.text(note) for note in notes])


def _unique(name: str, taken: Counter[str], separator: str) -> str:
    chosen = name
    while taken[chosen]:
        taken[name] += 1
        chosen = f"{name}{separator}{taken[name]}"
    taken[chosen] += 1
    return chosen


@dataclass(frozen=True, slots=True)
class _Node:
    """A value, and where it is written."""

    value: Any
    document: Document
    trail: Trail = ()

    def __getitem__(self, step: str | int) -> "_Node":
        value = self.value[step] if holds(self.value, step) else None
        return _Node(value, self.document, (*self.trail, step))

    def members(self) -> list["_Node"]:
        """Those of a list, or else itself, unless it is absent."""
        if isinstance(self.value, list):
            return [self[index] for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def fields(self, what: str) -> dict[str, "_Node"]:
        if not isinstance(self.value, dict | None):
            raise self.error(f"{what} should be a mapping, but is {describe(self.value)}")
        return {key: self[key] for key in self.value or ()}

    def error(self, message: str) -> UsageError:
        return self.document.error(message, self.trail)


class _Importer:
    """One file, and those that it names."""

    def __init__(self, path: str, notes: dict[str, None]) -> None:
        self._path = path
        self._reader = Reader(path, LocalFiles(Path.cwd()))
        self._notes = notes
        self._loaded: dict[str, list[_Node]] = {}
        self._assertions = Assertions()
        self._parts = 0

    def note(self, node: _Node, message: str) -> None:
        self._notes[f"{node.document.source(node.trail)}: {node.document.part}{message}"] = None

    def cases(self) -> Iterator[tuple[_Node, dict[str, Any]]]:
        try:
            files = self._load(self._path)
        except Mistake as mistake:
            raise UsageError(mistake.message, Source(self._path)) from None
        config = files[0]
        if isinstance(config.value, dict) and config.value.keys() & _CONFIG_KEYS:
            self._note_others(
                config, (*_CONFIG_KEYS, "description", "assertionTemplates", "$schema")
            )
            tests = self._tests(config)
        else:
            tests = [[test] for file in files for test in self._entries(file)]
            if isinstance(config.value, dict) and config.value.keys().isdisjoint(_TEST_KEYS):
                return
        defaults = self._entries(config["defaultTest"])
        prompts = self._prompts(config["prompts"])
        stem = posixpath.splitext(posixpath.basename(self._path))[0].replace(
            "promptfooconfig", "test"
        )
        for number, layers in enumerate(tests, 1):
            for case in self._cases(defaults, layers, prompts):
                yield layers[-1], case | {"id": case["id"] or f"{_slug(stem)}-{number}"}

    def _tests(self, config: _Node) -> list[list[_Node]]:
        """Each test, after its scenario's settings if it has any."""
        tests = [[test] for test in self._entries(config["tests"])]
        nothing = [replace(config, value={})]
        for scenario in self._entries(config["scenarios"]):
            self._note_others(scenario, ("config", "tests", "description"))
            settings, own = self._entries(scenario["config"]), self._entries(scenario["tests"])
            if len(tests) + len(settings) * len(own) > MAX_CASES:
                raise scenario.error(TOO_MANY)
            tests += map(list, product(settings, own or nothing))
        has_none = config["tests"].value in (None, []) and config["scenarios"].value is None
        return [nothing] if has_none and config["prompts"].value else tests

    def _cases(
        self, defaults: list[_Node], layers: list[_Node], prompts: Sequence[_Node]
    ) -> Iterator[dict[str, Any]]:
        """One for each prompt and each combination of the variables that are lists."""
        test: dict[str, _Node] = {}
        merged: dict[str, dict[str, _Node]] = {"vars": {}, "options": {}, "metadata": {}}
        for layer in (*defaults, *layers):
            test |= layer.fields("a test")
            self._note_others(layer, _TEST_KEYS)
            self._note_others(layer["options"], _OPTION_KEYS)
            for key, fields in merged.items():
                for part in self._entries(layer[key]):
                    fields |= part.fields(f"`{key}`")
        options = {key: node.value for key, node in merged["options"].items()}
        checked = layers if options.get("disableDefaultAsserts") else (*defaults, *layers)
        checks = [check for layer in checked for check in self._checks(layer, 0)]
        description = next(
            (
                js_text(each["description"].value)
                for each in layers[::-1]
                if each["description"].value
            ),
            "",
        )
        for variables in self._combinations(merged["vars"], options, layers[-1]):
            assertions = self._translated(checks, variables, options.get("transform"))
            if checks and not assertions:
                self.note(layers[-1], "no assertion of this test is left, so any answer passes")
            for input, is_prompt in self._inputs(prompts, variables, options):
                metadata = {key: node.value for key, node in merged["metadata"].items()}
                metadata |= {"vars": variables} if is_prompt and variables else {}
                optional = {"metadata": metadata, "assert": assertions}
                filled = {key: value for key, value in optional.items() if value}
                # A copy, or YAML would write what two cases share as an alias.
                yield json.loads(json.dumps({"id": _slug(description), "input": input, **filled}))

    def _combinations(
        self, written: Mapping[str, _Node], options: Mapping[str, Any], test: _Node
    ) -> Iterator[dict[str, Any]]:
        choices = []
        for node in map(self._resolved, written.values()):
            is_texts = isinstance(node.value, list) and isinstance(node[0].value, str)
            expands = is_texts and not options.get("disableVarExpansion")
            choices.append(
                [v for each in (node.members() if expands else [node]) for v in self._values(each)]
            )
        if math.prod(map(len, choices)) > MAX_CASES:
            raise test.error(TOO_MANY)
        for values in product(*choices):
            plain = dict(zip(written, values, strict=True))
            yield {name: _nested(value, plain) for name, value in plain.items()}

    def _values(self, variable: _Node) -> list[Any]:
        if not isinstance(variable.value, str):
            return [variable.value]
        if variable.value.startswith(_FILE):
            with self._at(variable, "is kept as that text"):
                found = self._contents(variable.value)
                return [
                    each.strip()
                    if isinstance(each, str)
                    else json.dumps(each, separators=(",", ":"), ensure_ascii=False)
                    for each in found
                ]
        return [variable.value.removesuffix("\n")]

    def _inputs(
        self, prompts: Sequence[_Node], variables: dict[str, Any], options: Mapping[str, Any]
    ) -> list[tuple[Any, bool]]:
        """Each prompt, filled in. Failing that, the variables, or the value of the only one."""
        inputs: list[tuple[Any, bool]] = []
        for prompt in prompts:
            with self._at(prompt, "leaves this prompt out"):
                inputs.append((_fill(prompt.value, variables, options), True))
        if inputs:
            return inputs
        only = [*variables.values()]
        input = only[0] if len(only) == 1 else variables
        if isinstance(input, str):
            input = js_text(options.get("prefix", "")) + input + js_text(options.get("suffix", ""))
        return [(input, False)]

    def _prompts(self, written: _Node) -> list[_Node]:
        if isinstance(written.value, dict):  # Files or texts, and their labels.
            entries = [replace(written[key], value=key) for key in written.value]
        else:
            entries = [
                next((each[key] for key in ("raw", "id") if each[key].value), each)
                for each in written.members()
            ]
        prompts = []
        for entry in entries:
            with self._at(entry, "is left out"):
                if not isinstance(entry.value, str):
                    raise NoEqual("a prompt that is not text")
                texts = [entry.value]
                if _PROMPT_FILE.fullmatch(entry.value) and "{{" not in entry.value:
                    texts = self._prompt_files(entry.value)
                prompts += [replace(entry, value=text) for text in texts]
        return prompts

    def _prompt_files(self, written: str) -> list[str]:
        if re.search(r"^(?!file:)\w+:(//|\.?/)|^exec:|\.(csv|jsonl)$", written):
            raise NoEqual(f"the prompt {shown(written)}")
        if not written.startswith(_FILE) and ":" in written and not _NOT_TEXT.search(written):
            return [written]
        texts = [
            each if isinstance(each, str) else json.dumps(each) for each in self._contents(written)
        ]
        if written.endswith(".txt"):
            return [
                part.strip()
                for text in texts
                for part in re.split(r"(?m)^\s*---\s*$", text)
                if part.strip()
            ]
        return texts

    def _checks(self, holder: _Node, depth: int) -> Iterator[_Node]:
        """A test's assertions, with those of each `assert-set` in its place."""
        if holder["threshold"].value not in (None, 1):
            self.note(
                holder["threshold"],
                "a `threshold` on the mean score has no equal, so each assertion must pass",
            )
        for check in self._entries(holder["assert"]):
            if not isinstance(check["type"].value, str):
                raise check.error("an assertion should be a mapping with a `type`")
            if check["type"].value != "assert-set":
                yield check
            elif depth == _DEEPEST_REFERENCE:
                raise check.error("this `assert-set` holds itself")
            else:
                weight = {"weight": 0} if check["weight"].value == 0 else {}
                yield from (
                    replace(each, value=each.value | weight)
                    for each in self._checks(check, depth + 1)
                )

    def _translated(
        self, checks: Sequence[_Node], variables: dict[str, Any], transform: Any
    ) -> list[dict[str, Any]]:
        assertions = []
        names: Counter[str] = Counter()
        for check in checks:
            with self._at(check, "is left out", lenient=True):
                ours = self._translate(check, variables, transform)
                if metric := check["metric"].value:
                    ours["name"] = _unique(js_text(render(metric, variables)), names, " ")
                self._assertions.of_suite([ours])
                assertions.append(ours)
        return assertions

    def _translate(self, check: _Node, variables: dict[str, Any], transform: Any) -> dict[str, Any]:
        def filled(value: Any) -> Any:
            if isinstance(value, str) and value.startswith(_FILE):
                found = self._contents(value, parses_json=True)[0]
                return found.strip() if isinstance(found, str) else found
            return render(value, variables) if isinstance(value, str) else value

        kind, value = check["type"].value, self._resolved(check["value"]).value
        if re.fullmatch(r"(not-)?(javascript|python|ruby)", kind):
            raise NoEqual(shown(kind))
        value = [*map(filled, value)] if isinstance(value, list) else filled(value)
        ours = translate(check.value | {"value": value}, lambda text: self.note(check, text))
        self._note_others(check, (*_ASSERTION_KEYS, *(["provider"] if "similar" in ours else [])))
        actual = selector([js_text(code) for code in (transform, check["transform"].value) if code])
        reads_output = not ours.keys() & {
            "max_cost",
            "max_latency",
            "trajectory",
            "tools_called",
            "tools_forbidden",
        }
        return ours | ({"actual": actual} if actual and reads_output else {})

    @contextmanager
    def _at(self, node: _Node, outcome: str, *, lenient: bool = False) -> Iterator[None]:
        """Note what has no equal. A mistake ends the import, or is noted too if `lenient`."""
        try:
            yield
        except NoEqual as what:
            self.note(node, f"{what} has no equal, and {outcome}")
        except Mistake as mistake:
            if not lenient:
                raise node.error(mistake.message) from None
            self.note(node, f"{shown(node['type'].value)} {outcome}: {mistake.message}")

    def _note_others(self, node: _Node, known: Collection[str]) -> None:
        for key in node.value if isinstance(node.value, dict) else ():
            if key not in known:
                advice = _ADVICE.get(key, "")
                self.note(node[key], f"{shown(key)} has no equal, and is left out{advice}")

    def _entries(self, node: _Node, depth: int = 0) -> list[_Node]:
        """A list's members, with what each file's name or `$ref` stands for in its place."""
        entries = []
        for member in node.members():
            self._parts += 1
            if depth == _DEEPEST_REFERENCE or self._parts > _MOST_PARTS:
                raise member.error("these references go round in a circle, or repeat too much")
            with self._at(member, "is left out"):
                if (targets := self._targets(member)) is None:
                    entries.append(member)
                for target in targets or ():
                    entries += self._entries(target, depth=depth + 1)
        return entries

    def _resolved(self, node: _Node) -> _Node:
        with self._at(node, "is kept as it is written"):
            return (self._targets(node) or [node])[0] if holds(node.value, "$ref") else node
        return node

    def _targets(self, node: _Node) -> list[_Node] | None:
        if isinstance(reference := node["$ref"].value, str):
            path, _, pointer = reference.partition("#")
            found = self._files(path)[0] if path else _Node(node.document.value, node.document)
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

    def _files(self, written: str) -> list[_Node]:
        path = written.removeprefix(_FILE)
        if "://" in path or _NOT_TEXT.search(path):
            raise NoEqual(f"{shown(written)}, which is code or lies elsewhere,")
        if not _DATA.search(path) and "*" not in path:
            raise Mistake(f"{shown(written)} should be a mapping, or a YAML, JSON or CSV file")
        return [node for found in self._reader.find(path) for node in self._load(found)]

    def _load(self, path: str) -> list[_Node]:
        if not _DATA.search(path):
            raise Mistake(f"{shown(path)} is not a YAML, JSON, CSV or .xlsx file")
        if path not in self._loaded:
            documents = self._reader.dataset(path, HEADER_NAMES)
            for each in documents:
                self._notes |= dict.fromkeys(each.warnings)
                if each.columns:
                    each.value = [test_of(row, each.columns) for row in each.value]
            self._loaded[path] = [_Node(each.value, each) for each in documents]
        return self._loaded[path]

    def _contents(self, written: str, parses_json: bool = False) -> list[Any]:
        """The text of each file that a `file://` names, or the data in it if it is YAML."""
        if _NOT_TEXT.search(written):
            raise NoEqual(f"{shown(written)}, which is code or media,")
        contents = []
        folder = posixpath.dirname(self._path)
        for path in self._reader.find(written.removeprefix(_FILE)):
            if path.endswith((".yml", ".yaml")) or (parses_json and path.endswith(".json")):
                contents.append(self._load(path)[0].value)
            elif (data := self._reader.source_file(posixpath.relpath(path, folder or "."))) is None:
                raise Mistake(f"there is no file {shown(path)}")
            else:
                contents.append(decode(path, data))
        return contents


def _nested(value: Any, variables: Mapping[str, Any]) -> Any:
    """A variable may name others. One that names anything else is data, and stays as it is."""
    names = re.findall(r"\{\{\s*(\w+)", value) if isinstance(value, str) else ()
    with suppress(NoEqual):
        return render(value, variables) if names and variables.keys() >= set(names) else value
    return value


def _fill(prompt: str, variables: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """A prompt that is the JSON of chat messages gives those messages."""
    prompt = js_text(options.get("prefix", "")) + prompt + js_text(options.get("suffix", ""))
    try:
        data = render(json.loads(prompt), variables)
    except (ValueError, RecursionError):
        return render(prompt, variables)
    is_chat = isinstance(data, list) and data and all(holds(item, "role") for item in data)
    return data if is_chat else json.dumps(data, indent=2, ensure_ascii=False)


def _slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower())[:60].strip("-")
