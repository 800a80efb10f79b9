from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import uc_bridge as ucb
from tests.saved.cohorts import quick, recorded, simulated, wide, z_scored
from uc_bridge.cohort import numeric
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models import Method, Needs, stored
from uc_bridge.models.base import Reads
from uc_bridge.models.logitda import published_model
from uc_bridge.models.risk import WEIGHTS
from uc_bridge.pp.scales import NeedsReference
from uc_bridge.pp.units import per_million

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRAINING, NEW = simulated(), simulated(30, seed=1)
STORED = Path(__file__).parents[1] / "saved/stored/v1"


def trained(method="ridge", cohort=TRAINING, **options):
    return ucb.train(cohort, method, repeats=0, **options)


def scores(cohort, model, **options):
    return ucb.predict(cohort, model, top=0, **options)["score"].to_numpy()


def as_tpm(cohort):
    x = np.log2(cohort.layers["tpm"] + 1)
    return recorded(cohort, x, layers=["tpm"], unit="tpm", scale="log2-tpm")


def as_array(cohort, shift=0):
    return recorded(cohort, cohort.X + shift, unit="log2", scale="log2")


def as_panel(cohort):
    x = np.log2(per_million(cohort.layers["counts"]) + 1)
    return recorded(cohort, x, layers=["counts"], scale="log2-panel-cpm", panel=True)


@pytest.fixture(scope="module")
def ridge():
    return trained()


def test_counts_with_lengths_are_converted_for_a_model_of_tpm():
    model = trained(cohort=as_tpm(TRAINING))
    np.testing.assert_array_equal(scores(NEW, model), model.method.score_samples(as_tpm(NEW)))


def test_a_signature_trained_without_tpm_does_not_switch_to_it():
    model = trained("tge8", recorded(TRAINING))
    np.testing.assert_array_equal(scores(NEW, model), scores(recorded(NEW), model))


def test_a_panels_million_is_made_up_of_the_same_genes():
    model = trained(cohort=as_panel(TRAINING[:, :100]))
    expected = model.method.score_samples(as_panel(NEW[:, :100]))
    for cohort in (NEW, as_panel(NEW), as_panel(NEW[:, :100])):
        np.testing.assert_allclose(scores(cohort, model), expected, rtol=1e-12)
    with pytest.raises(ucb.InputError, match="another panel"):
        scores(as_panel(NEW[:, :95]), model)


def test_a_panel_cut_down_after_import_is_not_taken_for_a_whole_one():
    model, cut = trained(cohort=as_panel(TRAINING[:, :140])), as_panel(NEW)[:, :140]
    expected = model.method.score_samples(as_panel(NEW[:, :140]))
    np.testing.assert_allclose(scores(cut, model), expected, rtol=1e-12)
    with pytest.raises(ucb.InputError, match="larger panel"):
        scores(recorded(cut), model)
    with pytest.raises(ucb.InputError, match="has since lost genes"):
        trained(cohort=as_panel(TRAINING)[:, :140].copy())
    kept_to = trained(cohort=as_panel(TRAINING), target=cut)
    np.testing.assert_allclose(scores(NEW, kept_to), kept_to.method.score_samples(cut))


def test_tpm_from_default_lengths_never_takes_the_scaling_of_other_tpm():
    training, true = wide(), wide(12, 1)
    new = recorded(true, layers=["counts"], default_lengths=True)
    new.layers["tpm"] = true.layers["tpm"] * np.random.default_rng(0).lognormal(0, 0.4, new.n_vars)
    frozen, of_z = trained("logitda49", training), trained("tge8", z_scored(training))
    with pytest.raises(NeedsReference, match="default gene lengths"):
        scores(new, frozen)
    expected = scores(true, "logitda49", reference=true)
    np.testing.assert_allclose(scores(new, frozen, reference=new), expected, atol=0.05)
    for model in (frozen, of_z, "logitda49"):
        with pytest.raises(ucb.InputError, match="default gene lengths"):
            scores(new, model, reference=as_tpm(training))
    # Where both have counts, lengths need play no part.
    expected = scores(recorded(true), "logitda49", reference=recorded(training))
    np.testing.assert_allclose(scores(new, "logitda49", reference=training), expected)


