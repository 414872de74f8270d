"""Notices replies that look sound one by one, and show that the run is set up wrongly."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.records import Reply
from vuleval.methods.llm.backends.interface import LlmSettings, estimated_tokens

CUT_BY_SERVER = "prompt cut by the server"
# Ollama cuts a prompt to its window, or to a little over half of it.
_WINDOW_EDGES = frozenset(2**power + off for power in range(7, 21) for off in (-1, 0, 2, 3))
# So many replies that are cut off, before any that is not, stop a run.
_HOPELESS_AFTER = 5


def was_cut(body: Mapping[str, Any], counted: int | None) -> bool:
    """Whether the server counted far fewer tokens than were sent. Our own count is at most about twice a real one."""
    if not counted:
        return False
    texts = [body["prompt"]] if "prompt" in body else [each.get("content") or "" for each in body["messages"]]
    if counted in _WINDOW_EDGES:
        most = counted * (1.2 if counted > 2000 else 2.5)
    elif len(json.dumps(texts)) <= (most := 4 * counted + 1000):
        return False
    return sum(estimated_tokens(str(text)) for text in texts) > most


@dataclass
class CutOffs:
    settings: LlmSettings
    count: int = 0
    any_whole: bool = False

    def see(self, reply: Reply) -> None:
        self.count += reply.finish == "length"
        self.any_whole |= reply.finish not in ("length", "content_filter", "refusal")
        if self.count >= _HOPELESS_AFTER and not self.any_whole:
            spent = f" after {reply.output_tokens:,} tokens" if reply.output_tokens else ""
            less = """, or have it think less, as with --set 'extra={"reasoning_effort": "low"}'"""
            raise VulevalError(
                f"the first {_HOPELESS_AFTER} replies of {self.settings.model} were all cut off{spent}. "
                f"Allow more with --set max_new_tokens=N{less * (self.settings.backend == 'endpoint')}."
            )
