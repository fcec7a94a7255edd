"""Assertions turn a run into grades."""

import importlib
import pkgutil

from fairgate.assertions.base import KINDS

__all__ = ["KINDS"]

# Importing a module registers its kinds, so adding one touches no other file.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
