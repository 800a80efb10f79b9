"""`predict`: score new patients with a trained or a published model."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.api.arguments import CohortSource, check_coverage, check_not_an_input, load, whole
from uc_bridge.cohort import Floats, info, values
from uc_bridge.errors import InputError
from uc_bridge.explain.attribution import attribute
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.logitda.standardise import MIN_REFERENCE, has_scale
from uc_bridge.models.origins import from_origin
from uc_bridge.runtime.output import save_table
from uc_bridge.saved.alignment import align
from uc_bridge.saved.coverage import absent_gene_notes, coverages
from uc_bridge.saved.inputs import TPM, Inputs
from uc_bridge.saved.model import Model, load_model
from uc_bridge.saved.panels import on_own_million
from uc_bridge.saved.published import PUBLISHED, published

_LEAST_SHIFT = 1.25


def predict(
    cohort: CohortSource,
    model: Model | str | Path,
    *,
    reference: CohortSource | None = None,
    top: int = 5,
    min_coverage: float = MIN_COVERAGE,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row per sample: `sample`, `score`, `call` and more, as docs/saved-models.md lists.

    No slot is written. What a reader should know is warned of, and kept in `attrs["notes"]`.

    Args:
        cohort: The patients to score, or the path of their `.h5ad`. Outcomes are not read.
        model: A model, the path of its file, `logitda49` or `risk8`.
        reference: Patients measured as `cohort` was, by whose means and deviations it is scaled.
        top: How many contributing features to name for each patient.
        min_coverage: The share of the model's genes, and of their weight, that must be measured.
        output: A TSV file to write.
        overwrite: Replace an `output` that holds something else.
    """
    if not isinstance(model, Model | str | Path):
        raise InputError("`predict` takes the cohort first, then a model from `ucb.train`.")
    check_coverage(min_coverage)
    top = whole("top", top, 0)
    if output is not None:
        check_not_an_input(Path(output), (cohort, model, reference))
    opened, part, table = scoring(cohort, model, reference, min_coverage)
    inputs = opened.inputs
    if top and (inputs.genes or inputs.fields or inputs.blocks):
        named = attribute(part, opened.method, inputs).largest(top)
        table["top_features"] = table["sample"].map(named).fillna("")
    if output is not None:
        save_table(table, Path(output), overwrite=overwrite)
    for note in table.attrs["notes"]:
        warnings.warn(note, stacklevel=2)
    return table


class Scoring(NamedTuple):
    model: Model
    cohort: AnnData
    """The samples that have a score, in the model's genes and units."""
    table: pd.DataFrame
    """As `predict` returns it, with `top_features` empty."""


