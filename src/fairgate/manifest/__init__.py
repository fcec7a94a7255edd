"""A manifest and its datasets into suites."""

from fairgate.manifest.loader import load
from fairgate.manifest.reading import LocalFiles
from fairgate.manifest.schema import json_schema

__all__ = ["LocalFiles", "json_schema", "load"]
