import shutil

import numpy as np
import pytest

from uc_bridge import datasets
from uc_bridge.cli import main
from uc_bridge.cohort import info
from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.io import load_cohort

pytestmark = pytest.mark.filterwarnings("ignore:These files hold")

SERIES = "ftp.ncbi.nlm.nih.gov/geo/series"
PLATFORM = (
    "^PLATFORM = GPL1234\n!platform_table_begin\nID\tGene symbol\np1\tCD8A\np2\tGZMB\n"
    "!platform_table_end\n"
)
ANNOTATION = "ftp.ncbi.nlm.nih.gov/geo/platforms/GPL1nnn/GPL1234/annot/GPL1234.annot.gz"
VALUES = ((7.5, 8.25, 9.5), (5.5, 6.5, 4.25))
MONTH = 30.4375


def matrix(series, characteristics, values=VALUES, **fields):
    samples = ("GSM1", "GSM2", "GSM3")
    fields = {"title": samples, "platform_id": ["GPL1234"] * 3, "geo_accession": samples, **fields}
    fields.setdefault("data_processing", ["RMA"] * 3)
    rows = [("!Series_geo_accession", series), ("!Series_type", "Expression profiling by array")]
    rows += [(f"!Sample_{name}", *cells) for name, cells in fields.items()]
    for tag, cells in characteristics.items():
        rows.append(("!Sample_characteristics_ch1", *(c and f"{tag}: {c}" for c in cells)))
    lines = ["\t".join([row[0], *(f'"{cell}"' for cell in row[1:])]) for row in rows]
    lines += ["!series_matrix_table_begin", "\t".join(["ID_REF", *samples])]
    lines += ["\t".join([f"p{at}", *map(str, row)]) for at, row in enumerate(values, 1)]
    return "\n".join([*lines, "!series_matrix_table_end\n"])


@pytest.fixture
def series(publish):
    publish(ANNOTATION, PLATFORM)

    def put(name, characteristics, **options):
        accession = name.partition("-")[0]
        address = f"{SERIES}/{accession[:-3]}nnn/{accession}/matrix/{name}_series_matrix.txt.gz"
        return publish(address, matrix(accession, characteristics, **options))

    return put


def column(cohort, name):
    return [None if cell is None or cell != cell else cell for cell in cohort.obs[name].tolist()]


def test_any_series_is_downloaded_once(series, server):
    series("GSE99001", {"gender": ("male", "female", "male")})
    datasets.fetch("GSE99001")
    cohort = datasets.fetch(" gse99001")
    assert (info(cohort).name, info(cohort).unit) == ("GSE99001", "log2")
    np.testing.assert_array_equal(cohort[:, ["CD8A", "GZMB"]].X.T, VALUES)
    assert column(cohort, "sex") == ["M", "F", "M"]
    assert server.requests == [
        f"/{SERIES}/GSE99nnn/GSE99001/matrix/GSE99001_series_matrix.txt.gz",
        f"/{ANNOTATION}",
    ]


def test_a_short_accession_has_its_own_folder(series, publish):
    publish(f"{SERIES}/GSEnnn/GSE89/matrix/GSE89_series_matrix.txt.gz", matrix("GSE89", {}))
    assert datasets.fetch("GSE89").n_obs == 3


def test_a_platform_with_no_annotation_uses_its_own_table(series, publish, server):
    series("GSE99001", {})
    (server.folder / ANNOTATION).unlink()
    publish("www.ncbi.nlm.nih.gov/geo/query/acc.cgi", "<!DOCTYPE html><p>Try later")
    with pytest.raises(UcBridgeError, match=r"a web page came instead.*GPL1234\.soft.*path="):
        datasets.fetch("GSE99001")
    publish("www.ncbi.nlm.nih.gov/geo/query/acc.cgi", PLATFORM)
    assert datasets.fetch("GSE99001").var_names.tolist() == ["CD8A", "GZMB"]
    assert server.requests[-1].endswith("?targ=self&acc=GPL1234&form=text&view=full")
    server.requests.clear()
    assert (datasets.fetch("GSE99001").n_vars, server.requests) == (2, [])


