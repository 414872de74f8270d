"""Stores a vote or a stack as a run. It is made of its members' stored rows, and so outlives the dataset's state."""

import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from typing import Any, Self

import numpy as np

from vuleval.core.choices import ENSEMBLE, STACK, VOTE
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Verdict
from vuleval.core.spending import Budget
from vuleval.core.version import __version__
from vuleval.datasets.study import Study
from vuleval.methods.binding import changes_for
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import ENSEMBLE_CARDS
from vuleval.metrics.stacking import Stack
from vuleval.metrics.thresholds import best_threshold
from vuleval.runs import validation
from vuleval.runs.ensembles import rules
from vuleval.runs.ensembles.members import answers_of, choose_members, inherited, settings_of
from vuleval.runs.planning import RunRequest
from vuleval.runs.run import conclude
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.in_use import at_work
from vuleval.store.runs import FINISHED, PROVISIONAL, make_current, question_of
from vuleval.store.schemas import TIERS
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.journals import tally
from vuleval.tasks.base.options import TRAIN_ON
from vuleval.tasks.detection.rows import Answers, sample_digest, write_rows
from vuleval.tasks.detection.training import PAPER_THRESHOLD

VERSION = 1


def _labels(source: Artifact, part: str) -> list[Row]:
    # An ensemble names no lines, so it does not matter where a function starts.
    return [row | {"start_line": 1} for row in read_rows(source.path("labels"), where=("part", [part]))]


def _is_tuned(run: Artifact) -> bool:
    """Whether we chose its threshold: it learns, or is a file of scores with rows for the validation part."""
    method = run.manifest["key"]["fingerprints"]["method"]
    return run.summary["threshold"] is not None or bool(method["fingerprint"].get("validated"))


