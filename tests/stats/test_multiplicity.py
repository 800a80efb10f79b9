import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests

from uc_bridge.stats.multiplicity import holm, optimism, step_down

Z = np.array([1.0, -2.4, 2.1, 0.2])
P = 2 * norm.sf(np.abs(Z))


def test_holm():
    np.testing.assert_allclose(holm(P), multipletests(P, method="holm")[1])


def test_independent_tests_get_sidaks_correction_and_copies_get_none():
    adjusted, needed = step_down(Z, np.eye(4))
    np.testing.assert_allclose(adjusted, multipletests(P, method="holm-sidak")[1], atol=0.01)
    assert needed == pytest.approx(norm.isf((1 - 0.95**0.25) / 2), abs=0.04)
    np.testing.assert_allclose(step_down(Z, np.ones((4, 1)))[0], P, atol=0.01)


def test_hopeless_rivals_cost_a_winner_nothing_and_close_ones_do():
    hopeless, close = (step_down(np.r_[2.2, [z] * 9], np.eye(10), 0.8)[0][0] for z in (-5, 0))
    assert hopeless == pytest.approx(2 * norm.sf(2.2))
    assert close == pytest.approx((1 - norm.cdf(2.2) ** 10) / 0.8, abs=0.01)


def test_optimism_is_most_of_the_luck_among_equals_and_nothing_for_a_clear_winner():
    errors = np.full(10, 0.1)
    draws = np.sort(np.random.default_rng(0).normal(0.6, 0.1, (100, 10)))[:, ::-1]
    left = np.mean([each[0] - optimism(each, errors, np.eye(10)) for each in draws]) - 0.6
    assert 0 <= left < 0.3 * (draws[:, 0].mean() - 0.6)
    assert optimism(np.array([1.6, 0.6]), errors[:2], np.eye(2)) == pytest.approx(0, abs=1e-6)
    assert optimism(np.full(10, 0.6), errors, np.eye(10)) == pytest.approx(0)
