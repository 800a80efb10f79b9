"""Forest plots a journal's column wide, among them the figure of the first screen."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.figure import Figure

from uc_bridge.evaluate.differences import BENCHMARKS, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS, NOT_STATED
from uc_bridge.evaluate.scored import primary_metric
from uc_bridge.pl.forest_plot import forest
from uc_bridge.pl.style import METRIC_LABELS, short
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, Picture, new_figure
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    baseline_name,
    interval,
    judged,
    listed,
    of,
    ratio_name,
    with_verdicts,
)

ROW_INCHES = 0.155
_MOST_ROWS = 24


def column_forest(
    rows: pd.DataFrame, xlabel: str, null: float, colours: Mapping[str, str]
) -> Figure:
    """`rows` has a `group` for the headings. A method with fewer patients says so."""
    most = rows.groupby("group")["n"].transform("max")
    fewer = (" (n = " + rows["n"].astype(str) + ")").where(rows["n"] < most, "")
    table = rows.assign(
        name=[short(m, 24 - len(n)) + n for m, n in zip(rows["method"], fewer, strict=True)],
        group=rows["group"] + ", n = " + most.astype(str),
    )
    figure = new_figure(COLUMN, 0.5 + ROW_INCHES * (len(rows) + 1.4 * rows["group"].nunique()))
    ax = forest(
        table.drop(columns="n"),
        label="name",
        xlabel=xlabel,
        null=null,
        log=null == 1,
        muted="derived_here",
        groupby="group",
        colours=colours,
        ax=figure.subplots(),
    )
    if null != 1:
        ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5])
    return figure


def group_name(result: Evaluation, cohort: str, endpoint: str) -> str:
    return short(cohort, 32) + (f" ({endpoint.upper()})" if endpoint != result.endpoint else "")


def pool_name(cancer: str) -> str:
    return {NOT_STATED: "Pooled", ACROSS: f"Pooled {ACROSS}"}.get(cancer, f"Pooled, {cancer}")


def hollow(rows: pd.DataFrame) -> str:
    return " Hollow: derived from that cohort, so optimistic." if rows["derived_here"].any() else ""


def overview_methods(result: Evaluation) -> list[str]:
    """With many cohorts, fewer, so that the figure stays on the first screen."""
    featured = Featured.of(result)
    room = max(_MOST_ROWS // len(list(judged(result))) - len(featured.markers), 1)
    first = sorted(featured.leading, key=lambda method: method != featured.subject)[:room]
    return [*first, *featured.markers]


def overview(result: Evaluation) -> Picture | None:
    """The figures that the answer's verdicts rest on."""
    return _ratios(result) if result.baseline.asked else _performance(result)


def _performance(result: Evaluation) -> Picture | None:
    methods, keys = overview_methods(result), list(judged(result))
    parts = [_part(result, *key, methods) for key in keys]
    parts += _pools(result, primary_metric(result.endpoint), methods)
    if not (parts := [part for part in parts if len(part)]):
        return None
    rows = pd.concat(parts, ignore_index=True)
    metric = listed(rows["metric"].drop_duplicates().map(METRIC_LABELS), last="or")
    figure = column_forest(rows, metric, 0.5, Featured.of(result).colours)
    caption = f"{metric} for {ENDPOINT_NAMES[result.endpoint]}, with 95% intervals"
    if (result.ranking["family_size"] > 1).any():
        caption += " that are corrected for the number of methods"
    caption += f". Dashed: chance.{hollow(rows)}"
    if (result.headline["protocol"] == "nested-cv").any():
        caption += f" Models are cross-validated in {keys[0][0]}."
    numbers = pd.DataFrame(
        {
            "Cohort": rows["cohort"],
            "Method": rows["method"],
            metric: rows.apply(interval, axis=1, null=0.5),
            "n": rows["n"],
        }
    ).join(rows.filter(like="Against ").dropna(axis=1, how="all"))
    points = rows[["cohort", "method", "metric", "estimate", "low", "high", "n", "derived_here"]]
    return Picture("Overview", figure, caption, numbers, points)


def _part(result: Evaluation, cohort: str, endpoint: str, methods: list[str]) -> pd.DataFrame:
    rows = _in_order(with_verdicts(result, cohort, endpoint), methods)
    pairs = of(result.differences, cohort, endpoint)
    verdicts = {
        f"Against {name}": rows["method"].map(against(pairs, m).set_index("method_a")["verdict"])
        for m, name in BENCHMARKS.items()
    }
    return rows.assign(group=group_name(result, cohort, endpoint), **verdicts)


def _pools(result: Evaluation, metric: str, methods: list[str]) -> Iterator[pd.DataFrame]:
    for cancer, own in result.pooled.groupby("cancer", sort=False):
        rows, name = _in_order(own[own["metric"] == metric], methods), pool_name(str(cancer))
        for marker, title in BENCHMARKS.items():
            verdicts = own[own["metric"] == metric + MINUS + marker].set_index("method")["verdict"]
            rows[f"Against {title}"] = rows["method"].map(verdicts)
        yield rows.assign(group=name, cohort=name, derived_here=False)


def _ratios(result: Evaluation) -> Picture | None:
    methods, table = overview_methods(result), result.added_value.dropna(subset="ratio")
    table = table.assign(estimate=table["ratio"], low=table["ratio_low"], high=table["ratio_high"])
    parts = [
        _in_order(of(table, *key), methods).assign(group=group_name(result, *key))
        for key in judged(result)
    ]
    parts += _pools(result, ADDED_VALUE, methods)
    if not (parts := [part for part in parts if len(part)]):
        return None
    rows = pd.concat(parts, ignore_index=True)
    ratio = listed(dict.fromkeys(map(ratio_name, table["endpoint"])), last="or").capitalize()
    figure = column_forest(rows, f"{ratio} per SD", 1, Featured.of(result).colours)
    caption = (
        f"{ratio} per standard deviation of each score, given {baseline_name(result)}, with the "
        f"95% intervals that the verdicts rest on. Dashed: no added value.{hollow(rows)}"
    )
    numbers = rows[["cohort", "method", "estimate", "low", "high", "n", "verdict"]]
    return Picture("Overview", figure, caption, numbers)


def _in_order(rows: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    kept = rows[rows["method"].isin(methods)]
    return kept.sort_values("method", key=lambda names: names.map(methods.index))
