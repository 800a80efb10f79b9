"""Each metric against scikit-learn or lifelines, and each influence against brute force."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from uc_bridge.cohort import Outcome
from uc_bridge.stats.metrics import (
    average_precision,
    calibration,
    call_metrics,
    concordance,
    fold_quantiles,
    log_hazard_ratio,
    youden_threshold,
)

N = 80
rng = np.random.default_rng(1)
Y = (rng.random(N) < 0.35).astype(float)
SCORE = np.round(Y + rng.normal(size=N), 1)
TIME = np.ceil(10 * rng.exponential(np.exp(-0.5 * SCORE)))
EVENT = (rng.random(N) < 0.7).astype(float)
ONE_FOLD = np.zeros((1, N), dtype=int)
EVERYONE = np.arange(N)


def by_reweighting(metric):
    base = metric(np.ones(N))
    return np.array([(metric(1 + 1e-6 * step) - base) / 1e-6 for step in np.eye(N)])


def test_auc_and_its_error_are_delongs():
    auc = concordance(SCORE[None], ONE_FOLD, Outcome(Y))
    wins = (np.sign(SCORE[Y == 1, None] - SCORE[Y == 0]) + 1) / 2
    variance = sum(wins.mean(axis=a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1))
    assert auc.value == pytest.approx(metrics.roc_auc_score(Y, SCORE), abs=1e-12)
    assert auc.standard_error(EVERYONE) == pytest.approx(np.sqrt(variance), abs=1e-12)


def test_auc_is_averaged_within_folds_so_an_offset_between_them_changes_nothing():
    folds = EVERYONE % 4
    expected = np.mean([metrics.roc_auc_score(Y[folds == k], SCORE[folds == k]) for k in range(4)])
    shifted = SCORE + 100 * folds
    assert concordance(shifted[None], folds[None], Outcome(Y)).value == pytest.approx(expected)
    np.testing.assert_allclose(fold_quantiles(shifted, folds), fold_quantiles(SCORE, folds))


def test_repeats_and_second_samples_are_not_more_patients():
    once = concordance(SCORE[None], ONE_FOLD, Outcome(Y)).standard_error(EVERYONE)
    repeated = concordance(np.tile(SCORE, (5, 1)), np.zeros((5, N), int), Outcome(Y))
    doubled = concordance(np.tile(SCORE, (1, 2)), np.zeros((1, 2 * N), int), Outcome(np.tile(Y, 2)))
    assert repeated.standard_error(EVERYONE) == pytest.approx(once)
    assert doubled.standard_error(np.tile(EVERYONE, 2)) == pytest.approx(once, rel=0.02)


def test_c_index_is_harrells():
    found = concordance(SCORE[None], ONE_FOLD, Outcome(EVENT, TIME))
    assert found.value == pytest.approx(concordance_index(TIME, -SCORE, EVENT), abs=1e-12)


def test_a_perfect_auc_on_few_patients_still_has_a_wide_interval():
    y = np.r_[np.ones(3), np.zeros(9)]
    value, low, high = concordance(y[None], np.zeros((1, 12), int), Outcome(y)).interval(range(12))
    assert (value, high) == (1, 1)
    assert low < 0.65


@pytest.mark.parametrize("outcome", [Outcome(Y), Outcome(EVENT, TIME)])
def test_the_least_variance_is_that_of_shuffled_scores(outcome):
    shuffles = (rng.permutation(N)[None].astype(float) for _ in range(1500))
    found = [concordance(scores, EVERYONE[None] % 3, outcome) for scores in shuffles]
    assert np.var([each.value for each in found]) == pytest.approx(0.25 / found[0].worth, rel=0.12)


def test_one_class_has_no_auc():
    assert concordance(SCORE[None], ONE_FOLD, Outcome(np.ones(N))) is None


def test_average_precision():
    found = average_precision(SCORE, Y)
    assert found.value == pytest.approx(metrics.average_precision_score(Y, SCORE), abs=1e-12)
    brute = by_reweighting(lambda w: metrics.average_precision_score(Y, SCORE, sample_weight=w))
    np.testing.assert_allclose(found.influence, brute, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("mcc", metrics.matthews_corrcoef),
        ("f1", metrics.f1_score),
        ("sensitivity", metrics.recall_score),
        ("specificity", lambda y, call, **k: metrics.recall_score(1 - y, 1 - call, **k)),
    ],
)
def test_call_metrics(name, metric):
    call = (SCORE > 0.4).astype(float)
    found = call_metrics(call, Y)[name]
    assert found.value == pytest.approx(metric(Y, call))
    brute = by_reweighting(lambda w: metric(Y, call, sample_weight=w))
    np.testing.assert_allclose(found.influence, brute, atol=1e-6)


@pytest.mark.parametrize("cut", [0.4, -99, 99])
def test_sensitivity_has_wilsons_interval(cut):
    call = (cut < SCORE).astype(float)
    _, *limits = call_metrics(call, Y)["sensitivity"].interval(EVERYONE)
    assert limits == pytest.approx(proportion_confint(call @ Y, Y.sum(), method="wilson"))


def test_calibration():
    p = expit(2 * SCORE - 1)
    found = calibration(p, Y)
    slope = sm.GLM(Y, sm.add_constant(logit(p)), sm.families.Binomial()).fit(cov_type="HC0")
    level = sm.GLM(Y, np.ones(N), sm.families.Binomial(), offset=logit(p)).fit()
    assert found["brier"].value == pytest.approx(metrics.brier_score_loss(Y, p))
    assert found["calibration_intercept"].value == pytest.approx(level.params[0], abs=1e-6)
    assert found["calibration_slope"].value == pytest.approx(slope.params[1], abs=1e-6)
    assert found["calibration_slope"].standard_error(EVERYONE) == pytest.approx(slope.bse[1], 1e-5)
    assert calibration(np.full(N, 0.3), Y)["calibration_slope"] is None
    assert calibration(0.2 + 0.6 * Y, Y)["calibration_slope"] is None


def test_hazard_ratio_with_ties_is_efrons():
    high = (SCORE > 0.3).astype(float)
    table = pd.DataFrame({"high": high, "time": TIME, "event": EVENT})
    expected = CoxPHFitter().fit(table, "time", "event", fit_options={"precision": 1e-12})
    found = log_hazard_ratio(high, TIME, EVENT)
    assert found.value == pytest.approx(expected.params_["high"], abs=1e-4)
    assert found.influence.sum() == pytest.approx(0, abs=1e-9)


def test_hazard_ratio_has_the_robust_error():
    high, time = (SCORE > 0.3).astype(float), TIME + EVERYONE / 1000
    table = pd.DataFrame({"high": high, "time": time, "event": EVENT})
    expected = CoxPHFitter().fit(table, "time", "event", robust=True).standard_errors_["high"]
    found = log_hazard_ratio(high, time, EVENT).standard_error(EVERYONE)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("high", [np.zeros(N), np.ones(N), 1 - EVENT])
def test_an_empty_or_eventless_group_has_no_hazard_ratio(high):
    assert log_hazard_ratio(high, TIME, EVENT) is None


def test_youden_threshold():
    false_positive, true_positive, _ = metrics.roc_curve(Y, SCORE)
    call = youden_threshold(SCORE, Y) < SCORE
    assert call[Y == 1].mean() - call[Y == 0].mean() == pytest.approx(
        (true_positive - false_positive).max()
    )
    assert youden_threshold(np.ones(N), Y) == 1


def test_no_clip_sets_the_calibration_slope():
    responder = np.array([1.0, 0, 1, 0, 1, 0, 0, 1])
    probability = np.array([1e-12, 0.2, 0.7, 0.4, 0.9, 0.6, 0.1, 0.8])
    fit = sm.Logit(responder, sm.add_constant(logit(probability))).fit(disp=False)
    slope = calibration(probability, responder)["calibration_slope"]
    assert slope.value == pytest.approx(fit.params[1])
    assert calibration(probability.round(3), responder)["calibration_slope"] is None
