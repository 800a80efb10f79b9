"""Scoring new patients: bringing them to a model's inputs, and the reason where there is no score.

Only a reference that the user names ever scales a gene, and nothing scales a mutation burden.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import chdtri, expit, logit, ndtri

from uc_bridge.cohort import BURDEN_FIELDS, Floats, count_patients, info, one_per_patient, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_columns
from uc_bridge.models import integrated
from uc_bridge.models.base import Scoring, View, name_order, scoring
from uc_bridge.models.features import field_matrix
from uc_bridge.models.integrated import Integrated
from uc_bridge.pp.origins import from_origin
from uc_bridge.pp.quantiles import zero_is_undetected
from uc_bridge.pp.scales import (
    BURDEN_UNITS,
    MANY_GENES,
    MIN_TO_STANDARDISE,
    TPM,
    Platform,
    Unit,
    common_unit,
    is_standardised,
    landmarks,
    sets_own_depth,
    shift_text,
    standardise,
    unit_of,
    varies,
)
from uc_bridge.saved.model import NOT_IN_UNIT, Model
from uc_bridge.saved.training import FAR_MARGIN, FAR_Z, Inputs, label, values_digest

_GIVE_ALIKE = "Give a reference that was measured and imported as these patients were."


class NeedsReference(InputError):
    """Genes that only a reference can put on a model's scale."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} To scale the genes, {reference_advice()}")
        self.cause = cause


def reference_advice() -> str:
    return (
        f"give {option('reference')}: {MIN_TO_STANDARDISE} or more unselected patients who were "
        "measured in the same way. It may be the cohort itself."
    )


@dataclass(frozen=True)
class PlatformCheck:
    """New samples' values of the genes that show the training or reference platform."""

    platform: Platform
    x: Floats
    refusal: InputError
    in_order: bool = False
    is_new: NDArray[np.bool_] | bool = True
    """False for the reference's own samples."""

    def strays(self) -> NDArray[np.bool_]:
        """For each sample by itself, whether it is plainly from another platform."""
        return self.platform.strays(self.x) & (not self.in_order)

    def differs(self, samples: NDArray[np.bool_]) -> bool:
        return self.platform.differs(self.x[samples & self.is_new], in_order=self.in_order)


@dataclass
class Aligned:
    """New patients' values of a model's genes and fields, NaN where they have none."""

    inputs: Inputs
    source: AnnData
    x: Floats
    obs: pd.DataFrame
    in_unit: bool
    """Whether `x` is in the model's unit."""
    scaled_by: str | None = None
    """The reference whose means and deviations scaled the genes, if any did."""
    platform_check: PlatformCheck | None = None
    set_aside: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For each input that the model could not put on its scale, the samples that had it."""
    notes: list[str] = field(default_factory=list)

    def cohort(self) -> AnnData:
        """These patients in the form in which the method was trained."""
        inputs, source, tpm = self.inputs, self.source, None
        if inputs.scale == TPM and self.in_unit and not self.scaled_by and "tpm" in source.layers:
            tpm = gene_columns(source, inputs.genes, "tpm")
        blocks = {key: source.obsm[key] for key in inputs.blocks if key in source.obsm}
        return inputs.cohort(self.x, self.obs, tpm=tpm, obsm=blocks, name=info(source).name)


def align(inputs: Inputs, cohort: AnnData) -> Aligned:
    """Find the model's genes and fields, and convert the unit where that is exact."""
    name, unit = info(cohort).name, inputs.unit
    if lacking := [each for each in inputs.required if each not in cohort.obs]:
        raise InputError(
            f"The model needs {some(lacking)}, which '{name}' lacks. "
            f"Import it with {mapping_advice(lacking[0], inputs.field_units.get(lacking[0]))}."
        )
    in_unit = unit.fits(cohort)
    x = (unit if in_unit else unit_of(cohort)).read(cohort, inputs.genes)
    return Aligned(inputs, cohort, x, cohort.obs.reindex(columns=list(inputs.fields)), in_unit)


