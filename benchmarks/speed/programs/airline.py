"""A support agent whose runs have the shape of tau-bench's airline runs.

Those average 24 messages, five tool calls and 10 KB. The file `change` names a pull request.
"""

import http.client
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_FILE = Path(__file__).with_name("change")
CHANGE = _FILE.read_text() if _FILE.exists() else ""

POLICY = "Ask the user to confirm, then follow rule 12 of the airline's policy. " * 90
REPLY = "Here are the details: flight HAT069 leaves JFK at 06:00, and economy costs $121. " * 4
TOOLS = [
    {"type": "function", "function": {"name": f"tool_{number}", "description": REPLY}}
    for number in range(14)
]


def question(number: int) -> str:
    return f"I am customer {number} and want to move my trip to Seattle to May 20, in economy."


def calls_for(text: str) -> list[dict[str, Any]]:
    number = int(text.split()[3])
    trip = {"origin": "JFK", "destination": "SEA", "date": "2024-05-20"}
    reservation = {"reservation_id": f"R{number:05}"}
    flights = [{"flight_number": f"HAT{number % 300:03}", "date": trip["date"]}]
    change = {"cabin": "economy", "flights": flights, "payment_id": f"credit_card_{number:07}"}
    calls = {
        "get_user_details": {"user_id": f"customer_{number}"},
        "get_reservation_details": reservation,
        "search_direct_flight": trip,
        "search_onestop_flight": trip,
        "update_reservation_flights": reservation | change,
    }
    if CHANGE == "breaks all" or (CHANGE == "breaks one" and number == 7):
        calls["cancel_reservation"] = reservation
    return [{"name": name, "arguments": arguments} for name, arguments in calls.items()]


def case(number: int) -> dict[str, Any]:
    text = question(number)
    return {"id": f"airline-{number}", "input": text, "expected": calls_for(text)}


def calling(call: dict[str, Any], step: int) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    made = {"id": f"call_{step:024}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def result_of(message: dict[str, Any]) -> dict[str, Any]:
    [call] = message["tool_calls"]
    prices = {"basic_economy": 51, "economy": 121, "business": 239}
    if CHANGE == "tool" and '0", "cabin"' in call["function"]["arguments"]:
        prices["economy"] += 1
    flights = [
        {
            "flight_number": f"HAT{number:03}",
            "origin": "JFK",
            "destination": "SEA",
            "scheduled_departure_time_est": "06:00:00",
            "status": "available",
            "prices": prices,
        }
        for number in range(3)
    ]
    content = json.dumps({"asked": json.loads(call["function"]["arguments"]), "flights": flights})
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


def answer(text: str) -> dict[str, Any]:
    """Reports a whole conversation at once, so that all the time is the gate's."""
    messages: list[dict[str, Any]] = []
    for step, call in enumerate(calls_for(text)):
        asks = calling(call, step)
        messages += [{"role": "user", "content": text}, asks, result_of(asks)]
        messages.append({"role": "assistant", "content": f"{step}. {REPLY}"})
    for _ in range(2):
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": REPLY}]
    return {"messages": messages}


def through_model(text: str) -> dict[str, Any]:
    """A tool loop of six model calls."""
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    model = http.client.HTTPConnection(url.netloc)
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    system = f"Be brief. {POLICY}" if CHANGE == "prompt" else POLICY
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    while True:
        body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": TOOLS})
        model.request("POST", f"{url.path}/chat/completions", body.encode(), headers)
        messages.append(said := json.loads(model.getresponse().read())["choices"][0]["message"])
        if not said.get("tool_calls"):
            model.close()
            return {"messages": messages[1:]}
        messages.append(result_of(said))


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line)["input"])), flush=True)
