"""Making a model: what it is trained on, and the record that lets it score new patients."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    count_patients,
    info,
    numeric,
    outcome,
    patients,
)
from uc_bridge.errors import InputError, UcBridgeError, option
from uc_bridge.genes.signatures import known_genes
from uc_bridge.models.base import Method
from uc_bridge.models.registry import MethodSpec, registry
from uc_bridge.pp.origins import joined_origins, origin_of
from uc_bridge.pp.overlap import overlap
from uc_bridge.pp.scales import (
    PANEL,
    convert_for_target,
    lost_panel_genes,
    require_burden_unit,
    require_whole_panel,
)
from uc_bridge.saved.alignment import align
from uc_bridge.saved.file_format import encode
from uc_bridge.saved.model import PERFORMANCE_COLUMNS, Model, specimens_of
from uc_bridge.saved.training import Calibration, Inputs, TrainingIds, inputs_of, values_digest


def require_savable(spec: MethodSpec) -> None:
    """Refuse, before any fitting, a method that a model file cannot hold."""
    if spec.unsavable:
        raise InputError(f"{spec.name} cannot be saved: {spec.unsavable}. Run it with `compare`.")
    encode(spec.estimator, [])


@dataclass(frozen=True)
class Training:
    """A method, its endpoint, and the cohorts that go into its model."""

    spec: MethodSpec
    endpoint: str
    whole: AnnData
    """The cohort as the user gave it."""
    selected: AnnData
    """The samples that were chosen for training, with all their genes and fields."""
    usable: AnnData
    """Those samples, cut down to what the target has unless the method adapts to it."""
    target: AnnData | None
    adapts_to: AnnData | None
    """The target, if the method reads it while it is fitted."""

    @classmethod
    def of(
        cls,
        spec: MethodSpec,
        endpoint: str,
        whole: AnnData,
        selected: AnnData,
        target: AnnData | None,
    ) -> Self:
        usable, adapts_to = selected, None
        if spec.transductive or spec.estimator.takes_target:
            adapts_to = target
        elif target is not None:
            usable = _as_in_target(selected, target)
        return cls(spec, endpoint, whole, selected, usable, target, adapts_to)

    def check_needs(self, min_coverage: float) -> None:
        """Refuse an endpoint that the method cannot predict, or a cohort that lacks its inputs."""
        spec = self.spec
        if self.endpoint not in spec.endpoints:
            raise InputError(
                f"{spec.name} predicts {', '.join(spec.endpoints)}, not {self.endpoint}. Set "
                f"{option('endpoint', spec.endpoints[0])}."
            )
        for cohort in (self.usable, self.adapts_to):
            if cohort is None or not (reason := spec.needs.lacking(cohort, min_coverage)):
                continue
            remedy = "Supply that, or choose another method"
            reduced = registry().get(spec.fallback or "")
            if reduced and not reduced.needs.lacking(cohort, min_coverage):
                remedy = f"Try {spec.fallback}, its reduced variant"
            raise InputError(
                f"{spec.name} cannot be trained with '{info(cohort).name}': it {reason}. {remedy}."
            )

    def inputs(self, fitted: Method, given: AnnData, given_target: AnnData | None) -> Inputs:
        """What the method reads, after fitting on `given` and `given_target`.

        It is refused unless new patients could be put on the same scale.
        """
        scaler = fitted.scaled_by(self.usable, self.adapts_to)
        inputs = inputs_of(fitted, self.spec.needs, given, scaler)
        for name in inputs.burden_medians:
            require_burden_unit(self.selected, name, self.spec.name)
        source, source_given = self.selected, given
        if given_target is not None and scaler is self.adapts_to:
            source, source_given = scaler, given_target
        if inputs.scale == PANEL and inputs.genes and scaler is self.usable:
            # CPM's denominator is the whole panel, including genes that the target lacks.
            inputs = replace(inputs, panel=sorted(self.selected.var_names))
        if inputs.panel and inputs.scaling != "ranks":
            require_whole_panel(source)
        is_whole = bool(inputs.panel) and not lost_panel_genes(source).any()
        inputs = replace(inputs, whole_panel=is_whole)
        _check_inputs_suffice(fitted, inputs, source, source_given)
        return inputs

    def model(
        self,
        fitted: Method,
        inputs: Inputs,
        validation: "Validation",
        settings: dict[str, Any],
        *,
        keep_ids: bool = False,
        recognise_samples: bool = False,
    ) -> Model:
        """The finished model. `settings` holds `repeats`, `folds`, `notes` and `versions`.

        With `recognise_samples` it keeps a digest of each training sample, besides the cohort's.
        """
        known = outcome(self.selected, self.endpoint).known
        aliases = self._training_samples_in_target(known)
        notes = [*settings["notes"], *validation.notes]
        if aliases:
            notes.append(f"{len(aliases)} of the target's samples are training patients")
        record = self._description(known) | settings | {"notes": notes}
        ids = TrainingIds.of(self.selected[known], aliases) if keep_ids else None
        calibration = Calibration.fit(validation.held_out) if self.endpoint == "response" else None
        return Model(
            name=self.spec.name,
            method=fitted,
            inputs=inputs,
            training_ids=ids,
            training=record,
            performance=validation.performance,
            derived_from=self._origin(known, samples=recognise_samples),
            calibration=calibration,
        )

    def _origin(self, known: NDArray[np.bool_], *, samples: bool) -> str | None:
        """Where the method came from and, if it learned from their outcomes, these patients."""
        if self.spec.learns != "outcomes":
            return self.spec.derived_from
        used = self.whole.obs_names.isin(self.selected.obs_names[known])
        return joined_origins(self.spec.derived_from, origin_of(self.whole, used, samples=samples))

    def _description(self, known: NDArray[np.bool_]) -> dict[str, Any]:
        cohort, response_rate = self.selected, None
        if self.endpoint == "response":
            response_rate = float(np.nanmean(outcome(cohort, "response").event))
        return {
            "cohort": info(cohort).name,
            "whole_cohort": info(self.whole).part_of or info(self.whole).name,
            "samples": int(known.sum()),
            "patients": count_patients(cohort, known),
            "specimens": specimens_of(cohort[known]),
            "response_is_recist": _response_is_recist(cohort),
            "response_rate": response_rate,
            "simulated": info(cohort).simulated,
            "method_derived_from": self.spec.derived_from,
            "values_digest": values_digest(cohort),
            "target": None if self.target is None else info(self.target).name,
        }

    def _training_samples_in_target(self, known: NDArray[np.bool_]) -> list[str]:
        """The file keeps no profiles, so only now can patients be recognised under other IDs."""
        if self.target is None:
            return []
        pairs = overlap(self.whole, self.target).pairs
        is_training = np.isin(patients(self.whole), patients(self.selected)[known])
        shared = pairs["sample_a"].isin(self.whole.obs_names[is_training])
        return sorted(set(pairs.loc[shared, "sample_b"]))


@dataclass(frozen=True)
class Validation:
    """How a method did on patients whose outcomes it had not seen."""

    performance: pd.DataFrame
    held_out: pd.DataFrame
    """Rows of `score`, `outcome` and `repeat`, from which the model is calibrated."""
    notes: list[str]

    @classmethod
    def of(cls, spec: MethodSpec, metrics: pd.DataFrame, predictions: pd.DataFrame) -> Self:
        """From the tables of a cross-validation."""
        measured = (metrics["status"] == "ok") & (metrics["method"] == spec.name)
        performance = metrics.loc[measured, PERFORMANCE_COLUMNS].reset_index(drop=True)
        notes = []
        if not measured.any():
            notes.append(f"validation gave no result: {metrics['note'].iloc[0]}")
        elif spec.transductive:
            notes.append("in validation, each held-out fold was the target")
        return cls(performance, predictions[predictions["method"] == spec.name], notes)

    @classmethod
    def skipped(cls, spec: MethodSpec, fitted: Method, given: AnnData) -> Self:
        """A method that learns nothing from outcomes can be calibrated on its training scores."""
        held_out = pd.DataFrame(columns=["score", "outcome", "repeat"])
        if spec.learns != "outcomes":
            scores, events = fitted.score_samples(given), outcome(given, fitted.endpoint).event
            held_out = pd.DataFrame({"score": scores, "outcome": events, "repeat": 0})
        return cls(pd.DataFrame(columns=PERFORMANCE_COLUMNS), held_out, [])


def _as_in_target(cohort: AnnData, target: AnnData) -> AnnData:
    """Only the genes and fields that the target has, and TPM if that is the unit they share."""
    part = cohort[:, list(known_genes(target, cohort.var_names))].copy()
    has = target.obs.columns[target.obs.notna().any()]
    absent = [name for name in (*BURDEN_FIELDS, *CLINICAL_FIELDS) if name not in has]
    part.obs = part.obs.drop(columns=absent, errors="ignore")
    convert_for_target(part, cohort, target)
    return part


def _check_inputs_suffice(method: Method, inputs: Inputs, source: AnnData, given: AnnData) -> None:
    """Scoring from the recorded inputs alone must give the scores that the fitted method gives."""
    aligned = align(inputs, source).cohort()
    from_record = pd.Series(method.score_samples(aligned), source.obs_names)[given.obs_names]
    direct = method.score_samples(given)
    if not np.allclose(from_record, direct, rtol=1e-9, atol=1e-12, equal_nan=True):
        raise UcBridgeError(
            f"This {type(method).__name__} reads something that a model file does not record, so "
            "it cannot be saved. Run it with `compare`."
        )


def _response_is_recist(cohort: AnnData) -> bool:
    """Whether the responders are exactly those with a complete or partial response."""
    response, recist = outcome(cohort, "response"), numeric(cohort, "recist")
    from_recist = np.where(np.isnan(recist), np.nan, recist <= 2)
    return bool(response.known.any() and (from_recist == response.event)[response.known].all())
