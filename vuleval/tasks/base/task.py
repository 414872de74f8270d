"""All that the rest of vuleval knows of a task.

`--help` loads every task, so a task imports its job and its measures only when it is asked for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from vuleval.core.interfaces import Setup
from vuleval.documents.document import Block, Marked, Table
from vuleval.methods.cards.card import Card
from vuleval.tasks.base.options import Option, Values
from vuleval.tasks.tables.papers import Paper
from vuleval.tasks.tables.scored import ScoredRun

if TYPE_CHECKING:
    from vuleval.store.artifacts import Artifact
    from vuleval.tasks.base.job import Job
    from vuleval.tasks.base.measured import Measured, Mistakes

# Names for those, which tasks can import at no cost.
JobClass = type["Job"]
Measures = Iterator["Measured"]
StoredRun: TypeAlias = "Artifact"
WrongVerdicts: TypeAlias = "Mistakes | None"


class Headline(NamedTuple):
    """The score that ranks a task's methods, and what tables call it."""

    metric: str
    words: str
    # Whether a method is named the best only if its interval lies above 0.
    needs_proof: bool = False
    # A sentence for a reader who has never met it.
    meaning: str = ""


class Contender(NamedTuple):
    """A method in one setting, with a run for each seed."""

    name: Marked
    scored: Sequence[ScoredRun]
    runs: Sequence[StoredRun]


class Standings(NamedTuple):
    """The methods on one test sample, best first, and what tables and figures call that sample."""

    contenders: Sequence[Contender]
    title: str
    subtitle: str


class Task(ABC):
    name: str
    # Its line in `run --help`.
    summary: str
    # The heading of its tables, and their place among those of other tasks.
    title: str
    place: int
    # What a title that names only a test sample starts with, to tell this task's sample from others.
    qualifier = ""
    method_kind = "detector"
    # In the order of the command that repeats a run.
    options: Sequence[Option[Any]]
    # Trivial methods that run on each of its samples, asked for or not.
    baselines: Sequence[str] = ()
    headline: Headline
    # The metrics that `table` shows unless it is asked for others, if more than the headline.
    tabled: Sequence[str] = ()
    # The metrics in the table of `compare`, if all would be too many.
    compared: Sequence[str] = ()
    # Whether it stores a yes or no for each function. Curves, votes and contrasts are made of those.
    is_binary = False

    @property
    def plain(self) -> "Task":
        """The simplest task with the same samples and measures. Its runs rank with these, and give the baselines."""
        return self

    def adapted(self, card: Card) -> Card:
        """The method as this task runs it."""
        return card

    def admits(self, card: Card) -> bool:
        return not card.tasks or self.name in card.tasks

    def check(self, values: Values, card: Card) -> None:  # noqa: B027
        """Raises UsageError if the method cannot run as asked."""

    def filled(self, values: Values) -> Values:
        """With the defaults that depend on other options."""
        return values

    def idle(self, values: Values, card: Card) -> list[Option[Any]]:
        """Its options that have no effect on this method's run."""
        return [option for option in self.options if not option.affects(card)]

    def controls(self, values: Values) -> Sequence[str]:
        """Methods without which a run with these options could be misread."""
        return ()

    def told(self, setup: Setup) -> Setup:
        """With what adapters need to know of the task."""
        return setup

    @abstractmethod
    def job(self) -> JobClass:
        """What draws a run's samples, asks its method and stores its rows."""

    @abstractmethod
    def measure(self, run: StoredRun, groups: bool = True) -> Measures:
        """From the run's own rows alone. `groups` adds the parts of the sample that are also scored alone."""

    def measure_trusted(self, run: StoredRun, tiers: Mapping[str, str]) -> Measures:
        """The group without doubtful labels. There is none if `tiers` lacks one of the run's vulnerable functions."""
        return iter(())

    @abstractmethod
    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        """Of runs on one sample, the main table first. `in_full` adds those that a terminal has no room for."""

    def blocks(self, standings: Standings) -> list[Block]:
        """What a report shows of one sample after its tables."""
        return []

    def cautions(self, notes: Sequence[str]) -> list[str]:
        """Sentences on what a sample with these notes gives away, which no audit of its functions sees."""
        return []

    @abstractmethod
    def size(self, scores: Mapping[str, Any]) -> str:
        """The test sample in words, from a row of its scores."""

    @abstractmethod
    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        """How many items the headline rests on, and their noun."""

    def is_baseline(self, method: str) -> bool:
        """Whether a real method has to beat it."""
        return method in self.baselines

    def paper(self, split: str, groups: Collection[str]) -> Paper | None:
        """The published figures nearest to a sample that has these groups of scores."""
        return None

    def mistakes(self, run: StoredRun, most: int) -> WrongVerdicts:
        """A few wrong verdicts on functions, for the report."""
        return None
