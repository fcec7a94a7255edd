"""Find the project's own Python."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from fairgate.resources import Resources


def find_interpreter(named: str | None, resources: Resources) -> str:
    if named:
        return str(resources.expand(named))
    nearest = _nearest_venv(resources)
    default = resources.environment.get("FAIRGATE_PYTHON")
    if nearest and default and resources.in_container:
        # A build may fill either, and the runner's own `.venv` shows through the mount.
        return str(max(Path(default), nearest, key=_last_install))
    if nearest or default:
        return str(nearest or default)
    active = Path(resources.environment.get("VIRTUAL_ENV", os.devnull)) / "bin" / "python"
    return str(active) if active.exists() else sys.executable


def activated(environment: Mapping[str, str]) -> dict[str, str]:
    """Point `python`, pip and uv at the environment that the container keeps for agents.

    The image cannot set these: the gate, which is root, would find programs that a build wrote.
    """
    python = environment.get("FAIRGATE_PYTHON")
    if not python:
        return dict(environment)
    programs = Path(python).parent
    return {
        **environment,
        "PATH": f"{programs}{os.pathsep}{environment.get('PATH', os.defpath)}",
        "VIRTUAL_ENV": str(programs.parent),
        "UV_PROJECT_ENVIRONMENT": str(programs.parent),
    }


def _nearest_venv(resources: Resources) -> Path | None:
    folder = resources.folder
    inside = (at for at in (folder, *folder.parents) if at.is_relative_to(resources.root or folder))
    pythons = (place / ".venv" / "bin" / "python" for place in inside)
    return next((python for python in pythons if python.exists()), None)


def _last_install(python: Path) -> int:
    folders = python.parent.parent.glob("lib/python*/site-packages")
    return max((folder.stat().st_mtime_ns for folder in folders), default=0)
