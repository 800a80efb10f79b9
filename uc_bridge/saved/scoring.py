"""Scoring new patients: the table that `predict` returns, and why a sample gets no score."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import chdtri, expit, logit

from uc_bridge.cohort import Floats, info, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.models import integrated
from uc_bridge.models.base import Scoring, View, scoring
from uc_bridge.models.features import field_matrix
from uc_bridge.models.integrated import Integrated
from uc_bridge.pp.origins import from_origin, in_origins_table
from uc_bridge.pp.scales import (
    MANY_GENES,
    mapping_advice,
)
from uc_bridge.pp.specimens import DURING, phase_of, visits
from uc_bridge.pp.visits import SAMPLE_ID, SHOWS_RESPONSE, visit_labels
from uc_bridge.saved.alignment import Aligned, align, scale
from uc_bridge.saved.model import NOT_IN_UNIT, OTHER_CANCER, Model, load_model, obstacles
from uc_bridge.saved.published import PUBLISHED
from uc_bridge.saved.training import FAR_MARGIN, FAR_Z, input_label, values_digest
from uc_bridge.stats.intervals import Z95

TOO_FEW_INPUTS = "Too many of the model's inputs are missing or unusable."
FAR_PROFILE = "The expression profile is far outside the training patients'."


class Prediction(NamedTuple):
    model: Model
    aligned: Aligned
    scored: Scoring
    """In the model's genes and units."""
    table: pd.DataFrame
    """As `predict` returns it, with `top_features` empty."""


def predicted(
    cohort: AnnData,
    model: Model | str | Path,
    reference: AnnData | None = None,
    min_coverage: float = MIN_COVERAGE,
    response_rate: float | None = None,
) -> Prediction:
    """What `predict`, `shap_values` and a model in `compare` share, on a loaded cohort."""
    model = open_model(model)
    trained_on = {} if isinstance(model, str) else model.specimens
    reads_genes = isinstance(model, str) or bool(model.genes)
    notes = []
    if reference is not None:
        unfit = obstacles(reference, trained_on, reads_genes=reads_genes, reference=reference)
        left_out = unfit.any(axis=1).to_numpy()
        if left_out.any():
            reference = reference[~left_out].copy()
            notes.append(
                f"{left_out.sum()} of the reference's {len(left_out)} samples could get no score "
                "themselves, and were left out of it."
            )
    found = obstacles(cohort, trained_on, reads_genes=reads_genes, reference=reference)
    if found[OTHER_CANCER].any() and isinstance(model, Model) and not trained_on.get("cancer"):
        notes.append(
            "The model's training cohort stated no cancer, so it is taken to be urothelial. If it "
            f"was another, import that cohort with {option('cancer')} and train again."
        )
    if isinstance(model, str):
        model, aligned = PUBLISHED[model](cohort, reference, min_coverage)
    else:
        aligned = align(model.inputs, cohort)
        scale(aligned, reference, keep_zeros=model.method.reads().keeps_zeros)
    aligned.notes += notes
    return _score(model, aligned, found, min_coverage, response_rate)


def open_model(model: Model | str | Path) -> Model | str:
    """A published model stays a name, since it takes its form from the cohort."""
    if not (isinstance(model, str) and model in PUBLISHED):
        return model if isinstance(model, Model) else load_model(model)
    if Path(model).is_file():
        raise InputError(
            f"'{model}' is both a published model and a file here. Write ./{model} for the "
            "file, or rename the file."
        )
    return model


def _score(
    model: Model,
    aligned: Aligned,
    obstacles: pd.DataFrame,
    min_coverage: float,
    response_rate: float | None = None,
) -> Prediction:
    """`obstacles` is samples by reasons, as `saved.model.obstacles` gives it."""
    inputs, source, x, obs = model.inputs, aligned.source, aligned.x, aligned.obs
    least = 0 if inputs.optional_genes else min_coverage
    notes = list(aligned.notes)
    if model.is_published:
        notes += model.method.notes_
    notes += _absent_input_notes(model, aligned, least)
    coverage = _coverages(model, x).min(axis=1).to_numpy(dtype=float)
    has_nothing = obs.isna().all(axis=1).to_numpy() & np.isnan(x).all(axis=1)
    has_nothing &= bool(inputs.genes or inputs.fields) and not inputs.blocks
    cohort, scores, view = scoring(model.method, aligned.cohort())

    distance, far_profile = _distances(aligned)
    far_inputs = _far_inputs(model, cohort, view)
    far = far_profile | far_inputs.any(axis=1).to_numpy(bool)
    unchecked = np.isnan(distance) & obs.filter(far_inputs.columns).isna().all(axis=1).to_numpy()
    reasons = far_inputs.rename(columns=_far_text)
    reasons[FAR_PROFILE] = far_profile
    reasons[TOO_FEW_INPUTS] = np.isnan(scores) | (coverage < least) | has_nothing
    # A failed sample or another tissue will have odd values too, so those are not listed.
    eligible = ~obstacles.any(axis=1).to_numpy()
    reasons.loc[~eligible] = False
    reasons = pd.concat([obstacles.reset_index(drop=True), reasons], axis=1)
    withheld = reasons.any(axis=1).to_numpy()
    scores = np.where(withheld, np.nan, scores)
    if aligned.platform_check is not None:
        notes += aligned.platform_check.enforce(eligible, ~withheld)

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
    notes += _reason_notes(reasons)
    notes += _visit_notes(model, source, ~withheld)
    table.attrs["notes"] = notes + _training_notes(model, source, seen)
    return Prediction(model, aligned, Scoring(cohort, scores, view), table)


