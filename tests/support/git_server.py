"""Git's smart HTTP protocol on loopback, behind a token, with faults on demand."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_strict(bare):
    """Like GitHub, it now checks every object that is pushed, and serves only cheap filters."""
    with (bare.path / "config").open("a") as config:
        config.write(
            "[receive]\nfsckObjects = true\n[uploadpackfilter]\nallow = false\n"
            '[uploadpackfilter "blob:none"]\nallow = true\n'
            '[uploadpackfilter "tree"]\nmaxDepth = 0\n'
        )
    return bare


class GitServer(ThreadingHTTPServer):
    """Serves one bare repository through `git http-backend`. It is a context manager."""

    WRITE_TOKEN = "token-that-writes"
    READ_TOKEN = "token-that-reads"

    def __init__(self, repo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repo = repo
        self.url = f"http://127.0.0.1:{self.server_port}/{repo.path.name}"
        self.faults = {"refs": [], "git-upload-pack": [], "git-receive-pack": []}
        """By the path's last part: a status, "hang", "garble", or "lose" (work, and no answer)."""
        self.requests = []
        self.bytes_sent = 0
        self.hanging = threading.Event()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(self.path)
        faults = self.server.faults.get(path.rpartition("/")[2])
        fault = self._refusal() or (faults.pop(0) if faults else None)
        if isinstance(fault, int):
            self._answer(fault, ['WWW-Authenticate: Basic realm="git"', "Location: /moved"], b"")
        elif fault == "garble":
            self.wfile.write(b"\x15\x03\x03 this is not HTTP\r\n")
        elif fault == "hang":
            self.server.hanging.set()
            self.server.closing.wait()
        else:
            head, _, content = self._backend(path, query, body).partition(b"\r\n\r\n")
            if fault != "lose":
                self._answer(200, head.decode().splitlines(), content)

    do_POST = do_GET

    def _refusal(self):
        given = [
            value.removeprefix("Basic ") for value in self.headers.get_all("Authorization", [])
        ]
        if len(given) > 1:
            return 400
        token = base64.b64decode("".join(given)).decode().removeprefix("x-access-token:")
        if token not in (GitServer.READ_TOKEN, GitServer.WRITE_TOKEN):
            return 401
        return 403 if "receive-pack" in self.path and token == GitServer.READ_TOKEN else None

    def _backend(self, path, query, body):
        env = os.environ | {
            "GIT_PROJECT_ROOT": str(self.server.repo.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        return subprocess.run(
            ["git", "http-backend"], input=body, env=env, capture_output=True
        ).stdout

    def _answer(self, status, headers, content):
        self.server.bytes_sent += len(content)
        self.send_response(status)
        for header in [*headers, f"Content-Length: {len(content)}"]:
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
