"""The leaks that the audit finds in the split of a run, and the one sentence in which every table warns of them."""

from collections.abc import Sequence

from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import LEAK
from vuleval.datasets.stages.audit import audit_shown
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import published
from vuleval.store.tables import Row

# An audit reads all of the code. Beyond this many functions, only 'vuleval audit' makes one.
MOST_AUDITED = 300_000


def leaks_in(audited: Sequence[Row], by: str, protocol: str) -> list[str]:
    titles = [row["title"] for row in audited if (row["by"], row["protocol"], row["level"]) == (by, protocol, LEAK)]
    return [title[0].lower() + title[1:] for title in titles]


def leak_warning(leaks: Sequence[str], is_earlier: bool = False) -> str:
    split = "this split as it now is" if is_earlier else "this split"
    return f"The audit finds {counted(len(leaks), 'leak')} in {split}, so scores may be too high: {'; '.join(leaks)}."


def leaks_by_run(study: Study, runs: Sequence[Artifact], may_audit: bool) -> dict[str, list[str]]:
    """For the runs whose split has an audit. It tells of the split as it now is, and so not of earlier runs."""
    shown, found = published(study.dataset), dict[str, list[str]]()
    tables = {slot: each for slot, each in shown.items() if not slot.startswith("split:")}
    for slot in sorted(shown.keys() - tables.keys()) if "slice" in shown else ():
        now = {"functions": shown["slice"].digest("functions"), "split": shown[slot].digest("split")}
        if not (own := [run for run in runs if now.items() <= run.manifest["key"]["inputs"].items()]):
            continue
        build, given = may_audit and shown["slice"].rows("functions") <= MOST_AUDITED, tables | {slot: shown[slot]}
        # An audit from before the dependencies were built still tells of the split.
        unlinked = {name: each for name, each in given.items() if name != "deps"}
        if audited := audit_shown(study, given, build) or audit_shown(study, unlinked, build=False):
            leaks = leaks_in(audited, audited[0]["by"], audited[0]["protocol"])
            found |= {run.folder.name: leaks for run in own}
        elif may_audit:
            study.progress.warn("this dataset is large, so only 'vuleval audit' looks for its leaks.")
    return found
