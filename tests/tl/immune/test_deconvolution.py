from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.optimize import minimize

import uc_bridge as ucb
from tests.easier_reference import reference_cohort, reference_table
from uc_bridge.cohort import Info, info, set_info
from uc_bridge.errors import InputError
from uc_bridge.io.references import quantiseq_symbols, til10
from uc_bridge.pp.units import GENOME_WIDE

PROFILES = pd.DataFrame(
    np.random.default_rng(0).gamma(1, 100, (30, 3)),
    [f"G{i:02}" for i in range(30)],
    ["B", "T", "NK"],
)


def mixed(*shares):
    tpm = np.array(shares) @ PROFILES.T.to_numpy()
    cohort = AnnData(np.log2(tpm + 1), var=PROFILES[[]].copy(), layers={"tpm": tpm})
    set_info(cohort, Info("mix", "tpm", "log2-tpm"))
    return cohort


def test_planted_fractions_come_back_with_the_remainder(tmp_path):
    cohort = mixed([0.1, 0.3, 0], [0, 0, 0])
    ucb.tl.deconvolve(cohort, PROFILES[::-1])
    cohort.write_h5ad(tmp_path / "c.h5ad")
    found = ucb.io.load_cohort(tmp_path / "c.h5ad").obsm["deconvolution"]
    assert list(found) == ["B", "T", "NK", "Other"]
    np.testing.assert_allclose(found, [[0.1, 0.3, 0, 0.6], [0, 0, 0, 1]], atol=1e-10)


def test_fractions_do_not_depend_on_what_genome_wide_tpm_adds_up_to():
    signature = np.array([0.1, 0.3, 0]) @ PROFILES.T.to_numpy()
    whole = np.r_[signature, np.full(GENOME_WIDE, (1e6 - signature.sum()) / GENOME_WIDE)]
    genes = pd.DataFrame(index=[*PROFILES.index, *(f"X{i}" for i in range(GENOME_WIDE))])
    tpm = np.outer([1, 0.4], whole)
    cohort = AnnData(np.log2(tpm + 1), var=genes, layers={"tpm": tpm})
    set_info(cohort, Info("mix", "tpm", "log2-tpm"))
    found = ucb.tl.deconvolve(cohort, PROFILES)
    np.testing.assert_allclose(found, [[0.1, 0.3, 0, 0.6]] * 2, atol=1e-9)


def test_tpm_within_a_panel_gives_shares_only():
    cohort = mixed([0.1, 0.3, 0])
    cohort.layers["tpm"] *= 1e6 / cohort.layers["tpm"].sum()
    with pytest.raises(InputError, match="relative=True"):
        ucb.tl.deconvolve(cohort, PROFILES)
    found = ucb.tl.deconvolve(cohort, PROFILES, relative=True)
    np.testing.assert_allclose(found, [[0.25, 0.75, 0]], atol=1e-9)


def test_cells_rich_in_mrna_count_for_less():
    signature = ucb.io.read_signature_matrix(PROFILES, scaling={"T": 3, "B": 1, "NK": 1})
    cohort = mixed([0.1, 0.3, 0])
    np.testing.assert_allclose(
        ucb.tl.deconvolve(cohort, signature), [[0.2, 0.2, 0, 0.6]], atol=1e-9
    )
    relative = ucb.tl.deconvolve(cohort, signature, relative=True)
    np.testing.assert_allclose(relative, [[0.5, 0.5, 0]], atol=1e-9)


