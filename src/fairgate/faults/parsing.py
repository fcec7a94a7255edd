"""Read what a failure left behind, be it an exception, a reply's body or stderr, as one `Error`."""

import ast
import builtins
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

CLIENTS = (
    r"(openai|anthropic|groq|cohere|mistralai|ollama|together|cerebras|huggingface_hub|litellm"
    r"|pydantic_ai|agents\.exceptions|langchain\w*|google|azure|botocore|grpc|redis|pymongo|asyncpg"
    r"|elasticsearch|elastic_transport|pinecone|qdrant_client|weaviate|websockets|httpx2?"
    r"|httpcore2?|aiohttp|requests|urllib3?|http\.client|socket|ssl|node_modules)\."
)
"""The modules whose errors report what a service did, so that their names and text are evidence."""

# A web framework raises these to make a reply, so their status came from no service.
_OWN_STATUS = r"(starlette|fastapi|werkzeug|aiohttp\.web_exceptions)\.|builtins\.SystemExit"
_STATUS_IN_TEXT = re.compile(
    r"(?:Error code: |HTTP Error |(?:Client|Server) error '|.*?status[_ ]code: |^)([45]\d\d)\b"
)
_CODE_IN_TEXT = re.compile(
    r"(?:^An error occurred \(|terminal event .*?\bcode='?|, type: |status = StatusCode\.)(\w+)"
)

_TRACEBACK = "Traceback (most recent call last):"
_GROUP = "  + Exception Group " + _TRACEBACK
_CHAINED = re.compile(
    r"\n\n(?:The above exception was the (direct cause) of the following exception"
    r"|During handling of the above exception, another exception occurred):\n\n"
)
# The line after the last frame names the error. A syntax error has a frame and no `Traceback`.
_PYTHON_ERROR = re.compile(
    r'^  File "(.*)", line \d+.*\n((?:   .*\n|  \[.*\n)*)([\w<>.]+)(?:: |$)', re.MULTILINE
)
_PRINTED_AFTER_ERROR = re.compile(
    r"^Exception ignored .*\nTraceback.*\n(?: .*\n)*.*|^ ?(?:npm (?:error|ERR!)|ELIFECYCLE).*"
    # The frames of Java, Ruby and Go, and the last line of `go run`.
    r"|^\t(?:at|from|\.\.\.) .*|^goroutine \d+ \[.*(?:\n.+\n\t.+)*|^exit status \d+$",
    re.MULTILINE,
)
_NODE_ERROR = re.compile(r"(?:\b(\w*Error)|DOMException \[(\w+)\])(?: \[\w+\])?: (.*)")
_NODE_FRAME = re.compile(r"^    at (.*)", re.MULTILINE)
_NODE_STATUS = re.compile(
    r"^(?:( +)|\{ .*?|  '\$metadata': \{ )"
    r"(?:status|statusCode|httpStatusCode|code): '?([45]\d\d)\b",
    re.MULTILINE,
)
# How Node, Python, curl and Go word an error of the network itself.
_NETWORK_LINE = re.compile(
    r"\b(connect|read|getaddrinfo) E(CONN[A-Z]+|TIMEDOUT|NOTFOUND|AI_AGAIN|[A-Z]+UNREACH)\b"
    r"|(^|: )fetch failed$|\[Errno \d+\] Connection (refused|reset by peer)>?$"
    r"|^curl: \((6|7|28|35|52|56)\)|^curl: \(22\) .* error: (5\d\d|429)"
    r"|dial tcp.*: (connection refused|i/o timeout|no such host)$"
    r"|\bjava\.net\.(http\.)?(Connect|UnknownHost|NoRouteToHost|\w+Timeout)Exception\b"
    r"|\((Errno::E(CONN[A-Z]+|TIMEDOUT|[A-Z]+UNREACH)|Net::(Open|Read)Timeout)\)$"
)
# How the model clients for Go word an error reply.
_STATUS_LINE = re.compile(r'(?:POST "https?://\S+": |error, status code: )([45]\d\d)\b')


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
    line: str = ""
    """Where it was raised, and the source text there, if that is known."""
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
        return ": ".join(filter(None, (self.name, self.message)))

    def is_a(self, pattern: str) -> bool:
        return any(re.match(pattern, kind) for kind in self.classes)


