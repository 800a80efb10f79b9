import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl.survival import cox, stepwise_cox

GENES = ["CD8A", "GZMA", "GZMB", "IFNG", "CXCL9", "HLA-DRA"]


def make():
    cohort = simulate(200, 20)
    cohort.obs = cohort.obs.drop(columns=["pfs_months", "pfs_event"])
    cohort.obs["os_months"] = np.ceil(cohort.obs["os_months"])
    return cohort


@pytest.fixture
def cohort():
    return make()


@pytest.fixture(scope="module")
def expected():
    cohort = make()
    return rscript(
        """
        library(survival)
        fit <- coxph(
          Surv(os_months, os_event) ~ `HLA-DRA` * sex + tmb + relevel(factor(pdl1_ic), "2"), d)
        layered <- coxph(Surv(os_months, os_event) ~ CXCL9 + strata(sex), d)
        within <- coxph(Surv(os_months, os_event) ~ CXCL9:sex + strata(sex), d)
        d <<- subset(d, !is.na(tmb))
        chosen <- step(coxph(Surv(os_months, os_event) ~
          CD8A + GZMA + GZMB + IFNG + CXCL9 + `HLA-DRA` + tmb * age + sex, d), trace = 0)
        list(
          fit = coef(summary(fit))[, c(1, 3, 5)], layered = coef(layered), chosen = coef(chosen),
          whole = c(AIC(fit), fit$concordance[["concordance"]], summary(fit)$logtest[[3]], fit$n),
          within = coef(within), aic = chosen$anova$AIC)
        """,
        d=cohort.obs.join(cohort.to_df()[GENES]),
    )


def test_covariates_and_interactions_equal_coxph(cohort, expected):
    model = cox(cohort, "HLA-DRA * sex + tmb + pdl1_ic", reference={"pdl1_ic": 2})
    assert model.table.index.tolist()[3:] == [
        "pdl1_ic (0 vs 2)",
        "pdl1_ic (1 vs 2)",
        "HLA-DRA \u00d7 sex (M vs F)",
    ]
    np.testing.assert_allclose(model.table[["coefficient", "se", "p_value"]], expected["fit"], 1e-5)
    whole = [model.aic, model.c_index, model.p_value, model.n]
    np.testing.assert_allclose(whole, expected["whole"].squeeze(), rtol=1e-6)


def test_strata_equal_coxph(cohort, expected):
    found = cox(cohort, "CXCL9", strata="sex").table["coefficient"].item()
    assert found == pytest.approx(expected["layered"].squeeze())
    effects = cox(cohort, "CXCL9 * sex", strata="sex").effects["coefficient"]
    np.testing.assert_allclose(effects, expected["within"].squeeze(), rtol=1e-5)


def test_stepwise_takes_the_steps_of_r(cohort, expected):
    model = stepwise_cox(cohort, [*GENES, "sex", ("tmb", "age")])
    np.testing.assert_allclose(model.steps["aic"], expected["aic"].squeeze())
    np.testing.assert_allclose(
        sorted(model.table["coefficient"]), sorted(expected["chosen"].iloc[:, 0]), rtol=1e-5
    )
    assert model.aic == pytest.approx(model.steps["aic"].iloc[-1])


def test_stepwise_can_end_empty_unless_a_term_is_kept(cohort):
    empty = stepwise_cox(cohort, "age")
    assert empty.table.empty
    assert (empty.scores == 0).all()
    assert stepwise_cox(cohort, "age", keep="age").table.index.tolist() == ["age"]


@pytest.mark.parametrize("strata", [None, "sex"])
def test_the_hazards_check_flags_only_the_effect_that_changes_with_time(cohort, strata):
    rng = np.random.default_rng(0)
    crossing, steady = np.arange(200) % 2, rng.normal(size=200)
    cohort.obs["os_months"] = np.where(
        crossing, rng.exponential(size=200) ** 2, rng.exponential(size=200) ** 0.5
    )
    cohort.obs["os_event"] = 1.0
    cohort.obs["time"], cohort.obs["steady"] = crossing, steady
    p = cox(cohort, "time + steady", strata=strata).table["ph_p_value"]
    assert p["time"] < 1e-6
    assert p["steady"] > 0.05


def test_a_series_is_matched_by_sample(cohort):
    reversed_gene = cohort.to_df()["CXCL9"][::-1]
    pd.testing.assert_frame_equal(cox(cohort, [reversed_gene]).table, cox(cohort, "CXCL9").table)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("age + years", "'years' follows from the other terms"),
        ("age + survivor", "no finite estimate for .*survivor"),
        ("one", "the same in all"),
        ("patient", "cannot determine 199 coefficients"),
    ],
)
def test_a_model_that_has_no_estimate_says_why(cohort, terms, message):
    obs = cohort.obs
    cohort.obs = obs.assign(years=obs["age"] + 1, survivor=obs["os_event"] == 0, one=1)
    with pytest.raises(InputError, match=message):
        cox(cohort, terms)


def test_the_hazards_check_equals_cox_zph_on_correlated_terms_with_ties(cohort):
    obs = cohort.obs
    noise = np.random.default_rng(0).normal(0, 3, cohort.n_obs)
    obs["drifting"] = obs["age"] + noise + 3 * np.log(obs["os_months"])
    expected = rscript(
        """
        library(survival)
        p <- function(formula) cox.zph(coxph(formula, d, model = TRUE))$table[1:3, "p"]
        list(
          plain = p(Surv(os_months, os_event) ~ age + drifting + ecog),
          layered = p(Surv(os_months, os_event) ~ age + drifting + ecog + strata(sex)))
        """,
        d=obs,
    )
    for name, strata in (("plain", None), ("layered", "sex")):
        found = cox(cohort, "age + drifting + ecog", strata=strata).table["ph_p_value"]
        np.testing.assert_allclose(found, expected[name].squeeze(), rtol=1e-5)
