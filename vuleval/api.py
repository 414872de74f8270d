"""The public Python API, which `vuleval` exports. Every other module is internal."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vuleval.core.choices import COUNTS, checked
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.interfaces import Detector, Retriever, Setup
from vuleval.core.progress import Progress
from vuleval.core.records import Candidate, Failure, FailureKind, LabelledQuery, LabelledSample, Sample, Verdict
from vuleval.core.spending import Budget
from vuleval.methods.cards.card import Card
from vuleval.methods.own.cards import object_card
from vuleval.methods.registry import builtin_cards
from vuleval.tasks.base.options import MAX_COST, SEED
from vuleval.tasks.registry import DEFAULT_TASK, run_options, task_named
from vuleval.tasks.tables.scored import doubts

if TYPE_CHECKING:
    import pandas as pd

    from vuleval.datasets.study import Study
    from vuleval.store.artifacts import Artifact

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
    "compare",
    "evaluate",
    "list_runs",
    "load_dataset",
    "load_predictions",
    "make_table",
]


def _run_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments as the options of a run, by name."""
    options, values = {option.keyword: option for option in run_options().values()}, {}
    for keyword, value in given.items():
        if keyword not in options:
            raise TypeError(f"evaluate() got an unexpected keyword argument '{keyword}'")
        option = options[keyword]
        if option.plural and isinstance(value, list | tuple | set):
            value = ",".join(checked(keyword, name, str) for name in value) or None
        # A seed that is too large for the command line serves a Python object well.
        kind = range(COUNTS.stop) if option is SEED else option.kind
        values[option.name] = None if value is None else checked(keyword, value, kind)
    return values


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
        """`fixes`, `functions`, `labels` (the tiers) or `dependencies`."""
        import pandas as pd

        from vuleval.datasets.stages.collect import collected
        from vuleval.datasets.stages.deps import deps
        from vuleval.datasets.stages.slice import required_tiers, sliced

        stages: dict[str, Callable[[Study], Artifact]] = {
            "fixes": collected,
            "functions": sliced,
            "labels": required_tiers,
            "dependencies": deps,
        }
        checked("table", name, tuple(stages))
        return pd.read_parquet(stages[name](self._study()).path(name))

    def part(self, name: str, *, split: str | None = None, protocol: str | None = None) -> "pd.DataFrame":
        """The functions of `train`, `valid` or `test`, in the order of their ids, which says nothing of a label."""
        from vuleval.datasets.stages.split import split as make_split
        from vuleval.store.tables import read_rows

        checked("part", name, ("train", "valid", "test"))
        _run_values({"split": split, "protocol": protocol})
        study = self._study()
        settings = study.dataset.settings
        parts = make_split(study, split or settings["by"], protocol or settings["protocol"])
        ids = [row["function_id"] for row in read_rows(parts.path("split"), ["function_id"], ("part", [name]))]
        functions = self.table("functions")
        return functions[functions["function_id"].isin(ids)].sort_values("function_id", ignore_index=True)


def load_dataset(name: str | None = None, *, workspace: str | PathLike[str] = ".") -> Dataset:
    """The named dataset of a workspace, or else the one named `default`, or its only one."""
    from vuleval.store.dataset import find_dataset

    found = find_dataset(Path(workspace), name)
    return Dataset(found.workspace, found.name)


def _study_of(dataset: Dataset | None) -> "Study":
    if not isinstance(dataset, Dataset | None):
        raise UsageError("dataset must come from vuleval.load_dataset().")
    return (dataset or load_dataset())._study()


