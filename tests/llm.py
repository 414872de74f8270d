"""A loopback server that plays an OpenAI-compatible endpoint and its faults, and the real llama-server."""

import json
import math
import os
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA = Path(os.environ.get("VULEVAL_LLAMA") or Path(__file__).parents[1] / ".venv" / "llama")
DROP = object()


class Call(NamedTuple):
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def query(self):
        return self.body.get("prompt") or self.body["messages"][-1]["content"]


class Status(NamedTuple):
    code: int
    body: object = "injected"
    headers: tuple = ()


class Raw(NamedTuple):
    data: bytes
    hang_up: bool = False


def says(text, finish="stop", **more):
    """A completion in the shapes of both APIs."""
    choice = {"message": {"content": text}, "text": text, "finish_reason": finish}
    if text in ("VULNERABLE: YES", "VULNERABLE: NO"):
        word = text.removeprefix("VULNERABLE:")
        top = [{"token": each, "logprob": math.log(0.6 if each == word else 0.2)} for each in (" YES", " NO")]
        last = {"token": word, "logprob": math.log(0.6), "top_logprobs": top}
        choice["logprobs"] = {"content": [{"token": "VULNERABLE:", "logprob": 0}, last]}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 5}} | more


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(self.path, {name.lower(): text for name, text in self.headers.items()}, body, time.monotonic())
        self.server.calls.append(call)
        answer = self.server.answer(call)
        if answer is DROP:
            self.close_connection = True
            return
        if isinstance(answer, Raw):
            self.wfile.write(answer.data)
            self.close_connection = answer.hang_up
            return
        code, data, headers = answer if isinstance(answer, Status) else Status(200, answer)
        data = says(data) if code == 200 and not isinstance(answer, Status) and isinstance(data, str) else data
        payload = (data if isinstance(data, str) else json.dumps(data)).encode()
        self.send_response(code)
        for name, value in (("content-type", "application/json"), ("content-length", len(payload)), *headers):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer` gets each call, and gives a reply's text, a whole body, a Status, a Raw or DROP."""

    request_queue_size = 128
    connections = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.answer = [], lambda call: "VULNERABLE: YES"
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.params = {"model": "toy", "base_url": self.url, "backoff_s": 0.001}

    def handle_error(self, *_):
        """Clients are killed and time out on purpose."""

    def command(self, *more, method="llm", **params):
        changes = [word for key, value in (self.params | params).items() for word in ("--set", f"{key}={value}")]
        return ["run", "--method", method, "--split", "none", *changes, *map(str, more)]


@contextmanager
def serving(tls=None):
    with Server() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def llama_server(window):
    """Its base URL. It serves the small model under the model's own name."""
    if not (LLAMA / "model.gguf").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is missing: run scripts/tools/llama.sh")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c {window} -np 1 -t 1 --offline --no-webui --alias {SMALL_MODEL}"
    command = [LLAMA / "env/bin/llama-server", "-m", LLAMA / "model.gguf", *options.split()]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                assert process.poll() is None and time.monotonic() < deadline, "llama-server did not start"
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
