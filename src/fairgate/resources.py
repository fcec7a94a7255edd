"""What the agents and assertions of one run share: a folder, an environment and open things."""

import glob
import io
import os
import re
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import anyio

from fairgate.model.errors import UsageError, bad_setting
from fairgate.model.gateway import ReplaySettings
from fairgate.model.patterns import compile_pattern
from fairgate.model.run import Run
from fairgate.model.values import as_text, shorten
from fairgate.prices import Prices
from fairgate.redact import Redactor, credentials_in, keys_in

TOKEN_VARIABLES = ("INPUT_GITHUB-TOKEN", "INPUT_GITHUB_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")
"""Where the gate's own token may be, in the order in which it is looked for."""
_WITHHELD = re.compile(
    r"(GITHUB|GH)_TOKEN|GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)"
    r"|ACTIONS_(RUNTIME|ID_TOKEN_REQUEST|RESULTS|CACHE)_\w+"
    r"|INPUT_(GITHUB.TOKEN|MANIFEST|MODE|KEY|SHARD|REPORTS|RECORD.BRANCHES|EVALS.FROM|COMMENT"
    r"|LIVE)"
)
_ENV_TEMPLATES = (".example", ".sample", ".template", ".dist")
_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


def agent_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment without the gate's credentials, under any name, or its command files."""
    tokens = [token for name in TOKEN_VARIABLES if len(token := environment.get(name, "")) >= 8]
    return {
        name: value
        for name, value in environment.items()
        if not _WITHHELD.fullmatch(name) and not any(token in value for token in tokens)
    }


def side_environment(
    inherited: Mapping[str, str],
    folder: Path,
    root: Path | None = None,
    *,
    secrets: Iterable[str] = (),
    patterns: Iterable[str] = (),
) -> tuple[dict[str, str], Redactor]:
    """The variables that agents, builds and scorers get, and the redactor for what they say.

    `folder` is the manifest's. Each `.env` from there up to `root` fills in what is still unset.
    `secrets` are names of variables, and `patterns` are the manifest's `redact`.
    """
    environment = agent_environment(inherited)
    folders = [folder, *(each for each in folder.parents if root and each.is_relative_to(root))]
    loaded = [each / ".env" for each in folders]
    # An agent may load one of these itself, so their secrets are hidden too.
    others = [file for each in folders for file in sorted(each.glob(".env.*"))]
    others += [folder / name for name in glob.glob("*/.env", root_dir=folder)]
    names, hidden = set(secrets), credentials_in(inherited)
    for file in (*loaded, *others):
        if file.suffix in _ENV_TEMPLATES or not os.path.isfile(file):
            continue
        values = _read_env(file, environment, required=file in loaded)
        hidden += [*credentials_in(values), *keys_in(values.values())]
        hidden += [values[name] for name in names & values.keys()]
        if file in loaded:
            environment |= {name: values[name] for name in values if not environment.get(name)}
    hidden += [environment.get(name, "") for name in names]
    redactor = Redactor(hidden, map(compile_pattern, dict.fromkeys(patterns)))
    return agent_environment({**inherited, **environment}), redactor


def _read_env(file: Path, environment: Mapping[str, str], *, required: bool) -> dict[str, str]:
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    try:
        text = file.read_text("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except PermissionError:
        return {}  # An agent, which runs as this user, cannot read it either.
    except UnicodeError:
        if required:
            raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8") from None
        return {}
    values: dict[str, str] = {}
    # `dotenv_values` would fill in `${NAME}` from the gate's own variables, its token among them.
    known = ChainMap(dict(environment), values)
    for line in parse_stream(io.StringIO(text)):
        if line.key and line.value is not None and "=" not in line.key:
            values[line.key] = "".join(part.resolve(known) for part in parse_variables(line.value))
    return values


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
    prices: Prices = field(default_factory=Prices)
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

    def for_run(self, run: Run) -> Self:
        """The same resources, which also redact the secrets in one run's tool arguments."""
        redactor = self.redactor.also_hiding(call.arguments for call in run.tool_calls)
        if redactor is self.redactor:
            return self
        other = copy(self)  # Unlike `replace`, it shares what is open.
        other.redactor = redactor
        return other

    def require(self, name: str) -> str:
        if value := self.environment.get(name, "").strip():
            return value
        problem = (
            "is never handed to agents or judges: give them a token of their own, by another name"
            if _WITHHELD.fullmatch(name)
            else "is not set, or is empty"
        )
        raise bad_setting(f"{name} {problem}")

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
