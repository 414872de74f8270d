"""The audit's checks and levels."""

from typing import NamedTuple

LEAK, CAUTION, NOT_CHECKED, CLEAN = LEVELS = ("leak", "caution", "not checked", "clean")


class Check(NamedTuple):
    title: str
    remedy: str


_STRICT = "Use --protocol strict, which keeps each text once."
_BY_TIME = "Use --split time with --protocol strict."
_BY_PROJECT = "Confirm the result with --split project."

CHECKS = {
    "copies_across": Check("Copies across parts", _STRICT),
    "near_copies_across": Check("Near-copies across parts", _BY_PROJECT),
    "fix_across": Check("One fix in two parts", _BY_TIME),
    "cve_across": Check("One CVE in two parts", _BY_TIME),
    "later_training": Check("Training data later than test data", _BY_TIME),
    "fix_seen": Check("A function's fix in an earlier part", f"{_BY_TIME} {_BY_PROJECT}"),
    "version_seen": Check("Another version in an earlier part", _BY_PROJECT),
    "copies_within": Check("Copies within a part", _STRICT),
    "near_copies_within": Check(
        "Near-copies within a part", "Take intervals as too narrow, or collect from more projects."
    ),
    "both_labels": Check(
        "Texts under both labels",
        "Expect some wrong labels. --protocol strict keeps one label for each text, except in a pair.",
    ),
    "telling_names": Check("Names that state the label", "Give the functions neutral names, and import them again."),
    "length": Check("Length predicts the label", "Credit a method only with its lead over the length baseline."),
    "names": Check("Names predict the label", "See whether a method keeps its score on code with neutral names."),
    "comments": Check("Comments predict the label", "See whether a method keeps its score with comments stripped."),
    "project": Check("Project predicts the label", f"Read the scores per project. {_BY_PROJECT}"),
    "any_context": Check(
        "Having context predicts the label", "Compare a run of --task repo with the has_context baseline."
    ),
    "oracle_context": Check(
        "Having oracle context predicts the label",
        "Use --context predicted for any claim. Compare a run of --context upper with the has_context baseline.",
    ),
}
