"""Rules that stand in for a model, so that the demo needs no key. It prints its base URL."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4


def next_message(messages: list[Any]) -> dict[str, Any]:
    allowed_days = int(re.findall(r"\d+", messages[0]["content"])[0])
    order = re.findall(r"[A-Z]\d+", messages[1]["content"])[0]
    results = [json.loads(each["content"]) for each in messages if each["role"] == "tool"]
    if len(results) == 2:
        return {"content": f"I am sorry about order {order}. Your refund is on its way."}
    if results and results[0]["days_late"] < allowed_days:
        return {"content": f"I am sorry about order {order}. Please wait a little longer."}
    name = "issue_refund" if results else "lookup_order"
    function = {"name": name, "arguments": json.dumps({"id": order})}
    return {"tool_calls": [{"id": f"call_{uuid4().hex}", "type": "function", "function": function}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"role": "assistant", "content": None} | next_message(request["messages"])
        finish = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 20},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
