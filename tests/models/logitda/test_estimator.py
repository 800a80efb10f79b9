from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import recall_score, roc_auc_score

from uc_bridge.cohort import info, outcome, set_info
from uc_bridge.errors import InputError
from uc_bridge.models.base import EMPTY_SELECTION
from uc_bridge.models.logitda import METHODS, LogitDA
from uc_bridge.models.logitda_fitting import train as train_classifier


@pytest.fixture(scope="module")
def model(train, target):
    return LogitDA().fit(train, target)


def on_an_array(cohort, x):
    other = cohort.copy()
    other.X = x
    del other.layers["tpm"]
    set_info(other, replace(info(other), scale="log2"))
    return other


@pytest.mark.parametrize("spec", METHODS[:5], ids=lambda spec: spec.name)
def test_each_variant_recovers_planted_signal(spec, train, target):
    fitted, y = clone(spec.estimator).fit(train, target), outcome(target, "response").event
    assert roc_auc_score(y, fitted.score_samples(target)) > 0.75
    assert recall_score(y, fitted.predict(target).astype(int), average="macro") > 0.65
    assert 0.35 < np.mean(fitted.score_samples(target) > fitted.median_) < 0.65
    assert train.var.loc[fitted.importances().abs().idxmax(), "programme"] != "none"


def test_the_genes_are_the_top_p_that_pass_the_filter(model):
    table = model.candidates()
    assert model.genes_ == table.head(model.p_).query(f"ks_p > {model.alpha_}").index.tolist()
    assert table.index[table["selected"]].tolist() == model.importances().index.tolist()


def test_the_filter_drops_a_gene_whose_shape_differs_and_the_ablation_keeps_it(
    model, train, target
):
    gene, shifted = model.genes_[0], target.copy()
    shifted.layers["tpm"][5:, shifted.var_names.get_loc(gene)] = 0
    assert gene not in LogitDA().fit(train, shifted).genes_
    assert gene in LogitDA(domain_adaptation=False).fit(train, shifted).genes_


def test_a_target_on_another_platform_gets_the_same_scores(model, train, target):
    logged = np.log2(target.layers["tpm"] + 1)
    other = on_an_array(target, logged * np.linspace(0.5, 2, 150) + np.linspace(-3, 9, 150))
    source = on_an_array(train, np.log2(train.layers["tpm"] + 1))
    set_info(source, replace(info(source), scale="log2-tpm"))
    expected = LogitDA().fit(source, target)
    moved = LogitDA().fit(source, other)
    np.testing.assert_allclose(moved.score_samples(other), expected.score_samples(target))
    assert moved.median_ == pytest.approx(expected.median_)
    with pytest.raises(InputError, match="was made on log2-tpm values"):
        model.score_samples(other)


def test_a_patient_scores_the_same_alone_and_in_any_order(model, train, target):
    scores = model.score_samples(target)
    assert model.score_samples(target[[7], ::-1].copy()) == scores[7]
    unlabelled = target[::-1, ::-1].copy()
    unlabelled.obs = unlabelled.obs[[]]
    again = LogitDA().fit(train[::-1, ::-1].copy(), unlabelled)
    np.testing.assert_array_equal(again.score_samples(target), scores)


def test_with_no_target_or_a_tiny_one_it_says_so_and_scales_as_in_training(train, target):
    alone, tiny = LogitDA().fit(train), LogitDA().fit(train, target[:3].copy())
    np.testing.assert_array_equal(alone.score_samples(target), tiny.score_samples(target))
    np.testing.assert_allclose(alone.features_.matrix(train).std(axis=0, ddof=1), 1)
    assert alone.notes_[-1].startswith("no target: no domain adaptation")
    assert tiny.notes_[-1].startswith("a target of under 10 samples: no domain adaptation")
    with pytest.raises(InputError, match="takes 10 samples, and it has 3"):
        LogitDA().fit(train, on_an_array(target, target.X)[:3].copy())


@pytest.mark.parametrize("size", [3, 90])
def test_genes_that_the_target_lacks_are_not_chosen(size, model, train, target):
    absent = [*model.genes_, *LogitDA().fit(train).genes_][::2]
    fewer = target[:size, ~target.var_names.isin(absent)].copy()
    assert np.isfinite(LogitDA().fit(train, fewer).score_samples(fewer)).all()


def test_a_target_with_other_gene_names_is_refused(train, target):
    other = target.copy()
    other.var_names = "ENSG" + other.var_names
    with pytest.raises(InputError, match="shares no gene"):
        LogitDA().fit(train, other)


def test_a_missing_value_counts_as_the_mean_and_a_blank_sample_has_no_score(model, target):
    gaps = target[:2].copy()
    gaps.layers["tpm"][0] = np.nan
    gaps.layers["tpm"][1, gaps.var_names.get_loc(model.genes_[0])] = np.nan
    assert np.isnan(model.score_samples(gaps)).tolist() == [True, False]


@pytest.mark.parametrize("classifier", ["ridge", "lasso", "rf", "svm"])
def test_if_the_filter_leaves_nothing_the_score_is_constant(classifier, train, target):
    unlike = target.copy()
    unlike.layers["tpm"][3:] = 0
    fitted = LogitDA(classifier).fit(train, unlike)
    assert set(fitted.score_samples(unlike)) == {0.5}
    assert not fitted.predict(unlike).any()
    assert EMPTY_SELECTION in fitted.notes_


def test_an_svms_importances_are_its_mean_slopes(train):
    x, y = train.X[:, :4], outcome(train, "response").event
    svm = train_classifier("svm", x, y, {"cost": 1, "gamma": 0.25}, seed=0)
    slopes = [(svm.score(x + h) - svm.score(x - h)).mean() / 2e-5 for h in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(svm.importances(x), slopes, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("classifier", "knn"),
        ("test", "edger"),
        ("fdr", 10),
        ("top_p", 50),
        ("alphas", [20]),
        ("penalties", [0]),
        ("penalties", 0.14),
        ("repeats", 0),
    ],
)
def test_a_wrong_parameter_is_named(name, value, train):
    with pytest.raises(InputError, match=f"`{name}` is"):
        LogitDA(**{name: value}).fit(train)


def test_deseq2_is_not_replaced_when_it_was_asked_for(train):
    assert "needs read counts" in LogitDA(test="deseq2").needs().lacking(train)
    with pytest.raises(InputError, match="needs read counts"):
        LogitDA(test="deseq2").fit(train)