def read_reply(status: int, text: str) -> Error:
    """An error reply, or an error inside a 200, whose own status then counts."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    error = _read_body(body)
    return replace(error, status=error.status or status if status < 300 else status)


def _read_body(body: Any) -> Error:
    """Only its message and codes are read, since other fields may echo the case's own text."""
    fields = body[0] if isinstance(body, list) and body else body
    if not isinstance(fields, dict):
        return Error(message=fields.strip() if isinstance(fields, str) else "")
    outer = fields.get("status_code")
    for envelope in ("response", "error"):
        fields = fields[envelope] if isinstance(fields.get(envelope), dict) else fields
    details = fields["details"] if isinstance(fields.get("details"), dict) else {}
    said = _texts(fields.get(name) for name in ("message", "error", "detail"))
    codes = [fields.get(name) for name in ("status_code", "code", "type", "status")]
    numbers = [int(n) for n in map(str, (outer, *codes)) if re.fullmatch(r"[45]\d\d", n)]
    words = _texts([*said[1:], *codes, details.get("error_code")])
    return Error((), said[0] if said else "", numbers[0] if numbers else None, words)


def _texts(values: Iterable[Any]) -> list[str]:
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]


def read_exception(fields: Mapping[str, Any]) -> Error:
    """From the `error` that `worker.exceptions.describe` gives."""
    links = {name: fields[name] and read_exception(fields[name]) for name in ("cause", "context")}
    members = [read_exception(member) for member in fields["members"]]
    return _with_status_and_codes(Error(**{**fields, **links, "members": members}))


def _with_status_and_codes(error: Error) -> Error:
    """Add the status and codes that are in its body, or that a client library put in its text."""
    text, from_client = error.message[:5000], error.is_a(CLIENTS)
    # LangChain raises a plain `ValueError` of the body, and other clients end their text with it.
    start = text.find("{") if from_client and error.is_a(r".*(API|Status|HTTP)\w*Error$") else 0
    body = _read_body(error.body or _literal(text[max(start, 0) :].partition("\n")[0]))
    error.codes = [*error.codes, *body.codes, *(_CODE_IN_TEXT.findall(text) if from_client else ())]
    written = _STATUS_IN_TEXT.match(text) if from_client else None
    coded = next((code for code in error.codes if re.fullmatch(r"[45]\d\d", code)), None)
    stated = written[1] if written else body.status or coded
    status = error.status or int(stated or 0)
    error.status = status if status and not error.is_a(_OWN_STATUS) else None
    return error


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text) if text.startswith("{") else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def clean_log(log: str) -> str:
    """Without the colours that FORCE_COLOR adds, and with no line so long as to slow a search."""
    return "\n".join(line[:2000] for line in re.sub(r"\x1b\[[\d;]*m", "", log).split("\n"))


def read_stderr(stderr: str) -> Error | None:
    """The error that a program's log ends in, with its causes. Earlier ones were handled."""
    log = _PRINTED_AFTER_ERROR.sub("", clean_log(stderr)).rstrip()
    if error := _uncaught(log) or _node_logged(log):
        return error
    line = log[-1000:].rpartition("\n")[2]
    if status := _STATUS_LINE.search(line):
        return Error(message=line, status=int(status[1]))
    return Error(message=line, codes=["ECONNFAILED"]) if _NETWORK_LINE.search(line) else None


def crashed(stderr: str) -> bool:
    """Whether the log has an uncaught error that is not a failed assertion."""
    error = _uncaught(_PRINTED_AFTER_ERROR.sub("", clean_log(stderr)).rstrip())
    return bool(error and any(each.name != "AssertionError" for each in error.members or [error]))


