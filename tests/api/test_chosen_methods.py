"""A name, an object, a dict entry and a saved model are one thing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.saved.cohorts import recorded, simulated, z_scored
from uc_bridge.cohort import info, set_info
from uc_bridge.evaluate.chosen_methods import choose
from uc_bridge.models.registry import listed, registry

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"repeats": 1, "folds": 3, "jobs": 1}
TRAINING, NEW = simulated(), simulated(50, seed=1)


def rows(cohort, methods, **options):
    return ucb.compare(cohort, methods, **QUICK | options).headline


def auc(cohort, scores):
    known = cohort.obs["responder"].notna().to_numpy()
    return roc_auc_score(cohort.obs["responder"][known].astype(int), scores[known])


@pytest.fixture(scope="module")
def model():
    return ucb.train(TRAINING, "ridge", repeats=0)


def test_a_dict_entry_may_be_a_name():
    found = rows(TRAINING, {"tmb": "tmb", "burden": "tmb"})
    assert found["method"].tolist() == ["tmb", "burden"]
    assert found["estimate"].tolist() == [rows(TRAINING, "tmb")["estimate"].item()] * 2


@pytest.mark.parametrize("name", listed())
def test_an_object_is_what_its_name_is(name):
    named = registry()[name]
    (given,) = choose([clone(named.estimator)], "response")
    for fact in ("learns", "transductive", "derived_from", "unsavable"):
        assert getattr(given, fact) == getattr(named, fact)
    assert given.needs.gene_lists == named.needs.gene_lists
    assert given.needs.fields == named.needs.fields


def test_an_object_is_not_ranked_where_it_was_derived():
    trial = recorded(TRAINING, name="trial", layers=["tpm"])
    trial.obs["public_cohort"] = "IMvigor210"
    assert rows(trial, [ucb.models.get("tge8").estimator])["derived_here"].item()
    assert ucb.models.get("gsp").was_made_with(trial)


def test_snyder_shares_the_trials_patients_by_its_ids_and_not_by_name(shared):
    ids = pd.read_csv(shared / "data/snyder2017/clinical.csv", dtype=str)["patient_id"]
    spec, cohort = ucb.models.get("tge8"), simulated(25).copy()
    named = recorded(TRAINING, name="snyder")
    assert not rows(named, "tge8")["derived_here"].item()
    mine = ucb.compare(
        named, {"mine": ["CXCL9"]}, about={"mine": {"derived_from": "snyder"}}, **QUICK
    )
    assert mine.headline["derived_here"].item()
    cohort.obs_names = ids.to_numpy()
    assert spec.was_made_with(cohort)
    assert not ucb.models.is_origin(cohort, "imvigor210")
    cohort.obs_names = [*ids[:4], *map(str, range(1, 22))]
    assert not spec.was_made_with(cohort)


def test_clinical_without_a_main_field_runs_under_another_name():
    fewer = TRAINING.copy()
    del fewer.obs["ecog"]
    found = rows(fewer, "clinical,tmb-clinical").set_index("method")
    assert found["status"].to_dict() == {
        "clinical": "not-run",
        "clinical-reduced": "ok",
        "tmb-clinical": "not-run",
        "tmb-clinical-reduced": "ok",
    }
    assert "absent or constant: pdl1_tc, ecog" in found.loc["clinical-reduced", "note"]
    with pytest.raises(ucb.InputError, match="Try clinical-reduced"):
        ucb.train(fewer, "clinical")
    added = ucb.added_value(fewer, "tmb-clinical,ifny", **QUICK)
    assert (
        added.table.set_index("method").at["tmb-clinical-reduced", "verdict"] == "in the baseline"
    )
    assert "ecog" not in added.comparison.baseline.columns


def test_a_model_is_judged_as_it_scores_and_not_on_its_own_patients(model, tmp_path):
    path = model.save(tmp_path / "mine.ucb")
    result = ucb.compare(TRAINING, f"tmb,{path}", validate=NEW, **QUICK)
    own, other = result.headline.query("method == 'mine'").to_dict("records")
    table = ucb.predict(NEW, model)
    assert (own["derived_here"], other["derived_here"]) == (True, False)
    assert other["estimate"] == pytest.approx(auc(NEW, table["score"]))
    calls = result.predictions.query("method == 'mine' and protocol == 'external'")
    expected = table.set_index("sample").loc[calls["sample"], "score"] > model.threshold
    assert calls["call"].astype(bool).tolist() == expected.tolist()
    assert rows(NEW, [model])["estimate"].item() == other["estimate"]
    assert rows(TRAINING[:45].copy(), {"mine": model})["derived_here"].item()
    on_men = ucb.train(TRAINING, "clinical", subset="sex=M", repeats=0)
    assert rows(TRAINING, [on_men])["derived_here"].item()


def test_a_model_on_another_scale_is_not_run_until_the_user_scales_it(model):
    assert not rows(NEW, [model])["transductive"].item()
    other = z_scored(NEW)
    found = rows(other, ["tmb", model]).iloc[1]
    assert found["status"] == "not-run"
    assert "`predict` and reference=" in found["note"]
    table = ucb.predict(other, model, reference=other)
    assert rows(other, [], scores=table)["estimate"].item() == pytest.approx(
        auc(NEW, table["score"])
    )
    found = rows(NEW[:, :20].copy(), ["tmb", model]).iloc[1]
    assert found["status"] == "not-run"
    assert "too little coverage" in found["note"]


def test_a_model_can_be_added_to_a_baseline_and_trained_again(model):
    for cohort, derived in ((NEW, False), (TRAINING, True)):
        found = ucb.added_value(cohort, {"mine": model}, **QUICK).table.iloc[0]
        assert (found["status"], found["derived_here"]) == ("ok", derived)
    again, by_name = (ucb.train(NEW, method, repeats=0) for method in (model, "ridge"))
    np.testing.assert_array_equal(again.method.weights_, by_name.method.weights_)


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_predicts_output_is_a_table_of_scores(endpoint, tmp_path):
    model = ucb.train(TRAINING, {"mine": "clinical"}, endpoint=endpoint, repeats=0)
    table = ucb.predict(NEW, model, output=tmp_path / "scores.tsv")
    expected = auc(NEW, table["score"] * (1 if endpoint == "response" else -1))
    for options in ({"scores": table}, {"scores": tmp_path / "scores.tsv"}, {}):
        (found,) = rows(NEW, [] if options else [model], **options).to_dict("records")
        assert (found["method"], found["derived_here"]) == ("mine", False)
        assert found["estimate"] == pytest.approx(expected)
    assert rows(TRAINING, [], scores=ucb.predict(TRAINING, model))["derived_here"].item()


def test_a_field_that_the_user_names_is_needed():
    fewer = TRAINING.copy()
    del fewer.obs["age"]
    assert "needs 'age'" in ucb.models.Clinical(["ecog", "age"]).needs().lacking(fewer)
    assert ucb.models.Clinical(["ecog", "age"], reduced=True).needs().lacking(fewer) is None


def test_no_reduced_variant_is_advised_that_cannot_run():
    with pytest.raises(ucb.InputError, match="choose another method"):
        ucb.train(TRAINING, "risk8")


def test_a_model_leaves_no_columns_in_the_result(model, tmp_path):
    result = ucb.compare(NEW, [model, "ucb-response"], output=tmp_path, **QUICK)
    written = ucb.io.load_cohort(tmp_path / "cohort.h5ad")
    for obs in (result.cohort.obs, written.obs, *result.patients.values()):
        # The fingerprint is how the model would know its own patients.
        assert set(obs) <= {*NEW.obs, ucb.cohort.FINGERPRINT}


def test_a_model_tells_apart_cohorts_with_one_name_and_the_same_ids(model):
    first, second = (simulated(60, seed=seed) for seed in (5, 6))
    second.obs_names = first.obs_names
    set_info(second, replace(info(second), name=info(first).name))
    result = ucb.compare(first, {"mine": model}, validate=second, baseline="tmb", **QUICK)
    rows = result.predictions.query("method == 'mine'").set_index("sample")
    for label, cohort in zip(result.patients, (first, second), strict=True):
        expected = ucb.predict(cohort, model, top=0).set_index("sample")["score"]
        scores = rows.loc[rows["cohort"] == label, "score"]
        assert len(scores) > 30
        np.testing.assert_allclose(scores, expected[scores.index])
    assert (result.added_value["status"] == "ok").all()


def test_a_models_burden_is_never_scaled_by_the_cohort():
    counted = recorded(NEW, name="other", field_units={"tmb": "count"})
    counted.obs["tmb"] *= 30
    found = rows(counted, {"marker": "tmb", "saved": ucb.train(TRAINING, "tmb", repeats=0)})
    assert found["status"].tolist() == ["ok", "not-run"]
    assert "exome_mb=" in found["note"].iloc[1]


@pytest.mark.parametrize("n_genes", [1, 3])
def test_genes_are_one_signature_wherever_a_method_is_taken(n_genes):
    genes = TRAINING.var_names[-n_genes:].tolist()
    expected = rows(TRAINING, {"mine": genes})["estimate"].item()
    for form in (genes, ",".join(genes)):
        assert rows(TRAINING, form)["estimate"].item() == expected
        model = ucb.train(TRAINING, form, repeats=0)
        assert model.method.named_genes() == sorted(genes)
    added = ucb.added_value(TRAINING, genes, baseline="tmb", **QUICK)
    assert added.table["method"].tolist() == [genes[0] if n_genes == 1 else "gene-list"]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (["CXCL9", "IFNG", "NOTAGENE7"], ["gene-list"]),
        (["tmb", "CXCL9", "IFNG"], ["tmb", "CXCL9", "IFNG"]),
        (["tmb", ["CXCL9", "IFNG"]], ["tmb", "gene-list"]),
        ({"mine": "CXCL9"}, ["mine"]),
        ({"mine": ["PDL1", "IFNG"]}, ["mine"]),
        ("TMB,pdl1", ["tmb", "pdl1"]),
    ],
)
def test_genes_are_told_from_methods(given, names):
    assert [spec.name for spec in choose(given, "response")] == names


@pytest.mark.parametrize("given", ["PDL1", ["tmb", "PDL1"], ["CXCL9", "IFNG", "TLS"]])
def test_a_name_of_both_a_method_and_a_gene_is_asked_about(given):
    with pytest.raises(ucb.InputError, match="both a method and a gene"):
        choose(given, "response")


@pytest.mark.parametrize("typed", ["rigde", "RIGDE"])
@pytest.mark.parametrize("others", [[], ["tmb"], ["CXCL9", "IFNG"]])
def test_a_mistyped_method_is_not_taken_for_a_gene(typed, others):
    with pytest.raises(ucb.InputError, match="Did you mean 'ridge'"):
        choose([*others, typed], "response")
