import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests

from uc_bridge.stats.multiplicity import holm, max_t, optimism

Z = np.array([1.0, -2.4, 2.1, 0.2])
P = 2 * norm.sf(np.abs(Z))


def test_holm():
    np.testing.assert_allclose(holm(P), multipletests(P, method="holm")[1])


def test_independent_tests_get_sidaks_correction_and_copies_get_none():
    adjusted, level = max_t(Z, np.eye(4))
    np.testing.assert_allclose(adjusted, multipletests(P, method="sidak")[1], atol=0.01)
    assert level == pytest.approx(1 - 0.95**0.25, rel=0.1)
    np.testing.assert_allclose(max_t(Z, np.ones((4, 1)))[0], P, atol=0.01)


@pytest.mark.parametrize("n_subgroups", [1, 3])
def test_the_level_and_the_adjusted_p_values_give_one_verdict(n_subgroups):
    rng = np.random.default_rng(0)
    for _ in range(30):
        loadings = rng.normal(1, 1, (6, 10))
        z = rng.normal(2.6, 0.2, 6)
        adjusted, level = max_t(
            z, loadings / np.linalg.norm(loadings, axis=1)[:, None], n_subgroups
        )
        assert ((adjusted < 0.05) == (2 * norm.sf(z) < level)).all()


def test_optimism_is_most_of_the_luck_among_equals_and_nothing_for_a_clear_winner():
    errors = np.full(10, 0.1)
    draws = np.sort(np.random.default_rng(0).normal(0.6, 0.1, (100, 10)))[:, ::-1]
    left = np.mean([each[0] - optimism(each, errors, np.eye(10)) for each in draws]) - 0.6
    assert 0 <= left < 0.3 * (draws[:, 0].mean() - 0.6)
    assert optimism(np.array([1.6, 0.6]), errors[:2], np.eye(2)) == pytest.approx(0, abs=1e-6)
    assert optimism(np.full(10, 0.6), errors, np.eye(10)) == pytest.approx(0)
