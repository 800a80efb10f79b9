"""The sections that a clinical paper needs: its patients, and the predictive values of tests."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, count_patients, info, one_per_patient, outcome
from uc_bridge.evaluate.added_value import is_baseline_model
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.pl.style import GREY, plain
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
from uc_bridge.report.wording import ENDPOINT_NAMES, FIELD_NAMES, Featured, Titles, cohort_keys
from uc_bridge.stats.survival import median_follow_up
from uc_bridge.tl.patient_table import FOLLOW_UP, describe, field_unit

_TABLE_ONE_COLUMNS = {
    "all": "All",
    "responder yes": "Responders",
    "responder no": "Non-responders",
    "responder missing": "Response unknown",
}
_ROW_NAMES = {
    **FIELD_NAMES,
    **{endpoint: ENDPOINT_NAMES[endpoint].capitalize() for endpoint in SURVIVAL_ENDPOINTS},
}
_LEVEL_NAMES = {
    "median months (95% limits)": "median, months (95% CI)",
    FOLLOW_UP: "median follow-up, months (95% CI)",
}
_TABLE_ONE_NOTE = (
    "Each patient counts once. Percentages are of the patients with a known value, and the rows "
    "called missing count the others."
)
_PREDICTIVE_VALUES = (
    "Each method's cut-off sorts the patients into those predicted to respond and the rest. The "
    "response rate in the first group is the positive predictive value. The negative predictive "
    "value is the share of the second group who did not respond. A useful test leaves the two "
    "response rates far apart. Both values depend on how common response is, so they do not carry "
    "over to patients with another response rate. Brackets hold 95% confidence intervals. "
    "A learned cut-off comes from the training patients. It differs between the rounds of "
    "cross-validation, so its counts are averages and need not be whole numbers."
)


class Step(NamedTuple):
    """A box of the flow diagram, and those who leave before it."""

    n: int
    what: str
    left_out: int = 0
    why: str = ""


@dataclass(frozen=True)
class PatientFlow:
    """One cohort on its way from import to analysis."""

    title: str
    imported: int
    """Samples."""
    obs: pd.DataFrame
    """The samples that were selected, with or without the outcome."""
    endpoint: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """As `Info.field_units`."""
    set_apart: int = 0
    """Selected samples that are not in `obs` because they are in another part of the cohort."""
    in_other_cohorts: int = 0
    """Imported samples that were dropped first, since a validation cohort has their patients."""
    more: Sequence[Block] = ()
    """Shown after the diagram."""

    @classmethod
    def of(
        cls, whole: AnnData, selected: AnnData | None = None, endpoint: str | None = None
    ) -> Self:
        """`whole` is the cohort as imported, and `selected` what a subset kept of it."""
        part = whole if selected is None else selected
        return cls(info(part).title, whole.n_obs, part.obs, endpoint, info(whole).field_units)

    @property
    def cohort(self) -> AnnData:
        return AnnData(obs=self.obs)

    def steps(self) -> list[Step]:
        """Each count is the one before, less those left out."""
        cohort, samples = self.cohort, len(self.obs)
        everyone = count_patients(cohort)
        stages = [
            (
                self.imported - self.in_other_cohorts,
                "samples not shared",
                "Also in a validation cohort",
            ),
            (samples + self.set_apart, "samples selected", "Conditions not met, or value missing"),
            (samples, "samples in this part", "In another part of the cohort"),
            (everyone, "patients", "Further samples of the same patients"),
        ]
        if self.endpoint:
            known = count_patients(cohort, outcome(cohort, self.endpoint).known)
            why = f"No recorded {ENDPOINT_NAMES[self.endpoint]}"
            stages.append((known, "patients analysed", why))
        steps = [Step(self.imported, "samples imported")]
        for count, what, why in stages:
            if (left_out := steps[-1].n - count) or what.startswith("patients"):
                if not left_out and steps[-1].what == "patients" and not steps[-1].left_out:
                    steps.pop()  # It would only repeat the number.
                steps.append(Step(count, what, left_out, why if left_out else ""))
        return steps

    def outcomes(self) -> list[Step]:
        """The patients analysed, by their outcome."""
        if not self.endpoint:
            return []
        observed = outcome(self.cohort, self.endpoint)
        event = observed.event[one_per_patient(self.cohort, observed.known)]
        is_response = self.endpoint == "response"
        names = ("responded", "did not respond") if is_response else ("had the event", "censored")
        return [
            Step(int((event == value).sum()), name)
            for value, name in zip((1, 0), names, strict=True)
        ]


def patients(flows: Sequence[PatientFlow]) -> Section:
    """For each cohort, the flow diagram, the median follow-up and Table 1."""
    blocks: list[Block] = []
    for flow in flows:
        blocks += [Heading(f"Flow of patients: {flow.title}"), _flow_diagram(flow), *flow.more]
        blocks.append(Heading(f"Table 1: {flow.title}"))
        if sentence := follow_up_sentence(flow.cohort):
            blocks.append(Text(sentence))
        blocks.append(TableBlock(table_one(flow), _TABLE_ONE_NOTE))
    return Section("Patients", blocks, "flow diagram, median follow-up and Table 1")


def follow_up_sentence(cohort: AnnData) -> str:
    """The median follow-up for the first survival endpoint that the cohort has, or nothing."""
    for endpoint in SURVIVAL_ENDPOINTS:
        observed = outcome(cohort, endpoint)
        observed = observed[one_per_patient(cohort, observed.known)]
        if observed.time is None or not len(observed.time):
            continue
        what = f"follow-up for {ENDPOINT_NAMES[endpoint]}"
        count = f"{observed.event.sum():.0f} of {len(observed.event)} patients had the event"
        median, *limits = median_follow_up(observed.time, observed.event)
        if not np.isfinite(median):
            return f"Median {what} cannot be estimated, because too few were censored: {count}."
        low, high = (f"{end:.1f}" if np.isfinite(end) else "not estimable" for end in limits)
        return (
            f"Median {what} was {median:.1f} months (95% CI {low} to {high}), by the reverse "
            f"Kaplan-Meier method; {count}."
        )
    return ""


def table_one(flow: PatientFlow) -> pd.DataFrame:
    cohort = flow.cohort
    has_response = outcome(cohort, "response").known.any()
    table = describe(cohort, "responder" if has_response else None, test=False)
    labels = []
    for variable, level in table.index:
        name, unit = _ROW_NAMES.get(variable, variable), field_unit(variable, flow.units)
        if unit and level != "missing":
            name += f" ({unit})"
        labels.append(
            name if variable == "patients" else f"{name}: {_LEVEL_NAMES.get(level, level)}"
        )
    shown = table.filter(list(_TABLE_ONE_COLUMNS)).rename(columns=_TABLE_ONE_COLUMNS)
    return shown.set_axis(pd.Index(labels, name="Characteristic")).reset_index()


def _flow_diagram(flow: PatientFlow) -> Picture:
    steps, outcomes = flow.steps(), flow.outcomes()
    # A step from which somebody leaves needs room for a second box.
    depths = np.cumsum([2 if step.left_out else 1.3 for step in steps]) - 1.3
    bottom = depths[-1] + (1.5 if outcomes else 0)
    figure = new_figure(COLUMN, 0.33 * (bottom + 1.2))
    ax = figure.subplots()
    ax.set(xlim=(0, 1), ylim=(bottom + 0.6, -0.6))
    ax.set_axis_off()
    spine = 0.26
    for at, (step, depth) in enumerate(zip(steps, depths, strict=True)):
        _box(ax, spine, depth, f"{step.n:,} {step.what}")
        if at:
            _arrow(ax, (spine, depths[at - 1]), (spine, depth - 0.3))
        if step.left_out:
            _arrow(ax, (spine, depth - 1), (0.52, depth - 1))
            _box(ax, 0.54, depth - 1, f"{step.why}: {step.left_out:,}", side=True)
    for step, x in zip(outcomes, (0.16, 0.58), strict=False):
        _arrow(ax, (spine, depths[-1]), (x, bottom - 0.3))
        _box(ax, x, bottom, f"{step.n:,} {step.what}")
    rows = []
    for step in (*steps, *outcomes):
        if step.left_out:
            rows.append((step.why, step.left_out))
        rows.append((step.what.capitalize(), step.n))
    caption = "Each box holds those in the box above it, less those who leave to the right."
    numbers = pd.DataFrame(rows, columns=["Stage", "Count"])
    return Picture(
        f"Flow of patients in {flow.title}", figure, caption, points=numbers, aggregate=True
    )


def _box(ax: Axes, x: float, y: float, text: str, *, side: bool = False) -> None:
    frame = {
        "boxstyle": "round,pad=0.45",
        "fc": "white",
        "ec": GREY if side else "black",
        "lw": 0.6,
    }
    align = "left" if side else "center"
    ax.text(x, y, plain(textwrap.fill(text, 27)), ha=align, va="center", bbox=frame, zorder=4)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": "black", "lw": 0.6, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)


def comparison_flows(result: Evaluation) -> list[PatientFlow]:
    """The flow of each cohort of a comparison, with the patients in each of its analyses."""
    titles, flows = Titles.of(result), []
    for label, endpoint in cohort_keys(result):
        row, obs = result.flow.loc[label], result.everyone[label]
        flow = PatientFlow(
            titles.cohort(label),
            int(row["imported"]),
            obs,
            endpoint,
            row["units"],
            set_apart=int(row["selected"]) - len(obs),
            in_other_cohorts=int(row.get("in_other_cohorts", 0)),
        )
        flows.append(replace(flow, more=list(_analyses(result, label, flow, titles))))
    return flows


def _analyses(result: Evaluation, label: str, flow: PatientFlow, titles: Titles) -> Iterator[Block]:
    """Who was left out of single analyses, for lack of an input."""
    assert flow.endpoint
    cohort, scored = flow.cohort, result.scored.get((label, flow.endpoint), {})
    known = outcome(cohort, flow.endpoint).known
    counts = {titles.method(m): scored[m].n for m in Featured.of(result).drawn if m in scored}
    if design := result.designs.get(label):
        complete = cohort.obs_names.isin(design.values.index)
        counts["Added value, which needs the whole baseline"] = count_patients(
            cohort, known & complete
        )
    analysed = count_patients(cohort, known)
    if any(count < analysed for count in counts.values()):
        rows = [(name, count, analysed - count) for name, count in counts.items()]
        table = pd.DataFrame(rows, columns=["Analysis", "Patients", "Lacking an input"])
        yield TableBlock(
            table, f"Each analysis uses those of the {analysed} patients who have its inputs."
        )


def predictive_values(result: Evaluation) -> Section:
    """The response rate on each side of every method's cut-off, by cohort."""
    titles, featured = Titles.of(result), Featured.of(result)
    blocks: list[Block] = []
    for label, rates in result.response_rates.groupby("cohort", sort=False):
        scored = result.scored[str(label), "response"]
        methods = [
            m for m in dict.fromkeys(rates["method"]) if not is_baseline_model(scored[m].spec)
        ]
        fixed = [m for m in methods if scored[m].spec.estimator.has_fixed_cut_off]
        first = [m for m in dict.fromkeys([*featured.drawn, *fixed]) if m in methods]
        others = [method for method in methods if method not in first]
        blocks.append(Heading(titles.cohort(str(label))))
        for chosen, caption in ((first, ""), (others, f"The other methods ({len(others)})")):
            rows = [_rate_row(rates[rates["method"] == m], scored[m], titles) for m in chosen]
            if rows:
                blocks.append(TableBlock(pd.DataFrame(rows), caption, folded=bool(caption)))
    if not blocks:
        return Section("Predictive values")
    gist = "the response rate on each side of a method's cut-off"
    return Section("Predictive values", [Text(_PREDICTIVE_VALUES), *blocks], gist)


