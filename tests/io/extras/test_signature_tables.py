import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io.extras.own_signatures import own_signatures

WEIGHTS = {"CD8A": 0.5, "CXCL9": 1.25, "TGFB1": -0.8}
SIDES = {"CD8A": 0.5, "CXCL9": 0.5, "TGFB1": -1.0}


def read(text, folder):
    (path := folder / "mine.txt").write_text(text, encoding="utf-8")
    return own_signatures(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene,weight\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n", WEIGHTS),
        ("CXCL9\t1.25\nCD8A\t0.5\nTGFB1\t-0.8\n", WEIGHTS),
        ("Symbol;Coef;P\nCXCL9;1,25;0,01\nCD8A;0,5;0,2\nTGFB1;\u22120,8;0,03\n", WEIGHTS),
        ('"","s1"\n"(Intercept)",3\n"CXCL9",1.25\n"CD8A",0.5\n"B2M",.\n"TGFB1",-0.8\n', WEIGHTS),
        ("gene,weight\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\nTotal,0.95\n", WEIGHTS),
        (",0\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n", WEIGHTS),
        ("gene,weight,direction\nCXCL9,1.25,up\nCD8A,0.5,Up\nTGFB1,0.8,down\n", WEIGHTS),
        ("Gene,LASSO coefficient\nCXCL9,1.25\nCD8A,0.5\nTGFB1,\u20130.8\n", WEIGHTS),
        ("Gene,β,SE (β),exp(β)\nCXCL9,1.25,1,3\nCD8A,0.5,1,2\nTGFB1,-0.8,1,0.4\n", WEIGHTS),
        ("Gene,log2 fold change (R vs NR)\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n", WEIGHTS),
        ("Gene,Coef\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n,\nCoef: Cox coefficient,\n", WEIGHTS),
        ("Upregulated genes,Downregulated genes\nCXCL9,TGFB1\nCD8A,\n", SIDES),
        ("Gene,Change\nCXCL9,↑\nCD8A,↑\nTGFB1,↓\n", SIDES),
        ("gene,direction\nCXCL9,+\nCD8A,1\nTGFB1,-1\n", SIDES),
        ("gene,In responders\nCXCL9,Upregulated\nCD8A,Upregulated\nTGFB1,Downregulated\n", SIDES),
        ("CXCL9,up\nCD8A,up\nTGFB1,down\n", SIDES),
        ("Up,Down\nCXCL9,TGFB1\nCD8A,\n", SIDES),
    ],
)
def test_a_table_gives_its_weights(text, expected, tmp_path):
    (signature,) = read(text, tmp_path)
    assert (signature.name, signature.gene_weights) == ("mine", expected)


@pytest.mark.parametrize(
    "text", ['"","x"\n"1","CD8A"\n"2","GZMB"\n', "CD8A,GZMB", "gene\nCD8A\nGZMB"]
)
def test_a_plain_list_stays_one(text, tmp_path):
    (signature,) = read(text, tmp_path)
    assert (signature.formula, signature.genes) == ("z-mean", ["CD8A", "GZMB"])


def test_a_workbook_can_hold_several(tmp_path):
    table = {"Signature": ["a", None, "b"], "Gene": list(WEIGHTS), "Beta": list(WEIGHTS.values())}
    pd.DataFrame(table).to_excel(tmp_path / "s.xlsx", index=False)
    found = {each.name: each.gene_weights for each in own_signatures(tmp_path / "s.xlsx")}
    assert found == {"a": {"CD8A": 0.5, "CXCL9": 1.25}, "b": {"TGFB1": -0.8}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,HR\nCD8A,0.5\nTGFB1,1.4\n", "natural logarithms"),
        ("gene,coef,logFC\nCD8A,1,2\nTGFB1,3,4\n", "any of which could be the weights"),
        ("gene,weight\nCD8A,1\nTGFB1,\n", "no finite weight for 'TGFB1'"),
        ("gene,weight\nCD8A,1\nCD8A,2\n", "'CD8A' twice"),
        ("direction,p\nup,0.01\ndown,0.2\n", "holds the genes"),
        ("gene,weight\nCD8A,1\n,2\n", "lacks a gene"),
        ("gene,direction\nCD8A,up\nTGFB1,flat\n", "up or down for 'TGFB1'"),
        ("gene,weight,direction\nCD8A,1,down\nTGFB1,-1,down\n", "disagree"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)
