"""The labels of one test sample and any run's verdicts on it, as arrays. A large sample never becomes Python rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vuleval.core.progress import counted
from vuleval.metrics.detection import FAILED, Codes, verdict_scores
from vuleval.metrics.resampling import Draws, Floats, Resamples
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches
from vuleval.tasks.base.measured import Mistake, Mistakes


@dataclass(frozen=True)
class Verdicts:
    """A row for each trial, and a column for each function. A failure's score is minus infinity."""

    codes: Codes
    # None unless every verdict came with a score.
    scores: Floats | None

    @property
    def settled(self) -> Codes:
        """The verdict of more than half of each function's trials."""
        return at_least(len(self.codes) // 2 + 1, self.codes)


def at_least(needed: int, codes: Codes) -> Codes:
    """An alarm where enough rows raise one. Where failures could have changed the result, it is a failure too."""
    alarms, failed = (codes == 1).sum(axis=0), (codes == FAILED).sum(axis=0)
    return np.where(alarms >= needed, 1, np.where(alarms + failed >= needed, FAILED, 0)).astype(np.int8)


def _table(path: Path, columns: Sequence[str], column: str, value: str) -> pa.Table:
    return pa.Table.from_batches(list(read_batches(path, columns, (column, [value]))))


def _numbers(column: pa.ChunkedArray, null: float = 0) -> np.ndarray:
    return column.fill_null(null).to_numpy()


class Outcomes:
    def __init__(self, run: Artifact) -> None:
        table = _table(run.path("labels"), ["function_id", "label", "fix_id", "pair_id"], "part", "test")
        self.ids: pa.Array = table["function_id"].combine_chunks()
        self.labels: Codes = _numbers(table["label"]).astype(np.int8)
        # As in the stored scores, so that the resamples are theirs.
        self.fixes: list[str] = pc.coalesce(table["fix_id"], table["pair_id"], table["function_id"]).to_pylist()
        self._verdicts: dict[Path, Verdicts] = {}
        self._resamples: dict[int, Resamples] = {}

    def of(self, run: Artifact) -> Verdicts:
        if run.folder not in self._verdicts:
            columns = ["function_id", "trial", "predicted", "score"]
            table = _table(run.path("predictions"), columns, "variant", "original")
            trials, trial_of = np.unique(_numbers(table["trial"]), return_inverse=True)
            places = trial_of, _numbers(pc.index_in(table["function_id"], value_set=self.ids))
            codes = np.full((len(trials), len(self.ids)), FAILED, dtype=np.int8)
            scores = np.full(codes.shape, np.nan)
            codes[places], scores[places] = _numbers(table["predicted"], FAILED), _numbers(table["score"], np.nan)
            scores[codes == FAILED] = -np.inf
            self._verdicts[run.folder] = Verdicts(codes, None if np.isnan(scores).any() else scores)
        return self._verdicts[run.folder]

    def _resampled(self, trials: int) -> Resamples:
        if trials not in self._resamples:
            self._resamples[trials] = Resamples(self.fixes * trials)
        return self._resamples[trials]

    def draws(self, codes: Codes) -> dict[str, Draws]:
        """The scores of verdicts with a row for each trial."""
        labels = np.tile(self.labels, len(codes))
        return verdict_scores(self._resampled(len(codes)), np.arange(codes.size), labels, codes.ravel())

    @property
    def clusters(self) -> int:
        """How many fixes the vulnerable functions come from."""
        return self._resampled(1).clusters_among(np.flatnonzero(self.labels))


def precision_recall(labels: Codes, scores: Floats) -> tuple[Floats, Floats]:
    """Recall and precision at each vulnerable function's score, from the highest. The steps' area is the PR AUC."""
    falling = -scores
    levels = np.unique(falling[labels == 1])
    hits, alarms = (np.searchsorted(np.sort(own), levels, "right") for own in (falling[labels == 1], falling))
    return hits / hits[-1], hits / alarms


def one_per_fix(ranked: Iterable[tuple[str, Mistake]]) -> Iterator[Mistake]:
    """The first of each fix, as the functions of one fix tend to fail alike."""
    seen = set()
    for fix, mistake in ranked:
        if fix not in seen:
            seen.add(fix)
            yield mistake


def _in_turn(kinds: Iterable[Iterator[Mistake]], most: int) -> list[Mistake]:
    lists = [list(islice(kind, most)) for kind in kinds]
    taken = set(islice(filter(None, chain.from_iterable(zip_longest(*lists))), most))
    return [mistake for own in lists for mistake in own if mistake in taken]


def _label(function: Row) -> str:
    return ", ".join(["vulnerable", *filter(None, function["types"] or ())]) if function["label"] else "safe"


def wrong_verdicts(run: Artifact, most: int) -> Mistakes:
    """As many misses as false alarms, those that the method was surest of first. A failure is neither."""
    outcomes = Outcomes(run)
    verdicts = outcomes.of(run)
    missed, false = ((outcomes.labels == label) & (verdicts.codes == 1 - label) for label in (1, 0))

    def ranked(kind: str, wrong: np.ndarray, sign: int) -> Iterator[tuple[str, Mistake]]:
        trials, functions = np.nonzero(wrong)
        doubt = np.zeros(len(functions)) if verdicts.scores is None else verdicts.scores[trials, functions]
        for at in np.argsort(sign * doubt, kind="stable"):
            function = int(functions[at])
            yield outcomes.fixes[function], Mistake(kind, outcomes.ids[function].as_py(), int(trials[at]))

    chosen = _in_turn(map(one_per_fix, [ranked("Missed", missed, 1), ranked("False alarm", false, -1)]), most)
    totals = f"{counted(int(missed.sum()), 'miss', 'misses')} and {counted(int(false.sum()), 'false alarm')}"
    return Mistakes(chosen, totals, _label, lambda row: "vulnerable" if row["predicted"] else "safe")
