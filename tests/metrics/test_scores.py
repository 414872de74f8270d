import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from vuleval.metrics.curves import curve_scores, scores_at_cut, vds_cut
from vuleval.metrics.detection import FAILED, fix_recall, pair_scores, verdict_scores
from vuleval.metrics.resampling import Resamples, estimate
from vuleval.metrics.retrieval import Query, retrieval_scores
from vuleval.metrics.thresholds import best_threshold

bits = st.integers(0, 1)


def once(count):
    return Resamples(list(map(str, range(count))), resamples=0), np.arange(count)


def codes(values):
    return np.array([FAILED if value is None else value for value in values], dtype=np.int8)


def values_of(draws):
    return {name: estimate(each, 0).value for name, each in draws.items()}


def drawn(pairs):
    return verdict_scores(*once(len(pairs)), codes(label for label, _ in pairs), codes(verdict for _, verdict in pairs))


def scores(pairs):
    return values_of(drawn(pairs))


def curves(labels, values):
    return values_of(curve_scores(*once(len(labels)), codes(labels), np.array(values, dtype=float)))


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
            "alarm_rate": 3 / 7,
        }
    )


def test_constant_verdicts():
    assert scores([(1, 1)] * 3 + [(0, 1)] * 97)["f1"] == pytest.approx(0.058, abs=0.0005)
    assert scores([(1, 1)] * 3 + [(0, 1)] * 97)["mcc"] == 0
    assert curves([1] * 3 + [0] * 97, [0.505] * 100) == pytest.approx({"roc_auc": 0.5, "vds": 1, "pr_auc": 0.03})


@pytest.mark.parametrize(
    ("pairs", "undefined"),
    [
        ([(1, 0), (0, 0)], {"precision"}),
        ([(0, 1), (0, 0)], {"recall", "f1", "mcc", "mcc_worst"}),
        ([(1, 1), (1, 0)], {"mcc", "mcc_worst"}),
        ([], {"precision", "recall", "f1", "mcc", "mcc_worst", "accuracy", "coverage", "alarm_rate"}),
    ],
)
def test_undefined_scores_have_a_reason(pairs, undefined):
    found = {name: estimate(draws, 0) for name, draws in drawn(pairs).items()}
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
    found = values_of({name: d for k in (1, 3, 5) for name, d in retrieval_scores(*once(3), queries, k).items()})
    assert found == pytest.approx(
        {"pre@1": 1 / 3, "pre_capped@1": 1 / 3, "rec@1": 1 / 4}
        | {"pre@3": 2 / 9, "pre_capped@3": 2 / 4, "rec@3": 2 / 4}
        | {"pre@5": 3 / 15, "pre_capped@5": 3 / 4, "rec@5": 3 / 4}
    )
    assert values_of(retrieval_scores(*once(0), [], 1))["pre@1"] is None


@given(st.lists(st.tuples(bits, st.integers(-1, 6)), min_size=2), st.integers(0, 500))
def test_curves_agree_with_scikit_learn_with_ties_and_failures(pairs, more_safe):
    labels, levels = zip(*pairs, *[(0, 0)] * more_safe, strict=True)
    assume(len(set(labels)) == 2)
    found = curves(labels, [-np.inf if level < 0 else level for level in levels])
    fpr, tpr, cuts = metrics.roc_curve(labels, levels, drop_intermediate=False)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, levels))
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(labels, levels))
    assert found["vds"] == pytest.approx(1 - tpr[(fpr <= 0.005) & (cuts >= 0)].max())


def test_vds_at_the_validation_cut_reports_the_false_alarms_that_it_reaches():
    cut = vds_cut(codes([0] * 400 + [1]), np.arange(401.0))
    assert cut == 397
    found = scores_at_cut(*once(5), codes([1, 1, 1, 0, 0]), np.array([500, 397, -np.inf, 398, 0]), cut)
    assert values_of(found) == pytest.approx({"vds_valid": 2 / 3, "fpr_valid": 1 / 2})


def test_pair_outcomes_by_hand():
    before, after = codes([1] * 4 + [1] * 3 + [0] * 2 + [0, 1, None]), codes([0] * 4 + [1] * 3 + [0] * 2 + [1, None, 0])
    assert [12 * value for value in values_of(pair_scores(*once(12), before, after)).values()] == pytest.approx(
        [4, 3, 2, 1, 2]
    )


