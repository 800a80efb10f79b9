"""An open counterpart of the closed AutoML service with which the OMC paper compares itself."""

from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import OUTCOME_FIELDS, Floats, fold_groups, info, numeric, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.models.base import EMPTY_SELECTION, Method, Needs, View
from uc_bridge.models.features import Scaled, usable_genes, varying_fields
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import (
    KernelMachine,
    Linear,
    Predictor,
    TreeEnsemble,
    grow_forest,
    predict_at_depth,
    stored,
)
from uc_bridge.pp.scales import standardise, varies
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.metrics import concordance, youden_threshold

# Each learner's setting and its values, from the simplest model, which wins a tie.
GRIDS: dict[str, tuple[str, tuple[float, ...]]] = {
    "ridge": ("penalty", (10.0, 1.0, 0.1)),
    "svr-linear": ("C", (0.01, 0.1)),
    "svr-rbf": ("C", (0.3, 3.0)),
    "forest": ("max_depth", (2, 4, 10)),
    "tree": ("max_depth", (1, 2, 4)),
}
N_TREES = 50
MIN_LEAF = 7

_LARS_STEPS_PER_FEATURE = 4  # The lasso also spends steps on dropping features.
_NEGLIGIBLE = 1e-10

# A selector, a number of features, a learner and the value of its setting.
Pipeline = tuple[str, int, str, float]

__all__ = ["METHODS", "AutoML"]


def fit(learner: str, setting: float, x: Floats, y: Floats, seed: int) -> Predictor:
    """`x` and `y` are on the scale of z-scores. With no feature the prediction is constant."""
    if learner == "ridge" or not x.shape[1]:
        centre = x.mean(axis=0)
        z = x - centre
        weights = np.linalg.solve(z.T @ z + setting * len(y) * np.eye(x.shape[1]), z.T @ y)
        return Linear(weights, float(y.mean() - weights @ centre))
    if learner in ("forest", "tree"):
        is_forest = learner == "forest"
        return grow_forest(
            x,
            y,
            n_trees=N_TREES if is_forest else 1,
            min_leaf=MIN_LEAF,
            max_depth=int(setting),
            max_features=1 / 3 if is_forest else None,
            seed=seed,
        )
    from sklearn.svm import SVR

    kernel = learner.removeprefix("svr-")
    machine = KernelMachine.from_sklearn(SVR(kernel=kernel, C=setting, gamma="auto").fit(x, y))
    return machine.as_linear() if kernel == "linear" else machine


def sweep(learner: str, x: Floats, y: Floats, test: Floats, seed: int) -> list[Floats]:
    """Predictions for `test` at each value of the learner's setting."""
    settings = GRIDS[learner][1]
    last = fit(learner, settings[-1], x, y, seed)
    if isinstance(last, TreeEnsemble):
        return [predict_at_depth(last, test, int(depth)) for depth in settings]
    others = [fit(learner, setting, x, y, seed) for setting in settings[:-1]]
    return [predictor.predict(test) for predictor in (*others, last)]


def lasso(x: Floats, y: Floats, sizes: Sequence[int]) -> list[list[int]]:
    """For each size, the lasso's features just before it first has more than that many."""
    from sklearn.linear_model import lars_path

    steps = _LARS_STEPS_PER_FEATURE * max(sizes)
    # The floor stops the path before it runs out of patients and turns degenerate.
    floor = 0.01 * np.abs(x.T @ y).max() / len(y)
    active = np.abs(lars_path(x, y, method="lasso", max_iter=steps, alpha_min=floor)[2]) > 1e-12
    most_so_far = np.maximum.accumulate(active.sum(axis=0))
    knots = np.searchsorted(most_so_far, sizes, side="right") - 1
    return [np.flatnonzero(active[:, knot]).tolist() for knot in knots]


