"""How well methods predict: forest plots, ROC and calibration curves, and decision curves.

The curves draw a line per method. They use each score's quantile within its fold, since each fold
has its own model.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from matplotlib.transforms import blended_transform_factory
from sklearn.metrics import precision_recall_curve, roc_curve

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, column_of
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS
from uc_bridge.evaluate.tables import Tables
from uc_bridge.evaluate.verdicts import BENCHMARKS
from uc_bridge.pl.style import (
    COLOURS,
    GREY,
    METRIC_LABELS,
    Colours,
    axes,
    colour,
    legend_name,
    method_title,
    plain,
)

_CALIBRATION_BINS = 5
_EXTRA_LINE = 0.8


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
        `Comparison.pooled` do. A row that is true in a column `pooled` is drawn as a diamond.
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
    ax = axes(ax, _forest_size(len(table)))
    heights: list[float] = []
    y, group = -1.0, None
    row_coordinates = ax.get_yaxis_transform()
    # An infinite limit is drawn as far as the furthest finite one.
    ends = table[["estimate", "low", "high"]].to_numpy(dtype=float)
    bounded = ends[np.isfinite(ends) & ((ends > 0) | (not log))]
    reach = (bounded.min(), bounded.max()) if bounded.size else (None, None)
    headings = [None] * len(table) if groupby is None else column_of(table, groupby).tolist()
    for row, own_group in zip(table.to_dict("records"), headings, strict=True):
        if own_group != group:
            y, group = y + (1.4 if heights else 1), own_group
            _heading(ax, y, group)
        extra = _EXTRA_LINE * str(row[label]).count("\n")
        heights.append(y + 1 + extra / 2)
        y, bottom = heights[-1], y + 1 + extra
        is_muted = bool(muted and row[muted])
        ink = colour(0, row.get("method", row[label]), colours)
        ink = GREY if is_muted and colours is None else ink
        ax.plot(np.clip([row["low"], row["high"]], *reach), [y, y], color=ink, linewidth=1.6)
        shape = "D" if row.get("pooled") else "o"
        ax.plot(row["estimate"], y, shape, color=ink, markerfacecolor="white" if is_muted else ink)
        figures = f"{row['estimate']:z.2f} ({row['low']:z.2f} to {row['high']:z.2f})"
        figures += f"   n = {row['n']}" if "n" in row else ""
        ax.annotate(figures, (1, y), (4, 0), row_coordinates, "offset points", va="center_baseline")
        y = bottom
    if null is not None:
        ax.axvline(null, color=GREY, linestyle="--", linewidth=1, zorder=1)
    if log:
        ax.set_xscale("log")
        least, most = ax.get_xlim()
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if most < 50 * least else (1,), numticks=7),
            major_formatter=FormatStrFormatter("%g"),
            minor_formatter=NullFormatter(),
        )
    names = table[label].map(method_title) if label == "method" else table[label]
    ax.set_yticks(heights, map(plain, names))
    ax.set(ylim=(y + 0.6, -0.6), xlabel=plain(xlabel))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#EEEEEE")
    ax.set_axisbelow(True)
    return ax


def _heading(ax: Axes, y: float, text: object) -> None:
    """It starts at the edge of a figure that the plot has to itself, and else above the plot."""
    across = ax.figure.transSubfigure if len(ax.figure.axes) == 1 else ax.transAxes
    place = blended_transform_factory(across, ax.transData)
    heading = ax.text(0.01, y, plain(text), transform=place, va="center", weight="bold")
    heading.set(bbox={"color": "white", "pad": 1}, in_layout=False)


def _forest_size(rows: int) -> tuple[float, float]:
    return 8.5, 1.0 + 0.27 * rows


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
        name = method_title(row["method"]) + (f", {cancer}" if cancer == ACROSS else "")
        rows.append(row | {"name": name, "part": False, "pooled": True})
        rows += own.assign(name=own["cohort"], part=True, pooled=False).to_dict("records")
        if pd.notna(row["tau2"]):
            limits = {end: row[f"random_{end}"] for end in ("estimate", "low", "high")}
            name = f"random effects (I² = {row['i2']:.0%})"
            rows.append(row | limits | {"name": name, "part": True, "pooled": False})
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
    ax = _draw_curves(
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

    ax = _draw_curves(predictions, steps, colours, ax, legend="upper right", drawstyle="steps-post")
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
        from sklearn.calibration import calibration_curve  # It loads many models.

        return calibration_curve(
            rows["outcome"], rows["score"], n_bins=_CALIBRATION_BINS, strategy="quantile"
        )[::-1]

    if (with_probabilities := predictions[predictions["is_probability"]]).empty:
        raise InputError(
            f"Calibration needs probabilities of response, and {some(predictions['method'])} "
            "give none. Draw `ucb.pl.roc`, or compare a model such as ridge."
        )
    ax = _draw_curves(with_probabilities, fifths, colours, ax, marker="o", markersize=4)
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.set(xlabel="Predicted probability of response", ylabel="Share who responded")
    return ax


def _draw_curves(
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
        names.append(legend_name(method))
    ax.legend(lines, names, loc=legend)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    return ax


@shared_parameters
def decision_curves(
    table: pd.DataFrame, *, colours: Colours = None, ax: Axes | None = None
) -> Axes:
    """Net benefit against the threshold. A dashed line is a method without probabilities.

    Parameters
    ----------
    table
        One result of `ucb.decision_curves`.
    {method_colours}
    {ax}

    Returns
    -------
    The axes.
    """
    if table.empty or (table.groupby("threshold")[["treat_all", "n"]].nunique() > 1).any(axis=None):
        raise InputError("Curves must share their patients. Draw one `ucb.decision_curves` table.")
    ax, table = axes(ax, (6, 4.5)), table.sort_values("threshold", kind="stable")
    lines, names = [], []
    for number, (method, rows) in enumerate(table.groupby("method", sort=False)):
        dashes = "-" if rows["basis"].iloc[0] == "probability" else "--"
        ink = colour(number, method, colours)
        lines += ax.plot(rows["threshold"], rows["net_benefit"], dashes, color=ink)
        names.append(legend_name(method) + (" (optimistic)" if rows["derived_here"].any() else ""))
    everyone = table.drop_duplicates("threshold")
    lines += ax.plot(everyone["threshold"], everyone["treat_all"], color=GREY, linewidth=1)
    lines.append(ax.axhline(0, color=GREY, linestyle=":", linewidth=1))
    ax.legend(lines, [*names, "Treat all", "Treat none"], loc="upper right")
    top = max(table[["net_benefit", "treat_all"]].to_numpy().max(), 0.05)
    ax.set(xlabel="Chance of response at which to treat", ylabel="Net benefit")
    ax.set_ylim(-0.25 * top, 1.1 * top)
    ax.margins(x=0)
    return ax


@shared_parameters
def optimism(
    as_published: float,
    published_null: Sequence[float],
    nested: Sequence[float],
    nested_null: Sequence[float],
    *,
    metric: str = "ROC-AUC",
    chance: float = 0.5,
    ax: Axes | None = None,
) -> Axes:
    """Each protocol's estimate on the real labels, beside its estimates on shuffled ones.

    Parameters
    ----------
    as_published
        The estimate by the paper's own protocol.
    published_null
        That protocol's estimates on shuffled labels; NaN where it selected nothing.
    nested
        The nested estimate, and the two ends of its interval.
    nested_null
        The nested estimates on shuffled labels.
    metric
        What is estimated.
    chance
        Where to draw the line of chance.
    {ax}

    Returns
    -------
    The axes.
    """
    ax = axes(ax, (6.5, 3.2))
    estimate, low, high = nested
    for row, every in enumerate((published_null, nested_null)):
        null = [value for value in every if not np.isnan(value)]
        if empty := len(every) - len(null):
            note = f"Nothing selected in {empty} of {len(every)} shuffles"
            ax.text(0.02, row + 0.48, note, transform=ax.get_yaxis_transform(), size=9)
        label = "Shuffled labels, and their mean" if row else None
        heights = row + 0.2 + np.linspace(-0.07, 0.07, len(null))
        ax.scatter(null, heights, s=14, color=GREY, alpha=0.7, linewidths=0, label=label)
        if null:
            ax.vlines(np.mean(null), row + 0.06, row + 0.34, color="black", linewidth=1.2)
    ax.hlines(0.85, low, high, color=COLOURS[0])
    real = (as_published, estimate)
    ax.scatter(real, (-0.15, 0.85), s=55, color=COLOURS[0], zorder=3, label="Real labels")
    for value, height in zip(real, (-0.15, 0.85), strict=True):
        ax.annotate(
            f"{value:.2f}", (value, height), (0, 7), textcoords="offset points", ha="center"
        )
    ax.axvline(chance, color=GREY, linestyle="--", linewidth=0.8)
    ax.set_yticks((0, 1), ("As published", "Nested"))
    ax.set(ylim=(1.5, -0.55), xlabel=plain(metric))
    ax.tick_params(axis="y", length=0)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax
