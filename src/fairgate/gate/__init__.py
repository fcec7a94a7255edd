"""Compare trials with a baseline, and decide. Pure: no I/O and no clock."""

from fairgate.gate.accepting import to_accept
from fairgate.gate.aligning import is_unchanged
from fairgate.gate.budget import PlannedRuns, RunRequest, planned_runs
from fairgate.gate.matchups import compare
from fairgate.gate.paid import paid_for
from fairgate.gate.recording import to_record, why_not_recordable
from fairgate.gate.stability import instability
from fairgate.gate.verdict import conclude, next_trials

__all__ = [
    "PlannedRuns",
    "RunRequest",
    "compare",
    "conclude",
    "instability",
    "is_unchanged",
    "next_trials",
    "paid_for",
    "planned_runs",
    "to_accept",
    "to_record",
    "why_not_recordable",
]
