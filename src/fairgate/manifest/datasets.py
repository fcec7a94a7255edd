"""One suite's cases, from the manifest and from dataset files."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairgate.assertions.assertion import Assertion
from fairgate.evals.case import Case, WithValue
from fairgate.manifest.columns import Columns, unused_check
from fairgate.manifest.document import (
    MAX_CASES,
    MAX_PROBLEMS,
    TOO_MANY,
    Document,
    Mistake,
    Problems,
    Trail,
    has_column,
    listed,
    shown,
)
from fairgate.manifest.reading import Reader
from fairgate.manifest.schema import CASE_KEYS, CaseEntry, SuiteEntry
from fairgate.manifest.validation import Assertions, describe, is_foreign, unknown_key, validate
from fairgate.model.errors import Source, UsageError
from fairgate.model.values import MISSING, fingerprint

_WANTED = "a dataset is a list of cases, or a mapping with one such list, as under `cases`"
_USUAL_KEYS = frozenset(("id", "input", "expected", "assert"))
_UNNAMED: Any = object()
"""A case's id, until all of its suite is read and one can be made from its content."""


class CaseLoader:
    """Loads the cases of one manifest's suites, adding what is wrong with them to `problems`."""

    def __init__(self, reader: Reader, assertions: Assertions, problems: Problems) -> None:
        self._reader = reader
        self._assertions = assertions
        self._problems = problems
        self._room = MAX_CASES
        self.warnings: list[str] = []
        self.unused: dict[int, str] = {}
        """By a case's `id()`: what its row has that looks like a check, and is none."""

    def load(
        self, suite: SuiteEntry, common: Sequence[Assertion], manifest: Document, trail: Trail
    ) -> list[Case]:
        for key in suite.fields or ():
            if key not in CASE_KEYS:
                raise Mistake(unknown_key(key, CASE_KEYS, ("fields",), ""), ("fields", key))
        columns = Columns(suite.fields or {}, common)
        before = self._problems.count
        cases: list[Case] = []
        trail = (*trail, "cases")
        if isinstance(suite.cases, str):
            cases += self._from_files(suite.cases, columns, manifest, trail)
        else:
            cases += self._from_rows(suite.cases, columns, manifest, trail, inline=suite)
        if cases and self._problems.count == before:
            columns.check_all_found()
            _name_from_content([case for case in cases if case.id is _UNNAMED])
        return cases

    def _from_files(
        self, written: str, columns: Columns, manifest: Document, trail: Trail
    ) -> list[Case]:
        cases = []
        with self._problems.at(manifest, *trail):
            if not written.strip() or not written.isprintable():
                raise Mistake("`cases` should be a list of cases, a path or a glob")
            for path in self._reader.find(written):
                for dataset in self._reader.dataset(path, columns.input_names, columns.used_names):
                    cases += self._from_dataset(dataset, columns)
        return cases

    def _from_dataset(self, dataset: Document, columns: Columns) -> list[Case]:
        self.warnings += dataset.warnings
        dataset, rows, trail = rows_of(dataset, columns.input_names)
        cases = self._from_rows(rows, columns, dataset, trail)
        if trail:
            self._note_other_keys(dataset, str(trail[0]), cases)
        return cases

    def _note_other_keys(self, dataset: Document, key: str, cases: Sequence[Case]) -> None:
        others = [
            name
            for name, value in dataset.value.items()
            if name not in (key, "name", "metadata")
            and value
            and (isinstance(value, list | dict) or name in SuiteEntry.model_fields)
        ]
        checks = dataset.value.get("assert")
        if isinstance(checks, list) and not all(map(is_foreign, checks)):
            message = "`assert` would check nothing here: move it to the suite, or into each case"
            raise dataset.error(message, ("assert",))
        if others:
            self.warnings.append(
                f"{dataset.source((others[0],))}: only {shown(key)} is read from this dataset, "
                f"so this is unused and checks nothing: {listed(others)}"
            )
        if why := next(filter(None, map(unused_check, others)), None):
            self.unused |= dict.fromkeys(map(id, cases), why)

    def _from_rows(
        self,
        rows: list[Any],
        columns: Columns,
        document: Document,
        trail: Trail,
        inline: SuiteEntry | None = None,
    ) -> list[Case]:
        self._room -= len(rows)
        if self._room < 0:
            raise document.error(TOO_MANY, trail)
        # In the manifest itself an unknown key is an error, unless `fields` says to expect them.
        exact = inline is not None and not inline.fields
        cases = []
        give_up = self._problems.count + MAX_PROBLEMS
        for index, (row, line) in enumerate(zip(rows, document.lines(trail), strict=True)):
            source = Source(document.path, line)
            try:
                if isinstance(row, dict):
                    written = row if exact else columns.translate(row, document.columns)
                    cases.append(self._case(written, source))
                    if not exact and columns.unused:
                        self.unused[id(cases[-1])] = columns.unused
                elif inline and isinstance(row, str):
                    self._room += 1
                    cases += self._from_files(row, columns, document, (*trail, index))
                else:
                    raise Mistake(f"a case is a mapping with `input`, but this is {describe(row)}")
            except Mistake as mistake:
                if not exact:
                    _advise(mistake, document)
                self._problems.add_mistake(mistake, document, (*trail, index))
            if inline is None:
                rows[index] = None  # Its memory goes to the cases that follow.
            if columns.notes:
                self.warnings += [f"{source}: {document.part}{note}" for note in columns.notes]
                columns.notes.clear()
            if self._problems.count >= give_up:
                break
        return cases

    def _case(self, written: dict[str, Any], source: Source) -> Case:
        name, checks = written.get("id", _UNNAMED), written.get("assert", [])
        # The usual row has nothing for pydantic to convert or refuse.
        if (
            _USUAL_KEYS.issuperset(written)
            and "input" in written
            and (type(name) is str or name is _UNNAMED)
            and type(checks) is list
        ):
            return Case(
                name,
                written["input"],
                written.get("expected", MISSING),
                assertions=self._assertions.of_case(checks) if checks else (),
                source=source,
            )
        entry = validate(CaseEntry, written, "a case")
        return entry.case(_UNNAMED, self._assertions.of_case(entry.assert_ or ()), source)


