from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from anndata import AnnData
from scipy.stats import rankdata

import uc_bridge as ucb
from uc_bridge.cohort import Info, info, outcome, set_info
from uc_bridge.models.integrated import PROGRAMMES, Integrated, Programmes
from uc_bridge.stats.metrics import calibration

MEMBERS = [gene for genes in PROGRAMMES.values() for gene in genes]


@pytest.fixture(scope="module")
def model():
    return Integrated().fit(ucb.datasets.simulate(600, 800))


@cache
def many():
    return ucb.datasets.simulate(2000, 800, seed=2)


@pytest.fixture
def new():
    return ucb.datasets.simulate(100, 800, seed=1)


def test_ranks_in_a_worked_example():
    names = [f"SIM{number:03d}" for number in range(100)]
    # The marker is above 10 of the others in one sample and above 30 in the other.
    x = np.array([[*range(100), 9.5], [*np.arange(100) + 0.25, 29.5]], dtype=float)
    cohort = AnnData(x, var={"var_names": [*names, "CXCL9"]})
    set_info(cohort, Info("worked", "log2", "log2"))
    programmes = Programmes.learn(cohort, {"one": ["CXCL9"]})
    np.testing.assert_allclose(programmes.centre, 0.2, atol=1e-3)
    np.testing.assert_allclose(programmes.matrix(cohort), [[-0.1], [0.1]])
    # Without the 8 lowest and 30 highest genes, plain ranks would be 2/62 and 22/62.
    np.testing.assert_allclose(programmes.matrix(cohort[:, [*range(8, 70), 100]]), [[-0.1], [0.1]])


def test_it_finds_the_planted_signs_and_is_calibrated_on_new_patients(model):
    weights = model.importances()
    assert (weights[["interferon-gamma", "proliferation", "tmb"]] > 0).all()
    assert (weights[["fibroblast-tgf-beta", "ecog"]] < 0).all()
    new = many()
    found = calibration(model.score_samples(new), outcome(new, "response").event)
    assert found["calibration_slope"].value == pytest.approx(1, abs=0.25)
    assert found["calibration_intercept"].value == pytest.approx(0, abs=0.25)


def test_one_patient_scores_as_in_a_batch(model, new):
    new.layers["tpm"][1, ::7] = np.nan
    alone = [model.score_samples(new[[row]])[0] for row in range(4)]
    np.testing.assert_allclose(alone, model.score_samples(new)[:4], rtol=1e-12, equal_nan=False)


def test_an_increasing_transformation_of_each_sample_changes_nothing(model, new):
    before = model.score_samples(new)
    new.layers["tpm"] = rankdata(new.layers["tpm"], axis=1) ** np.linspace(0.5, 2, 100)[:, None]
    np.testing.assert_array_equal(model.score_samples(new), before)


def test_a_panel_of_abundant_genes_gives_nearly_the_same_probabilities(model, new):
    abundant = new.layers["tpm"].mean(axis=0) > np.median(new.layers["tpm"].mean(axis=0))
    keep = abundant | (np.arange(new.n_vars) % 5 == 0) | new.var_names.isin(MEMBERS)
    assert np.abs(model.score_samples(new[:, keep]) - model.score_samples(new)).mean() < 0.01


def test_absent_genes_do_not_shift_their_programme(model, new):
    genes = PROGRAMMES["proliferation"]
    highest = new[:, genes].to_df("tpm").mean().nlargest(5).index
    part, whole = (model.programmes_.matrix(c) for c in (new[:, ~new.var_names.isin(highest)], new))
    assert abs((part - whole)[:, 3].mean()) < 0.02


