"""Sends requests to an endpoint from many threads: within the budget, again after a fault, and never in vain.

The first request goes alone. An unexplained HTTP 4xx is held against a prompt only once the server has answered a
later request. A delay that the server names pauses every request, and one over 15 minutes stops the run.

Before it is sent, a request holds the most that it could cost. One that times out, is dropped or reports no usage is
charged that much. Some providers let a model think past its limit, so near the budget it gets one request at a time.
"""

import json
import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from vuleval.core.errors import SetupError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.progress import duration
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends import faults, wire
from vuleval.methods.llm.backends.access import EndpointAccess, open_client
from vuleval.methods.llm.backends.cache import ReplyCache
from vuleval.methods.llm.backends.dialect import RAISED, THINKING_LIMIT, Dialect, names
from vuleval.methods.llm.backends.interface import Completion, Keep, Message, ModelRequest
from vuleval.methods.llm.backends.watching import CUT_BY_SERVER, CutOffs, was_cut

Result = Completion | NoVerdict

# For the cost limit: the most that a chat template may add to a message, and a provider to explain tools.
_MOST_TOKENS_PER_MESSAGE, _MOST_TOKENS_FOR_TOOLS = 64, 1024
# What is kept free for each request in flight, as some providers let a model think past the limit on its reply.
_LONGEST_THOUGHT = 32_768
# A small window is not given over to thinking beyond this.
_LEAST_THINKING_LIMIT = 1024
_LONGEST_BACKOFF_S = 60
_LONGEST_RETRY_AFTER_S = 900
# How long the others wait for the first request to show that the key and the model are right.
_HEAD_START_S = 5
# After this many requests in a row have lost every attempt, the server is taken to be down or the quota spent.
_DOWN_AFTER = 8
_HARMLESS = Message("user", "Reply with the word OK.")


class _Attempt(NamedTuple):
    """`result` is None if the request should be sent again at once, in another form."""

    result: Result | None
    # Whether the server may have done the work, and so may charge for it.
    billable: bool = False


def _harmless(request: ModelRequest) -> ModelRequest:
    """The request with its instructions and fields, and none of its code. It has no key, and so is not kept."""
    if "messages" in request.fields:
        opening = [each for each in request.fields["messages"][:1] if each["role"] == "system"]
        return replace(request, key="", fields={**request.fields, "messages": [*opening, _HARMLESS.as_json()]})
    return replace(request, key="", messages=(*request.messages[:-1], _HARMLESS))


