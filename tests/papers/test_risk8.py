"""The risk8 recipe, against R's survival package and planted truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import uc_bridge as ucb
from tests.papers.running import offline
from tests.rscript import rscript
from uc_bridge.papers.catalogue import papers
from uc_bridge.papers.risk8.recipe import Recipe, _test_c_index

WEIGHTS = pd.Series(
    [0.1444935, -0.3872357, -0.1038636, -0.2910349, 0.13726797, 0.09008937, 0.0918811, -0.1380731],
    ["ANXA1", "IL22", "IL9R", "KLRK1", "LRP1", "NRG3", "SEMA6D", "STAP2"],
)
ANALYSES = ["weights", "treated_survival", "infiltration", "treated_tmb", "joint_model"]
REFERENCE = """
library(survival)
y <- Surv(d$os_months, d$os_event)
hr <- function(x, rows = TRUE) exp(coef(coxph(y[rows] ~ x[rows])))
high <- d$risk > 1.54
burdened <- d$tmb > median(d$tmb, na.rm = TRUE)
list(
  weights = coef(coxph(y ~ ., genes)),
  survival = c(hr(high), survdiff(y ~ high)$pvalue),
  tmb = c(hr(burdened), hr(high, which(burdened)), hr(high, which(!burdened))),
  joint = exp(coef(coxph(y ~ d$risk + d$tmb)))
)
"""


@pytest.fixture(scope="module")
def planted():
    """A cohort with the eight genes, their values on the count scale, and the score."""
    cohort, rng = ucb.datasets.simulate(120, 200), np.random.default_rng(0)
    cohort = cohort[:, ~cohort.var_names.isin(WEIGHTS.index)].copy()
    cohort.var_names = [*WEIGHTS.index, *cohort.var_names[8:]]
    levels = np.array([14, 2, 3, 4, 13, 4, 8, 12])
    genes = pd.DataFrame(levels + rng.uniform(-1, 1, (120, 8)), cohort.obs_names, WEIGHTS.index)
    cohort.X[:, :8] = np.log2((2 ** genes.to_numpy() - 1) / 48.3 + 1)
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), scale="log2-cpm", panel=False))
    risk = genes @ WEIGHTS
    # Both fall with risk, whereas the paper has M0 macrophages rise.
    cohort.obsm["cell_fractions"] = pd.DataFrame(
        {"T_cells_CD8": 0.4 - risk / 10, "Macrophages_M0": 0.4 - risk / 10}
    )
    return cohort, genes, risk


@pytest.fixture(scope="module")
def claims(planted):
    cohorts = dict.fromkeys(("tcga", "imvigor210"), planted[0])
    return offline("risk8", cohorts, only=ANALYSES, jobs=1).claims


def rows(claims, analysis, start):
    return claims[(claims["analysis"] == analysis) & claims["claim"].str.startswith(start)]


def test_values_equal_those_of_r(planted, claims):
    cohort, genes, risk = planted
    d = cohort.obs[["os_months", "os_event", "tmb"]].assign(risk=risk).astype(float)
    expected = rscript(REFERENCE, d=d, genes=genes)
    found = {
        "weights": rows(claims, "weights", "Weight"),
        "survival": rows(claims, "treated_survival", ""),
        "tmb": rows(claims, "treated_tmb", "Hazard"),
        "joint": rows(claims, "joint_model", "Hazard"),
    }
    for name, own in found.items():
        np.testing.assert_allclose(own["as_published"], expected[name].iloc[:, 0], atol=1e-3)


def test_a_difference_in_the_other_direction_is_no_agreement(claims):
    fewer = rows(claims, "infiltration", "P-value for fewer CD8")
    assert fewer["agrees"].all()
    assert (fewer["as_published"] < 1e-5).all()
    assert rows(claims, "infiltration", "P-value for more M0")["as_published"].tolist() == [1, 1]
    absent = rows(claims, "infiltration", "P-value for fewer activated")
    assert absent["verdict"].tolist() == ["not-run"] * 2


def test_the_cut_off_is_not_used_on_another_scale(planted):
    cohort = planted[0].copy()
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), scale="log2-tpm"))
    only = ["treated_survival", "tcga_survival"]
    claims = offline("risk8", {"imvigor210": cohort}, only=only).claims
    assert claims["verdict"].tolist() == ["not-run"] * 2 + ["approximate"] * 2
    assert "split at the median" in claims["note"].iloc[-1]


def test_the_papers_protocol_screens_on_all_and_fits_on_a_part():
    cohort = ucb.datasets.simulate(160, 200, effect=2)
    del cohort.layers["counts"]
    cohort.obsm["cell_fractions"] = cohort.to_df().iloc[:, :2].set_axis(["CD8", "other"], axis=1)
    part = cohort[:120]
    found = ucb.models.discover_risk_signature(
        cohort, immune_genes=list(cohort.var_names[:40]), fit_on=list(part.obs_names)
    )
    assert (found.screen["n"] == 160).all()
    refitted = ucb.tl.cox(part, list(found.weights.index)).table["coefficient"]
    assert len(refitted)
    np.testing.assert_allclose(found.weights, refitted, atol=1e-3)
    assert found.cut_off == pytest.approx(found.score(part).median())
    with pytest.raises(ucb.InputError, match="nobody"):
        ucb.models.discover_risk_signature(cohort, fit_on=["nobody"])


def test_c_index_keeps_the_direction_of_the_score():
    # Patient 1 precedes three others and patient 3 precedes one; the scores order one pair rightly.
    time, event = [1, 2, 3, 4], [1, 0, 1, 1]
    assert ucb.tl.c_index(time, event, [1, 0, 2, 3]) == 0.25
    assert ucb.tl.c_index(time, event, [0, 0, 0, 0]) == 0.5
    with pytest.raises(ucb.InputError, match="outlive"):
        ucb.tl.c_index(time, [0, 0, 0, 0], time)


def test_a_significant_hazard_in_the_other_direction_is_no_agreement(planted):
    cohort, _, risk = planted
    turned = cohort.copy()
    noise = np.random.default_rng(1).exponential(size=cohort.n_obs)
    turned.obs["os_months"], turned.obs["os_event"] = noise * np.exp(4 * (risk - 1)), 1.0
    only = ["weights", "treated_survival", "joint_model"]
    found = offline("risk8", dict.fromkeys(("tcga", "imvigor210"), turned), only=only).claims
    tests = [("treated_survival", "Log-rank"), ("joint_model", "P-value of the score")]
    for analysis, start in [*tests, ("weights", "P-value of KLRK1")]:
        (row,) = rows(found, analysis, start).itertuples()
        assert row.as_published == 1
        assert "runs against the claim" in row.note
    # The paper's p for LRP1 is 0.128, so a clear effect either way must not be counted as 1.
    assert rows(found, "weights", "P-value of LRP1")["as_published"].item() < 0.05


@pytest.mark.parametrize(("with_survival", "verdict"), [(403, "approximate"), (406, "reproduced")])
def test_patients_without_survival_make_it_a_part_of_the_cohort(with_survival, verdict):
    cohort = ucb.datasets.simulate(408, 20)
    cohort.obs["public_cohort"] = "tcga-blca"
    cohort.obs["os_months"] = np.where(np.arange(408) < with_survival, 10.0, np.nan)
    cohort.obs["os_event"] = np.where(np.arange(408) < with_survival, 1.0, np.nan)
    claims = offline("risk8", {"tcga": cohort}, only=["patients"]).claims
    assert claims["verdict"].iloc[0] == verdict


def test_a_claim_without_expression_takes_every_patient_of_the_clinical_table(planted, claims):
    everyone = planted[0]
    cohorts = {"imvigor210": everyone[:60].copy(), "clinical": everyone[:, :1].copy()}
    found = offline("risk8", cohorts, only=["patients", "treated_tmb"]).claims
    assert rows(found, "patients", "Samples")["as_published"].item() == 120
    whole, part = (
        rows(c, "treated_tmb", "Hazard")["as_published"].tolist() for c in (claims, found)
    )
    assert part[0] == pytest.approx(whole[0])
    assert part[1] != pytest.approx(whole[1])


def test_an_empty_signature_has_no_c_index(planted):
    cohort = planted[0].copy()
    del cohort.layers["counts"]
    found = ucb.models.discover_risk_signature(
        cohort, immune_genes=list(cohort.var_names), screen_p=1e-30
    )
    assert np.isnan(_test_c_index(cohort, found, cohort.obs_names[:90])[0])


@pytest.fixture(scope="module")
def recipe():
    cohort = ucb.datasets.simulate(200, 200, effect=2)
    del cohort.layers["counts"]
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), scale="log2-cpm", panel=False))
    rare = np.random.default_rng(0).random((200, 100)) < np.linspace(0, 0.15, 100)
    cohort.X[:, 100:] *= rare
    return Recipe(papers()["risk8"], {"tcga": cohort}, quick=True, seed=0, jobs=1)


def test_without_the_leak_the_same_test_set_is_cut_by_a_signature_that_never_saw_it(recipe):
    cohort = recipe.cohort("tcga")
    assert recipe.search_cohort.n_vars < 190
    found = ucb.models.discover_risk_signature(cohort[recipe.training].copy(), jobs=1)
    test = cohort[cohort.obs_names.drop(recipe.training)]
    d = test.obs[["os_months", "os_event"]].assign(high=found.score(test) > found.cut_off)
    expected = CoxPHFitter().fit(d.astype(float), "os_months", "os_event").hazard_ratios_.item()
    assert recipe.in_test_set(test.obs_names)[0] == pytest.approx(expected, rel=1e-3)


def test_our_rebuild_is_no_leak_free_value_of_the_published_weights(planted):
    only = ["tcga_survival", "tcga_tmb"]
    claims = offline("risk8", {"tcga": planted[0]}, only=only).claims
    of_the_score = claims[claims["id"].isin(["risk_hr", "high_hr", "low_hr"])]
    assert of_the_score["leak_free"].isna().tolist() == [True] * 3
    assert of_the_score["note"].str.contains("own held-out hazard ratio is 2.56").all()
