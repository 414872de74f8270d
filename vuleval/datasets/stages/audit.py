"""The `audit` stage. It gives one row for each split and check:

split, by, protocol   `split` is the name of the split's file, such as `time` or `random-paper`
check, title          a key of auditing.checks.CHECKS, and its heading
level                 `leak`, `caution`, `not checked` or `clean`
count, out_of         what was found, among how many; null if not checked
value, low, high      count over out_of; with an interval, a learned trait's ROC AUC or a rule's MCC
words                 the result in whole sentences, or why it was not checked
examples              up to three of {"ids": [function_id, ...], "words": ...}; none unless a leak or caution
remedy                null unless a leak or caution

Within a split the gravest rows come first. Words hold names from the dataset, and are plain text.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import CAUTION, CHECKS, CLEAN, LEAK, LEVELS, NOT_CHECKED
from vuleval.datasets.auditing.copies import check_copies
from vuleval.datasets.auditing.corpus import Corpus, Parts, read_corpus
from vuleval.datasets.auditing.overlaps import check_overlaps
from vuleval.datasets.stages.inspecting import refresh
from vuleval.datasets.stages.split import split, with_defaults
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.tables import Row, read_rows

VERSION = 3
_SLOTS = {"fixes": "collect", "functions": "slice", "dependencies": "deps"}


def _check(corpus: Corpus, made: Artifact, _: Output) -> dict[str, Any]:
    # It takes scikit-learn, which a cache hit must not wait for.
    from vuleval.datasets.auditing.shortcuts import check_names, check_shortcuts
    from vuleval.datasets.auditing.whole_part import check_whole_part

    part_of = {row["function_id"]: row["part"] for row in read_rows(made.path("split"))}
    if not part_of:
        raise VulevalError(f"the {made.summary['name']} split has no function to audit. Collect or import some.")
    parts = Parts(corpus, part_of)
    results = [*check_copies(parts), *check_overlaps(parts), check_names(parts), *check_shortcuts(parts)]
    results += check_whole_part(parts)
    return {"findings": list(map(asdict, results))}


def _row(split_totals: Mapping[str, Any], finding: Mapping[str, Any]) -> Row:
    check = CHECKS[finding["check"]]
    return {
        "split": split_totals["name"],
        **{name: split_totals[name] for name in ("by", "protocol")},
        "check": finding["check"],
        "title": check.title,
        **{name: finding[name] for name in ("level", "count", "out_of", "value", "low", "high", "words")},
        "examples": [{"ids": ids, "words": words} for ids, words in finding["examples"]],
        "remedy": check.remedy if finding["level"] in (LEAK, CAUTION) else None,
    }


def count_levels(rows: Sequence[Row]) -> str:
    """Such as "1 leak, 3 cautions, 2 not checked, 11 clean"."""
    levels = Counter(row["level"] for row in rows)
    found = [counted(levels[level], level) for level in (LEAK, CAUTION)]
    return ", ".join(found + [f"{levels[level]} {level}" for level in (NOT_CHECKED, CLEAN)])


def _audit(study: Study, shown: Mapping[str, Artifact], splits: Sequence[Artifact], build: bool) -> list[Row]:
    inputs = {table: shown[slot].digest(table) for table, slot in _SLOTS.items() if slot in shown}
    # It is read at most once for all the splits, and not at all on a cache hit.
    corpus = None
    rows = []
    for parts in splits:
        key, name = Key("audit", VERSION, inputs | {"split": parts.digest("split")}), parts.summary["name"]
        folder = study.folder_of(key)
        artifact = cached = open_artifact(folder)
        if not artifact:
            if not build:
                continue
            corpus = corpus or read_corpus(shown, study.progress)
            artifact = create_artifact(folder, key, partial(_check, corpus, parts))
        own = [_row(parts.summary, finding) for finding in artifact.summary["findings"]]
        study.note_once(f"{key.digest} {name}", f"audit: {'cache hit, ' if cached else ''}{name}: {count_levels(own)}")
        rows += sorted(own, key=lambda row: (LEVELS.index(row["level"]), list(CHECKS).index(row["check"])))
    return rows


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
        return _audit(study, shown, _splits(study, shown, by, protocol), build=True)


def audit_shown(study: Study, shown: Mapping[str, Artifact], build: bool) -> list[Row]:
    """The rows of the splits on show that hold a function. Unless `build`, only of those audited before."""
    splits = [found for slot, found in sorted(shown.items()) if slot.startswith("split:") and found.rows("split")]
    return _audit(study, shown, splits, build)


def failing(rows: Sequence[Row], also: Collection[str] = (), allowed: Collection[str] = ()) -> list[Row]:
    """The leaks, and what else is not clean and has its level or check in `also`, but for the `allowed` checks."""
    unclean = [row for row in rows if row["level"] != CLEAN and row["check"] not in allowed]
    return [row for row in unclean if row["level"] in (LEAK, *also) or row["check"] in also]
