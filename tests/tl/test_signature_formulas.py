"""The formulas of the collection, against plain R, and wherever a method is accepted."""

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.signatures import collection_specs
from uc_bridge.tl.signatures import SignatureScore, score_collection

ONE_OF_EACH_KIND = ["impres", "cox-is", "mhc2-liu", "immunophenoscore", "tmescore", "ipres"]

IN_R = """
x <- log2(as.matrix(tpm) + 1)
set <- function(name) lists$gene[lists$list == name]
level <- function(name) rowMeans(x[, set(name), drop = FALSE])
z <- function(name) rowMeans(scale(x[, set(name), drop = FALSE]))
component <- function(name) {
  first <- prcomp(x[, set(name)], scale. = TRUE)$x[, 1]
  first * sign(cor(first, z(name)))
}
within <- t(scale(t(x)))
cells <- function(...) rowMeans(sapply(paste0("ips-", c(...)), \\(n) rowMeans(within[, set(n)])))
checkpoints <- cbind(within[, set("ips-costimulators")], -within[, set("ips-checkpoints")])
running_sum <- function(sample, members) {
  ranks <- sort(rank(sample), decreasing = TRUE)
  inside <- names(ranks) %in% members
  hits <- cumsum(inside * ranks^0.25) / sum(inside * ranks^0.25)
  sum(hits - cumsum(!inside) / sum(!inside)) / length(ranks)
}
list(scores = data.frame(
  impres = rowSums(x[, pairs$first] > x[, pairs$second]),
  "cox-is" = level("cox-is-promoting") / level("cox-is-inhibiting"),
  "ifny-ims" = level("ifny10") - level("ims"),
  "cxcl9-spp1" = x[, "CXCL9"] - x[, "SPP1"],
  "apm-wang" = z("apm-wang") - rowMeans(scale(x)),
  predictio = z("predictio-sensitive") - z("predictio-resistant"),
  tmescore = component("tmescore-immune") - component("tmescore-stromal"),
  immunophenoscore = cells("mhc") + rowMeans(checkpoints) - cells("mdsc", "treg") +
    cells("act-cd4", "act-cd8", "tem-cd4", "tem-cd8"),
  "mhc2-liu" = apply(x, 1, running_sum, set("mhc2-liu")),
  check.names = FALSE
))
"""


@pytest.fixture(scope="module")
def whole():
    """A transcriptome with every gene of the collection, and no tied values."""
    cohort = ucb.datasets.simulate(24, 5100, effect=2)
    wanted = {gene for each in signatures().values() for gene in each.genes}
    absent = sorted(wanted - set(cohort.var_names))
    cohort.var_names = [*cohort.var_names[: -len(absent)], *absent]
    cohort.layers["tpm"] += np.random.default_rng(0).uniform(0, 0.01, cohort.shape)
    return cohort


def scores_of(cohort, name):
    return score_collection(cohort, [signatures()[name]]).scores[name]


def test_formulas_equal_plain_r(whole):
    lists = {part.name: part.genes for each in signatures().values() for part in each.lists}
    expected = rscript(
        IN_R,
        tpm=whole.to_df("tpm"),
        lists=pd.Series(lists).explode().rename_axis("list").reset_index(name="gene"),
        pairs=pd.DataFrame(signatures()["impres"].pairs, columns=["first", "second"]),
    )["scores"]
    found = score_collection(whole).scores
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-10, err_msg=name)


def test_ssgsea_is_that_of_tl_ssgsea_with_ties_too(whole):
    cohort = whole.copy()
    cohort.layers["tpm"] = cohort.layers["tpm"].round(-1)
    expected = ucb.tl.ssgsea(cohort, {"set": signatures()["c-ecm"].genes}, jobs=1)["set"]
    np.testing.assert_allclose(scores_of(cohort, "c-ecm"), expected, atol=1e-12)


