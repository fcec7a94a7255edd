"""An agent behind an HTTP endpoint."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from fairgate.agents.agent import Agent, Slot
from fairgate.agents.run_record import RunReader, is_record
from fairgate.model.case_data import Context
from fairgate.model.errors import Refused
from fairgate.model.patterns import Selector, compile_selector
from fairgate.model.run import Run
from fairgate.model.values import MISSING, as_text
from fairgate.net import Headers, Url
from fairgate.resources import Resources
from fairgate.traces.messages import to_messages

if TYPE_CHECKING:
    from fairgate.net.endpoint import Answer, Endpoint

SUBJECT = "the agent's endpoint"

_RECORD_FIELDS = frozenset(
    {"messages", "events", "status", "error", "tool_calls", "trace_complete", "usage", "ttft_ms"}
)

Filler = Callable[[Any, Context], Any]

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+(?:\.[\w-]+)*)\s*\}\}")
_VALUES: Mapping[str, Filler] = {
    "input": lambda input, context: input,
    "session": lambda input, context: context.session,
    "options": lambda input, context: dict(context.options),
    "history": lambda input, context: list(context.history),
    "messages": lambda input, context: to_messages(input, context.history),
    "case_id": lambda input, context: context.case_id,
    "suite": lambda input, context: context.suite,
    "trial": lambda input, context: context.trial,
}


class HttpAgent(Agent):
    """An endpoint that takes each input as a POST of JSON."""

    kind = "http"

    http: Url = Field(description="The URL to POST each input to.")
    headers: Headers = Field(default={}, repr=False, description="Headers for every request.")
    body: Any = Field(
        default=None,
        description='The JSON to send. Default: {"input": "{{input}}", "session": "{{session}}"}.',
    )
    reply: Selector | None = Field(
        default=None, description="A JMESPath selector for the output or run record in the reply."
    )

    @field_validator("body")
    @classmethod
    def _known_placeholders(cls, body: Any) -> Any:
        _compile_body(body)
        return body

    def open_slot(self, resources: Resources) -> Slot:
        return _HttpSlot(self, resources)

    def address(self) -> str:
        return self.http


class _HttpSlot(Slot):
    def __init__(self, agent: HttpAgent, resources: Resources) -> None:
        self._agent = agent
        self._resources = resources
        self._reader = RunReader(agent, resources)
        body = agent.body
        self._body = _default_body if body is None else _compile_body(body, resources.expand)
        self._endpoint = resources.shared((HttpAgent, id(agent)), self._connect)

    def _connect(self) -> "Endpoint":
        from fairgate.net.endpoint import Endpoint

        url, headers = self._resources.expand([self._agent.http, self._agent.headers])
        return Endpoint(url, headers, self._resources, SUBJECT, served=bool(self._agent.serve))

    async def run(self, input: Any, context: Context) -> Run:
        body = self._body(input, context)
        try:
            answer = await self._endpoint.post(
                body, context, ran=self._has_record, stateful=True, headers=context.headers
            )
        except Refused as refusal:
            return Run(status="error", error=refusal.message, refused=True)
        try:
            reply = self._reply_in(answer) if answer.ok else self._record_in(answer)
        except ValueError as problem:
            error = f"{problem}: {self._resources.quote(answer.text, 500)}"
            run = Run(status="error", error=error, refused=True)
        else:
            run = await self._reader.read(reply, context)
        if not answer.ok and run.status == "completed" and not run.fault:
            run = replace(run, status="error", error=f"{SUBJECT} answered {answer.status}")
        return replace(run, latency_ms=answer.latency_ms)

    def _reply_in(self, answer: "Answer") -> Any:
        """Raises `ValueError` if the reply is not what the agent's settings promise."""
        data, selector = answer.json(), self._agent.reply
        if answer.media_type == "text/event-stream":
            raise ValueError("the reply is a stream of events, and `http` reads only whole replies")
        if not selector and not (answer.media_type.endswith("json") and answer.text):
            return data if is_record(data) else answer.text
        if data is MISSING:
            if not {"content-length", "transfer-encoding"} & answer.headers.keys():
                # With no stated length, a dropped connection looks like the end of the reply.
                problem = f"{SUBJECT} closed the connection amid its JSON"
                raise self._endpoint.lost(problem)
            raise ValueError("the reply is not JSON")
        if selector and (data := _select(selector, data)) is None:
            raise ValueError(f"`reply: {selector}` finds nothing in the reply")
        return data

    def _has_record(self, answer: "Answer") -> bool:
        return self._record_in(answer) is not None

    def _record_in(self, answer: "Answer") -> Any:
        """The run record that a 5xx carries, if any."""
        data = answer.json()
        if is_record(data) and _tells_of_a_run(data):
            return data
        if self._agent.reply is None:
            return None
        # A selector such as `{output: answer}` makes a record of anything, a gateway's page too.
        with suppress(ValueError):
            selected = _select(self._agent.reply, data)
            if is_record(selected) and selected.get("status") in ("error", "stopped"):
                return selected
        return None


def _tells_of_a_run(record: dict[str, Any]) -> bool:
    """Gateways have error envelopes with `messages` too, among fields that no record has."""
    if "output" in record or record.get("status") == "stopped":
        return True
    if items := record.get("messages") or record.get("events"):
        return isinstance(items, list) and any(
            isinstance(item, dict) and item.keys() & {"role", "type"} for item in items
        )
    # A run that failed before its first message.
    reports_error = record.get("status") == "error" and not record.keys() & {"success", "errors"}
    return reports_error or record.keys() <= _RECORD_FIELDS


def _select(selector: str, data: Any) -> Any:
    try:
        return compile_selector(selector).search(data)
    except Exception as error:  # jmespath lets Python's own errors through
        raise ValueError(f"`reply: {selector}` fails with {type(error).__name__}") from None


def _default_body(input: Any, context: Context) -> dict[str, Any]:
    body = {"input": input, "session": context.session}
    optional = {"options": dict(context.options), "history": list(context.history)}
    return body | {name: value for name, value in optional.items() if value}


def _compile_body(template: Any, expand: Callable[[str], str] = str) -> Filler:
    """Values go into the body's structure, and are never searched for placeholders themselves.

    `expand` is applied to the template's own text. Raises `ValueError` for an unknown name.
    """
    if isinstance(template, Mapping):
        fields = {name: _compile_body(item, expand) for name, item in template.items()}
        return lambda *given: {name: fill(*given) for name, fill in fields.items()}
    if isinstance(template, list | tuple):
        items = [_compile_body(item, expand) for item in template]
        return lambda *given: [fill(*given) for fill in items]
    if not isinstance(template, str):
        return _constant(template)
    if whole := _PLACEHOLDER.fullmatch(template):
        return _lookup(whole[1])
    pieces = [
        _lookup(piece) if index % 2 else _constant(expand(piece))
        for index, piece in enumerate(_PLACEHOLDER.split(template))
    ]
    return lambda *given: "".join(as_text(fill(*given)) for fill in pieces)


def _constant(value: Any) -> Filler:
    return lambda input, context: value


def _lookup(placeholder: str) -> Filler:
    name, *path = placeholder.split(".")
    if name not in _VALUES:
        raise ValueError(f"`{{{{{placeholder}}}}}` is not one of {', '.join(_VALUES)}")

    def fill(input: Any, context: Context) -> Any:
        value = _VALUES[name](input, context)
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    return fill
