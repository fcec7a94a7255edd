"""Read the baselines along the base branch."""

from fairgate.engine.job import Job
from fairgate.engine.workspace import Workspace
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import UsageError
from fairgate.model.record import Record


def read_history(job: Job, limit: int) -> tuple[list[Record], str | None]:
    """The records, newest first, and the branch that they are of."""
    workspace = Workspace.open(job)
    checkout = workspace.checkout
    with workspace.store(Cancellation()) as store:
        if not (store and checkout):
            raise UsageError("there is no history outside a git repository with a commit")
        branch = job.base_branch or checkout.default_branch
        return store.history(checkout.resolve(branch or "HEAD"), limit), branch
