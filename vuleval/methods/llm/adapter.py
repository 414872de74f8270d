"""The detector behind every LLM card."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from vuleval.core.errors import UsageError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector, Estimating, NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Reply, Sample, Verdict
from vuleval.core.spending import Estimate
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.methods.llm.backends.cache import ReplyCache
from vuleval.methods.llm.backends.dialect import RAISED, THINKING_LIMIT
from vuleval.methods.llm.backends.endpoint import Endpoint
from vuleval.methods.llm.backends.interface import Backend, Completion, LlmSettings, ModelRequest, Results
from vuleval.methods.llm.backends.local import Transformers, Vllm
from vuleval.methods.llm.backends.watching import CUT_BY_SERVER, CutOffs
from vuleval.methods.llm.prompts import Prompt, PromptTemplate, fit, load_template

_BACKENDS: dict[str, Callable[..., Backend]] = {"endpoint": Endpoint, "vllm": Vllm, "transformers": Transformers}
# Raise it when a back end would get another reply to the same request. A better parser raises the card's version.
_REQUEST_VERSION = 1
# A prompt that the server finds too long is sent again with this share of its code.
_SHRINK = 0.7
# Until stored replies tell better: our estimate of an endpoint's prompt against a tokenizer's count, and the tokens of
# an answer alone and of one after reasoning.
_OVERCOUNT, _ANSWER_TOKENS, _REASONED_TOKENS = 1.27, 8, 250

# The samples behind each distinct request, each with whether it was cut to fit.
_Askers = dict[ModelRequest, list[tuple[Sample, bool]]]


class _Form(NamedTuple):
    """How the samples that offer the same answers are asked."""

    template: PromptTemplate
    # The replies that a constraint allows, if there is one.
    choices: tuple[str, ...]
    # The tokens of a prompt without any code.
    overhead: int
    key: str


class Prompted(Detector, Estimating):
    def __init__(self, setup: Setup) -> None:
        self._setup, self._settings = setup, LlmSettings.of(setup.params)
        self._backend = _BACKENDS[self._settings.backend](self._settings, setup)
        self._written = load_template(self._settings.prompt, self._settings.shots)
        self._cache = ReplyCache(setup.cache_dir)
        self._cut_offs = CutOffs(self._settings)
        self._warned: set[str] = set()
        self._forms: dict[tuple[str, ...], _Form] = {}
        if setup.names_types:
            # A template that cannot ask for a type should stop the command at once.
            self._written.offering(type_table().choices(None))

    def fingerprint(self) -> Mapping[str, Any]:
        return {"model": dict(self._backend.identity()), "prompt": self._written.digest}

    def _form(self, sample: Sample) -> _Form:
        if sample.choices not in self._forms:
            template = replace(self._written.offering(sample.choices), markers=tuple(self._backend.markers()))
            choices = template.answer.lines if self._settings.constrain and not template.reasons_first else ()
            backend = dict(self._backend.identity())
            key = digest([_REQUEST_VERSION, backend, self._settings.sampling, choices, self._setup.seed])
            self._forms[sample.choices] = _Form(template, choices, self._backend.count(template.messages("")), key)
        return self._forms[sample.choices]

    def _room(self, samples: Sequence[Sample]) -> float:
        overhead = max((self._form(sample).overhead for sample in samples), default=0)
        window, reply = self._backend.window(), self._settings.max_new_tokens
        room = min(window - reply if window else math.inf, self._settings.max_prompt_tokens or math.inf)
        if room <= overhead:
            raise UsageError(
                f"the prompt takes {overhead:,} tokens without any code, and there is room for {max(room, 0):,}. "
                "Lower max_new_tokens or shots, or raise window or max_prompt_tokens."
            )
        return room

    def _requests(self, rooms: Iterable[tuple[Sample, float]]) -> tuple[_Askers, list[Sample]]:
        """The requests, and the samples that do not fit."""
        prompts: dict[object, Prompt | None] = {}
        askers: _Askers = {}
        unfit = []
        for sample, room in rooms:
            form = self._form(sample)
            if (same := (sample.code, sample.context, sample.choices, room)) not in prompts:
                prompts[same] = fit(form.template, sample, self._backend.count, room)
            if prompt := prompts[same]:
                key = digest([form.key, [message.as_key() for message in prompt.messages], sample.trial])
                # With one seed for all, every sample would make the same draw, and their errors would go together.
                request = ModelRequest(key, prompt.messages, int(key[:8], 16) >> 1, form.choices)
                askers.setdefault(request, []).append((sample, prompt.truncated))
            else:
                unfit.append(sample)
        return askers, unfit

    def estimate(self, samples: Sequence[Sample]) -> Estimate:
        room = self._room(samples)
        askers, _ = self._requests((sample, room) for sample in samples)
        stored = {request: found.reply for request in askers if (found := self._stored(request))}
        new = [request for request in askers if request not in stored]
        raised = any(RAISED in reply.remarks for reply in stored.values())
        longest = THINKING_LIMIT if raised else self._settings.reply_limit or THINKING_LIMIT
        tokens = sum(self._backend.count(request.messages) for request in new), len(new) * longest
        most = self._settings.cost(*tokens)
        likely = most and min(most, self._likely_cost(stored, tokens[0], len(new)))
        return Estimate(len(new), len(stored), *tokens, most, likely)

    def _likely_cost(self, stored: Mapping[ModelRequest, Reply], prompt_tokens: int, requests: int) -> float:
        known = {request: reply for request, reply in stored.items() if reply.prompt_tokens and reply.output_tokens}
        if known:
            ours = sum(self._backend.count(request.messages) for request in known)
            overcount = ours / sum(reply.prompt_tokens or 0 for reply in known.values())
            length = fmean(reply.output_tokens or 0 for reply in known.values())
        else:
            overcount, length = _OVERCOUNT, _REASONED_TOKENS if self._written.reasons_first else _ANSWER_TOKENS
        return self._settings.cost(round(prompt_tokens / overcount), round(length * requests)) or 0.0

    def _stored(self, request: ModelRequest) -> Completion | None:
        """Of an endpoint's replies, those that a wrong set-up spoilt are asked for again once it is mended."""
        stored = self._cache.get(request)
        if not stored or not isinstance(self._backend, Endpoint):
            return stored
        widened = self._settings.window and CUT_BY_SERVER in stored.reply.remarks
        return None if widened or self._backend.dialect.outgrown(stored.reply) else stored

    def _results(self, requests: Iterable[ModelRequest]) -> Results:
        new = []
        for request in requests:
            if stored := self._stored(request):
                yield request, stored
            else:
                new.append(request)
        if new:
            yield from self._backend.complete(new, self._cache.put)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        """Replies that were cut off are held back until one is whole, as the fault may be the limit's."""
        held: list[Outcome] = []
        with closing(self._outcomes(samples)) as outcomes:
            for outcome in outcomes:
                if outcome.reply:
                    self._cut_offs.see(outcome.reply)
                if outcome.reply and outcome.reply.finish == "length" and not self._cut_offs.any_whole:
                    held.append(outcome)
                else:
                    yield outcome
        yield from held

    def _outcomes(self, samples: Sequence[Sample]) -> Generator[Outcome, None, None]:
        room = self._room(samples)
        rooms = [(sample, room) for sample in samples]
        complaints: dict[str, str] = {}
        while rooms:
            askers, unfit = self._requests(rooms)
            for sample in unfit:
                detail = complaints.get(sample.id, "not even the start of the function fits the window")
                yield Failure(sample.id, FailureKind.TOO_LONG, detail)
            rooms = []
            with closing(self._results(askers)) as results:
                for request, result in results:
                    if isinstance(result, NoVerdict) and result.kind == FailureKind.TOO_LONG:
                        overhead = self._form(askers[request][0][0]).overhead
                        code_tokens = self._backend.count(request.messages) - overhead
                        less = overhead + math.floor(_SHRINK * code_tokens) - 1
                        rooms += [(sample, less) for sample, _ in askers[request]]
                        complaints |= {sample.id: result.detail for sample, _ in askers[request]}
                    else:
                        yield from (self._outcome(*asker, result) for asker in askers[request])

    def _checked(self, completion: Completion, choices: Sequence[str]) -> Reply:
        """The reply with its cost, and with each option that it shows to have had no effect."""
        reply, settings = completion.reply, self._settings
        spoke = bool(reply.text.strip()) and reply.finish not in ("refusal", "content_filter")
        in_format = any(choice.startswith(reply.text.strip()) for choice in choices)
        # A server's constraint wants an end token too, which adds nothing to a whole answer.
        whole = [choice for choice in choices if choice.startswith(reply.text)] == [reply.text]
        if whole and reply.finish == "length" and reply.output_tokens == settings.reply_limit:
            reply = replace(reply, finish="stop")
        limit = THINKING_LIMIT if RAISED in reply.remarks else settings.reply_limit or math.inf
        ignored = {
            "format constraint": spoke and bool(choices) and not in_format,
            "logprobs": spoke and settings.wants_logprobs and not completion.tokens,
            "max_new_tokens": (reply.output_tokens or 0) > limit,
        }
        if reply.other_model and reply.other_model not in self._warned:
            self._warned.add(reply.other_model)
            self._setup.progress.warn(f"'{settings.model}' was asked for, and '{reply.other_model}' answers.")
        cost = settings.cost_of(reply)
        return replace(reply, cost=cost, ignored=(*reply.ignored, *filter(ignored.get, ignored)))

    def _outcome(self, sample: Sample, truncated: bool, result: Completion | NoVerdict) -> Outcome:
        if isinstance(result, NoVerdict):
            return result.failure(sample.id)
        form = self._form(sample)
        reply, answer = self._checked(result, form.choices), form.template.answer
        label, truncated = answer.read(reply), truncated or CUT_BY_SERVER in reply.remarks
        if isinstance(label, NoVerdict):
            return Failure(sample.id, label.kind, label.detail, reply)
        if sample.choices:
            return Verdict(sample.id, label != NO_VULNERABILITY, None, truncated, label, reply=reply)
        if details := answer.details(reply):
            lines = tuple(line for line in details.lines if 1 <= line <= sample.code.count("\n") + 1)
            if label != "YES" or not (lines or details.cwes):
                return Verdict(sample.id, label == "YES", None, truncated, reply=reply)
            found = Finding("llm", next(iter(lines), None), "warning", details.cwes)
            return Verdict(sample.id, True, None, truncated, lines=lines, findings=(found,), reply=reply)
        score = answer.chance("YES", label, result.tokens)
        return Verdict(sample.id, label == "YES", score, truncated, reply=reply)
