"""The airline suite on a model, as pydantic-evals runs it."""

import json
from dataclasses import dataclass
from pathlib import Path

import airline
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext


@dataclass
class Checks(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> dict[str, bool]:
        messages = ctx.output["messages"]
        made = [call["function"] for each in messages for call in each.get("tool_calls", ())]
        calls = [{"name": f["name"], "arguments": json.loads(f["arguments"])} for f in made]
        return {
            "trajectory": calls == ctx.expected_output,
            "tools_forbidden": all(call["name"] != "cancel_reservation" for call in calls),
            "contains": "economy" in messages[-1]["content"],
        }


rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
dataset = Dataset(name="speed", cases=cases, evaluators=[Checks()])
report = dataset.evaluate_sync(airline.through_model, max_concurrency=16, progress=False)
assert not report.failures
assert report.averages().assertions == 1
