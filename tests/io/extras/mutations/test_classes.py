"""Classes as each annotator spells them, and TERT's promoter."""

import pandas as pd
import pytest

import uc_bridge as ucb
from tests.planted_subtypes import cohort_of
from uc_bridge.cohort import info
from uc_bridge.io.mutation_files import kind_of

CLASSES = {
    "nonsense": "NONSENSE|stopgain|stopgain SNV|splice_region_variant,stop_gained",
    "frameshift": "FRAME_SHIFT_INS|frameshift block substitution|frameshift_deletion",
    "splice site": "SPLICE_SITE|splicing|exonic;splicing|splice_donor_variant&intron_variant",
    "in-frame": "IN_FRAME_DEL|nonframeshift insertion|disruptive_inframe_deletion",
    "missense": "nonsynonymous SNV|missense_variant&splice_region_variant|Missense mutation",
    "other": "START_CODON_SNP|NONSTOP|stoploss|startloss|start_lost|protein_altering_variant",
    "silent": "synonymous SNV|FIVE_PRIME_UTR|3'Flank|UTR5;UTR3|ncRNA_splicing|LINCRNA|intronic"
    "|DE_NOVO_START_IN_FRAME|stop_retained_variant|splice_donor_5th_base_variant&intron_variant"
    "|non_coding_transcript_exon_variant|upstream;downstream|TF_binding_site_variant",
    "unclassified": "COULD_NOT_DETERMINE|unknown||coding_sequence_variant&intron_variant",
    None: "Odd|SNV|not missense|intron_variant&novel_term|3",
}


@pytest.mark.parametrize("kind", CLASSES)
def test_each_annotators_terms(kind):
    assert dict.fromkeys(CLASSES[kind].split("|"), kind) == {
        term: kind_of(term) for term in CLASSES[kind].split("|")
    }


def cohort_with(tmp_path, text):
    (tmp_path / "calls.tsv").write_text(text.replace("|", "\t"))
    cohort = cohort_of(pd.DataFrame(1.0, list("abcd"), ["TP53", "TERT"]), arm=list("xxyy"))
    ucb.io.add_mutations(cohort, tmp_path / "calls.tsv")
    return cohort


ANNOVAR = """Chr|Start|Ref|Alt|Func.refGene|Gene.refGene|ExonicFunc.refGene|Sample
chr17|100|C|T|exonic|TP53|nonsynonymous SNV|a
chr17|200|C|T|splicing|WRAP53;TP53|.|b
chr17|300|C|T|exonic;splicing|TP53|synonymous SNV|c
chr17|400|C|T|exonic|TP53|unknown|d
chr5|1295228|G|A|upstream|TERT|.|c
"""
VEP = """## ENSEMBL VARIANT EFFECT PREDICTOR
#Uploaded_variation|Location|Allele|Gene|Consequence|IND
v1|17:100|T|ENSG00000141510|intron_variant|a
v1|17:100|T|ENSG00000141510|missense_variant,splice_region_variant|a
v1|17:100|T|ENSG00000141510|stop_gained|a
v2|17:200-201|T|ENSG00000141510|splice_donor_variant|b
v3|17:300|T|ENSG00000141510|synonymous_variant|c
v4|17:400|T|ENSG00000141510|coding_sequence_variant|d
v5|5:1295113|A|ENSG00000164362|upstream_gene_variant|c
"""
FUNCOTATOR = """CHROM|POS|Gencode_43_hugoSymbol|Gencode_43_variantClassification|sample|names
chr17|100|TP53|MISSENSE|a|"p53", "antigen NY-CO-13"
chr17|200|TP53|SPLICE_SITE|b
chr17|300|TP53|SILENT|c
chr17|400|TP53|COULD_NOT_DETERMINE|d
chr5|1295135|Unknown|IGR|c
"""


@pytest.mark.parametrize("text", [ANNOVAR, VEP, FUNCOTATOR], ids=["annovar", "vep", "funcotator"])
def test_the_same_calls_from_each_annotator(tmp_path, text):
    cohort = cohort_with(tmp_path, text)
    status = ucb.tl.mutation_status(cohort, ["TP53", "TERT"])
    assert status["TP53"].tolist() == [True, True, False, pd.NA]
    assert status["TERT"].tolist() == [False, False, True, False]
    assert ucb.tl.mutation_load(cohort).tolist() == [1, 1, 0, 0]
    row = ucb.tl.mutation_frequency(cohort, "TP53", groupby="arm").loc["TP53"]
    assert row[["n", "frequency", "n: x", "n: y"]].tolist() == [3, 2 / 3, 2, 1]
    assert "1 calls have no clear effect" in " ".join(info(cohort).log)


@pytest.mark.parametrize(
    ("call", "counts"),
    [
        ("GRCh37|1295250|5'Flank|", True),
        ("hg19|1295242|5'Flank|", True),
        ("37|1295161|5'UTR|", True),
        ("GRCh38|1295113|FIVE_PRIME_FLANK|", True),
        ("hg38|1295046|5'UTR|", True),
        ("GRCh38|1295228|5'Flank|", False),
        ("GRCh37|1295113|5'UTR|", False),
        ("|1295046|Silent|", False),
        ("GRCh37|1296000|5'Flank|", False),
        ("||5'Flank|c.-124C>T", True),
        ("||5'Flank|c.-1240C>T", False),
        ("||5'Flank|", True),
        ("||Intron|", False),
    ],
)
def test_terts_hotspots_count_in_the_files_build(tmp_path, call, counts):
    header = "sample|Hugo_Symbol|NCBI_Build|Start_Position|Variant_Classification|HGVSc"
    cohort = cohort_with(tmp_path, f"{header}\na|TERT|{call}\n")
    assert ucb.tl.mutation_status(cohort, "TERT")["TERT"].iloc[0] == counts
    assert ucb.tl.mutation_load(cohort).iloc[0] == 0
