"""Samples that may be one patient's stay in every count, and are one cluster of every interval."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from statsmodels.api import GLM, add_constant, families

import uc_bridge as ucb
from tests.rscript import rscript

N, COPIES = 60, 30


@pytest.fixture(scope="module")
def single():
    cohort = ucb.datasets.simulate(N, 60)
    rng, obs = np.random.default_rng(1), cohort.obs
    obs["os_months"] = np.ceil(obs["os_months"])
    obs["score"], obs["arm"] = rng.normal(size=N), rng.choice(list("abc"), N)
    obs["responder"] = pd.array(rng.random(N) < 0.45, dtype="boolean")
    cohort.obs = obs[["os_months", "os_event", "responder", "score", "arm", "sex"]].copy()
    return cohort


@pytest.fixture(scope="module")
def copied(single):
    rows = np.r_[np.arange(N), np.arange(COPIES)]
    with pytest.warns(UserWarning, match="not unique"):
        cohort = single[rows].copy()
    cohort.obs_names = [*single.obs_names, *(f"{name}b" for name in single.obs_names[:COPIES])]
    cohort.obs["possible_patient"] = [f"g{row}" for row in rows]
    cohort.obs["score"] += np.r_[np.zeros(N), np.random.default_rng(2).normal(0, 0.3, COPIES)]
    return cohort


@pytest.fixture(scope="module")
def plain(copied):
    return rscript(
        """
        library(survival)
        d$y <- Surv(d$os_months, d$os_event)
        joint <- coxph(y ~ score * arm + strata(sex), d, cluster = possible_patient)
        wald <- function(at) drop(coef(joint)[at] %*% solve(vcov(joint)[at, at], coef(joint)[at]))
        curves <- survfit(y ~ arm, d, cluster = possible_patient, conf.type = "log-log")
        year <- summary(curves, times = 6)
        pair <- coxph(y ~ arm, subset(d, arm != "c"), cluster = possible_patient)
        arms <- coxph(y ~ arm, d, cluster = possible_patient)
        list(
          joint = cbind(coef(joint), sqrt(diag(vcov(joint)))), wald = c(wald(4:5), wald(1:5)),
          gene = sqrt(vcov(coxph(y ~ gene, d, cluster = possible_patient))),
          log_rank = summary(arms)$robscore["pvalue"], pair = exp(confint(pair)),
          year = cbind(year$surv, year$lower, year$upper)
        )
        """,
        d=copied.obs.astype({"os_event": float}).assign(gene=copied.to_df()["CXCL9"].astype(float)),
    )


def test_cox_models_equal_coxph_with_cluster(copied, plain):
    model = ucb.tl.cox(copied, "score * arm", strata="sex")
    assert model.n == N + COPIES
    assert f"{N} clusters" in repr(model)
    np.testing.assert_allclose(model.table[["coefficient", "se"]], plain["joint"], rtol=1e-6)
    assert model.interactions["statistic"].item() == pytest.approx(plain["wald"].iloc[0, 0])
    screen = ucb.tl.cox_screen(copied)
    assert screen.loc["CXCL9", "se"] == pytest.approx(plain["gene"].iloc[0, 0])
    assert "cluster-robust" in screen.attrs["note"]


def test_survival_groups_equal_survfit_with_cluster(copied, plain):
    groups = ucb.tl.kaplan_meier(copied, "arm")
    assert groups.table["n"].sum() == N + COPIES
    assert groups.p_value == pytest.approx(plain["log_rank"].iloc[0, 0])
    np.testing.assert_allclose(groups.table.iloc[[1]][["low", "high"]], plain["pair"], rtol=1e-6)
    year = ucb.tl.conditional_survival(copied, "arm", survived=[0], further=6)
    np.testing.assert_allclose(year[["survival", "low", "high"]], plain["year"], rtol=1e-6)
    title = ucb.pl.kaplan_meier(**groups.samples).get_legend().get_title().get_text()
    assert title == f"cluster-robust log-rank p = {groups.p_value:.2g}"


def test_odds_ratios_have_sandwich_errors(copied):
    obs = copied.obs
    expected = GLM(obs["responder"].astype(float), add_constant(obs["score"]), families.Binomial())
    options = {"groups": pd.factorize(obs["possible_patient"])[0], "use_correction": False}
    error = expected.fit(cov_type="cluster", cov_kwds=options).bse["score"]
    found = ucb.tl.logistic(copied, "score").table.loc["score", "se"]
    assert found == pytest.approx(error * np.sqrt(N / (N - 1)), rel=1e-5)


def test_copies_do_not_narrow_firths_interval(copied):
    pairs = copied[copied.obs["possible_patient"].duplicated(keep=False)].copy()
    clustered = ucb.tl.logistic(pairs, "CXCL9", firth=True).table["se"]
    del pairs.obs["possible_patient"]
    naive = ucb.tl.logistic(pairs, "CXCL9", firth=True).table["se"]
    np.testing.assert_allclose(clustered, naive * np.sqrt(2))


@pytest.mark.parametrize(
    "run",
    [
        lambda cohort: ucb.tl.differential(cohort, "responder", method="welch"),
        lambda cohort: ucb.tl.describe(cohort, "responder", variables=["score", "arm", "os"]),
        lambda cohort: ucb.tl.compare_fractions(cohort, "cells"),
        lambda cohort: ucb.tl.subtype_response(cohort, groupby="sex"),
    ],
)
def test_other_tests_take_one_patient_of_each_cluster_and_say_so(single, copied, run):
    for cohort in (single, copied):
        cohort.obsm["cells"] = cohort.to_df().iloc[:, :3]
    with pytest.warns(UserWarning, match="may repeat another patient"):
        found = run(copied)
    assert "may repeat another patient" in found.attrs["note"]
    np.testing.assert_allclose(found["p_value"], run(single)["p_value"])


def test_counts_keep_every_patient_and_deleting_the_suspicion_restores_the_test(copied):
    with pytest.warns(UserWarning, match="delete obs"):
        clustered = ucb.tl.subtype_response(copied, groupby="sex")
    cleared = copied.copy()
    del cleared.obs["possible_patient"]
    naive = ucb.tl.subtype_response(cleared, groupby="sex")
    assert clustered["n"].tolist() == naive["n"].tolist()
    assert (clustered["low"] < naive["low"]).all()
    counts = pd.crosstab(copied.obs["sex"], copied.obs["responder"])
    assert naive["p_value"].iloc[0] == pytest.approx(fisher_exact(counts).pvalue)


def test_suspected_pairs_can_be_compared_within_each_pair(copied):
    pairs = copied[copied.obs["possible_patient"].duplicated(keep=False)].copy()
    pairs.obs["biopsy"] = np.where(pairs.obs_names.str.endswith("b"), "second", "first")
    pairs.X = pairs.X + np.random.default_rng(0).normal(0, 0.1, pairs.shape)
    with (
        pytest.warns(UserWarning, match="may repeat"),
        pytest.raises(ucb.InputError, match="within those"),
    ):
        ucb.tl.differential(pairs, "biopsy")
    found = ucb.tl.differential(pairs, "biopsy", covariates=["possible_patient"])
    declared = pairs.copy()
    declared.obs["patient"] = declared.obs.pop("possible_patient")
    expected = ucb.tl.differential(declared, "biopsy", covariates=["patient"])
    pd.testing.assert_frame_equal(*(t.drop(columns="derived_from") for t in (found, expected)))
