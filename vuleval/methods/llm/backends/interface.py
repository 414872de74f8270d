"""What a back end is asked, and what it gives back."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Reply

# The answer ends a reply, so only the log-probabilities of its last tokens are kept.
KEPT_TOKENS = 48


class Message(NamedTuple):
    role: str
    content: str

    def as_json(self) -> dict[str, Any]:
        """Without the fields that are at their defaults."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults.get(name)}

    def as_key(self) -> list[Any]:
        """Stored replies are keyed on the role and the content, so any further field counts only once it is used."""
        return [self.role, self.content, *list(self.as_json().items())[2:]]


@dataclass(frozen=True)
class ModelRequest:
    """`key` stands for all that shapes the reply. With `choices`, the reply should be exactly one of them."""

    key: str
    messages: tuple[Message, ...]
    seed: int
    choices: tuple[str, ...] = ()


class ReplyToken(NamedTuple):
    """One token of a reply, with the likeliest ones in its place."""

    text: str
    logprob: float
    top: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class Completion:
    """`reply.finish` is `length` if the reply was cut off, and `refusal` or `content_filter` if it was withheld."""

    reply: Reply
    tokens: tuple[ReplyToken, ...] = ()


Keep = Callable[[ModelRequest, Completion], None]
Results = Generator[tuple[ModelRequest, Completion | NoVerdict], None, None]


class Backend(Protocol):
    """Building one and asking for its identity import nothing heavy and call no server."""

    def identity(self) -> Mapping[str, Any]:
        """JSON that says which model answers, without any credential."""

    def window(self) -> int:
        """Tokens for the prompt and the reply together, or 0 if unknown."""

    def count(self, messages: Sequence[Message]) -> int:
        """The prompt's length in tokens."""

    def markers(self) -> Sequence[str]:
        """The model's control tokens, as far as they are known. Code must not spell them."""

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        """One result per request, in any order. `keep` gets each reply the moment that it arrives."""


def transcript(messages: Sequence[Message]) -> str:
    """A chat as plain text, for a model that continues text."""
    parts = [f"Reply:\n{each.content}" if each.role == "assistant" else each.content for each in messages]
    return "\n\n".join([*parts, "Reply:\n"])