def scoring(
    cohort: CohortSource,
    model: Model | str | Path,
    reference: CohortSource | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Scoring:
    """What `predict`, `shap_values` and a model in `compare` share."""
    is_published = isinstance(model, str) and model in PUBLISHED
    if is_published and Path(str(model)).is_file():
        raise InputError(
            f"'{model}' is both a published model and a file here. Write ./{model} for the file, "
            "or rename the file."
        )
    opened = model if isinstance(model, Model) or is_published else load_model(model)
    new, scaler = load(cohort), None if reference is None else load(reference)
    if isinstance(opened, Model):
        _check_gene_lengths(opened, new, scaler)
        if opened.training.get("whole_panel"):
            new = on_own_million(new, opened.inputs.panel)
            scaler = None if scaler is None else on_own_million(scaler, opened.inputs.panel)
        return _score(opened, new, scaler, min_coverage)
    ready = published(str(opened), new, scaler, min_coverage)
    found = _score(ready, new, None, min_coverage)
    found.table.attrs["notes"] += ready.method.notes_
    if ready.inputs.scaling == "within-cohort":
        found.table["scaled_by"] = info(new if scaler is None else scaler).name
    return found


def _check_gene_lengths(model: Model, cohort: AnnData, reference: AnnData | None) -> None:
    """TPM from default lengths is off by a factor for each gene, which only a reference undoes."""
    inputs, record = model.inputs, info(cohort)
    scalable = inputs.scaling != "levels"
    if inputs.scale != TPM or not inputs.genes or not has_scale(cohort, TPM):
        return
    if reference is not None and scalable:
        other, expected = "the reference", info(reference).default_lengths
    else:
        other = "the cohort that the model was scaled on"
        expected = bool(model.training.get("default_lengths"))
    if record.default_lengths != expected:
        which = f"'{record.name}'" if record.default_lengths else other
        raise InputError(
            f"The TPM of '{record.name}' and of {other} are not comparable, since only {which} "
            "took default gene lengths. Import both with their own lengths (--genes)"
            + (", or give a --reference imported as these patients were." if scalable else ".")
        )


def _score(
    model: Model, cohort: AnnData, reference: AnnData | None, min_coverage: float
) -> Scoring:
    inputs, name = model.inputs, info(cohort).name
    keep_zeros = model.method.reads().keeps_zeros
    aligned = align(inputs, cohort, reference, keep_zeros=keep_zeros)
    x, obs = values(aligned.cohort), aligned.cohort.obs
    notes = aligned.notes + absent_gene_notes(model, x, name, min_coverage)
    coverage = coverages(model, x).min(axis=1).to_numpy(dtype=float)
    has_nothing = obs.isna().all(axis=1).to_numpy() & np.isnan(x).all(axis=1)
    has_nothing &= bool(inputs.genes or inputs.fields) and not inputs.blocks
    scores = np.array(model.method.score_samples(aligned.cohort), dtype=float)
    scores[(coverage < min_coverage) | has_nothing] = np.nan
    scored = ~np.isnan(scores)
    if not scored.any():
        raise InputError(
            f"{model.name} can score no sample of '{name}': each lacks inputs that it needs. "
            f"{' '.join(notes)} Import them, or train with this cohort as --target."
        )
    distance = np.full(len(x), np.nan) if aligned.only_ranks else inputs.distances(x)
    far = distance > inputs.far_limit
    # A unit says nothing of the platform, so values taken as they came must also look alike.
    assumed = aligned.scaled_by is None and inputs.scaling != "ranks"
    shifted = assumed and _is_shifted(inputs, distance)
    if shifted:
        notes.append(_shift_note(inputs, name))
    if reference is not None and aligned.scaled_by is not None:
        _check_like_reference(inputs, distance, name, reference)
    uncalled = ~scored | (far & assumed) | shifted | np.isnan(model.threshold)
    seen = np.logical_or(model.training_ids.holds(cohort), from_origin(cohort, model.derived_from))
    table = pd.DataFrame(
        {
            "sample": cohort.obs_names.to_numpy(),
            "score": scores,
            "call": pd.Series(scores > model.threshold, dtype="boolean").mask(uncalled),
            "coverage": coverage,
            "missing_fields": ["; ".join(obs.columns[row]) for row in obs.isna().to_numpy(bool)],
            "distance": distance,
            "far_from_training": pd.Series(far, dtype="boolean").mask(np.isnan(distance)),
            "seen_in_training": seen,
            "top_features": "",
            "scaled_by": aligned.scaled_by or "",
            "model": model.name,
            "endpoint": model.endpoint,
            "threshold": model.threshold,
        }
    )
    flags = {
        "lack too many inputs to be scored": ~scored,
        "are far from the training data" + (", and get no call" if assumed else ""): far,
        "are patients who helped to make this model, so their scores do not test it": seen,
    }
    notes += [f"{n.sum()} of {len(n)} samples {text}." for text, n in flags.items() if n.any()]
    if model.training["simulated"] and not info(cohort).simulated:
        notes.append("The model was trained on simulated patients, and says nothing of real ones.")
    table.attrs["notes"] = notes
    return Scoring(model, aligned.cohort[scored].copy(), table)


def _is_shifted(inputs: Inputs, distance: Floats) -> bool:
    """A whole cohort can lie off the training data though few of its patients are far."""
    unusual = (distance > inputs.usual_limit) & (distance > _LEAST_SHIFT)
    return len(distance) >= MIN_REFERENCE and bool(unusual.mean() > 0.5)


def _check_like_reference(inputs: Inputs, distance: Floats, name: str, reference: AnnData) -> None:
    """A reference from another platform, such as the training cohort, undoes no shift."""
    # Means and deviations from n patients widen other patients' z-scores by this much.
    n = reference.n_obs
    widening = np.sqrt((1 + 1 / n) * (n - 1) / (n - 3))
    if _is_shifted(inputs, distance / widening):
        raise InputError(
            f"Most of '{name}' lies outside the reference '{info(reference).name}', as another "
            "platform or batch would. Give patients measured as these were (the cohort will do)."
        )


def _shift_note(inputs: Inputs, name: str) -> str:
    """Scores on fixed levels still mean what they say. Any other model refuses."""
    cause = (
        f"Most of '{name}' lies outside the data that the model's scaling comes from, as another "
        "platform or batch would, so the threshold does not carry over."
    )
    if inputs.scaling != "levels":
        raise InputError(
            f"{cause} As --reference, give patients measured as these were (the cohort will do)."
        )
    return f"{cause} There are no calls; for those, train on this platform."
