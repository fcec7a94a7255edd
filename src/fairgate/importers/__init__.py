"""Turn what other tools have written into datasets."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Imported:
    dataset: str
    """YAML, for stdout."""
    notes: Sequence[str] = ()
    """What was left out or changed, for stderr."""
