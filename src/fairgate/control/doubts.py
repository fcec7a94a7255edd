"""The ways in which the base's folder might hold the pull request's change.

A doubt too many costs an excuse, and the stored baseline decides. One too few lets a break merge.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fairgate.agents.agent import Agent
from fairgate.control import pythons
from fairgate.control.checkout_paths import CheckoutPaths, links_in, text_of
from fairgate.control.environment import MACHINE_VARIABLES, NODE_MODULES, Environment
from fairgate.git import objects
from fairgate.git.repository import Repository
from fairgate.process.interpreter import find_interpreter
from fairgate.resources import Resources

_PYTHON_DEPENDENCIES = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile(\.lock)?|(uv|poetry|pdm|pixi)\.(lock|toml)"
    r"|pylock[^/]*\.toml|(environment|conda)[^/]*\.ya?ml|\.python-version|[^/]*\.whl)$"
    r"|(^|[/_.-])(req|dep|constraint).*\.(txt|in|pip|lock)$"
)
_REQUIREMENT = re.compile(r"^([\w.-]+(\[.*\])?\s*[=~<>]=\s*\d|-[er] )", re.MULTILINE)
_NODE_DEPENDENCIES = re.compile(
    r"(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-\w+\.yaml|bun\.lockb?"
    r"|\.(npmrc|nvmrc|node-version|yarnrc.*)|[^/]*\.(patch|prisma|tgz))$"
)
_BUILD_SCRIPTS = re.compile(r"(^|/)(\w*[Mm]akefile|[Jj]ustfile|Taskfile.*|noxfile\.py)$|\.(sh|mk)$")
_SETS_VARIABLES = re.compile(r"(^|/)(\.env[^/]*|\.?mise\.toml|\.tool-versions)$")
_SETS_UP_THE_JOB = re.compile(r"^\.github/(workflows|actions)/|(^|/)(docker-)?compose[^/]*\.ya?ml$")
_GENERATED = re.compile(r"(^|/)\.env[^/]*$|[.-]lock(\.\w+)?$|\.egg-info/")
"""Where git does not track one of these, it is the machine's, and no part of the change."""
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "package.json")
_PROJECT_NAME = re.compile(r"""(?:^|[(,{])\s*"?name"?\s*[=:]\s*["']?([@\w./-]+)""", re.MULTILINE)
_INSTALLERS = ("pip", "setuptools", "wheel")
_CREDENTIALS = re.compile("CREDENTIAL|CERT|CA_BUNDLE|_KEY(_|$)")
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl")
_NEVER_BUILT_HERE = re.compile(
    r"^(/usr)?/s?bin/|/(uvx?|node|np[mx]-cli|pnpm|yarn|bun|deno|go)(\.c?js)?$"
)
_PROSE = (".md", ".rst")


