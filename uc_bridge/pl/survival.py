"""Survival: Kaplan-Meier curves, time-dependent ROC curves and hazard ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import tie_times
from uc_bridge.errors import InputError, some
from uc_bridge.pl.performance import forest
from uc_bridge.pl.style import GREY, Colours, axes, colour, level_names, plain
from uc_bridge.r.adapters.timeroc import scored_follow_up
from uc_bridge.stats import survival
from uc_bridge.stats.metrics import Horizon
from uc_bridge.tl.regression import LogisticModel
from uc_bridge.tl.survival import SEARCHED, CoxModel, time_auc


@shared_parameters
def kaplan_meier(
    time: ArrayLike,
    event: ArrayLike,
    groupby: ArrayLike,
    *,
    clusters: ArrayLike | None = None,
    xlabel: str = "Months",
    ylabel: str = "Survival",
    log_rank: bool = True,
    colours: Colours = None,
    ax: Axes | None = None,
) -> Axes:
    """A curve per group with its 95% band, the log-rank test, and the numbers at risk below.

    Samples that lack a time, an event code or a group are left out. Series align by their index.

    Parameters
    ----------
    time
        Each sample's follow-up.
    event
        1 for an event, 0 if censored.
    groupby
        Each sample's group.
    clusters
        Equal for samples that may be one patient's. The bands and the test then allow for that.
    xlabel
        The unit of `time`.
    ylabel
        The endpoint's name.
    log_rank
        Show the test's p-value. For the `best` cut of `tl.kaplan_meier`, that is the corrected one.
    colours
        A colour by group.
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.kaplan_meier(**ucb.tl.kaplan_meier(cohort, "CXCL9").samples)
    """
    if isinstance(groupby, str):
        raise InputError(
            f"There is no table here in which to find '{groupby}'. Give each sample's group, or "
            f"use ucb.pl.kaplan_meier(**ucb.tl.kaplan_meier(cohort, '{groupby}').samples)."
        )
    given = {"time": time, "event": event, "group": groupby}
    table = pd.DataFrame(given if clusters is None else {**given, "clusters": clusters})
    table = table.dropna(subset=list(given))
    if clusters is not None and table["clusters"].isna().any():
        raise InputError("`clusters` needs a label for every sample. Give a lone one its own.")
    table = table.astype({"time": float, "event": float})
    if table.empty or (table["time"] < 0).any() or not table["event"].isin((0, 1)).all():
        raise InputError("Survival curves need times of 0 or more, and events coded 1 or 0.")
    table["time"] = tie_times(table["time"])
    groups = table.groupby("group", observed=True)
    ax = axes(ax, (5.5, 4.2 + 0.2 * len(groups)))
    end = max(table["time"].max(), 1e-9)
    ticks = [t for t in MaxNLocator(6, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, end) if t <= end]
    lines, names = [], []
    _write_below(ax, "Number at risk", 0, row=0, ha="left")
    for number, (name, rows) in enumerate(groups):
        ink = colour(number, name, colours)
        fit = survival.survival_curve(rows["time"], rows["event"], rows.get("clusters"))
        curve = fit["survival"]
        lines += ax.step(
            np.r_[0, curve.index], np.r_[1, curve], where="post", color=ink, label=name
        )
        names.append(_group_name(name))
        low, high = fit["low"].fillna(curve), fit["high"].fillna(curve)
        ax.fill_between(curve.index, low, high, step="post", color=ink, alpha=0.13, linewidth=0)
        censored = rows.loc[rows["event"] == 0, "time"]
        ax.plot(censored, curve.loc[censored], "|", color=ink, markersize=5)
        _write_below(ax, names[-1], 0, row=number + 1, shift=-1.6, ha="right", color=ink)
        for tick in ticks:
            _write_below(ax, str((rows["time"] >= tick).sum()), tick, row=number + 1, color=ink)
    title = (
        _log_rank_title(table, getattr(groupby, "attrs", {}).get(SEARCHED)) if log_rank else None
    )
    ax.legend(lines, names, title=title, fontsize="small", title_fontsize="small", frameon=False)
    ax.set(xlim=(0, end * 1.02), ylim=(0, 1.02), xticks=ticks)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def _group_name(group: object) -> str:
    """A group as a legend shows it: `Responders` for `responder True`."""
    variable, _, level = str(group).rpartition(" ")
    is_flag = variable and level in ("True", "False") and ", " not in variable
    return level_names([level], variable)[0] if is_flag else plain(group)


def _log_rank_title(table: pd.DataFrame, searched: dict[str, float] | None) -> str | None:
    """The log-rank p-value, naming any correction, since a figure may be shown with no caption."""
    if searched and searched["n"] == len(table):
        return f"log-rank p = {searched['p_value']:.2g},\ncorrected for choosing the best cut"
    if np.isnan(p := survival.log_rank(**table)):
        return None
    title = (
        f"cluster-robust log-rank p = {p:.2g}" if "clusters" in table else f"log-rank p = {p:.2g}"
    )
    return f"{title},\nnot corrected for choosing the best cut" if searched else title


def _write_below(
    ax: Axes, text: str, x: float, *, row: int, shift: float = 0, **style: str
) -> None:
    label = ax.annotate(
        text,
        (x, 0),
        xycoords=ax.get_xaxis_transform(),
        xytext=(shift, -4.6 - 1.3 * row),
        textcoords="offset fontsize",
    )
    label.update({"ha": "center", **style})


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
        names.append(_group_name(name))
    ax.legend(lines, names, fontsize=9, frameon=False)
    ylabel = f"Chance of {table['further'].iloc[0]:g} more months"
    ax.set(xlabel="Months survived", ylabel=ylabel, ylim=(0, 1.02))
    return ax
