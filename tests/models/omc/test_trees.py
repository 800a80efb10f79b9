from fractions import Fraction

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from uc_bridge.errors import InputError
from uc_bridge.models import omc
from uc_bridge.models.omc_learners import PlainLoop, Trees


def naive_tree(x, y, test):
    """Try every split in exact arithmetic: the first feature, then the lowest cut, wins a tie."""
    best = None
    for feature in range(x.shape[1] if len(set(y)) > 1 else 0):
        levels = np.unique(x[:, feature])
        for cut in (levels[:-1] + levels[1:]) / 2:
            left = x[:, feature] <= cut
            fit = sum(Fraction(int(y[s].sum()) ** 2, int(s.sum())) for s in (left, ~left))
            if best is None or fit > best[0]:
                best = fit, feature, cut
    predictions = np.full(len(test), y.mean())
    if best:
        left, goes_left = x[:, best[1]] <= best[2], test[:, best[1]] <= best[2]
        for side, goes in ((left, goes_left), (~left, ~goes_left)):
            if goes.any():
                predictions[goes] = naive_tree(x[side], y[side], test[goes])
    return predictions


def problem(kind, seed, n=36, p=11):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n + 8, p))
    y = rng.integers(1, 5, n).astype(float)
    if kind == "discrete":  # Ties everywhere, and equal rows with different targets.
        x = rng.integers(0, 3, x.shape).astype(float)
        x[n:] += rng.choice([0, 0.5], (8, p))
    if kind == "degenerate":
        x[:, :2], x[:, 5] = 1.0, -x[:, 3]
    x = x.astype(np.float32).astype(float)
    return x[:n], y, x[n:]


@pytest.mark.parametrize("n_trees", [None, 3])
@pytest.mark.parametrize("kind", ["continuous", "discrete", "degenerate"])
@pytest.mark.parametrize("seed", range(3))
def test_every_k_equals_the_naive_rule(seed, kind, n_trees):
    (x, y, test), trees, ks = problem(kind, seed), Trees(seed, n_trees), range(1, 12)
    draws = [np.repeat(np.arange(len(y)), w) for w in trees.sample_weights(len(y))]
    for k, swept in zip(ks, trees.sweep(x, y, test, ks).T, strict=True):
        expected = sum(naive_tree(x[rows, :k], y[rows], test) for rows in draws) / len(draws)
        np.testing.assert_array_equal(swept, expected)
        np.testing.assert_array_equal(trees.fit(x[:, :k], y).predict(test[:, :k]), expected)


def test_a_tree_as_deep_as_its_samples():
    x, y = np.arange(90.0)[:, None], np.tile([1.0, 4.0], 45)
    np.testing.assert_array_equal(Trees(0).sweep(x, y, x + 0.25, range(1, 2))[:, 0], y)


def test_wide_sweeps_equal_separate_fits():
    x, y, test = problem("continuous", 0, n=200, p=100)
    trees, ks = Trees(0, 4), range(2, 101)
    np.testing.assert_array_equal(
        trees.sweep(x, y, test, ks),
        np.column_stack([trees.fit(x[:, :k], y).predict(test[:, :k]) for k in ks]),
    )


def test_one_feature_leaves_no_tie_so_the_tree_is_scikit_learns():
    x, y, test = problem("continuous", 1, n=150, p=1)
    ours, theirs = Trees(0).fit(x, y), DecisionTreeRegressor().fit(x, y)
    np.testing.assert_array_equal(ours.predict(test), theirs.predict(test))
    assert ours.weight[0] == 150


def test_the_forest_draws_bootstrap_samples():
    weights = Trees(0, 100).sample_weights(200)
    assert (weights.sum(axis=1) == 200).all()
    assert (weights == 0).mean() == pytest.approx(np.exp(-1), abs=0.01)


@pytest.mark.parametrize(
    ("n_trees", "reference", "ks"),
    [
        (None, DecisionTreeRegressor(), range(2, 21, 3)),
        (15, RandomForestRegressor(15), range(4, 13, 8)),
    ],
)
def test_mcc_lies_within_scikit_learns_spread_between_seeds(n_trees, reference, ks):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 20))
    y = 4.0 - np.digitize(x[:, :8].sum(axis=1) + rng.normal(size=150), [-1, 0.5, 2])
    folds, every = np.arange(150) % 3, range(ks[0], ks[-1] + 1)

    def mcc(learner, searched):
        return omc.pooled_mcc(omc.pooled_predictions(learner, x, y, folds, searched), y)

    theirs = [
        mcc(PlainLoop(reference.set_params(random_state=s).fit), ks).mean() for s in range(20)
    ]
    ours = np.mean([mcc(Trees(s, n_trees), every)[:: ks.step].mean() for s in range(5)])
    assert 0.1 < min(theirs) <= ours <= max(theirs)


def test_too_many_samples_are_refused_rather_than_overflowing():
    with pytest.raises(InputError, match="up to 8191 samples"):
        Trees(0).fit(np.zeros((8192, 1)), np.ones(8192))
