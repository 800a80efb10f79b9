import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cli.options import as_flags
from uc_bridge.errors import InputError, options_worded
from uc_bridge.io.signatures import own_signatures

WEIGHTS = {"CD8A": 0.5, "CXCL9": 1.25, "TGFB1": -0.8}
ROWS = "CXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n"
SIDES = {"CD8A": 0.5, "CXCL9": 0.5, "TGFB1": -1.0}


def read(text, folder, name="mine.txt", **options):
    (path := folder / name).write_text(text, encoding="utf-8")
    return own_signatures(path, **options)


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
        ("Gene,log2 fold change (R vs NR)\nCXCL9,1.25\nCD8A,0.5\nTGFB1,-0.8\n", WEIGHTS),
        ("Upregulated genes,Downregulated genes\nCXCL9,TGFB1\nCD8A,\n", SIDES),
        ("Gene,Change\nCXCL9,↑\nCD8A,↑\nTGFB1,↓\n", SIDES),
        ("gene,direction\nCXCL9,+\nCD8A,1\nTGFB1,-1\n", SIDES),
        ("gene,In responders\nCXCL9,Upregulated\nCD8A,Upregulated\nTGFB1,Downregulated\n", SIDES),
        ("CXCL9,up\nCD8A,up\nTGFB1,down\n", SIDES),
        ("Up,Down\nCXCL9,TGFB1\nCD8A,\n", SIDES),
        ("Responders,Non-responders\nCXCL9,TGFB1\nCD8A,\n", SIDES),
        ("Upregulated\nCXCL9\nCD8A\nDownregulated\nTGFB1\n", SIDES),
        ("My signature\n# Down\nTGFB1\n\n# Up\nCXCL9\n#IFNG\nCD8A\n", SIDES),
        ("Up: CXCL9, CD8A\nDown: TGFB1\n", SIDES),
        ("Down in non-responders:\nCXCL9\nCD8A\nUp in non-responders:\nTGFB1\n", SIDES),
        ("gene,weight\nCXCL9,sensitive\nCD8A,Sensitive\nTGFB1,resistance\n", SIDES),
        ("gene,Higher in\nCXCL9,R\nCD8A,R\nTGFB1,NR\n", SIDES),
        ("Up\ngene,weight\nCXCL9,1.25\nCD8A,0.5\nDown\ngene,weight\nTGFB1,0.8\n", WEIGHTS),
        (
            "Table 2. The anti-PD-L1 response signature\ngene,β,SE (β)\n"
            + ROWS.replace("\n", ",1\n"),
            WEIGHTS,
        ),
    ],
)
def test_a_table_gives_its_weights(text, expected, tmp_path):
    (signature,) = read(text, tmp_path)
    assert (signature.name, signature.gene_weights) == ("mine", expected)
    assert signature.high_means == "response"


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1","CD8A"\n"2","GZMB"\n',
        "CD8A,GZMB",
        "gene,weight\nCD8A,NA\nGZMB,\n",
        "gene\nCD8A\nGZMB",
    ],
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
        ("gene,z score,p\nCD8A,3.1,0.01\nTGFB1,-2.4,0.02\n", "numbers in 'z score'"),
        ("gene,coef,logFC\nCD8A,1,2\nTGFB1,3,4\n", "any of which could be the weights"),
        ("gene,weight\nCD8A,1\nTGFB1,\n", "no finite weight for 'TGFB1'"),
        ("gene,weight\nCD8A,1\nCD8A,2\n", "'CD8A' twice"),
        ("direction,p\nup,0.01\ndown,0.2\n", "holds the genes"),
        ("gene,weight\nCD8A,1\n,2\n", "lacks a gene"),
        ("gene,direction\nCD8A,up\nTGFB1,flat\n", "up or down for 'TGFB1'"),
        ("gene,weight,direction\nCD8A,1,down\nTGFB1,-1,down\n", "disagree"),
        ("Study,Gene,Coefficient\nA,CD8A,1\nA,IFNG,2\nB,TGFB1,1\n", "several signatures"),
        ("gene,weight\nCD8A,1\n\ngene,weight\nTGFB1,1\n", "may begin another signature"),
        ("gene,weight\n# Ayers\nCD8A,1\n# Mariathasan\nTGFB1,1\n", "may begin another signature"),
        ("Immune\nCD8A\nIFNG\nStroma\nTGFB1\nACTA2\n", "'Stroma' among its genes"),
        ("IMMUNE\nCD8A\nSTROMA\nTGFB1\n", "'STROMA' among its genes"),
        ("term,estimate\n(Intercept),1\nCD8A,1\n(Intercept),2\nTGFB1,1\n", "one intercept"),
        ("gene,weight,gene2,w2\nCD8A,1,TGFB1,2\n", "different genes in 'gene' and 'gene2'"),
        ("CD8A\nIFNG\nDown\nTGFB1\n", "above its first section"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "gene,log2FC (NR vs R)\n" + ROWS,
        "gene,logFC_nonresponders_vs_responders\n" + ROWS,
        "gene,Cox coefficient (OS)\n" + ROWS,
        "gene,coef,Hazard ratio for death\nCXCL9,1.25,3.5\nCD8A,0.5,1.6\nTGFB1,-0.8,0.45\n",
        "gene,coef,Role\nCXCL9,1.25,Risky\nCD8A,0.5,Risky\nTGFB1,-0.8,Protective\n",
    ],
)
def test_certain_wording_says_that_high_means_resistance(text, tmp_path):
    (signature,) = read(text, tmp_path)
    assert (signature.high_means, signature.gene_weights) == ("resistance", WEIGHTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.csv", "gene,log2FC\n" + ROWS),
        ("mine.csv", "gene,coefficient (survival)\n" + ROWS),
        ("mine.csv", "gene,Cox coefficient for response\n" + ROWS),
        ("mine.csv", "gene,weight (Versager)\n" + ROWS),
        ("mine.csv", "Table 3. A signature of innate resistance\ngene,weight\n" + ROWS),
        ("mine.csv", "# high scores did worse\ngene,weight\n" + ROWS),
        ("mine.csv", "gene,Coef\n" + ROWS + ",\nCoef: Cox coefficient,\n"),
        ("mine.csv", "gene,β,exp(β)\nCXCL9,1.25,3.5\nCD8A,0.5,1.6\nTGFB1,-0.8,0.4\n"),
        ("mine.csv", "gene,weight,HR\nCXCL9,1.25,0.3\nCD8A,0.5,0.6\nTGFB1,-0.8,2.2\n"),
        ("mine.csv", "gene,weight,outcome\n" + ROWS.replace("\n", ",progression\n")),
        ("mine.csv", "gene,weight,outcome\n" + ROWS.replace("\n", ",resistance\n")),
        ("resistance.csv", "gene,weight\n" + ROWS),
    ],
)
def test_other_wording_is_asked_about_and_either_answer_holds(name, text, tmp_path):
    stem = name.removesuffix(".csv")
    with options_worded(as_flags), pytest.raises(InputError) as caught:
        read(text, tmp_path, name)
    assert caught.match(f"rises with 'CXCL9'.*--response {stem}\\..*--resistance {stem}\\.")
    for meaning in ("response", "resistance"):
        (signature,) = read(text, tmp_path, name, about={stem: {"high_means": meaning}})
        assert (signature.high_means, signature.gene_weights) == (meaning, WEIGHTS)


