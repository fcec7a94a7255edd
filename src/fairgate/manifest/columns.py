"""A dataset's rows, in its own column names, into cases in ours."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fairgate.assertions import KINDS
from fairgate.assertions.assertion import Assertion
from fairgate.manifest.document import Mistake, closest, listed, shown, suggest
from fairgate.manifest.schema import CASE_KEYS
from fairgate.manifest.tables import read_cell
from fairgate.manifest.validation import is_foreign
from fairgate.model.patterns import compile_selector
from fairgate.model.values import as_text

_DATA_KEYS = ("expected", "history", "metadata", "options", "assert", "conversation", "timeout")
_FOREIGN_CHECKS = re.compile(
    r"__expected.*|__metric|__threshold|evaluators?|assertions?|scorers?|graders?|checks|defaulttest"
)
_LIKE_ASSERT = re.compile(r"as+ert(ion)?s?")
_ANSWER = re.compile(
    r"(correct|gold(en)?|reference)?[ _-]?answers?|ground[ _-]?truth|reference|target"
)
_EXAMPLE = "assertions in fairgate's form, such as `assert: [{contains: text}]`"
_FOREIGN_ENTRIES = f"its `{{type, value}}` assertions are another tool's: write {_EXAMPLE}"
_SWITCHES = {
    **dict.fromkeys(("skip", "skipped", "xfail", "only", "disabled", "optional", "advisory"), True),
    **dict.fromkeys(("expectedfailure", "knownfailure", "allowfailure"), True),
    **dict.fromkeys(("required", "enabled"), False),
}
"""Whether each takes a case out of the gate when it is on, or else when it is off."""
_STEPS = ("subexpression", "index_expression", "projection", "flatten", "pipe")
"""The JMESPath nodes in which each child is applied to what the one before it gives."""
_NO = ("false", "no", "n", "0", "off")
_NOTHING: tuple[object, ...] = (None, "", [], {})
_FOREIGN_EXPECTED = re.compile(r"expected[ _-]?(output|answer|result|response|value)s?|ideal")


@dataclasses.dataclass(slots=True)
class _Plan:
    """How to read the rows that have one set of columns."""

    columns: dict[str, str]
    """From a case's key to its column."""
    selectors: dict[str, Any]
    rest: frozenset[str] = frozenset()
    """The columns that become metadata."""
    entered: Sequence[str] = ()
    """The columns that a selector looks inside, whose text may be JSON."""
    text_keys: Sequence[str] = ()
    """In a table, the keys whose cells may hold JSON."""
    switches: Sequence[str] = ()
    """The columns that another tool would leave a case out by."""
    unused: dict[str, str] = dataclasses.field(default_factory=dict)
    """The columns that look like checks, and what to say of each."""
    as_is: bool = False
    """The columns are a case's own keys."""


