import numpy as np
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_scores


@pytest.mark.parametrize(
    "text",
    [
        "sample,mine\n0040,0.25\n0471,\n",
        "Who;mine;call\n0040;0,25;yes\n0471;NA;no\n",
        '"","id","mine"\n"1","0040",0.25\n"2","0471",NA\n',
        "mine\n0040\t0.25\n0471\tNA\n",
        "mine,patient,sample\n0.25,7,0040\n,8,0471\n0.25,7,0040\n0.25,,Total\n",
    ],
)
def test_scores_by_sample(tmp_path, text):
    (tmp_path / "s.csv").write_text(text)
    scores = read_scores(tmp_path / "s.csv")
    assert (list(scores.index), list(scores)) == (["0040", "0471"], ["mine"])
    np.testing.assert_array_equal(scores["mine"], [0.25, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,mine\na,1\nb,high\n", "column 'mine' holds 'high'"),
        ("sample,mine\na,1\na,2\n", "disagree for 'a'"),
        ("sample,mine\na,1\n,2\n", "lacks an ID"),
        ("sample,call\na,yes\n", "no column of numbers"),
        ("a,0.5\nb,0.7\n", "Add a header"),
    ],
)
def test_unusable_scores_are_refused(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scores(tmp_path / "s.csv")