def scale(aligned: Aligned, reference: AnnData | None, *, keep_zeros: bool = False) -> None:
    """Put the patients on the model's scale, or refuse. `aligned` records what was done.

    `keep_zeros` is for a model that reads a zero as undetected, which scaling must not hide.
    """
    inputs, cohort = aligned.inputs, aligned.source
    for name in inputs.fields:
        has_burden = name in BURDEN_FIELDS and aligned.obs[name].notna().any()
        if has_burden and (problem := unit_problem(inputs, cohort, name)):
            raise InputError(problem)
    if not match_genes(inputs.genes, cohort.var_names):
        return
    if inputs.scaling == "levels" and not aligned.in_unit:
        raise InputError(
            f"The model reads {inputs.unit}, and {inputs.unit.mismatch(cohort)}. Its formula needs "
            "expression levels. Import the cohort in the model's unit, or train the method, or its "
            "`-z` variant, on values in this cohort's unit."
        )
    if reference is None:
        _require_training_scale(aligned)
        return
    undetected = (aligned.x == 0) & keep_zeros & zero_is_undetected(cohort)
    x = _z_scores(aligned, reference) * inputs.spread + inputs.centre
    aligned.x, aligned.scaled_by = np.where(undetected, 0, x), info(reference).name


def unit_problem(inputs: Inputs, cohort: AnnData, name: str) -> str | None:
    """Why the model cannot use the cohort's burden, with the remedy; or None if it can."""
    trained, own = inputs.field_units.get(name), info(cohort).field_units.get(name)
    if trained not in BURDEN_UNITS:
        return (
            f"The model does not record the unit of its {name}. Train it again with that unit "
            f"declared, or state it in Python: ucb.load_model(FILE).declare({name}='per-mb')"
            ".save(NEW_FILE), with 'count' for a number of mutations."
        )
    if own not in BURDEN_UNITS:
        advice = burden_advice(cohort, name, trained)
        return f"'{info(cohort).name}' declares no unit for {name}. {advice}"
    if own == trained:
        return None
    remedy = (
        f"Import it with {option('exome_mb')}, the megabases that were sequenced."
        if trained == "per-mb"
        else f"Import the counts with {mapping_advice(name, 'count')}."
    )
    return (
        f"The model reads {name} {BURDEN_UNITS[trained]}, and '{info(cohort).name}' has it "
        f"{BURDEN_UNITS[own]}. {remedy}"
    )


def burden_advice(cohort: AnnData, name: str, wanted: str | None = None) -> str:
    """How to declare the unit of a burden that the cohort has."""
    columns = [column for column, read in info(cohort).field_columns.items() if read == name]
    per_mb, count = (mapping_advice(name, unit, [*columns, name][0]) for unit in BURDEN_UNITS)
    convert = f" and {option('exome_mb')}, the megabases sequenced" if wanted == "per-mb" else ""
    return (
        f"If it is per megabase, import it again with {per_mb}. If it is a count, use "
        f"{count}{convert}."
    )


def mapping_advice(name: str, unit: str | None, column: str = "COLUMN") -> str:
    target = f"{name}_{unit.replace('-', '_')}" if unit and unit in BURDEN_UNITS else name
    return option("mapping", {target: column})


def _require_training_scale(aligned: Aligned) -> None:
    inputs, cohort = aligned.inputs, aligned.source
    unit, platform, by_rank = inputs.unit, inputs.platform, inputs.scaling == "ranks"
    if not (aligned.in_unit or (by_rank and unit.keeps_order(cohort))):
        if unit.scale == "zscore":
            raise NeedsReference("The model was trained on z-scores.")
        raise NeedsReference(f"The model reads {unit}, and {unit.mismatch(cohort)}.")
    is_small = count_patients(cohort) < MIN_TO_STANDARDISE
    if unit.scale == "zscore" and is_small and is_standardised(aligned.x):
        raise InputError(
            f"'{info(cohort).name}' was z-scored among its own {count_patients(cohort)} patients, "
            f"who are too few to set a scale. Import their expression levels, and "
            f"{reference_advice()}"
        )
    if platform is not None:
        x = (unit if aligned.in_unit else unit_of(cohort)).read(cohort, platform.genes)
        where = shift_text(cohort, "its training data")
        refusal = NeedsReference(f"The unit is the model's, but {where}.")
        aligned.platform_check = PlatformCheck(platform, x, refusal, by_rank)


def require_enough(reference: AnnData) -> None:
    if (count := count_patients(reference)) < MIN_TO_STANDARDISE:
        raise InputError(
            f"A reference takes {MIN_TO_STANDARDISE} patients whom the model could score, and "
            f"'{info(reference).name}' has {count}. Give a larger one, measured in the same way."
        )


