import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

from vuleval.metrics.detection import Confusion, detection_scores
from vuleval.metrics.retrieval import Query, retrieval_scores
from vuleval.metrics.thresholds import best_threshold

bits = st.integers(0, 1)


def scores(pairs):
    return {name: found.value for name, found in detection_scores(Confusion.of(pairs)).items()}


@given(st.lists(st.tuples(bits, bits), min_size=2))
def test_agrees_with_scikit_learn(pairs):
    labels, verdicts = zip(*pairs, strict=True)
    assume(len(set(labels)) == 2)
    found = scores(pairs)
    assert found["precision"] == (pytest.approx(metrics.precision_score(labels, verdicts)) if any(verdicts) else None)
    assert found["recall"] == pytest.approx(metrics.recall_score(labels, verdicts))
    assert found["f1"] == pytest.approx(metrics.f1_score(labels, verdicts))
    assert found["mcc"] == found["mcc_worst"] == pytest.approx(metrics.matthews_corrcoef(labels, verdicts))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, verdicts))


def test_a_failure_is_a_miss_and_no_true_negative():
    pairs = [(1, 1)] * 2 + [(1, 0), (1, None)] + [(0, 1)] + [(0, 0)] * 3 + [(0, None)] * 2
    assert scores(pairs) == pytest.approx(
        {
            "precision": 2 / 3,
            "recall": 2 / 4,
            "f1": 4 / 7,
            "mcc": (2 * 3 - 1 * 2) / (3 * 4 * 4 * 5) ** 0.5,
            "mcc_worst": 0,
            "accuracy": 5 / 10,
            "coverage": 7 / 10,
        }
    )


def test_constant_verdicts():
    assert scores([(1, 1)] * 3 + [(0, 1)] * 97)["f1"] == pytest.approx(0.058, abs=0.0005)
    assert scores([(1, 1)] * 3 + [(0, 1)] * 97)["mcc"] == 0


@pytest.mark.parametrize(
    ("pairs", "undefined"),
    [
        ([(1, 0), (0, 0)], {"precision"}),
        ([(0, 1), (0, 0)], {"recall", "f1", "mcc", "mcc_worst"}),
        ([(1, 1), (1, 0)], {"mcc", "mcc_worst"}),
        ([], {"precision", "recall", "f1", "mcc", "mcc_worst", "accuracy", "coverage"}),
    ],
)
def test_undefined_scores_have_a_reason(pairs, undefined):
    found = detection_scores(Confusion.of(pairs))
    assert {name for name in found if found[name].value is None} == {name for name in found if found[name].reason}
    assert {name for name in found if found[name].reason} == undefined


@given(st.lists(st.tuples(bits, st.integers(0, 8).map(lambda n: n / 8)), min_size=4, max_size=25))
def test_no_threshold_beats_the_chosen_one(pairs):
    labels, values = zip(*pairs, strict=True)
    assume(len(set(labels)) == 2 and len(set(values)) > 1)

    def mcc_at(cut):
        return metrics.matthews_corrcoef(labels, [int(value >= cut) for value in values])

    assert mcc_at(best_threshold(pairs)) == pytest.approx(max(map(mcc_at, sorted(set(values))[1:])))


def test_thresholds_by_hand():
    assert best_threshold([(1, 0.9), (1, 0.5), (0, 0.25), (0, None)]) == 0.375
    assert best_threshold([(1, 0.5), (0, 0.5)]) is None


def test_retrieval_by_hand():
    queries = [Query("abcd", {"a", "d"}, 4), Query("xy", {"y"}, 2), Query("", {"p"}, 3)]
    found = {name: score.value for k in (1, 3, 5) for name, score in retrieval_scores(queries, k).items()}
    assert found == pytest.approx(
        {"pre@1": 1 / 3, "pre_capped@1": 1 / 3, "rec@1": 1 / 4}
        | {"pre@3": 2 / 9, "pre_capped@3": 2 / 4, "rec@3": 2 / 4}
        | {"pre@5": 3 / 15, "pre_capped@5": 3 / 4, "rec@5": 3 / 4}
    )
    assert retrieval_scores([], 1)["pre@1"].value is None
