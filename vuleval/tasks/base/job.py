"""A plan, and its job: the plan with the tables that it stands on.

Each task's job draws its samples, asks the method and stores the rows.
"""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from vuleval.core.choices import TRUSTED
from vuleval.core.errors import UsageError, VulevalError
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.stages.labels import tiered
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method
from vuleval.metrics.names import FEW_POSITIVES
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.dataset import find_dataset
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import Inputs, Selection
from vuleval.tasks.base.journals import Journals
from vuleval.tasks.base.options import AFTER, LABELS, LIMIT, RETRIEVER, SEED, TRAIN_ON, Option, T, Values, without

# The first release wrote these for every task, so each key and summary has them. Any other is there only if it is set.
_ALWAYS_STORED = dict.fromkeys(("context", "retriever", "k", "limit", "train_limit"))
FIRST_RELEASE = _ALWAYS_STORED | {"seed": 0, "trials": 1, "pairs": False, "perturb": False}
VERSION = 1


@dataclass(frozen=True)
class Plan:
    """One run, with every choice made and checked."""

    task: str
    method: Method
    # All of the task's options, and the values of those that have an effect on this run.
    options: Sequence[Option[Any]]
    values: Values
    retriever: Method | None = None
    # What repeats the run, if `vuleval run` cannot.
    repeated_by: str | None = None

    def __getitem__(self, option: Option[T]) -> T:
        return option.of(self.values)

    @property
    def methods(self) -> list[Method]:
        return [self.method, *filter(None, [self.retriever])]

    @property
    def settings(self) -> dict[str, Any]:
        """As a run stores them."""
        named = {RETRIEVER.name: self.retriever.card.name} if self.retriever else {}
        return {"task": self.task, **FIRST_RELEASE, **self.values, **named}

    @property
    def flags(self) -> list[str]:
        """The options that are set, as the command line spells them."""
        return [word for option in self.options if option.name in self.values for word in option.words(self[option])]

    def command(self, dataset: str) -> str:
        if self.repeated_by:
            return self.repeated_by
        words = ["vuleval", "run", "-d", dataset, "--task", self.task, "--method", self.method.card.reference]
        for option in self.options:
            words += option.words(self[option]) if option.name in self.values or option is SEED else ()
        for method in self.methods:
            for key, text in method.changes.items():
                # A bare key would also change the other method's parameter of that name.
                bare = method is self.method and not (self.retriever and key in self.retriever.card.params)
                words += ["--set", f"{key}={text}" if bare else f"{method.card.name}.{key}={text}"]
        return shlex.join(words)


def require_dependencies(study: Study, plan: Plan) -> None:
    if (found := imported(study)) and not found.summary["dependencies"]:
        raise lacking(study, f"dependencies, which --task {plan.task} needs", "Use --task function.")


@dataclass(frozen=True)
class Job(ABC):
    plan: Plan
    inputs: Inputs
    # Where the training and validation parts come from, if that is another dataset.
    home: Inputs | None = None
    # Whether it has `execute_shard`.
    has_shards: ClassVar[bool] = False
    # The samples in a shard, unless a sweep says otherwise.
    shard_size: ClassVar[int] = 2000

    @classmethod
    def gather(cls, study: Study, plan: Plan) -> Self:
        """Runs whatever is missing or stale upstream."""
        home = None
        if plan[TRAIN_ON]:
            name, _, by = plan.values[TRAIN_ON.name].partition(":")
            other = replace(study, dataset=find_dataset(study.dataset.workspace, name))
            values = without(plan.values, *(option for option in plan.options if option.picks_sample))
            # An import has no tiers, and is learned from as it is.
            values |= {} if other.dataset.is_imported else {LABELS.name: plan[LABELS]}
            home = cls._inputs(other, replace(plan, values=values | {"split": by}))
        inputs = replace(cls._inputs(study, plan), after=plan[AFTER])
        inputs.check_after()
        return cls(plan, inputs, home)

    @classmethod
    def _inputs(cls, study: Study, plan: Plan) -> Inputs:
        with study.exclusively():
            cls.check_dataset(study, plan)
            fixes, functions, selection = collected(study), sliced(study), cls.selection(plan)
            selection.check(functions, study.dataset.is_imported, study.dataset.name)
            more_tables = cls.more_tables(plan, functions)
            parts = split(study, plan.values["split"], plan.method.setup.protocol)
            tiers, trusted = None if imported(study) else tiered(study, fixes, functions), plan[LABELS] == TRUSTED
            if trusted and imported(study):
                raise lacking(study, "label tiers, which come from the fixes' commits", "Leave --labels out.")
            if trusted and not tiers:
                raise VulevalError("--labels trusted needs the fixes' clones. Collect the same sources again.")
            dependencies = cls.dependencies(study, plan)
            return Inputs(study, fixes, functions, parts, dependencies, selection, more_tables, tiers, trusted)

    @classmethod  # noqa: B027
    def check_dataset(cls, study: Study, plan: Plan) -> None:
        """Refuses, before anything is built, an import that lacks what the run needs."""

    @classmethod
    def selection(cls, plan: Plan) -> Selection:
        return Selection()

    @classmethod
    def more_tables(cls, plan: Plan, functions: Artifact) -> tuple[str, ...]:
        return ()

    @classmethod
    def dependencies(cls, study: Study, plan: Plan) -> Artifact | None:
        """The callers and callees, if the run reads them."""
        return None

    @property
    def study(self) -> Study:
        return self.inputs.study

    @property
    def settings(self) -> dict[str, Any]:
        return self.plan.settings

    @property
    def fingerprints(self) -> dict[str, Any]:
        return {"method": self.plan.method.identity, "retriever": self.plan.retriever and self.plan.retriever.identity}

    @property
    def key(self) -> Key:
        # A key's inputs are this dataset's own tables, so those of another count among its parameters.
        elsewhere = {TRAIN_ON.name: [self.plan[TRAIN_ON], self.home.digests]} if self.home else {}
        dates = {"fixes": self.inputs.fixes.digest("fixes")} if self.inputs.after else {}
        return Key("run", VERSION, self.inputs.digests | dates, self.settings | elsewhere, self.fingerprints)

    def caveats(self) -> list[str]:
        """What makes the run no fair test of its method. Tables say it before anything else about the method."""
        return []

    def sample_notes(self) -> list[str]:
        """What sets its sample apart from the whole test part, limits aside."""
        return []

    def warn_if_few(self, number: int, what: str) -> None:
        text = f"the test sample has only {number} {what}; with under {FEW_POSITIVES}, scores are mostly noise."
        if number < FEW_POSITIVES and text not in self.study.announced:
            self.study.announced.add(text)
            self.study.progress.warn(text)

    def count(self) -> int:
        """Of its samples."""
        return len(self.inputs.part("test", self.plan[LIMIT]))

    def download(self) -> None:  # noqa: B027
        """Gets the source trees that the run reads, where partial clones lack them. Workers may have no network."""

    def estimate(self) -> Row:
        """What the run would ask and cost. Nothing is trained, asked or stored."""
        raise UsageError(f"--dry-run has nothing to count in --task {self.plan.task}. Leave it out.")

    def execute_shard(self, journals: Journals) -> None:
        """Judges one shard of the samples into its journal, where `execute` finds it. The method must not learn."""
        raise NotImplementedError

    @abstractmethod
    def execute(self, journals: Journals, output: Output) -> dict[str, Any]:
        """Writes the run's tables, and returns its totals.

        Those are a `tally`, the digest of the `sample`, and optionally the replies' `usage` and further `notes`.
        """
