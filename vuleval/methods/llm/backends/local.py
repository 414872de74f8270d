"""The two back ends that run a model on this machine. The prompt is made here, and an engine's process answers it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, ClassVar

from vuleval.core.errors import SetupError, unknown_name
from vuleval.core.interfaces import Setup
from vuleval.methods.cards.card import backend_of
from vuleval.methods.llm.backends.decoding import Question
from vuleval.methods.llm.backends.interface import (
    Completion,
    Keep,
    LlmSettings,
    Message,
    ModelRequest,
    Results,
    transcript,
)
from vuleval.methods.llm.backends.transformers_engine import TransformersEngine
from vuleval.methods.llm.backends.vllm_engine import VllmEngine
from vuleval.methods.pretrained import Checkpoint, load_chat_tokenizer, locate
from vuleval.system.workers import resident

_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "seq_length", "model_max_length")
# With these kinds of scaled positions, the checkpoint states the window as it is after scaling.
_ALREADY_SCALED = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_DTYPES = ("auto", "float32", "bfloat16", "float16")
# The parameters that shape a loaded model. Any other, such as the prompt or the sampling, can change while it stays.
_LOADING = ("model", "revision", "dtype", "device", "tensor_parallel", "gpu_memory", "window")

_Engine = TransformersEngine | VllmEngine


def local_model(params: Mapping[str, Any]) -> str | None:
    """A text that is equal for methods that can share one loaded model. None for a method that loads none."""
    backend = backend_of(params)
    return repr([backend, *map(params.get, _LOADING)]) if backend in ("vllm", "transformers") else None


@contextmanager
def _loaded(
    kind: type[_Engine], checkpoint: Checkpoint, settings: LlmSettings, window: int, jobs: int
) -> Iterator[_Engine]:
    import torch

    torch.set_num_threads(jobs)
    engine = kind(checkpoint, settings, window)
    yield engine
    # Not after an error: the process is then killed, as a broken engine may never shut down.
    engine.close()


class LocalModel:
    _engine: ClassVar[type[_Engine]]
    _dtypes: ClassVar[tuple[str, ...]] = _DTYPES

    def __init__(self, settings: LlmSettings, setup: Setup) -> None:
        if settings.dtype not in self._dtypes:
            raise unknown_name("dtype", settings.dtype, self._dtypes)
        self._settings, self._setup = settings, setup

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        try:
            return locate(self._settings.model, self._settings.revision, self._setup.progress)
        except SetupError as error:
            raise SetupError(str(error).replace("--set checkpoint=", "--set model=")) from None

    @cached_property
    def _tokenizer(self) -> Any:
        return load_chat_tokenizer(self._checkpoint)

    def identity(self) -> Mapping[str, Any]:
        # The first release miscounted scaled positions. What it stored with another window is no cache hit.
        wanted = self._settings.window
        before = wanted if self._config.get("rope_scaling") else min(wanted, self._stated or wanted)
        window = {"window": self.window()} if wanted and self.window() != before else {}
        return {"backend": self._settings.backend, "dtype": self._settings.dtype, **self._checkpoint.identity, **window}

    @property
    def _config(self) -> Mapping[str, Any]:
        return self._checkpoint.config.get("text_config") or self._checkpoint.config

    @property
    def _stated(self) -> int:
        return next(filter(None, map(self._config.get, _WINDOW_NAMES)), 0)

    def window(self) -> int:
        """The card's, unless the checkpoint's positions end sooner. They are counted as vLLM counts them."""
        if not (self._stated and self._settings.window):
            return self._stated or self._settings.window
        rope = self._config.get("rope_scaling") or self._config.get("rope_parameters") or {}
        scaled = rope.get("rope_type", rope.get("type")) in _ALREADY_SCALED
        factor = 1 if scaled or "gemma3" in self._config.get("model_type", "") else rope.get("factor") or 1
        return min(self._settings.window, int(self._stated * factor))

    def markers(self) -> Sequence[str]:
        added = self._tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and len(token.content) > 2]

    def count(self, messages: Sequence[Message]) -> int:
        return len(self._ids(messages))

    @property
    def _ignored(self) -> tuple[str, ...]:
        return ("chat format",) if self._settings.api == "chat" and not self._tokenizer.chat_template else ()

    def _ids(self, messages: Sequence[Message]) -> list[int]:
        if self._settings.api != "chat" or not self._tokenizer.chat_template:
            return self._tokenizer.encode(transcript(messages), verbose=False)
        from jinja2 import TemplateError

        # Some templates write today's date into the prompt unless they are given one.
        options = {"tokenize": False, "add_generation_prompt": True, "date_string": "1 Jan 2025"}
        try:
            text = self._tokenizer.apply_chat_template([each.as_json() for each in messages], **options)
        except TemplateError:
            # Some templates have no system role.
            system, first, *rest = messages
            joined = [Message("user", f"{system.content}\n\n{first.content}"), *rest]
            text = self._tokenizer.apply_chat_template([each.as_json() for each in joined], **options)
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _question(self, request: ModelRequest) -> Question:
        paths = [self._tokenizer.encode(choice, add_special_tokens=False) for choice in request.choices]
        return Question(self._ids(request.messages), request.seed, paths)

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        settings, setup = self._settings, self._setup
        # Like prompts stand together, so that they share cached prefixes.
        ordered = sorted(requests, key=attrgetter("messages"))
        key = local_model(setup.params), self._checkpoint.identity, setup.jobs
        load = partial(_loaded, self._engine, self._checkpoint, settings, self.window(), setup.jobs)
        work = methodcaller("answer", list(map(self._question, ordered)), settings)
        if not resident.holds(key):
            setup.progress.note(f"Loading {settings.model} with {settings.backend}.")
        with closing(resident.stream(key, f"the {settings.backend} engine", load, work)) as results:
            for index, result in results:
                if isinstance(result, Completion):
                    result = replace(result, reply=replace(result.reply, ignored=self._ignored))
                    keep(ordered[index], result)
                yield ordered[index], result


class Transformers(LocalModel):
    _engine = TransformersEngine

    def identity(self) -> Mapping[str, Any]:
        # In 16 bits, the first release also rounded what encodes positions, which gave other scores.
        return {**super().identity(), **({"decoding": 2} if self._settings.dtype.endswith("16") else {})}


class Vllm(LocalModel):
    _engine = VllmEngine
    _dtypes = (*_DTYPES, "half", "float")

    def identity(self) -> Mapping[str, Any]:
        # The first release left the constraint to vLLM, which gave other answers and scores.
        return {**super().identity(), "decoding": 2}
