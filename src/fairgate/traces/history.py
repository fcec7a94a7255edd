"""Tell this turn's messages from those that an agent repeats from earlier turns."""

from collections.abc import Sequence
from typing import Any

from fairgate.traces.transcript import role_of
from fairgate.traces.unread import has_unread_call


def repeated(messages: Sequence[Any], previous: Sequence[Any]) -> int:
    """How many of the first messages are history, given those of the session's previous reply.

    No call is among them that the previous reply did not have, so none is ever lost.
    """
    count = len(previous)
    if 0 < count < len(messages) and messages[:count] == previous:
        ended = role_of(previous[-1]) == "assistant" and not has_unread_call(previous[-1])
        if ended or role_of(messages[count]) == "user":
            return count
    # The agent may drop old turns, sum them up, or rewrite its system prompt.
    if _user_turns(messages) == _user_turns(previous) and not _slid(messages, previous):
        return 0
    start, position, repeats_a_turn = 0, 0, False
    for index, message in enumerate(messages):
        is_users = role_of(message) == "user"
        if is_users and repeats_a_turn:
            start = index
        try:
            position = previous.index(message, position) + 1
            repeats_a_turn = repeats_a_turn or is_users
        except ValueError:
            if has_unread_call(message):
                break
    return start


def _user_turns(messages: Sequence[Any]) -> list[Any]:
    return [message for message in messages if role_of(message) == "user"]


def _slid(messages: Sequence[Any], previous: Sequence[Any]) -> bool:
    """Whether the previous answer now stands before the last message, as history does."""
    return bool(previous) and previous[-1] in messages[:-1]
