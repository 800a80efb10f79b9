"""Forest plots and tables of every method: in whole cohorts, pooled, and in subgroups."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.pooling import MINUS
from uc_bridge.pl.forest_plot import pooled_forest
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.answer import LEAST_POOLED
from uc_bridge.report.featured import Featured
from uc_bridge.report.forests import ROW_INCHES, column_forest, group_name, hollow, overview_methods
from uc_bridge.report.page import PAGE, Block, Heading, Picture, Section, Table, Text, new_figure
from uc_bridge.report.wording import heading, interval, judged, metric_table, of


def performance(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(judged(result)))
    return Section("Every method", blocks, "the ranking in each cohort, and all metrics")


def subgroups(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(judged(result, subgroups=True)))
    intro = Text(
        "The same held-out scores, judged within each subgroup. Models were not refitted. "
        "Each interval is for one method and subgroup alone."
    )
    gist = f"by {result.run['parameters']['by']}"
    return Section("Subgroups", [intro, *blocks] if blocks else [], gist)


def _cohorts(result: Evaluation, keys: list[tuple[str, str]]) -> list[Block]:
    """The figures first, so that they stand side by side."""
    featured = Featured.of(result)
    blocks = [block for key in keys for block in _blocks(result, *key, featured)]
    return sorted(blocks, key=lambda block: not isinstance(block, Picture))


def _blocks(result: Evaluation, cohort: str, endpoint: str, featured: Featured) -> Iterator[Block]:
    rows = of(result.headline, cohort, endpoint).dropna(subset="estimate")
    if rows.empty:
        return
    rows = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])
    metric, title = METRIC_LABELS[rows["metric"].iloc[0]], heading(result, cohort, endpoint)
    ranking = of(result.ranking, cohort, endpoint).set_index("method")
    table = metric_table(of(result.metrics, cohort, endpoint), rows["method"])
    table.insert(3, "Against chance", table["Method"].map(ranking["verdict"]).fillna("not ranked"))
    if (ranking["n"] > ranking["common_n"]).any():
        common = table["Method"].map(ranking["common_estimate"].map("{:.2f}".format, "ignore"))
        table.insert(4, f"On the {ranking['common_n'].iloc[0]} that all can score", common)
    table["Protocol"] = (
        rows["protocol"]
        .where(~rows["transductive"], rows["protocol"] + ", transductive")
        .to_numpy()
    )
    if cohort not in result.patients or not rows["method"].isin(overview_methods(result)).all():
        grouped = rows.assign(group=group_name(result, cohort, endpoint))
        figure = column_forest(grouped, metric, 0.5, featured.colours)
        drawn = rows[["method", "metric", "estimate", "low", "high", "n", "derived_here"]]
        name, caption = f"Forest plot, {cohort}, {endpoint}", f"{title}.{hollow(rows)}"
        yield Picture(name, figure, caption, table.iloc[:, :3], drawn)
    yield Heading(title)
    yield Table(table)


def pooled(result: Evaluation) -> Section:
    if result.pooled.empty:
        return Section("Pooled cohorts")
    featured, rows = Featured.of(result), result.pooled
    text = "By random effects, over the cohorts that were not trained on."
    if rows["cohorts"].max() < LEAST_POOLED:
        text += " Two cohorts cannot show how much cohorts differ, so the intervals are very wide."
    blocks: list[Block] = [Text(text)]
    for metric, own in rows.groupby("metric", sort=False):
        name, _, marker = str(metric).partition(MINUS)
        title = METRIC_LABELS[name] + (f" less that of {BENCHMARKS[marker]}" if marker else "")
        if not marker and len(drawn := own[own["method"].isin(featured.drawn)]):
            blocks.append(_pooled_picture(result, drawn, featured))
        table = own.assign(estimate=own.apply(interval, axis=1))
        table = table[["method", "estimate", "tau2", "cohorts", "n"]].rename(columns=str.capitalize)
        blocks.append(Table(table, title))
    return Section("Pooled cohorts", blocks, "one figure over the external cohorts")


def _pooled_picture(result: Evaluation, rows: pd.DataFrame, featured: Featured) -> Picture:
    metric = rows["metric"].iloc[0]
    figure = new_figure(PAGE, 0.5 + ROW_INCHES * (rows["cohorts"] + 1).sum())
    pooled_forest(
        result, metric, methods=featured.drawn, colours=featured.colours, ax=figure.subplots()
    )
    parts = result.pooled_from.merge(rows[["method", "metric"]])
    numbers = pd.concat([rows.assign(cohort="pooled"), parts]).sort_values("method", kind="stable")
    numbers = numbers[["method", "cohort", "estimate", "low", "high", "n"]]
    return Picture(f"Pooled, {metric}", figure, "Each cohort, and pooled (diamonds).", numbers)
