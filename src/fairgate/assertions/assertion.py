"""What every assertion kind has. A new kind is a subclass, listed in `assertions/__init__.py`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter

from fairgate.answers import Answers
from fairgate.model.case_data import CaseData, Context
from fairgate.model.patterns import Selector
from fairgate.model.results import SideName
from fairgate.model.run import PARTS, TOOL_PARTS, Run
from fairgate.model.settings import Function, Settings, Share, Text
from fairgate.model.values import MISSING, fingerprint
from fairgate.resources import Resources

DEFAULT_THRESHOLD = 0.7

BARE: Any = MISSING
"""The default of a kind's `value`, whatever its type: none was given."""


@dataclass(slots=True)
class Grade:
    """A graded answer. An assertion that cannot give one raises `Ungraded`."""

    passed: bool
    feedback: str
    """Words that a reviewer can act on. Quote the run's text through `Grading.quote`."""
    score: float | None = None
    """From 0 to 1. Left out, it is 1 for a pass and 0 for a failure."""
    detail: Any = None


@dataclass(slots=True)
class Grading:
    """The trial that is being graded."""

    case: CaseData
    run: Run
    context: Context
    resources: Resources
    """Where scorers and judges run."""
    answers: Answers
    side: SideName = "head"
    agent_resources: Resources | None = None
    """Where the agent ran. Null when a stored run is graded again."""

    def quote(self, value: Any, limit: int = 200) -> str:
        return self.resources.quote(value, limit)


@dataclass(frozen=True, slots=True)
class Inherited:
    """What an assertion takes from its suite, unless it has its own."""

    threshold: float | None = None
    judge: Any = None
    interpreter: str | None = None
    read_file: Callable[[str], bytes | None] = lambda path: None
    """Reads a path from the manifest's folder, as of the commit that the evals come from."""


class Assertion(Settings):
    """The first argument is the value: what follows the kind's key in a manifest."""

    kind: ClassVar[str]
    takes_value: ClassVar[bool] = True
    """Whether a bare kind takes the case's `expected`. False where it needs no value."""

    reads: ClassVar[tuple[str, ...]] = PARTS
    """The parts of a run that its grade can depend on, when there is no `actual`."""

    value: Any = Field(default=BARE, kw_only=False)
    name: Text | None = Field(default=None, description="Its name in reports. Default: the kind.")
    required: bool = Field(default=True, description="False makes it advisory: it never blocks.")
    actual: Selector | Function | None = Field(
        default=None, description="A JMESPath selector over the run, for what to check."
    )
    from_: Selector | Function | None = Field(
        default=None,
        validation_alias="from",
        description="A JMESPath selector over the case, for the value to check against.",
    )
    policy: Literal["strict", "regression"] | None = Field(
        default=None, description="`strict` makes one failure block in a `regression` suite."
    )

    def __init__(self, value: Any = MISSING, **options: Any) -> None:
        if value is not MISSING:
            options["value"] = value
        super().__init__(**options)

    def select(self, run: Run) -> Any:
        """What is checked when there is no `actual`."""
        return run.output

    def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade | Awaitable[Grade]:
        """Grade a run. `expected` is the value, wherever it came from, already validated."""
        raise NotImplementedError

    def can_regrade(self, expected: Any, run: Run) -> bool:
        """Whether a stored run, which is redacted and cut, settles the grade."""
        reads = self.reads
        if isinstance(selector := self.actual, str) and reads != PARTS:
            reads = tuple(part for part in PARTS if part in selector)
            reads += TOOL_PARTS if "tool_calls" in selector else ()
            reads = PARTS if selector[0] in "@*" else reads
        return set(reads).isdisjoint(run.altered)

    async def warm_up(self, resources: Resources) -> None:
        """Do slow set-up before the first case, so that it counts against no deadline."""

    def inherit(self, suite: Inherited) -> Self:
        """A copy with the suite's settings filled in. Raises `ValueError` if one is lacking."""
        return self

    def settings(self) -> dict[str, Any]:
        """What decides the grade, as plain data. Defaults are left out, so adding an option to a
        kind changes no stored fingerprint."""
        return {
            name.rstrip("_"): _plain(value)
            for name, default in _graded_fields(type(self)).items()
            if (value := getattr(self, name)) != default
        }

    @cached_property
    def fingerprint(self) -> str:
        settings = self.settings()
        if "value" in settings:
            settings["value"] = self.fingerprinted(settings["value"])
        return fingerprint(self.kind, settings)

    @classmethod
    def fingerprinted(cls, value: Any) -> Any:
        """The form in which a value goes into a fingerprint."""
        return value

    @classmethod
    def parse_value(cls, value: Any) -> Any:
        """Validate a value that comes from the case, as if it had followed the kind's key."""
        return _value_parser(cls)(value)


class Scored(Assertion):
    """A kind that passes when its score reaches a threshold."""

    threshold: Share | None = Field(
        default=None, description="The lowest score that passes. Default: the suite's, else 0.7."
    )

    @property
    def pass_mark(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    def inherit(self, suite: Inherited) -> Self:
        if self.threshold is not None or suite.threshold is None:
            return self
        return self.replace(threshold=suite.threshold)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"threshold": self.pass_mark}


@cache
def _graded_fields(kind: type[Assertion]) -> dict[str, Any]:
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
        if name not in ("name", "required", "policy")
    }


@cache
def _value_parser(kind: type[Assertion]) -> Callable[[Any], Any]:
    field = kind.model_fields["value"]
    annotation: Any = field.annotation
    if field.metadata:
        annotation = Annotated[annotation, *field.metadata]
    return TypeAdapter(annotation).validator.validate_python


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Settings):
        return {name: _plain(item) for name, item in value if item is not None}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if callable(value):
        named = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
        return f"{named.__module__}:{named.__qualname__}"
    return value
