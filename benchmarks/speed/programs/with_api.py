"""The benchmark's work, through fairgate's Python API. Argument: `sync` or `async`."""

import json
import sys
from pathlib import Path

import agent

import fairgate


async def answer(text: str) -> str:
    return agent.answer(text)


rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
suite = fairgate.Suite(
    name="speed",
    agent=answer if sys.argv[1] == "async" else agent.answer,
    cases=[fairgate.Case(row["id"], row["input"], row["expected"]) for row in rows],
    assertions=[fairgate.Contains("asked"), fairgate.Regex(r"order \d+"), fairgate.Equals()],
    concurrency=16,
)
fairgate.save_report(fairgate.run(suite), ".fairgate/report.json")
