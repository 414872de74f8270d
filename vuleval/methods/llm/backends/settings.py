"""The parameters of the `llm` card, checked. The card describes each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from vuleval.core.errors import UsageError, unknown_name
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


@dataclass(frozen=True)
class LlmSettings:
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
    input_price: float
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
        given: dict[str, Any] = {item.name: params[item.name] for item in fields(cls)}
        given["backend"] = backend_of(params)
        for name, value in given.items():
            least, most = _RANGES.get(name, (int(name in _POSITIVE), float("inf")))
            if isinstance(value, int | float) and not least <= value <= most:
                raise UsageError(f"{name} is {value}. Give a number from {least:g} to {most:g}.")
        for name, known in (("backend", ("auto", *BACKEND_EXTRAS)), ("api", ("chat", "completions"))):
            if given[name] not in known:
                raise unknown_name(name, str(given[name]), known)
        settings = cls(**given)
        settings._check()
        return settings

    def _check(self) -> None:
        if not self.model:
            raise UsageError("name the model with --set model=NAME, and its server with --set base_url=URL.")
        if not all(isinstance(text, str) and text for text in self.stop):
            raise UsageError('stop takes a list of texts, such as ["\\n\\n"].')
        # The value is not shown, as the likeliest mistake is to give the key itself.
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self.api_key_env):
            raise UsageError("api_key_env takes the name of an environment variable, not the key.")
        if self.base_url and self.backend != "endpoint":
            raise UsageError(f"backend={self.backend} uses no server. Clear it with --set base_url=.")

    @property
    def sampling(self) -> dict[str, Any]:
        """What shapes a reply, beside the model and the request."""
        names = ("api", "max_new_tokens", "temperature", "top_p", "stop", "top_logprobs")
        return {name: getattr(self, name) for name in names}

    def cost(self, prompt_tokens: int | None, output_tokens: int | None) -> float | None:
        priced = self.backend == "endpoint" and (self.input_price or self.output_price)
        if not priced or prompt_tokens is None or output_tokens is None:
            return None
        return (prompt_tokens * self.input_price + output_tokens * self.output_price) / 1e6
