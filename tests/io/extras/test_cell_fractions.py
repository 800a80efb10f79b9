import numpy as np
import pytest

from uc_bridge.cohort import info
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.io.scores import add_cell_fractions

A, B, C = "TCGA-2F-A9KO-01A", "TCGA-2F-A9KP-01A", "TCGA-2F-A9KQ-01A"
TIMER = f"""cell_type,B cell_TIMER,B cell_CIBERSORT,CD8_CIBERSORT,B cell_CIBERSORT-ABS,NK_XCELL
{B[:15]},9,0.3,0.7,8,1
{A[:12]}-11,9,0.5,0.5,8,1
{A[:15]},7,0.1,0.9,6,1
"""
FILES = {
    "cibersortx": f"Mixture\tB cell\tCD8\tP-value\tCorrelation\tRMSE\tAbsolute score (sig.score)\n"
    f"{B}\t0.3\t0.7\t0\t0.5\t1\t2\n{A}\t0.1\t0.9\t0\t0.5\t1\t2\n",
    "iobr through r": f'"","ID","B cell_CIBERSORT","CD8_CIBERSORT","P-value_CIBERSORT"\n'
    f'"1","{B.replace("-", ".")}",0.3,0.7,9999\n"2","{A.replace("-", ".")}",0.1,0.9,9999\n',
    "timer": TIMER,
    "timer upload": f"cell_type,{B},{A}\nB cell_TIMER,9,9\n"
    "B cell_CIBERSORT,0.3,0.1\nCD8_CIBERSORT,0.7,0.9\n",
    "aliquots": f"Input Sample;B cell;CD8\n{B}-11R;0,3;0,7\n{A}-12R;0,1;0,9\n{C[:15]}B;0,5;0,5\n",
}


@pytest.fixture
def add(tmp_path):
    def read(text, **options):
        cohort = simulate(3, 5)
        cohort.obs_names = [A, B, C]
        (tmp_path / "f.csv").write_text(text)
        add_cell_fractions(cohort, tmp_path / "f.csv", **options)
        return cohort

    return read


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_fractions(add, name):
    cohort = add(FILES[name])
    found = cohort.obsm["cell_fractions"]
    assert found.columns.tolist() == ["B cell", "CD8"]
    np.testing.assert_array_equal(found, [[0.1, 0.9], [0.3, 0.7], [np.nan, np.nan]])
    assert "2 of 3 samples" in info(cohort).log[-1]


def test_another_method_can_be_chosen(add):
    assert add(TIMER, method="CIBERSORT-ABS").obsm["cell_fractions"].loc[A].tolist() == [6]
    with pytest.raises(InputError, match="Choose method= from 'timer'"):
        add(TIMER, method="EPIC")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,CD8\nother,0.1\n", "none of the cohort's samples"),
        (f"sample,CD8\n{A}-11R,0.1\n{A}-21R,0.2\n", "disagree"),
        (f"sample,CD8\n{A},0.1\n{B},high\n", "'high'"),
        (f"sample,CD8\n{A},low\n", "no column of numbers"),
    ],
)
def test_an_unusable_table_is_refused(add, text, message):
    with pytest.raises(InputError, match=message):
        add(text)
