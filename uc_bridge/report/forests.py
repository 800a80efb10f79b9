"""Forest plots a journal's column wide, among them the figure of the first screen."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from uc_bridge.evaluate.differences import BENCHMARKS, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.scored import primary_metric
from uc_bridge.pl.forest_plot import forest
from uc_bridge.pl.style import METRIC_LABELS, short
from uc_bridge.report.answer import LEAST_POOLED
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, Picture, new_figure
from uc_bridge.report.wording import ENDPOINT_NAMES, interval, judged, listed, of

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
        muted="derived_here",
        groupby="group",
        colours=colours,
        ax=figure.subplots(),
    )
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5])
    return figure


def group_name(result: Evaluation, cohort: str, endpoint: str) -> str:
    # A subgroup is named in brackets, after its cohort.
    part = cohort[cohort.rfind("[") :].strip("[]") if len(cohort) > 24 and "[" in cohort else cohort
    return short(part, 24) + f" ({endpoint.upper()})" * (endpoint != result.endpoint)


def hollow(rows: pd.DataFrame) -> str:
    return " Hollow: derived from that cohort, so optimistic." * bool(rows["derived_here"].any())


def overview_methods(result: Evaluation) -> list[str]:
    """With many cohorts, fewer, so that the figure stays on the first screen."""
    featured = Featured.of(result)
    room = max(_MOST_ROWS // len(list(judged(result))) - len(featured.markers), 1)
    first = sorted(featured.leading, key=lambda method: method != featured.subject)[:room]
    return [*first, *featured.markers]


def overview(result: Evaluation) -> Picture | None:
    methods, keys = overview_methods(result), list(judged(result))
    parts = [_part(result, *key, methods) for key in keys]
    pooled = result.pooled[result.pooled["metric"] == primary_metric(result.endpoint)]
    pooled = _in_order(pooled[pooled["cohorts"] >= LEAST_POOLED], methods)
    parts.append(pooled.assign(group="Pooled", cohort="Pooled", derived_here=False))
    if not (parts := [part for part in parts if len(part)]):
        return None
    rows = pd.concat(parts, ignore_index=True)
    metric = listed(rows["metric"].drop_duplicates().map(METRIC_LABELS), last="or")
    figure = column_forest(rows, metric, 0.5, Featured.of(result).colours)
    others = "; no model was trained on the other cohorts" * (len(result.patients) > 1)
    caption = (
        f"{metric} for {ENDPOINT_NAMES[result.endpoint]}, with 95% intervals. Dashed: chance. "
        f"{keys[0][0]} is cross-validated{others}.{hollow(rows)}"
    )
    numbers = pd.DataFrame(
        {
            "Cohort": rows["cohort"],
            "Method": rows["method"],
            metric: rows.apply(interval, axis=1),
            "n": rows["n"],
        }
    ).join(rows.filter(like="Against ").dropna(axis=1, how="all"))
    points = rows[["cohort", "method", "metric", "estimate", "low", "high", "n", "derived_here"]]
    return Picture("Overview", figure, caption, numbers, points)


def _part(result: Evaluation, cohort: str, endpoint: str, methods: list[str]) -> pd.DataFrame:
    rows = _in_order(of(result.headline, cohort, endpoint).dropna(subset="estimate"), methods)
    pairs = of(result.differences, cohort, endpoint)
    verdicts = {
        f"Against {name}": rows["method"].map(against(pairs, m).set_index("method_a")["verdict"])
        for m, name in BENCHMARKS.items()
    }
    return rows.assign(group=group_name(result, cohort, endpoint), **verdicts)


def _in_order(rows: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    kept = rows[rows["method"].isin(methods)]
    return kept.sort_values("method", key=lambda names: names.map(methods.index))
