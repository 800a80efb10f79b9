import gzip

import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_gene_sets


@pytest.mark.parametrize(
    "text",
    [
        "CD8A\nHLA-A\nCD8A\n",
        "\ufeff# my genes\r\n CD8A \r\n\r\nHLA-A",
        "CD8A, HLA-A\n",
        "CD8A HLA-A\n",
        "My signature\nGene Symbol\nCD8A\nHLA-A\n",
        '"","x"\n"1","CD8A"\n"2","HLA-A"\n',
        "gene,description\nCD8A,a T cell marker\nHLA-A,class I\n",
    ],
)
def test_a_plain_list_is_named_after_its_file(tmp_path, text):
    (tmp_path / "mine.txt").write_bytes(text.encode())
    assert read_gene_sets(tmp_path / "mine.txt") == {"mine": ["CD8A", "HLA-A"]}


def test_gmt(tmp_path):
    path = tmp_path / "sets.GMT.gz"
    path.write_bytes(gzip.compress(b"one\t\tCD8A\tGZMB\t\t\r\n\r\ntwo\tabout it\tTP53\r\n"))
    assert read_gene_sets(path) == {"one": ["CD8A", "GZMB"], "two": ["TP53"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n", "lists no genes"),
        ("a.txt", "CD8A\t0.5\nGZMB\t-1\n", "holds '0.5'"),
        ("a.txt", "CD8A\t1\nGZMB\t2\n", "holds '1'"),
        ("a.txt", "CD8A\tup\nGZMB\tdown\n", "more than one column"),
        ("a.txt", "one\tna\tCD8A\tGZMB\ntwo\tna\tTP53\n", "more than one column"),
        ("a.csv", "gene,direction\nCD8A,up\nGZMB,down\n", "columns 'direction'"),
        ("a.gmt", "one,na,CD8A\n", "line 1.*separated by tabs"),
        ("a.gmt", "one\tna\tCD8A\none\tna\tGZMB\n", "line 2 repeats"),
    ],
)
def test_what_is_not_a_gene_list_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_gene_sets(tmp_path / name)
