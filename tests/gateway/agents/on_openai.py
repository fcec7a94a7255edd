import json

from openai import OpenAI
from shop import SCHEMAS, STREAM, SYSTEM, TOOLS

client = OpenAI()


def complete(messages):
    tools = [{"type": "function", "function": schema} for schema in SCHEMAS]
    request = {"model": "gpt-4o", "messages": messages, "tools": tools}
    if not STREAM:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as events:
        return events.get_final_completion()


def answer(text):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    while (message := complete(messages).choices[0].message).tool_calls:
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content
