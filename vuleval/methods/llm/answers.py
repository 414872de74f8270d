"""Reads the answer out of a reply, as a last line in the stated format or as JSON."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import ReplyToken
from vuleval.methods.llm.json_answers import JsonAnswer, json_answer

# What Markdown may put around the words of an answer.
_DRESS = r"""[\s*_`"'#>-]"""
_THOUGHT_START = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[THINK\]", re.I)
_THOUGHT_END = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]", re.I)
_REFUSAL = re.compile(
    r"\b(?:I|we) (?:can.?t|cannot|can not|won.?t|will not|(?:am|are) (?:unable|not able) to) "
    r"(?:help|assist|comply|provide|fulfil|support|do that)"
    r"|\bI.m (?:unable|not able) to (?:help|assist)|\bI must decline",
    re.I,
)
# An answer ends a reply, so no more than this need be searched.
_TAIL = 1000


@dataclass(frozen=True)
class AnswerFormat:
    """A reply ends with `KEYWORD: LABEL`."""

    keyword: str
    labels: tuple[str, ...]

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(f"{self.keyword}: {label}" for label in self.labels)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        labels = "|".join(f"({re.escape(label)})" for label in self._longest_first)
        return re.compile(rf"{re.escape(self.keyword)}{_DRESS}{{0,8}}:{_DRESS}*+(?:{labels})(?![^\W_])", re.I)

    @cached_property
    def _longest_first(self) -> list[str]:
        return sorted(self.labels, key=len, reverse=True)

    def _label(self, found: re.Match[str]) -> str:
        return self._longest_first[(found.lastindex or 1) - 1]

    def defused(self, code: str) -> str:
        """The code with the colon of anything like an answer changed, so that quoting it answers nothing."""
        return self._pattern.sub(lambda found: found[0].replace(":", ";", 1), code)

    def _final(self, text: str) -> str | None:
        text = text[-_TAIL:]
        if not (found := list(self._pattern.finditer(text))):
            return None
        before, after = text[: found[-1].start()], text[found[-1].end() :]
        if not re.fullmatch(rf"(?:{_DRESS}|[.!])*+", after):
            return None
        # It must start a line or a sentence: `not vulnerable: yes` is no answer.
        lead = re.sub(rf"{_DRESS}", "", before.rpartition("\n")[2])
        if lead and lead[-1] not in ".!?:" and not lead.lower().endswith(("answeris", "verdictis")):
            return None
        # Nor is a list of the choices.
        if len(found) > 1 and self._label(found[-2]) != self._label(found[-1]):
            between = before[found[-2].end() :]
            if re.fullmatch(r"[\W_]*+(?:or)?[\W_]*+", between, re.I):
                return None
        return self._label(found[-1])

    def read(self, reply: Reply) -> str | NoVerdict:
        """The label, as this format spells it."""
        if reply.finish in ("refusal", "content_filter"):
            return NoVerdict(FailureKind.REFUSED, _start(reply.text) or "the server withheld the reply")
        text = _spoken(reply)
        # Even one that happens to end in an answer, as the model had more to say.
        if reply.finish == "length" or _THOUGHT_START.search(text):
            return NoVerdict(FailureKind.CUT_OFF, "the reply was cut off; raise max_new_tokens")
        if not text:
            return NoVerdict(FailureKind.EMPTY, "the reply is empty")
        if label := self._final(text):
            return label
        if found := json_answer(text, self.keyword, self.labels):
            return found.label
        return NoVerdict(FailureKind.REFUSED if _REFUSAL.search(text[:300]) else FailureKind.UNREADABLE, _start(text))

    def details(self, reply: Reply) -> JsonAnswer | None:
        """None unless the answer was given as JSON."""
        text = _spoken(reply)
        return None if self._final(text) else json_answer(text, self.keyword, self.labels)

    def chance(self, label: str, given: str, tokens: Sequence[ReplyToken]) -> float | None:
        """The probability of `label` among two labels, at the token where the reply's answer `given` begins."""
        found = list(self._pattern.finditer("".join(token.text for token in tokens)))
        if not found or self._label(found[-1]) != given:
            return None
        offset = found[-1].start(found[-1].lastindex or 0)
        for token in tokens:
            if (offset := offset - len(token.text)) < 0:
                return self._share(label, given, token)
        return None

    def _share(self, label: str, given: str, token: ReplyToken) -> float | None:
        listed = [(text, math.exp(min(logprob, 0))) for text, logprob in token.top]
        # Whatever is not listed is no likelier than the last that is, nor than all that is left over.
        least = min((chance for _, chance in listed), default=1.0)
        if all(text != token.text for text, _ in listed):
            listed.append((token.text, math.exp(min(token.logprob, 0))))
        unlisted = max(0.0, min(least, 1 - sum(chance for _, chance in listed)))
        chances = dict.fromkeys(self.labels, 0.0)
        for text, chance in listed:
            word = re.sub(r"^[\W_]+|[\W_]+$", "", text).lower()
            begun = [each for each in self.labels if word and each.lower().startswith(word)]
            if len(begun) == 1:
                chances[begun[0]] += chance
        # A constraint can force a token that the model ranks below all that are listed. Then the other label's
        # probability could be anything, and there is no score.
        if not chances[given] or (not all(chances.values()) and unlisted > chances[given] and token.top):
            return None
        chances = {each: chance or unlisted for each, chance in chances.items()}
        share = chances[label] / sum(chances.values())
        return share if math.isfinite(share) else None


def _spoken(reply: Reply) -> str:
    return _THOUGHT_END.split(reply.text)[-1].strip()


def _start(text: str) -> str:
    return " ".join(text[:1000].split())[:120]
