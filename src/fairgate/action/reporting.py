"""What a step tells GitHub: its check run, annotations, log, outputs and summary."""

import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from typing import Literal

from fairgate import render
from fairgate.model.report import Conclusion, Report
from fairgate.model.values import shorten

Level = Literal["error", "warning", "notice"]

TEXT_BYTES = 59_900
"""A comment takes 60,000, and its marker the rest."""
SUMMARY_BYTES = 1_000_000
"""The runner drops the whole of a summary that is over 1 MiB."""
_MESSAGE_LENGTH = 4096

_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE = str.maketrans(_IN_MESSAGE)
_PROPERTY = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


def annotate(
    level: Level,
    message: str,
    *,
    title: str = "fairgate",
    path: str | None = None,
    line: int | None = None,
) -> None:
    """Any text is safe here: the runner reads one command from a line, and this is that one."""
    properties = {"title": title, "file": path, "line": line}
    listed = ",".join(f"{k}={str(v).translate(_PROPERTY)}" for k, v in properties.items() if v)
    print(
        f"::{level} {listed}::{shorten(message, _MESSAGE_LENGTH).translate(_MESSAGE)}", flush=True
    )


@contextmanager
def commands_stopped() -> Iterator[None]:
    """What is printed meanwhile is only text.

    No prefix could ensure that, as the runner obeys `##[command]` anywhere in a line.
    """
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        # The runner reads the two streams separately, so only one keeps its order.
        with redirect_stderr(sys.stdout):
            yield
    finally:
        print(f"\n::{resume}::", flush=True)


def log(text: str) -> None:
    with commands_stopped():
        print(text, end="")


def set_outputs(environment: Mapping[str, str], outputs: Mapping[str, object]) -> None:
    end = secrets.token_hex(16)
    entries = (f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
    _append(environment.get("GITHUB_OUTPUT"), "".join(entries))


def add_summary(environment: Mapping[str, str], markdown: str) -> None:
    _append(environment.get("GITHUB_STEP_SUMMARY"), f"{markdown}\n")


def _append(path: str | None, text: str) -> None:
    if path:
        with open(path, "a", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)


@dataclass(frozen=True, slots=True)
class CheckRun:
    conclusion: Conclusion
    title: str
    summary: str
    """Also the comment's text."""
    annotations: Sequence[render.Annotation] = ()


class Undelivered(Exception):
    """GitHub did not do what was asked. The message says why, and continues a sentence."""


class Forbidden(Undelivered):
    """The token lacks a permission."""


def check_of(report: Report, links: render.Links) -> CheckRun:
    text = render.comment(report, links, limit=TEXT_BYTES)
    return CheckRun(report.conclusion, render.title(report), text, render.annotations(report))


def check_of_claim(report: Report, links: render.Links) -> CheckRun:
    """Never better than neutral. Its annotations would be the fork's words beside any line."""
    conclusion = report.conclusion if report.exit_code else "neutral"
    text = render.comment(report, links, limit=TEXT_BYTES, claimed_by_fork=True)
    return CheckRun(conclusion, f"The fork claims: {render.title(report)}", text)
