"""What a back end is set to and asked, and what it gives back."""

import json
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol

from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Reply
from vuleval.methods.cards.card import BACKEND_EXTRAS, backend_of

_RANGES = {
    "temperature": (0, 2),
    "top_p": (1e-6, 1),
    "top_logprobs": (0, 20),
    "concurrency": (1, 1024),
    "timeout_s": (0.01, 86400),
    "gpu_memory": (0.01, 1),
}
_POSITIVE = ("max_new_tokens", "tensor_parallel", "batch_size")
# The answer ends a reply, so only the log-probabilities of its last tokens are kept.
KEPT_TOKENS = 48
LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
# Fields of `extra` that cannot change a reply.
_UNKEYED_FIELDS = ("safety_identifier", "user", "metadata", "store", "service_tier", "prompt_cache_key")
# Tokenizers of code seldom split it more finely than this.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}| {2,4}|[^ ]")
_TOKENS_PER_MESSAGE = 8


@dataclass(frozen=True)
class LlmSettings:
    """The parameters of the `llm` card, checked. The card describes each."""

    model: str
    revision: str
    backend: str
    base_url: str
    api_key_env: str
    api: str
    prompt: str
    shots: int
    window: int
    max_prompt_tokens: int
    max_new_tokens: int
    temperature: float
    top_p: float
    stop: list[str]
    constrain: bool
    top_logprobs: int
    extra: dict[str, Any]
    input_price: float
    cached_input_price: float
    cache_write_price: float
    output_price: float
    concurrency: int
    timeout_s: float
    retries: int
    backoff_s: float
    device: str
    dtype: str
    tensor_parallel: int
    gpu_memory: float
    batch_size: int

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "LlmSettings":
        given = {**params, "backend": backend_of(params)}
        return cls(**{item.name: given[item.name] for item in fields(cls)})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = _RANGES.get(name, (int(name in _POSITIVE), float("inf")))
            if isinstance(value, int | float) and not least <= value <= most:
                raise UsageError(f"{name} is {value}. Give a number from {least:g} to {most:g}.")
        for name, known in (("backend", ("auto", *BACKEND_EXTRAS)), ("api", ("chat", "completions"))):
            if getattr(self, name) not in known:
                raise unknown_name(name, str(getattr(self, name)), known)
        if not self.model:
            raise UsageError("name the model with --set model=NAME, and its server with --set base_url=URL.")
        if not all(isinstance(text, str) and text for text in self.stop):
            raise UsageError('stop takes a list of texts, such as ["\\n\\n"].')
        # The value is not shown, as the likeliest mistake is to give the key itself.
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self.api_key_env):
            raise UsageError("api_key_env takes the name of an environment variable, not the key.")
        if self.base_url and self.backend != "endpoint":
            raise UsageError(f"backend={self.backend} uses no server. Clear it with --set base_url=.")
        if self.extra:
            self._check_extra()

    def _check_extra(self) -> None:
        if self.backend != "endpoint":
            raise UsageError("extra holds fields of a request to a server. Give a base_url, or leave it out.")
        try:
            json.dumps(self.extra, allow_nan=False)
        except (TypeError, ValueError):
            raise UsageError("extra takes only what JSON can hold: no dates, and no NaN.") from None
        for name, value in self.extra.items():
            if name in ("model", "messages", "prompt") or (name, bool(value)) == ("stream", True):
                raise UsageError(f"extra cannot set '{name}'. Take it out.")
            if name == "n" and value not in (1, None):
                raise UsageError("extra cannot set 'n'. For several replies, pass --trials.")
            if name in (*LIMIT_FIELDS, "top_logprobs") and value is not None and (type(value) is not int or value < 1):
                raise UsageError(f"'{name}' in extra takes a whole number above 0, or null.")

    @property
    def reply_limit(self) -> int | None:
        """The tokens that a reply may have. None if `extra` takes the limit away."""
        given = {"max_tokens": self.max_new_tokens} | self.extra
        return next(filter(None, map(given.get, LIMIT_FIELDS)), None)

    @property
    def wants_logprobs(self) -> bool:
        return bool(self.top_logprobs and self.extra.get("logprobs", True))

    @property
    def sampling(self) -> dict[str, Any]:
        """What shapes a reply, beside the model and the request."""
        names = ("api", "max_new_tokens", "temperature", "top_p", "stop", "top_logprobs")
        extra = {name: value for name, value in self.extra.items() if name not in _UNKEYED_FIELDS}
        return {name: getattr(self, name) for name in names} | ({"extra": extra} if extra else {})

    def cost(
        self, prompt_tokens: int | None, output_tokens: int | None, read: int = 0, written: int = 0
    ) -> float | None:
        """Of the prompt's tokens, some may have been `read` from the provider's cache, and some `written` to it."""
        priced = self.backend == "endpoint" and (self.input_price or self.output_price)
        if not priced or prompt_tokens is None or output_tokens is None:
            return None
        cached = (self.cached_input_price or self.input_price) * read
        cached += (self.cache_write_price or self.input_price) * written
        fresh = max(prompt_tokens - read - written, 0) * self.input_price
        return (fresh + cached + output_tokens * self.output_price) / 1e6

    def cost_of(self, reply: Reply) -> float | None:
        """What the server says that it billed, or else what the prices give."""
        if reply.cost is not None:
            return reply.cost
        return self.cost(reply.prompt_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens)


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
    # For an endpoint: more fields of the body, such as `tools`. `messages` among them is sent as it stands.
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False)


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
    # In a conversation: the assistant's whole message, with its tool calls and reasoning, to be sent back as it is.
    message: Mapping[str, Any] = field(default_factory=dict, compare=False)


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


def estimated_tokens(message: str) -> int:
    """An estimate on the high side, which needs no tokenizer."""
    return len(_PIECE.findall(message)) + _TOKENS_PER_MESSAGE
