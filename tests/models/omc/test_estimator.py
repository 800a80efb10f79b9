import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import matthews_corrcoef, roc_auc_score
from sklearn.model_selection import KFold, LeaveOneGroupOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from uc_bridge.cohort import OUTCOME_FIELDS, numeric
from uc_bridge.datasets import simulate
from uc_bridge.errors import InputError
from uc_bridge.models.base import EMPTY_SELECTION
from uc_bridge.models.omc import METHODS, OMC, omc_as_published
from uc_bridge.models.omc_learners import LEARNERS
from uc_bridge.stats.folds import cohort_folds


@pytest.fixture(scope="module")
def trial():
    return simulate(120, 300, effect=3, seed=1)


@pytest.fixture(scope="module")
def unseen():
    return simulate(200, 300, effect=3, seed=2)


@pytest.fixture
def small(trial):
    return trial[:40].copy()


def auc(model, cohort):
    return roc_auc_score(numeric(cohort, "responder"), model.score_samples(cohort))


def mcc(y, predictions):
    return matthews_corrcoef(y <= 2, predictions <= 2)


def with_markers(seed):
    """Noise, except that genes 10, 20, 30 and 40 follow RECIST."""
    cohort = simulate(120, 300, effect=0, seed=seed)
    cohort.X[:, 10:50:10] += np.outer(numeric(cohort, "recist") - 3, [1, -1, 1, -1])
    return cohort


@pytest.mark.parametrize("learner", LEARNERS)
def test_planted_genes_are_found_whatever_the_file_order(learner):
    training, test = with_markers(1), with_markers(2)
    model = OMC(learner, folds=3, max_k=8).fit(training)
    assert auc(model, test) > 0.8
    assert set(model.importances().index[:4]) <= set(training.var_names[10:50:10])
    blind = test[:, ::-1].copy()
    blind.obs = blind.obs.drop(columns=list(OUTCOME_FIELDS), errors="ignore")
    again = clone(model).fit(training[::-1, ::-1].copy())
    np.testing.assert_array_equal(again.score_samples(blind), model.score_samples(test))


def test_the_inner_search_sees_nothing_in_noise_and_the_papers_does():
    cohorts = [simulate(100, 1000, effect=0, seed=seed) for seed in range(4)]
    assert abs(np.mean([OMC("lr").fit(cohort).mcc_.mean() for cohort in cohorts])) < 0.1
    assert np.mean([omc_as_published(cohort, OMC("lr")).mcc.mean() for cohort in cohorts]) > 0.3


@pytest.mark.parametrize("cv", [5, 10, "loo"])
def test_the_search_equals_a_scikit_learn_pipeline(cv, small):
    small.obs["patient"] = [f"P{row // 2}" for row in range(40)]
    model, y = OMC("lr", folds=cv, max_k=7, seed=3).fit(small), numeric(small, "recist")
    x = small[:, model.candidates(small).genes].X
    splits = list(
        LeaveOneGroupOut().split(x, groups=small.obs["patient"])
        if cv == "loo"
        else PredefinedSplit(cohort_folds(small, "response", cv, 3)).split()
    )
    pipes = {k: make_pipeline(SelectKBest(f_regression, k=k), LinearRegression()) for k in range(8)}
    expected = [mcc(y, cross_val_predict(pipes[k], x, y, cv=splits)) for k in range(2, 8)]
    np.testing.assert_allclose(model.mcc_, expected, atol=1e-12)
    assert model.k_ == 2 + np.argmax(np.round(expected, 3))
    np.testing.assert_allclose(-model.score_samples(small), pipes[model.k_].fit(x, y).predict(x))


def test_the_papers_protocol_equals_scikit_learn(trial):
    cohort = trial[44::-1].copy()
    found, y = omc_as_published(cohort, OMC("lr")), numeric(cohort, "recist")
    genes = cohort.to_df()[OMC().candidates(cohort).genes]
    ranked = genes.iloc[:, np.argsort(f_regression(genes, y)[1])]
    assert found.mcc.index.tolist() == list(range(2, 23))
    for k in found.mcc.index:
        expected = cross_val_predict(LinearRegression(), ranked.to_numpy()[:, :k], y, cv=KFold(10))
        np.testing.assert_allclose(found.predictions[k], expected, atol=1e-8)
        assert found.mcc[k] == pytest.approx(mcc(y, expected))
    assert found.features == ranked.columns[: found.k].tolist()
    assert found.features == found.model.importances().index.tolist()


def test_a_users_regressor_gives_what_the_fast_path_gives(small):
    fast, plain = OMC("lr", folds=5).fit(small), OMC(LinearRegression(), folds=5).fit(small)
    np.testing.assert_array_equal(fast.mcc_, plain.mcc_)
    np.testing.assert_allclose(fast.score_samples(small), plain.score_samples(small))


def test_a_prediction_of_exactly_two_is_a_responder(trial):
    model = OMC("cart", k=5).fit(trial)
    np.testing.assert_array_equal(model.score_samples(trial), -numeric(trial, "recist"))
    assert model.predict(trial)[trial.obs["recist"] == "PR"].all()
    assert (model.predict(trial) == trial.obs["responder"]).all()


