"""Which features a method relies on, and whether random ones would do."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, some
from uc_bridge.explain.random_genes import RandomGeneControl
from uc_bridge.pl.style import COLOURS, GREY, METRIC_LABELS, axes, plain


@shared_parameters
def importance(
    weights: pd.Series,
    *,
    top: int = 15,
    xlabel: str = "Importance",
    colour: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The largest weights, as bars. Negative ones are orange.

    Parameters
    ----------
    weights
        By feature, as from a fitted method's `importances()`.
    top
        How many features to draw.
    xlabel
        What the weights are.
    colour
        One colour for all bars. The negative ones are then hollow.
    {ax}

    Returns
    -------
    The axes.
    """
    leading = weights.sort_values(key=abs, ascending=False, kind="stable").head(top)
    ax = _bars(leading, leading, colour, ax)
    ax.xaxis.set_major_locator(MaxNLocator(3))
    ax.set_xlabel(plain(xlabel))
    return ax


@shared_parameters
def stability(
    features: pd.DataFrame,
    method: str,
    *,
    top: int = 15,
    colour: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a method chose its steadiest features. Those with a negative weight are orange.

    Parameters
    ----------
    features
        `Comparison.features`.
    method
        Whose features to draw.
    top
        How many features to draw.
    colour
        One colour for all bars. The negative ones are then hollow.
    {ax}

    Returns
    -------
    The axes.
    """
    own = features[features["method"] == method].set_index("feature")
    if own.empty:
        raise InputError(f"'{method}' has no features here. Choose {some(features['method'])}.")
    own = own.sort_values(["share_of_fits", "mean_weight"], key=abs, ascending=False).head(top)
    ax = _bars(own["share_of_fits"], own["mean_weight"], colour, ax)
    ax.set(xlim=(0, 1), xticks=(0, 0.5, 1), xlabel="Fits that use it")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


@shared_parameters
def random_genes(control: RandomGeneControl, *, ax: Axes | None = None) -> Axes:
    """The method's estimate against those of its refits on random genes.

    Parameters
    ----------
    control
        From `ucb.random_gene_control`.
    {ax}

    Returns
    -------
    The axes.
    """
    ax = axes(ax, (5.5, 3.4))
    ax.hist(control.random, bins="auto", color=GREY, edgecolor="white", label="Random genes")
    label = f"Its own genes (p = {control.p_value:.2g})"
    ax.axvline(control.estimate, color=COLOURS[0], linewidth=2, label=label)
    ax.set(xlabel=METRIC_LABELS[control.metric], ylabel="Draws", title=plain(control.method))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(y=0.3)
    ax.legend(loc="upper left", frameon=False)
    return ax


def _bars(lengths: pd.Series, signs: pd.Series, colour: str | None, ax: Axes | None) -> Axes:
    ax = axes(ax, (4.5, 1.0 + 0.24 * len(lengths)))
    fills = [((colour, "white") if colour else COLOURS)[int(sign < 0)] for sign in signs]
    ax.barh(range(len(lengths)), lengths, color=fills, edgecolor=colour, linewidth=0.8)
    ax.set_yticks(range(len(lengths)), map(plain, lengths.index))
    ax.set_ylim(len(lengths) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax
