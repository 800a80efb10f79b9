"""Tables that could be read, but with the wrong values."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort, read_scores
from uc_bridge.io.references import read_centroids
from uc_bridge.io.scores import add_cell_fractions

EXPRESSION = pd.DataFrame(5.5, index=["CD8A", "GZMB"], columns=["S1", "S2", "S3"])
CORNERS = ["", "X", "...1", "Unnamed: 0"]


@pytest.fixture
def saved(tmp_path):
    def write(text):
        (path := tmp_path / "table.txt").write_text(text)
        return path

    return write


def cohort_of(expression=EXPRESSION, **options):
    return read_cohort(expression, unit="log2", **options)


def test_a_header_that_a_spreadsheet_shifted_is_refused(saved):
    clinical = pd.DataFrame({"sample": ["S1", "S2"]})
    with pytest.raises(InputError, match="one place too far left"):
        cohort_of(saved("CD8A,GZMB,\nS1,1.5,2.5\nS2,1.6,2.6\n"), clinical=clinical)
    with pytest.raises(InputError, match="one place too far left"):
        cohort_of(clinical=saved("arm,os_event,\nS1,0,1\nS2,1,1\nS3,0,0\n"))
    noted = saved("sample,os_event,\nS1,0,\nS2,1,checked\nS3,0,\n")
    assert cohort_of(clinical=noted).obs["os_event"].tolist() == [0, 1, 0]


def test_an_empty_cell_between_spaces_does_not_shift_the_row(saved):
    with pytest.raises(InputError, match=r"line 3 has 2 fields.*Write NA"):
        cohort_of(clinical=saved("sample os_event responder\nS1 1 0\nS2  1\nS3 0 1\n"))


@pytest.mark.parametrize("name", ["X", "ID", "Unnamed: 0", "hgnc"])
def test_row_numbers_beside_genes_are_no_entrez_ids(saved, name):
    table = saved(f",{name},S1,S2\n1,CD8A,1.5,2.5\n2,GZMB,2.5,3.5\n9,PRF1,3.5,4.5\n")
    assert cohort_of(table).to_df().loc["S1"].to_dict() == {"CD8A": 1.5, "GZMB": 2.5, "PRF1": 3.5}


def test_numbers_that_may_be_ids_or_row_numbers_need_a_heading_or_an_option(saved):
    rows = ",refseq,S1,S2\n925,NM_1,1.5,2.5\n3002,NM_2,2.5,3.5\n"
    with pytest.raises(InputError, match=r"could be IDs, or row numbers.*genes_in='column_1'"):
        cohort_of(saved(rows))
    assert cohort_of(saved(rows), genes_in="column_1").var_names.tolist() == ["CD8A", "GZMB"]
    assert cohort_of(saved("entrez" + rows)).var_names.tolist() == ["CD8A", "GZMB"]


@pytest.mark.parametrize(
    "rows",
    [
        ",(symbol),,\n1,CD8A,1.5,2.5\n2,GZMB,2.5,3.5\n9,PRF1,3.5,4.5\n",
        "1.0,CD8A,1.5,2.5\n2.0,GZMB,2.5,3.5\n9.0,PRF1,3.5,4.5\n",
        "1,CD8A,1.5,2.5\n2,GZMB,2.5,3.5\n9,PRF1,3.5,4.5\nFrom the core facility\n",
    ],
)
def test_untidy_row_numbers_are_no_entrez_ids_either(saved, rows):
    assert cohort_of(saved(",hgnc,S1,S2\n" + rows)).var_names.tolist() == ["CD8A", "GZMB", "PRF1"]


def test_entrez_row_names_stand_in_for_the_few_empty_symbols(saved):
    rows = "".join(f"{100 + 2 * at},KRT{at},1.5,2.5\n" for at in range(1, 21))
    assert "925" in cohort_of(saved(f",symbol,S1,S2\n{rows}925,,2.5,3.5\n")).var_names


def test_entrez_row_names_beside_a_description_stay(saved):
    table = saved(",biotype,S1,S2\n925,coding,1.5,2.5\n3002,other,2.5,3.5\n")
    assert cohort_of(table).var["source_id"].tolist() == ["925", "3002"]


@pytest.mark.parametrize("corner", CORNERS)
def test_the_row_numbers_of_a_sorted_table_are_neither_ids_nor_values(saved, corner):
    scores = read_scores(saved(f"{corner},ID,score\n3,1,0.1\n1,2,0.2\n2,3,0.3\n"))
    assert scores.to_dict() == {"score": {"1": 0.1, "2": 0.2, "3": 0.3}}
    centroids = read_centroids(saved(f"{corner},gene,a,b\n1,CD8A,0.1,2\n4,GZMB,0.2,3\n"))
    assert list(centroids) == ["a", "b"]
    fractions = saved(f"{corner},sample,B cells\n5,S1,0.1\n1,S2,0.2\n4,S3,0.3\n")
    assert list(add_cell_fractions(cohort_of(), fractions)) == ["B cells"]


def test_row_numbers_do_not_outvote_a_column_of_patients(saved):
    expression = EXPRESSION.set_axis(["1", "2", "3"], axis=1)
    table = saved(",patient_id,responder\n3,1,1\n1,2,0\n2,7,0\n")
    with pytest.raises(InputError, match="'sample': 'COLUMN'"):
        cohort_of(expression, clinical=table)
    with pytest.raises(InputError, match="sample IDs or row numbers"):
        read_scores(table)


def test_no_outcome_stays_among_the_genes(saved):
    table = saved("id,fustat,PFI,relapse,CD8A,DOS\nS1,1,0,1,2.5,3.5\nS2,0,1,0,2.6,3.6\n")
    cohort = cohort_of(table, clinical=table, mapping={"pfs_event": "relapse"})
    assert cohort.var["source_id"].tolist() == ["CD8A", "DOS"]
    assert "os_months" not in cohort.obs


def test_a_gene_name_that_is_written_out_is_no_symbol(saved):
    table = saved("gene,GENENAME,S1,S2\nCD8A,CD8 subunit alpha,1.5,2.5\nGZMB,granzyme B,2.5,3.5\n")
    assert cohort_of(table).var_names.tolist() == ["CD8A", "GZMB"]


@pytest.mark.parametrize("again", ["TCGA-BL-A13J", "TCGA-BL-A13J.1", "TCGA.BL.A13J.1"])
def test_barcodes_cut_to_the_patient_do_not_choose_between_tumour_and_normal(again):
    expression = EXPRESSION.set_axis(["TCGA-BL-A13J", again, "TCGA-2F-A9KO"], axis=1)
    with pytest.raises(InputError, match=r"repeats 'TCGA-BL-A13J'.*normal tissue"):
        cohort_of(expression)


@pytest.mark.parametrize("stages", ["I/II", "Stage I-II"])
def test_the_first_two_stages_are_not_the_third(saved, stages):
    with pytest.raises(InputError, match=f"holds '{stages}'"):
        cohort_of(clinical=saved(f"sample,stage\nS1,{stages}\nS2,III\nS3,IV\n"))


def test_cells_formatted_as_percentages_are_not_all_level_zero(tmp_path):
    book = openpyxl.Workbook()
    for row in (["sample", "ic"], ["S1", 0], ["S2", 0.05], ["S3", 0.5]):
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = "0%"
    book.save(path := tmp_path / "clinical.xlsx")
    with pytest.raises(InputError, match=r"stores 5% as 0\.05"):
        cohort_of(clinical=path, mapping={"pdl1_ic_percent": "ic"})


def test_a_cohort_that_is_made_anew_keeps_its_record_and_takes_new_lengths():
    genes = [f"G{at}" for at in range(12_000)]
    counts = pd.DataFrame(100, index=genes, columns=["S1", "S2"])
    clinical = pd.DataFrame({"sample": ["S1", "S2"], "TMB (mut/Mb)": [1, 2], "benefit": [1, 0]})
    first = read_cohort(counts, clinical=clinical, genes=pd.DataFrame({"length": 900}, genes))
    set_info(first, replace(info(first), default_lengths=True, simulated=True))

    record = info(read_cohort(first, mapping={"responder": "benefit"}))
    assert (record.default_lengths, record.simulated) == (True, True)
    assert record.field_units == {"tmb": "per-mb"}
    assert info(read_cohort(first, unit="tpm")).default_lengths

    again = read_cohort(first, genes=pd.DataFrame({"length": [1000, 3000] * 6000}, genes))
    assert not info(again).default_lengths
    np.testing.assert_allclose(again.layers["tpm"][0, :2], [125, 125 / 3])
