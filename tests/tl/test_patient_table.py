import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl.patient_table import FOLLOW_UP, describe


@pytest.fixture
def cohort():
    return simulate(80, 20)


def test_figures_and_tests_equal_plain_r(cohort):
    cohort.obs["arm"] = ["a", "b"] * 40
    plain = rscript(
        """
        library(survival)
        b <- subset(d, arm == "b")
        y <- Surv(d$os_months, d$os_event)
        curve <- survfit(Surv(os_months, os_event) ~ 1, b, conf.type = "log-log")
        reverse <- survfit(Surv(os_months, 1 - os_event) ~ 1, b, conf.type = "log-log")
        list(
          p = c(tmb = wilcox.test(tmb ~ arm, d)$p.value,
            sex = chisq.test(d$sex, d$arm, correct = FALSE)$p.value,
            recist = fisher.test(d$recist, d$arm)$p.value,
            os = pchisq(survdiff(y ~ d$arm)$chisq, 1, lower.tail = FALSE)),
          tmb = quantile(b$tmb, c(0.5, 0.25, 0.75), na.rm = TRUE), os = summary(curve)$table[7:9],
          follow_up = summary(reverse)$table[7:9])
        """,
        d=cohort.obs,
    )
    table, b = describe(cohort, "arm"), cohort.obs.query("arm == 'b'")
    assert table.columns.tolist() == ["all", "arm a", "arm b", "unit", "test", "p_value"]
    p = table["p_value"].dropna().droplevel("level")
    np.testing.assert_allclose(p[plain["p"].index], plain["p"].squeeze())
    cells = table["arm b"]
    for name, level in (("tmb", "median (quartiles)"), ("os", "median months (95% limits)")):
        expected = "{:.3g} ({:.3g} to {:.3g})".format(*plain[name].squeeze())
        assert cells[name, level] == expected.replace("nan", "not reached")
    expected = "{:.3g} ({:.3g} to {:.3g})".format(*plain["follow_up"].squeeze())
    assert cells["os", FOLLOW_UP] == expected.replace("nan", "not reached")
    assert table["unit"]["tmb", "median (quartiles)"] == "per megabase"
    assert cells["tmb", "missing"] == str(b["tmb"].isna().sum())
    count = (b["recist"] == "PD").sum()
    assert cells["recist", "PD"] == f"{count} ({count / b['recist'].count():.0%})"


def test_no_identifier_or_note_is_shown(cohort):
    cohort.obs["surname"] = ["Secret"] * 40 + ["Hidden"] * 40
    cohort.obs["record"] = np.arange(80) + 7_000_000
    text = describe(cohort, "responder").to_csv()
    assert not any(word in text for word in ("Secret", "surname", "record", "SIM"))
    for options in ({"groupby": "patient"}, {"variables": ["patient"]}):
        with pytest.raises(InputError, match="80 different values") as refusal:
            describe(cohort, **options)
        assert "SIM" not in str(refusal.value)


def test_patients_count_once_and_the_groups_add_up(cohort):
    cohort.obs = cohort.obs[["age", "sex"]].assign(patient=np.arange(80) // 2)
    cohort.obs["arm"] = [None, "a"] * 10 + ["b"] * 50 + [None] * 10
    table = describe(cohort, "arm", test=False)
    assert table.iloc[0, :4].to_dict() == {
        "all": "40",
        "arm a": "10",
        "arm b": "25",
        "arm missing": "5",
    }
    pd.testing.assert_frame_equal(describe(cohort[::-1], "arm", test=False), table)
    assert describe(cohort).columns.tolist() == ["all", "unit"]


def test_a_marker_with_bounds_is_counted_by_its_cut_off(cohort):
    cohort.obs["pdl1_cps"] = ["<1", "35", ">=1", None] * 20
    cohort.obs["pdl1_tps"] = "a private note"
    table = describe(cohort)["all"]
    assert table["pdl1_cps"].tolist() == ["20 (33%)"] * 3 + ["20"]
    assert "pdl1_tps" not in table


def test_one_outcome_is_not_tested_against_another(cohort):
    tested = describe(cohort, "responder")["p_value"].dropna().index.get_level_values("variable")
    assert "tmb" in tested
    assert not {"recist", "responder", "os"} & set(tested)
