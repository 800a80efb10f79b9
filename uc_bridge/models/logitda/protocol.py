"""The paper's own protocol: choose the genes on all patients, and then cross-validate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.base import clone

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, fold_groups, outcome
from uc_bridge.errors import InputError
from uc_bridge.models.base import in_name_order
from uc_bridge.models.logitda.balanced import Balanced
from uc_bridge.models.logitda.classifiers import train
from uc_bridge.models.logitda.estimator import LogitDA
from uc_bridge.models.logitda.grid import repeated_folds, roc_areas
from uc_bridge.runtime.executor import run_tasks


@dataclass(frozen=True)
class PublishedGrid:
    """Selection and tuning saw every outcome, so none of this estimates future performance."""

    model: Balanced
    """Fitted on all the patients at the best cell of the grid, to score the target."""
    grid: pd.DataFrame
    """The ridge model's `auc` at each `p`, `alpha` and `penalty`."""
    repeats: pd.DataFrame
    """A row per repeat: `auc`, `accuracy`, `f1`, `tp`, `tn`, `fp`, `fn`."""
    scores: pd.DataFrame
    """Held-out scores, samples by repeats."""
    calls: pd.DataFrame
    """Held-out calls, likewise."""

    @property
    def auc(self) -> float:
        """The mean over the repeats; NaN if the protocol selected nothing."""
        return float(self.repeats["auc"].mean())


@shared_parameters
def logitda_as_published(
    cohort: AnnData,
    method: Balanced | None = None,
    *,
    target: AnnData | None = None,
    repeats: int = 100,
    leave_one_out: bool = False,
    jobs: int | None = None,
) -> PublishedGrid:
    """Select genes once, search the grid by repeated 5-fold CV, and report the best cell's CV.

    As in the paper, no gene that fails the FDR is taken, whatever the method's `min_genes`.

    Parameters
    ----------
    cohort
        The training patients.
    method
        A `LogitDA` (the default) or a `SignatureRidge`. Its seed draws the folds.
    target
        The cohort to adapt to, whose outcomes are not read.
    repeats
        Rounds of cross-validation.
    leave_one_out
        Report the chosen model by holding out each patient in turn, with the AUC pooled.
    {jobs}

    Returns
    -------
    A `PublishedGrid`, whose figures are optimistic. If no gene is selected, its `auc` is NaN and
    it has no repeats. No slot is written.
    """
    if not isinstance(method, Balanced | None):
        raise InputError(f"`method` is {method!r}. Give a LogitDA or a SignatureRidge.")
    model = clone(LogitDA() if method is None else method).set_params(repeats=repeats, jobs=jobs)
    model.set_params(**{name: 0 for name in model.get_params() if name.endswith("min_genes")})
    features = model.fit(cohort, target).training_features_
    if not features.names:
        none = pd.DataFrame(columns=["auc", "accuracy", "f1", "tp", "tn", "fp", "fn"], dtype=float)
        return PublishedGrid(model, model.search_.table(), none, pd.DataFrame(), pd.DataFrame())
    fitted = features.view(cohort, model.classifier_.predictor).score()
    used = outcome(cohort, "response").known & ~np.isnan(fitted)
    cohort = in_name_order(cohort[used].copy())
    y = outcome(cohort, "response").event
    if leave_one_out:
        folds = np.unique(fold_groups(cohort), return_inverse=True)[1][None]
    else:
        folds = repeated_folds(cohort, repeats, model.seed)
    held_out = run_tasks(_held_out, (model, features.matrix(cohort), y), list(folds), jobs=jobs)
    rows = [
        _summary(*result, y, 0 * fold if leave_one_out else fold)
        for result, fold in zip(held_out, folds, strict=True)
    ]
    scores, calls = (
        pd.DataFrame(np.transpose(part), index=cohort.obs_names).rename_axis(columns="repeat")
        for part in zip(*held_out, strict=True)
    )
    table = pd.DataFrame(rows).rename_axis("repeat")
    return PublishedGrid(model, model.search_.table(), table, scores, calls)


def _held_out(
    shared: tuple[Balanced, Floats, Floats], folds: NDArray[np.int_]
) -> tuple[Floats, NDArray[np.bool_]]:
    model, x, y = shared
    scores, calls = np.empty(len(y)), np.empty(len(y), dtype=bool)
    for test in (folds == fold for fold in np.unique(folds)):
        fitted = train(model.classifier, x[~test], y[~test], model.setting_, model.seed)
        scores[test] = fitted.score(x[test])
        calls[test] = scores[test] > fitted.threshold
    return scores, calls


def _summary(
    scores: Floats, calls: NDArray[np.bool_], y: Floats, folds: NDArray[np.int_]
) -> dict[str, float]:
    tests = [folds == fold for fold in np.unique(folds)]
    tn, fp, fn, tp = np.bincount((2 * y + calls).astype(int), minlength=4).tolist()
    return {
        "auc": float(np.mean([roc_areas(scores[None, test], y[test]) for test in tests])),
        "accuracy": (tp + tn) / len(y),
        "f1": 2 * tp / (2 * tp + fp + fn),
    } | {"tp": tp, "tn": tn, "fp": fp, "fn": fn}
