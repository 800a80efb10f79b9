"""ROC, precision-recall and calibration curves from a comparison's held-out predictions.

Each takes rows of `Comparison.predictions` for one cohort and the response endpoint, and draws a
line per method. Scores enter as their place within their fold, since each fold has its own model.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, some
from uc_bridge.pl.style import GREY, Colours, axes, colour, plain, short

_CALIBRATION_BINS = 5


@shared_parameters
def roc(predictions: pd.DataFrame, *, colours: Colours = None, ax: Axes | None = None) -> Axes:
    """An ROC curve per method, on scores ranked within their fold.

    Parameters
    ----------
    {predictions}
    {method_colours}
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.roc(ucb.compare(cohort, "tmb,ridge").predictions)
    """
    ax = _draw(
        predictions, lambda rows: roc_curve(rows["outcome"], rows["quantile"])[:2], colours, ax
    )
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity")
    return ax


@shared_parameters
def precision_recall(
    predictions: pd.DataFrame, *, colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Precision-recall curves, with the response rate as the line of chance.

    Parameters
    ----------
    {predictions}
    {method_colours}
    {ax}

    Returns
    -------
    The axes.
    """

    def steps(rows: pd.DataFrame) -> tuple[np.ndarray, ...]:
        precision, recall, _ = precision_recall_curve(rows["outcome"], rows["quantile"])
        return recall, np.r_[precision[:-1], precision[-2]]

    ax = _draw(predictions, steps, colours, ax, legend="upper right", drawstyle="steps-post")
    rate = predictions.drop_duplicates("sample")["outcome"].mean()
    ax.axhline(rate, linestyle="--", color=GREY, linewidth=1)
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision")
    return ax


@shared_parameters
def calibration(
    predictions: pd.DataFrame, *, colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Observed against predicted response in fifths. Scores that are no probabilities are left out.

    Parameters
    ----------
    {predictions}
    {method_colours}
    {ax}

    Returns
    -------
    The axes.
    """

    def fifths(rows: pd.DataFrame) -> tuple[np.ndarray, ...]:
        return calibration_curve(
            rows["outcome"], rows["score"], n_bins=_CALIBRATION_BINS, strategy="quantile"
        )[::-1]

    if (probable := predictions[predictions["is_probability"]]).empty:
        raise InputError(
            f"Calibration needs probabilities of response, and {some(predictions['method'])} "
            "give none. Draw `ucb.pl.roc`, or compare a model such as ridge."
        )
    ax = _draw(probable, fifths, colours, ax, marker="o", markersize=4)
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.set(xlabel="Predicted probability of response", ylabel="Share who responded")
    return ax


def _draw(
    predictions: pd.DataFrame,
    curve: Callable[[pd.DataFrame], tuple[np.ndarray, ...]],
    colours: Colours,
    ax: Axes | None,
    legend: Literal["lower right", "upper right"] = "lower right",
    **style: Any,
) -> Axes:
    if predictions["cohort"].nunique() != 1 or (predictions["endpoint"] != "response").any():
        raise InputError("These curves show response in one cohort. Select its rows first.")
    ax = axes(ax, (4.5, 4.5))
    lines, names = [], []
    for number, (method, rows) in enumerate(predictions.groupby("method", sort=False)):
        lines += ax.plot(*curve(rows), color=colour(number, method, colours), label=method, **style)
        names.append(plain(short(method)))
    ax.legend(lines, names, loc=legend, fontsize="small")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    return ax
