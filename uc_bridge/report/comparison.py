"""The report of a comparison: its sections, in order."""

from collections.abc import Sequence
from pathlib import Path

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report import background, methods, performance
from uc_bridge.report.answer import answer
from uc_bridge.report.page import Answer, Section, journal_style, write_page
from uc_bridge.report.performance import overview
from uc_bridge.report.wording import ENDPOINT_NAMES


def write_report(result: Evaluation, folder: Path, extra: Sequence[Section] = ()) -> None:
    title = f"Predicting {ENDPOINT_NAMES[result.endpoint]} in {result.run['inputs'][0]['name']}"
    summary = answer(result)
    with journal_style():
        every = sections(result, summary, extra)
        write_page(folder, title, every, answer=summary, picture=overview(result))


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
        performance.response_curves(result),
        performance.survival_curves(result),
        performance.decisions(result),
        background.features(result),
        background.enrichment(*result.feature_enrichment),
    ]


def _record(result: Evaluation, summary: Answer) -> list[Section]:
    return [
        background.patients(result),
        background.quality(result),
        background.notes(result, summary),
        methods.methods(result),
        background.software_and_inputs(result.run),
    ]
