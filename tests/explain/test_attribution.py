import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import expit
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import uc_bridge as ucb
from tests.models.primus.cohorts import immune_cohort
from uc_bridge.explain.attribution import OTHER, shap_values
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.models.custom import ScoreTable, UserEstimator
from uc_bridge.models.logitda import SignatureRidge
from uc_bridge.models.omc import OMC
from uc_bridge.models.primus import Primus

COHORT = ucb.datasets.simulate(80, 120, effect=2)
NEW = ucb.datasets.simulate(12, 120, seed=1)[::-1].copy()


def registered(name):
    return clone(ucb.models.get(name).estimator)


def user(*steps):
    return UserEstimator(make_pipeline(*steps))


class Product(ucb.models.Method):
    """Says nothing about its state."""

    def _fit(self, cohort, target):
        pass

    def score_samples(self, cohort):
        return gene_matrix(cohort, ["CXCL9"], "tpm")[:, 0] * cohort.obs["age"].to_numpy()


class RankInBatch(Product):
    def score_samples(self, cohort):
        return pd.Series(super().score_samples(cohort)).rank().to_numpy()


CASES = {
    "ridge": (ucb.models.Ridge(), "linear"),
    "cox": (ucb.models.Ridge(endpoint="os"), "linear"),
    "first-component": (registered("pan-f-tbrs"), "linear"),
    "mean": (registered("ifny"), "linear"),
    "geometric-mean": (registered("cyt"), "sampled"),
    "marker": (registered("tmb"), "sampled"),
    "omc-lr": (OMC("lr", k=5), "linear"),
    "omc-rf": (OMC("rf", k=12), "tree"),
    "omc-xgb": (OMC("xgb", k=4), "tree"),
    "omc-lgbm": (OMC("lgbm", k=4), "tree"),
    "omc-knn": (OMC("knn", k=4), "sampled"),
    "balanced-ridge": (SignatureRidge("tge8", fields="tmb"), "linear"),
    "user-linear": (user(SelectKBest(k=8), StandardScaler(), LogisticRegression()), "linear"),
    "user-svm": (user(SelectKBest(k=12), SVC()), "sampled"),
    "user-pca": (user(PCA(3), LogisticRegression()), "sampled"),
}


@pytest.mark.parametrize(("method", "algorithm"), CASES.values(), ids=CASES)
def test_values_add_up_to_the_score(method, algorithm):
    method.fit(COHORT)
    found = shap_values(NEW, method, background=COHORT, interactions=True, n_background=3)
    scores = pd.Series(method.score_samples(NEW), index=NEW.obs_names).dropna()
    total = found.base_value + found.values.sum(axis=1)
    assert found.algorithm == algorithm
    assert total.index.equals(scores.index)
    np.testing.assert_allclose(expit(total) if found.scale == "log odds" else total, scores, 1e-6)
    np.testing.assert_allclose(found.output, total, atol=1e-6)
    np.testing.assert_allclose(found.interactions.sum(axis=2), found.values, atol=1e-6)
    np.testing.assert_allclose(found.interactions, found.interactions.transpose(0, 2, 1), atol=1e-6)
    assert found.importance().drop(OTHER, errors="ignore").is_monotonic_decreasing


def test_trees_equal_the_library_on_the_original_forest():
    method = UserEstimator(RandomForestClassifier(5, max_depth=4)).fit(COHORT)
    found = shap_values(NEW, method, interactions=True, max_features=120)
    explainer, x = shap.TreeExplainer(method.fitted_), method.frame(NEW)
    order = x.columns.get_indexer(found.values.columns)
    np.testing.assert_allclose(found.values, explainer.shap_values(x)[:, order, 1], atol=1e-12)
    pairs = explainer.shap_interaction_values(x)[..., 1][:, order][:, :, order]
    np.testing.assert_allclose(found.interactions, pairs, atol=1e-12)
    pd.testing.assert_frame_equal(found.features, x[found.values.columns])


def test_linear_values_equal_the_library():
    method = UserEstimator(LogisticRegression(C=0.01)).fit(COHORT)
    x = method.frame(NEW)
    expected = shap.LinearExplainer(method.fitted_, method.frame(COHORT)).shap_values(x)
    found = shap_values(NEW, method, background=COHORT)
    np.testing.assert_allclose(found.values[x.columns], expected, atol=1e-12)


def test_an_unknown_method_reveals_its_inputs_and_their_interaction():
    found = shap_values(NEW, Product().fit(COHORT), interactions=True, max_features=3)
    gene, age = gene_matrix(NEW, ["CXCL9"], "tpm"), NEW.obs[["age"]].to_numpy()
    assert set(found.strongest_interactions().iloc[0][["first", "second"]]) == {"CXCL9", "age"}
    expected = ((gene - gene.T) * (age - age.T)).mean(axis=1)
    np.testing.assert_allclose(found.interaction("CXCL9", "age"), expected)
    assert not found.values[OTHER].any()


def test_primus_ranks_its_planted_features_above_noise():
    cohort = immune_cohort(150)
    found = shap_values(cohort, Primus(noise=3).fit(cohort))
    assert {"cd8", "igg1-iga"} <= set(found.values.columns[:3])
    assert found.values["cd8"].corr(found.features["cd8"]) > 0.5


@pytest.mark.parametrize("method", [ucb.models.Ridge(), OMC("cart")])
def test_an_empty_model_has_only_a_base_value(method):
    flat = COHORT.copy()
    flat.X[:] = 3
    found = shap_values(NEW, method.fit(flat), interactions=True)
    assert found.values.shape == (12, 0)
    np.testing.assert_allclose(found.output, found.base_value)


def test_refusals():
    ridge = ucb.models.Ridge()
    with pytest.raises(ucb.InputError, match="not a fitted method"):
        shap_values(NEW, ridge)
    with pytest.raises(ucb.InputError, match="background="):
        shap_values(NEW[:1].copy(), ridge.fit(COHORT))
    with pytest.raises(ucb.InputError, match="interactions=True"):
        shap_values(NEW, ridge).strongest_interactions()
    with pytest.raises(ucb.InputError, match="among other patients"):
        shap_values(NEW, RankInBatch().fit(COHORT))
    with pytest.raises(ucb.InputError, match="by sample ID"):
        shap_values(COHORT, ScoreTable(COHORT.obs["age"]).fit(COHORT))
