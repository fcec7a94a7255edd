"""What replay, the control and the judge add to one case's result."""

from collections.abc import Iterator

from fairgate.render.causes import explain
from fairgate.render.costs import request_part
from fairgate.render.escaping import Markup
from fairgate.render.grouping import CaseView
from fairgate.render.numbers import some


def remarks(view: CaseView, markup: Markup, *, private: bool) -> Iterator[str]:
    case = view.case
    if case.replay == "worse" and not view.side_by_side:
        yield "Every model reply was the recorded one, so the model is not the cause."
    elif case.replay == "unchanged" and case.outcome != "pass":
        yield "It replayed whole, and ended as it was recorded."
    elif differences := view.differences:
        parts = (request_part(markup, d.part, d.name, private=private) for d in differences)
        yield f"It went live because of {', '.join(some(parts, len(differences), 3))}."
    if (fault := view.blamed_fault) and fault.evidence:
        yield f"Next: {markup.prose(explain(fault)[1])}"
    if case.judge_varies:
        yield "The same output both passed and failed: only the judge varies."
