"""How much of a published estimate is left when nothing is learned from the test patients."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from uc_bridge._docs import shared_parameters
from uc_bridge.pl.style import COLOURS, GREY, axes, plain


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
            said = f"Nothing selected in {empty} of {len(every)} shuffles"
            ax.text(0.02, row + 0.48, said, transform=ax.get_yaxis_transform(), size=9)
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