def _uncaught(log: str) -> Error | None:
    printed, _, last = log.rpartition("\n")
    if not last.startswith("Node.js v"):
        return _python_error(log)
    # Node prints the error after a caret under the source line, which follows the file's name.
    *earlier, printed = re.split(r"(?m)^[ \t]*\^+\n", printed)
    return _node_error(printed, earlier[-1].rsplit("\n", 3)[0] if earlier else "")


def _python_error(log: str) -> Error | None:
    parts = _CHAINED.split(log)
    error = None
    for is_cause, part in [*zip([None, *parts[1::2]], parts[::2], strict=True)][-100:]:
        earlier, error = error, _one_traceback(part)
        # A second traceback in this part is not chained to what came before.
        if error and f"\n{_TRACEBACK}" not in part and f"\n{_GROUP}" not in part:
            error.cause, error.context = (earlier, None) if is_cause else (None, earlier)
    return error


def _one_traceback(text: str) -> Error | None:
    if _GROUP in text and text.rfind(f"\n{_TRACEBACK}") < text.rfind(_GROUP):
        # The members of nested groups are taken as one list.
        boxes = re.split(r"(?m)^ +\+[-+]+.*$", text[max(text.rfind(f"\n{_GROUP}"), 0) :])[1:]
        inside = [re.sub(r"(?m)^ +\| ?", "", box).strip("\n") for box in boxes]
        leaves = [box for box in inside if box and not re.search(r"sub-exceptions?\)$", box)]
        members = [_python_error(box) or Error() for box in leaves]
        return Error(["builtins.ExceptionGroup"], members=members)
    if not (found := [*_PYTHON_ERROR.finditer(text)]):
        return None
    (file, line, kind), message = found[-1].groups(), text[found[-1].end() :]
    bases = getattr(getattr(builtins, kind, None), "__mro__", ())
    error = Error([f"builtins.{base.__name__}" for base in bases] or [kind], message)
    error.file, error.line = file, line
    if number := re.match(r"\[Errno (\d{1,4})\]", message):
        error.errno = int(number[1])
    if module := re.match(r"No module named '([\w.]+)'", message):
        error.module = module[1]
    return _with_status_and_codes(error)


def _node_logged(log: str, *, is_cause: bool = False) -> Error | None:
    """An error that `console.error` printed last: a message, then only frames and fields."""
    lines = log.rstrip().split("\n")
    start = len(lines)
    while start and (lines[start - 1].startswith(" ") or lines[start - 1] == "}"):
        start -= 1
    printed = "\n".join(lines[max(start - 1, 0) :])
    if not re.match(r".*\n    at |\{\s+message: ", printed):
        return None
    return _node_error(printed, "" if is_cause else "\n".join(lines[: max(start - 1, 0)]))


def _node_error(printed: str, before: str) -> Error:
    """One error stands for it and its causes, whose fields Node prints inside its own."""
    head, frame = _NODE_ERROR.search(printed), _NODE_FRAME.search(printed)
    name, message = (head[1] or head[2], head[3]) if head else ("Error", "")
    fields = printed[frame.start() :] if frame else printed
    place = frame[1] if frame else ""
    module = "node_modules" if "node_modules" in place or "undici" in place else "node"
    codes = re.findall(r"\b(?:code|type): '(\w+)'", fields)
    codes += ["ECONNFAILED"] if _NETWORK_LINE.search(message) else []
    # Its own status comes before that of a cause, and that of the last attempt before the first.
    statuses = _NODE_STATUS.findall(fields)[::-1]
    status = int(min(statuses, key=lambda found: len(found[0]))[1]) if statuses else None
    # The AI SDK logs a stream's error, and what is thrown after that has no cause.
    is_bare = name == "NoOutputGeneratedError" or "ERR_UNHANDLED_REJECTION" in codes
    cause = _node_logged(before, is_cause=True) if is_bare else None
    return Error([f"{module}.{name}"], message, status, codes, file=place, cause=cause)
