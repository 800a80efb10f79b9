"""LogitDA's steps: z-scores within a cohort, gene selection, and the search over classifiers."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import expit, kolmogorov

import uc_bridge.r as r
from uc_bridge.cohort import Floats, fold_groups, info, outcome, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import Reads, View
from uc_bridge.models.features import Scaled, field_matrix, usable_genes
from uc_bridge.models.state import KernelMachine, Linear, TreeEnsemble, stored
from uc_bridge.pp.scales import (
    MIN_TO_STANDARDISE,
    TPM,
    Unit,
    best_scale,
    common_unit,
    log_expression,
    moments,
    require_scale,
    varies,
)
from uc_bridge.runtime.executor import derive_seed, run_tasks
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds
from uc_bridge.stats.metrics import youden_threshold

_MAX_MISSING = 0.2

# The ridge solver.
EXACT = 1e-9
_MAX_STEPS = 500
_MAX_MOVE = 1.5  # of any log odds in one step, within which the curvature can be trusted
_SINGLE_PRECISION_LIMIT = 1e-4

Mask: TypeAlias = NDArray[np.bool_]
Folds: TypeAlias = NDArray[np.int_]
"""A row of fold numbers per repeat."""

# The grid that is searched.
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

# The classifiers that can take the place of ridge regression.
CLASSIFIERS = ("ridge", "lasso", "rf", "svm")
Setting = dict[str, float]

_LASSO_PENALTIES = tuple(np.geomspace(0.3, 0.003, 21).tolist())
_SVM_COSTS = (0.25, 1.0, 4.0)
_SVM_GAMMAS = (0.25, 1.0, 4.0)  # over the number of features
_TREES = 200

PACKAGES = {"deseq2": "DESeq2", "limma": "limma"}

# HGNC has since renamed the HIST genes, and a cohort's choice of names must change nothing.
_UNINFORMATIVE = re.compile(
    r"HIST\d|LOC\d|(H2A|H2B|H3|H4)C\d|(H1-[1-6]|H1-12P|H2ACP1|H2AW|H2BP[126]|H2BU1|H3-[247]"
    r"|H3P4|H3P26|H4-16)$"
)


def scale_notes(scale: str) -> list[str]:
    return [] if scale == TPM else [f"computed on {scale} values, for want of TPM"]


def expression(cohort: AnnData, genes: Sequence[str], scale: str) -> Floats:
    """The genes' values on that scale, whichever of its names the cohort gives each."""
    if genes:
        remedy = f"Fit it with this cohort as `target`, or {MIN_TO_STANDARDISE} samples like it."
        require_scale(cohort, scale, "The model", remedy)
    return log_expression(cohort, genes, scale)


def measured_genes(cohort: AnnData, genes: Sequence[str], scale: str) -> list[str]:
    """Those of the genes that vary in the cohort and are known in most of its samples."""
    found = match_genes(genes, cohort.var_names)
    present = [gene for gene in genes if gene in found]
    x = expression(cohort, present, scale)
    good = varies(x) & (np.isnan(x).mean(axis=0) <= _MAX_MISSING)
    return list(compress(present, good))


def coverage_notes(wanted: Sequence[str], found: Sequence[str], min_coverage: float) -> list[str]:
    """Name the genes of a list that cannot be used, or refuse if they are too many."""
    rest = some(gene for gene in wanted if gene not in found)
    if not found or len(found) / len(wanted) < min_coverage:
        raise InputError(
            f"Only {len(found)} of {len(wanted)} genes can be used: the rest are absent or "
            f"constant ({rest}). Use cohorts that have them, or lower `min_coverage`."
        )
    return [f"absent or constant, so left out: {rest}"] if rest else []


