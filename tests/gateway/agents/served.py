"""The plain loop behind HTTP. It passes `traceparent` on for each input that matches PASS_ON."""

import json
import os
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import plain


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        passes_on = re.search(os.environ.get("PASS_ON", "^$"), text)
        headers = {"traceparent": self.headers["traceparent"]} if passes_on else {}
        reply = plain.loop(text, headers).encode()
        self.send_response(200)
        self.send_header("content-length", len(reply))
        self.end_headers()
        self.wfile.write(reply)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
