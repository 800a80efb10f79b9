from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest

import uc_bridge as ucb
from uc_bridge.evaluate.evaluation import decision_curves
from uc_bridge.pl import performance
from uc_bridge.report.curves import decisions
from uc_bridge.report.page import Picture, TableBlock
from uc_bridge.report.performance import paired

COHORT = ucb.datasets.simulate(120, 150)


@pytest.fixture(scope="module")
def result():
    return ucb.compare(COHORT, "tmb-clinical,tmb,integrated", repeats=2, folds=3, jobs=1)


def test_a_worked_example(result):
    rows = pd.DataFrame(
        {
            "sample": list("abcde"),
            "patient": list("abcde"),
            "outcome": [1, 1, 0, 0, 0],
            "score": [0.9, 0.3, 0.6, 0.2, 0.1],
            "call": [1, 0, 1, 0, 0],
        }
    ).assign(
        cohort="simulated", endpoint="response", protocol="external", repeat=1, cluster=range(5)
    )
    both = pd.concat([rows.assign(method=m) for m in ("integrated", "tmb")], ignore_index=True)
    table = decision_curves(replace(result, predictions=both), thresholds=[0.2, 0.5])
    assert table["basis"].tolist() == ["probability", "probability", "call", "call"]
    np.testing.assert_allclose(table["net_benefit"], [(2 - 2 / 4) / 5, 0, (1 - 1 / 4) / 5, 0])
    np.testing.assert_allclose(table["treat_all"][:2], [(2 - 3 / 4) / 5, (2 - 3) / 5])
    # Two patients' influence and one responder's allowance, with t on five patients.
    # The model was refitted, which doubles the first part.
    assert table["high"][1] == pytest.approx(2.7764 * np.sqrt(2 * 2 + 1) / 5, rel=1e-4)


def test_a_frozen_model_has_ordinary_intervals():
    result = ucb.compare(COHORT, "ucb-response", repeats=1, jobs=1)
    rows = result.predictions
    benefit = (rows["score"] >= 0.2) * np.where(rows["outcome"], 1, -0.25)
    curve = decision_curves(result, thresholds=0.2).iloc[0]
    assert curve["high"] - curve["low"] == pytest.approx(2 * 1.96 * benefit.sem(), rel=0.1)
    calls = rows.loc[rows["outcome"] == 0, "call"]
    expected = binomtest(int((calls == 0).sum()), len(calls)).proportion_ci(method="wilson")
    found = result.metrics.set_index("metric").loc["specificity", ["low", "high"]]
    assert found.tolist() == pytest.approx(list(expected))


def test_the_calibration_plot_draws_probabilities_only(result):
    ax = ucb.pl.calibration(result.predictions, ax=Figure().subplots())
    assert [t.get_text() for t in ax.get_legend().get_texts()] == [
        "TMB and clinical model",
        "Integrated model",
    ]
    with pytest.raises(ucb.InputError, match="needs probabilities"):
        ucb.pl.calibration(result.predictions.query("method == 'tmb'"))


def test_curves_share_their_patients_and_a_planted_model_beats_both_defaults(result):
    assert set(decision_curves(result)["n"]) == {COHORT.obs["tmb"].notna().sum()}
    row = decision_curves(result, "integrated", thresholds=0.25).iloc[0]
    assert row["n"] == 120
    assert row["net_benefit"] > max(row["treat_all"], 0) + 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": [20]}, "below 1"),
        ({"methods": "x"}, "Choose"),
        ({"cohort": "x"}, "none for"),
    ],
)
def test_bad_requests_are_refused(result, options, message):
    with pytest.raises(ucb.InputError, match=message):
        decision_curves(result, **options)


def test_the_figure_draws_the_table_and_refuses_mixed_patients(result):
    table = decision_curves(result, "tmb")
    own, everyone, _ = performance.decision_curves(table, ax=Figure().subplots()).lines
    np.testing.assert_array_equal(own.get_ydata(), table["net_benefit"])
    np.testing.assert_array_equal(everyone.get_ydata(), table["treat_all"])
    with pytest.raises(ucb.InputError, match="share their patients"):
        performance.decision_curves(pd.concat([table, decision_curves(result, "integrated")]))


def test_the_report_has_one_figure_and_each_difference_from_the_baseline(result):
    assert sum(isinstance(block, Picture) for block in decisions(result).blocks) == 1
    tables = {b.caption: b.rows for b in paired(result).blocks if isinstance(b, TableBlock)}
    table = tables["Every method against the TMB and clinical model"].set_index("Method")
    auc = result.headline.set_index("method")["estimate"]
    gain = auc["integrated"] - auc["tmb-clinical"]
    assert table.loc["Integrated model", "Difference in ROC-AUC"].startswith(f"{gain:.2f}")


@pytest.mark.parametrize(
    ("methods", "endpoint", "kinds"),
    [
        ("tmb-clinical", "response", ["Text", "Picture"]),
        ("tmb", "os", []),
        ("risk8", "response", []),
    ],
)
def test_the_section_shows_only_what_ran(methods, endpoint, kinds):
    result = ucb.compare(COHORT, methods, endpoint=endpoint, repeats=1, folds=2, jobs=1)
    assert [type(block).__name__ for block in decisions(result).blocks] == kinds
