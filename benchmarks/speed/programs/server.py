"""An HTTP agent and a chat model that take as little CPU as they can. Argument: their delay."""

import asyncio
import json
import re
import sys
from typing import Any

import airline
from agent import answer

SECONDS = float(sys.argv[1])
requests = 0


def next_step(messages: list[dict[str, Any]]) -> dict[str, Any]:
    calls, step = airline.calls_for(messages[1]["content"]), len(messages) // 2 - 1
    choice = {"message": {"role": "assistant", "content": airline.REPLY}, "finish_reason": "stop"}
    if step < len(calls):
        choice = {"message": airline.calling(calls[step], step), "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": 2500 + 250 * step, "completion_tokens": 40}
    return {"object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": usage}


def respond(path: bytes, request: dict[str, Any]) -> tuple[str, str]:
    global requests
    if path == b"/requests":
        return "application/json", str(requests)
    requests += 1
    if b"chat/completions" not in path:
        return "application/json", json.dumps({"output": answer(request["input"])})
    if "tools" in request:
        return "application/json", json.dumps(next_step(request["messages"]))
    pieces = ['{"score": 1, "feedback": "', *["fine "] * 50, '"}']
    choices = [{"delta": {"content": piece}} for piece in pieces]
    events = [json.dumps({"choices": [c]}) for c in (*choices, {"finish_reason": "stop"})]
    return "text/event-stream", "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.findall(rb"(?i)content-length: *(\d+)", head)[0]
            kind, body = respond(head.split()[1], json.loads(await reader.readexactly(int(length))))
            await asyncio.sleep(0 if b"/requests" in head else SECONDS)
            headers = f"Content-Type: {kind}\r\nContent-Length: {len(body)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}".encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
