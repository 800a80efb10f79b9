import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import uc_bridge as ucb
from uc_bridge.cohort import outcome
from uc_bridge.models.base import EMPTY_SELECTION


@pytest.fixture(scope="module")
def cohorts():
    return [ucb.datasets.simulate(250, 150, effect=2, seed=seed) for seed in (0, 1)]


@pytest.mark.parametrize(
    ("endpoint", "names"),
    [
        ("response", "tmb,tnb,pdl1,clinical,ridge,lasso,random-genes,tge8,pan-f-tbrs,cyt"),
        ("os", "tmb,clinical,lasso-cox,random-genes,tge8,pan-f-tbrs"),
    ],
)
def test_planted_signal_is_found_in_the_declared_direction(cohorts, endpoint, names):
    result = ucb.compare(
        cohorts[0], names, endpoint=endpoint, validate=cohorts[1], repeats=1, folds=2, jobs=1
    )
    external = result.headline.query("protocol == 'external'")
    assert external["method"].tolist() == names.split(",")
    assert (external["low"] > 0.5).all()


def test_the_lasso_leans_on_planted_genes(cohorts):
    weights = ucb.models.Lasso().fit(cohorts[0]).importances()
    by_programme = weights.groupby(cohorts[0].var["programme"], observed=True).sum()
    assert by_programme["immune"] > 0 > by_programme["stromal"]


def test_an_empty_lasso_is_a_counted_constant():
    noise = ucb.datasets.simulate(60, 150, effect=0)
    result = ucb.compare(noise, "lasso", repeats=1, jobs=1)
    constant = result.predictions.groupby("fold")["score"].nunique() == 1
    assert constant.any()
    count = "" if constant.all() else f" ({constant.sum()} of 5 fits)"
    assert EMPTY_SELECTION + count in result.headline["note"].item()


def test_a_fitted_method_matches_genes_by_name(cohorts):
    train, test = cohorts
    ridge = clone(ucb.models.get("ridge").estimator).fit(train)
    np.testing.assert_array_equal(ridge.score_samples(test[:, ::-1]), ridge.score_samples(test))
    assert ridge.threshold_ == outcome(train, "response").event.mean()
    with pytest.raises(ucb.InputError, match="lacks genes that the model uses: 'CD8A'"):
        ridge.score_samples(test[:, test.var_names != "CD8A"])


@pytest.mark.parametrize("name", ["Ridge", "LogitDA", "LogitDA49", "Risk8"])
def test_the_habits_of_scikit_learn_get_a_clear_error(name):
    cohort, method = ucb.datasets.simulate(20, 200), getattr(ucb.models, name)()
    with pytest.raises(ucb.InputError, match="takes no `y`"):
        method.fit(cohort, cohort.obs["responder"])
    with pytest.raises(ucb.InputError, match="takes a cohort, not DataFrame"):
        method.fit(cohort.to_df(), cohort.obs["responder"])
    with pytest.raises(NotFittedError):
        method.predict(cohort)
