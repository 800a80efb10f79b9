"""Reading MAF files, and joining them to a cohort."""

import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import cohort_of
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io.cohort_files import load_cohort, write_cohort
from uc_bridge.io.mutation_files import read_maf
from uc_bridge.io.mutations import add_mutations
from uc_bridge.tl.mutations import mutation_load, mutation_status

MAF = """#version 2.4
#sequenced_samples: 0040 quiet
Hugo_Symbol\tStart_position\tVariant_Classification\tTumor_Sample_Barcode\tMutation_Status
TP53\t10\tMissense_Mutation\t0040\tSomatic
TP53\t10\tMissense_Mutation\t0040\tSomatic
TP53\t20\tNonsense_Mutation\t0040\tSomatic
TP53\t30\tSilent\tsilent\tSomatic
BRCA2\t40\tFrame_Shift_Del\tsilent\tGermline
FGFR3\t50\tMissense_Mutation\tstranger\tSomatic
"""


def samples(*names, **obs):
    return cohort_of(pd.DataFrame(1.0, index=list(names), columns=["RB1", "BRCA2"]), **obs)


def hits_in_tp53(*names):
    columns = {"Hugo_Symbol": "TP53", "Variant_Classification": "Missense_Mutation"}
    return pd.DataFrame({"Tumor_Sample_Barcode": names, **columns})


def status(cohort, gene="TP53"):
    return mutation_status(cohort, gene)[gene].tolist()


@pytest.fixture
def maf(tmp_path):
    (tmp_path / "calls.maf").write_text(MAF)
    return tmp_path / "calls.maf"


def test_unsequenced_is_missing_and_that_survives_a_file_and_a_subset(maf, tmp_path):
    cohort = samples("absent", "0040", "silent", "quiet")
    add_mutations(cohort, maf)
    write_cohort(cohort, tmp_path / "c.h5ad")
    cohort = load_cohort(tmp_path / "c.h5ad")
    assert status(cohort) == [pd.NA, True, False, False]
    with pytest.warns(UserWarning, match="no call in"):
        assert status(cohort, "BRCA2") == status(cohort, "RB1") == [pd.NA, False, False, False]
    np.testing.assert_array_equal(mutation_load(cohort, megabases=2), [np.nan, 1, 0, 0])
    assert status(cohort[[2, 1], :1]) == [False, True]
    assert "1 sequenced samples are not in the cohort: 'stranger'." in info(cohort).log


def test_a_gene_off_the_panel_or_misspelt_is_not_wild_type(maf):
    cohort = samples("0040", "extra")
    add_mutations(cohort, maf)
    with pytest.raises(InputError, match="does not cover 'TP35'"):
        status(cohort, "TP35")
    add_mutations(cohort, read_maf(maf, panel=["TP53"], sequenced=["extra"]))
    assert status(cohort) == [True, False]
    with pytest.raises(InputError, match="does not cover 'RB1'"):
        status(cohort, "RB1")


@pytest.mark.parametrize(
    ("barcode", "expected"),
    [
        ("TCGA-2F-A9KO-01A-11D-A38G-08", [True, pd.NA, pd.NA]),
        ("TCGA.2F.A9KO.06", [pd.NA, True, pd.NA]),
        ("TCGA-2F-A9KO", [True, True, pd.NA]),
    ],
)
def test_tcga_barcodes_join_by_patient_and_sample_type(barcode, expected):
    names = [f"TCGA-2F-A9KO-{code}" for code in ("01B-11R", "06A", "11A")]
    cohort = samples(*names, patient="TCGA-2F-A9KO")
    add_mutations(cohort, hits_in_tp53(barcode))
    assert status(cohort) == expected


def test_calls_named_by_patient_reach_the_patients_samples():
    cohort = samples("a", "b", "c", patient=["P1", "P1", "P2"])
    add_mutations(cohort, hits_in_tp53("P1"))
    assert status(cohort) == [True, True, pd.NA]


def test_ids_join_across_one_suffix():
    cohort = samples("UC1", "UC2", "UC3", "UC4")
    add_mutations(cohort, hits_in_tp53("UC1_DNA", "UC2_DNA", "UC4_DNA"))
    assert status(cohort) == [True, True, pd.NA, True]


def test_a_samples_calls_do_not_reach_its_sibling():
    cohort = samples("P1", "P1-relapse", patient="P1")
    add_mutations(cohort, hits_in_tp53("P1"))
    assert status(cohort) == [True, pd.NA]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (hits_in_tp53("b"), "No sample"),
        (hits_in_tp53("a").assign(Hugo_Symbol=""), "would seem wild type"),
        (hits_in_tp53("a").assign(Hugo_Symbol="ENST00000269305"), "would seem wild type"),
        (hits_in_tp53("a").assign(FILTER="OK"), "no somatic call that passed.*'OK'"),
        (hits_in_tp53("a", ""), "without a sample"),
        (hits_in_tp53("a").assign(Variant_Classification="Odd"), "holds 'Odd'"),
        (hits_in_tp53("a").drop(columns="Hugo_Symbol"), "lacks 'Hugo_Symbol'"),
    ],
)
def test_refusals_leave_the_cohort_alone(table, message):
    cohort = samples("a")
    with pytest.raises(InputError, match=message):
        add_mutations(cohort, table)
    assert "sequenced" not in cohort.obs


def test_maftools_example(shared):
    path = shared / "data/formats/maf/tcga_laml.maf.gz"
    calls, plain = read_maf(path), pd.read_csv(path, sep="\t")
    assert len(calls.samples) == plain["Tumor_Sample_Barcode"].nunique() == 193
    assert calls.variants.query("gene == 'FLT3' and kind != 'silent'")["sample"].nunique() == 52


def test_calls_that_failed_the_callers_filter_are_not_mutations():
    calls = hits_in_tp53("clean", "amplified", "artefact", "spoilt", "artefact")
    calls["FILTER"] = ["PASS", "wga", "weak_evidence;strand_bias", "oxog,wga", "."]
    calls.loc[4, "Hugo_Symbol"] = "RB1"
    cohort = samples("clean", "amplified", "artefact", "spoilt")
    add_mutations(cohort, calls)
    assert status(cohort) == [True, True, False, pd.NA]
    assert any("Left out 2 calls whose FILTER" in line for line in info(cohort).log)


@pytest.mark.parametrize("before", [[], ["0.25", ".", "50"]])
def test_annovar_passes_the_filter_on_without_its_name(before):
    calls = hits_in_tp53("a", "a").assign(Hugo_Symbol=["TP53", "RB1"])
    vcf = [*before, "chr1", "100", ".", "C", "T", ".", ["PASS", "germline"], "DP=50"]
    calls = calls.assign(**{f"Otherinfo{at}": cells for at, cells in enumerate(vcf, 1)})
    assert read_maf(calls).variants["gene"].tolist() == ["TP53"]


def test_an_entrez_id_decides_between_genes_that_had_one_name():
    calls = hits_in_tp53("a", "b").assign(Hugo_Symbol="MLL4", Entrez_Gene_Id=[9757.0, 8085.0])
    assert read_maf(calls).variants["gene"].tolist() == ["KMT2B", "KMT2D"]
