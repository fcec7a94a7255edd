"""Agents and results of frameworks, as functions and run records."""

from __future__ import annotations

from typing import Any


def adapt(target: Any) -> Any:
    return None


def to_record(result: Any) -> Any:
    return result
