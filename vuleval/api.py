"""The public Python API, which `vuleval` exports. Every other module is internal."""

import logging
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vuleval.core.choices import RUN_CHOICES
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.interfaces import Detector, Retriever, Setup
from vuleval.core.progress import Progress
from vuleval.core.records import Candidate, Failure, FailureKind, LabelledQuery, LabelledSample, Sample, Verdict
from vuleval.methods.cards.card import Card

if TYPE_CHECKING:
    import pandas as pd

    from vuleval.datasets.study import Study

__all__ = [
    "Candidate",
    "Dataset",
    "Detector",
    "Failure",
    "FailureKind",
    "LabelledQuery",
    "LabelledSample",
    "Retriever",
    "Sample",
    "Setup",
    "Verdict",
    "VulevalError",
    "evaluate",
    "load_dataset",
]

_CHOICES = {
    "table": ("fixes", "functions", "dependencies"),
    "part": ("train", "valid", "test"),
    **RUN_CHOICES,
}


def _check(**given: str | None) -> None:
    for what, value in given.items():
        if value is not None and value not in _CHOICES[what]:
            raise unknown_name(what, str(value), _CHOICES[what])


def _check_counts(least: int, **given: int | None) -> None:
    for what, value in given.items():
        if value is not None and (type(value) is not int or value < least):
            raise UsageError(f"{what} is {value!r}: give a whole number of at least {least}.")


class _Logged(Progress):
    def note(self, text: str) -> None:
        logging.getLogger("vuleval").info(text)

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class Dataset:
    """Made by `load_dataset`. Each method first builds whatever is missing or stale, as the commands do."""

    def __init__(self, workspace: Path, name: str) -> None:
        self._workspace = workspace
        self.name = name

    def __repr__(self) -> str:
        return f"<vuleval dataset {self.name!r} in {self._workspace}>"

    def _study(self) -> "Study":
        from vuleval.datasets.study import Study
        from vuleval.store.dataset import find_dataset

        return Study(find_dataset(self._workspace, self.name), _Logged())

    def table(self, name: str) -> "pd.DataFrame":
        """`fixes`, `functions` or `dependencies`."""
        import pandas as pd

        from vuleval.datasets.stages.collect import collected
        from vuleval.datasets.stages.deps import deps
        from vuleval.datasets.stages.slice import sliced

        _check(table=name)
        study = self._study()
        artifact = collected(study) if name == "fixes" else sliced(study) if name == "functions" else deps(study)
        return pd.read_parquet(artifact.path(name))

    def part(self, name: str, *, split: str | None = None, protocol: str | None = None) -> "pd.DataFrame":
        """The functions of `train`, `valid` or `test`, in the order of their ids, which says nothing of a label."""
        from vuleval.datasets.stages.split import split as make_split
        from vuleval.store.tables import read_rows

        _check(part=name, split=split, protocol=protocol)
        study = self._study()
        settings = study.dataset.settings
        parts = make_split(study, split or settings["by"], protocol or settings["protocol"])
        ids = [row["function_id"] for row in read_rows(parts.path("split"), ["function_id"], ("part", [name]))]
        functions = self.table("functions")
        return functions[functions["function_id"].isin(ids)].sort_values("function_id", ignore_index=True)


def load_dataset(name: str | None = None, *, workspace: str | PathLike[str] = ".") -> Dataset:
    """The named dataset of a workspace, or its only one."""
    from vuleval.store.dataset import find_dataset

    found = find_dataset(Path(workspace), name)
    return Dataset(found.workspace, found.name)


def _live_card(target: Any, kind: str, name: str | None) -> Card:
    from vuleval.methods.own.cards import object_card
    from vuleval.methods.registry import builtin_cards

    name = name or getattr(target, "__name__", type(target).__name__)
    if not isinstance(name, str) or name in {card.name for card in builtin_cards(kind)}:
        raise UsageError(f"name is {name!r}: pass a text as name= that no built-in method has.")
    return object_card(target, kind, name)


def evaluate(
    method: Any,
    dataset: Dataset | None = None,
    *,
    name: str | None = None,
    task: str = "function",
    split: str | None = None,
    protocol: str | None = None,
    context: str | None = None,
    retriever: str | None = None,
    k: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    train_limit: int | None = None,
    params: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Runs a method as `vuleval run` does, stores the run, and returns its rows of `scores.parquet`.

    `method` is a function, a class or an object, which is run afresh each time, or anything that `--method` takes.
    """
    import pandas as pd

    from vuleval.runs.in_memory import with_command
    from vuleval.runs.planning import RunRequest, make_plans
    from vuleval.runs.run import run
    from vuleval.runs.score import score, scores_of
    from vuleval.tasks.base.inputs import gather

    _check(task=task, split=split, protocol=protocol, context=context)
    _check_counts(1, k=k, limit=limit, train_limit=train_limit)
    _check_counts(0, seed=seed)
    if not isinstance(dataset, Dataset | None):
        raise UsageError("dataset must come from vuleval.load_dataset().")
    if not isinstance(params, Mapping | None):
        raise UsageError('params must be a dict, such as {"threshold": 0.8}.')
    if isinstance(method, str | PathLike):
        if name is not None:
            raise UsageError("name is for a Python object. To rename another method, write a card.")
        chosen: str | Card = str(method)
    else:
        chosen = _live_card(method, "retriever" if task == "dependency" else "detector", name)
    study = (dataset or load_dataset())._study()
    request = RunRequest(
        task, [chosen], split=split, protocol=protocol, context=context, retriever=retriever, k=k,
        seed=seed, limit=limit, train_limit=train_limit, changes=params or {},
    )  # fmt: skip
    rows = []
    for plan in make_plans(study, request):
        if plan.method.card is chosen:
            plan = with_command(plan, f"# {plan.method.card.name!r} was given to vuleval.evaluate() in Python")
        rows += scores_of(study, run(study, plan, gather(study, plan)))
    score(study, announce=False)
    return pd.DataFrame(rows)
