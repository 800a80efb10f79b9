"""Fixed scores in one cohort, which is its own reference. They need no folds and no workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_within_life, outcome
from uc_bridge.columns import with_columns
from uc_bridge.errors import InputError
from uc_bridge.evaluate.fitting import Fit, FitTask, Split, fit_and_score, median_of_known
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.runs import Run, Unranked
from uc_bridge.evaluate.splits import ValidationScheme
from uc_bridge.evaluate.supplied import score_saved_models
from uc_bridge.evaluate.tables import Entry, metric_rows
from uc_bridge.genes.signatures import Signature
from uc_bridge.models.base import in_name_order
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import SignatureMethod
from uc_bridge.pp.scales import read_genes
from uc_bridge.tl.signatures import score_collection

ENDPOINTS = ("response", "os", "pfs")


def signature_of(spec: MethodSpec) -> Signature | None:
    return spec.estimator.signature if isinstance(spec.estimator, SignatureMethod) else None


@dataclass(frozen=True)
class FixedScores:
    """What is kept of a cohort once it is scored. It holds no expression."""

    metrics: list[dict[str, Any]]
    """Rows as in a comparison's `metrics`, each with the `reason` why it cannot be ranked."""
    scored: dict[str, dict[str, Scored]]
    """By endpoint, the methods that have a ROC-AUC or C-index."""
    toward_response: pd.DataFrame
    """Samples by methods. High predicts response."""
    derived: frozenset[str]
    """The methods that some of these patients helped to make."""
    absent_genes: dict[str, list[str]]
    """The genes that each method `in_full` was scored without."""
    notes: list[str]


def score_fixed(
    cohort: AnnData,
    label: str,
    in_full: Sequence[MethodSpec],
    in_brief: Sequence[MethodSpec],
    min_coverage: float,
) -> FixedScores:
    """Judge each score on every outcome that the cohort has.

    The methods `in_full` get all metrics, and those `in_brief` only ROC-AUC or the C-index.
    """
    fields = {name for spec in in_full for name in spec.needs.all_fields}
    scheme, notes = whole_cohort(with_columns(cohort, sorted(fields)), label)
    files: dict[str | None, tuple[AnnData, AnnData]] = {None: (scheme.test, scheme.test)}
    specs, _ = score_saved_models([*in_full, *in_brief], files, min_coverage, own_reference=True)
    runs = list(_runs(scheme, specs, min_coverage))
    derived = frozenset(run.spec.name for run in runs if run.derived_here)
    metrics: list[dict[str, Any]] = []
    scored: dict[str, dict[str, Scored]] = {}
    for endpoint in scheme.judged_on:
        scored[endpoint] = {}
        for at, run in enumerate(runs):
            name = run.spec.name
            own = (
                Scored.gather(scheme, run.spec, run.fits, endpoint) if run.status == "ok" else None
            )
            entry = Entry(run, label, endpoint, own, name in derived, whole_cohort=True)
            rows = metric_rows(entry) if at < len(in_full) else [_primary_row(entry)]
            metrics += [row | {"reason": entry.unranked} for row in rows]
            if own and own.primary:
                scored[endpoint][name] = own
    scores = {run.spec.name: run.fits[0].scores for run in runs if run.status == "ok"}
    absent = {run.spec.name: run.absent_genes for run in runs[: len(in_full)] if run.status == "ok"}
    table = pd.DataFrame(scores, scheme.test.obs_names)
    return FixedScores(metrics, scored, table, derived, absent, notes)


def whole_cohort(cohort: AnnData, label: str) -> tuple[ValidationScheme, list[str]]:
    """The scheme that scores everyone at once, and a note on each outcome that is unusable."""
    cohort, endpoints, notes = in_name_order(cohort), [], []
    for endpoint in ENDPOINTS:
        try:
            check_within_life(cohort, endpoint)
        except InputError as error:
            notes.append(f"{error} That outcome was left out.")
            continue
        if outcome(cohort, endpoint).known.any():
            endpoints.append(endpoint)
    everyone = np.arange(cohort.n_obs)
    blind = [Split(everyone, everyone, blind=True)]
    scheme = ValidationScheme(label, cohort, cohort, "response", tuple(endpoints), blind, True)
    return scheme, notes


def _runs(
    scheme: ValidationScheme, specs: Sequence[MethodSpec], min_coverage: float
) -> Iterator[Run]:
    """Signatures are scored together, since they share most of the work."""
    cohort = scheme.test
    signatures = [replace(own, name=spec.name) for spec in specs if (own := signature_of(spec))]
    collection = score_collection(cohort, signatures, min_coverage=min_coverage)
    toward_response = collection.toward_response
    columns = dict(zip(toward_response, toward_response.to_numpy().T, strict=True))
    for spec in specs:
        if signature_of(spec):
            lacking = collection.not_scored.get(spec.name)
        else:
            lacking = spec.needs.lacking(cohort, min_coverage)
        if lacking:
            kind = Unranked.lacking(spec, cohort, min_coverage)
            yield Run(scheme, spec, lacking, lacks=kind)
        elif signature_of(spec):
            median = median_of_known(columns[spec.name])
            yield Run(scheme, spec, fits=[Fit(columns[spec.name], median, median)])
        else:
            task = FitTask(spec, "cohort", "cohort", scheme.splits[0], scheme.endpoint, seed=0)
            yield Run(scheme, spec, fits=[fit_and_score({"cohort": cohort}, task)])


def _primary_row(entry: Entry) -> dict[str, Any]:
    run, scored = entry.run, entry.scored
    limits = scored.primary.interval(scored.clusters) if scored and scored.primary else None
    return {
        **entry.keys,
        "metric": primary_metric(entry.endpoint),
        **dict(zip(("estimate", "low", "high"), limits or (np.nan,) * 3, strict=True)),
        "n": scored.n if scored else 0,
        "transductive": run.spec.learns == "reference",
        "derived_here": entry.derived_here,
        "status": "not-run" if scored and not limits else run.status,
        "note": run.lacking or "",
    }


def single_genes(cohort: AnnData, genes: Sequence[str], like: Scored) -> dict[str, Scored]:
    """Each measured gene as a score of its own, on the patients and the response of `like`.

    High expression is taken to predict response, whatever the gene's weight.
    """
    x = read_genes(cohort, genes)[cohort.obs_names.get_indexer(like.samples)]
    found = {}
    for gene, column in zip(genes, x.T, strict=True):
        if (known := ~np.isnan(column)).any():
            spec = replace(like.spec, name=gene)
            found[gene] = replace(like, spec=spec, score=column[None]).only(known)
    return found
