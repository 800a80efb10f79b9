from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import uc_bridge as ucb
from tests.models.primus.cohorts import LEUKOCYTE, immune_cohort
from uc_bridge.cohort import info, set_info
from uc_bridge.models.primus import Primus, primus_features
from uc_bridge.stats.folds import cohort_folds

TRAIN, TEST = immune_cohort(200), immune_cohort(300, seed=1)


def auc(model):
    return roc_auc_score(TEST.obs["responder"].astype(int), model.score_samples(TEST))


def without(*genes):
    return TRAIN[:100, ~TRAIN.var_names.isin(genes)].copy()


@pytest.fixture(scope="module")
def fitted():
    return Primus(immune_set=LEUKOCYTE, noise=2).fit(TRAIN)


def test_features_follow_the_paper():
    tpm = TRAIN.to_df("tpm")
    relative = tpm.div(tpm[LEUKOCYTE].mean(axis=1), axis=0)
    features = primus_features(TRAIN, Primus(immune_set=LEUKOCYTE))
    signatures = {"cd8": ["CD8A", "CXCL9", "CXCL10", "GZMB"], "nk": ["KLRC2", "KLRC3", "KLRC4"]}
    for name, genes in signatures.items():
        z = (relative[genes] - relative[genes].mean()) / relative[genes].std()
        np.testing.assert_allclose(features[name], PCA(1).fit_transform(z)[:, 0], atol=1e-9)
    np.testing.assert_allclose(features["igg1-iga"], tpm.eval("IGHG1 / (IGHA1 + IGHA2)"))
    np.testing.assert_allclose(features[["IL21", "GNLY"]], relative[["IL21", "GNLY"]])
    np.testing.assert_allclose(features["tgfb1-raw"], tpm["TGFB1"])


def test_recovers_planted_signal_that_the_raw_signature_misses(fitted):
    assert auc(fitted) > 0.85
    assert auc(Primus(features="cd8-full-raw").fit(TRAIN)) < 0.7
    assert set(fitted.importances().nlargest(2).index) == {"cd8", "igg1-iga"}
    assert len(fitted.predictor_.roots) == 50
    assert fitted.best_["f1"] == max(setting["f1"] for setting in fitted.grid_)


def test_the_svm_equals_a_scikit_learn_search():
    model = Primus("svm").fit(TRAIN)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced")),
        {"svc__C": [0.01, 0.1, 1, 10]},
        scoring="f1",
        cv=PredefinedSplit(cohort_folds(TRAIN, "response", 5, 0)),
    ).fit(model.view(TRAIN).filled, TRAIN.obs["responder"].astype(int))
    assert [row["f1"] for row in model.grid_] == pytest.approx(
        search.cv_results_["mean_test_score"]
    )
    expected = search.decision_function(model.view(TEST).filled)
    np.testing.assert_allclose(model.score_samples(TEST), expected, atol=1e-6)


def test_a_patient_scores_the_same_alone_and_in_any_order(fitted):
    scores = fitted.score_samples(TEST)
    assert fitted.score_samples(TEST[[7], ::-1].copy()) == scores[7]
    refitted = Primus(immune_set=LEUKOCYTE, noise=2).fit(TRAIN[::-1, ::-1].copy())
    np.testing.assert_array_equal(refitted.score_samples(TEST), scores)


def test_a_sample_without_leukocytes_is_not_scored(fitted):
    cohort = TEST[:3].copy()
    cohort.layers["tpm"][0, :6] = 0
    cohort.layers["tpm"][1, cohort.var_names.get_loc("IL21")] = np.nan
    assert np.isnan(fitted.score_samples(cohort)).tolist() == [True, False, False]


def test_the_reduced_variant_stands_in_and_says_what_it_lacks():
    cohort = without("IGHA2", "KLRC3")
    result = ucb.compare(cohort, "primus", repeats=1, folds=2, jobs=1)
    rows = result.headline.set_index("method")
    assert rows["status"].to_dict() == {"primus": "not-run", "primus-reduced": "ok"}
    assert rows["note"].str.contains("igg1-iga (IGHA2), nk (KLRC3)", regex=False).all()
    assert set(result.features["feature"]) == {"cd8", "IL21", "GNLY", "tgfb1-raw"}


def test_what_each_variant_needs():
    full, reduced = Primus().needs(), Primus(reduced=True).needs()
    assert "cd8 (GZMB)" in reduced.lacking(without("GZMB"))
    assert "PTPRC" in reduced.lacking(without("PTPRC"))
    assert "IGHG1" in full.lacking(without("IGHG1"), min_coverage=0)
    cohort = without()
    del cohort.layers["tpm"]
    set_info(cohort, replace(info(cohort), scale="log2-cpm"))
    assert "needs TPM" in full.lacking(cohort)
    assert "computed on cpm" in Primus("svm", reduced=True).fit(cohort).notes_[0]
    set_info(cohort, replace(info(cohort), scale="zscore"))
    assert "z-scores" in reduced.lacking(cohort)


@pytest.mark.parametrize("options", [{"learner": "rf"}, {"features": ()}, {"noise": -1}])
def test_bad_parameters(options):
    with pytest.raises(ucb.InputError):
        Primus(**options).fit(TRAIN)
