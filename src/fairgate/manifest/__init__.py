"""A manifest and its datasets into suites."""

from fairgate.manifest.accepted import add_accepted
from fairgate.manifest.loader import load
from fairgate.manifest.reading import ACCEPTED, LocalFiles
from fairgate.manifest.schema import json_schema

__all__ = ["ACCEPTED", "LocalFiles", "add_accepted", "json_schema", "load"]