def test_a_reference_from_another_platform_is_refused(ridge):
    with pytest.raises(ucb.InputError, match="outside the reference"):
        scores(recorded(NEW, NEW.X + 3), ridge, reference=TRAINING)
    for start in range(0, 60, 10):
        assert ucb.predict(NEW, ridge, reference=TRAINING[start : start + 10], top=0)["call"].any()


def test_a_reference_leaves_undetected_genes_undetected_for_gsp():
    model = ucb.load_model(STORED / "gsp.ucb")
    inputs, reference = model.inputs, model.inputs.made_up(12)
    z = (reference.X - reference.X.mean(axis=0)) / reference.X.std(axis=0, ddof=1)
    reference.X = inputs.centre + z * inputs.spread
    new = inputs.made_up(4)
    new.X[:, ::6] = 0
    expected = ucb.predict(new, model)
    reference.X, new.X = reference.X + 1, np.where(new.X > 0, new.X + 1, 0)
    found = ucb.predict(new, model, reference=reference)
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-6)
    assert found["top_features"].equals(expected["top_features"])


def test_one_absent_gene_costs_primus_the_weight_of_its_feature():
    model = ucb.load_model(STORED / "primus.ucb")
    new, weights = model.inputs.made_up(3), model.method.importances()
    table = ucb.predict(new[:, new.var_names != "CD8A"], model)
    np.testing.assert_allclose(table["coverage"], 1 - weights["cd8"] / weights.sum())
    with pytest.raises(ucb.InputError, match=r"71\.4% of the weight"):
        scores(new[:, ~new.var_names.isin(["CD8A", "IGHG1"])], model)


@pytest.mark.parametrize("convert", [as_tpm, as_array, z_scored])
def test_another_unit_is_refused_without_a_reference(ridge, convert):
    with pytest.raises(ucb.InputError, match=r"reads log2-cpm.*reference="):
        scores(convert(NEW), ridge)


def test_a_reference_undoes_a_platforms_offset_and_gain(ridge):
    def measured(cohort):
        return as_array(recorded(cohort, cohort.X * 0.5), np.linspace(-3, 3, cohort.n_vars))

    found = scores(measured(NEW), ridge, reference=measured(TRAINING))
    np.testing.assert_allclose(found, scores(NEW, ridge), rtol=1e-9)
    with pytest.raises(ucb.InputError, match="measured and imported as these"):
        scores(measured(NEW), ridge, reference=TRAINING)


def test_a_formula_on_levels_is_not_moved_by_a_reference():
    with pytest.raises(ucb.InputError, match="needs expression levels"):
        scores(z_scored(NEW), trained("cyt"), reference=z_scored(NEW))


def test_ranks_move_between_units_that_keep_the_order_of_genes():
    model, new = trained("integrated-rna", recorded(wide())), wide(12, 1)
    np.testing.assert_allclose(scores(as_panel(new), model), scores(new, model), rtol=1e-9)
    with pytest.raises(ucb.InputError, match="no exact conversion"):
        scores(as_tpm(new), model)


def test_a_model_of_z_scores_is_scaled_only_by_a_reference():
    model = trained(cohort=z_scored(TRAINING))
    with pytest.raises(NeedsReference, match="trained on z-scores"):
        scores(NEW, model)
    table = ucb.predict(NEW, model, reference=NEW)
    np.testing.assert_allclose(table["score"], model.method.score_samples(z_scored(NEW)))
    assert set(table["scaled_by"]) == {"simulated-1"}
    assert scores(NEW[[7]], model, reference=NEW[::-1]) == table["score"][7]
    np.testing.assert_allclose(scores(z_scored(NEW)[:3], model), table["score"][:3])
    with pytest.raises(ucb.InputError, match="z-scored among its own 3 patients"):
        scores(z_scored(NEW[:3]), model)


def test_a_reference_counts_patients_not_samples(ridge):
    reference = NEW[:12].copy()
    reference.obs = pd.DataFrame({"patient": np.repeat(list("abcdef"), 2)}, reference.obs_names)
    with pytest.raises(ucb.InputError, match=r"takes 10 patients.* has 6"):
        scores(NEW, ridge, reference=reference)


def test_a_model_of_z_scores_scores_as_compare_validates():
    method, training, new = ucb.models.Ridge(50.0), z_scored(TRAINING), NEW[:, :100].copy()
    result = ucb.compare(training, [method], validate=new, repeats=1, folds=2, jobs=1)
    expected = result.predictions.query("protocol == 'external'")["score"]
    np.testing.assert_allclose(
        scores(new, trained(method, training, target=new), reference=new), expected
    )


