import numpy as np
import pytest
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.cohort import fold_groups, patients
from uc_bridge.pp.patients import alike_samples, exact_copies, near_copies, settle_patients


def pairs(x):
    found = [find(AnnData(x)) for find in (exact_copies, near_copies)]
    return np.unique(np.concatenate(found), axis=0).tolist()


def tumours(samples=40, genes=300):
    """Two subtypes that lie far apart."""
    rng = np.random.default_rng(1)
    subtype = np.outer(np.arange(samples) % 2, rng.normal(0, 3, genes))
    return rng.normal(8, 2, genes) + subtype + rng.normal(0, 1, (samples, genes))


def test_exact_noisy_and_deeper_copies_are_found_and_subtypes_are_not():
    x = tumours()
    assert pairs(x) == []
    x[30], x[32] = x[0], x[2] + 1.5
    x[34] = x[4] + np.random.default_rng(2).normal(0, 0.25, x.shape[1])
    x[7, :20] = np.nan
    assert pairs(x) == [[0, 30], [2, 32], [4, 34]]


@pytest.mark.parametrize("copies", [4, 10])
def test_many_noisy_copies_of_each_sample_are_alike_and_no_others(copies):
    x = np.tile(tumours(20), (copies, 1))
    x += np.random.default_rng(2).normal(0, 0.8, x.shape)
    found = alike_samples(AnnData(x), np.arange(len(x)).astype(str))
    assert found.tolist() == [[a, b] for a in range(len(x)) for b in range(a + 20, len(x), 20)]


def test_copies_are_found_far_apart_in_a_large_cohort():
    x = tumours(1200, 30)
    x[1100], x[1150] = x[600], x[2] + 1
    assert pairs(x) == [[2, 1150], [600, 1100]]


def test_any_number_of_exact_copies_is_found():
    x = tumours(genes=8)
    x[:12] = x[0]
    assert len(pairs(x)) == 12 * 11 / 2


def test_empty_libraries_and_tiny_panels_are_no_copies():
    x = tumours()
    x[:2] = 0
    assert pairs(x) == pairs(tumours(200, 2).round(1)) == []


def test_copies_join_whole_patients_and_leave_the_cohort_alone():
    cohort = ucb.datasets.simulate(12, 60)
    assert settle_patients(cohort) is cohort
    cohort.obs = cohort.obs[["age"]].assign(patient=list("aabbcdefghij"))
    cohort.X[3] = cohort.X[0]
    assert "".join(patients(settle_patients(cohort))) == "aaaacdefghij"
    assert "".join(patients(cohort)) == "aabbcdefghij"


def test_no_fold_divides_copies_in_a_cohort_built_by_hand():
    cohort = ucb.datasets.simulate(60, 100)
    cohort = cohort[np.tile(np.arange(60), 2)].copy()
    cohort.obs_names = [f"n{number}" for number in range(120)]
    cohort.obs = cohort.obs.drop(columns="patient", errors="ignore")
    with pytest.warns(UserWarning, match="60 of 120 patients"):
        result = ucb.compare(cohort, ["ridge"], repeats=1, jobs=1)
    folds = (
        result.predictions.query("method == 'ridge'")
        .set_index("sample")
        .loc[cohort.obs_names, "fold"]
    )
    assert folds.nunique() > 1
    assert folds.iloc[:60].tolist() == folds.iloc[60:].tolist()


@pytest.mark.parametrize(("samples", "genes"), [(6, 9), (6, 800), (24, 30), (24, 9), (100, 800)])
@pytest.mark.parametrize("depth", [1, 0.2])
def test_a_library_that_was_sequenced_again_is_found_by_its_counts(samples, genes, depth):
    rng = np.random.default_rng(0)
    means = rng.lognormal(6, 1.2, genes) * rng.lognormal(0, 0.8, (samples, genes))
    means[-2:] = means[:2] * depth
    counts = rng.poisson(means).astype(float)
    logs = np.log2(counts / counts.sum(axis=1, keepdims=True) * 1e6 + 1)
    found = near_copies(AnnData(logs, layers={"counts": counts}))
    assert found.tolist() == [[0, samples - 2], [1, samples - 1]]


def test_samples_that_all_differ_by_counting_alone_are_not_copies():
    counts = np.random.default_rng(0).poisson(np.arange(50, 350, 10), (60, 30)).astype(float)
    assert not len(near_copies(AnnData(np.log2(counts), layers={"counts": counts})))


@pytest.mark.parametrize(("copies", "noise"), [(2, 0.5), (2, 1), (4, 0.5)])
def test_noisy_copies_are_alike_and_subtypes_are_not(copies, noise):
    x, rng = tumours(), np.random.default_rng(0)
    assert not len(alike_samples(AnnData(x), np.arange(40)))
    x = np.vstack([x, *(x + rng.normal(0, noise, x.shape) for _ in range(copies - 1))])
    found = alike_samples(AnnData(x), np.arange(len(x)))
    assert len(np.unique(found)) == len(x)
    assert (found[:, 0] % 40 == found[:, 1] % 40).mean() > 0.95


def test_noisy_copies_share_a_fold_and_an_interval_but_are_not_merged():
    cohort = ucb.datasets.simulate(40, 200)
    twice = cohort[np.tile(np.arange(40), 2)].copy()
    twice.obs_names = twice.obs["patient"] = [f"n{number:02}" for number in range(80)]
    twice.X[40:] += np.random.default_rng(7).normal(0, 0.5, cohort.shape)
    del twice.layers["counts"]
    with pytest.warns(UserWarning, match="more like each other"):
        result = ucb.compare(twice, ["ridge", "tmb"], repeats=1, jobs=1)
    assert len(set(patients(result.cohort))) == 80
    assert fold_groups(result.cohort).tolist() == [*twice.obs_names[:40]] * 2
    assert "possible_patient" not in twice.obs
    folds = result.predictions.query("method == 'ridge'").sort_values("sample")["fold"].tolist()
    assert folds[:40] == folds[40:]

    def width(found):
        row = found.metrics.query("method == 'tmb' and metric == 'roc_auc'").iloc[0]
        return row["high"] - row["low"]

    once = ucb.compare(cohort, "tmb", repeats=1, jobs=1)
    assert width(result) == pytest.approx(width(once), rel=0.05)


def test_biopsies_of_one_patient_are_alike_in_a_real_cohort(shared):
    folder = shared / "data/riaz2017"
    cohort = ucb.io.read_cohort(folder / "counts.csv.gz", clinical=folder / "clinical.tsv")
    owner = patients(cohort)[alike_samples(cohort, cohort.obs_names.to_numpy())]
    assert (owner[:, 0] == owner[:, 1]).sum() >= 33  # of 44 pairs
    assert (owner[:, 0] != owner[:, 1]).sum() <= 12  # of 5,842
