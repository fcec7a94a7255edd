"""Read turns, text and tool calls from messages, in any provider's or framework's form."""

import re
from dataclasses import dataclass, field
from typing import Any

from fairgate.model.run import ToolCall, Usage
from fairgate.model.values import as_text, is_plain_message
from fairgate.traces.calls import (
    Trace,
    call_id,
    named_by_type,
    named_part,
    pair_calls,
    read_call,
    read_calls,
    tool_name,
)
from fairgate.traces.fields import (
    Fields,
    Malformed,
    first,
    objects,
    plain_name,
    text,
    usage_of,
)

CALL_LISTS = ("tool_calls", "toolCalls", "function_calls", "functionCalls")

_ROLES = {
    **dict.fromkeys(("assistant", "model", "ai", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
# Types of parts and items, as `plain_name` spells them.
_TEXT = ("text", "inputtext", "outputtext", "refusal", "userprompt")
_REASONING = ("thinking", "reasoning", "reasoningtext", "reasoningcontent", "redactedthinking")
_CALL = re.compile(r"call$|tooluse$|^dynamictool$|^toolinvocation$|^mcpapprovalrequest$")
_RESULT = re.compile(r"(tool|function|call)(result|return|response|output|error)$|^retryprompt$")
_SILENT = re.compile(
    r"^(mcplisttools|mcpapprovalresponse|compaction|itemreference|systemprompt|stepstart)$"
    r"|^toolapproval"
)
# Gemini and Bedrock give a part no type, and put it under a key that names one.
_KEYED: dict[str, dict[str, str]] = {
    "functioncall": {},
    "tooluse": {},
    "functionresponse": {},
    "toolresult": {},
    "reasoningcontent": {},
    "executablecode": {"type": "server_tool_call", "name": "code_execution"},
    "codeexecutionresult": {"type": "server_tool_result", "name": "code_execution"},
}
_THINKING = re.compile(r"\s*<(think|thinking|reasoning|thought)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)


@dataclass(slots=True)
class Turn:
    """What one message says. Its calls hold their results."""

    role: str
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)


@dataclass(slots=True)
class Transcript:
    turns: list[Turn] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)
    usage: list[tuple[str | None, Usage | None]] = field(default_factory=list)
    """Each with the model that used it."""
    failure: str | None = None
    has_nameless_call: bool = False

    @property
    def last_answer(self) -> list[Turn]:
        """The assistant's turns since the user last spoke before them."""
        answer: list[Turn] = []
        for turn in reversed(self.turns):
            if turn.role == "assistant":
                answer.append(turn)
            elif turn.role == "user" and answer:
                break
        return answer[::-1]

    @property
    def output(self) -> str:
        return next((turn.text for turn in reversed(self.last_answer) if turn.text.strip()), "")

    @property
    def reasoning(self) -> str | None:
        return "\n".join(turn.reasoning for turn in self.turns if turn.reasoning) or None

    def add(self, message: Fields, place: str) -> None:
        """Read a message, or an item of the Responses API. Raises `Malformed`."""
        if is_plain_message(message):
            self._add_plain(message["role"], message["content"])
            return
        message, role = _with_role(message)
        turn = Turn(role or "assistant")
        content = first(message, "content", "parts", "refusal")
        if role == "tool" and not _holds_results(content):
            self._add_result(message)
        elif role is None:
            if not self._add_part(message, place, turn):
                raise Malformed(f"{place}.role", "`system`, `user`, `assistant` or `tool`")
        else:
            for index, part in enumerate(content if isinstance(content, list) else [content]):
                if isinstance(part, str):
                    turn.text += part
                elif isinstance(part, dict):
                    if not self._add_part(part, f"{place}.content[{index}]", turn):
                        turn.text += "" if role == "assistant" else _placeholder(part)
                elif part is not None and role == "assistant":
                    raise Malformed(f"{place}.content", "text or a list of parts")
        if role == "assistant":
            self._add_assistant_fields(message, place, turn)
        elif role or _RESULT.search(plain_name(str(message.get("type")))):
            self.trace.round += 1
        counts_if_blank = role == "assistant" or (role == "user" and isinstance(content, str))
        if turn.text or turn.reasoning or turn.calls or counts_if_blank:
            self.turns.append(turn)

    def _add_plain(self, role: str, said: str) -> None:
        thought = None
        if role == "assistant":
            thought, said = split_reasoning(said)
        else:
            self.trace.round += 1
        if said or role != "system":
            self.turns.append(Turn(role, said, thought or ""))

    def _add_assistant_fields(self, message: Fields, place: str, turn: Turn) -> None:
        extra = message.get("additional_kwargs")
        fields = {**extra, **message} if isinstance(extra, dict) else message
        thought, turn.text = split_reasoning(turn.text)
        for each in (first(fields, "reasoning_content", "reasoning", "thinking"), thought):
            turn.reasoning += each if isinstance(each, str) else ""
        lists = {name: fields.get(name) for name in (*CALL_LISTS, "invalid_tool_calls")}
        if isinstance(legacy := fields.get("function_call"), dict):
            lists["function_call"] = [legacy]
        for name, items in lists.items():
            if items:
                # LangChain has the same calls among the content and in a list.
                calls = read_calls(items, f"{place}.{name}")
                known = pair_calls(turn.calls, calls)
                turn.calls += [self.trace.add(c) for at, c in enumerate(calls) if at not in known]
        if usage := first(message, "usage_metadata", "usage"):
            about = message.get("response_metadata")
            model = first(about if isinstance(about, dict) else message, "model_name", "model")
            self.usage.append((model if isinstance(model, str) else None, usage_of(usage)))

    def _add_part(self, part: Fields, place: str, turn: Turn) -> bool:
        """Says whether its type is known."""
        part, spelling = _with_type(part)
        kind = plain_name(spelling)
        if kind in _REASONING or part.get("thought") is True:
            turn.reasoning += _thought(part)
        elif kind in _TEXT:
            said = first(part, "text", "refusal", "content")
            turn.text += as_text(said) if kind == "userprompt" else text(said, f"{place}.text")
        elif _SILENT.search(kind):
            pass
        elif "state" not in part and _RESULT.search(kind):
            if kind != "retryprompt":
                self._add_result(part)
            elif tool_name(part):
                self._add_result({**part, "status": "error"})
        elif _CALL.search(kind) or (spelling.startswith("tool-") and "state" in part):
            fields = (
                part["toolInvocation"] if isinstance(part.get("toolInvocation"), dict) else part
            )
            fields = fields if tool_name(fields) else named_by_type(fields, spelling)
            if not tool_name(named_part(fields)):
                self.has_nameless_call = True
                return True
            call = self.trace.add(read_call(fields, place))
            # A tool that the provider runs itself has no result but its status.
            if part.get("status") == "completed" and not part.get("call_id"):
                call.pending = kind in ("functioncall", "customtoolcall")
            turn.calls.append(call)
        else:
            return False
        return True

    def _add_result(self, fields: Fields) -> None:
        call = self.trace.add_result(fields)
        if self.trace.unmatched and self.trace.unmatched[-1] is call:
            self.turns.append(Turn("tool", as_text(call.result)))


def read_messages(messages: Any) -> Transcript:
    """Raises `Malformed`."""
    transcript = Transcript()
    for message, place in objects(messages, "messages"):
        transcript.add(message, place)
    return transcript


def read_leniently(messages: Any) -> tuple[Transcript, bool]:
    """What can be read, and whether that is all. Any other message is a turn of its JSON text."""
    transcript, whole = Transcript(), True
    for message in messages if isinstance(messages, list | tuple) else [messages]:
        try:
            if not isinstance(message, dict):
                raise Malformed("message", "an object")
            transcript.add(message, "message")
        except Malformed:
            role = message.get("role") if isinstance(message, dict) else None
            transcript.turns.append(Turn(as_text(role or ""), as_text(message)))
            whole = False
    return transcript, whole and not transcript.has_nameless_call


def read_turns(messages: Any) -> list[Turn]:
    """A conversation to show."""
    turns = read_leniently(messages)[0].turns
    return [turn for turn in turns if turn.text or turn.reasoning or turn.calls]


def role_of(message: Any) -> str | None:
    """`system`, `user`, `assistant` or `tool`. Results that come as the user's are `tool`."""
    if not isinstance(message, dict):
        return None
    message, role = _with_role(message)
    content = first(message, "content", "parts")
    if content is None and not any(name in message for name in ("content", *CALL_LISTS)):
        return None
    return "tool" if role == "user" and _holds_results(content) else role


def split_reasoning(text: str) -> tuple[str | None, str]:
    """A leading `<think>` block, closed or not, and the answer after it."""
    if match := _THINKING.match(text):
        return match[2].strip(), text[match.end() :]
    # Some chat templates open the block in the prompt, so the reply only closes it.
    thought, closed, answer = text.partition("\n</think>\n")
    return (
        (thought.strip(), answer.lstrip()) if closed and "<think>" not in thought else (None, text)
    )


def _with_role(message: Fields) -> tuple[Fields, str | None]:
    if message.get("role") is not None:
        return message, _ROLES.get(plain_name(as_text(message["role"])))
    kind = message.get("type")
    if isinstance(message.get("parts"), list):
        return message, "assistant" if message.get("kind") == "response" else "user"
    # LangChain writes a message's fields under `kwargs` or `data`.
    if kind == "constructor" and isinstance(path := message.get("id"), list) and path:
        kind = path[-1]
    role = _ROLES.get(plain_name(kind)) if isinstance(kind, str) and kind != "function" else None
    inner = first(message, "kwargs", "data")
    return inner if role and isinstance(inner, dict) else message, role


def _with_type(part: Fields) -> tuple[Fields, str]:
    if isinstance(kind := first(part, "type", "part_kind"), str):
        return part, kind
    for key, inner in part.items():
        if isinstance(inner, dict) and (fixed := _KEYED.get(plain_name(key))) is not None:
            if "type" in fixed:
                inner = {**inner, **fixed} | ({"args": inner} if "code" in inner else {})
            return inner, fixed.get("type", key)
    return part, "text" if isinstance(part.get("text"), str) else ""


def _holds_results(content: Any) -> bool:
    """Whether a message's parts are results, each of which names its own call."""
    if type(content) is not list:
        return False
    parts = [_with_type(part) for part in content if isinstance(part, dict)]
    return any(
        _RESULT.search(plain_name(kind)) and (call_id(part) or tool_name(part))
        for part, kind in parts
    )


def _thought(value: Any) -> str:
    """The text of a reasoning part, which may be in parts of its own."""
    if isinstance(value, dict):
        names = ("thinking", "reasoning", "text", "summary", "content", "reasoningText")
        return next((thought for name in names if (thought := _thought(value.get(name)))), "")
    if isinstance(value, list):
        return "\n".join(map(_thought, value))
    return value if isinstance(value, str) else ""


def _placeholder(part: Fields) -> str:
    kind = _with_type(part)[1].removeprefix("input_").removesuffix("_url")
    return f"[{kind or 'file'}]"
