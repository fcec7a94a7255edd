"""Suites and cases with every default, name, value and fingerprint resolved."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from operator import call
from typing import Any

from pydantic import ValidationError

from fairgate.agents.agent import Agent
from fairgate.assertions.assertion import Assertion, Inherited
from fairgate.assertions.sources import code_digest
from fairgate.evals.case import Case, Conversation, WithValue, checked_history
from fairgate.model.errors import Source, UsageError
from fairgate.model.evals import Rules
from fairgate.model.patterns import compile_selector
from fairgate.model.results import COMPLETED
from fairgate.model.values import BLANK, MISSING, fingerprint, fingerprinter, number_spellings

GOAL_REACHED = "goal_reached"


@dataclass(slots=True)
class Check:
    """An assertion as it applies to one case."""

    assertion: Assertion
    name: str
    value: Any
    fingerprint: str
    code: str | None = None
    """A digest of the project's code that it runs. Unlike the fingerprint, it follows imports."""

    @property
    def takes_expected(self) -> bool:
        assertion = self.assertion
        return self.value is not assertion.value and self.fingerprint == assertion.fingerprint

    @property
    def is_strict(self) -> bool:
        """Whether one failure blocks even in a `regression` suite."""
        return self.assertion.policy == "strict"

    def settings(self) -> dict[str, Any]:
        """What decides the grade. A value that is the case's `expected` is left to the case."""
        settings = self.assertion.settings()
        is_own = self.value is self.assertion.value
        if number_spellings(self.value) if is_own else not self.takes_expected:
            settings["value"] = self.value
        if self.code:
            settings["scorer"] = fingerprint(settings.get("scorer"), self.code)
        return settings


@dataclass(slots=True)
class PreparedCase:
    case: Case
    fingerprint: str
    timeout: float
    checks: Sequence[Check]
    conversation: Conversation | None

    # The gate pairs cases by these two names, which a baseline's cases also have.
    @property
    def id(self) -> str:
        return self.case.id

    @property
    def assertions(self) -> Sequence[Check]:
        return self.checks


@dataclass(slots=True)
class PreparedSuite:
    name: str
    agent: Agent
    cases: Sequence[PreparedCase]
    rules: Rules
    concurrency: int
    source: Source | None


def prepare_cases(
    suite: str,
    cases: Sequence[Case],
    assertions: Sequence[Assertion],
    inherited: Inherited,
    timeout: float,
    source: Source | None,
) -> list[PreparedCase]:
    if not cases:
        raise UsageError(f"suite `{suite}` has no cases", source)
    checks = _Checks(assertions, inherited)
    prepared: dict[str, PreparedCase] = {}
    for case in cases:
        try:
            if not isinstance(case.id, str) or not case.id.strip():
                raise ValueError("its id should be text that is not blank")
            if twin := prepared.get(case.id):
                first = f" (first at {twin.case.source})" if twin.case.source else ""
                raise ValueError(f"its id is used twice in suite `{suite}`{first}")
            if case.timeout is not None and not 0 < case.timeout < 2**31:
                raise ValueError("its timeout should be a positive number of seconds")
            prepared[case.id] = PreparedCase(
                case,
                case_fingerprint(case, case.expected),
                case.timeout or timeout,
                checks.of(case),
                case.conversation and _with_model(case.conversation, inherited),
            )
        except ValueError as error:
            raise UsageError(f"case `{case.id}`: {error}", case.source or source) from None
    return list(prepared.values())


def case_fingerprint(case: Case, expected: Any) -> str:
    parts = [case.input, [] if expected is MISSING else [expected], dict(case.options)]
    if talk := case.conversation:
        parts.append([talk.turns, talk.persona, talk.goal, talk.max_turns])
    if case.history:
        try:
            parts.append({"history": checked_history(case.history)})
        except ValueError as error:
            raise ValueError(f"its history {error}") from None
    return fingerprint(*parts)


def _with_model(conversation: Conversation, inherited: Inherited) -> Conversation:
    if conversation.turns or conversation.model:
        return conversation
    if not inherited.judge:
        raise ValueError("a simulated user needs a `model`, or a top-level `judge`")
    return conversation.replace(model=inherited.judge)


_Maker = Callable[[Case, Any], Check]
"""Takes a case, and one of its assertions as it was given."""


