"""Compare trials with a baseline, and decide. Pure: no I/O and no clock."""

from fairgate.gate.aligning import compare
from fairgate.gate.budget import PlannedRuns, Request, planned_runs
from fairgate.gate.recording import instability, to_record, why_not_recordable
from fairgate.gate.verdict import conclude, next_trials

__all__ = [
    "PlannedRuns",
    "Request",
    "compare",
    "conclude",
    "instability",
    "next_trials",
    "planned_runs",
    "to_record",
    "why_not_recordable",
]
