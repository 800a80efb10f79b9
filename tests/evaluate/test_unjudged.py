"""Patients who have survival but no response are scored, and change nothing else."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import uc_bridge as ucb

QUICK = {"repeats": 2, "folds": 3, "jobs": 1, "progress": False}
TABLES = ("metrics", "predictions", "differences", "features")


def with_gaps(seed):
    cohort = ucb.datasets.simulate(70, 60, seed=seed)
    cohort.obs["responder"] = cohort.obs["responder"].astype("boolean").mask(np.arange(70) < 10)
    cohort.obs["recist"] = cohort.obs["recist"].mask(np.arange(70) < 10)
    return cohort


def test_each_is_scored_by_one_folds_model_and_no_metric_changes():
    cohort, other = with_gaps(0), with_gaps(1)
    first = cohort.obs_names[:10]
    # The first is another sample of a patient who trains the models.
    cohort.obs["patient"] = [cohort.obs_names[20], *cohort.obs_names[1:]]
    survival = cohort.obs.columns.str.endswith(("_months", "_event"))
    cohort.obs.iloc[0, survival] = cohort.obs.iloc[20, survival]
    methods = "ridge,logitda,ifny,tmb"
    result = ucb.compare(cohort, methods, validate=other, **QUICK)
    ridge = result.unjudged.query("method == 'ridge'").set_index(["cohort", "sample"])
    assert sorted(ridge.loc["simulated"].index) == list(first[1:])
    assert sorted(ridge.loc["simulated-1"].index) == list(other.obs_names[:10])

    held = result.predictions.query("method == 'tmb' and cohort == 'simulated' and repeat == 1")
    for fold, rows in result.unjudged.query("method == 'tmb' and cohort == 'simulated'").groupby(
        "fold"
    ):
        training = cohort[held.loc[held["fold"] != fold, "sample"]].copy()
        fitted = clone(ucb.models.registry.get("tmb").estimator).fit(training)
        theirs = cohort[rows["sample"]].copy()
        assert rows["score"].tolist() == pytest.approx(fitted.score_samples(theirs))
        assert rows["call"].astype(bool).tolist() == fitted.predict(theirs).tolist()

    for each in (cohort, other):
        each.obs.loc[each.obs_names[:10], each.obs.columns.str.endswith("_months")] = np.nan
    without = ucb.compare(cohort, methods, validate=other, **QUICK)
    assert without.unjudged.empty
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(without, name))


def test_their_survival_moves_no_score_and_the_cache_follows_their_inputs(empty_cache):
    cohort = with_gaps(0)
    before = ucb.compare(cohort, "ridge", **QUICK).unjudged
    cohort.obs.loc[cohort.obs_names[:10], "os_months"] += np.arange(10.0)
    pd.testing.assert_frame_equal(ucb.compare(cohort, "ridge", **QUICK).unjudged, before)
    cohort.X[0] += 1
    after = ucb.compare(cohort, "ridge", **QUICK).unjudged
    assert after.loc[after["score"] != before["score"], "sample"].tolist() == [cohort.obs_names[0]]


class Picky(LogisticRegression):
    def predict_proba(self, x):
        if len(x) < 5:
            raise ValueError("too few")
        return super().predict_proba(x)


def test_a_method_that_cannot_score_them_keeps_its_results():
    result = ucb.compare(with_gaps(0), [Picky()], **QUICK)
    assert (result.headline["status"].item(), len(result.unjudged)) == ("ok", 0)