def check_platform(aligned: Aligned, reference: AnnData, unit: Unit) -> None:
    """Record what shows whether the samples were measured as their reference was."""
    cohort, genes = aligned.source, landmarks(reference.var_names)
    platform = Platform.of(unit.read(reference, genes), genes, unit.scale)
    x = unit.read(cohort, platform.genes)
    # The reference's own samples are on its platform, however they were chosen.
    own_rows = {row.tobytes() for row in unit.read(reference, platform.genes)}
    is_new = np.array([row.tobytes() not in own_rows for row in x])
    where = shift_text(cohort, f"the reference '{info(reference).name}'")
    refusal = InputError(f"The reference cannot scale it: {where}. {_GIVE_ALIKE}")
    aligned.platform_check = PlatformCheck(platform, x, refusal, is_new=is_new)


def _z_scores(aligned: Aligned, reference: AnnData) -> Floats:
    inputs, cohort = aligned.inputs, aligned.source
    require_enough(reference)
    if (unit := common_unit([reference, cohort], prefer=inputs.unit)) is None:
        own = unit_of(cohort)
        raise InputError(
            f"The cohort has {own}, and the reference {own.mismatch(reference)}. {_GIVE_ALIKE}"
        )
    known = unit.read(reference, inputs.genes)
    if not inputs.unit.fits(reference) and sets_own_depth(reference, known):
        raise InputError(
            f"'{info(reference).name}' holds counts of only {reference.n_vars} genes, and the "
            "model's make up much of their sum, so a high level cannot be told from a deep sample. "
            "Import more genes, such as housekeeping genes, or, if the counts are normalised "
            f"already, use {option('unit', 'intensity')}."
        )
    check_platform(aligned, reference, unit)
    x = unit.read(cohort, inputs.genes)
    patients_with = (~np.isnan(known[one_per_patient(reference)])).sum(axis=0)
    usable = varies(known) & (patients_with >= 0.8 * MIN_TO_STANDARDISE)
    return np.where(usable, standardise(x, known[name_order(reference.obs_names)]), np.nan)


TOO_FEW_INPUTS = "Too many of the model's inputs are missing or unusable."
FAR_PROFILE = "The expression profile is far outside the training patients'."


class Prediction(NamedTuple):
    model: Model
    aligned: Aligned
    scored: Scoring
    """In the model's genes and units."""
    table: pd.DataFrame
    """As `predict` returns it, with `top_features` empty."""


def score(
    model: Model,
    aligned: Aligned,
    obstacles: pd.DataFrame,
    min_coverage: float,
    response_rate: float | None = None,
) -> Prediction:
    """`obstacles` is samples by reasons, as `eligibility.obstacles` gives it."""
    inputs, source, x, obs = model.inputs, aligned.source, aligned.x, aligned.obs
    least = 0 if inputs.optional_genes else min_coverage
    notes = [*aligned.notes, *model.method.notes_] if model.is_published else list(aligned.notes)
    notes += _absent_input_notes(model, aligned, least)
    coverage = _coverages(model, x).min(axis=1).to_numpy(dtype=float)
    has_nothing = obs.isna().all(axis=1).to_numpy() & np.isnan(x).all(axis=1)
    has_nothing &= bool(inputs.genes or inputs.fields) and not inputs.blocks
    cohort, scores, view = scoring(model.method, aligned.cohort())

    distance, far_profile = _distances(aligned)
    far_inputs = _far_inputs(model, cohort, view)
    far = far_profile | far_inputs.any(axis=1).to_numpy(bool)
    unchecked = np.isnan(distance) & obs.filter(far_inputs.columns).isna().all(axis=1).to_numpy()
    reasons = far_inputs.rename(columns=far_text)
    reasons[FAR_PROFILE] = far_profile
    reasons[TOO_FEW_INPUTS] = np.isnan(scores) | (coverage < least) | has_nothing
    # The values of a failed sample, or of another tissue, are no further reason.
    reasons.loc[obstacles.any(axis=1).to_numpy()] = False
    reasons = pd.concat([obstacles.reset_index(drop=True), reasons], axis=1)
    withheld = reasons.any(axis=1).to_numpy()
    scores = np.where(withheld, np.nan, scores)
    notes += _platform_notes(aligned, ~obstacles.any(axis=1).to_numpy(), ~withheld)

    seen = seen_in_training(model, source)
    calls = pd.Series(scores > model.threshold, dtype="boolean")
    table = pd.DataFrame(
        {
            "sample": source.obs_names.to_numpy(),
            "score": scores,
            "call": calls.mask(withheld | np.isnan(model.threshold)),
            **_probabilities(model, view, scores, response_rate),
            "reason": _names_where(reasons, " "),
            "inputs_used": _inputs_used(view, withheld) if inputs.optional_genes else "",
            "coverage": coverage,
            "missing_fields": _names_where(obs.isna()),
            "distance": distance,
            "far_from_training": pd.Series(far, dtype="boolean").mask(unchecked),
            "far_fields": _names_where(far_inputs),
            "seen_in_training": seen,
            "top_features": "",
            "scaled_by": aligned.scaled_by or "",
            "model": model.name,
            "endpoint": model.endpoint,
            "threshold": model.threshold,
        }
    )
    for reason, holds in reasons.loc[:, reasons.any()].items():
        notes.append(f"No score for {holds.sum()} of {len(holds)} samples. {reason}")
        if reason == NOT_IN_UNIT:
            notes[-1] += f" If they are FPKM, for example, correct {option('unit')}."
    table.attrs["notes"] = notes + _training_notes(model, source, seen)
    return Prediction(model, aligned, Scoring(cohort, scores, view), table)


