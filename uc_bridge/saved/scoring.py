"""The scores of aligned patients, and what speaks against trusting each."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import chdtri, expit, logit, ndtri

from uc_bridge.cohort import Floats, info, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.models.base import Scoring, scoring
from uc_bridge.models.features import field_matrix
from uc_bridge.models.origins import from_origin
from uc_bridge.models.view import View
from uc_bridge.saved.alignment import Aligned
from uc_bridge.saved.model import Model
from uc_bridge.saved.training_ids import values_digest


class Prediction(NamedTuple):
    model: Model
    scored: Scoring
    """In the model's genes and units."""
    table: pd.DataFrame
    """As `predict` returns it, with `top_features` empty."""


def score(model: Model, aligned: Aligned, min_coverage: float) -> Prediction:
    inputs, source, x, obs = model.inputs, aligned.source, aligned.x, aligned.obs
    least = 0 if inputs.optional_genes else min_coverage
    notes = aligned.notes + _absent_gene_notes(model, x, info(source).name, least)
    coverage = _coverages(model, x).min(axis=1).to_numpy(dtype=float)
    has_nothing = obs.isna().all(axis=1).to_numpy() & np.isnan(x).all(axis=1)
    has_nothing &= bool(inputs.genes or inputs.fields) and not inputs.blocks
    cohort, scores, view = scoring(model.method, aligned.cohort())
    scores = np.where((coverage < least) | has_nothing, np.nan, scores)
    if not (scored := ~np.isnan(scores)).any():
        raise InputError(
            f"{model.name} can score no sample of '{info(source).name}': each lacks inputs that it "
            f"needs. {' '.join(notes)} {_remedy(model)}"
        )

    comparable = aligned.in_unit or aligned.scaled_by is not None
    distance = inputs.distances(x) if comparable else np.full(len(x), np.nan)
    # Few genes stray further by chance.
    count = np.maximum((~np.isnan(x) & (inputs.spread > 0)).sum(axis=1), 1)
    far_genes = distance > np.maximum(inputs.far_limit, np.sqrt(chdtri(count, 1e-4) / count))
    far_fields = pd.DataFrame(index=range(len(x)))
    for name, low, high in inputs.field_limits:
        value = field_matrix(cohort, [name])[:, 0]
        far_fields[name] = (value < low) | (value > high)
    far_field = far_fields.any(axis=1).to_numpy(bool)
    far = far_genes | far_field
    unchecked = np.isnan(distance) & obs[far_fields.columns].isna().all(axis=1).to_numpy()
    # Scaling, like ranking, has already allowed for the platform that a far profile hints at.
    doubted = far_field | (far_genes & (aligned.scaled_by is None and inputs.scaling != "ranks"))
    uncalled = ~scored | doubted | aligned.shifted | np.isnan(model.threshold)
    seen = seen_in_training(model, source)
    table = pd.DataFrame(
        {
            "sample": source.obs_names.to_numpy(),
            "score": scores,
            "call": pd.Series(scores > model.threshold, dtype="boolean").mask(uncalled),
            **_probabilities(model, view, np.where(doubted | aligned.shifted, np.nan, scores)),
            "inputs_used": _inputs_used(view) if inputs.optional_genes else "",
            "coverage": coverage,
            "missing_fields": _names_where(obs.isna()),
            "distance": distance,
            "far_from_training": pd.Series(far, dtype="boolean").mask(unchecked),
            "far_fields": _names_where(far_fields),
            "seen_in_training": seen,
            "top_features": "",
            "scaled_by": aligned.scaled_by or "",
            "model": model.name,
            "endpoint": model.endpoint,
            "threshold": model.threshold,
        }
    )
    which = some(far_fields.columns[far_fields.any()])
    flags = {
        "lack too many inputs to be scored": ~scored,
        "are far from the training data, and get no call": far_genes & doubted,
        "are far from the training data": far_genes & ~doubted,
        f"have a value far outside training ({which}), and get no call": far_field,
        "are patients who helped to make this model, so their scores do not test it": seen,
    }
    notes += [f"{n.sum()} of {len(n)} samples {text}." for text, n in flags.items() if n.any()]
    if seen.isna().all() and info(source).name == model.training["cohort"]:
        notes.append(
            f"'{info(source).name}' has the training cohort's name. If these are its patients, "
            "their scores do not test the model, which keeps no IDs to tell by."
        )
    curve = None if model.method.gives_probability else model.calibration
    if curve is not None and not np.ptp(curve.log_odds):
        notes.append(
            "In training, response did not rise with this score, so every probability is the "
            "response rate there. Check the score's direction."
        )
    if model.training["simulated"] and not info(source).simulated:
        notes.append("The model was trained on simulated patients, and says nothing of real ones.")
    table.attrs["notes"] = notes
    return Prediction(model, Scoring(cohort, scores, view), table)


