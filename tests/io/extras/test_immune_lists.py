from pathlib import Path

import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io.gene_sets import read_immune_genes

# Made-up rows in InnateDB's layout: human TLR4 twice and MYD88, and mouse Id2 and C3.
WORKBOOK = Path(__file__).parent / "innatedb_layout.xls"


def test_the_lists_are_joined_without_mouse_genes(tmp_path):
    immport = tmp_path / "GeneList.xls"
    immport.write_text("Symbol\tID\tName\tCategory\nB2M\t567\tbeta-2\tA\nTLR4\t7099\ttoll\tB\n")
    assert read_immune_genes(immport, WORKBOOK) == ["B2M", "MYD88", "TLR4"]


def test_the_real_downloads(shared):
    immport, innate = (shared / "data/resources" / f"{n}.tsv" for n in ("immport", "innatedb"))
    human = pd.read_csv(innate, sep="\t").query("Species == 9606")["Gene Symbol"].dropna()
    assert read_immune_genes(innate) == sorted(set(human))
    assert read_immune_genes(immport) == sorted(set(pd.read_csv(immport, sep="\t")["Symbol"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Gene Symbol,Species\nId2,10090\n", "no human genes"),
        (b"a,b\nc,d\n", "no column 'Symbol'"),
        (WORKBOOK.read_bytes()[:700], "Cannot read the workbook"),
    ],
    ids=["mouse", "no symbols", "cut short"],
)
def test_an_unusable_file_is_refused(tmp_path, content, message):
    (tmp_path / "genes.xls").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_immune_genes(tmp_path / "genes.xls")
