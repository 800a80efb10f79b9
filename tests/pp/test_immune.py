from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.models.primus.cohorts import LEUKOCYTE, immune_cohort
from uc_bridge.cohort import info, set_info
from uc_bridge.pp.immune import ImmuneNormaliser, immune_sets


@pytest.fixture
def cohort():
    return immune_cohort(80)


def test_both_steps_equal_a_plain_loop(cohort):
    tpm = cohort.to_df("tpm")
    correlation = tpm.corrwith(tpm["PTPRC"], method="spearman")
    first = sorted(correlation.index[correlation > 0.9])
    ratio = {}
    for gene in first:
        after = tpm[gene] / tpm[first].drop(columns=gene).mean(axis=1)
        ratio[gene] = (after.std() / after.mean()) / (tpm[gene].std() / tpm[gene].mean())
    limit = np.median(list(ratio.values()))
    final = [gene for gene in first if ratio[gene] < limit + 1e-9]

    normaliser = ImmuneNormaliser(max_cv_ratio=limit + 1e-9).fit(cohort)
    assert normaliser.candidates_["cv_ratio"].to_dict() == pytest.approx(ratio)
    assert normaliser.genes_ == final
    assert 1 < len(final) < len(first)
    expected = tpm.apply(lambda x: x / tpm[[g for g in final if g != x.name]].mean(axis=1))
    pd.testing.assert_frame_equal(normaliser.transform(cohort), expected)


def test_infiltration_cancels_and_a_sample_stands_alone(cohort):
    normaliser = ImmuneNormaliser(LEUKOCYTE).fit(cohort)
    alone = cohort[[3], ::-1].copy()
    alone.layers["tpm"] *= 7
    pd.testing.assert_frame_equal(
        normaliser.transform(alone, genes=["CD8A", "CD53"]),
        normaliser.transform(cohort)[["CD8A", "CD53"]].iloc[[3]],
    )


def test_a_missing_member_does_not_move_the_factor(cohort):
    cohort.layers["tpm"][:, 0] *= 100
    cohort.layers["tpm"][0, :6] = cohort.layers["tpm"][1:, :6].mean(axis=0)
    normaliser = ImmuneNormaliser(LEUKOCYTE).fit(cohort)
    whole = normaliser.factors(cohort).iloc[0]
    cohort.layers["tpm"][0, 0] = cohort.layers["tpm"][1, :3] = np.nan
    cohort.layers["tpm"][2] = 0
    np.testing.assert_allclose(normaliser.factors(cohort)[:3], [whole, np.nan, np.nan])


def test_a_gap_does_not_cost_a_gene_its_place(cohort):
    cohort.layers["tpm"][0, 0] = cohort.layers["tpm"][1, 1] = np.nan
    assert set(LEUKOCYTE) <= set(ImmuneNormaliser().fit(cohort).genes_)


def test_ptprc_stands_alone_where_nothing_follows_it(cohort):
    normaliser = ImmuneNormaliser().fit(cohort[:, ["PTPRC", "G1", "G2"]].copy())
    assert normaliser.genes_ == ["PTPRC"]
    assert "alone" in normaliser.notes_[0]


def test_refusals(cohort):
    normaliser = ImmuneNormaliser().fit(cohort)
    with pytest.raises(ucb.InputError, match="Unknown immune set 'TCGA-BLCA'"):
        ImmuneNormaliser("TCGA-BLCA").fit(cohort)
    with pytest.raises(ucb.InputError, match="80% of the 38 genes"):
        ImmuneNormaliser("tcga").fit(cohort)
    with pytest.raises(ucb.InputError, match="needs 'PTPRC'"):
        ImmuneNormaliser().fit(cohort[:, 1:].copy())
    with pytest.raises(ucb.InputError, match="Use the published"):
        ImmuneNormaliser().fit(cohort[:5].copy())
    del cohort.layers["tpm"]
    set_info(cohort, replace(info(cohort), scale="log2-cpm"))
    with pytest.raises(
        ucb.InputError, match="made on log2-tpm values, and 'immune-0' holds log2-cpm"
    ):
        normaliser.transform(cohort)
    set_info(cohort, replace(info(cohort), scale="zscore"))
    with pytest.raises(ucb.InputError, match="z-scores"):
        ImmuneNormaliser().fit(cohort)


def test_tcga_gives_back_the_published_set(shared):
    folder = shared / "data" / "tcga_blca"
    cohort = ucb.io.read_cohort(
        folder / "counts.tsv.gz", unit="counts", genes=folder / "genes.tsv.gz"
    )
    normaliser = ImmuneNormaliser().fit(cohort)
    assert [len(genes) for genes in immune_sets().values()] == [38, 32]
    assert len(ucb.genes.match_genes(immune_sets()["tcga"], pd.Index(normaliser.genes_))) >= 32
    assert len(normaliser.genes_) <= 45
