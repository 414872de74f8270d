"""Carries the `openai` client's requests over `http.client`, for about half the CPU of its own transport."""

import http.client
import select
import socket
import ssl
import time
from contextlib import suppress

import httpx2

# Routers forget an idle connection without telling either end.
_LONGEST_IDLE_S = 5


class Connection(httpx2.BaseTransport):
    """One thread's connection to one server, kept open between requests. It knows no proxies."""

    def __init__(self, base_url: str, timeout_s: float, tls: ssl.SSLContext) -> None:
        url = httpx2.URL(base_url)
        host = url.raw_host.decode()
        self._http = (
            http.client.HTTPSConnection(host, url.port or 443, timeout=timeout_s, context=tls)
            if url.scheme == "https"
            else http.client.HTTPConnection(host, url.port or 80, timeout=timeout_s)
        )
        self._used_at = 0.0

    def _usable(self) -> bool:
        if self._http.sock is None or time.monotonic() - self._used_at > _LONGEST_IDLE_S:
            return False
        # Between requests, all that there can be to read is that the server has hung up.
        waiting = select.poll()
        waiting.register(self._http.sock, select.POLLIN)
        return not waiting.poll(0)

    def _connect(self) -> None:
        self.close()
        try:
            self._http.connect()
        except (OSError, UnicodeError) as error:
            self.close()
            kind = httpx2.ConnectTimeout if isinstance(error, TimeoutError) else httpx2.ConnectError
            raise kind(str(error)) from error

    def _exchange(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name.decode(): value for name, value in request.headers.raw}
        # A server may refuse a request and hang up before it has read it all. Its answer is still there.
        with suppress(ConnectionError, ssl.SSLEOFError):
            self._http.request(request.method, request.url.raw_path.decode(), request.content, headers)
        with self._http.getresponse() as reply:
            # Of the interim responses, http.client passes over only 100.
            while reply.status < 200:
                reply.headers = None  # type: ignore[assignment]
                reply.begin()
            content = reply.read()
        fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.getheaders()]
        return httpx2.Response(reply.status, headers=fields, stream=httpx2.ByteStream(content))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if not self._usable():
            self._connect()
        try:
            return self._exchange(request)
        except (OSError, http.client.HTTPException) as error:
            # Or else a late reply would be taken for the next request's.
            self.close()
            kind = httpx2.ReadTimeout if isinstance(error, TimeoutError) else httpx2.ReadError
            raise kind(str(error)) from error
        finally:
            self._used_at = time.monotonic()

    def close(self) -> None:
        # After Ctrl-C another thread may be reading a reply, and closing alone would wait for it.
        if connected := self._http.sock:
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)
        self._http.close()
