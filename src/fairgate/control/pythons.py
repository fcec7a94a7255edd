"""What a Python imports from, what is installed there, and a new environment on top of it."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fairgate.control.checkout_paths import text_of
from fairgate.model.errors import JobError
from fairgate.resources import Resources

_SCRIPT = Path(__file__).with_name("python_script.py")
_NO_WORKING_DIRECTORY = "import sys; sys.path[:] = filter(None, sys.path)\n"
_SECONDS = 60


@dataclass(frozen=True, slots=True)
class ImportFolders:
    path: list[Path]
    """All of `sys.path`."""
    sites: list[Path]
    """Those whose `.pth` files are read."""
    borrowed: list[Path]
    """Those that a layered environment falls back on. Their `.pth` files are not read."""


@dataclass(frozen=True, slots=True)
class Distribution:
    name: str
    origin: str
    """The folder, archive or repository that it was installed from. Empty for an index."""
    is_editable: bool


def import_folders(python: str, resources: Resources) -> ImportFolders:
    """Raises `JobError`."""
    printed = _run_script(python, resources).rstrip().rpartition("\n")[2]
    try:
        found = json.loads(printed)
        return ImportFolders(**{key: list(map(Path, found[key])) for key in found})
    except (ValueError, TypeError):
        raise JobError(f"`{python}` does not answer as a Python does") from None


def layer(python: str, folder: Path, resources: Resources, *, borrows: bool) -> None:
    """Makes an empty environment. If it `borrows`, it imports what it lacks from that Python."""
    _run_script(python, resources, str(folder), "borrows" if borrows else "alone")


def _run_script(python: str, resources: Resources, *arguments: str) -> str:
    # Starting a Python runs its `.pth` files, which are the project's code.
    user, group = resources.owner or (None, None)
    try:
        return subprocess.run(
            [python, "-B", "-c", _NO_WORKING_DIRECTORY + _SCRIPT.read_text(), *arguments],
            cwd=resources.folder,  # pyenv chooses a version by it.
            env=resources.environment,
            user=user,
            group=group,
            extra_groups=[] if resources.owner else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise JobError(f"`{python}` failed: {resources.quote(said)}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise JobError(f"`{python}` could not be run ({type(error).__name__})") from None


def on_path(resources: Resources) -> list[str]:
    """What `python` and `python3` mean to a command."""
    path = resources.environment.get("PATH", os.defpath)
    return one_each(shutil.which(name, path=path) for name in ("python", "python3"))


def one_each(pythons: Iterable[str | None]) -> list[str]:
    """Those that exist, and of several names for one, the first."""
    found: dict[tuple[str, str], str] = {}
    for python in filter(os.path.isfile, filter(None, pythons)):
        found.setdefault((os.path.dirname(python), os.path.realpath(python)), python)
    return list(found.values())


def distributions(folder: Path) -> Iterator[Distribution]:
    for entry in sorted(folder.glob("*.*-info")) + sorted(folder.glob("*.egg")):
        direct = text_of(entry / "direct_url.json")
        url = re.search(r'"url":\s*"[\w+]*file://([^"]*)"', direct)
        is_editable = bool(re.search(r'"editable":\s*true', direct))
        name = package_name(entry.stem.partition("-")[0])
        yield Distribution(name, unquote(url[1]) if url else "", is_editable)


def editable_files(site: Path) -> list[Path]:
    """The files in which installers point at a source folder."""
    patterns = ("*.pth", "*.egg-link", "*editable*.py")
    found = [file for pattern in patterns for file in sorted(site.glob(pattern))]
    imported = re.findall(
        r"\bimport (\w+)", "\n".join(text_of(file) for file in site.glob("*.pth"))
    )
    found += [site / f"{name}.py" for name in (*imported, "sitecustomize", "usercustomize")]
    return [file for file in dict.fromkeys(found) if "fairgate_borrowed" not in file.name]


def package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
