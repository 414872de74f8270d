"""What a server's error means. Providers agree on few statuses, so their words count too."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from vuleval.core.records import FailureKind

_ECHO = re.compile(r"""input\\*['"]: .*|input\\*":.*""", re.S)
TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum (model|context|prompt) length|(prompt|input) is too long"
    r"|too many tokens|input token count.{0,40}exceeds|request too large|string_above_max_length",
    re.I,
)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such|not a valid) model|is pinned to"
    r"|\bmodel\b[^\n]{0,120}?(does not exist|not found|been deprecated|been decommissioned)",
    re.I,
)
# These say for certain that one prompt was filtered. Other words about a policy may concern the whole account.
ONE_PROMPT = re.compile(r"content_filter|content management policy|input was flagged|invalid_prompt", re.I)
POLICY = re.compile(r"cyber_policy|content[_ ]policy|usage polic|moderation", re.I)
BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|(valid|incorrect)[ _](x-)?api[ _-]key", re.I)
NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|credit balance|credits are depleted|billing_(hard_limit|not_active)"
    r"|(spend(ing)?|key) (limit|cap) (exceeded|reached)|API usage limits",
    re.I,
)
DAILY_QUOTA = re.compile(r"per[ _-]?day|daily (quota|limit)", re.I)
# OpenAI's answer, with HTTP 400, when thinking has used up the whole reply.
USED_UP = re.compile(r"could not finish the message because max_tokens", re.I)
_DELAY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?(?:ms|h|m|s)){1,3})", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def own_words(text: str) -> str:
    """An error up to where it quotes the request, as code and field names in there would be taken for its cause."""
    return _ECHO.sub("", text)


def failure_kind(status: int, text: str) -> FailureKind:
    if status == 429:
        # One that is over the whole allowance of a minute can never pass.
        return FailureKind.TOO_LONG if "request too large" in text.lower() else FailureKind.RATE_LIMITED
    if status == 408:
        return FailureKind.TIMEOUT
    if status >= 500 or status == 409:
        return FailureKind.SERVER_ERROR
    # Only after 5xx: a busy server may blame a context that it shares among requests.
    if status == 413 or TOO_LONG.search(text):
        return FailureKind.TOO_LONG
    return FailureKind.REFUSED if ONE_PROMPT.search(text) or POLICY.search(text) else FailureKind.REJECTED


def lacks_model(status: int, text: str) -> bool:
    return status in (404, 405, 410) or (status in (400, 422) and bool(_NO_MODEL.search(text)))


def retry_after_s(headers: Mapping[str, str], text: str = "") -> float | None:
    """`Retry-After` is seconds or a date. OpenAI also gives milliseconds, and Gemini says it in the body alone."""
    readers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: sum(
            float(n) * _SECONDS[unit]
            for n, unit in re.findall(r"([\d.]+) ?(ms|h|m|s)", _DELAY.findall(text.lower())[0])
        ),
    )
    for read in readers:
        with suppress(LookupError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None
