import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import Outcome
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.models.registry import get
from uc_bridge.tl.survival import time_auc


@pytest.fixture(scope="module")
def compared():
    cohort = ucb.datasets.simulate(200, 20)
    metrics = ucb.compare(cohort, ["tmb"], endpoint="os", repeats=2, jobs=1).metrics
    return cohort.obs, metrics.set_index("metric")


def test_a_fixed_score_has_the_auc_and_interval_of_time_auc(compared):
    obs, metrics = compared
    expected = time_auc(obs["os_months"], obs["os_event"], -obs["tmb"], horizons=[12, 24])
    found = metrics.loc[["time_auc_12m", "time_auc_24m"], ["estimate", "low", "high"]]
    np.testing.assert_allclose(found, expected[["auc", "low", "high"]])


def test_a_horizon_past_follow_up_is_not_run(compared):
    assert compared[1].loc["time_auc_36m", "status"] == "not-run"


def test_each_horizon_without_an_estimate_has_its_reason():
    outcome = Outcome(np.ones(10), np.r_[13.0:18, 25:30])
    samples, scores = pd.Index(list("abcdefghij")), -np.arange(10.0)[None]
    fold = np.repeat([0, 1], 5)[None]
    scored = Scored(get("ridge"), False, "os", samples, samples, outcome, scores, 1 - fold, fold)
    why = scored.why_no_auc()
    assert [scored.metrics()[name] for name in why] == [None] * 3
    assert "nobody had the event before 12" in why["time_auc_12m"]
    assert "no fold has both" in why["time_auc_24m"]
    assert "nobody was followed beyond 36" in why["time_auc_36m"]