def _texts(name: str, given: str | Iterable[str]) -> list[str]:
    """One text, or several, such as a column of a DataFrame."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [checked(name, each, str) for each in (given if several else [given])]


def list_runs(dataset: Dataset | None = None) -> "pd.DataFrame":
    """The stored runs, oldest first, as `vuleval runs --json` lists them."""
    import pandas as pd

    from vuleval.runs.stored import LISTED, listed_runs

    return pd.DataFrame(listed_runs(_study_of(dataset)), columns=LISTED)


def load_predictions(run: str, dataset: Dataset | None = None, *, part: str = "test") -> "pd.DataFrame":
    """A run's `predictions.parquet`, with the `label` that each row was scored on and its `fix_id`.

    A failure has no verdict. `part` may also be `valid`. A retriever gives its rankings, and a scan its findings.
    """
    from vuleval.runs.measuring import choose_runs
    from vuleval.runs.stored import answers_frame
    from vuleval.store.runs import stored_runs

    study = _study_of(dataset)
    with study.exclusively():
        (found,) = choose_runs(stored_runs(study.dataset, study.progress.warn), [checked("run", run, str)])
        return answers_frame(found, checked("part", part, ("test", "valid")))


def compare(first: str, second: str, dataset: Dataset | None = None, *, group: str = "all") -> "pd.DataFrame":
    """The paired test of `vuleval compare`, with a row for each metric. `group` is such as `trusted` or `CWE-787`."""
    import pandas as pd

    from vuleval.runs.comparing import compare_runs
    from vuleval.runs.measuring import choose_runs
    from vuleval.runs.score import scored_runs

    study = _study_of(dataset)
    with study.exclusively():
        one, other = choose_runs(scored_runs(study), [checked("first", first, str), checked("second", second, str)])
        return pd.DataFrame(compare_runs(study, one, other, checked("group", group, str)))


def make_table(
    runs: str | Iterable[str] | Mapping[str, str] = (),
    dataset: Dataset | None = None,
    *,
    metrics: str | Iterable[str] = (),
    groups: str | Iterable[str] = (),
    format: str = "text",
    caption: str = "",
    label: str | None = None,
    intervals: bool = True,
    task: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
) -> str:
    """What `vuleval table` prints, as `text`, `md`, `csv` or `tex`. A dict gives each run the label of its row."""
    from vuleval.documents.formats.exports import FORMATS, format_named, table_as
    from vuleval.documents.formats.latex import check_label
    from vuleval.report import tabling

    name = format_named(checked("format", format, str), FORMATS)
    check_label(label and checked("label", label, str))
    if isinstance(runs, Mapping):
        runs = [f"{run}={text}" for run, text in runs.items()]
    chosen = _texts("runs", runs), _texts("metrics", metrics), _texts("groups", groups)
    having = {"task": task, "split": split, "protocol": protocol}
    request = tabling.TableRequest(*chosen, having, caption and checked("caption", caption, str), intervals)
    return table_as(tabling.make_table(_study_of(dataset), request).table, name, label)


def _live_card(target: Any, kind: str, name: str | None) -> Card:
    name = name or getattr(target, "__name__", type(target).__name__)
    if not isinstance(name, str) or name in {card.name for card in builtin_cards(kind)}:
        raise UsageError(f"name is {name!r}: pass a text as name= that no built-in method has.")
    return object_card(target, kind, name)


def evaluate(
    method: Any,
    dataset: Dataset | None = None,
    *,
    name: str | None = None,
    task: str = DEFAULT_TASK,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Runs a method as `vuleval run` does, stores the run, and returns its rows of `scores.parquet`.

    `method` is a function, a class or an object, which is run afresh each time, or anything that `--method` takes.
    `name` is what tables call such an object, and for any other method the name of the run, as with `--name`.
    `options` are those of `vuleval run`, which the signature lists.
    """
    import pandas as pd

    from vuleval.report.analysis.tables import runs_in
    from vuleval.runs.planning import request_for
    from vuleval.runs.requests.batch import ensembles_of, plans_of
    from vuleval.runs.requests.naming import check_name, name_run
    from vuleval.runs.run import gather, run
    from vuleval.runs.score import score, scores_of
    from vuleval.system.workers.resident import released

    kind, values = task_named(checked("task", task, str)).method_kind, _run_values(options)
    if not isinstance(params, Mapping | None):
        raise UsageError('params must be a dict, such as {"threshold": 0.8}.')
    if isinstance(method, str | PathLike):
        chosen: str | Card = str(method)
    else:
        chosen, name = _live_card(method, kind, name), None
    study = _study_of(dataset)
    request = request_for(task, [chosen], params, **values)
    if name is not None:
        check_name(study, request, checked("name", name, str))
    budget, runs = Budget(request[MAX_COST]), []
    for plan in plans_of(study, request, budget):
        if plan.method.card is chosen:
            plan = replace(plan, repeated_by=f"# {plan.method.card.name!r} was given to vuleval.evaluate() in Python")
        with released():
            runs.append(run(gather(study, plan)))
    runs += [ensemble.run(budget) for ensemble in ensembles_of(study, request)]
    if name:
        name_run(study, runs[0], name)
    rows = [row for made in runs for row in scores_of(study, made)]
    score(study, announce=False)
    for text in doubts(runs_in(rows)):
        study.progress.warn(text)
    return pd.DataFrame(rows)


# So that `help` and editors list each option in place of `**options`.
_listed = list(signature(evaluate).parameters.values())[:-1]
_listed += [Parameter(each.keyword, Parameter.KEYWORD_ONLY, default=each.default) for each in run_options().values()]
evaluate.__signature__ = signature(evaluate).replace(parameters=_listed)  # type: ignore[attr-defined]
