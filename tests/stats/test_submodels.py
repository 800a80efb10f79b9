import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.rscript import rscript
from uc_bridge.cohort import Outcome
from uc_bridge.stats.ridge import Submodels, fit_ridge


@pytest.mark.parametrize("survival", [False, True])
def test_each_subset_is_its_own_fit_as_in_glmnet(survival):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3)) + rng.normal(size=(150, 1))
    x -= x.mean(axis=0)
    risk = x @ [0.8, -0.5, 0.3]
    event = (rng.random(150) < (0.7 if survival else expit(risk - 1))).astype(float)
    y = Outcome(event, rng.exponential(np.exp(-risk)) if survival else None)
    folds = np.arange(150) % 5
    penalty = fit_ridge(x, y, folds=folds).penalty
    response = "survival::Surv(d$time, d$event), 'cox'" if survival else "d$event, 'binomial'"
    expected = rscript(
        f"""x <- as.matrix(d[c("a", "c")])
        fit <- glmnet::glmnet(x, {response}, alpha = 0, lambda = {penalty}, standardize = FALSE,
                              thresh = 1e-14)
        list(link = predict(fit, x))""",
        d=pd.DataFrame(x, columns=list("abc")).assign(event=event, time=y.time),
    )["link"].iloc[:, 0]
    fitted = Submodels.fit(x, y, folds)
    np.testing.assert_allclose(fitted.terms(x * [1, np.nan, 1]).sum(axis=1), expected, atol=1e-4)


def test_intervals_cover_the_true_log_odds_of_a_subset():
    rng, covered = np.random.default_rng(0), []
    patients = np.array([[1.0, 0.5], [-1.0, np.nan]])
    for _ in range(60):
        x = rng.normal(size=(300, 2))
        event = (rng.random(300) < expit(0.7 * x[:, 0] - 1)).astype(float)
        centre = x.mean(axis=0)
        fitted = Submodels.fit(x - centre, Outcome(event), np.arange(300) % 5)
        miss = fitted.terms(patients - centre).sum(axis=1) - (0.7 * patients[:, 0] - 1)
        covered.append(np.abs(miss) / fitted.standard_errors(patients - centre))
    assert 0.7 < np.sqrt(np.mean(np.square(covered))) < 1.25
