import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.stats import zscore
from sklearn.linear_model import LogisticRegression

import uc_bridge as ucb
from uc_bridge.cohort import Outcome
from uc_bridge.stats import ridge
from uc_bridge.stats.ridge import fit_ridge


def data(p, effect=1.0, n=90):
    rng = np.random.default_rng(p)
    z = zscore(rng.normal(size=(n, p)))
    signal = effect * z[:, 0]
    return z, (signal + rng.normal(size=n) > 0.4).astype(float), rng.exponential(np.exp(-signal))


@pytest.mark.parametrize("p", [1, 8, 300])
def test_logistic_equals_scikit_learn(p):
    z, y, _ = data(p)
    expected = LogisticRegression(C=1 / (0.2 * len(y)), solver="newton-cholesky", tol=1e-12)
    expected.fit(z, y)
    found = fit_ridge(z, Outcome(y), penalty=0.2)
    np.testing.assert_allclose(found.weights, expected.coef_[0], atol=1e-6)
    assert found.intercept == pytest.approx(expected.intercept_[0], abs=1e-6)


def test_the_penalty_is_on_glmnets_scale():
    z, y, _ = data(8)
    expected = ucb.r.glmnet(pd.DataFrame(z).add_prefix("g"), y, alpha=0, lambdas=[1, 0.2])
    found = fit_ridge(z, Outcome(y), penalty=0.2)
    np.testing.assert_allclose(found.weights, expected.path.iloc[:, -1], atol=1e-4)


@pytest.mark.parametrize(("p", "effect"), [(60, 2.0), (400, 2.0), (400, 0.0)])
@pytest.mark.parametrize("is_cox", [False, True])
def test_the_solver_for_large_problems_gives_the_same_fit(p, effect, is_cox, monkeypatch):
    z, event, time = data(p, effect, n=150)
    z = zscore(z + z[:, [0]])  # Genes that move together, as real ones do.
    observed, folds = Outcome(event, time if is_cox else None), np.arange(150) % 5
    expected = fit_ridge(z, observed, folds=folds)
    monkeypatch.setattr(ridge, "_MOST_COMPONENTS", 50)
    found = fit_ridge(z, observed, folds=folds)
    assert found.penalty == pytest.approx(expected.penalty, rel=1e-9)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-7)
    assert found.intercept == pytest.approx(expected.intercept, abs=1e-7)


def test_cox_equals_lifelines():
    z, event, time = data(6)
    z = zscore(z, ddof=1)
    table = pd.DataFrame(z).assign(time=time, event=event)
    expected = CoxPHFitter(penalizer=0.2).fit(table, "time", "event").params_
    found = fit_ridge(z, Outcome(event, time), penalty=0.2)
    np.testing.assert_allclose(found.weights, expected, atol=1e-4)


@pytest.mark.parametrize("survival", [False, True])
def test_folds_choose_a_heavier_penalty_for_noise(survival):
    def chosen(effect):
        z, y, time = data(8, effect)
        outcome = Outcome(np.ones(len(y)), time) if survival else Outcome(y)
        return fit_ridge(z, outcome, folds=np.arange(len(y)) % 5).penalty

    assert chosen(0) > 5 * chosen(2)


def test_no_features_leave_the_base_rate():
    _, y, _ = data(1)
    found = fit_ridge(np.empty((len(y), 0)), Outcome(y), folds=np.arange(len(y)) % 5)
    assert found.intercept == pytest.approx(np.log(y.mean() / (1 - y.mean())), abs=1e-6)
