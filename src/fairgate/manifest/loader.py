"""A manifest and its datasets into a project."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fairgate.agents.agent import Agent
from fairgate.assertions.assertion import Inherited
from fairgate.evals.prepared import PreparedSuite
from fairgate.evals.project import Project
from fairgate.evals.unchecked import refuse_unchecked, unchecked_warnings
from fairgate.manifest.accepted import read_accepted
from fairgate.manifest.datasets import CaseLoader
from fairgate.manifest.document import (
    Mistake,
    Problems,
    Trail,
    shown,
)
from fairgate.manifest.reading import Reader
from fairgate.manifest.schema import Manifest, SuiteEntry
from fairgate.manifest.validation import Assertions, build_agent, validate
from fairgate.model.errors import Source
from fairgate.model.evals import Accepted, Files
from fairgate.model.gateway import ReplaySettings
from fairgate.prices import Prices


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
        accepted: list[Accepted] = []
        listing = None
        with problems.at(document):
            if listing := self._reader.accepted():
                accepted = read_accepted(listing, problems)
        problems.raise_any()
        refuse_unchecked(suites, self._cases.unused)
        replay = ReplaySettings.model_construct() if manifest.replay is True else manifest.replay
        warnings = [
            *document.warnings,
            *(listing.warnings if listing else ()),
            *self._cases.warnings,
            *(warning for suite in suites for warning in unchecked_warnings(suite)),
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
            prices=Prices(manifest.prices),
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