def test_measured_pairs_count_for_those_that_are_not(whole):
    tpm = whole.to_df("tpm")
    wins = sum(tpm[a] > tpm[b] for a, b in signatures()["impres"].pairs if b != "VSIR")
    fewer = whole[:, whole.var_names != "VSIR"]
    np.testing.assert_allclose(scores_of(fewer, "impres"), wins * 15 / 14)
    # These two of its 15 genes are in 9 of the pairs.
    without = score_collection(whole[:, ~whole.var_names.isin(["CD86", "CD40"])])
    assert "CD86" in without.not_scored["impres"]


def test_a_ratio_over_nothing_is_no_score(whole):
    cohort = whole.copy()
    cohort.layers["tpm"][0, cohort.var_names.isin(signatures()["cox-is"].lists[1].genes)] = 0
    assert scores_of(cohort, "cox-is").isna().tolist() == [True] + [False] * 23


def test_the_collection_scores_as_each_method_does_alone(whole):
    cohort = whole.copy()
    gaps = np.random.default_rng(0).random(cohort.shape) < 0.01
    cohort.layers["tpm"][gaps] = np.nan
    found = score_collection(cohort)
    assert not found.not_scored
    for spec in collection_specs():
        alone = type(spec.estimator)(spec.estimator.signature).fit(cohort).score_samples(cohort)
        np.testing.assert_allclose(found.toward_response[spec.name], alone, atol=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_signature_of_a_panel_has_a_score_or_a_reason(whole):
    found = score_collection(whole[:, whole.var_names[:1100]])
    assert set(found.scores) | set(found.not_scored) == set(found.signatures) >= set(signatures())
    assert not set(found.scores) & set(found.not_scored)
    assert found.column("ipres") is None
    assert "at least 5,000 genes" in found.not_scored["mhc1-liu"]
    panel = whole[:, signatures()["mhc1-liu"].genes].copy()
    assert score_collection(panel).column("mhc1-liu") == "mhc1-liu-z"
    ran = ucb.compare(panel, "mhc1-liu", repeats=1, folds=2, jobs=1).headline
    assert ran.set_index("method")["status"].to_dict() == {
        "mhc1-liu": "not-run",
        "mhc1-liu-z": "ok",
    }


def test_the_collection_beside_a_named_signature_may_be_incomplete():
    cohort = ucb.datasets.simulate(10, 100)
    assert "mine" in ucb.tl.score_signatures(cohort, ["signatures", {"mine": ["CXCL9"]}])
    with pytest.raises(ucb.InputError, match="'ipres' needs 80%"):
        ucb.tl.score_signatures(cohort, ["signatures", "ipres"])


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_a_score_depends_on_neither_file_order_nor_other_patients(whole, name):
    fitted = SignatureScore.learn(signatures()[name], whole)
    np.testing.assert_allclose(fitted.score(whole[3:4, ::-1]), fitted.score(whole)[3], rtol=1e-12)
    np.testing.assert_allclose(scores_of(whole[::-1, ::-1], name)[::-1], fitted.score(whole))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_a_saved_signature_scores_as_the_collection_does(whole, name, tmp_path):
    ucb.train(whole, name, repeats=0).save(tmp_path / "m.ucb")
    found = ucb.predict(whole, ucb.load_model(tmp_path / "m.ucb"), top=0)["score"]
    sign = 1 if signatures()[name].high_means == "response" else -1
    np.testing.assert_allclose(found, sign * scores_of(whole, name), atol=1e-10)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_score_from_ranks_is_explained_by_its_own_genes(whole):
    explained = ucb.shap_values(whole[:3].copy(), ucb.train(whole, "mhc1-liu", repeats=0))
    assert set(explained.values) == set(signatures()["mhc1-liu"].genes)
    total = explained.base_value + explained.values.sum(axis=1)
    np.testing.assert_allclose(total, scores_of(whole, "mhc1-liu")[:3], atol=1e-10)
