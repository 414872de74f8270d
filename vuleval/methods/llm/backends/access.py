"""Where an endpoint is, and the one path by which a key gets there."""

import os
from typing import Any
from urllib.parse import urlsplit

from vuleval.core.errors import SetupError, UsageError
from vuleval.methods.llm.backends.settings import LlmSettings

_OPENAI_HOST = "api.openai.com"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = frozenset(("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"))
_OPENAI_HEADERS = _HEADERS | {"openai-organization", "openai-project"}
# Local servers are often given a key such as `none`, which is a word and no secret.
_SHORTEST_SECRET = 8


class EndpointAccess:
    def __init__(self, settings: LlmSettings) -> None:
        # No message quotes the URL until it is known to hold no credential.
        try:
            url = urlsplit(settings.base_url)
            valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            valid = False
        if any(mark in settings.base_url for mark in "@?#"):
            raise UsageError(
                "base_url must hold no password or query, as it is stored with the run. "
                "Put the key in an environment variable, and name that with --set api_key_env=NAME."
            )
        if not valid or not settings.base_url.isprintable() or " " in settings.base_url:
            raise UsageError("give base_url like this: --set base_url=http://127.0.0.1:8080/v1")
        self.base_url = settings.base_url.rstrip("/")
        self.is_openai = (url.scheme, url.hostname) == ("https", _OPENAI_HOST)
        self.is_loopback = url.hostname in _LOOPBACK
        self._variable = settings.api_key_env or ("OPENAI_API_KEY" if self.is_openai else "")
        self._key = os.environ.get(self._variable, "").strip() if self._variable else ""

    @property
    def source(self) -> str:
        """Where the key comes from. A name that is not set is not shown, as it may be the key itself."""
        known = self._variable in os.environ or self._variable == "OPENAI_API_KEY"
        return f"${self._variable}" if known else "the variable that api_key_env names"

    def require_key(self) -> None:
        if self._variable and not self._key:
            raise SetupError(f"there is no key in {self.source}. Export the key for {self.base_url} there.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError(f"the key in {self.source} holds characters that no key has. Copy it again.")

    def denied(self, status: int) -> SetupError:
        """The server's own words are left out, as they often quote part of the key."""
        if self._key:
            return SetupError(f"{self.base_url} refused the key in {self.source} (HTTP {status}). Check the key.")
        return SetupError(
            f"{self.base_url} wants a key (HTTP {status}). Export it, and name its variable: --set api_key_env=NAME."
        )

    def sign(self, request: Any) -> None:
        """Runs on each outgoing request. The client adds headers from the environment that are meant for OpenAI."""
        for name in set(request.headers) - (_OPENAI_HEADERS if self.is_openai else _HEADERS):
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def redacted(self, text: str) -> str:
        if len(self._key) >= _SHORTEST_SECRET:
            for spelling in (self._key, self._key.replace("/", "\\/")):
                text = text.replace(spelling, "[key]")
        return text
