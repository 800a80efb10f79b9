"""The models that `predict` takes by name. They need no training and no outcomes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import lacking_scale
from uc_bridge.models import integrated
from uc_bridge.models.base import Method
from uc_bridge.models.integrated import Integrated, has_enough_genes
from uc_bridge.models.logitda import LogitDA49
from uc_bridge.models.risk import WEIGHTS, Risk8
from uc_bridge.pp.scales import (
    MIN_TO_STANDARDISE,
    TPM,
    NeedsReference,
    PlatformCheck,
    best_scale,
    burden_problem,
    reference_advice,
    require_reference_in,
    require_reference_size,
    standardise,
    unit_of,
)
from uc_bridge.saved.alignment import Aligned, align, scale
from uc_bridge.saved.model import PERFORMANCE_COLUMNS, Model
from uc_bridge.saved.training import FAR_MARGIN, FAR_Z, Inputs, TrainingIds

Ready = tuple[Model, Aligned]
"""The model, and the cohort on its scale."""


def _logitda49(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    if reference is None:
        raise NeedsReference("logitda49 is defined on z-scores within a cohort.")
    require_reference_size(reference)
    method = LogitDA49(min_coverage=min_coverage).fit(reference)
    genes = sorted(method.weights().index)
    inputs = Inputs.of_genes(genes, best_scale(reference), "within-cohort").measured_on(reference)
    used = np.isin(genes, method.reads().genes)
    inputs = replace(inputs, centre=np.where(used, inputs.centre, np.nan))
    aligned = align(inputs, cohort)
    scale(aligned, reference)
    return _model("logitda49", method, inputs), aligned


def _risk8(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    """Only a reference can leave a gene out, so that no score depends on who is in the file."""
    if reason := lacking_scale(cohort, "log"):
        raise InputError(f"risk8 {reason}. Import '{info(cohort).name}' as counts or TPM.")
    unit = replace(unit_of(cohort), whole_panel=False)
    inputs = Inputs.of_genes(sorted(WEIGHTS), unit.scale, "levels").in_unit(unit)
    if reference is None:
        method, flag = Risk8().as_published(inputs.made_up(1)), option("reference")
        if not method.published_cut_:
            method.notes_[-1] += f"; for calls, give {flag}, at whose median they split"
        if np.isnan(unit.read(cohort, inputs.genes)).any():
            method.notes_.append(f"risk8 leaves a gene out only if {flag} lacks it too.")
    else:
        require_reference_in(unit, reference)
        method = Risk8().as_published(reference)
        if not method.published_cut_:
            method.threshold_ = float(np.nanmedian(method.score_samples(reference)))
            method.notes_[-1] += "; calls split at the reference's median"
        inputs = inputs.measured_on(reference).in_unit(unit)
    aligned = align(inputs, cohort)
    if reference is not None:
        aligned.platform_check = PlatformCheck.against(reference, cohort, unit)
    return _model("risk8", method, inputs), aligned


def _ucb_response(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    """It leaves out an input that it cannot put on its scale, and scores from the others."""
    method = integrated.on_tpm() if reference is None else integrated.on_z_scores()
    stored, fields = integrated.frozen(), method.fields_
    inputs = _ready_inputs(method, on_tpm=reference is None)
    aligned, problems = align(inputs, cohort), []
    has_tmb = aligned.obs["tmb"].notna().to_numpy()
    if has_tmb.any() and (problem := burden_problem(cohort, "tmb", inputs.field_units["tmb"])):
        aligned.obs["tmb"], aligned.set_aside["tmb"] = np.nan, has_tmb
        problems.append(f"TMB was not used. {problem}")
    has_input = any(name in cohort.obs and name not in aligned.set_aside for name in fields)
    gene_problem = None
    if reference is None:
        gene_problem = _read_on_frozen_scale(aligned)
    else:
        scale(aligned, reference)
    if gene_problem:
        problems.append(gene_problem)
    else:
        has_input |= bool(match_genes(inputs.genes, cohort.var_names))
    if problems and not has_input and np.isnan(aligned.x).all():
        raise InputError(f"{integrated.NAME} has no input that it can use. {' '.join(problems)}")
    aligned.notes += problems
    model = _model(integrated.NAME, method, inputs)
    model.training.update(samples=stored["patients"], response_rate=method.threshold_)
    return model, aligned


def _ready_inputs(method: Integrated, *, on_tpm: bool) -> Inputs:
    stored, fields = integrated.frozen(), method.fields_
    limits = zip(fields, stored["limits"], strict=True)
    return replace(
        _tpm_inputs() if on_tpm else _z_score_inputs(method.reads().genes),
        fields=dict(zip(fields, stored["typical"], strict=True)),
        field_limits=[(name, low, high) for name, (low, high) in limits],
        field_units={"tmb": "per-mb"},
        optional_genes=True,
    )


def _z_score_inputs(genes: list[str]) -> Inputs:
    inputs = Inputs.of_genes(genes, "zscore", "within-cohort")
    return replace(inputs, spread=np.ones(len(genes)), far_limit=integrated.frozen()["far_limit"])


def _tpm_inputs() -> Inputs:
    """The limit is wider than for z-scores, because studies differ in single genes' levels."""
    genes = integrated.tpm_scale()
    inputs = Inputs.of_genes(genes.index.tolist(), "log2", "levels")
    spread = genes[["deviation", "divisor"]].max(axis=1).to_numpy()
    centre = genes["mean"].to_numpy()
    return replace(inputs, centre=centre, spread=spread, far_limit=FAR_Z / FAR_MARGIN)


