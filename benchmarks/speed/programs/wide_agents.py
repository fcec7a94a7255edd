"""Agents at the extremes. SIZE sets how much they say."""

import os
import random
import time

import agent
import airline

SIZE, BROKEN = int(os.environ.get("SIZE", 0)), bool(airline.CHANGE)


def one_slow(text: str) -> str:
    time.sleep(SIZE * 0.05 / 16 if text == "order 0" else 0.05)
    return agent.answer(text)


def long_output(text: str) -> str:
    sentences = [f"This is sentence {number} of the answer." for number in range(SIZE // 36)]
    sentences[len(sentences) // 100] = "No news." if BROKEN else f"You asked about {text}."
    return " ".join(sentences)


def long_trace(text: str) -> dict[str, object]:
    order = random.Random(text).sample(range(BROKEN, SIZE + BROKEN), SIZE)
    calls = [{"name": "get", "arguments": {"id": n, "page": 1}, "result": "ok"} for n in order]
    return {"output": text, "tool_calls": calls}


def large_run(text: str) -> dict[str, object]:
    """20 KB of output and 30 calls, which differ from run to run."""
    output = f"{agent.answer(text)} {random.randbytes(6700).hex(' ', 1)}"
    calls = [
        {"name": "get", "arguments": {"id": n, "order": text}, "result": f"Found {n} of {text}."}
        for n in range(30)
    ]
    return {"output": output, "tool_calls": calls}
