"""The section on sample quality: depth, outliers and sex."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from uc_bridge.pl.style import GREY, axes, colour, plain
from uc_bridge.report.page import (
    COLUMN,
    PAGE,
    Block,
    Picture,
    Section,
    TableBlock,
    Text,
    new_figure,
)
from uc_bridge.tl.sample_quality import OUTLIER_Z, SHALLOW, Components

_RULES = (
    f"No sample was removed. A small library has under {SHALLOW:.0%} of the reads of its cohort's "
    "median sample. An outlier's expression lies far from the average of its cohort (a robust "
    f"z-score above {OUTLIER_Z}). A sex mismatch can mean that samples were swapped: it is a woman "
    "whose sample expresses Y genes, or a man whose sample expresses XIST and no Y genes. Tumours "
    "can lose their Y chromosome, so silent Y genes alone are not flagged. The file quality.tsv "
    "has every sample."
)


def quality(table: pd.DataFrame, components: Components | None) -> Section:
    """`table` is that of `tl.quality`, with the columns `sample`, `pc1` and `pc2`."""
    summary = pd.DataFrame(
        [_quality_summary(*item) for item in table.groupby("cohort", sort=False)]
    )
    blocks: list[Block] = [
        TableBlock(summary),
        Text(_RULES),
        *_quality_figure(table, components),
        *_sex_figure(table),
    ]
    if len(flagged := table.loc[table["flags"] != "", ["cohort", "sample", "flags"]]):
        rows = flagged.set_axis(["Cohort", "Sample", "Why"], axis=1)
        blocks.append(TableBlock(rows, f"Flagged samples: {len(flagged)}"))
    return Section("Sample quality", blocks, f"checks flag {len(flagged)} of {len(table)} samples")


def _quality_summary(cohort: object, rows: pd.DataFrame) -> dict[str, object]:
    millions = rows["library_size"].dropna() / 1e6
    checked = rows["sex"].notna() & rows["expressed_sex"].notna()
    silent = ((rows["sex"] == "M") & (rows["expressed_sex"] == "no Y")).sum()

    def count(flag: str) -> int:
        return int(rows["flags"].str.contains(flag).sum())

    if checked.any():
        sex = f"{count('sex mismatch')} of {checked.sum()}"
        sex += f"; men with no Y: {silent}" if silent else ""
    elif rows["sex"].isna().all():
        sex = "sex not recorded"
    elif rows[["xist", "y_genes"]].isna().all(axis=None):
        sex = "XIST and Y genes not measured"
    else:
        sex = "XIST and Y genes do not part the recorded sexes"
    return {
        "Cohort": cohort,
        "Samples": len(rows),
        "Million reads: median (range)": (
            f"{millions.median():.3g} ({millions.min():.3g} to {millions.max():.3g})"
            if len(millions)
            else "no counts"
        ),
        "Small libraries": str(count("small library")) if len(millions) else "",
        "Outliers": str(count("outlier")) if rows["distance_z"].notna().any() else "not judged",
        "Sex mismatches": sex,
    }


def _quality_figure(table: pd.DataFrame, components: Components | None) -> Iterator[Picture]:
    has_counts = bool((table["library_size"] > 0).any())
    count = int(has_counts) + int(components is not None)
    if not count:
        return
    figure = new_figure(COLUMN if count == 1 else PAGE, 3)
    spaces = [axes(ax) for ax in figure.subplots(1, count, squeeze=False)[0]]
    caption = "A point per sample; flagged ones are ringed."
    if components:
        _draw_components(table, components, spaces[0])
        caption += f" The components are of {components.genes:,} variable genes"
        apart = ", z-scored within each cohort because the scales differ."
        caption += apart if components.standardised else "."
    if has_counts:
        _draw_library_sizes(table, spaces[-1])
    drawn = table[["cohort", "sample", "pc1", "pc2", "library_size", "flags"]]
    name = "Components and library sizes" if components else "Library sizes"
    yield Picture(name, figure, caption, points=drawn)


def _sex_figure(table: pd.DataFrame) -> Iterator[Picture]:
    """A panel per cohort, since each has its own scale and its own markers."""
    measured = table.dropna(subset=["xist", "y_genes"], how="all").groupby("cohort", sort=False)
    if not (count := measured.ngroups):
        return
    columns, rows = min(count, 3), (count + 2) // 3
    figure = new_figure(COLUMN if columns == 1 else PAGE, 2.7 * rows)
    for number, (name, part) in enumerate(measured, start=1):
        ax = axes(figure.add_subplot(rows, columns, number))
        _draw_sex(part, ax)
        ax.set_title(plain(name), pad=18)
    caption = "Recorded sex against expression, on each cohort's scale. Flagged samples are ringed."
    drawn = table[["cohort", "sample", "sex", "xist", "y_genes", "flags"]]
    yield Picture("Recorded and expressed sex", figure, caption, points=drawn)


def _points(ax: Axes, rows: pd.DataFrame, x: str, y: str, shade: str, flag: str) -> Artist:
    ringed = rows[rows["flags"].str.contains(flag)]
    ax.scatter(ringed[x], ringed[y], s=60, facecolors="none", edgecolors="black", zorder=3)
    return ax.scatter(rows[x], rows[y], s=12, color=shade, alpha=0.7, linewidths=0)


def _draw_components(table: pd.DataFrame, components: Components, ax: Axes) -> None:
    drawn = {
        plain(name): _points(ax, rows, "pc1", "pc2", colour(number), "outlier")
        for number, (name, rows) in enumerate(table.groupby("cohort", sort=False))
    }
    first, second = components.explained
    ax.set(xlabel=f"PC1 ({first:.0%})", ylabel=f"PC2 ({second:.0%})")
    legend_above(ax, drawn)


def _draw_library_sizes(table: pd.DataFrame, ax: Axes) -> None:
    ticks: dict[str, int] = {}
    for number, (name, rows) in enumerate(table.groupby("cohort", sort=False)):
        if len(rows := rows[rows["library_size"] > 0]):
            rows = rows.assign(x=len(ticks) + _jitter(len(rows)), y=rows["library_size"] / 1e6)
            _points(ax, rows, "x", "y", colour(number), "small library")
            ticks[plain(name)] = len(ticks)
    ax.set_xticks(list(ticks.values()), list(ticks), rotation=30 if len(ticks) > 2 else 0)
    ax.set(ylabel="Million reads", xlim=(-0.6, len(ticks) - 0.4), ylim=(0, None))


def _draw_sex(table: pd.DataFrame, ax: Axes) -> None:
    """XIST against Y genes where every sample that has one has both; else the one by sex."""
    table = table.assign(sex=table["sex"].fillna("not recorded"))
    labels = {"y_genes": "Y genes (mean)", "xist": "XIST"}
    marker = "y_genes" if table["y_genes"].notna().any() else "xist"
    table = table.dropna(subset=marker)
    both = marker != "xist" and table["xist"].notna().all()
    shades, drawn = {"F": colour(3), "M": colour(5)}, {}
    for number, (sex, rows) in enumerate(table.groupby("sex")):
        rows = rows.assign(x=rows["xist"] if both else number + _jitter(len(rows)))
        drawn[str(sex)] = _points(ax, rows, "x", marker, shades.get(str(sex), GREY), "sex|XIST")
    ax.set(xlabel="XIST" if both else "Recorded sex", ylabel=labels[marker])
    if both:
        legend_above(ax, drawn)
    else:
        ax.set_xticks(range(len(drawn)), list(drawn))


def legend_above(
    ax: Axes, drawn: Mapping[str, Artist], columns: int = 3, title: str | None = None
) -> None:
    ax.legend(
        drawn.values(),
        drawn,
        frameon=False,
        ncols=columns,
        title=title,
        alignment="left",
        columnspacing=0.6,
        handletextpad=0,
        borderaxespad=0,
        loc="lower left",
        bbox_to_anchor=(0, 1),
    )


def _jitter(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.25, 0.25, count)
