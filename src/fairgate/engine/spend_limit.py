"""`max_spend`: stop a run once it has paid that much."""

from fairgate.gate import paid_for
from fairgate.model.cancellation import Cancellation
from fairgate.model.results import Trial


class SpendLimit:
    """A run whose last trial reaches the limit has left nothing undone, and is not stopped."""

    def __init__(self, limit: float | None, cancellation: Cancellation) -> None:
        self.reached: float | None = None
        """The limit, if it stopped the run."""
        self.warnings: list[str] = []
        self._limit = limit
        self._cancellation = cancellation
        self._paid = 0.0
        self._to_come = 0

    def expect(self, trials: int) -> None:
        self._to_come += trials
        self._check()

    def add(self, trial: Trial) -> None:
        if self._limit is None:
            return
        self._to_come -= 1
        self._paid += paid_for(trial)
        unpriced = (each and each.cost is None for each in (trial.run.usage, trial.judge_usage))
        if not self.warnings and any(unpriced):
            self.warnings.append("`max_spend` misses calls of a model with no price: add `prices`.")
        self._check()

    def _check(self) -> None:
        if self._limit is not None and self._paid >= self._limit and self._to_come:
            self.reached = self._limit
            self._cancellation.cancel(f"the run's `max_spend` of ${self._limit:g} was reached")
