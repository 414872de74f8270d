"""The `openai` clients of a batch of requests. With a fast server, their CPU time is what limits a run."""

import json
import ssl
import threading
import urllib.request
from collections.abc import Mapping
from typing import Any

import httpx2
import openai
from openai._models import FinalRequestOptions

from vuleval.core.version import __version__
from vuleval.methods.llm.backends.access import EndpointAccess
from vuleval.methods.llm.backends.transport import Connection

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": f"vuleval/{__version__}"}


class _Client(openai.OpenAI):
    """Posts to one URL, for one thread."""

    def __init__(self, url: str, timeout_s: float, http: httpx2.Client) -> None:
        # The client never holds the real key, so it cannot log it.
        super().__init__(api_key="unused", base_url=url, timeout=timeout_s, max_retries=0, http_client=http)
        # Made once, as `post` spends a third of its time on them. The idempotency key is never sent.
        self._posting = FinalRequestOptions.construct(method="post", url=url, idempotency_key="unused")

    @property
    def default_headers(self) -> dict[str, str]:
        """Without the dozen that describe this machine, which also take a good part of a request's time."""
        account = {"OpenAI-Organization": self.organization, "OpenAI-Project": self.project}
        return _HEADERS | self.auth_headers | {name: value for name, value in account.items() if value}

    def send(self, body: Mapping[str, Any]) -> bytes:
        """The typed methods cost more than the rest of a request, and reject what some servers send."""
        self._posting.content = json.dumps(body).encode()
        return self.request(httpx2.Response, self._posting).content


class Clients:
    """One per thread, as a shared connection pool is searched under a lock for each request."""

    def __init__(self, access: EndpointAccess, path: str, timeout_s: float) -> None:
        self._access, self._url, self._timeout_s = access, access.base_url + path, timeout_s
        self._made: dict[int, _Client] = {}
        # Loading certificates takes longer than a reply may, so the threads share them.
        secure = access.base_url.lower().startswith("https")
        self._tls = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._proxied = not access.is_loopback and bool({"http", "https", "all"} & set(urllib.request.getproxies()))

    def own(self) -> _Client:
        if (thread := threading.get_ident()) not in self._made:
            http = openai.DefaultHttpxClient(
                transport=None if self._proxied else Connection(self._url, self._timeout_s, self._tls),
                verify=self._tls,
                follow_redirects=False,
                trust_env=self._proxied,
                event_hooks={"request": [self._access.sign]},
            )
            self._made[thread] = _Client(self._url, self._timeout_s, http)
        return self._made[thread]

    def close(self) -> None:
        for client in list(self._made.values()):
            client.close()
