"""How an option of a run is declared, and the options that several tasks share.

An option's flag, its axis in a sweep, its argument of `evaluate`, its place in a run's key and its words in the
command that repeats the run all follow from its declaration.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from vuleval.core.choices import COUNTS, PROTOCOLS, SEEDS, SPLITS, TRUSTED, Kind
from vuleval.methods.cards.card import Card

T = TypeVar("T")
# Options by name. One that has its default is left out, so that a new option changes no stored key.
Values = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Option(Generic[T]):
    name: str
    kind: Kind
    default: T
    help: str
    metavar: str | None = None
    # If it takes several names: what Python calls them. Its value is then those names, sorted and joined by commas.
    plural: str = ""
    # Whether it has an effect on a method's run.
    affects: Callable[[Card], bool] = lambda card: True
    # Whether it chooses the test sample, so that the baselines take it too.
    picks_sample: bool = False
    # Whether a trained model depends on it, other than through the rows that it is trained on.
    shapes_model: bool = True
    # A value that the tasks without this option accept, as it is how they behave anyway.
    elsewhere: T | None = None
    # What to tell a user who gives it to such a task.
    instead: str = "Leave it out, or change the task."

    @property
    def flag(self) -> str:
        return f"-{self.name}" if len(self.name) == 1 else f"--{self.name.replace('_', '-')}"

    @property
    def keyword(self) -> str:
        return self.plural or self.name

    def of(self, values: Values) -> T:
        return values.get(self.name, self.default)

    def words(self, value: object) -> list[str]:
        """As the command line spells it."""
        return [self.flag] if self.kind is bool else [self.flag, str(value)]


def without(values: Values, *options: Option[Any]) -> dict[str, Any]:
    names = {option.name for option in options}
    return {name: value for name, value in values.items() if name not in names}


SPLIT: Option[str | None] = Option(
    "split",
    (*SPLITS, "none"),
    None,
    "'none' tests on everything.  [default: the last made, or time]",
    picks_sample=True,
    shapes_model=False,
)
PROTOCOL: Option[str | None] = Option(
    "protocol", PROTOCOLS, None, "[default: the last split's, or strict]", picks_sample=True
)
LABELS = Option(
    "labels",
    ("all", TRUSTED),
    "all",
    "'trusted' leaves functions with a doubtful label out of every part.  [default: all]",
    picks_sample=True,
)
CUTOFF = "cutoff"
AFTER: Option[str | None] = Option(
    "after",
    str,
    None,
    f"Test only on fixes after this day. '{CUTOFF}' is the end of the model's training data.",
    f"YYYY-MM-DD|{CUTOFF}",
    picks_sample=True,
    shapes_model=False,
)
SEED = Option("seed", SEEDS, 0, "The method's seeds, one run each. The split keeps its own.  [default: 0]", "N[,N...]")
LIMIT: Option[int | None] = Option(
    "limit",
    COUNTS,
    None,
    "Sample the test and validation parts down to N each.",
    "N",
    picks_sample=True,
    shapes_model=False,
)
TRAIN_LIMIT: Option[int | None] = Option(
    "train_limit",
    COUNTS,
    None,
    "Sample the training part down to N.",
    "N",
    affects=lambda card: card.learns,
    shapes_model=False,
)
TRAIN_ON: Option[str | None] = Option(
    "train_on",
    str,
    None,
    "Train, and choose the threshold, on another dataset.",
    "NAME[:SPLIT]",
    affects=lambda card: card.learns,
    shapes_model=False,
)
TRIALS = Option(
    "trials",
    COUNTS,
    1,
    "Judge each function N times, and pool the verdicts.",
    "N",
    shapes_model=False,
    instead="To repeat a retriever, change --seed.",
)
RETRIEVER: Option[str | None] = Option("retriever", str, None, "What picks the context.  [default: jaccard]", "R")
ISOLATE: Option[str | None] = Option(
    "isolate",
    ("on", "off"),
    None,
    "Keep a cmd: method from the workspace, the clones and the network.  [default: off; on in a scan, if it can work]",
    affects=lambda card: card.entry.startswith("cmd:"),
    shapes_model=False,
    elsewhere="off",
)
# No plan has these two. A preset stands for other settings, and a budget changes no outcome.
PRESET: Option[str | None] = Option(
    "preset",
    str,
    None,
    "A paper's prompt, sampling and trials: vulbench-2shot, vulbench-5shot.",
    "NAME",
    affects=lambda card: "prompt" in card.params,
)
MAX_COST: Option[float | None] = Option(
    "max_cost", float, None, "Stop before this command could spend more.", "DOLLARS"
)

SPLITTING = (SPLIT, PROTOCOL, LABELS, AFTER)
# Those of any task that asks a detector.
JUDGING = (LIMIT, TRAIN_LIMIT, TRAIN_ON, TRIALS, ISOLATE, PRESET, MAX_COST)
