"""The repository task: is this function vulnerable, given its callers and callees or its project's tree?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.methods.cards.card import Card
from vuleval.metrics.names import ORACLE_CONTROL
from vuleval.tasks.base.options import JUDGING, RETRIEVER, SEED, SPLITTING, Option, Values
from vuleval.tasks.base.task import JobClass, Task
from vuleval.tasks.detection import task as detection
from vuleval.tasks.detection.options import PAIRS, PERTURB, VIEW
from vuleval.tasks.repository.options import CONTEXT, PREDICTED, TREE, UPPER, K


class RepositoryTask(detection.FunctionTask):
    name = "repo"
    summary = "judge each function with its callers and callees"
    title = "Repository level"
    place = 30
    options = (*SPLITTING, CONTEXT, RETRIEVER, K, SEED, VIEW, *JUDGING, PAIRS, PERTURB)

    @property
    def plain(self) -> Task:
        return detection.TASK

    def check(self, values: Values, card: Card) -> None:
        for option in (RETRIEVER, K):
            if option.name in values and CONTEXT.of(values) == UPPER:
                raise UsageError(
                    f"{option.flag} has no effect with --context upper, which gives all related dependencies."
                )
        if card.repo_input == TREE and (PAIRS.of(values) or PERTURB.of(values)):
            raise UsageError(
                f"{card.name} reads the real tree, which has no other version of a function. "
                "Use --pairs and --perturb with --task function."
            )

    def filled(self, values: Values) -> Values:
        defaults = {CONTEXT.name: PREDICTED, RETRIEVER.name: "jaccard", K.name: 3}
        return values if CONTEXT.of(values) == UPPER else {**defaults, **values}

    def idle(self, values: Values, card: Card) -> list[Option[Any]]:
        if card.repo_input == TREE:
            return [*super().idle(values, card), CONTEXT, RETRIEVER, K, PAIRS, PERTURB]
        return [*super().idle(values, card), *((RETRIEVER, K) if CONTEXT.of(values) == UPPER else ())]

    def controls(self, values: Values) -> Sequence[str]:
        return [ORACLE_CONTROL] if CONTEXT.of(values) == UPPER else []

    def told(self, setup: Setup) -> Setup:
        return replace(setup, whole_project=True)

    def job(self) -> JobClass:
        from vuleval.tasks.repository.job import RepositoryJob

        return RepositoryJob

    def is_baseline(self, method: str) -> bool:
        """With context, tfidf is a method like any other."""
        return method != "tfidf" and super().is_baseline(method)


TASK = RepositoryTask()
