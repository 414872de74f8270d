"""What a method is given, and what it gives back. Nothing here can carry a test label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

# The scope of a sample: one function, or all that a benchmark has of a program.
FUNCTION, PROGRAM = "function", "program"


class SourceTree(Protocol):
    """A project's files as they were before a fix, without history. Equal trees have the same `id`."""

    @property
    def id(self) -> str: ...

    def paths(self) -> Sequence[str]:
        """Every regular file. Links and submodules are left out."""

    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError if the tree or the clone lacks the file."""

    def export(self, folder: Path, paths: Iterable[str] | None = None) -> None:
        """Write the files (all of them by default) under `folder`, passing over those that the clone lacks."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a function stands in its project. Only methods whose card asks for it get one."""

    path: str
    name: str
    start_line: int
    end_line: int
    tree: SourceTree | None = None
    # Given with a tree, as two functions may share a line.
    start_byte: int | None = None


@dataclass(frozen=True, slots=True)
class Executable:
    """The program that holds a sample. Only methods whose card asks for it get one.

    The addresses are the file's own, both ends included. Without them the sample is the whole program.
    """

    content: bytes = field(repr=False)
    first_address: int | None = None
    last_address: int | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A caller or callee of a target. `call_lines` count in the calling function's file."""

    id: str
    kind: str
    path: str
    name: str
    start_line: int
    code: str
    call_lines: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Sample:
    """One function to judge. `context` is best first, and empty at function level. Each trial has its own `id`."""

    id: str
    code: str
    language: str = "c"
    context: tuple[Candidate, ...] = ()
    origin: Origin | None = None
    trial: int = 0
    # The answers that `--task type` offers. Empty in other tasks.
    choices: tuple[str, ...] = ()
    executable: Executable | None = None

    @property
    def text(self) -> str:
        """The target and then its context, so that cutting the end costs the context first."""
        return "\n\n".join([self.code, *(candidate.code for candidate in self.context)])


@dataclass(frozen=True, slots=True)
class LabelledSample:
    sample: Sample
    label: int


@dataclass(frozen=True, slots=True, weakref_slot=True)
class LabelledQuery:
    """What a retriever learns from. `changed_lines` count from 1 in the target's code."""

    target: Sample
    candidates: tuple[Candidate, ...]
    # The ids of the related candidates, of which there is at least one.
    related: frozenset[str]
    changed_lines: tuple[int, ...] = ()
    # The same for the queries of one fix, and empty where an import names none.
    fix: str = ""


@dataclass(frozen=True, slots=True)
class Finding:
    """One alarm of an analyser. `line` counts from 1 in `Sample.code`."""

    rule: str
    line: int | None
    severity: str
    cwes: tuple[str, ...] = ()
    message: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a language model said, as it said it. A count or a cost (in dollars) that is unknown is None."""

    text: str
    # Reasoning that the server gave apart from the text.
    reasoning: str = ""
    finish: str = ""
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # The model that answered, if the server names another than the one that was asked for.
    other_model: str = ""
    # Options that were asked for and that the reply shows were not honoured.
    ignored: tuple[str, ...] = ()
    # What else every table must say of it, in a few words each.
    remarks: tuple[str, ...] = ()
    # Those among the output tokens that were thinking, and among the prompt's that the provider's cache gave or took.
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    # Of an episode with tools, as `transcripts.packed` gives it.
    transcript: str = field(default="", repr=False)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Reply":
        lists: dict[str, Any] = {name: tuple(stored.get(name, ())) for name in ("ignored", "remarks")}
        return cls(**stored | lists)


@dataclass(frozen=True, slots=True)
class Verdict:
    """A method's answer for one sample.

    A higher `score` means more likely vulnerable. For a method that learns, the runner replaces `predicted` with
    the score against the protocol's threshold. `lines` count from 1 in `Sample.code`, most suspect first.
    """

    id: str
    predicted: bool
    score: float | None = None
    truncated: bool = False
    predicted_type: str | None = None
    lines: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()
    reply: Reply | None = None


class FailureKind(StrEnum):
    UNPARSABLE = "unparsable"
    TOO_LONG = "too_long"
    REFUSED = "refused"
    REJECTED = "rejected"
    EMPTY = "empty"
    UNREADABLE = "unreadable"
    CUT_OFF = "cut_off"
    MISSING = "missing"
    TIMEOUT = "timeout"
    CRASH = "crash"
    CONNECTION = "connection"
    RATE_LIMITED = "rate_limited"
    SERVER_ERROR = "server_error"

    @property
    def transient(self) -> bool:
        """Whether the failure may pass, so that the next run tries the sample again."""
        return self in ("timeout", "crash", "connection", "rate_limited", "server_error")


@dataclass(frozen=True, slots=True)
class Failure:
    """A sample that got no verdict. It is never read as "not vulnerable"."""

    id: str
    kind: FailureKind
    detail: str = ""
    reply: Reply | None = None

    @property
    def is_unproven(self) -> bool:
        """The first release held any HTTP 4xx against a sample, though it may have been a block or an empty account."""
        blamed = self.kind in (FailureKind.REJECTED, FailureKind.REFUSED)
        return blamed and self.detail.startswith("HTTP 4") and "content_filter" not in self.detail


Outcome = Verdict | Failure


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something that was left out of a dataset. `reason` is a fixed phrase, so that rows can be counted by it."""

    stage: str
    item: str
    reason: str
    repo: str | None = None
    detail: str | None = None


MISSING_OBJECT = "object missing from the clone"