def far_text(name: str) -> str:
    return f"{label(name)} is far outside the training patients' values."


def _distances(aligned: Aligned) -> tuple[Floats, NDArray[np.bool_]]:
    """How far each sample's genes are from training, and whether that is too far."""
    inputs, x = aligned.inputs, aligned.x
    comparable = aligned.in_unit or aligned.scaled_by is not None
    distance = inputs.distances(x) if comparable else np.full(len(x), np.nan)
    if inputs.scaling == "ranks":
        distance = np.fmin(distance, inputs.distances(inputs.at_training_levels(x)))
    count = np.maximum((~np.isnan(x) & (inputs.spread > 0)).sum(axis=1), 1)
    # Many unscaled genes stray together only on another platform. Otherwise it may be biology.
    shows_platform = (count >= MANY_GENES) & (aligned.scaled_by is None)
    limit = inputs.far_limit * np.where(shows_platform, 1, FAR_MARGIN)
    by_chance = np.sqrt(chdtri(count, 1e-4) / count)
    far = distance > np.maximum(limit, by_chance)
    return distance, far | check.strays() if (check := aligned.platform_check) else far


def _platform_notes(
    aligned: Aligned, eligible: NDArray[np.bool_], scored: NDArray[np.bool_]
) -> list[str]:
    """Stop if those who would get a score are, together, from another platform.

    A shift can be too small to show in one sample and still make every score wrong. Samples that
    get no score have no say in it, unless no one gets any.
    """
    if (check := aligned.platform_check) is None:
        return []
    if check.differs(scored if scored.any() else eligible):
        raise check.refusal
    if not (check.strays() & check.is_new & eligible).any() and not check.differs(eligible):
        return []
    return [
        "Some samples get no score because they look as if from another platform. If they are, "
        f"run `predict` on that platform's samples alone, and {reference_advice()}"
    ]


def _far_inputs(model: Model, cohort: AnnData, view: View | None) -> pd.DataFrame:
    """Samples by fields and programmes: whether the value is far outside training."""
    far = pd.DataFrame(index=range(cohort.n_obs))
    if isinstance(model.method, Integrated) and view is not None:
        z = pd.DataFrame(view.shown, columns=view.names)
        far = z[list(model.method.programmes_.members)].abs() > FAR_Z
    for name, low, high in model.inputs.field_limits:
        value = field_matrix(cohort, [name])[:, 0]
        far[name] = (value < low) | (value > high)
    return far


def _probabilities(
    model: Model, view: View | None, scores: Floats, response_rate: float | None
) -> dict[str, Floats]:
    """A method's own probability stands. Its interval then also holds what validation found."""
    centre = errors = np.full(len(scores), np.nan)
    if model.calibration is not None:
        centre, errors = model.calibration.at(scores)
    probability = expit(centre)
    if model.endpoint == "response" and model.method.gives_probability:
        probability = scores
        if view and view.errors is not None:
            centre, errors = logit(scores), view.errors
    if response_rate is None:
        errors = np.hypot(errors, integrated.card()["between_hospitals"])
    else:
        shift = logit(response_rate) - logit(_training_rate(model))
        probability, centre = expit(logit(probability) + shift), centre + shift
    reach = ndtri(0.975) * errors
    return {
        "probability": probability,
        "probability_low": np.minimum(expit(centre - reach), probability),
        "probability_high": np.maximum(expit(centre + reach), probability),
    }