def test_an_overfull_sample_gets_the_best_mix_that_sums_to_one():
    cohort = mixed([0.9, 0.5, 0.1])
    best = minimize(
        lambda x: np.mean((PROFILES.to_numpy() @ x - cohort.layers["tpm"][0]) ** 2) / 1e4,
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(ucb.tl.deconvolve(cohort, PROFILES), [[*best.x, 0]], atol=1e-6)


def test_a_sample_with_a_gap_gets_no_fractions():
    cohort = mixed([0.1, 0.3, 0], [0.2, 0.2, 0.2])
    cohort.layers["tpm"][0, 0] = np.nan
    with pytest.warns(UserWarning, match="'0' have no fractions"):
        assert ucb.tl.deconvolve(cohort, PROFILES).isna().sum(axis=1).tolist() == [4, 0]


def test_unusable_input_is_refused():
    cohort = mixed([0.1, 0.3, 0])
    with pytest.raises(InputError, match="80% of the 30 genes"):
        ucb.tl.deconvolve(cohort[:, :20].copy(), PROFILES)
    with pytest.raises(InputError, match="cannot tell"):
        ucb.tl.deconvolve(cohort, PROFILES.assign(Twin=PROFILES["B"]))
    with pytest.raises(InputError, match="linear scale"):
        ucb.tl.deconvolve(cohort, np.log2(PROFILES + 1))
    with pytest.raises(InputError, match="'NK'"):
        ucb.io.read_signature_matrix(PROFILES, scaling={"B": 1, "T": 2})
    with pytest.raises(InputError, match="none of the genes to exclude"):
        ucb.io.read_signature_matrix(PROFILES, excluded=["CD8A"])
    del cohort.layers["tpm"]
    set_info(cohort, replace(info(cohort), scale="log2-cpm"))
    with pytest.raises(InputError, match=r"needs TPM.*relative=True"):
        ucb.tl.deconvolve(cohort, PROFILES)


def test_the_shipped_til10_is_quantiseqs(shared):
    folder = shared / "data/resources"
    named = ucb.io.read_signature_matrix(
        folder / "til10_signature.tsv",
        excluded=folder / "til10_excluded_genes.txt",
        scaling=folder / "til10_mrna_scaling.tsv",
    )
    assert til10().excluded == named.excluded
    assert len(named.excluded) == 32
    np.testing.assert_allclose(til10().scaling, named.scaling)
    np.testing.assert_allclose(til10().profiles, named.profiles)


def test_quantiseq_equals_what_its_r_package_gave_through_easier(shared):
    found = ucb.tl.deconvolve(reference_cohort(shared))
    expected = reference_table(shared, "cell_fractions")
    expected["CD4 T"] -= expected["Treg"]  # easier counts regulatory T cells twice.
    np.testing.assert_allclose(found, expected, atol=1e-5)


def of_tpm(tpm):
    cohort = AnnData(np.log2(tpm + 1), layers={"tpm": tpm.to_numpy()})
    set_info(cohort, Info("mix", "tpm", "log2-tpm"))
    return cohort


def test_genes_that_quantiseq_does_not_know_are_outside_its_million():
    profiles = til10().profiles
    others = sorted(quantiseq_symbols() - set(profiles.index))[-GENOME_WIDE:]
    tpm = pd.DataFrame([profiles["B.cells"] * 0.2] * 2, ["a", "b"])
    tpm = tpm.reindex(columns=[*tpm, *others], fill_value=(1e6 - tpm.loc["a"].sum()) / len(others))
    found = ucb.tl.deconvolve(of_tpm(tpm.assign(**{"RP11-1A1.1": [0, 5e5]})))
    np.testing.assert_allclose(found[["B.cells", "Other"]], [[0.2, 0.8]] * 2, atol=1e-9)


def test_mcp_counter_is_the_mean_of_the_markers_that_were_measured():
    fibroblasts = ["COL1A1", "COL3A1", "COL6A1", "DCN"]  # Half of its eight.
    logs = pd.DataFrame([[3, 1, 2, 3, 6, 9], [5, 2, 2, 2, np.nan, 9]], ["a", "b"])
    cohort = of_tpm(2 ** logs.set_axis(["CD8B", *fibroblasts, "CD3D"], axis=1) - 1)
    with pytest.warns(UserWarning, match="Left out 'T cells'"):
        ucb.tl.deconvolve(cohort, method="mcp-counter")
    expected = {"CD8 T cells": [3.0, 5], "Fibroblasts": [3, np.nan]}
    pd.testing.assert_frame_equal(cohort.obsm["mcp_counter"], pd.DataFrame(expected, ["a", "b"]))


@pytest.mark.parametrize("method", ["quantiseq", "mcp-counter"])
def test_z_scores_are_refused(method):
    cohort = AnnData(pd.DataFrame({"CD8B": [-1.0, 1.0]}, ["a", "b"]))
    set_info(cohort, Info("z", "zscore", "zscore"))
    with pytest.raises(InputError, match=r"zscore|z-scores"):
        ucb.tl.deconvolve(cohort, method=method)
