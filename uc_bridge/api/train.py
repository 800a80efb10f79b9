"""`train`: fit one method on a whole cohort, and keep what is needed to score new patients."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from uc_bridge._docs import shared_parameters
from uc_bridge.api import arguments, results
from uc_bridge.api.arguments import CohortSource, check_coverage, check_not_an_input, load
from uc_bridge.api.chosen_methods import About, choose_one
from uc_bridge.api.compare import compare
from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    count_patients,
    info,
    numeric,
    outcome,
    patients,
    set_info,
)
from uc_bridge.errors import InputError, UcBridgeError, option
from uc_bridge.evaluate.fitting import restrict
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.splits import require_outcomes
from uc_bridge.evaluate.subgroups import Condition, conditions
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.signatures import known_genes
from uc_bridge.models.base import Method, name_order
from uc_bridge.models.registry import MethodSpec, registry
from uc_bridge.models.supplied import ModelSpec
from uc_bridge.pp.overlap import overlap
from uc_bridge.pp.scales import BURDEN_UNITS, PANEL, TPM, Unit, common_unit, lost_panel_genes
from uc_bridge.runtime.output import check_free
from uc_bridge.saved.alignment import align, burden_advice
from uc_bridge.saved.file_format import encode
from uc_bridge.saved.model import PERFORMANCE_COLUMNS, Model, specimens_of
from uc_bridge.saved.training import Calibration, Inputs, TrainingIds, inputs_of, values_digest
from uc_bridge.stats.folds import INNER_FOLDS

# Dropping genes with next to no reads leaves a panel's million nearly as it was.
_NEGLIGIBLE_LOSS = 0.01


@shared_parameters
def train(
    cohort: CohortSource,
    method: Any,
    *,
    endpoint: str | None = None,
    subset: Condition | None = None,
    all_visits: bool = False,
    target: CohortSource | None = None,
    about: About = None,
    repeats: int = 5,
    folds: int = 5,
    min_coverage: float = MIN_COVERAGE,
    keep_ids: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit a method on every sample with a known outcome, to score new patients with `predict`.

    Parameters
    ----------
    cohort
        A cohort, or the path of its `.h5ad`.
    method
        One method, in any form that `compare` takes: a name, an estimator of `ucb.models`, a
        signature (genes, weights, `up` and `down`, or a table), or a saved model, which is
        refitted.
    endpoint
        `response`, `os`, `pfs` or `dss`. By default the method's own.
    subset
        Keep only these samples, as in `compare`.
    {all_visits}
    target
        The cohort to be scored later, whose outcomes shape nothing. LogitDA adapts to it; other
        methods are trained on the genes and fields that it has.
    about
        By a signature's name, its `high_means`, `derived_from` or `unit`, as in `compare`.
    repeats
        Rounds of the cross-validation that measures performance; 0 skips it.
    folds
        Folds in each round.
    {min_coverage}
    keep_ids
        Store hashes of the training IDs, by which `predict` flags those patients. Anyone with the
        file can recover short, numbered or public IDs by trying them.
    seed
        For the fit and the folds.
    jobs
        Processes for the cross-validation; all cores by default.
    progress
        Show a progress bar on a terminal or in a notebook.
    output
        A model file to write. It is checked before any fitting.
    overwrite
        Replace an existing `output`.

    Returns
    -------
    A `Model`. No slot is written.

    Examples
    --------
    >>> model = ucb.train(ucb.datasets.simulate(80, 120), "ridge", repeats=1, jobs=1)
    >>> ucb.predict(ucb.datasets.simulate(12, 120, seed=1), model).head()
    """
    check_coverage(min_coverage)
    repeats, seed = arguments.whole("repeats", repeats, 0), arguments.whole("seed", seed, 0)
    if output is not None:
        check_not_an_input(Path(output), (cohort, target, method))
        check_free(Path(output), overwrite=overwrite)
    everyone, other = load(cohort), None if target is None else load(target)
    spec = _one_savable(method, about, everyone.var_names)
    endpoint = endpoint or spec.estimator.endpoint
    (whole,), notes = screen([everyone], conditions(subset), [spec.needs], all_visits=all_visits)
    known = outcome(whole, endpoint).known
    adapts = spec.transductive or spec.estimator.takes_target
    usable = whole if other is None or adapts else _as_in_target(whole, other)
    seen = [usable, other] if adapts and other is not None else [usable]
    _check_needs(spec, endpoint, seen, min_coverage)
    require_outcomes(usable, endpoint, INNER_FOLDS if spec.learns == "outcomes" else 1)

    given = restrict(usable, name_order(usable.obs_names), [spec.needs], outcomes=True)
    unlabelled = None
    if adapts and other is not None:
        unlabelled = restrict(other, name_order(other.obs_names), [spec.needs], outcomes=False)
    fitted = clone(spec.estimator).set_params(endpoint=endpoint, seed=seed).fit(given, unlabelled)

    home = fitted.scaled_by(usable, other if adapts else None)
    inputs = inputs_of(fitted, spec.needs, given, home)
    for name in inputs.burden_medians:
        if inputs.field_units.get(name) not in BURDEN_UNITS:
            raise InputError(
                f"{spec.name} reads {name}, and '{info(whole).name}' declares no unit for it, so "
                f"new patients could not be put on its scale. {burden_advice(whole, name)}"
            )
    if inputs.scale == PANEL and inputs.genes and home is usable:
        inputs = replace(inputs, panel=sorted(whole.var_names))
    # CPM that was computed before genes were dropped has a denominator that cannot be reproduced.
    source = other if other is not None and home is other else whole
    if (
        inputs.panel
        and inputs.scaling != "ranks"
        and lost_panel_genes(source, _NEGLIGIBLE_LOSS).any()
    ):
        raise InputError(
            f"'{info(source).name}' is per million reads of a panel that has since lost genes, so "
            "new patients could not be put on its scale. Import only the genes that you want, or "
            f"give the whole panel, with {option('target')} to keep to fewer genes."
        )
    inputs = replace(inputs, whole_panel=bool(inputs.panel) and not lost_panel_genes(source).any())
    _check_faithful(fitted, inputs, *((other, unlabelled) if home is other else (whole, given)))

    performance, events = pd.DataFrame(columns=PERFORMANCE_COLUMNS), outcome(given, endpoint).event
    held_out = pd.DataFrame(columns=["score", "outcome", "repeat"])
    if spec.learns != "outcomes":
        held_out = pd.DataFrame(
            {"score": fitted.score_samples(given), "outcome": events, "repeat": 0}
        )
    if repeats:
        options: dict[str, Any] = {"repeats": repeats, "folds": folds, "seed": seed, "jobs": jobs}
        result = compare(
            usable, [spec], endpoint=endpoint, min_coverage=min_coverage, progress=progress,
            all_visits=all_visits, **options,
        )  # fmt: skip
        metrics, held_out = result.metrics, result.predictions
        held_out = held_out[held_out["method"] == spec.name]
        measured = (metrics["status"] == "ok") & (metrics["method"] == spec.name)
        performance = metrics.loc[measured, PERFORMANCE_COLUMNS].reset_index(drop=True)
        if not measured.any():
            notes.append(f"validation gave no result: {metrics['note'].iloc[0]}")
        elif spec.transductive:
            notes.append("in validation, each held-out fold was the target")
    aliases = (
        [] if other is None else _training_patients_in(other, everyone, patients(whole)[known])
    )
    if aliases:
        notes.append(f"{len(aliases)} of the target's samples are training patients")
    record = {
        "cohort": info(whole).name,
        "whole_cohort": info(everyone).part_of or info(everyone).name,
        "samples": int(known.sum()),
        "patients": count_patients(whole, known),
        "specimens": specimens_of(whole[known]),
        "response_is_recist": _response_is_recist(whole),
        "response_rate": float(np.nanmean(events)) if endpoint == "response" else None,
        "simulated": info(whole).simulated,
        "values_digest": values_digest(whole),
        "target": None if other is None else info(other).name,
        "repeats": repeats,
        "folds": folds,
        "notes": notes,
        "versions": results.versions(spec.needs.r_packages),
    }
    ids = TrainingIds.of(whole[known], aliases) if keep_ids else None
    calibration = Calibration.fit(held_out) if endpoint == "response" else None
    model = Model(
        spec.name, fitted, inputs, ids, record, performance, spec.derived_from, calibration
    )
    if output is not None:
        model.save(output, overwrite=overwrite)
    return model


