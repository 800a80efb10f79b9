"""Random genes in place of a method's own: refitted in its folds, or as fixed signatures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from uc_bridge.cohort import Floats, layers, values
from uc_bridge.errors import InputError
from uc_bridge.evaluate.fitting import (
    MAX_FEATURES_KEPT,
    Fit,
    FitTask,
    declared,
    fit_and_score,
    fit_once,
)
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.runs import Run
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import Signature
from uc_bridge.models.features import usable_genes
from uc_bridge.r.installation import software
from uc_bridge.runtime.executor import derive_seed, run_tasks
from uc_bridge.stats.intervals import permutation_p
from uc_bridge.stats.metrics import concordance_values

DRAWS = 999
_LEAST_CHOICE = 4
"""There must be this many times as many genes to draw from as are drawn."""


@dataclass(frozen=True)
class RandomGeneControl:
    """What `random_gene_control` returns."""

    method: str
    metric: str
    estimate: float
    """The method on its own genes."""
    random: pd.Series
    """The same metric in each draw."""
    n_genes: pd.Series
    """How many genes were drawn for each fit."""

    @property
    def p_value(self) -> float:
        """The share of the draws, and the real run, that did at least as well as the real run."""
        return permutation_p(self.random, self.estimate)[0]

    def __repr__(self) -> str:
        return (
            f"{self.method}: {self.metric} {self.estimate:.3f} on its own genes, and "
            f"{self.random.mean():.3f} ({self.random.min():.3f} to {self.random.max():.3f}) in "
            f"{len(self.random)} draws of about {self.n_genes.median():.0f} random genes; "
            f"p = {self.p_value:.3f}"
        )


@dataclass(frozen=True)
class _Task:
    fit: FitTask
    drawn: np.ndarray
    """The columns of the random genes."""
    replaced: np.ndarray | None
    """The columns of listed genes that take those values; None to keep the drawn genes alone."""


def control(
    run: Run, *, draws: int, n_genes: int | None, seed: int, jobs: int | None, progress: bool
) -> RandomGeneControl:
    """Refit `run`, a finished cross-validation, on each draw of random genes."""
    scheme, spec, cohort = run.scheme, run.spec, run.scheme.train
    listed = _listed_columns(run)
    if listed is not None and n_genes is not None:
        raise InputError(f"{spec.name} has a fixed list of genes. Leave n_genes out.")
    pools = [cohort.var_names.isin(usable_genes(cohort[split.train])) for split in scheme.splits]
    counts = [
        len(listed) if listed is not None else n_genes or _genes_used(run, fit) for fit in run.fits
    ]
    if any(count >= pool.sum() for count, pool in zip(counts, pools, strict=True)):
        remedy = (
            "Use a cohort with more genes." if listed is not None else "Give a smaller n_genes."
        )
        raise InputError(f"{spec.name} uses as many genes as there are to draw from. {remedy}")
    tasks = []
    for draw in range(draws):
        # All folds draw in one order. A new set in each fold would make the draws vary too little.
        rng = np.random.default_rng(derive_seed(seed, "random genes", draw))
        order = rng.permutation(cohort.n_vars)
        for split, pool, count in zip(scheme.splits, pools, counts, strict=True):
            own_seed = derive_seed(seed, "random genes", draw, split.repeat, split.fold)
            fit = FitTask(spec, "cohort", "cohort", split, scheme.endpoint, own_seed)
            fit = replace(fit, reference_keys=tuple(run.reference))
            tasks.append(_Task(fit, order[pool[order]][:count], listed))
    cohorts = {"cohort": cohort, **run.reference}
    if run.is_formula and not np.isnan(values(cohort)).any():
        fits = _fit_formula(cohorts, tasks)
    else:
        label = "Random genes" if progress else None
        fits = run_tasks(_fit, cohorts, tasks, jobs=jobs, progress=label, software=software)
    per_draw = len(scheme.splits)
    runs = [replace(run, fits=fits[at : at + per_draw]) for at in range(0, len(fits), per_draw)]
    keys = [(split.repeat + 1, split.fold + 1) for split in scheme.splits]
    return RandomGeneControl(
        spec.name,
        primary_metric(scheme.endpoint),
        _estimate(run),
        pd.Series(map(_estimate, runs), pd.RangeIndex(1, draws + 1, name="draw")),
        pd.Series(counts, pd.MultiIndex.from_tuples(keys, names=["repeat", "fold"])),
    )


def _listed_columns(run: Run) -> np.ndarray | None:
    spec, genes = run.spec, run.scheme.train.var_names
    if not spec.needs.gene_lists and (named := spec.estimator.named_genes()):
        return genes.get_indexer(list(match_genes(named, genes).values()))
    return genes.get_indexer(spec.needs.genes(genes)) if spec.needs.gene_lists else None


def _genes_used(run: Run, fit: Fit) -> int:
    if not any(each.importances is not None and len(each.importances) for each in run.fits):
        raise InputError(f"{run.spec.name} does not say which genes it uses. Give n_genes.")
    used = pd.Index([] if fit.importances is None else fit.importances.index)
    if len(used) >= MAX_FEATURES_KEPT:
        raise InputError(f"{run.spec.name} uses thousands of genes. Give a smaller n_genes.")
    # A method on all genes needs at least two, even where the real fit chose fewer.
    return max(int(used.isin(run.scheme.train.var_names).sum()), 2)


def _fit(cohorts: Mapping[str, AnnData], task: _Task) -> Fit:
    changed = {key: _with_drawn_genes(cohort, task) for key, cohort in cohorts.items()}
    return replace(fit_and_score(changed, task.fit), importances=None)


def _fit_formula(cohorts: Mapping[str, AnnData], tasks: Sequence[_Task]) -> list[Fit]:
    """The folds of a draw mostly have the same genes, and those share one score."""
    alike: dict[bytes, list[int]] = {}
    for at, task in enumerate(tasks):
        alike.setdefault(task.drawn.tobytes(), []).append(at)
    fits: dict[int, Fit] = {}
    for places in alike.values():
        changed = {key: _with_drawn_genes(each, tasks[places[0]]) for key, each in cohorts.items()}
        fits |= zip(places, fit_once(changed, [tasks[at].fit for at in places]), strict=True)
    return [fits[at] for at in range(len(tasks))]


def _with_drawn_genes(cohort: AnnData, task: _Task) -> AnnData:
    if task.replaced is None:
        return cohort[:, np.sort(task.drawn)].copy()
    read = declared(cohort, [task.fit.spec.needs], outcomes=False).columns
    sources = np.arange(cohort.n_vars)
    sources[task.replaced] = task.drawn
    sources = sources[read]
    return AnnData(
        values(cohort)[:, sources],
        cohort.obs,
        cohort.var.iloc[read],
        cohort.uns,
        layers={name: matrix[:, sources] for name, matrix in layers(cohort).items()},
        obsm=cohort.obsm,
    )


def _estimate(run: Run) -> float:
    if run.status != "ok":
        raise InputError(f"On random genes, {run.spec.name} cannot be fitted: {run.notes[0]}")
    primary = Scored.gather(run.scheme, run.spec, run.fits, run.scheme.endpoint).primary
    if primary is None:
        raise InputError(f"{run.spec.name} scores too few patients for any fold to judge it.")
    return primary.value


def linear_weights(signature: Signature) -> pd.Series:
    """By gene, its weight in the sum that is most like the score. Above 0 predicts response."""
    weights: dict[str, float] = {}
    for part in signature.lists:
        # Housekeeping genes only set the scale.
        if part.coefficient:
            own = part.weights or [1 / len(part.genes)] * len(part.genes)
            for gene, weight in zip(part.genes, own, strict=True):
                weights[gene] = weights.get(gene, 0) + part.coefficient * weight
    return pd.Series(weights) * (1 if signature.high_means == "response" else -1)


@dataclass(frozen=True)
class Standardised:
    """The z-scores of a cohort's usable genes, in single precision, since many are kept."""

    genes: pd.Index
    samples: pd.Index
    z: np.ndarray
    """Genes by samples. A missing value is 0."""

    @classmethod
    def of(cls, cohort: AnnData) -> Self:
        genes = pd.Index(usable_genes(cohort))
        x = values(cohort).astype(np.float32).T[cohort.var_names.get_indexer(genes)]
        if (missing := np.isnan(x)).any():
            x = np.where(missing, np.nanmean(x, axis=1, keepdims=True), x)
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt(np.einsum("ij,ij->i", x, x) / cohort.n_obs).clip(1e-9)[:, None]
        return cls(genes, cohort.obs_names, x)


