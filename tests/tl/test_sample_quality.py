from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info
from uc_bridge.report.quality import quality
from uc_bridge.tl.sample_quality import components, likely_copies


@pytest.fixture
def cohort():
    cohort = ucb.datasets.simulate(60, 200)
    cohort.var_names = ["XIST", "RPS4Y1", "KDM5D", *(f"G{number}" for number in range(197))]
    male = np.arange(60) % 3 > 0
    cohort.obs["sex"] = np.where(male, "M", "F")
    levels = np.c_[~male, male, male] * 6.0
    cohort.X[:, :3] = levels + np.random.default_rng(0).uniform(size=(60, 3))
    return cohort


@pytest.mark.parametrize("scale", ["log2-cpm", "log2"])
def test_planted_faults_are_flagged_and_loss_of_y_is_not(cohort, scale):
    set_info(cohort, replace(info(cohort), scale=scale))
    cohort.obs.loc[cohort.obs_names[:2], "sex"] = ["M", "F"]
    cohort.X[2, 1:3] = 0
    cohort.X[3, 3:] = cohort.X[3, :2:-1]
    cohort.layers["counts"][4] //= 20
    cohort.X += 5 * (scale == "log2")
    table = ucb.tl.quality(cohort)
    expected = ["sex mismatch", "sex mismatch", "", "outlier", "small library"]
    assert table["flags"].tolist() == expected + [""] * 55
    assert table["expressed_sex"].iloc[2] == "no Y"
    np.testing.assert_allclose(table["library_size"], cohort.layers["counts"].sum(axis=1))
    centred = cohort.X - cohort.X.mean(axis=0)
    np.testing.assert_allclose(table["distance"], np.sqrt((centred**2).mean(axis=1)))


def test_markers_that_are_on_in_everyone_call_no_sex(cohort):
    cohort.X[:, :3] = 5
    assert ucb.tl.quality(cohort)["expressed_sex"].isna().all()


def test_the_report_counts_and_names_what_was_flagged(cohort):
    cohort.obs.loc[cohort.obs_names[0], "sex"] = "M"
    cohort.X[2, 1:3] = 0
    result = ucb.compare(cohort, "pdl1", repeats=1, folds=2, jobs=1)
    summary, *_, flagged = quality(result.quality, None).blocks
    assert summary.rows["Sex mismatches"].item() == "1 of 60; men with no Y: 1"
    assert flagged.rows["Sample"].tolist() == [cohort.obs_names[0]]
    assert "flag 1 of 60 samples" in quality(result.quality, None).gist


def test_one_bare_sample_has_a_row(cohort):
    bare = cohort[:1, 3:].copy()
    del bare.obs, bare.layers["counts"]
    assert ucb.tl.quality(bare)["flags"].tolist() == [""]
    assert components([bare]) is None


def test_components_equal_an_exact_pca(cohort):
    other = cohort.copy()
    other.X += 1
    found, x = components([cohort, other]), np.vstack([cohort.X, other.X])
    exact = PCA(2, svd_solver="full").fit(x)
    np.testing.assert_allclose(abs(found.scores), abs(exact.transform(x)), atol=1e-3)
    np.testing.assert_allclose(found.explained, exact.explained_variance_ratio_, rtol=1e-5)


def test_scattered_gaps_make_no_copies():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(10, 1, (40, 2000)), rng.exponential(0.05, (40, 2000))])
    x[:2, 2000:] += rng.exponential(1, 2000)  # Stray DNA lifts the silent genes of two libraries.
    x[rng.integers(40, size=2000), np.arange(2000)] = np.nan
    table = pd.DataFrame(x.T).add_prefix("G", axis=0).add_prefix("S", axis=1)
    assert likely_copies(ucb.io.read_cohort(table, unit="log2")).empty
