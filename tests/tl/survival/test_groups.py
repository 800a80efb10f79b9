import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl.survival import conditional_survival, kaplan_meier


@pytest.fixture
def cohort():
    cohort = simulate(151, 20)
    cohort.obs = cohort.obs.drop(columns=["pfs_months", "pfs_event"])
    cohort.obs["os_months"] = np.ceil(cohort.obs["os_months"])
    return cohort


def test_tertiles_crossed_markers_and_conditional_survival_equal_r(cohort):
    expected = rscript(
        """
        library(survival)
        d$third <- cut(d$gene, quantile(d$gene, 0:3 / 3), include.lowest = TRUE)
        km <- survfit(Surv(os_months, os_event) ~ third, d, conf.type = "log-log")
        pair <- droplevels(subset(d, as.integer(third) != 2))
        both <- subset(d, !is.na(tmb))
        crossed <- survdiff(
          Surv(os_months, os_event) ~ I(gene > median(gene)) + I(tmb > median(tmb)), both)
        later <- summary(survfit(
          Surv(os_months, os_event) ~ 1, subset(d, os_months > 6), conf.type = "log-log"), 18)
        list(
          km = summary(km)$table[, c("records", "events", "0.95LCL", "0.95UCL")],
          ratio = summary(coxph(Surv(os_months, os_event) ~ third, pair))$conf.int[-2],
          p = pchisq(crossed$chisq, 3, lower.tail = FALSE), n = as.vector(crossed$n),
          later = c(later$surv, later$lower, later$upper))
        """,
        d=cohort.obs.assign(gene=cohort.to_df()["CXCL9"]),
    )
    table = kaplan_meier(cohort, "CXCL9", cut="tertiles").table
    assert table.index.tolist() == ["CXCL9 low", "CXCL9 middle", "CXCL9 high"]
    columns = ["n", "events", "median_low", "median_high"]
    np.testing.assert_allclose(table[columns], expected["km"].fillna(np.inf))
    np.testing.assert_allclose(table.iloc[2, -3:], expected["ratio"].squeeze(), rtol=1e-6)
    crossed = kaplan_meier(cohort, ["CXCL9", "tmb"])
    assert crossed.p_value == pytest.approx(expected["p"].squeeze())
    assert crossed.table["n"].tolist() == expected["n"].squeeze().tolist()
    assert crossed.table.index[1] == "CXCL9 low, tmb high"
    assert crossed.left_out == cohort.obs["tmb"].isna().sum()
    later = conditional_survival(cohort, survived=[6], further=12)
    np.testing.assert_allclose(
        later[["survival", "low", "high"]].iloc[0], expected["later"].squeeze()
    )


def test_median_survival_without_censoring_is_the_median(cohort):
    cohort.obs["os_event"] = 1.0
    cohort.obs["arm"] = ["a"] * 100 + ["b"] * 51
    found = kaplan_meier(cohort, "arm").table.loc["arm b", "median"]
    assert found == cohort.obs["os_months"].iloc[100:].median()


def test_each_marker_can_have_its_own_cut(cohort):
    found = kaplan_meier(cohort, ["tmb", "sex", "liver_mets"], cut={"tmb": 10})
    assert found.cuts == {"tmb": [10]}
    members = cohort.obs.query("tmb > 10 and sex == 'M' and liver_mets == 0")
    assert found.table.loc["tmb high, sex M, liver_mets 0", "n"] == len(members)


def test_the_best_cut_finds_a_planted_step_and_pays_for_its_search(cohort):
    marker = pd.Series(np.random.default_rng(0).permutation(151), cohort.obs_names, name="m")
    searched = kaplan_meier(cohort, marker, cut="best")
    assert searched.p_value > 2 * kaplan_meier(cohort, marker, cut=searched.cuts["m"]).p_value
    cohort.obs.loc[marker > 110, "os_months"] /= 20
    assert kaplan_meier(cohort, marker, cut="best").cuts["m"] == [pytest.approx(110, abs=4)]


def test_a_patient_counts_once(cohort):
    cohort.obs.loc["SIM0-0002"] = cohort.obs.loc["SIM0-0001"]
    with pytest.warns(UserWarning, match="SIM0-0002"):
        assert kaplan_meier(cohort, "sex").table["n"].sum() == 150


def test_a_group_without_events_has_no_hazard_ratio(cohort):
    cohort.obs.loc[cohort.obs["sex"] == "M", "os_event"] = 0.0
    row = kaplan_meier(cohort, "sex").table.loc["sex M"]
    assert np.isnan(row["hazard_ratio"])
    assert row["median"] == np.inf


def test_conditional_survival_does_not_reach_past_follow_up(cohort):
    found = conditional_survival(cohort, survived=[30, 99], further=24)
    assert found["survival"].isna().all()
    assert found["note"].str.contains("follow-up ends|nobody is still").all()


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("nothing", {}, "no gene or column"),
        ("tmb", {"cut": 1e6}, "in the group 'tmb low'"),
        ("tmb", {"cut": "thirds"}, "Unknown cut"),
        ("ecog", {"cut": "quartiles"}, "too many equal values"),
        ("tmb", {"endpoint": "dss"}, "dss_months"),
        ("tmb", {"endpoint": "response"}, "no survival endpoint"),
        ("patient", {}, "151 groups"),
        (pd.Series(range(151)), {}, "same sample IDs"),
    ],
)
def test_bad_requests_are_refused(cohort, by, options, message):
    with pytest.raises(InputError, match=message):
        kaplan_meier(cohort, by, **options)


@pytest.mark.parametrize("size", [4, 6, 8, 10, 14])
def test_a_curve_that_rests_at_one_half_has_its_median_in_the_middle(cohort, size):
    cohort = cohort[: 2 * size].copy()
    cohort.obs["os_months"], cohort.obs["os_event"] = np.tile(np.arange(size) + 1.0, 2), 1.0
    cohort.obs["arm"] = np.repeat(["a", "b"], size)
    assert kaplan_meier(cohort, "arm").table["median"].tolist() == [(size + 1) / 2] * 2


def test_only_quartiles_are_named_as_quartiles(cohort):
    assert kaplan_meier(cohort, "age", cut="quartiles").table.index[0] == "age Q1"
    assert kaplan_meier(cohort, "age", cut=[55, 60, 65]).table.index[0] == "age band 1"
