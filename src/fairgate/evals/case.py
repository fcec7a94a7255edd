"""A case, and the conversation that it may open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from fairgate.assertions.base import Assertion
from fairgate.llm.models import Model
from fairgate.model.cancellation import Cancellation
from fairgate.model.case import CaseData
from fairgate.model.errors import Source
from fairgate.model.settings import PositiveCount, Settings, Text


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
    timeout: float | None = None
    """Seconds. Default: the suite's."""
    conversation: Conversation | None = None
    cancellation: Cancellation | None = None
    source: Source | None = None