@pytest.mark.parametrize("kept", [["tmb"], ["CXCL9"], ["CXCL9", "ecog"], ["proliferation", "tmb"]])
def test_any_inputs_give_probabilities_that_are_calibrated_for_them(model, kept):
    new = many()
    genes = [gene for name in PROGRAMMES if name not in kept for gene in PROGRAMMES[name]]
    part = new[:, ~new.var_names.isin(genes)].copy()
    part.obs = part.obs.filter(kept)
    scores, responder = model.score_samples(part), outcome(new, "response").event
    known = ~np.isnan(scores + responder)
    assert known.mean() > 0.6
    assert scores[known].mean() == pytest.approx(responder[known].mean(), abs=0.035)
    why = ucb.shap_values(part[:20].copy(), model)
    assert set(why.features.dropna(axis=1, how="all")) == set(kept)
    assert not why.values[why.features.isna()].drop(columns="missing values").any(axis=None)
    np.testing.assert_allclose(why.base_value + why.values.sum(axis=1), why.output)


def test_a_patient_with_no_input_gets_no_score(model, new):
    new.obs = new.obs[[]]
    assert np.isnan(model.score_samples(new[:, ~new.var_names.isin(MEMBERS)])).all()


@pytest.mark.parametrize(
    ("genes", "uses"), [(["CXCL9"], "uses CXCL9, tmb"), (["CD8A", "GZMB"], "uses tmb, pdl1_ic")]
)
def test_compare_runs_it_on_a_cohort_that_lacks_programmes(new, genes, uses):
    result = ucb.compare(new[:, genes].copy(), "integrated", repeats=1, folds=2, jobs=1)
    assert uses in result.headline["note"].item()
    assert result.headline["n"].item() == outcome(new, "response").known.sum()


def test_a_small_panel_is_read_as_z_scores_whatever_each_genes_gain(new):
    panel = new[:, MEMBERS].copy()
    before = Integrated().fit(panel).score_samples(panel)
    panel.X = panel.X * np.linspace(0.5, 3, panel.n_vars) + 2
    np.testing.assert_allclose(Integrated().fit(panel).score_samples(panel), before, atol=1e-6)


def test_other_scales_are_named(model, new):
    del new.layers["tpm"]
    with pytest.warns(UserWarning, match="ranks TPM"):
        model.score_samples(new)
    set_info(new, replace(info(new), scale="zscore"))
    with pytest.raises(ucb.InputError, match="fitted on expression levels"):
        model.score_samples(new)


def test_on_z_scores_of_imvigor210_it_says_so_and_is_called_optimistic(new):
    new.X = (new.X - new.X.mean(axis=0)) / new.X.std(axis=0)
    new.layers.clear()
    set_info(new, replace(info(new), unit="zscore", scale="zscore"))
    new.obs["public_cohort"] = "imvigor210"
    result = ucb.compare(new, "integrated-rna", endpoint="os", repeats=1, jobs=1)
    assert "from z-scores" in result.headline["note"].item()
    assert result.headline["estimate"].item() > 0.55
    assert "the method was derived from these patients" in result.summary()


def test_on_another_platform_it_validates_on_each_cohorts_z_scores_and_says_so(new):
    def z_scored(cohort):
        x = cohort.to_df()
        scaled = AnnData(((x - x.mean()) / x.std()).fillna(0), obs=cohort.obs)
        set_info(scaled, Info("by hand", "zscore", "zscore"))
        return scaled

    training = ucb.datasets.simulate(100, 800, effect=2)
    new.layers.clear()
    new.X = new.X + np.random.default_rng(0).normal(0, 2, new.n_vars)
    set_info(new, replace(info(new), unit="log2", scale="log2"))
    options = {"repeats": 1, "folds": 2, "jobs": 1}
    found, expected = (
        ucb.compare(ours, "integrated-rna", validate=theirs, **options)
        for ours, theirs in ((training, new), (z_scored(training), z_scored(new)))
    )
    external = "protocol == 'external'"
    np.testing.assert_allclose(
        found.predictions.query(external)["score"], expected.predictions.query(external)["score"]
    )
    rows = found.headline.set_index("protocol")
    assert rows["transductive"].to_dict() == {"nested-cv": False, "external": True}
    assert "programmes from within-sample ranks" in rows["note"]["nested-cv"]
    assert "programmes from z-scores, not ranks" in rows["note"]["external"]
