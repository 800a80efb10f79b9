import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

A, B = "TCGA-2F-A9KO", "TCGA-BT-A20N"
SAMPLES = [f"{A}-11A", f"{A}-06A", f"{A}-01B", f"{A}-01A", f"{B}-01A-11R-A14Y-07"]
COUNTS = pd.DataFrame([[1, 2, 3, 4, 5], [90] * 5], ["CD8A", "GZMB"], SAMPLES)
STAR = (
    "# gene-model: GENCODE v36\ngene_id\tgene_name\tunstranded\tstranded_first\ttpm_unstranded\n"
    "N_unmapped\t\t500\t500\t\nENSG00000153563.16\tCD8A\t{}\t0\t1000000\n"
)


@pytest.mark.parametrize(
    "expression",
    [
        COUNTS,
        COUNTS.T,
        COUNTS.iloc[:, ::-1],
        COUNTS.rename(columns=lambda name: name.replace("-", ".")),
    ],
)
@pytest.mark.parametrize(
    "ids", [[B, A], [B.lower(), A.lower()], [f"{B}-01", f"{A}-01"], [SAMPLES[4], f"{A}-01A-11R"]]
)
def test_each_patient_gets_one_tumour_and_their_clinical_row(expression, ids):
    cohort = read_cohort(expression, clinical=pd.DataFrame({"id": ids, "age": [70, 60]}))
    assert cohort.to_df("counts")["CD8A"].to_dict() == {SAMPLES[3]: 4, SAMPLES[4]: 5}
    assert cohort.obs.set_index("patient")["age"].to_dict() == {A: 60, B: 70}


def test_all_samples_are_kept_on_request_and_share_their_patient():
    clinical = pd.DataFrame({"bcr_patient_barcode": [A, B], "age": [60, 70]})
    obs = read_cohort(COUNTS, clinical=clinical, all_samples=True).obs
    assert (obs["patient"].tolist(), obs["age"].tolist()) == ([A] * 4 + [B], [60] * 4 + [70])


def test_a_normals_row_is_not_given_to_the_tumour():
    clinical = pd.DataFrame({"sample": [f"{A}-11", f"{A}-01"], "tmb": [0, 9]})
    expression = COUNTS.iloc[:, [3]].set_axis([A], axis=1)
    assert read_cohort(expression, clinical=clinical).obs["tmb"].tolist() == [9]


def test_normals_alone_are_refused():
    with pytest.raises(InputError, match=r"no TCGA tumours.*all_samples=True"):
        read_cohort(COUNTS.iloc[:, :1])


@pytest.fixture
def download(tmp_path):
    """As GDC's portal leaves it: a folder for each file, and the sheet beside them all."""
    rows = ["File ID\tFile Name\tCase ID\tSample ID"]
    for at, sample in enumerate([f"{A}-01A", f"{A}-01A", f"{A}-11A", f"{B}-01A"]):
        name = f"f{at}.rna_seq.augmented_star_gene_counts.tsv"
        (tmp_path / f"gdc/id{at}").mkdir(parents=True)
        (tmp_path / f"gdc/id{at}/{name}").write_text(STAR.format(10 * (at + 1)))
        rows.append(f"id{at}\t{name}\t{sample[:12]}\t{sample}")
    (tmp_path / "gdc_sample_sheet.2024-05-01.tsv").write_text("\n".join(rows))
    (tmp_path / "gdc_sample_sheet.2023-01-01.tsv").write_text(f"{rows[0]}\nx\tother.tsv\ty\tz\n")
    return tmp_path / "gdc"


def test_the_sample_sheet_names_the_files_and_the_deeper_aliquot_is_kept(download):
    sheet = download.parent / "gdc_sample_sheet.2024-05-01.tsv"
    for cohort in (
        read_cohort(download),
        read_cohort(sorted(download.glob("*/*.tsv"))),
        read_cohort(download, clinical=sheet),
    ):
        assert cohort.to_df("counts").to_dict() == {"CD8A": {f"{A}-01A": 20, f"{B}-01A": 40}}
        assert cohort.obs["patient"].tolist() == [A, B]


def test_the_wrong_sample_sheet_is_refused(download):
    with pytest.raises(InputError, match="sheet that came with these files"):
        read_cohort(download, sample_sheet=download.parent / "gdc_sample_sheet.2023-01-01.tsv")
