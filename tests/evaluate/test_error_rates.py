"""A quick, seeded part of benchmarks/error_rates.py. Limits allow for the few cohorts."""

import pytest

from benchmarks import error_rates as rates


@pytest.fixture(autouse=True)
def quick_truths(monkeypatch):
    monkeypatch.setattr(rates, "TRUTH_FITS", 30)


@pytest.mark.parametrize("size", [(2, 20), (9, 45)])
def test_noise_gets_few_verdicts(size):
    assert rates.measure(30, (rates.false_verdicts, size)).mean() <= 0.05


def test_noise_seldom_adds_value():
    assert rates.measure(25, (rates.false_added_value, (16, 88))).mean() <= 0.08


def test_intervals_cover_with_two_responders():
    found = rates.measure(50, (rates.coverage, (2, 20)))
    assert found.mean() >= 0.95
    assert found.min() >= 0.88


def test_the_correction_takes_away_the_top_methods_luck():
    found = rates.measure(40, (rates.top_method, (16, 88)))
    assert abs(found[f"{rates.BIAS}, corrected"]) < 0.04 < found[f"{rates.BIAS}, uncorrected"]
    assert found["The top of 19, corrected"] >= 0.9


def test_three_cohorts_show_a_real_gain_and_seldom_a_false_one():
    found = rates.measure(25, (rates.pooled_power, 3))
    assert found["0.12 over a TMB of 0.73"] >= 0.4
    assert found["Added value at an odds ratio of 2"] >= 0.75
    assert rates.measure(25, (rates.false_pooled_verdicts, 3)).mean() <= 0.1
