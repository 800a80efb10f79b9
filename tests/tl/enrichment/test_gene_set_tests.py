import gseapy
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import hypergeom

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge import InputError
from uc_bridge.tl import gsea, over_representation, ssgsea

GENES = [f"GENE{number:03d}" for number in range(200)]
SETS = {
    "top $1$": GENES[:20],
    "some": GENES[10:150:5],
    "spread": GENES[3::9],
    "bottom": [*GENES[-25:], "UNMEASURED"],
}


@pytest.fixture(scope="module")
def ranking():
    return pd.Series(np.sort(np.random.default_rng(0).normal(size=200))[::-1], GENES)


@pytest.fixture(scope="module")
def ranked(ranking):
    return gsea(ranking, SETS, jobs=1)


def test_over_representation_equals_fisher_in_r_and_gseapy():
    table = over_representation(GENES[5:30], SETS, background=GENES).set_index("gene_set")
    member = pd.DataFrame({name: np.isin(GENES, genes) for name, genes in SETS.items()}).astype(int)
    code = """p <- sapply(m, function(s) {
      fisher.test(s, seq_along(s) %in% 6:30, alternative = "greater")$p.value
    })
    list(t = data.frame(p_value = p, p_adjusted = p.adjust(p, "BH")))"""
    expected = rscript(code, m=member)["t"]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-9)
    assert table.loc["bottom", ["size", "overlap"]].tolist() == [25, 0]
    assert table.loc["top $1$", "fold_enrichment"] == pytest.approx((15 / 25) / (20 / 200))
    theirs = gseapy.enrich(GENES[5:30], dict(SETS), background=GENES, no_plot=True).res2d
    np.testing.assert_allclose(table.loc[theirs["Term"], "p_value"], theirs["P-value"])


