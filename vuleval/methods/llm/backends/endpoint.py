"""Any OpenAI-compatible server, through the `openai` client."""

import json
import os
import random
import re
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.progress import duration
from vuleval.core.records import FailureKind
from vuleval.core.spending import dollars
from vuleval.methods.llm.backends import wire
from vuleval.methods.llm.backends.cache import ReplyCache
from vuleval.methods.llm.backends.interface import Completion, Keep, LlmSettings, Message, ModelRequest, Results
from vuleval.system.process import in_threads

_OPENAI_HOST = "api.openai.com"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = frozenset(("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"))
_OPENAI_HEADERS = _HEADERS | {"openai-organization", "openai-project"}
# Local servers are often given a key such as `none`, which is a word and no secret.
_SHORTEST_SECRET = 8
# Tokenizers of code seldom split it more finely than this.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}| {2,4}|[^ ]")
_TOKENS_PER_MESSAGE = 8
# For the cost limit: what a chat template may add to a message, at the very most.
_MOST_TOKENS_PER_MESSAGE = 64
# What a provider may add to a prompt to explain tools.
_MOST_TOKENS_FOR_TOOLS = 1024
_LONGEST_BACKOFF_S = 60
_LONGEST_RETRY_AFTER_S = 900
# How long the others wait for the first request to show that the key and the model are right.
_HEAD_START_S = 5
# After this many requests in a row have lost every attempt to connect, the server is taken to be down.
_DOWN_AFTER = 8


class EndpointAccess:
    """Where an endpoint is, and the one path by which a key gets there."""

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


class Endpoint:
    def __init__(self, settings: LlmSettings, setup: Setup) -> None:
        self._settings, self._setup, self._access = settings, setup, EndpointAccess(settings)
        # With one price alone, the other tokens would be spent past the limit.
        if setup.budget.limit is not None and not (settings.input_price and settings.output_price):
            raise UsageError(
                "--max-cost needs prices, both above 0: --set input_price=N --set output_price=N, "
                "in dollars per million tokens."
            )

    def identity(self) -> Mapping[str, Any]:
        return {"base_url": self._access.base_url, "model": self._settings.model, "revision": self._settings.revision}

    def window(self) -> int:
        return self._settings.window

    def count(self, messages: Sequence[Message]) -> int:
        """An estimate on the high side, which needs no tokenizer."""
        return sum(len(_PIECE.findall(message.content)) + _TOKENS_PER_MESSAGE for message in messages)

    def markers(self) -> Sequence[str]:
        return ()

    @contextmanager
    def session(self, keep: Keep | None = None) -> Iterator["Session"]:
        """For any number of threads to share. What it learns of the server lasts until it ends."""
        self._access.require_key()
        budget, before = self._setup.budget, self._setup.budget.spent
        session = Session(self._settings, self._access, self._setup, keep)
        try:
            yield session
        finally:
            session.client.close()
            if budget.spent > before:
                self._setup.progress.note(f"{self._settings.model}: new requests cost {dollars(budget.spent - before)}")

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        with self.session(keep) as session:

            def answered(request: ModelRequest, _: threading.Event) -> Results:
                if (result := session.ask(request)) is not None:
                    yield request, result

            yield from in_threads(answered, requests, self._settings.concurrency, session.stop)


def _client(access: EndpointAccess, timeout_s: float) -> Any:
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


class _Attempt(NamedTuple):
    """`result` is None if the request should be sent again at once, without the options that were refused."""

    result: Completion | NoVerdict | None
    # Whether the server may have done the work, and so may charge for it.
    billable: bool = False


