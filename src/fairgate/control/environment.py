"""Give the base what git does not hold: `.env`, Python environments and `node_modules`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairgate.control import pythons
from fairgate.control.checkout_paths import CheckoutPaths, text_of
from fairgate.model.errors import JobError
from fairgate.process.interpreter import find_interpreter
from fairgate.resources import Resources, side_environment

NODE_MODULES = "node_modules"
MACHINE_VARIABLES = ("HOME", "TMPDIR")
"""They are the same for both sides, even where they lie in the checkout."""
_DOTENV_VALUE = re.compile(r"""(?<=[="'])/[^"'\r\n]*""")
# Where each tool installs outside the project, as a place in a folder of the base's own.
_INSTALL_FOLDERS = {
    "CARGO_INSTALL_ROOT": ".",
    "GOBIN": "bin",
    "npm_config_prefix": ".",
    "PIPX_BIN_DIR": "bin",
    "PIPX_HOME": "pipx",
    "POETRY_VIRTUALENVS_PATH": "poetry",
    "UV_TOOL_BIN_DIR": "bin",
    "UV_TOOL_DIR": "uv",
    "WORKON_HOME": "pipenv",
}
_SHELL_VARIABLES = ("_", "OLDPWD")


class Environment:
    """The base's folder must be alone in its parent, where what has no place in it is put."""

    def __init__(self, paths: CheckoutPaths, head: Resources) -> None:
        self._paths = paths
        self._head = head
        self._folders = list(_folders_of(paths.base))
        self._pythons = pythons.one_each([find_interpreter(None, head), *pythons.on_path(head)])
        self.venvs = self._find_venvs()
        """The checkout's Python environments that git does not hold, from its root."""
        self.node_modules = self._only_in_checkout(NODE_MODULES)
        self._inherited = head.environment
        self.links: set[Path] = set()
        """Those that were made here, and lead into the checkout on purpose."""

    def add_files(self, *, builds: bool) -> None:
        """Comes while the folder is still the gate's own."""
        checkout, base = self._paths.checkout, self._paths.base
        folder = self._head.folder.relative_to(checkout)
        is_tracked = any((base / at / ".env").exists() for at in (folder, *folder.parents))
        for place in self._only_in_checkout(".env"):
            self._copy_dotenv(checkout / place, base / place)
        if is_tracked:
            self._reload_dotenv(base / folder)
        for place in [] if builds else self.venvs:
            self._link(base / place, checkout / place)
        for place in reversed(self.node_modules):
            is_ours = self._head.folder.is_relative_to(checkout / place.parent)
            if not builds:
                self._link_packages(base / place, checkout / place)
            elif is_ours and (base / place).with_name("package.json").exists():
                # Node looks in the folders above too, and a package manager leaves those alone.
                self._link_packages(base.parent / NODE_MODULES, checkout / place)

    def _copy_dotenv(self, original: Path, copy: Path) -> None:
        """It is not linked, since a build may write to it."""
        owner = self._head.owner
        # Root must not copy what the agent cannot read.
        if original.is_file() and (not owner or original.stat().st_uid == owner[0]):
            moved = _DOTENV_VALUE.sub(lambda value: self._paths.moved(value[0]), text_of(original))
            copy.write_bytes(os.fsencode(moved))

    def variables(self, builds: Sequence[str]) -> dict[str, str]:
        """Also makes the environments that these build commands install into."""
        own = self._make_pythons() if builds else {}  # First, so that paths can be moved to them.
        variables = {
            name: value if name in MACHINE_VARIABLES else self._paths.moved(value)
            for name, value in self._inherited.items()
            if name not in _SHELL_VARIABLES
        }
        if sources := [str(self._paths.base / place) for place in self._installed_sources()]:
            # Ahead of an install of the checkout, so that the base can at least be shown to work.
            _extend(variables, "PYTHONPATH", sources, first=False)
        if not builds:
            # Else `uv run` would install the base into the environment that it borrows.
            borrows = self.venvs or "UV_PROJECT_ENVIRONMENT" in variables
            return variables | ({"UV_NO_SYNC": "1"} if borrows else {})
        self._point_at(own, variables, builds)
        return variables

    def _reload_dotenv(self, folder: Path) -> None:
        """Takes the values of the pull request's `.env` files out, and puts the base's in."""
        theirs, _ = side_environment({}, self._head.folder, self._paths.checkout)
        rest = {name: value for name, value in self._inherited.items() if theirs.get(name) != value}
        self._inherited, _ = side_environment(rest, folder, self._paths.base)

    def _point_at(
        self, own: dict[Path, Path], variables: dict[str, str], builds: Sequence[str]
    ) -> None:
        """Turns fairgate and the installers to the base's own environments."""
        tools = self._paths.base.parent / "tools"
        variables.pop("NPM_CONFIG_PREFIX", None)
        variables |= {name: str(tools / place) for name, place in _INSTALL_FOLDERS.items()}
        if self._head.in_container:  # Elsewhere, pip refuses `--user` in these environments.
            variables["PYTHONUSERBASE"] = str(tools)
        if default := own.get(_prefix(self._outside_python())):
            variables["FAIRGATE_PYTHON"] = str(default / "bin" / "python")
        for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX", "UV_PYTHON"):
            if os.path.isabs(value := self._head.environment.get(name, "")):
                prefix = _prefix(value) if os.path.isfile(value) else Path(value).resolve()
                if name != "UV_PYTHON" or prefix in own:
                    variables[name] = str(own.get(prefix, self._paths.base.parent / name.lower()))
        first = [own[_prefix(at)] for at in pythons.on_path(self._head) if _prefix(at) in own]
        _extend(variables, "PATH", [str(folder / "bin") for folder in (*first, tools)], first=True)
        if first and ("UV_SYSTEM_PYTHON" in variables or any("--system" in at for at in builds)):
            variables["UV_PYTHON"] = str(first[0] / "bin" / "python")
        variables["UV_VENV_CLEAR"] = "1"  # Else `uv venv` refuses the one that is there.

    def _outside_python(self) -> str:
        """The one that runs an agent that has no `.venv`."""
        nowhere = self._paths.base.parent
        return find_interpreter(None, replace(self._head, folder=nowhere, root=nowhere))

    def _make_pythons(self) -> dict[Path, Path]:
        """A new environment for each of the pull request's, by that one's folder."""
        head = self._head
        own: dict[Path, Path] = {}
        inside = [str(self._paths.checkout / place / "bin" / "python") for place in self.venvs]
        active = os.path.join(head.environment.get("VIRTUAL_ENV", os.devnull), "bin", "python")
        # Those inside come last, since the container picks the one that was filled last.
        outside = [self._outside_python(), active, *pythons.on_path(head)]
        for python in pythons.one_each([*outside, *inside]):
            if (prefix := _prefix(python)) in own:
                continue
            place = self._paths.relative(Path(python).parent.parent)
            beside = self._paths.base.parent / f"python-{len(own)}"
            folder = self._paths.base / place if place in self.venvs and place else beside
            # The container's own starts empty, so all that is in it is the pull request's.
            borrows = not head.in_container or folder != beside
            try:
                pythons.layer(python, folder, head, borrows=borrows)
                own[prefix] = folder
            except JobError as error:
                # Any other may be a Python 2, or the runner's, which the container cannot start.
                if python == outside[0]:
                    raise JobError(f"The base has no Python of its own: {error}") from None
        return own

    def _installed_sources(self) -> list[Path]:
        """The checkout's folders that the pull request's Python imports from by an install."""
        paths, places = self._paths, []
        for python in self._pythons:
            with suppress(JobError):
                folders = pythons.import_folders(python, self._head)
                for site in folders.sites:
                    for file in pythons.editable_files(site):
                        named = paths.found_in(text_of(file))
                        places += [at.parent for at in named] if file.suffix == ".py" else named
                    origins = (paths.relative(each.origin) for each in pythons.distributions(site))
                    places += [origin / "src" for origin in origins if origin]
        found = (place for place in dict.fromkeys(places) if place in self._folders)
        return [place for place in found if not (paths.base / place / "__init__.py").exists()]

    def _find_venvs(self) -> list[Path]:
        checkout = self._paths.checkout
        named = (self._paths.relative(Path(python).parent.parent) for python in self._pythons)
        listed = (at / each.name for at in self._folders for each in (checkout / at).glob("*/"))
        return [
            place
            for place in dict.fromkeys([*listed, *filter(None, named)])
            if not os.path.lexists(self._paths.base / place)
            and any((checkout / place / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        ]

    def _only_in_checkout(self, name: str) -> list[Path]:
        places = (folder / name for folder in self._folders)
        checkout, base = self._paths.checkout, self._paths.base
        return [at for at in places if (checkout / at).exists() and not os.path.lexists(base / at)]

    def _link_packages(self, folder: Path, original: Path) -> None:
        """One link for each, so that a workspace's own packages can be the base's."""
        for entry in original.iterdir() if original.is_dir() else ():
            if re.match(r"@|\.bin$", entry.name) and not entry.is_symlink():
                self._link_packages(folder / entry.name, entry)
            elif not (entry.name.startswith(".") or os.path.lexists(folder / entry.name)):
                place = self._paths.relative(entry.resolve())
                if place and NODE_MODULES not in place.parts:
                    self._link(folder / entry.name, self._paths.base / place)
                else:
                    self._link(folder / entry.name, entry)

    def _link(self, link: Path, target: Path) -> None:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
        self.links.add(link)


def _folders_of(root: Path) -> Iterator[Path]:
    """From the root, parents first."""
    for folder, inner, _ in os.walk(root):
        inner[:] = [name for name in inner if name != ".git"]
        yield Path(folder).relative_to(root)


def _prefix(python: str) -> Path:
    return Path(python).parent.resolve().parent


def _extend(variables: dict[str, str], name: str, entries: list[str], *, first: bool) -> None:
    present = [variables[name]] if variables.get(name) else []
    if entries:
        variables[name] = os.pathsep.join(entries + present if first else present + entries)
