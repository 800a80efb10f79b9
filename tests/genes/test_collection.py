"""What must hold for every entry of the collection of published signatures."""

import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import PUBLIC_COHORT
from uc_bridge.evaluate.chosen_methods import choose
from uc_bridge.genes.signatures import signatures
from uc_bridge.io.signatures import names_a_gene
from uc_bridge.models.registry import registry
from uc_bridge.pp.origins import is_known_origin

ALL = list(signatures().values())
RELEASED = {
    *("ifny", "ayers-expis", "tcell-inflamed", "cyt", "roh-is", "chemokines", "davoli-is"),
    *("tls", "rir", "tge8", "pan-f-tbrs", "cd8t", "tide-t-exhaust"),
}


def test_every_entry_says_what_it_is_and_where_it_is_from():
    table = ucb.published_signatures()
    assert len(table) >= 40
    assert table[["title", "summary", "formula", "checked_against"]].map(bool).all(axis=None)
    assert table["reference"].str.contains(r"et al\. \d{4}, ").all()
    assert set(table["high_means"]) == {"response", "resistance"}
    assert [each.name for each in ALL if not is_known_origin(each.derived_from or "")] == []


def test_no_list_is_there_twice():
    assert len({frozenset(each.genes) for each in ALL}) == len(ALL)
    for part in (part for each in ALL for part in each.lists):
        assert len(set(part.genes)) == len(part.genes), part.name


def test_no_name_takes_a_genes_place():
    """`compare(cohort, "CXCL9")` means the gene. TLS, an alias of FUS, is older than this rule."""
    names = {name.upper() for name in signatures().keys() - RELEASED}
    assert [name for name in names if names_a_gene(name, ())] == []


def test_symbols_are_todays(shared):
    current = set(pd.read_csv(shared / "data/resources/hgnc.tsv.gz", sep="\t", usecols=[1]).symbol)
    older = {part.name for name in RELEASED for part in signatures()[name].lists}
    genes = {g for each in ALL for part in each.lists if part.name not in older for g in part.genes}
    # HGNC has no symbol for these.
    assert {gene for gene in genes - current if not gene.startswith("LOC")} == {"TARP"}


def test_one_name_asks_for_all_and_the_default_has_not_grown():
    assert [spec.name for spec in choose("tmb,signatures", "os")] == ["tmb", *signatures()]
    assert {spec.name for spec in choose(None, "response")} & set(signatures()) == RELEASED
    assert set(ucb.models.table()["method"]) & set(signatures()) == RELEASED


def test_every_method_has_a_title_of_its_own():
    titles = [spec.display_name for spec in registry().values()]
    assert all(titles)
    assert len(set(titles)) == len(titles)
    assert choose({"mine": "ifny"}, "response")[0].title == "mine"


@pytest.mark.parametrize(
    ("cohort", "made", "not_made"),
    [
        ("roh2017", "roh-is", "predictio"),
        ("jerby-arnon2018", "rir", "tls"),
        ("hugo2016", "ipres", "impres"),
        ("gide2019", "ifny-ims", "predictio"),
        ("liu2019", "mhc2-liu-z", "ifny"),
        ("snyder2017", "lrrc15-caf", "cxcl13-mrna"),
    ],
)
def test_a_signature_knows_the_cohorts_that_made_it(cohort, made, not_made):
    patients = ucb.datasets.simulate(10, 50)
    patients.obs[PUBLIC_COHORT] = cohort
    assert ucb.models.get(made).was_made_with(patients)
    assert not ucb.models.get(not_made).was_made_with(patients)


def test_a_part_of_a_name_leads_to_the_whole():
    with pytest.raises(ucb.InputError, match="Did you mean 'apm-thompson' or 'apm-wang'"):
        ucb.models.get("apm")
