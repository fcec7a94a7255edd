"""The benchmark's work, as inspect-ai does it. Arguments: concurrency, and perhaps a URL."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

import agent
import httpx
import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

CONCURRENCY, URLS = int(sys.argv[1]), sys.argv[2:]
IDLE = [httpx.AsyncClient(verify=False) for _ in range(CONCURRENCY if URLS else 0)]


@solver
def ask() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if URLS:
            client = IDLE.pop()
            response = await client.post(URLS[0], json={"input": state.input_text})
            IDLE.append(client)
        text = response.json()["output"] if URLS else agent.answer(state.input_text)
        state.output.completion = text
        return state

    return solve


@scorer(metrics=[accuracy()])
def check(holds: Callable[[str, str], object]) -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=bool(holds(state.output.completion, target.text)))

    return score


task = inspect_ai.Task(
    dataset=json_dataset("cases.jsonl", FieldSpec(target="expected")),
    solver=ask(),
    scorer=[
        check(lambda output, _: "asked" in output),
        check(lambda output, _: re.search(r"order \d+", output)),
        check(lambda output, expected: output == expected),
    ],
)
[log] = inspect_ai.eval(task, model=None, max_samples=CONCURRENCY, display="none")
passed = [s.id for s in log.samples if all(score.value for score in s.scores.values())]
Path("result.json").write_text(json.dumps(passed))
