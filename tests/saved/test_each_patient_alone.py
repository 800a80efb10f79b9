"""A patient's row is theirs alone, and a patient who should get no number gets only the reason."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import uc_bridge as ucb
from tests.saved.cohorts import quick, recorded, simulated, wide, z_scored
from uc_bridge.cohort import Info, set_info
from uc_bridge.saved import model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS = ["score", "call", "probability", "probability_low", "probability_high"]
PUBLISHED = ["ucb-response", "logitda49", "risk8"]
# One for each way of reading patients: fields, levels, ranks, z-scores, weights and trees.
TRAINED = ["tmb", "clinical", "cyt", "integrated", "tge8", "of z-scores", "ridge", "omc-cart"]


def model_named(name):
    if name == "of z-scores":
        return ucb.train(z_scored(wide()), "ridge", repeats=0)
    return name if name in PUBLISHED else ucb.train(wide(), quick(name)[0], repeats=0)


def untidy():
    """With gaps, a far value, a failed library, and samples that no model is for."""
    cohort = wide(30, 1).copy()
    cohort.obs["cancer"] = ["melanoma", *["urothelial"] * 29]
    cohort.obs["visit"] = ["Pre", "On", *["Pre"] * 28]
    cohort.obs.loc[cohort.obs_names[2], "tmb"] = 4000
    cohort.layers["counts"][3] //= 1000
    for matrix in (cohort.X, *cohort.layers.values()):
        matrix[4], matrix[5, :5] = np.nan, np.nan
    return cohort


@pytest.mark.parametrize("name", [*PUBLISHED, *TRAINED])
def test_a_row_is_the_same_in_any_subset(name):
    model, cohort, rng = model_named(name), untidy(), np.random.default_rng(0)
    inflamed = np.argsort(-cohort.obsm["planted"]["immune"].to_numpy())[:12]
    needs_reference = name in ("logitda49", "of z-scores")
    for reference in [cohort] if needs_reference else [None, cohort]:
        everyone = ucb.predict(cohort, model, reference=reference)
        assert 15 < everyone["score"].count() < 29
        assert (everyone["score"].isna() == (everyone["reason"] != "")).all()
        drawn = (rng.permutation(30)[:size] for size in (1, 7))
        for rows in (*drawn, inflamed, [4, 0]):
            found = ucb.predict(cohort[rows].copy(), model, reference=reference)
            expected = everyone.iloc[rows].reset_index(drop=True)
            pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("name", ["ucb-response", "risk8", "tmb", "ridge"])
def test_a_sample_that_no_model_is_for_gets_only_its_reason(name):
    cohort = wide(12, 1)[:5].copy()
    cohort.obs = cohort.obs.drop(columns="cancer").assign(tmb=10.0)
    cohort.obs["Cancer Type"] = ["Cutaneous Melanoma", "BLCA", "BLCA", "Upper tract UC", None]
    cohort.obs["Sample Type"] = ["Primary", "Solid Tissue Normal", "Metastasis", "Primary", None]
    cohort.obs["Timepoint"] = ["Baseline", "Baseline", "On-treatment", "Pre", None]
    table = ucb.predict(cohort, model_named(name))
    reasons = [model.OTHER_CANCER, model.NORMAL_TISSUE, model.ON_TREATMENT]
    assert table["reason"].tolist() == [*reasons, "", ""]
    assert table.loc[:2, NUMBERS].isna().all(axis=None)
    assert table["top_features"].eq("").tolist() == [True] * 3 + [False] * 2


def test_a_model_is_for_the_cancer_and_visit_that_it_was_trained_on(tmp_path):
    training, new = simulated().copy(), simulated(12, seed=1)[:2].copy()
    training.obs = training.obs.assign(cancer="melanoma", visit="during")
    new.obs = new.obs.assign(cancer=["melanoma", "urothelial"], visit="during")
    path = ucb.train(training, "tge8", repeats=0).save(tmp_path / "model.ucb")
    assert ucb.predict(new, path)["reason"].tolist() == ["", model.OTHER_CANCER]
    del training.obs["cancer"]
    unstated = ucb.train(training, "tge8", repeats=0)
    assert ucb.predict(new, unstated)["score"].notna().tolist() == [False, True]
    declared = unstated.declare(cancer="SKCM")
    assert ucb.predict(new, declared)["score"].notna().tolist() == [True, False]


@pytest.fixture(scope="module")
def counts():
    """Genome-wide, and as uneven as a real library."""
    rng = np.random.default_rng(0)
    genes = [*simulated().var_names[:100], *(f"G{number}" for number in range(14_900))]
    shares = np.r_[np.full(100, 8.0), rng.lognormal(0, 2, 14_900)]
    depths = {"failed": 20_000, "deep": 30_000_000, "shallow": 2_000_000}
    libraries = {name: rng.multinomial(n, shares / shares.sum()) for name, n in depths.items()}
    return pd.DataFrame(libraries, index=genes)


@pytest.mark.parametrize("genes", [slice(None), slice(1000)], ids=["all", "some"])
@pytest.mark.parametrize("unit", ["counts", "tpm"])
def test_a_failed_library_gets_no_number_though_it_has_tmb(counts, unit, genes):
    table = counts if unit == "counts" else counts / counts.sum() * 987_654
    cohort = ucb.io.read_cohort(table, unit=unit, default_lengths=False)[:, genes].copy()
    cohort = recorded(cohort, layers=list(cohort.layers), field_units={"tmb": "per-mb"})
    cohort.obs["tmb"] = 10.0
    found = ucb.predict(cohort, "ucb-response").set_index("sample")
    assert "failed" in found.loc["failed", "reason"]
    assert found.loc["failed", NUMBERS].isna().all()
    assert found.drop("failed")["probability"].notna().all()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda tpm: np.log2(tpm + 1), model.NOT_IN_UNIT),
        (lambda tpm: tpm * 2000, model.NOT_IN_UNIT),
        (lambda tpm: tpm * 0, model.FEW_GENES),
        (lambda tpm: tpm.mask(tpm.index == "CXCL9", 90_000), "CXCL9 is far outside"),
    ],
)
def test_one_samples_impossible_values_cost_only_its_own_score(spoil, reason):
    cohort = simulated(12, seed=1)[:3].copy()
    tpm = cohort.to_df("tpm").copy()
    tpm.iloc[0] = spoil(tpm.iloc[0])
    spoilt = recorded(cohort, np.log2(tpm + 1), scale="log2-tpm")
    table = ucb.predict(spoilt, "ucb-response")
    assert table["reason"][0].startswith(reason)
    assert table.loc[0, NUMBERS].isna().all()
    np.testing.assert_allclose(table["score"][1:], ucb.predict(cohort, "ucb-response")["score"][1:])


def test_a_sample_that_gets_no_score_is_no_part_of_a_reference():
    cohort = untidy()
    whole, tidy = (
        ucb.predict(cohort[10:], "ucb-response", reference=reference)["score"]
        for reference in (cohort, cohort[[2, *range(4, 30)]])
    )
    pd.testing.assert_series_equal(whole, tidy)


def test_compare_scores_no_one_whom_predict_would_not():
    cohort = untidy()
    result = ucb.compare(cohort, "ucb-response", repeats=1, folds=2, jobs=1, all_visits=True)
    found = result.predictions.set_index("sample")["score"].dropna()
    expected = ucb.predict(cohort, "ucb-response").set_index("sample")["score"].dropna()
    pd.testing.assert_series_equal(found.sort_index(), expected)


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize("method", ["ridge", "tge8"])
def test_samples_from_another_platform_cost_no_one_else_a_score(method, has_reference):
    training, mixed = recorded(simulated()), recorded(simulated(30, seed=1))
    mixed.X[4:] += 3
    model, reference = ucb.train(training, method, repeats=0), training if has_reference else None
    found = ucb.predict(mixed, model, reference=reference)
    assert found["score"].notna().tolist() == [True] * 4 + [False] * 26
    assert any("another platform" in note for note in found.attrs["notes"])
    alone = ucb.predict(mixed[:4].copy(), model, reference=reference)
    pd.testing.assert_frame_equal(found[:4], alone, check_exact=True)


def test_a_shift_too_small_to_show_in_one_sample_gives_no_wrong_scores():
    training, new = recorded(simulated()), recorded(simulated(30, seed=1))
    new.X += new.X.std(axis=0)
    with pytest.raises(ucb.InputError, match="another platform"):
        ucb.predict(new, ucb.train(training, "tge8", repeats=0))


def test_the_advice_for_a_table_with_no_input_declares_the_unit_of_tmb():
    table = pd.DataFrame({"sample": ["P1"], "our assay": [14.0]})
    with pytest.raises(ucb.InputError, match="tmb_per_mb"):
        ucb.predict(ucb.io.read_cohort(clinical=table), "ucb-response")
    cohort = ucb.io.read_cohort(clinical=table, mapping={"tmb_per_mb": "our assay"})
    by_hand = 1 / (1 + np.exp(1.33825 - 0.79587 * (np.log2(15) - 3.20681) / 0.999))
    assert ucb.predict(cohort, "ucb-response")["probability"].item() == pytest.approx(by_hand)


def test_fpkm_of_every_gene_is_not_taken_for_tpm():
    cohort = simulated(12, seed=1)[:2]
    tpm = cohort.to_df("tpm")[["CXCL9", "CXCL10"]]
    rest = np.outer(1e6 - tpm.sum(axis=1), np.full(55_000, 1 / 55_000))
    x = np.log2(np.c_[tpm, rest] * [[1], [0.3]] + 1)
    genes = [*tpm, *(f"G{number}" for number in range(55_000))]
    whole = AnnData(x, obs=tpm[[]], var=pd.DataFrame(index=genes))
    set_info(whole, Info("whole", "log2-tpm", "log2-tpm"))
    found = ucb.predict(whole, "ucb-response")
    assert found["reason"].tolist() == ["", model.NOT_IN_UNIT]
    assert "FPKM" in found.attrs["notes"][-1]


def test_a_unit_in_one_patients_cell_declares_no_other_patients_tmb():
    table = pd.DataFrame({"sample": ["P1", "P2"], "TMB": ["14 mut/Mb", "46"]})
    with pytest.raises(ucb.InputError, match="none in '46'"):
        ucb.io.read_cohort(clinical=table)
    cohort = ucb.io.read_cohort(clinical=table, mapping={"tmb_per_mb": "TMB"})
    assert cohort.obs["tmb"].tolist() == [14, 46]


def test_an_odd_sample_of_the_reference_brings_no_advice_to_give_a_reference():
    cohort = recorded(simulated(30, seed=1))
    cohort.X[0] += 3
    found = ucb.predict(
        cohort, ucb.train(recorded(simulated()), "tge8", repeats=0), reference=cohort
    )
    assert found["score"].isna().sum() == 1
    assert not any("another platform" in note for note in found.attrs["notes"])
