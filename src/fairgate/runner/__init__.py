"""Deadlines, concurrency and trials."""

from fairgate.runner.schedule import Runner
from fairgate.runner.sheet import Entry, Work, blank_results, not_run, plan

__all__ = ["Entry", "Runner", "Work", "blank_results", "not_run", "plan"]
