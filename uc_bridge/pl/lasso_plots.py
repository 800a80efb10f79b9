"""A glmnet fit: its coefficients along the path, and its cross-validated error."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.pl.labels import label_points
from uc_bridge.pl.style import COLOURS, GREY, axes, colour
from uc_bridge.r.adapters.glmnet import GlmnetFit


@shared_parameters
def lasso_path(fit: GlmnetFit, *, label: int = 15, ax: Axes | None = None) -> Axes:
    """Each coefficient against log lambda.

    Parameters
    ----------
    fit
        From `ucb.r.glmnet`.
    label
        How many to name, of the largest at the chosen lambda.
    {ax}

    Returns
    -------
    The axes.
    """
    ax, x = _frame(fit, ax), np.log(fit.lambdas)
    chosen = fit.path.iloc[:, -1] if fit.lambda_min is None else fit.coefficients
    named = chosen[chosen != 0].abs().nlargest(label).index
    ax.plot(x, fit.path.drop(named).T.to_numpy(), color="#CCCCCC", linewidth=0.7)
    for number, name in enumerate(named):
        ax.plot(x, fit.path.loc[name], color=colour(number), linewidth=1.3)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(ylabel="Coefficient", xlim=(x.min() - 0.28 * (np.ptp(x) or 1), x.max() + 0.05))
    label_points(ax, pd.Series(x.min(), index=named), fit.path.iloc[:, -1][named])
    return ax


@shared_parameters
def lasso_error(fit: GlmnetFit, *, ax: Axes | None = None) -> Axes:
    """Cross-validated deviance, with one standard error each way, against log lambda.

    Parameters
    ----------
    fit
        From `ucb.r.glmnet` with `folds`.
    {ax}

    Returns
    -------
    The axes.
    """
    if fit is not None and fit.cv_error is None:
        raise InputError("This fit was not cross-validated. Fit it with `folds`.")
    ax = _frame(fit, ax)
    style: dict[str, Any] = {"color": COLOURS[1], "ecolor": "#BBBBBB", "markersize": 3}
    ax.errorbar(np.log(fit.lambdas), np.asarray(fit.cv_error), fit.cv_se, fmt="o", **style)
    ax.set_ylabel("Cross-validated deviance")
    return ax


def _frame(fit: GlmnetFit | None, ax: Axes | None) -> Axes:
    if fit is None or fit.lambdas.min() <= 0:
        raise InputError("There is no path to draw. It needs a glmnet fit with lambdas above 0.")
    ax, x = axes(ax), np.log(fit.lambdas)
    if fit.lambda_min is not None:
        ax.axvline(np.log(fit.lambda_min), color=GREY, linestyle="--", linewidth=1)
    shown = np.unique(np.linspace(0, len(x) - 1, 7).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[shown], (fit.path != 0).sum().iloc[shown].astype(str))
    top.set_xlabel("Features in the model")
    ax.set_xlabel("log lambda")
    return ax
