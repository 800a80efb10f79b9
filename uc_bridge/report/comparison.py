"""The report of a comparison: its sections, in order."""

from collections.abc import Sequence
from pathlib import Path

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.answer import answer
from uc_bridge.report.forests import overview
from uc_bridge.report.page import Answer, Section, journal_style, write_page
from uc_bridge.report.sections import (
    added_value,
    curves,
    decisions,
    enrichment,
    features,
    methods,
    notes,
    patients,
    performance,
    quality,
    significance,
    software,
    survival,
)
from uc_bridge.report.wording import ENDPOINT_NAMES


def write_report(result: Evaluation, folder: Path, extra: Sequence[Section] = ()) -> None:
    title = f"Predicting {ENDPOINT_NAMES[result.endpoint]} in {result.run['inputs'][0]['name']}"
    said = answer(result)
    with journal_style():
        sections = [*_findings(result), *extra, *_record(result, said)]
        write_page(folder, title, sections, answer=said, picture=overview(result))


def _findings(result: Evaluation) -> list[Section]:
    return [
        performance.performance(result),
        significance.paired(result),
        added_value.added_value(result),
        performance.pooled(result),
        performance.subgroups(result),
        significance.permutations(result),
        curves.response_curves(result),
        survival.survival_curves(result),
        decisions.decisions(result),
        features.features(result),
        enrichment.enrichment(*result.feature_enrichment),
    ]


def _record(result: Evaluation, said: Answer) -> list[Section]:
    return [
        patients.patients(result),
        quality.quality(result),
        notes.notes(result, said),
        methods.methods(result),
        software.software_and_inputs(result.run),
    ]
