"""Asks a detector about each test function: train if it learns, predict, set the threshold, and store the rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from functools import cache
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Detector, Estimating
from vuleval.core.progress import counted
from vuleval.core.records import Failure, Outcome, Sample, SourceTree
from vuleval.core.spending import Estimate
from vuleval.datasets.stages.split import single_class
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import Inputs, Selection
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import Journals, predict_all, tally
from vuleval.tasks.base.options import LIMIT
from vuleval.tasks.base.samples import executable_tables, read_samples, with_executables
from vuleval.tasks.detection import training
from vuleval.tasks.detection.options import VIEW
from vuleval.tasks.detection.rows import Given, Unit, Work, described, sample_digest, write_rows


class DetectionJob(Job):
    has_shards = True

    @classmethod
    def selection(cls, plan: Plan) -> Selection:
        return Selection(tuple(filter(None, plan[VIEW].split(","))))

    @classmethod
    def more_tables(cls, plan: Plan, functions: Artifact) -> tuple[str, ...]:
        card = plan.method.card
        return executable_tables(card.name, functions, cls.selection(plan)) if card.executable else ()

    def sample_notes(self) -> list[str]:
        return [f"view {self.plan[VIEW]}"] if self.plan[VIEW] else []

    def test_part(self) -> list[Row]:
        """The test sample's rows of the run's `labels` table."""
        return described(self.inputs, self.inputs.part("test", self.plan[LIMIT]))

    def warn_of(self, test: Sequence[Row]) -> None:
        vulnerable = sum(row["label"] for row in test)
        if problem := single_class("test", len(test), vulnerable):
            remedy = f"{self.study.more_data}, or try another --split."
            self.study.progress.warn(f"{problem}, so some scores are undefined. {remedy}")
        else:
            self.warn_if_few(vulnerable, "vulnerable functions")

    def samples(
        self, inputs: Inputs, rows: Sequence[Row], trees: Mapping[str, SourceTree] | None = None
    ) -> dict[str, Sample]:
        card = self.plan.method.card
        found = read_samples(inputs.functions, [row["function_id"] for row in rows], card.origin, trees)
        return with_executables(inputs.functions, found) if card.executable else found

    def read(self, inputs: Inputs, rows: Sequence[Row], stack: ExitStack, output: Output | None) -> Given:
        """What is shown of one part. It is valid while `stack` is open. Only the test part has an `output`."""
        return self.samples(inputs, rows)

    def settled(self, sample: Sample, outcome: Outcome) -> Outcome:
        """The outcome as the task stores it."""
        return outcome

    def _parts(self) -> dict[str, list[Row]]:
        if not (test := self.test_part()):
            raise VulevalError(f"the test part has no functions. {self.study.more_data}, or try another --split.")
        parts = {"test": test, **training.earlier_parts(self)}
        self.warn_of(test)
        return parts

    def _read_earlier(self, rows: Sequence[Row], stack: ExitStack) -> dict[str, Sample | Failure]:
        found = self.read(self.home or self.inputs, training.unmarked(self, rows), stack, None) if rows else {}
        return {training.marked(self, key): shown for key, shown in found.items()}

    def prepared(self, journals: Journals) -> tuple[Callable[[], Detector], float | None]:
        """For use on other functions than the test part's: what gives the trained detector, and its threshold."""
        name, progress, parts = self.plan.method.card.name, self.study.progress, training.earlier_parts(self)
        valid = self._read_earlier(parts["valid"], ExitStack())
        ready = cache(lambda: training.trained(self, parts, valid | self._read_earlier(parts["train"], ExitStack())))
        asked = [replace(sample, id=key) for key, sample in valid.items() if isinstance(sample, Sample)]
        outcomes = journals.outcomes(valid.keys())
        if pending := [sample for sample in asked if sample.id not in outcomes]:
            outcomes |= predict_all(name, ready(), pending, journals, progress)
        return ready, training.threshold(self, parts["valid"], [outcomes[row["function_id"]] for row in parts["valid"]])

    def judge(self, rows: Sequence[Row], journals: Journals) -> dict[Unit, Outcome]:
        """One trial on other functions of the run's dataset than it tests."""
        name, progress = self.plan.method.card.name, self.study.progress
        with ExitStack() as stack:
            given = self.read(self.inputs, rows, stack, None)
            asked = [shown for shown in given.values() if isinstance(shown, Sample)]
            outcomes = journals.resume(name, asked, progress)
            if pending := [sample for sample in asked if sample.id not in outcomes]:
                parts = training.earlier_parts(self)
                earlier = self._read_earlier(parts["valid"], stack) | self._read_earlier(parts["train"], stack)
                outcomes |= predict_all(name, training.trained(self, parts, earlier), pending, journals, progress)
        return {Unit(key): shown if isinstance(shown, Failure) else outcomes[key] for key, shown in given.items()}

    def execute(self, journals: Journals, output: Output) -> dict[str, Any]:
        name, progress, parts = self.plan.method.card.name, self.study.progress, self._parts()
        work, valid_units = Work(self, parts["test"]), [Unit(row["function_id"]) for row in parts["valid"]]
        with ExitStack() as stack:
            given = dict(self.read(self.inputs, parts["test"], stack, output))
            given |= self._read_earlier(parts["valid"], stack) | self._read_earlier(parts["train"], stack)
            asked = work.samples(given, also=valid_units)
            outcomes = journals.resume(name, asked, progress)
            if pending := [sample for sample in asked if sample.id not in outcomes]:
                detector = training.trained(self, parts, given)
                outcomes |= predict_all(name, detector, pending, journals, progress)
        outcomes = {sample.id: self.settled(sample, outcomes[sample.id]) for sample in asked}
        failures = {key: shown for key, shown in given.items() if isinstance(shown, Failure)}
        valid, test = (
            {unit: failures.get(unit.function_id) or outcomes[unit.id] for unit in units}
            for units in (valid_units, work.units)
        )
        threshold = training.threshold(self, parts["valid"], list(valid.values()))
        totals = write_rows(output, parts, valid, test, threshold)
        leaked = training.leaked(self, parts)
        notes = [f"leak: {leaked:,} of the test functions seen in training"] if leaked else []
        if totals["scored_by_share"]:
            notes.append("scored by the share of trials")
        if totals["unscored"]:
            notes.append(f"{counted(totals['unscored'], 'verdict')} without a score, so no curves")
        return {
            **tally(list(test.values()), also=list(valid.values())),
            "sample": sample_digest(parts["test"]),
            "threshold": threshold,
            "trained_on": len(parts["train"]),
            "leaked": leaked,
            "notes": notes,
            **totals,
        }

    def execute_shard(self, journals: Journals) -> None:
        assert journals.shard and not self.plan.method.card.learns
        name, progress, test = self.plan.method.card.name, self.study.progress, self._parts()["test"]
        with ExitStack() as stack:
            # The whole part is read, so that all shards and the run itself share one ranking.
            given = self.read(self.inputs, test, stack, None)
            asked = Work(self, test).samples({key: given[key] for key in journals.shard.of(test)})
            done = journals.resume(name, asked, progress)
            if pending := [sample for sample in asked if sample.id not in done]:
                predict_all(name, self.plan.method.detector(), pending, journals, progress)

    def estimate(self, others: Sequence[Row] = ()) -> Row:
        """With `others`, of what `judge` would ask about those."""
        method, rows = self.plan.method, others or self._parts()["test"]
        work = Work(self, [] if others else rows)
        units = [Unit(row["function_id"]) for row in others]
        row = {"method": method.card.name, "checkpoint": method.checkpoint, "samples": len(units or work.units)}
        if not isinstance(detector := method.build(), Estimating):
            return row | dict.fromkeys(item.name for item in fields(Estimate))
        with ExitStack() as stack:
            return row | asdict(detector.estimate(work.samples(self.read(self.inputs, rows, stack, None), units)))
