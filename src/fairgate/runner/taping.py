"""One trial's tape: the one that it is offered, and the one that it leaves."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any

from fairgate.model.results import Trial
from fairgate.model.run import Difference, Replay, Run
from fairgate.runner.side import Side
from fairgate.runner.work import TrackedCase
from fairgate.storable import keep

if TYPE_CHECKING:
    from fairgate.gateway.recorder import Recorder

_ID_DIGITS = 32
_EXCERPT_CHARACTERS = 4000


class Taping:
    """A `TrialTape`. It reads and loads nothing until a model is asked."""

    def __init__(self, side: Side, case: TrackedCase, replays: bool) -> None:
        """Judges and simulated users are taped whether or not the agent is."""
        self._side = side
        self._settings = side.resources.replay
        self._offered = case.tape if replays and self._settings else None
        self._tapes_agent = bool(self._settings) and side.tapes(side.agent_of(case.suite))
        self._is_quotable = case.suite.rules.details != "none"
        self._recorder: Recorder | None = None

    @property
    def recorder(self) -> "Recorder":
        if not self._recorder:
            from fairgate.gateway.recorder import Recorder

            content = self._offered.read() if self._offered else None
            if self._offered and content is None:
                self._side.note("A tape is missing or corrupt, so its case ran live.")
            ignore = self._settings.ignore if self._settings else ()
            self._recorder = Recorder(content, ignore, self._side.started, self._tapes_agent)
        return self._recorder

    async def exchange(
        self,
        url: str,
        headers: Mapping[str, str],
        body: Any,
        send: Callable[[], Awaitable[bytes]],
        *,
        by_agent: bool,
    ) -> tuple[bytes, bool]:
        if not (self._tapes_agent if by_agent else self._settings):
            return await send(), False
        from fairgate.gateway.requests import ModelRequest
        from fairgate.gateway.tapes import RecordedReply

        recorder, request = self.recorder, ModelRequest("POST", url, list(headers.items()), body)
        if recorded := recorder.replay(request, by_agent=by_agent):
            return recorded.body, True
        reply = await send()
        recorder.record(recorder.normal(request), RecordedReply(200, "", reply), by_agent=by_agent)
        return reply, False

    def add_to(self, run: Run, volatile: Sequence[Difference] = ()) -> Run:
        """`volatile` is the text in which it differed from another run of the same commit."""
        recorder, redactor = self._recorder, self._side.resources.redactor
        if not (self._offered and recorder and recorder.agent_was_compared):
            for each in volatile if self._is_quotable else ():
                self._side.note(_advice(each), about=(each.part, each.name))
            return run
        quoted = {(each.part, each.name): each for each in volatile}
        differences = [
            quoted.get((each.part, each.name), each) for each in recorder.differences or ()
        ]
        redacted = [
            Difference(
                each.part,
                *(keep(text, redactor, _EXCERPT_CHARACTERS) for text in astuple(each)[1:]),
            )
            for each in differences
        ]
        replay = Replay(not differences, self._offered.outcome, redacted, self._offered.id)
        return replace(run, replay=replay)

    def finish(self, trial: Trial) -> tuple[Trial, bytes | None]:
        """The trial with its tape's id, and that tape."""
        if not (recorder := self._recorder):
            return trial, None
        # Replaying an unfinished run, or a judge's invalid reply, would only repeat the fault.
        is_broken = trial.run.fault or trial.run.outage or trial.cause == "judge"
        content = recorder.finish(keep_new=not is_broken)
        if recorder.problem:
            self._side.note(recorder.problem)
        if content is None:
            return trial, None
        return replace(trial, tape=hashlib.sha256(content).hexdigest()[:_ID_DIGITS]), content


def _advice(volatile: Difference) -> str:
    quoted = (volatile.ignore or "").replace("'", "''")
    return (
        f"Two runs of this commit sent `{volatile.before}` and `{volatile.after}`, so they cannot "
        "be replayed. If that means nothing, add this to the manifest: "
        f"`replay: {{ignore: ['{quoted}']}}`"
    )
