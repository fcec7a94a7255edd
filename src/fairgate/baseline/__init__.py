"""Baselines in git, and everything else that fairgate asks of git."""

from fairgate.baseline.checkout import Checkout
from fairgate.baseline.globs import matches
from fairgate.baseline.keys import default_key, normalise_key, notes_ref
from fairgate.baseline.remote import Remote
from fairgate.baseline.store import Lookup, Store

__all__ = [
    "Checkout",
    "Lookup",
    "Remote",
    "Store",
    "default_key",
    "matches",
    "normalise_key",
    "notes_ref",
]
