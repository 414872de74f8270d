"""One run, with every choice made and checked."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vuleval.methods.binding import Method
from vuleval.tasks.base.options import RETRIEVER, SEED, Option, T, Values

# The first release wrote these for every task, so each key and summary has them. Any other is there only if it is set.
_ALWAYS_STORED = dict.fromkeys(("context", "retriever", "k", "limit", "train_limit"))
_FIRST_RELEASE = _ALWAYS_STORED | {"seed": 0, "trials": 1, "pairs": False, "perturb": False}


@dataclass(frozen=True)
class Plan:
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
        return {"task": self.task, **_FIRST_RELEASE, **self.values, **named}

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
