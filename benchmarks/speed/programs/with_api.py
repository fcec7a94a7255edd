"""The airline suite, through fairgate's Python API. Argument: `sync` or `async`."""

import json
import sys
from pathlib import Path
from typing import Any

import airline

import fairgate


async def answer(text: str) -> dict[str, Any]:
    return airline.answer(text)


rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
suite = fairgate.Suite(
    name="speed",
    agent=answer if sys.argv[1] == "async" else airline.answer,
    cases=[fairgate.Case(row["id"], row["input"], row["expected"]) for row in rows],
    assertions=[
        fairgate.Trajectory(match="any_order"),
        fairgate.ToolsForbidden(["cancel_reservation"]),
        fairgate.Contains("economy"),
    ],
    concurrency=16,
)
fairgate.save_report(fairgate.run(suite), ".fairgate/report.json")
