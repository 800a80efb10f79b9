import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.models import automl
from uc_bridge.models.automl import AutoML
from uc_bridge.models.base import EMPTY_SELECTION

TRAIN = ucb.datasets.simulate(150, 150, effect=2)
TEST = ucb.datasets.simulate(300, 150, effect=2, seed=1)


def auc(model):
    return roc_auc_score(TEST.obs["responder"].astype(int), model.score_samples(TEST))


def test_the_winner_recovers_planted_signal():
    model = AutoML().fit(TRAIN)
    assert auc(model) > 0.72
    assert len(model.search_) == 2 * 3 * 13
    assert model.best_["roc_auc"] == max(row["roc_auc"] for row in model.search_)
    assert 0.1 < model.predict(TEST).mean() < 0.7


@pytest.mark.parametrize("learner", automl.GRIDS)
def test_each_learner_finds_the_direction_of_the_programmes(learner):
    model = AutoML(learners=[learner], selectors=["lasso"], sizes=[5], clinical=["tmb"]).fit(TRAIN)
    assert auc(model) > 0.65
    weights = model.importances()
    assert weights["tmb"] > 0
    assert weights.groupby(TRAIN.var["programme"], observed=True).sum()["immune"] > 0


def test_ridge_equals_scikit_learn():
    x, y = TRAIN.X[:, :5], TRAIN.obsm["planted"]["benefit"].to_numpy()
    expected = Ridge(0.1 * len(y)).fit(x, y).predict(x)
    np.testing.assert_allclose(automl.fit("ridge", 0.1, x, y, 0).predict(x), expected)


def test_selection_is_inside_the_inner_folds():
    noise = ucb.datasets.simulate(150, 2000, effect=0)
    search = AutoML(learners=["ridge"], sizes=[25]).fit(noise).search_
    assert max(row["roc_auc"] for row in search) < 0.65


def test_response_alone_and_constant_genes():
    cohort = TRAIN.copy()
    del cohort.obs["recist"]
    model = AutoML(learners=["ridge"]).fit(cohort)
    assert "learned from response" in model.notes_[0]
    assert auc(model) > 0.65
    cohort.X[:] = 3
    model = AutoML().fit(cohort)
    assert EMPTY_SELECTION in model.notes_
    assert not model.predict(TEST).any()


@pytest.mark.parametrize(
    "options",
    [{"learners": "ridge"}, {"selectors": ["ses"]}, {"sizes": [0]}, {"clinical": ["os_months"]}],
)
def test_bad_parameters(options):
    with pytest.raises(ucb.InputError):
        AutoML(**options).fit(TRAIN)
