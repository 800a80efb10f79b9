"""ROC, precision-recall and calibration curves."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.curves import calibration, precision_recall, roc
from uc_bridge.pl.style import GREY, axes, plain, short
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, Block, Heading, Picture, Section, Text, new_figure
from uc_bridge.report.wording import heading, judged, metric_table, of, points

_KINDS: dict[str, tuple[Callable[..., Axes], list[str], str]] = {
    "ROC curves": (roc, ["roc_auc", "sensitivity", "specificity"], "Dashed: chance."),
    "Precision-recall curves": (precision_recall, ["pr_auc"], "Dashed: the response rate."),
    "Calibration": (
        calibration,
        ["brier", "calibration_slope", "calibration_intercept"],
        "Of the methods that give probabilities, in fifths. Dashed: perfect.",
    ),
}


def response_curves(result: Evaluation) -> Section:
    featured = Featured.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        if endpoint == "response" and (pictures := list(_pictures(result, cohort, featured))):
            blocks += [Heading(heading(result, cohort, endpoint)), *pictures]
    if blocks:
        blocks.insert(0, Text("Curves are of held-out scores, ranked within their fold."))
    return Section("ROC and calibration", blocks, "with precision-recall curves")


def _pictures(result: Evaluation, cohort: str, featured: Featured) -> Iterator[Picture]:
    predictions = of(result.predictions, cohort, "response").set_index("method")
    metrics = of(result.metrics, cohort, "response").dropna(subset="estimate")
    for name, (draw, shown, caption) in _KINDS.items():
        rows = metrics[metrics["metric"] == shown[0]].set_index("method")
        methods = [method for method in featured.drawn if method in rows.index]
        if not methods or (draw is calibration and set(methods).isdisjoint(featured.closely)):
            continue
        figure = new_figure(COLUMN, COLUMN)
        drawn = predictions.loc[methods].reset_index()
        ax = draw(drawn, colours=featured.colours, ax=figure.subplots())
        legend = ax.get_legend()
        assert legend is not None
        for text, row in zip(legend.get_texts(), rows.loc[methods].itertuples(), strict=True):
            area = "" if draw is calibration else f" {row.estimate:.2f}"
            text.set_text(text.get_text() + area + (" (optimistic)" if row.derived_here else ""))
        numbers = metric_table(metrics[metrics["metric"].isin(shown)], methods)
        lines = points(ax, "method")
        yield Picture(f"{name}, {cohort}", figure, f"{name}. {caption}", numbers, lines)
    probable = set(metrics.loc[metrics["metric"] == "brier", "method"])
    mine = [m for m in featured.leading if m in featured.own and m not in probable]
    scored = result.scored[cohort, "response"]
    tables = [scored[m].one_per_patient().table().assign(method=m) for m in mine if m in scored]
    if tables:
        yield _fifths(pd.concat(tables, ignore_index=True), cohort, featured)


def _fifths(predictions: pd.DataFrame, cohort: str, featured: Featured) -> Picture:
    """What stands in for calibration, where a score is no probability."""
    rows = predictions[predictions["repeat"] == 1]
    fifth = np.ceil(5 * rows["quantile"]).astype(int).rename("fifth")
    counts = rows.groupby(["method", fifth])["outcome"].agg(responders="sum", patients="size")
    numbers = counts.assign(share=counts["responders"] / counts["patients"]).reset_index()
    figure = new_figure(COLUMN, 2.8)
    ax, lines = axes(figure.subplots()), {}
    for method, own in numbers.groupby("method"):
        ink = featured.colours[str(method)]
        (lines[method],) = ax.plot(own["fifth"], own["share"], "o-", color=ink, clip_on=False)
    ax.axhline(rows["outcome"].mean(), linestyle="--", color=GREY, linewidth=1)
    ax.legend(lines.values(), [plain(short(method)) for method in lines], fontsize="small")
    ax.set(xlabel="Fifth of the score, lowest first", ylabel="Share who responded")
    ax.set(xticks=range(1, 6), ylim=(0, 1))
    caption = "Calibration of scores that are no probabilities. Dashed: the response rate."
    return Picture(f"Response by fifth, {cohort}", figure, caption, numbers)
