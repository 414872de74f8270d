"""The body of a request, fitted to what one server has shown that it takes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vuleval.core.records import Reply
from vuleval.methods.llm.backends.interface import LIMIT_FIELDS, LlmSettings, ModelRequest, transcript

# The `llm` card's. It is enough for an answer and too little for thinking, so it alone gives way.
_USUAL_LIMIT = 512
THINKING_LIMIT = 16_384
RAISED = "max_new_tokens raised for thinking"
_FEW_LOGPROBS = 5
_BOUNDED = re.compile(r"less than|greater than|at most|between|range|<=", re.I)
# A request does without these if the server refuses them, in these words.
_OPTIONAL = {
    "grammar": "grammar",
    "structured_outputs": "structured_outputs",
    "logprobs": "log_?probs|log probabilities",
    "seed": "seed",
    "top_p": "top.?p",
    "temperature": "temperature",
    # It is also a plain word.
    "stop": r"""stop(?=\\*['"`]| is| param|.?sequence)(?:.?sequences?)?|(?<=[:,'"`] )stop""",
}
_SAMPLING = ("temperature", "top_p", "stop", "seed")


def names(text: str, pattern: str) -> bool:
    return bool(re.search(rf"(?<![a-z])(?:{pattern})\b", text, re.I))


def lost_in_thought(reply: Reply) -> bool:
    thought = reply.reasoning or reply.reasoning_tokens or not reply.text.strip() or "<think" in reply.text[:100]
    return reply.finish == "length" and bool(thought)


@dataclass
class Dialect:
    """It lasts for a whole run, so that nothing is found out twice."""

    settings: LlmSettings
    refused: frozenset[str] = frozenset()
    # Whether thinking has used up a reply of the usual length.
    needs_room: bool = False
    # None until the first reply.
    thinks: bool | None = None
    # The most dollars by which a reply has cost more than its limit on tokens allows.
    overrun: float = 0.0

    @property
    def may_raise(self) -> bool:
        return self.settings.max_new_tokens == _USUAL_LIMIT and not self.settings.extra.keys() & LIMIT_FIELDS

    def outgrown(self, reply: Reply) -> bool:
        """Whether the request should be made again, with room to think."""
        return self.may_raise and lost_in_thought(reply) and RAISED not in reply.remarks

    def body(self, request: ModelRequest, limit: int) -> dict[str, Any]:
        settings, chat = self.settings, self.settings.api == "chat"
        body: dict[str, Any] = {"model": settings.model, "temperature": settings.temperature, "seed": request.seed}
        if not settings.extra.keys() & LIMIT_FIELDS or settings.extra.get("max_completion_tokens", 1) is None:
            body["max_tokens"] = limit
        if chat:
            body["messages"] = [message.as_json() for message in request.messages]
        else:
            body["prompt"] = transcript(request.messages)
        # With sampling it is sent even at 1, since a server's own default may be lower.
        if settings.temperature or settings.top_p < 1:
            body["top_p"] = settings.top_p
        if settings.stop:
            body["stop"] = settings.stop
        if settings.wants_logprobs and not request.fields:
            top = min(settings.top_logprobs, _FEW_LOGPROBS if "many" in self.refused or not chat else 20)
            body |= {"logprobs": True, "top_logprobs": top} if chat else {"logprobs": top}
        if request.choices:
            # There is no common way to ask for this. The first is llama-server's, the second vLLM's.
            quoted = (re.sub(r'["\\]', r"\\\g<0>", choice) for choice in request.choices)
            body["grammar"] = "root ::= " + " | ".join(f'"{choice}"' for choice in quoted)
            body["structured_outputs"] = {"choice": list(request.choices)}
        body = {**body, **request.fields, **settings.extra}
        if "max_tokens" in self.refused and "max_tokens" in body:
            body.setdefault("max_completion_tokens", body["max_tokens"])
        return {name: value for name, value in body.items() if value is not None and name not in self.refused}

    def adapt(self, error: str, body: Mapping[str, Any]) -> bool:
        """Gives up the optional fields that an error blames. False if it blames none."""
        blamed = {name for name, words in _OPTIONAL.items() if name in body and names(error, words)}
        if "top_p" in blamed:
            # Claude takes either of the two, and temperature matters more.
            blamed.discard("temperature")
        if "logprobs" in blamed:
            too_many = body.get("top_logprobs", 0) > _FEW_LOGPROBS and "top_logprobs" not in self.settings.extra
            blamed ^= {"logprobs", "many"} if too_many and _BOUNDED.search(error) else {"top_logprobs"}
        if "max_tokens" in body and names(error, "max_tokens") and "max_completion_tokens" in error:
            blamed.add("max_tokens")
        self.refused |= blamed
        return bool(blamed)

    def dropped(self, body: Mapping[str, Any]) -> tuple[str, ...]:
        """Of the sampling. Whether the constraint and log-probabilities had an effect shows in the reply itself."""
        return tuple(name for name in _SAMPLING if name in self.refused and name not in body)
