import numpy as np
import pytest

import uc_bridge as ucb
from tests.io.clinical.tables import cohort_with, listed, log_of
from uc_bridge.cli.cohorts import read_recodes
from uc_bridge.columns import column
from uc_bridge.errors import InputError

HB = "haemoglobin_g_dl"


@pytest.mark.parametrize(
    "header", ["PD-L1 CPS", "CPS (22C3)", "Combined positive score", "pdl1_cps"]
)
def test_a_bound_is_used_only_where_it_settles_the_cut_off(header, tmp_path):
    calls = {
        **dict.fromkeys(["<1", "9,5", "1-9", "CPS<10", "1 to <10", "less than 1", "0"], False),
        **dict.fromkeys(
            [">=10", "\u2265 10", "10%", "10+", "Positive (CPS \u226510)", ">20"], True
        ),
        **dict.fromkeys([">=1", "\u226410", "5-15", ">9", "QNS", "NE", ""]),
    }
    cohort = cohort_with({header: list(calls)})
    ucb.io.write_cohort(cohort, tmp_path / "c.h5ad")
    stored = ucb.io.load_cohort(tmp_path / "c.h5ad")
    assert listed(column(stored, "cps-10")) == list(calls.values())
    assert "4 do not settle the cut-off of 10" in log_of(cohort)


@pytest.mark.parametrize(
    ("columns", "field", "expected"),
    [
        ({"TPS (%)": ["0", "5%", "1.0E+02"]}, "pdl1_tps", [0, 5, 100]),
        ({"PD-L1 TPS": ["<1%", "1\u201349%", "\u226550%"]}, "pdl1_tps", ["<1", "1-49", ">=50"]),
        ({"PD-L1": ["CPS 5", "CPS: 20", ""]}, "pdl1_cps", [5, 20, None]),
        ({"CPS>=1": [1, 1], "CPS >= 10": ["Yes", "No"]}, "pdl1_cps", [">=10", "<10"]),
        ({"Hb (g/dL)": [9.9, 13]}, HB, [9.9, 13]),
        ({"Hgb g/L": ["99", "<100", "130"]}, HB, ["9.9", "<10", "13"]),
        ({"Haemoglobin [mmol/l]": ["6,1", "6,2", "8"]}, HB, [9.8, 10, 12.9]),
        ({"hemoglobin": ["9.9 g/dL", "130 g/L"]}, HB, [9.9, 13]),
        ({"Hb": [9.9, 130], "Hb unit": ["g/dL", "g/L"]}, HB, [9.9, 13]),
        ({"Hb <10 g/dL": [1, 0]}, HB, ["<10", ">=10"]),
        ({"Bellmunt risk factors": ["0", "1", "2-3"]}, "bellmunt", ["0", "1", "2-3"]),
    ],
)
def test_markers_are_read_as_people_save_them(columns, field, expected):
    assert listed(cohort_with(columns).obs[field]) == expected


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ({"hemoglobin": [9.9, 13]}, "--map haemoglobin_g_dl=hemoglobin for g/dL"),
        ({"Hb (g/dL)": [99, 130]}, "from 2 to 25 g/dL"),
        ({"Hb (g/L)": [9.9, 13]}, "from 2 to 25 g/dL"),
        ({"Hb (mg/dL)": [9.9, 13]}, "may hold haemoglobin"),
        ({"Hb (g/dL)": ["9.9", "130 g/L"]}, "two units"),
        ({"pdl1_cps": [0, 1] * 3}, "as codes for low and high do"),
        ({"pdl1_cps": [0, 1, 2] * 3}, "--recode pdl1_cps:2=NEW"),
        ({"pdl1_tps": [1, 2, 3] * 3}, "as codes for low and high do"),
        ({"pdl1_tps": ["<1%", 0.05, 0.5]}, "as fractions do"),
        ({"CPS": ["positive", "5"]}, "--recode pdl1_cps:positive=NEW"),
    ],
)
def test_what_is_in_doubt_is_not_read_and_the_log_says_why(columns, advice):
    cohort = cohort_with(columns)
    assert not {HB, "pdl1_cps", "pdl1_tps"} & set(cohort.obs)
    assert advice in log_of(cohort)


def test_the_advice_leads_to_the_right_values():
    assert listed(cohort_with({"x": [99, 130]}, hemoglobin_g_l="x").obs[HB]) == [9.9, 13]
    recode = read_recodes(["pdl1_cps:0=<10", "pdl1_cps:1=>=10"])
    coded = cohort_with({"pdl1_cps": [0, 1] * 3}, recode=recode)
    assert listed(column(coded, "cps-10")) == [False, True] * 3
    with pytest.raises(InputError, match="states no unit"):
        cohort_with({"x": [99, 130]}, haemoglobin="x")


def test_other_columns_are_not_taken_for_markers():
    cohort = cohort_with({"CPS1": [3.2, 5], "HbA1c": [5.5, 6], "bellmunt": ["low", "high"]})
    assert list(cohort.obs) == ["CPS1", "HbA1c", "bellmunt", "sample"]
    assert listed(column(cohort, "bellmunt")) == ["low", "high"]


def test_a_cohort_with_anything_under_these_names_opens_whole(tmp_path):
    cohort = ucb.datasets.simulate(40, 20)
    own = {"pdl1_cps": "positive", "pdl1_tps": -3.0, HB: 135.0, "bellmunt": "low"}
    cohort.obs = cohort.obs.assign(**own)
    cohort.write_h5ad(tmp_path / "old.h5ad")
    stored = ucb.io.load_cohort(tmp_path / "old.h5ad")
    assert stored.obs.iloc[0][list(own)].to_dict() == own
    rows = ucb.compare(stored, "tmb,cps-10,bellmunt", repeats=1, folds=2, jobs=1).headline
    assert rows["status"].tolist() == ["ok", "not-run", "not-run"]
    assert "'positive'" in rows["note"].iloc[1]


def test_the_bellmunt_score_never_takes_a_missing_factor_for_absent():
    factors = {
        "ECOG": [0, 1, 2, 0, None, 0],
        "Hb (g/dL)": [10, 9.9, 8, None, 12, 12],
        "liver mets": [0, 0, 1, 0, 0, 1],
    }
    assert listed(column(cohort_with(factors), "bellmunt")) == [0, 2, 3, None, None, 1]
    agreeing = cohort_with(factors | {"Bellmunt": [None, 2, 3, 1, None, None]})
    assert listed(column(agreeing, "bellmunt")) == [0, 2, 3, 1, None, 1]
    with_fourth = cohort_with(factors | {"Bellmunt": [None, 3, 4, 1, None, None]})
    assert listed(column(with_fourth, "bellmunt")) == [None, 3, 4, 1, None, None]


def test_bounds_that_call_only_the_low_patients_are_refused():
    with pytest.raises(InputError, match="does not say who has 10 or more"):
        column(cohort_with({"CPS": ["<1", ">=1", "<1"]}), "cps-10")


def test_real_blood_counts_need_their_unit(shared):
    path = shared / "data" / "valero2021" / "clinical.tsv"
    assert HB not in ucb.io.read_cohort(clinical=path).obs
    obs = ucb.io.read_cohort(clinical=path, mapping={HB: "hemoglobin"}).obs
    np.testing.assert_array_equal(obs[HB], obs["hemoglobin"])
