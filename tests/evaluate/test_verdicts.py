"""What the ranking and the differences say, through `compare`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu, norm, t
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.report.performance import paired, performance

QUICK = {"repeats": 1, "folds": 2, "jobs": 1}


def noise(cohort, count):
    values = np.random.default_rng(0).normal(size=(cohort.n_obs, count))
    return pd.DataFrame(values, cohort.obs_names).add_prefix("noise-")


def test_one_pair_is_delongs_test_with_welchs_degrees_of_freedom():
    cohort = ucb.datasets.simulate(88, 20)
    mine = cohort.obsm["planted"]["benefit"].rename("mine")
    pair = ucb.compare(cohort, "tmb", scores=mine, **QUICK).differences.iloc[0]
    code = """
        rocs <- lapply(d[c("tmb", "mine")], function(x) pROC::roc(d$responder, x, direction = "<"))
        test <- pROC::roc.test(rocs$tmb, rocs$mine, method = "delong", paired = TRUE)
        wins <- function(x) (sign(outer(x[d$responder == 1], x[d$responder == 0], "-")) + 1) / 2
        gap <- wins(d$tmb) - wins(d$mine)
        freedom <- t.test(rowMeans(gap), colMeans(gap))$parameter
        list(r = unname(c(mean(gap), test$statistic, freedom)))
    """
    d = cohort.obs[["responder", "tmb"]].join(mine).astype(float).dropna()
    gap, z, freedom = rscript(code, d=d)["r"].iloc[:, 0]
    half = t.ppf(0.975, freedom) * gap / z
    assert pair[["difference", "low", "high"]].tolist() == pytest.approx(
        [gap, gap - half, gap + half]
    )
    assert pair["p_value"] == pytest.approx(2 * t.sf(abs(z), freedom))
    assert pair["p_adjusted"] == pytest.approx(pair["p_value"])


def test_built_in_methods_cost_the_users_question_nothing_and_their_own_methods_do():
    cohort = ucb.datasets.simulate(120, 100)
    mine = cohort.obsm["planted"][["benefit"]]

    def found(methods, scores):
        result = ucb.compare(cohort, methods, scores=scores, **QUICK)
        pair = result.differences.set_index(["method_a", "method_b"]).loc["tmb", "benefit"]
        alone = result.ranking.set_index("method").loc["benefit"]
        added = result.added_value.set_index("method").loc["benefit"]
        return np.array([pair["p_adjusted"], alone["p_chance_adjusted"], added["p_adjusted"]])

    first = found("tmb", mine)
    np.testing.assert_allclose(found("tmb,pdl1,tnb,ifny,cd8t,cyt", mine), first)
    assert (found("tmb", mine.join(noise(cohort, 3))) > first).all()


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_no_verdict_disagrees_with_its_interval_or_its_p_value(endpoint):
    first, second = (ucb.datasets.simulate(150, 20, seed=seed) for seed in (0, 1))
    truth = pd.concat([each.obsm["planted"]["benefit"] for each in (first, second)])
    # From harmful to good, so that some are close to each verdict's threshold.
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8)), truth.index)
    scores = scores.add(np.outer(truth, np.linspace(-1, 2, 8))).add_prefix("s")
    options = {"scores": scores, "validate": second, "endpoint": endpoint}
    result = ucb.compare(first, "tmb,pdl1,clinical", **options, **QUICK)
    added, metric = result.added_value.dropna(subset="p_adjusted"), result.pooled["metric"]
    nulls = np.select(
        [metric.str.contains("minus"), metric.isin(["roc_auc", "c_index"])], [0, 0.5], 1
    )
    tables = (
        (result.ranking.rename(columns={"p_chance_adjusted": "p_adjusted"}), 0.5),
        (result.differences, 0),
        (added.assign(low=added["ratio_low"], high=added["ratio_high"]), 1),
        (result.pooled, nulls),
    )
    for table, null in tables:
        shown = table["verdict"].isin(["better", "worse", "adds", "adds, in reverse"])
        assert 0 < shown.sum() < len(table)
        assert shown.equals((table["low"] > null) | (table["high"] < null))
        assert shown.equals(table["p_adjusted"] < 0.05)
    pairs = result.differences
    assert ((pairs["p_value"] < 0.05) & ~pairs["distinguishable"]).any()


def test_patients_who_may_be_one_person_are_one_cluster_of_every_interval():
    cohort = ucb.datasets.simulate(120, 20)
    twice = anndata.concat([cohort, cohort], index_unique="-", uns_merge="first")
    twice.X += np.random.default_rng(0).uniform(0, 9, twice.shape)
    twice.layers.clear()
    twice.obs["possible_patient"], twice.obs["patient"] = twice.obs["patient"], twice.obs_names

    def widths(each):
        benefit = np.resize(cohort.obsm["planted"]["benefit"], each.n_obs)
        result = ucb.compare(each, "tmb", scores=pd.Series(benefit, each.obs_names), **QUICK)
        curve = ucb.decision_curves(result, "score", thresholds=0.2)
        ratios = np.log(result.added_value[["ratio_low", "ratio_high"]]).set_axis(
            ["low", "high"], axis=1
        )
        tables = result.headline, result.differences, curve, ratios
        return result, [(table["high"] - table["low"]).iloc[0] for table in tables]

    (_, once), (result, doubled) = widths(cohort), widths(twice)
    assert result.headline.set_index("method").at["score", "n"] == 240
    np.testing.assert_allclose(doubled, once, rtol=0.15)


def test_two_responders_allow_no_verdict_even_for_a_perfect_score():
    cohort = ucb.datasets.simulate(20, 20)
    cohort.obs["responder"] = np.arange(20) < 2
    scores = noise(cohort, 7).assign(perfect=-np.arange(20.0))
    result = ucb.compare(cohort, "tmb", scores=scores, **QUICK)
    best = result.ranking.iloc[0]
    assert (best["method"], best["estimate"]) == ("perfect", 1)
    expected = mannwhitneyu([19, 18], range(18), method="asymptotic", use_continuity=False)
    assert best["p_chance"] == pytest.approx(expected.pvalue)
    yours = result.ranking.query("family == 'yours'")
    assert {*yours["verdict"], *result.differences["verdict"]} == {"too few patients"}
    assert "too few patients to tell whether 'perfect' predicts" in result.summary()


def test_no_difference_comes_with_what_could_have_been_shown():
    cohort = ucb.datasets.simulate(400, 20, effect=0)
    result = ucb.compare(cohort, "tmb", scores=noise(cohort, 1), **QUICK)
    pair = result.differences.iloc[0]
    error = (pair["high"] - pair["low"]) / (2 * 1.99)
    reach = (norm.isf(0.025) + norm.ppf(0.8)) * error
    assert pair["verdict"] == "no difference shown"
    assert pair["detectable"] == pytest.approx(reach, rel=0.03)
    assert pair["n_for_05"] == pytest.approx(pair["n"] * (reach / 0.05) ** 2, rel=0.03)
    assert f"or {abs(pair['low']):.2f} better. Detecting a true lead" in result.summary()
    assert paired(result).blocks[2].rows["Patients for 0.10"].item() == f"{pair['n_for_10']:,.0f}"


def test_a_ranking_on_different_patients_shows_one_on_the_same():
    cohort = ucb.datasets.simulate(120, 20)
    result = ucb.compare(cohort, "tmb,tnb,pdl1", **QUICK)
    both = cohort.obs.dropna(subset=["tmb", "tnb", "pdl1_ic"])
    row = result.ranking.set_index("method").loc["pdl1"]
    expected = roc_auc_score(both["responder"].astype(int), both["pdl1_ic"])
    assert (row["common_n"], row["common_estimate"]) == (len(both), pytest.approx(expected))
    shown = performance(result).blocks[-2].rows.set_index("Method")
    assert (
        shown.at["PD-L1 (immune cells)", f"In the {len(both)} patients with every score"]
        == f"{expected:.2f}"
    )


def test_the_order_of_methods_changes_no_verdict_and_subgroups_share_the_error_rate():
    cohort = ucb.datasets.simulate(150, 100)
    one, other = (
        ucb.compare(cohort, methods, by="sex", **QUICK)
        for methods in ("tmb,ifny,cd8t,tnb", "tnb,cd8t,ifny,tmb")
    )
    assert sorted(one.differences["p_adjusted"]) == pytest.approx(
        sorted(other.differences["p_adjusted"]), abs=1e-3
    )
    men = ucb.compare(cohort, "tmb", subset="sex=M", **QUICK).ranking.iloc[0]
    within = ucb.compare(cohort, "tmb", by="sex", **QUICK).ranking.set_index("cohort")
    found = within.loc["simulated[sex=M]", "p_chance_adjusted"]
    assert found == pytest.approx(2 * men["p_chance_adjusted"])


def test_only_another_cohort_gets_a_calibration_intercept():
    train, test = (ucb.datasets.simulate(60, 20, seed=seed) for seed in (0, 1))
    metrics = ucb.compare(train, "clinical", validate=test, **QUICK).metrics
    assert metrics.query("metric == 'calibration_intercept'")["protocol"].tolist() == ["external"]
