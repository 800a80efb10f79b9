"""The sections that draw curves: ROC, calibration, decisions and survival.

A curve from a handful of patients shows noise, so each kind has a least number of them.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from uc_bridge.evaluate.evaluation import Evaluation, called, decision_curves, on_shared_samples
from uc_bridge.evaluate.survival_by_call import (
    clusters,
    follow_up,
    hazard_ratio,
    survival_endpoint,
)
from uc_bridge.pl.performance import calibration, precision_recall, roc
from uc_bridge.pl.performance import decision_curves as draw_decision_curves
from uc_bridge.pl.style import GREY, axes, legend_name, plain, short
from uc_bridge.pl.survival import kaplan_meier
from uc_bridge.report.page import COLUMN, Block, Heading, Picture, Section, Text, new_figure
from uc_bridge.report.wording import (
    BASELINES,
    ENDPOINT_NAMES,
    Featured,
    Titles,
    cohort_endpoints,
    interval,
    metric_table,
    p_equals,
    points,
    rows_of,
)
from uc_bridge.stats.survival import median_survival

LEAST_FOR_A_CURVE, LEAST_FOR_RATES = 10, 20
"""Of responders and of non-responders, or of events. Rates within parts of a cohort need more."""
_LEAST_IN_A_GROUP = 5
_LEGEND_LINE_INCHES = 0.17

_CURVE_KINDS: dict[str, tuple[Callable[..., Axes], int, list[str], str]] = {
    "ROC curves": (
        roc,
        LEAST_FOR_A_CURVE,
        ["roc_auc", "sensitivity", "specificity"],
        "The nearer to the top left corner, the better. The legend gives each ROC-AUC, and the "
        "dashed line is chance.",
    ),
    "Precision-recall curves": (
        precision_recall,
        LEAST_FOR_RATES,
        ["pr_auc"],
        "Precision is the share of predicted responders who respond. The legend gives each "
        "PR-AUC, and the dashed line is the response rate.",
    ),
    "Calibration": (
        calibration,
        LEAST_FOR_RATES,
        ["brier", "calibration_slope", "calibration_intercept"],
        "Each point is a fifth of the patients. On the dashed line, as many respond as predicted.",
    ),
}

_TABULATED_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5)
_DECISIONS_INTRODUCTION = (
    "Would choosing patients by a method do more good than treating everyone, or no one? It would "
    "where its curve lies above both of those lines. The horizontal axis is the lowest chance of "
    "response at which one would treat. A method with a dashed curve gives no probabilities, so it "
    "treats the patients above its cut-off. Without a control arm, this cannot show who would do "
    "better on another treatment."
)


def _smaller_class(predictions: pd.DataFrame) -> int:
    """The number of responders, or of non-responders if they are fewer."""
    sizes = predictions.groupby("outcome")["patient"].nunique()
    return int(sizes.min()) if len(sizes) == 2 else 0


def _left_out(what: str, cohorts: Sequence[str], need: str, titles: Titles) -> list[Block]:
    if not cohorts:
        return []
    return [Text(f"{what} are left out for {titles.cohorts(cohorts)}: they need at least {need}.")]


def _titled(rows: pd.DataFrame, titles: Titles) -> pd.DataFrame:
    return rows.assign(method=rows["method"].map(titles.method))


def _inks(featured: Featured, titles: Titles) -> dict[str, str]:
    return {titles.method(method): ink for method, ink in featured.colours.items()}


def response_curves(result: Evaluation) -> Section:
    featured, titles = Featured.of(result), Titles.of(result)
    blocks: list[Block] = []
    too_small = []
    for cohort, endpoint in cohort_endpoints(result):
        if endpoint != "response" or (rows := rows_of(result.predictions, cohort, endpoint)).empty:
            continue
        if _smaller_class(rows) < LEAST_FOR_A_CURVE:
            too_small.append(cohort)
        blocks += _response_pictures(result, cohort, featured, titles)
    if blocks:
        need = f"{LEAST_FOR_A_CURVE} responders and as many non-responders"
        blocks += _left_out("Curves", too_small, need, titles)
    return Section("ROC and calibration", blocks, "how well the scores separate responders")


def _response_pictures(
    result: Evaluation, cohort: str, featured: Featured, titles: Titles
) -> Iterator[Picture]:
    predictions = rows_of(result.predictions, cohort, "response")
    sizes = {method: _smaller_class(rows) for method, rows in predictions.groupby("method")}
    metrics = rows_of(result.metrics, cohort, "response").dropna(subset="estimate")
    where = titles.cohort(cohort)
    for name, (draw, least, shown, caption) in _CURVE_KINDS.items():
        rows = metrics[metrics["metric"] == shown[0]].set_index("method")
        methods = [m for m in featured.drawn if m in rows.index and sizes.get(m, 0) >= least]
        if not methods or (draw is calibration and set(methods).isdisjoint(featured.in_detail)):
            continue
        figure = new_figure(COLUMN, COLUMN)
        drawn = _titled(predictions.set_index("method").loc[methods].reset_index(), titles)
        ax = draw(drawn, colours=_inks(featured, titles), ax=figure.subplots())
        legend = ax.get_legend()
        assert legend is not None
        for text, row in zip(legend.get_texts(), rows.loc[methods].itertuples(), strict=True):
            area = "" if draw is calibration else f": {row.estimate:.2f}"
            text.set_text(text.get_text() + area + (" (optimistic)" if row.derived_here else ""))
        if draw is precision_recall:
            # These curves can pass through any corner, so the legend stands above them.
            legend.set_loc("lower left")
            legend.set(bbox_to_anchor=(0, 1), frame_on=False)
            figure.set_figheight(COLUMN + _LEGEND_LINE_INCHES * len(methods))
        numbers = metric_table(metrics[metrics["metric"].isin(shown)], methods, titles)
        lines = points(ax, "method")
        yield Picture(f"{name}, {where}", figure, f"{name} in {where}. {caption}", numbers, lines)
    with_probabilities = set(metrics.loc[metrics["metric"] == "brier", "method"])
    scored = result.scored[cohort, "response"]
    tables = [
        scored[m].one_per_patient().table().assign(method=titles.method(m))
        for m in featured.drawn
        if m in featured.own and m not in with_probabilities and sizes.get(m, 0) >= LEAST_FOR_RATES
    ]
    if tables:
        rows = pd.concat(tables, ignore_index=True)
        yield _response_by_fifth(rows, where, _inks(featured, titles))


def _response_by_fifth(predictions: pd.DataFrame, where: str, inks: dict[str, str]) -> Picture:
    """The response rate in each fifth of a score, for scores that have no calibration curve."""
    rows = predictions[predictions["repeat"] == 1].rename(columns={"method": "Method"})
    fifth = np.ceil(5 * rows["quantile"]).astype(int).rename("Fifth")
    counts = rows.groupby(["Method", fifth])["outcome"].agg(Responders="sum", Patients="size")
    counts["Share who responded"] = counts["Responders"] / counts["Patients"]
    numbers = counts.reset_index()
    figure = new_figure(COLUMN, 2.8)
    ax, lines = axes(figure.subplots()), {}
    for method, own in numbers.groupby("Method"):
        share, ink = own["Share who responded"], inks.get(str(method), GREY)
        (lines[method],) = ax.plot(own["Fifth"], share, "o-", color=ink, clip_on=False)
    ax.axhline(rows["outcome"].mean(), linestyle="--", color=GREY, linewidth=1)
    ax.legend(lines.values(), map(legend_name, lines))
    ax.set(xlabel="Fifth of the score, from least to most favourable", ylabel="Share who responded")
    ax.set(xticks=range(1, 6), ylim=(0, 1))
    caption = (
        f"Response in {where}, with the patients split into five equal groups by their score. The "
        "dashed line is the response rate of them all."
    )
    return Picture(f"Response by fifth, {where}", figure, caption, numbers)


def decisions(result: Evaluation) -> Section:
    featured, titles = Featured.of(result), Titles.of(result)
    pictures, too_small = [], []
    for cohort in result.patients:
        if picture := _decision_picture(result, cohort, featured, titles):
            pictures.append(picture)
        elif len(rows := called(result, cohort)) and _smaller_class(rows) < LEAST_FOR_RATES:
            too_small.append(cohort)
    need = f"{LEAST_FOR_RATES} responders and as many non-responders"
    blocks = [Text(_DECISIONS_INTRODUCTION), *pictures, *_left_out("They", too_small, need, titles)]
    gist = "whether a method helps to choose whom to treat"
    return Section("Decision curves", blocks if pictures else [], gist)


def _decision_picture(
    result: Evaluation, cohort: str, featured: Featured, titles: Titles
) -> Picture | None:
    rows = called(result, cohort)
    scored = set(rows["method"])
    baseline = [name for name in BASELINES if name in scored][:1]
    candidates = [*(featured.gain or [*featured.in_detail, *baseline]), *featured.markers]
    methods: list[str] = []
    for name in dict.fromkeys(featured.shown or candidates):
        if _smaller_class(on_shared_samples(rows, [*methods, name])) >= LEAST_FOR_RATES:
            methods.append(name)
    if not methods:
        return None
    table, where = decision_curves(result, methods, cohort=cohort), titles.cohort(cohort)
    figure = new_figure(COLUMN, 3)
    colours = _inks(featured, titles)
    draw_decision_curves(_titled(table, titles), colours=colours, ax=figure.subplots())
    caption = f"Decision curves in the {table['n'].iloc[0]} patients of {where} with every score."
    some = table[table["threshold"].isin(_TABULATED_THRESHOLDS)]
    numbers = some.pivot(index="method", columns="threshold", values="net_benefit").loc[methods]
    numbers = numbers.map("{:.3f}".format).rename(titles.method).rename_axis("Method")
    numbers = numbers.rename(columns="Net benefit at {:.0%}".format).reset_index()
    return Picture(f"Decision curves, {where}", figure, caption, numbers, table, aggregate=True)


def survival_curves(result: Evaluation) -> Section:
    featured, titles = Featured.of(result), Titles.of(result)
    blocks: list[Block] = []
    too_small = []
    for cohort, endpoint in cohort_endpoints(result):
        by_method = {m: follow_up(result, cohort, endpoint, m) for m in featured.in_detail}
        pictures = [
            _survival_picture(result, cohort, endpoint, method, rows, featured, titles)
            for method, rows in by_method.items()
            if has_survival_curves(rows)
        ]
        if pictures:
            shown = ENDPOINT_NAMES[survival_endpoint(result, cohort, endpoint)]
            blocks += [Heading(f"{titles.cohort(cohort)}: {shown}"), *pictures]
        elif any(map(len, by_method.values())):
            too_small.append(cohort)
    if not blocks:
        return Section("Survival curves")
    text = Text(
        "Patients are split into two groups at the method's cut-off, which was set without their "
        "own outcome. The shaded bands are 95% confidence intervals. A hazard ratio (HR) below 1 "
        "means that the first-named group fares better."
    )
    need = f"{LEAST_FOR_A_CURVE} events, and {_LEAST_IN_A_GROUP} patients in each group"
    blocks = [text, *blocks, *_left_out("Curves", too_small, need, titles)]
    return Section("Survival curves", blocks, "Kaplan-Meier curves, with hazard ratios")


def has_survival_curves(rows: pd.DataFrame) -> bool:
    """For the rows of `follow_up`."""
    smaller_group = min(rows["call"].sum(), len(rows) - rows["call"].sum())
    return bool(rows["event"].sum() >= LEAST_FOR_A_CURVE and smaller_group >= _LEAST_IN_A_GROUP)


def _survival_picture(
    result: Evaluation,
    cohort: str,
    endpoint: str,
    method: str,
    rows: pd.DataFrame,
    featured: Featured,
    titles: Titles,
) -> Picture:
    how = rows_of(result.headline, cohort, endpoint).set_index("method").loc[method]
    is_response = endpoint == "response"
    scored = result.scored[cohort, endpoint][method]
    if scored.turned and not is_response:
        rows = rows.assign(call=1 - rows["call"])
    ratio = hazard_ratio(rows, scored.call_inflation)
    names = ["Unlikely", "Likely"] if is_response else ["Low score", "High score"]
    groups = pd.Categorical.from_codes(rows["call"].astype(int), names)
    shown = survival_endpoint(result, cohort, endpoint)
    figure = new_figure(COLUMN, 3.4)
    ax = kaplan_meier(
        rows["time"],
        rows["event"],
        groups,
        clusters=clusters(rows),
        ylabel=ENDPOINT_NAMES[shown].capitalize(),
        log_rank=False,
        colours={names[1]: featured.colours.get(method, "black")},
        ax=figure.subplots(),
    )
    test = interval(ratio) or "not estimable"
    if pd.notna(ratio["p_value"]):
        test += f", log-rank {p_equals(ratio['p_value'])}"
    # The figure and its table are also exported alone, so each must state the correction.
    corrected = (
        ["Interval and p corrected for cross-validation"] if scored.call_inflation > 1 else []
    )
    title, where = titles.method(method), titles.cohort(cohort)
    subject = plain(short(title, 42)) + (" (optimistic)" if how["derived_here"] else "")
    split = "Likely against unlikely to respond" if is_response else "High score against low score"
    ax.set_title("\n".join([subject, split, f"HR {test}", *corrected]))
    caption = f"{split}, by {titles.in_sentence(method)}: {len(rows)} patients"
    unjudged = (~rows["judged"]).sum()
    caption += f", {unjudged} of them with no recorded response." if unjudged else "."
    numbers = pd.DataFrame(
        {
            "Group": name,
            "Patients": len(own),
            "Events": int(own["event"].sum()),
            "Median months": _median(own),
            "Hazard ratio": ". ".join([test, *corrected]) if name == names[1] else "reference",
        }
        for name, own in rows.groupby(groups, observed=True)
    )
    name = f"Kaplan-Meier, {where}, {shown}, {title}"
    return Picture(name, figure, caption, numbers, points(ax, "group"))


def _median(rows: pd.DataFrame) -> str:
    median = median_survival(rows["time"], rows["event"])[0]
    return f"{median:.1f}" if np.isfinite(median) else "not reached"
