"""Time-dependent ROC curves, the hazard ratios of a Cox model, and conditional survival."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, some
from uc_bridge.pl.forest_plot import forest
from uc_bridge.pl.style import GREY, axes, colour, plain
from uc_bridge.r.adapters.follow_up import scored_follow_up
from uc_bridge.stats.horizon import Horizon
from uc_bridge.tl.regression.logistic import LogisticModel
from uc_bridge.tl.survival.cox_models import CoxModel
from uc_bridge.tl.survival.time_dependent import time_auc


@shared_parameters
def time_roc(
    time: ArrayLike,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizons: Sequence[float],
    unit: str = "months",
    ax: Axes | None = None,
) -> Axes:
    """An ROC curve per horizon, with the AUC and 95% interval of `tl.time_auc`.

    Parameters
    ----------
    time
        Each sample's follow-up.
    event
        1 for an event, 0 if censored.
    score
        Higher means higher risk.
    horizons
        Times, in the unit of `time`.
    unit
        That unit's name, for the legend.
    {ax}

    Returns
    -------
    The axes.
    """
    table = time_auc(time, event, score, horizons=horizons)
    times, events, scores = scored_follow_up(time, event, score)
    ax = axes(ax, (4.8, 4.8))
    for number, row in enumerate(table.itertuples()):
        name = f"{row.horizon:g} {plain(unit)}"
        if pd.isna(row.auc):
            ax.plot([], [], " ", label=f"{name}: cannot be estimated")
            continue
        text = f"{name}: AUC {row.auc:.2f} ({row.low:.2f} to {row.high:.2f})"
        curve = Horizon.of(row.horizon, times, events).curve(scores)
        ax.plot(*curve, color=colour(number), linewidth=1.5, label=text)
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.legend(loc="lower right", fontsize=9)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity")
    return ax


@shared_parameters
def cox_forest(model: CoxModel | LogisticModel | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Hazard or odds ratios with their 95% intervals and p-values.

    Parameters
    ----------
    model
        From `tl.cox` or `tl.logistic`; or its `effects`, or rows of a screen.
    {ax}

    Returns
    -------
    The axes.
    """
    table = model if isinstance(model, pd.DataFrame) else model.table
    ratio = "odds_ratio" if "odds_ratio" in table else "hazard_ratio"
    if absent := {ratio, "low", "high", "p_value"} - set(table.columns):
        raise InputError(f"A forest plot of hazard ratios needs {some(sorted(absent))}.")
    if table.empty:
        raise InputError("The model has no terms, so there is no hazard ratio to draw.")
    rows = table[["low", "high"]].assign(estimate=table[ratio], name=table.index)
    xlabel = ratio.replace("_", " ").capitalize()
    ax = forest(rows, label="name", xlabel=xlabel, null=1, log=True, ax=ax)
    for y, p in enumerate(table["p_value"]):
        place: dict[str, Any] = {
            "xycoords": ax.get_yaxis_transform(),
            "textcoords": "offset points",
        }
        ax.annotate(f"p = {p:.2g}", (1.02, y), (115, 0), va="center", size=9, **place)
    if not isinstance(model, pd.DataFrame):
        if isinstance(model, CoxModel):
            fit = f"events; AIC {model.aic:.1f}, C-index {model.c_index:.2f}"
        else:
            fit = f"responders; AUC {model.auc:.2f}"
            if model.firth:
                fit += "; Firth's correction"
        if model.note:
            fit += "; cluster-robust intervals"
        ax.set_title(f"{model.n} patients, {model.events} {fit}", size=9, loc="left")
    return ax


@shared_parameters
def conditional_survival(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The chance of surviving further, as a line per group with its 95% band.

    Parameters
    ----------
    table
        Rows of `tl.conditional_survival` with one value of `further`.
    {ax}

    Returns
    -------
    The axes.
    """
    if table["further"].nunique() != 1:
        raise InputError("Draw one value of `further` at a time. Select its rows first.")
    ax, lines, names = axes(ax), [], []
    for number, (name, rows) in enumerate(table.groupby("group", sort=False)):
        rows, ink = rows.sort_values("survived"), colour(number)
        lines += ax.plot(rows["survived"], rows["survival"], "o-", color=ink, markersize=4)
        ax.fill_between(rows["survived"], rows["low"], rows["high"], color=ink, alpha=0.13, lw=0)
        names.append(plain(name))
    ax.legend(lines, names, fontsize=9, frameon=False)
    ylabel = f"Chance of {table['further'].iloc[0]:g} more months"
    ax.set(xlabel="Months survived", ylabel=ylabel, ylim=(0, 1.02))
    return ax
