"""`fairgate import promptfoo`: promptfoo's tests as a dataset."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from fairgate.importers import Imported
from fairgate.importers.dataset import dataset_yaml
from fairgate.importers.promptfoo_assertions import selector, translate
from fairgate.importers.promptfoo_files import DEEPEST_REFERENCE, FILE, NOT_TEXT, ConfigFiles, Node
from fairgate.importers.promptfoo_templates import Unsupported, as_json, js_text, render
from fairgate.manifest.document import MAX_CASES, TOO_MANY, Mistake, holds, shown
from fairgate.manifest.validation import Assertions
from fairgate.model.errors import Source, UsageError
from fairgate.redact import Redactor

_CONFIG_KEYS = ("tests", "scenarios", "defaultTest", "prompts")
_TEST_KEYS = ("description", "vars", "assert", "options", "metadata", "threshold")
_OPTION_KEYS = ("prefix", "suffix", "transform", "disableVarExpansion", "disableDefaultAsserts")
_ASSERTION_KEYS = ("type", "value", "threshold", "weight", "metric", "transform", "assert")
_PROMPT_FILE = re.compile(r"\S+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py)(:\w+)?|\w+:(//)?\S+")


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
                importer.files.note(test, "something here looks like a secret, and was redacted")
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


class _Importer:
    """Makes the cases of one file."""

    def __init__(self, path: str, notes: dict[str, None]) -> None:
        self._path = path
        self.files = ConfigFiles(path, notes)
        self._assertions = Assertions()

    def cases(self) -> Iterator[tuple[Node, dict[str, Any]]]:
        try:
            files = self.files.load(self._path)
        except Mistake as mistake:
            raise UsageError(mistake.message, Source(self._path)) from None
        config = files[0]
        if isinstance(config.value, dict) and config.value.keys() & _CONFIG_KEYS:
            self.files.note_others(
                config, (*_CONFIG_KEYS, "description", "assertionTemplates", "$schema")
            )
            tests = self._tests(config)
        else:
            tests = [[test] for file in files for test in self.files.entries(file)]
            if isinstance(config.value, dict) and config.value.keys().isdisjoint(_TEST_KEYS):
                return
        defaults = self.files.entries(config["defaultTest"])
        prompts = self._prompts(config["prompts"])
        stem = _slug(Path(self._path).stem.replace("promptfooconfig", "test"))
        for number, layers in enumerate(tests, 1):
            for case in self._cases(defaults, layers, prompts):
                yield layers[-1], case | {"id": case["id"] or f"{stem}-{number}"}

    def _tests(self, config: Node) -> list[list[Node]]:
        """Each test, after its scenario's settings if it has any."""
        tests = [[test] for test in self.files.entries(config["tests"])]
        nothing = [replace(config, value={})]
        for scenario in self.files.entries(config["scenarios"]):
            self.files.note_others(scenario, ("config", "tests", "description"))
            settings, own = (
                self.files.entries(scenario["config"]),
                self.files.entries(scenario["tests"]),
            )
            if len(tests) + len(settings) * len(own) > MAX_CASES:
                raise scenario.error(TOO_MANY)
            tests += map(list, product(settings, own or nothing))
        has_none = config["tests"].value in (None, []) and config["scenarios"].value is None
        return [nothing] if has_none and config["prompts"].value else tests

    def _cases(
        self, defaults: list[Node], layers: list[Node], prompts: Sequence[Node]
    ) -> Iterator[dict[str, Any]]:
        """One for each prompt and each combination of the variables that are lists."""
        merged: dict[str, dict[str, Node]] = {"vars": {}, "options": {}, "metadata": {}}
        for layer in (*defaults, *layers):
            layer.fields("a test")
            self.files.note_others(layer, _TEST_KEYS)
            self.files.note_others(layer["options"], _OPTION_KEYS)
            for key, fields in merged.items():
                for part in self.files.entries(layer[key]):
                    fields |= part.fields(f"`{key}`")
        options = {key: node.value for key, node in merged["options"].items()}
        checked = layers if options.get("disableDefaultAsserts") else (*defaults, *layers)
        checks = [check for layer in checked for check in self._checks(layer, 0)]
        descriptions = filter(None, (layer["description"].value for layer in reversed(layers)))
        name = _slug(js_text(next(descriptions, "")))
        for variables in self._combinations(merged["vars"], options, layers[-1]):
            assertions = self._translated(checks, variables, options.get("transform"))
            if checks and not assertions:
                self.files.note(
                    layers[-1], "no assertion of this test is left, so any answer passes"
                )
            for input, is_prompt in self._inputs(prompts, variables, options, layers[-1]):
                metadata = {key: node.value for key, node in merged["metadata"].items()}
                metadata |= {"vars": variables} if is_prompt and variables else {}
                optional = {"metadata": metadata, "assert": assertions}
                filled = {key: value for key, value in optional.items() if value}
                # A copy, or YAML would write what two cases share as an alias.
                yield json.loads(json.dumps({"id": name, "input": input, **filled}))

    def _combinations(
        self, written: Mapping[str, Node], options: Mapping[str, Any], test: Node
    ) -> Iterator[dict[str, Any]]:
        choices = []
        for node in map(self.files.resolved, written.values()):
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

    def _values(self, variable: Node) -> list[Any]:
        if not isinstance(variable.value, str):
            return [variable.value]
        if variable.value.startswith(FILE):
            with self.files.at(variable, "is kept as that text"):
                found = self.files.contents(variable.value)
                return [each.strip() if isinstance(each, str) else as_json(each) for each in found]
        return [variable.value.removesuffix("\n")]

    def _inputs(
        self,
        prompts: Sequence[Node],
        variables: dict[str, Any],
        options: Mapping[str, Any],
        test: Node,
    ) -> list[tuple[Any, bool]]:
        """Each prompt, filled in. Failing that, the variables, or the value of the only one."""
        inputs: list[tuple[Any, bool]] = []
        for prompt in prompts:
            with self.files.at(prompt, "leaves this prompt out"):
                inputs.append((_fill(prompt.value, variables, options), True))
        if inputs:
            return inputs
        only = [*variables.values()]
        input = only[0] if len(only) == 1 else variables
        if isinstance(input, str):
            input = _affixed(input, options)
        elif options.keys() & {"prefix", "suffix"}:
            self.files.note(test, "its `prefix` or `suffix` is left out, since there is no prompt")
        return [(input, False)]

    def _prompts(self, written: Node) -> list[Node]:
        if isinstance(written.value, dict):  # Files or texts, and their labels.
            entries = [replace(written[key], value=key) for key in written.value]
        else:
            entries = [
                next((each[key] for key in ("raw", "id") if each[key].value), each)
                for each in written.members()
            ]
        prompts = []
        for entry in entries:
            with self.files.at(entry, "is left out"):
                if not isinstance(entry.value, str):
                    raise Unsupported("a prompt that is not text")
                texts = [entry.value]
                if _PROMPT_FILE.fullmatch(entry.value) and "{{" not in entry.value:
                    texts = self._prompt_files(entry.value)
                prompts += [replace(entry, value=text) for text in texts]
        return prompts

    def _prompt_files(self, written: str) -> list[str]:
        if re.search(r"^(?!file:)\w+:(//|\.?/)|^exec:|\.(csv|jsonl)$", written):
            raise Unsupported(f"the prompt {shown(written)}")
        if not written.startswith(FILE) and ":" in written and not NOT_TEXT.search(written):
            return [written]
        texts = [
            each if isinstance(each, str) else json.dumps(each)
            for each in self.files.contents(written)
        ]
        if written.endswith(".txt"):
            return [
                part.strip()
                for text in texts
                for part in re.split(r"(?m)^\s*---\s*$", text)
                if part.strip()
            ]
        return texts

    def _checks(self, holder: Node, depth: int) -> Iterator[Node]:
        """A test's assertions, with those of each `assert-set` in its place."""
        if holder["threshold"].value not in (None, 1):
            self.files.note(
                holder["threshold"],
                "a `threshold` on the mean score has no equal, so each assertion must pass",
            )
        for check in self.files.entries(holder["assert"]):
            if not isinstance(check["type"].value, str):
                raise check.error("an assertion should be a mapping with a `type`")
            if check["type"].value != "assert-set":
                yield check
            elif depth == DEEPEST_REFERENCE:
                raise check.error("this `assert-set` holds itself")
            else:
                weight = {"weight": 0} if check["weight"].value == 0 else {}
                yield from (
                    replace(each, value=each.value | weight)
                    for each in self._checks(check, depth + 1)
                )

    def _translated(
        self, checks: Sequence[Node], variables: dict[str, Any], transform: Any
    ) -> list[dict[str, Any]]:
        assertions = []
        names: Counter[str] = Counter()
        for check in checks:
            with self.files.at(check, "is left out", lenient=True):
                ours = self._translate(check, variables, transform)
                if metric := check["metric"].value:
                    ours["name"] = _unique(js_text(render(metric, variables)), names, " ")
                self._assertions.of_suite([ours])
                assertions.append(ours)
        return assertions

    def _translate(self, check: Node, variables: dict[str, Any], transform: Any) -> dict[str, Any]:
        def filled(value: Any) -> Any:
            if isinstance(value, str) and value.startswith(FILE):
                found = self.files.contents(value, parses_json=True)[0]
                return found.strip() if isinstance(found, str) else found
            return render(value, variables) if isinstance(value, str) else value

        kind, value = check["type"].value, self.files.resolved(check["value"]).value
        if re.fullmatch(r"(not-)?(javascript|python|ruby)", kind):
            raise Unsupported(shown(kind))
        value = [*map(filled, value)] if isinstance(value, list) else filled(value)
        ours = translate(check.value | {"value": value}, lambda text: self.files.note(check, text))
        self.files.note_others(
            check, (*_ASSERTION_KEYS, *(["provider"] if "similar" in ours else []))
        )
        actual = selector([js_text(code) for code in (transform, check["transform"].value) if code])
        reads_output = not ours.keys() & {
            "max_cost",
            "max_latency",
            "trajectory",
            "tools_called",
            "tools_forbidden",
        }
        return ours | ({"actual": actual} if actual and reads_output else {})


def _nested(value: Any, variables: Mapping[str, Any]) -> Any:
    """A variable may name others. One that names anything else is data, and stays as it is."""
    names = re.findall(r"\{\{\s*(\w+)", value) if isinstance(value, str) else ()
    with suppress(Unsupported):
        return render(value, variables) if names and variables.keys() >= set(names) else value
    return value


def _fill(prompt: str, variables: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """A prompt that is the JSON of chat messages gives those messages."""
    prompt = _affixed(prompt, options)
    try:
        data = render(json.loads(prompt), variables)
    except (ValueError, RecursionError):
        return render(prompt, variables)
    is_chat = isinstance(data, list) and data and all(holds(item, "role") for item in data)
    return data if is_chat else json.dumps(data, indent=2, ensure_ascii=False)


def _affixed(text: str, options: Mapping[str, Any]) -> str:
    return js_text(options.get("prefix", "")) + text + js_text(options.get("suffix", ""))


def _slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower())[:60].strip("-")
