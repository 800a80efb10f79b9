import numpy as np
import pytest

from uc_bridge import datasets
from uc_bridge.cohort import info
from uc_bridge.datasets.catalogue import find
from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.pp.origins import is_origin

pytestmark = pytest.mark.filterwarnings("ignore:These files hold")

UROMOL = "www.ebi.ac.uk/biostudies/files/E-MTAB-4321"
SDRF = (
    "Source Name\tCharacteristics[age]\tUnit[time unit]\tCharacteristics[progression to T2+]\t"
    "Characteristics[progression free survival]\tUnit[time unit]\tComment[FASTQ_URI]\n"
    "U0002\t70\tyear\tyes\t8.5\tmonth\ta_1\nU0002\t70\tyear\tyes\t8.5\tmonth\ta_2\n"
    "U0001\t61\tyear\tno\t40\tmonth\tb_1\n"
)
FPKM = (
    "tracking_id\tgene.type\tgene.status\tgene.name\tU0001\tU0002\n"
    "ENSG00000153563.11\tprotein_coding\tKNOWN\tCD8A\t3\t63\n"
    "ENSG00000111537.4\tprotein_coding\tKNOWN\tIFNG\t9.5\n"
    "ENSG00000100453.8\tprotein_coding\tKNOWN\tGZMB\t0.5\t1.5\n"
)


def test_names():
    assert [find(name).name for name in ("TCGA_BLCA", "IMvigor210", "e-mtab-4321")] == [
        "tcga-blca",
        "imvigor210",
        "uromol",
    ]
    for name in ("GEO", "GSE", "../GSE1/x", "GPL570"):
        with pytest.raises(InputError, match="fetch --list"):
            find(name)


def test_snyder_source_files(tmp_path):
    (tmp_path / "data_kallisto.csv").write_text(
        "est_counts,gene_name,patient_id\n"
        "900.5,GZMB,0471\n100.5,CD8A,0040\n300,CD8A,0471\n0,GZMB,0040\n"
    )
    (tmp_path / "data_clinical.csv").write_text(
        "Best Response RECIST 1.1,OS in days,Alive Status,deceased,PFS (RECIST 1.1) in days,"
        "progressed_or_deceased,os,patient_id\n"
        "Only scanned baseline,24,N,True,20,True,24,0040\nCR,630,Y,False,560,False,630,0471\n"
    )
    (tmp_path / "data_counts.csv").write_text("missense_snv_count,patient_id\n198,471\n540,40\n")
    cohort = datasets.snyder2017(tmp_path)
    assert cohort.to_df("counts").loc["0471"].to_dict() == {"CD8A": 300, "GZMB": 900.5}
    assert cohort.obs[["os_event", "pfs_event", "tmb"]].T.to_dict("list") == {
        "0040": [1, 1, 540],
        "0471": [0, 0, 198],
    }
    assert cohort.obs["responder"].dropna().to_dict() == {"0471": True}
    assert sorted(info(cohort).sources) == ["burdens", "clinical", "expression"]


def test_a_changed_file_fails_its_checksum(publish):
    publish(find("snyder2017").remote("clinical").url.removeprefix("https://"), "other\n")
    with pytest.raises(UcBridgeError, match=r"checksum.*data_clinical\.csv.*path="):
        datasets.snyder2017()


def test_tcga_blca_from_xena(publish):
    gdc = "gdc-hub.s3.us-east-1.amazonaws.com/download"
    rows = {"ENSG00000153563.16": (99, 7, 0), "ENSG00000100453.13": (1200, 31, 500)}
    publish(
        f"{gdc}/TCGA-BLCA.star_counts.tsv.gz",
        "Ensembl_ID\tTCGA-2F-A9KO-01A\tTCGA-2F-A9KO-11A\tTCGA-4Z-AA7M-01A\n"
        + "".join(
            "\t".join([gene, *map(str, np.log2(np.add(row, 1)))]) + "\n"
            for gene, row in rows.items()
        ),
    )
    publish(
        f"{gdc}/gencode.v36.annotation.gtf.gene.probemap",
        "id\tgene\tchrom\nENSG00000100453.13\tGZMB\tchr14\nENSG00000153563.16\tCD8A\tchr2\n",
    )
    publish(
        "tcga-pancan-atlas-hub.s3.us-east-1.amazonaws.com/download/"
        "Survival_SupplementalTable_S1_20171025_xena_sp",
        "sample\t_PATIENT\tcancer type abbreviation\tajcc_pathologic_tumor_stage\t"
        "OS\tOS.time\tDSS\tDSS.time\tPFI\tPFI.time\n"
        "TCGA-OR-A5J1-01\tTCGA-OR-A5J1\tACC\tStage II\t1\t1355\t1\t1355\t1\t754\n"
        "TCGA-4Z-AA7M-01\tTCGA-4Z-AA7M\tBLCA\t[Not Available]\t0\t487\t\t487\t0\t487\n"
        "TCGA-2F-A9KO-01\tTCGA-2F-A9KO\tBLCA\tStage IV\t1\t974\t0\t974\t1\t487\n",
    )
    cohort = datasets.tcga_blca()
    assert cohort.obs["patient"].tolist() == ["TCGA-2F-A9KO", "TCGA-4Z-AA7M"]
    np.testing.assert_allclose(cohort[:, ["CD8A", "GZMB"]].layers["counts"], [[99, 1200], [0, 500]])
    fields = ["os_months", "os_event", "dss_event", "pfs_months", "pfs_event", "stage"]
    np.testing.assert_allclose(
        cohort.obs[fields], [[32, 1, 0, 16, 1, 4], [16, 0, np.nan, 16, 0, np.nan]]
    )
    assert is_origin(cohort, "tcga-blca")
    assert not is_origin(cohort, "imvigor210")


def test_uromol(publish):
    publish(f"{UROMOL}/E-MTAB-4321.sdrf.txt", SDRF)
    publish(f"{UROMOL}/UROMOL_gene_fpkm_gtf.txt", FPKM)
    cohort = datasets.uromol()
    assert cohort.var_names.tolist() == ["CD8A", "GZMB"]
    assert cohort[:, "CD8A"].X.ravel().tolist() == [2, 6]
    assert cohort.obs[["pfs_months", "pfs_event", "age"]].T.to_dict("list") == {
        "U0001": [40, 0, 61],
        "U0002": [8.5, 1, 70],
    }
    assert any("ENSG00000111537.4" in line for line in info(cohort).log)


@pytest.mark.parametrize(
    ("sdrf", "fpkm", "message"),
    [
        (SDRF.replace("month", "day"), FPKM, "in months"),
        (SDRF, FPKM[:-5], "cut short"),
        (SDRF.splitlines()[0], FPKM, "no samples"),
    ],
    ids=["days", "cut", "empty"],
)
def test_uromol_refuses_other_layouts(publish, sdrf, fpkm, message):
    publish(f"{UROMOL}/E-MTAB-4321.sdrf.txt", sdrf)
    publish(f"{UROMOL}/UROMOL_gene_fpkm_gtf.txt", fpkm)
    with pytest.raises(InputError, match=message):
        datasets.uromol()


@pytest.mark.parametrize(
    ("name", "samples", "deaths"), [("snyder2017", 25, 17), ("gse13507", 165, 69)]
)
def test_prepared_folders(shared, server, name, samples, deaths):
    cohort = datasets.fetch(name, path=shared / "data" / name)
    assert (cohort.n_obs, cohort.obs["os_event"].sum()) == (samples, deaths)
    assert server.requests == []
