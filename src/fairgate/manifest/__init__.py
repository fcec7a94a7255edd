"""A manifest and its datasets into suites."""

from fairgate.manifest.accepted import add_accepted
from fairgate.manifest.labels import Label, read_labels
from fairgate.manifest.loader import load
from fairgate.manifest.reading import ACCEPTED, LocalFiles
from fairgate.manifest.schema import json_schema

__all__ = ["ACCEPTED", "Label", "LocalFiles", "add_accepted", "json_schema", "load", "read_labels"]