class Session:
    """What the threads of one batch of requests share."""

    def __init__(self, dialect: Dialect, access: EndpointAccess, setup: Setup, keep: Keep | None) -> None:
        self._dialect, self._settings, self._access, self._setup = dialect, dialect.settings, access, setup
        self._cache = ReplyCache(setup.cache_dir)
        self._keep = keep or self._cache.put
        self.client = open_client(access, self._settings.timeout_s)
        self.stop = threading.Event()
        self._first, self._opened, self._probing = threading.Lock(), threading.Event(), threading.Lock()
        self._resume_at, self._unreached, self._throttled = 0.0, 0, 0
        # How many requests are under way, and when the latest that got a reply was sent.
        self._traffic, self._busy, self._worked_at = threading.Condition(), 0, 0.0
        self._cut_offs, self._warned = CutOffs(self._settings), threading.Lock()

    def converse(
        self, messages: Sequence[Mapping[str, Any]], fields: Mapping[str, Any], trial: int = 0, episode: str = ""
    ) -> Result | None:
        """The next turn of any conversation, from the cache if it is there. None once `stop` is set.

        Each `episode` keeps its own replies, so that two that ask alike cannot overwrite each other's. It is not sent.
        """
        settings, body = self._settings, {**fields, "messages": list(messages)}
        model = self._access.base_url, settings.model, settings.revision
        key = digest([model, settings.sampling, self._setup.seed, trial, json.dumps(body, sort_keys=True)])
        request = ModelRequest(digest([key, episode]) if episode else key, (), int(key[:8], 16) >> 1, fields=body)
        result = self._cache.get(request) or self.ask(request)
        if not isinstance(result, Completion):
            return result
        self._cut_offs.see(result.reply)
        return replace(result, reply=replace(result.reply, cost=settings.cost_of(result.reply)))

    def ask(self, request: ModelRequest) -> Result | None:
        if self._unreached >= _DOWN_AFTER:
            return NoVerdict(FailureKind.CONNECTION, f"not sent, as {self._access.base_url} does not answer")
        if not self._first.acquire(blocking=False):
            self._opened.wait(_HEAD_START_S)
        try:
            result = self._persist(request)
            if isinstance(result, NoVerdict) and result.kind in (FailureKind.REJECTED, FailureKind.REFUSED):
                return self._proven(request, result)
            return result
        except Exception:
            # Before the others are let go, so that none of them repeats the mistake.
            self.stop.set()
            raise
        finally:
            self._opened.set()

    def _proven(self, request: ModelRequest, failure: NoVerdict) -> NoVerdict | None:
        """A refusal is a prompt's outcome only if the server answers a later request. One is made if none comes."""
        since = time.monotonic()
        if not faults.ONE_PROMPT.search(failure.detail):
            with self._traffic:
                self._traffic.wait_for(lambda: self._worked_at >= since or not self._busy)
            with self._probing:
                if self._worked_at < since and not isinstance(probe := self._persist(_harmless(request)), Completion):
                    if probe is None or probe.kind.transient:
                        return probe
                    self.stop.set()
                    raise self._hopeless(failure)
        return NoVerdict(failure.kind, f"the server turned this prompt down ({failure.detail})")

    def _hopeless(self, failure: NoVerdict) -> SetupError:
        remedy = """Mend what it names. To leave a field out, pass --set 'extra={"FIELD": null}'."""
        if failure.kind == FailureKind.REFUSED:
            remedy = "The account seems to be blocked. Ask the provider to allow security work on it."
        return SetupError(
            f"{self._access.base_url} turns down every request, even one without code ({failure.detail}). {remedy} "
            "The replies so far are kept."
        )

    def _persist(self, request: ModelRequest) -> Result | None:
        with self._traffic:
            self._busy += 1
        try:
            return self._with_retries(request)
        finally:
            with self._traffic:
                self._busy -= 1
                self._traffic.notify_all()

    def _with_retries(self, request: ModelRequest) -> Result | None:
        failures, failed_at, wait_until, room = 0, time.monotonic(), 0.0, THINKING_LIMIT
        while self._waited(wait_until):
            raised = self._dialect.needs_room
            if (result := self._within_budget(request, room if raised else None)) is None:
                continue
            kind = result.kind if isinstance(result, NoVerdict) else None
            if raised and kind == FailureKind.TOO_LONG and room > _LEAST_THINKING_LIMIT:
                room //= 2
                continue
            throttled = kind == FailureKind.RATE_LIMITED
            if throttled and self._worked_at > failed_at:
                # Others get through, so this one only has to wait its turn.
                failures = min(failures, 1, max(self._settings.retries - 1, 0))
            if not (kind and kind.transient) or failures == self._settings.retries:
                self._unreached = self._unreached + 1 if kind == FailureKind.CONNECTION else 0
                self._throttled = self._throttled + 1 if throttled else 0
                if self._throttled >= _DOWN_AFTER:
                    raise VulevalError(
                        f"{self._access.base_url} keeps refusing for its rate limit ({result}). "
                        "Raise the quota, or wait. The same command goes on from there."
                    )
                return result
            self._opened.set()
            # Rate limits mostly count by the minute, so those pauses must add up to one.
            growth = 4 if throttled and self._resume_at < time.monotonic() else 2
            pause = min(self._settings.backoff_s * growth ** min(failures, 20), _LONGEST_BACKOFF_S)
            failures, failed_at = failures + 1, time.monotonic()
            wait_until = failed_at + pause * random.uniform(0.6, 1)
        return None

    def _waited(self, until: float) -> bool:
        """Waits out this request's pause and any that the server set for all. False if told to stop."""
        while (left := max(until, self._resume_at) - time.monotonic()) > 0 and not self.stop.wait(left):
            pass
        return not self.stop.is_set()

    def _within_budget(self, request: ModelRequest, room: int | None) -> Result | None:
        """`room` replaces the limit on the reply's length."""
        settings, dialect, budget = self._settings, self._dialect, self._setup.budget
        # No tokenizer makes more tokens than there are bytes.
        most_tokens = sum(len(each.content.encode()) + _MOST_TOKENS_PER_MESSAGE for each in request.messages)
        most_tokens += len(json.dumps(request.fields)) + _MOST_TOKENS_FOR_TOOLS if request.fields else 0
        most_tokens += len(json.dumps(settings.extra)) if settings.extra else 0
        limit = room or settings.reply_limit or _LONGEST_THOUGHT
        bound, unbridled = (settings.cost(most_tokens, n, 0, most_tokens) or 0.0 for n in (limit, _LONGEST_THOUGHT))
        most = max(bound, settings.cost(most_tokens, limit) or 0.0) + dialect.overrun
        held, cost = most if dialect.thinks is False else max(most, unbridled), 0.0
        budget.hold(most, held)
        try:
            # The wait for the budget may have been long, and the replies meanwhile dearer than expected.
            if self.stop.is_set() or most < bound + dialect.overrun or dialect.needs_room != bool(room):
                return None
            body, sent_at = dialect.body(request, limit), time.monotonic()
            result, billable = self._send(body)
            cost = most if billable else 0.0
            if not isinstance(result, Completion):
                return result
            reply = self._annotated(result.reply, body, raised=bool(room))
            if (known := settings.cost_of(reply)) is not None:
                cost, dialect.overrun = known, max(dialect.overrun, known - bound)
            dialect.thinks = bool(dialect.thinks or reply.reasoning or reply.reasoning_tokens or dialect.overrun)
            with self._traffic:
                self._worked_at = max(self._worked_at, sent_at)
                self._traffic.notify_all()
            if request.key and dialect.outgrown(reply):
                dialect.needs_room = True
                return None
            result = replace(result, reply=reply)
            if request.key:
                self._keep(request, result)
            return result
        finally:
            budget.settle(held, cost)

    def _annotated(self, reply: Reply, body: Mapping[str, Any], raised: bool) -> Reply:
        if (cut := was_cut(body, reply.prompt_tokens)) and self._warned.acquire(blocking=False):
            self._setup.progress.warn(
                f"{self._access.base_url} read only {reply.prompt_tokens:,} tokens of a longer prompt. Name its window "
                "with --set window=N, after widening it if you can. Ollama takes it from OLLAMA_CONTEXT_LENGTH."
            )
        return replace(reply, ignored=self._dialect.dropped(body), remarks=(RAISED,) * raised + (CUT_BY_SERVER,) * cut)

    def _send(self, body: Mapping[str, Any]) -> _Attempt:
        import openai

        path = "/chat/completions" if self._settings.api == "chat" else "/completions"
        try:
            # The typed methods reject what some servers send.
            data = self.client.post(path, cast_to=bytes, body=body)
        except openai.APIStatusError as error:
            return self._declined(error.response.status_code, error.response.text, error.response.headers, body)
        except openai.APITimeoutError:
            return _Attempt(NoVerdict(FailureKind.TIMEOUT, f"no reply in {self._settings.timeout_s:g} s"), True)
        except openai.APIConnectionError as error:
            detail = f"{self._access.base_url}: {self._quoted(str(error.__cause__ or error))}"
            return _Attempt(NoVerdict(FailureKind.CONNECTION, detail), type(error.__cause__).__name__ != "ConnectError")
        text = self._access.redacted(data.decode(errors="replace"))
        if completion := wire.read_completion(text, self._settings):
            return _Attempt(completion, True)
        if status := wire.status_inside(text):
            return _Attempt(self._declined(status, text, {}, body).result, status >= 500)
        return _Attempt(NoVerdict(FailureKind.SERVER_ERROR, f"not a completion: {self._quoted(text)}"), True)

    def _quoted(self, text: str) -> str:
        return " ".join(self._access.redacted(text).split())[:300]

    def _declined(self, status: int, text: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> _Attempt:
        text, url = faults.own_words(text), self._access.base_url
        said, kind = f"HTTP {status}: {self._quoted(text)}", faults.failure_kind(status, text)
        if status == 402 or faults.NO_CREDIT.search(text):
            raise SetupError(f"the account at {url} has no credit ({said}). Add some, and run this again.")
        if status == 401 or (status in (400, 403) and faults.BAD_KEY.search(text)):
            raise self._access.denied(status)
        if status < 400:
            raise SetupError(f"{url} redirects (HTTP {status}), and is not followed. Give the final URL as base_url.")
        if faults.USED_UP.search(text):
            return _Attempt(Completion(Reply("", finish="length"), (), {"role": "assistant", "content": ""}), True)
        if kind == FailureKind.REJECTED:
            if status in (400, 403, 422) and self._dialect.adapt(text, body):
                return _Attempt(None)
            if self._dialect.needs_room and names(text, "max_(completion_|output_)?tokens"):
                return _Attempt(NoVerdict(FailureKind.TOO_LONG, said))
            self._check_set_up(status, text, said, body)
        if kind == FailureKind.RATE_LIMITED and faults.DAILY_QUOTA.search(text):
            raise VulevalError(f"the day's quota at {url} is spent ({said}). The same command goes on once it is back.")
        if kind.transient and (wait := faults.retry_after_s(headers, text)) is not None:
            if wait > _LONGEST_RETRY_AFTER_S:
                raise VulevalError(f"{url} asks for a pause of {duration(wait)}. The same command goes on after that.")
            self._resume_at = max(self._resume_at, time.monotonic() + wait)
        if (certain := faults.ONE_PROMPT.search(text)) and certain[0] not in said:
            said += f" ({certain[0]})"
        return _Attempt(NoVerdict(kind, said), status == 504)

    def _check_set_up(self, status: int, text: str, said: str, body: Mapping[str, Any]) -> None:
        url = self._access.base_url
        if faults.lacks_model(status, text):
            raise SetupError(
                f"{url} does not serve '{self._settings.model}' ({said}). Check model, api and base_url, "
                "which mostly ends in /v1."
            )
        if status == 403 and not self._worked_at and (names(text, "key") or not self._access.has_key):
            raise self._access.denied(status)
        for name in self._settings.extra.keys() & body.keys() if not self._worked_at else ():
            if names(text, re.escape(name)):
                raise SetupError(f"{url} refuses the field '{name}' ({said}). Change it in extra, or take it out.")
