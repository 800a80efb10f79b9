"""What must hold for every method in the registry, and a leaky method for which none of it does."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.base import clone

import uc_bridge as ucb
from tests.saved.cohorts import simulated, wide
from uc_bridge.cohort import OUTCOME_FIELDS, outcome
from uc_bridge.genes.signatures import gene_matrix, signatures
from uc_bridge.models.registry import listed, registry
from uc_bridge.models.supplied import SavedModel

PATIENTS = 120
SHUFFLES = 20
# Every step stays, with fewer candidates to search.
SHORTER = {
    "OMC": {"max_k": 5, "folds": 3},
    "LogitDA": {"top_p": [8, 15], "alphas": [0.01, 0.2], "penalties": [0.1, 1.0]},
    "AutoML": {"sizes": [2, 4], "learners": ["ridge", "svr-rbf"], "folds": 3},
    "ImmuneRisk": {"immune_genes": signatures()["roh-is"].genes, "lasso_folds": 3},
    "Gsp": {"permutations": 5, "n_thresholds": 5},
}


def small():
    return simulated(PATIENTS)


class Subject:
    """A method, with a cohort and an endpoint that it can run on."""

    def __init__(self, make, cohort, endpoint="response", transductive=False):
        self.make, self.cohort = make, cohort
        self.endpoint, self.transductive = endpoint, transductive
        self.folds = pd.Series(np.arange(PATIENTS) % 2, index=cohort.obs_names)
        self.test_fold = self.folds.index[self.folds == 0]

    def compare(self, cohort, **options):
        method = self.make(cohort)
        result = ucb.compare(cohort, [method], endpoint=self.endpoint, jobs=1, **options)
        assert result.headline["status"].tolist() == ["ok"], result.headline["note"].tolist()
        assert result.headline["transductive"].item() or not self.transductive
        return result

    def predict(self, cohort):
        predictions = self.compare(cohort, folds=self.folds).predictions
        return predictions.set_index("sample")[["score", "call"]]

    @cache  # noqa: B019
    def baseline(self):
        return self.predict(self.cohort)

    def moved(self, cohort, samples):
        """Whether any of these samples' scores or calls differ from the baseline's."""
        before, after = (p.reindex(samples) for p in (self.baseline(), self.predict(cohort)))
        same = np.allclose(before["score"], after["score"], rtol=1e-9, atol=1e-12, equal_nan=True)
        return not (same and before["call"].equals(after["call"]))


def shuffled(cohort, samples, seed):
    changed = cohort.copy()
    rows = np.arange(cohort.n_obs)
    chosen = cohort.obs_names.get_indexer(samples)
    rows[chosen] = np.random.default_rng(seed).permutation(chosen)
    for name in cohort.obs.columns.intersection(OUTCOME_FIELDS):
        changed.obs[name] = cohort.obs[name].array[rows]
    return changed


def finds_signal_in_shuffled_labels(subject):
    # Without counts limma stands in for DESeq2, which would take a minute for each method.
    source = subject.cohort.copy()
    del source.layers["counts"]
    cohorts = (shuffled(source, source.obs_names, n) for n in range(SHUFFLES))
    results = [subject.compare(cohort, repeats=1, folds=2) for cohort in cohorts]
    return abs(np.mean([result.headline["estimate"].item() for result in results]) - 0.5) > 0.05


def sees_test_outcomes(subject):
    return subject.moved(shuffled(subject.cohort, subject.test_fold, 0), subject.test_fold)


def sees_other_test_patients(subject):
    changed = subject.cohort.copy()
    row = changed.obs_names.get_loc(subject.test_fold[0])
    for matrix in (changed.X, changed.layers["counts"], changed.layers["tpm"]):
        matrix[row] = matrix[row, ::-1] * 2
    return not subject.transductive and subject.moved(changed, subject.test_fold[1:])


def depends_on_order(subject):
    rng, cohort = np.random.default_rng(0), subject.cohort
    reordered = cohort[rng.permutation(cohort.n_obs), rng.permutation(cohort.n_vars)].copy()
    return subject.moved(reordered, cohort.obs_names)


FAULTS = [
    finds_signal_in_shuffled_labels,
    sees_test_outcomes,
    sees_other_test_patients,
    depends_on_order,
]


@cache
def registered(name):
    spec = registry()[name]
    if isinstance(spec.estimator, SavedModel):
        return Subject(lambda _: spec, small())
    cohort = wide(PATIENTS) if spec.needs.lacking(small()) else small()
    if name.startswith("easier") and (reason := spec.needs.lacking(cohort)):
        pytest.skip(reason)
    options = SHORTER.get(type(spec.estimator).__name__, {})
    shorter = replace(spec, estimator=clone(spec.estimator).set_params(**options))
    transductive = spec.transductive or spec.learns == "reference"
    return Subject(lambda _: shorter, cohort, spec.endpoints[0], transductive)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", listed())
def test_a_registered_method_is_free_of(name, fault):
    assert not fault(registered(name))


class Leaky(ucb.models.Method):
    """Takes weights that were learned from everyone, and scales each batch by itself."""

    def __init__(self, weights):
        self.weights = weights

    def _fit(self, cohort, target):
        pass

    def score_samples(self, cohort):
        return zscore(gene_matrix(cohort, self.weights.index)) @ self.weights.to_numpy()


def leaky(cohort):
    first_in_the_file = cohort.to_df().iloc[:, :140]
    responder = pd.Series(outcome(cohort, "response").event, index=cohort.obs_names)
    return Leaky(first_in_the_file.corrwith(responder))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_leaky_method_is_caught(fault):
    assert fault(Subject(leaky, small()))
