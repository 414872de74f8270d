"""The runs that can be compared with each other: those of one kind of task on one test sample."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.documents.document import Amount, Cell, Marked, Score
from vuleval.metrics.names import FEW_POSITIVES
from vuleval.metrics.resampling import Difference, Draws, difference, estimate, weighted_sum
from vuleval.report.analysis.tables import EARLIER, LEVEL, p_text, sample_of, split_title
from vuleval.store.artifacts import Artifact
from vuleval.tasks.base.groups import left_out
from vuleval.tasks.base.task import Contender, Standings, Task
from vuleval.tasks.detection.verdicts import Judged
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun, in_title, mean_of, sample_notes, summary_cell

# From the split that flatters a method least.
SPLIT_ORDER = ("time", "project", "published", "none", "random")
_BLIND = ("always", "never", "coin")
# More lines than this cannot be told apart.
MOST_FEATURED = 6


@dataclass(frozen=True)
class Entrant:
    """A method in one setting, with a run for each seed."""

    name: Marked
    scored: Sequence[ScoredRun]
    runs: Sequence[Artifact]

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.runs[0].summary

    @property
    def is_oracle(self) -> bool:
        return self.scored[0].is_oracle

    @property
    def is_baseline(self) -> bool:
        return self.scored[0].is_baseline

    @property
    def is_near_perfect(self) -> bool:
        return any(run.is_near_perfect for run in self.scored)

    @property
    def could_look_up(self) -> bool:
        return any(run.openings for run in self.scored)

    @property
    def is_plain(self) -> bool:
        """Whether its task is the simplest one on its sample, and so gives the method no context."""
        task = task_named(self.facts["task"])
        return task is task.plain

    @property
    def is_blind(self) -> bool:
        """Whether it never looks at the code."""
        return self.facts["method"] in _BLIND

    def only(self, place: int) -> "Entrant":
        """With one of its seeds, which its name then gives."""
        seed = f", seed {self.runs[place].summary['seed']}" * (len(self.runs) > 1)
        return Entrant(Marked.of(self.name.bare + seed, self.name.marks), [self.scored[place]], [self.runs[place]])

    def value(self, metric: str, group: str = "all") -> float | None:
        return mean_of(self.scored, metric, group)

    def cell(self, metric: str, group: str = "all") -> Cell:
        return summary_cell(self.scored, metric, group)

    def score(self, metric: str, group: str = "all") -> Score | None:
        return cell if isinstance(cell := self.cell(metric, group), Score) else None

    @property
    def method_key(self) -> str:
        """Equal for one method that is trained and asked alike, whatever its context and its test sample."""
        key = self.runs[0].manifest["key"]
        method = {name: key["fingerprints"]["method"][name] for name in ("name", "params")}
        return digest([method, [key["params"].get(name) for name in ("train_limit", "train_on", "trials")]])

    @property
    def context_key(self) -> str:
        key = self.runs[0].manifest["key"]
        return digest([key["fingerprints"]["retriever"], [key["params"][name] for name in ("task", "context", "k")]])


def difference_cells(found: Difference) -> list[Cell]:
    """The difference, and its p-value."""
    value, _, low, high = found.value
    return [
        None if value is None else Score(value, low, high),
        None if found.p is None else Amount(found.p, p_text(found.p)),
    ]


@dataclass(frozen=True)
class Lead:
    over: Entrant
    difference: Difference
    # Whether the worst seed of the one beats the best seed of the other.
    in_every_seed: bool

    @property
    def is_real(self) -> bool:
        return self.difference.p is not None and self.difference.p < LEVEL and self.in_every_seed


@dataclass(frozen=True)
class Contest:
    """The entrants stand best first, and oracles last."""

    # The plain task of them all.
    task: Task
    entrants: Sequence[Entrant]
    # What holds for the whole sample, such as "synthetic data".
    notes: Sequence[str]
    # What the audit of its split finds.
    leaks: Sequence[str] = ()
    _measured: dict[str, tuple[Draws, float]] = field(default_factory=dict)

    @property
    def facts(self) -> Mapping[str, Any]:
        """`split`, `protocol`, `n` and `positives` hold for every entrant."""
        return self.entrants[0].scored[0].facts

    @property
    def metric(self) -> str:
        return self.task.headline.metric

    @property
    def metric_words(self) -> str:
        return self.task.headline.words

    @property
    def title(self) -> str:
        return self.task.qualifier + split_title(self.facts["split"], self.facts["protocol"]) + in_title(self.notes)

    @property
    def size(self) -> str:
        return self.task.size(self.facts)

    @property
    def subtitle(self) -> str:
        leaks = f" The split has {counted(len(self.leaks), 'leak')}." * bool(self.leaks)
        return f"{self.title[0].upper()}{self.title[1:]}: {self.size}.{leaks}"

    @property
    def is_small(self) -> bool:
        return self.task.evidence(self.facts)[0] < FEW_POSITIVES

    @property
    def standings(self) -> Standings:
        return Standings([Contender(it.name, it.scored, it.runs) for it in self.entrants], self.title, self.subtitle)

    def is_unproven(self, entrant: Entrant) -> bool:
        """Whether its score has to be told from 0, and cannot. A trivial baseline could be only by luck."""
        if not self.task.headline.needs_proof:
            return False
        return entrant.is_baseline or (estimate(*self._mean(entrant.runs)).low or 0) <= 0

    @cached_property
    def rivals(self) -> list[Entrant]:
        """Those that may win. An oracle never does."""
        scored = [each for each in self.entrants if not each.is_oracle and each.value(self.metric) is not None]
        return sorted(scored, key=self.is_unproven)

    @property
    def seeing(self) -> list[Entrant]:
        """Those whose verdicts can depend on the code."""
        return [each for each in self.entrants if not each.is_blind]

    @property
    def featured(self) -> list[Entrant]:
        """The few that a figure has room for. Another method has more claim than a second setting or an oracle."""
        seeing = self.seeing
        methods = [(each.facts["method"], each.facts["checkpoint"]) for each in seeing]
        claims = sorted(range(len(seeing)), key=lambda at: seeing[at].is_oracle or methods[at] in methods[:at])
        return [seeing[at] for at in sorted(claims[:MOST_FEATURED])]

    def all_but(self, shown: Sequence[Entrant]) -> str:
        """Sentences for a caption, on the methods that are left out."""
        blind = [each.name for each in self.entrants if each.is_blind]
        more = [each.name for each in self.seeing if each not in shown]
        return left_out(more) + left_out(blind, "as blind to the code")

    @property
    def unfeatured(self) -> str:
        return self.all_but(self.featured)

    @cached_property
    def outcomes(self) -> Judged:
        return Judged(self.entrants[0].runs[0])

    def _measure(self, run: Artifact) -> tuple[Draws, float]:
        if self.task.is_binary:
            return Judged(run).draws()[self.metric], self.outcomes.clusters
        measured = self.task.measure(run, groups=False)
        return next((found.draws[self.metric], found.clusters) for found in measured if self.metric in found.draws)

    def _mean(self, runs: Sequence[Artifact]) -> tuple[Draws, float]:
        for run in runs:
            if run.folder.name not in self._measured:
                self._measured[run.folder.name] = self._measure(run)
        own = [self._measured[run.folder.name] for run in runs]
        return weighted_sum([(1 / len(own), *each) for each in own]), own[0][1]

    def between(self, first: Entrant, second: Entrant) -> Difference:
        """A paired test of the main score. Several seeds count by their mean."""
        (one, clusters), (other, _) = self._mean(first.runs), self._mean(second.runs)
        return difference(one, other, clusters)

    @cached_property
    def leads(self) -> list[Lead]:
        """The best over each of its rivals. It has to pass every one of these tests, so they need no correction."""
        if not self.rivals:
            return []
        best, *others = self.rivals

        def values(entrant: Entrant) -> list[float]:
            return [run.value(self.metric) or 0 for run in entrant.scored]

        return [Lead(other, self.between(best, other), min(values(best)) > max(values(other))) for other in others]


def setting_of(run: Artifact) -> str:
    """Judging other versions of the functions as well leaves a method what it was."""
    key = run.manifest["key"]
    return digest(key | {"params": key["params"] | dict.fromkeys(("seed", "pairs", "perturb"))})


def plain_name(run: ScoredRun) -> str:
    facts = run.facts
    weights = facts["checkpoint"] if facts["stand_in"] or facts["method"] == "llm" else None
    context = {"upper": "the fix's context", "tree": "source tree"}.get(run.context, run.context)
    context *= facts["method"] != "has_context" or not run.is_oracle
    return facts["method"] + f" on {weights}" * bool(weights) + f" + {context}" * bool(context)


def _told_apart(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Entrants of one name get the notes that differ between them, and failing that the name of a run."""

    def with_notes(entrant: Entrant) -> str:
        twins = [other.scored[0].facts["notes"] for other in entrants if other.name == entrant.name]
        own = [note for note in entrant.scored[0].facts["notes"] if not all(note in notes for notes in twins)]
        return ", ".join([entrant.name.bare, *own])

    names = list(map(with_notes, entrants))
    uses = Counter((name, each.name.marks) for name, each in zip(names, entrants, strict=True))
    return [
        replace(each, name=Marked.of(name + f", {each.runs[0].folder.name}" * (uses[name, marks] > 1), marks))
        for name, each in zip(names, entrants, strict=True)
        for marks in [each.name.marks]
    ]


