"""The record of a conversation with tools. It travels in a `Reply`, packed, as a run holds thousands of them."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from vuleval.core.progress import counted


class Step(NamedTuple):
    """One message. Turn 0 is the question, and a tool's step has the model's call together with the answer."""

    turn: int
    role: str
    text: str
    reasoning: str | None = None
    tool: str | None = None
    arguments: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


def packed(steps: Iterable[Step]) -> str:
    text = json.dumps([step._asdict() for step in steps], ensure_ascii=False)
    return base64.b64encode(zlib.compress(text.encode(errors="replace"))).decode()


def unpacked(transcript: str) -> list[dict[str, Any]]:
    return json.loads(zlib.decompress(base64.b64decode(transcript))) if transcript else []


def passages(steps: Iterable[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """A heading and a text for all that a reader needs of an episode."""
    found = []
    for step in steps:
        turn = f"Turn {step['turn']}"
        if step["role"] == "assistant":
            tokens = f" ({counted(step['output_tokens'], 'token')})" if step["output_tokens"] else ""
            found += [
                (f"{turn}, the model's reasoning", step["reasoning"]),
                (f"{turn}, the model{tokens}", step["text"]),
            ]
        elif step["role"] == "tool":
            found.append((f"{turn}, a call and its answer", f"{step['tool']} {step['arguments']}\n\n{step['text']}"))
        elif step["turn"]:
            found.append((f"{turn}, a notice to the model", step["text"]))
        else:
            found.append(("Instructions" if step["role"] == "system" else "Question", step["text"]))
    return [(heading, text) for heading, text in found if text]
