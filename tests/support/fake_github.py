"""A stateful GitHub on loopback: the REST calls that fairgate makes, and git over HTTP.

It is laid out as an Enterprise Server is, with the API under `/api/v3`. Where GitHub's published
description was fetched, leaving the `with` block checks every request and reply against it.
"""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import github_shapes as shapes
from support.github_description import published, violations

REPOSITORY = "acme/shop"
FORK = "visitor/shop"
BOT = shapes.BOT
ANSWERED = 200
_IDS = {REPOSITORY: 100, FORK: 200}
_REPO = "/repos/{owner}/{repo}"
_ALL = frozenset({"contents", "pull-requests", "checks"})


@dataclass
class Fault:
    """What becomes of the next calls that match `call`, a pattern over "METHOD path"."""

    call: str
    status: int | None = None
    """None drops the connection. `ANSWERED`, with `landed`, leaves the reply as it is."""
    times: int = 1
    headers: dict = field(default_factory=dict)
    message: str = "Server Error"
    landed: bool = False
    """The call takes effect, and only its reply is lost."""
    then: Callable[[], object] | None = None
    """What else happens on GitHub at that moment."""
    errors: list | None = None


@dataclass
class Call:
    method: str
    path: str
    query: dict
    body: Any
    headers: Any = None
    route: str | None = None
    status: int | None = None
    reply: Any = None
    reply_headers: dict = field(default_factory=dict)


@dataclass
class Token:
    login: str
    writes: frozenset


@dataclass
class Pull:
    number: int
    head_sha: str
    head_ref: str = "change"
    base_ref: str = "main"
    base_sha: str = "0" * 40
    source: str = REPOSITORY
    state: str = "open"


@dataclass
class Comment:
    id: int
    number: int
    author: str
    body: str


class Refusal(Exception):
    def __init__(self, status, message, detail=None):
        self.status = status
        self.reply = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        if detail:
            self.reply["errors"] = [{"code": "custom", "message": detail}]


