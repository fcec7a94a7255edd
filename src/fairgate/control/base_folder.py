"""The base commit in a folder of its own, for as long as a control needs it."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from fairgate.agents.agent import Agent
from fairgate.control.checkout_paths import CheckoutPaths
from fairgate.control.doubts import Doubts, commands
from fairgate.control.environment import Environment
from fairgate.git.export import export
from fairgate.git.repository import Repository
from fairgate.model.errors import JobError, Ungraded
from fairgate.process.children import temporary_folder
from fairgate.resources import Resources

_INSTALLS = re.compile(r"\b(pip3?|uv|poetry|pipenv|pdm|p?npm|yarn|bun) (install|sync|ci|i)\b")
_SHARED_INSTALL = re.compile(
    r"(?<![\w.})/])/\S*/(pip|python)[\d.]*\s+(-m\s+pip\s+)?install\b"
    r"|\binstall\b[^;&|\n]*--(python|target|prefix)[ =]/"
)


class BaseFolder:
    """A context manager. The checkout and its `.git` are only read. Raises `JobError`."""

    root: Path
    folder: Path
    """The manifest's."""

    def __init__(self, repository: Repository, commit: str, head: Resources) -> None:
        self._repository = repository
        self._commit = commit
        self._head = replace(head, folder=head.folder.resolve())

    def __enter__(self) -> Self:
        checkout = self._repository.checkout.root
        places = (Path(place).resolve() for place in (tempfile.gettempdir(), "/tmp", "/var/tmp"))
        # Inside the checkout, the base would find its `node_modules`, settings and `.git`.
        outside = next((place for place in places if not place.is_relative_to(checkout)), None)
        with ExitStack() as stack:
            try:
                temporary = stack.enter_context(temporary_folder(outside))
                self.root = temporary / checkout.name
                self._lacking = export(self._repository, self._commit, self.root)
            except OSError as error:
                raise JobError(f"The base's folder could not be made: {error}") from None
            self.folder = self.root / self._head.folder.relative_to(checkout)
            self._paths = CheckoutPaths(checkout, self.root)
            self._remove = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._remove()

    def environment(self, agents: Iterable[Agent]) -> dict[str, str]:
        """The variables for the base's agents. It is called once, before their builds."""
        builds = [build for agent in agents for build in _builds_of(agent)]
        for build in builds:
            if self._paths.found_in(build) or _SHARED_INSTALL.search(build):
                raise JobError(
                    "The base's `build` would change the pull request's files or packages, which "
                    "it names by an absolute path. Use a relative one, or `python -m pip`."
                )
        try:
            environment = Environment(self._paths, self._head)
            environment.add_files(builds=bool(builds))
            if owner := self._head.owner:
                _hand_over(self.root.parent, owner)
            variables = environment.variables(builds)
        except OSError as error:
            raise JobError(f"The base's environment could not be made: {error}") from None
        base = replace(self._head, folder=self.folder, root=self.root, environment=variables)
        self._doubts = Doubts(self._repository, self._commit, self._paths, environment, base)
        return variables

    def doubt(self, agent: Agent, head_agent: Agent) -> str | None:
        """Why the base's agent, once built, might not be the base's. Then it excuses nothing."""
        if self._lacking:
            return f"the base's `{self._lacking[0]}` could not be fetched"
        try:
            return next(self._doubts.about(agent, head_agent), None)
        except (JobError, Ungraded, OSError) as error:
            return f"the base's environment could not be inspected: {error}"


def _builds_of(agent: Agent) -> Iterator[str]:
    """Its `build`, and any other command of its that installs something first."""
    for key in ("build", "serve", "command"):
        command = " ".join(commands(agent, key))
        if command and (key == "build" or _INSTALLS.search(command)):
            yield command


def _hand_over(root: Path, owner: tuple[int, int]) -> None:
    """The root comes last, so that its new owner cannot move anything meanwhile."""
    for folder, inner, files in os.walk(root):
        for name in (*inner, *files):
            os.lchown(os.path.join(folder, name), *owner)
    os.chown(root, *owner)
