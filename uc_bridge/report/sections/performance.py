"""Forest plots and tables of every method: in whole cohorts, pooled, and in subgroups."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.pooling import LEAST_FOR_RANDOM_EFFECTS
from uc_bridge.pl.forest_plot import pooled_axis, pooled_forest
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.featured import Featured
from uc_bridge.report.forests import (
    ROW_INCHES,
    column_forest,
    group_name,
    hollow,
    overview_methods,
    pool_name,
)
from uc_bridge.report.page import PAGE, Block, Heading, Picture, Section, Table, Text, new_figure
from uc_bridge.report.wording import (
    heading,
    interval,
    judged,
    metric_table,
    of,
    p_value,
    with_verdicts,
)

_CORRECTED = (
    "These intervals and verdicts are corrected for the number of methods: yours, the built-in "
    "ones and the markers each by themselves."
)
_POOLED = (
    "Each method is pooled over the cohorts that it learned nothing from. The stratified estimate "
    "compares patients only within their own cohort. It carries the verdict, which is about these "
    "cohorts, and is corrected for the number of methods. Random effects ask what other cohorts "
    "like these would show on average, which a few cohorts can say only roughly. I² is the share "
    "of the variation that lies between cohorts."
)


def performance(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(judged(result)))
    return Section("Every method", blocks, "the ranking in each cohort, and all metrics")


def subgroups(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(judged(result, subgroups=True)))
    intro = Text(
        "The same held-out scores, judged within each subgroup. Models were not refitted. "
        "Verdicts and their intervals are also corrected for the number of subgroups."
    )
    gist = f"by {result.run['parameters']['by']}"
    return Section("Subgroups", [intro, *blocks] if blocks else [], gist)


def _cohorts(result: Evaluation, keys: list[tuple[str, str]]) -> list[Block]:
    """The figures first, so that they stand side by side."""
    featured = Featured.of(result)
    blocks = [block for key in keys for block in _blocks(result, *key, featured)]
    return sorted(blocks, key=lambda block: not isinstance(block, Picture))


def _blocks(result: Evaluation, cohort: str, endpoint: str, featured: Featured) -> Iterator[Block]:
    every = with_verdicts(result, cohort, endpoint)
    every = every.sort_values(["derived_here", "estimate"], ascending=[True, False])
    if (rows := every[~every["method"].isin(list(featured.models))]).empty:
        return
    metric, title = METRIC_LABELS[rows["metric"].iloc[0]], heading(result, cohort, endpoint)
    ranking = of(result.ranking, cohort, endpoint).set_index("method")
    table = pd.DataFrame(
        {
            "Method": rows["method"],
            "n": rows["n"],
            metric: rows.apply(interval, axis=1, null=0.5),
            "Against chance": rows["verdict"].fillna("not ranked"),
        }
    )
    if (ranking["n"] > ranking["common_n"]).any():
        common = table["Method"].map(ranking["common_estimate"].map("{:.2f}".format, "ignore"))
        table[f"On the {ranking['common_n'].iloc[0]} that all can score"] = common
    protocol = rows["protocol"]
    table["Protocol"] = protocol.where(~rows["transductive"], protocol + ", transductive")
    on_first_screen = rows["method"].isin(overview_methods(result)).all() and not featured.models
    if cohort not in result.patients or not on_first_screen:
        grouped = rows.assign(group=group_name(result, cohort, endpoint))
        figure = column_forest(grouped, metric, 0.5, featured.colours)
        drawn = rows[["method", "metric", "estimate", "low", "high", "n", "derived_here"]]
        name, caption = f"Forest plot, {cohort}, {endpoint}", f"{title}.{hollow(rows)}"
        yield Picture(name, figure, caption, table.iloc[:, :3], drawn)
    yield Heading(title)
    yield Table(table, _CORRECTED if (ranking["family_size"] > 1).any() else "")
    metrics = metric_table(of(result.metrics, cohort, endpoint), every["method"])
    yield Table(metrics, "All metrics, with uncorrected intervals", folded=True)


def pooled(result: Evaluation) -> Section:
    if result.pooled.empty:
        return Section("Pooled cohorts")
    featured, text = Featured.of(result), _POOLED
    if result.pooled["cohorts"].max() < LEAST_FOR_RANDOM_EFFECTS:
        text += " Two cohorts cannot show how much cohorts differ, so there are no random effects."
    blocks: list[Block] = [Text(text)]
    for cancer, rows in result.pooled.groupby("cancer", sort=False):
        blocks.append(Heading(pool_name(str(cancer))))
        for metric, own in rows.groupby("metric", sort=False):
            title, null = pooled_axis(result, str(metric))
            shown = featured.drawn if null == 0.5 else [featured.subject]
            if len(drawn := own[own["method"].isin(shown)]):
                blocks.append(_pooled_picture(result, drawn, title, featured))
            blocks.append(
                Table(_pooled_table(own, null), title, folded=len(own) > len(featured.drawn))
            )
    return Section("Pooled cohorts", blocks, "one verdict over all the cohorts")


def _pooled_table(rows: pd.DataFrame, null: float) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Method": rows["method"],
            "Stratified": rows.apply(interval, axis=1, null=null),
            "Verdict": rows["verdict"],
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Cohorts": rows["cohorts"],
            "n": rows["n"],
        }
    )
    if rows["tau2"].notna().any():
        beside = rows.assign(low=rows["random_low"], high=rows["random_high"])
        table["For other cohorts (random effects)"] = beside.apply(
            interval, axis=1, value="random_estimate"
        )
        table["I²"] = rows["i2"].map("{:.0%}".format, na_action="ignore")
    return table


def _pooled_picture(
    result: Evaluation, rows: pd.DataFrame, title: str, featured: Featured
) -> Picture:
    metric, cancer = rows[["metric", "cancer"]].iloc[0]
    lines = (rows["cohorts"] + 1 + rows["tau2"].notna()).sum()
    figure = new_figure(PAGE, 0.6 + ROW_INCHES * lines)
    pooled_forest(
        result,
        metric,
        cancer=cancer,
        methods=list(rows["method"]),
        colours=featured.colours,
        ax=figure.subplots(),
    )
    parts = result.pooled_from.merge(rows[["method", "metric", "cancer"]])
    numbers = pd.concat([rows.assign(cohort="pooled"), parts]).sort_values("method", kind="stable")
    numbers = numbers[["method", "cohort", "estimate", "low", "high", "n"]]
    caption = f"{title}: the stratified estimate (diamond), and each cohort."
    return Picture(f"{pool_name(cancer)}, {metric}", figure, caption, numbers)
