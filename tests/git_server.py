"""Git's smart HTTP protocol on loopback. It counts what it moves, and can cut a transfer."""

import gzip
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FILTERS = ("uploadpack.allowFilter=true",)


class Handler(BaseHTTPRequestHandler):
    """Each request for a pack meets the next of the server's `faults`. None stands for no fault."""

    def log_message(self, *_):
        pass

    def send_header(self, keyword, value):
        self.server.count(len(f"{keyword}: {value}\r\n"))
        super().send_header(keyword, value)

    def answer(self, kind, body, length=None):
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.server.count(len(body))
        self.wfile.write(body)

    def repository(self):
        """None once the request has been turned down."""
        self.server.requests += 1
        self.server.count(len(self.raw_requestline) + len(bytes(self.headers)))
        name = re.sub(r"/(?:info/refs\?.*|git-upload-pack)$", "", self.path)
        if name.startswith("/private") and self.headers["Authorization"] != self.server.authorization:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.end_headers()
        elif name not in self.server.repositories:
            self.send_error(404)
        else:
            return self.server.repositories[name]
        return None

    def upload_pack(self, repository, *options, request=b""):
        settings = [word for setting in self.server.settings for word in ("-c", setting)]
        environment = os.environ | {"GIT_PROTOCOL": f"version={self.server.version}"}
        environment.pop("GIT_DIR", None)
        command = ["git", *settings, "upload-pack", "--stateless-rpc", *options, repository]
        return subprocess.run(command, input=request, capture_output=True, env=environment).stdout

    def do_GET(self):
        if repository := self.repository():
            greeting = b"001e# service=git-upload-pack\n0000" * (self.server.version != 2)
            self.answer("advertisement", greeting + self.upload_pack(repository, "--advertise-refs"))

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.count(len(request))
        if not (repository := self.repository()):
            return
        request = gzip.decompress(request) if self.headers["Content-Encoding"] == "gzip" else request
        body, fault = self.upload_pack(repository, request=request), None
        if wanted := re.findall(rb"want (\w+)", request):
            self.server.wanted.append([name.decode() for name in wanted])
            fault = self.server.faults.pop(0) if self.server.faults else None
        # Half way through the pack, which follows the server's words of progress.
        self.answer("result", body[: (body.find(b"PACK") + len(body)) // 2] if fault else body, len(body))
        if callable(fault):
            fault()
            self.server.finished.wait()


class GitServer(ThreadingHTTPServer):
    """`repositories` maps the path of a URL to a folder. Those under /private need the `authorization`."""

    def __init__(self, repositories, settings=FILTERS):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.settings, self.version = repositories, settings, 2
        self.authorization, self.faults, self.finished = "nobody", [], threading.Event()
        # `bytes` are those of both directions, and `wanted` has the ids that each request for a pack named.
        self.requests, self.bytes, self.wanted, self._lock = 0, 0, [], threading.Lock()

    @property
    def packs(self):
        return len(self.wanted)

    def count(self, size):
        with self._lock:
            self.bytes += size


@contextmanager
def serving(repositories, settings=FILTERS):
    with GitServer(repositories, settings) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.finished.set()
            server.shutdown()


def allow_loopback(monkeypatch, folder):
    """With a cache of clones in the folder, and none of the user's settings of git."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("VULEVAL_CLONES", str(folder / "clones"))
    monkeypatch.setattr("vuleval.system.git.transfers.PAUSES_S", (0, 0))