def _entrants(scored: Sequence[ScoredRun], runs: Mapping[str, Artifact], metric: str) -> list[Entrant]:
    settings: dict[str, dict[int, ScoredRun]] = {}
    for run in sorted(scored, key=lambda run: (run.facts["seed"], run.facts["run"])):
        settings.setdefault(setting_of(runs[run.facts["run"]]), {}).setdefault(run.facts["seed"], run)
    entrants = []
    for own in (list(seeds.values()) for seeds in settings.values()):
        given = "".join(f"{run.facts['name']}: " for run in own if run.facts.get("name") and len(own) == 1)
        name = Marked.of(given + plain_name(own[0]), list(dict.fromkeys(mark for run in own for mark in run.marks)))
        entrants.append(Entrant(name, own, [runs[run.facts["run"]] for run in own]))
    # At repository level, a method that reads no context only repeats itself.
    alone = {each.method_key for each in entrants if each.is_plain}
    entrants = [
        each
        for each in entrants
        if each.is_plain or each.facts["card"]["repo_input"] != "none" or each.method_key not in alone
    ]

    def rank(each: Entrant) -> tuple[object, ...]:
        # A tie goes to the simpler one.
        value = each.value(metric)
        return each.is_oracle, value is None, -(value or 0), not each.is_baseline, each.name

    return _told_apart(sorted(entrants, key=rank))


