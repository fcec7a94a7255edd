"""Where an agent may have called a tool that the gateway's readers cannot see."""

import re
from typing import Any
from urllib.parse import urlsplit

from fairgate.gateway.requests import conversation_of
from fairgate.model.values import strings_in
from fairgate.traces.reply import Reply

# Any other path may be a model's, as Ollama's own API and Gemini's interactions are.
_GENERATES_NO_REPLY = re.compile(
    r"/(embed\w*|moderations|audio|images|files|uploads?|rerank|vector_stores|cachedContents)(/|$)"
    r"|[:/](\w*[eE]mbedContents?|count_?[tT]okens|input_tokens|tokenize)$"
    r"|/models(/[^:]*)?$|/api/(tags|show|version|ps)$"
)
_TOOL_FIELDS = ("tools", "functions", "mcp_servers")
_ACTION = re.compile(
    r"^[^\w\n]*Action:|\bfinal_answer\(|<(tool_call|tool_use|function_calls|invoke)\b", re.MULTILINE
)


def may_call_tools(url: str) -> bool:
    """For a path that no reader knows."""
    return not _GENERATES_NO_REPLY.search(urlsplit(url).path)


class TextLoop:
    """Notices an agent that has its model ask for tools in words or code, as ReAct does. It offers
    the model no tools, and yet goes on from its reply with no new turn of the user's."""

    def __init__(self) -> None:
        self._unanswered: list[str] = []
        self._continued = 0
        self._names_action = False

    def note(self, body: dict[str, Any], reply: Reply) -> None:
        if any(map(body.get, _TOOL_FIELDS)):
            return
        if self._unanswered:
            said = [
                text.strip()
                for message in conversation_of(body)
                if isinstance(message, dict) and message.get("role") in ("assistant", "model")
                for text in strings_in(message)
            ]
            left = [each for each in self._unanswered if not any(t.startswith(each) for t in said)]
            self._continued += len(self._unanswered) - len(left)
            self._unanswered = left
        if not reply.calls and (text := reply.text.strip()):
            self._unanswered = [*self._unanswered[-3:], text[:200]]
            self._names_action |= bool(_ACTION.search(text))

    def is_likely(self, turns: int) -> bool:
        return self._names_action or self._continued >= turns
