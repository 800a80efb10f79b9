from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info


@pytest.fixture
def train():
    return ucb.datasets.simulate(100, 100, effect=2)


@pytest.fixture
def test():
    return ucb.datasets.simulate(80, 100, effect=2, seed=1)


def validate(train, test, methods="ridge", **options):
    result = ucb.compare(train, methods, validate=test, repeats=1, folds=2, jobs=1, **options)
    external = "protocol == 'external'"
    return result, result.metrics.query(external), result.predictions.query(external)


def test_on_one_scale_each_validation_patient_is_scored_alone(train, test):
    _, metrics, everyone = validate(train, test)
    _, _, half = validate(train, test[:40].copy())
    np.testing.assert_allclose(half["score"], everyone["score"][:40], rtol=1e-12)
    assert not metrics["transductive"].any()


def test_units_are_converted_where_that_is_exact(train, test):
    test.X = np.log2(test.layers["tpm"] + 1)
    set_info(test, replace(info(test), unit="tpm", scale="log2-tpm"))
    _, metrics, converted = validate(train, test)
    train.X = np.log2(train.layers["tpm"] + 1)
    set_info(train, replace(info(train), unit="tpm", scale="log2-tpm"))
    np.testing.assert_allclose(converted["score"], validate(train, test)[2]["score"], rtol=1e-9)
    assert not metrics["transductive"].any()


def test_another_platform_is_standardised_and_marked(train, test):
    test.layers.clear()
    set_info(test, replace(info(test), unit="log2", scale="log2"))
    _, metrics, before = validate(train, test, "ridge,pdl1")
    test.X = test.X * 0.3 + np.linspace(2, 9, test.n_vars)
    _, _, after = validate(train, test[:, ::-1].copy(), "ridge,pdl1")
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-9)
    marked = metrics.groupby("method")["transductive"].all()
    assert marked.to_dict() == {"pdl1": False, "ridge": True}


def test_a_burden_in_another_unit_gives_the_same_calls(train, test):
    set_info(test, replace(info(test), field_units={"tmb": "count"}))
    _, metrics, before = validate(train, test, "tmb")
    test.obs["tmb"] *= 38
    assert validate(train, test, "tmb")[2]["call"].equals(before["call"])
    assert 0.1 < before["call"].mean() < 0.9
    assert metrics["transductive"].all()


def test_a_response_score_is_judged_on_survival_where_there_is_no_response(train, test):
    test.obs = test.obs.drop(columns=["responder", "recist", "pfs_event"])
    _, metrics, _ = validate(train, test, "pdl1,ridge")
    found = metrics.set_index(["method", "metric"])["estimate"]
    expected = concordance_index(test.obs["os_months"], test.obs["pdl1_ic"], test.obs["os_event"])
    assert set(metrics["endpoint"]) == {"os"}
    assert found["pdl1", "c_index"] == pytest.approx(expected)
    assert found["ridge", "hazard_ratio"] < 0.67


def test_clinical_is_refitted_on_the_fields_that_both_have(train, test):
    test.obs = test.obs.drop(columns=["pdl1_ic", "age"])
    notes = validate(train, test, "clinical")[1].groupby("method")["note"].first()
    assert notes["clinical-reduced"].startswith("uses ecog, liver_mets, sex")


def test_patients_in_both_cohorts_are_left_out_of_the_fit(train):
    result, _, overlapping = validate(train, train[:30].copy())
    _, _, apart = validate(train[30:].copy(), train[:30].copy())
    np.testing.assert_allclose(overlapping["score"], apart["score"], rtol=1e-9)
    assert any(note.startswith("30 training patients are also in") for note in result.notes)
    assert result.headline["n"].tolist() == [100, 30]
    with pytest.raises(ucb.InputError, match="validates nothing"):
        validate(train, train)


def test_the_same_ids_for_other_patients_cost_no_training_patient(train, test):
    _, _, expected = validate(train, test)
    test.obs_names = train.obs_names[:80]
    test.obs["patient"] = test.obs_names
    scores = pd.DataFrame({"mine": train.obs["age"]})
    _, metrics, found = validate(train, test, scores=scores)
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-9)
    assert metrics.query("method == 'mine'")["status"].item() == "not-run"


def test_tpm_from_default_lengths_is_not_taken_for_other_tpm(train, test):
    test.X = np.log2(test.layers["tpm"] + 1)
    set_info(test, replace(info(test), unit="tpm", scale="log2-tpm"))
    model = ucb.train(train, "cyt", repeats=0)
    set_info(train, replace(info(train), default_lengths=True))
    assert validate(train, test)[1]["transductive"].all()
    with pytest.raises(ucb.InputError, match="only 'simulated' took default gene lengths"):
        ucb.predict(train, model)


def test_a_signature_is_not_ranked_on_patients_that_it_was_derived_from(train, test):
    methods, about = {"mine": "tge8"}, {"mine": {"derived_from": "simulated"}}
    assert not validate(train, test, methods, about=about)[1]["derived_here"].any()
    renamed = train[:40].copy()
    renamed.obs_names = renamed.obs["patient"] = [f"other-{number}" for number in range(40)]
    set_info(renamed, replace(info(renamed), name="follow-up"))
    assert validate(train, renamed, methods, about=about)[1]["derived_here"].all()


def test_a_model_needs_half_of_its_genes_and_its_row_says_how_many_it_had(train, test):
    def rows(genes):
        metrics = validate(train, test[:, :genes].copy(), "ridge,random-genes,pdl1")[1]
        return metrics.query("metric == 'roc_auc'").set_index("method")

    few, most = rows(45), rows(60)
    assert few["status"].tolist() == ["not-run", "not-run", "ok"]
    assert "has only 45 of its 100 genes" in few.at["ridge", "note"]
    assert most.at["ridge", "note"] == "refitted on 60 of its 100 genes"
    shared = validate(train[:, :45].copy(), test[:, :45].copy())[1]
    assert set(shared["status"]) == {"ok"}


def test_tmb_without_a_unit_is_ranked_but_carries_no_model(train, test):
    declared = validate(train, test, "tmb")[1].set_index("metric").at["roc_auc", "estimate"]
    set_info(test, replace(info(test), field_units={}))
    for factor in (1, 38):
        test.obs["tmb"] *= factor
        metrics = validate(train, test, "tmb,tmb-clinical")[1]
        rows = metrics.query("metric == 'roc_auc'").set_index("method")
        assert rows.at["tmb", "estimate"] == declared
        assert rows.at["tmb-clinical", "status"] == "not-run"
        assert "mapping={'tmb_per_mb': 'COLUMN'}" in rows.at["tmb-clinical", "note"]


@pytest.mark.parametrize("part", ["subset", "holdout"])
def test_cohorts_of_one_name_stay_apart_in_parts_and_subgroups(part):
    first, second = (ucb.datasets.simulate(80, 60, seed=seed) for seed in (1, 2))
    set_info(second, replace(info(second), name=info(first).name))
    options = {part: "sex=M", "by": "sex", "repeats": 1, "folds": 2, "jobs": 1}
    result = ucb.compare(first, "tmb,pdl1", validate=second, **options)
    assert not result.headline.duplicated(["cohort", "method"]).any()
    assert len(result.quality) == result.cohort.n_obs + second.n_obs
