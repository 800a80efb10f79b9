import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.genes.symbols import approved_symbols


def test_the_default_has_symbols_but_no_aliases_or_placeholders():
    symbols = approved_symbols()
    assert {"TP53", "HLA-DRA", "KMT2D", "C1orf54"} <= symbols
    assert not {"P53", "MLL2", "RP11-34P13.7", "LOC729737"} & symbols


@pytest.mark.parametrize("names", [("symbol", "status"), ("Approved symbol", "Status")])
def test_an_hgnc_table_gives_its_approved_rows(names):
    table = pd.DataFrame([("TP53", "Approved"), ("OLD1", "Entry Withdrawn")], columns=names)
    assert approved_symbols(table) == {"TP53"}


def test_another_table_is_refused():
    with pytest.raises(InputError, match="no column 'symbol'"):
        approved_symbols(pd.DataFrame({"gene": ["TP53"]}))
