"""The report of a comparison: its sections, in order."""

from collections.abc import Sequence
from pathlib import Path

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.page import SIMULATED, Section, write_page
from uc_bridge.report.sections import (
    answer,
    curves,
    decisions,
    enrichment,
    features,
    performance,
    quality,
    record,
    significance,
    software,
)
from uc_bridge.report.wording import ENDPOINT_NAMES

_FINDINGS = (
    answer.answer,
    performance.performance,
    performance.pooled,
    curves.response_curves,
    curves.survival_curves,
    significance.paired,
    significance.permutations,
    decisions.decisions,
    performance.subgroups,
    features.features,
    lambda result: enrichment.enrichment(*result.feature_enrichment),
)
_RECORD = (record.cohorts, quality.quality, record.not_run, record.methods)


def write_report(result: Evaluation, folder: Path, extra: Sequence[Section] = ()) -> None:
    title = f"Predicting {ENDPOINT_NAMES[result.endpoint]} in {result.run['inputs'][0]['name']}"
    sections = [*(make(result) for make in _FINDINGS), *extra, *(make(result) for make in _RECORD)]
    sections.append(software.software_and_inputs(result.run))
    write_page(folder, title, sections, banner=SIMULATED if result.run["simulated"] else "")