@stored("cohort-scaling")
@dataclass(frozen=True)
class Reference(Scaled):
    """Z-scores whose genes are read in a stated unit, and can be moved to another cohort."""

    scale: str

    @classmethod
    def within(
        cls, cohort: AnnData, genes: Sequence[str], scale: str, fields: Sequence[str] = ()
    ) -> Self:
        """Each feature must vary. The deviation is over n - 1, as in R's `scale`."""
        x = np.hstack([expression(cohort, genes, scale), field_matrix(cohort, fields)])
        return cls(list(genes), list(fields), *moments(x), scale)

    def moved_to(self, cohort: AnnData, scale: str) -> Self:
        """With the genes standardised in another cohort. Fields have units, and stay."""
        there, count = self.within(cohort, self.genes, scale), len(self.genes)
        centre = np.r_[there.centre, self.centre[count:]]
        spread = np.r_[there.spread, self.spread[count:]]
        return type(self)(self.genes, self.fields, centre, spread, scale)

    def reads(self) -> Reads:
        return Reads(sorted(self.genes), self.fields, {}, "within-cohort", self.scale)

    def _expression(self, cohort: AnnData) -> Floats:
        return expression(cohort, self.genes, self.scale)

    def view(self, cohort: AnnData, predictor: Any, *, log_odds: bool = False) -> View:
        """A sample that lacks a field, or every gene, has no score."""
        view = super().view(cohort, predictor, log_odds=log_odds)
        genes, fields = np.split(np.isnan(view.x), [len(self.genes)], axis=1)
        return view.without(fields.any(axis=1) | (genes.all(axis=1) & bool(self.genes)))


@dataclass(frozen=True)
class Domains:
    """A training cohort, and the cohort to be scored if that is large enough to z-score."""

    training: AnnData
    training_scale: str
    target: AnnData | None
    target_scale: str
    notes: list[str]
    small_target: AnnData | None = None
    """A target too small to z-score. It only limits the genes to those that it has."""

    @classmethod
    def of(cls, training: AnnData, target: AnnData | None) -> Self:
        if target is not None and training.n_vars:
            _check_shared_genes(training, target)
        given = [training] if target is None else [training, target]
        scale = best_scale(*given)
        notes = scale_notes(scale)
        if target is not None and target.n_obs >= MIN_TO_STANDARDISE:
            own_scale = best_scale(target, training)
            notes += scale_notes(own_scale) if own_scale != scale else []
            return cls(training, scale, target, own_scale, notes)
        if (unit := common_unit(given, prefer=Unit(TPM))) is None:
            assert target is not None
            raise InputError(
                f"The target '{info(target).name}' has {info(target).scale} values and the "
                f"training cohort {scale}, so it must be standardised by itself. That takes "
                f"{MIN_TO_STANDARDISE} samples, and it has {target.n_obs}. Give a larger target."
            )
        why = "no target" if target is None else f"a target of under {MIN_TO_STANDARDISE} samples"
        note = f"{why}: no domain adaptation, and scaling comes from the training patients"
        return cls(training, unit.scale, None, unit.scale, [*scale_notes(unit.scale), note], target)

    def usable(self, genes: Sequence[str]) -> list[str]:
        """Those of the genes that can be standardised here, and scored in the target."""
        genes = measured_genes(self.training, genes, self.training_scale)
        if self.small_target is not None:
            found = match_genes(genes, self.small_target.var_names)
            return [gene for gene in genes if gene in found]
        return (
            genes if self.target is None else measured_genes(self.target, genes, self.target_scale)
        )

    def references(
        self, genes: Sequence[str], fields: Sequence[str] = ()
    ) -> tuple[Reference, Reference]:
        """The scaling of the training patients, and that of the patients to be scored."""
        here = Reference.within(self.training, genes, self.training_scale, fields)
        return here, here if self.target is None else here.moved_to(self.target, self.target_scale)


def _check_shared_genes(training: AnnData, target: AnnData) -> None:
    if not match_genes(training.var_names, target.var_names):
        raise InputError(
            f"The target '{info(target).name}' shares no gene with the training cohort: it has "
            f"{some(target.var_names, 3)}, not {some(training.var_names, 3)}. Import both with "
            "gene symbols."
        )


def _balanced_weights(y: Floats) -> Floats:
    """Weights that add up to a half in each class."""
    return 0.5 / np.where(y == 1, y.sum(), len(y) - y.sum())


