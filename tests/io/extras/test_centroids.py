import pytest

from uc_bridge.errors import InputError
from uc_bridge.io.references import read_centroids


def read(tmp_path, text):
    (tmp_path / "c.csv").write_text(text)
    return read_centroids(tmp_path / "c.csv")


@pytest.mark.parametrize(
    "text",
    [
        "gene,Lum,Ba/Sq\nKRT5,0.5,4\nGATA3,3,1\n",
        ",Lum,Ba/Sq\nKRT5,0.5,4\nGATA3,3,1\n",
        "gene;Lum;Ba/Sq\nKRT5;0,5;4\nGATA3;3;1\n",
        ",Lum,Ba/Sq,hgnc_symbol,entrezgene\n1,0.5,4,KRT5,3852\n2,3,1,GATA3,2625\n3,1,1,,9\n",
        "gene,Lum,Ba/Sq\nKRT5,0,4\nGATA3,3,1\nKRT5,1,4\n",
    ],
)
def test_layouts(tmp_path, text):
    expected = {"Lum": {"KRT5": 0.5, "GATA3": 3}, "Ba/Sq": {"KRT5": 4, "GATA3": 1}}
    assert read(tmp_path, text).to_dict() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,Lum\nKRT5,4\nGATA3,3\n", "two classes"),
        ("gene,Lum,Ba\nKRT5,,4\nGATA3,3,1\n", "lacks a value for the genes 'KRT5'"),
        ("gene,Lum,Ba\nKRT5,high,4\nGATA3,3,1\n", "'high'"),
        ("KRT5,0.5,4.5\nGATA3,3,1\nCD44,1,7\n", "Add a header"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
