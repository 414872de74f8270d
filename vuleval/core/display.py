"""Makes a user's text safe to look at."""

import re
from collections.abc import Sequence

# Control characters, which drive a terminal, and the marks that reorder text around them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text with those characters spelled out as escapes. Tabs and line ends stay."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n").removesuffix("\r"))


def titled(run: str, name: str | None) -> str:
    """A run as tables show it, with the name that its user gave it."""
    return f"{name} ({run})" if name else run


def one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", visible(text))


def twin_numbers(names: Sequence[str]) -> list[str]:
    """What to put after each name, so that equal ones can be told apart."""
    return [f" #{names[: at + 1].count(name)}" * (names.count(name) > 1) for at, name in enumerate(names)]


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few, and how many are left. Semicolons part them if one has a comma of its own."""
    shown, left = names[:most], len(names) - most
    comma, joint = ("; ", "; and") if any("," in name for name in shown) else (", ", " and")
    return comma.join(shown) + f"{joint} {left:,} more" * (left > 0)
