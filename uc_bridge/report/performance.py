"""The sections on how well methods did: forest plots, and the tables of their tests."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from uc_bridge.evaluate.added_value import ADDS, REVERSED
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ADDED_VALUE, LEAST_FOR_RANDOM_EFFECTS, MINUS
from uc_bridge.evaluate.verdicts import BENCHMARKS, PLANNED, against
from uc_bridge.pl.performance import forest, pooled_axis
from uc_bridge.pl.style import METRIC_LABELS, short
from uc_bridge.report.page import (
    COLUMN,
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
    Key,
    Titles,
    as_ratios,
    baseline_name,
    cohort_endpoints,
    heading,
    interval,
    listed,
    metric_table,
    p_value,
    pool_name,
    ratio_name,
    rows_of,
    verdict_text,
    widest_pool,
    with_verdicts,
)

_ROW_INCHES = 0.155
_MOST_ROWS = 26
_LABEL_WIDTH = 25
_DRAWN_COLUMNS = ["cohort", "method", "metric", "estimate", "low", "high", "n", "derived_here"]

_CORRECTION_CAPTION = (
    "Intervals and verdicts allow for the number of methods tried. Your own methods are counted "
    "apart from the built-in ones."
)
_PROTOCOLS = {
    "fixed": "fixed score",
    "nested-cv": "cross-validated",
    "external": "external validation",
}
_POOLED_INTRODUCTION = (
    "Each method is pooled over the cohorts whose outcomes played no part in making it. Patients "
    "are only compared with others of their own cohort, and the verdict is about these cohorts. "
    "What other cohorts would show is a harder question"
)
_PAIRED_INTRODUCTION = (
    "Two methods are compared in the patients who have both scores. Intervals, adjusted p-values "
    "and verdicts allow for the number of methods compared. An inconclusive difference may still "
    "be real: the last columns say what it would take to detect one. differences.tsv, in the "
    "results folder, has every pair."
)
_ADDED_VALUE_INTRODUCTION = (
    "Does a score still predict the outcome among patients who are alike in what is already "
    "known? Each ratio is for one standard deviation more of the score, in the patients who have "
    "every factor that it is adjusted for. Intervals and verdicts allow for the number of scores "
    "tried."
)
_OWN_INPUTS = " Methods that themselves use those factors are left out."
_GAIN_CAPTION = (
    "The cross-validated {} of a model of those factors, without and with the score. A real added "
    "value often moves this very little, so the verdict rests on the ratio above."
)


def column_forest(
    rows: pd.DataFrame, xlabel: str, null: float, colours: Mapping[str, str] | None
) -> Figure:
    """A forest plot that fits a journal's column, and a phone.

    `rows` has `label`, `estimate`, `low`, `high`, `n`, a `group` for the headings, and the `method`
    that `colours` knows. Rows that are `derived_here` are hollow, and `pooled` ones are diamonds.
    """
    table = pd.DataFrame({"derived_here": False}, index=range(len(rows)))
    table = table.assign(**rows.reset_index(drop=True))
    # A size that most of a group's rows share is given once, in its heading.
    alike = table.groupby(["group", "n"])["n"].transform("size")
    is_usual = alike > table.groupby("group")["n"].transform("size") / 2
    size = table["n"].map(", n\xa0=\xa0{:,.0f}".format)
    usual = size.where(is_usual, "").groupby(table["group"]).transform("max")
    labels = table["label"].map(lambda text: short(text, 56)) + size.mask(is_usual, "")
    table["label"] = labels.map(_wrapped)
    table["group"] = table["group"].map(lambda text: short(text, 44)) + usual
    lines = len(table) + 0.8 * table["label"].str.count("\n").sum() + 1.4 * table["group"].nunique()
    figure = new_figure(COLUMN, 0.5 + _ROW_INCHES * lines)
    ax = forest(
        table.drop(columns="n"),
        label="label",
        xlabel=xlabel,
        null=null,
        log=null == 1,
        muted="derived_here",
        groupby="group",
        colours=colours,
        ax=figure.subplots(),
    )
    if null != 1:
        ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5])
    return figure


def _wrapped(label: str) -> str:
    """A citation in brackets stays on one line."""
    kept = re.sub(r"\([^()]{1,20}\)", lambda found: found[0].replace(" ", "\xa0"), label)
    return textwrap.fill(kept, _LABEL_WIDTH, break_on_hyphens=False)


def _forest_picture(
    result: Evaluation, name: str, rows: pd.DataFrame, xlabel: str, null: float, caption: str
) -> Picture:
    """A row is a method in a cohort, subgroup or pool. Several of those are grouped by method."""
    titles = Titles.of(result)
    methods, places = rows["method"].map(titles.method), rows["cohort"].map(titles.cohort)
    elsewhere = rows["endpoint"].notna() & (rows["endpoint"] != result.endpoint)
    places = places.mask(elsewhere, places + " (" + rows["endpoint"].astype(str).str.upper() + ")")
    if places.nunique() > 1:
        drawn = rows.assign(group=methods, label=places)
    else:
        drawn = rows.assign(group=places, label=methods)
    figure = column_forest(drawn, xlabel, null, Featured.of(result).colours)
    caption += " Lines are 95% confidence intervals"
    if (sizes := rows["family_size"].astype("Float64")).gt(1).any():
        only_pools = sizes[~rows["pooled"]].isna().all()
        caption += f", corrected for multiple testing{' where pooled' if only_pools else ''}"
    meaning = {0.5: "chance", 0: "no difference", 1: "no effect"}[null]
    caption += f", and the dashed line is {meaning}."
    if rows["pooled"].any():
        caption += " A diamond pools the cohorts."
        if _pools_differ(result, rows[rows["pooled"]]):
            caption += " The methods' diamonds rest on different cohorts, so do not compare them."
    if rows["derived_here"].any():
        unpooled = ", and is in no pool" if rows["pooled"].any() else ""
        caption += (
            f" A hollow point is optimistic{unpooled}: the method was derived from patients who "
            "are, or may be, in that cohort."
        )
    numbers = pd.DataFrame(
        {
            "Method": methods,
            "Cohort": places,
            "Patients": rows["n"].astype(int),
            "Estimate (95% CI)": rows.apply(interval, axis=1, null=null),
        }
    )
    return Picture(name, figure, caption, numbers, rows[_DRAWN_COLUMNS], aggregate=True)


def _pools_differ(result: Evaluation, pools: pd.DataFrame) -> bool:
    """Whether some of these methods were pooled over other cohorts than the rest."""
    parts = result.pooled_from.merge(pools[["method", "metric", "cancer"]])
    return len({frozenset(own) for _, own in parts.groupby("method")["cohort"]}) > 1


def _stacked(parts: Sequence[pd.DataFrame], methods: Sequence[str]) -> pd.DataFrame:
    """These methods' rows, in the methods' order."""
    filled = [part for part in parts if len(part)] or [pd.DataFrame(columns=_DRAWN_COLUMNS)]
    rows = pd.concat(filled, ignore_index=True)
    for flag in ("derived_here", "pooled"):
        rows[flag] = rows[flag].eq(True) if flag in rows else False
    rows = rows.reindex(columns=rows.columns.union(["endpoint", "family_size"], sort=False))
    rows = rows[rows["method"].isin(methods)]
    return rows.sort_values("method", key=lambda names: names.map(methods.index), kind="stable")


def _as_pools(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(cohort=rows["cancer"].map(pool_name), pooled=True)


def _pools(result: Evaluation, metric: str) -> pd.DataFrame:
    rows = _as_pools(result.pooled[result.pooled["metric"] == metric])
    return rows if rows["cancer"].nunique() > 1 else rows.assign(cohort="Pooled")


def overview(result: Evaluation) -> Picture | None:
    """The figures that the answer's verdicts rest on."""
    keys = list(cohort_endpoints(result))
    methods = _overview_methods(result, len(keys))
    if not result.baseline.asked:
        parts = [_standings(result, key) for key in keys]
        rows = _stacked([*parts, _pools(result, primary_metric(result.endpoint))], methods)
        return _standings_picture(result, "Overview", rows) if len(rows) else None
    ratios = as_ratios(result.added_value).dropna(subset="estimate").assign(metric=ADDED_VALUE)
    if (rows := _stacked([ratios, _pools(result, ADDED_VALUE)], methods)).empty:
        return None
    ratio = listed(dict.fromkeys(map(ratio_name, ratios["endpoint"])), last="or")
    caption = f"The {ratio} per standard deviation of each score, given {baseline_name(result)}."
    return _forest_picture(result, "Overview", rows, f"Adjusted {ratio}", 1, caption)


