import re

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
from uc_bridge import shap_values
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.custom import UserEstimator
from uc_bridge.models.features import LINEAR_STATE
from uc_bridge.models.logitda import SignatureRidge
from uc_bridge.models.omc import OMC
from uc_bridge.models.primus import Primus
from uc_bridge.models.supplied import ScoreTable
from uc_bridge.saved.shap import MISSING, OTHER, POOLS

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
    "marker": (registered("tmb"), "linear"),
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
    assert found.importance().drop(POOLS, errors="ignore").is_monotonic_decreasing


def test_trees_equal_the_library_on_the_original_forest():
    method = UserEstimator(RandomForestClassifier(5, max_depth=4)).fit(COHORT)
    found = shap_values(NEW, method, interactions=True, max_features=120)
    explainer, x = shap.TreeExplainer(method.fitted_), method.frame(NEW)
    order = x.columns.get_indexer(found.values.columns)
    np.testing.assert_allclose(found.values, explainer.shap_values(x)[:, order, 1], atol=1e-12)
    pairs = explainer.shap_interaction_values(x)[..., 1][:, order][:, :, order]
    np.testing.assert_allclose(found.interactions, pairs, atol=1e-12)
    pd.testing.assert_frame_equal(found.features, x[found.values.columns])


def test_trees_equal_the_library_where_values_are_missing():
    gappy = COHORT.copy()
    gappy.X = np.where(np.random.default_rng(0).random(gappy.shape) < 0.2, np.nan, gappy.X)
    method = UserEstimator(RandomForestClassifier(5)).fit(gappy)
    x, found = method.frame(gappy), shap_values(gappy, method)
    expected = pd.DataFrame(shap.TreeExplainer(method.fitted_).shap_values(x)[..., 1], *x.axes)
    np.testing.assert_allclose(found.values[x.columns], expected.mask(x.isna(), 0), atol=1e-12)
    np.testing.assert_allclose(found.values[MISSING], expected[x.isna()].sum(axis=1), atol=1e-12)
    assert set(found.importance().index) == set(x.columns)


def test_values_add_up_on_trees_that_sparse_genes_make_deep():
    sparse, rng = ucb.datasets.simulate(600, 100), np.random.default_rng(0)
    sparse.X = (rng.random(sparse.shape) < 0.03) * rng.uniform(1, 9, sparse.shape)
    method = UserEstimator(RandomForestClassifier(3)).fit(sparse)
    assert max(tree.get_depth() for tree in method.fitted_) > 50
    some = sparse[:20].copy()
    found = shap_values(some, method)
    total = found.base_value + found.values.sum(axis=1)
    assert found.algorithm == "tree"
    np.testing.assert_allclose(total, method.score_samples(some), atol=1e-10)


SAVED = {
    "clinical": "clinical",
    "marker": "tmb",
    "signature": "cyt",
    "forest": OMC("rf", features="genes+clinical", k=40),
    "neighbours": OMC("knn", features="clinical", k=4),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", SAVED.values(), ids=SAVED)
def test_predict_names_the_shap_values_and_no_imputed_one(method):
    model, new = ucb.train(COHORT, method, repeats=0), NEW.copy()
    new.obs.loc[new.obs_names[:6], ["ecog", "pdl1_ic", "age"]] = np.nan
    table = ucb.predict(new, model, top=100).set_index("sample").dropna(subset="score")
    found = shap_values(new, model)
    total = found.base_value + found.values.sum(axis=1)
    np.testing.assert_allclose(expit(total) if found.scale == "log odds" else total, table["score"])
    pd.testing.assert_frame_equal(found.values, shap_values(new, model.method).values)
    for sample, text in table["top_features"].items():
        named = {name: float(value) for name, value in re.findall(r"(\w[^;]*) ([^;]+)", text)}
        own = found.values.loc[sample].drop(MISSING, errors="ignore")
        assert named == pytest.approx(own[own.abs() > 1e-12].to_dict(), rel=0.01)
        assert new.obs.loc[sample].filter(named).notna().all()


def test_the_average_training_patient_is_the_default_background():
    training = COHORT[COHORT.obs["responder"].notna()].copy()
    method = ucb.models.Clinical().fit(training)
    expected = shap_values(NEW, method, background=training).values.iloc[[3]]
    alone = shap_values(NEW[[3]].copy(), method).values
    np.testing.assert_allclose(alone, expected[alone.columns], atol=1e-12)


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
        shap_values(NEW[:1].copy(), Product().fit(COHORT))
    with pytest.raises(ucb.InputError, match="interactions=True"):
        shap_values(NEW, ridge.fit(COHORT)).strongest_interactions()
    with pytest.raises(ucb.InputError, match="among other patients"):
        shap_values(NEW, RankInBatch().fit(COHORT))
    with pytest.raises(ucb.InputError, match="by sample ID"):
        shap_values(COHORT, ScoreTable(COHORT.obs["age"]).fit(COHORT))


def test_predict_reads_a_cohort_once_to_score_and_explain():
    views = []

    @ucb.models.stored("test-counting-ridge", LINEAR_STATE)
    class Counting(ucb.models.Ridge):
        def view(self, cohort):
            views.append(cohort.n_obs)
            return super().view(cohort)

    model = ucb.train(COHORT, Counting(), repeats=0)
    views.clear()
    assert ucb.predict(NEW, model)["top_features"].str.len().all()
    assert views == [NEW.n_obs]


def test_a_subclass_that_scores_otherwise_is_not_explained_by_the_view_it_inherits():
    class Turned(ucb.models.Clinical):
        def score_samples(self, cohort):
            return 1 - super().score_samples(cohort)

    method = Turned().fit(COHORT)
    found = shap_values(NEW, method, n_background=3)
    np.testing.assert_allclose(
        found.base_value + found.values.sum(axis=1), method.score_samples(NEW)
    )
