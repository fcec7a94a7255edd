"""What is kept of a run: redacted first, and then bounded."""

from typing import Any

from fairgate.model.run import ToolCall
from fairgate.model.values import as_text
from fairgate.redact import Redactor

OUTPUT_CHARACTERS = 100_000
PART_CHARACTERS = 20_000
FEEDBACK_CHARACTERS = 8_000
LOG_CHARACTERS = 8_000
MESSAGES = 1_000


def keep(value: Any, redactor: Redactor, limit: int = OUTPUT_CHARACTERS) -> Any:
    """A structure that is too long becomes text, so that it can be cut."""
    clean = redactor.data(value)
    if not clean:
        return clean
    text = clean if isinstance(clean, str) else as_text(clean)
    if len(text) <= limit:
        return clean
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def keep_call(call: ToolCall, redactor: Redactor) -> ToolCall:
    return ToolCall(
        keep(call.name, redactor, 200),
        keep(call.arguments, redactor, PART_CHARACTERS),
        keep(call.id, redactor, 200),
        keep(call.result, redactor, PART_CHARACTERS),
        keep(call.error, redactor, FEEDBACK_CHARACTERS),
        call.denied,
        call.failed,
        call.pending,
    )


def keep_message(message: Any, redactor: Redactor) -> Any:
    if not isinstance(message, dict):
        return keep(message, redactor, PART_CHARACTERS)
    return {redactor.text(str(k)): keep(v, redactor, PART_CHARACTERS) for k, v in message.items()}
