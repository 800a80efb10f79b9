import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.stats.logistic import fit_logistic, likelihood_ratio

SETS = 60


@pytest.fixture(scope="module")
def cases():
    """Small cohorts with a rare marker, so that many are separated."""
    rng, sets = np.random.default_rng(0), []
    while len(sets) < SETS:
        n = rng.integers(12, 50)
        a, b = rng.normal(size=n), 1.0 * (rng.random(n) < 0.2)
        y = 1.0 * (rng.logistic(size=n) < rng.choice([0, 1, 4]) * a + b - 1)
        if b.std() and y.std():
            sets.append(pd.DataFrame({"set": len(sets), "a": 100 + 20 * a, "b": b, "y": y}))
    expected = rscript(
        """
        library(brglm2)
        each <- function(f) t(sapply(split(d, d$set), f))
        table <- function(fit) c(coef(summary(fit))[c(2, 3, 1), 1:2])
        plain <- function(formula, s) suppressWarnings(
          glm(formula, binomial, s, control = list(epsilon = 1e-14, maxit = 100)))
        firth <- function(s) glm(y ~ a + b, binomial, s, method = "brglmFit", type = "AS_mean",
          epsilon = 1e-10, maxit = 2000, slowit = 0.5, start = c(0, 0, 0))
        penalised <- function(beta, s) {
          x <- cbind(1, scale(s$a), s$b)
          p <- plogis(drop(x %*% beta))
          sum(dbinom(s$y, 1, p, log = TRUE)) + log(det(crossprod(x * sqrt(p * (1 - p))))) / 2
        }
        top <- function(f, k) optim(
          numeric(k), f, control = list(fnscale = -1, reltol = 1e-14, maxit = 5000))$value
        list(
          plain = each(function(s) table(plain(y ~ a + b, s))),
          firth = each(function(s) table(firth(s))),
          ratio = each(function(s) c(
            deviance(plain(y ~ b, s)) - deviance(plain(y ~ a + b, s)),
            2 * (top(function(v) penalised(v, s), 3) -
                 top(function(v) penalised(c(v[1], 0, v[2]), s), 2)))))
        """,
        d=pd.concat(sets, ignore_index=True),
    )
    return [(s[["a", "b"]].to_numpy(), s["y"].to_numpy()) for s in sets], expected


def test_equals_glm_and_under_separation_brglm2(cases):
    sets, expected = cases
    unbounded = expected["plain"].iloc[:, 3:].max(axis=1).to_numpy() > 1e4
    assert 10 < unbounded.sum() < SETS - 10
    for at, (x, y) in enumerate(sets):
        fit, forced = fit_logistic(x, y), fit_logistic(x, y, firth=True)
        assert fit.separated == fit.firth == unbounded[at]
        for found, kind in ((fit, "firth" if fit.firth else "plain"), (forced, "firth")):
            table = np.r_[found.coefficients, found.errors]
            np.testing.assert_allclose(table, expected[kind].iloc[at], rtol=1e-5, atol=1e-7)


def test_likelihood_ratios_equal_r(cases):
    sets, expected = cases
    found = [[likelihood_ratio(x, y, [0], firth=f)[0] for f in (False, True)] for x, y in sets]
    np.testing.assert_allclose(found, expected["ratio"], atol=1e-5)


@pytest.mark.parametrize("hypermutated", [[400], [90, 400, 3000]])
def test_firths_fit_and_profile_reach_the_highest_maximum(hypermutated):
    tmb = np.r_[np.arange(1.0, 21), hypermutated]
    x, y = np.c_[tmb, np.arange(len(tmb)) % 2], 1.0 * (tmb > 14)
    expected = rscript(
        """
        penalised <- function(beta) {
          x <- cbind(d$tmb, d$arm, 1)
          eta <- drop(x %*% beta)
          w <- plogis(eta) * plogis(-eta)
          sum(plogis((2 * d$y - 1) * eta, log.p = TRUE)) + log(det(crossprod(x * sqrt(w)))) / 2
        }
        top <- function(f, start) {
          control <- list(fnscale = -1, reltol = 1e-15, maxit = 9000)
          peaks <- lapply(c(0, 0.01, 0.1, 1), function(s) optim(start(s), f, control = control))
          peaks[[which.max(sapply(peaks, `[[`, "value"))]]
        }
        whole <- top(penalised, function(s) c(s, 0, -14 * s))
        held <- top(function(v) penalised(c(v[1], 0.5, v[2])), function(s) c(s, -14 * s))
        list(found = c(whole$par[1], 2 * (whole$value - held$value)))
        """,
        d=pd.DataFrame({"tmb": tmb, "arm": x[:, 1], "y": y}),
    )["found"].iloc[:, 0]
    profile = likelihood_ratio(x, y, [1], firth=True, value=0.5)[0]
    assert expected.iloc[0] > 0.5
    np.testing.assert_allclose([fit_logistic(x, y).coefficients[0], profile], expected, atol=1e-4)


def test_the_empty_model_is_the_log_odds():
    fit = fit_logistic(np.empty((10, 0)), np.repeat([1.0, 0.0], [2, 8]))
    np.testing.assert_allclose(fit.coefficients, [np.log(2 / 8)])
