"""Cases that share a session: their history, and who holds the session."""

import itertools
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fairgate.model.case_data import Context
from fairgate.model.errors import Fault, Ungraded
from fairgate.model.results import Trial
from fairgate.model.run import Run
from fairgate.model.values import as_text
from fairgate.runner.work import TrackedCase

# For the whole process, since a run that was left behind outlives its suite. Keeping the owner
# stops its id from being reused.
_held: dict[tuple[int, str], tuple[object, list[threading.Event]]] = {}
_lock = threading.Lock()
_prefix, _numbers = f"eval-{os.urandom(8).hex()}", itertools.count(1)


class Session:
    """One trial of a session's cases. A case with no `session` has one to itself."""

    def __init__(self, index: int, suffix: str = "") -> None:
        # A later trial starts afresh, or it would see the first one's history.
        self._suffix = suffix + (f"-{index + 1}" if index else "")
        self._index = index
        self._history: list[Mapping[str, Any]] = []
        self._lost: str | None = None

    def context(self, tracked: TrackedCase) -> Context:
        """Its deadline is set when the clock starts."""
        case = tracked.prepared.case
        name = (
            f"{_prefix}-{next(_numbers)}" if case.session is None else case.session + self._suffix
        )
        self._history += case.history
        history = tuple(self._history)
        return Context(
            tracked.suite.name, case.id, self._index + 1, name, case.options, math.inf, history
        )

    def add(self, tracked: TrackedCase, run: Run, trial: Trial) -> Trial:
        """Note a turn. A failure after a lost turn may be only the gap in the history."""
        if tracked.prepared.case.session is None:
            return trial
        lost = self._lost
        if run.fault or not run.ran:
            self._lost = lost or tracked.result.id
        elif tracked.prepared.conversation:
            self._history += run.messages
        elif run.status == "completed":
            self._history += [
                {"role": "user", "content": tracked.prepared.case.input},
                {"role": "assistant", "content": as_text(run.output)},
            ]
        never_excused = any(each.strict and each.outcome == "fail" for each in trial.assertions)
        if not (lost and run.ran and trial.outcome == "fail") or never_excused:
            return trial
        fault = Fault("session", f"it failed after `{lost}`, earlier in its session, was lost")
        return replace(trial, outcome="ungraded", assertions=(), fault=fault)


@contextmanager
def hold(owner: object, session: str, abandoned: Sequence[threading.Event]) -> Iterator[None]:
    """Raises `Ungraded` if it is held. Events in `abandoned` keep it held until they are set."""
    key = (id(owner), session)
    ended = threading.Event()
    with _lock:
        if key in _held and not all(event.is_set() for event in _held[key][1]):
            raise Ungraded(f"session `{session}` is held by a run that has not ended", "session")
        events = [ended]
        _held[key] = (owner, events)
    try:
        yield
    finally:
        with _lock:
            events += abandoned
            ended.set()
            if not abandoned:
                del _held[key]
