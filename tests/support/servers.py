"""Scripted HTTP endpoints on loopback: agents, chat models and embedding models.

    with Server(Reply("busy", 503), {"output": "hi"}) as server:
        ...  # POST to server.url
    assert server.requests[1].json["input"] == "hello"

Each request takes the script's next step, and the last step repeats. A step is a `Reply`, a body
for a 200, or a function from the `Request` to either.
"""

import json
import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    connection: int
    """The client's port, which tells connections apart."""

    @property
    def json(self):
        return json.loads(self.body)


class Pieces(list):
    """A body that is sent in chunks. A number among them is a pause, in seconds."""


@dataclass
class Reply:
    body: object = ""
    """Text, bytes, `Pieces`, or any other value as JSON."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    cut: bool = False
    """Drop the connection before the body is complete."""
    close_after: float | None = None
    """Close the connection this many seconds after the reply, without announcing it."""
    raw: bool = False
    """Send the body alone, with no status line or headers, and close."""


DROP = Reply(b"", raw=True)
HANG = Reply(delay=3600)


class Server:
    def __init__(self, *script, tls=None, port=0):
        self.script = list(script)
        self.requests = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._http = _HttpServer(("127.0.0.1", port), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def pause(self, seconds):
        self._stopping.wait(seconds)

    def reply_to(self, request):
        with self._lock:
            step = self.script[min(len(self.requests), len(self.script) - 1)]
            self.requests.append(request)
        reply = step(request) if callable(step) else step
        return reply if isinstance(reply, Reply) else Reply(reply)


@contextmanager
def refusing_url():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def silent_url():
    """An address of our own whose queue of connections is full, so that a new one times out."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            yield f"http://127.0.0.1:{address[1]}"


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server.owner
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        reply = server.reply_to(request)
        server.pause(reply.delay)
        if reply.raw:
            self.wfile.write(reply.body)
        elif isinstance(reply.body, Pieces):
            self._send_pieces(reply)
        else:
            self._send_whole(reply)
        server.pause(reply.close_after or 0)
        self.close_connection |= reply.raw or reply.cut or reply.close_after is not None

    do_GET = do_POST

    def _send_head(self, reply, headers):
        self.send_response(reply.status)
        for name, value in (headers | dict(reply.headers)).items():
            self.send_header(name, value)
        self.end_headers()

    def _send_whole(self, reply):
        is_text = isinstance(reply.body, str | bytes)
        data = _encoded(reply.body if is_text else json.dumps(reply.body))
        kind = "text/plain" if is_text else "application/json"
        self._send_head(reply, {"content-type": kind, "content-length": len(data)})
        self.wfile.write(data[: len(data) // 2] if reply.cut else data)

    def _send_pieces(self, reply):
        headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._send_head(reply, headers)
        for piece in reply.body:
            if isinstance(piece, int | float):
                self.server.owner.pause(piece)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(_encoded(piece)), _encoded(piece)))
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")


def _encoded(data):
    return data.encode() if isinstance(data, str) else data


def events(*items):
    """Server-sent events. An object is one event, and text and pauses stay as they are."""
    return Pieces(f"data: {json.dumps(i)}\n\n" if isinstance(i, dict) else i for i in items)


def delta(finish=None, **fields):
    """One event of an OpenAI stream."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def openai_stream(*parts, finish="stop", usage=(10, 5)):
    """A whole OpenAI stream. A part is some text, a pause, or an event from `delta`."""
    said = [delta(content=part) if isinstance(part, str) else part for part in parts]
    ending = [delta(finish)]
    if usage:
        counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
        ending.append({"choices": [], "usage": counts})
    return events(delta(role="assistant", content=""), *said, *ending, "data: [DONE]\n\n")


def anthropic_stream(*parts, finish="end_turn", usage=(10, 5)):
    """A whole Anthropic stream. A part is some text, a pause, or an event."""

    def text(part):
        piece = {"type": "text_delta", "text": part}
        return {"type": "content_block_delta", "index": 0, "delta": piece}

    counts = {"input_tokens": usage[0], "output_tokens": 1}
    stop = {"stop_reason": finish}
    return events(
        {"type": "message_start", "message": {"role": "assistant", "usage": counts}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *[text(part) if isinstance(part, str) else part for part in parts],
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage[1]}},
        {"type": "message_stop"},
    )


def api_error(status, message, headers=(), **fields):
    return Reply({"error": {"message": message, **fields}}, status, dict(headers))


def embeddings(vector_of):
    """A step that answers an embeddings request from a mapping of texts to vectors."""

    def answer(request):
        texts = request.json["input"]
        rows = [{"index": index, "embedding": vector_of[text]} for index, text in enumerate(texts)]
        return {"data": rows, "usage": {"prompt_tokens": 7, "total_tokens": 7}}

    return answer


def certificate(folder):
    """A self-signed certificate for 127.0.0.1: a server's TLS context, and the file to trust."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(host, critical=False).sign(key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file = folder / "server.pem"
    file.write_bytes(signed.public_bytes(Encoding.PEM) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context, str(file)
