import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef, roc_auc_score

import uc_bridge as ucb
from uc_bridge.models import MethodSpec, Needs

QUICK = {"repeats": 1, "folds": 3, "jobs": 1}


@pytest.fixture
def cohort():
    return ucb.datasets.simulate(90, 100, effect=2)


def row(result, method, metric="roc_auc", cohort=None):
    rows = result.metrics.query("method == @method and metric == @metric")
    return rows[rows["cohort"] == (cohort or rows["cohort"].iloc[0])].iloc[0]


def test_metrics_follow_from_the_predictions(cohort):
    result = ucb.compare(cohort, ["tmb", "ridge"], repeats=2, jobs=1)
    assert " ".join(result.metrics.columns) == (
        "method cohort endpoint protocol metric estimate low high n transductive derived_here "
        "status note"
    )
    ridge = result.predictions.query("method == 'ridge'")
    aucs = [roc_auc_score(f["outcome"], f["score"]) for _, f in ridge.groupby(["repeat", "fold"])]
    mccs = [
        matthews_corrcoef(r["outcome"], r["call"].astype(int)) for _, r in ridge.groupby("repeat")
    ]
    assert row(result, "ridge")["estimate"] == pytest.approx(np.mean(aucs))
    assert row(result, "ridge", "mcc")["estimate"] == pytest.approx(np.mean(mccs))
    known = cohort.obs.dropna(subset="tmb")
    tmb = row(result, "tmb")
    assert tmb["estimate"] == pytest.approx(
        roc_auc_score(known["responder"].astype(int), known["tmb"])
    )
    assert (tmb["n"], tmb["protocol"]) == (len(known), "fixed")
    assert result.metrics.eval("low <= estimate <= high").all()
    assert (result.predictions.groupby(["repeat", "sample"])["fold"].nunique() == 1).all()


def test_the_same_seed_gives_the_same_numbers_at_any_jobs(cohort):
    methods = ["ridge", "lasso", "random-genes", ExtraTreesClassifier(5)]
    one, two = (ucb.compare(cohort, methods, **QUICK | {"jobs": jobs}) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.predictions, two.predictions, check_exact=True)
    pd.testing.assert_frame_equal(one.metrics, two.metrics, check_exact=True)
    alone = ucb.compare(cohort, "random-genes", **QUICK)
    assert row(alone, "random-genes").equals(row(one, "random-genes"))
    reseeded = ucb.compare(cohort, "random-genes", seed=1, **QUICK)
    assert not reseeded.predictions["fold"].equals(alone.predictions["fold"])


