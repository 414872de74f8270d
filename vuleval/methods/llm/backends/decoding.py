"""Makes a reply of a model's log-probabilities. Both engines use it, so they choose, stop and score alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import KEPT_TOKENS, Completion, LlmSettings, ReplyToken


class Question(NamedTuple):
    prompt: list[int]
    seed: int
    # The tokens of each reply that a constraint allows, if there is one.
    paths: list[list[int]]


class Decoding:
    """One reply as it grows. Log-probabilities are the model's own, before temperature and constraint."""

    def __init__(self, question: Question, settings: LlmSettings, tokenizer: Any, ends: set[int]) -> None:
        import torch

        self.question, self._settings, self._tokenizer, self._ends = question, settings, tokenizer, ends
        self._generator = torch.Generator().manual_seed(question.seed)
        self._made: list[int] = []
        # For each token, those that are listed in its place. One that the constraint forced has none.
        self._listed: list[Mapping[int, float]] = []
        self._stopped = False
        self._failure: NoVerdict | None = None
        self._add_forced()

    @property
    def ids(self) -> list[int]:
        return self.question.prompt + self._made

    @property
    def done(self) -> bool:
        return self._stopped or bool(self._failure) or len(self._made) >= self._settings.max_new_tokens

    def _open_paths(self) -> list[list[int]]:
        return [path[len(self._made) :] for path in self.question.paths if path[: len(self._made)] == self._made]

    @property
    def allowed(self) -> list[int]:
        """The tokens that may come next. Without a constraint it is empty, and any may."""
        return sorted({path[0] if path else min(self._ends) for path in self._open_paths()})

    def _text(self) -> tuple[str, bool]:
        """Up to the first stop text, and whether there is one."""
        text = self._tokenizer.decode(self._made, skip_special_tokens=True)
        stops = [text.index(stop) for stop in self._settings.stop if stop in text]
        return text[: min(stops, default=len(text))], bool(stops)

    def add(self, token: int, listed: Mapping[int, float]) -> None:
        if any(map(math.isnan, listed.values())):
            self._failure = NoVerdict(FailureKind.CRASH, "the model's output is not a number; try another dtype")
        self._made.append(token)
        self._listed.append(listed)
        # A whole answer needs no end token, unless it begins another.
        last = token in self._ends or self._open_paths() == [[]]
        self._stopped = last or (bool(self._settings.stop) and self._text()[1])

    def _draw(self, logprobs: Any) -> int:
        """A place in `logprobs`."""
        import torch

        if not self._settings.temperature or logprobs.isnan().any():
            return int(logprobs.argmax())
        chances, order = (logprobs / self._settings.temperature).softmax(0).sort(descending=True)
        chances[chances.cumsum(0) - chances >= self._settings.top_p] = 0
        return int(order[torch.multinomial(chances, 1, generator=self._generator)])

    def _add_forced(self) -> None:
        """The model need not be asked where it has no choice. The draw is still made, as stored replies made it."""
        import torch

        while not self.done and len(allowed := self.allowed) == 1:
            self.add(allowed[self._draw(torch.zeros(1))], {})

    def choose(self, listed: Mapping[int, float], logprobs: Any = None) -> None:
        """`listed` has the likeliest tokens and all that are allowed. A free choice needs every token's `logprobs`."""
        import torch

        if allowed := self.allowed:
            self.add(allowed[self._draw(torch.tensor([listed[token] for token in allowed]))], listed)
            self._add_forced()
        else:
            token = self._draw(logprobs)
            self.add(token, {**listed, token: float(logprobs[token])})

    def _token(self, token: int, listed: Mapping[int, float]) -> ReplyToken:
        decode: Callable[[Sequence[int]], str] = self._tokenizer.decode
        return ReplyToken(decode([token]), listed.get(token, 0.0), [(decode([at]), listed[at]) for at in listed])

    def result(self) -> Completion | NoVerdict:
        finish = "stop" if self._stopped else "length"
        reply = Reply(self._text()[0], "", finish, len(self.question.prompt), len(self._made))
        kept = map(self._token, self._made[-KEPT_TOKENS:], self._listed[-KEPT_TOKENS:])
        return self._failure or Completion(reply, tuple(kept) if self._settings.top_logprobs else ())


def end_tokens(tokenizer: Any, named: int | list[int] | None) -> set[int]:
    """`named` is what the checkpoint's generation settings call the end."""
    found = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return {token for token in found if token is not None}
