import pytest

from tests.io.clinical.tables import cohort_with, listed, log_of
from uc_bridge.cohort import info
from uc_bridge.errors import InputError


@pytest.mark.parametrize(
    ("column", "cells", "field", "expected"),
    [
        ("BOR", ["Complete Response", " pr", "Stable disease (SD)"], "recist", ["CR", "PR", "SD"]),
        ("Response", ["PD", "Not Evaluable", "[Not Available]"], "recist", ["PD", None, None]),
        ("RECIST 1.1", ["CR", "PR", "SD", "NE"], "responder", [True, True, False, None]),
        ("response", ["R", "NR", "NE"], "responder", [True, False, None]),
        ("Best response", ["CR/PR", "SD/PD"], "responder", [True, False]),
        ("Responder", [True, False], "responder", [True, False]),
        ("OS (days)", [365.25, 0], "os_months", [12, 0]),
        ("Overall Survival (Months)", ["3,5", "NA"], "os_months", [3.5, None]),
        ("PFS.years", [0.5, 2], "pfs_months", [6, 24]),
        ("OS_STATUS", ["1:DECEASED", "0:LIVING", ""], "os_event", [1, 0, None]),
        ("DSS_STATUS", ["1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"], "dss_event", [1, 0]),
        ("vital_status", ["Dead", "ALIVE"], "os_event", [1, 0]),
        ("Alive Status", ["Y", "N"], "os_event", [0, 1]),
        ("Alive Status", ["Dead", "Alive"], "os_event", [1, 0]),
        ("PD-L1", ["IC0", "IC2+", "IC2/3"], "pdl1_ic", [0, 2, 2]),
        ("PD-L1", ["TC0", "TC3"], "pdl1_tc", [0, 3]),
        ("ECOG PS", [0, 2], "ecog", [0, 2]),
        ("Liver metastases", ["yes", "No", "unknown"], "liver_mets", [1, 0, None]),
        ("AJCC stage", ["Stage IIIA", "iv", "2"], "stage", [3, 4, 2]),
        ("Gender", ["FEMALE", "m"], "sex", ["F", "M"]),
        ("Patient ID", ["007", "007"], "patient", ["007", "007"]),
        ("Patient ID", ["p1", "P1", "unknown"], "patient", ["P1", "P1", None]),
        ("Patient ID", ["Zu\u0308r1", "Z\u00fcr1"], "patient", ["Z\u00fcr1", "Z\u00fcr1"]),
    ],
)
def test_usual_names_and_spellings(column, cells, field, expected):
    obs = cohort_with({column: cells}).obs
    assert listed(obs[field]) == expected
    assert column in obs


@pytest.mark.parametrize(
    ("column", "cells", "field", "advice"),
    [
        ("OS.time", [300, 20], "os_months", "'OS.time' states no unit"),
        ("os", [3.5, 20], "os_months", "'os' states no unit"),
        ("Alive Status", [1, 0], "os_event", "os_censored=Alive"),
        ("vital_status", [1, 0], "os_event", "--map os_event"),
        ("Status", ["Y", "N"], "os_event", "--map os_event"),
        ("os_censored", [1, 0], "os_event", "other clinical columns"),
        ("PD-L1", [0, 1, 50], "pdl1_ic", "is not read as pdl1_ic"),
        ("stage", ["T2", "Ta"], "stage", "kept as 'stage_source'"),
        ("age_at_diagnosis", [25000, 21000], "age", "is not read as age"),
    ],
)
def test_a_column_of_open_meaning_is_kept_but_not_read(column, cells, field, advice):
    cohort = cohort_with({column: cells})
    assert field not in cohort.obs
    assert advice in log_of(cohort)


@pytest.mark.parametrize(
    ("columns", "mapping", "message"),
    [
        ({"os_days": [5, -3]}, {}, "column 'os_days' holds '-3' .samples 's1'.*negative"),
        ({"os_months": [5, 2400]}, {}, "holds '2400'"),
        ({"os_event": [1, 2]}, {}, "column 'os_event' holds '2'.*1 for an event"),
        ({"os_status": ["1:LIVING", "0:LIVING"]}, {}, "holds '1:LIVING'"),
        ({"pfs_event": ["Alive", "Progressed"]}, {}, "holds 'Alive'"),
        ({"response": ["CR", "PD", "NR"]}, {}, "holds 'NR'"),
        ({"recist": ["CR", "mixed"]}, {}, "holds 'mixed'.*--map recist="),
        ({"tmb": ["3", "high"]}, {}, "holds 'high'"),
        ({"ecog": ["0", ">1"]}, {}, "holds '>1'"),
        ({"recist": ["CR", "SD"], "responder": [1, 1]}, {}, "disagree.*s1: SD and 1"),
        ({"recist": ["CR", "NE"], "responder": [1, 1]}, {}, "disagree.*s1: NE and 1"),
        ({"Alive Status": ["Y", "N"]}, {"os_event": "Alive Status"}, "os_censored=Alive"),
        ({"alive": [1, 0]}, {"os_event": "alive"}, "--map os_censored"),
        ({"futime": [1, 2]}, {"os_days": "futim"}, "Did you mean 'futime'"),
        ({"futime": [1, 2]}, {"os": "futime"}, "no field 'os'.*os_days"),
        ({"t": [1, 2]}, {"os_days": "t", "os_years": "t"}, "os_months twice"),
    ],
)
def test_wrong_values_are_refused_with_column_and_remedy(columns, mapping, message):
    with pytest.raises(InputError, match=message):
        cohort_with(columns, **mapping)


