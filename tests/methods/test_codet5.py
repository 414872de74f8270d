import math
import os
import subprocess
import sys
from collections import Counter

import pytest
from sklearn.metrics import average_precision_score, f1_score

from tests.samples import Heard, build, candidate, needs_torch, outcomes, planted, scores, tiny_codet5
from vuleval.core.errors import SetupError, UsageError, VulevalError
from vuleval.core.records import LabelledSample, Sample
from vuleval.methods.training.recipe import shuffled_batches

pytestmark = needs_torch
TRAIN, VALID, TEST = planted(32, 1), planted(12, 2), planted(40, 3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(tiny_codet5(tmp_path_factory.mktemp("tiny")))


def trained(tiny, params=None, train=TRAIN, valid=VALID, **setup):
    detector = build(
        "codet5", {"checkpoint": tiny, "epochs": 3, "learning_rate": 5e-3, "patience": 0} | (params or {}), **setup
    )
    detector.fit(train, valid)
    return detector


@pytest.mark.parametrize(("protocol", "precision"), [("paper", "auto"), ("strict", "bf16")])
def test_it_learns_a_planted_signal(tiny, protocol, precision):
    detector = trained(tiny, {"epochs": 8, "precision": precision}, planted(128, 1), protocol=protocol)
    assert f1_score([item.label for item in TEST], [score >= 0.5 for score in scores(detector, TEST)]) > 0.9


def test_class_weights_centre_the_scores_under_strict_alone(tiny):
    alike = [LabelledSample(Sample(str(number), "int f();"), int(number % 8 == 0)) for number in range(128)]
    strict, paper = (
        scores(
            trained(tiny, {"epochs": 12, "batch_size": 16, "learning_rate": 0.02}, alike, [], protocol=protocol),
            alike[:1],
        )[0]
        for protocol in ("strict", "paper")
    )
    assert strict == pytest.approx(1 / 2, abs=0.15)
    assert paper == pytest.approx(1 / 8, abs=0.1)


def test_the_seed_decides_the_predictions(tiny):
    first, again, other = (scores(trained(tiny, seed=seed), TEST) for seed in (1, 1, 2))
    assert first == again != other


def test_the_score_weighs_whole_answers_as_transformers_does(tiny):
    import torch

    detector = trained(tiny)
    network = detector.model
    found = scores(detector, TEST)
    assert len(network.answers[0]) > len(network.answers[1]) > 3
    for item, score in list(zip(TEST, found, strict=True))[:5]:
        ids = torch.tensor([network.tokenizer.encode(item.sample.code)])
        false, true = (
            math.exp(-network.model(input_ids=ids, labels=torch.tensor([answer])).loss.item() * len(answer))
            for answer in network.answers
        )
        assert score == pytest.approx(true / (true + false), abs=1e-4)


def test_a_finished_model_is_loaded_and_not_trained_again(tiny, tmp_path):
    first = scores(trained(tiny, model_dir=tmp_path), TEST)
    heard = Heard()
    assert scores(trained(tiny, train=planted(8, 9), model_dir=tmp_path, progress=heard), TEST) == first
    assert heard.notes == ["Using the model that was trained earlier."]
    assert [path.name for path in tmp_path.glob("*.pt")] == ["model.pt"]
    (tmp_path / "model.pt").write_bytes(b"cut")
    with pytest.raises(VulevalError, match=r"model\.pt is damaged"):
        trained(tiny, model_dir=tmp_path)


@pytest.mark.parametrize("last", [1, 2, 3])
def test_an_interrupted_training_resumes_to_the_same_model(tiny, tmp_path, last):
    class Interrupts(Heard):
        def note(self, text):
            if text.startswith(f"Epoch {last}"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(tiny, model_dir=tmp_path, progress=Interrupts())
    heard = Heard()
    assert scores(trained(tiny, model_dir=tmp_path, progress=heard), TEST) == scores(trained(tiny), TEST)
    assert heard.notes[0] == f"Resuming after epoch {min(last, 2)}."


def test_the_best_epoch_is_kept_and_not_the_last(tiny):
    contrary = [LabelledSample(item.sample, 1 - item.label) for item in planted(20, 2, every=2)]
    heard = Heard()
    detector = trained(tiny, {"epochs": 8}, planted(128, 1), contrary, progress=heard)
    shown = [float(note.split("pr_auc ")[1][:5]) for note in heard.notes if note.startswith("Epoch")]
    kept = average_precision_score([item.label for item in contrary], scores(detector, contrary))
    assert kept == pytest.approx(max(shown), abs=1e-3)
    assert max(shown) > shown[-1]


def test_the_estimate_comes_first_and_a_long_one_is_a_warning(tiny):
    class Stops(Heard):
        def warn(self, text):
            raise InterruptedError(text)

    heard = Heard()
    trained(tiny, progress=heard)
    assert heard.notes[0].startswith("Training for 3 epochs on 32 functions will take roughly")
    assert "left" in heard.notes[1]
    with pytest.raises(InterruptedError, match=r"days.*--train-limit"):
        trained(tiny, {"epochs": 10**9}, progress=Stops())


def test_context_is_cut_before_the_target(tiny):
    code = TEST[0].sample.code
    network = build("codet5", {"checkpoint": tiny}).network()
    alone = network.tokenizer.encode(code)
    samples = [Sample("fits", code), Sample("context", code, context=(candidate("int g;" * 99),))]
    network.reader.max_tokens = len(alone)
    assert [(item.ids.tolist(), item.truncated) for item in network.encode(samples)] == [(alone, False), (alone, True)]
    found = outcomes(trained(tiny, {"max_tokens": len(alone) + 9}), samples)
    assert (found["fits"].truncated, found["context"].truncated) == (False, True)
    assert found["fits"].score != found["context"].score


def test_batches_hold_each_sample_once_with_little_padding():
    lengths = [1 + number * 37 % 512 for number in range(1003)]
    batches = shuffled_batches(lengths, 8, seed=1)
    assert Counter(index for batch in batches for index in batch) == Counter(range(1003))
    assert sum(len(batch) * max(lengths[index] for index in batch) for batch in batches) < 1.05 * sum(lengths)
    assert sorted(batches) != sorted(shuffled_batches(lengths, 8, seed=2))


def test_the_rate_rises_and_then_falls():
    recipe = build("codet5", {"warmup": 0.2, "learning_rate": 24.0}).recipe
    assert [recipe.rate_at(step, 10) for step in range(10)] == pytest.approx([8, 16, 24, 21, 18, 15, 12, 9, 6, 3])


@pytest.mark.parametrize("change", [{"epochs": 0}, {"max_tokens": 1}, {"warmup": 1.0}, {"device": "tpu"}])
def test_a_bad_parameter_is_named(change):
    with pytest.raises(UsageError, match=next(iter(change))):
        build("codet5", change)


def test_divergence_is_an_error_and_leaves_no_model(tiny, tmp_path):
    with pytest.raises(VulevalError, match="diverged"):
        trained(tiny, {"learning_rate": 1e38}, model_dir=tmp_path)
    assert not (tmp_path / "model.pt").exists()


def test_it_trains_on_cuda_or_says_that_there_is_none(tiny):
    import torch

    if not torch.cuda.is_available():
        with pytest.raises(SetupError, match="no GPU"):
            trained(tiny, {"device": "cuda"})
        return
    first, again = (scores(trained(tiny, {"epochs": 8, "device": "cuda"}, planted(128, 1)), TEST) for _ in range(2))
    assert first == again
    assert f1_score([item.label for item in TEST], [score >= 0.5 for score in first]) > 0.9


STAND_IN = """
import sys
from tests.samples import build, planted, scores
from vuleval.core.errors import SetupError

detector = build("codet5", {"checkpoint": "google-t5/t5-small", "epochs": 1})
try:
    assert len(detector.fingerprint()["revision"]) == 40
except SetupError:
    sys.exit(77)
assert not {"torch", "transformers", "sklearn", "pandas"} & set(sys.modules)
detector.fit(planted(8, 1), planted(4, 2))
found = scores(detector, planted(4, 3))
assert all(0 < score < 1 for score in found) and len(set(found)) > 1
tokenizer = detector.model.tokenizer
assert tokenizer.unk_token_id not in tokenizer.encode("if (a < b) { c ^= ~d; } \\\\ `")
assert tokenizer.encode("{") != tokenizer.encode("}")
"""


def test_a_real_stand_in_trains_without_chatter(pytestconfig):
    done = subprocess.run([sys.executable, "-c", STAND_IN], cwd=pytestconfig.rootpath, capture_output=True, text=True)
    if done.returncode == 77 and not os.environ.get("CI"):
        pytest.skip("google-t5/t5-small cannot be downloaded")
    assert (done.returncode, done.stderr) == (0, "")
