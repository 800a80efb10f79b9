"""Lines of Bioconductor and the tidyverse as one would port them, beside the same lines in R."""

import numpy as np
import pandas as pd
import pytest

from uc_bridge import r


@pytest.fixture(scope="module")
def dds():
    return r.run("DESeq2::DESeq(DESeq2::makeExampleDESeqDataSet(60, 6), quiet = TRUE)")


def test_results_are_pandas_and_go_back_as_results(dds, capsys):
    deseq2 = r.package("DESeq2")
    results = deseq2.results(dds)
    assert type(results) is pd.DataFrame
    assert r.run("identical(x, results(dds))", x=results, dds=dds) is True
    ordered = results.sort_values("pvalue").head(5).assign(mine=1)
    assert r.run("c(class(x), mcols(x)$type[1], metadata(x)$alpha)", x=ordered).tolist() == [
        "DESeqResults",
        "intermediate",
        "0.1",
    ]
    r.package("base").summary(results)
    assert "LFC > 0 (up)" in capsys.readouterr().out
    assert isinstance(r.call("ggplot2::ggplot", results), r.RFigure)


def test_an_experiment_is_selected_and_annotated(dds):
    deseq2 = r.package("DESeq2")
    part = dds[deseq2.counts(dds).sum(axis=1) > 100, :4]
    part["batch"] = pd.Categorical(list("abab"))
    part["colData"] = deseq2.colData(part).assign(lane=[1, 2, 3, 4])
    expected = r.run("sum(rowSums(counts(x)) > 100)", x=dds)
    assert part.shape == (expected, 4)
    assert (list(part["batch"]), list(part.lane)) == (list("abab"), [1, 2, 3, 4])


def test_a_subscript_can_be_left_empty(dds):
    y = r.call("edgeR::DGEList", r.call("counts", dds))
    first = r.call("[", y, [1, 2], slice(None), keep_lib_sizes=False)
    assert first["samples"]["lib.size"].tolist() == y[:2, :]["counts"].sum().tolist()


def test_generics_find_their_s4_methods():
    ranges, base = (
        r.package("GenomicRanges").GRanges(["1:1-5", "1:4-9", "2:1-2"]),
        r.package("base"),
    )
    assert len(base.union(ranges[:1], ranges[1:])) == 2
    assert list(map(len, r.call("split", ranges, ranges["seqnames"]))) == [2, 1]
    assert base.table(r.call("seqnames", ranges)).to_dict() == {"1": 2, "2": 1}
    assert np.asarray(ranges["seqnames"] == "1").tolist() == [True, True, False]
    assert len(ranges[ranges["seqnames"] == "1"]) == 2


def test_groups_last_through_a_change_in_pandas():
    dplyr = r.package("dplyr")
    grouped = dplyr.group_by(r.package("datasets").mtcars, r.code("cyl"))
    for table in (grouped, grouped[grouped["am"] == 1].assign(z=1)):
        counted = dplyr.summarise(table, n_cars=r.code("n()"))
        assert counted["n_cars"].tolist() == table.groupby("cyl").size().tolist()


def test_integer64_keeps_its_value():
    made = "bit64::as.integer64(c('5000000000', NA))"
    reads = r.run(made)
    assert reads.tolist() == [5_000_000_000, pd.NA]
    assert r.run(f"identical(x, {made})", x=reads) is True
    experiment = r.run("SummarizedExperiment::SummarizedExperiment(colData = list(n = x))", x=reads)
    assert experiment.to_anndata().obs["n"].iloc[0] == 5_000_000_000
    assert np.asarray(r.run("bit64::as.integer64('9007199254740993')")).item() == 2**53 + 1


def test_an_annotation_database_is_passed_and_outlives_r():
    database = r.package("org.Hs.eg.db").org_Hs_eg_db
    r.stop()
    assert r.call("mapIds", database, ["TP53"], "ENTREZID", "SYMBOL").to_dict() == {"TP53": "7157"}
