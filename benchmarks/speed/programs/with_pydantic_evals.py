"""The benchmark's work, as pydantic-evals does it. Arguments: concurrency, and perhaps a URL."""

import asyncio
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator, EvaluatorContext
from pydantic_evals.reporting import EvaluationReportAdapter

CONCURRENCY, URLS = int(sys.argv[1]), sys.argv[2:]


@dataclass
class Regex(Evaluator):
    pattern: str

    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return bool(re.search(self.pattern, ctx.output))


async def main() -> None:
    # Async, and one client for each slot: the quickest ways that we found to drive it.
    idle = []
    if URLS:
        import httpx

        idle = [httpx.AsyncClient(verify=False) for _ in range(CONCURRENCY)]

    async def task(text: str) -> str:
        if not URLS:
            return agent.answer(text)
        client = idle.pop()
        response = await client.post(URLS[0], json={"input": text})
        idle.append(client)
        return str(response.json()["output"])

    rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
    evaluators = [Contains("asked"), Regex(r"order \d+"), EqualsExpected()]
    dataset = Dataset(name="speed", cases=cases, evaluators=evaluators)
    report = await dataset.evaluate(task, max_concurrency=CONCURRENCY, progress=False)
    Path("result.json").write_bytes(EvaluationReportAdapter.dump_json(report))


asyncio.run(main())
