import gzip

import pytest

import uc_bridge as ucb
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


@pytest.mark.parametrize(
    "sets",
    [
        {"one": ["CD8A", "GZMB"], "two": ["TP53"], "three": ["NEWGENE9", "IFNG"]},
        {"matrix": ["MMP1", "FN1"]},
        {"CXCL9_axis": ["CXCL9", "CXCR3"]},
        {"one": ["925", "3002"], "two": ["7157", "3458"]},
        {"one": ["ENSG00000153563.15", "ENSG00000100453.12"]},
    ],
)
def test_a_gmt_without_descriptions_keeps_each_first_gene(tmp_path, sets):
    (tmp_path / "a.gmt").write_text("".join("\t".join([n, *g]) + "\n" for n, g in sets.items()))
    assert read_gene_sets(tmp_path / "a.gmt") == sets


@pytest.mark.parametrize("description", ["na", "NA", "MYC", "GO:0006955", "WP254", "Set", "2"])
@pytest.mark.parametrize("genes", [["CD8A", "GZMB"], ["925", "3002"]])
def test_a_description_is_no_gene(tmp_path, description, genes):
    (tmp_path / "a.gmt").write_text("\t".join(["MYC", description, *genes]))
    assert read_gene_sets(tmp_path / "a.gmt") == {"MYC": genes}


def test_one_line_without_a_description_is_read_with_a_warning(tmp_path):
    (tmp_path / "a.gmt").write_text("a\tna\tIFNG\nMYC_UP\tMYC\tCDK4\nc\tna\tFN1\nd\tCD8A\tGZMB\n")
    with pytest.warns(UserWarning, match="'CD8A' stands where"):
        sets = read_gene_sets(tmp_path / "a.gmt")
    assert (sets["MYC_UP"], sets["d"]) == (["CDK4"], ["CD8A", "GZMB"])


def test_lists_of_ids_score_as_their_symbols_do(tmp_path):
    lists = {
        "symbols": "CD8A\nGZMB\nIFNG\n",
        "entrez": "ENTREZID\n925\n3002\n3458\n",
        "ensembl": "ENSG00000153563.15\nENSG00000100453\nIFNG\nENSG00000111537\n",
    }
    for name, text in lists.items():
        (tmp_path / f"{name}.txt").write_text(text)
    paths = [tmp_path / f"{name}.txt" for name in lists]
    rows = ucb.compare(ucb.datasets.simulate(60, 80), paths, repeats=1, jobs=1).headline
    assert rows["status"].tolist() == ["ok"] * 3
    assert rows["estimate"].nunique() == 1
