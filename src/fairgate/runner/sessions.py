"""A named session belongs to one run at a time, until that run has really ended."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fairgate.model.errors import Ungraded

# For the whole process, since a run that was left behind outlives its suite. Keeping the owner
# stops its id from being reused.
_held: dict[tuple[int, str], tuple[object, list[threading.Event]]] = {}
_lock = threading.Lock()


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
