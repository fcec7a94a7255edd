"""Find the project's own Python."""

import os
import sys
from pathlib import Path

from fairgate.resources import Resources


def find_interpreter(named: str | None, resources: Resources) -> str:
    if named:
        return str(resources.expand(named))
    folder = resources.folder
    for place in (folder, *folder.parents):
        if not place.is_relative_to(resources.root or folder):
            break
        python = place / ".venv" / "bin" / "python"
        if python.exists() and (not resources.in_container or _made_here(place / ".venv")):
            return str(python)
    if chosen := resources.environment.get("FAIRGATE_PYTHON"):
        return chosen
    active = Path(resources.environment.get("VIRTUAL_ENV", os.devnull)) / "bin" / "python"
    return str(active) if active.exists() else sys.executable


def _made_here(venv: Path) -> bool:
    """One made on the runner shows through the mount, but is for another Python."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    return (venv / "bin" / "python").samefile(sys.executable) and (venv / "lib" / version).is_dir()
