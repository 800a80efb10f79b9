"""The sections on how well methods did: forest plots, tests, curves and decisions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, fold_groups, one_per_patient, tie_times
from uc_bridge.evaluate.evaluation import Evaluation, called, decision_curves, on_shared_samples
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import (
    ACROSS,
    ADDED_VALUE,
    LEAST_FOR_RANDOM_EFFECTS,
    MINUS,
    NOT_STATED,
)
from uc_bridge.evaluate.verdicts import BENCHMARKS, PLANNED, POWER, against
from uc_bridge.pl.performance import (
    calibration,
    forest,
    pooled_axis,
    pooled_forest,
    precision_recall,
    roc,
)
from uc_bridge.pl.performance import decision_curves as draw_decision_curves
from uc_bridge.pl.style import GREY, METRIC_LABELS, axes, plain, short
from uc_bridge.pl.survival import kaplan_meier
from uc_bridge.report.page import (
    COLUMN,
    PAGE,
    Block,
    Heading,
    Picture,
    Section,
    TableBlock,
    Text,
    new_figure,
)
from uc_bridge.report.wording import (
    BASELINES,
    ENDPOINT_NAMES,
    Featured,
    baseline_name,
    cohort_endpoints,
    heading,
    interval,
    listed,
    metric_table,
    p_equals,
    p_value,
    points,
    ratio_name,
    rows_of,
    with_verdicts,
)
from uc_bridge.stats.metrics import log_hazard_ratio
from uc_bridge.stats.survival import inflated_p_value, log_rank, median_survival

_ROW_INCHES = 0.155
_MOST_ROWS = 24

_CORRECTION_CAPTION = (
    "These intervals and verdicts are corrected for the number of methods: yours, the built-in "
    "ones and the markers each by themselves."
)
_POOLED_INTRODUCTION = (
    "Each method is pooled over the cohorts that it learned nothing from. The stratified estimate "
    "compares patients only within their own cohort. It carries the verdict, which is about these "
    "cohorts, and is corrected for the number of methods. Random effects ask what other cohorts "
    "like these would show on average, which a few cohorts can say only roughly. I² is the share "
    "of the variation that lies between cohorts."
)

_ADDED_VALUE_INTRODUCTION = (
    "Does a score tell more than the baseline does? Each ratio is per standard deviation of the "
    "score as it was defined, on the patients who have every value of the baseline. Intervals and "
    "verdicts are corrected for the number of scores, yours apart from the built-in ones."
)
_OWN_INPUTS = " A method that reads the baseline's own fields is left out."
_GAIN_CAPTION = (
    "The gain in {} when the score joins a model of the baseline, with the weight that it earned "
    "in the training patients. That is a harder test than the one above, and carries no verdict."
)

_CURVE_KINDS: dict[str, tuple[Callable[..., Axes], list[str], str]] = {
    "ROC curves": (roc, ["roc_auc", "sensitivity", "specificity"], "Dashed: chance."),
    "Precision-recall curves": (precision_recall, ["pr_auc"], "Dashed: the response rate."),
    "Calibration": (
        calibration,
        ["brier", "calibration_slope", "calibration_intercept"],
        "Of the methods that give probabilities, in fifths. Dashed: perfect.",
    ),
}

_TABULATED_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5)
_DECISIONS_INTRODUCTION = (
    "Net benefit counts responders treated per patient, less non-responders treated, weighted by "
    "the odds of the threshold. A method helps where its curve is above both treating all and "
    "treating none. A dashed method has no probabilities, and treats by its training cut-off. "
    "Response stands in for benefit: without a control arm, this does not show who would do better "
    "on another treatment."
)


def overview(result: Evaluation) -> Picture | None:
    """The figures that the answer's verdicts rest on."""
    return _added_value_overview(result) if result.baseline.asked else _performance_overview(result)


