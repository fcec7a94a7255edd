"""Agents for the other paths. SIZE sets how much they say, and BROKEN makes them say it wrongly."""

import json
import os
import random
import sys
import time

import agent

SIZE, BROKEN = int(os.environ.get("SIZE", 0)), bool(os.environ.get("BROKEN"))


def short(text: str) -> str:
    return f"No news of {text}." if BROKEN else agent.answer(text)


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


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(agent.answer(json.loads(line)["input"])), flush=True)
