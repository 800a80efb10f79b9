"""`tl.logistic`, and the interactions that it shares with `tl.cox`."""

import numpy as np
import pytest

from tests.rscript import rscript
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl import cox, cox_screen, differential, kaplan_meier, logistic

WALD = ["coefficient", "se", "p_value"]


@pytest.fixture(scope="module")
def trial():
    """Three arms. The score predicts both outcomes in arm c alone."""
    cohort, rng = simulate(240, 20), np.random.default_rng(0)
    cohort.obs = cohort.obs.drop(columns=["pfs_months", "pfs_event"])
    obs = cohort.obs
    obs["arm"], obs["score"] = list("abc") * 80, rng.normal(size=240)
    benefit = 1.5 * obs["score"] * (obs["arm"] == "c")
    obs["responder"] = 1.0 * (rng.logistic(size=240) < benefit - 0.5)
    obs["os_months"] = np.ceil(10 * rng.exponential(np.exp(benefit)))
    obs["rare"] = 1.0 * ((obs["responder"] == 1) & (np.arange(240) < 30))
    return cohort


@pytest.fixture(scope="module")
def plain(trial):
    return rscript(
        """
        library(survival); library(brglm2)
        exact <- list(epsilon = 1e-14)
        fit <- glm(responder ~ tmb + gene + factor(ecog), binomial, d, control = exact)
        firth <- glm(responder ~ score + rare, binomial, d, method = "brglmFit", epsilon = 1e-12)
        list(
          fit = coef(summary(fit))[, -3], limits = exp(confint.default(fit))[-1, ],
          whole = c(AIC(fit), nobs(fit),
            pchisq(fit$null.deviance - fit$deviance, 4, lower = FALSE)),
          firth = coef(summary(firth))[-1, -3],
          logistic = coef(summary(
            glm(responder ~ age + arm / score, binomial, d, control = exact)))[5:7, -3],
          cox = coef(summary(
            coxph(Surv(os_months, os_event) ~ age + arm / score, d)))[4:6, c(1, 3, 5)],
          logistic_test = drop1(
            glm(responder ~ age + arm * score, binomial, d), test = "LRT")[3, c(4, 1, 5)],
          cox_test = drop1(
            coxph(Surv(os_months, os_event) ~ age + arm * score, d), test = "Chisq")[3, c(3, 1, 4)])
        """,
        d=trial.obs.assign(gene=trial.to_df()["CXCL9"]),
    )


def test_odds_ratios_equal_glm(trial, plain):
    model = logistic(trial, ["tmb", "CXCL9", "ecog"], reference={"ecog": 0})
    assert model.table.index.tolist() == ["tmb", "CXCL9", "ecog (1 vs 0)", "ecog (2 vs 0)"]
    np.testing.assert_allclose(
        [model.intercept[WALD], *model.table[WALD].values], plain["fit"], 1e-5
    )
    np.testing.assert_allclose(model.table[["low", "high"]], plain["limits"], rtol=1e-5)
    np.testing.assert_allclose([model.aic, model.n, model.p_value], plain["whole"].squeeze())
    assert not model.firth
    assert model.effects.empty
    assert model.interactions.empty


def test_separation_gets_firths_correction(trial, plain):
    with pytest.warns(UserWarning, match="Firth's correction"):
        model = logistic(trial, "score + rare")
    assert model.firth
    np.testing.assert_allclose(model.table[WALD], plain["firth"], rtol=1e-5)


@pytest.mark.parametrize("terms", ["age + score * arm", "arm * score + age"])
@pytest.mark.parametrize("fitter", [logistic, cox])
def test_the_interactions_test_and_each_arms_effect_equal_r(trial, plain, fitter, terms):
    model = fitter(trial, terms)
    assert model.effects.index.tolist() == [f"score in arm {arm}" for arm in "abc"]
    np.testing.assert_allclose(model.effects[WALD], plain[fitter.__name__], rtol=1e-5)
    np.testing.assert_allclose(model.interactions, plain[f"{fitter.__name__}_test"], rtol=1e-5)
    assert model.interactions["p_value"].item() < 0.001 < model.effects["p_value"].iloc[:2].min()


def test_an_effect_in_each_group_is_that_of_the_group_alone(trial):
    effects = logistic(trial, "arm * liver_mets", reference={"arm": "b"}).effects
    alone = logistic(trial[trial.obs["liver_mets"] == 1], "arm", reference={"arm": "b"}).table
    found = effects.loc[[f"{term} in liver_mets 1" for term in alone.index]]
    np.testing.assert_allclose(found, alone, rtol=1e-6)
    assert len(effects) == 4 + 3


def test_an_effect_that_depends_on_two_things_has_no_rows(trial):
    assert not cox(trial, "score * arm + score * sex").effects.index.str.startswith("score").any()


def test_a_model_needs_both_outcomes(trial):
    with pytest.raises(InputError, match="both responders and non-responders"):
        logistic(trial[trial.obs["responder"] == 1], "score")


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize(
    "run",
    [
        lambda cohort: cox(cohort, "CXCL9"),
        lambda cohort: logistic(cohort, "CXCL9"),
        lambda cohort: kaplan_meier(cohort, "CXCL9"),
        lambda cohort: differential(cohort, "sex"),
        cox_screen,
    ],
)
def test_a_repeated_gene_is_named(trial, run):
    twice = trial.copy()
    twice.var_names = [*trial.var_names[:-1], "CXCL9"]
    with pytest.raises(InputError, match="repeats the gene names 'CXCL9'"):
        run(twice)
