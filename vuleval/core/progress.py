"""How long work tells the user where it stands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Earlier releases had it here.
from vuleval.core.display import some as some


class Progress:
    """Says nothing. The command line has a subclass that writes to stderr."""

    def note(self, text: str) -> None:
        """A line of plain text."""

    def warn(self, text: str) -> None:
        """A line about something that weakens the result."""

    def agrees(self, question: str) -> bool:
        """The user's answer, and no where nobody can be asked."""
        return False

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """A bar with an estimate of the time left. Call the yielded function with each amount done."""
        yield lambda amount: None


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
