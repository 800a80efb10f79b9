import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif

from uc_bridge import r
from uc_bridge.cohort import outcome
from uc_bridge.datasets.simulated import simulate
from uc_bridge.models.logitda_fitting import Domains, bw_ratio, is_informative, rank_candidates

CONTRAST = {"design": "~ responder", "contrast": ("responder", True, False)}


def ranked(cohort, test="auto"):
    return rank_candidates(Domains.of(cohort, None), test=test, fdr=0.1, count=500, min_genes=15)


def test_the_bw_ratio_is_f_over_its_degrees_of_freedom(train):
    y = outcome(train, "response").event
    np.testing.assert_allclose(bw_ratio(train.X, y), f_classif(train.X, y)[0] / (len(y) - 2))


def test_counts_go_through_deseq2_and_hist_and_loc_genes_are_left_out():
    cohort = simulate(60, 80, effect=4)
    expected = r.deseq2(cohort, jobs=1, **CONTRAST).query("p_adjusted < 0.1").index
    renamed = dict(zip(expected, ["HIST1H4C", "LOC100", "H2BC5", "H2AX"], strict=False))
    cohort.var_names = [renamed.get(gene, gene) for gene in cohort.var_names]
    table, notes = ranked(cohort)
    assert set(table.index) == {"H2AX", *expected[4:]}
    assert table["bw_ratio"].is_monotonic_decreasing
    assert notes == ["genes were tested by DESeq2"]
    assert ranked(cohort, "limma")[1] == ["genes were tested by limma"]


def test_with_no_signal_the_smallest_p_values_are_taken(train):
    shuffled = train.copy()
    shuffled.obs["responder"] = np.arange(train.n_obs) % 4 == 0
    table, notes = ranked(shuffled)
    assert set(table.index) == set(r.limma(shuffled, **CONTRAST)["p_value"].nsmallest(15).index)
    assert notes == [
        "genes were tested by limma, as the cohort has no counts",
        "under 15 genes passed FDR < 0.1, so the 15 smallest p-values were taken",
    ]


@pytest.mark.parametrize("gene", ["CXCL9", "LOX", "H2AZ1", "H3-3A", "H1-10", "H19", "HIRA"])
def test_other_genes_stay(gene):
    assert is_informative(gene)


def test_every_former_hist_gene_is_left_out_under_its_current_name(shared):
    hgnc = pd.read_csv(
        shared / "data/resources/hgnc.tsv.gz", sep="\t", usecols=["symbol", "prev_symbol"]
    )
    renamed = hgnc.loc[hgnc["prev_symbol"].str.contains(r"\bHIST\d", na=False), "symbol"]
    assert len(renamed) > 80
    assert not any(map(is_informative, renamed))
