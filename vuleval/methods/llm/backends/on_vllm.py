"""A model run by vLLM in this process. Written against the source of vLLM 0.35."""

import os
from collections.abc import Sequence
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Reply
from vuleval.methods.llm.backends.interface import KEPT_TOKENS, Completion, Keep, ModelRequest, ReplyToken, Results
from vuleval.methods.llm.backends.local import LocalModel


def _quieten() -> None:
    os.environ["VLLM_NO_USAGE_STATS"] = os.environ["DO_NOT_TRACK"] = "1"
    # Otherwise vLLM finds its own address by aiming a socket at a public DNS server.
    os.environ["VLLM_HOST_IP"] = "127.0.0.1"
    # It logs to stdout, where the results go.
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    # Forking a process that has threads, as the progress bar's, can hang.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")


class Vllm(LocalModel):
    def _start(self) -> Any:
        _quieten()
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
        steps = list(zip(made.token_ids, made.logprobs or (), strict=False))[-KEPT_TOKENS:]
        tokens = tuple(
            ReplyToken(
                top[chosen].decoded_token or "",
                top[chosen].logprob,
                [(other.decoded_token or "", other.logprob) for other in top.values()],
            )
            for chosen, top in steps
        )
        counts = len(output.prompt_token_ids), len(made.token_ids)
        return Completion(Reply(made.text, "", made.finish_reason, *counts, ignored=self._ignored), tokens)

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
