"""The unit of work: one method fitted on its declared inputs, and kept for later runs."""

import random
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, concat
from numpy.typing import NDArray
from sklearn.base import clone

from uc_bridge import r
from uc_bridge.categories import DECLARED
from uc_bridge.cohort import (
    IDENTITY_FIELDS,
    MEMBER_COLUMN,
    OUTCOME_FIELDS,
    Floats,
    info,
    merged_by,
    outcome,
    set_info,
    values,
)
from uc_bridge.errors import OUT_OF_MEMORY, UcBridgeError, is_out_of_memory
from uc_bridge.models.base import Method, Needs, name_order
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.supplied import VALIDATION_LABEL
from uc_bridge.r.adapters import easier
from uc_bridge.r.installation import software
from uc_bridge.runtime import cache
from uc_bridge.runtime.executor import page_out, run_tasks
from uc_bridge.runtime.fingerprints import Opaque, fingerprint
from uc_bridge.runtime.settings import current
from uc_bridge.stats.metrics import youden_threshold

GENE_COLUMNS = ["length", "source_id"]
MAX_FEATURES_KEPT = 5000
_CACHE_KIND = "fits"


@dataclass(frozen=True)
class DeclaredInputs:
    """The parts of a cohort that some methods may see."""

    columns: NDArray[np.intp]
    """The genes' positions, in name order."""
    fields: list[str]
    layers: list[str]
    blocks: list[str]


def declared(cohort: AnnData, needs: Sequence[Needs], *, outcomes: bool) -> DeclaredInputs:
    """The inputs that these methods asked for.

    Other columns are never passed on, because a clinical table repeats its outcomes under many
    names.
    """
    if any(need.all_genes for need in needs):
        names = cohort.var_names
        columns = np.arange(len(names)) if names.is_monotonic_increasing else name_order(names)
    else:
        genes = sorted({gene for need in needs for gene in need.genes(cohort.var_names)})
        columns = cohort.var_names.get_indexer(genes)
    named = {name for need in needs for name in need.all_fields}
    fields = [*IDENTITY_FIELDS, *sorted(named - {*IDENTITY_FIELDS, *OUTCOME_FIELDS})]
    if merged_by(cohort) and MEMBER_COLUMN not in fields:
        fields.append(MEMBER_COLUMN)
    if outcomes:
        fields += OUTCOME_FIELDS
    layers = {layer for need in needs for layer in need.layers}
    if any(need.scale == "tpm" for need in needs):
        layers.add("tpm")
    blocks = {name for need in needs for name in need.obsm}
    return DeclaredInputs(
        columns,
        [name for name in fields if name in cohort.obs],
        sorted(layers & set(cohort.layers)),
        sorted(blocks & set(cohort.obsm)),
    )


def restrict(
    cohort: AnnData, rows: NDArray[np.intp], needs: Sequence[Needs], *, outcomes: bool
) -> AnnData:
    """A copy of those rows with the declared inputs only, genes in name order."""
    wanted = declared(cohort, needs, outcomes=outcomes)
    cells = np.ix_(rows, wanted.columns)
    part = AnnData(
        np.asarray(values(cohort)[cells]),
        obs=cohort.obs[wanted.fields].iloc[rows].copy(),
        var=cohort.var.filter(GENE_COLUMNS).iloc[wanted.columns].copy(),
        layers={name: values(cohort, name)[cells] for name in wanted.layers},
        obsm={name: _block_rows(cohort.obsm[name], rows) for name in wanted.blocks},
    )
    set_info(part, replace(info(cohort), log=()))
    for key in (DECLARED, VALIDATION_LABEL):
        if key in cohort.uns:
            part.uns[key] = cohort.uns[key]
    return part


def take_outcomes(cohort: AnnData, source: AnnData, rows: NDArray[np.intp]) -> None:
    """Give each sample all the outcomes of its row in `source`."""
    for name in cohort.obs.columns.intersection(OUTCOME_FIELDS):
        cohort.obs[name] = source.obs[name].array[rows]


def _block_rows(block: Any, rows: NDArray[np.intp]) -> Any:
    return block.tocsr()[rows] if hasattr(block, "tocsr") else block.take(rows, axis=0)