def test_an_array_from_another_platform_is_refused_and_one_patient_gets_no_score():
    model, shifted = trained(cohort=as_array(TRAINING)), as_array(NEW, 3)
    assert ucb.predict(as_array(NEW), model)["call"].notna().all()
    with pytest.raises(ucb.InputError, match="another platform"):
        scores(shifted, model)
    alone = ucb.predict(shifted[:1], model)
    assert alone["far_from_training"].item()
    assert alone[["score", "call", "probability"]].isna().all(axis=None)


@pytest.mark.parametrize("method", ["ridge", "ifny"])
def test_a_shifted_cohort_in_the_same_unit_needs_a_reference(method):
    model, shifted = trained(method, recorded(TRAINING)), recorded(NEW, NEW.X + 3)
    with pytest.raises(NeedsReference, match="another platform"):
        scores(shifted, model)
    found = scores(shifted, model, reference=recorded(TRAINING, TRAINING.X + 3))
    np.testing.assert_allclose(found, scores(recorded(NEW), model))


def test_a_few_genes_that_look_usual_do_not_hide_another_platform():
    model, new = trained("ifny", recorded(TRAINING)), recorded(NEW[:2])
    new.X[0, ~new.var_names.isin(model.genes)] += 3
    assert np.isnan(scores(new, model)).tolist() == [True, False]


def test_absent_genes_take_the_training_mean_and_are_reported(ridge):
    filled = NEW.copy()
    filled.X[:, -15:] = TRAINING.X[:, -15:].mean(axis=0)
    with pytest.warns(UserWarning, match="has 135 of the model's 150 genes"):
        table = ucb.predict(NEW[:, :-15], ridge)
    np.testing.assert_allclose(table["score"], scores(filled, ridge))
    assert table["coverage"].between(0.8, 0.9).all()


def test_coverage_counts_weight_as_well_as_genes(ridge):
    heaviest = ridge.method.importances().abs().nlargest(28).index
    with pytest.raises(ucb.InputError, match=r"81.3% of the genes.*target="):
        scores(NEW[:, ~NEW.var_names.isin(heaviest)], ridge)


def test_a_target_limits_training_to_its_genes():
    model = trained(target=NEW[:, :40])
    assert model.genes == sorted(NEW.var_names[:40])
    assert (ucb.predict(NEW[:, :40], model)["coverage"] == 1).all()


def test_genes_are_found_under_a_newer_symbol():
    training, new = TRAINING.copy(), NEW.copy()
    training.var_names = ["C17orf53", *training.var_names[1:]]
    new.var_names = ["HROB", *new.var_names[1:]]
    np.testing.assert_allclose(scores(new, trained(cohort=training)), scores(NEW, trained()))


def test_one_samples_gaps_or_oddness_touch_only_its_own_row(ridge):
    changed = NEW.copy()
    changed.X[0, :100], changed.X[1] = np.nan, changed.X[1, ::-1] * 2
    table = ucb.predict(changed, ridge)
    assert table["score"].isna().tolist() == [True] * 2 + [False] * 28
    assert table["call"].isna().tolist() == [True] * 2 + [False] * 28
    assert np.flatnonzero(table["far_from_training"]).tolist() == [1]
    np.testing.assert_array_equal(table["score"][2:], scores(NEW, ridge)[2:])


@pytest.mark.parametrize("method", ["tmb", "tmb-clinical", "integrated"])
@pytest.mark.parametrize(("unit", "advice"), [("count", "exome_mb="), (None, "tmb_per_mb")])
def test_tmb_in_another_unit_or_none_is_refused_even_with_a_reference(method, unit, advice):
    new = recorded(NEW, layers=["tpm"], field_units={"tmb": unit} if unit else {})
    for reference in (None, new):
        with pytest.raises(ucb.InputError, match=advice):
            scores(new, trained(method), reference=reference)


def test_tmb_in_its_declared_unit_is_never_rescaled():
    low = NEW.copy()
    low.obs["tmb"] /= 8
    for reference in (None, low):
        found = scores(low, trained("tmb"), reference=reference)
        np.testing.assert_array_equal(found, low.obs["tmb"])


