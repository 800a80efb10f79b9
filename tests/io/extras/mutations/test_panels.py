"""A gene that a sample's panel does not test is unknown, and not wild type."""

import warnings

import pandas as pd
import pytest
from scipy.stats import fisher_exact

import uc_bridge as ucb
from tests.planted_subtypes import cohort_of
from uc_bridge.errors import InputError
from uc_bridge.io import add_mutations, load_cohort, write_cohort
from uc_bridge.tl import frequent_genes, mutation_frequency, mutation_load, mutation_status

SAMPLES = [f"s{number}" for number in range(8)]
PANEL_OF = dict(zip(SAMPLES, ["SMALL"] * 4 + ["LARGE"] * 4, strict=True))
PANELS = {"SMALL": ["TP53", "RB1"], "LARGE": ["TP53", "RB1", "MLL2"]}
CALLS = pd.DataFrame(
    [(name, "TP53") for name in SAMPLES] + [("s4", "KMT2D"), ("s6", "MLL2"), ("s5", "RB1")],
    columns=["Tumor_Sample_Barcode", "Hugo_Symbol"],
).assign(Variant_Classification="Missense_Mutation")
KMT2D = [pd.NA] * 4 + [True, False, True, False]


def samples(**obs):
    return cohort_of(pd.DataFrame(1.0, SAMPLES, ["CD8A"]), subtype=list("abababab"), **obs)


def status(cohort, gene):
    return mutation_status(cohort, gene)[gene].tolist()


@pytest.fixture
def study(tmp_path):
    CALLS.to_csv(tmp_path / "data_mutations.txt", sep="\t", index=False)
    rows = "".join(f"{sample}\t{panel}\n" for sample, panel in PANEL_OF.items())
    (tmp_path / "data_gene_panel_matrix.txt").write_text("SAMPLE_ID\tmutations\n" + rows)
    for name, genes in PANELS.items():
        text = f"stable_id: {name}\ngene_list:\t" + "\t".join(genes)
        (tmp_path / f"data_gene_panel_{name.lower()}.txt").write_text(text)
    return tmp_path


@pytest.mark.parametrize("named_by", ["study", "obs", "calls"])
def test_an_untested_gene_is_unknown_in_every_result(study, named_by):
    cohort = samples(gene_panel=list(PANEL_OF.values())) if named_by == "obs" else samples()
    if named_by == "study":
        add_mutations(cohort, study)
    elif named_by == "obs":
        add_mutations(cohort, CALLS, panels=PANELS)
    else:
        calls = CALLS.assign(GENE_PANEL=CALLS["Tumor_Sample_Barcode"].map(PANEL_OF))
        add_mutations(cohort, calls, panels=study)
    write_cohort(cohort, study / "c.h5ad")
    cohort = load_cohort(study / "c.h5ad")
    assert status(cohort, "KMT2D") == status(cohort, "MLL2") == KMT2D
    assert status(cohort[[5, 0]], "KMT2D") == [False, pd.NA]
    assert frequent_genes(cohort, min_frequency=0.4) == ["TP53", "KMT2D"]
    table = mutation_frequency(cohort, groupby="subtype")
    assert table["n"].to_dict() == {"TP53": 8, "KMT2D": 4, "RB1": 8}
    assert table.loc["KMT2D", "p_value"] == pytest.approx(fisher_exact([[2, 0], [0, 2]]).pvalue)
    assert mutation_frequency(cohort, {"both": ["TP53", "KMT2D"]})["n"].item() == 4
    with pytest.raises(InputError, match="differ in size"):
        mutation_load(cohort)


def test_without_lists_only_a_call_shows_that_a_panel_tests_a_gene():
    cohort = samples(gene_panel=list(PANEL_OF.values()))
    add_mutations(cohort, CALLS)
    assert status(cohort, "TP53") == [True] * 8
    with pytest.warns(UserWarning, match="no call in 'RB1' and no list.*panels="):
        assert status(cohort, "RB1") == [pd.NA] * 4 + [False, True, False, False]


