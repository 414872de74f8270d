"""The two back ends that run a model in this process. They share the checkpoint, and the prompt as tokens."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from vuleval.core.errors import SetupError, unknown_name
from vuleval.core.interfaces import NoVerdict, Setup
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import (
    KEPT_TOKENS,
    Completion,
    Keep,
    LlmSettings,
    Message,
    ModelRequest,
    ReplyToken,
    Results,
    transcript,
)
from vuleval.methods.pretrained import Checkpoint, load_chat_tokenizer, load_model, locate

_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "seq_length", "model_max_length")
_DTYPES = ("auto", "float32", "bfloat16", "float16")


class LocalModel:
    def __init__(self, settings: LlmSettings, setup: Setup) -> None:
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
        return {"backend": self._settings.backend, "dtype": self._settings.dtype, **self._checkpoint.identity}

    def window(self) -> int:
        """The card's, unless the checkpoint's is smaller. Scaled positions reach further than the checkpoint says."""
        config = self._checkpoint.config.get("text_config") or self._checkpoint.config
        stated = next(filter(None, map(config.get, _WINDOW_NAMES)), 0)
        if self._settings.window and (config.get("rope_scaling") or not stated):
            return self._settings.window
        return min(self._settings.window or stated, stated)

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


class Transformers(LocalModel):
    """One prompt at a time: enough for a small model on a laptop."""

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
        # It was renamed within transformers 5.
        cache_name = "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"
        named = self._model.generation_config.eos_token_id
        ends = {self._tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])} - {None}
        made: list[int] = []
        tokens, step, past, text, finish = [], prompt, None, "", "length"
        while len(made) < self._settings.max_new_tokens and finish == "length":
            given = torch.tensor([step], device=self._model.device)
            output = self._model(given, use_cache=True, logits_to_keep=1, **{cache_name: past})
            logits, past = output.logits[0, -1].float().cpu(), output[cache_name]
            open_paths = [path[len(made) :] for path in paths if path[: len(made)] == made]
            allowed = sorted({path[0] if path else min(ends) for path in open_paths})
            step = [self._pick(logits, allowed, generator)]
            made += step
            if self._settings.top_logprobs:
                tokens.append(self._token(logits, step[0], allowed))
            text = self._tokenizer.decode(made, skip_special_tokens=True)
            stops = [text.index(stop) for stop in self._settings.stop if stop in text]
            if stops or step[0] in ends or open_paths == [step]:
                text, finish = text[: min(stops, default=len(text))], "stop"
        reply = Reply(text, "", finish, len(prompt), len(made), ignored=self._ignored)
        return Completion(reply, tuple(tokens[-KEPT_TOKENS:]))


class Vllm(LocalModel):
    """Written against the source of vLLM 0.35."""

    def _start(self) -> Any:
        os.environ["VLLM_NO_USAGE_STATS"] = os.environ["DO_NOT_TRACK"] = "1"
        # Otherwise vLLM finds its own address by aiming a socket at a public DNS server.
        os.environ["VLLM_HOST_IP"] = "127.0.0.1"
        # It logs to stdout, where the results go.
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        # Forking a process that has threads, as the progress bar's, can hang.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        from vllm import LLM

        settings = self._settings
        try:
            return LLM(
                str(self._checkpoint.folder),
                dtype=settings.dtype,
                tensor_parallel_size=settings.tensor_parallel,
                gpu_memory_utilization=settings.gpu_memory,
                enable_prefix_caching=True,
                # The checkpoint's own sampling defaults must not apply.
                generation_config="vllm",
                **({"max_model_len": self.window()} if self.window() else {}),
            )
        except Exception as error:
            raise SetupError(
                f"vLLM cannot start '{settings.model}' ({str(error)[:200]}). If memory is short, raise "
                "tensor_parallel or lower window."
            ) from None

    def _sampling(self, request: ModelRequest) -> Any:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        return SamplingParams(
            temperature=self._settings.temperature,
            top_p=self._settings.top_p,
            max_tokens=self._settings.max_new_tokens,
            stop=list(self._settings.stop),
            seed=request.seed,
            logprobs=self._settings.top_logprobs or None,
            structured_outputs=StructuredOutputsParams(choice=list(request.choices)) if request.choices else None,
        )

    def _result(self, output: Any) -> Completion | NoVerdict:
        (made,) = output.outputs
        if made.finish_reason not in ("stop", "length"):
            return NoVerdict(FailureKind.CRASH, f"vLLM ended the request with '{made.finish_reason}'")
        tokens = []
        for chosen, top in list(zip(made.token_ids, made.logprobs or (), strict=False))[-KEPT_TOKENS:]:
            listed = {token: (each.decoded_token or "", each.logprob) for token, each in top.items()}
            tokens.append(ReplyToken(*listed[chosen], list(listed.values())))
        counts = len(output.prompt_token_ids), len(made.token_ids)
        return Completion(Reply(made.text, "", made.finish_reason, *counts, ignored=self._ignored), tuple(tokens))

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        engine = self._start()
        # Like prompts stand together, so that they share cached prefixes.
        ordered = sorted(requests, key=lambda request: request.messages)
        try:
            for start in range(0, len(ordered), self._settings.batch_size):
                yield from self._batch(engine, ordered[start : start + self._settings.batch_size], keep)
        finally:
            # The next method of the same command needs the GPU's memory.
            engine.llm_engine.engine_core.shutdown()

    def _batch(self, engine: Any, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        from vllm.v1.engine.exceptions import EngineDeadError

        asked, prompts = [], []
        for request in requests:
            ids = self._ids(request.messages)
            # One prompt that is too long would end the whole call.
            if len(ids) + self._settings.max_new_tokens > engine.model_config.max_model_len:
                yield request, NoVerdict(FailureKind.TOO_LONG, f"the prompt has {len(ids):,} tokens")
            else:
                asked.append(request)
                prompts.append({"prompt_token_ids": ids})
        try:
            outputs = engine.generate(prompts, list(map(self._sampling, asked)), use_tqdm=False) if asked else []
        except EngineDeadError:
            raise SetupError("vLLM's engine died; its log is above. The same command goes on from there.") from None
        results = list(zip(asked, map(self._result, outputs), strict=True))
        for request, result in results:
            if isinstance(result, Completion):
                keep(request, result)
        yield from results
