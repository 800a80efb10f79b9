"""TCGA-BLCA, cut down to a tenth of its genes to keep SAM quick."""

import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import cohort_of
from uc_bridge.io.assemble import read_cohort
from uc_bridge.io.mutation_files import read_maf
from uc_bridge.io.mutations import add_mutations
from uc_bridge.tl.mutations import mutation_frequency
from uc_bridge.tl.subtype_assignment import consensus_subtypes, transfer_subtypes
from uc_bridge.tl.subtypes import train_subtypes


@pytest.fixture(scope="module")
def tcga(shared):
    folder = shared / "data/tcga_blca"
    counts = pd.read_csv(folder / "counts.tsv.gz", sep="\t", index_col=0)
    symbols = pd.read_csv(folder / "genes.tsv.gz", sep="\t", index_col=0)["symbol"]
    cpm = (1e6 * counts / counts.sum()).set_axis(symbols.reindex(counts.index))
    x = np.log2(cpm[cpm.index.notna() & ~cpm.index.duplicated() & (cpm.mean(axis=1) > 0.5)].T + 1)
    labels = pd.read_csv(folder / "clinical.tsv", sep="\t", index_col="sample")["mrna_subtype"]
    return cohort_of(x, scale="log2-tpm", panel=False, label=labels)


@pytest.fixture(scope="module")
def trained(tcga):
    cohort = tcga[:, ::10].copy()
    subtypes = train_subtypes(cohort, permutations=5, n_thresholds=8, folds=3)
    shares = pd.crosstab(cohort.obs["subtype"], cohort.obs["label"], normalize="columns")
    return cohort, subtypes, shares[["Basal_squamous", "Luminal_papillary"]]


def test_basal_and_luminal_papillary_separate(trained):
    assert trained[2].min(axis=1).sum() < 0.15


def test_fgfr3_mutations_go_with_the_papillary_class_and_tp53_with_the_basal(trained, shared):
    cohort, _, shares = trained
    maf = pd.read_csv(shared / "data/tcga_blca/mutations.maf.gz", sep="\t", dtype=str)
    two = maf[maf["Hugo_Symbol"].isin(["TP53", "FGFR3"])].reset_index(drop=True)
    add_mutations(cohort, read_maf(two, sequenced=set(maf["Tumor_Sample_Barcode_full"])))
    table = mutation_frequency(cohort, ["TP53", "FGFR3"], groupby="subtype")
    basal, papillary = (table[f"frequency: {name}"] for name in shares.idxmax())
    assert table["n"].tolist() == [406, 406]
    assert papillary["FGFR3"] > 3 * basal["FGFR3"]
    assert basal["TP53"] > papillary["TP53"] + 0.15


def test_transfer_to_imvigor210_follows_its_lund_labels(trained, shared):
    folder = shared / "data/imvigor210"
    cohort = read_cohort(folder / "panel_z.tsv.gz", clinical=folder / "clinical.csv")
    transfer_subtypes(cohort, trained[1])
    shares = pd.crosstab(cohort.obs["subtype"], cohort.obs["Lund2"])
    assert shares[["Basal/SCC-like", "UroA"]].idxmax().tolist() == trained[2].idxmax().tolist()


def test_the_consensus_classes_follow_tcgas_labels(tcga):
    consensus_subtypes(tcga)
    shares = pd.crosstab(tcga.obs["consensus"], tcga.obs["label"], normalize="columns")
    assert shares.loc["Ba/Sq", "Basal_squamous"] > 0.85
    assert shares.loc["LumP", "Luminal_papillary"] > 0.7
