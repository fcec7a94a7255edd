"""Keeping connections, redirects, TLS, proxies, and the limits on a reply."""

import base64
import gzip
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.evaluating import ending, openai_at, trial_of, trials_of
from support.servers import Pieces, Reply, Server, certificate, openai_stream, refusing_url

from fairgate.agents.chat import OpenAIAgent
from fairgate.agents.http import HttpAgent
from fairgate.net import endpoint, transport

pytestmark = pytest.mark.usefixtures("short_waits")


@pytest.fixture
def patient(monkeypatch):
    """Room for a loaded machine."""
    monkeypatch.setattr(transport, "IDLE_SECONDS", 60)
    monkeypatch.setattr(endpoint, "SECONDS_TO_END", 60)


def connections(server):
    return len({request.connection for request in server.requests})


def test_one_connection_serves_many_cases(patient):
    with Server("fine") as server:
        trials_of(HttpAgent(server.url), 10)
    assert connections(server) == 1


def test_a_stream_whose_body_ends_late_keeps_its_connection(patient):
    with Server(Pieces([*openai_stream("hi"), 0.01])) as server:
        trials_of(OpenAIAgent(openai_at(server)), 3)
    assert connections(server) == 1


def test_a_stream_that_stays_open_after_its_last_event_is_complete():
    with Server(Pieces([*openai_stream("hi"), 3600])) as server:
        assert trial_of(OpenAIAgent(openai_at(server))).output == "hi"


def test_a_server_that_closes_unannounced_loses_no_case(monkeypatch):
    monkeypatch.setattr(transport, "PROBATION_SECONDS", 0.5)
    with Server(Reply("fine", close_after=0.02)) as server:
        assert {ending(trial) for trial in trials_of(HttpAgent(server.url), 5)} == {"pass"}


def test_a_connection_that_carried_a_500_costs_the_next_case_nothing():
    with Server("fine", "fine", Reply("oops", 500, close_after=0.3), "fine") as server:
        trials = trials_of(HttpAgent(server.url), 4)
    assert [ending(trial) for trial in trials] == ["pass", "pass", "unavailable", "pass"]


def test_cookies_do_not_pass_from_case_to_case():
    with Server(Reply("fine", headers={"set-cookie": "user=first"})) as server:
        trials_of(HttpAgent(server.url), 2)
    assert "cookie" not in server.requests[1].headers


def test_a_redirect_within_the_origin_is_followed():
    with Server(Reply("", 307, {"location": "/chat/"}), "fine") as server:
        assert trial_of(HttpAgent(f"{server.url}/chat")).output == "fine"
    assert (server.requests[1].path, server.requests[1].json["input"]) == ("/chat/", "question")
    assert {request.headers["host"] for request in server.requests} == {server.url[7:]}


def test_a_redirect_keeps_the_headers():
    headers = {"cookie": "sid=1", "authorization": "Bearer k"}
    with Server(Reply("", 307, {"location": "/chat/"}), "fine") as server:
        trial_of(HttpAgent(server.url, headers=headers))
    assert {name: server.requests[1].headers[name] for name in headers} == headers


@pytest.mark.parametrize("location", ["mailto:a", "http://[", "https:", "//:0"])
def test_a_redirect_to_no_address_is_no_answer(location):
    with Server(Reply("", 307, {"location": location})) as server:
        assert ending(trial_of(HttpAgent(server.url))) == "unavailable"


def test_a_redirect_to_another_origin_is_not():
    with Server("fine") as other, Server(Reply("", 308, {"location": other.url})) as server:
        trial = trial_of(HttpAgent(server.url))
    assert f"a redirect to {other.url}/ that is not followed" in trial.message
    assert other.requests == []


def test_a_loop_of_redirects_ends():
    with Server(Reply("", 307, {"location": "/"})) as server:
        assert ending(trial_of(HttpAgent(server.url))) == "unavailable"


def test_a_certificate_is_checked_against_the_named_authorities(tmp_path):
    tls, trusted = certificate(tmp_path)
    with Server("fine", tls=tls) as server:
        assert "certificate verify failed" in trial_of(HttpAgent(server.url)).message
        assert server.requests == []
        trial = trial_of(HttpAgent(server.url), environment={"SSL_CERT_FILE": trusted})
        assert trial.output == "fine"
        trial = trial_of(HttpAgent(server.url), environment={"SSL_CERT_FILE": f"{trusted}.gone"})
        assert ".gone cannot be read" in trial.message