def test_os_is_the_event_only_beside_its_time():
    assert listed(cohort_with({"OS": [1, 0], "OS.time": [30, 400]}).obs["os_event"]) == [1, 0]
    assert "os_event" not in cohort_with({"OS": [1, 0]}).obs
    assert "os_event" not in cohort_with({"OS": [3, 0], "os_months": [3, 0]}).obs


@pytest.mark.parametrize(
    "columns",
    [
        {"pCR": ["Yes", "No", ""]},
        {"pCR status": [1, 0, None]},
        {"Response": ["pCR", "non-pCR", "NE"]},
        {"pathologic_response_pcr_rd": ["pCR", "RD", "NA"]},
        {"Pathological complete response (pCR)": ["Y", "N", "unknown"]},
    ],
)
def test_pathological_complete_response_is_a_response(columns):
    cohort = cohort_with(columns)
    assert listed(cohort.obs["responder"]) == [True, False, None]
    assert "pathological complete response" in log_of(cohort)


@pytest.mark.parametrize("columns", [{"PCR": [1, 0, 1]}, {"pCR": ["CR", "PR", "NR"]}])
def test_an_assay_or_a_partial_response_is_no_pcr(columns):
    assert "responder" not in cohort_with(columns).obs


def test_not_evaluable_is_never_a_non_responder():
    obs = cohort_with({"recist": ["PR", "NE", None, "PD"], "responder": [1, 0, 1, None]}).obs
    assert listed(obs["responder"]) == [True, None, True, False]
    assert obs["responder"].dtype == "boolean"
    assert listed(obs["responder_source"]) == [1, 0, 1, None]


def test_the_exact_name_wins_and_the_runner_up_is_shown():
    cohort = cohort_with({"OS in days": [730.5, 0], "os_months": [1.0, 2.0]})
    assert listed(cohort.obs["os_months"]) == [1, 2]
    assert "not used: 'OS in days'" in log_of(cohort)


def test_map_overrules_names_and_loses_no_column():
    columns = {"os_months": [365.25, 0], "cnsr": [1, 0], "ic": [0.5, 7], "sex": [1, 2]}
    obs = cohort_with(
        columns, os_days="os_months", os_censored="CNSR", pdl1_ic_percent="ic", sex=None
    ).obs
    assert obs[["os_months", "os_event", "pdl1_ic"]].to_numpy().tolist() == [[12, 0, 0], [0, 1, 2]]
    assert listed(obs["os_months_source"]) == [365.25, 0]
    assert "sex" not in obs
    assert listed(obs["sex_source"]) == [1, 2]


def test_two_endpoints_may_share_a_time():
    obs = cohort_with({"os_months": [1, 2]}, dss_months="os_months").obs
    assert listed(obs["os_months"]) == listed(obs["dss_months"]) == [1, 2]


def test_burden_units_come_from_names_that_state_them():
    stated = cohort_with({"TMB (mut/Mb)": [1.5], "neoantigen_count": [30]})
    assert info(stated).field_units == {"tmb": "per-mb", "tnb": "count"}
    assert info(cohort_with({"tmb": [1.5]})).field_units == {}
    assert info(cohort_with({"tmb_count": [90]})).field_units == {"tmb": "count"}
    assert info(cohort_with({"tmb_per_mb": [3]})).field_units == {"tmb": "per-mb"}


def test_a_map_states_the_unit_of_a_burden():
    cohort = cohort_with({"TMB": [1.5], "load": [30]}, tmb_per_mb="TMB", tnb_count="load")
    assert info(cohort).field_units == {"tmb": "per-mb", "tnb": "count"}
    assert cohort.obs[["tmb", "tnb"]].iloc[0].tolist() == [1.5, 30]