def _overview_methods(result: Evaluation) -> list[str]:
    """The overview's methods: fewer with many cohorts, so that it fits on the first screen."""
    featured = Featured.of(result)
    room = max(_MOST_ROWS // len(list(cohort_endpoints(result))) - len(featured.markers), 1)
    first = sorted(featured.leading, key=lambda method: method != featured.subject)[:room]
    return [*first, *featured.markers]


def _column_forest(
    rows: pd.DataFrame, xlabel: str, null: float, colours: Mapping[str, str]
) -> Figure:
    """`rows` has a `group` for the headings. A method with fewer patients says so."""
    most = rows.groupby("group")["n"].transform("max")
    fewer = (" (n = " + rows["n"].astype(str) + ")").where(rows["n"] < most, "")
    table = rows.assign(
        name=[short(m, 24 - len(n)) + n for m, n in zip(rows["method"], fewer, strict=True)],
        group=rows["group"] + ", n = " + most.astype(str),
    )
    figure = new_figure(COLUMN, 0.5 + _ROW_INCHES * (len(rows) + 1.4 * rows["group"].nunique()))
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


def _group_name(result: Evaluation, cohort: str, endpoint: str) -> str:
    return short(cohort, 32) + (f" ({endpoint.upper()})" if endpoint != result.endpoint else "")


def _pool_name(cancer: str) -> str:
    return {NOT_STATED: "Pooled", ACROSS: f"Pooled {ACROSS}"}.get(cancer, f"Pooled, {cancer}")


def _hollow_note(rows: pd.DataFrame) -> str:
    return " Hollow: derived from that cohort, so optimistic." if rows["derived_here"].any() else ""


def _performance_overview(result: Evaluation) -> Picture | None:
    methods, keys = _overview_methods(result), list(cohort_endpoints(result))
    parts = [_overview_rows(result, *key, methods) for key in keys]
    parts += _pools(result, primary_metric(result.endpoint), methods)
    if not (parts := [part for part in parts if len(part)]):
        return None
    rows = pd.concat(parts, ignore_index=True)
    metric = listed(rows["metric"].drop_duplicates().map(METRIC_LABELS), last="or")
    figure = _column_forest(rows, metric, 0.5, Featured.of(result).colours)
    caption = f"{metric} for {ENDPOINT_NAMES[result.endpoint]}, with 95% intervals"
    if (result.ranking["family_size"] > 1).any():
        caption += " that are corrected for the number of methods"
    caption += f". Dashed: chance.{_hollow_note(rows)}"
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


def _overview_rows(
    result: Evaluation, cohort: str, endpoint: str, methods: list[str]
) -> pd.DataFrame:
    rows = _in_order(with_verdicts(result, cohort, endpoint), methods)
    pairs = rows_of(result.differences, cohort, endpoint)
    verdicts = {
        f"Against {name}": rows["method"].map(against(pairs, m).set_index("method_a")["verdict"])
        for m, name in BENCHMARKS.items()
    }
    return rows.assign(group=_group_name(result, cohort, endpoint), **verdicts)


def _pools(result: Evaluation, metric: str, methods: list[str]) -> Iterator[pd.DataFrame]:
    for cancer, own in result.pooled.groupby("cancer", sort=False):
        rows, name = _in_order(own[own["metric"] == metric], methods), _pool_name(str(cancer))
        for marker, title in BENCHMARKS.items():
            verdicts = own[own["metric"] == metric + MINUS + marker].set_index("method")["verdict"]
            rows[f"Against {title}"] = rows["method"].map(verdicts)
        yield rows.assign(group=name, cohort=name, derived_here=False)


def _added_value_overview(result: Evaluation) -> Picture | None:
    methods, table = _overview_methods(result), result.added_value.dropna(subset="ratio")
    table = table.assign(estimate=table["ratio"], low=table["ratio_low"], high=table["ratio_high"])
    parts = [
        _in_order(rows_of(table, *key), methods).assign(group=_group_name(result, *key))
        for key in cohort_endpoints(result)
    ]
    parts += _pools(result, ADDED_VALUE, methods)
    if not (parts := [part for part in parts if len(part)]):
        return None
    rows = pd.concat(parts, ignore_index=True)
    ratio = listed(dict.fromkeys(map(ratio_name, table["endpoint"])), last="or").capitalize()
    figure = _column_forest(rows, f"{ratio} per SD", 1, Featured.of(result).colours)
    caption = (
        f"{ratio} per standard deviation of each score, given {baseline_name(result)}, with the "
        f"95% intervals that the verdicts rest on. Dashed: no added value.{_hollow_note(rows)}"
    )
    numbers = rows[["cohort", "method", "estimate", "low", "high", "n", "verdict"]]
    return Picture("Overview", figure, caption, numbers)


def _in_order(rows: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    kept = rows[rows["method"].isin(methods)]
    return kept.sort_values("method", key=lambda names: names.map(methods.index))


def performance(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(cohort_endpoints(result)))
    return Section("Every method", blocks, "the ranking in each cohort, and all metrics")


def subgroups(result: Evaluation) -> Section:
    blocks = _cohorts(result, list(cohort_endpoints(result, subgroups=True)))
    intro = Text(
        "The same held-out scores, judged within each subgroup. Models were not refitted. "
        "Verdicts and their intervals are also corrected for the number of subgroups."
    )
    gist = f"by {result.run['parameters']['by']}"
    return Section("Subgroups", [intro, *blocks] if blocks else [], gist)


def _cohorts(result: Evaluation, keys: list[tuple[str, str]]) -> list[Block]:
    """The figures first, so that they stand side by side."""
    featured = Featured.of(result)
    blocks = [block for key in keys for block in _cohort_blocks(result, *key, featured)]
    return sorted(blocks, key=lambda block: not isinstance(block, Picture))


def _cohort_blocks(
    result: Evaluation, cohort: str, endpoint: str, featured: Featured
) -> Iterator[Block]:
    every = with_verdicts(result, cohort, endpoint)
    every = every.sort_values(["derived_here", "estimate"], ascending=[True, False])
    if (rows := every[~every["method"].isin(list(featured.models))]).empty:
        return
    metric, title = METRIC_LABELS[rows["metric"].iloc[0]], heading(result, cohort, endpoint)
    ranking = rows_of(result.ranking, cohort, endpoint).set_index("method")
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
    on_first_screen = rows["method"].isin(_overview_methods(result)).all() and not featured.models
    if cohort not in result.patients or not on_first_screen:
        grouped = rows.assign(group=_group_name(result, cohort, endpoint))
        figure = _column_forest(grouped, metric, 0.5, featured.colours)
        drawn = rows[["method", "metric", "estimate", "low", "high", "n", "derived_here"]]
        name, caption = f"Forest plot, {cohort}, {endpoint}", f"{title}.{_hollow_note(rows)}"
        yield Picture(name, figure, caption, table.iloc[:, :3], drawn)
    yield Heading(title)
    yield TableBlock(table, _CORRECTION_CAPTION if (ranking["family_size"] > 1).any() else "")
    metrics = metric_table(rows_of(result.metrics, cohort, endpoint), every["method"])
    yield TableBlock(metrics, "All metrics, with uncorrected intervals", folded=True)


def pooled(result: Evaluation) -> Section:
    if result.pooled.empty:
        return Section("Pooled cohorts")
    featured, text = Featured.of(result), _POOLED_INTRODUCTION
    if result.pooled["cohorts"].max() < LEAST_FOR_RANDOM_EFFECTS:
        text += " Two cohorts cannot show how much cohorts differ, so there are no random effects."
    blocks: list[Block] = [Text(text)]
    for cancer, rows in result.pooled.groupby("cancer", sort=False):
        blocks.append(Heading(_pool_name(str(cancer))))
        for metric, own in rows.groupby("metric", sort=False):
            title, null = pooled_axis(result, str(metric))
            shown = featured.drawn if null == 0.5 else [featured.subject]
            if len(drawn := own[own["method"].isin(shown)]):
                blocks.append(_pooled_picture(result, drawn, title, featured))
            blocks.append(
                TableBlock(_pooled_table(own, null), title, folded=len(own) > len(featured.drawn))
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
        random_effects = rows.assign(low=rows["random_low"], high=rows["random_high"])
        table["For other cohorts (random effects)"] = random_effects.apply(
            interval, axis=1, value="random_estimate"
        )
        table["I²"] = rows["i2"].map("{:.0%}".format, na_action="ignore")
    return table


def _pooled_picture(
    result: Evaluation, rows: pd.DataFrame, title: str, featured: Featured
) -> Picture:
    metric, cancer = rows[["metric", "cancer"]].iloc[0]
    lines = (rows["cohorts"] + 1 + rows["tau2"].notna()).sum()
    figure = new_figure(PAGE, 0.6 + _ROW_INCHES * lines)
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
    return Picture(f"{_pool_name(cancer)}, {metric}", figure, caption, numbers)


def paired(result: Evaluation) -> Section:
    subject = Featured.of(result).subject
    blocks: list[Block] = []
    for cohort, endpoint in cohort_endpoints(result):
        pairs = rows_of(result.differences, cohort, endpoint)
        if pairs.empty:
            continue
        blocks.append(Heading(heading(result, cohort, endpoint)))
        rivals = {m: against(pairs, m) for m in (*BENCHMARKS, *BASELINES, subject or "")}
        for at, method in enumerate(method for method, rows in rivals.items() if len(rows)):
            caption = f"Every method against {method}"
            blocks.append(TableBlock(_differences_table(rivals[method]), caption, folded=at > 0))
    intro = Text(
        "Each pair is compared on the patients that both can score. Intervals, adjusted p-values "
        "and verdicts are corrected for the pair's family: your methods against a marker, the "
        "built-in methods against it, or all other pairs. A difference that is not shown may still "
        f"be real: the last columns are for {POWER:.0%} power. differences.tsv has every pair, "
        "also with its uncorrected interval."
    )
    gist = "against the markers and each other, and the patients needed"
    return Section("Paired differences", [intro, *blocks] if blocks else [], gist)


def _differences_table(rows: pd.DataFrame) -> pd.DataFrame:
    undecided = rows[~rows["distinguishable"]]
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    return pd.DataFrame(
        {
            "Method": rows["method_a"],
            f"Difference in {metric}": rows.apply(interval, axis=1, value="difference", null=0),
            "n": rows["n"],
            "p": rows["p_value"].map(p_value),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Verdict": rows["verdict"],
            "Detectable": undecided["detectable"].map("{:.2f}".format, na_action="ignore"),
            **{
                f"Patients for {gain:.2f}": undecided[name].dropna().map("{:,.0f}".format)
                for name, gain in PLANNED.items()
            },
        },
        index=rows.index,
    )


def permutations(result: Evaluation) -> Section:
    metrics = result.metrics[result.metrics["status"] == "ok"].set_index("method")
    null = metrics[metrics["metric"].str.startswith("null_")]
    if null.empty:
        return Section("Permutations")
    observed = rows_of(result.headline, *next(cohort_endpoints(result))).set_index("method")[
        "estimate"
    ]
    table = pd.DataFrame(
        {
            "Real outcomes": observed[null.index].map("{:.2f}".format),
            "Shuffled: mean (central 95%)": null.apply(interval, axis=1),
            "p": metrics.loc[metrics["metric"] == "permutation_p", "estimate"].map(p_value),
        }
    )
    text = (
        f"Outcomes were shuffled between patients {result.run['parameters']['permutations']} "
        "times, and each method was fitted afresh in one round of cross-validation. A method that "
        "does not leak averages 0.5 there. These p-values are not adjusted."
    )
    blocks: list[Block] = [Text(text), TableBlock(table.rename_axis("Method").reset_index())]
    return Section("Permutations", blocks, "each method on shuffled outcomes")


def added_value(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for key, rows in result.added_value.groupby(["cohort", "endpoint"], sort=False):
        cohort, endpoint = map(str, key)
        blocks += [Heading(heading(result, cohort, endpoint)), *_added_value_tables(result, rows)]
    text = Text(
        _ADDED_VALUE_INTRODUCTION
        if result.baseline.asked
        else _ADDED_VALUE_INTRODUCTION + _OWN_INPUTS
    )
    gist = f"each score's {ratio_name(result.endpoint)}, given {baseline_name(result)}"
    return Section("Added value", [text, *blocks] if blocks else [], gist)


def _added_value_tables(result: Evaluation, rows: pd.DataFrame) -> Iterator[TableBlock]:
    cohort, endpoint, metric = rows[["cohort", "endpoint", "metric"]].iloc[0]
    ratios = rows.assign(low=rows["ratio_low"], high=rows["ratio_high"])
    tests = {
        "Method": rows["method"],
        "Verdict": rows["verdict"].where(rows["status"] == "ok", rows["status"]),
        ratio_name(endpoint).capitalize(): ratios.apply(interval, axis=1, value="ratio", null=1),
        "Adjusted p": rows["p_adjusted"].map(p_value),
        "n": rows["n"],
    }
    yield TableBlock(pd.DataFrame(tests), f"Given {baseline_name(result, [cohort])}.")
    if len(rows := rows.dropna(subset="gain")):
        gains = {
            "Method": rows["method"],
            "Baseline": rows["baseline"].map("{:.2f}".format),
            "With the score": rows["estimate"].map("{:.2f}".format),
            "Gain": rows.apply(interval, axis=1, value="gain"),
        }
        yield TableBlock(pd.DataFrame(gains), _GAIN_CAPTION.format(METRIC_LABELS[metric]))


def response_curves(result: Evaluation) -> Section:
    featured = Featured.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in cohort_endpoints(result):
        if endpoint == "response" and (
            pictures := list(_response_pictures(result, cohort, featured))
        ):
            blocks += [Heading(heading(result, cohort, endpoint)), *pictures]
    if blocks:
        blocks.insert(0, Text("Curves are of held-out scores, ranked within their fold."))
    return Section("ROC and calibration", blocks, "with precision-recall curves")


def _response_pictures(result: Evaluation, cohort: str, featured: Featured) -> Iterator[Picture]:
    predictions = rows_of(result.predictions, cohort, "response").set_index("method")
    metrics = rows_of(result.metrics, cohort, "response").dropna(subset="estimate")
    for name, (draw, shown, caption) in _CURVE_KINDS.items():
        rows = metrics[metrics["metric"] == shown[0]].set_index("method")
        methods = [method for method in featured.drawn if method in rows.index]
        if not methods or (draw is calibration and set(methods).isdisjoint(featured.in_detail)):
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
    with_probabilities = set(metrics.loc[metrics["metric"] == "brier", "method"])
    mine = [m for m in featured.leading if m in featured.own and m not in with_probabilities]
    scored = result.scored[cohort, "response"]
    tables = [scored[m].one_per_patient().table().assign(method=m) for m in mine if m in scored]
    if tables:
        yield _response_by_fifth(pd.concat(tables, ignore_index=True), cohort, featured)


def _response_by_fifth(predictions: pd.DataFrame, cohort: str, featured: Featured) -> Picture:
    """The response rate in each fifth of a score, for scores that have no calibration curve."""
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


def decisions(result: Evaluation) -> Section:
    featured = Featured.of(result)
    pictures = [
        each for cohort in result.patients for each in _decision_pictures(result, cohort, featured)
    ]
    blocks: list[Block] = [Text(_DECISIONS_INTRODUCTION), *pictures] if pictures else []
    return Section("Decision curves", blocks, "whether a method helps to choose whom to treat")


def _decision_pictures(result: Evaluation, cohort: str, featured: Featured) -> Iterator[Picture]:
    rows = called(result, cohort)
    scored = set(rows["method"])
    methods: list[str] = []
    baseline = [name for name in BASELINES if name in scored][:1]
    candidates = featured.gain or [*featured.in_detail, *baseline]
    for name in dict.fromkeys([*candidates, *featured.markers]):
        if name in scored and on_shared_samples(rows, [*methods, name])["outcome"].nunique() == 2:
            methods.append(name)
    if not methods:
        return
    table = decision_curves(result, methods, cohort=cohort)
    figure = new_figure(COLUMN, 3)
    draw_decision_curves(table, colours=featured.colours, ax=figure.subplots())
    caption = (
        f"{cohort}, on the {table['n'].iloc[0]} held-out patients that all of these can score."
    )
    some = table[table["threshold"].isin(_TABULATED_THRESHOLDS)]
    numbers = some.pivot(index="method", columns="threshold", values="net_benefit").loc[methods]
    numbers = numbers.map("{:.3f}".format).rename(columns="At {}".format).rename_axis("Method")
    yield Picture(f"Decision curves, {cohort}", figure, caption, numbers.reset_index(), table)


def survival_curves(result: Evaluation) -> Section:
    featured = Featured.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in cohort_endpoints(result):
        rows_by_method = {m: follow_up(result, cohort, endpoint, m) for m in featured.in_detail}
        pictures = [
            _survival_picture(result, cohort, endpoint, method, rows, featured.colours[method])
            for method, rows in rows_by_method.items()
            if len(rows)
        ]
        if pictures:
            shown = ENDPOINT_NAMES[_survival_endpoint(result, cohort, endpoint)]
            blocks += [Heading(f"{cohort}: {shown}"), *pictures]
    text = (
        "Each patient is called by a model that was not trained on them, in cross-validation that "
        "of the first repeat. Bands are 95%. Where the split was learned from this cohort's "
        "outcomes, the hazard ratio's interval and the log-rank p-value allow for that."
    )
    gist = "Kaplan-Meier, with hazard ratios"
    return Section("Survival curves", [Text(text), *blocks] if blocks else [], gist)


def _survival_endpoint(result: Evaluation, cohort: str, endpoint: str) -> str:
    """The endpoint of the curves. For response, it is the cohort's first survival endpoint."""
    if endpoint != "response":
        return endpoint
    return next((e for e in SURVIVAL_ENDPOINTS if len(_times(result.everyone[cohort], e))), "os")


def follow_up(result: Evaluation, cohort: str, endpoint: str, method: str) -> pd.DataFrame:
    """A row per patient with a call and survival: `call`, `time`, `event`, and whether `judged`."""
    columns = ["sample", "call"]
    held_out = rows_of(result.predictions, cohort, endpoint).query(
        "method == @method and repeat == 1"
    )
    parts = [held_out[columns].assign(judged=True)]
    if len(more := result.unjudged.query("cohort == @cohort and method == @method")):
        parts.append(more[columns].assign(judged=False))
    times = _times(result.everyone[cohort], _survival_endpoint(result, cohort, endpoint))
    rows = pd.concat(parts).dropna(subset="call").join(times, on="sample", how="inner")
    everyone = AnnData(obs=result.everyone[cohort])
    chosen = one_per_patient(everyone, everyone.obs_names.isin(rows["sample"]))
    rows = rows.set_index("sample").loc[everyone.obs_names[chosen]].astype({"call": float})
    return rows.assign(time=tie_times(rows["time"]), cluster=fold_groups(everyone)[chosen])


def _times(obs: pd.DataFrame, endpoint: str) -> pd.DataFrame:
    columns = obs.reindex(columns=[f"{endpoint}_months", f"{endpoint}_event"])
    return columns.set_axis(["time", "event"], axis=1).dropna().astype(float)


def _survival_picture(
    result: Evaluation, cohort: str, endpoint: str, method: str, rows: pd.DataFrame, ink: str
) -> Picture:
    how = rows_of(result.headline, cohort, endpoint).set_index("method").loc[method]
    is_response = endpoint == "response"
    scored = result.scored[cohort, endpoint][method]
    if scored.turned and not is_response:
        rows = rows.assign(call=1 - rows["call"])
    ratio, p = _hazard_ratio_and_p(rows, scored.call_inflation)
    names = ["Unlikely", "Likely"] if is_response else ["Low score", "High score"]
    groups = pd.Categorical.from_codes(rows["call"].astype(int), names)
    shown = _survival_endpoint(result, cohort, endpoint)
    figure = new_figure(COLUMN, 3.4)
    ax = kaplan_meier(
        rows["time"],
        rows["event"],
        groups,
        clusters=_clusters(rows),
        ylabel=ENDPOINT_NAMES[shown].capitalize(),
        log_rank=False,
        colours={names[1]: ink},
        ax=figure.subplots(),
    )
    test = (ratio or "not estimable") + (f", log-rank {p_equals(p)}" if pd.notna(p) else "")
    # The figure and its table are also exported alone, so each must state the correction.
    corrected = (
        ["Interval and p corrected for cross-validation"] if scored.call_inflation > 1 else []
    )
    subject = plain(short(method)) + (" (optimistic)" if how["derived_here"] else "")
    ax.set_title(
        "\n".join([subject, f"{names[1]} against {names[0].lower()}", f"HR {test}", *corrected])
    )
    split = "Likely against unlikely to respond" if is_response else "High against low score"
    caption = f"{split}, by {method}: {len(rows)} patients"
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
    name = f"Kaplan-Meier, {short(cohort)}, {shown}, {method}"
    return Picture(name, figure, caption, numbers, points(ax, "group"))


def _hazard_ratio_and_p(rows: pd.DataFrame, inflation: float) -> tuple[str, float]:
    """The hazard ratio with its interval, and the log-rank p-value."""
    call, time, event = rows[["call", "time", "event"]].to_numpy().T
    p = inflated_p_value(log_rank(time, event, call, _clusters(rows)), inflation)
    if not (event.any() and np.ptp(call) and (estimate := log_hazard_ratio(call, time, event))):
        return "", p
    limits = replace(estimate, count=event.sum()).interval(rows["cluster"], inflation)
    return interval(dict(zip(("estimate", "low", "high"), limits, strict=True))), p


def _clusters(rows: pd.DataFrame) -> pd.Series | None:
    return None if rows["cluster"].is_unique else rows["cluster"]


def _median(rows: pd.DataFrame) -> str:
    median = median_survival(rows["time"], rows["event"])[0]
    return f"{median:.1f}" if np.isfinite(median) else "not reached"
