import pandas as pd
import pytest
from anndata import AnnData

from uc_bridge.errors import InputError
from uc_bridge.tl.group_tests import reclassification

SAMPLES = list("abcdefghij")
COHORT = AnnData(obs=pd.DataFrame({"responder": [1, 1, 1, 0, 0, 0, 0, 0, None, 1]}, index=SAMPLES))
BEFORE = pd.Series([0, 0, 1, 1, 1, 0, 0, 0, 1, None], index=SAMPLES, dtype="boolean")
AFTER = pd.Series([1, 1, 1, 0, 0, 1, 0, 0, 1, 1], index=SAMPLES, dtype=bool)


def test_a_worked_example_matched_by_sample():
    table = reclassification(COHORT, before=BEFORE, after=AFTER[::-1])
    assert table.to_dict("index") == {
        "responder": {"n": 3, "stay_r": 1, "stay_nr": 0, "r_to_nr": 0, "nr_to_r": 2, "net": 2 / 3},
        "non-responder": {
            "n": 5,
            "stay_r": 0,
            "stay_nr": 2,
            "r_to_nr": 2,
            "nr_to_r": 1,
            "net": 0.2,
        },
    }
    assert table.attrs == {"left_out": 2}


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (AFTER * 0.7, "not scores"),
        (AFTER.to_numpy(), "must be a Series"),
        (pd.concat([AFTER, AFTER]), "one repeat at a time"),
        (AFTER.reset_index(drop=True), "sample IDs"),
    ],
)
def test_unusable_calls_are_refused(after, message):
    with pytest.raises(InputError, match=message):
        reclassification(COHORT, before=BEFORE, after=after)