class _Checks:
    """Makes each case's checks, working out once whatever does not depend on the case."""

    def __init__(self, common: Sequence[Assertion], inherited: Inherited) -> None:
        self._common = common
        self._inherited = inherited
        self._resolved: dict[int, Assertion] = {}
        self._makers: dict[tuple[int, str], _Maker] = {}
        self._plans: dict[tuple[int, ...], list[_Maker]] = {}

    def of(self, case: Case) -> list[Check]:
        own = case.assertions
        given = (*self._common, *own) if own else self._common
        key = tuple(map(_identity, own)) if own else ()
        if (plan := self._plans.get(key)) is None:
            names = _unique_names(tuple(self._label(each) for each in given))
            plan = self._plans[key] = list(map(self._maker, given, names))
        return list(map(call, plan, repeat(case), given))

    def _label(self, given: Assertion | WithValue) -> tuple[str, str | None]:
        assertion = self._inherit(given)
        return assertion.kind, assertion.name

    def _inherit(self, given: Assertion | WithValue) -> Assertion:
        assertion = given.bare if type(given) is WithValue else given
        if found := self._resolved.get(id(assertion)):
            return found
        if not isinstance(assertion, Assertion):
            raise ValueError(f"{assertion!r} is not an assertion; wrap a function in `Scorer`")
        if assertion.from_ and (assertion.value is not MISSING or not assertion.takes_value):
            raise ValueError(f"`{assertion.kind}` has no use for `from`, since it needs no value")
        try:
            found = self._resolved[id(assertion)] = assertion.inherit(self._inherited)
        except ValueError as error:
            raise ValueError(f"`{assertion.kind}` {error}") from None
        return found

    def _maker(self, given: Assertion | WithValue, name: str) -> _Maker:
        key = _identity(given), name
        if key not in self._makers:
            assertion = self._inherit(given)
            code = code_digest(assertion, self._inherited)
            if type(given) is WithValue:
                self._makers[key] = _with_given_value(assertion, name, code)
            elif assertion.value is MISSING and assertion.takes_value:
                self._makers[key] = _with_value_from_case(assertion, name, code)
            else:
                self._makers[key] = _always(assertion, name, code)
        return self._makers[key]


def _identity(given: Assertion | WithValue) -> int:
    return -id(given.bare) if type(given) is WithValue else id(given)


def _always(assertion: Assertion, name: str, code: str | None) -> _Maker:
    check = Check(assertion, name, assertion.value, assertion.fingerprint, code)
    return lambda case, given: check


def _with_given_value(bare: Assertion, name: str, code: str | None) -> _Maker:
    digest = fingerprinter(bare.kind, bare.settings() | {"value": BLANK})
    last = Check(bare, name, MISSING, "")

    def make(case: Case, given: WithValue) -> Check:
        nonlocal last
        if given.value != last.value:
            last = Check(bare, name, given.value, digest(given.value), code)
        return last

    return make


def _with_value_from_case(bare: Assertion, name: str, code: str | None) -> _Maker:
    selector, parse, own = bare.from_, bare.parse_value, bare.fingerprint
    if callable(selector):
        return _always(bare, name, code)

    def make(case: Case, given: Assertion) -> Check:
        if selector:
            value = _select(selector, case, name)
            # The case's own fingerprint leaves out its metadata, which `from` can read.
            digest = fingerprint(own, value)
        elif case.expected is MISSING:
            raise ValueError(f"`{name}` has no value, and the case has no `expected` to take")
        else:
            value, digest = case.expected, own
        try:
            return Check(bare, name, parse(value), digest, code)
        except ValidationError as error:
            reason = _reason(error)
            raise ValueError(f"`{name}` cannot use `{selector or 'expected'}`: {reason}") from None

    return make


def _reason(error: ValidationError) -> str:
    """Of a union's members, the one that got furthest is the one that was meant."""
    errors = error.errors()
    depth = max(len(each["loc"]) for each in errors)
    deepest = [each for each in errors if len(each["loc"]) == depth]
    wording = {"missing": "lacks the key", "extra_forbidden": "has the unknown key"}
    first = deepest[0]
    items = [step + 1 for step in first["loc"] if isinstance(step, int)]
    if first["type"] not in wording:
        return "".join(f"item {n}: " for n in items) + first["msg"].removeprefix("Value error, ")
    keys = [
        f"{wording[each['type']]} `{each['loc'][-1]}`"
        for each in deepest
        if each["type"] in wording and each["loc"][:-1] == first["loc"][:-1]
    ]
    return f"{f'item {items[-1]}' if items else 'it'} {' and '.join(keys[:4])}"


def _select(selector: str, case: Case, name: str) -> Any:
    try:
        value = compile_selector(selector).search(case.as_json())
    except Exception as error:  # jmespath lets Python's own errors through
        raise ValueError(f"`{name}` fails at `from: {selector}`: {error}") from None
    if value is None:
        raise ValueError(f"`{name}` finds nothing at `from: {selector}`")
    return value


@lru_cache(maxsize=256)
def _unique_names(labels: tuple[tuple[str, str | None], ...]) -> Sequence[str]:
    """Unnamed assertions of one kind are numbered: `contains`, `contains 2`."""
    taken = {COMPLETED, GOAL_REACHED}
    for _, name in labels:
        if name is not None:
            if not name.strip() or name in taken:
                raise ValueError(f"the assertion name `{name}` is blank, built in or used twice")
            taken.add(name)
    seen: Counter[str] = Counter()
    names = []
    for kind, name in labels:
        if name is None:
            while name is None or name in taken:
                seen[kind] += 1
                name = kind if seen[kind] == 1 else f"{kind} {seen[kind]}"
            taken.add(name)
        names.append(name)
    return names
