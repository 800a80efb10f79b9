import sqlite3
from contextlib import closing

import pytest

from uc_bridge import r
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.annotation import IMMUNE_TERMS, go_genes, go_immune_genes, go_sets


def test_a_term_has_the_genes_of_the_database_file():
    found = go_genes(IMMUNE_TERMS)
    path = r.call("base::system.file", "extdata", "org.Hs.eg.sqlite", package="org.Hs.eg.db")
    query = "select symbol from go_bp_all join gene_info using (_id) where go_id = 'GO:0006954'"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        expected = sorted({symbol for (symbol,) in database.execute(query)})
    assert found.query("term == 'GO:0006954'")["gene"].tolist() == expected
    assert dict(zip(found["term"], found["name"], strict=True)) == IMMUNE_TERMS


def test_immune_genes_hold_descendant_terms_and_no_cell_cycle():
    assert {"CD8A", "KLRK1", "IL22", "IL9R"} <= set(go_immune_genes())
    assert "MKI67" not in go_immune_genes()


def test_an_unknown_term_is_named():
    with pytest.raises(InputError, match="no term 'GO:99'"):
        go_genes("GO:99")


def test_sets_from_the_files_equal_those_from_r_and_survive_a_damaged_cache(empty_cache):
    sets = go_sets("MF")
    for (term, name), rows in go_genes(IMMUNE_TERMS, ontology="MF").groupby(["term", "name"]):
        assert sets[f"{name} ({term})"] == sorted(set(rows["gene"]))
    assert "CXCL9" in sets["cytokine activity (GO:0005125)"]
    (cached,) = empty_cache.rglob("go-MF-*.json")
    assert go_sets("MF") == sets
    cached.write_text("{")
    assert go_sets("MF") == sets
