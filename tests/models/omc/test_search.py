import numpy as np
from sklearn.feature_selection import f_regression
from sklearn.metrics import matthews_corrcoef

from uc_bridge.models import omc


def test_the_ranking_is_f_regressions():
    rng = np.random.default_rng(0)
    x, y = rng.normal(5, 2, (60, 200)), rng.integers(1, 5, 60).astype(float)
    expected = np.argsort(f_regression(x, y)[1])
    np.testing.assert_array_equal(omc.rank(x, y, 200).columns, expected)


def test_equal_features_keep_their_order_and_empty_ones_come_last():
    y = np.array([1.0, 2, 3, 4, 4, 3])
    x = np.column_stack([np.full(6, 0.1), np.full(6, np.nan), y**2, -(y**2), y, y])
    x[2, 4] = np.nan
    ranking = omc.rank(x, y, 6)
    assert ranking.columns.tolist() == [5, 4, 2, 3, 0, 1]
    assert ranking.matrix(x)[2, 1] == 14 / 5


def test_mcc_is_scikit_learns_and_two_is_a_responder():
    rng = np.random.default_rng(0)
    y, predictions = rng.integers(1, 5, 50), rng.integers(1, 5, (50, 8)).astype(float)
    predictions[:, 0] = 4
    expected = [matthews_corrcoef(y < 2.5, column < 2.5) for column in predictions.T]
    np.testing.assert_allclose(omc.pooled_mcc(predictions, y), expected, atol=1e-12)


def test_the_smallest_k_wins_a_tie_at_three_decimals():
    assert omc.best_k(range(2, 6), np.array([0.1, 0.3001, 0.3004, 0.2])) == 3


def test_k_runs_from_two_to_half_the_samples():
    assert omc.candidate_ks(298, 2029) == range(2, 150)
    assert omc.candidate_ks(298, 5) == range(2, 6)
    assert omc.candidate_ks(298, 1) == range(1, 2)
    assert omc.candidate_ks(298, 2029, max_k=9) == range(2, 10)