def ridge_paths(
    x: Floats, y: Floats, sizes: Sequence[int], penalties: Sequence[float], tolerance: float = EXACT
) -> Iterator[tuple[Floats, Floats]]:
    """For each penalty in turn, the intercepts and weights on the first `size` columns of `x`.

    The weights have a row per size. Falling penalties are the quickest order.

    All sizes are solved together. The Cholesky factor of a leading block is the leading block of
    the factor, so one factorisation of an approximate Hessian preconditions every size, and a few
    conjugate gradient steps solve them.
    """
    weight = _balanced_weights(y)
    x = x[:, : max(sizes)]
    centre = weight @ x
    spread = np.where(np.ptp(x, axis=0) > 0, np.sqrt(weight @ (x - centre) ** 2), np.inf)
    single = min(tolerance, min(penalties) / 10) >= _SINGLE_PRECISION_LIMIT
    dtype = np.float32 if single else np.float64
    design = np.c_[np.ones(len(x)), (x - centre) / spread].astype(dtype)
    labels, weight = y.astype(dtype), weight.astype(dtype)
    used = (np.arange(design.shape[1]) <= np.array(sizes)[:, None]).astype(dtype)
    slopes = np.arange(1, design.shape[1])
    solution, trend, curvature = np.zeros_like(used), np.zeros_like(used), weight / 4
    last_penalty = penalties[0]
    for penalty in penalties:
        rooted = design * np.sqrt(curvature)[:, None]
        hessian = rooted.T @ rooted
        hessian[slopes, slopes] += penalty
        upper = cholesky(hessian, check_finite=False)
        whitened = solve_triangular(upper, design.T, trans="T", check_finite=False)
        # The weights move almost linearly in log lambda, which gives a close start.
        fall = math.log(last_penalty / penalty)
        position = (solution + min(fall, 1.0) * trend) @ upper.T
        curvature = _descend(position, whitened, used, labels, weight, curvature, tolerance)
        last, solution = solution, solve_triangular(upper, position.T, check_finite=False).T
        trend, last_penalty = (solution - last) / (fall or math.inf), penalty
        weights = solution[:, 1:] / spread
        yield solution[:, 0] - weights @ centre, weights


def _descend(
    position: NDArray,
    whitened: NDArray,
    used: NDArray,
    y: NDArray,
    weight: NDArray,
    assumed: NDArray,
    tolerance: float,
) -> NDArray:
    """Move each row of `position` to its optimum. Returns each sample's mean curvature there.

    In these coordinates the penalty is half of |position|^2 - sum(assumed * log odds^2).
    """
    log_odds = position @ whitened
    half, offset = weight / 2, weight * (0.5 - y)
    direction, last_gradient = np.zeros_like(position), np.zeros_like(position)
    last_size = np.full(len(position), np.inf, dtype=position.dtype)
    tiny = np.finfo(position.dtype).eps ** 3
    for _ in range(_MAX_STEPS):
        lean = np.tanh(log_odds / 2)
        curvature = (1 - lean * lean) * (weight / 4)
        gradient = (position + (lean * half + offset - assumed * log_odds) @ whitened.T) * used
        size = np.vecdot(gradient, gradient)
        if size.max() < tolerance**2:
            return curvature.mean(axis=0)
        keep = np.maximum(size - np.vecdot(gradient, last_gradient), 0) / (last_size + tiny)
        direction = keep[:, None] * direction - gradient
        move = direction @ whitened
        bend = np.vecdot(direction, direction) + np.vecdot((curvature - assumed) * move, move)
        longest = _MAX_MOVE / (np.abs(move).max(axis=1) + tiny)
        step = np.clip(-np.vecdot(gradient, direction) / (bend + tiny), -longest, longest)[:, None]
        position += step * direction
        log_odds += step * move
        last_gradient, last_size = gradient, size
    raise InputError("The ridge regression did not converge. Leave out the smallest penalties.")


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


def passes_ks_filter(ks_p: Floats, alpha: float) -> Mask:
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
    kept = np.array([passes_ks_filter(ks_p, alpha) for alpha in alphas])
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


