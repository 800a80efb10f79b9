import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.pl import survival
from uc_bridge.pl.genes import boxes, volcano
from uc_bridge.pl.models import lasso_error, lasso_path
from uc_bridge.r.adapters.glmnet import GlmnetFit
from uc_bridge.tl.survival import conditional_survival, cox

# Matplotlib fails on this if it takes it for mathematics.
AWKWARD = r"$\a$"
COHORT = simulate(80, 20)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def words(ax, tmp_path, kind="svg"):
    ax.figure.savefig(tmp_path / f"figure.{kind}")
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    return [text.get_text() for text in (*ax.texts, *legend)]


@pytest.mark.parametrize("kind", ["svg", "pdf", "png"])
def test_a_volcano_counts_its_calls_and_keeps_a_p_value_of_zero(ax, tmp_path, kind):
    table = pd.DataFrame(
        {"log2_fold_change": [2, -3, 0.5, 4, 1], "p_adjusted": [0, 1e-4, 1e-3, 0.5, np.nan]},
        index=[AWKWARD, *"bcde"],
    )
    assert volcano(table, min_log2_fold_change=1, ax=ax) is ax
    assert {"Up (1)", "Down (1)", "Not called (2)", "b"} < set(words(ax, tmp_path, kind))
    assert ax.collections[2].get_offsets().tolist() == [[2, 6]]
    with pytest.raises(InputError, match="no result for 'e'"):
        volcano(table, label=["e"], ax=ax)


def test_the_lasso_path_names_the_chosen_features(ax, tmp_path):
    lambdas, names = np.array([1, 0.1, 0.01]), pd.Index(["early", "late"])
    path = pd.DataFrame([[0, 1, 2], [0, 0, -1.0]], names, lambdas)
    fit = GlmnetFit(names, lambdas, path, np.zeros(3), np.array([3, 1, 2.0]), np.ones(3), 0.1)
    assert words(lasso_path(fit, ax=ax), tmp_path) == ["early"]
    assert ax.lines[0].get_xdata()[0] == np.log(0.1)
    points = lasso_error(fit, ax=Figure().subplots()).containers[0][0]
    assert list(points.get_ydata()) == [3, 1, 2]


def test_time_roc_shows_an_impossible_horizon_as_such(ax, tmp_path):
    time = np.arange(1, 31)
    with pytest.warns(UserWarning, match="beyond 99"):
        survival.time_roc(time, np.ones(30), -time, horizons=[12, 99], ax=ax)
    first, second = words(ax, tmp_path)
    assert first.startswith("12 months: AUC 1.00")
    assert second == "99 months: cannot be estimated"


def test_the_forest_shows_the_hazard_ratio(ax, tmp_path):
    model = cox(COHORT, [COHORT.obs["age"].rename(AWKWARD), "sex"])
    shown, row = words(survival.cox_forest(model, ax=ax), tmp_path), model.table.iloc[1]
    assert shown[1] == f"{row['hazard_ratio']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
    assert shown[3] == f"p = {row['p_value']:.2g}"


def test_conditional_survival_has_a_line_per_group(ax, tmp_path):
    table = conditional_survival(COHORT, "sex", survived=[0, 6], further=6)
    assert words(survival.conditional_survival(table, ax=ax), tmp_path) == ["sex F", "sex M"]
    assert ax.lines[1].get_ydata().tolist() == table["survival"].tolist()[2:]


def test_boxes_show_the_exact_pairwise_tests(ax, tmp_path):
    boxes(np.arange(12), np.repeat([AWKWARD, "b", "c"], 4), ax=ax)
    assert words(ax, tmp_path) == [f"{2 / 70:.2g}"] * 3
    assert ax.get_title().startswith("Kruskal-Wallis p = 0.0073")


def test_boxes_of_a_table_get_stars(ax, tmp_path):
    table = pd.DataFrame({AWKWARD: np.arange(40), "even": np.arange(40) % 2, "flat": 1})
    shown = words(boxes(table, np.arange(40) >= 20, ax=ax), tmp_path)
    assert shown == ["****", "ns", "", "False", "True"]


@pytest.mark.parametrize("draw", [lasso_path, lasso_error])
def test_a_signature_without_candidates_has_no_path(draw, ax):
    with pytest.raises(InputError, match="no path"):
        draw(None, ax=ax)