def test_entrez_ids_and_old_symbols_are_the_same_genes(tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_text("ids\t-\t925\t29126\t284106\nold\t-\tCD8A\tC17orf53\nnew\t-\tCD8A\tHROB\n")
    listed = ["CD274", "CD8A", "HROB"]
    table = over_representation(listed, path, background=[*listed, *GENES], min_size=1)
    found = dict(zip(table["gene_set"], table["genes"], strict=True))
    assert found == {"ids": "CD274 CD8A", "old": "CD8A HROB", "new": "CD8A HROB"}


def test_a_set_keeps_its_genes_whatever_the_other_sets_call_them():
    sets = {name: [name] for name in ("PDCD1LG1", "B7H1", "PD-L1")}
    table = over_representation(["CD274"], sets, background=["CD274", *GENES], min_size=1)
    assert table["genes"].tolist() == ["CD274"] * 3


def test_genes_never_detected_or_not_tested_are_no_background():
    cohort = ucb.datasets.simulate(12, 200)
    genes = cohort.var_names
    cohort.X[:, :100], cohort.X[:, 100:160], cohort.X[:, 160:] = np.eye(12)[:, :1], 0, np.nan
    tested = pd.DataFrame({"p_value": [0.5] * 100 + [np.nan] * 100}, genes)
    for background in (cohort, tested):
        row = over_representation(genes[:10], {"a": genes[5:25]}, background=background).iloc[0]
        assert row["background"] == 100
        assert row["p_value"] == pytest.approx(hypergeom.sf(4, 100, 20, 10))


@pytest.mark.parametrize(
    ("genes", "sets", "message"),
    [
        ([], SETS, "list is empty"),
        (["TP53"], SETS, "None of the genes"),
        (GENES, SETS, "whole background"),
        (GENES[:5], {"mouse": ["Cd8a"]}, "No gene of the sets"),
        (GENES[:5], {"small": GENES[:3]}, "Change `min_size`"),
        (GENES[:5], "halmark", "neither a file nor"),
    ],
)
def test_refusals(genes, sets, message):
    with pytest.raises(InputError, match=message):
        over_representation(genes, sets, background=GENES)


def enrichment_score(weights, hit):
    walk = np.cumsum(np.where(hit, weights / weights[hit].sum(), -1 / (~hit).sum()))
    return walk[np.abs(walk).argmax()]


def test_gsea_agrees_with_plain_permutations(ranking, ranked):
    table, weights = ranked.table.set_index("gene_set"), ranking.abs().to_numpy()
    for name, genes in SETS.items():
        walk = ranked.running_score(name)
        assert walk.iloc[walk.abs().argmax()] == pytest.approx(table.loc[name, "es"])
        assert enrichment_score(weights, np.isin(GENES, genes)) == pytest.approx(table["es"][name])
    rng, hit = np.random.default_rng(1), np.isin(GENES, SETS["some"])
    null = np.array([enrichment_score(weights, rng.permutation(hit)) for _ in range(4000)])
    es, nes, p = table.loc["some", ["es", "nes", "p_value"]]
    # Three standard errors of the thousand or so random sets of this sign.
    assert p == pytest.approx((null >= es).sum() / (null > 0).sum(), abs=0.04)
    assert nes == pytest.approx(es / null[null > 0].mean(), rel=0.05)
    assert table.loc["top $1$", "genes"].split() == GENES[:20]
    assert table.loc["bottom", "nes"] < 0 < table.loc["bottom", "p_adjusted"] < 1e-6


def test_gsea_agrees_with_gseapy(ranked):
    sets = {name: sorted(genes) for name, genes in ranked.sets.items()}
    run = gseapy.prerank(ranked.ranking, sets, method="multilevel", threads=1, no_plot=True)
    ours = ranked.table.set_index("gene_set")
    theirs = run.res2d.set_index("Term").loc[ours.index]
    assert ours["es"].tolist() == pytest.approx(theirs["ES"].tolist())
    assert ours["nes"].tolist() == pytest.approx(theirs["NES"].tolist(), rel=0.05)
    assert ours["genes"].tolist() == theirs["Lead_genes"].str.replace(";", " ").tolist()


@pytest.mark.parametrize("top", [12, 20])
def test_a_small_gsea_p_value_is_the_exact_one(top):
    """Only sets within the first `top` genes score as high, since all their weights are equal."""
    ranking = pd.Series(np.r_[np.ones(top), -np.ones(200 - top)], GENES)
    ranking[:top] += np.linspace(1e-9, 0, top)
    ranking[top:] -= np.linspace(0, 1e-9, 200 - top)
    members = GENES[top - 8 : top]
    exact = 2 * hypergeom.pmf(8, 200, top, 8)  # Half of all sets have a positive score.
    found = [gsea(ranking, {"a": members}, min_size=1, seed=seed, jobs=1) for seed in range(8)]
    assert np.mean([each.table["p_value"][0] for each in found]) == pytest.approx(exact, rel=0.5)


def test_gsea_ignores_order_and_threads_even_with_ties(ranking):
    tied = ranking.round(1)
    one, other = gsea(tied, SETS, jobs=1), gsea(tied[::-1], SETS, jobs=2)
    pd.testing.assert_frame_equal(one.table, other.table)
    es = one.table.set_index("gene_set").loc["some", "es"]
    assert one.running_score("some").max() == pytest.approx(es)


def test_gsea_refuses_what_is_no_ranking(ranking):
    unsigned = ranking.abs().to_frame("statistic").assign(method="kruskal-wallis")
    for wrong, message in (
        (unsigned, "no direction"),
        (pd.concat([ranking, ranking]), "repeats"),
        (ranking.where(ranking < 2, np.inf).where(ranking > -1, -np.inf), "infinite"),
    ):
        with pytest.raises(InputError, match=message):
            gsea(wrong, SETS)


def test_ssgsea_follows_its_formula_and_each_sample_stands_alone(tmp_path):
    cohort = ucb.datasets.simulate(12, 80)
    sets = {"a/b": cohort.var_names[:15], "other": cohort.var_names[40::2]}
    scores = ssgsea(cohort, sets, jobs=1)
    order = np.argsort(-cohort.layers["tpm"][10])
    hit, weight = order < 15, np.arange(80, 0, -1) ** 0.25
    walk = np.cumsum(np.where(hit, weight / weight[hit].sum(), -1 / 65))
    assert scores["a_b"].iloc[10] == pytest.approx(walk.mean())
    pd.testing.assert_frame_equal(ssgsea(cohort[[10], ::-1].copy(), sets, jobs=1), scores[10:11])
    cohort.write_h5ad(tmp_path / "c.h5ad")
    pd.testing.assert_frame_equal(ucb.io.load_cohort(tmp_path / "c.h5ad").obsm["ssgsea"], scores)


def test_ssgsea_equals_gseapy_with_ties_walked_in_both_orders():
    cohort = ucb.datasets.simulate(12, 200)
    cohort.layers["tpm"][:6, 8:100] = 0
    sets, walks = {"a": slice(15), "b": slice(90, 200, 3)}, []
    for names in (GENES, GENES[::-1]):
        cohort.var_names = names
        own = {name: names[part] for name, part in sets.items()}
        run = gseapy.ssgsea(cohort.to_df("tpm").T.sort_index(), own, min_size=1, threads=1)
        walks.append(run.res2d.pivot(index="Name", columns="Term", values="ES").astype(float) / 200)
    found = ssgsea(cohort, own, jobs=2)
    assert not np.allclose(*walks)
    np.testing.assert_allclose(found, (sum(walks) / 2).loc[found.index], rtol=0, atol=1e-13)


def test_a_gap_changes_only_its_own_samples_ssgsea():
    cohort = ucb.datasets.simulate(12, 80)
    sets = {"a": cohort.var_names[:15], "small": cohort.var_names[:11]}
    whole, without = (ssgsea(c.copy(), sets, jobs=1) for c in (cohort, cohort[:, 4:]))
    cohort.layers["tpm"][0, :4], cohort.layers["tpm"][1] = np.nan, np.nan
    found = ssgsea(cohort, sets, jobs=1)
    pd.testing.assert_frame_equal(found[2:], whole[2:])
    np.testing.assert_allclose(found[:2], [[without["a"].iloc[0], np.nan], [np.nan, np.nan]])


def test_figures_show_the_numbers(ranked):
    dots, walk = Figure().subplots(2)
    ucb.pl.enrichment_dots(ranked, ax=dots)
    assert dots.collections[-1].get_offsets()[:, 0].tolist() == ranked.table["nes"].tolist()
    assert r"top \$1\$" in [label.get_text() for label in dots.get_yticklabels()]
    ucb.pl.running_score(ranked, "bottom", ax=walk)
    assert [tick[0, 0] for tick in walk.collections[0].get_segments()] == list(range(176, 201))


def test_igg1_tertiles_of_basal_tumours_differ_in_interferon_genes(shared):
    folder = shared / "data/tcga_blca"
    clinical = pd.read_csv(folder / "clinical.tsv", sep="\t", index_col=0)
    basal = clinical.index[clinical["mrna_subtype"] == "Basal_squamous"]
    whole = ucb.io.read_cohort(
        folder / "counts.tsv.gz", genes=folder / "genes.tsv.gz", unit="counts"
    )
    cohort = whole[basal].copy()
    ratio = ucb.tl.igg1_iga(cohort)
    table = ucb.tl.differential(cohort, ratio, cut="tertiles", method="mann-whitney")
    up = table.query("p_adjusted < 0.05 and log2_fold_change > 0")
    # The size of a tertile and these genes are in the PRIMUS paper.
    assert table.attrs["patients"] == {"low": 47, "high": 47}
    assert {"CXCL9", "CXCL10", "CD8A", "GZMB", "PRF1", "IFNG", "CTLA4"} <= set(up.index)
    found = over_representation(up, shared / "data/resources/hallmark.gmt", background=table)
    assert found["gene_set"][0] == "HALLMARK_INTERFERON_GAMMA_RESPONSE"
