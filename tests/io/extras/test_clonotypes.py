"""One made-up repertoire, in the layout that each tool documents."""

import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.errors import InputError

A, B, K = "TGTGCGAGATGG", "TGTGCGAGTGG", "TGTCAGCAGTTC"
MIXCR = f"""cloneId|{{}}|targetQualities|allVHitsWithScore|\
allJHitsWithScore|allCHitsWithScore|nSeqCDR3|aaSeqCDR3
0|30.0|[[[[|IGHV3-23*00(887.9),IGHV3-30*00(12)|IGHJ4*00(175.5)|IGHG1*00(26.6)|{A}|CARW
1|4.0|+;3,|IGHV1-2*00(80)|IGHJ6*00(17)||{B}|CA_W
2|7.0|FFFF|IGKV1-5*00(80)|IGKJ1*00(17)|IGKC*00(9)|{K}|CQQF
"""
LAYOUTS = {
    "s1.clones_ALL.tsv": MIXCR.format("readCount"),
    "s1.clonotypes.ALL.txt": MIXCR.format("cloneCount"),
    "TRUST_s1_report.tsv": f"""#count|frequency|CDR3nt|CDR3aa|V|D|J|C|cid|cid_full_length
30|8.8e-01|{A}|CARW|IGHV3-23*01|.|IGHJ4*02|IGHG1|assemble1|0
4|1.2e-01|{B}|out_of_frame|IGHV1-2*01|IGHD2-2*01|IGHJ6*03|.|assemble2|0
7|1.0e+00|{K}|CQQF|IGKV1-5*01|.|IGKJ1*01|IGKC|assemble3|1
9|0.0e+00|TGTGCG|partial|IGHV1-2*01|.|.|.|assemble4|0
""",
    "s1_airr.tsv": f"""sequence_id|productive|locus|v_call|j_call|c_call|junction|\
junction_aa|duplicate_count|consensus_count
a|T|IGH|IGHV3-23*01,IGHV3-23D*01|IGHJ4*02|IGHG1|{A}|CARW||20
b|T|IGH|IGHV3-23*04|IGHJ4*02|IGHG1|{A.lower()}|CARW||10
c|F|IGH|IGHV1-2*01|IGHJ6*03||{B}|||4
d|T|IGK|IGKV1-5*01|IGKJ1*01|IGKC|{K}|CQQF||7
e|F|IGH|IGHV1-2*01||||||3
""",
}
EXPECTED = [
    ["s1", "IGH", A, "IGHV3-23", "IGHJ4", "IGHG1", True, 30],
    ["s1", "IGH", B, "IGHV1-2", "IGHJ6", "", False, 4],
    ["s1", "IGK", K, "IGKV1-5", "IGKJ1", "IGKC", True, 7],
]


def write(folder, name, text=None):
    (folder / name).write_text((text or LAYOUTS[name]).replace("|", "\t"))
    return folder / name


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_clonotypes(tmp_path, name):
    assert ucb.io.read_clonotypes(write(tmp_path, name)).to_numpy().tolist() == EXPECTED


def test_a_quotation_mark_among_the_qualities_never_swallows_rows_silently(tmp_path):
    text = MIXCR.format("readCount").replace("[[[[", '"[[[').replace("FFFF", 'FFF"')
    with pytest.raises(InputError):
        ucb.io.read_clonotypes(write(tmp_path, "s1.tsv", text))


def test_two_reports_of_one_sample_are_added_only_when_listed(tmp_path):
    paths = [write(tmp_path, name) for name in ("TRUST_s1_report.tsv", "s1_airr.tsv")]
    for sources in (tmp_path, paths, {"s1": tmp_path}, {"s1": tmp_path / "*.tsv"}):
        with pytest.raises(InputError, match="count twice"):
            ucb.io.read_clonotypes(sources)
    assert ucb.io.read_clonotypes({"s1": paths})["reads"].tolist() == [60, 8, 14]


def test_a_sample_without_clonotypes_is_still_known(tmp_path):
    text = LAYOUTS["TRUST_s1_report.tsv"]
    write(tmp_path, "TRUST_s1_report.tsv")
    write(tmp_path, "TRUST_s2_report.tsv", text.splitlines()[0])
    assert list(ucb.io.read_clonotypes(tmp_path)["sample"].cat.categories) == ["s1", "s2"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"count": 0.4}, "fractions"),
        ({"count": -2}, "0 or more"),
        ({"junction": "CARFW"}, "nucleotide"),
        ({"v_call": "x"}, "no receptor gene"),
    ],
)
def test_bad_tables_are_refused(change, message):
    row = {"sample": "s1", "junction": A, "v_call": "IGHV1-2", "count": 3}
    with pytest.raises(InputError, match=message):
        ucb.io.read_clonotypes(pd.DataFrame([row | change]))


def test_mixcr_4s_folder_is_read_as_it_is_left(tmp_path):
    header, *rows = MIXCR.format("readCount").splitlines()
    write(tmp_path, "s1.clones_IGH.tsv", "\n".join([header, *rows[:2]]))
    write(tmp_path, "s1.IGK.tsv", "\n".join([header, rows[2]]))
    write(tmp_path, "s1.clones_TRAD.tsv", header)
    write(tmp_path, "s1.assemble.report.txt", "Version: 4.6.0\nCDR3 reads used: 41 (90%)\n")
    write(tmp_path, "s1.qc.txt", "Successfully aligned reads: 90% [OK]\n")
    clones = ucb.io.read_clonotypes(tmp_path)
    assert clones.to_numpy().tolist() == EXPECTED
    assert "Passed over 2 files" in clones.attrs["log"][0]
    write(tmp_path, "s2.clones_IGH.tsv", "cloneId|readCount\n0|3\n")
    with pytest.raises(InputError, match=r"s2\.clones_IGH\.tsv.*no column of CDR3"):
        ucb.io.read_clonotypes(tmp_path)


@pytest.mark.parametrize("count", ["uniqueMoleculeCount", "uniqueUMICount", "uniqueTagCountUMI"])
def test_molecules_are_counted_where_reads_were_not_exported(tmp_path, count):
    path = write(tmp_path, "s1.clones.tsv", MIXCR.format(count))
    assert ucb.io.read_clonotypes(path).to_numpy().tolist() == EXPECTED
