import numpy as np
import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.stats.metrics import Horizon
from uc_bridge.tl.survival import time_auc

TIME, EVENT, SCORE = [1, 2, 3, 4, 5, 6], [1, 0, 1, 1, 0, 1], [9, 0, 2, 7, 1, 3]
THRICE = TIME * 3, EVENT * 3, SCORE * 3


def test_it_matches_the_output_of_timeroc(shared):
    data = pd.read_csv(shared / "reference/timeroc_input.tsv", sep="\t")
    expected = pd.read_csv(shared / "reference/timeroc_expected.tsv", sep="\t")[::-1]
    found = time_auc(data["os_days"], data["os_event"], data["score"], horizons=expected["time"])
    assert found["horizon"].tolist() == expected["time"].tolist()
    np.testing.assert_allclose(found["auc"], expected["auc"], atol=1e-9, rtol=0)
    np.testing.assert_allclose(found["se"], expected["se"], rtol=1e-4)
    np.testing.assert_allclose(found["high"] - found["low"], 3.92 * expected["se"], rtol=0.02)


def test_a_worked_example():
    # The death at 4 is neither case nor control. The death at 3 weighs 5/4 and beats one of two.
    row = time_auc(*THRICE, horizons=[4]).iloc[0]
    assert row["auc"] == pytest.approx((1 + 1.25 * 0.5) / 2.25)
    assert "only 6 cases and 6 controls" in row["note"]


def test_few_controls_give_no_certainty():
    row = time_auc(np.arange(1, 41), np.ones(40), -np.arange(40), horizons=[35.5]).iloc[0]
    assert row["auc"] == pytest.approx(1)
    assert row["low"] < 0.7


@pytest.mark.parametrize(
    ("horizon", "why"),
    [
        (6, "followed beyond 6"),
        (1, "the event before 1"),
        (5, "only 3 remained at risk"),
        (2, "only 3 had the event"),
    ],
)
def test_an_impossible_horizon_says_why(horizon, why):
    with pytest.warns(UserWarning, match=why):
        found = time_auc(*THRICE, horizons=[horizon, 4])
    assert found["auc"].isna().tolist() == [True, False]
    assert why in found["note"][0]


def test_those_at_risk_are_counted_as_patients():
    time, event, score = (np.array(column, dtype=float) for column in THRICE)
    horizon = Horizon.of(4, time, event, patients=np.tile(np.arange(6), 3))
    assert horizon.auc(score[None]) is None
    assert "only 2 remained at risk" in horizon.obstacle


def test_series_are_matched_by_sample_and_gaps_are_left_out():
    time, event, score = (pd.Series([*v, 1]) for v in THRICE)
    event = event.astype("boolean").mask(event.index == 18)
    found = time_auc(time, event, score[::-1], horizons=[4])
    pd.testing.assert_frame_equal(found, time_auc(*THRICE, horizons=[4]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"event": [1, 2, 1, 2, 1, 2]}, "Code an event 1"),
        ({"time": [-1, 2, 3, 4, 5, 6]}, "negative"),
        ({"score": [1, 2]}, "`score` has 2"),
        ({"score": list("abcdef")}, "finite numbers"),
        ({"score": [np.nan] * 6}, "No sample"),
        ({"horizons": []}, "above 0"),
        ({"time": pd.Series(TIME), "score": pd.Series(SCORE)[::-1]}, "same samples"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        time_auc(**{"time": TIME, "event": EVENT, "score": SCORE, "horizons": [4], **change})