def test_requests_go_through_the_environments_proxy(monkeypatch):
    with Server("proxied") as proxy, Server("direct") as server:
        agent = HttpAgent(f"{server.url}/chat")
        environment = {"HTTP_PROXY": proxy.url.replace("//", "//me:word@")}
        assert trial_of(agent, environment=environment).output == "direct"
        monkeypatch.setattr(transport, "is_loopback", lambda host: False)
        assert trial_of(agent, environment=environment).output == "proxied"
        assert (
            trial_of(agent, environment=environment | {"no_proxy": "127.0.0.1"}).output == "direct"
        )
    assert proxy.requests[0].path == f"{server.url}/chat"
    assert base64.b64decode(proxy.requests[0].headers["proxy-authorization"][6:]) == b"me:word"


class Tunnel(BaseHTTPRequestHandler):
    """A proxy for HTTPS, which passes bytes both ways until one side closes."""

    def do_CONNECT(self):
        self.server.seen.append(self.headers)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {target: self.connection, self.connection: target}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_https_goes_through_a_proxy_that_sees_no_key(tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    tls, trusted = certificate(tmp_path)
    with Server("fine", tls=tls) as server, HTTPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.seen = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        address = f"http://me:word@127.0.0.1:{proxy.server_port}"
        agent = HttpAgent(server.url, headers={"authorization": "Bearer a-long-key"})
        trial = trial_of(agent, environment={"HTTPS_PROXY": address, "SSL_CERT_FILE": trusted})
    [seen] = proxy.seen
    assert (trial.output, seen["authorization"]) == ("fine", None)
    assert base64.b64decode(seen["proxy-authorization"][6:]) == b"me:word"
    assert "proxy-authorization" not in server.requests[0].headers


def test_the_container_explains_its_localhost():
    with refusing_url() as url:
        assert "`serve:`" in trial_of(HttpAgent(url), in_container=True).message
        assert "`serve:`" not in trial_of(HttpAgent(url)).message


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (Reply(gzip.compress(b"packed"), headers={"content-encoding": "gzip"}), "packed"),
        (Reply(b"caf\xe9", headers={"content-type": "text/plain; charset=latin-1"}), "café"),
        (Reply(b"caf\xe9"), "caf\ufffd"),
        (Reply('\ufeff{"output": "hi"}', headers={"content-type": "Application/JSON"}), "hi"),
    ],
)
def test_a_reply_is_decoded(reply, text):
    with Server(reply) as server:
        assert trial_of(HttpAgent(server.url)).output == text


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"not gzip", headers={"content-encoding": "gzip"}),
        Reply(gzip.compress(gzip.compress(b"x")), headers={"content-encoding": "gzip, gzip"}),
        Reply(b"SSH-2.0\r\n\r\n", raw=True),
    ],
)
def test_a_reply_that_cannot_be_decoded_is_no_answer(reply):
    with Server(reply) as server:
        assert ending(trial_of(HttpAgent(server.url))) == "unavailable"


def test_the_size_limit_counts_unpacked_bytes_and_costs_only_its_case():
    huge = Reply(gzip.compress(bytes(2**25 + 1), 1), headers={"content-encoding": "gzip"})
    with Server(huge, "fine") as server:
        first, second = trials_of(HttpAgent(server.url), 2)
    assert (first.outcome, second.outcome) == ("ungraded", "pass")
    assert first.message == "the agent's endpoint sent a reply of over 32 MiB"


def test_the_size_limit_is_inclusive_and_covers_streams(monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_REPLY_BYTES", 1000)
    with Server("x" * 1000, "x" * 1001) as server:
        assert [ending(trial) for trial in trials_of(HttpAgent(server.url), 2)] == ["pass", "crash"]
    with Server(openai_stream(*["word "] * 100, 3600)) as server:
        assert ending(trial_of(OpenAIAgent(openai_at(server)))) == "crash"


def test_a_proxy_that_is_not_http_is_named(monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    with refusing_url() as url:
        trial = trial_of(HttpAgent(url), environment={"ALL_PROXY": url.replace("http", "socks5")})
    assert "proxy that the environment names" in trial.message
