"""The detector and scanner behind the `agent` card."""

import math
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from vuleval.core.errors import UsageError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector, Estimating, NoVerdict, Setup
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Reply, Sample, Verdict
from vuleval.core.scans import Alarm, Scan, Scanned, Scanner, VersionedTree
from vuleval.core.spending import Estimate
from vuleval.methods.agent import wording
from vuleval.methods.agent.episode import MOST_CALLS, Episode, Limits
from vuleval.methods.agent.tools import Tools, numbered
from vuleval.methods.agent.trees import Library, Tree
from vuleval.methods.cards.params import require, require_not_negative, require_positive
from vuleval.methods.llm.backends.endpoint import Endpoint
from vuleval.methods.llm.backends.interface import LlmSettings
from vuleval.methods.llm.backends.session import Session
from vuleval.system.files.text_files import open_text
from vuleval.system.process import in_threads

Job = Sample | Scan

_REPLY_TOKENS = 8192
_LEAST_OUTPUT, _LISTING = 200, 1500
# Until a stored episode tells better: the turns of one, and the tokens that each adds and writes.
_LIKELY_TURNS, _LIKELY_GROWTH, _LIKELY_REPLY = 12, 2000, 400
_FIELDS = {"tools": wording.TOOLS}


def _tree_of(job: Job) -> VersionedTree:
    tree = job.tree if isinstance(job, Scan) else job.origin and job.origin.tree
    if not hasattr(tree, "versions"):
        raise UsageError("the agent looks things up in a project's tree. Use --task repo or --task scan.")
    return cast(VersionedTree, tree)


def _neighbours_together(samples: Sequence[Sample]) -> list[Sample]:
    """So that the episodes in flight share most of their files. Like trees are likely to share their least hash."""
    places = {}
    for tree in map(_tree_of, samples):
        if tree.id not in places:
            versions = tree.versions()
            names = min((zlib.crc32(path.encode(errors="replace")) for path in versions), default=0)
            places[tree.id] = names, sorted(versions.values())[:8], tree.id
    return sorted(samples, key=lambda sample: places[_tree_of(sample).id])


def _instructions(prompt: str) -> str:
    if os.path.isfile(path := Path(os.path.expanduser(prompt))):  # noqa: PTH111, PTH113 (a long text is no valid name, and no error)
        with open_text(path) as file:
            return file.read().replace("\r\n", "\n").strip()
    if len(prompt.split()) == 1:
        raise UsageError(
            f"there is no file {prompt}. The agent's prompt is a text file, or the instructions themselves."
        )
    return prompt.strip() or wording.INSTRUCTIONS


def _verdict(sample: Sample, alarms: Sequence[Alarm], tools: Tools, reply: Reply) -> Outcome:
    assert sample.origin
    first, own = sample.origin.start_line, range(sample.origin.start_line, sample.origin.end_line + 1)
    inside = [each for each in alarms if each.path == sample.origin.path and each.line in own]
    if not inside and not all(tools.has(each.path, each.line) for each in alarms):
        detail = "a finding names no place in the tree, and may have meant this function"
        return Failure(sample.id, FailureKind.UNREADABLE, detail, reply)
    scored = sorted(((1.0 if it.score is None else it.score, it) for it in inside), key=lambda pair: -pair[0])
    findings = tuple(
        Finding("agent", (it.line or first) - first + 1, "warning", (it.cwe,) if it.cwe else (), it.message or "")
        for _, it in scored
    )
    lines = tuple(dict.fromkeys(each.line for each in findings if each.line))
    return Verdict(
        sample.id, bool(inside), max(scored[0][0], 0.0) if scored else 0.0, False, None, lines, findings, reply
    )