@stored("balanced-classifier")
@dataclass(frozen=True)
class Classifier:
    predictor: Linear | KernelMachine | TreeEnsemble
    threshold: float = 0.5
    held_out_median: float | None = None
    """For a forest, whose scores of its own training patients are unlike those of new ones."""

    def score(self, x: Floats) -> Floats:
        raw = self.predictor.predict(x)
        return expit(raw) if isinstance(self.predictor, Linear) else raw

    def importances(self, x: Floats) -> Floats:
        """Weights; a forest's share of impurity; an SVM's mean slope over the patients `x`."""
        model = self.predictor
        if isinstance(model, Linear):
            return model.weights
        if isinstance(model, TreeEnsemble):
            return model.importances(x.shape[1])
        pull = np.exp(-model.gamma * cdist(x, model.vectors, "sqeuclidean")) * model.weights
        return 2 * model.gamma * (pull.sum(axis=0) @ model.vectors - pull.sum(axis=1) @ x) / len(x)


def tune(kind: str, x: Floats, y: Floats, folds: Folds) -> Setting:
    """The setting of a lasso or an SVM with the best AUC. The smoothest model wins a tie."""
    if kind == "rf" or not x.shape[1]:
        return {}
    if kind == "lasso":
        settings = [{"penalty": penalty} for penalty in _LASSO_PENALTIES]
    else:
        pairs = product(_SVM_GAMMAS, _SVM_COSTS)
        settings = [{"gamma": gamma / x.shape[1], "cost": cost} for gamma, cost in pairs]
    total = np.zeros(len(settings))
    for test in (repeat == fold for repeat in folds for fold in np.unique(repeat)):
        if kind == "lasso":
            models = _lasso_path(x[~test], y[~test], _LASSO_PENALTIES)
        else:
            models = [train(kind, x[~test], y[~test], setting, seed=0) for setting in settings]
        total += roc_areas(np.array([model.score(x[test]) for model in models]), y[test])
    return settings[np.argmax(total.round(10))]


def train(kind: str, x: Floats, y: Floats, setting: Setting, seed: int) -> Classifier:
    if not x.shape[1]:
        return Classifier(Linear(np.empty(0), 0.0))
    if kind == "ridge":
        intercepts, weights = next(ridge_paths(x, y, [x.shape[1]], [setting["penalty"]]))
        return Classifier(Linear(weights[0], float(intercepts[0])))
    if kind == "lasso":
        above = [penalty for penalty in _LASSO_PENALTIES if penalty > setting["penalty"]]
        return _lasso_path(x, y, (*above, setting["penalty"]))[-1]
    if kind == "svm":
        from sklearn.svm import SVC

        machine = SVC(C=setting["cost"], gamma=setting["gamma"], class_weight="balanced")
        return Classifier(KernelMachine.from_sklearn(machine.fit(x, y)), threshold=0.0)
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        _TREES, class_weight="balanced", oob_score=True, random_state=seed
    ).fit(x, y.astype(int))
    # Fully grown trees vote for the larger class whatever the weights, so 0.5 would call too few.
    votes = forest.oob_decision_function_[:, 1]
    return Classifier(
        TreeEnsemble.from_sklearn(forest), youden_threshold(votes, y), float(np.median(votes))
    )


def _lasso_path(x: Floats, y: Floats, penalties: tuple[float, ...]) -> list[Classifier]:
    if not np.ptp(x, axis=0).any():
        return [Classifier(Linear(np.zeros(x.shape[1]), 0.0))] * len(penalties)
    fit = r.glmnet(pd.DataFrame(x), y, lambdas=penalties, weights=_balanced_weights(y))
    weights = fit.path.reindex(fit.features, fill_value=0.0).to_numpy().T
    # Rounding leaves an empty model's intercept a hair from 0, which would decide every call.
    path = [
        Classifier(Linear(row.copy(), float(intercept) if row.any() else 0.0))
        for row, intercept in zip(weights, fit.intercepts, strict=True)
    ]
    # glmnet ends a path early where it fails to converge.
    return path + path[-1:] * (len(penalties) - len(path))


