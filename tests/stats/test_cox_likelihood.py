import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.stats.survival import fit_each, fit_joint


@pytest.fixture(scope="module")
def awkward():
    """Heavy ties, a time of 0, and columns that make Newton's method overshoot."""
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(90, 5)), columns=["plain", "far", "tiny", "rare", "gaps"])
    time = pd.Series(np.floor(4 * rng.exponential(np.exp(-2 * x["plain"]))))
    event = (rng.random(90) < 0.7).astype(float)
    x["far"] += 1e4
    x["tiny"] *= 1e-6
    x["rare"] = 0.0
    x.loc[time[event == 1].sort_values().index[[0, 25]], "rare"] = [9.0, 1.0]
    x.loc[::7, "gaps"] = np.nan
    expected = rscript(
        """
        y <- survival::Surv(d$time, d$event)
        each <- t(sapply(x, function(g) coef(summary(survival::coxph(y ~ g)))[c(1, 3)]))
        joint <- survival::coxph(y ~ ., x[1:4])
        list(each = each, joint = coef(joint), loglik = joint$loglik)
        """,
        x=x,
        d=pd.DataFrame({"time": time, "event": event}),
    )
    return x.to_numpy(), time.to_numpy(), event, expected


def test_single_fits_equal_coxph(awkward):
    x, time, event, expected = awkward
    np.testing.assert_allclose(np.transpose(fit_each(x, time, event)), expected["each"], rtol=1e-5)


def test_the_joint_fit_and_the_empty_one_equal_coxph(awkward):
    x, time, event, expected = awkward
    empty, fit = (fit_joint(x[:, :width], time, event) for width in (0, 4))
    np.testing.assert_allclose(fit.coefficients, expected["joint"].squeeze(), rtol=1e-5)
    np.testing.assert_allclose(
        [empty.log_likelihood, fit.log_likelihood], expected["loglik"].squeeze()
    )
    assert fit.finite


def test_a_likelihood_without_a_maximum_gives_no_number(awkward):
    _, time, event, _ = awkward
    x = np.column_stack([np.ones(90), 1 - event, -time, np.full(90, np.nan)])
    assert np.isnan(fit_each(x, time, event)).all()
    assert not any(fit_joint(x[:, [column]], time, event).finite for column in range(3))
