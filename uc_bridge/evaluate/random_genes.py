"""Refitting a method on random genes, in the folds of its real run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import layers, values
from uc_bridge.errors import InputError
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT, Fit, FitTask, declared, fit_and_score
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.runs import Run
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.features import usable_genes
from uc_bridge.r.installation import software
from uc_bridge.runtime.executor import derive_seed, run_tasks
from uc_bridge.stats.intervals import permutation_p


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
    label = "Random genes" if progress else None
    fits = run_tasks(
        _fit,
        {"cohort": cohort, **run.reference},
        tasks,
        jobs=jobs,
        progress=label,
        software=software,
    )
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
