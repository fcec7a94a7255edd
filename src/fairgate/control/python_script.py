"""A script for the project's own Python, 3.9 or later. It describes that Python, or layers on it.

With no argument it prints JSON. With `FOLDER BORROWS` it makes a virtual environment there.
"""

import json
import os
import shlex
import site
import sys
import sysconfig

_LAYER = "zz_fairgate_borrowed.pth"
# pip must not see what is borrowed, or it would take the pull request's versions as satisfying.
_LAYER_CODE = (
    "import os, sys; words = getattr(sys, 'orig_argv', None) or getattr(sys, 'argv', []); "
    "pip = {{'pip', 'pip3', '-mpip'}} & set(map(os.path.basename, words[:4])) "
    "or words[:2] == ['-m', 'install']; "
    "sys.fairgate_borrowed = {borrowed!a}; "
    "sys.path.extend([{only_pip!a}] if pip else sys.fairgate_borrowed)\n"
)


def _site_folders() -> "list[str]":
    known = [*site.getsitepackages(), site.getusersitepackages()]
    return [folder for folder in sys.path if folder in known]


def _layer(folder: str, borrows: bool) -> None:
    import importlib.util
    import venv

    venv.create(folder, symlinks=True, system_site_packages=not borrows)
    programs = os.path.join(folder, "bin")
    python = os.path.join(programs, "python")
    commands = {name: [python, "-m", "pip"] for name in ("pip", "pip3")}
    commands[f"pip3.{sys.version_info.minor}"] = commands["pip"]
    if borrows:
        only_pip = os.path.join(folder, "borrowed")
        os.mkdir(only_pip)
        if (pip := importlib.util.find_spec("pip")) and pip.origin:
            os.symlink(os.path.dirname(pip.origin), os.path.join(only_pip, "pip"))
        packages = os.path.join(folder, "lib", os.listdir(os.path.join(folder, "lib"))[0])
        with open(os.path.join(packages, "site-packages", _LAYER), "w") as layer:
            layer.write(_LAYER_CODE.format(borrowed=_site_folders(), only_pip=only_pip))
        commands = {**_borrowed_programs(python), **commands}
    for name, argv in commands.items():
        if not os.path.lexists(file := os.path.join(programs, name)):
            with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o755), "w") as script:
                script.write(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')


def _borrowed_programs(python: str) -> "dict[str, list[str]]":
    """Each script's first line names the old Python, so the new one is put in front."""
    commands = {}
    folder = sysconfig.get_path("scripts")
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.is_file() and os.access(entry, os.R_OK | os.X_OK):
            with open(entry, "rb") as file:
                first, second = file.readline(1000), file.readline(1000)
            if (first.startswith(b"#!") and b"python" in first) or second.startswith(b"'''exec'"):
                commands[entry.name] = [python, entry.path]
            elif sys.prefix != sys.base_prefix:
                commands[entry.name] = [entry.path]
    return commands


if __name__ == "__main__":
    if sys.argv[1:]:
        _layer(sys.argv[1], sys.argv[2] == "borrows")
    else:
        borrowed = getattr(sys, "fairgate_borrowed", [])
        print("\n" + json.dumps({"path": sys.path, "sites": _site_folders(), "borrowed": borrowed}))