def _response_is_recist(cohort: AnnData) -> bool:
    """Whether the responders are exactly those with a complete or partial response."""
    response, recist = outcome(cohort, "response"), numeric(cohort, "recist")
    from_recist = np.where(np.isnan(recist), np.nan, recist <= 2)
    return bool(response.known.any() and (from_recist == response.event)[response.known].all())


def _one_savable(method: Any, about: About, measured: pd.Index) -> MethodSpec:
    spec = choose_one(method, "response", about, measured)
    if isinstance(spec, ModelSpec) and not spec.unsavable:
        refitted = MethodSpec.of(spec.name, spec.model.method, spec.summary)
        spec = replace(refitted, derived_from=spec.derived_from)
    if spec.unsavable:
        raise InputError(f"{spec.name} cannot be saved: {spec.unsavable}. Run it with `compare`.")
    encode(spec.estimator, [])
    return spec


def _check_needs(
    spec: MethodSpec, endpoint: str, cohorts: list[AnnData], min_coverage: float
) -> None:
    if endpoint not in spec.endpoints:
        raise InputError(
            f"{spec.name} predicts {', '.join(spec.endpoints)}, not {endpoint}. Set "
            f"{option('endpoint', spec.endpoints[0])}."
        )
    for cohort in cohorts:
        if reason := spec.needs.lacking(cohort, min_coverage):
            reduced = registry().get(spec.fallback or "")
            runs = reduced and not reduced.needs.lacking(cohort, min_coverage)
            remedy = f"Try {spec.fallback}, its reduced variant" if runs else None
            raise InputError(
                f"{spec.name} cannot be trained with '{info(cohort).name}': it {reason}. "
                f"{remedy or 'Supply that, or choose another method'}."
            )