def test_a_model_needs_the_unit_of_its_own_tmb():
    with pytest.raises(ucb.InputError, match="tmb_per_mb"):
        trained("tmb", recorded(TRAINING, field_units={}))
    model = trained("tmb")
    older = replace(model, inputs=replace(model.inputs, field_units={}))
    with pytest.raises(ucb.InputError, match=r"declare\(tmb='per-mb'\)"):
        scores(NEW, older)
    np.testing.assert_array_equal(scores(NEW, older.declare(tmb="per-mb")), NEW.obs["tmb"])
    with pytest.raises(ucb.InputError, match="records tmb as 'per-mb'"):
        model.declare(tmb="count")


def test_a_method_never_takes_the_mean_for_a_negative_tmb():
    logged = NEW.copy()
    logged.obs["tmb"] = np.log2(logged.obs["tmb"] / 30)
    with pytest.raises(ucb.InputError, match="No burden is negative"):
        ucb.models.Integrated().fit(TRAINING).score_samples(logged)


def test_a_required_field_is_not_imputed():
    new = NEW.copy()
    del new.obs["tmb"]
    with pytest.raises(ucb.InputError, match="tmb_per_mb"):
        scores(new, trained("tmb-clinical"))


def test_training_patients_are_recognised_by_sample_or_patient(ridge):
    new = NEW[:3].copy()
    new.obs_names = ["sim0.0001", "second biopsy", "stranger"]
    new.obs["patient"] = ["a", "SIM0-0002", "b"]
    seen = ucb.predict(new, trained(keep_ids=True))["seen_in_training"]
    assert seen.tolist() == [True, True, False]
    with pytest.warns(UserWarning, match="keeps no IDs"):
        assert ucb.predict(TRAINING[:5], ridge)["seen_in_training"].isna().all()
    assert ucb.predict(TRAINING[::-1, ::-1], ridge)["seen_in_training"].sum() == 60


def test_training_patients_renamed_in_the_target_are_recognised():
    everyone = simulated(90, 400)
    target = everyone[55:].copy()
    target.obs_names = target.obs["patient"] = [f"other-{n:02d}" for n in range(35)]
    model = trained(cohort=everyone[:60].copy(), target=target, keep_ids=True)
    assert ucb.predict(target, model)["seen_in_training"].tolist() == [True] * 5 + [False] * 30


def test_the_top_features_are_a_linear_models_largest_terms(ridge):
    z = (NEW.to_df() - TRAINING.to_df().mean()) / TRAINING.to_df().std(ddof=0)
    terms = (z * ridge.method.importances()).iloc[4]
    expected = [f"{gene} {terms[gene]:+.3g}" for gene in terms.abs().nlargest(3).index]
    assert ucb.predict(NEW, ridge, top=3)["top_features"][4] == "; ".join(expected)


def test_performance_is_what_compare_finds(tmp_path):
    options = {"repeats": 1, "folds": 3, "jobs": 1}
    ucb.train(TRAINING, "random-genes", output=tmp_path / "model", **options)
    stored = ucb.load_model(tmp_path / "model").performance
    expected = ucb.compare(TRAINING, "random-genes", **options).metrics
    columns = ["metric", "estimate", "low", "high"]
    pd.testing.assert_frame_equal(stored[columns], expected[columns], check_dtype=False)


def test_logitda_freezes_its_targets_scaling(tmp_path):
    spec, target = quick("logitda")[0], as_array(NEW, 4)
    if reason := ucb.r.unavailable(*spec.needs.r_packages):
        pytest.skip(reason)
    path = trained(spec, target=target).save(tmp_path / "model")
    expected = spec.estimator.fit(TRAINING, target).score_samples(target)
    np.testing.assert_allclose(scores(target, path), expected)
    assert scores(target[[3]], path) == scores(target, path)[3]


def test_logitda49_by_name_is_the_published_formula():
    cohort, (weights, intercept) = wide(12, 1), published_model()
    x = np.log2(cohort.to_df("tpm")[list(weights)] + 1)
    expected = expit((x - x.mean()) / x.std() @ pd.Series(weights) + intercept)
    table = ucb.predict(cohort, "logitda49", reference=cohort)
    np.testing.assert_allclose(table["score"], expected)
    assert table["call"].tolist() == (expected > 0.5).tolist()
    assert scores(cohort[[5]], "logitda49", reference=cohort) == table["score"][5]
    with pytest.raises(NeedsReference):
        scores(cohort, "logitda49")


