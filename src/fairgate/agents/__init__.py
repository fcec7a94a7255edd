"""Agents run one input."""

from fairgate.agents.agent import Agent
from fairgate.model.kinds import Kinds

KINDS = Kinds[Agent](
    __name__,
    {
        "python": "python.PythonAgent",
        "command": "command.CommandAgent",
        "http": "http.HttpAgent",
        "openai": "chat.OpenAIAgent",
        "anthropic": "chat.AnthropicAgent",
    },
)
