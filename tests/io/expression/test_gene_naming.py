import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import info
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.io import read_cohort
from uc_bridge.io.expression import genes


def table(names):
    return pd.DataFrame({"s": 100.0 * np.arange(1, len(names) + 1)}, index=names)


def log(cohort):
    return "\n".join(info(cohort).log)


def test_copies_on_x_and_y_merge_by_the_unit_s_rule():
    ids = ["ENSG00000002586.20", "ENSG00000002586.20_PAR_Y", "ENSG00000153563.15"]
    counts, logged = read_cohort(table(ids)), read_cohort(table(ids) / 50, unit="log2")
    assert counts.to_df("counts").loc["s"].to_dict() == {"CD99": 300, "CD8A": 300}
    assert logged.to_df().loc["s"].to_dict() == {"CD99": 3, "CD8A": 6}
    assert counts.var.loc["CD99", "source_id"] == ";".join(ids[:2])


@pytest.mark.parametrize("reason", [None, "R is not installed."])
def test_symbols_come_out_the_same_without_r(reason, monkeypatch):
    monkeypatch.setattr(genes, "unavailable", lambda *_: reason)
    cohort = read_cohort(table(["C17orf53", "C10orf12", "LCOR", "PD1", "7-Sep", "1-Mar"]))
    assert list(cohort.var_names) == ["HROB", "C10orf12", "LCOR", "PD1", "SEPTIN7", "1-Mar"]
    assert "1-Mar (MARCHF1 or MTARC1)" in log(cohort)
    assert "C10orf12 (LCOR)" in log(cohort)
    np.testing.assert_array_equal(gene_matrix(cohort, ["LCOR", "C17orf53"], "counts"), [[300, 100]])


def test_an_id_settles_a_doubtful_name_and_leaves_the_others():
    ids = ["55016", "64757", "5133", "925", "926"]
    genes = pd.DataFrame({"id": ids, "symbol": ["1-Mar", "1-Mar", "PD1", "CD8A", "NEWNAME1"]})
    cohort = read_cohort(table(ids), genes=genes)
    assert list(cohort.var_names) == ["MARCHF1", "MTARC1", "PDCD1", "CD8A", "NEWNAME1"]


def test_probe_numbers_are_not_taken_for_entrez_ids():
    ids = ["925", "926", "5133"]
    genes = pd.DataFrame({"id": ids, "symbol": ["TP53", "IL8", None]})
    assert list(read_cohort(table(ids), genes=genes).var_names) == ["TP53", "CXCL8", "5133"]


def test_an_hgnc_file_names_the_genes(tmp_path):
    (tmp_path / "hgnc.csv").write_text("symbol,prev_symbol\nNEW1,OLD1|OLD2\nCD8A,\n")
    cohort = read_cohort(table(["OLD2", "IL8"]), hgnc=tmp_path / "hgnc.csv")
    assert list(cohort.var_names) == ["NEW1", "IL8"]


def test_tcga_needs_no_gene_table(shared):
    folder = shared / "data/tcga_blca"
    counts = pd.read_csv(folder / "counts.tsv.gz", sep="\t", index_col=0, usecols=range(21))
    default, own = read_cohort(counts), read_cohort(counts, genes=folder / "genes.tsv.gz")
    assert "approximate" in log(default)
    assert "approximate" not in log(own)
    assert "tpm" not in read_cohort(counts, default_lengths=False).layers
    ratio = (default.var["length"] / own.var["length"])[
        own.var_names[own.X.mean(axis=0) > 3].intersection(default.var_names)
    ].dropna()
    assert len(ratio) > 9000
    assert ratio.between(0.5, 2).mean() > 0.65
    for cohort in (default, own):
        ucb.tl.score_signatures(cohort)
    ours, theirs = default.obsm["signatures"], own.obsm["signatures"]
    agreement = ours.corrwith(theirs)
    assert agreement.drop("impres").min() > 0.95
    assert agreement["impres"] > 0.8  # It compares genes within a sample, so their lengths matter.