def forward(x: Floats, y: Floats, sizes: Sequence[int]) -> list[list[int]]:
    """For each size, the features that least squares adds, each the best given those before."""
    chosen: list[int] = []
    basis = np.empty((len(y), 0))
    residual, whole = y.copy(), (x**2).sum(axis=0)
    unexplained = whole.copy()
    while len(chosen) < min(max(sizes), len(y) - 2):
        free = unexplained > _NEGLIGIBLE * whole
        gain = np.divide((residual @ x) ** 2, unexplained, out=np.zeros(len(whole)), where=free)
        if gain.max() <= _NEGLIGIBLE * (y @ y):
            break
        chosen.append(int(gain.argmax()))
        direction = x[:, chosen[-1]] - basis @ (basis.T @ x[:, chosen[-1]])
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        residual -= direction * (direction @ residual)
        unexplained -= (direction @ x) ** 2
    return [sorted(chosen[:size]) for size in sizes]


SELECTORS = {"lasso": lasso, "forward": forward}


@stored("automl", "features_ predictor_ importances_")
class AutoML(Method):
    """The pipeline with the best inner ROC-AUC, refitted on all training patients.

    It regresses RECIST where every training patient has it, and response otherwise.

    Parameters
    ----------
    selectors
        Any of `lasso` and `forward`.
    sizes
        How many features a selector may keep.
    learners
        Any of `ridge`, `svr-linear`, `svr-rbf`, `forest` and `tree`.
    clinical
        Numeric columns of `obs` that compete with the genes.
    folds, repeats
        The inner cross-validation.
    endpoint, seed
        As for `Method`.
    """

    features_: Scaled
    predictor_: Predictor
    search_: list[dict[str, Any]]
    """Every pipeline with its inner `roc_auc`, which is optimistic for the winner, `best_`."""
    best_: dict[str, Any]
    cut_off_: float
    importances_: Floats

    def __init__(
        self,
        *,
        selectors: Sequence[str] = tuple(SELECTORS),
        sizes: Sequence[int] = (3, 10, 25),
        learners: Sequence[str] = tuple(GRIDS),
        clinical: Sequence[str] = (),
        folds: int = INNER_FOLDS,
        repeats: int = 1,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.selectors = selectors
        self.sizes = sizes
        self.learners = learners
        self.clinical = clinical
        self.folds = folds
        self.repeats = repeats

    def needs(self) -> Needs:
        self._check_parameters()
        return Needs(all_genes=True, fields=tuple(self.clinical))

    def _check_parameters(self) -> None:
        if self.endpoint != "response":
            raise InputError(f"AutoML predicts response, not '{self.endpoint}'.")
        for name in ("selectors", "sizes", "learners", "clinical"):
            if np.ndim(value := getattr(self, name)) != 1:
                raise InputError(f"{name}={value!r} is not a list. Give {name}=[{value!r}].")
        for name, known in (("selectors", SELECTORS), ("learners", GRIDS)):
            given = getattr(self, name)
            if not len(given) or not set(given) <= set(known):
                raise InputError(f"{name}={given!r} is not usable. Choose among {some(known)}.")
        counts = {
            "sizes": (self.sizes, 1),
            "folds": ([self.folds], 2),
            "repeats": ([self.repeats], 1),
        }
        for name, (numbers, least) in counts.items():
            if not len(numbers) or not all(isinstance(n, Integral) and n >= least for n in numbers):
                raise InputError(f"{name} is not usable. Give whole numbers from {least}.")
        if outcomes := set(self.clinical) & set(OUTCOME_FIELDS):
            raise InputError(f"An outcome is not a feature. Drop {some(sorted(outcomes))}.")

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        response, groups = outcome(cohort, "response"), fold_groups(cohort)
        if min(len(set(groups[response.event == label])) for label in (0, 1)) < 2:
            reason: str | None = "needs 2 responders and 2 non-responders"
        else:
            reason = self.needs().lacking(cohort)
        if reason:
            raise InputError(f"AutoML cannot learn from cohort '{info(cohort).name}': it {reason}.")
        fields = varying_fields(cohort, sorted(set(self.clinical)))
        pool = Scaled.learn(cohort, usable_genes(cohort), fields)
        x, y = pool.matrix(cohort), self._target(cohort)
        seeds = [derive_seed(self.seed, "automl", repeat) for repeat in range(self.repeats)]
        folds = np.array([cohort_folds(cohort, "response", self.folds, each) for each in seeds])
        held_out = self._cross_validate(x, y, folds)
        aucs = {key: concordance(scores, folds, response) for key, scores in held_out.items()}
        # Rounded, so that pipelines which order the patients equally well tie exactly.
        merit = {key: round(auc.value, 12) if auc else 0.5 for key, auc in aucs.items()}
        best = max(merit, key=merit.__getitem__)
        self.search_ = [_row(key, auc) for key, auc in merit.items()]
        self.best_ = _row(best, merit[best])
        self.cut_off_ = youden_threshold(
            held_out[best].ravel(), np.tile(response.event, len(folds))
        )
        self._refit(best, pool, x, y)

    def _target(self, cohort: AnnData) -> Floats:
        y = -numeric(cohort, "recist")
        if np.isnan(y).any() or not np.ptp(y):
            self.notes_.append("learned from response, as not every patient has RECIST")
            y = outcome(cohort, "response").event
        return (y - y.mean()) / y.std()

    def _cross_validate(
        self, x: Floats, y: Floats, folds: NDArray[np.int_]
    ) -> dict[Pipeline, Floats]:
        """Each pipeline's held-out predictions, a row per repeat. Selection is redone per fold."""
        sizes = sorted({int(size) for size in self.sizes})
        held_out: dict[Pipeline, Floats] = {}
        for repeat, fold in product(range(len(folds)), np.unique(folds)):
            test = folds[repeat] == fold
            chosen = {name: _select(name, x[~test], y[~test], sizes) for name in self.selectors}
            for (at, size), selector, learner in product(enumerate(sizes), chosen, self.learners):
                part = x[:, chosen[selector][at]]
                swept = sweep(learner, part[~test], y[~test], part[test], self.seed)
                for setting, predictions in zip(GRIDS[learner][1], swept, strict=True):
                    key = (selector, size, learner, setting)
                    held_out.setdefault(key, np.empty(folds.shape))[repeat, test] = predictions
        return held_out

    def _refit(self, pipeline: Pipeline, pool: Scaled, x: Floats, y: Floats) -> None:
        selector, size, learner, setting = pipeline
        columns = _select(selector, x, y, [size])[0]
        self.features_ = pool.only(np.isin(np.arange(x.shape[1]), columns))
        x = x[:, columns]
        self.predictor_ = fit(learner, setting, x, y, self.seed)
        predict = self.predictor_.predict
        self.importances_ = np.array(
            [np.mean(predict(x + step) - predict(x - step)) for step in np.eye(len(columns)) / 2]
        )
        self.notes_.append(f"chose {learner}" if columns else EMPTY_SELECTION)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """From the inner folds, since trees overfit their training scores."""
        return self.cut_off_ if self.features_.names else float(scores[0])

    def view(self, cohort: AnnData) -> View:
        return self.features_.view(cohort, self.predictor_)

    def importances(self) -> pd.Series:
        """The chosen features.

        Returns
        -------
        By name, the mean change in score per standard deviation, which compares across learners.
        """
        return pd.Series(self.importances_, index=self.features_.names, dtype=float)


def _select(selector: str, x: Floats, y: Floats, sizes: Sequence[int]) -> list[list[int]]:
    if not len(varying := np.flatnonzero(varies(x))):
        return [[] for _ in sizes]
    chosen = SELECTORS[selector](standardise(x[:, varying], ddof=0), y - y.mean(), sizes)
    return [varying[columns].tolist() for columns in chosen]


def _row(pipeline: Pipeline, auc: float) -> dict[str, Any]:
    selector, size, learner, setting = pipeline
    described = f"{GRIDS[learner][0]}={setting:g}"
    return {"selector": selector, "size": size, "learner": learner, "setting": described} | {
        "roc_auc": auc
    }


METHODS = [
    MethodSpec(
        "automl",
        AutoML(),
        "Nested search over lasso and forward selection, with ridge, SVR, forest and tree",
        default=False,
    )
]
