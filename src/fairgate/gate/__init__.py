"""Compare results with a baseline, and decide. Pure: no I/O and no clock."""

from fairgate.gate.matchups import compare
from fairgate.gate.recording import to_record, why_not_recordable
from fairgate.gate.spending import PlannedRuns, planned_runs
from fairgate.gate.stability import instability
from fairgate.gate.verdict import Request, conclude, next_trials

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
