"""Takes 3 s of CPU to import, and 50 ms to answer."""

import time

import agent

_started = time.process_time()
while time.process_time() - _started < 3:
    pass


def answer(text: str) -> str:
    time.sleep(0.05)
    return agent.answer(text)
