"""The messages of one episode, kept fit to be sent: valid for every server, and within the window."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from vuleval.methods.agent import wording
from vuleval.methods.agent.searching import BadCall
from vuleval.methods.agent.tools import arguments_of
from vuleval.methods.llm.backends.interface import estimated_tokens

_TOOL_TOKENS = estimated_tokens(json.dumps(wording.TOOLS))
_SHORTEST_OUTPUT = 200


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


def _mended(given: Any, spare_id: str) -> tuple[Call, dict[str, Any]]:
    """The call as the model made it, and as it can be sent back: servers refuse broken ones, even their own."""
    entry = given if isinstance(given, dict) else {}
    function = entry["function"] if isinstance(entry.get("function"), dict) else {}
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call, sent = Call(str(entry.get("id") or spare_id), str(function.get("name") or "unnamed"), text), "{}"
    with suppress(BadCall):
        arguments_of(text)
        sent = text.strip() or sent
    whole = {"id": call.id, "type": "function", "function": function | {"name": call.name, "arguments": sent}}
    return call, entry | whole


class Conversation:
    def __init__(self, instructions: str, question: str) -> None:
        self.messages: list[dict[str, Any]] = []
        self._sizes: list[int] = []
        self._heard = 0
        self.add("system", instructions)
        self.add("user", question)

    @property
    def size(self) -> int:
        """In tokens, on the high side."""
        return _TOOL_TOKENS + sum(self._sizes)

    def add(self, role: str, text: str, **more: str) -> None:
        self.messages.append({"role": role, **more, "content": text})
        self._sizes.append(estimated_tokens(text))

    def _rewrite(self, at: int, text: str) -> None:
        self.messages[at], self._sizes[at] = self.messages[at] | {"content": text}, estimated_tokens(text)

    def remark(self, text: str) -> None:
        """Some servers take no user's message after a tool's, or after another."""
        if self.messages[-1]["role"] == "assistant":
            self.add("user", text)
        else:
            self._rewrite(-1, f"{self.messages[-1]['content']}\n\n{text}")

    def hear(self, said: Mapping[str, Any]) -> list[Call]:
        """Adds the model's message with all its fields, as a provider may need its reasoning or signatures back."""
        # JSON can spell half of a surrogate pair, which no request can hold.
        message = json.loads(json.dumps(said, ensure_ascii=False).encode(errors="replace"))
        given = message.pop("tool_calls", None) or []
        listed = given if isinstance(given, list) else [given]
        calls = [_mended(each, f"c{self._heard:04}{at:04}") for at, each in enumerate(listed)]
        if calls:
            message["tool_calls"] = [sent for _, sent in calls]
        elif not str(message.get("content") or "").strip():
            message["content"] = "(nothing)"
        self.messages.append(message)
        self._sizes.append(estimated_tokens(json.dumps(message, ensure_ascii=False)))
        self._heard += 1
        return [call for call, _ in calls]

    def shrink(self, size: float) -> bool:
        """Old tool output goes first, then whole old turns or the end of the newest output. False if nothing could."""
        before, messages = self.size, self.messages
        outputs = [at for at, message in enumerate(messages) if message["role"] == "tool"]
        turns = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        for at in outputs:
            if self.size > size and at < turns[-1] and len(messages[at]["content"]) > _SHORTEST_OUTPUT:
                self._rewrite(at, wording.DROPPED)
        if self.size < before:
            return True
        long = [at for at in outputs if len(messages[at]["content"]) > 2 * _SHORTEST_OUTPUT]
        if len(turns) > 1 and sum(self._sizes[at] for at in long) < size / 2:
            del messages[turns[0] : turns[1]], self._sizes[turns[0] : turns[1]]
        else:
            for at in long:
                self._rewrite(at, messages[at]["content"][: len(messages[at]["content"]) // 2] + wording.SHORTENED)
        return self.size < before
