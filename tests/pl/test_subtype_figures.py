"""The heat map, PAM's error curve and the oncoprint."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.stats import zscore

from tests.planted_subtypes import planted
from uc_bridge.errors import InputError
from uc_bridge.io.mutations import add_mutations
from uc_bridge.pl.matrices import heatmap, oncoprint
from uc_bridge.pl.models import pam_error
from uc_bridge.r.adapters.pamr import pamr

AWKWARD = r"$\oops$"


@pytest.fixture
def ax():
    return Figure(figsize=(9, 6), layout="constrained").subplots()


def inset(ax, label):
    return next(child for child in ax.child_axes if child.get_label() == label)


def test_the_heat_map_keeps_each_sample_under_its_annotation(ax, tmp_path):
    cohort = planted(24)
    cohort.obs[AWKWARD] = cohort.obs["truth"].map({"class 3": AWKWARD})
    heatmap(cohort, [*cohort.var_names[:50], "ABSENT"], annotations=[AWKWARD], ax=ax)
    drawn = ax.images[0].get_array().T
    z = zscore(cohort[:, [label.get_text() for label in ax.get_yticklabels()]].X, ddof=1)
    order = [np.abs(z - sample).sum(axis=1).argmin() for sample in drawn]
    np.testing.assert_allclose(drawn, z[order])
    truth = cohort.obs["truth"].to_numpy()[order]
    assert (truth[1:] != truth[:-1]).sum() == 3
    strip = inset(ax, "tracks").images[0].get_array()[0]
    assert [to_hex(cell) != "#e6e6e6" for cell in strip] == (truth == "class 3").tolist()
    assert "not measured: 'ABSENT'" in ax.get_xlabel()
    ax.figure.savefig(tmp_path / "map.svg")


def test_the_heat_map_takes_blocks_groups_gaps_and_flat_genes(ax, tmp_path):
    cohort = planted(12)
    cohort.X[0, 0], cohort.X[:, 1] = np.nan, 3
    blocks = {AWKWARD: cohort.var_names[:4], "one": ["VIM"]}
    heatmap(cohort, blocks, groupby="truth", annotations=["responder"], ax=ax)
    assert ax.images[0].get_array().mask.sum() == 1
    ax.figure.savefig(tmp_path / "map.pdf")
    with pytest.raises(InputError, match="none of the genes"):
        heatmap(cohort, ["ABSENT"])


def test_the_error_curve(ax, tmp_path):
    cohort = planted(24)
    y = cohort.obs["truth"].replace("class 1", AWKWARD)
    fit = pamr(cohort.to_df(), y, folds=np.arange(24) % 4, n_thresholds=6)
    pam_error(fit, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), fit.curve[["threshold", "error"]])
    assert ax.lines[-1].get_xdata()[0] == fit.threshold
    ax.figure.savefig(tmp_path / "curve.png")


def test_the_oncoprint_shows_the_worst_call_and_no_unsequenced_patient(ax, tmp_path):
    cohort = planted(5)
    a, b, c, d, _ = cohort.obs_names
    cohort.obs["arm"] = ["x", AWKWARD, AWKWARD, "x", "x"]
    rows = [(c, "TP53", "Missense"), (c, "TP53", "Nonsense"), (d, "TP53", "Missense")]
    rows += [(a, "RB1", "Missense"), (b, "RB1", "Silent")]
    add_mutations(cohort, pd.DataFrame(rows, columns=["sample", "gene", "Variant_Classification"]))
    oncoprint(cohort, groupby="arm", ax=ax)
    top_row = [to_hex(cell) for cell in ax.images[0].get_array()[0]]
    assert top_row == ["#000000", "#f2f2f2", "#117733", "#f2f2f2"]
    assert inset(ax, "load").patches[0].get_data().values.tolist() == [2, 0, 1, 1]
    assert [text.get_text() for text in ax.texts[:2]] == ["50%", "25%"]
    assert ax.get_xlabel() == "4 patients; not sequenced, and not shown: 1"
    ax.figure.savefig(tmp_path / "oncoprint.svg")