class FakeGitHub:
    def __init__(self, git_root=None):
        """`git_root` is a folder that holds the bare repository, as `acme/shop`."""
        self.git_root = git_root
        self.tokens, self.pulls = {}, {}
        self.comments, self.checks, self.calls, self.faults = [], [], [], []
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = f"{self.url}/api/v3"
        self._repository_url = f"{self.api_url}/repos/{REPOSITORY}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        if published("openapi"):
            assert not (found := [each for call in self.calls for each in violations(call)]), found

    def token(self, writes=_ALL, login=BOT):
        """A new token, which can read everything. One whose login is no bot's is personal."""
        token = f"ghs_fake{next(self._ids):032}"
        self.tokens[token] = Token(login, frozenset(writes))
        return token

    def add_comment(self, number, author, body):
        self.comments.append(Comment(next(self._ids), number, author, body))
        return self.comments[-1]

    def repository_json(self, name=REPOSITORY):
        return shapes.repository(self.api_url, name, _IDS[name])

    def pull_json(self, pull):
        head = shapes.branch(pull.head_ref, pull.head_sha, self.repository_json(pull.source))
        base = shapes.branch(pull.base_ref, pull.base_sha, self.repository_json())
        return shapes.pull(pull.number, pull.state, head, base)

    def answer(self, call):
        """Fill in the call's reply. A status of None drops the connection."""
        with self._lock:
            self.calls.append(call)
            named = f"{call.method} {call.path}"
            fault = next((f for f in self.faults if f.times and re.search(f.call, named)), None)
            handle = self._route(call)
            if not fault or fault.landed:
                try:
                    self._token(call)
                    call.status, call.reply = handle()
                except Refusal as refusal:
                    call.status, call.reply = refusal.status, refusal.reply
            if fault:
                fault.times -= 1
                if fault.status != ANSWERED:
                    call.status, call.reply_headers = fault.status, fault.headers
                    call.reply = Refusal(fault.status, fault.message).reply
                    if fault.errors:
                        call.reply["errors"] = fault.errors
                if fault.then:
                    fault.then()

    def _route(self, call):
        routes = {
            ("GET", "/user"): self._user,
            ("GET", _REPO + "/pulls"): self._list_pulls,
            ("GET", _REPO + "/pulls/{pull_number}"): self._get_pull,
            ("GET", _REPO + "/issues/{issue_number}/comments"): self._list_comments,
            ("POST", _REPO + "/issues/{issue_number}/comments"): self._create_comment,
            ("PATCH", _REPO + "/issues/comments/{comment_id}"): self._edit_comment,
            ("DELETE", _REPO + "/issues/comments/{comment_id}"): self._delete_comment,
            ("POST", _REPO + "/check-runs"): self._create_check,
            ("GET", _REPO + "/commits/{ref}/check-runs"): self._list_checks,
        }
        for (method, route), handler in routes.items():
            pattern = re.sub(r"\{\w+\}", r"(\\w+)", route.replace(_REPO, f"/repos/{REPOSITORY}"))
            if method == call.method and (match := re.fullmatch(pattern, call.path)):
                call.route = route
                return partial(handler, call, *match.groups())
        return _not_found

    def _token(self, call, write=None):
        token = self.tokens.get(call.headers.get("Authorization", "").rpartition(" ")[2])
        if token is None:
            raise Refusal(401, "Bad credentials")
        if write and write not in token.writes:
            raise Refusal(403, "Resource not accessible by integration")
        return token

    def _page(self, call, items):
        size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
        if page * size < len(items):
            # GitHub's links name the repository by its id.
            path = call.path.replace(f"/repos/{REPOSITORY}", f"/repositories/{_IDS[REPOSITORY]}")
            query = urlencode(call.query | {"page": page + 1})
            call.reply_headers = {"Link": f'<{self.api_url}{path}?{query}>; rel="next"'}
        return items[(page - 1) * size : page * size]

    def _user(self, call):
        login = self._token(call).login
        if login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return 200, shapes.profile(self.api_url, login)

    def _pull(self, number):
        return self.pulls.get(int(number)) or _not_found()

    def _get_pull(self, call, number):
        return 200, self.pull_json(self._pull(number))

    def _list_pulls(self, call):
        pulls = [
            pull
            for pull in map(self.pull_json, self.pulls.values())
            if pull["state"] == call.query.get("state", "open")
            and call.query.get("head") in (None, pull["head"]["label"])
        ]
        return 200, self._page(call, pulls)

    def _comment(self, id):
        return next((each for each in self.comments if each.id == int(id)), None) or _not_found()

    def _comment_json(self, comment):
        return shapes.comment(self.api_url, self._repository_url, **vars(comment))

    def _list_comments(self, call, number):
        comments = [each for each in self.comments if each.number == self._pull(number).number]
        return 200, [self._comment_json(each) for each in self._page(call, comments)]

    def _create_comment(self, call, number):
        author = self._token(call, "pull-requests").login
        comment = self.add_comment(self._pull(number).number, author, _comment_body(call))
        return 201, self._comment_json(comment)

    def _edit_comment(self, call, id):
        # As on GitHub, a token that can write can edit anyone's comment.
        self._token(call, "pull-requests")
        comment = self._comment(id)
        comment.body = _comment_body(call)
        return 200, self._comment_json(comment)

    def _delete_comment(self, call, id):
        self._token(call, "pull-requests")
        self.comments.remove(self._comment(id))
        return 204, None

    def _create_check(self, call):
        if not self._token(call, "checks").login.endswith("[bot]"):
            raise Refusal(403, "You must authenticate via a GitHub App.")
        output = call.body["output"]
        annotations = output.get("annotations", [])
        _require(len(output["summary"].encode()) <= 65_535, "summary exceeds a maximum bytesize")
        _require(len(annotations) <= 50, "Only 50 annotations are allowed per request")
        for each in annotations:
            _require(1 <= each["start_line"] <= each["end_line"], "lines start at 1")
            _require(len(each.get("title", "")) <= 255, "title is too long")
            _require(len(each["message"].encode()) <= 65_536, "message is too long")
            _require(max(each["message"] + each.get("title", "")) <= "\uffff", "4-byte Unicode")
        self.checks.append(call.body)
        return 201, shapes.check_run(self._repository_url, len(self.checks), call.body)

    def _list_checks(self, call, commit):
        found = [
            shapes.check_run(self._repository_url, id, sent)
            for id, sent in enumerate(self.checks, 1)
            if sent["head_sha"] == commit and call.query.get("check_name") in (None, sent["name"])
        ]
        found = found if call.query.get("filter") == "all" else found[-1:]
        return 200, {"total_count": len(found), "check_runs": self._page(call, found)}


def _not_found():
    raise Refusal(404, "Not Found")


def _require(condition, detail):
    if not condition:
        raise Refusal(422, "Validation Failed", detail)


def _comment_body(call):
    body = call.body["body"]
    _require(len(body.encode()) <= 65_536, "Body is too long (maximum is 65536 characters)")
    return body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url = urlsplit(self.path)
        body = self._read_body()
        if not url.path.startswith("/api/v3/"):
            self._serve_git(url, body)
            return
        path = url.path.removeprefix("/api/v3")
        path = path.replace(f"/repositories/{_IDS[REPOSITORY]}/", f"/repos/{REPOSITORY}/")
        sent = json.loads(body) if body else None
        call = Call(self.command, path, dict(parse_qsl(url.query)), sent, self.headers)
        self.server.github.answer(call)
        if call.status is None:
            self.close_connection = True
            return
        reply = b"" if call.reply is None else json.dumps(call.reply).encode()
        headers = {"Content-Type": "application/json; charset=utf-8"} | call.reply_headers
        self._send(call.status, headers, reply)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_any

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _serve_git(self, url, body):
        """A private repository: reading takes a token, and pushing one with `contents`."""
        github = self.server.github
        basic = base64.b64decode(self.headers.get("Authorization", "").rpartition(" ")[2]).decode()
        token = github.tokens.get(basic.removeprefix("x-access-token:"))
        if token is None:
            self._send(401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b"")
            return
        if "git-receive-pack" in self.path and "contents" not in token.writes:
            refusal = b"Write access to repository not granted.\n"
            self._send(403, {"Content-Type": "text/plain"}, refusal)
            return
        variables = {
            "GIT_PROJECT_ROOT": str(github.git_root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": token.login,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path.replace(".git/", "/"),
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        backend = subprocess.run(
            ["git", "http-backend"], input=body, capture_output=True, env=os.environ | variables
        )
        head, _, reply = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), headers, reply)

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *message):
        pass
