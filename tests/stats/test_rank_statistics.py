"""The quick rank statistics, against the libraries' own."""

import numpy as np
import pytest
from lifelines.utils import concordance_index
from scipy.stats import mannwhitneyu

import uc_bridge as ucb
from uc_bridge.stats.groups import rank_sum_z


def test_rank_sums_equal_scipys_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    first, second = rng.poisson(2, (9, 300)) * 1.0, rng.poisson(3, (12, 300)) * 1.0
    for side in (first, second):
        side[:, :100] += rng.random((len(side), 100))
        side[2:][rng.random(side[2:].shape) < 0.2] = np.nan
    z, p, change = rank_sum_z(first, second)
    expected = mannwhitneyu(first, second, method="asymptotic", nan_policy="omit")
    assert p == pytest.approx(expected.pvalue)
    assert (z[change < -1] < 0).all()
    assert change == pytest.approx(np.nanmedian(first, axis=0) - np.nanmedian(second, axis=0))


def test_a_constant_gene_or_a_lone_value_gets_no_test():
    first = np.array([[1.0, 1, np.nan], [1, np.nan, np.nan]])
    assert np.isnan(rank_sum_z(first, np.array([[1.0, 2, 2], [1, 3, 3]]))[1]).all()


@pytest.mark.parametrize("patients", [5, 700])
def test_the_c_index_equals_lifelines_with_ties(patients):
    rng = np.random.default_rng(patients)
    time, score = rng.integers(1, 40, (2, patients))
    event = rng.random(patients) < 0.7
    assert ucb.tl.c_index(time, event, score) == pytest.approx(
        concordance_index(time, -score, event)
    )
