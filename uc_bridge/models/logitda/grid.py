"""The search over p, alpha and lambda, by cross-validated ROC-AUC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, fold_groups, info, outcome
from uc_bridge.errors import InputError
from uc_bridge.models.logitda.ridge_paths import EXACT, ridge_paths
from uc_bridge.runtime.executor import derive_seed, run_tasks
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds

Mask: TypeAlias = NDArray[np.bool_]
Folds: TypeAlias = NDArray[np.int_]
"""A row of fold numbers per repeat."""

TOP_P = (*range(15, 201, 5), *range(210, 501, 10))
ALPHAS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
PENALTIES: tuple[float, ...] = (
    10,
    5,
    2.5,
    1.5,
    1,
    0.6,
    0.4,
    0.25,
    0.15,
    0.1,
    0.06,
    0.04,
    0.02,
    0.01,
)

_MIN_PATIENTS = 3  # in each class, so that every inner fold trains on two
_ROUGH = 5e-4
_ROUGH_AUC_ERROR = 0.003
_SAME = 1e-12


def repeated_folds(cohort: AnnData, repeats: int, seed: int) -> Folds:
    """Five stratified folds by patient, or as many as can each hold both classes."""
    y, groups = outcome(cohort, "response").event, fold_groups(cohort)
    responders = len(set(groups[y == 1]))
    others = len(set(groups)) - responders
    if min(responders, others) < _MIN_PATIENTS:
        raise InputError(
            f"The training patients of '{info(cohort).name}' are {responders} responders and "
            f"{others} non-responders, and tuning needs {_MIN_PATIENTS} of each. Use more patients."
        )
    if repeats < 1:
        raise InputError(f"`repeats` is {repeats}. Give 1 or more.")
    count = min(INNER_FOLDS, responders, others)
    return np.array([assign_folds(y, groups, count, derive_seed(seed, r)) for r in range(repeats)])


def roc_areas(scores: Floats, y: Floats) -> Floats:
    """The ROC-AUC of each row of `scores`."""
    gaps = scores[:, y == 1, None] - scores[:, None, y == 0]
    lead = np.count_nonzero(gaps > _SAME, (1, 2)) - np.count_nonzero(gaps < -_SAME, (1, 2))
    return 0.5 + lead / (2 * gaps[0].size)


@dataclass(frozen=True)
class Search:
    """Each axis is in order of preference, which settles ties."""

    top_p: list[int]
    alphas: list[float]
    penalties: list[float]
    auc: Floats
    """By p, alpha and lambda; NaN where the filter leaves no gene."""

    @property
    def best(self) -> tuple[int, float, float] | None:
        """p, alpha and lambda; None if the filter leaves no gene anywhere."""
        if np.isnan(self.auc).all():
            return None
        p, alpha, penalty = np.argwhere(self.auc >= np.nanmax(self.auc) - _SAME)[0]
        return self.top_p[p], self.alphas[alpha], self.penalties[penalty]

    def table(self) -> pd.DataFrame:
        axes = {"p": self.top_p, "alpha": self.alphas, "penalty": self.penalties}
        cells = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        return pd.DataFrame({"auc": self.auc.ravel()}, index=cells).reset_index()


def passes(ks_p: Floats, alpha: float) -> Mask:
    """The genes that the domain-adaptation filter keeps. An alpha of 0 keeps all."""
    return (ks_p > alpha) | (alpha == 0)


def search_grid(
    x: Floats,
    y: Floats,
    ks_p: Floats,
    folds: Folds,
    *,
    top_p: Sequence[int] = TOP_P,
    alphas: Sequence[float] = ALPHAS,
    penalties: Sequence[float] = PENALTIES,
    jobs: int | None = 1,
) -> Search:
    """Cross-validate a ridge model on those of the first p columns of `x` that pass at alpha.

    Every cell is fitted in single precision, and those near the best are then solved exactly.
    """
    if np.ndim(penalties) != 1 or not (len(penalties) and all(0 < n < np.inf for n in penalties)):
        raise InputError(f"`penalties` is {penalties}. Give a list of numbers above 0.")
    top_p = sorted({min(int(p), x.shape[1]) for p in top_p})
    alphas, penalties = sorted(set(map(float, alphas))), sorted(set(map(float, penalties)))[::-1]
    kept = np.array([passes(ks_p, alpha) for alpha in alphas])
    sizes = np.array([kept[:, :p].sum(axis=1) for p in top_p])
    # The sets are nested both ways, so one is new only where it differs in size from both
    # neighbours. The first cell with a set stands for all that have it.
    new = (np.diff(sizes, axis=0, prepend=0) > 0) & (np.diff(sizes, axis=1, prepend=-1) != 0)
    auc = np.full((*sizes.shape, len(penalties)), np.nan)

    def fill(cells: Mask, tolerance: float) -> None:
        problem = _Problem(x, y, kept, sizes, np.array(penalties), cells, tolerance)
        auc[cells] = np.mean(run_tasks(_repeat_areas, problem, list(folds), jobs=jobs), axis=0)

    if new.any():
        fill(np.broadcast_to(new[..., None], auc.shape), _ROUGH)
        one_pair = (folds.max() + 1) / (y.sum() * (1 - y).sum() * len(folds))
        fill(auc >= np.nanmax(auc) - max(_ROUGH_AUC_ERROR, 2 * one_pair), EXACT)
    for p, alpha in np.argwhere(~new & (sizes > 0)):
        same_as_smaller_p = p > 0 and sizes[p - 1, alpha] == sizes[p, alpha]
        auc[p, alpha] = auc[p - 1, alpha] if same_as_smaller_p else auc[p, alpha - 1]
    return Search(top_p, alphas, penalties, auc)


@dataclass(frozen=True)
class _Problem:
    x: Floats
    y: Floats
    kept: Mask
    sizes: NDArray[np.int_]
    penalties: Floats
    cells: Mask
    tolerance: float


def _repeat_areas(problem: _Problem, folds: NDArray[np.int_]) -> Floats:
    """The mean AUC over one repeat's folds, for each of the problem's cells."""
    y, total = problem.y, np.zeros(problem.cells.shape)
    tests = [folds == fold for fold in np.unique(folds)]
    for alpha, kept in enumerate(problem.kept):
        rows, steps = (np.flatnonzero(problem.cells[:, alpha].any(axis=a)) for a in (1, 0))
        if not rows.size:
            continue
        sizes, penalties = problem.sizes[rows, alpha].tolist(), problem.penalties[steps].tolist()
        x = problem.x[:, np.flatnonzero(kept)[: max(sizes)]]
        for test in tests:
            path = ridge_paths(x[~test], y[~test], sizes, penalties, problem.tolerance)
            for step, (_, weights) in zip(steps, path, strict=True):
                total[rows, alpha, step] += roc_areas(weights @ x[test].T, y[test])
    return total[problem.cells] / len(tests)
