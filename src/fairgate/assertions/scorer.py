"""The user's own scoring function."""

from dataclasses import replace
from typing import Any, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from fairgate.assertions.assertion import BARE, Grade, Grading, Inherited, Scored
from fairgate.assertions.sources import source_digest
from fairgate.model.errors import Ungraded
from fairgate.model.settings import Function, ImportPath
from fairgate.model.values import MISSING
from fairgate.process import functions
from fairgate.resources import Resources
from fairgate.worker.plain_data import jsonable


class Scorer(Scored):
    """A `function(case, run)` that returns a bool, a score, or `{"score", "pass", "feedback"}`."""

    kind = "python"
    takes_value = False

    value: ImportPath | Function = Field(
        default=BARE, kw_only=False, description="The function, as `module:name`."
    )
    interpreter: str | None = Field(
        default=None, description="The Python to run it in. Default: the agent's."
    )
    scorer: SkipJsonSchema[str | None] = None
    """A digest of the function's source, filled in from the file."""

    def inherit(self, suite: Inherited) -> Self:
        target: object = self.value
        if target is MISSING:
            raise ValueError("needs a function, as `python: module:name`")
        digest = source_digest(target, suite) if isinstance(target, str) else None
        interpreter = self.interpreter or suite.interpreter
        return super().inherit(suite).replace(interpreter=interpreter, scorer=digest)

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name != "interpreter"}

    async def warm_up(self, resources: Resources) -> None:
        await functions.preload(self.value, resources, self.interpreter)

    async def grade(self, expected: Any, actual: Any, grading: Grading) -> Grade:
        case = grading.case
        if case.expected is MISSING:
            case = replace(case, expected=None)
        arguments = [case, replace(grading.run, output=actual)]
        try:
            answer = await functions.call(
                self.value,
                arguments,
                grading.context,
                grading.resources,
                interpreter=self.interpreter,
            )
        except functions.CallError as error:
            if error.assertion is not None:
                return Grade(False, error.assertion)
            # A service that the scorer calls may be down, which no commit is to blame for.
            fault = error.not_its_fault or Ungraded("")
            raise fault.reworded(f"the scorer raised {error.text}", "scorer") from None
        except Ungraded as fault:
            raise fault.reworded(fault.message, "scorer") from None
        try:
            return read_score(answer, self.pass_mark)
        except ValueError as error:
            raise Ungraded(f"the scorer returned {grading.quote(answer)}: {error}") from None


def read_score(answer: Any, threshold: float) -> Grade:
    """Raises `ValueError` for a malformed answer, and `Ungraded` for one that says it is."""
    if isinstance(answer, Ungraded):
        raise answer
    # As if it came from a worker: NumPy's values become plain ones, and a model its fields.
    if not isinstance(answer, int | float):
        answer = jsonable(answer)
    if not isinstance(answer, dict):
        answer = {"pass" if isinstance(answer, bool) else "score": answer}
    passed, score, feedback = (answer.get(key) for key in ("pass", "score", "feedback"))
    if reason := answer.get("ungraded"):
        said = reason if isinstance(reason, str) else feedback
        raise Ungraded(str(said or "the scorer declared this run ungraded"))
    if unknown := answer.keys() - {"pass", "score", "feedback", "detail", "ungraded"}:
        raise ValueError(f"`{min(unknown)}` is not `score`, `pass` or `feedback`")
    if not isinstance(passed, bool | None) or not isinstance(feedback, str | None):
        raise ValueError("`pass` should be true or false, and `feedback` should be text")
    if score is None and passed is not None:
        verdict = "the scorer passed it" if passed else "the scorer failed it"
        return Grade(passed, feedback or verdict, detail=answer.get("detail"))
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise ValueError("a score should be a number from 0 to 1")
    score = float(score)
    if score < threshold:
        shortfall = f"scored {score:g}, under the threshold of {threshold:g}"
        feedback = f"{feedback} ({shortfall})" if feedback else shortfall
    verdict = "the scorer failed it" if passed is False else f"scored {score:g}"
    passes = score >= threshold and passed is not False
    return Grade(passes, feedback or verdict, score, answer.get("detail"))
