"""Tell this turn's messages from those that an agent repeats from earlier turns."""

from collections.abc import Sequence
from typing import Any

from fairgate.traces.transcript import role_of
from fairgate.traces.unread import has_unread_call


def count_repeated(messages: Sequence[Any], previous: Sequence[Any]) -> int:
    """How many of the first messages are history, given those of the session's previous reply.

    No call is among them that the previous reply did not have.
    """
    count = len(previous)
    if 0 < count < len(messages) and messages[:count] == previous:
        ended = role_of(previous[-1]) == "assistant" and not has_unread_call(previous[-1])
        if ended or role_of(messages[count]) == "user":
            return count
    # The agent may drop old turns, sum them up or rewrite its system prompt. Even so, part of
    # its previous answer comes before this turn.
    asked = next((at for at in reversed(range(count)) if role_of(previous[at]) == "user"), count)
    if messages == previous:
        return 0
    start = position = 0
    passed = False
    for index, message in enumerate(messages):
        if passed and role_of(message) == "user":
            start = index
        try:
            position = previous.index(message, position) + 1
        except ValueError:
            if has_unread_call(message):
                break
        passed = position > asked + 1
    return start
