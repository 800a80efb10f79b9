import re

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import numeric
from uc_bridge.errors import InputError
from uc_bridge.evaluate.screening import refuse_outcome_copies
from uc_bridge.models import Needs

QUICK = {"repeats": 1, "jobs": 1, "progress": False}
NOISE = np.random.default_rng(0).normal(size=48)
COPIES = {
    "as it is": lambda c: numeric(c, "responder"),
    "reversed": lambda c: 2 - numeric(c, "responder"),
    "recist in alphabetical order": lambda c: np.array([0, 0, 2, 3, 1])[
        numeric(c, "recist").astype(int)
    ],
    "with noise": lambda c: numeric(c, "responder") + 0.03 * NOISE,
    "with one slip": lambda c: abs(numeric(c, "responder") - (np.arange(48) == 3)),
    "with gaps": lambda c: np.where(np.arange(48) % 5, numeric(c, "responder"), np.nan),
    "death": lambda c: 1 - numeric(c, "os_event"),
    "days": lambda c: (30.4 * numeric(c, "os_months")).round(),
    "reversed log time": lambda c: -np.log(numeric(c, "pfs_months")),
    "lived for six months": lambda c: 1.0 * (numeric(c, "os_months") > 6),
}


@pytest.fixture
def cohort():
    return ucb.datasets.simulate(48, 60)


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_gene_that_is_an_outcome_stops_it(cohort, copy):
    cohort.X[:, 7] = copy(cohort)
    with pytest.raises(InputError, match=f"the gene '{cohort.var_names[7]}' gives away"):
        refuse_outcome_copies(cohort, [Needs(all_genes=True)])
    refuse_outcome_copies(cohort, [Needs(fields=("tmb",))])


def test_codes_are_found_in_counts_after_scaling(cohort):
    cohort.layers["counts"][:, 7] = 1 + numeric(cohort, "responder")
    with pytest.raises(InputError, match="outcome 'responder'"):
        refuse_outcome_copies(cohort, [Needs(all_genes=True)])


def test_a_column_of_obsm_is_found(cohort):
    cohort.obsm["planted"]["group"] = np.where(cohort.obs["responder"], "a", "b")
    with pytest.raises(InputError, match=r"obsm\['planted'\], column 'group'"):
        refuse_outcome_copies(cohort, [Needs(obsm=("planted",))])


def test_each_function_stops(cohort):
    scores = pd.Series(-numeric(cohort, "responder"), cohort.obs_names, name="mine")
    for run in (ucb.compare, ucb.added_value):
        with pytest.raises(InputError, match="the score 'mine'"):
            run(cohort, "tge8", scores=scores, **QUICK)
    cohort.obs["liver_mets"] = numeric(cohort, "responder")
    with pytest.raises(InputError, match="the column 'liver_mets'"):
        ucb.train(cohort, "clinical", repeats=0)
    with pytest.raises(InputError, match=r"'simulated'.*'liver_mets'"):
        ucb.compare(ucb.datasets.simulate(48, 60, seed=1), "clinical", validate=cohort, **QUICK)


@pytest.mark.parametrize("n", [8, 12, 20, 30])
def test_good_markers_and_sparse_genes_in_a_tiny_cohort_pass(n):
    rng, cohort = np.random.default_rng(n), ucb.datasets.simulate(n, 4000)
    responder = numeric(cohort, "responder")
    cohort.layers["counts"][:, 100:] = rng.poisson(rng.uniform(0, 1, 3900), (n, 3900))
    cohort.X[:, :50] = 1.8 * responder[:, None] + rng.normal(size=(n, 50))
    cohort.X[:, 50] = np.argsort(np.lexsort((rng.random(n), responder)))  # A ROC-AUC of 1.
    refuse_outcome_copies(cohort, [Needs(all_genes=True)])
    marker = pd.Series(cohort.X[:, 50], cohort.obs_names, name="mine")
    summary = ucb.compare(cohort, "tmb", scores=marker, folds=2, **QUICK).summary()
    assert re.search(r"mine'?( and TMB)? is far above published", summary)


def test_no_marker_parts_a_large_cohort_fully():
    cohort = ucb.datasets.simulate(100, 10)
    shrinkage = numeric(cohort, "responder") + np.random.default_rng(0).random(100)
    with pytest.raises(InputError, match="the score 'change'"):
        refuse_outcome_copies(cohort, [], pd.DataFrame({"change": shrinkage}, cohort.obs_names))
