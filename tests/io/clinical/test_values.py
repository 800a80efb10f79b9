import pandas as pd
import pytest

from tests.io.clinical.tables import cohort_with, expression, listed, log_of
from uc_bridge.cli.cohorts import read_recodes
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort


@pytest.mark.parametrize(
    ("column", "cells", "field", "expected"),
    [
        ("iRECIST", ["iCR", "irPR", "iSD", "iUPD", "iCPD"], "responder", [1, 1, 0, 0, 0]),
        ("BOR", ["PR (confirmed)", "cCR", "3 - SD"], "recist", ["PR", "CR", "SD"]),
        ("response", ["PRCR", "SD", "PD", "UNK"], "responder", [1, 0, 0, None]),
        ("response", ["DCB", "No durable benefit"], "responder", [1, 0]),
        ("IC score", ["<1%", "1-4%", "≥5% and <10%", ">=10", "0.5 %"], "pdl1_ic", [0, 1, 2, 3, 0]),
        ("PD-L1 TC (%)", ["0", "3", "5-49", "50+"], "pdl1_tc", [0, 1, 2, 3]),
        ("Age", ["> 89", "90+", "89 or older", "61 y", "70 years"], "age", [90, 90, 89, 61, 70]),
        ("os_months", ["3,5 mo", "12 months"], "os_months", [3.5, 12]),
        ("Status", ["DOD", "NED", "AWD", "Lost to follow-up"], "os_event", [1, 0, 0, 0]),
        ("TMB", ["4.5 mut/Mb", "12 muts/Mb"], "tmb", [4.5, 12]),
        ("ECOG", ["0 - Fully active", "1, Restricted"], "ecog", [0, 1]),
        ("Stage", ["Stage 0a", "IIIA1", "Stage X"], "stage", [0, 3, None]),
        ("Months of overall survival time", [3, 4], "os_months", [3, 4]),
        ("deathEventOS", [1, 0], "os_event", [1, 0]),
        ("best response:ch1", ["CR", "SD"], "recist", ["CR", "SD"]),
    ],
)
def test_values_as_typed(column, cells, field, expected):
    assert listed(cohort_with({column: cells}).obs[field]) == expected


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("IC score", ["<5%", "10%"]),
        ("recist", ["uPR", "PD"]),
        ("age", [">65", "50"]),
        ("os_months", ["12+", "3"]),
        ("os_months", ["12 days", "3"]),
        ("ecog", ["0-1", "2"]),
    ],
)
def test_a_value_with_two_readings_is_refused(column, cells):
    with pytest.raises(InputError, match=r"holds '.*--recode"):
        cohort_with({column: cells})


def test_benefit_is_not_passed_off_as_response():
    assert "clinical benefit" in log_of(cohort_with({"x": ["DCB", "NDB"]}, responder="x"))


def test_a_typed_unit_is_recorded():
    assert info(cohort_with({"tmb": ["3 mut/Mb"]})).field_units == {"tmb": "per-mb"}


def test_recode_changes_the_field_and_keeps_the_column():
    cohort = cohort_with(
        {"BOR": ["Mixed", "X", "CR"], "status": [1, 2, 1], "Gender": [0, 1, 1]},
        {
            "recist": {"mixed": "SD", "X": None},
            "os_event": {1: 0, 2.0: 1},
            "sex": {"0": "F", "1": "male"},
        },
    )
    assert listed(cohort.obs["recist"]) == ["SD", None, "CR"]
    assert listed(cohort.obs["os_event"]) == [0, 1, 0]
    assert listed(cohort.obs["sex"]) == ["F", "M", "M"]
    assert listed(cohort.obs["BOR"]) == ["Mixed", "X", "CR"]
    assert "Recoded 2 values of recist" in log_of(cohort)


def test_stable_disease_can_be_recoded_as_response():
    obs = cohort_with({"recist": ["SD", "PD", "PR"]}, {"responder": {"SD": 1}}).obs
    assert listed(obs["responder"]) == [True, False, True]


@pytest.mark.parametrize(
    ("recode", "message"),
    [
        ({"recits": {"MR": "SD"}}, "Cannot recode 'recits'"),
        ({"recist": {"PD": "worse"}}, "recist holds CR, PR"),
        ({"recist": {"MR": "SD"}}, "has no 'mr' to recode"),
        ({"ecog": {"5": "4"}}, "gives no ecog"),
    ],
)
def test_a_recode_that_can_do_nothing_is_refused(recode, message):
    with pytest.raises(InputError, match=message):
        cohort_with({"recist": ["CR", "PD"]}, recode)


def test_recode_on_the_command_line():
    given = ["ecog:>=2=2", "RECIST:0:unknown="]
    assert read_recodes(given) == {"ecog": {">=2": "2"}, "recist": {"0:unknown": ""}}
    with pytest.raises(InputError, match="FIELD:OLD=NEW"):
        read_recodes(["MR=SD"])


def test_all_problems_come_at_once():
    columns = {
        "patient": ["a", "a", "b"],
        "recist": ["CR", "PD", "PD"],
        "tmb": ["high", "2", "3"],
        "ecog": [0, 1, 7],
        "os_months": [2, 2, 3],
        "pfs_months": [20, 20, 30],
    }
    with pytest.raises(InputError) as error:
        cohort_with(columns)
    assert len(str(error.value).splitlines()) == 4
    with pytest.raises(InputError, match=r"(?s)no column 'x'.*no column 'y'"):
        cohort_with(columns, tmb="x", ecog="y")


def test_columns_of_one_name_matter_only_if_it_is_used():
    def read(name, **mapping):
        table = pd.DataFrame([["a", "CR", "PD"], ["b", "SD", "SD"]], columns=["sample", name, name])
        return read_cohort(expression("ab"), clinical=table, unit="log2", mapping=mapping).obs

    assert listed(read("note")["note (2)"]) == ["PD", "SD"]
    with pytest.raises(
        InputError, match=r"two different columns named 'BOR'.*'recist': 'BOR \(1\)"
    ):
        read("BOR")
    with pytest.raises(InputError, match=r"'note \(1\)', 'note \(2\)'"):
        read("note", recist="note")
    assert listed(read("BOR", recist="BOR (2)")["recist"]) == ["PD", "SD"]


@pytest.mark.parametrize(
    ("column", "cells", "advice"),
    [
        ("Ansprechen", ["CR", "PD", "MR", "SD"], "--map recist=Ansprechen"),
        ("week 24", ["DCB", "NDB", "NDB", "DCB"], "--map 'responder=week 24'"),
        ("resp_6m", [1, 0, 0, 1], "--map responder=resp_6m"),
        ("Zustand", ["alive", "dead", "dead", "alive"], "--map os_event=Zustand"),
        ("relapse", [1, 0, 0, 1], "--map pfs_event=relapse"),
        ("followup_weeks", [5, 80, 33, 9], "--map os_weeks=followup_weeks"),
        ("ttp", [5, 80, 33, 9], "--map pfs_months=ttp"),
        ("nonsyn_muts", [50, 800, 33, 90], "--map tmb=nonsyn_muts"),
    ],
)
def test_a_likely_column_is_named_with_its_map(column, cells, advice):
    assert advice in log_of(cohort_with({column: cells}))


def test_other_columns_are_not_suggested():
    columns = {"smoker": [1, 0, 1], "weight": [60, 70, 80], "year_of_death": [2019, 2020, 2021]}
    assert "Not read" not in log_of(cohort_with(columns))
