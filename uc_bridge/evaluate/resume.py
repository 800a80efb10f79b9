"""Fits that outlast the run: each is stored as it finishes, under all that decides it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info, values
from uc_bridge.evaluate.fitting import Fit, FitTask, fit_and_score
from uc_bridge.evaluate.inputs import GENE_COLUMNS, declared
from uc_bridge.models.spec import MethodSpec
from uc_bridge.r.adapters.easier import resources
from uc_bridge.r.packages import software
from uc_bridge.runtime import store
from uc_bridge.runtime.executor import run_tasks
from uc_bridge.runtime.fingerprints import Opaque, fingerprint
from uc_bridge.runtime.paging import page_out
from uc_bridge.runtime.settings import current

_KIND = "fits"


def fit_all(
    cohorts: Mapping[str, AnnData],
    tasks: Sequence[FitTask],
    *,
    jobs: int | None,
    progress: bool,
    first: int,
    meanwhile: Callable[[list[Fit]], None],
) -> list[Fit]:
    """Each task's fit, from the cache where it is there. Failures are tried again every time.

    The `first` tasks end before the rest begin, and `meanwhile` gets their fits during that wait.
    """
    keys = _keys(cohorts, tasks, software()) if current().cache else [None] * len(tasks)
    stored = [key and store.load(_KIND, key) for key in keys]
    fits = {at: _from_plain(entry) for at, entry in enumerate(stored) if entry}
    if progress and 0 < len(fits) < len(tasks):
        print(f"{len(fits)} of {len(tasks)} fits come from the cache.", file=sys.stderr)

    def waiting() -> None:
        if len(fits) < len(tasks) and all(at in fits for at in range(first)):
            meanwhile([fits[at] for at in range(first)])

    def keep(todo: list[int], position: int, fit: Fit) -> None:
        fits[todo[position]] = fit
        if (key := keys[todo[position]]) and not fit.error:
            store.save(_KIND, key, _to_plain(fit))
        waiting()

    waiting()
    rest = "Fitting the rest" if first else "Fitting"
    for label, stage in (("Fitting", range(first)), (rest, range(first, len(tasks)))):
        if todo := [at for at in stage if at not in fits]:
            run_tasks(
                fit_and_score,
                cohorts,
                [tasks[at] for at in todo],
                jobs=jobs,
                progress=label if progress else None,
                finished=partial(keep, todo),
                copied=lambda: page_out(*cohorts.values()),
                software=software,
            )
    return [fits[at] for at in range(len(tasks))]


def _keys(
    cohorts: Mapping[str, AnnData], tasks: Sequence[FitTask], versions: dict[str, str]
) -> list[str | None]:
    """None for a method whose code the versions do not settle, such as a user's own class."""
    matrices: dict[tuple[int, str | None], str] = {}
    methods: dict[tuple[int | str, ...], str | None] = {}

    def matrix(cohort: AnnData, layer: str | None) -> str:
        if (id(cohort), layer) not in matrices:
            matrices[id(cohort), layer] = fingerprint(values(cohort, layer))
        return matrices[id(cohort), layer]

    def inputs(cohort: AnnData, spec: MethodSpec) -> tuple[Any, ...]:
        # Only what the method declares, so that adding another method changes nothing.
        wanted = declared(cohort, [spec.needs], outcomes=True)
        return (
            replace(info(cohort), log=(), sources={}),
            [(layer, matrix(cohort, layer)) for layer in (None, *wanted.layers)],
            wanted.columns,
            cohort.var.filter(GENE_COLUMNS).iloc[wanted.columns],
            cohort.obs[wanted.fields],
            {name: cohort.obsm[name] for name in wanted.blocks},
        )

    def key(task: FitTask) -> str | None:
        spec, names = task.spec, (task.train_key, task.test_key, *task.reference_keys)
        names += (task.followed_key,) if task.followed_key else ()
        if (id(spec), *names) not in methods:
            data = [inputs(cohorts[name], spec) for name in dict.fromkeys(names)]
            downloads = resources.digests() if "easierData" in spec.needs.r_packages else ()
            try:
                method = fingerprint(versions, downloads, spec.estimator, spec.transductive, data)
            except Opaque:
                method = None
            methods[(id(spec), *names)] = method
        method = methods[(id(spec), *names)]
        return method and fingerprint(
            method, task.split, task.followed_rows, task.endpoint, task.seed
        )

    return [key(task) for task in tasks]


def _to_plain(fit: Fit) -> dict[str, Any]:
    weights = fit.importances
    return {
        "scores": fit.scores.tolist(),
        "followed": list(fit.followed),
        "threshold": float(fit.threshold),
        "median": float(fit.median),
        "notes": tuple(map(str, fit.notes)),
        "features": None if weights is None else list(map(str, weights.index)),
        "weights": None if weights is None else weights.to_numpy(dtype=float).tolist(),
    }


def _from_plain(entry: dict[str, Any]) -> Fit:
    features, weights = entry["features"], entry["weights"]
    importances = None if features is None else pd.Series(weights, features, dtype=float)
    scores = np.array(entry["scores"], dtype=float)
    fit = Fit(scores, entry["threshold"], entry["median"], entry["notes"], importances)
    return replace(fit, followed=tuple(entry["followed"]))