def _far_text(name: str) -> str:
    return f"{input_label(name)} is far outside the training patients' values."


def _distances(aligned: Aligned) -> tuple[Floats, NDArray[np.bool_]]:
    """How far each sample's genes are from training, and whether that is too far."""
    inputs, x = aligned.inputs, aligned.x
    comparable = aligned.in_unit or aligned.scaled_by is not None
    distance = inputs.distances(x) if comparable else np.full(len(x), np.nan)
    if inputs.scaling == "ranks":
        distance = np.fmin(distance, inputs.distances(inputs.at_training_levels(x)))
    count = np.maximum((~np.isnan(x) & (inputs.spread > 0)).sum(axis=1), 1)
    # Many unscaled genes shift together only on another platform. With few genes, or after
    # scaling, a shift may be biology, so the limit is wider.
    shows_platform = (count >= MANY_GENES) & (aligned.scaled_by is None)
    limit = inputs.far_limit * np.where(shows_platform, 1, FAR_MARGIN)
    by_chance = np.sqrt(chdtri(count, 1e-4) / count)
    far = distance > np.maximum(limit, by_chance)
    if aligned.platform_check is not None:
        far |= aligned.platform_check.strays()
    return distance, far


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
    """The chance of response, and its 95% limits from a standard error on the log odds.

    A method that gives a probability keeps it. If its interval comes from the calibration curve,
    that is widened where needed to contain the probability.
    """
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
    reach = Z95 * errors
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
    """For each row of `x`, the share of the model's genes that it has, by each way of counting."""
    usable = np.ascontiguousarray(~np.isnan(x + model.inputs.centre))
    shares = {name: (usable * w).sum(axis=1) / w.sum() for name, w in model.inputs.shares.items()}
    table = pd.DataFrame(shares, index=range(len(x)), dtype=float)
    known = pd.DataFrame(~np.isnan(x), columns=model.genes)
    if (weight := model.method.weight_covered(known)) is not None:
        table["weight"] = weight
    return table


def _absent_input_notes(model: Model, aligned: Aligned, least: float) -> list[str]:
    """Name the inputs that no patient has, and refuse a cohort that lacks too many."""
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
            remedy = "Check that it has gene symbols"
            if not model.is_published:
                remedy += f", or train with it as {option('target')}, which keeps to what it has"
            raise InputError(
                f"{notes[-1]} That is too little coverage: it takes {least:.0%}. {remedy}."
            )
    has_column = any(each in source.obs for each in inputs.fields)
    if inputs.fields and not (found or has_column or inputs.blocks):
        raise InputError(
            f"{model.name} can score no sample. {' '.join(notes)} Import one of them with "
            f"{mapping_advice(fields[0], inputs.field_units.get(fields[0]))}."
        )
    return notes


def _reason_notes(reasons: pd.DataFrame) -> list[str]:
    notes = []
    for reason, holds in reasons.loc[:, reasons.any()].items():
        notes.append(f"No score for {holds.sum()} of {len(holds)} samples. {reason}")
        if reason == NOT_IN_UNIT:
            notes[-1] += f" If they are FPKM, for example, correct {option('unit')}."
    return notes


def _visit_notes(model: Model, cohort: AnnData, scored: NDArray[np.bool_]) -> list[str]:
    """An ID only suggests a visit, so it is warned of. A stated visit withholds the score."""
    if DURING in model.specimens.get("visit", ()):
        return []
    words = visit_labels(cohort, SAMPLE_ID)
    is_unstated = visits(cohort).isna().to_numpy()
    late = words[(words.map(phase_of, na_action="ignore") == DURING) & is_unstated & scored]
    if late.empty:
        return []
    return [
        f"The IDs of {len(late)} of {cohort.n_obs} samples say {some(sorted(set(late)), 3)}. "
        f"{SHOWS_RESPONSE}: if these are such biopsies, their scores are not predictions. State "
        "each sample's visit in the clinical table."
    ]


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
    """For each sample, whether it helped to make the model. Missing where that cannot be told."""
    origin = pd.Series(from_origin(cohort, model.derived_from), dtype="boolean")
    if model.training_ids is not None:
        return origin | np.array(model.training_ids.holds(cohort))
    if values_digest(cohort) == model.training.get("values_digest"):
        origin |= outcome(cohort, model.endpoint).known
    return origin.where(origin | in_origins_table(cohort, model.derived_from))
