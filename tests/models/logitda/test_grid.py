import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.rscript import rscript
from uc_bridge.cohort import outcome
from uc_bridge.errors import InputError
from uc_bridge.models import logitda_fitting
from uc_bridge.models.logitda_fitting import ridge_paths


def problem(n, width, seed=0):
    rng = np.random.default_rng(seed)
    y = (np.arange(n) % 4 == 0).astype(float)
    x = rng.normal(size=(n, width)) + rng.normal(size=(n, 1)) + 0.5 * y[:, None]
    return x * rng.uniform(0.5, 3, width) + 2, y


def test_every_nested_set_equals_glmnet():
    x, y = problem(60, 80)
    x[:, 3] = 7.0
    sizes, penalties = [2, 15, 80], [10, 0.14, 0.01]
    code = """
    y <- y[[1]]
    fit <- function(k) as.matrix(coef(glmnet::glmnet(
      as.matrix(x[, 1:k]), y, family = "binomial", alpha = 0, lambda = c(10, 0.14, 0.01),
      weights = 1 / ifelse(y == 1, sum(y), sum(1 - y)), thresh = 1e-18, maxit = 1e7)))
    list(`2` = fit(2), `15` = fit(15), `80` = fit(80))
    """
    expected = rscript(code, x=pd.DataFrame(x), y=pd.DataFrame(y))
    for step, (intercepts, weights) in enumerate(ridge_paths(x, y, sizes, penalties)):
        for row, size in enumerate(sizes):
            found = np.r_[intercepts[row], weights[row, :size]]
            np.testing.assert_allclose(found, expected[str(size)].iloc[:, step], atol=1e-5)
            assert not weights[row, size:].any()


def plain_fit(x, y, penalty):
    weight = 0.5 / np.where(y == 1, y.sum(), (1 - y).sum())
    spread = np.sqrt(np.cov(x.T, aweights=weight, ddof=0).reshape(len(x.T), -1).diagonal())
    model = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-12)
    return model.fit(x / spread, y, sample_weight=weight).coef_[0] / spread


@pytest.mark.parametrize("penalty", [1e-5, 0.01, 1e3])
def test_a_cold_start_converges_on_separable_classes_with_an_outlier(penalty):
    x, y = problem(30, 50)
    x[:, 0], x[5, 1] = y, 1e4
    _, weights = next(ridge_paths(x, y, [50], [penalty]))
    np.testing.assert_allclose(weights[0], plain_fit(x, y, penalty), atol=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_the_search_equals_a_plain_loop(seed):
    x, y = problem(120, 24, seed)
    ks_p = np.r_[0.1, 0.3, 0.25, 0.25, 0.1, 0.1, np.random.default_rng(seed).uniform(0.3, 1, 18)]
    folds = np.array([np.arange(120) % 3, np.arange(120) // 40])
    axes = {"top_p": [40, 2, 4, 6, 12], "alphas": [0.2, 0.21, 0.6], "penalties": [0.02, 1]}
    search = logitda_fitting.search_grid(x, y, ks_p, folds, **axes)

    def plain_auc(p, alpha, penalty):
        genes = x[:, :p][:, ks_p[:p] > alpha]
        if not genes.size:
            return np.nan
        tests = [repeat == fold for repeat in folds for fold in range(3)]
        fits = [plain_fit(genes[~test], y[~test], penalty) for test in tests]
        pairs = zip(tests, fits, strict=True)
        return np.mean([roc_auc_score(y[test], genes[test] @ fit) for test, fit in pairs])

    table = search.table()
    cells = list(table[["p", "alpha", "penalty"]].itertuples(index=False))
    expected = np.array([plain_auc(*cell) for cell in cells])
    assert search.top_p == [2, 4, 6, 12, 24]
    np.testing.assert_allclose(table["auc"], expected, atol=0.002)
    assert search.best == cells[np.nanargmax(expected.round(10))]
    assert table["auc"].max() == pytest.approx(np.nanmax(expected), abs=1e-12)


def test_a_tie_goes_to_the_smallest_p_and_alpha_and_the_largest_lambda():
    x, y = problem(40, 30)
    search = logitda_fitting.search_grid(
        x + 50 * y[:, None], y, np.ones(30), np.arange(40)[None] % 5
    )
    assert search.best == (15, 0.2, 10)


def test_inner_folds_keep_a_patient_together_and_hold_both_classes(train):
    y = outcome(train, "response").event
    cohort = train[np.r_[np.flatnonzero(y)[:6], np.flatnonzero(y == 0)[:20]]].copy()
    cohort.obs["patient"] = np.repeat(np.arange(13), 2).astype(str)
    folds = logitda_fitting.repeated_folds(cohort, 2, seed=0)
    np.testing.assert_array_equal(folds[:, ::2], folds[:, 1::2])
    assert set(folds[0, :6]) == set(folds[0, 6:]) == {0, 1, 2}
    assert (folds[0] != folds[1]).any()
    with pytest.raises(InputError, match="2 responders and 10 non-responders"):
        logitda_fitting.repeated_folds(cohort[2:], 1, seed=0)
