"""Survival curves, the flow of patients and the methods paragraph."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test

import uc_bridge as ucb
from uc_bridge.report import curves, methods
from uc_bridge.report.page import Copyable, Picture

MINE = {"CXCL9": 1.0, "IFNG": 0.5}


@pytest.fixture(scope="module")
def other():
    cohort = ucb.datasets.simulate(100, 60, seed=1)
    cohort.obs = cohort.obs[["responder", "os_months", "os_event", "tmb"]].copy()
    cohort.obs["responder"] = cohort.obs["responder"].astype("boolean").mask(np.arange(100) < 12)
    return cohort


@pytest.fixture(scope="module")
def result(other):
    cohort = ucb.datasets.simulate(120, 60)
    entries = {"mine": MINE, "tmb": "tmb", "tge8": "tge8"}
    return ucb.compare(cohort, entries, validate=other, subset="sex=M", repeats=1, folds=3, jobs=1)


def blocks(section, kind):
    return [block for block in section.blocks if isinstance(block, kind)]


def test_survival_curves_include_patients_without_a_response(result, other):
    *_, picture, _ = blocks(curves.survival_curves(result), Picture)
    assert "by 'mine': 100 patients, 12 of them with no recorded response" in picture.caption
    rows = pd.concat([result.predictions, result.unjudged.astype({"call": "Int8"})])
    call = rows.query("method == 'mine' and cohort == 'simulated-1'").set_index("sample")["call"]
    data = other.obs[["os_months", "os_event"]].join(call).astype(float)
    ratio = CoxPHFitter().fit(data, "os_months", "os_event").hazard_ratios_.item()
    (_, a), (_, b) = data.groupby("call")
    p = logrank_test(a["os_months"], b["os_months"], a["os_event"], b["os_event"]).p_value
    title = picture.figure.axes[0].get_title()
    assert f"HR {ratio:.2f} (" in title
    assert title.endswith(f"p = {p:.3f}" if p >= 0.001 else "p < 0.001")
    assert picture.numbers["Patients"].tolist() == [len(a), len(b)]


def test_an_exported_curve_says_when_its_test_is_corrected(result):
    first, *_, last = blocks(curves.survival_curves(result), Picture)
    assert "corrected for cross-validation" in first.figure.axes[0].get_title()
    assert "corrected for cross-validation" in first.numbers["Hazard ratio"].iloc[1]
    assert "corrected" not in last.figure.axes[0].get_title()


def test_a_protective_score_has_a_curve_with_a_hazard_ratio_below_one():
    found = ucb.compare(ucb.datasets.simulate(200, 60), "tge8", endpoint="os", repeats=1, jobs=1)
    (picture,) = blocks(curves.survival_curves(found), Picture)
    assert "High score against low score\nHR 0." in picture.figure.axes[0].get_title()


def paragraphs(result):
    return " ".join(blocks(methods.methods(result), Copyable)[0].paragraphs)


def test_the_methods_follow_the_run(result):
    text = paragraphs(result)
    wanted = (
        "one round of 3-fold",
        "'simulated-1' (88 patients)",
        f"pandas {pd.__version__}",
        "'mine' (a weighted sum",
        "CR or PR, against SD or PD",
        "In 'simulated-1', response was as recorded",
        "played no part in choosing 'mine'",
        "Welch's degrees of freedom",
        "on complete cases",
        "stratified estimates",
    )
    assert [part for part in wanted if part not in text] == []
    untrue = ("random effects", "DESeq2", "selection of features", "both had been left out")
    assert [part for part in untrue if part in text] == []
    assert "[1] Mariathasan et al. 2018, Nature 554:544" in text


def test_the_methods_tell_of_refits_and_shared_patients():
    cohort = ucb.datasets.simulate(80, 100)
    again = cohort[:25, :70].copy()
    text = paragraphs(ucb.compare(cohort, "ridge", validate=again, repeats=1, folds=2, jobs=1))
    wanted = (
        "selection of features",
        "after excluding 25 who are or may be in both",
        "70 of 100 genes",
        "√2",
    )
    assert [part for part in wanted if part not in text] == []
    assert "pooled" not in text