@pytest.mark.filterwarnings("ignore:Some panels")
def test_a_gene_has_no_frequency_unless_it_is_known_who_was_tested():
    cohort = samples(gene_panel=list(PANEL_OF.values()), arm=["a", "b"] * 4)
    add_mutations(cohort, CALLS)
    # RB1 is mutated in one of 8, which is one of 4 on the only panel with a call.
    assert "RB1" not in frequent_genes(cohort, min_frequency=0.2)
    table = mutation_frequency(cohort, ["TP53", "RB1"], groupby="arm")
    assert table.loc["TP53", ["n", "frequency", "n: a"]].tolist() == [8, 1, 4]
    assert table.loc["RB1", "mutated"] == 1
    assert table.loc["RB1", ["n", "frequency", "frequency: b", "p_value"]].isna().all()
    add_mutations(cohort, CALLS, panels=PANELS)
    assert mutation_frequency(cohort, "RB1")["frequency"].item() == 1 / 8


def test_an_exome_beside_a_panel_tests_every_gene():
    cohort = samples(gene_panel=["SMALL"] * 4 + ["WES"] * 4)
    add_mutations(cohort, CALLS, panels=PANELS)
    assert status(cohort, "KMT2D") == KMT2D
    with pytest.warns(UserWarning, match="no call in 'CD8A'"):
        assert status(cohort, "CD8A") == [pd.NA] * 4 + [False] * 4


def test_lists_need_panels_to_go_with_unless_there_is_one():
    cohort = samples()
    with pytest.raises(InputError, match="A column 'panel'"):
        add_mutations(cohort, CALLS, panels=PANELS)
    add_mutations(cohort, CALLS, panels={"any": ["TP53"]})
    with pytest.raises(InputError, match="does not cover 'RB1'"):
        status(cohort, "RB1")


def test_the_oncoprint_marks_what_was_not_tested(study):
    add_mutations(cohort := samples(), study)
    ax = ucb.pl.oncoprint(cohort, ["KMT2D"])
    colours = pd.DataFrame(ax.images[0].get_array()[0]).value_counts()
    assert sorted(colours) == [2, 2, 4]
    assert "50%" in [text.get_text() for text in ax.texts]


def test_a_study_brings_its_amplifications_and_deep_deletions(study):
    levels = pd.DataFrame([[-2, -1, 2, 1, 0, 0, None]], ["RB1"], SAMPLES[:7])
    levels.to_csv(study / "data_cna.txt", sep="\t", index_label="Hugo_Symbol", na_rep="NA")
    cohort = samples()
    add_mutations(cohort, study)
    for kind, sample in {"deletion": "s0", "amplification": "s2", "missense": "s5"}.items():
        with warnings.catch_warnings(action="ignore"):
            status = mutation_status(cohort, "RB1", kinds=[kind])
        assert status.query("RB1").index.tolist() == [sample]
    assert cohort.obs["mutation_load"].tolist()[:3] == [1, 1, 1]
    assert any("no copy number" in line and "s7" in line for line in ucb.cohort.info(cohort).log)
    assert cohort.obs["has_copy_number"].tolist() == [True] * 6 + [False] * 2


def test_a_bare_deletion_is_of_the_whole_gene_only_beside_amplifications():
    calls = CALLS.assign(Variant_Classification=["Del", "Amp", *["Missense_Mutation"] * 9])
    assert ucb.io.read_maf(calls).variants["kind"].tolist()[:2] == ["deletion", "amplification"]
    with pytest.raises(InputError, match="Deep_Deletion"):
        ucb.io.read_maf(calls.drop(index=1))


def test_one_gene_that_no_panel_tests_does_not_stop_the_table(study):
    cohort = samples()
    add_mutations(cohort, study)
    with pytest.warns(UserWarning, match="does not cover 'FGFR3'"):
        table = mutation_frequency(cohort, ["TP53", "FGFR3"], groupby="subtype")
    assert table["n"].tolist() == [8, 0]
    assert table["frequency"].isna().tolist() == [False, True]
