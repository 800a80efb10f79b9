from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info

EASIER_NAMES = {
    "cyt": "CYT",
    "tls": "TLS",
    "ifny": "IFNy",
    "ayers-expis": "Ayers_expIS",
    "tcell-inflamed": "Tcell_inflamed",
    "roh-is": "Roh_IS",
    "davoli-is": "Davoli_IS",
}


@pytest.fixture
def cohort():
    return ucb.datasets.simulate(30, 1100)


def z_scores(cohort, genes):
    log = np.log2(cohort[:, genes].to_df("tpm") + 1)
    return (log - log.mean()) / log.std()


def test_scores_equal_easiers(shared):
    cohort = ucb.io.read_cohort(shared / "reference/easier_input_tpm.tsv.gz", unit="tpm")
    ucb.tl.score_signatures(cohort)
    found = cohort.obsm["signatures"]
    expected = pd.read_csv(shared / "reference/easier_scores.tsv", sep="\t", index_col=0)
    expected = expected.loc[found.index]
    for ours, theirs in EASIER_NAMES.items():
        np.testing.assert_allclose(found[ours], expected[theirs], atol=1e-8, rtol=0, err_msg=ours)
    sign = np.sign(found["chemokines"].corr(expected["chemokines"]))
    np.testing.assert_allclose(found["chemokines"], sign * expected["chemokines"], atol=1e-8)
    assert found["rir"].corr(expected["resF"]) > 0.99


def test_first_component_points_along_the_mean(cohort):
    ucb.tl.score_signatures(cohort, ["tge8"])
    z = z_scores(cohort, ["CD8A", "GZMA", "GZMB", "IFNG", "CXCL9", "CXCL10", "PRF1", "TBX21"])
    found = cohort.obsm["signatures"]["tge8"]
    np.testing.assert_allclose(found.abs(), np.abs(PCA(1).fit_transform(z)[:, 0]), atol=1e-10)
    assert found.corr(z.mean(axis=1)) > 0.99


def test_without_tpm_a_formula_that_needs_it_runs_under_another_name(cohort):
    expected = z_scores(cohort, ["GZMA", "PRF1"]).mean(axis=1)
    cohort.X = z_scores(cohort, cohort.var_names).to_numpy()
    cohort.layers.clear()
    set_info(cohort, replace(info(cohort), unit="zscore", scale="zscore"))
    ucb.tl.score_signatures(cohort)
    assert "cyt" not in cohort.obsm["signatures"]
    assert "needs TPM" in cohort.uns["signatures"].loc["cyt", "not_run"]
    np.testing.assert_allclose(cohort.obsm["signatures"]["cyt-z"], expected, atol=1e-10)


def test_one_sample_scores_alone_as_in_its_reference(cohort):
    one = cohort[:1].copy()
    ucb.tl.score_signatures(cohort)
    ucb.tl.score_signatures(one, reference=cohort)
    pd.testing.assert_frame_equal(one.obsm["signatures"], cohort.obsm["signatures"][:1])
    ucb.tl.score_signatures(one)
    assert "ifny" in one.obsm["signatures"]
    assert "tge8" not in one.obsm["signatures"]


def test_a_gene_without_values_counts_as_absent(cohort):
    without = cohort[:, cohort.var_names != "IDO1"].copy()
    cohort.layers["tpm"][:, cohort.var_names.get_loc("IDO1")] = np.nan
    for each in (cohort, without):
        ucb.tl.score_signatures(each, ["ifny", "rir"])
    pd.testing.assert_frame_equal(cohort.obsm["signatures"], without.obsm["signatures"])
    assert cohort.uns["signatures"].loc["ifny", "found"] == 5


def test_a_named_signature_with_too_few_genes_is_refused(cohort):
    with pytest.raises(ucb.InputError, match=r"needs 80% of the 3 genes of mine.*'NOPE'"):
        ucb.tl.score_signatures(cohort, {"mine": ["CD8A", "GZMA", "NOPE"]})


def test_scores_survive_a_round_trip(cohort, tmp_path):
    ucb.tl.score_signatures(cohort)
    ucb.io.write_cohort(cohort, tmp_path / "c.h5ad")
    again = ucb.io.load_cohort(tmp_path / "c.h5ad")
    pd.testing.assert_frame_equal(again.obsm["signatures"], cohort.obsm["signatures"])


def test_a_reference_from_another_platform_is_refused():
    reference, shifted = (ucb.datasets.simulate(30, 150, seed=seed) for seed in (0, 1))
    shifted.X += 3
    with pytest.raises(ucb.InputError, match="another platform"):
        ucb.tl.score_signatures(shifted, "tge8", reference=reference)


def test_the_table_is_returned_and_bare_genes_are_one_signature():
    cohort = ucb.datasets.simulate(20, 200)
    genes = ["CXCL9", "IFNG"]
    table = ucb.tl.score_signatures(cohort, genes)
    pd.testing.assert_frame_equal(table, cohort.obsm["signatures"])
    alone = [ucb.tl.score_signatures(cohort, gene)[gene] for gene in genes]
    np.testing.assert_allclose(table["gene-list"], np.mean(alone, axis=0))
    with pytest.raises(ucb.InputError, match="Unknown signature"):
        ucb.tl.score_signatures(cohort, [*genes, "TLS"])
