"""A manifest and its datasets into a project."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fairgate.agents.base import Agent
from fairgate.assertions.base import Assertion, Inherited
from fairgate.evals.case import Case, WithValue
from fairgate.evals.prepared import PreparedSuite
from fairgate.evals.project import Project
from fairgate.manifest.accepted import read_accepted
from fairgate.manifest.columns import Columns
from fairgate.manifest.document import (
    MAX_CASES,
    MAX_PROBLEMS,
    TOO_MANY,
    Document,
    Mistake,
    Problems,
    Trail,
    listed,
    shown,
)
from fairgate.manifest.reading import Reader
from fairgate.manifest.schema import CASE_KEYS, CaseEntry, Manifest, SuiteEntry
from fairgate.manifest.validation import Assertions, build_agent, describe, unknown_key, validate
from fairgate.model.errors import Source, UsageError
from fairgate.model.evals import Accepted, Files
from fairgate.model.gateway import ReplaySettings
from fairgate.model.values import MISSING, fingerprint

_HARMLESS_KEYS = ("cases", "$schema", "name", "description", "version")
_USUAL_KEYS = frozenset(("id", "input", "expected", "assert"))
_UNNAMED: Any = object()
"""A case's id, until all of its suite is read and one can be made from its content."""


def load(path: str, files: Files) -> Project:
    """Read the manifest at `path`, from the repository's root, and all that it names.

    Raises `UsageError` at the first mistake's line. Its message lists any others, one to a line.
    """
    with _collector_paused():
        return _Loader(Reader(path, files)).project()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that loading makes is kept, so looking for garbage only doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Loader:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._document = reader.manifest()
        self._problems = Problems()
        self._assertions = Assertions()
        self._cases = _CaseLoader(reader, self._assertions, self._problems)
        self._names: dict[str, Source] = {}

    def project(self) -> Project:
        document, problems = self._document, self._problems
        with problems.at(document):
            manifest = validate(Manifest, document.value, "the manifest")
        problems.raise_any()
        with problems.at(document, "paths"):
            paths = manifest.paths and self._watched(manifest.paths)
        agent = None
        with problems.at(document, "agent"):
            agent = None if manifest.agent is None else build_agent(manifest.agent)
        suites = []
        for index, written in enumerate(manifest.suites):
            with problems.at(document, "suites", index):
                entry = validate(SuiteEntry, written, "a suite")
                if suite := self._suite(entry, ("suites", index), manifest, agent):
                    suites.append(suite)
        accepted: list[Accepted] = []
        listing = None
        with problems.at(document):
            if listing := self._reader.accepted():
                accepted = read_accepted(listing, problems)
        problems.raise_any()
        replay = ReplaySettings.model_construct() if manifest.replay is True else manifest.replay
        warnings = [
            *document.warnings,
            *(listing.warnings if listing else ()),
            *self._cases.warnings,
            *filter(None, map(_unchecked, suites)),
        ]
        return Project(
            suites,
            false_alarm=manifest.false_alarm,
            max_time=manifest.max_time,
            paths=paths,
            redact=manifest.redact,
            comment=manifest.comment,
            baseline_ref=manifest.baseline_ref,
            files=list(dict.fromkeys(self._reader.paths)),
            globs=list(dict.fromkeys(self._reader.globs)),
            warnings=list(dict.fromkeys(warnings)),
            replay=replay or None,
            max_spend=manifest.max_spend,
            accepted=accepted,
        )

    def _suite(
        self, entry: SuiteEntry, trail: Trail, manifest: Manifest, agent: Agent | None
    ) -> PreparedSuite | None:
        """None if a part that it needs has added to the problems."""
        document, problems = self._document, self._problems
        source = document.source(trail)
        before = problems.count
        if (first := self._names.setdefault(entry.name, source)) is not source:
            raise Mistake(f"the suite name {shown(entry.name)} is taken, at {first}", ("name",))
        if entry.agent is not None:
            with problems.at(document, *trail, "agent"):
                agent = build_agent(entry.agent)
        elif manifest.agent is None:
            message = f"suite {shown(entry.name)} needs an `agent`, here or at the top level"
            problems.add(document.error(message, trail))
        common = []
        with problems.at(document, *trail):
            common = self._assertions.of_suite(entry.assert_ or ())
        cases = self._cases.load(entry, common, document, trail)
        if agent is None or problems.count > before:
            return None
        interpreter = getattr(agent, "interpreter", None)
        inherited = Inherited(
            entry.threshold, manifest.judge, interpreter, self._reader.source_file
        )
        return entry.prepare(agent, cases, common, inherited, source)

    def _watched(self, written: Sequence[str]) -> list[str]:
        patterns = []
        for index, each in enumerate(written):
            is_folder = each.rpartition("/")[2] in ("", ".", "..")
            patterns.append(self._reader.pattern(f"{each}/**" if is_folder else each))
            if patterns[-1].startswith("../"):
                raise Mistake(f"{shown(each)} is outside the repository", (index,))
        return patterns


def _unchecked(suite: PreparedSuite) -> str | None:
    """A warning for cases that pass whatever the agent answers."""
    bare = [
        each.case
        for each in suite.cases
        if not each.checks and not (each.conversation and each.conversation.goal)
    ]
    if not bare:
        return None
    unread = [case for case in bare if case.expected is not MISSING]
    warning = (
        f"{(unread or bare)[0].source}: suite {shown(suite.name)} has no assertion for "
        f"{len(bare)} of its {len(suite.cases)} cases, so any answer passes there"
    )
    advice = "; nothing reads `expected`: add `assert: [equals]` to check it" if unread else ""
    return warning + advice


class _CaseLoader:
    """Loads the cases of one manifest's suites, adding what is wrong with them to `problems`."""

    def __init__(self, reader: Reader, assertions: Assertions, problems: Problems) -> None:
        self._reader = reader
        self._assertions = assertions
        self._problems = problems
        self._room = MAX_CASES
        self.warnings: list[str] = []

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
                dataset = self._reader.dataset(path, columns.input_name)
                self.warnings += dataset.warnings
                rows, at = self._rows(dataset)
                cases += self._from_rows(rows, columns, dataset, at)
        return cases

    def _rows(self, dataset: Document) -> tuple[list[Any], Trail]:
        rows = dataset.value
        trail: Trail = ()
        if isinstance(rows, dict) and "cases" in rows:
            if unused := [key for key in rows if key not in _HARMLESS_KEYS]:
                self.warnings.append(
                    f"{dataset.source((unused[0],))}: only `cases` is read from a dataset, "
                    f"so this is unused and checks nothing: {listed(unused)}"
                )
            rows, trail = rows["cases"], ("cases",)
        if not rows:
            raise dataset.error("this dataset has no cases", trail)
        if not isinstance(rows, list):
            found = f"has only {listed(rows)}" if isinstance(rows, dict) else f"is {describe(rows)}"
            wanted = "a dataset is a list of cases, or a mapping with that list under `cases`"
            raise dataset.error(f"{wanted}, but this {found}", trail)
        return rows, trail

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
                self.warnings += [f"{source}: {note}" for note in columns.notes]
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
        return Case(
            _UNNAMED if entry.id is None else entry.id,
            entry.input,
            entry.expected,
            metadata=entry.metadata or {},
            options=entry.options or {},
            session=entry.session,
            history=entry.history or (),
            assertions=self._assertions.of_case(entry.assert_) if entry.assert_ else (),
            timeout=entry.timeout,
            conversation=entry.conversation,
            source=source,
        )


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
