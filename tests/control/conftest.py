import json
import os
import subprocess
import sys
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.packages import package
from support.repos import Repo

from fairgate.agents.python import PythonAgent
from fairgate.control import BaseFolder
from fairgate.git.checkout import Checkout
from fairgate.git.remote import Remote
from fairgate.git.repository import Repository
from fairgate.resources import Resources


class Project:
    """A repository whose pull request changes `shop.VALUE` from `base` to `head`."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {
            "PATH": "/usr/bin:/bin:/usr/local/bin",
            "HOME": str(folder / "home"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_FIND_LINKS": str(folder / "wheels"),
            "npm_config_update_notifier": "false",
            "npm_config_offline": "true",
            "npm_config_audit": "false",
        }
        self.origin = Repo.bare(folder / "origin.git")
        self.repo = Repo.create(folder / "my work", origin=self.origin)
        self.path = self.repo.path

    def commits(self, base=None, head=None):
        ignored = {".gitignore": ".venv\nvenv\nnode_modules\n.env\n__pycache__\n"}
        self.base = self.repo.commit(ignored | package("shop", "base") | (base or {}))
        self.repo.commit(package("shop", "head") | (head or {}))
        self.repo.push()

    def venv(self, folder, *, active=False):
        """A real environment. It shares this one's pip, which is slow to install."""
        pip = pytest.importorskip("pip")
        venv.create(folder, symlinks=True)
        [site] = folder.glob("lib/*/site-packages")
        (site / "pip").symlink_to(Path(pip.__file__).parent)
        if active:
            path = f"{folder}/bin:{self.variables['PATH']}"
            self.variables |= {"VIRTUAL_ENV": str(folder), "PATH": path}
        return site

    def wheel(self, name, version):
        source = Repo(self.folder / f"{name}-{version}")
        source.write(package(name, version, version))
        (self.folder / "wheels").mkdir(exist_ok=True)
        build = "import backend; backend.build_wheel('../wheels')"
        subprocess.run([sys.executable, "-c", build], cwd=source.path, check=True)

    def sh(self, command, base=None):
        folder, variables = (base.folder, base.variables) if base else (self.path, self.variables)
        done = subprocess.run(
            ["sh", "-ec", command], cwd=folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def value(self, module="shop", base=None, python="python"):
        return self.sh(f"{python} -c {json.dumps(f'import {module}; {module}.main()')}", base)

    @contextmanager
    def control(self, agent=None, *, checkout=None, remote=None, head_agent=None, **options):
        """The base's folder after its build, with its `variables`, and its doubt as `why`."""
        agent = agent or PythonAgent("shop:main")
        found = Checkout.find(checkout or self.path)
        head = Resources(folder=found.root, root=found.root, environment=self.variables, **options)
        repository = (
            Repository.remote(found, Remote(*remote)) if remote else Repository.local(found)
        )
        with repository, BaseFolder(repository, self.base, head) as base:
            base.variables = base.environment([agent])
            if agent.build:
                self.sh(agent.build, base)
            base.why = base.doubt(agent, head_agent or agent)
            yield base

    def doubt(self, agent=None, **options):
        with self.control(agent, **options) as base:
            return base.why


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())
