import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.pp.origins import NamedOrigin, from_origin, is_origin, unknown_origin

MONTH = 365.25 / 12


def imported(table, name="mine"):
    ids = [f"new{number}" for number in range(len(table))]
    return ucb.io.read_cohort(clinical=pd.DataFrame(table).assign(sample=ids), name=name)


@pytest.fixture(scope="module")
def trial(shared):
    table = pd.read_csv(shared / "data/imvigor210/clinical.csv").drop_duplicates("ANONPT_ID")
    names = {"os": "os_months", "censOS": "os_event", "Best.Confirmed.Overall.Response": "recist"}
    return table[[*names, "Sex"]].rename(columns=names).reset_index(drop=True)


@pytest.mark.parametrize("name", ["imvigor210", "snyder_lab_2026", "tcga-blca"])
def test_a_name_proves_nothing_unless_the_user_gives_it_as_the_origin(name):
    cohort = imported(ucb.datasets.simulate(60, 30).obs.drop(columns="patient"), name)
    for origin in ("imvigor210", "snyder2017", "tcga-blca"):
        assert not any(from_origin(cohort, origin))
    assert all(from_origin(cohort, NamedOrigin(name)))
    assert "unknown" in unknown_origin(cohort, "imvigor210")
    cohort.obs["public_cohort"] = ["IMvigor210"] * 5 + [None] * 55
    assert sum(from_origin(cohort, "imvigor210")) == 5
    assert unknown_origin(cohort, "imvigor210") is None


def test_barcodes_are_known():
    cohort = ucb.datasets.simulate(20, 30)
    cohort.obs_names = ["TCGA-2F-A9KO-01A", "TCGA-A1-A0SB-01A", *cohort.obs_names[2:]]
    assert from_origin(cohort, "tcga-blca")[:3] == [True, False, False]


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: t,
        lambda t: t.round(1),
        lambda t: t.drop(columns="Sex").round(2),
        lambda t: t.drop(columns="recist"),
        lambda t: t.drop(columns="os_months").assign(os_days=(t["os_months"] * 30).round()),
        lambda t: t.sample(20, random_state=0),
    ],
)
def test_imvigor210_is_known_under_any_ids(trial, saved):
    cohort = imported(saved(trial))
    assert np.mean(from_origin(cohort, "imvigor210")) > 0.97
    assert is_origin(cohort[:1], "imvigor210")
    assert not is_origin(cohort, "snyder2017")


def test_snyder_is_known_under_any_ids(shared):
    table = pd.read_csv(shared / "data/snyder2017/clinical.csv").drop(columns="patient_id")
    cohort = imported(table)
    assert is_origin(cohort, "snyder2017")
    assert not is_origin(cohort, "imvigor210")
    assert all(from_origin(cohort, "imvigor210"))


@pytest.mark.parametrize("name", ["gse176307", "tcga_blca", "gide2019", "gse13507", "miao2018"])
def test_strangers_are_not_recognised(shared, name):
    cohort = ucb.io.read_cohort(clinical=shared / "data" / name / "clinical.tsv")
    assert not any(from_origin(cohort, "imvigor210"))


def test_strangers_with_the_trials_own_spread_of_times_are_not_recognised(trial):
    rng = np.random.default_rng(0)
    cohort = imported(trial)
    cohort.obs = cohort.obs.drop(columns="public_cohort")
    for size in (10, 30, 100, 347) * 5:
        rows = rng.choice(347, size, replace=False)
        part = cohort[rows].copy()
        days = (part.obs["os_months"] * MONTH + rng.normal(0, 20, size)).clip(1).round()
        part.obs["os_months"] = days / MONTH
        assert not any(from_origin(part, "imvigor210"))


def test_a_merge_keeps_chance_matches_in_another_member_apart(trial):
    ours, theirs = (ucb.datasets.simulate(80, 60, seed=seed) for seed in (0, 1))
    known = imported(trial[:80]).obs.set_axis(ours.obs_names)
    ours.obs = known[["os_months", "os_event", "responder", "sex"]]
    merged = ucb.merge({"a": ours, "b": theirs})
    assert from_origin(merged, "imvigor210") == [True] * 80 + [False] * 80
