"""Each score's odds or hazard ratio given the baseline, and what the baseline's model gains."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Block, Heading, Section, Table, Text
from uc_bridge.report.wording import baseline_name, heading, interval, p_value, ratio_name

_INTRODUCTION = (
    "Does a score tell more than the baseline does? Each ratio is per standard deviation of the "
    "score as it was defined, on the patients who have every value of the baseline. Intervals and "
    "verdicts are corrected for the number of scores, yours apart from the built-in ones."
)
_OWN_INPUTS = " A method that reads the baseline's own fields is left out."
_GAIN = (
    "The gain in {} when the score joins a model of the baseline, with the weight that it earned "
    "in the training patients. That is a harder test than the one above, and carries no verdict."
)


def added_value(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for key, rows in result.added_value.groupby(["cohort", "endpoint"], sort=False):
        cohort, endpoint = map(str, key)
        blocks += [Heading(heading(result, cohort, endpoint)), *_tables(result, rows)]
    text = Text(_INTRODUCTION if result.baseline.asked else _INTRODUCTION + _OWN_INPUTS)
    gist = f"each score's {ratio_name(result.endpoint)}, given {baseline_name(result)}"
    return Section("Added value", [text, *blocks] if blocks else [], gist)


def _tables(result: Evaluation, rows: pd.DataFrame) -> Iterator[Table]:
    cohort, endpoint, metric = rows[["cohort", "endpoint", "metric"]].iloc[0]
    ratios = rows.assign(low=rows["ratio_low"], high=rows["ratio_high"])
    tests = {
        "Method": rows["method"],
        "Verdict": rows["verdict"].where(rows["status"] == "ok", rows["status"]),
        ratio_name(endpoint).capitalize(): ratios.apply(interval, axis=1, value="ratio", null=1),
        "Adjusted p": rows["p_adjusted"].map(p_value),
        "n": rows["n"],
    }
    yield Table(pd.DataFrame(tests), f"Given {baseline_name(result, [cohort])}.")
    if len(rows := rows.dropna(subset="gain")):
        gains = {
            "Method": rows["method"],
            "Baseline": rows["baseline"].map("{:.2f}".format),
            "With the score": rows["estimate"].map("{:.2f}".format),
            "Gain": rows.apply(interval, axis=1, value="gain"),
        }
        yield Table(pd.DataFrame(gains), _GAIN.format(METRIC_LABELS[metric]))
