"""Survival curves, adjusted ratios, the flow of patients and the methods paragraph."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from scipy.stats import norm

import uc_bridge as ucb
from uc_bridge.report.page import Picture, Table
from uc_bridge.report.sections import adjusted, methods, patients, survival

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
    *_, picture, _ = blocks(survival.survival_curves(result), Picture)
    assert "by mine: 100 patients, 12 of them with no recorded response" in picture.caption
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


def test_adjusted_odds_ratios_equal_a_plain_regression(result, other):
    table = blocks(adjusted.adjusted(result), Table)[-1].rows.set_index("Term")
    rows = result.predictions.query("method == 'mine' and cohort == 'simulated-1'")
    data = rows.set_index("sample").join(other.obs["tmb"]).dropna(subset="tmb")
    score = norm.ppf(data["quantile"])
    x = sm.add_constant(np.c_[score / score.std(ddof=1), np.log2(data["tmb"] + 1)])
    fit = sm.Logit(data["outcome"].to_numpy(), x).fit(disp=False)
    for at, cell in enumerate(table["With mine"].iloc[:2], start=1):
        ratio, low, high = np.exp([fit.params[at], *fit.conf_int()[at]])
        assert cell.startswith(f"{ratio:.2f} ({low:.2f} to {high:.2f})")


def test_the_flow_and_table_one_count_everyone(result):
    flow, *_, table_one = (t.rows for t in blocks(patients.patients(result), Table))
    first, second = (column for _, column in flow.set_index(" ").items())
    men = result.cohort.n_obs
    assert first[["Samples imported", "Samples selected"]].tolist() == [120, men]
    steps = ["Their patients", "With the outcome", "In the survival curves of mine"]
    assert second[steps].tolist() == [100, 88, 100]
    assert second["Patients elsewhere who trained its models"] == men
    counts = table_one.iloc[0][["All", "Responders", "Non-responders"]].astype(int)
    assert (counts["All"], counts.iloc[1:].sum()) == (100, 88)


def test_the_methods_paragraph_follows_the_run(result):
    paragraph, references, *_ = methods.methods(result).blocks
    wanted = ("one round of 3-fold", "simulated-1 (88 patients)", f"pandas {pd.__version__}", "[1]")
    assert [part for part in wanted if part not in paragraph.text] == []
    assert "mine (a weighted sum" in paragraph.text
    assert [part for part in ("random effects", "DESeq2") if part in paragraph.text] == []
    assert references.lines[0] == "[1] Mariathasan et al. 2018, Nature 554:544"
