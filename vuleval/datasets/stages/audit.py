"""The `audit` stage. It gives one row for each split and check:

split, by, protocol   `split` is the name of the split's file, such as `time` or `random-paper`
check, title          a key of core.checks.CHECKS, and its heading
level                 `leak`, `caution`, `not checked` or `clean`
count, out_of         what was found, among how many; null if not checked
value, low, high      count over out_of; for a trait that predicts the label, ROC AUC with its interval
words                 the result in whole sentences, or why it was not checked
examples              up to three of {"ids": [function_id, ...], "words": ...}; none unless a leak or caution
remedy                null unless a leak or caution

Within a split the gravest rows come first. Words hold names from the dataset, and are plain text.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vuleval.core.errors import VulevalError
from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import CAUTION, CHECKS, CLEAN, LEAK, LEVELS, NOT_CHECKED
from vuleval.datasets.stages.refreshing import refresh
from vuleval.datasets.stages.split import split, with_defaults
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact, create_artifact, open_artifact
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_batches, read_rows

if TYPE_CHECKING:
    from vuleval.datasets.auditing.reading import Corpus
    from vuleval.datasets.auditing.shortcuts import Contexts

VERSION = 2


class _Subject:
    """The dataset, read at most once for all its splits, and not at all on a cache hit."""

    def __init__(self, study: Study, shown: Mapping[str, Artifact]) -> None:
        self._study, self._shown, self._imported = study, shown, "import" in shown
        tables = {"fixes": "collect", "functions": "slice", "dependencies": "deps"}
        self.inputs = {table: shown[slot].digest(table) for table, slot in tables.items() if slot in shown}

    def _rows(self, columns: Sequence[str]) -> Iterator[Row]:
        functions = self._shown["slice"]
        with self._study.progress.task("audit", functions.rows("functions")) as advance:
            for batch in read_batches(functions.path("functions"), columns):
                yield from batch.to_pylist()
                advance(batch.num_rows)

    @cached_property
    def corpus(self) -> "Corpus":
        from vuleval.datasets.auditing.reading import COLUMNS, read_corpus

        fixes = read_rows(self._shown["collect"].path("fixes"))
        return read_corpus(self._rows(COLUMNS + ["pair_id"] * self._imported), fixes, self._imported)

    @cached_property
    def contexts(self) -> "Contexts | str":
        from vuleval.datasets.auditing.shortcuts import Contexts

        if "deps" not in self._shown:
            unbuilt = "Dependencies are not built; 'vuleval deps' builds them."
            return "The import has no dependencies." if self._imported else unbuilt
        every, related = set(), set()
        for batch in read_batches(self._shown["deps"].path("dependencies"), ["function_id", "related"]):
            every.update(batch["function_id"].unique().to_pylist())
            related.update(batch["function_id"].filter(batch["related"]).to_pylist())
        return Contexts(every, related)


def _build(subject: _Subject, parts: Artifact) -> dict[str, Any]:
    from vuleval.datasets.auditing.auditor import check_split

    part_of = {row["function_id"]: row["part"] for row in read_rows(parts.path("split"))}
    if not part_of:
        raise VulevalError(f"the {parts.summary['name']} split has no function to audit. Collect or import some.")
    return {"findings": [asdict(finding) for finding in check_split(subject.corpus, part_of, subject.contexts)]}


def _row(summary: Mapping[str, Any], finding: Mapping[str, Any]) -> Row:
    check = CHECKS[finding["check"]]
    return {
        "split": summary["name"],
        **{name: summary[name] for name in ("by", "protocol")},
        "check": finding["check"],
        "title": check.title,
        **{name: finding[name] for name in ("level", "count", "out_of", "value", "low", "high", "words")},
        "examples": [{"ids": ids, "words": words} for ids, words in finding["examples"]],
        "remedy": check.remedy if finding["level"] in (LEAK, CAUTION) else None,
    }


def summarise(rows: Sequence[Row]) -> str:
    """Such as "1 leak, 3 cautions, 2 not checked, 11 clean"."""
    levels = Counter(row["level"] for row in rows)
    found = [counted(levels[level], level) for level in (LEAK, CAUTION)]
    return ", ".join(found + [f"{levels[level]} {level}" for level in (NOT_CHECKED, CLEAN)])


def _audit_split(study: Study, subject: _Subject, parts: Artifact, build: bool = True) -> list[Row]:
    key = Key("audit", VERSION, subject.inputs | {"split": parts.digest("split")})
    folder = study.dataset.cache_dir / key.stage / key.digest[:24]
    if not (cached := open_artifact(folder)) and not build:
        return []
    artifact = cached or create_artifact(folder, key, lambda _: _build(subject, parts))
    rows = [_row(parts.summary, finding) for finding in artifact.summary["findings"]]
    if (announcement := f"{key.digest} {parts.summary['name']}") not in study.announced:
        study.announced.add(announcement)
        study.progress.note(f"audit: {'cache hit, ' if cached else ''}{parts.summary['name']}: {summarise(rows)}")
    return sorted(rows, key=lambda row: (LEVELS.index(row["level"]), list(CHECKS).index(row["check"])))


def _splits(study: Study, shown: Mapping[str, Artifact], by: str | None, protocol: str | None) -> list[Artifact]:
    stored = [artifact for slot, artifact in sorted(shown.items()) if slot.startswith("split:")]
    chosen = [one for one in stored if by in (None, one.summary["by"]) and protocol in (None, one.summary["protocol"])]
    if chosen:
        return chosen
    if stored or by:
        return [split(study, *with_defaults(study, by or study.dataset.settings["by"], protocol))]
    # The dataset is too small to split, as `refresh` has said. Most checks need no parts.
    return [split(study, *with_defaults(study, "none", protocol))]


def audit(study: Study, by: str | None = None, protocol: str | None = None) -> list[Row]:
    """The rows of every stored split that fits `by` and `protocol`. If none fits, one is made."""
    with study.exclusively():
        shown = refresh(study)
        subject = _Subject(study, shown)
        return [row for parts in _splits(study, shown, by, protocol) for row in _audit_split(study, subject, parts)]


def audit_shown(study: Study, shown: Mapping[str, Artifact], build: bool) -> list[Row]:
    """The rows of the splits on show that hold a function. Unless `build`, only of those audited before."""
    subject = _Subject(study, shown)
    splits = [found for slot, found in sorted(shown.items()) if slot.startswith("split:") and found.rows("split")]
    return [row for parts in splits for row in _audit_split(study, subject, parts, build)]


def failing(rows: Sequence[Row], also: Collection[str] = (), allowed: Collection[str] = ()) -> list[Row]:
    """The leaks, and what else is not clean and has its level or check in `also`, but for the `allowed` checks."""
    unclean = [row for row in rows if row["level"] != CLEAN and row["check"] not in allowed]
    return [row for row in unclean if row["level"] in (LEAK, *also) or row["check"] in also]
