"""A command that checks what a run really did."""

import json
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from fairgate.assertions.assertion import BARE, Assertion, Grade, Grading, Inherited
from fairgate.faults.parsing import crashed
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.settings import Text
from fairgate.model.values import MISSING, fingerprint
from fairgate.process.children import Command, explain_failure


class Verify(Assertion):
    """A command that gets the case and the run as JSON on stdin. Exit 0 passes, and 1 fails."""

    kind = "verify"

    value: Annotated[list[Text], Field(min_length=1)] = Field(
        default=BARE, kw_only=False, description="The program and its arguments."
    )
    scorer: SkipJsonSchema[str | None] = None
    """A digest of the script that it runs, filled in from the file."""

    def inherit(self, suite: Inherited) -> Self:
        argv: Any = self.value
        # Only the script counts: a later argument may name a file that the agent writes.
        scripts = [] if argv is MISSING else [word for word in argv[:2] if _is_script(word)]
        sources = [text.decode(errors="replace") for p in scripts if (text := suite.read_file(p))]
        return self.replace(scorer=fingerprint(sources)) if sources else self

    def can_regrade(self, expected: Any, run: Run) -> bool:
        return False  # It looks at what the agent left behind, which is not stored.

    async def grade(self, expected: list[str], actual: Any, grading: Grading) -> Grade:
        run = replace(grading.run, output=actual)
        stdin = json.dumps({"case": grading.case.as_json(), "run": run.as_json()}, default=str)
        try:
            argv = _where_the_agent_ran(expected, grading)
            ended = await Command(argv, grading.context, grading.resources).communicate(stdin)
            said = ended.stdout.strip() and grading.quote(ended.stdout.strip(), 1000)
            if ended.code == 0:
                return Grade(True, said or "the command confirmed the run's effect")
            failure = explain_failure(expected[0], ended.code, ended.stderr, grading.resources)
        except Ungraded as fault:
            raise fault.reworded(fault.message, "scorer") from None
        if ended.code != 1 or crashed(ended.stderr):
            raise Ungraded(failure, "scorer")
        return Grade(False, said or failure)


def _where_the_agent_ran(argv: list[str], grading: Grading) -> list[str]:
    """The pull request's script checks what the base's agent did in the base's folder."""
    ours, agent = grading.resources.folder, grading.agent_resources
    if not agent or agent.folder == ours:
        return argv
    head = [str(ours / word) if _is_script(word) else word for word in argv[:2]]
    port = f"FAIRGATE_PORT={agent.environment.get('FAIRGATE_PORT', '')}"
    return ["sh", "-c", 'cd "$0" && exec env "$@"', str(agent.folder), port, *head, *argv[2:]]


def _is_script(word: str) -> bool:
    return word.startswith("./") or word.endswith((".py", ".sh", ".js", ".mjs", ".ts", ".rb"))
