"""Get an agent ready before its first case: its secrets, its build and its server."""

import signal
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

import anyio

from fairgate.agents.base import Agent
from fairgate.model.errors import Ungraded
from fairgate.process.children import Child, describe_exit, not_runnable
from fairgate.process.commands import last_words
from fairgate.resources import Resources

_SECONDS_TO_STOP = 2.0
_NOT_FOUND = 127


class Launcher:
    """Each build and each server is started once, however many agents name it."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._done: dict[Hashable, Ungraded | None] = {}
        self._servers: dict[str, Child] = {}

    async def launch(self, agent: Agent) -> None:
        """Raises `Ungraded`."""
        for name in agent.secrets:
            self._resources.require(name)
        if agent.build:
            await self._once(("build", str(agent.build)), partial(self._build, agent))
        if agent.serve:
            await self._once(("serve", str(agent.serve)), partial(self._serve, agent))

    def server_trouble(self, agent: Agent) -> str:
        """What to add to a fault of an agent whose server has died."""
        server = self._servers.get(str(agent.serve))
        if not server or not server.exit_code:
            return ""
        said = last_words(server.log.peek(), self._resources)
        return f"\n`serve` {describe_exit(server.exit_code)}{said}"

    async def _once(self, key: Hashable, step: Callable[[], Awaitable[None]]) -> None:
        if key not in self._done:
            try:
                await step()
                self._done[key] = None
            except Ungraded as fault:
                self._done[key] = fault
        if earlier := self._done[key]:
            raise earlier

    def _start(self, command: str | list[str] | None) -> Child:
        if isinstance(command, str):
            # The shell reads `${NAME}` itself, so that no value is ever parsed as a command.
            self._resources.expand(command)
            child = Child(["sh", "-ec", command.replace("$${", "${")], self._resources)
        else:
            child = Child(self._resources.expand(command), self._resources)
        child.keeps_group = True
        return child

    async def _build(self, agent: Agent) -> None:
        child = self._start(agent.build)
        try:
            with anyio.move_on_after(agent.build_timeout):
                await child.wait()
        finally:
            child.signal(signal.SIGKILL)
        if child.exit_code != 0:
            raise self._failure("build", child, f"took more than {agent.build_timeout:g} s")

    async def _serve(self, agent: Agent) -> None:
        from fairgate.net import is_up

        url = self._resources.expand(agent.ready or agent.address())
        if await is_up(url, self._resources):
            # Its answers would be graded as the pull request's.
            raise Ungraded(f"something already answers at {url}, before `serve` ran", "build")
        child = self._servers[str(agent.serve)] = self._start(agent.serve)
        self._resources.shared((_Server, child.pid), partial(_Server, child))
        started = time.monotonic()
        with anyio.move_on_after(agent.start_timeout):
            # An exit code of 0 may be a launcher that has left its server running.
            while not child.exit_code:
                if await is_up(url, self._resources):
                    return
                await anyio.sleep(min(0.5, 0.01 + (time.monotonic() - started) / 10))
        raise self._failure("serve", child, f"gave no answer at {url} in {agent.start_timeout:g} s")

    def _failure(self, step: str, child: Child, otherwise: str) -> Ungraded:
        ending = describe_exit(child.exit_code) if child.exit_code else otherwise
        message = f"`{step}` {ending}{last_words(child.log.peek(), self._resources)}"
        if child.exit_code == _NOT_FOUND:
            return not_runnable(message, self._resources)
        return Ungraded(message, "build")


class _Server:
    def __init__(self, child: Child) -> None:
        self._child = child

    async def aclose(self) -> None:
        self._child.keeps_group = False
        self._child.signal(signal.SIGTERM)
        await self._child.stop(_SECONDS_TO_STOP)