def _as_in_target(cohort: AnnData, target: AnnData) -> AnnData:
    """Only the genes and fields that the target has, and TPM if that is the unit they share."""
    part = cohort[:, list(known_genes(target, cohort.var_names))].copy()
    has = target.obs.columns[target.obs.notna().any()]
    absent = [name for name in (*BURDEN_FIELDS, *CLINICAL_FIELDS) if name not in has]
    part.obs = part.obs.drop(columns=absent, errors="ignore")
    if (unit := common_unit([cohort, target])) and unit.scale == TPM:
        part.X = unit.read(part, part.var_names.tolist())
        set_info(part, replace(info(part), scale=TPM))
    elif info(part).scale != TPM and not Unit(TPM, info(part).default_lengths).fits(target):
        part.layers.pop("tpm", None)
    return part


def _training_patients_in(target: AnnData, cohort: AnnData, used: np.ndarray) -> list[str]:
    """The file keeps no profiles, so only now can patients be recognised under other IDs."""
    pairs = overlap(cohort, target).pairs
    samples = cohort.obs_names[np.isin(patients(cohort), used)]
    return sorted(set(pairs.loc[pairs["sample_a"].isin(samples), "sample_b"]))


def _check_faithful(method: Method, inputs: Inputs, whole: Any, given: Any) -> None:
    """The recorded inputs must be all that the method reads."""
    aligned = align(inputs, whole).cohort()
    through_record = pd.Series(method.score_samples(aligned), whole.obs_names)[given.obs_names]
    if not np.allclose(through_record, method.score_samples(given), 1e-9, 1e-12, equal_nan=True):
        raise UcBridgeError(
            f"This {type(method).__name__} reads something that a model file does not record, so "
            "it cannot be saved. Run it with `compare`."
        )
