"""Makes the prompt for a sample, from a template in `configs/prompts/` or a user's own, within a number of tokens.

Code is fenced by more backticks than it holds in a row. Two things in it are changed: a chat control token gains a
space, and the colon of anything like `VULNERABLE: NO` becomes a semicolon. A user's prompt that mentions neither the
answer line nor JSON gets a sentence that asks for it, unless it sets `reasons_first`.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.hashing import digest
from vuleval.core.records import Sample
from vuleval.core.resources import configs_dir
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.methods.cards.params import check_fields, keyed_fields, parse_toml
from vuleval.methods.llm.answers import AnswerFormat
from vuleval.methods.llm.backends.interface import Message
from vuleval.system.files.text_files import toml_text

VERDICT = AnswerFormat("VULNERABLE", ("YES", "NO"))
_TYPE, _TYPES_GO_HERE = "TYPE", "{types}"

_TEXTS = ("system", "callee", "caller", "target", "question", "type_question")
_FIELDS = {"version": int, "reasons_first": bool, "shots": int, **dict.fromkeys(_TEXTS, str)}
_RELEASED = "name version reasons_first system callee caller target question examples type_question answer markers"
# The control tokens of common chat formats. A server would read them as the end of the user's turn.
_CONTROL = (
    r"<[|\uff5c][^\s<>]{1,60}[|\uff5c]?>|<[^\s<>]{1,60}\|>|<</?SYS>>|\[/?(?:INST|SYSTEM_PROMPT|THINK)\]"
    r"|</?(?i:s|unk|bos|eos|eoh|eoa|think|thinking|reasoning|(?:start|end)_of_turn|reserved_\d+)>"
)
_CODE_GOES_HERE = re.compile(r"\{(numbered_)?code\}")
_NAMES_A_FORMAT = re.compile(r"VULNERABLE\W{0,3}:|(?i:\bjson\b)")
_FORMAT = "End with a line of its own: VULNERABLE: YES if the function is vulnerable, or VULNERABLE: NO if it is not."
_CUT = "\n/* the rest is left out */"
# Less of a function than this says nothing about it.
_FEWEST_CHARACTERS = 60


@dataclass(frozen=True)
class Example:
    code: str
    reasoning: str
    label: str
    # Of a vulnerable example, for the type task.
    type: str = ""


@dataclass(frozen=True)
class PromptTemplate:
    name: str
    version: int
    reasons_first: bool
    system: str
    callee: str
    caller: str
    target: str
    question: str
    examples: tuple[Example, ...]
    type_question: str = ""
    answer: AnswerFormat = VERDICT
    # The model's own control tokens, where the back end knows them.
    markers: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return digest(keyed_fields(self, _RELEASED))

    def offering(self, types: tuple[str, ...]) -> "PromptTemplate":
        """The template that asks for one of these types. With none, it asks for a verdict."""
        if not types:
            return self
        if _TYPES_GO_HERE not in self.type_question:
            raise UsageError(f"the prompt '{self.name}' cannot ask for a type. Give it a type_question with {{types}}.")
        if any(example.label == "YES" and example.type not in type_table().types for example in self.examples):
            raise UsageError(f"give each vulnerable example of the prompt '{self.name}' a type from types.toml.")
        examples = (
            replace(each, label=each.type if each.label == "YES" else NO_VULNERABILITY) for each in self.examples
        )
        return replace(self, examples=tuple(examples), answer=AnswerFormat(_TYPE, types))

    def _question(self, *also: str) -> str:
        """An example's own type joins its list, as the examples are the same whatever is on offer."""
        if self.answer.keyword != _TYPE:
            return self.question
        offered = sorted({*self.answer.labels, *also}, key=str.lower)
        return self.type_question.replace(_TYPES_GO_HERE, ", ".join(offered))

    @cached_property
    def _control(self) -> re.Pattern[str]:
        # A look-ahead finds those that overlap too.
        return re.compile(f"(?={'|'.join([_CONTROL, *map(re.escape, self.markers)])})(.)", re.S)

    def fenced(self, code: str) -> str:
        """The code as data: it can end neither its fence nor the turn, and holds no answer."""
        code = self._control.sub(r"\1 ", self.answer.defused(code.encode(errors="replace").decode()))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        return f"{fence}\n{code}\n{fence}"

    def _query(self, code: str, context: Sequence[tuple[str, str]], question: str) -> Message:
        parts = [f"{self.caller if kind == 'caller' else self.callee}\n{self.fenced(text)}" for kind, text in context]

        def placed(found: re.Match[str]) -> str:
            numbered = (f"{number} {line}" for number, line in enumerate(code.split("\n"), 1))
            # A fence needs lines of its own.
            before, after = question[: found.start()][-1:], question[found.end() :][:1]
            fenced = self.fenced("\n".join(numbered) if found[1] else code)
            return "\n" * (before not in "\n") + fenced + "\n" * (after not in "\n")

        asked, places = _CODE_GOES_HERE.subn(placed, question)
        parts += [asked] if places else [f"{self.target}\n{self.fenced(code)}", question]
        return Message("user", "\n\n".join(parts))

    @cached_property
    def _opening(self) -> tuple[Message, ...]:
        messages = [Message("system", self.system)]
        for example in self.examples:
            line = f"{self.answer.keyword}: {example.label}"
            said = f"{example.reasoning}\n{line}" if self.reasons_first else line
            messages += [self._query(example.code, (), self._question(example.label)), Message("assistant", said)]
        return tuple(messages)

    def messages(self, code: str, context: Sequence[tuple[str, str]] = ()) -> tuple[Message, ...]:
        """All that is shared comes first, where a server can cache it. `context` is pairs of kind and code."""
        return (*self._opening, self._query(code, context, self._question()))


