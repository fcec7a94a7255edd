"""What a run needs from the base branch: its baseline, and its evals."""

from collections.abc import Sequence
from dataclasses import replace

from fairgate.agents.agent import Agent
from fairgate.engine.workspace import Workspace
from fairgate.evals.prepared import PreparedSuite
from fairgate.evals.project import Project
from fairgate.git.globs import matches
from fairgate.git.repository import Repository
from fairgate.manifest import load
from fairgate.model.errors import JobError, UsageError
from fairgate.model.record import Baseline, Record
from fairgate.redact import Redactor
from fairgate.storable import keep_call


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
            # A live recording is compared with this commit's own earlier one, to show drift.
            found = self.store.nearest(self.commit, before=recording and not workspace.job.live)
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

    def control_commit(self) -> str | None:
        """The commit to run beside the checkout. On the base branch itself, that is the
        baseline's, since the base commit then holds whatever has changed."""
        if not (self.repository and self.commit):
            return None
        checkout = self.repository.checkout
        if self.commit != checkout.head or checkout.modified:
            return self.commit
        return self.baseline.record.commit if self.baseline else None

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


def counterparts(
    ours: Sequence[PreparedSuite], theirs: Sequence[PreparedSuite]
) -> dict[str, Agent]:
    """For each of our suites, by name, the other commit's agent, where it has one."""
    by_name = {suite.name: suite.agent for suite in theirs}
    by_agent = {id(suite.agent): by_name[suite.name] for suite in ours if suite.name in by_name}
    # Where it still serves a suite of the same name, another agent here is a new one.
    only = theirs[0].agent if not by_agent and len(set(map(id, by_name.values()))) == 1 else None
    made: dict[tuple[int, int], Agent] = {}
    agents = {}
    for suite in ours:
        own = suite.agent
        if other := by_name.get(suite.name) or by_agent.get(id(own)) or only:
            # These settings decide outcomes, so they belong to the evals.
            kept = other.replace(
                errors=own.errors,
                tool_error_pattern=own.tool_error_pattern,
                trace=own.trace,
                control=own.control,
            )
            agents[suite.name] = made.setdefault((id(own), id(other)), kept)
    return agents


def with_agents_of(head: Project, base: Project) -> Project:
    """The base's evals for the pull request's agent, whose settings are part of the change."""
    agents = counterparts(base.suites, head.suites)
    suites = [replace(suite, agent=agents.get(suite.name, suite.agent)) for suite in base.suites]
    return replace(base, suites=suites)


def redact_record(record: Record, redactor: Redactor) -> None:
    """By today's rules, since it may hold what has only now been declared a secret."""
    for suite in record.suites:
        for case in suite.cases:
            case.output = case.output and redactor.text(case.output)
            case.tool_calls = case.tool_calls and [
                keep_call(call, redactor) for call in case.tool_calls
            ]
