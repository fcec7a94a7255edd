import json

import litellm
from shop import SCHEMAS, STREAM, SYSTEM, TOOLS


def complete(messages):
    tools = [{"type": "function", "function": schema} for schema in SCHEMAS]
    model = ("anthropic/claude-x", "gemini/gemini-2.5-flash")[int(messages[1]["content"][-1]) % 2]
    reply = litellm.completion(model, messages, tools=tools, stream=STREAM, max_tokens=99)
    return litellm.stream_chunk_builder(list(reply)) if STREAM else reply


def answer(text):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    while (message := complete(messages).choices[0].message).tool_calls:
        messages.append(message)
        for call in message.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content
