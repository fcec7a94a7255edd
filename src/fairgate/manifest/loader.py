"""A manifest into a project."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fairgate.agents.base import Agent
from fairgate.assertions.base import Inherited
from fairgate.evals.prepared import PreparedSuite
from fairgate.evals.project import Project
from fairgate.manifest.cases import CaseLoader
from fairgate.manifest.document import Trail
from fairgate.manifest.kinds import Assertions, build_agent
from fairgate.manifest.problems import Mistake, Problems, shown
from fairgate.manifest.reading import Reader
from fairgate.manifest.shape import Manifest, SuiteEntry
from fairgate.manifest.validation import validate
from fairgate.model.errors import Source
from fairgate.model.files import Files
from fairgate.model.values import MISSING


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
        self._cases = CaseLoader(reader, self._assertions, self._problems)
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
        problems.raise_any()
        warnings = [
            *document.warnings,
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
