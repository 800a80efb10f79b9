import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.categories import UndeclaredColumn, is_category
from uc_bridge.models.penalised import Clinical

RESPONSE = ("responder", True, False)
ANALYSES = {
    "cox": lambda c: ucb.tl.cox(c, "CXCL9 + batch").table,
    "stepwise": lambda c: ucb.tl.stepwise_cox(c, "CXCL9 + batch", keep="batch").table,
    "logistic": lambda c: ucb.tl.logistic(c, ["CXCL9", "batch"]).table,
    "series": lambda c: ucb.tl.logistic(c, [c.obs["batch"]]).table,
    "subtype": lambda c: ucb.tl.subtype_logistic(c, subtype="M", groupby="sex", covariates="batch"),
    "curves": lambda c: ucb.tl.kaplan_meier(c, "batch").table,
    "describe": lambda c: ucb.tl.describe(c, variables=["batch"]),
    "differential": lambda c: ucb.tl.differential(c, "responder", covariates="batch"),
    "design": lambda c: ucb.r.limma(c, design="~ batch + responder", contrast=RESPONSE),
}


@pytest.fixture
def cohort():
    cohort = ucb.datasets.simulate(90, 60)
    cohort.obs["batch"] = np.tile([1, 2, 3], 30)
    return cohort


@pytest.mark.parametrize("run", ANALYSES.values(), ids=ANALYSES.keys())
def test_every_model_asks_and_follows_the_answer(cohort, run):
    with pytest.raises(UndeclaredColumn, match=r"categorical=\['batch'\].*continuous=\['batch'\]"):
        run(cohort)
    as_text, as_measured = cohort.copy(), cohort.copy()
    as_text.obs["batch"] = cohort.obs["batch"].astype(str)
    as_measured.obs["batch"] = cohort.obs["batch"] + 1e-9
    for kind, same in (("categorical", as_text), ("continuous", as_measured)):
        ucb.tl.declare(cohort, **{kind: ["batch"]})
        pd.testing.assert_frame_equal(run(cohort), run(same))


@pytest.mark.parametrize(
    ("name", "numbers", "is_asked"),
    [
        ("batch", [1.0, 2, 3, np.nan] * 3, True),
        ("year", [2015, 2018, 2021] * 3, True),
        ("site", list(range(1, 21)) * 2, True),
        ("arm", [1, 2] * 5, False),
        ("ecog", [0, 1, 2] * 3, False),
        ("dose", [0.5, 1, 2] * 3, False),
        ("weight", list(range(60, 90)) * 2, False),
        ("rank", list(range(8)), False),
    ],
)
def test_only_what_could_be_codes_is_asked_about(name, numbers, is_asked):
    column = pd.Series(numbers, name=name)
    if is_asked:
        with pytest.raises(UndeclaredColumn):
            is_category(AnnData(), column)
    else:
        assert not is_category(AnnData(), column)


def test_a_declaration_is_saved_with_the_cohort(cohort, tmp_path):
    ucb.tl.declare(cohort, categorical=["batch", "ecog"])
    cohort.write_h5ad(tmp_path / "c.h5ad")
    terms = ucb.tl.cox(ucb.io.load_cohort(tmp_path / "c.h5ad"), "batch + ecog").table.index
    assert {"batch (3 vs 1)", "ecog (1 vs 0)"} <= set(terms)


def test_a_reference_a_stratum_a_cut_or_a_contrast_is_an_answer(cohort):
    assert len(ucb.tl.cox(cohort, "batch", reference={"batch": 2}).table) == 2
    assert len(ucb.tl.cox(cohort, "CXCL9 * batch", strata="batch").table) == 3
    assert len(ucb.tl.kaplan_meier(cohort, "batch", cut="median").table) == 2
    assert ucb.r.limma(cohort, design="~ batch", contrast=("batch", 3, 1))["p_value"].notna().any()


def test_the_clinical_model_never_fits_categories_as_a_slope(cohort):
    with pytest.raises(UndeclaredColumn):
        Clinical(["batch"]).fit(cohort)
    ucb.tl.declare(cohort, categorical="batch")
    with pytest.raises(ucb.InputError, match="get_dummies"):
        Clinical(["batch"]).fit(cohort)
    indicators = pd.get_dummies(cohort.obs["batch"], prefix="batch")
    cohort.obs = cohort.obs.join(indicators)
    assert len(Clinical(list(indicators)).fit(cohort).importances()) == 3


def test_a_declaration_reaches_the_folds_of_a_comparison(cohort):
    methods, quick = {"mine": Clinical(["batch"])}, {"repeats": 1, "jobs": 1, "progress": False}
    with pytest.raises(UndeclaredColumn):
        ucb.compare(cohort, methods, **quick)
    ucb.tl.declare(cohort, continuous="batch")
    rows = ucb.compare(cohort, methods, **quick).metrics.query("method == 'mine'")
    assert rows.query("metric == 'roc_auc'")["status"].tolist() == ["ok"]
