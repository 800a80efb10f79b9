"""The opening of the report of `added_value`. The rest is that of its comparison."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from uc_bridge.evaluate.adjusted import NOTHING_NEW
from uc_bridge.evaluate.differences import TOO_FEW
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.brevity import Line, Rank, within_limit
from uc_bridge.report.comparison import findings, record
from uc_bridge.report.doubts import doubts
from uc_bridge.report.featured import Featured
from uc_bridge.report.forests import column_forest, group_name, hollow
from uc_bridge.report.page import (
    Answer,
    Block,
    Heading,
    Picture,
    Section,
    Table,
    Text,
    journal_style,
    write_page,
)
from uc_bridge.report.wording import ENDPOINT_NAMES, interval, listed, named, p_equals, p_value

_DRAWN = 5
_PHRASES = {
    "adds": "adds to {}",
    "adds, in reverse": "adds to {}, but in reverse",
    "not shown to add": "is not shown to add to {}",
    TOO_FEW: "has too few patients for a verdict against {}",
    NOTHING_NEW: "is already in {}",
}
_TEST = (
    "Each held-out score was tested by likelihood ratio, given the fields of {} with gaps at "
    "their mean, and with Holm's adjustment for the number of scores. Its gain is the change in "
    "performance when it joins that model, in the same folds."
)


def write_report(table: pd.DataFrame, result: Evaluation, folder: Path) -> None:
    baseline, said = result.specs[0].name, answer(table, result)
    with journal_style():
        sections = [_tests(table, baseline), *findings(result)]
        sections += record(result, said, _TEST.format(baseline))
        title = f"What adds to {baseline} in predicting {ENDPOINT_NAMES[result.endpoint]}"
        write_page(folder, title, sections, answer=said, picture=overview(table, result))


def _order(table: pd.DataFrame, result: Evaluation) -> list[str]:
    """The user's first. Within that, by the first cohort that tests them."""
    own = [_alone(name, result) for name in Featured.of(result).own]
    rows = table[table["verdict"].isin(list(_PHRASES))]
    keys = pd.DataFrame(
        {
            "built_in": ~rows["method"].isin(own),
            "cohort": rows["cohort"].map(list(result.patients).index),
            "no_gain": rows["verdict"] != "adds",
        }
    )
    tested = rows.loc[keys.sort_values(list(keys)).index, "method"]
    return list(dict.fromkeys(tested))


def _alone(stacked: str, result: Evaluation) -> str:
    return stacked.removeprefix(f"{result.specs[0].name}+")


def answer(table: pd.DataFrame, result: Evaluation) -> Answer:
    order, baseline = _order(table, result), result.specs[0].name
    nothing = [Line(f"No method could be tested against {baseline}.", Rank.VERDICT)]
    lines = [*_findings(table, order[0], baseline)] if order else nothing
    lines += doubts(result, Featured.of(result), f"{baseline}+{order[0]}" if order else None)
    return within_limit(lines, simulated=result.run["simulated"])


def _findings(table: pd.DataFrame, method: str, baseline: str) -> Iterator[Line]:
    tested = table[table["verdict"].isin(list(_PHRASES))]
    first, *later = tested[tested["method"] == method].drop_duplicates("cohort").to_dict("records")
    verdict = _PHRASES[first["verdict"]].format(baseline)
    yield Line(f"In {named([first['cohort']])}, {named([method])} {verdict}.", Rank.VERDICT)
    if pd.notna(first["ratio"]):
        text = (
            f"Given that model's fields, its {_ratio_name(first['endpoint']).lower()} per standard "
            f"deviation is {first['ratio']:.2f} (95% interval {first['ratio_low']:.2f} to "
            f"{first['ratio_high']:.2f}; adjusted {p_equals(first['p_adjusted'])})."
        )
        yield Line(text, Rank.FIGURE)
    text = (
        f"It moves {METRIC_LABELS[first['metric']]} from {first['baseline']:.2f} by {_gain(first)} "
        f"on {first['n']} patients."
    )
    yield Line(text, Rank.FIGURE)
    rest = tested[(tested["cohort"] == first["cohort"]) & (tested["method"] != method)]
    if len(adding := rest.loc[rest["verdict"] == "adds", "method"]):
        verb = "adds" if adding.nunique() == 1 else "add"
        yield Line(f"Of the others, {named(adding)} {verb}.", Rank.COMPARISON)
    elif len(rest):
        yield Line("No other method is shown to add.", Rank.DETAIL)
    for row in later if len(later) < 3 else ():
        verdict = _PHRASES[row["verdict"]].format("them")
        yield Line(f"In {named([row['cohort']])} it {verdict}: {_gain(row)}.", Rank.ELSEWHERE)
    if len(later) >= 3:
        wins = sum(row["verdict"] == "adds" for row in later)
        yield Line(f"It adds in {wins} of {len(later)} other cohorts.", Rank.ELSEWHERE)


def _gain(row: dict, digits: int = 2) -> str:
    if pd.isna(row["gain"]):
        return ""
    return "{:+z.{d}f} ({:+z.{d}f} to {:+z.{d}f})".format(
        row["gain"], row["low"], row["high"], d=digits
    )


def _ratio_name(endpoint: str) -> str:
    return "Odds ratio" if endpoint == "response" else "Hazard ratio"


def overview(table: pd.DataFrame, result: Evaluation) -> Picture | None:
    rows = table.dropna(subset="gain")
    methods = list(dict.fromkeys([*_order(table, result), *rows["method"]]))[:_DRAWN]
    rows = rows[rows["method"].isin(methods)]
    if rows.empty:
        return None
    rows = pd.concat(
        own.sort_values("method", key=lambda names: names.map(methods.index)).assign(
            group=group_name(result, *key)
        )
        for key, own in rows.groupby(["cohort", "endpoint"], sort=False)
    )
    baseline = result.specs[0]
    colours = {_alone(name, result): ink for name, ink in Featured.of(result).colours.items()}
    metric = listed(rows["metric"].drop_duplicates().map(METRIC_LABELS), last="or")
    figure = column_forest(rows.assign(estimate=rows["gain"]), f"Gain in {metric}", 0, colours)
    caption = (
        f"The gain when each score joins {baseline.name} ({baseline.summary}), with 95% intervals. "
        f"The verdict rests on the ratio's test, which has more power.{hollow(rows)}"
    )
    numbers = rows[["cohort", "method", "gain", "low", "high", "n", "verdict"]]
    return Picture("Overview", figure, caption, numbers)


def _tests(table: pd.DataFrame, baseline: str) -> Section:
    blocks: list[Block] = [Text(f"Ratios are per standard deviation, given {baseline}'s fields.")]
    for (cohort, endpoint), rows in table.groupby(["cohort", "endpoint"], sort=False):
        ratios = rows.assign(low=rows["ratio_low"], high=rows["ratio_high"])
        shown = {
            "Method": rows["method"],
            "Verdict": rows["verdict"].where(rows["status"] == "ok", rows["status"]),
            _ratio_name(endpoint): ratios.apply(interval, axis=1, value="ratio"),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Baseline": rows["baseline"],
            "With the score": rows["estimate"],
            "Gain": [_gain(row, 3) for row in rows.to_dict("records")],
            "n": rows["n"],
        }
        blocks += [Heading(f"{cohort}: {ENDPOINT_NAMES[endpoint]}"), Table(pd.DataFrame(shown))]
    return Section("Added value", blocks, "each score's test and gain")
