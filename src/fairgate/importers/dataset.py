"""Print cases as a YAML dataset."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from fairgate.redact import Redactor

# PyYAML leaves `1e5` unquoted, which is a number in JSON, and breaks lines at these characters.
_NEEDS_QUOTES = re.compile(r"\A[-+.]?\d[\d.eE+-]*\Z|[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        style = '"' if _NEEDS_QUOTES.search(text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dataset_yaml(cases: Sequence[Mapping[str, Any]], redactor: Redactor) -> str:
    """Redacted, and quoted so that the dataset loads as these values."""
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    entries = (yaml.dump([redactor.data(case)], Dumper=_Dumper, **options) for case in cases)
    # Text that ends in blank lines makes PyYAML end the document, and nothing may follow it.
    return (
        "".join(
            entry.removesuffix("...\n") if entry.endswith("\n...\n") else entry for entry in entries
        )
        or "[]\n"
    )
