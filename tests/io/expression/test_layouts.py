"""Where the genes are is read from the labels, whatever the headings say."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, event, given, settings
from hypothesis import strategies as st

from tests.io.expression.made_up import COUNTS, GENES, LOGS, assert_holds, log, made_counts
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort
from uc_bridge.io.expression import genes

SYMBOL, ENTREZ, ENSEMBL = (GENES[name] for name in GENES)
SPELLINGS = {
    "symbols": SYMBOL,
    "symbols from R": SYMBOL.str.replace("-", "."),
    "Ensembl": ENSEMBL + ".7",
    "Entrez": ENTREZ,
    "Entrez from R": "X" + ENTREZ,
    "bar": ENSEMBL + ".2|" + SYMBOL,
    "bar from R": (ENSEMBL + ".2|" + SYMBOL).str.replace(r"\W", ".", regex=True),
    "underscore": SYMBOL + "_" + ENSEMBL,
    "Firehose": SYMBOL + "|" + ENTREZ,
    "DepMap": SYMBOL + " (" + ENTREZ + ")",
    "DepMap from R": SYMBOL + ".." + ENTREZ + ".",
    "tagged": SYMBOL + "-mRNA",
    "probe names": "Endogenous_" + SYMBOL + "_NM_000123.4",
}


def melted(table, gene="what", sample="who", value="n"):
    return table.rename_axis(gene).reset_index().melt(gene, var_name=sample, value_name=value)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("turned", [False, True])
def test_genes_are_found_on_either_side_in_any_spelling(saved, spelling, turned):
    table = COUNTS.set_axis(SPELLINGS[spelling].tolist())
    assert_holds(read_cohort(saved(table.T if turned else table, index_label="x")), COUNTS)


@pytest.mark.parametrize("spelling", ["symbols from R", "bar", "Firehose"])
def test_symbols_are_found_without_r(saved, monkeypatch, spelling):
    monkeypatch.setattr(genes, "unavailable", lambda *_: "R is not installed.")
    assert_holds(read_cohort(saved(COUNTS.set_axis(SPELLINGS[spelling].tolist()).T)), COUNTS)


@pytest.mark.parametrize("first", [1, 1001, 7150])
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("genes", [SYMBOL, ENTREZ], ids=["symbols", "Entrez"])
def test_numbered_samples_are_no_entrez_ids(saved, first, turned, genes):
    counts = made_counts(samples=[str(first + at) for at in range(16)])
    table = counts.set_axis(genes.tolist())
    assert_holds(read_cohort(saved(table.T if turned else table)), counts)


@pytest.mark.parametrize("stem", ["C", "SP", "KRT"])
def test_a_series_of_samples_that_are_named_like_genes_stays_samples(saved, stem):
    counts = made_counts(samples=[f"{stem}{at}" for at in range(1, 10)])
    assert_holds(read_cohort(saved(counts.T)), counts)


def test_where_either_side_could_be_the_genes_an_option_or_the_clinical_table_decides(saved):
    table = COUNTS.iloc[:4, :3].set_axis(["MYC", "TP53", "PTEN"], axis=1)
    with pytest.raises(InputError, match="genes_in='rows' or genes_in='columns'"):
        read_cohort(path := saved(table))
    assert_holds(read_cohort(path, genes_in="columns"), table.T)
    assert_holds(read_cohort(path, clinical=pd.DataFrame({"id": table.columns})), table)


@pytest.mark.parametrize("genes", [["CD4"], ["CD4", "CD19", "CD68"], ["VIM", "B2M"]])
@pytest.mark.parametrize("turned", [False, True])
def test_a_tiny_panel(saved, genes, turned):
    table = LOGS.loc[genes]
    assert_holds(read_cohort(saved(table.T if turned else table), unit="log2"), table)


@pytest.mark.parametrize("names", [SYMBOL.str.title(), ENSEMBL.str.replace("ENSG", "ENSMUSG")])
def test_another_species_is_named(saved, names):
    table = COUNTS.set_axis(names.tolist())
    cohort = read_cohort(saved(table.T))
    assert_holds(cohort, table)
    assert "not human genes" in log(cohort)


@pytest.mark.parametrize(
    "order",
    ["kind u *", "* u", "text v u *", "w kind *", "kind w *"],
)
def test_the_column_of_genes_may_stand_anywhere_under_any_name(saved, order):
    extra = {"kind": ["coding", "other"] * 16, "text": "a protein like " + SYMBOL}
    table = COUNTS.reset_index(drop=True).assign(u=SYMBOL, v=ENSEMBL, w=ENTREZ, **extra)
    columns = [name for part in order.split() for name in (COUNTS if part == "*" else [part])]
    assert_holds(read_cohort(saved(table[columns], index=False)), COUNTS)


def test_of_several_columns_of_sample_ids_the_clinical_table_picks_one(saved):
    runs = [f"run{at}" for at in range(16)]
    table = COUNTS.T.reset_index(names="code").set_axis(runs)
    clinical = pd.DataFrame({"sample": COUNTS.columns, "age": range(50, 66)})
    cohort = read_cohort(saved(table), clinical=clinical)
    assert_holds(cohort, COUNTS)
    assert cohort.obs["age"].tolist() == list(range(50, 66))


@pytest.mark.parametrize("order", ["what who n", "who what n", "n what who", "who n what"])
@pytest.mark.parametrize("spelling", ["symbols", "Entrez", "bar"])
def test_a_long_table_in_any_order(saved, order, spelling):
    counts = made_counts(samples=[f"{at:04}" for at in range(40, 56)])
    table = melted(counts.set_axis(SPELLINGS[spelling].tolist())).sample(frac=1, random_state=0)
    assert_holds(read_cohort(saved(table[order.split()], index=False)), counts)


def test_a_long_table_brings_what_it_says_of_samples_and_genes(saved):
    table = melted(COUNTS).assign(
        response=lambda t: np.where(t["who"] < "P05", "PR", "PD"),
        length=lambda t: t["what"].str.len() * 500,
    )
    for source in (table, saved(table)):
        cohort = read_cohort(source)
        assert_holds(cohort, COUNTS)
        assert (cohort.obs["responder"].sum(), cohort.var.loc["CD4", "length"]) == (4, 1500)


def test_of_several_measures_the_unit_or_an_option_picks_one(saved):
    table = melted(COUNTS).assign(v=melted(LOGS)["n"])
    with pytest.raises(InputError, match=r"'n', 'v'.*keep="):
        read_cohort(saved(table))
    assert_holds(read_cohort(saved(table), keep="v", unit="log2"), LOGS)
    assert_holds(read_cohort(saved(table.rename(columns={"n": "read_count"}))), COUNTS)
    wide = saved(COUNTS.add_suffix("_count").join(LOGS.add_suffix(".vst")))
    assert_holds(read_cohort(wide), COUNTS)
    assert_holds(read_cohort(wide, keep="vst", unit="log2"), LOGS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (melted(COUNTS).assign(who=lambda t: t.index // 64 + 1), "several rows for one gene"),
        (melted(COUNTS).drop(columns="who"), "512 rows for only 32 names"),
        (melted(COUNTS)[1:], "lacks 1 values"),
        (COUNTS.set_axis(["coding", "other"] * 16).reset_index(), "32 rows for only 2 names"),
    ],
)
def test_many_rows_are_never_added_up_into_few(saved, table, message):
    with pytest.raises(InputError, match=message):
        read_cohort(saved(table, index=False))


def test_values_are_not_taken_for_ids(saved):
    with pytest.raises(InputError, match="no column of IDs"):
        read_cohort(saved(COUNTS, index=False))
    with pytest.raises(InputError, match="no column of IDs"):
        read_cohort(saved(COUNTS.T, index=False))


WORDS = st.from_regex(r"[a-z]{3,8}(_[a-z]{2,4})?", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=60, phases=[Phase.generate])
@given(
    seed=st.integers(0, 10**6),
    names=st.lists(WORDS, min_size=7, max_size=7, unique=True),
    spelling=st.sampled_from(list(SPELLINGS)),
    layout=st.sampled_from(["rows", "columns", "long"]),
    logged=st.booleans(),
    pads=st.sets(st.sampled_from(["outcome", "group", "position", "mean"])),
)
def test_renamed_turned_melted_or_padded_it_is_the_same_cohort_or_a_refusal(
    tmp_path_factory, seed, names, spelling, layout, logged, pads
):
    rng = np.random.default_rng(seed)
    expected = np.log2(made_counts(seed) + 1).round(3) if logged else made_counts(seed)
    table = expected.set_axis(SPELLINGS[spelling].tolist())
    of_genes = {"position": rng.integers(10**4, 10**8, 32), "mean": table.mean(axis=1).round(2)}
    of_samples = {"outcome": rng.integers(0, 2, 16), "group": rng.choice(list("ABCD"), 16)}
    named = dict(zip(["outcome", "group", "position", "mean"], names[3:], strict=True))
    of_genes, of_samples = (
        pd.DataFrame({named[pad]: values for pad, values in side.items() if pad in pads}, index)
        for side, index in ((of_genes, table.index), (of_samples, table.columns))
    )
    if layout == "long":
        table = melted(table, *names[:3]).join(of_genes, on=names[0]).join(of_samples, on=names[1])
    else:
        table = pd.concat([table.join(of_genes), of_samples.T])
        table = (table if layout == "rows" else table.T).reset_index(names=names[0])
    table = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(table.to_csv(index=False))
    try:
        cohort = read_cohort(path, unit="log2" if logged else "counts")
    except InputError as error:
        event("refused")
        assert pads, "Only padding can leave a doubt."
        assert "=" in str(error)  # noqa: PT017
    else:
        assert_holds(cohort, expected)


def test_in_a_long_table_a_genes_position_is_not_taken_for_its_id(saved):
    table = melted(COUNTS.set_axis(GENES["entrez"].tolist()), "a", "b", "value")
    table.insert(0, "where", table["a"].astype(int) * 1000 + 10**9)
    assert_holds(read_cohort(saved(table[["b", "where", "a", "value"]], index=False)), COUNTS)
