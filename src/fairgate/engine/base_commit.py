"""What a run needs from the base branch: its baseline, and its evals."""

from collections.abc import Sequence
from dataclasses import replace

from fairgate.agents.base import Agent
from fairgate.engine.workspace import Workspace
from fairgate.evals.project import Project
from fairgate.git.globs import matches
from fairgate.git.repository import Repository
from fairgate.manifest import load
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Baseline


class BaseCommit:
    """A base that cannot be reached is told of in `problem` or `warnings`, and stops nothing."""

    def __init__(
        self, workspace: Workspace, repository: Repository | None, *, recording: bool
    ) -> None:
        self._workspace = workspace
        self.repository = repository
        self.store = repository and workspace.store(repository)
        self.branch = workspace.job.base_branch
        self.commit: str | None = None
        self.baseline: Baseline | None = None
        self.problem: str | None = None
        self.warnings: list[str] = []
        if not (repository and self.store and workspace.checkout):
            if self.branch and not workspace.job.remote:
                raise UsageError("--base needs a git repository with a commit")
            if workspace.job.remote:
                self.problem = "The workspace is not a git checkout, so it has no known base."
            return
        self.branch = self.branch or workspace.checkout.default_branch
        try:
            self.commit = workspace.commit if recording else self._fork_point(repository)
        except JobError as error:
            self.problem = str(error)
        if self.commit:
            found = self.store.nearest(self.commit, before=recording)
            self.baseline, self.problem = found.baseline, found.problem
            self.warnings += found.warnings

    def _fork_point(self, repository: Repository) -> str | None:
        job, checkout = self._workspace.job, self._workspace.checkout
        assert checkout
        assert checkout.head
        if job.base_commit:
            return job.base_commit
        if not job.remote:
            self.branch, fork = repository.base(job.base_branch)
            return fork
        parents = checkout.parents(checkout.head)
        if job.head_commit not in (None, checkout.head) and len(parents) > 1:
            # GitHub's test merge. The event's own idea of the base can be stale.
            return parents[0]
        tip = repository.tip(job.base_branch) if job.base_branch else None
        return (repository.merge_base(tip, checkout.head) or tip) if tip else None

    def nothing_changed(self) -> bool:
        """Whether `paths:` is set, and neither they nor the evals differ from the baseline's."""
        paths = self._workspace.project.paths
        if not (paths and self.baseline):
            return False
        try:
            if self._differs(self.baseline.record.commit, paths):
                return False
            # A misspelt glob would otherwise skip every pull request, unnoticed.
            assert self._workspace.checkout
            idle = self._workspace.checkout.unmatched(paths)
            self.warnings += [f"`paths` has `{glob}`, which matches no file." for glob in idle]
            return len(idle) < len(paths)
        except JobError as error:
            self.warnings.append(f"`paths` was not applied. {error}")
            return False

    def evals(self, *, needed: bool) -> Project | None:
        """The base's project, where it has one that may differ from ours."""
        if not (self.repository and self.commit):
            if needed:
                reason = self.problem or "There is no base commit."
                raise JobError(f"The base's evals cannot be read. {reason}")
            return None
        manifest = self._workspace.manifest
        try:
            if not self._differs(self.commit, ()):
                return None
            files = self.repository.files(self.commit)
            try:
                files.read(manifest, 1)
            except OSError:
                return None
            return load(manifest, files)
        except UsageError as error:
            problem = f"they do not load there: {str(error).splitlines()[0]}"
        except JobError as error:
            if needed:
                raise
            problem = str(error)
        self.warnings.append(f"The evals were not compared with the base's: {problem}")
        return None

    def _differs(self, commit: str, paths: Sequence[str]) -> bool:
        assert self.repository
        project, changed = self._workspace.project, self.repository.changed_paths(commit)
        globs = [*project.globs, *paths]
        files = set(project.files)
        # A link hides changes to the file that it points at.
        root = self._workspace.root
        targets = [(root / file).resolve() for file in files]
        files |= {
            each.relative_to(root).as_posix() for each in targets if each.is_relative_to(root)
        }
        folders = tuple(path for path in changed if path.endswith("/"))
        return (
            not changed.isdisjoint(files)
            or any(file.startswith(folders) for file in files)
            or any(matches(path, glob) for glob in globs for path in changed)
        )


def with_agents_of(head: Project, base: Project) -> Project:
    """The base's evals for the pull request's agent, whose settings are part of the change."""
    by_name = {suite.name: suite.agent for suite in head.suites}
    successors = {
        id(each.agent): by_name[each.name] for each in base.suites if each.name in by_name
    }
    only = head.suites[0].agent if len(set(map(id, by_name.values()))) == 1 else None
    made: dict[tuple[int, int], Agent] = {}
    suites = []
    for suite in base.suites:
        old = suite.agent
        new = by_name.get(suite.name) or successors.get(id(old)) or only or old
        # These settings decide outcomes, so they belong to the evals.
        kept = new.replace(
            errors=old.errors,
            tool_error_pattern=old.tool_error_pattern,
            trace=old.trace,
            control=old.control,
        )
        suites.append(replace(suite, agent=made.setdefault((id(old), id(new)), kept)))
    return replace(base, suites=suites)
