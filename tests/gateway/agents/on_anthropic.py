from anthropic import Anthropic
from shop import ORDER, STREAM, SYSTEM, TOOLS

client = Anthropic()


def complete(messages):
    tools = [{"name": name, "input_schema": ORDER} for name in TOOLS]
    request = {"model": "claude-x", "max_tokens": 99, "system": SYSTEM, "tools": tools}
    if not STREAM:
        return client.messages.create(messages=messages, **request)
    with client.messages.stream(messages=messages, **request) as events:
        return events.get_final_message()


def answer(text):
    messages = [{"role": "user", "content": text}]
    while (reply := complete(messages)).stop_reason == "tool_use":
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": TOOLS[use.name](**use.input)}
            for use in reply.content
        ]
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]
    return reply.content[0].text
