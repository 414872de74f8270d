"""The loop of one sample: ask the model, answer its calls, and stop at `submit` or at a limit."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import FailureKind, Reply
from vuleval.core.scans import Alarm
from vuleval.core.spending import dollars
from vuleval.core.transcripts import Step, packed
from vuleval.methods.agent import wording
from vuleval.methods.agent.conversation import Call, Conversation
from vuleval.methods.agent.searching import BadCall
from vuleval.methods.agent.tools import Tools, arguments_of, checked
from vuleval.methods.agent.trees import Tree
from vuleval.methods.llm.backends.interface import Completion, LlmSettings
from vuleval.methods.own.alarms import Findings

# None means that the episode cannot go on for now.
Ask = Callable[[Sequence[Mapping[str, Any]]], Completion | NoVerdict | None]
Number = TypeVar("Number", int, float)

MOST_CALLS = 16
_MOST_SILENT_TURNS = 3
# Output is dropped down to this share of the room, and so seldom: each drop spoils the provider's own cache.
_SHRINK = 0.7
_EXAMPLE = '{"findings": [{"path": "src/a.c", "line": 12, "score": 0.8}]}'


@dataclass(frozen=True)
class Limits:
    """For one episode. `prompt` and `reply` are the tokens of one turn, and `output` the characters of one answer."""

    turns: int
    tokens: float
    dollars: float
    prompt: float
    reply: int
    output: int


def _total(values: Iterable[Number | None]) -> Number | None:
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))


class Episode:
    def __init__(self, tree: Tree, opening: tuple[str, str], limits: Limits, settings: LlmSettings) -> None:
        self._tree, self._limits, self._settings = tree, limits, settings
        self._tools, self.conversation = Tools(tree, limits.output), Conversation(*opening)
        self._steps = [Step(0, role, text) for role, text in zip(("system", "user"), opening, strict=True)]
        self.replies: list[Reply] = []
        # Where a server reports no usage, our own count is spent.
        self.tokens, self.dollars = 0, 0.0
        self._room, self._silent, self._asked_size = limits.prompt, 0, 0
        self._may_resubmit = True

    def run(self, ask: Ask) -> Sequence[Alarm] | NoVerdict | None:
        while not (limit := self._limit(1)):
            if not isinstance(turn := self._turn(ask), Completion):
                return turn
            if (ended := self._act(turn)) is not None:
                return ended
        return NoVerdict(FailureKind.CUT_OFF, f"it did not submit within {limit}")

    def _limit(self, turns: int) -> str | None:
        """The limit that so many more turns could pass."""
        limits, size = self._limits, min(self.conversation.size, self._room)
        # A tokenizer may count more than we do.
        if self.replies and (counted := self.replies[-1].prompt_tokens):
            size = max(size, counted + size - self._asked_size)
        prompts = math.ceil(size + (turns - 1) * min(size + limits.reply + limits.output, max(self._room, size)))
        if len(self.replies) + turns > limits.turns:
            return f"max_turns, {limits.turns:,}"
        if self.tokens + prompts + turns * limits.reply > limits.tokens:
            return f"max_sample_tokens, {limits.tokens:,}, which must leave room for max_new_tokens in each turn"
        if self.dollars + (self._settings.cost(prompts, turns * limits.reply) or 0) > limits.dollars:
            return f"max_sample_cost, {dollars(limits.dollars)}, which must leave room for max_new_tokens in each turn"
        return None

    def _remark(self, text: str) -> None:
        self.conversation.remark(text)
        self._steps.append(Step(len(self.replies), "user", text))

    def _turn(self, ask: Ask) -> Completion | NoVerdict | None:
        talk, is_last = self.conversation, bool(self._limit(2))
        self._may_resubmit &= not is_last
        full = NoVerdict(FailureKind.TOO_LONG, "the window is full even without the tools' output")
        while True:
            before = talk.size
            while talk.size > self._room:
                if not talk.shrink(_SHRINK * self._room):
                    return NoVerdict(full.kind, f"{full.detail}. Check window and max_new_tokens.")
            if talk.size < before:
                note = f"[To fit the window, the conversation was cut from {before:,} to {talk.size:,} tokens.]"
                self._steps.append(Step(len(self.replies), "user", note))
            if is_last and not talk.messages[-1]["content"].endswith(wording.LAST_TURN):
                self._remark(wording.LAST_TURN)
            self._asked_size = talk.size
            turn = ask(talk.messages)
            if not isinstance(turn, NoVerdict) or turn.kind != FailureKind.TOO_LONG:
                return turn
            full, self._room = turn, min(self._room, talk.size - len(wording.LAST_TURN)) * 0.9

    def _act(self, turn: Completion) -> Sequence[Alarm] | NoVerdict | None:
        """None if the episode goes on."""
        reply, before = turn.reply, self.conversation.size
        calls = self.conversation.hear(turn.message)
        self.replies.append(reply)
        used = reply.prompt_tokens or before, reply.output_tokens or self.conversation.size - before
        self.tokens += sum(used)
        self.dollars += (self._settings.cost(*used) or 0) if reply.cost is None else reply.cost
        usage = reply.prompt_tokens, reply.output_tokens, reply.cost
        self._steps.append(Step(len(self.replies), "assistant", reply.text, reply.reasoning, None, None, *usage))
        if reply.finish in ("refusal", "content_filter"):
            return NoVerdict(FailureKind.REFUSED, f"the reply was withheld in turn {len(self.replies)}")
        for at, call in enumerate(calls):
            try:
                answer = self._answer(call, at)
            except BadCall as error:
                answer = f"Error: {str(error)[:1000]}"
            text = answer if isinstance(answer, str) else "Submitted."
            self._steps.append(Step(len(self.replies), "tool", text, None, call.name, call.arguments))
            if not isinstance(answer, str):
                return answer
            self.conversation.add("tool", text, tool_call_id=call.id)
        self._silent = 0 if calls else self._silent + 1
        if self._silent == _MOST_SILENT_TURNS:
            kind = FailureKind.CUT_OFF if reply.finish == "length" else FailureKind.UNREADABLE
            return NoVerdict(kind, f"it called no tool in {_MOST_SILENT_TURNS} turns in a row, and did not submit")
        if reply.finish == "length" or not calls:
            self._remark(wording.CUT_OFF if reply.finish == "length" else wording.NO_CALL)
        return None

    def _answer(self, call: Call, place: int) -> str | Sequence[Alarm]:
        if call.name == wording.SUBMIT:
            return self._submitted(arguments_of(call.arguments).get("findings"))
        if call.name not in self._tools.by_name:
            raise BadCall(f"there is no tool {call.name[:100]!r}. The tools are {', '.join(wording.SCHEMAS)}.")
        if place >= MOST_CALLS:
            raise BadCall(f"only {MOST_CALLS} calls are answered in one turn. Make this one again.")
        given = {"path": "."} if call.name == "list" else {}
        return self._tools.by_name[call.name](
            **checked(given | arguments_of(call.arguments), wording.SCHEMAS[call.name])
        )

    def _submitted(self, given: Any) -> Sequence[Alarm]:
        if isinstance(given, str):
            with suppress(ValueError, RecursionError):
                given = json.loads(given)
        if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
            raise BadCall(f"submit takes a list of objects, which may be empty: {_EXAMPLE}")
        found = Findings(self._tree.files, ".")
        try:
            found.add_all({key: each.get(key) for key in wording.FINDING_KEYS} for each in given)
        except NoVerdict as error:
            raise BadCall(f"{error}. Submit all the findings again.") from None
        # The other tools take a leading slash for the project's top too.
        alarms = [
            each._replace(path=inner) if (inner := (each.path or "").lstrip("/")) in self._tree.files else each
            for each in found.scanned("").alarms
        ]
        astray = [str(at) for at, each in enumerate(alarms, 1) if not self._tools.has(each.path, each.line)]
        if astray and self._may_resubmit:
            self._may_resubmit = False
            raise BadCall(
                f"the project has no such 'path' and 'line' as in finding {', '.join(astray[:20])}. "
                f"Mend that, and submit all the findings again, like this: {_EXAMPLE}"
            )
        return alarms

    def reply(self) -> Reply:
        """The whole episode as one."""
        replies, last = self.replies, self.replies[-1] if self.replies else Reply("")
        return Reply(
            last.text,
            last.reasoning,
            last.finish,
            _total(each.prompt_tokens for each in replies),
            _total(each.output_tokens for each in replies),
            _total(each.cost for each in replies) if replies else self._settings.cost(0, 0),
            next((each.other_model for each in replies if each.other_model), ""),
            tuple(sorted({option for each in replies for option in each.ignored})),
            tuple(sorted({remark for each in replies for remark in each.remarks})),
            sum(each.reasoning_tokens for each in replies),
            sum(each.cached_tokens for each in replies),
            sum(each.cache_write_tokens for each in replies),
            packed(self._steps),
        )
