"""A model run by transformers, one prompt at a time: enough for a small model on a laptop."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vuleval.core.errors import SetupError, unknown_name
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import KEPT_TOKENS, Completion, Keep, ModelRequest, ReplyToken, Results
from vuleval.methods.llm.backends.local import LocalModel
from vuleval.methods.pretrained.checkpoints import load_model

_DTYPES = ("auto", "float32", "bfloat16", "float16")


class Transformers(LocalModel):
    @cached_property
    def _model(self) -> Any:
        import torch

        device, dtype = self._settings.device, self._settings.dtype
        if dtype not in _DTYPES:
            raise unknown_name("dtype", dtype, _DTYPES)
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.set_num_threads(self._setup.jobs)
        model = load_model(self._checkpoint, "AutoModelForCausalLM", 0)
        try:
            return model.to(device, getattr(torch, "float32" if dtype == "auto" else dtype)).eval()
        except (RuntimeError, AssertionError) as error:
            raise SetupError(f"cannot put the model on '{device}' ({error}). Try --set device=cpu.") from None

    @cached_property
    def _cache_name(self) -> str:
        """It was renamed within transformers 5."""
        return "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"

    @cached_property
    def _ends(self) -> set[int]:
        named = self._model.generation_config.eos_token_id
        return {self._tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])} - {None}

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        import torch

        for request in requests:
            try:
                with torch.inference_mode():
                    completion = self._generate(request)
            except torch.OutOfMemoryError:
                yield request, NoVerdict(FailureKind.CRASH, "out of memory")
                continue
            keep(request, completion)
            yield request, completion

    def _pick(self, logits: Any, allowed: Sequence[int], generator: Any) -> int:
        import torch

        ids = torch.tensor(allowed) if allowed else torch.arange(len(logits))
        if not self._settings.temperature:
            return int(ids[logits[ids].argmax()])
        chances, order = (logits[ids] / self._settings.temperature).softmax(0).sort(descending=True)
        chances[chances.cumsum(0) - chances >= self._settings.top_p] = 0
        return int(ids[order[torch.multinomial(chances, 1, generator=generator)]])

    def _token(self, logits: Any, chosen: int, allowed: Sequence[int]) -> ReplyToken:
        """Log-probabilities are the model's own, before temperature and constraint."""
        logprobs = logits.log_softmax(0)
        listed = dict.fromkeys([*logprobs.topk(self._settings.top_logprobs).indices.tolist(), *allowed])
        top = [(self._tokenizer.decode([other]), float(logprobs[other])) for other in listed]
        return ReplyToken(self._tokenizer.decode([chosen]), float(logprobs[chosen]), top)

    def _generate(self, request: ModelRequest) -> Completion:
        """`generate` would mix in the checkpoint's own sampling defaults, and draw from a shared generator."""
        import torch

        prompt, generator = self._ids(request.messages), torch.Generator().manual_seed(request.seed)
        paths = [self._tokenizer.encode(choice, add_special_tokens=False) for choice in request.choices]
        made: list[int] = []
        tokens, step, past, text, finish = [], prompt, None, "", "length"
        while len(made) < self._settings.max_new_tokens and finish == "length":
            given = torch.tensor([step], device=self._model.device)
            output = self._model(given, use_cache=True, logits_to_keep=1, **{self._cache_name: past})
            logits, past = output.logits[0, -1].float().cpu(), output[self._cache_name]
            open_paths = [path[len(made) :] for path in paths if path[: len(made)] == made]
            allowed = sorted({path[0] if path else min(self._ends) for path in open_paths})
            step = [self._pick(logits, allowed, generator)]
            made += step
            if self._settings.top_logprobs:
                tokens.append(self._token(logits, step[0], allowed))
            text = self._tokenizer.decode(made, skip_special_tokens=True)
            stops = [text.index(stop) for stop in self._settings.stop if stop in text]
            if stops or step[0] in self._ends or open_paths == [step]:
                text, finish = text[: min(stops, default=len(text))], "stop"
        reply = Reply(text, "", finish, len(prompt), len(made), ignored=self._ignored)
        return Completion(reply, tuple(tokens[-KEPT_TOKENS:]))
