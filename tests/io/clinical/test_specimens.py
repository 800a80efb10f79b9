import pandas as pd
import pytest

from tests.io.clinical.tables import cohort_with, expression, listed
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import load_cohort, read_cohort, write_cohort
from uc_bridge.pp.specimens import (
    cancer_named,
    cancers,
    cohort_cancers,
    tissues,
    visits,
)

NAMES = {
    "urothelial": "Bladder Urothelial Carcinoma;BLCA;TCGA-BLCA;Upper Tract Urothelial Carcinoma;"
    "UTUC;Transitional cell carcinoma;mUC;Renal pelvis;Ureteral;non-muscle-invasive bladder cancer;"
    "Urothelial carcinoma, liver metastasis;Urothelial carcinoma with squamous differentiation",
    "melanoma": "Melanoma;SKCM;Cutaneous Melanoma;Mucosal melanoma of the urethra",
    "lung": "Non-Small Cell Lung Cancer;NSCLC;Lung Adenocarcinoma",
    "small-cell lung": "Small Cell Lung Cancer;SCLC",
    "kidney": "Renal Clear Cell Carcinoma;Kidney",
    "breast": "Breast cancer, lung metastasis;Breast carcinoma metastatic to bladder",
    "other": "Other",
    "biliary": "Gallbladder Cancer;gall bladder",
    "merkel cell carcinoma": "Merkel Cell Carcinoma",
    "skin cancer, non-melanoma": "Skin Cancer, Non-Melanoma",
    None: "Squamous;Adenocarcinoma, NOS;Liver metastasis;Cervical lymph node;Normal bladder;"
    "Primary;Luminal;1;unknown;"
    "Sarcomatoid carcinoma;Stage IV",
}


@pytest.mark.parametrize("plain", NAMES)
def test_a_cancer_has_one_plain_name(plain):
    assert {text: cancer_named(text) for text in NAMES[plain].split(";")} == dict.fromkeys(
        NAMES[plain].split(";"), plain
    )
    assert plain is None or cancer_named(plain) == plain


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Cancer Type": ["Melanoma", "Bladder Cancer"]}, ["melanoma", "urothelial"]),
        ({"ONCOTREE_CODE": ["UTUC", "ACC"]}, ["urothelial", "acc"]),
        ({"project.project_id": ["TCGA-BLCA", "TCGA-THYM"]}, ["urothelial", "thym"]),
        ({"disease:ch1": ["Thymoma", "measurable"]}, ["thymoma", None]),
        ({"Histology": ["Urothelial", "Microcystic carcinoma"]}, ["urothelial", None]),
        ({"Tissue": ["Liver", "kidney"], "Biopsy site": ["Lung", "Liver"]}, [None, None]),
        ({"cancer": ["yes", "yes"], "Cancer Type": ["RCC", "BLCA"]}, ["kidney", "urothelial"]),
    ],
)
def test_cancer_comes_from_headers_that_state_it(columns, expected):
    assert listed(cancers(cohort_with(columns))) == expected
    bare = cohort_with({"age": [60, 70]})
    bare.obs = bare.obs.assign(**columns)
    assert listed(cancers(bare)) == expected


def test_tissue_and_visit_become_fields_that_can_be_stored(tmp_path):
    columns = {
        "Sample Type": ["Primary Tumor", "Solid Tissue Normal", "FFPE"],
        "Time point": ["Baseline", "C3D1", "archival"],
    }
    write_cohort(cohort_with(columns, cancer=None), tmp_path / "c.h5ad")
    cohort = load_cohort(tmp_path / "c.h5ad")
    assert listed(cohort.obs["tissue"]) == listed(tissues(cohort)) == ["tumour", "normal", None]
    assert listed(cohort.obs["visit"]) == listed(visits(cohort)) == ["before", "during", None]
    assert list(info(cohort).field_columns.values()).count("visit") == 1


def test_the_users_own_columns_keep_their_values():
    columns = {"visit": ["Pre", "On"], "tissue": ["liver", "bladder tumor"]}
    cohort = cohort_with(columns | {"sample_type": ["Metastasis", "Normal"]}, visit="visit")
    assert {name: listed(cohort.obs[name]) for name in columns} == columns
    assert listed(visits(cohort)) == ["before", "during"]
    assert listed(tissues(cohort)) == ["tumour", "normal"]


def test_a_word_that_may_mean_something_else_says_nothing_of_the_tissue():
    assert listed(tissues(cohort_with({"group": ["normal weight", "Normal"]}))) == [None, "normal"]
    merged = cohort_with({"sample": ["a", "a"], "Sample Type": ["Primary Tumor", "Normal"]})
    assert listed(tissues(merged)) == [None]


def test_a_tcga_barcode_states_the_tissue():
    values = expression(["TCGA-AA-0001-01A", "TCGA-AA-0001-11A"])
    cohort = read_cohort(values, unit="log2", all_samples=True)
    assert listed(cohort.obs["tissue"]) == ["tumour", "normal"]


def test_options_name_recode_and_leave_out_a_fact():
    columns = {"when": ["T0", "T1"], "Cancer Type": ["Melanoma", "Melanoma"]}
    with pytest.raises(InputError, match="'T0', 'T1'"):
        cohort_with(columns, visit="when")
    recode = {"visit": {"T0": "before", "T1": "on"}}
    cohort = cohort_with(columns, recode, visit="when", cancer=None)
    assert listed(visits(cohort)) == ["before", "during"]
    assert cohort_cancers(cohort) == ()


def test_a_cohorts_cancer_is_declared_unless_the_table_contradicts_it():
    table = pd.DataFrame({"sample": ["a", "b"], "disease": ["Melanoma", ""]})
    cohort = read_cohort(clinical=table, cancer="SKCM")
    assert listed(cohort.obs["cancer"]) == ["melanoma", "melanoma"]
    with pytest.raises(InputError, match="'a' are 'melanoma'"):
        read_cohort(clinical=table, cancer="bladder")
    cohort = read_cohort(clinical=table, cancer="bladder", mapping={"cancer": None})
    assert cohort_cancers(cohort) == ("urothelial",)


def test_every_source_column_is_recorded_under_its_name_in_obs():
    columns = {
        "recist": ["Partial Response", "PD", "SD"],
        "vital_status": ["Dead", "Alive", "Alive"],
        "days_to_death": [100, None, None],
        "days_to_last_follow_up": [None, 200, 300],
        "age": [50, 60, 70],
        "note": ["a", "b", "c"],
    }
    assert info(cohort_with(columns)).field_columns == {
        "recist_source": "recist",
        "vital_status": "os_event",
        "days_to_death": "os_months",
        "days_to_last_follow_up": "os_months",
        "age": "age",
    }


def test_common_short_forms_state_the_tissue_and_the_visit():
    phases = ["Pre-treatment", "On-treatment", "other"]
    cohort = cohort_with({"Sample type": ["T", "N", "NAT"], "Treatment phase": phases})
    assert listed(tissues(cohort)) == ["tumour", "normal", "normal"]
    assert listed(visits(cohort)) == ["before", "during", None]
