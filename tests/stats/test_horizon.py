import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from uc_bridge.stats.metrics import Horizon


def trial(seed, n=150):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=n).round(1)
    death, lost = np.ceil(rng.exponential(12 * np.exp(-score))), np.ceil(rng.uniform(0, 30, n))
    return np.minimum(death, lost), (death <= lost).astype(float), score


def test_without_censoring_it_is_the_plain_auc_within_folds():
    time, _, score = trial(0)
    fold = np.arange(150) % 3
    found = Horizon.of(9.5, time, np.ones(150)).auc(score[None], fold[None])
    by_fold = [roc_auc_score(time[fold == k] < 9.5, score[fold == k]) for k in range(3)]
    assert found.value == pytest.approx(np.mean(by_fold))


def test_the_curve_has_the_auc_as_its_area():
    time, event, score = trial(1)
    horizon = Horizon.of(10, time, event)
    false, true = horizon.curve(score)
    assert np.trapezoid(true, false) == pytest.approx(horizon.auc(score[None]).value)


def test_influence_is_the_effect_of_one_more_copy_of_a_sample():
    data, fold, copies = trial(2, 40), np.arange(40) % 2, 60

    def auc(rows):
        time, event, score = (column[rows] for column in data)
        return Horizon.of(10, time, event).auc(score[None], fold[rows][None])

    base, many = auc(np.arange(40)), np.tile(np.arange(40), copies)
    effects = [copies * (auc(np.r_[many, row]).value - base.value) for row in range(40)]
    np.testing.assert_allclose(base.influence, effects, rtol=0.02, atol=1e-5)
