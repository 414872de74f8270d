"""Reads one date as a person types it."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from vuleval.core.errors import UsageError

_DAY_FIRST = "%d %m %Y"
_ORDERS = ("%Y", "%Y %m", "%m %Y", "%Y %m %d", _DAY_FIRST, "%m %d %Y")
_NAMED_MONTH = ("%B %Y", "%Y %B", "%d %B %Y", "%B %d %Y", "%Y %B %d")
_PATTERNS = (*_ORDERS, *_NAMED_MONTH, *(pattern.replace("%B", "%b") for pattern in _NAMED_MONTH))


def parse_date(flag: str, text: str) -> datetime:
    """In UTC, unless it names a zone. A year, a month or a day stands for its start."""
    with suppress(ValueError, OverflowError):
        exact = datetime.fromisoformat(re.sub(r" ?(?:UTC|GMT)$", "Z", text.strip()))
        return exact.astimezone(UTC) if exact.tzinfo else exact.replace(tzinfo=UTC)
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?i)(?<=\d)(?:st|nd|rd|th)\b|(?<=\bsep)t\b", "", text)))
    readings = {}
    for pattern in _PATTERNS:
        with suppress(ValueError):
            readings[pattern] = datetime.strptime(words, pattern).replace(tzinfo=UTC)
    # With dots, the day comes first by custom.
    days = {readings[_DAY_FIRST]} if "." in text and _DAY_FIRST in readings else set(readings.values())
    if len(days) > 1:
        either = " or ".join(day.date().isoformat() for day in sorted(days))
        raise UsageError(f"{flag} {text} may be {either}. Write the one that you mean.")
    if not days:
        raise UsageError(f"{flag} {text}: give a day, a month or a year, such as 2025-06-30, 2025-06 or 2025.")
    return days.pop()


def date_text(date: datetime) -> str:
    return f"{date:%Y-%m-%d %H:%M:%S} UTC".removesuffix(" 00:00:00 UTC")
