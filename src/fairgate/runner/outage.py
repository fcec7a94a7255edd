"""Notice that an agent is plainly down, so that the rest of its cases need not wait for it."""

from fairgate.model.errors import Ungraded

_REFUSALS_THAT_LAST = 3
_REFUSALS = 10
_SILENCES = 25


class Outage:
    """Watches one agent's runs as they end. Any answer, even a wrong one, clears it."""

    def __init__(self) -> None:
        self.fault: Ungraded | None = None
        self._ever_answered = False
        self._streak = 0

    def note(self, fault: Ungraded | None) -> None:
        if fault is None:
            self.fault, self._streak, self._ever_answered = None, 0, True
            return
        if fault.cause == "unavailable":
            limit = _REFUSALS_THAT_LAST if fault.lasting else _REFUSALS
        elif fault.cause == "timeout" and not self._ever_answered:
            limit = _SILENCES
        else:
            return
        self._streak += 1
        if self._streak >= limit:
            self.fault = self.fault or fault
