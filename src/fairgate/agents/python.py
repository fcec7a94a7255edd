"""A Python agent, run in workers of the project's own interpreter."""

from typing import Any

import anyio
from pydantic import Field

from fairgate.agents.base import Agent, LoadFailure, Slot, register
from fairgate.agents.function import read_call
from fairgate.model.case import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run
from fairgate.model.settings import ImportPath
from fairgate.process.outcome import CallError
from fairgate.process.workers import Pool, Worker
from fairgate.resources import Resources


@register
class PythonAgent(Agent):
    """A function, or an object with `run`, called outside the gate's process."""

    kind = "python"

    python: ImportPath = Field(kw_only=False, description="The agent, as `module:name`.")
    interpreter: str | None = Field(
        default=None, description="The Python to run it in. Default: the nearest `.venv`."
    )
    fork: bool = Field(
        default=True, description="False makes each worker import the agent for itself."
    )

    def open_slot(self, resources: Resources) -> Slot:
        module, _, name = resources.expand(self.python).partition(":")
        pool = Pool.of(
            module,
            resources,
            self.interpreter,
            fork=self.fork,
            timeout=self.start_timeout,
            role="agent",
        )
        return _WorkerSlot(self, pool, name)


class _WorkerSlot(Slot):
    def __init__(self, agent: PythonAgent, pool: Pool, name: str) -> None:
        self._agent = agent
        self._pool = pool
        self._name = name
        self._worker: Worker | None = None

    async def prepare(self) -> None:
        if self._worker and self._worker.alive:
            return
        if dead := self._worker:
            self._worker = None
            await dead.stop()
        try:
            worker = await self._pool.acquire()
            with anyio.fail_after(self._agent.start_timeout):
                await worker.find(self._name)
        except CallError as error:
            raise error.not_its_fault or LoadFailure(error.text) from None
        except TimeoutError:
            waited = f"{self._agent.start_timeout:g} s"
            raise Ungraded(f"loading `{self._name}` took more than {waited}", "timeout") from None
        self._worker = worker

    async def run(self, input: Any, context: Context) -> Run:
        assert self._worker
        call = self._worker.call(self._name, [input], context)
        return await read_call(call, self._agent, context)

    def take_log(self) -> str:
        return self._worker.log.take() if self._worker else ""
