import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import false_discovery_control

from tests.rscript import rscript
from uc_bridge.cohort import MERGED_BY, Info, set_info
from uc_bridge.tl.associations import associations


def made(n=80):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"score": rng.lognormal(size=n), "mutated": rng.random(n) < 0.3})
    obs["responder"] = rng.random(n) < 0.2 + 0.4 * obs["score"].rank(pct=True)
    obs["os_months"], obs["os_event"] = rng.exponential(9, n), rng.binomial(1, 0.7, n)
    cohort = AnnData(np.zeros((n, 0)), obs=obs.rename(index=str))
    set_info(cohort, Info("made", "log2", "log2"))
    return cohort


def related(cohort, *names):
    features = pd.concat({"part": cohort.obs[list(names)]}, axis=1)
    table = associations(cohort, features, ["response", "os"], np.ones(cohort.n_obs, bool))
    return table.set_index(["endpoint", "feature"])


def test_ratios_are_rs_and_all_tests_are_one_family():
    cohort = made()
    found = related(cohort, "score", "mutated")
    expected = rscript(
        """x <- rank(d$score) / sqrt((nrow(d)^2 - 1) / 12)
        cox <- survival::coxph(survival::Surv(os_months, os_event) ~ mutated, d)
        list(ratios = exp(c(coef(glm(responder ~ x, binomial, d))[[2]], coef(cox)[[1]])))""",
        d=cohort.obs.astype(float),
    )["ratios"].iloc[:, 0]
    ratios = found.loc[[("response", "score"), ("os", "mutated")], "ratio"]
    np.testing.assert_allclose(ratios, expected, rtol=1e-5)
    assert len(found) == 4
    np.testing.assert_allclose(found["p_adjusted"], false_discovery_control(found["p_value"]))


def test_a_difference_between_merged_cohorts_is_no_link():
    cohort = made(200)
    is_second = np.arange(200) >= 100
    cohort.obs["responder"] = np.arange(200) % 10 < np.where(is_second, 8, 2)
    cohort.obs["score"] += 100 * is_second
    assert related(cohort, "score").loc[("response", "score"), "p_value"] < 1e-6
    cohort.obs["cohort"] = np.where(is_second, "second", "first")
    set_info(cohort, Info("merged", "log2", "log2", sources={MERGED_BY: "quantile"}))
    assert related(cohort, "score").loc[("response", "score"), "p_value"] > 0.05


@pytest.mark.parametrize(("carriers", "tests"), [(4, 0), (5, 2)])
def test_a_rare_feature_is_not_tested(carriers, tests):
    cohort = made()
    cohort.obs["rare"] = np.arange(80) < carriers
    assert len(related(cohort, "rare")) == tests
