import numpy as np
from sklearn.linear_model import lasso_path

from uc_bridge.models.automl import forward, lasso

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 80)) + rng.normal(size=(50, 1))
X -= X.mean(axis=0)
Y = X[:, :4] @ [2, -1.5, 1, 0.5] + rng.normal(size=50)
Y -= Y.mean()


def test_forward_equals_refitting_every_candidate():
    chosen = []
    for _ in range(8):
        rest = [at for at in range(80) if at not in chosen]
        chosen.append(min(rest, key=lambda at: np.linalg.lstsq(X[:, [*chosen, at]], Y)[1][0]))
    assert forward(X, Y, [3, 8]) == [sorted(chosen[:3]), sorted(chosen)]


def test_forward_never_adds_a_copy():
    assert forward(X[:, [0, 0, 1]], Y, [3]) == [[0, 2]]


def test_lasso_equals_coordinate_descent():
    alphas = np.abs(X.T @ Y).max() / 50 * np.geomspace(1, 0.05, 1500)
    active = lasso_path(X, Y, alphas=alphas, tol=1e-10)[1] != 0
    last = [np.argmax(active.sum(axis=0) > size) - 1 for size in (2, 6)]
    assert lasso(X, Y, [2, 6]) == [np.flatnonzero(active[:, at]).tolist() for at in last]
