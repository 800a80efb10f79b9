"""The figures of a profile's report."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from uc_bridge import pl
from uc_bridge.categories import level_text
from uc_bridge.cohort import Outcome
from uc_bridge.genes.mutations import ALTERED, lacks_copy_number
from uc_bridge.pl.style import COLOURS, GREY, axes, plain, short
from uc_bridge.report.page import COLUMN, PAGE, Picture, new_figure
from uc_bridge.report.quality import legend_above
from uc_bridge.report.wording import ENDPOINT_NAMES, ratio_name
from uc_bridge.stats.intervals import wilson
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.tl.associations import MIN_GROUP
from uc_bridge.tl.sample_quality import Components
from uc_bridge.tl.subtype_assignment import CLOSE_CALL, CONSENSUS_CLASSES

_CLASS_COLOURS = {name: about.colour for name, about in CONSENSUS_CLASSES.items()}
_CLASS_TITLES = [about.title.capitalize() for about in CONSENSUS_CLASSES.values()]
TRACK_COLOURS = {
    "Class_colors": list(_CLASS_COLOURS.values()),
    "Response_colors": ["#B795DB", "#4B1E78"],
    "Survival_colors": ["#A9BCC6", "#222222"],
}
_UNKNOWN = "#CCCCCC"
_MOST_BATCHES = 20
_GENES_IN_OVERVIEW = 10


def _share_bars(names: list[str], rows: pd.DataFrame, colours: list[str], label: str) -> Picture:
    """Bars of `count` in `n`, with Wilson's intervals."""
    share = (rows["count"] / rows["n"]).to_numpy()
    low, high = np.transpose([wilson(*each) for each in zip(share, rows["n"], strict=True)])
    figure = new_figure(COLUMN, 0.6 + 0.25 * len(names))
    ax, places = axes(figure.subplots()), np.arange(len(names))
    ax.barh(places, share, color=colours)
    ax.hlines(places, low, high, color="black", linewidth=0.8)
    for place, end, count in zip(places, high, rows["count"], strict=True):
        text = f"n = {count:,.0f}"
        ax.annotate(text, (end, place), (3, 0), textcoords="offset points", va="center")
    ax.set_yticks(places, map(plain, names))
    ax.set(xlabel="Share of patients", xlim=(0, 1.3 * high.max()), ylim=(len(names) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5])
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1, ax.get_xlim()[1])])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = f"{label}. The lines are 95% intervals, and n is the number of patients."
    points = rows.assign(share=share, low=low, high=high).rename_axis("name").reset_index()
    return Picture(label, figure, caption, points=points, aggregate=True)


def class_shares(classes: pd.DataFrame) -> Picture:
    rows = classes["class"].value_counts(sort=False).to_frame("count").assign(n=len(classes))
    return _share_bars(_CLASS_TITLES, rows, list(_CLASS_COLOURS.values()), "The consensus classes")


def altered_shares(table: pd.DataFrame) -> Picture | None:
    rows = table.dropna(subset="frequency").nlargest(_GENES_IN_OVERVIEW, "frequency")
    if rows.empty:
        return None
    rows = rows[["altered", "n"]].rename(columns={"altered": "count"})
    return _share_bars(rows.index.tolist(), rows, [COLOURS[5]], "The most often altered genes")


def class_correlations(row: pd.Series) -> Picture:
    correlations = row[list(CONSENSUS_CLASSES)].astype(float)
    figure = new_figure(COLUMN, 2.1)
    ax = axes(figure.subplots())
    colours = [
        _CLASS_COLOURS[name] if name == row["class"] else _UNKNOWN for name in correlations.index
    ]
    ax.bar_label(ax.barh(_CLASS_TITLES, correlations, color=colours), fmt="%.2f", padding=2)
    ax.invert_yaxis()
    ax.set(xlabel="Correlation with the class", xlim=(min(0, correlations.min() - 0.15), 1))
    points = correlations.rename_axis("class").reset_index(name="correlation")
    caption = "How like each consensus class the tumour is. The highest decides."
    return Picture("Correlations with the classes", figure, caption, points=points)


