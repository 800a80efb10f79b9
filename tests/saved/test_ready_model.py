"""`ucb-response`. No test here reads the outcomes of the cohort that the model card is from."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import uc_bridge as ucb
from benchmarks import ready_model
from uc_bridge.cohort import info, set_info
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.models.ready import frozen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def clinic():
    return ucb.datasets.simulate(40, 200, seed=3)


def only(cohort, genes, fields):
    part = cohort[:, genes].copy()
    part.obs = part.obs[fields]
    return part


def leaves(value):
    items = value.values() if isinstance(value, dict) else value
    return (
        [x for item in items for x in leaves(item)] if isinstance(value, dict | list) else [value]
    )


def test_the_shipped_weights_are_those_of_the_integrated_model_on_imvigor210(shared):
    built = tomllib.loads(ready_model.rebuilt(shared / "data"))
    assert list(built["weights"]) == list(frozen()["weights"])
    assert leaves(built) == pytest.approx(leaves(frozen()), abs=3e-5)
    cohort = ready_model.training_cohort(shared / "data")
    expected = ucb.models.Integrated().fit(cohort).score_samples(cohort)
    table = ucb.predict(cohort, "ucb-response")
    np.testing.assert_allclose(table["score"], expected, atol=1e-4)
    assert table["seen_in_training"].all()


def test_it_is_derived_on_imvigor210_and_snyder(shared):
    folder = shared / "data/snyder2017"
    snyder = ucb.io.read_cohort(
        folder / "log2counts.tsv.gz", clinical=folder / "clinical.csv", unit="log2-counts", name="x"
    )
    for cohort in (snyder, ready_model.training_cohort(shared / "data")):
        row = ucb.compare(cohort, "ucb-response", repeats=1, jobs=1).headline.iloc[0]
        assert (row["status"], row["derived_here"]) == ("ok", True)


def test_a_worked_example_from_the_file_of_weights(clinic):
    stored, part = frozen(), only(clinic, ["CXCL9", "CD8A"], ["tmb"])
    gene = part.to_df()["CXCL9"]
    gene = (gene - gene.mean()) / gene.std() - stored["genes"]["CXCL9"]["CXCL9"]
    tmb = np.log2(part.obs["tmb"].astype(float) + 1)
    gene, tmb = ((x - stored["mean"][i]) / stored["deviation"][i] for x, i in ((gene, 1), (tmb, 4)))
    both, alone = stored["weights"]["CXCL9 + tmb"], stored["weights"]["CXCL9"]
    expected = (both[0] + both[1] * gene + both[2] * tmb).fillna(alone[0] + alone[1] * gene)
    table = ucb.predict(part, "ucb-response")
    np.testing.assert_allclose(table["probability"], expit(expected), rtol=1e-9)
    assert table["inputs_used"].tolist() == np.where(tmb.isna(), "CXCL9", "CXCL9; tmb").tolist()
    assert table["inputs_used"].nunique() == 2
    assert (table["probability_low"] < table["probability"]).all()
    assert (table["probability"] < table["probability_high"]).all()


def test_one_patient_needs_a_reference_for_genes_and_none_for_tmb(clinic):
    batch = ucb.predict(clinic, "ucb-response")
    one = clinic[clinic.obs["tmb"].notna()][:1].copy()
    with pytest.raises(ucb.InputError, match="--reference"):
        ucb.predict(one, "ucb-response")
    alone = ucb.predict(one, "ucb-response", reference=clinic).iloc[0]
    assert alone["score"] == pytest.approx(batch.set_index("sample")["score"][alone["sample"]])
    assert ucb.predict(only(one, ["CD8A"], ["tmb"]), "ucb-response")["inputs_used"][0] == "tmb"


def test_a_few_genes_do_not_stand_for_a_programme(clinic):
    genes = ["CXCL9", *PROGRAMMES["proliferation"][:5], *PROGRAMMES["interferon-gamma"][:3]]
    table = ucb.predict(only(clinic, genes, []), "ucb-response")
    assert set(table["inputs_used"]) == {"interferon-gamma; CXCL9"}


@pytest.mark.parametrize("count", [1, 40])
def test_tmb_with_no_unit_is_taken_as_per_megabase_unless_it_is_too_high(clinic, count):
    clinic.obs["tmb"] = np.linspace(4, 12, 40)
    part = only(clinic[:count], ["CD8A"], ["tmb"])
    expected = ucb.predict(part, "ucb-response")["score"]
    set_info(part, replace(info(part), field_units={}))
    pd.testing.assert_series_equal(ucb.predict(part, "ucb-response")["score"], expected)
    part.obs["tmb"] *= 30
    with pytest.raises(ucb.InputError, match="count tmb differently"):
        ucb.predict(part, "ucb-response")


def test_pdl1_level_3_counts_as_in_the_trial(clinic):
    part = only(clinic[:3], ["CD8A"], [])
    part.obs["pdl1_ic"] = [1, 2, 3]
    low, high, highest = ucb.predict(part, "ucb-response")["score"]
    assert low < high == highest


def test_compare_scores_as_predict_does_and_by_default(clinic):
    assert ucb.models.get("ucb-response").default
    result = ucb.compare(clinic, "ucb-response", repeats=1, jobs=1)
    found = result.predictions.set_index("sample")["score"]
    expected = ucb.predict(clinic, "ucb-response").set_index("sample")["score"]
    np.testing.assert_allclose(found, expected[found.index])
    assert result.headline[["transductive", "derived_here"]].iloc[0].tolist() == [True, False]


def test_it_does_not_say_that_a_cohort_should_be_in_z_scores(clinic):
    (note,) = ucb.predict(clinic, "ucb-response").attrs["notes"]
    assert note.startswith("Genes were standardised")


def test_counts_of_a_few_genes_need_others_to_show_their_depth(clinic):
    counts = clinic[:, ["CXCL9", "CD8A", "GZMB"]].to_df("counts")
    counts["CXCL9"] *= 5

    def scores(table, unit):
        return ucb.predict(ucb.io.read_cohort(table.T, unit=unit), "ucb-response")["score"]

    with pytest.raises(ucb.InputError, match="cannot be told from a deep sample"):
        scores(counts, "counts")
    with_housekeeping = scores(counts.assign(ACTB=100 * counts["CXCL9"].max()), "counts")
    assert with_housekeeping.corr(scores(counts, "intensity")) > 0.99


def test_samples_outside_a_subset_shape_no_score(clinic):
    cohort = clinic.copy()
    cohort.obs["arm"] = np.resize(["kept", "left", "kept"], cohort.n_obs)
    result = ucb.compare(cohort, "ucb-response", subset={"arm": "kept"}, repeats=1, jobs=1)
    found = result.predictions.set_index("sample")["score"]
    alone = ucb.predict(cohort[cohort.obs["arm"] == "kept"].copy(), "ucb-response")
    np.testing.assert_allclose(found, alone.set_index("sample")["score"][found.index])


def test_it_is_not_adjusted_for_its_own_inputs(clinic):
    result = ucb.compare(clinic, "ucb-response,ifny", repeats=1, jobs=1)
    assert result.added_value["method"].tolist() == ["ifny"]
