"""How an endpoint is reached, and how its key is kept from everything else."""

import os
import ssl
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from vuleval.core.errors import SetupError, UsageError
from vuleval.methods.llm.backends.interface import LlmSettings

_OPENAI_HOST = "api.openai.com"
# Each provider's usual variable, which goes to that provider alone.
_VARIABLES = {
    _OPENAI_HOST: "OPENAI_API_KEY",
    "*.openai.azure.com": "AZURE_OPENAI_API_KEY",
    "*.services.ai.azure.com": "AZURE_OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = frozenset(("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"))
_OPENAI_HEADERS = _HEADERS | {"openai-organization", "openai-project"}
# Local servers are often given a key such as `none`, which is a word and no secret.
_SHORTEST_SECRET = 8


class EndpointAccess:
    """Where an endpoint is, and the one path by which a key gets there."""

    def __init__(self, settings: LlmSettings) -> None:
        # No message quotes the URL until it is known to hold no credential.
        try:
            url = urlsplit(settings.base_url)
            valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            valid = False
        if "?api-version=" in settings.base_url:
            raise UsageError("give Azure's address without a version: https://RESOURCE.openai.azure.com/openai/v1")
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
        host = url.hostname or "" if url.scheme == "https" else ""
        usual = next((name for pattern, name in _VARIABLES.items() if fnmatchcase(host, pattern)), "")
        self._variable = settings.api_key_env or usual
        self._key = os.environ.get(self._variable, "").strip() if self._variable else ""

    @property
    def source(self) -> str:
        """Where the key comes from. A name that is not set is not shown, as it may be the key itself."""
        known = self._variable in os.environ or self._variable in _VARIABLES.values()
        return f"${self._variable}" if known else "the variable that api_key_env names"

    @property
    def has_key(self) -> bool:
        return bool(self._key)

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


def open_client(access: EndpointAccess, timeout_s: float) -> Any:
    import httpx2
    import openai

    http = openai.DefaultHttpxClient(
        verify=ssl.create_default_context(),
        follow_redirects=False,
        trust_env=not access.is_loopback,
        # The number of threads is the limit.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        event_hooks={"request": [access.sign]},
    )
    # The client never holds the real key, so it cannot log it. It must not retry, as each attempt holds budget.
    return openai.OpenAI(api_key="unused", base_url=access.base_url, timeout=timeout_s, max_retries=0, http_client=http)
