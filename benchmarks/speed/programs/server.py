"""An HTTP agent and a streaming chat model that take 50 ms, and as little CPU as they can."""

import asyncio
import json
import re

from agent import answer

SECONDS = 0.05


def respond(path: bytes, request: dict[str, str]) -> tuple[str, str]:
    if b"chat/completions" not in path:
        return "application/json", json.dumps({"output": answer(request["input"])})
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
            await asyncio.sleep(SECONDS)
            headers = f"Content-Type: {kind}\r\nContent-Length: {len(body)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}".encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
