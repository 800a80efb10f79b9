import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import planted
from tests.rscript import rscript
from uc_bridge.errors import InputError
from uc_bridge.tl.subtype_assignment import subtype_logistic, subtype_response


@pytest.fixture
def cohort():
    cohort, rng = planted(120), np.random.default_rng(0)
    obs = cohort.obs
    obs["subtype"] = obs["truth"]
    obs["responder"] = obs["responder"].astype(float).mask(rng.random(120) < 0.1)
    obs["tmb"] = np.where(rng.random(120) < 0.2, np.nan, rng.poisson(8, 120))
    obs["pdl1_ic"], obs["pdl1_tc"] = rng.integers(0, 3, (2, 120))
    return cohort


def test_equals_plain_r(cohort):
    plain = rscript(
        """
        fit <- glm(responder ~ pdl1_tc + pdl1_ic + log10(tmb + 1) + I(subtype == "class 3"),
                   binomial, obs, control = list(epsilon = 1e-14))
        p <- function(g) fisher.test(table(g, obs$responder))$p.value
        list(glm = coef(summary(fit)), p = c(p(obs$subtype), p(obs$subtype == "class 3")))
        """,
        obs=cohort.obs,
    )
    model = subtype_logistic(cohort)
    np.testing.assert_allclose(model[["coefficient", "se", "z", "p_value"]], plain["glm"], 1e-5)
    table = subtype_response(cohort)
    found = [table.attrs["p_value"], table.loc["class 3", "p_value"]]
    np.testing.assert_allclose(found, plain["p"].iloc[:, 0], rtol=1e-6)
    assert table["n"].sum() == cohort.obs["responder"].count()
    assert table.loc["class 3", "odds_ratio"] > 5


def test_a_patient_counts_once(cohort):
    cohort.obs["responder"] = cohort.obs["responder"].fillna(0).to_numpy()[::2].repeat(2)
    cohort.obs["patient"] = np.arange(120) // 2
    assert subtype_response(cohort)["n"].sum() == 60


def test_an_absent_class_is_not_replaced_by_another(cohort):
    cohort.obs["subtype"] = cohort.obs["truth"].replace("class 3", "other A")
    with pytest.raises(InputError, match=r"No patient is in 'class 3'.*other A"):
        subtype_logistic(cohort)


@pytest.mark.parametrize("value", [0, 1])
def test_separation_is_corrected_or_refused(cohort, value):
    cohort.obs["responder"] = pd.Series(cohort.obs["responder"]).mask(
        cohort.obs["truth"] == "class 3", value
    )
    with pytest.raises(InputError, match="separates"):
        subtype_logistic(cohort, firth=False)
    with pytest.warns(UserWarning, match="Firth"):
        row = subtype_logistic(cohort).loc["subtype: class 3"]
    assert 0 < row["coefficient"] * (2 * value - 1) < 10
