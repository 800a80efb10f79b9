from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge import InputError
from uc_bridge.cohort import info, set_info
from uc_bridge.tl import differential
from uc_bridge.tl.differential_expression import COLUMNS

PLAIN_R = """
two <- d$arm != "c"
each <- function(test) {
  found <- t(sapply(x, test))
  cbind(found, adjusted = p.adjust(found[, "p"], "BH"))
}
between <- function(f, v) f(v[d$arm == "b"], v[d$arm == "a"])
design <- model.matrix(~ age + arm, d[two, ])
fit <- limma::eBayes(limma::lmFit(t(x[two, ]), design), trend = TRUE)
list(
  welch = each(function(v) {
    t <- between(t.test, v)
    c(p = t$p.value, statistic = t$statistic[[1]], change = -diff(t$estimate)[[1]], se = t$stderr)
  }),
  "mann-whitney" = each(function(v) c(
    p = between(function(b, a) wilcox.test(b, a, exact = FALSE)$p.value, v),
    change = between(function(b, a) median(b, na.rm = TRUE) - median(a, na.rm = TRUE), v)
  )),
  "kruskal-wallis" = each(function(v) {
    k <- kruskal.test(v, factor(d$arm))
    c(p = k$p.value, statistic = k$statistic[[1]])
  }),
  limma = with(limma::topTable(fit, "armb", Inf, sort.by = "none"), data.frame(
    p = P.Value, adjusted = adj.P.Val, change = logFC, statistic = t, row.names = names(x)
  ))
)
"""
OURS = {"p": "p_value", "adjusted": "p_adjusted", "change": "log2_fold_change"}


@pytest.fixture(scope="module")
def cohort():
    """Three arms, with ties and a gap. The first gene is raised in arm b."""
    made = ucb.datasets.simulate(45, 60)
    made.obs["arm"] = np.resize(["a", "b", "c"], 45)
    made.X = made.X.round(1)
    made.X[made.obs["arm"] == "b", 0] += 5
    made.X[3, 1] = np.nan
    return made


@pytest.fixture(scope="module")
def in_r(cohort):
    return rscript(PLAIN_R, x=cohort.to_df(), d=cohort.obs[["arm", "age"]])


@pytest.mark.parametrize("method", ["welch", "mann-whitney", "kruskal-wallis", "limma"])
def test_equals_plain_r(cohort, in_r, method):
    options = {} if method == "kruskal-wallis" else {"group": "b", "reference": "a"}
    options["covariates"] = ["age"] if method == "limma" else []
    table = differential(cohort, "arm", method=method, expressed_only=False, **options)
    expected = in_r[method].rename(columns=OURS)
    assert table.columns.tolist() == [*COLUMNS, "derived_from"]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-8)
    best = table.iloc[0]
    assert (best.name, best["group"]) == (cohort.var_names[0], "b")
    assert min(best["statistic"], best["log2_fold_change"]) > 3


def test_deseq2_equals_the_adapter(cohort):
    table = differential(cohort, "responder", method="deseq2", expressed_only=False, jobs=1)
    known = cohort[cohort.obs["responder"].notna()]
    direct = ucb.r.deseq2(known, design="~ responder", contrast=("responder", True, False), jobs=1)
    np.testing.assert_allclose(table[direct.columns], direct.loc[table.index], rtol=1e-6)


def test_order_and_second_samples_change_nothing(cohort):
    again = cohort[:9].copy()
    again.obs_names += "-later"
    again.X = again.X + 9
    both = anndata.concat([cohort, again], uns_merge="first")[::-1, ::-1].copy()
    both.obs["patient"] = both.obs_names.str.removesuffix("-later")
    tables = [differential(each, "arm", method="welch") for each in (cohort, both)]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0]["group"].unique().tolist() == ["a", "b", "c"]
    assert set(tables[0]["reference"]) == {"rest"}


def test_a_cut_tests_high_against_low_and_skips_silent_genes(cohort):
    quiet = cohort.copy()
    quiet.X[:, 2] = np.linspace(0, 0.5, 45)
    level = pd.Series(np.arange(45.0), cohort.obs_names)
    quiet.X[:, 3] = level
    table = differential(quiet, level[::-1], cut="tertiles", method="mann-whitney")
    assert table.attrs["patients"] == {"low": 15, "high": 15}
    assert table.loc[cohort.var_names[3], "log2_fold_change"] == 37 - 7
    assert cohort.var_names[2] not in table.index


def test_z_scores_give_no_fold_change(cohort):
    scaled = cohort.copy()
    set_info(scaled, replace(info(cohort), unit="zscore", scale="zscore"))
    table = differential(scaled, "arm", method="welch")
    assert "z_difference" in table
    assert "log2_fold_change" not in table


def test_scanpy_reads_and_draws_the_stored_result(cohort, tmp_path):
    import scanpy as sc

    stored = cohort.copy()
    table = differential(stored, "arm", method="welch", group="b", reference="a", key="de")
    stored.write_h5ad(tmp_path / "c.h5ad")
    stored = anndata.read_h5ad(tmp_path / "c.h5ad")
    for group, sign in (("b", 1), ("a", -1)):
        read = sc.get.rank_genes_groups_df(stored, group, key="de").set_index("names")
        assert read["scores"].is_monotonic_decreasing
        assert np.allclose(read["logfoldchanges"][table.index], sign * table["log2_fold_change"])
        assert np.allclose(read["pvals_adj"][table.index], table["p_adjusted"])
    plot = sc.pl.rank_genes_groups_dotplot(
        stored, key="de", n_genes=2, dendrogram=False, return_fig=True
    )
    means = plot.dot_color_df[cohort.var_names[0]]
    assert means["b"] > means["a"] + 4


def test_scanpy_gets_each_groups_own_change_beside_untested_genes(cohort):
    import scanpy as sc

    stored, gene = cohort.copy(), cohort.var_names[0]
    stored.X[:, 5] = 0
    differential(stored, "arm", method="kruskal-wallis", key="de")
    plot = sc.pl.rank_genes_groups_matrixplot(
        stored,
        key="de",
        n_genes=1,
        values_to_plot="logfoldchanges",
        dendrogram=False,
        return_fig=True,
    )
    x, arm = cohort.to_df()[gene], cohort.obs["arm"]
    expected = {name: x[arm == name].median() - x[arm != name].median() for name in "abc"}
    assert plot.values_df[gene].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("groupby", "options", "message"),
    [
        ("tmb", {}, "continuous"),
        ("arm", {"cut": "median"}, "holds groups"),
        ("arm", {"group": "d"}, "No patient has 'd'"),
        ("arm", {"group": "a", "reference": "a"}, "both 'a'"),
        ("arm", {"method": "welch", "covariates": "age"}, "cannot adjust"),
        ("arm", {"method": "kruskal-wallis", "group": "a"}, "all groups at once"),
        ("arm", {"method": "anova"}, "Unknown method"),
        ("patient", {"method": "welch"}, "has one patient"),
    ],
)
def test_refusals(cohort, groupby, options, message):
    with pytest.raises(InputError, match=message):
        differential(cohort, groupby, **options)
