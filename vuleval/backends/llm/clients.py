"""The `openai` clients of a batch of requests."""

import ssl
import threading
from typing import Any

import openai

from vuleval import __version__
from vuleval.backends.llm.access import Access

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": f"vuleval/{__version__}"}


class _Client(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str]:
        """Without the dozen that describe this machine, which also take a good part of a request's time."""
        account = {"OpenAI-Organization": self.organization, "OpenAI-Project": self.project}
        return _HEADERS | self.auth_headers | {name: value for name, value in account.items() if value}


class Clients:
    """One per thread, as a shared connection pool is searched under a lock for each request."""

    def __init__(self, access: Access, timeout_s: float) -> None:
        self._access, self._timeout_s = access, timeout_s
        self._made: dict[int, _Client] = {}
        # Loading certificates takes longer than a reply may, so the threads share them.
        secure = access.base_url.lower().startswith("https")
        self._tls = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def own(self) -> Any:
        if (thread := threading.get_ident()) not in self._made:
            http = openai.DefaultHttpxClient(
                verify=self._tls,
                follow_redirects=False,
                trust_env=not self._access.is_loopback,
                event_hooks={"request": [self._access.sign]},
            )
            # The client never holds the real key, so it cannot log it.
            self._made[thread] = _Client(
                api_key="unused",
                base_url=self._access.base_url,
                timeout=self._timeout_s,
                max_retries=0,
                http_client=http,
            )
        return self._made[thread]

    def close(self) -> None:
        for client in list(self._made.values()):
            client.close()
