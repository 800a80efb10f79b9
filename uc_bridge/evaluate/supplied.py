"""Tables of scores and saved models, as entries of a comparison."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import io
from uc_bridge.cohort import info
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate.added_value import Stacked
from uc_bridge.genes.signatures import Meaning
from uc_bridge.io.scores import is_predictions
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.supplied import CohortScores, SavedModel, ScoreTable
from uc_bridge.pp.scales import NeedsReference
from uc_bridge.saved.model import Model
from uc_bridge.saved.scoring import predicted, seen_in_training

Scores: TypeAlias = str | Path | pd.DataFrame | pd.Series


def table_spec(table: pd.DataFrame, column: str, high_means: Meaning | None) -> MethodSpec:
    """The entry for one column of a table of scores."""
    method = ScoreTable(
        table[column],
        high_means or table.attrs.get("high_means", {}).get(column),
        seen_in_training=tuple(table.attrs.get("seen_in_training", {}).get(column, ())),
    )
    summary = "Your scores. Their figures are honest only if they were made without these outcomes"
    return MethodSpec(str(column), method, summary, cost="instant")


def model_spec(model: Model, name: str) -> MethodSpec:
    """The entry for a saved model."""
    probe = model.method.score_samples(model.inputs.made_up(6))
    identity = repr((model.name, model.endpoint, model.threshold, probe.tolist(), model.training))
    is_response = model.endpoint == "response"
    method = SavedModel(
        model,
        "response" if is_response else "resistance",
        model.threshold,
        model.method.gives_probability and is_response,
        tuple(model.inputs.fields),
        digest=hashlib.sha256(identity.encode()).hexdigest(),
    )
    summary = f"Your saved model: {model.summary().splitlines()[0]}"
    return MethodSpec(name, method, summary, cost="instant", derived_from=model.derived_from)


def score_saved_models(
    specs: Sequence[MethodSpec],
    cohorts: Mapping[str | None, tuple[AnnData, AnnData]],
    min_coverage: float,
    *,
    own_reference: bool = False,
) -> tuple[list[MethodSpec], list[str]]:
    """The entries, in which each saved model now holds its scores, and the models' notes.

    `cohorts` is keyed as `SavedModel.by_cohort` is, and gives each cohort after and before its
    subset was taken. With `own_reference`, a cohort on another scale is its own reference.
    """
    scores: dict[int, dict[str | None, CohortScores]] = {}
    names: dict[int, str] = {}

    def with_scores(spec: MethodSpec) -> MethodSpec:
        method = spec.estimator
        if isinstance(method, Stacked) and method.added:
            added = with_scores(method.added)
            if added is method.added:
                return spec
            method = copy(method).set_params(added=added)
        elif isinstance(method, SavedModel):
            # A model that is also added to a baseline is scored only once.
            if (key := id(method.model)) not in scores:
                names[key] = spec.name
                scores[key] = {
                    label: _predict(method.model, part, whole, min_coverage, own_reference)
                    for label, (part, whole) in cohorts.items()
                }
            method = copy(method).set_params(by_cohort=scores[key])
        else:
            return spec
        return replace(spec, estimator=method, needs=method.needs())

    scored = [with_scores(spec) for spec in specs]
    notes = [
        f"{names[key]} on '{info(part).name}': {by_cohort[label].note}"
        for label, (part, _) in cohorts.items()
        for key, by_cohort in scores.items()
        if by_cohort[label].note
    ]
    return scored, notes


def _predict(
    model: Model | str, cohort: AnnData, whole: AnnData, min_coverage: float, own_reference: bool
) -> CohortScores:
    """Score a cohort as `predict` would. Training patients are looked for in the whole cohort."""
    try:
        try:
            opened, _, _, table = predicted(cohort, model, None, min_coverage)
        except NeedsReference:
            if not own_reference:
                raise
            opened, _, _, table = predicted(cohort, model, cohort, min_coverage)
    except NeedsReference as error:
        return _refused(
            f"{error.cause} Score it with `predict` and {option('reference')}, which may be the "
            f"cohort itself, and give that table here as {option('scores')}."
        )
    except InputError as error:
        return _refused(str(error))
    notes = list(table.attrs["notes"])
    seen = table["seen_in_training"].astype("boolean")
    if cohort.n_obs < whole.n_obs:
        rows = whole.obs_names.get_indexer(cohort.obs_names)
        in_whole = seen_in_training(opened, whole).iloc[rows].set_axis(seen.index)
        seen = in_whole.where(in_whole.fillna(False), seen)
    # A model without IDs recognises only its unchanged training cohort. Otherwise the name decides.
    same_name = seen.isna().all() and not opened.is_published and opened.is_named_after(whole)
    if same_name:
        notes.append(
            "This cohort has the name of the model's training cohort, so the model is not ranked. "
            f"If these are other patients, import them with another {option('name')}."
        )
    elif seen.isna().all():
        notes.append("Its figures are honest only if none of these patients trained it.")
    trained_on = cohort.obs_names[seen.fillna(bool(same_name)).to_numpy(dtype=bool)]
    return CohortScores(table["score"].set_axis(cohort.obs_names), trained_on, " ".join(notes))


def _refused(reason: str) -> CohortScores:
    return CohortScores(pd.Series(dtype=float), pd.Index([]), reason)


def join_scores(scores: Scores, samples: pd.Index) -> pd.DataFrame:
    """A table of scores, under the cohorts' spelling of the sample IDs."""
    if isinstance(scores, str | Path):
        table, where = io.read_scores(scores), str(scores)
    elif isinstance(scores, pd.DataFrame) and is_predictions(scores):
        table, where = io.read_scores(scores), "The table of scores"
    else:
        table, where = _checked(scores), "The table of scores"
    found = match_samples(table.index, samples.unique())
    if not found:
        raise InputError(
            f"{where} shares no sample ID with the cohort: it has {some(table.index, 3)}, and the "
            f"cohort has {some(samples, 3)}. Put the cohort's IDs in its first column or index."
        )
    joined = table.loc[list(found)].rename(index=found)
    if seen := table.attrs.get("seen_in_training"):
        joined.attrs["seen_in_training"] = {
            k: [found.get(s, s) for s in v] for k, v in seen.items()
        }
    return joined


def _checked(scores: pd.DataFrame | pd.Series) -> pd.DataFrame:
    table = scores.to_frame(scores.name or "score") if isinstance(scores, pd.Series) else scores
    table = table.set_index("sample") if "sample" in table else table
    table = table.set_axis(table.index.astype(str))
    if not table.index.is_unique:
        repeated = some(table.index[table.index.duplicated()])
        raise InputError(f"The table of scores repeats samples {repeated}. Keep one row for each.")
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if (wrong := table.notna() & ~np.isfinite(numbers)).any(axis=None):
        name = wrong.any().idxmax()
        raise InputError(
            f"The table of scores, column '{name}' holds {some(table.loc[wrong[name], name])}. "
            "Keep finite numbers only."
        )
    numbers.attrs = scores.attrs
    return numbers
