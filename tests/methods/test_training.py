"""The trainer on a plain torch model, against a loop written out by hand."""

import weakref
from dataclasses import replace
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from tests.encoders import tiny_bert  # noqa: E402
from tests.samples import Heard  # noqa: E402
from vuleval.core.errors import SetupError, UsageError  # noqa: E402
from vuleval.core.interfaces import Setup  # noqa: E402
from vuleval.methods.training import epochs  # noqa: E402
from vuleval.methods.training.model import Part, TorchModel, find_device  # noqa: E402
from vuleval.methods.training.recipe import TrainingRecipe  # noqa: E402
from vuleval.methods.training.trainer import Trainer  # noqa: E402

POINTS = list(torch.randn(40, 3, generator=torch.Generator().manual_seed(0)))
TRAIN = Part(POINTS, [int(point[0] > 0.5) for point in POINTS])
RECIPE = TrainingRecipe(epochs=3, batch_size=8, learning_rate=0.1, device="cpu")


class Linear(TorchModel):
    def __init__(self, dropout=0.0, before=lambda batch: None):
        super().__init__()
        self.layers, self.before = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(3, 1)), before

    def log_odds(self, batch):
        self.before(batch)
        return self.layers(torch.stack(list(batch)))[:, 0]


def fitted(make=Linear, recipe=RECIPE, valid=None, **setup):
    trainer = Trainer(recipe, Setup(**setup))
    model = trainer.build(make)
    with trainer.folder():
        trainer.fit(model, TRAIN, valid)
    return [score for _, score in sorted(trainer.each(model, POINTS, model.probabilities))]


def test_accumulated_steps_equal_a_plain_loop_with_class_weights():
    recipe = replace(RECIPE, batch_size=7, accumulate=6, schedule="constant", optimizer="adam", weight_decay=0.3)
    model = Trainer(recipe, Setup()).build(Linear)
    optimizer = torch.optim.Adam(model.parameters(), 0.1, weight_decay=0.3)
    labels = torch.tensor(TRAIN.labels)
    for _ in range(3):
        optimizer.zero_grad()
        losses = model.losses(POINTS, TRAIN.labels)
        ((losses[labels == 0].mean() + losses[labels == 1].mean()) / 2).backward()
        optimizer.step()
    assert fitted(recipe=replace(recipe, class_weights=True)) == pytest.approx(model.probabilities(POINTS), abs=1e-5)


def ask_for_too_much():
    torch.empty(2**60, dtype=torch.int8)


def fail_as_cuda_does():
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("fail", [ask_for_too_much, fail_as_cuda_does])
def test_a_lack_of_memory_halves_the_batch_and_leaves_the_model_the_same(fail):
    heard = Heard()
    found = fitted(lambda: Linear(before=lambda batch: len(batch) > 2 and fail()), progress=heard)
    assert found == pytest.approx(fitted(), abs=1e-5)
    assert [warning.split("batch ")[1][:11] for warning in heard.warnings] == ["from 8 to 4", "from 4 to 2"]
    with pytest.raises(SetupError, match="even one function"):
        fitted(lambda: Linear(before=lambda batch: fail()))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_kill_within_an_epoch_resumes_to_the_same_model(tmp_path, monkeypatch, precision):
    monkeypatch.setattr(epochs, "SAVE_EVERY_S", 0)
    recipe, calls, heard = replace(RECIPE, precision=precision), [], Heard()

    def kill(batch):
        calls.append(batch)
        # Two passes for the estimate, five steps of the first epoch, and two of the second.
        if len(calls) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted(lambda: Linear(0.5, kill), recipe, model_dir=tmp_path)
    resumed = fitted(lambda: Linear(0.5), recipe, model_dir=tmp_path, progress=heard)
    assert resumed == fitted(lambda: Linear(0.5), recipe)
    assert heard.notes[0] == "Resuming after step 2 of epoch 2."


def test_it_stops_early_and_keeps_the_best_epoch():
    heard, contrary = Heard(), Part(POINTS, [1 - label for label in TRAIN.labels])
    recipe = replace(RECIPE, epochs=50, patience=2, schedule="constant")
    assert fitted(recipe=recipe, valid=contrary, progress=heard) == fitted(recipe=replace(recipe, epochs=1))
    assert heard.notes[-1].startswith("Epoch 3 of 50") and heard.notes[-1].endswith("early and keeping epoch 1.")


def test_a_single_epoch_is_not_validated():
    seen, unseen = [], Part([torch.full((3,), 9.0)] * 2, [0, 1])
    for count in (1, 2):
        fitted(lambda: Linear(before=seen.extend), replace(RECIPE, epochs=count), unseen)
        assert any(point[0] == 9 for point in seen) == (count > 1)


def test_a_device_names_one_gpu_of_those_that_there_are(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert find_device("auto").type == "cpu"
    with pytest.raises(SetupError, match="cuda:1: torch finds no GPU"):
        Trainer(replace(RECIPE, device="cuda:1"), Setup())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [str(find_device(name)) for name in ("auto", "cpu", "cuda", "cuda:1")] == ["cuda", "cpu", "cuda", "cuda:1"]
    # torch itself would read the second as cuda:0.
    for name in ("cuda:2", "cuda:256"):
        with pytest.raises(SetupError, match="the last GPU that torch finds is cuda:1"):
            find_device(name)


@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:01", "cuda:0,1", "cpu:1", "1"])
def test_a_misspelt_device_is_refused_at_once(name):
    with pytest.raises(UsageError, match="such as cuda:1"):
        replace(RECIPE, device=name)


@pytest.mark.parametrize("rate", [1e-3, 1e38], ids=["finished", "failed"])
def test_no_model_is_left_when_the_gpu_is_emptied_after_each_method(rate, study, tmp_path, monkeypatch):
    models, left, build = weakref.WeakSet(), [], Trainer.build

    def remembered(*given):
        models.add(model := build(*given))
        left.append("built")
        return model

    monkeypatch.setattr(Trainer, "build", remembered)
    # Only vuleval is told that a GPU is in use.
    cuda = SimpleNamespace(is_initialized=lambda: True, empty_cache=lambda: left.append(len(models)))
    monkeypatch.setattr("vuleval.system.gpu.sys", SimpleNamespace(modules={"torch": SimpleNamespace(cuda=cuda)}))
    changes = [f"--set=checkpoint={tiny_bert(tmp_path / 'bert')}", "--set=epochs=2", "--train-limit=16"]
    study.attempt("run", "-m", "codebert", "-m", "always", f"--set=learning_rate={rate}", *changes, "--no-baselines")
    assert left == ["built", 0, 0]
