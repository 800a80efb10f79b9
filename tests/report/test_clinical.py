import numpy as np
import pytest

import uc_bridge as ucb
from uc_bridge.report import clinical
from uc_bridge.report.page import TableBlock


@pytest.fixture(scope="module")
def cohort():
    """Of 120 samples, the last ten repeat the patients of the first ten. Twelve lack a response."""
    cohort = ucb.datasets.simulate(120, 60)
    obs = cohort.obs.iloc[[*range(110), *range(10)]].set_axis(cohort.obs_names)
    obs["responder"] = obs["responder"].astype("boolean").mask(np.arange(120) // 12 == 3)
    cohort.obs = obs.drop(columns="recist").assign(site=["A", "B", "A", "A", "A"] * 24)
    return cohort


@pytest.fixture(scope="module")
def result(cohort):
    options = {"subset": "age>=55", "holdout": "site=B", "repeats": 1, "folds": 3, "jobs": 1}
    return ucb.compare(cohort, "tmb,tmb-10,cps-10", **options)


def test_the_flow_counts_samples_and_then_patients(cohort):
    flow = clinical.PatientFlow.of(cohort, endpoint="response")
    assert [(step.n, step.left_out) for step in flow.steps()] == [(120, 0), (110, 10), (98, 12)]
    responders = cohort.obs["responder"][:110].sum()
    assert [step.n for step in flow.outcomes()] == [responders, 98 - responders]
    assert [step.n for step in clinical.PatientFlow.of(cohort).steps()] == [120, 110]


def test_the_flow_of_a_comparison_ends_with_the_patients_that_it_scored(cohort, result):
    kept = cohort.obs.query("age >= 55")
    for flow, site in zip(clinical.comparison_flows(result), "AB", strict=True):
        part = kept[kept["site"] == site]
        analysed = part.dropna(subset="responder")["patient"].nunique()
        counts = [step.n for step in flow.steps()]
        assert (counts[:3], counts[-1]) == ([120, len(kept), len(part)], analysed)


def test_table_one_accounts_for_everyone_and_gives_units(cohort):
    table = clinical.table_one(clinical.PatientFlow.of(cohort)).set_index("Characteristic")
    everyone, *groups = table.loc["Patients"].astype(int)
    assert (everyone, sum(groups), groups[-1]) == (110, 110, 12)
    assert "TMB (per megabase): median (quartiles)" in table.index
    assert table.at["TMB: missing", "All"] == str(cohort.obs["tmb"][:110].isna().sum())


def test_follow_up_is_that_of_the_censored():
    cohort = ucb.datasets.simulate(20, 20)
    cohort.obs["os_months"] = [1.0] * 15 + [10, 20, 30, 40, 50]
    cohort.obs["os_event"] = [1] * 15 + [0] * 5
    assert "overall survival was 30.0 months" in clinical.follow_up_sentence(cohort)
    cohort.obs["os_event"] = 1
    assert "cannot be estimated" in clinical.follow_up_sentence(cohort)


def test_the_report_counts_the_responders_on_each_side(result):
    section = clinical.predictive_values(result)
    rows = next(block.rows for block in section.blocks if isinstance(block, TableBlock))
    row = rows.set_index("Method").loc["TMB of 10/Mb or more"]
    high = next(iter(result.patients.values())).query("tmb >= 10")["responder"]
    assert row["Responded, of those predicted to"] == f"{high.sum()} of {len(high)} samples"
    assert row["Their response rate (PPV)"].startswith(f"{high.mean():.0%} (")
    assert row["Cut-off"] == "fixed"