def test_risk8_by_name_calls_only_on_the_scale_of_its_cut_off():
    cohort = wide(12, 1)
    table, expected = ucb.predict(cohort, "risk8"), ucb.models.risk8_scores(cohort.copy())
    np.testing.assert_allclose(table["score"], expected["risk8"])
    assert table["call"].tolist() == (expected["risk8_group"] == "high").tolist()
    assert scores(cohort[[2]], "risk8") == table["score"][2]
    array = as_array(cohort)
    table = ucb.predict(array, "risk8")
    np.testing.assert_allclose(table["score"], array.to_df()[list(WEIGHTS)] @ pd.Series(WEIGHTS))
    assert table["call"].isna().all()
    assert ucb.predict(array, "risk8", reference=array)["call"].sum() == 6
    with pytest.raises(ucb.InputError, match="z-scores"):
        scores(z_scored(cohort), "risk8")


@pytest.mark.parametrize("model", ["risk8", "ridge", "tge8", "tmb-clinical", "integrated"])
def test_a_patient_with_a_gap_fares_the_same_alone_as_among_others(model):
    new = wide(12, 1).copy()
    for gene in ("KLRK1", "CXCL10"):
        at = new.var_names.get_loc(gene)
        new.X[0, at] = new.layers["tpm"][0, at] = np.nan
    new.obs.loc[new.obs_names[0], "tmb"] = np.nan
    if model == "risk8":
        assert np.isnan(scores(new, model)).tolist() == [True] + [False] * 11
        for lacking in (new[:1], new[:1, new.var_names != "KLRK1"]):
            assert "inputs are missing" in ucb.predict(lacking, model)["reason"].item()
    else:
        model = trained(model, wide())
        assert scores(new[:1], model) == scores(new, model)[0]


def test_risk8_leaves_out_a_gene_that_the_reference_lacks():
    array = as_array(wide(12, 1))
    array = array[:, array.var_names != "IL22"].copy()
    weights = pd.Series(WEIGHTS).drop("IL22")
    expected = array.to_df()[weights.index] @ weights
    np.testing.assert_allclose(scores(array, "risk8", reference=array), expected)
    np.testing.assert_allclose(scores(array[:1], "risk8", reference=array), expected[:1])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("method", "field", "value"),
    [("clinical", "age", 2), ("integrated", "ecog", 4), ("tmb", "tmb", 5_000)],
)
def test_a_clinical_value_far_outside_training_gets_no_score(method, field, value, version):
    model = STORED / f"{method}.ucb" if version == 1 else trained(method, wide())
    new = wide(12, 1).copy()
    new.obs[field] = np.r_[value, numeric(new, field)[1:]]
    with pytest.warns(UserWarning, match="1 of 12 .* far outside the training"):
        table = ucb.predict(new, model, top=0)
    assert table["far_fields"].tolist() == [field] + [""] * 11
    assert table["far_from_training"][0]
    assert table.loc[0, ["score", "call", "probability"]].isna().all()


@stored("whichever")
class Whichever(Method):
    def needs(self):
        return Needs(all_genes=True, optional_fields=("tmb",), optional_genes=True)

    def reads(self):
        return Reads(["CXCL9", "CD8A"], ["tmb"], {}, "within-cohort")

    def _fit(self, cohort, target):
        pass

    def score_samples(self, cohort):
        x = np.c_[gene_matrix(cohort, ["CXCL9", "CD8A"]), numeric(cohort, "tmb")]
        return pd.DataFrame(x).mean(axis=1).to_numpy()


def test_a_method_with_optional_inputs_scores_from_whichever_a_patient_has():
    model, patient = trained(Whichever(), recorded(TRAINING)), recorded(NEW[:1])
    tmb_alone = as_array(patient[:, ~patient.var_names.isin(model.genes)])
    assert scores(tmb_alone, model) == patient.obs["tmb"].item()
    gene_alone = patient[:, "CXCL9"].copy()
    del gene_alone.obs["tmb"]
    table = ucb.predict(gene_alone, model, top=0)
    assert table.loc[0, ["score", "coverage"]].tolist() == [gene_alone.X.item(), 0.5]
    with pytest.raises(NeedsReference):
        scores(as_array(gene_alone), model)
    assert np.isfinite(scores(as_array(gene_alone), model, reference=as_array(NEW))).all()
