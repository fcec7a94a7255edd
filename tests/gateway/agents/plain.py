"""A loop on the standard library that returns a string, and apologises for any trouble."""

import json
import os
import sys
import urllib.request

import shop

# As SDKs do, it reads both at import, and does not start without a key.
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
SETTINGS = {"model": "gpt-4o", "temperature": 1}


def complete(messages, headers):
    tools = [{"type": "function", "function": schema} for schema in shop.SCHEMAS]
    body = json.dumps(SETTINGS | {"messages": messages, "tools": tools}).encode()
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", **headers}
    request = urllib.request.Request(f"{URL}/chat/completions", body, headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def loop(text, headers):
    messages = [{"role": "system", "content": shop.SYSTEM}, {"role": "user", "content": text}]
    while (message := complete(messages, headers)).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            tool = shop.TOOLS[call["function"]["name"]]
            result = tool(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return message["content"]


def answer(text):
    try:
        return loop(text, {})
    except OSError:
        return "Sorry, something went wrong."


if __name__ == "__main__":
    if "--persistent" in sys.argv:
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line)["input"])), flush=True)
    else:
        print(answer(sys.stdin.read()))