def _overview_methods(result: Evaluation, n_cohorts: int) -> list[str]:
    """Fewer with many cohorts, so that the figure fits on the first screen."""
    featured = Featured.of(result)
    if featured.shown:
        return featured.shown
    room = max(_MOST_ROWS // (n_cohorts + 2) - len(featured.markers), 1)
    methods = sorted(featured.leading, key=lambda method: method != featured.subject)[:room]
    if result.baseline.asked:
        for tests in (widest_pool(result, ADDED_VALUE), result.added_value):
            methods += list(tests.loc[tests["verdict"].isin([ADDS, REVERSED]), "method"])
    return list(dict.fromkeys([*methods, *featured.markers]))


def _standings(result: Evaluation, key: Key) -> pd.DataFrame:
    """A cohort's figures, the best first, and after them those that are optimistic."""
    rows = with_verdicts(result, *key)
    return rows.sort_values(["derived_here", "estimate"], ascending=[True, False])


def _standings_picture(result: Evaluation, name: str, rows: pd.DataFrame) -> Picture:
    metric = listed(rows["metric"].drop_duplicates().map(METRIC_LABELS), last="or")
    caption = f"{metric} for {ENDPOINT_NAMES[result.endpoint]}: further right is better."
    return _forest_picture(result, name, rows, metric, 0.5, caption)


def performance(result: Evaluation) -> Section:
    featured, keys = Featured.of(result), list(cohort_endpoints(result))
    on_first_screen = [] if featured.models else _overview_methods(result, len(keys))
    blocks: list[Block] = []
    for cohort, endpoint in keys:
        rows = _standings(result, (cohort, endpoint))
        methods = [m for m in featured.shown or rows["method"] if m not in featured.models]
        drawn = _stacked([rows], methods)
        if len(drawn) > 1 and not drawn["method"].isin(on_first_screen).all():
            blocks.append(_standings_picture(result, f"Forest plot, {cohort}, {endpoint}", drawn))
    for key in keys:
        blocks += _cohort_tables(result, key, featured)
    return Section("Every method", blocks, "the ranking in each cohort, and all measures")


def subgroups(result: Evaluation) -> Section:
    featured, keys = Featured.of(result), list(cohort_endpoints(result, subgroups=True))
    if (rows := _stacked([_standings(result, key) for key in keys], featured.drawn)).empty:
        return Section("Subgroups")
    blocks: list[Block] = [
        Text(
            "The same scores, judged within each subgroup; no model was fitted again. Intervals "
            "and verdicts also allow for the number of subgroups. A verdict that differs between "
            "two subgroups does not show that the method works differently in them."
        ),
        _standings_picture(result, "Subgroups", rows),
        *(block for key in keys for block in _cohort_tables(result, key, featured)),
    ]
    return Section("Subgroups", blocks, f"by {result.run['parameters']['by']}")


def _cohort_tables(result: Evaluation, key: Key, featured: Featured) -> Iterator[Block]:
    every, titles = _standings(result, key), Titles.of(result)
    if (rows := every[~every["method"].isin(list(featured.models))]).empty:
        return
    ranking = rows_of(result.ranking, *key).set_index("method")
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    table = pd.DataFrame(
        {
            "Method": rows["method"].map(titles.method),
            "Patients": rows["n"],
            f"{metric} (95% CI)": rows.apply(interval, axis=1, null=0.5),
            "Against chance": rows["verdict"]
            .fillna("derived from these patients")
            .map(verdict_text),
        }
    )
    if (ranking["n"] > ranking["common_n"]).any():
        common = rows["method"].map(ranking["common_estimate"].map("{:.2f}".format, "ignore"))
        table[f"In the {ranking['common_n'].iloc[0]} patients with every score"] = common
    table["How tested"] = rows["protocol"].map(_PROTOCOLS)
    if rows["transductive"].any():
        table["Scaled on the test cohort"] = rows["transductive"].astype(bool)
    yield Heading(heading(result, *key))
    yield TableBlock(table, _CORRECTION_CAPTION if (ranking["family_size"] > 1).any() else "")
    metrics = metric_table(rows_of(result.metrics, *key), every["method"], titles)
    yield TableBlock(metrics, "All measures, each with its own 95% CI", folded=True)


def pooled(result: Evaluation) -> Section:
    if result.pooled.empty:
        return Section("Pooled cohorts")
    featured, titles = Featured.of(result), Titles.of(result)
    if result.pooled["cohorts"].max() < LEAST_FOR_RANDOM_EFFECTS:
        ending = ", which two cohorts cannot answer."
    else:
        ending = ", which the random-effects column answers roughly."
    blocks: list[Block] = [Text(_POOLED_INTRODUCTION + ending), *_pooled_pictures(result, featured)]
    for cancer, rows in result.pooled.groupby("cancer", sort=False):
        blocks.append(Heading(pool_name(str(cancer))))
        for metric, own in rows.groupby("metric", sort=False):
            title, null = pooled_axis(result, str(metric))
            is_long = len(own) > len(featured.drawn)
            blocks.append(TableBlock(_pooled_table(own, null, titles), title, folded=is_long))
    return Section("Pooled cohorts", blocks, "one verdict over all the cohorts")


def _pooled_table(rows: pd.DataFrame, null: float, titles: Titles) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Method": rows["method"].map(titles.method),
            "Pooled (95% CI)": rows.apply(interval, axis=1, null=null),
            "Verdict": rows["verdict"].map(verdict_text),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Cohorts": rows["cohorts"],
            "Patients": rows["n"],
        }
    )
    if rows["tau2"].notna().any():
        random_effects = rows.assign(low=rows["random_low"], high=rows["random_high"])
        table["Random effects"] = random_effects.apply(interval, axis=1, value="random_estimate")
        table["I²"] = rows["i2"].map("{:.0%}".format, na_action="ignore")
    return table


