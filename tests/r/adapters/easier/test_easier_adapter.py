"""The adapter's own logic and the `easier` method, in real R, on stand-ins for the packages."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError
from uc_bridge.r import installation

HERE = Path(__file__).parent
PROGENY = 'getModel <- function(...) matrix(1, 150, dimnames = list(paste0("P", 0:149)))'
NAMED = ["CD8A", "HLA-DRA", "GZMA", "PRF1", "CCL2", "CCL3", "T1", "T2", "T3", "T4", "T5"]


def test_without_the_package_the_message_gives_both_commands(monkeypatch):
    monkeypatch.setattr("uc_bridge.r.installation.installed_version", lambda _: None)
    with pytest.raises(ucb.r.RError, match=r"setup-r easier easierData.*download_easier_data"):
        ucb.r.easier(ucb.datasets.simulate(10, 150))


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """Installs the stand-ins and fills the cache. Gives the log of easierData's downloads."""
    root = tmp_path_factory.mktemp("stand_ins")
    contents = {
        "easier": ("R/code.R", (HERE / "stand_in.R").read_text()),
        "easierData": ("R/code.R", (HERE / "stand_in_data.R").read_text()),
        "progeny": ("R/code.R", PROGENY),
        "quantiseqr": ("inst/extdata/TIL10_signature.txt", "ID\tB\nCD8A\t1\nCCL3\t2\n"),
    }
    for name, (path, text) in contents.items():
        (root / name / path).parent.mkdir(parents=True)
        (root / name / path).write_text(text)
        (root / name / "NAMESPACE").write_text('exportPattern(".")\n')
        (root / name / "DESCRIPTION").write_text(f"Package: {name}\nVersion: 0.0.1\n")
    (root / "library").mkdir()
    command = [installation.find().home / "bin/R", "CMD", "INSTALL", "-l", "library"]
    options = ["--no-docs", "--no-test-load", "--no-byte-compile"]
    subprocess.run([*command, *options, *contents], cwd=root, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UC_BRIDGE_R_LIBS", str(root / "library"))
        patch.setenv("UC_BRIDGE_CACHE", str(root))
        patch.setenv("STAND_IN_DOWNLOADS", str(root / "downloads"))
        ucb.r.stop()
        ucb.r.download_easier_data()
        yield root / "downloads"
        ucb.r.stop()


@pytest.fixture(scope="module")
def source(downloads):
    genes = [*NAMED, *(f"P{n}" for n in range(150)), "ENSG00000000003", "NOLENGTH"]
    cohort = ucb.datasets.simulate(40, len(genes))[::-1].copy()
    cohort.var_names = genes
    rng = np.random.default_rng(0)
    cohort.layers["counts"] = rng.poisson(200, cohort.shape) + 0.75
    cohort.layers["tpm"] = rng.gamma(2, 20, cohort.shape)
    cohort.layers["tpm"][:, -1] = np.nan
    cohort.obs["tmb"] = [np.nan, *rng.gamma(2, 4, 39)]
    set_info(cohort, replace(info(cohort), panel=False))
    return cohort


@pytest.fixture
def cohort(source):
    return source.copy()


def test_every_part_is_labelled_and_gets_its_own_unit(cohort, downloads, tmp_path):
    before = downloads.read_text()
    found = ucb.r.easier(cohort, tmb_weight=0.3)
    tpm, counts = cohort.to_df("tpm"), cohort.to_df("counts").round()
    views = {
        ("cell_fractions", "CD8+ T"): tpm["CD8A"],
        ("pathways", "JAK-STAT"): counts["CD8A"] - counts["CD8A"].mean(),
        ("tfs", "STAT1"): tpm["HLA-DRA"] / 4,
        ("lr_pairs", "HLA-DRA_CD4"): tpm["HLA-DRA"],
        ("cc_pairs", "B_Cancer"): 2 * tpm["HLA-DRA"],
    }
    mean = sum(views.values()) / 5
    expected = views | {
        ("scores", "CYT"): np.log2(tpm[["GZMA", "PRF1"]] + 1).mean(axis=1),
        ("predictions", "immunecells_3"): 3 * tpm["CD8A"],
        ("predictions", "ensemble_CYT"): mean,
        ("final", "easier_score"): 5.5 * mean,
        ("final", "w_avg_score"): 0.3 * cohort.obs["tmb"],
        ("final", "pen_score"): -cohort.obs["tmb"],
    }
    cohort.write_h5ad(tmp_path / "cohort.h5ad")
    stored = ucb.io.load_cohort(tmp_path / "cohort.h5ad")
    for (part, column), values in expected.items():
        np.testing.assert_allclose(stored.obsm[f"easier_{part}"][column], values, err_msg=column)
    assert found["predictions"].shape == (40, 60)
    assert found["scores"]["chemokines"].corr(tpm["CCL2"] + tpm["CCL3"]) > 0.8
    assert stored.uns["easier_final"]["cancer_type"] == "BLCA"
    assert downloads.read_text() == before


def test_easierdata_is_left_as_it_was_and_nothing_is_downloaded_twice(cohort, downloads):
    ucb.r.easier(cohort, "tfs")
    before = downloads.read_text()
    ucb.r.download_easier_data()
    ucb.r.download_easier_data("pathways", refresh=True)
    ucb.r.call("easierData::get_TCGA_sd_pancancer")
    assert downloads.read_text()[len(before) :].split() == ["cor_scores_genes", "TCGA_sd_pancancer"]


def test_a_view_runs_alone_and_needs_only_its_own_data(cohort, empty_cache, downloads):
    before = downloads.read_text()
    del cohort.layers["counts"]
    ucb.r.easier(cohort, "cell_fractions")
    with pytest.raises(ucb.r.RError, match=r"intercell_networks.*download_easier_data"):
        ucb.r.easier(cohort, "cc_pairs")
    assert [key for key in cohort.obsm if "easier" in key] == ["easier_cell_fractions"]
    assert downloads.read_text() == before


def test_the_models_take_the_chosen_views_and_cancer_type(cohort):
    found = ucb.r.easier(cohort, "final", views="cell_fractions", cancer_type="SKCM")
    np.testing.assert_allclose(found["final"]["easier_score"], -cohort.to_df("tpm")["CD8A"])
    with pytest.raises(InputError, match=r"tfs models need 80%.*MITF"):
        ucb.r.easier(cohort, "final", views="tfs", cancer_type="SKCM")


def test_rir_follows_the_seed_and_not_the_order(cohort):
    def rir(data, seed):
        return ucb.r.easier(data, "scores", seed=seed)["scores"]["resF"].sort_index()

    assert rir(cohort, 1).equals(rir(cohort[::-1, ::-1].copy(), 1))
    assert not rir(cohort, 1).equals(rir(cohort, 2))


def test_a_score_that_fails_names_its_genes(cohort):
    cohort = cohort[:, ~cohort.var_names.isin(["T5", "GZMA"])].copy()
    cohort.layers["tpm"][:, cohort.var_names.get_loc("CCL2")] = 0
    with pytest.warns(UserWarning, match="CYT needs 80%.*'GZMA'.*'T5'.*no variation in 'CCL2'"):
        scores = ucb.r.easier(cohort, "scores")["scores"]
    assert list(scores) == ["resF_up", "resF_down", "resF"]
    assert cohort.uns["easier_scores"]["coverage"].loc["Tcell_inflamed", "absent"] == "T5"


def test_easier_gets_the_symbols_of_the_imported_file(cohort):
    expected = np.log2(cohort.to_df("tpm")[["GZMA", "PRF1"]] + 1).mean(axis=1)
    cohort.var["source_id"] = cohort.var_names.str.replace("PRF1", "Prf1")
    cohort.var_names = cohort.var_names.str.replace("GZMA", "NEWER1")
    np.testing.assert_allclose(ucb.r.easier(cohort, "scores")["scores"]["CYT"], expected)


def test_tied_tmb_gives_the_plain_score_only(cohort):
    cohort.obs["tmb"] = [0] * 30 + list(range(10))
    with pytest.warns(UserWarning, match="too few distinct"):
        assert list(ucb.r.easier(cohort, "final", views="tfs")["final"]) == ["easier_score"]


def test_what_easier_would_get_silently_wrong_is_refused(cohort):
    def refused(data, match, *arguments, **options):
        with pytest.raises(InputError, match=match):
            ucb.r.easier(data.copy(), *arguments, **options)

    refused(cohort, "'cells'", "cells")
    refused(cohort, "no models for 'blca'", cancer_type="blca")
    refused(cohort, "tmb_weight", tmb_weight=0.25)
    refused(cohort[:1], "one sample")
    refused(cohort[:, :120], "pathways need 80%", "pathways")
    refused(cohort[:, cohort.var_names != "CCL3"], "lacks 'CCL3'", "cell_fractions")
    cohort.layers["counts"][0, 50:] = 0
    refused(cohort, "size factors", "pathways")
    cohort.layers["tpm"][0, 0] = np.nan
    refused(cohort, "lacks values for 'CD8A'", "scores")
    set_info(cohort, replace(info(cohort), panel=True))
    refused(cohort, "whole transcriptome", "cell_fractions")
    del cohort.layers["tpm"]
    refused(cohort, "needs TPM")


def test_in_compare_it_is_easiers_score_and_is_marked_transductive(cohort):
    cohort = cohort[cohort.obs["responder"].notna()].copy()
    result = ucb.compare(cohort, ["easier", "easier-tmb"], repeats=1, folds=2, jobs=1)
    final = ucb.r.easier(cohort, "final")["final"]
    rows = result.headline.set_index("method")
    assert rows["transductive"].all()
    for method, column in (("easier", "easier_score"), ("easier-tmb", "w_avg_score")):
        score = final[column].dropna()
        expected = roc_auc_score(cohort.obs["responder"][score.index].astype(int), score)
        assert rows.loc[method, "estimate"] == pytest.approx(expected)


def test_the_method_scores_only_its_batch_and_turns_round_for_survival(cohort):
    train, test = cohort[:30].copy(), cohort[30:].copy()
    test.obs_names = train.obs_names[:10]
    method = ucb.models.Easier(views="cell_fractions", endpoint="os")
    scores = method.fit(train, test).score_samples(test)
    np.testing.assert_allclose(scores, -5.5 * test.to_df("tpm")["CD8A"])
    with pytest.raises(InputError, match="were not in it"):
        method.fit(train).score_samples(test)


def test_without_its_data_the_method_is_not_run(cohort, empty_cache):
    row = ucb.compare(cohort, ["easier", "tmb"], repeats=1, jobs=1).headline.set_index("method")
    assert row.loc["easier", "status"] == "not-run"
    assert "download_easier_data" in row.loc["easier", "note"]


def test_a_block_joins_omc_without_the_pairs_that_were_not_measured(cohort):
    block = ucb.r.easier(cohort, "lr_pairs")["lr_pairs"]
    assert list(block) == ["HLA-DRA_CD4"]
    fitted = ucb.models.OMC("lr", obsm="easier_lr_pairs", k=2).fit(cohort)
    columns = fitted.features_.columns
    assert columns.names[-1] == "easier_lr_pairs:HLA-DRA_CD4"
    assert pd.Series(columns.matrix(cohort)[:, -1], cohort.obs_names).equals(block["HLA-DRA_CD4"])