def test_several_platforms_are_offered(series):
    folder = series("GSE99001-GPL1234", {}).parent
    series("GSE99001-GPL77", {})
    for path in (None, folder):
        with pytest.raises(InputError, match="one of 'GSE99001-GPL1234', 'GSE99001-GPL77'"):
            datasets.fetch("GSE99001", path=path)
    assert datasets.fetch("GSE99001-GPL1234").n_obs == 3


def test_sequencing_takes_ncbi_counts(series, tmp_path):
    saved = series("GSE99001", {"age": ("61", "70", "55")}, values=())
    with pytest.raises(InputError, match=r"(?s)no expression table.*404.*uc-bridge import"):
        datasets.fetch("GSE99001")
    saved.with_name("GSE99001_raw_counts_GRCh38.p13_NCBI.tsv").write_text(
        "GeneID\tGSM3\tGSM9\tGSM1\n925\t300\t5\t100\n3002\t70\t6\t900\n"
    )
    saved.with_name("Human.GRCh38.p13.annot.tsv").write_text(
        'GeneID\tSymbol\tDescription\n3002\tGZMB\t"open quote\n925\tCD8A\tplain\n'
    )
    cohort = datasets.fetch("GSE99001", path=saved)
    assert cohort.obs["age"].to_dict() == {"GSM3": 55, "GSM1": 61}
    assert cohort.to_df("counts").loc["GSM1"].to_dict() == {"CD8A": 100, "GZMB": 900}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"organism_ch1": ["Mus musculus"] * 3}, "genes are read as human"),
        ({"molecule_ch1": ["genomic DNA"] * 3}, "not expression"),
    ],
)
def test_what_is_not_human_expression_is_refused(series, fields, message):
    series("GSE99001", {}, **fields)
    with pytest.raises(InputError, match=message):
        datasets.fetch("GSE99001")


def test_from_never_downloads(series, server):
    saved = series("GSE99001", {})
    with pytest.raises(InputError, match=r"nothing is downloaded.*GPL1234\.annot\.gz"):
        datasets.fetch("GSE99001", path=saved)
    with pytest.raises(InputError, match="holds 'GSE99001' on GPL1234, not GSE13507"):
        datasets.gse13507(saved)
    shutil.copy(server.folder / ANNOTATION, saved.parent)
    assert datasets.fetch("GSE99001", path=saved.parent).shape == (3, 2)
    assert server.requests == []


def test_a_failed_download_points_to_from():
    with pytest.raises(UcBridgeError, match=r"404.*path="):
        datasets.fetch("GSE99001")


def test_gse13507_keeps_primary_tumours(series):
    primary = "primary bladder cancer"
    series(
        "GSE13507",
        {
            "biological source": ("normal bladder", primary, primary),
            "stage": ("", "T1N0M0", "T2N0M0"),
            "overall survival": ("", "death", "survival"),
            "cancer specific survival": ("", "survival", "survival"),
            "survival month": ("", "18.5", "40"),
        },
    )
    with pytest.warns(UserWarning, match="hold 2 samples, and GSE13507 as published has 165"):
        cohort = datasets.gse13507()
    assert cohort.obs[["os_months", "os_event", "dss_event"]].T.to_dict("list") == {
        "GSM2": [18.5, 1, 0],
        "GSM3": [40, 0, 0],
    }
    assert cohort[:, "CD8A"].X.ravel().tolist() == [8.25, 9.5]


def test_gse32894_has_disease_specific_survival_only(series):
    survival = {"time_to_dod_(months)": ("12", "", "30"), "dod_event_(yes/no)": ("yes", "", "no")}
    series("GSE32894", survival, values=((-0.5, 0.25, 1.5), (0.1, -2.5, 0.3)))
    cohort = datasets.gse32894()
    assert (column(cohort, "dss_months"), column(cohort, "dss_event")) == (
        [12, None, 30],
        [1, None, 0],
    )
    assert "os_event" not in cohort.obs


