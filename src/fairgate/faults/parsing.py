"""Read what a failure left behind, be it an exception, a reply's body or stderr, as one `Error`."""

import builtins
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = re.compile(
    r"\n\n(?:The above exception was the (direct cause) of the following exception"
    r"|During handling of the above exception, another exception occurred):\n\n"
)
# The line after the last frame names the error. A syntax error has a frame and no `Traceback`.
_PYTHON_ERROR = re.compile(
    r'^  File "(.*)", line \d+.*\n((?:   .*\n|  \[.*\n)*)([\w<>.]+)(?:: |$)', re.MULTILINE
)
_GROUP = "  + Exception Group " + _TRACEBACK
_NODE_ERROR = re.compile(r"^(?: *\[cause\]: |DOMException )?\[?(\w*Error)\b(.*)", re.MULTILINE)
_STATUS = re.compile(
    r"(?:Error code:|HTTP Error|(?:Client|Server) error|status(?:[ _]?[cC]ode)?:?) '?([45]\d\d)\b"
    r"|^([45]\d\d) (?:Client|Server) Error"
)


@dataclass(slots=True)
class Error:
    classes: Sequence[str] = ()
    """As `module.Name`, its own first. A reply has none."""
    message: str = ""
    status: int | None = None
    codes: Sequence[str] = ()
    """Its `type` and `code`, such as `overloaded_error` or `ECONNREFUSED`."""
    body: Any = None
    errno: int | None = None
    module: str | None = None
    """The one that could not be imported."""
    declared: Any = None
    """The cause that an `Ungraded` names."""
    file: str = ""
    """Where it was raised."""
    cause: "Error | None" = None
    context: "Error | None" = None
    """The error that was being handled when this one was raised."""
    members: Sequence["Error"] = ()
    """Of an exception group."""

    @property
    def name(self) -> str:
        return self.classes[0].rpartition(".")[2] if self.classes else ""

    @property
    def summary(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name

    def is_a(self, pattern: str) -> bool:
        return any(re.search(pattern, kind) for kind in self.classes)


def read_exception(fields: Mapping[str, Any]) -> Error:
    """From the `error` that `worker.exceptions.describe` gives."""
    links = {name: fields[name] and read_exception(fields[name]) for name in ("cause", "context")}
    members = [read_exception(member) for member in fields["members"]]
    return Error(**{**fields, **links, "members": members})


def read_reply(status: int, text: str) -> Error:
    """Only its message and codes are read, since other fields may echo the case's own text."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    if not isinstance(error, dict):
        return Error(message=(error if isinstance(error, str) else "").strip(), status=status)
    details = error["details"] if isinstance(error.get("details"), dict) else {}
    said = _texts(error.get(name) for name in ("message", "error", "detail"))
    codes = _texts([error.get("code"), error.get("type"), details.get("error_code")])
    return Error(message=said[0] if said else "", status=status, codes=[*said[1:], *codes])


def _texts(values: Any) -> list[str]:
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]


def read_stderr(stderr: str) -> Error | None:
    """The uncaught error that a Python or Node program's log ends in, with its causes."""
    is_node = stderr.rstrip().rpartition("\n")[2].startswith("Node.js v")
    return _node_error(stderr) if is_node else _python_error(stderr)


def crashed(stderr: str) -> bool:
    """Whether the log ends in an uncaught error that is not a failed assertion."""
    error = read_stderr(stderr)
    return bool(error and any(each.name != "AssertionError" for each in error.members or [error]))


def _python_error(stderr: str) -> Error | None:
    """An earlier traceback that is not chained to the last was handled, and shows nothing."""
    parts = _CHAINED.split(stderr.rstrip())
    error = None
    for is_cause, part in zip([None, *parts[1::2]], parts[::2], strict=True):
        earlier, error = error, _one_traceback(part)
        if error and part.count("\n" + _TRACEBACK) + part.count("\n" + _GROUP) == 0:
            error.cause, error.context = (earlier, None) if is_cause else (None, earlier)
    return error


def _one_traceback(text: str) -> Error | None:
    if (start := text.rfind(_GROUP)) >= 0 and text.rfind("\n" + _TRACEBACK) < start:
        # The members of nested groups are taken as one list.
        start = max(text.rfind("\n" + _GROUP), 0)
        boxes = re.split(r"(?m)^ +\+[-+]+.*$", text[start:])[1:]
        inside = [re.sub(r"(?m)^ +\| ?", "", box).strip("\n") for box in boxes]
        leaves = [box for box in inside if box and not box.endswith(("exception)", "exceptions)"))]
        members = [_python_error(box) or Error() for box in leaves]
        return Error(["builtins.ExceptionGroup"], members=members)
    if not (found := [*_PYTHON_ERROR.finditer(text)]):
        return None
    (file, _, kind), message = found[-1].groups(), text[found[-1].end() :]
    known = getattr(builtins, kind, None)
    classes = [f"builtins.{base.__name__}" for base in getattr(known, "__mro__", ())] or [kind]
    number = re.match(r"\[Errno (\d+)\]", message)
    code = int(number[1]) if number else None
    return Error(classes, message, _status(message), errno=code, file=file)


def _node_error(stderr: str) -> Error | None:
    """Node prints the error, with its fields and causes, after a caret under the source line."""
    printed, error = stderr.rpartition("^\n")[2], None
    for name, rest in reversed(_NODE_ERROR.findall(printed)):
        codes = re.findall(r"code: '(\w+)'", printed)
        error = Error([name], rest.lstrip("]: "), _status(printed), codes, cause=error)
    return error or Error(["Error"])


def _status(text: str) -> int | None:
    found = _STATUS.search(text)
    return int(found[1] or found[2]) if found else None
