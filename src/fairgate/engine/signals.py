"""SIGINT and SIGTERM cancel a job, which then still writes its report."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fairgate.model.cancellation import Cancellation

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def cancel_on_signals() -> Iterator[Cancellation]:
    cancellation = Cancellation()

    def handle(number: int, frame: object) -> None:
        cancellation.cancel(f"the run was cancelled by {signal.Signals(number).name}")

    is_main = threading.current_thread() is threading.main_thread()
    # Under `nohup`, a hang-up is meant to be ignored.
    ignored = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else []
    wanted = [number for number in _SIGNALS if is_main and number not in ignored]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield cancellation
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
