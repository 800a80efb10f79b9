"""The report of a comparison: its sections, in order."""

from collections.abc import Sequence
from pathlib import Path

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report import background, clinical, curves, methods, performance
from uc_bridge.report.answer import answer
from uc_bridge.report.page import Answer, Section, journal_style, write_page
from uc_bridge.report.performance import overview
from uc_bridge.report.quality import quality
from uc_bridge.report.wording import ENDPOINT_NAMES, Titles, baseline_name, cohort_heading


def write_report(result: Evaluation, folder: Path, extra: Sequence[Section] = ()) -> None:
    summary = answer(result)
    with journal_style():
        every = sections(result, summary, extra)
        write_page(folder, _title(result), every, answer=summary, picture=overview(result))


def _title(result: Evaluation) -> str:
    titles, (first, *others) = Titles.of(result), result.patients
    if not others:
        where = cohort_heading(first, titles.cohort(first), result.patients[first])
    elif len(others) == 1:
        where = titles.cohorts(result.patients)
    else:
        where = f"{len(result.patients)} cohorts"
    beyond = f" beyond {baseline_name(result)}," if result.baseline.asked else ""
    return f"Predicting {ENDPOINT_NAMES[result.endpoint]}{beyond} in {where}"


def sections(result: Evaluation, summary: Answer, extra: Sequence[Section] = ()) -> list[Section]:
    """All that follows the first screen. Call it within `journal_style`."""
    return [*_findings(result), *extra, *_record(result, summary)]


def _findings(result: Evaluation) -> list[Section]:
    return [
        performance.performance(result),
        performance.paired(result),
        performance.added_value(result),
        performance.pooled(result),
        performance.subgroups(result),
        performance.permutations(result),
        clinical.predictive_values(result),
        curves.response_curves(result),
        curves.survival_curves(result),
        curves.decisions(result),
        background.features(result),
        background.enrichment(*result.feature_enrichment, Titles.of(result).method),
    ]


def _record(result: Evaluation, summary: Answer) -> list[Section]:
    return [
        clinical.patients(clinical.comparison_flows(result)),
        quality(result.quality, result.components),
        background.notes(result, summary),
        methods.methods(result),
        background.software_and_inputs(result.run),
    ]
