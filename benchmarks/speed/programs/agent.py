"""The trivial agent. One answer in ten is wrong, so that agreeing on results means something."""


def answer(text: str) -> str:
    return "I do not know." if text.endswith("7") else f"You asked about {text}."