def _pooled_pictures(result: Evaluation, featured: Featured) -> Iterator[Picture]:
    """The pooled figures that the first screen's forest plot lacks."""
    own = primary_metric(result.endpoint)
    metrics = [
        own if result.baseline.asked else ADDED_VALUE,
        *(own + MINUS + m for m in BENCHMARKS),
    ]
    methods = featured.shown or [featured.subject or ""]
    for metric in metrics:
        totals = widest_pool(result, metric)
        parts = result.pooled_from.merge(totals[["method", "metric", "cancer"]])
        if len(rows := _stacked([parts, _as_pools(totals).assign(cohort="Pooled")], methods)):
            title, null = pooled_axis(result, metric)
            xlabel = textwrap.fill(title, 32)
            yield _forest_picture(result, f"Pooled, {metric}", rows, xlabel, null, f"{title}.")


def paired(result: Evaluation) -> Section:
    subject, titles = Featured.of(result).subject, Titles.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in cohort_endpoints(result):
        pairs = rows_of(result.differences, cohort, endpoint)
        if pairs.empty:
            continue
        blocks.append(Heading(heading(result, cohort, endpoint)))
        rivals = {m: against(pairs, m) for m in (*BENCHMARKS, *BASELINES, subject or "")}
        for at, method in enumerate(method for method, rows in rivals.items() if len(rows)):
            caption = f"Every method against {titles.in_sentence(method)}"
            table = _differences_table(rivals[method], titles)
            blocks.append(TableBlock(table, caption, folded=at > 0))
    gist = "against the markers and each other, and the patients needed"
    return Section(
        "Paired differences", [Text(_PAIRED_INTRODUCTION), *blocks] if blocks else [], gist
    )


