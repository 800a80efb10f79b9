"""ROC, precision-recall and calibration curves."""

from collections.abc import Callable, Iterator

from matplotlib.axes import Axes

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.curves import calibration, precision_recall, roc
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, Block, Heading, Picture, Section, Text, new_figure
from uc_bridge.report.wording import heading, judged, listed, metric_table, of, points

_KINDS: dict[str, tuple[Callable[..., Axes], list[str], str]] = {
    "ROC curves": (roc, ["roc_auc", "sensitivity", "specificity"], "Dashed: chance."),
    "Precision-recall curves": (precision_recall, ["pr_auc"], "Dashed: the response rate."),
    "Calibration": (
        calibration,
        ["brier", "calibration_slope", "calibration_intercept"],
        "In fifths. Dashed: perfect.",
    ),
}


def response_curves(result: Evaluation) -> Section:
    featured = Featured.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        if endpoint == "response" and (pictures := list(_pictures(result, cohort, featured))):
            blocks += [Heading(heading(result, cohort, endpoint)), *pictures]
    if blocks:
        probable = set(result.metrics.query("metric == 'brier'")["method"])
        text = "Curves are of held-out scores, ranked within their fold."
        if plain := [m for m in featured.leading if m not in probable]:
            text += f" Calibration needs probabilities, so it leaves out {listed(plain)}."
        blocks.insert(0, Text(text))
    return Section("ROC and calibration", blocks, "with precision-recall curves")


def _pictures(result: Evaluation, cohort: str, featured: Featured) -> Iterator[Picture]:
    predictions = of(result.predictions, cohort, "response").set_index("method")
    metrics = of(result.metrics, cohort, "response").dropna(subset="estimate")
    for name, (draw, shown, caption) in _KINDS.items():
        rows = metrics[metrics["metric"] == shown[0]].set_index("method")
        if not (methods := [method for method in featured.drawn if method in rows.index]):
            continue
        figure = new_figure(COLUMN, COLUMN)
        drawn = predictions.loc[methods].reset_index()
        ax = draw(drawn, colours=featured.colours, ax=figure.subplots())
        legend = ax.get_legend()
        assert legend is not None
        for text, row in zip(legend.get_texts(), rows.loc[methods].itertuples(), strict=True):
            area = f" {row.estimate:.2f}" * (draw is not calibration)
            text.set_text(text.get_text() + area + " (optimistic)" * row.derived_here)
        numbers = metric_table(metrics[metrics["metric"].isin(shown)], methods)
        lines = points(ax, "method")
        yield Picture(f"{name}, {cohort}", figure, f"{name}. {caption}", numbers, lines)