@dataclass(frozen=True)
class Ensemble:
    study: Study
    card: Card
    # In the order of their names, so that the order in which they were given changes nothing.
    members: Sequence[Artifact]
    changes: Mapping[str, Any]

    @classmethod
    def of(cls, study: Study, text: str, request: RunRequest, fresh: Collection[str] = ()) -> Self:
        card, members = ENSEMBLE_CARDS[text.partition(":")[0]], choose_members(study, text, request, fresh)
        return cls(study, card, members, request.changes)

    @property
    def settable(self) -> list[Card]:
        """What `--set` may change: its own parameters, and in a stack those of members that change no answer."""
        cards = [run.summary["card"] for run in self.members if self.card.name == STACK]
        return [self.card, *(Card(it["name"], "", params=dict.fromkeys(it["unkeyed"])) for it in cards)]

    @property
    def _majority(self) -> int:
        return len(self.members) // 2 + 1

    @cached_property
    def _params(self) -> dict[str, Any]:
        if self.card.name != VOTE:
            return {}
        needed = self.card.resolve(changes=changes_for(self.card, self.changes))["needed"] or self._majority
        if not 1 <= needed <= len(self.members):
            raise UsageError(f"--set needed={needed}: it must be from 1 to {len(self.members)}, the number of members.")
        return {"needed": needed}

    @property
    def _newest(self) -> Artifact:
        return max(self.members, key=lambda run: run.summary["ended"])

    @cached_property
    def key(self) -> Key:
        # These are the same for a newer run of the same method, so that its ensemble supersedes this one.
        params = self._params | {"members": sorted(map(question_of, self.members))}
        tables = ("predictions", "validation", "labels")
        marks: dict[str, Any] = {run.folder.name: list(map(run.digest, tables)) for run in self.members}
        marks |= {"scikit-learn": metadata.version("scikit-learn")} if self.card.name == STACK else {}
        method = {"name": self.card.name, "entry": ENSEMBLE, "version": VERSION, "params": params, "fingerprint": marks}
        inputs = {name: found for run in self.members for name, found in run.manifest["key"]["inputs"].items()}
        return Key("run", VERSION, inputs, settings_of(self.members), {"method": method, "retriever": None})

    @property
    def _name(self) -> str:
        return f"{self.card.name}-{self.key.digest[:10]}"

    def finished(self) -> Artifact | None:
        stored = open_artifact(self.study.dataset.results_dir / "runs" / self._name)
        return stored if stored and stored.summary["state"] == FINISHED else None

    def estimates(self, budget: Budget) -> list[Row]:
        """Of the members that would have to judge the validation part."""
        asks = self.card.name == STACK and not self.finished()
        waiting = validation.unjudged(self.study, self.members, self.changes, budget) if asks else []
        return [validation.estimate(run, job) for run, job in waiting]

    def _ballots(self, sources: Sequence[Artifact], table: str) -> rules.Ballots:
        return {run.folder.name: answers_of(source, table) for run, source in zip(self.members, sources, strict=True)}

    def _learn(self, sources: Sequence[Artifact]) -> tuple[Stack, float, Answers]:
        """No row of the test part is read here."""
        ballots, known = self._ballots(sources, "validation"), validation.validation_labels(sources[0])
        units = rules.shared_units(ballots)
        labels = np.array([known[unit.function_id] for unit in units])
        validation.check_classes(labels.tolist(), self.study.more_data)
        answered = [all(isinstance(answers[unit], Verdict) for answers in ballots.values()) for unit in units]
        if len(set(labels[answered])) < 2:
            raise VulevalError(
                "a stack cannot learn: it needs a vulnerable and a safe validation function that every member judged. "
                "Leave out the member that failed most, or use vote:."
            )
        valid = rules.said(ballots, units)
        stack = Stack(valid, list(map(_is_tuned, self.members)), labels)
        scored = zip(*(each[stack.learned_from].tolist() for each in (labels, stack.scores(valid)[1])), strict=True)
        threshold = None if self.key.params["protocol"] == "paper" else best_threshold(scored)
        threshold = PAPER_THRESHOLD if threshold is None else threshold
        return stack, threshold, rules.stacked(stack, threshold, ballots)

    def _command(self) -> str:
        method = f"{self.card.name}:{','.join(run.folder.name for run in self.members)}"
        needed = self._params.get("needed", self._majority)
        changed = ["--set", f"needed={needed}"] * (needed != self._majority)
        return shlex.join(["vuleval", "run", "-d", self.study.dataset.name, "--method", method, *changed])

    def _build(self, output: Output, sources: Sequence[Artifact], started: float) -> dict[str, Any]:
        ballots, facts, newest = self._ballots(self.members, "predictions"), inherited(self.members), self._newest
        names, threshold = list(ballots), None
        valid: Answers = {}
        if sources:
            stack, threshold, valid = self._learn(sources)
            test = rules.stacked(stack, threshold, ballots)
            facts |= {"trained_on": int(stack.learned_from.sum())}
            facts |= {"influence": dict(zip(names, stack.influence, strict=True))}
        else:
            test = rules.vote(ballots, self._params["needed"])
            facts["notes"].append(f"{self._params['needed']} of {len(names)} alarms needed")
        parts = {"train": [], "valid": _labels(sources[0], "valid") if sources else [], "test": _labels(newest, "test")}
        totals = write_rows(output, parts, valid, test, threshold) | tally(list(test.values()))
        if newest.has("tiers"):
            output.write("tiers", TIERS, read_rows(newest.path("tiers")))
        if totals["state"] == FINISHED and any(each.summary["state"] != FINISHED for each in (*self.members, *sources)):
            totals["state"] = PROVISIONAL
        return {
            "method": self.card.name,
            "checkpoint": None,
            "members": names,
            **self.key.params,
            TRAIN_ON.name: None,
            "sample": sample_digest(parts["test"]),
            "threshold": threshold,
            "trained_on": 0,
            **totals,
            **facts,
            "seconds": round(time.monotonic() - started, 2),
            "ended": datetime.now(UTC).isoformat(),
            "vuleval": __version__,
            "setup": [],
            "command": self._command(),
            "dataset": newest.summary["dataset"],
            "card": self.card.public,
        }

    def run(self, budget: Budget, yes: bool = False) -> Artifact:
        """`yes` lets paid members judge the validation part without asking."""
        study, started = self.study, time.monotonic()
        if stored := self.finished():
            make_current(stored)
            study.progress.note(f"run: cache hit, {self._name}")
            return stored
        with at_work(study.dataset.workspace):
            learns = self.card.name == STACK
            sources = validation.validations(study, self.members, self.changes, budget, yes) if learns else []
            folder = study.dataset.results_dir / "runs" / self._name
            made = create_artifact(folder, self.key, lambda output: self._build(output, sources, started))
        conclude(study, made)
        study.progress.note(f"run: {self._name}, of {', '.join(made.summary['members'])}")
        return made