@dataclass(frozen=True)
class Split:
    """Rows of the training cohort and of the test cohort, which may be the same cohort."""

    train: NDArray[np.intp]
    test: NDArray[np.intp]
    repeat: int = 0
    fold: int = 0
    outcome_rows: NDArray[np.intp] | None = None
    """In a permutation, the row from which each row of the cohort takes its outcomes."""
    blind: bool = False
    """True when a fixed formula is fitted on the test patients, without their outcomes."""


@dataclass(frozen=True)
class FitTask:
    spec: MethodSpec
    train_key: str
    test_key: str
    split: Split
    endpoint: str
    seed: int
    reference_keys: tuple[str, ...] = ()
    """For a method that learns no outcomes, the cohorts whose samples together set its scale."""
    survival_only_key: str | None = None
    survival_only_rows: tuple[int, ...] = ()
    """Patients with survival but no response, who are scored after the test patients."""


@dataclass(frozen=True)
class Fit:
    scores: Floats = field(default_factory=lambda: np.empty(0))
    threshold: float = np.nan
    median: float = np.nan
    notes: tuple[str, ...] = ()
    importances: pd.Series | None = None
    error: str | None = None
    survival_only: tuple[float, ...] = ()
    """The scores of the task's `survival_only_rows`."""


def fit_and_score(cohorts: Mapping[str, AnnData], task: FitTask) -> Fit:
    """A pure function of its arguments. A method's failure is a result, so the others go on."""
    spec, split, source = task.spec, task.split, cohorts[task.train_key]
    train = restrict(source, split.train, [spec.needs], outcomes=not split.blind)
    test = restrict(cohorts[task.test_key], split.test, [spec.needs], outcomes=False)
    if split.outcome_rows is not None:
        take_outcomes(train, source, split.outcome_rows[split.train])
    in_r = r.using(seed=task.seed, timeout=current().r_timeout)
    with warnings.catch_warnings(record=True) as caught, _global_seed(task.seed), in_r:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            method = clone(spec.estimator)
            method.endpoint, method.seed = task.endpoint, task.seed
            if split.blind:
                method.fit_on_reference(train, None)
            elif task.reference_keys:
                method.fit_on_reference(_reference(cohorts, task), train)
            else:
                method.fit(train, target=test if spec.transductive else None)
            scores = np.asarray(method.score_samples(test), dtype=float).reshape(test.n_obs)
            importances = method.importances()
        except UcBridgeError as error:
            return Fit(error=str(error))
        except Exception as error:  # A user's estimator can raise anything.
            if is_out_of_memory(error):
                return Fit(error=OUT_OF_MEMORY)
            return Fit(error=f"{type(error).__name__}: {error}")
        notes = [*method.notes_, *(f"warning: {str(w.message).strip()[:200]}" for w in caught)]
        survival_only = _survival_only_scores(method, cohorts, task)
    if np.isinf(scores).any():
        return Fit(error="it gave infinite scores")
    heaviest = np.argsort(-importances.abs().to_numpy(), kind="stable")[:MAX_FEATURES_KEPT]
    return Fit(
        scores,
        method.threshold_,
        method.median_,
        tuple(dict.fromkeys(notes)),
        importances.iloc[heaviest] if split.outcome_rows is None else None,
        survival_only=survival_only,
    )


def fit_once(cohorts: Mapping[str, AnnData], tasks: Sequence[FitTask]) -> list[Fit]:
    """The fits of one run whose score is the same in every fold, so that only cut-offs differ."""
    first, cohort = tasks[0], cohorts[tasks[0].train_key]
    if len(tasks) == 1:
        return [fit_and_score(cohorts, first)]
    everyone = np.arange(cohort.n_obs)
    key = next((task.survival_only_key for task in tasks if task.survival_only_key), None)
    whole = fit_and_score(
        cohorts,
        replace(
            first,
            split=replace(first.split, train=everyone, test=everyone),
            survival_only_key=key,
            survival_only_rows=tuple(range(cohorts[key].n_obs)) if key else (),
        ),
    )
    if whole.error:
        return [whole] * len(tasks)
    event = outcome(cohort, first.endpoint).event
    event = event if first.split.outcome_rows is None else event[first.split.outcome_rows]
    fits = []
    for task in tasks:
        scores = whole.scores[task.split.train]
        threshold = median = median_of_known(scores)
        if task.endpoint == "response":
            threshold = youden_threshold(scores, event[task.split.train])
        fit = replace(whole, scores=whole.scores[task.split.test], threshold=threshold)
        survival_only = tuple(whole.survival_only[row] for row in task.survival_only_rows)
        fits.append(replace(fit, median=median, survival_only=survival_only))
    return fits


