import shutil

import numpy as np
import pandas as pd
import pytest

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

SERIES = """!Series_title\t"A 5" trial, 2 µg"
!Series_type\t"Expression profiling by array"
!Sample_title\t"one"\t"two"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"age: 61"\t"response: PD"
!Sample_characteristics_ch1\t"response: Complete Response"\t""
!Sample_data_processing\t"RMA"\t"RMA"
!Sample_platform_id\t"GPL1"\t"GPL1"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"p1"\t6.5\t8.25
"p2"\t7.5\tnull
"p3"\t9.5\t3.5
!series_matrix_table_end
"""
PLATFORM = """^PLATFORM = GPL1
#ID = probe
!platform_table_begin
ID\t{}
p1\t{}
p2\t{}
p3\t{}
!platform_table_end
"""
ANNOTATED = PLATFORM.format("Gene Symbol", "CD8A", "CD8A", "GZMB")
ASSIGNED = PLATFORM.format(
    "gene_assignment", "N1 // CD8A // x /// N2 // CD8A // x", "N1 // CD8A // x", "N3 // GZMB // y"
)


@pytest.fixture
def geo(tmp_path):
    def read(series=SERIES, platform=ANNOTATED, encoding="utf-8"):
        (tmp_path / "series.txt").write_text(series, encoding)
        (tmp_path / "platform.txt").write_text(platform)
        return read_cohort(tmp_path / "series.txt", genes=tmp_path / "platform.txt")

    return read


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": "latin-1"},
        {"platform": ASSIGNED},
        {"platform": "probe,symbol\np1,CD8A\np2,CD8A\np3,GZMB\n"},
    ],
)
def test_probes_are_averaged_and_characteristics_go_by_their_tags(geo, options):
    cohort = geo(**options)
    assert cohort.to_df().to_dict("list") == {"CD8A": [7, 8.25], "GZMB": [9.5, 3.5]}
    assert cohort.obs["recist"].to_dict() == {"GSM1": "CR", "GSM2": "PD"}
    np.testing.assert_array_equal(cohort.obs["age"], [61, np.nan])


def test_a_probes_number_is_no_entrez_id(tmp_path):
    numbered = SERIES.replace('"p1"', "925").replace('"p2"', "3002").replace('"p3"', "7157")
    (tmp_path / "series.txt").write_text(numbered, "utf-8")
    cohort = read_cohort(tmp_path / "series.txt")
    assert list(cohort.var_names) == ["probe_925", "probe_3002", "probe_7157"]
    assert any("genes=" in line for line in info(cohort).log)
    genes = pd.DataFrame({"probe": [925, 3002, 7157], "entrez": [7157, None, 925]})
    mapped = read_cohort(tmp_path / "series.txt", genes=genes)
    assert list(mapped.var_names) == ["TP53", "probe_3002", "CD8A"]


def test_unlogged_intensities_are_logged(geo):
    cohort = geo(SERIES.replace("9.5\t3.5", "1024\t-3").replace("RMA", "MAS5 signal"))
    assert cohort.to_df()["GZMB"].tolist() == [10, 0]


@pytest.mark.parametrize("account", ["Quantile normalisation", "log10 of RMA", "MAS5"])
def test_an_arrays_unit_is_asked_for_unless_the_series_states_it(geo, account):
    with pytest.raises(InputError, match="unit"):
        geo(SERIES.replace("RMA", account))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": SERIES.removesuffix("!series_matrix_table_end\n")}, "cut short"),
        ({"series": SERIES[:200]}, "cut short"),
        ({"platform": ANNOTATED.replace("GPL1", "GPL2")}, "measured on 'GPL1'"),
        ({"platform": ANNOTATED.replace("Gene Symbol", "GB_ACC")}, "no gene symbols"),
    ],
)
def test_wrong_geo_files_are_refused(geo, options, message):
    with pytest.raises(InputError, match=message):
        geo(**options)


def test_a_series_matrix_serves_as_the_clinical_table_by_title(tmp_path):
    (tmp_path / "series.txt").write_text(SERIES, "utf-8")
    counts = pd.DataFrame({"two": [100], "one": [7]}, ["CD8A"])
    obs = read_cohort(counts, clinical=tmp_path / "series.txt").obs
    assert obs["recist"].to_dict() == {"two": "PD", "one": "CR"}


