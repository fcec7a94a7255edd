"""What every agent kind has. A new kind is a subclass, listed in `agents/__init__.py`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from fairgate.model.case_data import Context
from fairgate.model.gateway import Upstreams
from fairgate.model.patterns import Pattern
from fairgate.model.run import Run, ToolCall
from fairgate.model.settings import Duration, PositiveCount, Settings, Text
from fairgate.model.values import MISSING
from fairgate.resources import Resources

Argv = Annotated[list[Text], Field(min_length=1)]


class TraceBounds(Settings):
    """How much of a run's tool trace is kept. Past either bound, the trace is partial."""

    max_calls: PositiveCount = Field(default=10_000, description="Tool calls kept for one run.")
    max_bytes: PositiveCount = Field(
        default=8 * 2**20, description="Their total size as UTF-8 JSON, without their results."
    )


class LoadFailure(Exception):
    """The agent's own code raised before it could take a case."""


class Slot:
    """Runs one input at a time. A session's cases all go to one slot."""

    async def prepare(self) -> None:
        """Get ready for a run, before its clock starts. Raises `Ungraded` or `LoadFailure`."""

    async def run(self, input: Any, context: Context) -> Run:
        """Raises `Ungraded`. It is cancelled at the deadline, and must then stop its work, or
        else add an event to `context.abandoned`."""
        raise NotImplementedError

    def take_log(self) -> str:
        """What the agent has printed since the last call."""
        return ""

    def calls_so_far(self) -> Sequence[ToolCall]:
        """The tool calls of the current run, or of the last if it raised or was cancelled."""
        return ()

    async def end_leftovers(self) -> None:
        """End what earlier runs left going, so that its work is not taken for the next run's."""

    @property
    def pid(self) -> int | None:
        """The process that leads the slot's process group, if it has one."""
        return None


class Agent(Settings):
    """A subclass has one field named as its `kind`, which is its key in a manifest."""

    kind: ClassVar[str]

    name: Text | None = Field(default=None, description="The agent's name in reports.")
    version: Text | None = Field(default=None, description="Its version. Default: the commit.")
    build: str | Argv | None = Field(
        default=None, description="A shell command, or argv, to run once before any case."
    )
    build_timeout: Duration = Field(default=600, description="How long `build` may take.")
    serve: str | Argv | None = Field(
        default=None, description="A server to start after `build`, and to stop after the run."
    )
    ready: str | None = Field(
        default=None, description="The URL that answers once `serve` is up. Default: the agent's."
    )
    start_timeout: Duration = Field(
        default=120, description="How long `serve`, or importing the agent, may take."
    )
    secrets: list[str] = Field(
        default=[], description="Variables that must be set. Their values are always redacted."
    )
    errors: Literal["fail", "ungraded"] = Field(
        default="fail", description="What an error in the agent's own code makes of a case."
    )
    tool_error_pattern: Pattern | None = Field(
        default=None, description="A tool call failed if its result matches this expression."
    )
    trace: TraceBounds | None = Field(default=None, description="Bounds on the tool trace.")
    gateway: Upstreams | None = Field(
        default=None,
        description="The model providers, or variables and their URLs, whose calls pass through "
        "the gateway.",
    )
    control: Literal["auto", "trusted", "off"] = Field(
        default="auto",
        description="Whether the base commit runs beside a suspect case, and may excuse it.",
    )

    @field_validator("control", mode="before")
    @classmethod
    def _false_is_off(cls, control: Any) -> Any:
        """YAML 1.1 reads a bare `off` as false."""
        return "off" if control is False else control

    def __init__(self, target: Any = MISSING, /, **options: Any) -> None:
        if target is not MISSING:
            options[self.kind] = target
        super().__init__(**options)

    def open_slot(self, resources: Resources) -> Slot:
        """A new slot. Whatever needs closing is kept in `resources.shared`. Raises `Ungraded`
        for an unset `${NAME}`."""
        raise NotImplementedError

    def address(self) -> str | None:
        """The URL that it is reached at, if any, before `${NAME}` is filled in."""
        return None

    def session_owner(self) -> object:
        """The thing whose sessions these are. Two runs cannot share one of its sessions."""
        return self
