"""Two intervals that look too wide, and are not."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import matthews_corrcoef

from vuleval.metrics.detection import verdict_scores
from vuleval.metrics.resampling import Resamples, difference, estimate


def scores(labels, verdicts, fix_of):
    return verdict_scores(Resamples(list(map(str, fix_of))), np.arange(len(labels)), labels, verdicts.astype(np.int8))


@pytest.mark.parametrize("fixes", [20, 54])
def test_runs_that_never_fail_may_differ_by_the_exact_bound_for_no_failures(fixes):
    labels = np.tile(np.int8([0, 1]), fixes)
    first, second = (scores(labels, said, np.arange(2 * fixes) // 2)["coverage"] for said in (labels, 1 - labels))
    found, bound = difference(first, second, fixes).value, binomtest(0, fixes).proportion_ci().high
    assert (found.low, found.value, found.high) == pytest.approx((-bound, 0, bound))


@pytest.mark.parametrize("inverted", [False, True])
def test_the_mcc_allows_for_a_rare_kind_of_fix_that_the_sample_lacks(inverted):
    """The detector is right about one fix in 25, and so a sample of 50 lacks such a fix one time in eight."""
    places = np.arange(200_000)
    labels, fix_of = (places % 20 == 0).astype(np.int8), places // 20
    verdicts = np.where(labels, fix_of % 25 == 0, places % 1000 == 31) ^ inverted
    sample = np.flatnonzero(fix_of % 25 != 0)[:1000]
    found = estimate(scores(labels[sample], verdicts[sample], fix_of[sample])["mcc"], 50)
    truth = matthews_corrcoef(labels, verdicts)
    assert abs(found.value) < 0.02 < 0.1 < abs(truth)
    assert found.low < truth < found.high
