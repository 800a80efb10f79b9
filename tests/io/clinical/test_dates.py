import datetime

import pandas as pd
import pytest

from tests.io.clinical.tables import MONTH, listed, log_of
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

STARTS = [datetime.date(2019, 12, 25) + datetime.timedelta(40 * n) for n in range(4)]
# Progressed and died, progressed and lives, died without progressing, lives without progressing.
DAYS = {
    "Treatment start date": [0, 0, 0, 0],
    "Date of progression": [60, 100, None, None],
    "Date of death": [400, None, 90, None],
    "Last contact": [380, 800, 20, 650],
}
EXPECTED = {
    "os_months": pytest.approx([days / MONTH for days in (400, 800, 90, 650)]),
    "os_event": [1, 0, 1, 0],
    "pfs_months": pytest.approx([days / MONTH for days in (60, 100, 90, 650)]),
    "pfs_event": [1, 1, 1, 0],
}


def dated(form="%Y-%m-%d", days=DAYS, **columns):
    def date(start, offset):
        return None if offset is None else f"{start + datetime.timedelta(offset):{form}}"

    dates = {name: list(map(date, STARTS, offsets)) for name, offsets in days.items()}
    return pd.DataFrame({"sample": list("abcd"), **dates, **columns})


def outcomes(table, **options):
    obs = read_cohort(clinical=table, **options).obs
    return {name: listed(obs[name]) for name in EXPECTED if name in obs}


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]
)
def test_survival_is_counted_from_dates(form):
    assert outcomes(dated(form)) == EXPECTED


def test_a_workbooks_dates_are_read_also_where_they_lost_their_format(tmp_path):
    table = dated().set_index("sample").apply(pd.to_datetime)
    table["Last contact"] = (table["Last contact"] - pd.Timestamp("1899-12-30")).dt.days
    table.to_excel(tmp_path / "clinical.xlsx")
    assert outcomes(tmp_path / "clinical.xlsx") == EXPECTED
    assert set(info(read_cohort(clinical=table)).field_columns) == set(DAYS)


def test_a_header_may_state_the_order():
    names = {"Last contact": "Last seen (DD/MM/YY)", "Date of death": "Death"}
    assert outcomes(dated("%d/%m/%y").rename(columns=names)) == EXPECTED


def test_two_digit_years_need_an_order_and_a_wrong_order_is_refused():
    with pytest.raises(InputError, match=r"date_order='dmy'.*date_order='ymd'"):
        outcomes(dated("%d/%m/%y"))
    assert outcomes(dated("%d/%m/%y"), date_order="dmy") == EXPECTED
    with pytest.raises(InputError, match="is not mdy"):
        outcomes(dated("%d/%m/%Y"), date_order="mdy")


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("Date of death", ["2019-01-01", None, None, None], "'Date of death' is before"),
        ("Date of death", ["2021-03", None, None, None], "'2021-03'.*whole date"),
        ("Date of death", ["2021-02-30", None, None, None], "whole date"),
        ("Date of death", ["25/03/2021", None, "03/25/2021", None], "more than one order"),
        ("vital_status", ["Alive", "Alive", "Dead", "Alive"], "'a' had no os event"),
    ],
)
def test_dates_that_cannot_be_true_are_refused(column, cells, message):
    with pytest.raises(InputError, match=message):
        outcomes(dated(**{column: cells}))


def test_an_event_with_no_date_is_never_censored():
    found = outcomes(dated(vital_status=["Dead", "Alive", "Dead", "Dead"]))
    assert [found[name][3] for name in EXPECTED] == [None, 1, None, 1]
    assert outcomes(dated(recist=["PD", "SD", "PD", "PD"]))["pfs_months"][3] is None
    assert "pfs_event" not in outcomes(dated(progressed=[1, 1, 0, 1]))
    assert outcomes(dated(progressed=[1, 1, 0, 0])) == EXPECTED
    assert outcomes(dated(status=[1, 0, 1, 1])) == {}


def test_one_column_may_hold_the_death_or_the_last_contact():
    days = {"C1D1": [0] * 4, "Date of death or last follow-up": [400, 800, 90, 650]}
    found = outcomes(dated(days=days, os_event=[1, 0, 1, 0]))
    assert found["os_months"] == EXPECTED["os_months"]


def test_a_column_of_times_comes_before_dates_that_no_option_names():
    assert outcomes(dated(os_months=[20, 30, 40, 50]))["os_months"] == [20, 30, 40, 50]
    asked = {"start_date": "Treatment start date"}
    assert outcomes(dated(os_months=[20, 30, 40, 50]), mapping=asked) == EXPECTED


def test_survival_is_not_counted_from_the_diagnosis_unasked():
    table = dated().rename(columns={"Treatment start date": "Date of diagnosis"})
    assert outcomes(table) == {}
    assert "'start_date': 'Date of diagnosis'" in log_of(read_cohort(clinical=table))
