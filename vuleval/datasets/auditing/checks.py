"""The audit's checks, and what each reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

LEAK, CAUTION, NOT_CHECKED, CLEAN = LEVELS = ("leak", "caution", "not checked", "clean")


class Wording(NamedTuple):
    title: str
    remedy: str


_STRICT = "Use --protocol strict, which keeps each text once."
_BY_TIME = "Use --split time with --protocol strict."
_ONE_VERSION = (
    "Use --protocol strict, which keeps one version of each function in a held-out part. "
    "Until then, trust only methods that judge each function alone."
)
_BY_PROJECT = "Confirm the result with --split project."

CHECKS = {
    "copies_across": Wording("Copies across parts", _STRICT),
    "near_copies_across": Wording("Near-copies across parts", _BY_PROJECT),
    "fix_across": Wording("One fix in two parts", _BY_TIME),
    "cve_across": Wording("One CVE in two parts", _BY_TIME),
    "later_training": Wording("Training data later than test data", _BY_TIME),
    "fix_seen": Wording("A function's fix in an earlier part", f"{_BY_TIME} {_BY_PROJECT}"),
    "version_seen": Wording("Another version in an earlier part", _BY_PROJECT),
    "copies_within": Wording("Copies within a part", _STRICT),
    "near_copies_within": Wording(
        "Near-copies within a part", "Take intervals as too narrow, or collect from more projects."
    ),
    "both_labels": Wording(
        "Texts under both labels",
        "Expect some wrong labels. --protocol strict keeps one label for each text, except in a pair.",
    ),
    "later_version": Wording("A later version in the test part", _ONE_VERSION),
    "same_name": Wording("Repeated names predict the label", _ONE_VERSION),
    "near_copy": Wording("Having a near-copy predicts the label", _ONE_VERSION),
    "one_project": Wording(
        "One project dominates the test part", "Read the scores per project, or collect from more projects."
    ),
    "one_fix": Wording("One fix dominates the test part", "Read fix_recall, in which each fix counts once."),
    "telling_names": Wording("Names that state the label", "Give the functions neutral names, and import them again."),
    "length": Wording("Length predicts the label", "Credit a method only with its lead over the length baseline."),
    "names": Wording("Names predict the label", "See whether a method keeps its score on code with neutral names."),
    "comments": Wording("Comments predict the label", "See whether a method keeps its score with comments stripped."),
    "project": Wording("Project predicts the label", f"Read the scores per project. {_BY_PROJECT}"),
    "any_context": Wording(
        "Having context predicts the label", "Compare a run of --task repo with the has_context baseline."
    ),
    "oracle_context": Wording(
        "Having oracle context predicts the label",
        "Use --context predicted for any claim. Compare a run of --context upper with the has_context baseline.",
    ),
}
MOST_EXAMPLES = 3

# Ids of functions, and what to see in them.
Example = tuple[list[str], str]


@dataclass(frozen=True)
class CheckResult:
    check: str
    level: str
    words: str
    count: int | None = None
    out_of: int | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    examples: list[Example] = field(default_factory=list)


def not_checked(check: str, why: str) -> CheckResult:
    return CheckResult(check, NOT_CHECKED, why)


def tally(
    check: str, level: str, count: int, out_of: int, what: str, examples: Iterable[Example], more: str = ""
) -> CheckResult:
    """A check that counts. It has `level` unless it counts none. `what` goes on from "3 of 90"."""
    words = f"{count:,} of {out_of:,} {what}. {more}".strip()
    shown = list(islice(examples, MOST_EXAMPLES))
    return CheckResult(check, level if count else CLEAN, words, count, out_of, count / out_of, examples=shown)
