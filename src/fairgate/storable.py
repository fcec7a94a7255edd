"""What is stored of a run or a trial: redacted first, and then cut to size."""

import os
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from fairgate.model.errors import Fault
from fairgate.model.results import Trial
from fairgate.model.run import PARTS, Run, ToolCall
from fairgate.model.values import as_text, is_plain_message
from fairgate.redact import Redactor

OUTPUT_CHARACTERS = 100_000
PART_CHARACTERS = 20_000
FEEDBACK_CHARACTERS = 8_000
LOG_CHARACTERS = 8_000
MESSAGES = 1_000
_SALT = os.urandom(16)


def keep(value: Any, redactor: Redactor, limit: int = OUTPUT_CHARACTERS) -> Any:
    if type(value) is not str:
        return _cut(redactor.data(value), limit)
    clean = redactor.text(value)
    return clean if len(clean) <= limit else _cut(clean, limit)


def _cut(clean: Any, limit: int) -> Any:
    """A structure that is too long becomes text, so that it can be cut."""
    if not clean:
        return clean
    # Compact JSON is far quicker to make, and is more than half as long.
    size = len(clean) if isinstance(clean, str) else 2 * len(to_json(clean))
    if size <= limit or len(text := as_text(clean)) <= limit:
        return clean
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def keep_fault(fault: Fault, redactor: Redactor) -> Fault:
    return replace(fault, message=keep(fault.message, redactor, FEEDBACK_CHARACTERS))


def keep_run(run: Run, redactor: Redactor) -> Run:
    """`altered` names the parts that are no longer as the agent gave them."""
    if run.messages or run.tool_calls:
        redactor = redactor.remembering()
    kept: dict[str, Any] = {"output": keep(run.output, redactor)}
    if run.error or run.reasoning:
        kept["error"] = keep(run.error, redactor, FEEDBACK_CHARACTERS)
        kept["reasoning"] = keep(run.reasoning, redactor, PART_CHARACTERS)
    if run.messages:
        kept["messages"] = [_keep_message(each, redactor) for each in run.messages[-MESSAGES:]]
    changes = {name: value for name, value in kept.items() if value != getattr(run, name)}
    altered = list(changes)

    calls = [keep_call(call, redactor) for call in run.tool_calls]
    if calls and calls != run.tool_calls:
        changes["tool_calls"] = calls
        pairs = list(zip(calls, run.tool_calls, strict=True))
        if any(new.name != old.name for new, old in pairs):
            altered.append("tool_names")
        if any(new.arguments != old.arguments for new, old in pairs):
            altered.append("tool_arguments")
        if any((new.result, new.error) != (old.result, old.error) for new, old in pairs):
            altered.append("tool_results")
    if run.model_calls:
        changes["model_calls"] = [
            replace(
                call,
                model=keep(call.model, redactor, 200),
                text=keep(call.text, redactor, PART_CHARACTERS),
                tools=[keep(name, redactor, 200) for name in call.tools],
            )
            for call in run.model_calls
        ]
    if run.fault:
        changes["fault"] = keep_fault(run.fault, redactor)
    if run.outage:
        changes["outage"] = keep_fault(run.outage, redactor)
    if run.log:
        changes["log"] = redactor.text(run.log)[-LOG_CHARACTERS:]
    if altered:
        changes["altered"] = sorted({*run.altered, *altered})
    return replace(run, **changes) if changes else run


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


def _keep_message(message: Any, redactor: Redactor) -> Any:
    if is_plain_message(message):
        return message | {"content": keep(message["content"], redactor, PART_CHARACTERS)}
    clean = redactor.data(message)
    if not isinstance(clean, dict):
        return _cut(clean, PART_CHARACTERS)
    return {name: _cut(part, PART_CHARACTERS) for name, part in clean.items()}


def without_details(trial: Trial) -> Trial:
    """Only its outcomes and measurements, for a suite with `details: none`."""
    run, failed = trial.run, trial.outcome == "fail"

    def bare(fault: Fault | None) -> Fault | None:
        quotes_no_case = not run.ran or (fault and fault.cause in ("secret", "cancelled"))
        return fault if quotes_no_case or not fault else replace(fault, message="")

    run = replace(
        run,
        output=_hidden(run.output) if failed else None,
        error=None,
        tool_calls=(),
        messages=(),
        reasoning=None,
        log=None,
        model_calls=[replace(call, text=None, tools=()) for call in run.model_calls],
        replay=run.replay
        and replace(
            run.replay,
            differences=[
                replace(each, before=None, after=None, ignore=None)
                for each in run.replay.differences
            ],
        ),
        fault=bare(run.fault),
        outage=bare(run.outage),
        altered=PARTS,
    )
    assertions = [
        replace(
            each, feedback=_hidden(each.feedback.partition("\n")[0]) if failed else "", detail=None
        )
        for each in trial.assertions
    ]
    return replace(trial, run=run, assertions=assertions, fault=bare(trial.fault), answers=None)


def _hidden(value: Any) -> str:
    """Lets the control tell whether two runs failed alike. The salt is never stored."""
    digest = blake2b(as_text(value).encode(errors="replace"), digest_size=8, key=_SALT).digest()
    return f"[hidden {''.join(chr(ord('a') + byte % 26) for byte in digest)}]"