def class_certainty(classes: pd.DataFrame) -> Picture:
    figure = new_figure(COLUMN, 3.1)
    ax = axes(figure.subplots())
    drawn = {
        name: ax.scatter(own["correlation"], own["separation"], 10, _CLASS_COLOURS[name], lw=0)
        for name, own in classes.groupby("class", observed=True)
    }
    ax.axhline(CLOSE_CALL, color=GREY, linestyle=":", linewidth=0.8)
    ax.set(xlabel="Correlation with its class", ylabel="Separation", ylim=(-0.02, 1.02))
    ax.locator_params(axis="x", nbins=5)
    legend_above(ax, drawn)
    caption = "A point for each patient. Those under the dotted line are close to a second class."
    points = classes[["class", "correlation", "separation"]].rename_axis("sample").reset_index()
    return Picture("Certainty of the classes", figure, caption, points=points)


def class_survival(
    classes: pd.Series, observed: Outcome, clusters: np.ndarray, endpoint: str
) -> Iterator[Picture]:
    table = pd.DataFrame({"time": observed.time, "event": observed.event, "class": classes})
    table = table.assign(cluster=clusters).dropna()
    table = table[table.groupby("class", observed=True)["time"].transform("size") >= MIN_GROUP]
    if (count := table["class"].nunique()) < 2:
        return
    figure, name = new_figure(PAGE * 0.7, 3 + 0.15 * count), ENDPOINT_NAMES[endpoint].capitalize()
    ax = pl.kaplan_meier(
        table["time"],
        table["event"],
        table["class"],
        clusters=None if table["cluster"].is_unique else table["cluster"],
        ylabel=name,
        log_rank=False,
        colours=_CLASS_COLOURS,
        ax=figure.subplots(),
    )
    ax.legend().remove()  # The numbers at risk name the curves.
    caption = f"{name} in each class of {MIN_GROUP} patients or more, with 95% bands."
    points = table.drop(columns="cluster").rename_axis("sample").reset_index()
    yield Picture(f"{name} by class", figure, caption, points=points)


def stacked_fractions(fractions: pd.DataFrame, classes: pd.Series | None) -> Picture:
    order = pd.DataFrame({"class": classes, "total": -fractions.sum(axis=1)}, fractions.index)
    order = order.sort_values(["class", "total"])
    table, edges = fractions.loc[order.index], np.arange(len(order) + 1)
    figure = new_figure(PAGE, 2.8)
    ax, below = axes(figure.subplots()), np.zeros(len(table))
    for colour, (name, shares) in zip(colormaps["Paired"](range(12)), table.items(), strict=False):
        ax.stairs(below + shares, edges, baseline=below, fill=True, color=colour, lw=0, label=name)
        below = below + shares.to_numpy()
    sizes = order["class"].value_counts(sort=False).loc[lambda counts: counts > 0]
    ends = sizes.cumsum()
    ax.vlines(ends, 0, below.max(), "black", linewidth=0.6)
    ax.set_xticks(ends - sizes / 2, sizes.index, rotation=40, ha="right", rotation_mode="anchor")
    ax.set(xlim=(0, len(table)), ylim=(0, None), ylabel="Share of cells")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    caption = f"A column for each of {len(table):,} patients, the most infiltrated first"
    caption += " within each class." if len(sizes) else "."
    return Picture(
        "Immune cells", figure, caption, points=table.rename_axis("sample").reset_index()
    )


def score_map(
    name: str, scores: pd.DataFrame, tracks: AnnData, blocks: Mapping[str, list[str]] | None
) -> Picture:
    samples = AnnData(obs=tracks.obs, obsm={"scores": scores}, uns=tracks.uns)
    legend_lines = sum(column.nunique() + 2 for _, column in tracks.obs.items())
    height = max(1.5 + 0.125 * scores.shape[1], 0.9 + 0.16 * legend_lines)
    figure = new_figure(PAGE, height)
    groupby = next((column for column in ("Class", "Response") if column in tracks.obs), None)
    pl.heatmap(
        samples,
        blocks,
        key="scores",
        groupby=groupby,
        annotations=list(tracks.obs),
        ax=figure.subplots(),
    )
    caption = "A column for each sample. Red is above a row's average, and blue is below it."
    return Picture(name, figure, caption, points=scores.rename_axis("sample").reset_index())