class Columns:
    """Applies one suite's `fields`, and keeps track of what they leave unused."""

    def __init__(self, fields: Mapping[str, str | None], common: Sequence[Assertion]) -> None:
        self._fields = fields
        self.input_names = _names_in([fields.get("input") or "input"])
        """The columns that the input may come from."""
        self._plans: dict[tuple[str, ...], _Plan] = {}
        self._table: tuple[Sequence[str], _Plan] = (), _Plan({}, {})
        self._found: set[str] = set()
        self._seen: dict[str, None] = {}
        froms = [
            compile_selector(each.from_).parsed for each in common if isinstance(each.from_, str)
        ]
        self._named = {name for each in froms for name in _mentions(each)}
        """Every name that a selector mentions."""
        self._entered = {name for each in froms for name in _entered(each)}
        """Those that it looks inside."""
        self.unused: str | None = None
        """What the last row has that looks like a check, and is none."""
        self.notes: list[str] = []
        """Warnings about the last row, for the caller to take."""
        self._noted: set[str] = set()

    @property
    def used_names(self) -> set[str]:
        """The columns that a case's keys, or its assertions' values, may come from."""
        mapped = filter(None, (self._fields.get(key, key) for key in CASE_KEYS))
        return _names_in([*mapped, *self._named])

    def translate(self, row: dict[str, Any], header: Sequence[str]) -> dict[str, Any]:
        """`header` is given for a table, whose cells are all text."""
        if header and header is self._table[0]:
            plan = self._table[1]
        else:
            names = tuple(header or row)
            plan = self._plans.get(names) or self._plans.setdefault(names, self._plan(names))
            self._table = header, plan
        if plan.as_is:
            case = row.copy()
        else:
            case = {key: row[column] for key, column in plan.columns.items() if column in row}
        for name in plan.switches:
            _refuse_switch(name, row.get(name))
        self.unused = None
        for name in plan.unused:
            if row.get(name) not in _NOTHING:
                self.unused = plan.unused[name]
        if plan.entered:
            row = row | {name: _opened(row[name]) for name in plan.entered if name in row}
        for key, selector in plan.selectors.items():
            if (value := _select(key, selector, row)) is not None:
                case[key] = value
                self._found.add(key)
        if "input" not in case:
            raise Mistake(self._no_input(header or list(row), plan))
        if header:
            for key in plan.text_keys:
                if type(cell := case.get(key)) is str:
                    case[key] = read_cell(cell)
            if case.get("expected") in ("TRUE", "FALSE"):
                self._note(
                    "`TRUE` and `FALSE` are read as that text, though spreadsheets save booleans "
                    "so; for a boolean, write `true` or `false` in a column formatted as text"
                )
        if plan.rest and isinstance(own := case.get("metadata") or {}, dict):
            case["metadata"] = {name: row[name] for name in row if name in plan.rest} | own
        if type(checks := case.get("assert")) is list and any(map(is_foreign, checks)):
            case["assert"] = [each for each in checks if not is_foreign(each)]
            self.unused = _FOREIGN_ENTRIES
            self._note(
                "`assert` has entries in another tool's `{type, value}` form, which are unused: "
                "nothing checks them; write them as `{contains: text}`"
            )
        return case

    def check_all_found(self) -> None:
        for key, field in self._fields.items():
            if field is not None and key not in self._found:
                message = f"`fields.{key}` finds nothing in any row{self._why(field)}"
                raise Mistake(message, ("fields", key))

    def _plan(self, names: Sequence[str]) -> _Plan:
        self._seen |= dict.fromkeys(filter(None, names))
        plan = _Plan({}, {})
        for key, field in self._fields.items():
            if field is None:
                continue
            if column := _column(field, names):
                plan.columns[key] = column
                self._found.add(key)
            elif _selector_fault(field) is None:
                plan.selectors[key] = compile_selector(field)
                self._named.update(_mentions(plan.selectors[key].parsed))
        mapped = set(plan.columns.values())
        for key in CASE_KEYS:
            column = None if key in self._fields else _column(key, names)
            if key in ("history", "conversation") and column in self._named:
                continue  # A selector already puts it in the input or in an assertion.
            # With `input: conversation`, that column is the input, and not a conversation too.
            if column and (column not in mapped or key in ("id", "input", "expected")):
                plan.columns[key] = column
        unused = [name for name in names if name and name not in plan.columns.values()]
        inside = {key: set(_entered(each.parsed)) for key, each in plan.selectors.items()}
        plan.entered = [*self._entered.union(*inside.values()).intersection(names)]
        # What is selected from inside a cell's JSON has its type already.
        plan.text_keys = [
            key for key in _DATA_KEYS if key in plan.columns or (key in inside and not inside[key])
        ]
        spare = [name for name in unused if name not in self._named]
        plan.switches = [name for name in spare if _folded(name) in _SWITCHES]
        plan.unused = {name: why for name in spare if (why := self._unused_check(name))}
        for name in spare:
            if not self._fields:
                _refuse_stray_check(name)
            if advice := self._advice(name, plan):
                self._note(f"{shown(name)} is unused: {advice}")
        if self._fields.get("metadata") is None:
            plan.rest = frozenset(unused)
        plan.as_is = not unused and all(key == column for key, column in plan.columns.items())
        return plan

    def _unused_check(self, name: str) -> str | None:
        folded = name.strip().lower()
        is_answer = _FOREIGN_EXPECTED.fullmatch(folded) or _ANSWER.fullmatch(folded)
        if "expected" not in self._fields and (is_answer or closest(folded, ["expected"], 0.8)):
            return (
                f"nothing reads {shown(name)}: give the suite `assert: [equals]`, "
                f"and `expected: {name}` under `fields`"
            )
        return unused_check(name)

    def _advice(self, name: str, plan: _Plan) -> str | None:
        """For a column that someone might think is checked."""
        folded = name.strip().lower()
        if _FOREIGN_CHECKS.fullmatch(folded):
            return "nothing checks another tool's assertions; write them under `assert`"
        if folded in KINDS:
            return "an assertion is checked only under `assert`"
        key = "expected" if _FOREIGN_EXPECTED.fullmatch(folded) else closest(folded, CASE_KEYS, 0.8)
        if key is None or (key in self._fields and (folded == key or key != "assert")):
            return None
        if key in plan.columns:
            return f"`{key}` is read from {shown(plan.columns[key])}"
        return f"if it means `{key}`, rename it or map it with `fields`"

    def _note(self, note: str) -> None:
        if note not in self._noted:
            self._noted.add(note)
            self.notes.append(note)

    def _no_input(self, names: Sequence[str], plan: _Plan) -> str:
        if column := plan.columns.get("input"):
            return f"this row has no input: its {shown(column)} cell is empty"
        if field := self._fields.get("input"):
            return f"`fields.input` finds nothing in this row{self._why(field)}"
        likely = closest("input", names)
        return (
            f"this row has no `input`, only {listed(filter(None, names)) or 'an empty mapping'}; "
            f"name its column on the suite, as in `fields: {{input: {likely or 'COLUMN'}}}`"
        )

    def _why(self, field: str) -> str:
        if field in self._seen:
            return ""
        fault = _selector_fault(field)
        reason = f": {shown(field)} is not a column, and {fault or 'selects nothing as JMESPath'}"
        return reason + (suggest(field, self._seen) or f"; the columns are {listed(self._seen)}")


