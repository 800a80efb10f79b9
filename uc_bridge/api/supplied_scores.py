"""Tables of scores and saved models, as entries of a comparison."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import io
from uc_bridge.cohort import info
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.signatures import Meaning
from uc_bridge.io.scores import is_predictions
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.supplied import ModelScores, ModelSpec, ScoreTable
from uc_bridge.pp.scales import NeedsReference
from uc_bridge.saved.model import Model
from uc_bridge.saved.scoring import predicted, seen_in_training

Scores: TypeAlias = str | Path | pd.DataFrame | pd.Series


@dataclass(frozen=True)
class _TableSpec(MethodSpec):
    seen: frozenset[str] = frozenset()

    def was_made_with(self, cohort: AnnData) -> bool:
        return super().was_made_with(cohort) or not self.seen.isdisjoint(cohort.obs_names)


def table_spec(table: pd.DataFrame, column: str, high_means: Meaning | None) -> MethodSpec:
    method = ScoreTable(table[column], high_means or table.attrs.get("high_means", {}).get(column))
    summary = "Your scores. Their figures are honest only if they were made without these outcomes"
    seen = frozenset(table.attrs.get("seen_in_training", {}).get(column, ()))
    return _TableSpec(str(column), method, summary, cost="instant", seen=seen)


def model_spec(model: Model, name: str) -> ModelSpec:
    check = model.method.score_samples(model.inputs.made_up(6))
    identity = repr((model.name, model.endpoint, model.threshold, check.tolist(), model.training))
    key = f"model {hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    is_response = model.endpoint == "response"
    method = ModelScores(
        key,
        "response" if is_response else "resistance",
        model.threshold,
        model.method.gives_probability and is_response,
    )
    summary = f"Your saved model: {model.summary().splitlines()[0]}"
    return ModelSpec(
        name,
        method,
        summary,
        cost="instant",
        derived_from=model.derived_from,
        model=model,
        key=key,
        clinical=tuple(model.inputs.fields),
    )


def with_model_scores(
    parts: Sequence[AnnData],
    wholes: Sequence[AnnData],
    specs: Sequence[MethodSpec],
    min_coverage: float,
) -> tuple[list[AnnData], list[str]]:
    """The parts with the columns that saved models' entries read, and notes.

    A model scores each part as `predict` would, before any change of scale. Its training patients
    are looked for in the whole cohort, not in the part.
    """
    models = {spec.key: spec for spec in specs if isinstance(spec, ModelSpec)}
    cohorts, notes = [part.copy() if models else part for part in parts], []
    for cohort, whole in zip(cohorts, wholes, strict=True):
        for key, spec in models.items():
            columns = _columns(spec.model, cohort, whole, min_coverage).add_prefix(f"{key} ")
            cohort.obs[columns.columns] = columns
            if note := columns[f"{key} note"].iloc[0]:
                notes.append(f"{spec.name} on '{info(cohort).name}': {note}")
    return cohorts, notes


def own_columns(cohort: AnnData, specs: Sequence[MethodSpec]) -> pd.DataFrame:
    """A copy of `obs` without what `with_model_scores` added."""
    models = (spec for spec in specs if isinstance(spec, ModelSpec))
    added = [f"{spec.key} {part}" for spec in models for part in ModelScores.PARTS]
    return cohort.obs.drop(columns=added, errors="ignore")


def _columns(
    model: Model | str, cohort: AnnData, whole: AnnData, min_coverage: float
) -> pd.DataFrame:
    try:
        opened, _, _, table = predicted(cohort, model, None, min_coverage)
    except NeedsReference as error:
        return _refused(cohort, f"{error.cause} {_scale_elsewhere()}")
    except InputError as error:
        return _refused(cohort, str(error))
    notes = list(table.attrs["notes"])
    rows = whole.obs_names.get_indexer(cohort.obs_names)
    seen = table["seen_in_training"].astype("boolean")
    if cohort.n_obs < whole.n_obs:
        in_whole = seen_in_training(opened, whole).iloc[rows].set_axis(seen.index)
        seen = in_whole.where(in_whole.fillna(False), seen)
    # Without IDs a model knows a part of its training cohort, or the whole of a part, only by name.
    namesake = seen.isna().all() and not opened.is_published and opened.is_named_after(whole)
    if namesake:
        notes.append(
            "This cohort has the name of the model's training cohort, so the model is not ranked. "
            f"If these are other patients, import them with another {option('name')}."
        )
    elif seen.isna().all():
        notes.append("Its figures are honest only if none of these patients trained it.")
    columns = {
        "score": table["score"],
        "seen": seen.fillna(bool(namesake)).astype(float),
        "note": " ".join(notes),
    }
    return pd.DataFrame(columns).set_axis(cohort.obs_names)


def _refused(cohort: AnnData, why: str) -> pd.DataFrame:
    return pd.DataFrame({"score": np.nan, "seen": 0.0, "note": why}, cohort.obs_names)


def _scale_elsewhere() -> str:
    return (
        f"Score it with `predict` and {option('reference')}, which may be the cohort itself, and "
        f"give that table here as {option('scores')}."
    )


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
