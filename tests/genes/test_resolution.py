import gzip
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.genes import resolve
from uc_bridge.genes.rebuild import synonyms_text
from uc_bridge.genes.symbols import FILE

HGNC = pd.DataFrame(
    {
        "Approved symbol": ["HROB", "AAA1", "BBB1", "GONE1"],
        "Status": ["Approved", "Approved", "Approved", "Entry Withdrawn"],
        "Previous symbols": ["C17orf53", "OLD1, OLD2", None, None],
        "Alias symbols": [None, "BOTH|BBB1", "BOTH, OLD1", None],
        "NCBI Gene ID": [78995, None, 77, 78],
        "Ensembl gene ID": ["ENSG00000125319", None, None, None],
    }
)


@pytest.mark.parametrize(
    ("name", "symbol", "how"),
    [
        ("CD274", "CD274", "current"),
        ("ENSG00000120217.14", "CD274", "ensembl"),
        ("ENSG00000002586.20_PAR_Y", "CD99", "ensembl"),
        ("ENSGR0000002586.16", "CD99", "ensembl"),
        ("ENSG00000143384", "MCL1", "ensembl"),
        ("ENSG00000198804", "MT-CO1", "ensembl"),
        (29126, "CD274", "entrez"),
        (29126.0, "CD274", "entrez"),
        (" PD-L1 ", "CD274", "alias"),
        ("C17ORF53", "HROB", "alias"),
        ("SEPT2", "SEPTIN2", "previous"),
        ("LAMB2", "LAMB2", "current"),  # Once the symbol of LAMC1.
        ("NHERF1", "NHERF1", "current"),  # An alias in org.Hs.eg.db 3.16, and since approved.
        *((date, "SEPTIN7", "date") for date in ("7-Sep", "07-SEP-21", "Sep-07", "2021-09-07")),
        ("15-Sep", "SELENOF", "date"),
        ("1-Dec", "DELEC1", "date"),
    ],
)
def test_each_kind_of_name(name, symbol, how):
    assert resolve([name]).iloc[0].tolist() == [symbol, how, ""]


@pytest.mark.parametrize(
    ("name", "how", "candidates"),
    [
        ("PD1", "ambiguous", "PDCD1 SNCA SPATA2"),
        ("COX2", "ambiguous", "MT-CO2 MTCO2P12 PTGS2"),
        ("1-Mar", "ambiguous", "MARCHF1 MTARC1"),
        ("2007-09-01", "ambiguous", "SEPTIN1 SEPTIN7"),
        ("3/9/2021", "ambiguous", "MARCHF9 SEPTIN3"),
        *((name, "unknown", "") for name in ("Cd8a", "G6", "25-Sep", "", None)),
    ],
)
def test_nothing_is_guessed(name, how, candidates):
    found = resolve([name]).iloc[0]
    assert pd.isna(found["symbol"])
    assert (found["how"], found["candidates"]) == (how, candidates)


def test_the_other_rows_settle_a_date():
    assert resolve(["1-Mar", "MARC1", "44446"])["symbol"].tolist() == [
        *("MARCHF1", "MTARC1", "SEPTIN7")
    ]
    assert resolve(["1-Mar", "1-Mar", "MARC1"])["how"].tolist()[:2] == ["ambiguous"] * 2


def test_an_alias_never_joins_another_row():
    assert resolve(["C10orf12", "LCOR"])["how"].tolist() == ["taken", "current"]
    assert resolve(["PDL1", "B7H1"])["how"].tolist() == ["taken", "taken"]
    assert resolve(["IL8", "IL8"])["symbol"].tolist() == ["CXCL8", "CXCL8"]


@pytest.mark.parametrize("numbers", [range(1, 4), range(1000), range(5, 20_000, 7)])
def test_row_numbers_are_not_entrez_ids(numbers):
    assert resolve(numbers)["symbol"].isna().all()


def test_the_result_is_indexed_like_the_input_in_any_order():
    names = pd.Series(["IL8", "CXCL8", "PDL1", "B7H1", "1-Mar", "MTARC1", "925"], list("abcdefg"))
    expected, random = resolve(names), np.random.default_rng(0)
    for _ in range(10):
        shuffled = names.sample(frac=1, random_state=random)
        pd.testing.assert_frame_equal(resolve(shuffled), expected.loc[shuffled.index])
    assert resolve(["IL8"]).index.tolist() == ["IL8"]
    assert resolve([]).empty


def test_an_hgnc_table_replaces_the_database(tmp_path):
    HGNC.to_csv(tmp_path / "hgnc.tsv", sep="\t", index=False)
    for table in (HGNC, tmp_path / "hgnc.tsv"):
        found = resolve(["78995", "OLD1", "BOTH", "BBB1", "GONE1", "CD8A"], hgnc=table)
        assert found["symbol"].fillna("").tolist() == ["HROB", "AAA1", "", "BBB1", "", ""]
        assert found["how"].tolist()[:3] == ["entrez", "previous", "ambiguous"]
    with pytest.raises(InputError, match="no approved symbol"):
        resolve(["CD8A"], hgnc=HGNC.tail(1))
    with pytest.raises(InputError, match="Cannot read the HGNC table"):
        resolve(["CD8A"], hgnc=tmp_path / "absent.tsv")


def test_imvigor210_s_symbols_lead_where_its_entrez_ids_do(shared):
    genes = pd.read_csv(shared / "data/imvigor210/genes.csv.gz").dropna(subset="symbol")
    by_name, by_id = resolve(genes["symbol"]), resolve(genes["entrez_id"])["symbol"]
    renamed = by_name["how"].isin(["alias", "previous"]) & by_id.notna()
    assert renamed.sum() > 1400
    assert (by_name["symbol"] != by_id)[renamed].mean() < 0.005


def test_the_built_in_synonyms_are_those_of_their_source():
    held = gzip.decompress(files("uc_bridge.genes").joinpath(FILE).read_bytes()).decode()
    held, fresh = held.splitlines(), synonyms_text().splitlines()
    if held[0] != fresh[0]:
        pytest.skip("another release of org.Hs.eg.db is installed")
    assert not set(held) ^ set(fresh)


def test_a_loc_name_gets_its_symbol_unless_another_row_has_it():
    found = resolve(["LOC81691", "LOC925", "CD8A", "LOC999999999"])
    assert found["symbol"].fillna("").tolist() == ["REXO5", "", "CD8A", ""]
