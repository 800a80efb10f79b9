import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from uc_bridge.datasets.simulated import simulate
from uc_bridge.models.logitda import LogitDA, SignatureRidge, logitda_as_published


def test_the_reported_figures_are_those_of_the_grids_best_cell(train, target):
    found = logitda_as_published(train, target=target, repeats=3, jobs=1)
    assert found.auc == pytest.approx(found.grid["auc"].max(), abs=1e-9)
    assert found.scores.shape == (120, 3)
    assert found.repeats["auc"].nunique() == 3
    y, calls = train.obs["responder"].astype(bool), found.calls[1]
    row = found.repeats.loc[1]
    assert (row["tp"], row["fp"]) == ((calls & y).sum(), (calls & ~y).sum())
    assert (row["accuracy"], row["f1"]) == pytest.approx(((calls == y).mean(), f1_score(y, calls)))


def test_it_selects_nothing_in_noise_where_the_method_would_fall_back():
    noise, method = simulate(80, 1000, effect=0), LogitDA(test="limma")
    found = logitda_as_published(noise, method, repeats=2, jobs=1)
    assert found.model.genes_ == []
    assert np.isnan(found.auc)
    assert method.fit(noise).genes_


def test_leave_one_out_pools_the_patients_who_have_every_input(train):
    cohort = train.copy()
    cohort.obs.loc[cohort.obs_names[:5], "responder"] = np.nan
    method = SignatureRidge(fields="tmb")
    found = logitda_as_published(cohort, method, repeats=1, leave_one_out=True, jobs=1)
    y = cohort.obs.dropna(subset=["tmb", "responder"])["responder"].astype(bool)
    assert found.scores.index.equals(y.index)
    assert found.auc == pytest.approx(roc_auc_score(y, found.scores[0]))