def unused_check(name: str) -> str | None:
    """What to say of a key that holds assertions that fairgate does not read."""
    folded = name.strip().lower()
    if _FOREIGN_CHECKS.fullmatch(folded) or _LIKE_ASSERT.fullmatch(folded) or folded in KINDS:
        return f"nothing reads {shown(name)}: give the suite or the case {_EXAMPLE}"
    return None


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _refuse_switch(name: str, value: Any) -> None:
    """The case would run and block as any other, whatever its author meant."""
    said = as_text(value).strip().lower()
    if value in _NOTHING or not said or (said in _NO) == _SWITCHES[_folded(name)]:
        return
    key = json.dumps(name, ensure_ascii=False)
    selector = f"{{{name}: {name}}}" if name.isidentifier() else f"{{flag: {key}}}"
    raise Mistake(
        f"a case has no key {shown(name)}: remove the case, or put `required: false` on its "
        f"assertions; if it is only data, set `fields: {{metadata: '{selector}'}}` on the suite",
        (name,),
    )


def _opened(value: Any) -> Any:
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return read_cell(value) if is_json else value


def _refuse_stray_check(name: str) -> None:
    """Among a case's own keys this is a slip, and the case would pass without its assertion."""
    folded = name.strip().lower()
    if folded in KINDS or _LIKE_ASSERT.fullmatch(folded):
        raise Mistake(
            f"{shown(name)} would check nothing: assertions go in a list under `assert`; "
            "if it is only data, set `fields: {input: input}` on the suite",
            (name,),
        )


def _column(wanted: str, names: Sequence[str]) -> str | None:
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if len(alike) > 1:
        raise Mistake(f"{shown(wanted)} could be any of {listed(alike)}; rename all but one")
    return alike[0] if alike else None


def _selector_fault(field: str) -> str | None:
    try:
        compile_selector(field)
    except ValueError as error:
        return str(error)
    return None


def _select(key: str, selector: Any, row: dict[str, Any]) -> Any:
    try:
        return selector.search(row)
    except Exception as error:  # jmespath lets Python's own errors through, as for `1 < "a"`.
        if getattr(error, "current_value", "") is None:
            return None  # A function was given a key that this row lacks.
        raise Mistake(f"`fields.{key}` fails on this row: {shown(str(error))}") from None


def _names_in(fields: Iterable[str]) -> set[str]:
    names = set(fields)
    for field in [each for each in names if not each.isidentifier() and not _selector_fault(each)]:
        names.update(_columns_read(compile_selector(field).parsed))
    return {name.strip().casefold() for name in names}


def _columns_read(node: Any) -> Iterator[str]:
    """The names that a selector looks up in the row itself."""
    if isinstance(node, dict):
        if node["type"] == "field":
            yield node["value"]
        for child in node["children"][: 1 if node["type"].endswith(_STEPS) else None]:
            yield from _columns_read(child)


def _mentions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "field":
            yield node["value"]
        for child in node["children"]:
            yield from _mentions(child)


def _entered(node: Any) -> Iterator[str]:
    """The names whose values a selector looks inside, as `a` in `a.b`, `a[0]` and `a | b`."""
    if isinstance(node, dict):
        children = node["children"]
        if node["type"].endswith(_STEPS):
            for child in children[:-1] or children:
                yield from _mentions(child)
        for child in children:
            yield from _entered(child)
