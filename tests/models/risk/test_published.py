from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError
from uc_bridge.models.risk import WEIGHTS, Risk8, risk8_scores


def cohort_on(scale):
    """The protective genes take the places of immune genes, and the harmful of stromal ones."""
    cohort = ucb.datasets.simulate(150, 150)
    places = {sign: iter(cohort.var.query("programme == @p").index) for sign, p in PROGRAMMES}
    cohort.var.rename({next(places[np.sign(w)]): g for g, w in WEIGHTS.items()}, inplace=True)
    set_info(cohort, replace(info(cohort), scale=scale))
    return cohort


PROGRAMMES = ((-1, "immune"), (1, "stromal"))


def test_the_weights_are_the_published_ones(shared):
    table = pd.read_csv(shared / "reference/signatures.tsv", sep="\t", index_col=0).loc["Risk8"]
    assert dict(zip(table.iloc[:, 0], table.iloc[:, 2], strict=True)) == pytest.approx(
        WEIGHTS, abs=1e-7
    )


def test_a_patient_alone_gets_the_formula_on_counts_of_the_reference_depth():
    patient = cohort_on("log2-cpm")[:1, list(WEIGHTS)].copy()
    counts = np.array([16383, 0, 1, 3, 16383, 15, 255, 1023])
    patient.X = np.log2(counts / 48.3 + 1)[None]
    found = risk8_scores(patient).iloc[0]
    assert found["risk8"] == pytest.approx(
        np.dot([14, 0, 1, 2, 14, 4, 8, 10], list(WEIGHTS.values()))
    )
    assert found["risk8_group"] == "high"


@pytest.mark.parametrize("scale", ["log2-tpm", "log2-panel-cpm", "log2"])
def test_the_cut_off_stays_on_its_own_scale(scale):
    cohort = cohort_on(scale)
    with pytest.warns(UserWarning, match="1.54 for counts does not apply"):
        assert risk8_scores(cohort)["risk8_group"].isna().all()
    model = Risk8().fit(cohort)
    assert model.predict(cohort).mean() == 0.5
    with pytest.raises(InputError, match=f"was made on {scale} values"):
        model.predict(cohort_on("log2-cpm"))


def test_the_cut_off_needs_all_eight_genes():
    cohort = cohort_on("log2-cpm")
    assert Risk8().fit(cohort).threshold_ == 1.54
    assert Risk8(endpoint="response").fit(cohort).threshold_ == -1.54
    without = Risk8().fit(cohort[:, cohort.var_names != "IL22"].copy())
    assert without.threshold_ == without.median_
    assert "without 'IL22'" in without.notes_[0]


@pytest.mark.parametrize("endpoint", ["os", "response"])
@pytest.mark.parametrize(("scale", "name"), [("log2-cpm", "risk8"), ("zscore", "risk8-z")])
def test_it_points_the_right_way_under_its_own_name(endpoint, scale, name):
    result = ucb.compare(cohort_on(scale), ["risk8"], endpoint=endpoint, repeats=1, jobs=1)
    row = result.headline.query("status == 'ok'").iloc[0]
    assert (row["method"], row["derived_here"]) == (name, False)
    assert row["low"] > 0.5


def test_a_gene_without_any_value_counts_as_absent():
    cohort = cohort_on("log2-cpm")
    without = cohort[:, cohort.var_names != "IL22"].copy()
    cohort.X[:, cohort.var_names.get_loc("IL22")] = np.nan
    scores = Risk8().fit(cohort).score_samples(cohort)
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores, Risk8().fit(without).score_samples(without))
    with pytest.raises(ucb.InputError, match="no score without 'IL22'"):
        ucb.models.risk8_scores(cohort[:1].copy())