def ks_p_values(first: Floats, second: Floats) -> Floats:
    """The two-sample Kolmogorov-Smirnov p-value of each column, without its missing values.

    It comes from the limiting distribution, as in R's `ks.test(exact = FALSE)`. SciPy's differs.
    """
    scaled = np.full(first.shape[1], np.nan)
    for column, pair in enumerate(zip(first.T, second.T, strict=True)):
        one, other = (np.sort(sample[~np.isnan(sample)]) for sample in pair)
        if (n := len(one)) and (m := len(other)):
            pooled = np.r_[one, other]
            gap = one.searchsorted(pooled, "right") * m - other.searchsorted(pooled, "right") * n
            scaled[column] = np.abs(gap).max() / np.sqrt(n * m * (n + m))
    return kolmogorov(scaled)


def is_informative(gene: str) -> bool:
    return not _UNINFORMATIVE.match(gene)


def _choose_test(cohort: AnnData, test: str) -> str:
    return test if test != "auto" else "deseq2" if "counts" in cohort.layers else "limma"


def bw_ratio(x: Floats, y: Floats) -> Floats:
    """Each column's sum of squares between the two classes, over that within them."""
    classes = [x[y == label] for label in (0, 1)]
    between = sum(len(part) * (part.mean(axis=0) - x.mean(axis=0)) ** 2 for part in classes)
    within = sum(len(part) * part.var(axis=0) for part in classes)
    with np.errstate(divide="ignore"):
        return np.asarray(between / within)


def rank_candidates(
    domains: Domains, *, test: str, fdr: float, count: int, min_genes: int
) -> tuple[pd.DataFrame, list[str]]:
    """The `count` best genes in order, with the evidence for each, and notes on the selection."""
    cohort, test = domains.training, _choose_test(domains.training, test)
    table = _differential(cohort, usable_genes(cohort), test, fdr)
    informative = [gene for gene in table.index[table["p_value"].notna()] if is_informative(gene)]
    table = table.loc[domains.usable(informative)]
    why = "" if "counts" in cohort.layers else ", as the cohort has no counts"
    notes = [f"genes were tested by {PACKAGES[test]}{why}"]
    chosen = table[table["p_adjusted"] < fdr]
    if len(chosen) < min_genes:
        chosen = table.sort_values("p_value", kind="stable").head(min_genes)
        notes.append(
            f"under {min_genes} genes passed FDR < {fdr:g}, "
            f"so the {min_genes} smallest p-values were taken"
        )
    here, there = domains.references(chosen.index.tolist())
    chosen = chosen.assign(
        bw_ratio=bw_ratio(here.matrix(cohort), outcome(cohort, "response").event),
        ks_p=np.nan
        if domains.target is None
        else ks_p_values(here.z_scores(cohort), there.z_scores(domains.target)),
    )
    return chosen.sort_values("bw_ratio", ascending=False, kind="stable").head(count), notes


def _differential(cohort: AnnData, genes: Sequence[str], test: str, fdr: float) -> pd.DataFrame:
    columns = ["log2_fold_change", "p_value", "p_adjusted"]
    by_counts = test == "deseq2" and "counts" in cohort.layers
    if by_counts:
        complete = cohort.var_names[~np.isnan(values(cohort, "counts")).any(axis=0)]
        genes = pd.Index(genes).intersection(complete, sort=False).tolist()
    x: np.ndarray = gene_matrix(cohort, genes, "counts" if by_counts else None)
    if by_counts and np.array_equal(x, single := x.astype(np.float32)):
        x = single  # Halves the memory that Python holds while R fits.
    part = AnnData(
        x,
        obs=pd.DataFrame({"responder": outcome(cohort, "response").event == 1}, cohort.obs_names),
        var=pd.DataFrame(index=pd.Index(genes, dtype=object)),
        layers={"counts": x} if by_counts else None,
    )
    if not part.n_vars:
        return pd.DataFrame(columns=columns, dtype=float)
    contrast = ("responder", True, False)
    if test == "limma":
        table = r.limma(part, design="~ responder", contrast=contrast)
    else:
        table = r.deseq2(part, design="~ responder", contrast=contrast, alpha=fdr, jobs=1)
    table.attrs = {}  # pandas would copy them at every step.
    return table[columns]
