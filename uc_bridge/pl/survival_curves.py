"""Kaplan-Meier curves with numbers at risk."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import tie_times
from uc_bridge.errors import InputError
from uc_bridge.pl.style import Colours, axes, colour, plain
from uc_bridge.stats import survival_curves
from uc_bridge.tl.survival.groups import SEARCHED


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
    _below(ax, "Number at risk", 0, row=0, ha="left")
    for number, (name, rows) in enumerate(groups):
        ink = colour(number, name, colours)
        fit = survival_curves.survival_curve(rows["time"], rows["event"], rows.get("clusters"))
        curve = fit["survival"]
        lines += ax.step(
            np.r_[0, curve.index], np.r_[1, curve], where="post", color=ink, label=name
        )
        names.append(plain(name))
        low, high = fit["low"].fillna(curve), fit["high"].fillna(curve)
        ax.fill_between(curve.index, low, high, step="post", color=ink, alpha=0.13, linewidth=0)
        censored = rows.loc[rows["event"] == 0, "time"]
        ax.plot(censored, curve.loc[censored], "|", color=ink, markersize=5)
        _below(ax, names[-1], 0, row=number + 1, shift=-1.6, ha="right", color=ink)
        for tick in ticks:
            _below(ax, str((rows["time"] >= tick).sum()), tick, row=number + 1, color=ink)
    title = _test(table, getattr(groupby, "attrs", {}).get(SEARCHED)) if log_rank else None
    ax.legend(lines, names, title=title, fontsize="small", title_fontsize="small", frameon=False)
    ax.set(xlim=(0, end * 1.02), ylim=(0, 1.02), xticks=ticks)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def _test(table: pd.DataFrame, searched: dict[str, float] | None) -> str | None:
    """The p-value, with whatever was done to it, since a figure travels without its caption."""
    if searched and searched["n"] == len(table):
        return f"log-rank p = {searched['p_value']:.2g},\ncorrected for choosing the best cut"
    if np.isnan(p := survival_curves.log_rank(**table)):
        return None
    title = (
        f"cluster-robust log-rank p = {p:.2g}" if "clusters" in table else f"log-rank p = {p:.2g}"
    )
    return f"{title},\nnot corrected for choosing the best cut" if searched else title


def _below(ax: Axes, text: str, x: float, *, row: int, shift: float = 0, **style: str) -> None:
    label = ax.annotate(
        text,
        (x, 0),
        xycoords=ax.get_xaxis_transform(),
        xytext=(shift, -4.6 - 1.3 * row),
        textcoords="offset fontsize",
    )
    label.update({"ha": "center", **style})
