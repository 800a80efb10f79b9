from itertools import permutations

import numpy as np

from uc_bridge.saved.shap import column_effects, sampled_shapley

X, BACKGROUND = np.random.default_rng(0).normal(size=(2, 3, 4))


def by_definition(function):
    """Shapley values and interaction values, as means over every order of the four columns."""

    def worth(members):
        own = np.isin(np.arange(4), members)
        return np.mean([function(np.where(own, X, row)) for row in BACKGROUND], axis=0)

    values, pairs = np.zeros((3, 4)), np.zeros((3, 4, 4))
    for order in permutations(range(4)):
        for at, i in enumerate(order):
            before = list(order[:at])
            gain = worth([*before, i]) - worth(before)
            values[:, i] += gain / 24
            for j in order[at + 1 : at + 2]:  # Six orders have j straight after i.
                pairs[:, i, j] += (worth([*before, i, j]) - worth([*before, j]) - gain) / 12
    return values, pairs + (values - pairs.sum(axis=2))[:, :, None] * np.eye(4)


def test_exact_for_pairwise_models():
    def function(x):
        return x[:, 0] * x[:, 1] + np.sin(x[:, 2]) - 2 * x[:, 0] * x[:, 3] ** 2

    found = sampled_shapley(function, X, BACKGROUND, np.arange(4), interactions=True, seed=0)
    for ours, exact in zip(found, by_definition(function), strict=True):
        np.testing.assert_allclose(ours, exact, atol=1e-12)


def test_converges_for_any_model():
    def function(x):
        return np.tanh(3 * x.prod(axis=1) + x.max(axis=1))

    many = np.tile(BACKGROUND, (1600, 1))
    found = sampled_shapley(function, X, many, np.arange(4), interactions=True, seed=0)
    for ours, exact in zip(found, by_definition(function), strict=True):
        np.testing.assert_allclose(ours, exact, atol=0.03)


def test_screening_finds_the_columns_that_matter():
    effect = column_effects(lambda x: 9 * x[:, 2] + x[:, 0], X, BACKGROUND, seed=0)
    assert effect[2] > effect[0] > effect[1] == effect[3] == 0
