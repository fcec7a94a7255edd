"""A case, and the conversation that it may open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from fairgate.assertions.assertion import Assertion
from fairgate.llm.models import Model
from fairgate.model.cancellation import Cancellation
from fairgate.model.case_data import CaseData
from fairgate.model.errors import Source
from fairgate.model.settings import PositiveCount, Settings, Text
from fairgate.traces.messages import ROLES


def checked_history(history: Any) -> Any:
    """Raises `ValueError` for anything but a list of chat messages."""
    wanted = "should be a list of chat messages, such as `{role: user, content: Hello}`"
    if not isinstance(history, list | tuple):
        raise ValueError(wanted)
    for number, message in enumerate(history, 1):
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            roles = f"`{'`, `'.join(ROLES[:-1])}` or `{ROLES[-1]}`"
            raise ValueError(f"{wanted}, but message {number} has no `role` of {roles}")
        if message.get("content") is None and not message.get("tool_calls"):
            raise ValueError(f"{wanted}, but message {number} has no `content` or `tool_calls`")
    return history


class Conversation(Settings):
    """What follows the case's input: scripted `turns`, or a simulated user with a `goal`."""

    turns: list[Any] = Field(default=[], description="Scripted messages, sent after the input.")
    persona: Text | None = Field(default=None, description="Who the simulated user is.")
    goal: Text | None = Field(default=None, description="What the simulated user wants done.")
    max_turns: PositiveCount = Field(
        default=20, description="The most messages that a simulated user sends, the input included."
    )
    model: Model | None = Field(default=None, description="Plays the user. Default: the judge.")

    @model_validator(mode="after")
    def _scripted_or_simulated(self) -> Self:
        if bool(self.turns) == bool(self.goal and self.goal.strip()):
            raise ValueError("needs either scripted `turns`, or a `goal` for a simulated user")
        if self.turns and self.model_fields_set & {"persona", "max_turns", "model"}:
            raise ValueError("takes `persona`, `max_turns` and `model` only with a `goal`")
        return self


@dataclass(slots=True)
class WithValue:
    """A bare assertion and its value, so that a dataset's rows can share the assertion."""

    bare: Assertion
    value: Any
    """Text or a number, already validated."""


@dataclass(slots=True, kw_only=True)
class Case(CaseData):
    assertions: Sequence[Assertion | WithValue] = ()
    """Checked after the suite's own."""
    history: Sequence[Mapping[str, Any]] = ()
    """The turns before the input, as chat messages."""
    timeout: float | None = None
    """Seconds. Default: the suite's."""
    conversation: Conversation | None = None
    cancellation: Cancellation | None = None
    source: Source | None = None