class RandomSignatures:
    """Weighted sums of random genes' z-scores.

    Each draw is the same genes in every cohort. New genes in each would average out, and so make
    random signatures look more alike than they are.
    """

    def __init__(self, cohorts: Mapping[str, Standardised], seed: int) -> None:
        self.cohorts, self.seed = cohorts, seed
        measured = [each.genes for each in cohorts.values()] or [pd.Index([])]
        self.genes = reduce(pd.Index.intersection, measured).sort_values()
        self._drawn: dict[int, np.ndarray] = {}
        self._found: dict[tuple[object, ...], Floats] = {}

    def can_replace(self, weights: pd.Series) -> bool:
        return len(self.genes) >= _LEAST_CHOICE * len(weights)

    def concordances(self, weights: pd.Series, label: str, like: Scored) -> Floats:
        """Each draw's ROC-AUC or C-index in one cohort, on the patients and outcome of `like`."""
        if (key := (like.spec.name, label, like.endpoint, *like.samples)) not in self._found:
            cohort, count = self.cohorts[label], len(weights)
            rows = cohort.genes.get_indexer(self.genes)[self._draws(count)]
            sign = 1 if like.endpoint == "response" else -1
            entries = np.tile(sign * weights.to_numpy(np.float32), DRAWS)
            starts = np.arange(DRAWS + 1) * count
            draws = sparse.csr_array((entries, rows.ravel(), starts), (DRAWS, len(cohort.genes)))
            scores = (draws @ cohort.z).T[cohort.samples.get_indexer(like.samples)]
            self._found[key] = concordance_values(np.ascontiguousarray(scores), like.outcome)
        return self._found[key]

    def _draws(self, count: int) -> np.ndarray:
        if count not in self._drawn:
            rng = np.random.default_rng(derive_seed(self.seed, "random signatures", count))
            drawn = [rng.choice(len(self.genes), count, replace=False) for _ in range(DRAWS)]
            self._drawn[count] = np.array(drawn)
        return self._drawn[count]