def _probabilities(model: Model, view: View | None, scores: Floats) -> dict[str, Floats]:
    """A method's own probability stands. Its interval then also holds what validation found."""
    centre = errors = np.full(len(scores), np.nan)
    if model.calibration is not None:
        centre, errors = model.calibration.at(scores)
    probability = expit(centre)
    if model.endpoint == "response" and model.method.gives_probability:
        probability = scores
        if view and view.errors is not None:
            centre, errors = logit(scores), view.errors
    reach = ndtri(0.975) * errors
    return {
        "probability": probability,
        "probability_low": np.minimum(expit(centre - reach), probability),
        "probability_high": np.maximum(expit(centre + reach), probability),
    }


def _inputs_used(view: View | None) -> list[str] | str:
    if view is None or view.shown is None:
        return ""
    return _names_where(pd.DataFrame(view.shown, columns=view.names).notna())


def _names_where(flags: pd.DataFrame) -> list[str]:
    return ["; ".join(flags.columns[row]) for row in flags.to_numpy(dtype=bool)]


def _coverages(model: Model, x: Floats) -> pd.DataFrame:
    """Rows of the model's genes, by ways of counting: the share that has a value."""
    usable = np.ascontiguousarray(~np.isnan(x + model.inputs.centre))
    shares = {name: (usable * w).sum(axis=1) / w.sum() for name, w in model.inputs.shares.items()}
    table = pd.DataFrame(shares, index=range(len(x)), dtype=float)
    known = pd.DataFrame(~np.isnan(x), columns=model.genes)
    if (weight := model.method.weight_covered(known)) is not None:
        table["weight"] = weight
    return table


def _absent_gene_notes(model: Model, x: Floats, name: str, least: float) -> list[str]:
    """Name the genes that no patient has, or refuse if they count for too much."""
    absent = np.isnan(x + model.inputs.centre).all(axis=0)
    if not absent.any():
        return []
    shares = _coverages(model, np.where(absent, np.nan, 0.0)[None]).iloc[0]
    found = (
        f"'{name}' has {(~absent).sum():,} of the model's {absent.size:,} genes: "
        f"{', '.join(f'{share:.1%} of the {what}' for what, share in shares.items())} "
        f"(absent or unusable: {some(np.array(model.genes)[absent])})."
    )
    if shares.min() < least or (absent.all() and not model.inputs.optional_genes):
        raise InputError(
            f"{found} That is too little coverage: it takes {least:.0%}. {_remedy(model)}"
        )
    return [found]


def _remedy(model: Model) -> str:
    retrain = ", or train with it as --target, which keeps to what it has"
    return f"Check that it has gene symbols{retrain * bool(model.training['samples'])}."


def seen_in_training(model: Model, cohort: AnnData) -> pd.Series:
    """Missing where the model has no way to tell."""
    origin = pd.Series(from_origin(cohort, model.derived_from), dtype="boolean")
    if model.training_ids is not None:
        return origin | np.array(model.training_ids.holds(cohort))
    if values_digest(cohort) == model.training.get("values_digest"):
        origin |= outcome(cohort, model.endpoint).known
    return origin.where(origin)