def rows_of(dataset: Document, input_names: Collection[str]) -> tuple[Document, list[Any], Trail]:
    """A dataset's rows, with the document and the trail that give their lines."""
    rows = dataset.value
    trail: Trail = ()
    if isinstance(rows, dict) and rows:
        if (key := _list_key(rows, input_names)) is not None:
            rows, trail = rows[key], (key,)
        elif has_column(rows, input_names):
            dataset = _as_one_row(dataset)
            rows = dataset.value
        else:
            raise dataset.error(f"{_WANTED}, but this has only {listed(rows)}")
    if not rows:
        raise dataset.error("this dataset has no cases", trail)
    if not isinstance(rows, list):
        raise dataset.error(f"{_WANTED}, but this is {describe(rows)}", trail)
    return dataset, rows, trail


def _list_key(dataset: Mapping[str, Any], input_names: Collection[str]) -> str | None:
    """The key of the list of cases, where only one can be meant."""
    if "cases" in dataset:
        return "cases"
    if has_column(dataset, input_names):
        return None
    lists = [
        key
        for key, value in dataset.items()
        if isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and not unused_check(key)
    ]
    with_input = [key for key in lists if has_column(dataset[key][0], input_names)]
    # A list that only lacks the input is still the one, and its rows will say what they lack.
    found = with_input or [key for key in lists if len(lists) == 1 or "case" in key.lower()]
    return found[0] if len(found) == 1 else None


def _as_one_row(dataset: Document) -> Document:
    def lines(trail: Trail) -> Sequence[int]:
        return dataset.lines(trail[1:]) if trail else dataset.lines(())[:1]

    return replace(dataset, value=[dataset.value], lines=lines)


def _advise(mistake: Mistake, document: Document) -> None:
    """A dataset's column may only happen to be named like one of a case's keys."""
    if len(mistake.trail) == 1 and (key := mistake.trail[0]) in CASE_KEYS:
        if document.columns and mistake.message.endswith("but is text"):
            mistake.message += " that is not JSON"
        mistake.message += f"; if the column means something else, set `fields: {{{key}: null}}`"


def _name_from_content(cases: list[Case]) -> None:
    """Digests, not words: ids are shown even where `details: none` hides the input."""
    by_input = defaultdict(list)
    for case in cases:
        by_input[f"case-{fingerprint(case.input)[:10]}"].append(case)
    for name, alike in by_input.items():
        named: dict[str, Case] = {}
        for case in alike:
            case.id = name if len(alike) == 1 else f"{name}-{_digest(case)}"
            if (first := named.setdefault(case.id, case)) is not case:
                message = f"this case repeats the one at {first.source}"
                raise UsageError(f"{message}; remove one, or give each an `id`", case.source)


def _digest(case: Case) -> str:
    whole = [
        each.bare.replace(value=each.value) if isinstance(each, WithValue) else each
        for each in case.assertions
    ]
    checks = [(each.fingerprint, each.name, each.required) for each in whole]
    talk = case.conversation and case.conversation.model_dump(exclude={"model"})
    parts = case.input, case.expected, case.metadata, case.options, case.session, case.timeout
    return fingerprint(*parts, checks, talk, *case.history)[:10]
