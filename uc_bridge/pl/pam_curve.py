"""PAM's cross-validated error along its thresholds."""

import numpy as np
from matplotlib.axes import Axes

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.pl.style import GREY, axes, colour, plain
from uc_bridge.r.adapters.pamr import PamFit


@shared_parameters
def pam_error(fit: PamFit, *, by_class: bool = True, ax: Axes | None = None) -> Axes:
    """PAM's cross-validated error along its thresholds, with gene counts on the top axis.

    Parameters
    ----------
    fit
        From `ucb.r.pamr` with `folds`, or `subtypes.pam`.
    by_class
        Also draw each class's error.
    {ax}

    Returns
    -------
    The axes.
    """
    curve = fit.curve
    if curve["error"].isna().all():
        raise InputError("This fit was not cross-validated. Train it with `folds`.")
    ax = axes(ax, (7.5, 4.2))
    lines = ax.plot(curve["threshold"], curve["error"], "o-", color="black", markersize=3, zorder=3)
    labels = ["All samples"]
    for number, name in enumerate(fit.classes if by_class else ()):
        lines += ax.plot(fit.thresholds, fit.cv_errors[:, number], color=colour(number), lw=1.2)
        labels.append(plain(name))
    lines.append(ax.axvline(fit.threshold, color=GREY, linestyle="--", linewidth=1))
    labels.append(f"Chosen: {fit.threshold:.3g}, {len(fit.genes):,} genes")
    ax.set(xlabel="Shrinkage threshold", ylabel="Cross-validated error", ylim=(-0.02, 1.02))
    shown = np.unique(np.linspace(0, len(curve) - 1, 7).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(fit.thresholds[shown], [f"{size:,}" for size in fit.sizes[shown]])
    top.set_xlabel("Genes")
    ax.legend(lines, labels, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
