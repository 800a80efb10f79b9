"""Small simulated cohorts on which every method can run."""

from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.base import clone

import uc_bridge as ucb
from tests.planted_subtypes import planted
from uc_bridge.cohort import info, set_info
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.registry import listed, registry

_QUICK = {
    "OMC": {"k": 4},
    "LogitDA": {"test": "limma", "top_p": [12], "alphas": [0.01], "penalties": [0.1]},
    "AutoML": {"sizes": [3], "learners": ["svr-rbf"]},
    "ImmuneRisk": {"immune_genes": signatures()["ayers-expis"].genes, "lasso_folds": 3},
    "Gsp": {"permutations": 5, "n_thresholds": 5, "approved_only": False},
}


@cache
def simulated(patients=60, genes=150, seed=0):
    return ucb.datasets.simulate(patients, genes, seed=seed, effect=2)


@cache
def wide(patients=60, seed=0):
    """With every gene and marker that any method asks for."""
    cohort = simulated(patients, 1400, seed).copy()
    wanted = {g for s in listed().values() for genes in s.needs.gene_lists.values() for g in genes}
    wanted |= {"PTPRC", *ucb.models.Primus().named_genes()}
    absent = sorted(wanted - set(cohort.var_names))
    cohort.var_names = [*cohort.var_names[: cohort.n_vars - len(absent)], *absent]
    cohort.obs["pdl1_cps"] = np.arange(patients) % 20.0
    cohort.obs["haemoglobin_g_dl"] = 8 + np.arange(patients) % 7.0
    return cohort


def quick(name):
    """The registry's entry with a short search, and cohorts to train it on and to score."""
    spec = registry()[name]
    options = _QUICK.get(type(spec.estimator).__name__, {})
    spec = replace(
        spec, name=f"quick-{name}", estimator=clone(spec.estimator).set_params(**options)
    )
    if name == "gsp":
        options = {"scale": "log2-tpm", "panel": False}
        return spec, planted(**options), planted(12, seed=1, **options)
    if name == "immune-risk":
        return spec, recorded(wide()), recorded(wide(12, 1))  # Without counts, limma stands in.
    if spec.needs.lacking(simulated()):
        return spec, wide(), wide(12, 1)
    return spec, simulated(), simulated(12, seed=1)


def recorded(cohort, x=None, *, layers=(), **record):
    """A copy with other values, fewer layers or another record."""
    changed = cohort.copy()
    changed.X = changed.X if x is None else np.asarray(x)
    changed.layers = {name: cohort.layers[name] for name in layers}
    set_info(changed, replace(info(cohort), **record))
    return changed


def z_scored(cohort):
    x = cohort.to_df()
    return recorded(cohort, (x - x.mean()) / x.std(), unit="zscore", scale="zscore")
