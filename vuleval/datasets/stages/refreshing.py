"""Brings a dataset's tables up to date for a command that only reads them."""

from vuleval.core.errors import SplitError
from vuleval.datasets.stages.deps import FILES
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import publish, published, published_artifact


def refresh(study: Study) -> dict[str, Artifact]:
    """The artifacts on show, by slot. Dependencies take minutes, so they are there only if some command built them."""
    study.only_read()
    with study.exclusively():
        sliced(study)
        if dependencies := published_artifact(study.dataset, "deps"):
            publish(study.dataset, "deps", dependencies, FILES, study.progress.warn)
        settings = study.dataset.settings
        splits = [found.summary for slot, found in published(study.dataset).items() if slot.startswith("split:")]
        for wanted in splits or [settings]:
            try:
                split(study, wanted["by"], wanted["protocol"])
            except SplitError as error:
                # A dataset too small to split still has statistics.
                study.progress.warn(f"no {wanted['by']} split: {error}")
        return published(study.dataset)
