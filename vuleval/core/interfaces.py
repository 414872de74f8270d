"""What an adapter offers. A card's `entry` names a class that is built as `Class(setup)`.

Building an adapter and asking for its fingerprint must be quick and import nothing heavy: a cache hit does both.
A built-in adapter inherits from its protocols, so that mypy checks it against them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from vuleval.core.progress import Progress
from vuleval.core.records import Candidate, Failure, FailureKind, LabelledQuery, LabelledSample, Outcome, Sample
from vuleval.core.spending import Budget, Estimate


@dataclass(frozen=True)
class Isolation:
    """What a program must not see, besides the user's cache. `repositories` are known only once they are collected."""

    workspace: Path
    repositories: Callable[[], Iterable[str]] = field(default=tuple, compare=False)


@dataclass(frozen=True)
class Setup:
    """`params` are the card's, with the protocol's and the user's changes applied."""

    params: Mapping[str, Any] = field(default_factory=dict)
    task: str = "function"
    protocol: str = "strict"
    seed: int = 0
    jobs: int = 1
    progress: Progress = field(default_factory=Progress)
    # A folder that all runs in the workspace share, for replies and embeddings. It may not exist yet.
    cache_dir: Path | None = None
    # A folder keyed on all that shapes the trained model, where `fit` may keep it and find it again.
    model_dir: Path | None = None
    # Shared by all methods of one command.
    budget: Budget = field(default_factory=Budget, compare=False)
    # What the task asks for. Adapters go by these, and never by its name.
    # Whether a function is judged with its project at hand: retrieved context, or the tree.
    whole_project: bool = False
    # Whether a verdict must name one of `Sample.choices`.
    names_types: bool = False
    # Whether a ranking is itself scored, and does not serve as a detector's context.
    ranking_is_scored: bool = False
    # Where the workspace notes which files a user's Python code has read.
    reads_dir: Path | None = None
    # Whether whole trees are scanned. An adapter that is then a `Scanner` gets them, and any other their functions.
    scans_trees: bool = False
    # None unless a user's command is to be isolated.
    isolation: Isolation | None = None


@dataclass
class NoVerdict(Exception):
    """What went wrong inside an adapter, before it is known which samples fail for it. It is returned or raised."""

    kind: FailureKind
    detail: str

    def __str__(self) -> str:
        return self.detail

    def failure(self, sample_id: str) -> Failure:
        return Failure(sample_id, self.kind, self.detail)


class Adapter(Protocol):
    def fingerprint(self) -> Mapping[str, Any]:
        """JSON that changes when the tool or its weights do. Raises SetupError if the method cannot run here."""
        return {}


@runtime_checkable
class Detector(Adapter, Protocol):
    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        """Exactly one outcome per sample, in any order. Yield early and often: each is saved for resuming."""


@runtime_checkable
class TrainableDetector(Detector, Protocol):
    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None: ...


@runtime_checkable
class Noting(Protocol):
    def notes(self) -> Sequence[str]:
        """A few words that every table must show beside the method's scores."""


@runtime_checkable
class Estimating(Protocol):
    def estimate(self, samples: Sequence[Sample]) -> Estimate:
        """What `predict` would ask and cost, found without asking."""


@runtime_checkable
class Retriever(Adapter, Protocol):
    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float] | Failure:
        """One score per candidate, higher first. The stage sorts and breaks ties, so every method ranks alike."""


@runtime_checkable
class TrainableRetriever(Retriever, Protocol):
    def fit(self, train: Sequence[LabelledQuery]) -> None: ...


@runtime_checkable
class Preparing(Protocol):
    def prepare(self, queries: Sequence[tuple[Sample, Sequence[Candidate]]]) -> None:
        """Shows a retriever what it will score next, so that it can share work. The scores must not depend on it."""


@runtime_checkable
class Repeating(Protocol):
    def repeats(self) -> int:
        """Over how many seeds a retriever's scores are averaged."""
