"""`compare`, `merge` and `predict` give one answer to whether two cohorts are on one scale."""

import numpy as np
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import recorded, simulated, z_scored
from uc_bridge.cohort import info
from uc_bridge.models.registry import registry
from uc_bridge.pp.scales import NeedsReference
from uc_bridge.pp.units import per_million

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GENES = 40
TRAINING, NEW = (
    recorded(c[:, :GENES], layers=["counts", "tpm"]) for c in (simulated(40), simulated(24, seed=1))
)


def shift(cohort):
    return np.resize([2.0, 4.0], cohort.n_vars)


def tpm(cohort, offset=0, **record):
    changed = recorded(
        cohort, np.log2(cohort.layers["tpm"] + 1) + offset, scale="log2-tpm", **record
    )
    changed.layers["tpm"] = np.exp2(changed.X) - 1
    return changed


def panel(cohort):
    x = np.log2(per_million(cohort.layers["counts"]) + 1)
    return recorded(cohort, x, layers=["counts"], scale="log2-panel-cpm", panel=True)


# How each is made, and the kinds of new cohort that are on its scale, besides its own.
KINDS = {
    "counts": (lambda c: c.copy(), {"default counts", "tpm"}),
    "default counts": (
        lambda c: recorded(c, layers=["counts", "tpm"], default_lengths=True),
        {"counts"},
    ),
    "tpm": (tpm, {"counts"}),
    "shifted tpm": (lambda c: tpm(c, shift(c)), set()),
    "fpkm": (lambda c: recorded(tpm(c), scale="log2-fpkm"), set()),
    "panel": (panel, {"counts", "default counts"}),
    "array": (lambda c: recorded(c, scale="log2"), set()),
    "shifted array": (lambda c: recorded(c, c.X + shift(c), scale="log2"), set()),
    "z-scores": (z_scored, set()),
}


def validated(training, new, method):
    result = ucb.compare(training, [method], validate=new, repeats=1, folds=2, jobs=1)
    external = "protocol == 'external'"
    return result.metrics.query(external), result.predictions.query(external)


def predicted(new, model):
    """The scores, and whether they took other patients to scale."""
    try:
        return ucb.predict(new, model, top=0)["score"], False
    except NeedsReference:
        return ucb.predict(new, model, reference=new, top=0)["score"], True


@pytest.mark.parametrize("second", KINDS)
@pytest.mark.parametrize("first", KINDS)
def test_every_pair_of_scales(first, second):
    training, new = KINDS[first][0](TRAINING), KINDS[second][0](NEW)
    apart, method = second not in {first, *KINDS[first][1]}, ucb.models.Ridge(50.0)
    metrics, predictions = validated(training, new, method)
    scores, scaled = predicted(new, ucb.train(training, method, target=new, repeats=0))
    merged = " ".join(info(ucb.merge([training, new])).log)
    assert set(metrics["transductive"]) == {scaled} == {"not on one scale" in merged} == {apart}
    np.testing.assert_allclose(scores, predictions["score"], rtol=1e-6)


@pytest.mark.parametrize("factor", [1, 2])
def test_burdens_in_one_unit_are_taken_as_they_are(factor):
    new = NEW.copy()
    new.obs["tmb"] *= factor
    metrics, predictions = validated(TRAINING, new, "tmb")
    scores, _ = predicted(new, ucb.train(TRAINING, "tmb", repeats=0))
    assert not metrics["transductive"].any()
    np.testing.assert_allclose(scores.dropna(), predictions["score"])
    np.testing.assert_allclose(scores, ucb.merge([TRAINING, new]).obs["tmb"][TRAINING.n_obs :])


@pytest.mark.parametrize("first", ["z-scores", "array", "shifted tpm", "default counts"])
def test_a_formula_is_scored_on_each_cohorts_own_values(first):
    genes = registry()["ifny"].needs.gene_lists["ifny"]
    training, new = KINDS[first][0](simulated(40)[:, :150]), tpm(simulated(24, seed=1))
    metrics, predictions = validated(training, new, "ifny")
    assert set(metrics["method"]) == {"ifny"}
    np.testing.assert_allclose(predictions["score"], new.to_df()[list(genes)].mean(axis=1))
    assert predictions["call"].mean() == 0.5
    marked = metrics.set_index("metric")["transductive"]
    assert marked[["roc_auc", "sensitivity"]].tolist() == [False, True]
