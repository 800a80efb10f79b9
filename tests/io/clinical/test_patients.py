import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.io.clinical.tables import cohort_with, expression, listed, log_of
from uc_bridge.cohort import fold_groups, patients
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort
from uc_bridge.io.tables.text import PATIENT_LABELS
from uc_bridge.pp.patients import names_patients

WHO = np.repeat(np.arange(14), 2)
EACH = list(range(28))
RECIST = np.array(["CR", "PD", "SD", "PD", "PR"])[WHO % 5]
CODES = [f"K-{who:02}" for who in WHO]
GENES = ["CD8A", "GZMB", "CD274", "IFNG", "CXCL9", "TP53", "KRT5", "GATA3"]


def groups(cohort, by=patients):
    return pd.factorize(by(cohort))[0].tolist()


def advice(text):
    named = re.findall(r"--map '?patient=((?<='patient=)[^']*|\w*)", text)
    return [{"patient": column or None} for column in named]


@pytest.mark.parametrize("header", ["Proband", "Pt. No.", "MRN", "subjectID", "Study Participant"])
def test_a_header_that_names_patients_declares_them_with_or_without_outcomes(header):
    assert groups(cohort_with({header: CODES})) == WHO.tolist()
    assert groups(cohort_with({"recist": RECIST, header: WHO * 7919})) == WHO.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Kennung": CODES},
        {"Kennung": WHO + 1},
        {"Lab no.": WHO * 7919},
        {"sample": [f"Pt{who}_{visit}" for who in range(14) for visit in ("pre", "on")]},
        {"sample": [f"{visit}-{who}" for who in range(14) for visit in ("pre", "post")]},
        {"sample": [f"UC.21.{who}{part}" for who in range(14) for part in "ab"]},
        {"title": [f"Patient {who}{part}" for who in range(14) for part in "AB"]},
    ],
)
def test_a_suspicion_shares_a_fold_and_its_advice_settles_it_either_way(columns):
    for recist in (RECIST, np.roll(RECIST, 1)):
        cohort = cohort_with({"recist": recist, **columns})
        assert groups(cohort) == EACH
        assert groups(cohort, fold_groups) == WHO.tolist()
    confirm, dismiss = advice(log_of(cohort))
    assert groups(cohort_with(columns, **confirm)) == WHO.tolist()
    assert groups(cohort_with(columns, **dismiss), fold_groups) == EACH
    with pytest.raises(InputError, match="two outcomes"):
        cohort_with({"recist": np.roll(RECIST, 1), **columns}, **confirm)


def test_two_headers_that_disagree_on_the_patients_need_a_choice():
    columns = {"case_id": EACH, "Proband": CODES}
    with pytest.raises(InputError) as refusal:
        cohort_with(columns)
    chosen = [groups(cohort_with(columns, **each)) for each in advice(str(refusal.value))]
    assert chosen == [EACH, WHO.tolist()]
    assert groups(cohort_with({"MRN": [None, *WHO[1:] + 7], "Proband": CODES})) == WHO.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Batch": CODES},
        {"TNM": [f"T{who // 4}N{who % 4}M1" for who in WHO]},
        {"x": WHO * 1.5},
        {"x": [f"2021-03-{who + 10}" for who in WHO]},
        {"pT": WHO % 4},
        {"case": np.tile(["low", "mid", "high", "top"], 7)},
        {"x": CODES, "sex": np.tile(["F", "M"], 14)},
        {
            "sample": [f"{100 + who}-{at:03}" for at, who in enumerate(WHO)],
            "age": np.tile([50, 70], 14),
        },
        {"sample": [f"{100 + at % 2}-{at:03}" for at in EACH]},
    ],
)
def test_other_repeats_are_not_even_suspected(columns):
    assert groups(cohort_with({"recist": RECIST, **columns}), fold_groups) == EACH


def test_clean_tables_are_never_merged_or_refused():
    rng = np.random.default_rng(3)
    schemes = [
        lambda at, site: f"{101 + site}-{at:03}",
        lambda at, site: f"S{site}_P{at}",
        lambda at, site: f"UC-{20 + site}-{at:04}-T1",
        lambda at, site: f"{site + 1}{at:04}",
        lambda at, site: f"B{site}.{at}",
        lambda at, site: f"H{site}{chr(65 + at % 26)}{at // 26}",
        lambda at, site: f"SAM{rng.integers(16**11, 16**12):x}",
    ]
    for draw in range(35):
        size = rng.integers(6, 70)
        site = rng.integers(rng.integers(2, size), size=size)
        responder = rng.random(size) < 0.3
        extras = {
            "TNM": [f"T{t}N{n}M1" for t, n in rng.integers(1, 4, (size, 2))],
            "Postcode": [f"AB{number} 2CD" for number in site],
            "a": [f"H{number}" for number in site],
            "b": rng.integers(45, 85, size),
            "Oncologist code": site + 10_000,
            "Patient weight": rng.integers(50, 99, size),
            "pT": rng.integers(1, 5, size),
            "c": np.where(responder, "X1", [f"Y{number}" for number in site]),
        }
        columns = {name: extras[name] for name in rng.permutation(list(extras))[:4]}
        ids = [schemes[draw % 7](at, site[at]) for at in range(size)]
        cohort = cohort_with({"sample": ids, "responder": responder, **columns})
        assert groups(cohort) == list(range(size))
        assert listed(cohort.obs["responder"]) == responder.tolist()


@pytest.mark.parametrize("column", ["patient", "Participant", "Proband"])
def test_one_patient_with_two_outcomes_is_refused(column):
    columns = {"recist": ["PD", *RECIST[1:]], column: CODES}
    with pytest.raises(InputError, match=r"'K-00 \(recist: PD in s0, CR in s1\)'") as refusal:
        cohort_with(columns)
    assert groups(cohort_with(columns, **advice(str(refusal.value))[-1])) == EACH


def test_two_survival_times_are_refused_but_a_missing_one_is_not():
    with pytest.raises(InputError, match="os_months"):
        cohort_with({"patient": ["a", "a"], "os_months": [3, 9]})
    obs = cohort_with({"patient": ["a", "a"], "os_months": [3, None]}).obs
    assert listed(obs["os_months"]) == [3, None]


def test_a_patient_named_in_the_first_row_alone_is_suspected():
    named = [code if at % 2 == 0 else None for at, code in enumerate(CODES)]
    table = pd.DataFrame({"sample": [f"s{i}" for i in EACH], "patient": named, "BOR": RECIST})
    given = {"expression": expression(table["sample"]), "clinical": table, "unit": "log2"}
    cohort = read_cohort(**given)
    assert (groups(cohort), groups(cohort, fold_groups)) == (EACH, WHO.tolist())
    confirm = {"patient": "possible_patient"}
    assert f"mapping={confirm}" in log_of(cohort)
    assert groups(read_cohort(**given, mapping=confirm)) == WHO.tolist()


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


def test_the_usual_headers_follow_the_one_rule():
    assert all(map(names_patients, PATIENT_LABELS))
