"""Find the manifest, its repository and its baselines."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairgate.baseline import Store, default_key, normalise_key, notes_ref
from fairgate.engine.job import Job
from fairgate.evals.project import Project
from fairgate.git.checkout import Checkout
from fairgate.git.repository import Repository
from fairgate.manifest import LocalFiles, load
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import UsageError
from fairgate.process.interpreter import activated
from fairgate.resources import Resources, side_environment

MANIFEST = "fairgate.yml"


@dataclass(frozen=True)
class Workspace:
    job: Job
    root: Path
    checkout: Checkout | None
    manifest: str
    """Its path from the root."""
    project: Project
    key: str

    @classmethod
    def open(cls, job: Job) -> Self:
        path = _find_manifest(job)
        path = path.parent.resolve() / path.name
        checkout = Checkout.find(path.parent)
        here = job.folder.resolve()
        root = checkout.root if checkout else here if path.is_relative_to(here) else path.parent
        manifest = path.relative_to(root).as_posix()
        key = default_key(manifest) if job.key is None else normalise_key(job.key)
        return cls(job, root, checkout, manifest, load(manifest, LocalFiles(root)), key)

    @property
    def commit(self) -> str | None:
        return self.checkout.head if self.checkout else None

    def repository(self, cancellation: Cancellation) -> AbstractContextManager[Repository | None]:
        """None outside git, and before the first commit."""
        if not (self.checkout and self.commit):
            return nullcontext()
        if self.job.remote:
            return Repository.remote(self.checkout, self.job.remote, cancellation)
        return Repository.local(self.checkout, cancellation)

    def store(self, repository: Repository) -> Store:
        return Store(repository, notes_ref(self.key, self.project.baseline_ref))

    def resources(self, project: Project) -> Resources:
        """`project` is the one that runs, which may be the base's."""
        job, folder = self.job, (self.root / self.manifest).parent
        both = (self.project, project)
        environment, redactor = side_environment(
            job.environment,
            folder,
            self.root,
            secrets=[
                name for each in both for suite in each.suites for name in suite.agent.secrets
            ],
            patterns=[pattern for each in both for pattern in each.redact],
        )
        environment = activated(environment) if job.in_container else environment
        return Resources(folder, self.root, environment, redactor, job.owner, job.in_container)


def repository_root(folder: Path) -> Path:
    """Outside git, the folder itself."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def _find_manifest(job: Job) -> Path:
    given = job.folder / job.manifest if job.manifest else None
    if given and not given.is_dir():
        if os.path.lexists(given):
            return given
        raise UsageError(f"the manifest {job.manifest} does not exist")
    folders = [given] if given else [repository_root(job.folder), job.folder]
    for folder in folders:
        if os.path.lexists(folder / MANIFEST):
            return folder / MANIFEST
    if (other := folders[0] / "fairgate.yaml").exists():
        advice = f"rename {other.name}, or give its path"
    elif job.remote:
        advice = "check the repository out before this step, or set the input `manifest`"
    else:
        advice = "give the manifest's path, or write one with `fairgate init`"
    raise UsageError(f"there is no {MANIFEST} in {folders[0]}: {advice}")
