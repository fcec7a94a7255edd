"""Agents run one input."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from fairgate.agents.base import Agent

_CLASSES = {
    "python": "python.PythonAgent",
    "command": "command.CommandAgent",
    "http": "http.HttpAgent",
    "openai": "chat.OpenAIAgent",
    "anthropic": "chat.AnthropicAgent",
}


class _Kinds(Mapping[str, type[Agent]]):
    """By their keys in a manifest. A run imports only the kinds that it names."""

    def __getitem__(self, kind: str) -> type[Agent]:
        module, _, name = _CLASSES[kind].partition(".")
        found: type[Agent] = getattr(import_module(f"{__name__}.{module}"), name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


KINDS = _Kinds()