def oncoprint(sequenced: AnnData, genes: list[str], tracks: AnnData) -> Picture:
    strips = tracks.obs.loc[sequenced.obs_names].filter(["Class", "Response"])
    drawn = AnnData(
        obs=sequenced.obs.drop(columns=strips.columns, errors="ignore").join(strips),
        var=sequenced.var,
        obsm=dict(sequenced.obsm),
        uns={**sequenced.uns, **tracks.uns},
    )
    del drawn.uns["uc_bridge"]
    figure = new_figure(PAGE, max(1.6 + 0.15 * len(genes), 4.2))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes have them.
        pl.oncoprint(drawn, genes, annotations=list(strips), ax=figure.subplots())
    caption = "A column for each sequenced patient. A cell shows the gene's most disruptive change."
    if lacks_copy_number(sequenced, ALTERED).any():
        caption += " The altered share is only among the patients who have copy-number data."
    return Picture("Oncoprint", figure, caption)


def links(rows: pd.DataFrame, numbers: pd.DataFrame) -> Picture:
    endpoint, places = rows["endpoint"].iloc[0], np.arange(len(rows))
    figure = new_figure(PAGE * 0.75, 0.8 + 0.16 * len(rows))
    ax = axes(figure.subplots())
    ends = rows[["ratio", "low", "high"]].clip(0.01, 100)
    ax.hlines(places, ends["low"], ends["high"], color=COLOURS[0], linewidth=1)
    fill = np.where(rows["p_adjusted"] < SIGNIFICANCE, COLOURS[0], "white")
    ax.scatter(ends["ratio"], places, 18, fill, edgecolors=COLOURS[0], zorder=3)
    ax.axvline(1, color=GREY, linewidth=0.8)
    ax.set_xscale("log")
    span = ends["high"].max() / ends["low"].min()
    steps = (1,) if span > 200 else (1, 2, 5) if span > 6 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_yticks(places, [plain(short(label, 56)) for label in rows["label"]])
    above = "more responses" if endpoint == "response" else "worse survival"
    ax.set(xlabel=f"{ratio_name(endpoint).capitalize()} (above 1: {above})", ylim=(len(rows), -1))
    caption = (
        f"The {len(rows)} features with the smallest p-values, with 95% intervals. A filled point "
        "is significant once the number of tests is allowed for."
    )
    return Picture(f"Links with {ENDPOINT_NAMES[endpoint]}", figure, caption, numbers)


def principal_components(components: Components, groups: pd.DataFrame) -> Picture:
    """A panel for each column of `groups`."""
    count = max(groups.shape[1], 1)
    figure = new_figure(COLUMN if count == 1 else PAGE, 3.1)
    x, y = components.scores[:, :2].T
    panels = [axes(ax) for ax in figure.subplots(1, count, squeeze=False, sharey=True)[0]]
    for ax in panels:
        ax.scatter(x, y, 10, _UNKNOWN if groups.shape[1] else GREY, linewidths=0)
        ax.set_xlabel(f"PC1 ({components.explained[0]:.0%})")
    panels[0].set_ylabel(f"PC2 ({components.explained[1]:.0%})")
    for ax, (name, column) in zip(panels, groups.items(), strict=False):
        levels = column.astype("category").cat.categories
        palette = COLOURS if len(levels) <= len(COLOURS) else colormaps["tab20"](range(20))
        colours = TRACK_COLOURS.get(f"{name}_colors", palette)
        drawn = {}
        for at, level in enumerate(levels):
            if (own := column.isin([level]).to_numpy()).any():
                points = ax.scatter(x[own], y[own], 10, color=colours[at % len(colours)], lw=0)
                drawn[plain(short(level_text(level), 16))] = points
        title = plain(short(name, 30))
        if len(drawn) > _MOST_BATCHES:
            ax.set_title(f"{title}: {len(drawn)} values")
        else:
            legend_above(ax, drawn, columns=2 if count > 2 else 3, title=title)
    caption = (
        f"The two main directions in which {components.genes:,} variable genes differ between "
        "samples. Batches that lie apart suggest a technical difference. Grey is unknown."
    )
    points = groups.assign(pc1=x, pc2=y).rename_axis("sample").reset_index()
    return Picture("Principal components", figure, caption, points=points)
