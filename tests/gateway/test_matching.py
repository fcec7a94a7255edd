"""Which requests get a recorded reply, and what a tape gives away."""

import base64
import contextlib
import copy
import json
import re
import time
import zlib
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fairgate.gateway import recorder as recording
from fairgate.gateway import tapes
from fairgate.gateway.clock import Period
from fairgate.gateway.recorder import Recorder
from fairgate.gateway.requests import ModelRequest
from fairgate.gateway.tapes import RecordedReply

URL = "https://api.example.com/v1/chat/completions"
HEADERS = {"content-type": "application/json", "authorization": "Bearer sk-first-key"}
REPLY = RecordedReply(200, "application/json", b'{"answer": "the recorded words"}', 840.0)
ORDER = {"type": "object", "properties": {"order": {"type": "string"}, "why": {"type": "string"}}}
CALL = {"id": "pyd_ai_1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
BODY = {
    "model": "gpt-5",
    "temperature": 0,
    "tools": [
        {
            "type": "function",
            "function": {"name": name, "description": "Does.", "parameters": ORDER},
        }
        for name in ("lookup", "refund")
    ],
    "messages": [
        {"role": "system", "content": "Returns close on 2024-05-15 at 17:00."},
        {"role": "user", "content": "Where is my parcel?"},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "pyd_ai_1", "content": "It has shipped."},
    ],
}


def request(body=BODY, url=URL, headers=HEADERS, method="POST"):
    return ModelRequest(method, url, list(headers.items()), body)


def tape_of(*requests, ignore=(), known=()):
    recorder = Recorder(None, ignore, time.time(), known_calls=dict(known))
    for number, each in enumerate(requests):
        recorder.record(recorder.normal(each), REPLY._replace(status=200 + number), by_agent=True)
    return recorder.finish(keep_new=True)


def differences(before, after, ignore=(), known=()):
    """Empty exactly when `after` gets the reply to `before`."""
    tape = tape_of(before, ignore=ignore, known=known)
    recorder = Recorder(tape, ignore, time.time(), known_calls=dict(known))
    reply = recorder.replay(after, by_agent=True)
    assert reply == (None if recorder.differences else REPLY)
    return [(each.part, each.name) for each in recorder.differences or ()]


def edited(old, new, body=BODY):
    text = json.dumps(body)
    assert old in text
    return request(json.loads(text.replace(old, new)))


def saying(text):
    return request({"messages": [{"role": "system", "content": text}]})


@pytest.mark.parametrize(
    ("after", "named"),
    [
        (edited("gpt-5", "gpt-5-mini"), [("model", None)]),
        (edited("2024-05-15", "2024-05-16"), [("system", None)]),
        (edited("17:00", "18:00"), [("system", None)]),
        (edited('"temperature": 0', '"temperature": 1'), [("parameter", "temperature")]),
        (edited('"temperature": 0, ', ""), [("parameter", "temperature")]),
        (
            edited('"refund", "description": "Does.', '"refund", "description": "'),
            [("tool", "refund")],
        ),
        (request(BODY | {"tools": BODY["tools"][:1]}), [("tool", None)]),
        (request(BODY | {"tools": BODY["tools"][::-1]}), [("order", None)]),
        (edited("has shipped", "is lost"), [("tool_result", "lookup")]),
        (edited("my parcel", "it"), [("message", None)]),
        (request(BODY | {"messages": BODY["messages"][:2]}), [("message", None)]),
        (edited('"tool_call_id": "pyd_ai_1"', '"tool_call_id": "other"'), [("tool_result", None)]),
        (request(url=URL.replace("api.", "eu.")), [("upstream", None)]),
        (request(url=URL + "?api-version=2"), [("path", None)]),
        (request(url=URL + "?page_token=2"), [("path", None)]),
        (request(headers=HEADERS | {"x-prompt-key": "b"}), [("header", "x-prompt-key")]),
        (request(method="PUT"), [("path", None)]),
        (request(headers=HEADERS | {"Anthropic-Beta": "1m"}), [("header", "anthropic-beta")]),
        (request(headers=HEADERS | {"x-portkey-config": "b"}), [("header", "x-portkey-config")]),
    ],
)
def test_a_changed_request_is_live_and_the_change_is_named(after, named):
    assert differences(request(), after) == named


def test_the_order_of_a_schemas_properties_is_a_difference():
    swapped = {"type": "object", "properties": dict(reversed(ORDER["properties"].items()))}
    assert differences(request(), edited(json.dumps(ORDER), json.dumps(swapped)))


