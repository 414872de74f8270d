"""`--train-on`: a method learns, and has its threshold chosen, on another dataset than the one it is tested on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vuleval.core.choices import SPLITS
from vuleval.core.errors import UsageError
from vuleval.datasets.study import Study
from vuleval.store.dataset import find_dataset
from vuleval.store.tables import Row, read_rows

if TYPE_CHECKING:
    from vuleval.tasks.base.inputs import Inputs


@dataclass(frozen=True)
class TrainOn:
    dataset: str
    split: str

    def __str__(self) -> str:
        return f"{self.dataset}:{self.split}"

    def study(self, testing: Study) -> Study:
        return replace(testing, dataset=find_dataset(testing.dataset.workspace, self.dataset))


def train_on(study: Study, text: str, splits: Collection[str] = SPLITS) -> TrainOn:
    """`NAME`, on the split that it remembers, or `NAME:SPLIT`."""
    name, _, by = text.partition(":")
    dataset = find_dataset(study.dataset.workspace, name)
    if name == study.dataset.name:
        raise UsageError(f"--train-on {name} is the dataset under test. Leave it out, or pick that one with -d.")
    by = by or dataset.settings["by"]
    if by not in splits:
        raise UsageError(f"--train-on {text}: '{by}' gives no training part. Write {name}:{'|'.join(splits)}.")
    return TrainOn(name, by)


@dataclass(frozen=True)
class Home:
    """The dataset that a method learns from."""

    study: Study
    inputs: "Inputs"

    def marked(self, function_id: str) -> str:
        """Two datasets may hold the same id, even for different functions, so a run keeps this one's apart."""
        return f"{self.study.dataset.name}:{function_id}"

    def unmarked(self, rows: Sequence[Row]) -> list[Row]:
        return [row | {"function_id": row["function_id"].removeprefix(self.marked(""))} for row in rows]

    def part(self, name: str, limit: int | None) -> list[Row]:
        return [row | {"function_id": self.marked(row["function_id"])} for row in self.inputs.part(name, limit)]


def _texts(inputs: "Inputs", rows: Sequence[Row]) -> list[str]:
    ids = {row["function_id"] for row in rows}
    return [
        row["text_hash"] for row in read_rows(inputs.functions.path("functions"), ["text_hash"], ("function_id", ids))
    ]


def leaked(study: Study, inputs: "Inputs", parts: Mapping[str, list[Row]]) -> int:
    """How many test functions have the text of one that the method was trained or validated on."""
    if inputs.home is None:
        return 0
    seen = set(_texts(inputs.home.inputs, inputs.home.unmarked(parts["train"] + parts["valid"])))
    count = sum(text in seen for text in _texts(inputs, parts["test"]))
    if count:
        study.progress.warn(
            f"{count:,} of {len(parts['test']):,} test functions also occur in what was learned from "
            f"{inputs.home.study.dataset.name}, so the scores may be too high."
        )
    return count
