"""The estimators against plain R, and at work in scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from tests.rscript import rscript
from uc_bridge import InputError, r, tl
from uc_bridge.datasets.simulated import simulate
from uc_bridge.r.estimators import inner_folds

PLANTED = 20


@pytest.fixture(scope="module")
def cohort():
    """The first genes are all four times higher in responders, as if by depth alone."""
    cohort, rng = simulate(48, 220), np.random.default_rng(0)
    y, depth = np.arange(48) % 2, rng.uniform(0.3, 3, (48, 1))
    base = np.r_[np.full(PLANTED, 100), np.exp(rng.normal(4.5, 1.5, 200))]
    mean = base * depth * np.where(np.outer(y, np.arange(220) < PLANTED), 4, 1)
    size = 1 / (0.1 + 2 / base)
    cohort.layers["counts"] = rng.negative_binomial(size, size / (size + mean))
    cohort.X = np.log2(cohort.layers["counts"] / depth + 1)
    cohort.obs["label"] = np.array(["no", "yes"])[y]
    cohort.obs["os_months"] = np.ceil(20 * rng.exponential(np.exp(-2.0 * y)))
    return cohort


@pytest.fixture(scope="module")
def plain(cohort):
    obs, x = cohort.obs, cohort.to_df()
    folds = {
        name: inner_folds(x, obs[name].to_numpy(), None, 5, 0) + 1 for name in ("label", "os_event")
    }
    return rscript(
        """
        suppressMessages({library(glmnet); library(DESeq2)})
        x <- as.matrix(x)
        logistic <- cv.glmnet(x, obs$label, family = "binomial", alpha = 0.5, foldid = folds$label)
        cox <- cv.glmnet(
          x, survival::Surv(obs$os_months, obs$os_event), family = "cox", foldid = folds$os_event)
        pam <- pamr::pamr.train(list(x = t(x), y = obs$label))
        sam <- samr::samr(list(x = t(x), y = 1 + (obs$label == "yes"), logged2 = TRUE),
          "Two class unpaired", nperms = 2)
        dds <- DESeq(DESeqDataSetFromMatrix(t(counts), obs["label"], ~ label))
        list(
          logistic = predict(logistic, x, s = "lambda.min", type = "response"),
          cox = predict(cox, x, s = "lambda.min"), sam = abs(sam$tt), p = results(dds)$pvalue,
          pam = pamr::pamr.predict(pam, t(x), threshold = 4, type = "posterior"),
          vst = t(varianceStabilizingTransformation(t(counts))))
        """,
        x=x,
        counts=cohort.to_df("counts"),
        obs=obs,
        folds=pd.DataFrame(folds),
    )


def test_the_models_equal_plain_r(cohort, plain):
    x, y = cohort.to_df(), cohort.obs["label"]
    logistic = r.GlmnetClassifier(alpha=0.5, folds=5).fit(x, y)
    np.testing.assert_allclose(logistic.predict_proba(x)[:, 1], plain["logistic"].squeeze(), 1e-6)
    cox = r.GlmnetCox(folds=5).fit(x, cohort.obs[["os_months", "os_event"]])
    assert cox.coef_.any()
    np.testing.assert_allclose(cox.predict(x), plain["cox"].squeeze(), rtol=1e-6)
    pam = r.PamClassifier(threshold=4).fit(x, y)
    np.testing.assert_allclose(pam.predict_proba(x), plain["pam"], atol=1e-9)
    sam = r.SamSelector(k=PLANTED).fit(x, y)
    np.testing.assert_allclose(sam.scores_, plain["sam"].squeeze())
    assert sam.get_feature_names_out().tolist() == x.columns[:PLANTED].tolist()


@pytest.fixture(scope="module")
def pipeline(cohort):
    steps = r.Deseq2Selector(k=10), r.VstTransformer(), r.GlmnetClassifier()
    fitted = make_pipeline(*steps).fit(cohort.to_df("counts"), cohort.obs["label"])
    return pickle.loads(pickle.dumps(fitted))


def test_after_a_selector_the_vst_still_equals_that_of_all_genes(cohort, plain, pipeline):
    counts, genes = cohort.to_df("counts"), pipeline[:-1].get_feature_names_out()
    assert set(genes) == set(counts.columns[plain["p"].squeeze().argsort()[:10]])
    np.testing.assert_allclose(pipeline[:-1].transform(counts), plain["vst"][genes], rtol=1e-8)
    with config_context(transform_output="pandas"):
        one = pipeline[:-1].transform(cohort[[7]])
    pd.testing.assert_frame_equal(one, plain["vst"][genes].iloc[[7]], check_names=False)
    assert pipeline.score(counts, cohort.obs["label"]) == 1


def test_size_factors_of_the_selected_genes_are_never_used_unseen(cohort, pipeline):
    chosen = pipeline[0].transform(cohort)
    np.testing.assert_array_equal(
        pipeline[1].transform(chosen.iloc[[5, 2]]), pipeline[1].transform(chosen)[[5, 2]]
    )
    for changed in (2 * chosen, cohort.to_df("counts")[chosen.columns]):
        with pytest.raises(InputError, match="from all genes"):
            pipeline[1].transform(changed)


def test_log_values_are_not_taken_for_counts(cohort):
    with pytest.raises(InputError, match="not read counts"):
        r.Deseq2Selector().fit(cohort.to_df(), cohort.obs["label"])


def test_model_selection_runs_in_other_processes(cohort):
    steps = make_pipeline(r.SamSelector(), r.PamClassifier(folds=3)).set_output(transform="pandas")
    search = GridSearchCV(steps, {"samselector__k": [5, 30]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(cohort.to_df(), cohort.obs["label"]).best_score_ > 0.9
    assert set(search.best_estimator_[-1].model_.genes) <= set(cohort.var_names)
    outcome = cohort.obs[["os_event", "os_months"]].astype({"os_event": bool}).to_records(False)
    scores = cross_val_score(r.GlmnetCox(penalty=0.1), cohort.X, outcome, cv=KFold(2), n_jobs=2)
    first = r.GlmnetCox(penalty=0.1).fit(cohort[:24], cohort.obs[["os_months", "os_event"]][:24])
    second = outcome[24:]
    assert scores[1] == tl.c_index(second.os_months, second.os_event, first.predict(cohort[24:]))


def test_more_classes_and_a_false_discovery_rate(cohort):
    labels = np.where(cohort.obs["label"] == "no", 10, np.arange(48) % 4)
    for selector in (r.Deseq2Selector(None, fdr=1e-6), r.SamSelector(PLANTED, fdr=0.01)):
        assert selector.fit(cohort, labels).get_support(indices=True).tolist() == [*range(PLANTED)]
    pam = r.PamClassifier(threshold=2).fit(cohort, labels)
    assert ((pam.predict(cohort) == 10) == (labels == 10)).all()


def test_folds_keep_patients_whole_and_ignore_the_order_of_rows(cohort):
    x, y, twice = cohort.to_df(), np.arange(48) // 24, cohort.copy()
    folds = inner_folds(x, y, None, 4, 0)
    assert (pd.crosstab(folds, y) == 6).all(axis=None)
    np.testing.assert_array_equal(inner_folds(x[::-1], y[::-1], None, 4, 0)[::-1], folds)
    twice.obs["patient"] = np.arange(48) // 2
    folds = inner_folds(twice, y, None, 4, 0)
    np.testing.assert_array_equal(folds[::2], folds[1::2])


def test_outcomes_that_could_be_misread_are_refused(cohort):
    with pytest.raises(InputError, match="another order"):
        r.GlmnetClassifier().fit(cohort, cohort.obs["label"][::-1])
    with pytest.raises(InputError, match="two columns"):
        r.GlmnetCox().fit(cohort, cohort.obs["os_months"])
