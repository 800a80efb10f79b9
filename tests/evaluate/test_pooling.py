from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.cohort import info, set_info

QUICK = {"repeats": 1, "folds": 2, "jobs": 1}
TRAIN = ucb.datasets.simulate(80, 100)


def other(seed, effect=1.0):
    return ucb.datasets.simulate(150, 100, effect=effect, seed=seed)


@pytest.fixture(scope="module")
def result():
    cohorts = [other(1, 0), other(2), other(3, 3)]
    return ucb.compare(TRAIN, "tmb,ridge,ifny", validate=cohorts, **QUICK)


def test_it_matches_metafor(result):
    code = """
        one <- function(rows) {
          fit <- metafor::rma(effect, variance, data = rows, method = "PM", test = "adhoc",
                              control = list(tol = 1e-12))
          back <- if (grepl("minus", rows$metric[1])) function(x) pmin(pmax(x, -1), 1) else plogis
          c(back(c(fit$b, fit$ci.lb, fit$ci.ub)), fit$tau2)
        }
        list(pooled = t(sapply(split(parts, paste(parts$method, parts$metric)), one)))
    """
    expected = rscript(code, parts=result.pooled_from)["pooled"]
    found = result.pooled.set_index(result.pooled["method"] + " " + result.pooled["metric"])
    assert len(found) == len(expected) == 5
    assert found["tau2"].max() > 0.05
    columns = ["estimate", "low", "high", "tau2"]
    np.testing.assert_allclose(found.loc[expected.index, columns], expected, atol=1e-6)


def test_it_pools_the_figures_of_the_validation_cohorts_alone(result):
    own = result.headline.query("protocol == 'external'").set_index(["method", "cohort"])
    parts = result.pooled_from.query("metric == 'roc_auc'").set_index(["method", "cohort"])
    columns = ["estimate", "low", "high", "n"]
    pd.testing.assert_frame_equal(parts[columns].sort_index(), own[columns].sort_index())
    assert result.pooled.query("method == 'ridge'").iloc[0][["cohorts", "n"]].tolist() == [3, 450]
    assert ucb.compare(TRAIN, "tmb", validate=other(1), **QUICK).pooled.empty


def test_a_patient_of_two_cohorts_counts_once():
    first, second = other(1), other(2)
    again = first[:40].copy()
    again.obs_names = again.obs["patient"] = [f"renamed-{number}" for number in range(40)]
    second = anndata.concat([second, again], uns_merge="first", merge="first")
    set_info(second, replace(info(first), name="second"))
    result = ucb.compare(TRAIN, "ifny", validate=[first, second], **QUICK)
    assert result.pooled["n"].tolist() == [300]
    assert "40 patients of 'second' are, or may be, in an earlier cohort" in " ".join(result.notes)


def test_left_out_parts_are_pooled_with_each_patient_once():
    cohort = other(1)
    cohort.obs["site"] = np.repeat(list("abc"), 50)
    cohort.obs["patient"] = [f"p{number % 140}" for number in range(150)]
    cohort.obs["responder"] = cohort.obs.groupby("patient")["responder"].transform("first")
    result = ucb.compare(cohort, "ifny", leave_out="site", all_visits=True, **QUICK)
    assert result.pooled_from["n"].tolist() == [50, 50, 40]


def test_the_folder_and_the_plot(result, tmp_path):
    ax = ucb.pl.pooled_forest(result, "roc_auc_minus_tmb", top=1, ax=Figure().subplots())
    best = result.pooled.query("metric == 'roc_auc_minus_tmb'").iloc[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == [best["method"], "simulated-1", "simulated-2", "simulated-3"]
    with pytest.raises(ucb.InputError, match="Choose 'roc_auc'"):
        ucb.pl.pooled_forest(result, "auc")
    ucb.compare(TRAIN, "tmb", validate=[other(1), other(2)], output=tmp_path, **QUICK)
    header = (tmp_path / "pooled.tsv").read_text().splitlines()[0]
    assert header.split() == ["method", "metric", "estimate", "low", "high", "tau2", "cohorts", "n"]
    assert list((tmp_path / "figures").glob("*pooled-roc-auc.png"))
    assert "Two cohorts cannot show" in (tmp_path / "report.html").read_text(encoding="utf-8")
