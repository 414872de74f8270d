"""The type task: which type of vulnerability does this function have, if any?"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.documents.document import Table
from vuleval.methods.cards.card import Card
from vuleval.tasks.base.options import JUDGING, SEED, SPLITTING, Values
from vuleval.tasks.base.task import Headline
from vuleval.tasks.detection.options import VIEW
from vuleval.tasks.detection.task import FunctionTask
from vuleval.tasks.tables.papers import Paper, vulbench_paper
from vuleval.tasks.tables.scored import ScoredRun
from vuleval.tasks.types.options import SCOPE
from vuleval.tasks.types.tables import type_tables

if TYPE_CHECKING:
    from vuleval.store.artifacts import Artifact
    from vuleval.tasks.base.job import Job
    from vuleval.tasks.base.measured import Measured, Mistakes


class TypeTask(FunctionTask):
    name = "type"
    summary = "name each function's type of vulnerability"
    title = "Type of vulnerability"
    place = 40
    qualifier = "type task, "
    options = (*SPLITTING, SEED, VIEW, SCOPE, *JUDGING)
    headline = Headline("macro_f1", "macro F1")
    is_binary = False

    def check(self, values: Values, card: Card) -> None:
        if card.learns:
            raise UsageError(f"{card.name} learns to say yes or no, and cannot name a type. Use --task function.")

    def told(self, setup: Setup) -> Setup:
        return replace(setup, names_types=True)

    def job(self) -> type["Job"]:
        from vuleval.tasks.types.job import TypeJob

        return TypeJob

    def measure(self, run: "Artifact", groups: bool = True) -> Iterator["Measured"]:
        from vuleval.tasks.types.measures import measure_types

        return measure_types(run, groups)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        return type_tables(runs, title, in_full)

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        return vulbench_paper("type task", "multiclass", "macro_")

    def mistakes(self, run: "Artifact", most: int) -> "Mistakes":
        from vuleval.tasks.types.measures import wrong_types

        return wrong_types(run, most)


TASK = TypeTask()
