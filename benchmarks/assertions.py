"""CPU time to grade one run, for each common kind and for long trajectories."""

import random
import time
import timeit

import fairgate
from fairgate.assertions.base import Grading
from fairgate.model.case import CaseData, Context
from fairgate.model.run import Run, ToolCall
from fairgate.resources import Resources


def seconds(assertion, run, number):
    context = Context("s", "c", 1, "session", {}, time.time() + 600)
    grading = Grading(CaseData("c", ""), run, context, Resources(), [])

    def grade():
        assert assertion.grade(assertion.value, assertion.select(run), grading).passed

    return min(timeit.repeat(grade, timer=time.process_time, number=number, repeat=3)) / number


def main():
    calls = [ToolCall("lookup", {"id": "A17"}), ToolCall("refund", {"id": "A17", "sum": 20})]
    run = Run('{"id": "A17", "state": "refunded"}', tool_calls=calls, latency_ms=3)
    for assertion in (
        fairgate.Equals(run.output),
        fairgate.Contains("refund"),
        fairgate.Regex(r"A\d+"),
        fairgate.MaxLatency(1),
        fairgate.ToolsCalled(["lookup", "refund"]),
        fairgate.ToolsSucceeded(),
        fairgate.JsonMatch({"id": "A17"}),
        fairgate.JsonSchema({"required": ["id"]}),
        fairgate.Trajectory(["refund", "lookup"], match="any_order"),
    ):
        print(f"{assertion.kind:<40}{seconds(assertion, run, 2000) * 1e6:8.1f} µs")
    for size in (1000, 10_000):
        shuffled = random.Random(0).sample(range(size), size)
        run = Run(tool_calls=[ToolCall("get", {"id": n, "page": 1}) for n in shuffled])
        wanted = [{"name": "get", "arguments": {"id": n, "page": 1}} for n in range(size)]
        for rule in ("exact", "partial"):
            assertion = fairgate.Trajectory(wanted, match="any_order", arguments=rule)
            label = f"trajectory of {size:,} calls, {rule}"
            print(f"{label:<40}{seconds(assertion, run, 1) * 1e3:8.1f} ms")


if __name__ == "__main__":
    main()
