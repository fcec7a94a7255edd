"""Commands for the reader to paste into a shell at the repository's root.

Each is null when it would be too long to show whole.
"""

import re
import shlex

from fairgate.model.report import Report
from fairgate.render.escaping import plain

ACCEPT_COMMAND = 'fairgate accept --reason "why this is worth it"'

_LONGEST = 1000
# A report does not name the default branch. To spell it out does no harm.
_USUAL_BASES = ("main", "master")


def run_command(report: Report, label: str | None = None) -> str | None:
    arguments = ["run"]
    if report.manifest not in (None, "fairgate.yml"):
        arguments.append(f"./{report.manifest}" if report.manifest[:1] == "-" else report.manifest)
    if label is not None:
        arguments += _option("--case", label)
    if report.base_branch and report.base_branch not in _USUAL_BASES:
        arguments += _option("--base", report.base_branch)
    if report.key != "default":
        arguments += _option("--key", report.key)
    if report.evals_from == "base":
        arguments += ["--evals-from", "base"]
    return _command(arguments)


def show_command(label: str) -> str | None:
    return _command(["show", *_option("--case", label)])


def _command(arguments: list[str]) -> str | None:
    line = " ".join(["fairgate", *(_quoted(argument[:_LONGEST]) for argument in arguments)])
    return line if len(line) <= _LONGEST else None


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _quoted(word: str) -> str:
    if plain(word) == word and not re.search("[\n\t]|```", word):
        return shlex.quote(word)
    # Shown as it is, this word would be altered, so its bytes are spelled out.
    raw = word.encode(errors="replace")
    return "$'" + re.sub(rb"[^\w ./-]", lambda byte: b"\\x%02x" % byte[0][0], raw).decode() + "'"