def _read_on_frozen_scale(aligned: Aligned) -> str | None:
    """Fill in the genes as log2(TPM + 1), and say why any of them had to be left out."""
    cohort = aligned.source
    aligned.x, aligned.in_unit = integrated.log2_tpm(cohort), True
    has_no_tpm = np.isnan(aligned.x).all(axis=1)
    for name, genes in integrated.frozen()["genes"].items():
        lacks_scale = has_no_tpm if name in integrated.ON_TPM else True
        aligned.set_aside[name] = has_enough_genes(cohort, list(genes)) & lacks_scale
    if not any(aligned.set_aside[name].any() for name in integrated.ON_TPM):
        others = [name for name in integrated.frozen()["genes"] if aligned.set_aside[name].any()]
        if others and has_no_tpm.all():
            return f"To use {some(others)}, {reference_advice()}"
        return None
    found = "TPM that was rescaled over a panel" if "tpm" in cohort.layers else unit_of(cohort)
    return (
        f"Expression was not used: '{info(cohort).name}' has {found}, and only TPM or counts of "
        f"the whole transcriptome have a fixed scale. To use it, {reference_advice()}"
    )


def as_defined(name: str, *, z_scores: bool) -> tuple[Method, Inputs]:
    """A published model on the scale that it was defined on, with no cohort to take a form from.

    `z_scores` is for the ready model, which has another form for use with a reference.
    """
    if name == integrated.NAME:
        method = integrated.on_z_scores() if z_scores else integrated.on_tpm()
        inputs = _ready_inputs(method, on_tpm=not z_scores)
        return method, inputs if z_scores else replace(inputs, scale=TPM)
    if name == "risk8":
        inputs = Inputs.of_genes(sorted(WEIGHTS), "log2-cpm", "levels")
        return Risk8().as_published(inputs.made_up(1)), inputs
    inputs = Inputs.of_genes(sorted(LogitDA49.weights().index), "zscore", "within-cohort")
    # Among patients whose values are z-scores already, its own scaling changes nothing.
    steps = np.arange(MIN_TO_STANDARDISE, dtype=float)
    z = standardise(np.tile(steps[:, None], len(inputs.genes)))
    return LogitDA49().fit(inputs.cohort(z, pd.DataFrame(index=steps.astype(str)))), inputs


def _model(name: str, method: Method, inputs: Inputs) -> Model:
    origin = method.derived_from
    training = {"cohort": origin, "samples": 0, "simulated": False, "target": None, "notes": ()}
    unmeasured = pd.DataFrame(columns=PERFORMANCE_COLUMNS)
    return Model(
        name,
        method,
        inputs,
        TrainingIds("", []),
        training | {"published": True},
        unmeasured,
        origin,
    )


PUBLISHED: dict[str, Callable[[AnnData, AnnData | None, float], Ready]] = {
    "logitda49": _logitda49,
    "risk8": _risk8,
    integrated.NAME: _ucb_response,
}