def median_of_known(scores: Floats) -> float:
    known = scores[~np.isnan(scores)]
    return float(np.median(known)) if len(known) else np.nan


def _survival_only_scores(
    method: Method, cohorts: Mapping[str, AnnData], task: FitTask
) -> tuple[float, ...]:
    scores = np.full(len(task.survival_only_rows), np.nan)
    if task.survival_only_key:
        rows = np.array(task.survival_only_rows)
        samples = restrict(cohorts[task.survival_only_key], rows, [task.spec.needs], outcomes=False)
        # No metric uses these scores, so an error here must not fail the fit.
        with suppress(Exception):
            scores[:] = np.ravel(method.score_samples(samples))
    return tuple(scores.tolist())


def _reference(cohorts: Mapping[str, AnnData], task: FitTask) -> AnnData:
    whole = (cohorts[key] for key in task.reference_keys)
    parts = [restrict(c, np.arange(c.n_obs), [task.spec.needs], outcomes=False) for c in whole]
    return concat(parts, merge="first", uns_merge="first")


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """An estimator with no seed of its own draws from NumPy's or Python's global generator."""
    state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
        random.setstate(python_state)


def fit_all(
    cohorts: Mapping[str, AnnData],
    tasks: Sequence[FitTask],
    *,
    jobs: int | None,
    progress: bool,
    brief: bool,
    first: int,
    meanwhile: Callable[[list[Fit]], None],
) -> list[Fit]:
    """Each task's fit, from the cache where it is there. Failures are tried again every time.

    The `first` tasks end before the rest begin, and `meanwhile` gets their fits during that wait.
    `brief` is as for `run_tasks`.
    """
    keys = _keys(cohorts, tasks, software()) if tasks and current().cache else [None] * len(tasks)
    stored = [key and cache.load(_CACHE_KIND, key) for key in keys]
    fits = {at: _from_plain(entry) for at, entry in enumerate(stored) if entry}
    if progress and 0 < len(fits) < len(tasks):
        print(f"{len(fits)} of {len(tasks)} fits come from the cache.", file=sys.stderr)

    def waiting() -> None:
        if len(fits) < len(tasks) and all(at in fits for at in range(first)):
            meanwhile([fits[at] for at in range(first)])

    def keep(todo: list[int], position: int, fit: Fit) -> None:
        fits[todo[position]] = fit
        if (key := keys[todo[position]]) and not fit.error:
            cache.save(_CACHE_KIND, key, _to_plain(fit))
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
                brief=brief,
                progress=label if progress else None,
                finished=partial(keep, todo),
                copied=lambda: page_out(*cohorts.values()),
                software=software,
            )
    return [fits[at] for at in range(len(tasks))]


def _keys(
    cohorts: Mapping[str, AnnData], tasks: Sequence[FitTask], versions: dict[str, str]
) -> list[str | None]:
    """Each task's cache key. A user's own class has none, since its code may change unseen."""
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
            cohort.uns.get(VALIDATION_LABEL),
            [(layer, matrix(cohort, layer)) for layer in (None, *wanted.layers)],
            wanted.columns,
            cohort.var.filter(GENE_COLUMNS).iloc[wanted.columns],
            cohort.obs[wanted.fields],
            {name: cohort.obsm[name] for name in wanted.blocks},
        )

    def key(task: FitTask) -> str | None:
        spec, names = task.spec, (task.train_key, task.test_key, *task.reference_keys)
        if task.survival_only_key:
            names += (task.survival_only_key,)
        if (id(spec), *names) not in methods:
            data = [inputs(cohorts[name], spec) for name in dict.fromkeys(names)]
            downloads = easier.digests() if "easierData" in spec.needs.r_packages else ()
            try:
                method = fingerprint(versions, downloads, spec.estimator, spec.transductive, data)
            except Opaque:
                method = None
            methods[(id(spec), *names)] = method
        method = methods[(id(spec), *names)]
        return method and fingerprint(
            method, task.split, task.survival_only_rows, task.endpoint, task.seed
        )

    return [key(task) for task in tasks]


def _to_plain(fit: Fit) -> dict[str, Any]:
    weights = fit.importances
    return {
        "scores": fit.scores.tolist(),
        "followed": list(fit.survival_only),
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
    return replace(fit, survival_only=tuple(entry["followed"]))