def test_renamed_columns_are_refused_until_mapped(series, tmp_path, capsys):
    series("GSE32894", {"time": ("12", "5", "30"), "event": ("yes", "no", "no")})
    command = ["fetch", "GSE32894", "-o", str(tmp_path / "out.h5ad")]
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "should give 'dss_months', 'dss_event'" in capsys.readouterr().err
    assert not (tmp_path / "out.h5ad").exists()
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--map", "dss_years=time", "--map", "dss_event=event"])
    cohort = load_cohort(tmp_path / "out.h5ad")
    assert (info(cohort).name, column(cohort, "dss_months")) == ("GSE32894", [144, 60, 360])


def test_gse19915_drops_normal_bladder(series, publish):
    publish("www.ncbi.nlm.nih.gov/geo/query/acc.cgi", PLATFORM.replace("GPL1234", "GPL5186"))
    characteristics = {
        "sample histology": ("Urothelial carcinoma", "Normal bladder", "Urothelial carcinoma"),
        "follow up time (months)": ("9", "", "50"),
        "dead of disease": ("YES", "", "NO"),
    }
    series("GSE19915-GPL5186", characteristics, platform_id=["GPL5186"] * 3)
    cohort = datasets.gse19915()
    assert info(cohort).name == "GSE19915-GPL5186"
    assert cohort.obs["dss_event"].to_dict() == {"GSM1": 1, "GSM3": 0}


def test_gse111636_has_responders_but_no_recist(series):
    series("GSE111636", {"treatment response": ("responder", "progressor", "Progressor")})
    cohort = datasets.gse111636()
    assert column(cohort, "responder") == [True, False, False]
    assert "recist" not in cohort.obs


def test_gse120736_says_that_it_is_unmapped(series):
    series("GSE120736", {})
    assert any("No mapping" in line for line in info(datasets.gse120736()).log)


def test_gse176307_joins_runs_to_patients(series, publish):
    characteristics = {
        "io.response": ("PR", "PD", "PD"),
        "io.therapy": ("Atezolizumab",) * 3,
        "overall survival": ("727", "17", "17"),
        "alive": ("Yes", "No", "No"),
        "pfs": ("700", "10", "10"),
        "progressed": ("No", "Yes", "Yes"),
        "tmb": ("12.5", "NA", "NA"),
    }
    titles = [f"Patient sample BACI{code}" for code in ("1", "12_1", "12_2")]
    series("GSE176307", characteristics, values=(), title=titles)
    folder = f"{SERIES}/GSE176nnn/GSE176307/suppl"
    publish(
        f"{folder}/GSE176307_salmon_tpm_gene.matrix.tsv.gz",
        "\tRS-4\tRS-3\tRS-2\tRS-1\nCD8A\t40.5\t30.5\t20.5\t10.5\nGZMB\t4.5\t3.5\t2.5\t1.5\n",
    )
    publish(
        f"{folder}/GSE176307_BACI_Omniseq_Sample_Name_Key_submitted_GEO_v2.csv.gz",
        'Sample ID,Omniseq_RS_ID (RNAseq)\nBACI12,"RS-2, RS-1"\nBACI1,RS-3\n,\n',
    )
    cohort = datasets.gse176307()
    assert cohort.obs["patient"].to_dict() == {"RS-3": "BACI1", "RS-1": "BACI12"}
    assert cohort.to_df("tpm")["CD8A"].tolist() == [30.5, 10.5]
    assert column(cohort, "responder") == [True, False]
    assert (column(cohort, "os_event"), column(cohort, "pfs_event")) == ([0, 1], [0, 1])
    assert column(cohort, "os_months") == pytest.approx([727 / MONTH, 17 / MONTH])
    assert column(cohort, "pfs_months") == pytest.approx([700 / MONTH, 10 / MONTH])
    assert info(cohort).field_units == {"tmb": "per-mb"}


def test_a_submitters_prose_need_not_be_utf8(tmp_path):
    text = matrix("GSE99001", {}, description=["5 \u00b5g"] * 3)
    (tmp_path / "GSE99001_series_matrix.txt").write_text(text, encoding="latin-1")
    (tmp_path / "GPL1234.soft").write_text(PLATFORM)
    np.testing.assert_array_equal(datasets.fetch("GSE99001", path=tmp_path).X.T, VALUES)
