"""The ways of HTTP that the endpoint back end must cope with."""

import gzip
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from tests.llm import Raw, says, serving
from tests.samples import build, outcomes
from tests.support import needs_program
from vuleval.core.records import Sample
from vuleval.methods.llm.backends.access import EndpointAccess, open_client
from vuleval.methods.llm.backends.interface import LlmSettings
from vuleval.methods.registry import find_card

openai = pytest.importorskip("openai")

BODY = json.dumps(says("VULNERABLE: YES")).encode()
OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"


def sized(body, fields=b""):
    return OK + fields + b"content-length: %d\r\n\r\n" % len(body) + body


def ask(server, count=2, **params):
    samples = [Sample(str(n), f"int f{n};") for n in range(count)]
    found = outcomes(build("llm", server.params | {"concurrency": 1, "retries": 0} | params), samples)
    return [getattr(found[sample.id], "kind", None) or found[sample.id].predicted for sample in samples]


def client_of(url):
    params = find_card("detector", "llm").resolve(changes={"model": "toy", "base_url": url})
    return open_client(EndpointAccess(LlmSettings.of(params)), 30)


@pytest.mark.parametrize(
    ("answer", "expected", "connections"),
    [
        (Raw(sized(BODY, b"x-city: Z\xfcrich\r\n")), True, 1),
        (Raw(sized(gzip.compress(BODY), b"content-encoding: gzip\r\n")), True, 1),
        (Raw(OK + b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)), True, 1),
        (Raw(b"HTTP/1.1 102 Processing\r\n\r\n" * 2 + sized(BODY)), True, 1),
        (Raw(OK + b"connection: close\r\n\r\n" + BODY, hang_up=True), True, 2),
        (Raw(sized(BODY + b"  ")[:-1], hang_up=True), "connection", 2),
        (Raw(OK + b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(BODY), BODY), True), "connection", 2),
        (Raw(b"SSH-2.0\r\n\r\n"), "connection", 2),
    ],
    ids=["latin-1", "gzip", "chunked", "interim", "until closed", "cut short", "no last chunk", "not HTTP"],
)
def test_each_framing_is_read_and_a_sound_connection_is_kept(server, answer, expected, connections):
    server.answer = lambda call: answer
    assert (ask(server), server.connections) == ([expected] * 2, connections)


def test_a_late_reply_is_not_taken_for_the_next_requests(server):
    def answer(call):
        if "f0" in call.query:
            while len(server.calls) < 2 and time.monotonic() - call.at < 1.5:
                time.sleep(0.01)
        return "VULNERABLE: YES" if "f0" in call.query else "VULNERABLE: NO"

    server.answer = answer
    assert ask(server, timeout_s=1.0) == ["timeout", False]


def test_a_connection_that_the_server_ended_unannounced_costs_no_request(server):
    ended, end = threading.Event(), server.shutdown_request
    server.shutdown_request = lambda request: (end(request), ended.set())
    server.answer = lambda call: Raw(sized(BODY), hang_up=True)
    with client_of(server.url) as client:
        assert client.post("/", cast_to=bytes, body={}) == BODY
        assert ended.wait(10)
        assert client.post("/", cast_to=bytes, body={}) == BODY


def test_a_refusal_of_a_request_that_was_not_read_is_heard():
    def refuse():
        with listener.accept()[0] as peer:
            peer.recv(100)
            peer.sendall(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with client_of(url) as client, pytest.raises(openai.APIStatusError) as refused:
            client.post("/", cast_to=bytes, content=bytes(20_000_000))
        assert refused.value.status_code == 413


def test_closing_does_not_wait_for_a_reply_that_has_stalled(server):
    server.answer = lambda call: Raw(sized(BODY)[:-1])
    client = client_of(server.url)

    def read():
        with suppress(openai.APIConnectionError):
            client.post("/", cast_to=bytes, body={})

    threading.Thread(target=read, daemon=True).start()
    while not server.calls:
        time.sleep(0.01)
    time.sleep(0.1)
    closer = threading.Thread(target=client.close, daemon=True)
    closer.start()
    closer.join(10)
    assert not closer.is_alive()


@needs_program("openssl")
def test_a_certificate_must_be_trusted_and_for_the_host(tmp_path, monkeypatch):
    found = []
    for name, trusted in (("IP:127.0.0.1", False), ("DNS:other.invalid", True), ("IP:127.0.0.1", True)):
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
        command = ["openssl", *options.split(), "-addext", f"subjectAltName={name}"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert") if trusted else os.devnull)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
        with serving(tls) as server:
            found.append((*ask(server, base_url=server.url.replace("http", "https")), server.connections))
    assert found == [("connection", "connection", 0), ("connection", "connection", 0), (True, True, 1)]


def test_a_proxy_is_used_but_not_for_loopback(server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # The same server, in a spelling that passes for another host.
    elsewhere = server.url.replace("127.0.0.1", "127.1")
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert ask(server, 1) == ask(server, 1, base_url=elsewhere) == [True]
    assert (len(server.calls), [call.path for call in proxy.calls]) == (1, [f"{elsewhere}/chat/completions"])
