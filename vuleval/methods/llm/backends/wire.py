"""Reads the replies of OpenAI-compatible servers, with the ways in which they differ."""

import json
import math
import re
from contextlib import suppress
from operator import itemgetter
from typing import Any

from vuleval.core.records import Reply
from vuleval.methods.llm.backends.interface import KEPT_TOKENS, Completion, LlmSettings, ReplyToken

# Gemini adds a reason to the usual word, and gateways pass on each provider's own.
_FINISHES = {
    "content_filter": re.compile(r"filter|safety|prohibited|recitation|blocklist|spii|guardrail", re.I),
    "length": re.compile(r"length|max_(output_)?tokens", re.I),
}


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


def _count(table: Any, name: str) -> int | None:
    value = table.get(name) if isinstance(table, dict) else None
    return value if type(value) is int and 0 <= value < 2**31 else None


def _billed(usage: dict[str, Any]) -> float | None:
    """OpenRouter's own figure. With the user's key for the provider behind it, that is only its fee."""
    parts = [usage.get("cost")]
    parts += [(usage.get("cost_details") or {}).get("upstream_inference_cost")] if usage.get("is_byok") else []
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    """Gemini and xAI leave thinking out of `completion_tokens`, and bill it all the same."""
    prompt, said, total = (_count(usage, f"{name}_tokens") for name in ("prompt", "completion", "total"))
    thought = _count(usage.get("completion_tokens_details"), "reasoning_tokens") or 0
    output = said + thought if said is not None and thought > said else said
    if prompt is not None and total is not None and total >= prompt:
        output = max(output or 0, total - prompt)
    return {
        "prompt_tokens": prompt,
        "output_tokens": output,
        "reasoning_tokens": thought or (output or 0) - (said or 0),
        **{
            name: _count(usage.get("prompt_tokens_details"), name) or 0
            for name in ("cached_tokens", "cache_write_tokens")
        },
        "cost": _billed(usage),
    }


def read_completion(body: str, settings: LlmSettings) -> Completion | None:
    """None if the body is not one completion."""
    try:
        data = json.loads(body)
        (choice,) = data["choices"]
        finish = _text(choice.get("finish_reason"))
        finish = next((name for name, words in _FINISHES.items() if words.search(finish)), finish)
        if finish in _FINISHES:
            # A reply that was withheld, or was all thought, may have no message at all.
            choice = {"text": ""} | choice | {"message": choice.get("message") or {}}
        message = choice["message"] if settings.api == "chat" else {"content": choice["text"]}
        refusal = _text(message.get("refusal"))
        reply = Reply(
            refusal or _text(message.get("content")),
            _text(message.get("reasoning_content") or message.get("reasoning")),
            "refusal" if refusal else finish,
            other_model=other_model(settings.model, _text(data.get("model"))),
            **_usage(data.get("usage") or {}),
        )
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return None
    # Gateways report a failure of the model behind them in this way.
    if reply.finish == "error":
        return None
    # Servers refuse some of the nulls and empty lists that they send themselves.
    whole = {name: value for name, value in message.items() if value not in (None, [])}
    return Completion(reply, _tokens(choice.get("logprobs")), {"role": "assistant", "content": ""} | whole)


def status_inside(body: str) -> int | None:
    """OpenRouter answers 200 before its provider does, and then gives that one's status in the body."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        data = json.loads(body)
        if 400 <= (code := int((data if "error" in data else data["choices"][0])["error"]["code"])) < 600:
            return code
    return None
