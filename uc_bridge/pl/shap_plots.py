"""SHAP values: a summary over patients, and how two features act together."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FormatStrFormatter

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.explain.explanation import OTHER, Explanation
from uc_bridge.pl.style import COLOURS, GREY, axes, plain

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("level", [COLOURS[0], "#DDDDDD", COLOURS[1]])
_SWARM_BINS = 80


@shared_parameters
def shap_summary(explanation: Explanation, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """A row for each leading feature, and a dot per patient, coloured by the feature's rank.

    Parameters
    ----------
    explanation
        The SHAP values of a model.
    top
        How many features get a row. The rest are summed in one more.
    {ax}

    Returns
    -------
    The axes.
    """
    values = explanation.values.iloc[:, :top].copy()
    if explanation.values.shape[1] > top:
        values[OTHER] = explanation.values.iloc[:, top:].sum(axis=1)
    if values.empty:
        raise InputError("The model uses no feature, so there is nothing to draw.")
    ax = axes(ax, (7, 1.2 + 0.36 * values.shape[1]))
    edges = np.linspace(values.min(axis=None), values.max(axis=None), _SWARM_BINS)
    levels = explanation.features.reindex(columns=values.columns)
    for y, name in enumerate(values):
        _dots(ax, values[name], y + _swarm(np.digitize(values[name], edges)), levels[name], 9)
    ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    ax.set_yticks(range(values.shape[1]), map(plain, values.columns))
    ax.set(ylim=(values.shape[1] - 0.4, -0.6), xlabel=f"SHAP value ({explanation.scale})")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    _colour_bar(ax, "Feature value")
    return ax


@shared_parameters
def shap_interaction(
    explanation: Explanation,
    first: str | None = None,
    second: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How two features act together. Those not named are from the strongest interaction.

    Parameters
    ----------
    explanation
        The SHAP values of a model.
    first
        The feature along the x axis.
    second
        The feature that colours the dots.
    {ax}

    Returns
    -------
    The axes.
    """
    if first is None or second is None:
        pairs = explanation.strongest_interactions()[["first", "second"]].to_numpy()
        named = second if first is None else first
        pair = next((pair for pair in pairs if named is None or named in pair), None)
        if pair is None:
            wanted = "" if named is None else f" with '{named}'"
            raise InputError(f"There is no pair of features{wanted}. Raise max_features.")
        partners = (name for name in pair if name != named)
        first, second = first or next(partners), second or next(partners)
    effect, level = explanation.interaction(first, second), explanation.features[first]
    ax = axes(ax)
    _dots(ax, level, effect, explanation.features[second], 16)
    ax.axhline(0, color=GREY, linewidth=1, zorder=0)
    if level.min() > 0 and level.max() > 100 * level.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.set(xlabel=plain(first), ylabel=f"SHAP interaction value ({explanation.scale})")
    _colour_bar(ax, second)
    return ax


def _dots(ax: Axes, x: pd.Series, y: pd.Series | Floats, level: pd.Series, size: float) -> None:
    colours = _LOW_TO_HIGH(((level.rank() - 0.5) / level.count()).to_numpy())
    colours[level.isna().to_numpy()] = (0.3, 0.3, 0.3, 1)
    ax.scatter(x, y, s=size, c=colours, linewidths=0)


def _swarm(bins: np.ndarray) -> Floats:
    """Offsets that stack the dots of a bin on either side of the line."""
    place = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    layer = (place + 1) // 2 * (-1.0) ** place
    return 0.4 * layer / max(np.abs(layer).max(), 6)


def _colour_bar(ax: Axes, label: str) -> None:
    bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=30, pad=0.02)
    bar.set_ticks([0, 1], labels=["Low", "High"])
    bar.set_label(plain(label), labelpad=-12)
    bar.outline.set_visible(False)
