"""Read a run from typed events, or from the chunks of models' streams."""

from typing import Any

from fairgate.model.values import as_text
from fairgate.traces.apis import api_of
from fairgate.traces.calls import read_call
from fairgate.traces.fields import error_text, first, objects, read_usage, text
from fairgate.traces.reply import Reply, ReplyReader
from fairgate.traces.transcript import Transcript, Turn, split_reasoning


def read_events(events: Any) -> Transcript:
    """Events of other types are passed over. The output is all that the messages say."""
    transcript = Transcript()
    said, thoughts = [], []
    for event, place in objects(events, "events"):
        kind = text(event.get("type"), f"{place}.type").rpartition(".")[2].replace("-", "_")
        # Beside `data`, an `id` names the event and not a call.
        fields = event["data"] if isinstance(event.get("data"), dict) else event
        if kind in ("message", "text_delta") and fields.get("role") in (None, "assistant"):
            said.append(text(first(fields, "delta", "text") or "", f"{place}.text"))
        elif kind == "reasoning":
            thoughts.append(as_text(first(fields, "delta", "text") or ""))
        elif kind == "tool_call":
            transcript.trace.add(read_call(fields, place))
        elif kind == "tool_result":
            transcript.trace.add_result(fields)
        elif kind == "usage":
            model = fields["model"] if isinstance(fields.get("model"), str) else None
            transcript.usage.append((model, read_usage(fields.get("usage", fields), place)))
        elif kind == "run_failed":
            transcript.failure = error_text(first(fields, "error", "message")) or "the run failed"
        elif kind == "run_completed":
            transcript.failure = None
    thought, answer = split_reasoning("".join(said))
    transcript.turns = [Turn("assistant", answer, "\n".join(filter(None, [*thoughts, thought])))]
    return transcript


def read_chunks(events: Any) -> tuple[list[Reply], Any]:
    """The replies that the chunks of an SDK's streams make up, and the other events."""
    if not isinstance(events, list):
        return [], events
    readers: list[ReplyReader] = []
    others, current = [], None
    for event in events:
        if not (api := api_of(event)) or event.get("object") == "response" or "content" in event:
            others.append(event)
            continue
        id = first(event, "id", "responseId", "response_id")
        opens = event.get("type") in ("message_start", "response.created")
        if (
            opens
            or (id and current and id != current)
            or not isinstance(readers and readers[-1], api.reader)
        ):
            readers.append(api.reader())
        current = id or current
        readers[-1].read_event("", as_text(event), None)
    return [reader.reply() for reader in readers], others