def test_a_model_in_the_path_is_named_as_the_model():
    url = "https://example.com/v1beta/models/{}:generateContent?key={}"
    before = request({}, url.format("gemini-a", "one"))
    assert differences(before, request({}, url.format("gemini-a", "two"))) == []
    assert differences(before, request({}, url.format("gemini-b", "one"))) == [("model", None)]


def test_credentials_tracing_and_the_order_of_the_apis_own_keys_are_set_aside():
    headers = {"Content-Type": "application/json", "x-api-key": "another", "traceparent": "00-ab"}
    headers |= {"x-stainless-retry-count": "1", "user-agent": "OpenAI/9"}
    body = dict(reversed(BODY.items()))
    body["messages"] = [dict(reversed(message.items())) for message in BODY["messages"]]
    assert differences(request(), request(body, headers=headers)) == []


def test_only_call_ids_that_the_client_made_are_set_aside():
    renamed = edited("pyd_ai_1", "pyd_ai_2")
    assert differences(request(), renamed) == []
    assert differences(request(), renamed, known={"pyd_ai_1": "lookup"})
    assert differences(request(), edited("pyd_ai_1", ""))
    assert differences(saying("Quote pyd_ai_1."), saying("Quote pyd_ai_2."))


def test_an_id_among_a_tools_arguments_is_a_difference():
    def asking(id):
        call = {"functionCall": {"id": "a", "name": "lookup", "args": {"id": id, "call_id": id}}}
        return request({"contents": [{"role": "model", "parts": [call]}]})

    assert differences(asking("A1"), asking("B2"))


def test_ignored_text_is_set_aside_and_nothing_beside_it():
    ignore = ["req-[0-9a-f]{4}"]
    assert differences(saying("Log req-12ab."), saying("Log req-ffff."), ignore) == []
    assert differences(saying("Log req-12ab."), saying("Log ."), ignore)
    assert differences(saying("Log req-12ab."), saying("Log req-12ab!"), ignore)


def test_a_pattern_that_a_pull_request_adds_cannot_hide_its_change():
    recorder = Recorder(tape_of(saying("Be kind."), ignore=["kind"]), ["rude"], time.time())
    assert recorder.replay(saying("Be rude."), by_agent=True) is None


def test_an_upload_replays_whatever_its_boundary():
    def upload(boundary, content):
        kind = {"content-type": f"multipart/form-data; boundary={boundary}"}
        return request(f"--{boundary}\r\n\r\n{content}\r\n--{boundary}--".encode(), headers=kind)

    assert differences(upload("1f2e", "sound"), upload("9a8b", "sound")) == []
    assert differences(upload("1f2e", "sound"), upload("9a8b", "noise")) == [("body", None)]


THEN = datetime(2026, 2, 27, 23, 41, 7, 120000, UTC)
NOW = datetime(2026, 3, 10, 8, 5, 59, 9000, UTC)


@pytest.fixture
def days_apart(monkeypatch):
    """Whether a prompt that is sent `NOW` gets the reply to one that was recorded `THEN`."""

    def at(moment):
        second = int(moment.timestamp())
        period = Period(second - 90, second + 1, 3600)
        monkeypatch.setattr(recording, "period_since", lambda _: period)

    def replays(before, after):
        at(THEN)
        tape = tape_of(saying(before))
        at(NOW)
        return Recorder(tape, (), 0).replay(saying(after), by_agent=True) is not None

    return replays


@pytest.mark.parametrize(
    "spell",
    [
        datetime.isoformat,
        datetime.ctime,
        str,
        lambda at: (at + timedelta(hours=1)).strftime("%Y-%m-%d %H:%M"),
        lambda at: at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        lambda at: at.strftime("%A, %B %d, %Y at %I:%M %p"),
        lambda at: at.strftime("%Y-%m-%d (%A)"),
        lambda at: at.strftime("%a, %d %b %Y %H:%M:%S GMT"),
        lambda at: at.strftime("%a %b %d %Y %H:%M:%S GMT+0000"),
        lambda at: at.strftime("%-m/%-d/%Y, %-I:%M:%S %p"),
        lambda at: at.strftime("%d.%m.%Y"),
        lambda at: at.strftime("%H:%M:%S"),
        lambda at: str(at.timestamp()),
        lambda at: str(int(at.timestamp() * 1000)),
    ],
)
def test_the_current_date_and_time_are_set_aside(days_apart, spell):
    assert days_apart(f"It is {spell(THEN)}.", f"It is {spell(NOW)}.")
    assert days_apart(f"Now:\n{spell(THEN)}", f"Now:\n{spell(NOW)}")
    earlier = NOW - timedelta(days=1, hours=5)
    assert not days_apart(f"It is {spell(THEN)}.", f"It is {spell(earlier)}.")