class Session:
    """What the threads of one batch of requests share."""

    def __init__(self, settings: LlmSettings, access: EndpointAccess, setup: Setup, keep: Keep | None) -> None:
        self._settings, self._access, self._budget, self._seed = settings, access, setup.budget, setup.seed
        self._cache = ReplyCache(setup.cache_dir)
        self._keep = keep or self._cache.put
        self.client = _client(access, settings.timeout_s)
        self.stop = threading.Event()
        self._first, self._opened = threading.Lock(), threading.Event()
        self._refused = frozenset(("grammar", "structured_outputs") if access.is_openai else ())
        self._resume_at, self._overrun = 0.0, 0.0
        self._answered, self._unreached = False, 0

    def converse(
        self, messages: Sequence[Mapping[str, Any]], fields: Mapping[str, Any], trial: int = 0
    ) -> Completion | NoVerdict | None:
        """The next turn of any conversation, from the cache if it is there. None once `stop` is set."""
        settings, body = self._settings, {**fields, "messages": list(messages)}
        model = self._access.base_url, settings.model, settings.revision
        key = digest([model, settings.sampling, self._seed, trial, json.dumps(body, sort_keys=True)])
        request = ModelRequest(key, (), int(key[:8], 16) >> 1, fields=body)
        result = self._cache.get(request) or self.ask(request)
        if not isinstance(result, Completion):
            return result
        cost = settings.cost(result.reply.prompt_tokens, result.reply.output_tokens)
        return replace(result, reply=replace(result.reply, cost=cost))

    def ask(self, request: ModelRequest) -> Completion | NoVerdict | None:
        if self._unreached >= _DOWN_AFTER:
            return NoVerdict(FailureKind.CONNECTION, f"not sent, as {self._access.base_url} does not answer")
        if not self._first.acquire(blocking=False):
            self._opened.wait(_HEAD_START_S)
        try:
            return self._persist(request)
        except Exception:
            # Before the others are let go, so that none of them repeats the mistake.
            self.stop.set()
            raise
        finally:
            self._opened.set()

    def _persist(self, request: ModelRequest) -> Completion | NoVerdict | None:
        failures, wait_until = 0, 0.0
        while self._waited(wait_until):
            if (result := self._within_budget(request)) is None:
                continue
            self._opened.set()
            if isinstance(result, Completion) or not result.kind.transient or failures == self._settings.retries:
                lost = isinstance(result, NoVerdict) and result.kind == FailureKind.CONNECTION
                self._unreached = self._unreached + 1 if lost else 0
                return result
            pause = min(self._settings.backoff_s * 2 ** min(failures, 20), _LONGEST_BACKOFF_S)
            failures, wait_until = failures + 1, time.monotonic() + pause * random.uniform(0.5, 1)
        return None

    def _waited(self, until: float) -> bool:
        """Waits out this request's pause and any that the server set for all. False if told to stop."""
        while (left := max(until, self._resume_at) - time.monotonic()) > 0 and not self.stop.wait(left):
            pass
        return not self.stop.is_set()

    def _within_budget(self, request: ModelRequest) -> Completion | NoVerdict | None:
        # No tokenizer makes more tokens than there are bytes.
        most_tokens = sum(len(each.content.encode()) + _MOST_TOKENS_PER_MESSAGE for each in request.messages)
        most_tokens += len(json.dumps(request.fields)) + _MOST_TOKENS_FOR_TOOLS if request.fields else 0
        bound = self._settings.cost(most_tokens, self._settings.max_new_tokens) or 0.0
        held, cost = bound + self._overrun, 0.0
        self._budget.hold(held)
        try:
            attempt = _Attempt(None) if self.stop.is_set() else self._send(request)
            cost = held if attempt.billable else 0.0
            if isinstance(attempt.result, Completion):
                self._keep(request, attempt.result)
                reply = attempt.result.reply
                if (known := self._settings.cost(reply.prompt_tokens, reply.output_tokens)) is not None:
                    # A server that ignores the limit on a reply's length will do so again.
                    cost, self._overrun = known, max(self._overrun, known - bound)
            return attempt.result
        finally:
            self._budget.settle(held, cost)

    def _send(self, request: ModelRequest) -> _Attempt:
        import openai

        path = "/chat/completions" if self._settings.api == "chat" else "/completions"
        body = wire.request_body(request, self._settings, self._refused)
        try:
            # The typed methods reject what some servers send.
            data = self.client.post(path, cast_to=bytes, body=body)
        except openai.APIStatusError as error:
            return self._declined(error.response, body)
        except openai.APITimeoutError:
            return _Attempt(NoVerdict(FailureKind.TIMEOUT, f"no reply in {self._settings.timeout_s:g} s"), True)
        except openai.APIConnectionError as error:
            detail = f"{self._access.base_url}: {self._quoted(str(error.__cause__ or error))}"
            return _Attempt(NoVerdict(FailureKind.CONNECTION, detail), type(error.__cause__).__name__ != "ConnectError")
        text = self._access.redacted(data.decode(errors="replace"))
        if completion := wire.read_completion(text, self._settings):
            self._answered = True
            return _Attempt(completion, True)
        return _Attempt(NoVerdict(FailureKind.SERVER_ERROR, f"not a completion: {self._quoted(text)}"), True)

    def _quoted(self, text: str) -> str:
        return " ".join(self._access.redacted(text).split())[:300]

    def _declined(self, response: Any, body: Mapping[str, Any]) -> _Attempt:
        status, text, url = response.status_code, response.text, self._access.base_url
        said = f"HTTP {status}: {self._quoted(text)}"
        if refused := wire.refused_options(status, text, body):
            self._refused |= refused
            return _Attempt(None)
        # Once the key has worked, a 403 is a filter's verdict on one prompt.
        if status == 401 or (status == 403 and not self._answered):
            raise self._access.denied(status)
        if status < 400:
            raise SetupError(f"{url} redirects (HTTP {status}), and is not followed. Give the final URL as base_url.")
        if status == 402 or "insufficient_quota" in text:
            raise SetupError(f"the account at {url} has no credit ({said}). Add some, and run this again.")
        if wire.lacks_model(status, text):
            raise SetupError(
                f"{url} does not serve '{self._settings.model}' ({said}). Check model, api and base_url, "
                "which mostly ends in /v1."
            )
        kind = wire.failure_kind(status, text)
        if kind.transient and (wait := wire.retry_after_s(response.headers)) is not None:
            if wait > _LONGEST_RETRY_AFTER_S:
                raise VulevalError(f"{url} asks for a pause of {duration(wait)}. The same command goes on after that.")
            self._resume_at = max(self._resume_at, time.monotonic() + wait)
        return _Attempt(NoVerdict(kind, said), status == 504)
