import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vuleval.metrics.stacking import Said, Stack
from vuleval.metrics.thresholds import best_threshold


def part(seed, gaps, form=expit, size=4000):
    """Labels, and detectors whose two classes lie `gaps` standard deviations apart."""
    random = np.random.default_rng(seed)
    labels = (random.random(size) < 0.05).astype(int)
    odds = [gap * (labels - 0.5) + random.normal(size=size) for gap in gaps]
    return labels, [Said((each > 0).astype(float), form(each)) for each in odds]


@pytest.mark.parametrize("gaps", [(0.8, 0.5, 0), (6, 0.5, 0), (4, 4, -1)])
def test_it_is_scikit_learns_regression_on_log_odds_and_untuned_verdicts(gaps):
    (labels, valid), (_, test) = part(1, gaps), part(2, gaps)
    # Beyond what the validation part holds, a score is cut.
    test = [
        Said(it.verdicts, it.scores.clip(own.scores.min(), own.scores.max()))
        for it, own in zip(test, valid, strict=True)
    ]

    def columns(members):
        return np.column_stack([*(logit(each.scores) for each in members), members[2].verdicts])

    theirs = make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-10)
    )
    expected = theirs.fit(columns(valid), labels).predict_proba(columns(test))[:, 1]
    for found in Stack(valid, [True, True, False], labels).scores(test):
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("form", [expit, lambda odds: expit(4 * odds - 30), lambda odds: 100 * odds, np.exp])
@pytest.mark.parametrize("gap", [1, 5, 12])
def test_noise_costs_a_detector_little_whatever_its_strength_and_its_scale(gap, form):
    (labels, valid), (truth, test) = (part(seed, (gap, 0, 0, 0), form) for seed in (3, 4))
    stack = Stack(valid, [True] * 4, labels)

    def mcc(chosen_on, scores):
        return matthews_corrcoef(truth, scores >= best_threshold(zip(labels.tolist(), chosen_on.tolist(), strict=True)))

    assert roc_auc_score(truth, stack.scores(test)[1]) > roc_auc_score(truth, test[0].scores) - 0.015
    assert mcc(stack.scores(valid)[1], stack.scores(test)[1]) > mcc(valid[0].scores, test[0].scores) - 0.04
    assert stack.influence[0] > 4 * max(stack.influence[1:])


def test_independent_detectors_add_up_as_theory_says():
    (labels, valid), (truth, test) = part(5, [1] * 4), part(6, [1] * 4, size=40_000)
    # Four gaps of 1 make one of 2, whose area is 0.921.
    assert roc_auc_score(truth, Stack(valid, [False] * 4, labels).scores(test)[1]) == pytest.approx(0.921, abs=0.01)


def test_a_failure_spans_all_that_the_member_might_have_said():
    labels, valid = part(7, (8, 0))
    valid[0].scores[:50] = valid[0].verdicts[:50] = np.nan
    stack, failed, sure = (
        Stack(valid, [True, True], labels),
        Said(*np.full((2, 1), np.nan)),
        Said(np.ones(1), np.full(1, 0.99)),
    )
    assert stack.learned_from.sum() == len(labels) - 50
    low, _, high = stack.scores([failed, sure])
    assert low < 0.01 and high > 0.99
    assert stack.scores([sure, failed])[0] > 0.9


def test_a_failure_spans_no_pair_of_verdict_and_score_that_the_member_never_gave():
    labels, valid = part(8, (1, 1))
    # The verdicts go against the scores, so their weights have opposite signs.
    valid[0] = Said(1 - valid[0].verdicts, valid[0].scores + valid[0].verdicts)
    stack, same = Stack(valid, [False, True], labels), Said(np.ones(len(labels)), np.full(len(labels), 0.7))
    answered = stack.scores([valid[0], same])[1]
    low, _, high = stack.scores([Said(*np.full((2, len(labels)), np.nan)), same])
    assert (low[0], high[0]) == pytest.approx((answered.min(), answered.max()))