def _differences_table(rows: pd.DataFrame, titles: Titles) -> pd.DataFrame:
    undecided = rows[~rows["distinguishable"]]
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    return pd.DataFrame(
        {
            "Method": rows["method_a"].map(titles.method),
            f"Difference in {metric}": rows.apply(interval, axis=1, value="difference", null=0),
            "Patients": rows["n"],
            "p": rows["p_value"].map(p_value),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Verdict": rows["verdict"].map(verdict_text),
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
    observed = rows_of(result.headline, *next(cohort_endpoints(result))).set_index("method")
    table = pd.DataFrame(
        {
            "Real outcomes": observed.loc[null.index, "estimate"].map("{:.2f}".format),
            "Shuffled outcomes": null.apply(interval, axis=1),
            "p": metrics.loc[metrics["metric"] == "permutation_p", "estimate"].map(p_value),
        }
    )
    table = table.rename(Titles.of(result).method).rename_axis("Method").reset_index()
    text = (
        f"The outcomes were shuffled between patients {result.run['parameters']['permutations']} "
        "times, and each method was cross-validated again. It should then average 0.5: more would "
        "point to data leakage. These p-values do not allow for the number of methods."
    )
    return Section("Permutations", [Text(text), TableBlock(table)], "a check on shuffled outcomes")


def added_value(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for key, rows in as_ratios(result.added_value).groupby(["cohort", "endpoint"], sort=False):
        cohort, endpoint = map(str, key)
        blocks += [Heading(heading(result, cohort, endpoint)), *_added_value_tables(result, rows)]
    text = _ADDED_VALUE_INTRODUCTION + ("" if result.baseline.asked else _OWN_INPUTS)
    gist = "whether each score tells more than what is already known"
    return Section("Added value", [Text(text), *blocks] if blocks else [], gist)


def _added_value_tables(result: Evaluation, rows: pd.DataFrame) -> Iterator[TableBlock]:
    cohort, endpoint, metric = rows[["cohort", "endpoint", "metric"]].iloc[0]
    names = rows["method"].map(Titles.of(result).method)
    tests = {
        "Method": names,
        "Patients": rows["n"],
        f"Adjusted {ratio_name(endpoint)} (95% CI)": rows.apply(interval, axis=1, null=1),
        "Adjusted p": rows["p_adjusted"].map(p_value),
        "Verdict": rows["verdict"].where(rows["status"] != "failed", "failed").map(verdict_text),
    }
    yield TableBlock(pd.DataFrame(tests), f"Adjusted for {baseline_name(result, [cohort])}.")
    if len(rows := rows.dropna(subset="gain")):
        limits = rows.assign(low=rows["gain_low"], high=rows["gain_high"])
        gains = {
            "Method": names[rows.index],
            "Without the score": rows["baseline"].map("{:.2f}".format),
            "With the score": rows["with_score"].map("{:.2f}".format),
            "Gain": limits.apply(interval, axis=1, value="gain"),
        }
        yield TableBlock(pd.DataFrame(gains), _GAIN_CAPTION.format(METRIC_LABELS[metric]))
