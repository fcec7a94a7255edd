"""What the agents and assertions of one run share: a folder, an environment and open things."""

import os
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import anyio

from fairgate.model.errors import Ungraded
from fairgate.model.gateway import ReplaySettings
from fairgate.model.values import as_text, shorten
from fairgate.redact import Redactor, credentials_in

_GATE_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "INPUT_GITHUB-TOKEN", "INPUT_GITHUB_TOKEN")
_WITHHELD = re.compile(
    r"(GITHUB|GH)_TOKEN|GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)"
    r"|ACTIONS_(RUNTIME|ID_TOKEN_REQUEST|RESULTS|CACHE)_\w+"
    r"|INPUT_(GITHUB.TOKEN|MANIFEST|MODE|KEY|SHARD|REPORTS|RECORD.BRANCHES|EVALS.FROM|COMMENT"
    r"|LIVE)"
)
_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


def agent_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment without the gate's credentials, under any name, or its command files."""
    tokens = [token for name in _GATE_TOKENS if len(token := environment.get(name, "")) >= 8]
    return {
        name: value
        for name, value in environment.items()
        if not _WITHHELD.fullmatch(name) and not any(token in value for token in tokens)
    }


class Closeable(Protocol):
    async def aclose(self) -> None: ...


C = TypeVar("C", bound=Closeable)


@dataclass
class Resources:
    folder: Path = field(default_factory=Path.cwd)
    """The working directory and import path of agents and scorers."""
    root: Path | None = None
    """The repository's root, where the search for a `.venv` ends."""
    environment: Mapping[str, str] = field(default_factory=lambda: agent_environment(os.environ))
    redactor: Redactor = field(default_factory=lambda: Redactor(credentials_in(os.environ)))
    owner: tuple[int, int] | None = None
    """The user and group that children run as, where that is not the gate's own."""
    in_container: bool = False
    """Whether this is the Action's container, which lacks the runner's tools and `localhost`."""
    replay: ReplaySettings | None = field(default_factory=ReplaySettings.model_construct)
    """None where the gateway only observes."""
    _open: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _close_first: list[Closeable] = field(default_factory=list, init=False, repr=False)
    _close_last: list[Closeable] = field(default_factory=list, init=False, repr=False)

    def shared(self, key: Hashable, create: Callable[[], C], *, closes_last: bool = False) -> C:
        """The run's one client or pool for `key`, closed when the run ends."""
        if key not in self._open:
            self._open[key] = create()
            (self._close_last if closes_last else self._close_first).append(self._open[key])
        shared: C = self._open[key]
        return shared

    def require(self, name: str) -> str:
        if value := self.environment.get(name, "").strip():
            return value
        problem = (
            "is never handed to agents or judges: give them a token of their own, by another name"
            if _WITHHELD.fullmatch(name)
            else "is not set, or is empty"
        )
        raise Ungraded(f"{name} {problem}", "secret", lasting=True)

    def expand(self, value: Any) -> Any:
        """Fill in each `${NAME}` in a setting. `$${NAME}` stands for that text itself."""
        if isinstance(value, str):
            return _REFERENCE.sub(lambda at: at[0][1:] if at[1] else self.require(at[2]), value)
        if isinstance(value, Mapping):
            return {key: self.expand(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.expand(item) for item in value]
        return value

    def quote(self, value: Any, limit: int = 200) -> str:
        """A value for a message. Redacting comes first, since half a secret is not recognised."""
        return shorten(self.redactor.text(as_text(value)), limit)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            for stage in (self._close_first, self._close_last):
                async with anyio.create_task_group() as closing:
                    while stage:
                        closing.start_soon(stage.pop().aclose)
        self._open.clear()
