"""Brings back the model of a stored run, from the functions that it learned from and not from the dataset as it is.

A method that keeps no model, such as `tfidf`, learns again, and so does one whose model `clean` has removed.
Parameters that cannot change an answer, such as prices or `device`, are not stored and must be given again.
"""

from collections.abc import Sequence
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector
from vuleval.core.records import LabelledSample
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method
from vuleval.store.artifacts import Artifact, Key, open_artifact
from vuleval.store.dataset import find_dataset
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.inputs import model_folder
from vuleval.tasks.base.options import TRAIN_ON, without
from vuleval.tasks.base.samples import read_samples
from vuleval.tasks.detection.task import TASK as FUNCTION_TASK
from vuleval.tasks.scan.task import TASK

_PARTS = ("train", "valid")


class StoredModel:
    """Of a run of the function task or the scan task, which share their models."""

    def __init__(self, study: Study, run: Artifact, method: Method) -> None:
        self._run, self._method, key = run, method, run.manifest["key"]
        home, self._inputs = key["params"].get(TRAIN_ON.name) or ("", key["inputs"])
        name = home.partition(":")[0]
        self._study = Study(find_dataset(study.dataset.workspace, name), study.progress, study.jobs) if name else study
        # With `--train-on`, the other dataset's name stands before each id.
        self._mark = f"{name}:" * bool(name)

    def _lost(self) -> VulevalError:
        return VulevalError(
            f"the dataset '{self._study.dataset.name}' no longer has the functions that {self._run.folder.name} "
            "learned from. Run the method again, and name the new run."
        )

    def _rows(self, part: str) -> list[Row]:
        table = next(filter(self._run.has, ("training", "labels")), None)
        if not table:
            raise VulevalError(f"{self._run.folder} does not list what it learned from. Remove it, and run it again.")
        rows = read_rows(self._run.path(table), ["function_id", "label"], ("part", [part]))
        return [row | {"function_id": row["function_id"].removeprefix(self._mark)} for row in rows]

    def _functions(self) -> Artifact:
        """The run's own table if it is still there. A collected function has the same id and code in any other."""
        dataset, wanted = self._study.dataset, self._inputs["functions"]
        for found in filter(None, map(open_artifact, sorted((dataset.cache_dir / "slice").glob("[!.]*")))):
            if found.digest("functions") == wanted:
                return found
        self._study.only_read()
        found = sliced(self._study)
        if dataset.is_imported and found.digest("functions") != wanted:
            raise self._lost()
        return found

    def _folder(self, functions: Artifact, parts: Sequence[Sequence[Row]]) -> Path:
        key = self._run.manifest["key"]
        inputs = {name: value for name, value in self._inputs.items() if name != "split"}
        for name, rows in zip(_PARTS, parts, strict=True):
            inputs[name] = digest([[row["function_id"], row["label"]] for row in rows])
        idle = [it for it in FUNCTION_TASK.options if not it.shapes_model]
        idle += [it for it in TASK.options if it not in FUNCTION_TASK.options]
        params = without(key["params"], *idle) | {"task": FUNCTION_TASK.name}
        fingerprints = {name: key["fingerprints"][name] for name in ("method", "retriever")}
        return model_folder(self._study, functions, Key("train", key["version"], inputs, params, fingerprints))

    def detector(self) -> Detector:
        """A method that keeps its model finds it. Any other learns the same again."""
        card, functions, parts = self._method.card, self._functions(), [self._rows(part) for part in _PARTS]
        ids = {row["function_id"] for rows in parts for row in rows}
        samples = read_samples(functions, ids, card.origin)
        if ids - samples.keys():
            raise self._lost()
        folder = self._folder(functions, parts)
        doing = "loading the model of" if folder.exists() else f"training on the {len(parts[0]):,} functions of"
        self._study.progress.note(f"{card.name}: {doing} {self._run.folder.name}")
        detector = self._method.trainable_detector(folder)
        detector.fit(*([LabelledSample(samples[row["function_id"]], row["label"]) for row in rows] for rows in parts))
        return detector