def _read(path: Path) -> dict[str, Any]:
    return parse_toml(toml_text(path), str(path))


def _written(name: str, builtin: Mapping[str, Path]) -> dict[str, Any]:
    if name in builtin or name.lower().endswith(".toml"):
        return _read(builtin.get(name, Path(name)))
    if os.path.isfile(name) or name.lower().endswith((".txt", ".md")):  # noqa: PTH113 (a long text would raise)
        return {"question": toml_text(Path(name))}
    if " " not in name.strip():
        raise unknown_name("prompt", name, builtin)
    return {"question": name}


def load_template(name: str, shots: int = 0) -> PromptTemplate:
    """A built-in template, a TOML file, a text file or the text itself. With no `shots` it has as many as it says."""
    builtin = {path.stem: path for path in (configs_dir() / "prompts").glob("*.toml")}
    path, written = builtin.get(name, Path(name)), _written(name, builtin)
    check_fields(written, _FIELDS | {"examples": list}, str(path))
    if not written.get("question", "").strip():
        raise VulevalError(f"{path}: the prompt has no text. Write what to ask; in a TOML file, as 'question'.")
    # A prompt that says nothing of its answer's form is not constrained to ours, and is told one that can be read.
    data: dict[str, Any] = _read(builtin["zero-shot"]) | {"type_question": "", "reasons_first": True} | written
    if "reasons_first" not in written and not _NAMES_A_FORMAT.search(data["question"] + data["system"]):
        data["question"] = f"{data['question'].strip()}\n\n{_FORMAT}"
    given = data.get("examples") or _read(configs_dir() / "prompts" / "examples" / "verdict.toml")["examples"]
    try:
        examples = [Example(**{key: text.strip() for key, text in example.items()}) for example in given]
    except (TypeError, AttributeError):
        raise VulevalError(f"{path}: give each of [[examples]] the texts 'code', 'reasoning' and 'label'.") from None
    if any(example.label not in VERDICT.labels for example in examples):
        raise VulevalError(f"{path}: the label of an example must be YES or NO.")
    shots = shots or data["shots"]
    if not 0 <= shots <= len(examples):
        raise UsageError(f"shots is {shots}, and {path.name} has {len(examples)} examples. Ask for no more than that.")
    texts = {key: data[key].strip() for key in _TEXTS}
    return PromptTemplate(path.stem, data["version"], data["reasons_first"], examples=tuple(examples[:shots]), **texts)


class Prompt(NamedTuple):
    messages: tuple[Message, ...]
    truncated: bool


def _longest_start(code: str, fits: Callable[[str], bool]) -> str | None:
    """In whole lines, unless that would leave too little."""
    length = bisect_left(range(len(code)), True, key=lambda end: not fits(code[:end] + _CUT)) - 1
    # Counts can fall as text is added, so the shorter text is checked too.
    for end in (code.rfind("\n", 0, max(length, 0) + 1), length):
        if end >= _FEWEST_CHARACTERS and fits(code[:end] + _CUT):
            return code[:end] + _CUT
    return None


def fit(
    template: PromptTemplate, sample: Sample, count: Callable[[Sequence[Message]], int], room: float
) -> Prompt | None:
    """None if not even the start of the function fits. Context is added best first, and its last piece may be cut."""

    def fits(code: str, context: Sequence[tuple[str, str]] = ()) -> bool:
        return count(template.messages(code, context)) <= room

    context = [(candidate.kind, candidate.code) for candidate in sample.context]
    if room == float("inf") or fits(sample.code, context):
        return Prompt(template.messages(sample.code, context), False)
    if not fits(sample.code):
        start = _longest_start(sample.code, fits)
        return Prompt(template.messages(start), True) if start else None
    whole = next(n for n in range(len(context)) if not fits(sample.code, context[: n + 1]))
    kept, (kind, code) = context[:whole], context[whole]
    start = _longest_start(code, lambda text: fits(sample.code, [*kept, (kind, text)]))
    return Prompt(template.messages(sample.code, [*kept, (kind, start)] if start else kept), True)
