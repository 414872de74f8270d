"""Runs a model with transformers, one prompt at a time: enough for a small model on a laptop."""

import inspect
from collections.abc import Iterator, Sequence

from vuleval.core.errors import SetupError
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind
from vuleval.methods.llm.backends.decoding import Decoding, Question, end_tokens
from vuleval.methods.llm.backends.interface import Completion, LlmSettings
from vuleval.methods.pretrained import Checkpoint, load_chat_tokenizer, load_model


class TransformersEngine:
    def __init__(self, checkpoint: Checkpoint, settings: LlmSettings, window: int) -> None:
        import torch

        device, dtype = settings.device, "float32" if settings.dtype == "auto" else settings.dtype
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        model = load_model(checkpoint, "AutoModelForCausalLM", 0, dtype=dtype)
        try:
            self._model = model.to(device).eval()
        except (RuntimeError, AssertionError) as error:
            raise SetupError(f"cannot put the model on '{device}' ({error}). Try --set device=cpu.") from None
        self._tokenizer = load_chat_tokenizer(checkpoint)
        self._ends = end_tokens(self._tokenizer, model.generation_config.eos_token_id)

    def close(self) -> None:
        """It holds nothing but memory."""

    def answer(
        self, questions: Sequence[Question], settings: LlmSettings
    ) -> Iterator[tuple[int, Completion | NoVerdict]]:
        import torch

        for index, question in enumerate(questions):
            try:
                with torch.inference_mode():
                    result = self._generate(question, settings)
            except torch.OutOfMemoryError:
                result = NoVerdict(FailureKind.CRASH, "out of memory")
            yield index, result

    def _generate(self, question: Question, settings: LlmSettings) -> Completion | NoVerdict:
        """`generate` would mix in the checkpoint's own sampling defaults, and draw from a shared generator."""
        import torch

        # It was renamed within transformers 5.
        cache_name = "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"
        decoding, seen, past = Decoding(question, settings, self._tokenizer, self._ends), 0, None
        while not decoding.done:
            # A recurrent model's cache takes one token at a time.
            new = decoding.ids[seen : seen + 1] if seen else decoding.ids
            given = torch.tensor([new], device=self._model.device)
            output = self._model(given, use_cache=True, logits_to_keep=1, **{cache_name: past})
            seen, past = seen + len(new), output[cache_name]
            if seen == len(decoding.ids):
                logprobs = output.logits[0, -1].float().cpu().log_softmax(0)
                listed = [*logprobs.topk(settings.top_logprobs).indices.tolist(), *decoding.allowed]
                decoding.choose({token: float(logprobs[token]) for token in listed}, logprobs)
        return decoding.result()
