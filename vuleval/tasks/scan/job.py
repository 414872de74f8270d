"""Has a method scan both trees of each test fix, one project after another."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

from filelock import FileLock

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Detector, Estimating
from vuleval.core.progress import counted
from vuleval.core.records import Failure, Outcome, Sample, Verdict
from vuleval.core.scans import Scan, Scanner
from vuleval.core.spending import Estimate
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.study import Study
from vuleval.methods.analysers.adapter import Analyser
from vuleval.methods.binding import Method
from vuleval.store.artifacts import Key, Output
from vuleval.store.dataset import holding
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import Journals, tally
from vuleval.tasks.base.options import AFTER, LABELS, LIMIT, PROTOCOL, SEED, SPLIT, TRIALS, Values, without
from vuleval.tasks.base.transcripts import write_transcripts
from vuleval.tasks.detection import training
from vuleval.tasks.detection.job import DetectionJob
from vuleval.tasks.detection.rows import usage_of
from vuleval.tasks.detection.task import TASK as FUNCTION_TASK
from vuleval.tasks.scan import projects
from vuleval.tasks.scan.asking import Asking, ByTree, Share, Watched
from vuleval.tasks.scan.options import BUDGET, FILES, FILTERS, LEVEL, RULES, SCOPE, SIDES, SKIPPED_RULES
from vuleval.tasks.scan.pairs import Pair, download_pairs
from vuleval.tasks.scan.pieces import ByFile, ByFunction, ByPiece
from vuleval.tasks.scan.projects import Project, by_project, opened
from vuleval.tasks.scan.rows import FINDINGS, FIXES, OK, SCANS, TARGETS, TRAINING, Grader
from vuleval.tasks.scan.sampling import Chosen, choose_fixes
from vuleval.tasks.scan.walking import Sieve
from vuleval.tasks.tables.scored import NAMING_CVE

# Stands for each of the many answers of which only the number matters.
_ANSWERED = Verdict("", True)


def sieve_of(values: Values) -> Sieve:
    rules, skipped = (tuple(filter(None, option.of(values).split(","))) for option in (RULES, SKIPPED_RULES))
    return Sieve(rules, skipped, LEVEL.of(values))


def asking_for(method: Method, ready: Callable[[], Detector] | None, threshold: float | None) -> Callable[..., Asking]:
    """What asks the method, given the fields of `Asking`. A method that learns is `ready` once it is trained."""
    if ready:
        return partial(ByFunction, detector=ready, threshold=threshold, origin=method.card.origin)
    adapter = method.detector()
    if isinstance(adapter, Scanner):
        return partial(ByTree, scanner=adapter)
    if isinstance(adapter, Analyser):
        return partial(ByFile, detector=lambda: adapter, scores=adapter.scores)
    return partial(ByFunction, detector=lambda: adapter, origin=method.card.origin)


def estimate_of(method: Method, samples: Sequence[Sample] | Sequence[Scan], count: int) -> Row:
    """A scanner is given scans, and any other method samples."""
    row, adapter = {"method": method.card.name, "checkpoint": method.checkpoint, "samples": count}, method.build()
    if isinstance(adapter, Estimating):
        return row | asdict(adapter.estimate(cast(Any, samples)))
    return row | dict.fromkeys(item.name for item in fields(Estimate))


def _watched(pairs: Sequence[Pair]) -> Watched:
    return {pair.trees[side].id: [it[1:3] for it in pair.targets[side]] for pair in pairs for side in SIDES}


def _notes(scans: Sequence[Row], answered: Counter[bool], noun: str) -> list[str]:
    unjudged, misplaced = answered[False], sum(row["misplaced"] for row in scans)
    naming = len({row["fix_id"] for row in scans if row["naming_cve"]})
    return [
        *[f"no verdict on {unjudged:,} of {counted(answered.total(), noun)}"] * bool(unjudged),
        *[f"{counted(misplaced, 'finding')} with no place in the tree"] * bool(misplaced),
        *[f"{counted(naming, 'fix', 'fixes')} {NAMING_CVE}"] * bool(naming),
    ]


class ScanJob(Job):
    has_shards = True
    shard_size = 20

    @classmethod
    def check_dataset(cls, study: Study, plan: Plan) -> None:
        # The plan for a dataset that is only learned from has lost the options that pick a sample.
        if imported(study) and PROTOCOL.name in plan.values:
            raise lacking(study, "its projects' source trees, which a scan reads", "Collect its commits as a dataset.")

    @cached_property
    def chosen(self) -> Chosen:
        return choose_fixes(self.inputs, self.plan[LIMIT])

    def count(self) -> int:
        return len(self.chosen.fixes)

    @property
    def fingerprints(self) -> dict[str, Any]:
        return super().fingerprints | {"trees": projects.VERSION}

    def caveats(self) -> list[str]:
        return [" ".join(option.words(self.plan[option]))[2:] for option in FILTERS if option.name in self.plan.values]

    def sample_notes(self) -> list[str]:
        notes = [f"scope {FILES}"] * (self.plan[SCOPE] == FILES)
        return notes + [f"budget {self.plan[BUDGET]}"] * (BUDGET.name in self.plan.values)

    def _kept_journals(self, journals: Journals) -> Journals:
        """Answers outlive the run, so that another limit, budget or filter asks nothing again.

        Those that are made in no time do not, nor those of the user's own Python, which may depend on anything.
        """
        card = self.plan.method.card
        if card.is_trivial or card.is_users_python:
            return journals
        params = without(
            self.key.params, AFTER, LIMIT, TRIALS, SCOPE, BUDGET, *FILTERS, *(() if card.learns else (SPLIT, LABELS))
        )
        key = Key("scans", 1, self.inputs.digests if card.learns else {}, params, self.fingerprints)
        return replace(journals, folder=self.study.folder_of(key), name="kept")

    @cached_property
    def _training(self) -> DetectionJob:
        """A method that learns is trained as for the function task, whose model and threshold it shares."""
        plan = self.plan
        own = [option for option in plan.options if option not in FUNCTION_TASK.options]
        method = replace(plan.method, setup=replace(plan.method.setup, task=FUNCTION_TASK.name, scans_trees=False))
        plain = Plan(FUNCTION_TASK.name, method, FUNCTION_TASK.options, without(plan.values, LIMIT, TRIALS, *own))
        return DetectionJob(plain, self.inputs, self.home)

    @cached_property
    def _learned_from(self) -> dict[str, list[Row]]:
        return training.earlier_parts(self._training)

    def _leaked(self, targets: Sequence[str]) -> int | None:
        parts = self._learned_from | {"test": [{"function_id": key} for key in targets]}
        return training.leaked(self._training, parts)

    def _asking(self, journals: Journals) -> tuple[Callable[..., Asking], float | None]:
        if not self.plan.method.card.learns:
            return asking_for(self.plan.method, None, None), None
        ready, threshold = self._training.prepared(journals.part("valid"))
        return asking_for(self.plan.method, ready, threshold), threshold

    def _scans(self, project: Project) -> Iterator[tuple[Pair, str, Scan]]:
        for pair in project.pairs:
            scans = pair.scans(self.plan[SCOPE] == FILES, self.plan[TRIALS], self.plan[SEED])
            yield from ((pair, side, scan) for side, scan in scans)

    def _made(self, make: Callable[..., Asking], project: Project, journals: Journals) -> Asking:
        name, own = f"{self.plan.method.card.name} on {project.name}", journals.part(opaque_id(project.repo))
        return make(name, own, self.study.progress, lambda: project.outlines)

    def _asked(
        self, make: Callable[..., Asking], project: Project, journals: Journals, share: Share | None = None
    ) -> Asking:
        asking, scans = self._made(make, project, journals), [scan for _, _, scan in self._scans(project)]
        waiting = f"Waiting for another run that is asking {asking.name}."
        # Runs that differ in a budget or a filter share these answers, and a cluster starts them side by side.
        with holding(FileLock(asking.journals.own.with_suffix(".lock")), lambda: self.study.progress.note(waiting)):
            if share:
                asking.ask_share(scans, _watched(project.pairs), share)
            else:
                asking.ask(scans, _watched(project.pairs))
        return asking

    def _some(self, fixes: list[Row]) -> list[Row]:
        if not fixes:
            remedy = f"{self.study.more_data}, or try another --split."
            raise VulevalError(f"the test part has no fix that changes a function and keeps it. {remedy}")
        return fixes

    def fixes(self) -> list[Row]:
        """Raises if there is none."""
        self._some(self.chosen.fixes)
        self.warn_if_few(self.count(), "fix" if self.count() == 1 else "fixes")
        return self.chosen.fixes

    def download(self) -> None:
        download_pairs(self.study.network, self.chosen.fixes)

    def execute(self, journals: Journals, output: Output) -> dict[str, Any]:
        fixes, journals = self.fixes(), self._kept_journals(journals)
        # All at once, so that a network that is down shows before anything is paid for.
        self.download()
        make, threshold = self._asking(journals)
        whole: list[Outcome] = []
        pieces: list[Outcome] = []
        replies, episodes, answered = [], [], Counter[bool]()
        with output.writer("findings", FINDINGS) as writer:
            grader = Grader(writer, sieve_of(self.plan.values), self.plan[SEED])
            for own in by_project(fixes):
                with opened(self.study, own) as project:
                    asking = self._asked(make, project, journals)
                    for pair, side, scan in self._scans(project):
                        answer = asking.answer(scan)
                        grader.add(project, pair, side, scan, answer, asking.outcomes.get(scan.id))
                        whole.append(answer.failure or _ANSWERED)
                        which = {"fix_id": pair.fix["fix_id"], "side": side, "trial": scan.trial}
                        episodes.append((which, asking.outcomes.get(scan.id)))
                outcomes = asking.outcomes.values()
                replies += [
                    asdict(replace(it.reply, text="", reasoning="", transcript="")) for it in outcomes if it.reply
                ]
                if isinstance(asking, ByPiece):
                    answered += asking.answered()
                    pieces += [it if isinstance(it, Failure) else _ANSWERED for it in outcomes]
        scanned = {row["fix_id"] for row in grader.scans}
        fixes = self._some([fix for fix in fixes if fix["fix_id"] in scanned])
        write_transcripts(output, episodes)
        output.write("fixes", FIXES, fixes)
        output.write("scans", SCANS, grader.scans)
        output.write("targets", TARGETS, grader.targets)
        if self.plan.method.card.learns:
            output.write("training", TRAINING, chain(*self._learned_from.values()))
        targets = sorted({row["function_id"] for row in grader.targets})
        notes = _notes(grader.scans, answered, "file" if isinstance(asking, ByFile) else "function")
        if self.home and (leaked := self._leaked(targets)):
            notes.append(f"leak: {leaked:,} of the targets seen in training")
        if left_out := self.chosen.without_target + self.count() - len(fixes):
            notes.append(f"{counted(left_out, 'fix', 'fixes')} without a target left out")
        return {
            **tally(whole, also=pieces),
            "sample": digest([targets, self.plan[SCOPE], self.plan[BUDGET]])[:12],
            "threshold": threshold,
            "partly_failed": sum(row["answered"] and row["status"] != OK for row in grader.scans),
            "usage": usage_of(replies) if replies else None,
            "notes": notes,
        }

    def execute_shard(self, journals: Journals) -> None:
        assert journals.shard
        index, count, journals = journals.shard.index, journals.shard.count, self._kept_journals(journals)
        start, end = (len(self.fixes()) * at // count for at in (index, index + 1))
        make, _ = self._asking(journals)
        for own in by_project(self.fixes()):
            if start < len(own) and end > 0:
                with opened(self.study, own) as project:
                    self._asked(make, project, journals, Share(max(start, 0), end, len(own)))
            start, end = start - len(own), end - len(own)

    def estimate(self) -> Row:
        method, adapter, samples, scans = self.plan.method, self.plan.method.build(), [], 0
        journals, parts = Journals(self.study.dataset.cache_dir, "unused"), []
        for own in by_project(self.fixes()):
            scans += len(own) * len(SIDES) * self.plan[TRIALS]
            if isinstance(adapter, Estimating):
                with opened(self.study, own) as project:
                    asking = self._made(asking_for(method, None, None), project, journals)
                    wanted = [scan for _, _, scan in self._scans(project)]
                    if isinstance(asking, ByFunction):
                        samples += asking.samples(wanted, {})
                    else:
                        # Its trees can be read only while the project is open.
                        parts.append(estimate_of(method, wanted, len(wanted)))
        if not parts:
            return estimate_of(method, samples, len(samples) or scans)
        amounts = [name for name, value in parts[0].items() if isinstance(value, int | float)]
        return parts[0] | {name: sum(part[name] for part in parts) for name in amounts}