def _training_rate(model: Model) -> float:
    rate = model.training.get("response_rate")
    if not rate or not (model.method.gives_probability or model.calibration):
        raise InputError(
            f"{model.name} holds no probability of response at a known response rate, so there is "
            f"nothing to adjust. Leave out {option('response_rate')}."
        )
    return float(rate)


def _inputs_used(view: View | None, withheld: NDArray[np.bool_]) -> list[str] | str:
    if view is None or view.shown is None:
        return ""
    return _names_where(
        pd.DataFrame(~np.isnan(view.shown) & ~withheld[:, None], columns=view.names)
    )


def _names_where(flags: pd.DataFrame, separator: str = "; ") -> list[str]:
    names = flags.columns.to_numpy()
    return [separator.join(names[row]) for row in flags.to_numpy(dtype=bool)]


def _coverages(model: Model, x: Floats) -> pd.DataFrame:
    """Rows of the model's genes, by ways of counting: the share that has a value."""
    usable = np.ascontiguousarray(~np.isnan(x + model.inputs.centre))
    shares = {name: (usable * w).sum(axis=1) / w.sum() for name, w in model.inputs.shares.items()}
    table = pd.DataFrame(shares, index=range(len(x)), dtype=float)
    known = pd.DataFrame(~np.isnan(x), columns=model.genes)
    if (weight := model.method.weight_covered(known)) is not None:
        table["weight"] = weight
    return table


def _absent_input_notes(model: Model, aligned: Aligned, least: float) -> list[str]:
    """Name the inputs that no patient has. Refuse a file whose rows and columns lack too many."""
    source, inputs, name = aligned.source, model.inputs, info(aligned.source).name
    fields = [each for each in inputs.fields if each not in aligned.set_aside]
    empty = [each for each in fields if aligned.obs[each].isna().all()]
    notes = [f"'{name}' has no {some(empty, 10)}, which the model reads."] if empty else []
    found = match_genes(inputs.genes, source.var_names)
    absent = np.array([gene not in found for gene in inputs.genes], bool) | np.isnan(inputs.centre)
    if absent.any():
        shares = _coverages(model, np.where(absent, np.nan, 0.0)[None]).iloc[0]
        notes.append(
            f"'{name}' has {(~absent).sum():,} of the model's {absent.size:,} genes: "
            f"{', '.join(f'{share:.1%} of the {what}' for what, share in shares.items())} "
            f"(absent or unusable: {some(np.array(model.genes)[absent])})."
        )
        if shares.min() < least or (absent.all() and not inputs.optional_genes):
            target = f", or train with it as {option('target')}, which keeps to what it has"
            raise InputError(
                f"{notes[-1]} That is too little coverage: it takes {least:.0%}. Check that it has "
                f"gene symbols{'' if model.is_published else target}."
            )
    has_column = any(each in source.obs for each in inputs.fields)
    if inputs.fields and not (found or has_column or inputs.blocks):
        raise InputError(
            f"{model.name} can score no sample. {' '.join(notes)} Import one of them with "
            f"{mapping_advice(fields[0], inputs.field_units.get(fields[0]))}."
        )
    return notes


def _training_notes(model: Model, cohort: AnnData, seen: pd.Series) -> list[str]:
    notes = []
    if seen.any():
        notes.append(
            f"{seen.sum()} of {len(seen)} samples are patients who helped to make this model, so "
            "their scores do not test it."
        )
    if not model.is_published and seen.isna().all() and model.is_named_after(cohort):
        notes.append(
            f"'{info(cohort).name}' has the training cohort's name. If these are its patients, "
            "their scores do not test the model, which keeps no IDs to tell by."
        )
    curve = None if model.method.gives_probability else model.calibration
    if curve is not None and not np.ptp(curve.log_odds):
        notes.append(
            "In training, response did not rise with this score, so every probability is the "
            "response rate there. Check the score's direction."
        )
    if model.training["simulated"] and not info(cohort).simulated:
        notes.append("The model was trained on simulated patients, and says nothing of real ones.")
    return notes


def seen_in_training(model: Model, cohort: AnnData) -> pd.Series:
    """Missing where the model has no way to tell."""
    origin = pd.Series(from_origin(cohort, model.derived_from), dtype="boolean")
    if model.training_ids is not None:
        return origin | np.array(model.training_ids.holds(cohort))
    if values_digest(cohort) == model.training.get("values_digest"):
        origin |= outcome(cohort, model.endpoint).known
    return origin.where(origin)