def test_a_patients_samples_stay_together_and_count_once(cohort):
    twice = anndata.concat([cohort, cohort], index_unique="-", uns_merge="first")
    result = ucb.compare(twice, "ridge", **QUICK)
    assert (result.predictions.groupby("patient")["fold"].nunique() == 1).all()
    assert row(result, "ridge")["n"] == 90
    with pytest.raises(ucb.InputError, match="divide the samples of patients"):
        ucb.compare(twice, "ridge", folds=pd.Series(np.arange(180) // 90, index=twice.obs_names))


def test_a_method_gets_only_what_it_declares(cohort):
    seen = []

    class Spy(ucb.models.Method):
        def _fit(self, cohort, target):
            seen.append(target)

        def score_samples(self, cohort):
            seen.append(cohort)
            return np.zeros(cohort.n_obs)

    cohort.obs["best_response"] = cohort.obs["recist"]
    needs = Needs(fields=("tmb", "responder"))
    ucb.compare(cohort, [MethodSpec("spy", Spy(), "", needs)], **QUICK)
    target, _, test = seen[:3]
    assert target is None
    assert list(test.obs) == ["patient", "tmb"]
    assert (test.n_vars, list(test.obsm), list(test.layers)) == (0, [], [])


def test_users_own_methods(cohort, tmp_path):
    (tmp_path / "sets.gmt").write_text("from-file\t\tCD8A\tCD8B\tGZMA\tGZMB\tPRF1\n")
    scores = pd.DataFrame({"tmb": cohort.obs["tmb"], "truth": cohort.obsm["planted"]["benefit"]})
    methods = [
        "cd8t",
        LogisticRegression(C=0.01),
        tmp_path / "sets.gmt",
        ("listed", ["CD8A", "CD8B", "GZMA", "GZMB", "PRF1"]),
    ]
    result = ucb.compare(cohort, methods, scores=scores[::-1], **QUICK)
    auc = result.headline.set_index("method")["estimate"]
    assert list(auc.index) == [
        "cd8t",
        "logistic-regression",
        "from-file",
        "listed",
        "user-tmb",
        "truth",
    ]
    assert auc["from-file"] == auc["listed"] == auc["cd8t"]
    assert auc["truth"] == pytest.approx(
        roc_auc_score(cohort.obs["responder"].astype(int), scores["truth"])
    )
    assert auc["logistic-regression"] > 0.65


def test_a_failing_or_unfit_method_stops_no_other(cohort):
    class Broken(BaseEstimator):
        def fit(self, x, y):
            raise RuntimeError("no luck")

    del cohort.obs["tnb"]
    result = ucb.compare(cohort, ["tmb", "tnb", "lasso-cox", "tls", Broken()], **QUICK)
    rows = result.headline.set_index("method")
    assert rows["status"].tolist() == ["ok", "not-run", "not-run", "not-run", "failed"]
    assert "mapping={'tnb': 'COLUMN'}" in rows.loc["tnb", "note"]
    assert "3 of 3 fits failed: RuntimeError: no luck" in rows.loc["broken", "note"]
    assert rows["estimate"].notna().sum() == 1
    assert "An error stopped 'broken'" in result.summary()


def test_the_genes_that_a_list_goes_without_are_named(cohort):
    result = ucb.compare(cohort, {"mine": [*cohort.var_names[:5], "gzmb"]}, **QUICK)
    assert result.headline["note"].iloc[0].startswith("5 of 6 genes (absent: 'gzmb')")
    assert "'mine' was scored without 'gzmb'" in result.summary()


def test_differences_are_paired_on_common_patients_and_corrected(cohort):
    oracle = cohort.obs["responder"].astype(float) + np.linspace(0, 1.6, 90)
    scores = pd.DataFrame({"oracle": oracle, "twin": oracle * 2})
    result = ucb.compare(cohort, "tmb,tnb,pdl1", scores=scores, **QUICK)
    pairs = result.differences.set_index(["method_a", "method_b"])
    both = cohort.obs.dropna(subset=["tmb", "tnb"])
    aucs = [roc_auc_score(both["responder"].astype(int), both[name]) for name in ("tmb", "tnb")]
    assert pairs.loc[("tmb", "tnb"), "n"] == len(both)
    assert pairs.loc[("tmb", "tnb"), "difference"] == pytest.approx(aucs[0] - aucs[1])

    assert (pairs["p_adjusted"] >= pairs["p_value"] * (1 - 1e-9)).all()
    with_tmb = pairs.loc[("tmb", "oracle")]
    assert f"is {-with_tmb['difference']:.2f} higher than that of TMB" in result.summary()
    assert pairs.loc[("oracle", "twin"), "p_value"] == 1
    assert pairs.loc[("pdl1", "oracle"), "distinguishable"]
    assert "better than chance, and better than TMB and PD-L1." in result.summary()


def test_a_method_derived_here_is_not_ranked(cohort):
    cohort.obs["public_cohort"] = "imvigor210"
    result = ucb.compare(cohort, "tge8,tmb,pdl1", **QUICK)
    assert result.headline["derived_here"].tolist() == [True, False, False]
    assert "tge8" not in {*result.ranking["method"], *result.differences["method_a"]}


def test_permutations(cohort):
    result = ucb.compare(cohort, "ridge", permutations=19, **QUICK)
    assert row(result, "ridge", "permutation_p")["estimate"] == pytest.approx(1 / 20)
    assert row(result, "ridge", "null_roc_auc")["estimate"] == pytest.approx(0.5, abs=0.06)
    assert result.permutations["estimate"].nunique() > 10


def test_subset_by_and_holdout(cohort):
    obs = cohort.obs
    result = ucb.compare(
        cohort, "pdl1", subset="sex=M", by="ecog", holdout="liver_mets=1.0", **QUICK
    )
    men = obs[obs["sex"] == "M"]
    rest = "simulated[sex=M][not liver_mets=1.0]"
    expected = {
        rest: men[men["liver_mets"] == 0],
        f"{rest}[ecog=0]": men[(men["liver_mets"] == 0) & (men["ecog"] == 0)],
        "simulated[sex=M][liver_mets=1.0]": men[men["liver_mets"] == 1],
    }
    for label, rows in expected.items():
        found = row(result, "pdl1", cohort=label)
        assert found["n"] == len(rows)
        assert found["estimate"] == pytest.approx(
            roc_auc_score(rows["responder"].astype(int), rows["pdl1_ic"])
        )
    assert found["protocol"] == "external"


def test_the_cohort_is_left_as_it_was(cohort):
    before = cohort.copy()
    ucb.compare(cohort, "ridge,tge8", validate=ucb.datasets.simulate(40, 90, seed=1), **QUICK)
    pd.testing.assert_frame_equal(cohort.obs, before.obs)
    np.testing.assert_array_equal(cohort.X, before.X)
    assert cohort.uns == before.uns


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"responder": False}, {}, "column 'responder' has 0 responders and 90 .* one class only"),
        ({"responder": np.nan}, {}, "no response outcome .* Use endpoint='os' or"),
        ({"responder": np.arange(90) < 2}, {}, "3 folds need at least 3"),
        ({"os_event": 2}, {}, "column 'os_event' holds 2.0"),
        ({"os_months": -1}, {}, "column 'os_months' holds -1.0"),
        ({"tmb": "high"}, {}, "column 'tmb' holds 'high'"),
        ({}, {"methods": "rigde"}, "Did you mean 'ridge'"),
        ({}, {"methods": [3]}, "3 is not a method"),
        ({}, {"endpoint": "death"}, "Choose one of response, os"),
        ({}, {"subset": "sex=X"}, "Choose from 'F', 'M'"),
        ({}, {"subset": "sex"}, "Write COLUMN=VALUE"),
        ({}, {"by": "gender"}, "no column 'gender'"),
        ({}, {"by": "age"}, "too many for subgroups"),
        ({}, {"repeats": 0}, "repeats is 0"),
        ({}, {"jobs": 0}, "jobs is 0"),
        ({}, {"scores": pd.Series([1.0], index=["nobody"])}, "shares no sample ID"),
    ],
)
def test_wrong_input_names_its_cause(cohort, change, options, message):
    cohort.obs = cohort.obs.assign(**change)
    with pytest.raises(ucb.InputError, match=message):
        ucb.compare(cohort, **{"methods": "tmb", **QUICK, **options})


def test_a_searched_cut_off_widens_the_intervals_of_calls():
    # Without signal the cut-off lands anywhere, so the expected specificity is about a half.
    cohorts = (ucb.datasets.simulate(200, 10, effect=0, seed=seed) for seed in range(20))
    rows = [row(ucb.compare(each, "tmb", **QUICK), "tmb", "specificity") for each in cohorts]
    assert sum(each["low"] <= 0.5 <= each["high"] for each in rows) >= 16