def test_a_cbioportal_study_joins_samples_to_patients(tmp_path):
    study = tmp_path / "blca"
    study.mkdir()
    expression = "Hugo_Symbol\tEntrez_Gene_Id\tS1\tS2\nCD8A\t925\t{}\t7\n"
    (study / "data_mrna_seq_read_counts.txt").write_text(expression.format(100))
    (study / "data_mrna_seq_read_counts_zscores_ref_all_samples.txt").write_text(
        expression.format(-1)
    )
    (study / "data_clinical_sample.txt").write_text(
        "#Patient\tSample\n#1\t1\nPATIENT_ID\tSAMPLE_ID\nP2\tS2\nP1\tS1\n"
    )
    (study / "data_clinical_patient.txt").write_text(
        "#Patient\tStatus\tMonths\n#1\t1\t1\nPATIENT_ID\tOS_STATUS\tOS_MONTHS\n"
        "P1\t1:DECEASED\t3.5\nP2\t0:LIVING\t[Not Available]\n"
    )
    for cohort in (
        read_cohort(study),
        read_cohort(shutil.make_archive(study, "gztar", tmp_path, "blca")),
        read_cohort(study, clinical=study / "data_clinical_patient.txt"),
    ):
        assert cohort.to_df("counts").to_dict() == {"CD8A": {"S1": 100, "S2": 7}}
        assert cohort.obs["patient"].tolist() == ["P1", "P2"]
        np.testing.assert_array_equal(
            cohort.obs[["os_event", "os_months"]], [[1, 3.5], [0, np.nan]]
        )


def test_a_cbioportal_study_needs_no_expression(shared, tmp_path):
    study = shared / "data/formats/cbioportal_imvigor210"
    archive = shutil.make_archive(tmp_path / "study", "gztar", study.parent, study.name)
    for cohort in (
        read_cohort(study),
        read_cohort(archive),
        read_cohort(study / "data_clinical_patient.txt"),
        read_cohort(clinical=study),
        read_cohort(clinical=archive),
        read_cohort(clinical=study / "data_clinical_sample.txt"),
    ):
        assert cohort.shape == (347, 0)
        assert cohort.obs.loc["10003", ["os_months", "cancer"]].tolist() == [2.86, "urothelial"]
        assert info(cohort).field_units == {"tmb": "per-mb"}
        assert "sha256:" in info(cohort).sources["clinical"]


def test_a_studys_meta_file_names_its_expression(tmp_path):
    (tmp_path / "data_clinical_sample.txt").write_text("PATIENT_ID\tSAMPLE_ID\nP1\tS1\n")
    (tmp_path / "data_reads.txt").write_text("Hugo_Symbol\tS1\nCD8A\t100\n")
    (tmp_path / "meta_reads.txt").write_text(
        "genetic_alteration_type: MRNA_EXPRESSION\ndata_filename: data_reads.txt\n"
    )
    assert read_cohort(tmp_path).to_df("counts").to_dict() == {"CD8A": {"S1": 100}}


@pytest.mark.parametrize(
    "header",
    [
        "case_id case_submitter_id vital_status days_to_death days_to_last_follow_up treatment_id",
        "cases.case_id cases.submitter_id demographic.vital_status demographic.days_to_death "
        "diagnoses.days_to_last_follow_up treatments.submitter_id",
    ],
)
def test_gdcs_clinical_table_alone_has_a_sample_for_each_case(header, tmp_path):
    rows = [
        "u1 C-1 Dead 487 '-- t1",
        "u1 C-1 Dead 487 '-- t2",
        "u2 C-2 Alive '-- 974 t3",
        "u3 C-3 Alive '-- -7 t4",
    ]
    (file := tmp_path / "clinical.tsv").write_text("\n".join([header, *rows]).replace(" ", "\t"))
    for cohort in (read_cohort(file), read_cohort(tmp_path), read_cohort(clinical=file)):
        assert list(cohort.obs_names) == ["C-1", "C-2", "C-3"]
        np.testing.assert_array_equal(
            cohort.obs[["os_event", "os_months"]], [[1, 16], [0, 32], [0, np.nan]]
        )