class Doubts:
    """Each is a clause that says why. They are looked for after the base's build."""

    def __init__(
        self,
        repository: Repository,
        commit: str,
        paths: CheckoutPaths,
        environment: Environment,
        base: Resources,
    ) -> None:
        self._repository = repository
        self._commit = commit
        self._paths = paths
        self._environment = environment
        self._base = base
        self._temporary = paths.base.parent
        self._lent = [*environment.venvs, *environment.node_modules]

    def about(self, agent: Agent, head_agent: Agent) -> Iterator[str]:
        yield from self._variables()
        yield from self._links(links_in(self._paths.base))
        if not any(commands(agent, key) for key in ("build", "serve", "command", "python")):
            return
        yield from self._commands(agent)
        yield from self._files_that_name_the_checkout()
        changes = self._build_changes(agent, head_agent)
        yield from self._node_modules(changes)
        found = self._pythons(agent)
        for python in found:
            folders = pythons.import_folders(python, self._base)
            yield from self._editable_installs(folders)
            # A Python agent's other interpreters run a tool at the most.
            is_used = python == found[0] or agent.kind != "python" or agent.serve
            yield from self._packages(folders, [*self._python_changes, *changes] * bool(is_used))

    @cached_property
    def _changed(self) -> list[str]:
        untracked = filter(_GENERATED.search, self._repository.checkout.untracked())
        lent = tuple(f"{place}/" for place in self._lent)
        changed = self._repository.changed_paths(self._commit).difference(untracked)
        return sorted(path for path in changed if not path.startswith(lent))

    @cached_property
    def _tracked(self) -> list[str]:
        return list(objects.tree(self._repository.listing(self._commit)))

    @cached_property
    def _project_names(self) -> set[str]:
        """Of the packages that this repository holds, on either side."""
        files = [self._paths.base / path for path in self._tracked]
        files += [self._paths.checkout / path for path in self._changed]
        texts = (text_of(file) for file in files if file.name in _PROJECT_FILES)
        return {found[1] for text in texts if (found := _PROJECT_NAME.search(text))}

    @cached_property
    def _python_changes(self) -> list[str]:
        def lists_requirements(path: str) -> bool:
            texts = (text_of(root / path) for root in (self._paths.checkout, self._paths.base))
            return path.endswith((".txt", ".in")) and any(map(_REQUIREMENT.search, texts))

        return [
            at for at in self._changed if _PYTHON_DEPENDENCIES.search(at) or lists_requirements(at)
        ]

    def _build_changes(self, agent: Agent, head_agent: Agent) -> list[str]:
        """What may have made the pull request's build install something else."""
        if agent.build != head_agent.build:
            return ["build"]
        build = " ".join(commands(agent, "build"))
        changed = self._changed if build else ()
        return [
            at
            for at in changed
            if _BUILD_SCRIPTS.search(at) or os.path.basename(at) in build.split()
        ]

    def _variables(self) -> Iterator[str]:
        variables = self._base.environment
        for path in self._changed:
            sets_up_job = "GITHUB_WORKSPACE" in variables and _SETS_UP_THE_JOB.search(path)
            if sets_up_job or _SETS_VARIABLES.search(path):
                yield f"`{path}` changed, and the base runs in the environment that it sets up"
        for name, value in variables.items():
            is_exempt = name in MACHINE_VARIABLES or _CREDENTIALS.search(name)
            if not is_exempt and any(map(self._is_source, self._paths.found_in(value))):
                yield f"the variable `{name}` leads into the checkout"

    def _is_source(self, place: Path) -> bool:
        """Whether a place in the checkout is outside what the base borrows."""
        return not any(map(place.is_relative_to, self._lent))

    def _links(self, links: Iterable[Path]) -> Iterator[str]:
        for link in links:
            if link in self._environment.links:
                continue
            target = Path(os.path.realpath(link))
            place = self._paths.relative(target)
            is_above = self._paths.checkout.is_relative_to(target)
            if is_above or (place and self._is_source(place)):
                yield f"the link `{self._shown(link)}` leads into the checkout"

    def _shown(self, path: Path) -> Path:
        roots = (self._paths.base, self._paths.checkout)
        return next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path)

    def _words(self, agent: Agent, key: str) -> list[str]:
        """A command's words, with variables and `~` filled in as a shell would."""
        variables, words = self._base.environment, []
        for command in commands(agent, key):
            text = re.sub(r"\$\{?(\w+)\}?", lambda at: variables.get(at[1], ""), command)
            text = re.sub(r"(?<![^\s=:])~(?=/)", lambda _: variables.get("HOME", ""), text)
            words.append(text)
            with suppress(ValueError):
                words += shlex.split(re.sub("[;&|()]", " ", text))
        return list(dict.fromkeys(words))

    def _program(self, word: str) -> Path | None:
        if "/" in word:
            return self._base.folder / word if os.path.isfile(self._base.folder / word) else None
        found = shutil.which(word, path=self._base.environment.get("PATH", os.defpath))
        return Path(found) if found else None

    def _commands(self, agent: Agent) -> Iterator[str]:
        for key in ("build", "serve", "command", "interpreter"):
            for word in self._words(agent, key):
                named = self._paths.found_in(word)
                if ".." in word and (place := self._paths.relative(self._base.folder / word)):
                    named.append(place)
                # A borrowed environment is reached by a link in the base's own folder.
                is_by_link = str(self._paths.base) in word and not any(map(self._is_source, named))
                if named and not is_by_link:
                    yield f"`{key}` names a path in the checkout"
                if key != "build" and (program := self._program(word)):
                    yield from self._outside_program(program, agent)

    def _outside_program(self, program: Path, agent: Agent) -> Iterator[str]:
        real = program.resolve()
        place = self._paths.relative(real)
        if self._is_own(real) or (place and not self._is_source(place)):
            return
        text = text_of(real)
        if place or any(map(self._is_source, self._paths.found_in(text))):
            yield f"the program `{program.name}` leads into the checkout"
        elif program.name in _CONTAINER_TOOLS and agent.control != "trusted":
            yield f"`{program.name}` may run an image that was built from the pull request"
        elif _NEVER_BUILT_HERE.search(str(real)) or _PYTHON.search(real.name + text.split("\n")[0]):
            return  # A Python's environment is inspected by itself.
        elif os.access(real, os.X_OK):
            edits = (self._paths.checkout / path for path in self._changed)
            times = [os.lstat(file).st_mtime_ns for file in edits if os.path.lexists(file)]
            if times and real.stat().st_mtime_ns >= min(times):
                yield f"the program `{program.name}` may have been built from the pull request"

    def _files_that_name_the_checkout(self) -> Iterator[str]:
        for path in self._tracked:
            if not path.endswith(_PROSE) and not path.startswith(".github/"):
                text = text_of(self._paths.base / path)
                if str(self._paths.checkout) in text and self._paths.literal.search(text):
                    yield f"`{path}` names the checkout's path"

    def _node_modules(self, build_changes: list[str]) -> Iterator[str]:
        changes = [*filter(_NODE_DEPENDENCIES.search, self._changed), *build_changes]
        folders = self._base.environment.get("NODE_PATH", "").split(os.pathsep)
        borrowed = [Path(at) for at in folders if at and not at.startswith(str(self._temporary))]
        for place in self._environment.node_modules:
            own, theirs = self._paths.base / place, self._paths.checkout / place
            packages = [*theirs.glob("[!.@]*"), *theirs.glob("@*/*")]
            # It is not borrowed if the base's build installed every one of them for itself.
            installed = (own / package.relative_to(theirs) for package in packages)
            if not all(each.exists() and each not in self._environment.links for each in installed):
                borrowed.append(theirs)
        for folder in borrowed:
            yield from self._links(links_in(folder))
            for name in sorted(self._project_names):
                if any((at / name).exists() for at in (folder, folder / ".pnpm" / NODE_MODULES)):
                    yield f"this repository's `{name}` is installed in `{self._shown(folder)}`"
            for path in changes:
                yield f"`{path}` changed, and the base borrows `{self._shown(folder)}`"

    def _pythons(self, agent: Agent) -> list[str]:
        """Any that the agent may run in, the likeliest first."""
        named = find_interpreter(getattr(agent, "interpreter", None), self._base)
        words = [named, *self._words(agent, "command"), *self._words(agent, "serve")]
        found = []
        for program in filter(None, map(self._program, words)):
            first_line = text_of(program).partition("\n")[0]
            found += [str(program), *re.findall(r"^#!\s*(/\S+)", first_line)]
        found = found[:1] + [at for at in found if _PYTHON.fullmatch(os.path.basename(at))]
        # A borrowed environment's scripts start it by its real path, where it may read otherwise.
        venvs = ((self._paths.base / place).resolve() for place in self._environment.venvs)
        inside = [str(venv / "bin" / "python") for venv in venvs]
        return pythons.one_each([*found, *pythons.on_path(self._base), *inside])

    def _editable_installs(self, folders: pythons.ImportFolders) -> Iterator[str]:
        for site in folders.sites:
            for each in pythons.distributions(site):
                if each.is_editable and self._paths.relative(each.origin):
                    yield f"`{each.name}` is an editable install of the checkout"
            for file in pythons.editable_files(site):
                if any(map(self._is_source, self._paths.found_in(text_of(file)))):
                    yield f"`{file.name}` makes an editable install of the checkout"
        for folder in folders.path:
            if (place := self._paths.relative(folder)) and self._is_source(place):
                yield f"Python imports from `{place}` in the checkout"

    def _packages(self, folders: pythons.ImportFolders, changes: list[str]) -> Iterator[str]:
        sites = [*folders.sites, *folders.borrowed]
        own_sites = [site for site in sites if self._is_own(site)]
        own = {each.name: each for site in own_sites for each in pythons.distributions(site)}
        # A finder of an editable install comes after every folder, so it hides no other copy.
        hidden = {name for name, each in own.items() if not each.is_editable}
        ours = set(map(pythons.package_name, self._project_names))
        for folder in folders.path:
            yield from self._links(links_in(folder, deep=folder in sites))
            is_own = self._is_own(folder)
            installed = list(pythons.distributions(folder))
            for each in installed:
                is_ours = self._paths.relative(each.origin) or (each.name in ours and not is_own)
                if is_ours and not each.is_editable and (is_own or each.name not in hidden):
                    yield f"this repository's `{each.name}` was not installed from the base"
            # Beneath the base's own environment, the image's packages are no one's change.
            if is_own or (own_sites and self._base.in_container and folder in folders.sites):
                continue
            if not ours & hidden:
                yield from self._copies(folder)
            # With no environment of its own, the base also lacks what the change removed.
            visible = {each.name for each in installed}.difference(own, _INSTALLERS)
            for path in changes if visible or (folder in sites and not own) else ():
                yield f"`{path}` changed, and the base borrows `{self._shown(folder)}`"

    def _is_own(self, folder: Path) -> bool:
        return folder.resolve().is_relative_to(self._temporary)

    def _copies(self, folder: Path) -> Iterator[str]:
        """Changed modules that reached a borrowed folder with no installer's record of it."""
        for path in map(Path, self._changed):
            file = self._paths.checkout / path
            for start in range(len(path.parts)) if path.suffix == ".py" and text_of(file) else ():
                if objects.sha256(folder.joinpath(*path.parts[start:])) == objects.sha256(file):
                    yield f"`{self._shown(folder)}` holds a copy of the pull request's `{path}`"


def commands(agent: Agent, key: str) -> list[str]:
    """A setting that is a shell command or an argv, as a list."""
    value = getattr(agent, key, None) or []
    return [value] if isinstance(value, str) else list(value)
