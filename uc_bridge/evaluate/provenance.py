"""The record of a run: what tells its inputs, methods and software from another run's."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator

from uc_bridge import r
from uc_bridge.cohort import (
    info,
    layers,
    values,
)
from uc_bridge.evaluate.runs import Run
from uc_bridge.models.registry import MethodSpec, registry
from uc_bridge.runtime.fingerprints import python_software


def describe_cohort(role: str, cohort: AnnData) -> dict[str, Any]:
    record = info(cohort)
    digest = hashlib.sha256(np.ascontiguousarray(values(cohort)).data)
    digest.update("\t".join(cohort.var_names).encode() + cohort.obs.to_csv().encode())
    for name in sorted(layers(cohort)):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(values(cohort, name)).data)
    return {
        "role": role,
        "name": record.name,
        "sha256": digest.hexdigest(),
        "samples": cohort.n_obs,
        "genes": cohort.n_vars,
        "unit": record.unit,
        "sources": dict(record.sources),
    }


def describe_table(role: str, table: pd.DataFrame) -> dict[str, Any]:
    digest = hashlib.sha256(table.to_csv().encode()).hexdigest()
    return {"role": role, "name": ", ".join(map(str, table.columns)), "sha256": digest}


def describe_gene_sets(sets: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    members = ["\t".join([name, *sorted(genes)]) for name, genes in sets.items()]
    return {"role": "gene sets", "name": f"{len(sets)} sets", "sha256": _digest(members)}


def describe_methods(specs: Sequence[MethodSpec]) -> dict[str, Any]:
    return {spec.name: {"summary": spec.summary, **_definition(spec)} for spec in specs}


def _definition(spec: MethodSpec) -> dict[str, str]:
    """What tells a method from another with the same name and summary."""
    found = {}
    if lists := spec.needs.gene_lists:
        found["genes"] = _digest(gene for genes in lists.values() for gene in genes)
    if spec is not registry().get(spec.name):
        parameters = BaseEstimator.__repr__(spec.estimator, N_CHAR_MAX=sys.maxsize)
        found["estimator"] = _digest([re.sub(r" at 0x[0-9a-f]+", "", parameters)])
    return found


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\t".join(sorted(texts)).encode()).hexdigest()


def method_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Each method's summary and reference."""
    rows = dict.fromkeys((run.spec.name, run.spec.summary, run.spec.reference) for run in runs)
    return pd.DataFrame(list(rows), columns=["method", "summary", "reference"])


def r_packages_called(runs: Sequence[Run]) -> list[str]:
    return sorted({package for run in runs if run.fits for package in run.spec.needs.r_packages})


def versions(r_packages: Sequence[str]) -> dict[str, str]:
    return python_software() | r.versions(*r_packages)
