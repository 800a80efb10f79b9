"""Strips of sample annotation above a matrix, and their legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from uc_bridge.categories import GroupBy, column_of
from uc_bridge.errors import InputError
from uc_bridge.pl.style import COLOURS, plain

MISSING = "#E6E6E6"
_MOST_LEVELS = 20
_MOST_NUMERIC_LEVELS = 5
_RAMPS = ("Purples", "Greens", "Oranges", "Blues")
_PALETTES = (COLOURS, colormaps["Set2"](range(7)), colormaps["Dark2"](range(7)))

Entry = tuple[str, Any]
"""A line of the legend and its colour. A heading has None."""


def track_table(
    obs: pd.DataFrame, groupby: GroupBy | None, annotations: Sequence[str]
) -> pd.DataFrame:
    """A column for each strip: the groups, then the annotations."""
    names = [annotations] if isinstance(annotations, str) else list(annotations)
    strips = {name: column_of(obs, name) for name in names}
    if groupby is not None:
        groups = column_of(obs, groupby)
        # Groups such as `obs["tmb"] > 10` keep the name of the column that they were made from.
        is_namesake = not isinstance(groupby, str) and groups.name in strips
        strips = {f"{groups.name} group" if is_namesake else str(groups.name): groups} | strips
    return pd.DataFrame(strips, index=obs.index)


def draw_tracks(ax: Axes, obs: pd.DataFrame, row_height: float) -> tuple[list[Entry], float]:
    """Draw a strip per column above `ax`. Returns the legend's lines, and where the strips end."""
    columns = list(obs)
    if not columns:
        return [], 1.0
    entries: list[Entry] = []
    strips = []
    for number, name in enumerate(columns):
        colours, levels = _colours(obs[name], number)
        colours[obs[name].isna().to_numpy()] = to_rgba(MISSING)
        strips.append(colours)
        entries += [(name, None), *levels, *[("missing", MISSING)] * int(obs[name].isna().any())]
    height = row_height * len(columns)
    strip = ax.inset_axes((0, 1.01, 1, height), label="tracks")
    strip.imshow(np.array(strips), aspect="auto", interpolation="nearest")
    strip.hlines(np.arange(len(columns) - 1) + 0.5, -0.5, len(obs) - 0.5, color="white")
    strip.set_yticks(range(len(columns)), map(plain, columns), fontsize=8)
    bare(strip)
    return entries, 1.01 + height


def _colours(column: pd.Series, number: int) -> tuple[np.ndarray, list[Entry]]:
    if column.dtype.kind in "iuf" and column.notna().any():
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        levels = np.unique(numbers[~np.isnan(numbers)])
        if len(levels) > _MOST_NUMERIC_LEVELS:
            # Percentiles, so that one extreme TMB does not wash out the rest.
            ends = np.nanpercentile(numbers, [5, 95])
            levels = ends if ends[0] < ends[1] else levels[[0, -1]]
            labels = [f"{levels[0]:.3g} or less", f"{levels[1]:.3g} or more"]
        else:
            labels = [f"{level:g}" for level in levels]
        ramp = colormaps[_RAMPS[number % len(_RAMPS)]]
        shades = np.array(ramp(np.interp(np.r_[levels, numbers], levels[[0, -1]], (0.25, 1))))
        return shades[len(levels) :], list(zip(labels, shades, strict=False))
    groups = column.astype("category").cat.remove_unused_categories()
    names = groups.cat.categories
    if len(names) > _MOST_LEVELS:
        raise InputError(
            f"Column '{column.name}' has {len(names)} values, too many to colour. Merge them."
        )
    palette = _PALETTES[number % len(_PALETTES)]
    if len(names) > len(palette):
        palette = colormaps["tab20"](range(_MOST_LEVELS))
    shades = np.array([to_rgba(shade) for shade in palette])
    return shades[groups.cat.codes], list(zip(map(str, names), shades, strict=False))


def draw_legend(ax: Axes, entries: Sequence[Entry], points: float, top: float) -> None:
    """Draw the legend `points` to the right of `ax`: a fixed gap, which a layout can allow for."""
    if not entries:
        return
    patches = [Patch(facecolor="none" if shade is None else shade) for _, shade in entries]
    legend = ax.legend(
        patches,
        [plain(text) for text, _ in entries],
        loc="upper left",
        bbox_to_anchor=(1, top),
        bbox_transform=ax.transAxes + ScaledTranslation(points / 72, 0, ax.figure.dpi_scale_trans),
        frameon=False,
        fontsize=8,
        labelspacing=0.25,
        handlelength=1,
        borderaxespad=0,
        ncols=1 + len(entries) // 40,
    )
    for text, (_, shade) in zip(legend.get_texts(), entries, strict=True):
        text.set_fontweight("bold" if shade is None else "normal")


def bare(ax: Axes) -> None:
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def boundaries(labels: Sequence[object]) -> np.ndarray:
    """Where one run of equal labels meets the next, in the coordinates of an image."""
    return np.flatnonzero(np.diff(pd.factorize(pd.Series(labels))[0])) + 0.5