class Agent(Detector, Scanner, Estimating):
    def __init__(self, setup: Setup) -> None:
        params = setup.params
        require(params, "backend", params["backend"] in ("endpoint", "auto"), "endpoint, as the agent needs a server")
        require(params, "api", params["api"] == "chat", "chat, which has tool calls")
        require(params, "shots", not params["shots"], "0, as the agent takes no examples")
        require_positive(params, "max_turns")
        require_not_negative(params, "max_sample_tokens", "max_sample_cost")
        require(params, "max_tool_output", params["max_tool_output"] >= _LEAST_OUTPUT, f"{_LEAST_OUTPUT} or more")
        longest = params["max_new_tokens"] or max(1, min(_REPLY_TOKENS, params["window"] // 4 or _REPLY_TOKENS))
        self._settings = settings = LlmSettings.of({**params, "backend": "endpoint", "max_new_tokens": longest})
        self._endpoint, self._setup = Endpoint(settings, setup), setup
        if params["max_sample_cost"] and not (settings.input_price and settings.output_price):
            raise UsageError("max_sample_cost needs prices: --set input_price=N --set output_price=N.")
        reply = settings.reply_limit or _REPLY_TOKENS
        room = min(settings.window - reply if settings.window else math.inf, settings.max_prompt_tokens or math.inf)
        if room <= 0:
            raise UsageError("max_new_tokens leaves no room in the window. Lower it, or raise window.")
        tokens, dollars = (params[name] or math.inf for name in ("max_sample_tokens", "max_sample_cost"))
        # A token is two or three characters, so one answer takes less than half of the room.
        output = int(max(min(params["max_tool_output"], room), _LEAST_OUTPUT))
        self._limits = Limits(params["max_turns"], tokens, dollars, room, reply, output)
        self._instructions = f"{_instructions(settings.prompt)}\n\n{wording.ENDING.format(turns=self._limits.turns)}"

    def fingerprint(self) -> Mapping[str, Any]:
        found = {"model": dict(self._endpoint.identity()), "prompt": digest([self._instructions, wording.ALL])}
        # Prices are in no key, but here they decide where an episode ends.
        prices = {name: value for name, value in self._setup.params.items() if name.endswith("_price")}
        return found | ({"prices": prices} if self._limits.dollars < math.inf else {})

    def _episode(self, job: Job, tree: Tree) -> Episode:
        """No id reaches the model, so the two trees of a fix differ for it only in their files."""
        room = self._limits.output
        if isinstance(job, Scan):
            question = wording.SCAN.format(listing=Tools(tree, min(room, _LISTING)).listing())
            question += wording.HINT.format(files="\n".join(sorted(job.files))) if job.files else ""
        else:
            assert job.origin
            code = numbered(job.code.rstrip().split("\n"), job.origin.start_line, room)
            place = f"{job.origin.name} in {job.origin.path}, lines {job.origin.start_line}-{job.origin.end_line}"
            question = wording.FUNCTION.format(code=f"{place}\n{code}")
        return Episode(tree, (self._instructions, question), self._limits, self._settings)

    def _played(self, job: Job, session: Session, library: Library) -> tuple[Episode, Outcome | Scanned | None]:
        with library.opened(_tree_of(job)) as tree:
            episode = self._episode(job, tree)
            ended = episode.run(partial(session.converse, fields=_FIELDS, trial=job.trial, episode=job.id))
            if ended is None:
                return episode, None
            if isinstance(ended, NoVerdict):
                return episode, Failure(job.id, ended.kind, ended.detail, episode.reply())
            if isinstance(job, Scan):
                return episode, Scanned(job.id, ended, episode.reply())
            return episode, _verdict(job, ended, Tools(tree, 0), episode.reply())

    def _outcomes(self, jobs: Sequence[Job]) -> Iterator[Any]:
        library = Library(self._setup.jobs, self._setup.progress)
        with self._endpoint.session() as session:

            def play(job: Job, _: object) -> Iterator[Outcome | Scanned]:
                return filter(None, self._played(job, session, library)[1:])

            yield from in_threads(play, jobs, self._settings.concurrency, session.stop)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        return self._outcomes(_neighbours_together(samples))

    def scan(self, scans: Sequence[Scan]) -> Iterator[Scanned | Failure]:
        return self._outcomes(scans)

    def _rest(self, episode: Episode, turns: int, growth: int, reply: int) -> tuple[int, int, float]:
        """The prompt tokens, output tokens and dollars of so many more turns, within the episode's limits."""
        limits, size = self._limits, episode.conversation.size
        prompts = sum(min(size + turn * growth, limits.prompt) for turn in range(turns))
        tokens = [max(int(min(count, limits.tokens - episode.tokens)), 0) for count in (prompts, turns * reply)]
        return tokens[0], tokens[1], max(min(self._settings.cost(*tokens) or 0.0, limits.dollars - episode.dollars), 0)

    def estimate(self, samples: Sequence[Job]) -> Estimate:
        """Stored turns are played again, up to the first that would have to be asked."""
        library, limits = Library(self._setup.jobs, self._setup.progress), self._limits
        stored, requests, worst, guesses, ended = 0, 0, [(0, 0, 0.0)], [], []
        with self._endpoint.session(asks=False) as session:
            for job in sorted(samples, key=lambda job: _tree_of(job).id if isinstance(job, Sample) else ""):
                episode, outcome = self._played(job, session, library)
                stored, left = stored + len(episode.replies), limits.turns - len(episode.replies)
                if outcome:
                    ended.append(episode.dollars)
                    continue
                requests += left
                worst.append(self._rest(episode, left, limits.reply + MOST_CALLS * limits.output, limits.reply))
                guesses.append(self._rest(episode, min(left, _LIKELY_TURNS), _LIKELY_GROWTH, _LIKELY_REPLY)[2])
        prompts, outputs, most = map(sum, zip(*worst, strict=True))
        likely = min(fmean(ended) * len(guesses) if ended else sum(guesses), most)
        costs = (None, None) if self._settings.cost(0, 0) is None else (most, likely)
        return Estimate(requests, stored, prompts, outputs, *costs)