@pytest.mark.parametrize(
    ("before", "after", "replays"),
    [
        ("The sale ends 2026-02-27.", "The sale ends 2026-02-27.", True),
        ("The sale ends 2026-03-10.", "The sale ends 2026-03-10.", True),
        (
            "Today is 2026-02-27. Booked 2026-02-27.",
            "Today is 2026-03-10. Booked 2026-02-27.",
            True,
        ),
        ("The sale ends 2026-01-01.", "The sale ends 2026-03-10.", False),
        ("The sale ends 2026-02-27.", "The sale ends 2026-03-11.", False),
        ("Today is 2026-02-27.", "Today is 03/10/2026.", False),
        ("Today is 2026-02-27.", "Today is Tuesday, 2026-03-10.", False),
        ("We close at 23:41.", "We close at 08:05.", False),
    ],
)
def test_any_other_date_is_text_like_the_rest(days_apart, before, after, replays):
    assert days_apart(before, after) == replays


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
_TEXT = st.text() | st.sampled_from(["\0call(0)", "\0date(1,#-#-#)", "2024-05-15", "", "1"])
_KEYS = st.sampled_from(["role", "content", "parts", "type", "name", "id", "function", "input"])
_VALUES = st.recursive(
    _SCALARS | _TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(_KEYS | st.text(), inner, max_size=3)
    ),
    max_leaves=6,
)
_OTHER_BODIES = [
    {
        "system": [{"type": "text", "text": "Help."}],
        "messages": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "input": {"id": "7"}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": "x"}],
            },
        ],
    },
    {
        "previous_response_id": "resp_1",
        "input": [{"type": "item_reference", "id": "rs_1"}, {"role": "user", "content": "Hi"}],
    },
    {
        "generationConfig": {"topK": 3},
        "tools": [{"functionDeclarations": [{"name": "f"}]}],
        "contents": [{"parts": [{"functionResponse": {"name": "f", "response": {"id": "7"}}}]}],
    },
]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


@settings(max_examples=250)
@given(st.sampled_from([BODY, *_OTHER_BODIES]), st.data())
def test_no_edit_of_a_request_gets_its_recorded_reply(body, data):
    changed = json.loads(json.dumps(body))
    holder, key = data.draw(st.sampled_from(list(_places(changed))))
    match data.draw(st.sampled_from(["replace", "remove", "add", "type"])):
        case "remove":
            del holder[key]
        case "add" if isinstance(holder, list):
            holder.insert(key, data.draw(st.just(copy.deepcopy(holder[key])) | _VALUES))
        case "add":
            holder[data.draw(_KEYS | st.text())] = data.draw(_VALUES)
        case "type" if isinstance(text := holder[key], str):
            at = data.draw(st.integers(0, len(text)))
            holder[key] = text[:at] + data.draw(st.text(max_size=2)) + text[at + 1 :]
        case _:
            holder[key] = data.draw(_VALUES)
    assume(json.dumps(changed, sort_keys=True) != json.dumps(body, sort_keys=True))
    assert differences(request(body), request(changed))


def test_equal_requests_get_their_replies_in_order_and_others_in_any():
    same, other = saying("Roll a die."), saying("Toss a coin.")
    tape = tape_of(same, same, other)
    recorder = Recorder(tape, (), time.time())
    statuses = [recorder.replay(each, by_agent=True).status for each in (other, same, same)]
    assert statuses == [202, 200, 201]
    assert recorder.finish(keep_new=True) == tape
    assert recorder.replay(same, by_agent=True) is None
    assert [each.part for each in recorder.differences] == ["extra_call"]


def test_after_the_first_difference_even_an_equal_request_is_live():
    recorder = Recorder(tape_of(saying("One."), saying("Two.")), (), time.time())
    assert recorder.replay(saying("Uno."), by_agent=True) is None
    assert recorder.replay(saying("Two."), by_agent=True) is None


def readable(tape):
    """All that can be had from a tape by undoing its encodings."""
    text = zlib.decompress(tape)
    found = [tape, text]
    for encoded in re.findall(rb'"([\w-]{8,}=*)"', text):
        raw = base64.urlsafe_b64decode(encoded + b"===") if len(encoded) % 4 != 1 else b""
        found.append(raw)
        for start in range(16):
            with contextlib.suppress(zlib.error):
                found.append(zlib.decompress(raw[start:]))
    return b"\n".join(found)


