"""The JSON of OpenAI-compatible servers, with the ways in which they differ."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from operator import itemgetter
from typing import Any

from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import (
    KEPT_TOKENS,
    Completion,
    LlmSettings,
    ModelRequest,
    ReplyToken,
    transcript,
)

# A request does without these if the server refuses them by name. `max_tokens` then takes its newer name.
OPTIONAL = ("grammar", "structured_outputs", "logprobs", "seed", "max_tokens")
_MOST_LEGACY_LOGPROBS = 5
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum (model|context) length|(prompt|input) is too long|too many tokens", re.I
)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such|not a valid) model|is pinned to"
    r"|\bmodel\b[^\n]{0,120}?(does not exist|not found|been deprecated|been decommissioned)",
    re.I,
)
_FILTERED = re.compile(r"content_filter|content[_ ](management )?policy|usage polic", re.I)


def request_body(request: ModelRequest, settings: LlmSettings, refused: frozenset[str]) -> dict[str, Any]:
    chat = settings.api == "chat"
    body: dict[str, Any] = {"model": settings.model, "temperature": settings.temperature, "seed": request.seed}
    body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = settings.max_new_tokens
    if chat:
        body["messages"] = [message.as_json() for message in request.messages]
    else:
        body["prompt"] = transcript(request.messages)
    # Sent even at 1, since a server's own default may be lower.
    body["top_p"] = settings.top_p
    if settings.stop:
        body["stop"] = settings.stop
    if (top := settings.top_logprobs) and not request.fields and "logprobs" not in refused:
        body |= {"logprobs": True, "top_logprobs": top} if chat else {"logprobs": min(top, _MOST_LEGACY_LOGPROBS)}
    if request.choices:
        # There is no common way to ask for this. The first is llama-server's, the second vLLM's.
        quoted = (re.sub(r'["\\]', r"\\\g<0>", choice) for choice in request.choices)
        body["grammar"] = "root ::= " + " | ".join(f'"{choice}"' for choice in quoted)
        body["structured_outputs"] = {"choice": list(request.choices)}
    return {name: value for name, value in {**body, **request.fields}.items() if name not in refused}


def _text(value: object) -> str:
    if isinstance(value, list):
        return "".join(_text(part.get("text")) for part in value)
    if not isinstance(value, str | None):
        raise TypeError("not text")
    # JSON can spell half of a surrogate pair, which no file can hold.
    return (value or "").encode(errors="replace").decode()


def _tokens(logprobs: Any) -> tuple[ReplyToken, ...]:
    """In the chat shape or the legacy one, whichever API was called. Anything else counts as none."""
    pair = itemgetter("token", "logprob")
    rows: list[tuple[Any, ...]]
    try:
        if "content" in logprobs:
            rows = [(*pair(row), map(pair, row.get("top_logprobs") or ())) for row in logprobs["content"]]
        else:
            tops = [(top or {}).items() for top in logprobs["top_logprobs"]]
            rows = list(zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True))
        return tuple(
            ReplyToken(str(text), float(logprob), [(str(other), float(n)) for other, n in top if n is not None])
            for text, logprob, top in rows[-KEPT_TOKENS:]
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        return ()


def other_model(asked: str, served: str) -> str:
    """The served name, unless it is the one asked for or a dated snapshot of it. A path is cut to its last part."""
    asked, served = (re.split(r"[/\\]", name.rstrip("/"))[-1] for name in (asked, served))
    same = re.fullmatch(re.escape(asked) + r"(-\d{4}[\d-]*|@main|:latest)?", served, re.I)
    return "" if same else served[:100]


def read_completion(body: str, settings: LlmSettings) -> Completion | None:
    """None if the body is not one completion."""
    try:
        data = json.loads(body)
        (choice,) = data["choices"]
        message = choice["message"] if settings.api == "chat" else {"content": choice["text"]}
        refusal, usage = _text(message.get("refusal")), data.get("usage") or {}
        counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
        prompt_tokens, output_tokens = (n if type(n) is int and 0 <= n < 2**31 else None for n in counts)
        reply = Reply(
            refusal or _text(message.get("content")),
            _text(message.get("reasoning_content") or message.get("reasoning")),
            "refusal" if refusal else _text(choice.get("finish_reason")),
            prompt_tokens,
            output_tokens,
            other_model=other_model(settings.model, _text(data.get("model"))),
        )
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return None
    # Gateways report a failure of the model behind them in this way.
    if reply.finish == "error":
        return None
    # Servers refuse some of the nulls and empty lists that they send themselves.
    whole = {name: value for name, value in message.items() if value not in (None, [])}
    return Completion(reply, _tokens(choice.get("logprobs")), {"role": "assistant", "content": ""} | whole)


def failure_kind(status: int, text: str) -> FailureKind:
    if status == 429:
        return FailureKind.RATE_LIMITED
    if status == 408:
        return FailureKind.TIMEOUT
    if status >= 500 or status == 409:
        return FailureKind.SERVER_ERROR
    # Only after 5xx: a busy server may blame a context that it shares among requests.
    if status == 413 or _TOO_LONG.search(text):
        return FailureKind.TOO_LONG
    return FailureKind.REFUSED if _FILTERED.search(text) else FailureKind.REJECTED


def lacks_model(status: int, text: str) -> bool:
    return status in (404, 405, 410) or (status in (400, 422) and bool(_NO_MODEL.search(text)))


def refused_options(status: int, text: str, body: Mapping[str, Any]) -> set[str]:
    """The optional parameters that an error blames."""
    if status not in (400, 403, 422) or _TOO_LONG.search(text):
        return set()
    named = {name for name in OPTIONAL if name in body and re.search(rf"(?<![a-z]){name}\b", text)}
    return named if "max_completion_tokens" in text else named - {"max_tokens"}


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` is seconds or a date. OpenAI also gives milliseconds."""
    readers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None
