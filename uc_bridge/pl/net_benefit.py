"""Decision curves."""

import pandas as pd
from matplotlib.axes import Axes

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.pl.style import GREY, Colours, axes, colour, plain, short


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
        names.append(plain(short(method)) + (" (optimistic)" if rows["derived_here"].any() else ""))
    everyone = table.drop_duplicates("threshold")
    lines += ax.plot(everyone["threshold"], everyone["treat_all"], color=GREY, linewidth=1)
    lines.append(ax.axhline(0, color=GREY, linestyle=":", linewidth=1))
    ax.legend(lines, [*names, "Treat all", "Treat none"], loc="upper right", fontsize="small")
    top = max(table[["net_benefit", "treat_all"]].to_numpy().max(), 0.05)
    ax.set(xlabel="Chance of response at which to treat", ylabel="Net benefit")
    ax.set_ylim(-0.25 * top, 1.1 * top)
    ax.margins(x=0)
    return ax
