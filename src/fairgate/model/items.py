"""`Items[T]`: a sequence in stored data. Pydantic writes a `list` twice as fast as a `Sequence`."""

from typing import TYPE_CHECKING

__all__ = ["Items"]

if TYPE_CHECKING:
    from collections.abc import Sequence as Items
else:
    Items = list
