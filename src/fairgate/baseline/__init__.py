"""What is stored in git: each commit's results."""

from fairgate.baseline.keys import default_key, normalise_key, notes_ref
from fairgate.baseline.store import Lookup, Store

__all__ = ["Lookup", "Store", "default_key", "normalise_key", "notes_ref"]
