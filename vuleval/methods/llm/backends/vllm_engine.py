"""Runs a model with vLLM 0.35, many prompts at a time."""

import os
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind
from vuleval.methods.llm.backends.decoding import Decoding, Question, end_tokens
from vuleval.methods.llm.backends.interface import Completion, LlmSettings
from vuleval.methods.pretrained import Checkpoint, load_chat_tokenizer

_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_ALWAYS = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    # Otherwise vLLM finds its own address by aiming a socket at a public DNS server.
    "VLLM_HOST_IP": "127.0.0.1",
    # This process is the engine's own. vLLM would start another, and wait for ever if that were killed.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}
_UNLESS_SET = {
    "VLLM_LOGGING_LEVEL": "ERROR",
    # Forking a process that has threads can hang.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # All its workers are on this machine.
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
# vLLM's limit on the tokens whose log-probabilities one request may name.
_MOST_NAMED = 128

# Yields a prompt with its sampling fields, and is sent what vLLM made of it.
_Exchange = Generator[tuple[list[int], dict[str, Any]], Any, None]


def start_error(model: str, error: Exception) -> SetupError:
    """The cause, without pydantic's wrapping. Only a lack of memory gets advice on memory."""
    text = re.sub(r"^\d+ validation errors? for \S+\s+(Value error, )?| \[type=.*", "", str(error).strip(), flags=re.S)
    cause = " ".join(text.split())[:400].rstrip(".") or type(error).__name__
    short = re.search(r"out of memory|(free|available|enough)\b.{0,30}\bmemory|cannot allocate", text, re.I)
    remedy = " Lower window, raise tensor_parallel, or set gpu_memory to the share that is free." if short else ""
    return SetupError(f"vLLM cannot start '{model}' ({cause}).{remedy}")


def _listed(row: Any) -> dict[int, float]:
    return {token: each.logprob for token, each in row.items()}


class VllmEngine:
    def __init__(self, checkpoint: Checkpoint, settings: LlmSettings, window: int) -> None:
        os.environ.update({**_UNLESS_SET, **os.environ, **_ALWAYS})
        try:
            from vllm import LLM
            from vllm.platforms import current_platform

            # A cluster has then set no GPU aside for it.
            if settings.device == "cpu" and not current_platform.is_cpu():
                raise ValueError("device=cpu needs a build of vLLM for CPUs; use --set backend=transformers")
            self._engine = LLM(
                str(checkpoint.folder),
                dtype=settings.dtype,
                tensor_parallel_size=settings.tensor_parallel,
                gpu_memory_utilization=settings.gpu_memory,
                enable_prefix_caching=True,
                # So that a reply's next step comes before new prompts, while its prefix is still cached.
                scheduling_policy="priority",
                # The checkpoint's own sampling defaults must not apply.
                generation_config="vllm",
                use_tqdm_on_load=False,
                **({"max_model_len": window} if window else {}),
            ).llm_engine
        except Exception as error:
            raise start_error(settings.model, error) from None
        self._tokenizer = load_chat_tokenizer(checkpoint)
        named = self._engine.model_config.try_get_generation_config().get("eos_token_id")
        self._ends = end_tokens(self._tokenizer, named)

    def close(self) -> None:
        self._engine.engine_core.shutdown()

    def _free(self, decoding: Decoding, settings: LlmSettings) -> _Exchange:
        fields = {
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "seed": decoding.question.seed,
            "max_tokens": settings.max_new_tokens,
            "stop": list(settings.stop),
            "logprobs": settings.top_logprobs or None,
        }
        made = yield decoding.ids, fields
        for at, token in enumerate(made.token_ids):
            if not decoding.done:
                decoding.add(token, _listed(made.logprobs[at]) if made.logprobs else {})

    def _constrained(self, decoding: Decoding, settings: LlmSettings) -> _Exchange:
        """One request for each choice between tokens.

        vLLM's own constraint allows any spelling, such as `Y`, `E`, `S`, and changes the log-probabilities.
        """
        step = {"temperature": 0, "max_tokens": 1, "detokenize": False}
        while not decoding.done:
            listed: dict[int, float] = {}
            if settings.top_logprobs:
                made = yield decoding.ids, step | {"logprobs": settings.top_logprobs}
                listed = _listed(made.logprobs[0])
            missing = [token for token in decoding.allowed if token not in listed]
            for start in range(0, len(missing), _MOST_NAMED):
                made = yield decoding.ids, step | {"logprob_token_ids": missing[start : start + _MOST_NAMED]}
                listed |= _listed(made.logprobs[0])
            decoding.choose(listed)

    def answer(
        self, questions: Sequence[Question], settings: LlmSettings
    ) -> Iterator[tuple[int, Completion | NoVerdict]]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        under_way: dict[int, tuple[Decoding, _Exchange]] = {}

        def go_on(index: int, made: Any) -> Iterator[tuple[int, Completion | NoVerdict]]:
            try:
                ids, fields = under_way[index][1].send(made)
            except StopIteration:
                yield index, under_way.pop(index)[0].result()
            else:
                sampling = SamplingParams(**fields, output_kind=RequestOutputKind.FINAL_ONLY)
                self._engine.add_request(str(index), {"prompt_token_ids": ids}, sampling, priority=index)

        left = iter(enumerate(questions))
        while (new := list(islice(left, settings.batch_size - len(under_way)))) or under_way:
            for index, question in new:
                if len(question.prompt) + settings.max_new_tokens > self._engine.model_config.max_model_len:
                    yield index, NoVerdict(FailureKind.TOO_LONG, f"the prompt has {len(question.prompt):,} tokens")
                    continue
                decoding = Decoding(question, settings, self._tokenizer, self._ends)
                under_way[index] = decoding, (self._constrained if question.paths else self._free)(decoding, settings)
                yield from go_on(index, None)
            for output in self._engine.step() if under_way else ():
                index, (made,) = int(output.request_id), output.outputs
                if made.finish_reason in ("stop", "length"):
                    yield from go_on(index, made)
                elif output.finished:
                    del under_way[index]
                    yield index, NoVerdict(FailureKind.CRASH, f"vLLM ended the request with '{made.finish_reason}'")