def test_a_tape_holds_no_key_no_request_and_no_readable_reply():
    found = readable(tape_of(request()))
    assert not re.search(rb"first-key|gpt-5|example|lookup|temperature|parcel|recorded", found)


@given(st.data())
def test_a_damaged_tape_means_a_live_run_and_a_note(data):
    tape = tape_of(request())
    inner = data.draw(st.booleans())
    raw = bytearray(zlib.decompress(tape) if inner else tape)
    at = data.draw(st.integers(0, 10**6)) % len(raw)
    raw[at] ^= data.draw(st.integers(1, 255))
    recorder = Recorder(zlib.compress(raw) if inner else bytes(raw), (), time.time())
    reply = recorder.replay(request(), by_agent=True)
    assert reply in (None, REPLY)
    assert inner or reply or recorder.problem == "A tape is corrupt, so its case ran live."


def test_a_tape_past_the_limit_is_neither_kept_nor_read(monkeypatch):
    tape = tape_of(request())
    monkeypatch.setattr(tapes, "MAX_TAPE_BYTES", len(tape) // 2)
    assert tape_of(request()) is None
    recorder = Recorder(tape, (), time.time())
    assert recorder.replay(request(), by_agent=True) is None
    assert "is larger than" in recorder.problem


def test_only_the_id_of_an_anthropic_call_is_set_aside():
    def calling(id, name):
        use = {"type": "tool_use", "id": id, "name": name, "input": {}}
        return request({"messages": [{"role": "assistant", "content": [use]}]})

    assert differences(calling("a1", "lookup"), calling("b2", "lookup")) == []
    assert differences(calling("a1", "lookup"), calling("a1", "refund")) == [("message", None)]


def test_geminis_results_and_settings_are_named_one_by_one():
    def asking(said="shipped", top_k=1):
        part = {"functionResponse": {"name": "lookup", "response": {"said": said}}}
        config = {"topK": top_k, "seed": 7}
        return request(
            {"contents": [{"role": "user", "parts": [part]}], "generationConfig": config}
        )

    assert differences(asking(), asking(said="lost")) == [("tool_result", "lookup")]
    assert differences(asking(), asking(top_k=2)) == [("parameter", "topK")]


def test_only_a_session_name_that_the_runner_made_up_is_set_aside():
    first, second = (f"Session eval-{digit * 16}-{digit}." for digit in "12")
    assert differences(saying(first), saying(second)) == []
    assert differences(saying("Session eval-1."), saying("Session eval-2.")) == [("system", None)]


@pytest.mark.parametrize(("seconds", "replays"), [(-91, False), (-90, True), (1, True), (2, False)])
def test_a_time_is_the_current_one_up_to_both_ends_of_the_run(days_apart, seconds, replays):
    shown = NOW + timedelta(seconds=seconds)
    assert days_apart(f"{THEN:%F at %T}", f"{shown:%F at %T}") == replays


@pytest.mark.parametrize("options", [{"by_agent": False}, {"by_agent": True, "optional": True}])
def test_a_judges_or_a_late_request_that_misses_does_not_send_the_agent_live(options):
    recorder = Recorder(tape_of(saying("One.")), (), time.time())
    assert recorder.replay(saying("Other."), **options) is None
    assert (recorder.differences, recorder.agent_was_compared) == (None, False)
    assert recorder.replay(saying("One."), by_agent=True) == REPLY


@pytest.mark.parametrize(("answered", "keep_new"), [(False, True), (True, False)])
def test_a_trial_that_went_live_and_did_not_end_well_leaves_no_tape(answered, keep_new):
    recorder = Recorder(tape_of(saying("One."), saying("Two.")), (), time.time())
    assert recorder.replay(saying("One."), by_agent=True) == REPLY
    assert recorder.replay(saying("Dos."), by_agent=True) is None
    if answered:
        recorder.record(recorder.normal(saying("Dos.")), REPLY, by_agent=True)
    assert recorder.finish(keep_new=keep_new) is None


def test_a_tape_with_an_impossible_period_is_corrupt():
    fields = json.loads(zlib.decompress(tape_of(saying("One."))))
    tape = zlib.compress(json.dumps(fields | {"periods": [[0, 10**18, 0]]}).encode())
    recorder = Recorder(tape, (), time.time())
    assert recorder.replay(saying("One."), by_agent=True) is None
    assert "is corrupt" in recorder.problem
