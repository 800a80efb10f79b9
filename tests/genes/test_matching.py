import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import simulated
from uc_bridge.genes import match_genes
from uc_bridge.genes.signatures import signatures
from uc_bridge.r import installation

NAMES = ["CD274", "PDL1", "B7H1", "IL8", "CXCL8", "HROB", "C17orf53", "PD1", "PDCD1", "HN1", "JPT1"]


def match(wanted, measured):
    return match_genes(wanted, pd.Index(measured))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("C17orf53", "HROB"),
        ("HN1", "JPT1"),
        ("PDL1", "B7H1"),
        ("SLC9A3R1", "NHERF1"),
        ("ENSG00000018607.6", "ENSG00000018607.7"),
    ],
)
def test_names_meet_in_both_directions_without_r(one, other, monkeypatch):
    monkeypatch.setattr(installation, "find", lambda: pytest.fail("R was looked for"))
    assert match([one, "CD8A"], ["CD8A", other]) == {one: other, "CD8A": "CD8A"}
    assert match([other], ["CD8A", one]) == {other: one}


def test_nothing_is_guessed_or_given_twice():
    assert match(["PDCD1", "LAMC1"], ["PD1", "LAMB2"]) == {}
    assert match(["CD274"], ["PDL1", "B7H1"]) == {}
    assert match(["IL8", "CXCL8"], ["IL8"]) == {"IL8": "IL8"}
    assert match(["PDL1"], ["B7H1", "CD274"]) == {"PDL1": "CD274"}


def test_matching_is_symmetric_one_to_one_and_free_of_order():
    random = np.random.default_rng(0)
    for _ in range(300):
        ours, theirs = (random.permutation(NAMES)[: random.integers(8)].tolist() for _ in "ab")
        found = match(ours, theirs)
        assert len(set(found.values())) == len(found)
        assert found == match(ours[::-1], theirs[::-1])
        assert found == {gene: name for name, gene in match(theirs, ours).items()}


def test_signatures_find_their_genes_under_hgnc_s_symbols(shared):
    hgnc = pd.read_csv(shared / "data/resources/hgnc.tsv.gz", sep="\t", usecols=[1, 10], dtype=str)
    previous = hgnc.set_index("symbol")["prev_symbol"].str.split("|").explode().dropna()
    for signature in signatures().values():
        for part in signature.lists:
            found = match(part.genes, hgnc["symbol"])
            renamed = set(part.genes) & set(previous) - set(hgnc["symbol"])
            for gene in renamed:
                now = set(previous.index[previous == gene])
                assert found.get(gene) in now or now & set(part.genes), gene


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_trained_model_scores_the_same_under_newer_names():
    def named(cohort, names):
        cohort = cohort.copy()
        cohort.var_names = [*names, *cohort.var_names[len(names) :]]
        return cohort

    older, newer = ["C17orf53", "C11orf30", "FAM60A"], ["HROB", "EMSY", "SINHCAF"]
    model = ucb.train(named(simulated(), older), "ridge", repeats=0)
    first, second = (
        ucb.predict(named(simulated(30, seed=1), names), model, top=0)["score"]
        for names in (older, newer)
    )
    np.testing.assert_allclose(first, second, rtol=1e-12)


def test_a_hyphen_that_r_made_a_dot_is_the_same_gene():
    measured = pd.Index(["HLA.A", "HLA.DRB1", "TP53.1"])
    assert match_genes(["HLA-A", "HLA-DRB1", "TP53"], measured) == {
        "HLA-A": "HLA.A",
        "HLA-DRB1": "HLA.DRB1",
    }


def test_a_loc_name_finds_the_symbol_that_its_gene_has_since_been_given():
    assert match_genes(["LOC100093631"], pd.Index(["GTF2IP4"])) == {"LOC100093631": "GTF2IP4"}
    assert match_genes(["GTF2IP4"], pd.Index(["LOC100093631"])) == {"GTF2IP4": "LOC100093631"}
