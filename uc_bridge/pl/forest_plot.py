"""Estimates with their intervals, one a row."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from uc_bridge.pl.style import COLOURS, GREY, axes, plain


def forest_size(rows: int) -> tuple[float, float]:
    return 8.5, 1.0 + 0.27 * rows


def forest(
    table: pd.DataFrame,
    *,
    label: str = "method",
    xlabel: str = "Estimate",
    null: float | None = None,
    log: bool = False,
    muted: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Estimates with their intervals, top row first.

    Parameters
    ----------
    table
        Has the columns `estimate`, `low` and `high`, and perhaps `n`, as `Comparison.ranking` and
        `Comparison.pooled` do.
    label
        The column that names the rows.
    xlabel
        What is estimated.
    null
        Where to draw a reference line.
    log
        Use a logarithmic axis, as for ratios.
    muted
        A column. Rows that are true in it are hollow and grey.
    ax
        The axes to draw on; by default, those of a new figure.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.forest(result.ranking, xlabel="ROC-AUC", null=0.5)
    """
    ax = axes(ax, forest_size(len(table)))
    for y, row in enumerate(table.to_dict("records")):
        is_muted = bool(muted and row[muted])
        ink = GREY if is_muted else COLOURS[0]
        ax.plot([row["low"], row["high"]], [y, y], color=ink, linewidth=1.6)
        ax.plot(row["estimate"], y, "o", color=ink, markerfacecolor="white" if is_muted else ink)
        figures = f"{row['estimate']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
        figures += f"   n = {row['n']}" if "n" in row else ""
        ax.annotate(figures, (1.02, y), xycoords=ax.get_yaxis_transform(), va="center", size=9)
    if null is not None:
        ax.axvline(null, color=GREY, linestyle="--", linewidth=1, zorder=0)
    if log:
        ax.set_xscale("log")
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
    ax.set_yticks(range(len(table)), map(plain, table[label]))
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=plain(xlabel))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#EEEEEE")
    return ax
