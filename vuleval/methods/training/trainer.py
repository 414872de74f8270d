"""The one trainer, for any torch model. A method may train in several named stages, each kept and resumed alone.

trainer = Trainer(recipe, setup)
model = trainer.build(MyModel)
with trainer.folder():
    if not trainer.load(model):
        trainer.fit(model, trainer.part(encode, train, "Reading"), trainer.part(encode, valid, "Reading"))
outcomes = trainer.predict(model, encode, test_samples)
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import FileLock, Timeout
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, log_loss

from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure, FailureKind, LabelledSample, Outcome, Sample, Verdict
from vuleval.methods.training.epochs import Epochs, Merit, StageFiles, Steps, finite
from vuleval.methods.training.model import Hardware, Part, TorchModel, is_out_of_memory
from vuleval.methods.training.recipe import TrainingRecipe, sorted_batches

T = TypeVar("T")
M = TypeVar("M", bound=TorchModel)
FINAL = "model"
_CHUNK = 2000

# For each sample its item, or a Failure.
Encode = Callable[[Sequence[Sample]], Sequence[Any]]


class Trainer:
    """`load`, `fit`, `remembered` and `forget` must be called inside `with trainer.folder()`."""

    def __init__(self, recipe: TrainingRecipe, setup: Setup) -> None:
        self.recipe, self.progress, self._setup = recipe, setup.progress, setup
        self.hardware = Hardware(recipe, setup.progress)
        torch.set_num_threads(max(1, setup.jobs))

    def seed(self, *purpose: str | int) -> int:
        return int(opaque_id("train", self._setup.seed, *purpose)[:8], 16)

    def build(self, make: Callable[[], M], stage: str = FINAL) -> M:
        """The model on the device, with starting weights that the run's seed decides."""
        torch.manual_seed(self.seed(stage, "start"))
        with self._enough_memory():
            return make().to(self.hardware.device)

    @contextmanager
    def _enough_memory(self) -> Iterator[None]:
        """For the weights and the optimizer's state, which no smaller batch shrinks."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise self.hardware.too_small() from None
            raise

    @contextmanager
    def folder(self) -> Iterator[None]:
        """The model's folder, for this process alone. Without `setup.model_dir` it is a temporary one."""
        with tempfile.TemporaryDirectory(prefix="vuleval-") as fallback:
            self._folder = self._setup.model_dir or Path(fallback)
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._folder / "training.lock")
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                self.progress.note("Waiting for another process that is training this model.")
                held = lock.acquire()
            with held:
                yield

    def load(self, model: TorchModel, stage: str = FINAL) -> bool:
        """Gives the model the weights of a finished stage, if there is one."""
        saved = StageFiles(self._folder, stage)
        if not saved.finished.exists():
            return False
        model.load_state_dict(saved.read(saved.finished))
        self.progress.note(f"Using the {'model' if stage == FINAL else f'stage {stage!r}'} that was trained earlier.")
        return True

    def fit(
        self,
        model: TorchModel,
        train: Part,
        valid: Part | None,
        stage: str = FINAL,
        recipe: TrainingRecipe | None = None,
        later_epochs: float = 0,
    ) -> None:
        """Leaves the model with the weights of its best epoch, or of its last if `valid` is None.

        `later_epochs` is the work of the stages still to come, in epochs of this one, for the estimate.
        """
        if self.load(model, stage):
            return
        recipe, saved = recipe or self.recipe, StageFiles(self._folder, stage)
        if recipe.epochs == 1:
            # There is no epoch to choose, and with a small training part validating would be most of the work.
            valid = None
        if valid and len(set(valid.labels)) < 2:
            self.progress.warn("The validation part lacks a class, so the last epoch is kept, not the best.")
            valid = None
        with self._enough_memory():
            steps = Steps(model, train, recipe, self.hardware)
            epochs = Epochs(steps, saved, self.progress, partial(self.seed, stage))
            epochs.announce(sum(map(model.size, valid.items)) if valid else 0, later_epochs)
            epochs.run(partial(self._merit, model, valid, recipe) if valid else None)
        model.load_state_dict(saved.read(saved.finished))

    def remembered(self, name: str, make: Callable[[], T]) -> T:
        """What `make` gives, made once per model. It may hold tensors, numbers, text, lists, tuples and dicts."""
        saved = StageFiles(self._folder, name)
        if not saved.finished.exists():
            saved.write(saved.finished, make())
        return saved.read(saved.finished)

    def forget(self, *stages: str) -> None:
        """Frees the disk of stages that are no longer needed."""
        for stage in stages:
            StageFiles(self._folder, stage).finished.unlink(missing_ok=True)

    def each(
        self, model: TorchModel, items: Sequence[Any], read: Callable[[Sequence[Any]], Iterable[T]]
    ) -> Iterator[tuple[int, T]]:
        """Each item's index and what `read` gives for it, largest first."""
        sizes, most = [model.size(item) for item in items], self.recipe.batch_size

        def work(cut: list[Sequence[int]]) -> list[T]:
            with torch.no_grad(), self.hardware.autocast(scoring=True):
                return [value for piece in cut for value in read([items[index] for index in piece])]

        model.eval()
        for batch in sorted_batches(sizes, most):
            yield from zip(batch, self.hardware.in_pieces(work, batch, sizes, most, model.cpu_piece), strict=True)

    def gather(
        self, model: TorchModel, items: Sequence[Any], read: Callable[[Sequence[Any]], Iterable[T]], label: str
    ) -> list[T]:
        """Like `each`, but in the items' order and under a progress bar."""
        found: dict[int, T] = {}
        with self.progress.task(label, len(items)) as advance:
            for index, value in self.each(model, items, read):
                found[index] = value
                advance(1)
        return [found[index] for index in range(len(items))]

    def part(self, encode: Encode, labelled: Sequence[LabelledSample], label: str) -> Part:
        """Without the samples that cannot be encoded. `label` is the progress bar's."""
        items: list[Any] = []
        with self.progress.task(label, len(labelled)) as advance:
            for start in range(0, len(labelled), _CHUNK):
                items += encode([each.sample for each in labelled[start : start + _CHUNK]])
                advance(len(items) - start)
        kept = [index for index, item in enumerate(items) if not isinstance(item, Failure)]
        return Part([items[index] for index in kept], [labelled[index].label for index in kept])

    def predict(self, model: TorchModel, encode: Encode, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            encoded = list(zip(chunk, encode(chunk), strict=True))
            yield from (item for _, item in encoded if isinstance(item, Failure))
            read = [(sample, item) for sample, item in encoded if not isinstance(item, Failure)]
            for index, (score, lines) in self.each(model, [item for _, item in read], model.judge):
                sample, item = read[index]
                if math.isnan(score):
                    yield Failure(sample.id, FailureKind.UNREADABLE, "the model's score is not a number")
                else:
                    yield Verdict(sample.id, score >= 0.5, score, getattr(item, "truncated", False), lines=lines)

    def _merit(self, model: TorchModel, valid: Part, recipe: TrainingRecipe) -> Merit:
        """Higher is better. The loss settles ties, such as an F1 of 0 in every epoch."""
        scores = [finite(score) for score in self.gather(model, valid.items, model.probabilities, "Validating")]
        if (select := recipe.select) == "loss":
            return -float(log_loss(valid.labels, scores, sample_weight=valid.loss_weights(recipe.class_weights))), 0.0
        metric = {"pr_auc": average_precision_score, "f1": f1_score, "accuracy": accuracy_score}[select]
        value = metric(valid.labels, scores if select == "pr_auc" else [score >= 0.5 for score in scores])
        return float(value), -float(log_loss(valid.labels, scores))
