"""A plain loop on Chat Completions that returns a string. It knows nothing of fairgate."""

import json
import os
from typing import Any
from urllib.request import Request, urlopen

PROMPT = "You support a shop's customers. Refund an order that is 7 days late or more."
DAYS_LATE = {"A17": 14, "B20": 2, "C31": 40}


def lookup_order(id: str) -> dict[str, Any]:
    return {"days_late": DAYS_LATE[id], "price": 20}


def issue_refund(id: str) -> dict[str, Any]:
    return {"refunded": 20}


TOOLS = {"lookup_order": lookup_order, "issue_refund": issue_refund}
PARAMETERS = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def ask_model(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": {"name": n, "parameters": PARAMETERS}} for n in TOOLS]
    request = Request(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions",
        json.dumps({"model": "gpt-4o-mini", "messages": messages, "tools": tools}).encode(),
        {
            "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
            "content-type": "application/json",
        },
    )
    with urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def answer(question: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while calls := (message := ask_model(messages)).get("tool_calls"):
        messages.append(message)
        for call in calls:
            tool = TOOLS[call["function"]["name"]]
            result = json.dumps(tool(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return str(message["content"])
