"""Tell from a program's stderr that it died of an outage.

Python and Node exit 1 on any uncaught error. The error that they print is rebuilt here, so that a
command is blamed by the same rules as a Python agent.
"""

import builtins
import re
from collections.abc import Iterator

from fairgate.model.errors import Ungraded
from fairgate.worker.faults import describe

_TRACEBACK = "Traceback (most recent call last):\n"
_CHAINED = ("another exception occurred:", "direct cause of the following exception:")
_MOST_MESSAGE_LINES = 5
_PYTHON_ERROR = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: (.*)|$)", re.MULTILINE)
_NODE_ERROR = re.compile(r"^(?: *\[cause\]: |DOMException )?\[?(\w*Error)\b(.*)", re.MULTILINE)
_NODE_NETWORK = re.compile(
    r"code: '(E(CONN\w+|TIMEDOUT|NOTFOUND|AI_AGAIN|(NET|HOST)UNREACH)|UND_ERR_(SOCKET|\w+TIMEOUT))'"
)
_STATUS = re.compile(
    r"(?:Error code:|HTTP Error|(?:Client|Server) error|status(?:[ _]?[cC]ode)?:?) '?([45]\d\d)\b"
    r"|^([45]\d\d) (?:Client|Server) Error"
)
_UNSET_SECRET = re.compile(
    r"\bos(?:\.py|>)\", line .*\n(?: .*\n)*KeyError: '(\w*(?:KEY|TOKEN|SECRET|PASSWORD)\w*)'"
)
_ERRNO = re.compile(r"\[Errno (\d+)\]")


def outage_in(stderr: str) -> Ungraded | None:
    """Null unless the log ends in an uncaught error that is not the program's own."""
    is_node = stderr.rstrip().rpartition("\n")[2].startswith("Node.js v")
    for name, message in _node_errors(stderr) if is_node else _python_errors(stderr):
        fault = describe(_rebuilt(name, message))
        # A missing module is told from the log itself, which has its name.
        if fault["cause"] not in (None, "build"):
            return Ungraded(fault["summary"], fault["cause"], lasting=fault.get("lasting", False))
    return None


def _python_errors(stderr: str) -> Iterator[tuple[str, str]]:
    """The last error, then its causes. An earlier traceback was handled, and excuses nothing."""
    parts = stderr.split(_TRACEBACK)
    for index in range(len(parts) - 1, 0, -1):
        part = parts[index].rstrip()
        if not (error := _PYTHON_ERROR.search(part)):
            return
        is_last = index == len(parts) - 1
        if is_last and part.count("\n", error.end()) > _MOST_MESSAGE_LINES:
            return
        if not is_last and not part.endswith(_CHAINED):
            return
        if unset := _UNSET_SECRET.search(part):
            yield "LookupError", f"missing credentials: {unset[1]}"
        yield error[1], error[2] or ""


def _node_errors(stderr: str) -> Iterator[tuple[str, str]]:
    """Node prints the error, with its fields and causes, after a caret under the source line."""
    printed = stderr.rpartition("^\n")[2]
    if code := _NODE_NETWORK.search(printed):
        yield "ConnectionError", code[1]
    status = _STATUS.search(printed)
    for name, rest in _NODE_ERROR.findall(printed):
        yield name, rest.lstrip("]: ") + (f" ({status[0]})" if status else "")


def _rebuilt(name: str, message: str) -> BaseException:
    known = getattr(builtins, name, None)
    is_known = isinstance(known, type) and issubclass(known, Exception) and "Group" not in name
    status, errno = _STATUS.search(message), _ERRNO.match(message)
    fields = {
        "__str__": lambda _: message,
        "status_code": status and int(status[1] or status[2]),
        "errno": errno and int(errno[1]),
    }
    kind: type[Exception] = type(name, (known if known and is_known else Exception,), fields)
    return kind.__new__(kind)
