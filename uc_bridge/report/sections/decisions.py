"""Whether a method would help to choose whom to treat, and how it stands to the baseline."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.decisions import called, decision_curves, on_shared_samples
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.gains import gains
from uc_bridge.models.tmb_clinical import BASELINE, REDUCED_BASELINE
from uc_bridge.pl import net_benefit
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Block, Heading, Picture, Section, Table, Text, new_figure
from uc_bridge.report.wording import ENDPOINT_NAMES, heading, interval, judged, leaders, of, p_value

_BASELINES = (BASELINE, REDUCED_BASELINE)
_LINES = 5
_NET_BENEFIT = (
    "Net benefit counts responders treated per patient, less non-responders treated, weighted by "
    "the odds of the threshold. A method helps where its curve is above both treating all and "
    "treating none. Response stands in for benefit: without a control arm, this does not show who "
    "would do better on another treatment."
)


def decisions(result: Evaluation) -> Section:
    blocks: list[Block] = []
    paired = {name: gains(result, name).dropna(subset="gain") for name in _BASELINES}
    for cohort, endpoint in judged(result):
        own: list[Block] = [*_curves(result, cohort)] if endpoint == "response" else []
        baseline = max(paired, key=lambda name: len(of(paired[name], cohort, endpoint)))
        if len(rows := of(paired[baseline], cohort, endpoint)):
            caption = (
                f"Each method against {baseline} (TMB with the clinical fields), on the patients "
                "that both can score. Each 95% interval is for one pair alone."
            )
            own.append(Table(gain_table(rows), caption))
        blocks += [Heading(heading(result, cohort, endpoint)), *own] if own else []
    if any(isinstance(block, Picture) for block in blocks):
        blocks.insert(0, Text(_NET_BENEFIT))
    return Section("Clinical value", blocks)


def _curves(result: Evaluation, cohort: str) -> Iterator[Picture]:
    rows = called(result, cohort)
    scored = set(rows["method"])
    methods: list[str] = []
    for name in dict.fromkeys([*_BASELINES, *leaders(result, cohort, "response", _LINES)]):
        if name in scored and on_shared_samples(rows, [*methods, name])["outcome"].nunique() == 2:
            methods.append(name)
    if not methods:
        return
    table = decision_curves(result, methods, cohort=cohort)
    figure = new_figure(7, 4.4)
    net_benefit.decision_curves(table, ax=figure.subplots())
    caption = (
        f"The leading methods, on the {table['n'].iloc[0]} held-out patients that all of them can "
        "score. Dashed: a method without probabilities, which treats by its training cut-off."
    )
    yield Picture(f"Decision curves, {cohort}", figure, caption)


def added_value(table: pd.DataFrame, baseline: str) -> Section:
    blocks: list[Block] = [
        Text(
            f"Each held-out score is tested by likelihood ratio, given the fields of {baseline}. "
            "Ratios are per standard deviation. The difference says how much the score gains."
        )
    ]
    for (cohort, endpoint), rows in table.groupby(["cohort", "endpoint"], sort=False):
        blocks += [Heading(f"{cohort}: {ENDPOINT_NAMES[endpoint]}"), Table(gain_table(rows))]
    return Section("Added value", blocks)


def gain_table(rows: pd.DataFrame) -> pd.DataFrame:
    """One cohort's rows of `gains`, as they are shown."""
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    table = pd.DataFrame(
        {
            "Method": rows["method"],
            metric: rows["estimate"].map("{:.3f}".format),
            "Baseline": rows["baseline"].map("{:.3f}".format),
            "Difference": [
                f"{r.gain:+.3f} ({r.low:+.3f} to {r.high:+.3f})" for r in rows.itertuples()
            ],
            "n": rows["n"].astype(str),
        }
    )
    notes = rows["derived_here"].map({True: "derived from this cohort, so optimistic", False: ""})
    if "verdict" in rows:
        ratios = rows.assign(low=rows["ratio_low"], high=rows["ratio_high"])
        kind = "Odds ratio" if rows["endpoint"].iloc[0] == "response" else "Hazard ratio"
        table[kind] = ratios.apply(interval, axis=1, value="ratio")
        table["Adjusted p"] = rows["p_adjusted"].map(p_value)
        notes = notes.where(rows["derived_here"], rows["verdict"])
    table.loc[rows["gain"].isna(), table.columns[1:]] = ""
    notes = notes.where(rows["status"] == "ok", rows["status"])
    return table.assign(Note=notes) if any(notes) else table