def _precedence(contest: Contest) -> tuple[object, ...]:
    """The first is the sample that a reader should believe, of those on which a method of their own has run."""
    facts, own = contest.facts, sum(not each.is_baseline for each in contest.rivals)
    return (
        EARLIER in contest.notes,
        not contest.rivals,
        contest.task.method_kind != "detector",
        not own,
        not contest.task.is_binary,
        contest.is_small,
        facts["protocol"] != "strict",
        SPLIT_ORDER.index(facts["split"]),
        -facts["n"],
        len(contest.notes),
        facts["sample"],
    )


def contests_in(scored: Sequence[ScoredRun], runs: Sequence[Artifact], earlier: Collection[str]) -> list[Contest]:
    """`earlier` names the runs on an earlier state of the dataset. Superseded runs take no part."""
    samples: dict[tuple[Any, ...], list[ScoredRun]] = {}
    for run in (run for run in scored if not run.is_superseded):
        task, *sample = sample_of(run.facts)
        samples.setdefault((task_named(task).plain, *sample), []).append(run)
    by_name, contests = {run.folder.name: run for run in runs}, []
    for (plain, *_), own in samples.items():
        notes = sample_notes(own) + [EARLIER] * all(run.facts["run"] in earlier for run in own)
        contests.append(Contest(plain, _entrants(own, by_name, plain.headline.metric), notes))
    return sorted(contests, key=_precedence)