@pytest.mark.parametrize("learner", ["lr", "knn"])
def test_importances_point_towards_response(learner, trial):
    weights = OMC(learner, features="clinical", k=5).fit(trial).importances()
    assert weights["tmb"] > 0 > weights["ecog"]


def test_clinical_features_compete_with_genes(trial):
    cohort = trial.copy()
    cohort.obs["tnb"] = 5 - numeric(cohort, "recist")
    chosen = OMC("lr", features="genes+clinical", k=3).fit(cohort).importances().index
    assert chosen[0] == "tnb"
    assert chosen.isin(cohort.var_names).any()
    assert "tnb" not in OMC("lr", k=3).fit(cohort).importances()


def test_clinical_only_needs_no_genes_and_reads_yes_or_no(trial):
    cohort = trial[:, :0].copy()
    cohort.obs["BCG"] = pd.Categorical(np.where(cohort.obs["responder"], "Y", "N"))
    cohort.obs.loc[cohort.obs_names[:3], ["BCG", "tmb"]] = np.nan
    model = OMC("lr", features="clinical", clinical=["tmb", "BCG"])
    assert model.needs().lacking(cohort) is None
    assert not model.needs().uses_expression
    assert model.fit(cohort).importances().index.tolist() == ["BCG", "tmb"]
    assert np.isnan(model.score_samples(cohort)).tolist() == [True] * 3 + [False] * 117
    assert "missing values were replaced by the training mean" in model.notes_
    del cohort.obs["BCG"]
    assert "'BCG'" in model.needs().lacking(cohort)
    with pytest.raises(InputError, match="lacks the column 'BCG'"):
        model.score_samples(cohort)


def test_a_block_joins_the_chosen_genes_by_column_name(trial, unseen):
    alone, joined = OMC("lr").fit(trial), OMC("lr", obsm="planted").fit(trial)
    assert joined.needs().obsm == ("planted",)
    assert joined.features_.names[: alone.k_] == alone.features_.names
    assert "planted:tmb" in joined.importances()
    assert auc(joined, unseen) > auc(alone, unseen) + 0.03
    other = unseen.copy()
    other.obsm["planted"] = other.obsm["planted"].iloc[:, ::-1]
    np.testing.assert_array_equal(joined.score_samples(other), joined.score_samples(unseen))
    other.obsm["planted"] = other.obsm["planted"].drop(columns="tmb")
    with pytest.raises(InputError, match=r"lacks columns .*'tmb'"):
        joined.score_samples(other)


def test_a_block_may_be_an_array(small):
    small.obsm["pca"] = small.X[:, :2]
    assert OMC("lr", obsm=["pca"]).fit(small).features_.names[-2:] == ["pca:0", "pca:1"]


@pytest.mark.parametrize(
    ("kept", "message"),
    [([], "needs RECIST as CR"), (["SD", "PD"], "both responders"), (["CR"], "at least 10")],
)
def test_recist_is_never_guessed_from_responder(kept, message, small):
    small.obs["recist"] = small.obs["recist"].where(small.obs["recist"].isin(kept))
    assert kept or message in OMC().needs().lacking(small)
    with pytest.raises(InputError, match=message):
        OMC().fit(small)


def test_a_cohort_to_be_scored_may_be_tiny_or_have_no_response(small):
    assert OMC().needs().lacking(small[:4].copy()) is None
    small.obs = small.obs.drop(columns=["recist", "responder"])
    assert OMC().needs().lacking(small) is None


def test_patients_without_recist_are_left_out_and_noted(small):
    small.obs.loc[small.obs_names[:5], "recist"] = np.nan
    model, expected = OMC("lr").fit(small), OMC("lr").fit(small[5:].copy())
    np.testing.assert_array_equal(model.score_samples(small), expected.score_samples(small))
    assert "patients without four-level RECIST were left out of training" in model.notes_


def test_without_a_usable_gene_the_score_is_constant(small):
    small.X = np.full(small.shape, 3.0)
    model = OMC().fit(small)
    assert EMPTY_SELECTION in model.notes_
    assert (model.score_samples(small) == -numeric(small, "recist").mean()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "gene"}, "Unknown features"),
        ({"folds": 1}, "2 or more folds"),
        ({"folds": "10"}, "2 or more folds"),
        ({"max_k": 0}, "whole number"),
        ({"k": 9999}, "Lower it"),
        ({"endpoint": "os"}, "predicts RECIST"),
        ({"clinical": ["age"]}, "goes with features"),
        ({"features": "clinical", "clinical": ["age", "os_months"]}, "outcome is not a feature"),
        ({"obsm": "absent"}, "is absent"),
    ],
)
def test_bad_parameters_name_the_remedy(options, message, small):
    with pytest.raises(InputError, match=message):
        OMC("lr", **options).fit(small)


def test_only_the_tree_and_the_forest_run_by_default():
    assert [spec.name for spec in METHODS] == [f"omc-{name}" for name in LEARNERS]
    assert [spec.name for spec in METHODS if spec.default] == ["omc-cart", "omc-rf"]


def test_listing_the_methods_loads_no_learner_library():
    code = "import sys, uc_bridge.models.omc; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xgboost", "lightgbm", "uc_bridge.models.tree_kernel"} & set(loaded)
