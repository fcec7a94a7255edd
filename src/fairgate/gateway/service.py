"""One agent's gateway, as the runner uses it."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import SplitResult, urlsplit

import anyio

from fairgate.agents.agent import Agent
from fairgate.gateway.attribution import SERVERS, WORKERS, Attribution, Sender
from fairgate.gateway.exchanges import gateway_fault
from fairgate.gateway.observation import Observation
from fairgate.gateway.recorder import Recorder
from fairgate.gateway.server import Server
from fairgate.gateway.upstreams import (
    client_settings,
    find_upstreams,
    placeholder_keys,
    redirections,
)
from fairgate.gateway.volatile import VolatileText
from fairgate.model.case_data import Context
from fairgate.model.errors import Fault
from fairgate.model.run import Usage
from fairgate.net.transport import is_loopback
from fairgate.redact import credentials_in
from fairgate.resources import Resources


class Gateway:
    """It listens from when it is made until it is closed."""

    def __init__(self, agent: Agent, resources: Resources, missing_secret: Fault | None) -> None:
        """Raises `Ungraded`."""
        setting, environment = agent.gateway, resources.environment
        assert setting
        self._upstreams = find_upstreams(setting, resources)
        own = urlsplit(resources.expand((agent.serve and (agent.ready or agent.address())) or ""))
        self.leads_to_own_server = any(_is_same_server(each.url, own) for each in self._upstreams)
        """Such a server is the repository's code, whose changes a replay would hide."""
        self._attribution = Attribution(ends_leftovers=agent.kind == "python")
        try:
            self._server = Server(self._upstreams, self._attribution, resources, missing_secret)
        except OSError as error:
            raise gateway_fault(f"could not start: {error}").as_error() from None
        # Loading the prices takes a third of a second, which the agent's own loading can hide.
        first_price = partial(resources.prices.priced, "any", Usage(1, 1))
        threading.Thread(target=first_price, daemon=True).start()
        listed = [environment.get(name, "").strip() for name in agent.secrets]
        self._secrets = [*credentials_in(environment), *listed]
        self._settings = client_settings(self._upstreams, environment)
        self._settings |= placeholder_keys(self._upstreams, agent.secrets, environment)
        self.resources = replace(resources, environment={**environment, **self._variables(WORKERS)})
        """For the agent's own processes. Builds, scorers and judges do not pass the gateway."""
        self.server_variables = self._variables(SERVERS)
        if self.leads_to_own_server and not agent.address():
            # A model server would take these for its own address, or for its upstream.
            self.server_variables = {}
        self.volatile = VolatileText()
        self._in_process = agent.kind in ("function", "harness")
        self._may_be_anonymous = bool(agent.serve) or self._in_process or sys.platform != "linux"
        self._running = 0
        self._turn_ended = anyio.Event()

    def _variables(self, address: str) -> dict[str, str]:
        return self._settings | redirections(self._upstreams, self._server.url(address))

    @property
    def outage_while_loading(self) -> Fault | None:
        return self._server.outside_trials

    def is_model_key(self, variable: str) -> bool:
        is_known = any(variable in each.keys for each in self._upstreams if each.provider)
        return is_known or variable in self._server.used_as_keys

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Around a trial. Trials run one at a time until requests are known to tell them apart."""
        while self._running and self._one_at_a_time:
            await self._turn_ended.wait()
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._turn_ended.set()
            self._turn_ended = anyio.Event()

    @property
    def _one_at_a_time(self) -> bool:
        tells_apart = self._attribution.tells_apart
        return self._may_be_anonymous if tells_apart is None else not tells_apart

    @contextmanager
    def observe(
        self, recorder: Recorder, input: Any, context: Context, pid: int | None
    ) -> Iterator[Sender]:
        observation = Observation(recorder, self.resources, self._secrets)
        sender = self._attribution.open(observation, pid, context.session, input)
        context.variables = self._variables(sender.token)
        context.headers = {"traceparent": f"00-{sender.token}-{sender.token[-16:]}-01"}
        try:
            with _in_own_environment(self._variables(SERVERS) if self._in_process else {}):
                yield sender
        finally:
            self._attribution.close(sender)
            # Scorers get the same context.
            context.variables = context.headers = {}

    async def aclose(self) -> None:
        await self.resources.aclose()
        await anyio.to_thread.run_sync(self._server.stop)


def _is_same_server(one: SplitResult, other: SplitResult) -> bool:
    return one.port == other.port and all(is_loopback(each.hostname or "") for each in (one, other))


@contextmanager
def _in_own_environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
