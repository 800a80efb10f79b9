import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.io.clinical.tables import cohort_with, expression, listed
from uc_bridge.cohort import patients
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

WHO = np.repeat(np.arange(14), 2)
RECIST = np.array(["CR", "PD", "SD", "PD", "PR"])[WHO % 5]
CODES = [f"K-{who:02}" for who in WHO]
GENES = ["CD8A", "GZMB", "CD274", "IFNG", "CXCL9", "TP53", "KRT5", "GATA3"]


def groups(cohort):
    return pd.factorize(patients(cohort))[0].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Proband": CODES},
        {"Pt. No.": WHO + 100},
        {"MRN": WHO * 7919, "site": [f"c{who // 2}" for who in WHO]},
        {"sample": [f"Pt{who}_{visit}" for who in range(14) for visit in ("pre", "on")]},
        {"title": [f"Patient {who}{part}" for who in range(14) for part in "AB"]},
    ],
)
def test_patients_are_found_by_content(columns):
    assert groups(cohort_with({"recist": RECIST, **columns})) == WHO.tolist()


@pytest.mark.parametrize(
    "labels",
    [
        WHO + 1,
        [f"Mx {'ABCDEFGHIJKLMN'[who]}" for who in WHO],
        ["K0", *(f"K{i}" for i in range(27))],
    ],
)
def test_a_column_that_may_name_patients_needs_a_choice(labels):
    columns = {"recist": RECIST, "Kennung": labels}
    with pytest.raises(InputError, match=r"--map patient=Kennung.*--map patient=$"):
        cohort_with(columns)
    assert groups(cohort_with(columns, patient="Kennung"))[:2] == [0, 0]
    assert "patient" not in cohort_with(columns, patient=None).obs


def test_a_named_column_that_never_repeats_does_not_hide_one_that_does():
    with pytest.raises(InputError, match=r"patient=Proband.*patient=case_id"):
        cohort_with({"recist": RECIST, "case_id": range(28), "Proband": CODES})


@pytest.mark.parametrize(
    "columns",
    [
        {"Batch": CODES},
        {"x": [f"site_{who}" for who in WHO]},
        {"age": WHO + 50},
        {"x": WHO * 1.5},
        {"x": [f"2021-03-{who + 10}" for who in WHO]},
        {"case": np.tile(["low", "mid", "high", "top"], 7)},
    ],
)
def test_other_columns_that_repeat_are_no_patients(columns):
    assert "patient" not in cohort_with({"recist": RECIST, **columns}).obs


def test_unnamed_sites_ages_and_times_raise_no_alarm():
    rng = np.random.default_rng(3)
    for size in (20, 30, 50, 90) * 5:
        responder = rng.random(size) < 0.3
        columns = {
            "responder": responder,
            "a": [f"H{site}" for site in rng.integers(size // 3, size=size)],
            "b": rng.integers(45, 85, size),
            "c": np.where(responder, rng.integers(200, 900, size), rng.integers(40, 70, size)),
        }
        assert "patient" not in cohort_with(columns).obs


@pytest.mark.parametrize("column", ["patient", "Participant", "Proband"])
def test_one_patient_with_two_outcomes_is_refused(column):
    with pytest.raises(InputError, match=r"two outcomes: 'K-00 \(recist: PD in s0, CR in s1\)'"):
        cohort_with({"recist": ["PD", *RECIST[1:]], column: CODES})


def test_two_survival_times_are_refused_but_a_missing_one_is_not():
    with pytest.raises(InputError, match="os_months"):
        cohort_with({"patient": ["a", "a"], "os_months": [3, 9]})
    obs = cohort_with({"patient": ["a", "a"], "os_months": [3, None]}).obs
    assert listed(obs["os_months"]) == [3, None]


def test_a_patient_named_in_the_first_row_alone_is_refused():
    named = [code if at % 2 == 0 else None for at, code in enumerate(CODES)]
    table = pd.DataFrame({"sample": [f"s{i}" for i in range(28)], "patient": named, "BOR": RECIST})
    with pytest.raises(InputError, match="as when cells were merged"):
        read_cohort(expression(table["sample"]), clinical=table, unit="log2")


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Table 1"], ["sample", "subject", "BOR"], ["a", "x", "CR"], ["b"], ["c"], ["d", "y"]]
    for row in rows:
        book.active.append(row)
    for span in ("A1:C1", "B3:B5", "C3:C5"):
        book.active.merge_cells(span)
    book.save(tmp_path / "clinical.xlsx")
    obs = read_cohort(expression("abcd"), clinical=tmp_path / "clinical.xlsx", unit="log2").obs
    assert listed(obs["patient"]) == ["x", "x", "x", "y"]
    assert listed(obs["recist"]) == ["CR", "CR", "CR", None]


def test_copied_samples_are_one_patient_with_one_outcome():
    values = expression("abcd", GENES)
    values["e"] = values["b"].round(2)

    def read(last):
        table = pd.DataFrame({"sample": list("abcde"), "BOR": ["CR", "PD", "SD", "PR", last]})
        return read_cohort(values, clinical=table, unit="log2")

    assert patients(read("PD")).tolist() == list("abcdb")
    with pytest.raises(InputError, match="PD in b, CR in e"):
        read("CR")
