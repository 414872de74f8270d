"""A detection run's rows as arrays: one entry for each test function and trial."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from vuleval.core.progress import counted
from vuleval.metrics.detection import FAILED, Codes, verdict_scores
from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows, read_table
from vuleval.tasks.base.measured import Mistake, Mistakes

_COLUMNS = ["function_id", "variant", "trial", "predicted", "predicted_type", "score", "lines", "truncated", "unstable"]
_TEST = "part", ["test"]
# The runs on one sample come one after another, and have the same resamples.
_resamples = lru_cache(maxsize=1)(Resamples)


def verdicts_of(rows: Sequence[Row]) -> Codes:
    return np.array([FAILED if row["predicted"] is None else row["predicted"] for row in rows], dtype=np.int8)


def _scores(verdicts: Codes, given: ArrayLike) -> Floats | None:
    """None unless every verdict came with a score. A failure's score is minus infinity."""
    scores = np.where(verdicts == FAILED, -np.inf, np.array(given, dtype=float))
    return None if np.isnan(scores).any() else scores


class Judged:
    """A large sample becomes Python rows only if those are asked for."""

    def __init__(self, run: Artifact) -> None:
        self.run = run
        functions = read_table(run.path("labels"), ["function_id", "label", "fix_id", "pair_id"], _TEST)
        columns = ["function_id", "trial", "predicted", "score"]
        rows = read_table(run.path("predictions"), columns, ("variant", ["original"]))
        # The only array with one entry for each function.
        self.vulnerable: np.ndarray = functions["label"].to_numpy() == 1
        # Each row's position among `functions`.
        self.function_of: Indices = pc.index_in(rows["function_id"], functions["function_id"]).to_numpy()
        own = functions.take(self.function_of)
        self.ids, self.trials = rows["function_id"], rows["trial"].to_numpy()
        # Where an import names no fix, a pair or else a function stands for one.
        names = (own[column].to_pylist() for column in ("fix_id", "pair_id", "function_id"))
        self.fixes: list[str] = [fix or pair or key for fix, pair, key in zip(*names, strict=True)]
        self.labels: Codes = own["label"].to_numpy().astype(np.int8)
        self.verdicts: Codes = rows["predicted"].fill_null(FAILED).to_numpy().astype(np.int8)
        self.scores = _scores(self.verdicts, rows["score"].to_numpy())

    @cached_property
    def functions(self) -> list[Row]:
        return read_rows(self.run.path("labels"), where=_TEST)

    def variant(self, name: str) -> dict[tuple[str, int], Row]:
        """By function and trial."""
        rows = read_rows(self.run.path("predictions"), _COLUMNS, ("variant", [name]))
        return {(row["function_id"], row["trial"]): row for row in rows}

    @cached_property
    def rows(self) -> list[Row]:
        """The predictions for the functions as they were."""
        return list(self.variant("original").values())

    @cached_property
    def resamples(self) -> Resamples:
        return _resamples(tuple(self.fixes))

    @cached_property
    def clusters(self) -> float:
        """How many fixes the vulnerable functions come from."""
        return self.resamples.clusters_among(np.flatnonzero(self.labels))

    def rows_of(self, positions: Sequence[int]) -> Indices:
        """The rows of the functions at these positions."""
        return np.flatnonzero(np.isin(self.function_of, positions))

    def validation(self) -> tuple[Codes, Floats | None]:
        """Labels and scores. They are empty unless the method learns."""
        rows = read_rows(self.run.path("validation"), _COLUMNS)
        labelled = read_rows(self.run.path("labels"), ["function_id", "label"], ("part", ["valid"]))
        labels = {row["function_id"]: row["label"] for row in labelled}
        scores = _scores(verdicts_of(rows), [row["score"] for row in rows])
        return np.array([labels[row["function_id"]] for row in rows], dtype=np.int8), scores

    @property
    def settled(self) -> Codes:
        """The verdict of more than half of each function's trials."""
        codes = self.verdicts[np.lexsort((self.function_of, self.trials))].reshape(-1, len(self.vulnerable))
        return at_least(len(codes) // 2 + 1, codes)

    def draws(self, settled: Codes | None = None) -> dict[str, Draws]:
        """The scores of its own verdicts, or of others that are one for each function."""
        if settled is None:
            return verdict_scores(self.resamples, np.arange(len(self.labels)), self.labels, self.verdicts)
        return verdict_scores(self.resamples, np.flatnonzero(self.trials == 0), self.labels, settled[self.function_of])


def at_least(needed: int, codes: Codes) -> Codes:
    """An alarm where enough rows raise one. Where failures could have changed the result, it is a failure too."""
    alarms, failed = (codes == 1).sum(axis=0), (codes == FAILED).sum(axis=0)
    return np.where(alarms >= needed, 1, np.where(alarms + failed >= needed, FAILED, 0)).astype(np.int8)


def precision_recall(labels: Codes, scores: Floats) -> tuple[Floats, Floats]:
    """Recall and precision at each vulnerable function's score, from the highest. The steps' area is the PR AUC."""
    falling = -scores
    levels = np.unique(falling[labels == 1])
    hits, alarms = (np.searchsorted(np.sort(own), levels, "right") for own in (falling[labels == 1], falling))
    return hits / hits[-1], hits / alarms


def one_per_fix(judged: Judged, kind: str, rows: Iterable[int], most: int) -> list[Mistake]:
    """The first row of each fix, as the functions of one fix tend to fail alike."""
    first: dict[str, int] = {}
    for row in rows:
        first.setdefault(judged.fixes[row], row)
    return [Mistake(kind, judged.ids[row].as_py(), int(judged.trials[row])) for row in islice(first.values(), most)]


def _label(function: Row) -> str:
    return ", ".join(["vulnerable", *filter(None, function["types"] or ())]) if function["label"] else "safe"


def wrong_verdicts(run: Artifact, most: int) -> Mistakes:
    """As many misses as false alarms, those that the method was surest of first. A failure is neither."""
    judged = Judged(run)
    scores = np.zeros(len(judged.labels)) if judged.scores is None else judged.scores

    def wrong(label: int, doubt: Floats) -> list[int]:
        order = np.lexsort((judged.function_of, judged.trials, doubt))
        return order[((judged.labels == label) & (judged.verdicts == 1 - label))[order]].tolist()

    missed, false = wrong(1, scores), wrong(0, -scores)
    kinds = one_per_fix(judged, "Missed", missed, most), one_per_fix(judged, "False alarm", false, most)
    taken = set(islice(filter(None, chain.from_iterable(zip_longest(*kinds))), most))
    chosen = [mistake for mistake in chain(*kinds) if mistake in taken]
    totals = f"{counted(len(missed), 'miss', 'misses')} and {counted(len(false), 'false alarm')}"
    return Mistakes(chosen, totals, _label, lambda row: "vulnerable" if row["predicted"] else "safe")
