"""Estimates with their intervals, one a row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, column_of
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.differences import BENCHMARKS
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS
from uc_bridge.evaluate.tables import Tables
from uc_bridge.pl.style import GREY, METRIC_LABELS, Colours, axes, colour, plain


def forest_size(rows: int) -> tuple[float, float]:
    return 8.5, 1.0 + 0.27 * rows


@shared_parameters
def forest(
    table: pd.DataFrame,
    *,
    label: str = "method",
    xlabel: str = "Estimate",
    null: float | None = None,
    log: bool = False,
    muted: str | None = None,
    groupby: GroupBy | None = None,
    colours: Colours = None,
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
    groupby
        A column's name, a Series or an array. Each of its values heads the rows that have it.
    colours
        A colour by the row's `method`, or else its label, so that it is the same in every figure.
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.forest(result.ranking, xlabel="ROC-AUC", null=0.5)
    """
    ax = axes(ax, forest_size(len(table)))
    heights: list[float] = []
    y, group = -1.0, None
    beside = ax.get_yaxis_transform()
    # A limit that the data do not bound runs to the edge of the others.
    ends = table[["estimate", "low", "high"]].to_numpy(dtype=float)
    bounded = ends[np.isfinite(ends) & ((ends > 0) | (not log))]
    reach = (bounded.min(), bounded.max()) if bounded.size else (None, None)
    headings = [None] * len(table) if groupby is None else column_of(table, groupby).tolist()
    for row, own_group in zip(table.to_dict("records"), headings, strict=True):
        if own_group != group:
            y, group = y + (1.4 if heights else 1), own_group
            heading = ax.text(0, y, plain(group), transform=beside, va="center")
            heading.set(bbox={"color": "#EEF1F4", "pad": 1}, in_layout=False)
        heights.append(y := y + 1)
        is_muted = bool(muted and row[muted])
        ink = colour(0, row.get("method", row[label]), colours)
        ink = GREY if is_muted and colours is None else ink
        ax.plot(np.clip([row["low"], row["high"]], *reach), [y, y], color=ink, linewidth=1.6)
        ax.plot(row["estimate"], y, "o", color=ink, markerfacecolor="white" if is_muted else ink)
        figures = f"{row['estimate']:z.2f} ({row['low']:z.2f} to {row['high']:z.2f})"
        figures += f"   n = {row['n']}" if "n" in row else ""
        ax.annotate(figures, (1, y), (4, 0), beside, "offset points", va="center_baseline")
    if null is not None:
        ax.axvline(null, color=GREY, linestyle="--", linewidth=1, zorder=1)
    if log:
        ax.set_xscale("log")
        least, most = ax.get_xlim()
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if most < 1000 * least else (1,), numticks=7),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
    ax.set_yticks(heights, map(plain, table[label]))
    ax.set(ylim=(y + 0.6, -0.6), xlabel=plain(xlabel))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#EEEEEE")
    ax.set_axisbelow(True)
    return ax


@shared_parameters
def pooled_forest(
    result: Tables,
    metric: str | None = None,
    *,
    cancer: str | None = None,
    top: int = 6,
    methods: Sequence[str] | None = None,
    colours: Colours = None,
    ax: Axes | None = None,
) -> Axes:
    """Each leading method's pooled estimate, as a diamond, above its estimate in each cohort.

    Parameters
    ----------
    result
        From `compare` with `validate` or `leave_out`.
    metric
        A value of `result.pooled["metric"]`, such as `roc_auc_minus_tmb`; by default the first.
    cancer
        A value of `result.pooled["cancer"]`; by default the first.
    top
        How many methods to draw.
    methods
        Draw these, in place of the leading ones.
    {method_colours}
    {ax}

    Returns
    -------
    The axes.
    """
    metrics = result.pooled["metric"].unique().tolist()
    if not metrics:
        raise InputError(
            "Nothing was pooled. It takes two cohorts that a method did not learn from."
        )
    if (metric := metric or metrics[0]) not in metrics:
        raise InputError(f"'{metric}' was not pooled. Choose {some(metrics)}.")
    pooled, parts = (t[t["metric"] == metric] for t in (result.pooled, result.pooled_from))
    cancers = pooled["cancer"].unique().tolist()
    if (cancer := cancer or cancers[0]) not in cancers:
        raise InputError(f"No cohorts were pooled as '{cancer}'. Choose {some(cancers)}.")
    pooled, parts = (t[t["cancer"] == cancer] for t in (pooled, parts))
    rows = []
    drawn = pooled.head(top) if methods is None else pooled[pooled["method"].isin(methods)]
    if drawn.empty:
        raise InputError(f"None of these methods was pooled. Choose {some(pooled['method'])}.")
    for row in drawn.to_dict("records"):
        own = parts[parts["method"] == row["method"]]
        name = row["method"] + (f", {cancer}" if cancer == ACROSS else "")
        rows.append(row | {"name": name, "part": False})
        rows += own.assign(name=own["cohort"], part=True).to_dict("records")
        if pd.notna(row["tau2"]):
            limits = {end: row[f"random_{end}"] for end in ("estimate", "low", "high")}
            name = f"random effects (I² = {row['i2']:.0%})"
            rows.append(row | limits | {"name": name, "part": True})
    table, (xlabel, null) = pd.DataFrame(rows), pooled_axis(result, metric)
    ax = forest(
        table,
        label="name",
        xlabel=xlabel,
        null=null,
        log=null == 1,
        muted="part",
        colours=colours,
        ax=ax,
    )
    totals = table[~table["part"]]
    inks = [colour(0, method, colours) for method in totals["method"]]
    ax.scatter(totals["estimate"], totals.index, marker="D", c=inks, s=45, zorder=3)
    for label, part in zip(ax.get_yticklabels(), table["part"], strict=True):
        label.set(color=GREY if part else "black", fontweight="normal" if part else "bold")
    return ax


def pooled_axis(result: Tables, metric: str) -> tuple[str, float]:
    """A pooled metric in words, and its value where there is no effect."""
    for name in ("roc_auc", "c_index"):
        if metric == name:
            return METRIC_LABELS[name], 0.5
        for marker, title in BENCHMARKS.items():
            if metric == name + MINUS + marker:
                return f"{METRIC_LABELS[name]} minus that of {title}", 0
    ratio = "Odds" if "roc_auc" in set(result.pooled["metric"]) else "Hazard"
    given = ", given the baseline" if metric == ADDED_VALUE else ""
    return f"{ratio} ratio per standard deviation{given}", 1