def _rate_row(rates: pd.DataFrame, scored: Scored, titles: Titles) -> dict[str, object]:
    name = titles.method(scored.spec.name)
    if rates["derived_here"].any():
        name += " (derived from these patients, so optimistic)"
    groups = {row.group: row for row in rates.itertuples()}
    unit = " samples" if len(set(scored.patients)) < len(scored.samples) else ""
    high, low = groups.get("predicted responders"), groups.get("predicted non-responders")
    return {
        "Method": name,
        "Responded, of those predicted to": _responders_in(high, unit),
        "Their response rate (PPV)": _percent(high.rate, high.low, high.high) if high else "",
        "Responded, of the rest": _responders_in(low, unit),
        "Their response rate": _percent(low.rate, low.low, low.high) if low else "",
        "NPV": _percent(1 - low.rate, 1 - low.high, 1 - low.low) if low else "",
        "Cut-off": _cut_off_source(scored),
    }


def _cut_off_source(scored: Scored) -> str:
    estimator = scored.spec.estimator
    if scored.own_values:
        return "cohort's median"
    is_given = scored.spec.learns == "nothing" and not estimator.searches_cut_off
    return "fixed" if is_given else "learned"


def _responders_in(group: Any, unit: str) -> str:
    if group is None:
        return "nobody"
    return f"{round(group.responders, 1):g} of {round(group.n, 1):g}{unit}"


def _percent(value: float, low: float, high: float) -> str:
    return f"{value:.0%} ({low:.0%} to {high:.0%})"
