"""The function task: is this function vulnerable?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.metrics.names import BASELINES, TRIVIAL
from vuleval.tasks.base import options as shared
from vuleval.tasks.base.task import Headline, Task
from vuleval.tasks.detection.options import PAIRS, PERTURB, VIEW
from vuleval.tasks.detection.tables import detection_tables
from vuleval.tasks.tables.papers import Paper, vulbench_paper, vuleval_detectors
from vuleval.tasks.tables.scored import ScoredRun

if TYPE_CHECKING:
    from vuleval.store.artifacts import Artifact
    from vuleval.tasks.base.job import Job
    from vuleval.tasks.base.measured import Measured, Mistakes


class FunctionTask(Task):
    name = "function"
    summary = "judge each function alone"
    title = "Function level"
    place = 10
    options: Sequence[shared.Option[Any]] = (*shared.SPLITTING, shared.SEED, VIEW, *shared.JUDGING, PAIRS, PERTURB)
    baselines = BASELINES
    headline = Headline("mcc", "MCC")
    shares = r"recall|vds(?:_valid)?|pair_(?!failed)\w+|line_top@\d+"
    is_binary = True

    def job(self) -> type["Job"]:
        from vuleval.tasks.detection.job import DetectionJob

        return DetectionJob

    def measure(self, run: "Artifact", groups: bool = True) -> Iterator["Measured"]:
        from vuleval.tasks.detection.measures import measure_detection

        return measure_detection(run, groups)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        return detection_tables(runs, title, in_full)

    def size(self, scores: Mapping[str, Any]) -> str:
        return f"{counted(scores['n'], 'test function')}, {scores['positives']:,} vulnerable"

    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        return scores["positives"], ["vulnerable function"]

    def is_baseline(self, method: str) -> bool:
        return method in TRIVIAL

    def paper(self, split: str, groups: Collection[str]) -> Paper:
        has_views = any(group.startswith("view=") for group in groups)
        return vulbench_paper("detectors", "binary") if has_views else vuleval_detectors(split)

    def mistakes(self, run: "Artifact", most: int) -> "Mistakes":
        from vuleval.tasks.detection.verdicts import wrong_verdicts

        return wrong_verdicts(run, most)


TASK = FunctionTask()