def test_each_resample_equals_scikit_learn_on_whole_fixes_drawn_again():
    random = np.random.default_rng(0)
    fixes, labels, values = random.integers(0, 12, 200), random.integers(0, 2, 200), random.random(200).round(1)
    resamples, every = Resamples(list(map(str, fixes)), resamples=10), np.arange(200)
    draws = verdict_scores(resamples, every, codes(labels), codes(values > 0.5))
    draws |= curve_scores(resamples, every, codes(labels), values)
    copies = resamples.totals(every, every, 200).astype(int)
    for draw in range(1, 11):
        per_fix = [set(copies[fixes == fix, draw]) for fix in range(12)]
        assert [len(found) for found in per_fix] == [1] * 12
        assert sum(map(sum, per_fix)) == 12
        y, s = labels.repeat(copies[:, draw]), values.repeat(copies[:, draw])
        assert draws["mcc"].values[draw] == pytest.approx(metrics.matthews_corrcoef(y, s > 0.5))
        assert draws["pr_auc"].values[draw] == pytest.approx(metrics.average_precision_score(y, s))


def test_copying_functions_within_their_fixes_does_not_narrow_an_interval():
    def interval(copies):
        resamples = Resamples([str(fix) for fix in range(40) for _ in range(copies)])
        verdicts = codes(np.repeat(np.arange(40) % 2, copies))
        recall = verdict_scores(resamples, np.arange(40 * copies), codes([1] * 40 * copies), verdicts)["recall"]
        return estimate(recall, 40)

    assert interval(1) == interval(25)
    # A share of 1 in 2 over 40 fixes has a standard error of 0.079.
    assert (interval(1).low, interval(1).high) == pytest.approx((0.34, 0.66), abs=0.03)


def interval(name, fixes, labels, scores):
    resamples, rows, labels = Resamples(list(map(str, fixes))), np.arange(len(fixes)), codes(labels)
    scores = np.array(scores, dtype=float)
    draws = verdict_scores(resamples, rows, labels, codes(scores > 0.5)) | curve_scores(resamples, rows, labels, scores)
    return estimate(draws[name], resamples.clusters_among(np.flatnonzero(labels)))


@pytest.mark.parametrize(("hits", "fixes"), [(0, 3), (3, 3), (1, 10), (0, 40), (20, 40), (190, 200)])
def test_with_one_function_a_fix_recall_has_about_the_exact_binomial_interval(hits, fixes):
    found = interval("recall", range(fixes), [1] * fixes, [1] * hits + [0] * (fixes - hits))
    exact = stats.binomtest(hits, fixes).proportion_ci()
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high), abs=0.025)


def test_one_hit_in_seven_from_three_fixes_leaves_much_open():
    found = interval("recall", "aaaaabc", [1] * 7, [1] + [0] * 6)
    assert found.value == pytest.approx(1 / 7)
    assert found.low < 0.02
    assert found.high > 0.7


def test_a_good_detectors_pr_auc_lies_inside_its_interval_and_the_truth_mostly_does():
    random, labels = np.random.default_rng(0), np.arange(200_000) % 4 == 0
    truth = metrics.average_precision_score(labels, 2.8 * labels + random.normal(size=len(labels)))
    found = [
        interval("pr_auc", range(400), labels[:400], 2.8 * labels[:400] + random.normal(size=400)) for _ in range(40)
    ]
    assert all(each.low < each.value < each.high for each in found)
    assert sum(each.low <= truth <= each.high for each in found) >= 37
    assert np.mean([each.high - each.low for each in found]) < 0.12


def test_no_interval_is_shown_where_nothing_was_measured():
    assert interval("mcc", "abcabc", [1, 1, 1, 0, 0, 0], [0] * 6)[::2] == (0, None)
    assert interval("recall", "aaab", [1, 1, 1, 0], [1, 0, 0, 0]).low is None


def test_a_large_fix_counts_once_in_fix_recall():
    fixes, verdicts = "a" * 129 + "bbc", codes([1] * 129 + [0, 1, None])
    found = fix_recall(Resamples(fixes), np.arange(len(fixes)), fixes, verdicts)
    assert estimate(found, 3).value == pytest.approx(2 / 3)