@pytest.mark.parametrize(
    "text",
    [
        "Genes that we found lower in responders\nTGFB1\nACTA2\n",
        "gene,Lower in\nCXCL9,NR\nTGFB1,R\n",
        "Genes with lower levels in each group\nResponders\nTGFB1\nNon-responders\nCXCL9\n",
    ],
)
def test_a_list_that_may_be_upside_down_is_asked_about(text, tmp_path):
    with pytest.raises(InputError, match="bears on its direction"):
        read(text, tmp_path)


def test_genes_marked_by_outcome_cannot_be_turned_backwards(tmp_path):
    text = "gene,weight\nTGFB1,resistance\n"
    (plain,) = read(text, tmp_path)
    (told,) = read(text, tmp_path, about={"mine": {"high_means": "resistance"}})
    assert (plain.high_means, plain.gene_weights) == ("response", {"TGFB1": -1})
    assert (told.high_means, told.gene_weights) == ("resistance", {"TGFB1": 1})


def test_a_series_is_headed_by_its_name():
    with pytest.raises(InputError, match="'log2FoldChange' bears"):
        own_signatures(pd.Series(WEIGHTS, name="log2FoldChange"))


def test_a_score_alone_needs_no_direction(tmp_path):
    (path := tmp_path / "mine.csv").write_text("gene,log2FC\n" + ROWS)
    cohort = ucb.datasets.simulate(20, 200)
    ucb.tl.score_signatures(cohort, {"file": path, "dict": WEIGHTS})
    assert cohort.obsm["signatures"]["file"].equals(cohort.obsm["signatures"]["dict"])
    assert cohort.uns["signatures"]["high_means"].tolist() == ["unknown", "response"]


def test_a_column_of_models_divides_a_table(tmp_path):
    found = read("Model,Gene,Coefficient\nA,CXCL9,1.2\nA,CD8A,0.5\nB,TGFB1,0.8\n", tmp_path)
    weights = {each.name: each.gene_weights for each in found}
    assert weights == {"A": {"CXCL9": 1.2, "CD8A": 0.5}, "B": {"TGFB1": 0.8}}


def test_a_gmt_pairs_up_with_down_and_asks_about_down_alone(tmp_path):
    text = "ICB_UP\tna\tCXCL9\tCD8A\nCELL_DEATH\tna\tCASP3\nICB_DN\tna\tTGFB1\n"
    weights = {each.name: each.gene_weights for each in read(text, tmp_path, "a.gmt")}
    assert weights == {"ICB": SIDES, "CELL_DEATH": {}}
    with pytest.raises(InputError, match="'MYC_DN' bears"):
        read(text + "MYC_DN\tna\tCDKN1A\n", tmp_path, "a.gmt")
