"""Forest plots and tables of every metric, for whole cohorts and for subgroups."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.forest_plot import forest, forest_size, pooled_forest
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Block, Heading, Picture, Section, Table, Text, new_figure
from uc_bridge.report.wording import heading, interval, judged, of

_POOLED_SHOWN = 6


def performance(result: Evaluation) -> Section:
    return Section("Performance", [b for key in judged(result) for b in _blocks(result, *key)])


def subgroups(result: Evaluation) -> Section:
    blocks = [b for key in judged(result, subgroups=True) for b in _blocks(result, *key)]
    intro = Text(
        "The same held-out scores, judged within each subgroup. Models were not refitted. "
        "Each interval is for one method and subgroup alone."
    )
    return Section("Subgroups", [intro, *blocks] if blocks else [])


def pooled(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for metric, rows in result.pooled.groupby("metric", sort=False):
        figure = new_figure(*forest_size((rows["cohorts"].head(_POOLED_SHOWN) + 1).sum()))
        ax = pooled_forest(result, str(metric), top=_POOLED_SHOWN, ax=figure.subplots())
        caption = "The leading methods in each cohort, and pooled by random effects (diamonds)."
        table = rows.assign(estimate=rows.apply(interval, axis=1))
        table = table[["method", "estimate", "tau2", "cohorts", "n"]].rename(columns=str.capitalize)
        blocks.append(Picture(f"Pooled, {metric}", figure, caption))
        blocks.append(Table(table, f"{ax.get_xlabel()} of every method", folded=True))
    return Section("Pooled cohorts", blocks)


def _blocks(result: Evaluation, cohort: str, endpoint: str) -> Iterator[Block]:
    rows = of(result.headline, cohort, endpoint).dropna(subset="estimate")
    if rows.empty:
        return
    rows = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    marked = rows.assign(method=rows["method"] + rows["transductive"].map({True: " †", False: ""}))
    figure = new_figure(*forest_size(len(rows)))
    forest(marked, xlabel=metric, null=0.5, muted="derived_here", ax=figure.subplots())
    caption = f"{metric} with 95% intervals; n is the number of patients that a method can score."
    ranking = of(result.ranking, cohort, endpoint).set_index("method")
    if uneven := (ranking["n"] > ranking["common_n"]).any():
        caption += " They are not the same patients: the table also has a figure on common ones."
    if rows["derived_here"].any():
        caption += " Hollow: derived from this cohort, and not ranked."
    if rows["transductive"].any():
        caption += " † Transductive: it saw the test patients' inputs, never their outcomes."
    yield Heading(heading(result, cohort, endpoint))
    yield Picture(f"Forest plot, {cohort}, {endpoint}", figure, caption)
    everything = of(result.metrics, cohort, endpoint)
    table = _wide(everything, rows)
    if uneven:
        common = table["Method"].map(ranking["common_estimate"].round(2))
        table.insert(3, f"{metric} on the {ranking['common_n'].iloc[0]} common", common)
    yield Table(table, "All metrics, with 95% intervals", folded=True)


def _wide(metrics: pd.DataFrame, headline: pd.DataFrame) -> pd.DataFrame:
    texts = metrics.assign(text=metrics.apply(interval, axis=1))
    wide = texts.pivot(index="method", columns="metric", values="text")
    wide = wide[[name for name in METRIC_LABELS if name in wide]].rename(columns=METRIC_LABELS)
    table = headline[["method", "protocol", "n"]].join(wide, on="method")
    return table.rename(columns={"method": "Method", "protocol": "Protocol"})
