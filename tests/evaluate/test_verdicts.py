"""What the ranking and the differences say, through `compare`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu, norm
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.report.sections.performance import performance
from uc_bridge.report.sections.significance import paired

QUICK = {"repeats": 1, "folds": 2, "jobs": 1}


def noise(cohort, count):
    values = np.random.default_rng(0).normal(size=(cohort.n_obs, count))
    return pd.DataFrame(values, cohort.obs_names).add_prefix("noise-")


def test_two_responders_allow_no_verdict_even_for_a_perfect_score():
    cohort = ucb.datasets.simulate(20, 20)
    cohort.obs["responder"] = np.arange(20) < 2
    scores = noise(cohort, 7).assign(perfect=-np.arange(20.0))
    result = ucb.compare(cohort, "tmb", scores=scores, **QUICK)
    best = result.ranking.iloc[0]
    assert (best["method"], best["estimate"]) == ("perfect", 1)
    expected = mannwhitneyu([19, 18], range(18), method="asymptotic", use_continuity=False)
    assert best["p_chance"] == pytest.approx(expected.pvalue)
    assert {*result.ranking["verdict"], *result.differences["verdict"]} == {"too few patients"}
    assert "perfect has too few patients for a verdict against chance or TMB" in result.summary()


def test_no_difference_comes_with_what_could_have_been_shown():
    cohort = ucb.datasets.simulate(400, 20, effect=0)
    result = ucb.compare(cohort, "tmb", scores=noise(cohort, 1), **QUICK)
    pair = result.differences.iloc[0]
    error = (pair["high"] - pair["low"]) / (2 * 1.99)
    reach = (norm.isf(0.025) + norm.ppf(0.8)) * error
    assert pair["verdict"] == "no difference shown"
    assert pair["detectable"] == pytest.approx(reach, rel=0.03)
    assert pair["n_for_05"] == pytest.approx(pair["n"] * (reach / 0.05) ** 2, rel=0.03)
    assert f"would take a gain of {pair['detectable']:.2f}" in result.summary()
    assert paired(result).blocks[2].rows["Patients for 0.10"].item() == f"{pair['n_for_10']:,.0f}"


def test_a_ranking_on_different_patients_shows_one_on_the_same():
    cohort = ucb.datasets.simulate(120, 20)
    result = ucb.compare(cohort, "tmb,tnb,pdl1", **QUICK)
    both = cohort.obs.dropna(subset=["tmb", "tnb", "pdl1_ic"])
    row = result.ranking.set_index("method").loc["pdl1"]
    expected = roc_auc_score(both["responder"].astype(int), both["pdl1_ic"])
    assert (row["common_n"], row["common_estimate"]) == (len(both), pytest.approx(expected))
    shown = performance(result).blocks[-1].rows.set_index("Method")
    assert shown.at["pdl1", f"On the {len(both)} that all can score"] == f"{expected:.2f}"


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
