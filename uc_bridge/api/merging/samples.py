"""The merged table of samples: distinct IDs, joined patients, and one unit a field."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import DisjointSet

from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, OUTCOME_FIELDS, info, numeric, patients
from uc_bridge.errors import InputError, some
from uc_bridge.pp.merge_record import MEMBER_COLUMN, RELATIVE
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, Burden
from uc_bridge.runtime.storable import storable_column
from uc_bridge.tl.identity.matches import overlap
from uc_bridge.tl.sample_quality import library_sizes

_FIELDS = ("patient", *OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS)
_ADDED = (MEMBER_COLUMN, "source_sample", "library_size")


def merged_samples(
    cohorts: Mapping[str, AnnData], log: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The merged `obs`, and its fields' units."""
    tables = _own_columns_apart(cohorts, log)
    for (name, cohort), table in zip(cohorts.items(), tables, strict=True):
        table[MEMBER_COLUMN], table["source_sample"] = name, cohort.obs_names
        table["library_size"] = library_sizes(cohort)
        for field in table.columns.intersection(_FIELDS).difference(["patient", "recist", "sex"]):
            table[field] = numeric(cohort, field)
    obs = pd.concat(tables, ignore_index=True)
    obs["patient"] = _joined_patients(cohorts, log)
    if "responder" in obs:
        obs["responder"] = obs["responder"].astype("boolean")
    units = {field: _one_unit(obs, cohorts, field, log) for field in BURDEN_FIELDS if field in obs}
    obs = pd.DataFrame({name: storable_column(column).array for name, column in obs.items()})
    obs[MEMBER_COLUMN] = pd.Categorical(obs[MEMBER_COLUMN], categories=list(cohorts))
    keys = [(name, sample) for name, cohort in cohorts.items() for sample in cohort.obs_names]
    obs.index = pd.Index(list(_distinct(keys).values()))
    if renamed := obs.index[obs.index != obs["source_sample"]].tolist():
        log.append(
            f"{len(renamed)} sample IDs were in several cohorts, and became {some(renamed)}."
        )
    return obs, {field: unit for field, unit in units.items() if unit}


def _own_columns_apart(cohorts: Mapping[str, AnnData], log: list[str]) -> list[pd.DataFrame]:
    """Numbers under one name may be in any unit, so only the standard fields are stacked."""
    uses = Counter(column for cohort in cohorts.values() for column in cohort.obs)
    numbers = {c for cohort in cohorts.values() for c in cohort.obs.select_dtypes("number")}
    apart = [c for c in uses if c in _ADDED or (uses[c] > 1 and c in numbers and c not in _FIELDS)]
    if apart:
        log.append(f"Kept these columns apart, as 'COLUMN (COHORT)': {some(apart)}.")
    return [
        cohort.obs.rename(columns={column: f"{column} ({name})" for column in apart})
        for name, cohort in cohorts.items()
    ]


def _distinct(keys: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For each cohort and ID, the ID; with the cohort before it where several use that ID."""
    uses = Counter(own for _, own in keys)
    names = {(name, own): own if uses[own] == 1 else f"{name}:{own}" for name, own in keys}
    if clashes := [new for new, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"The IDs {some(clashes)} would stand for two samples. Rename a cohort.")
    return names


def _joined_patients(cohorts: Mapping[str, AnnData], log: list[str]) -> list[str]:
    owner = {
        (name, sample): (name, str(patient))
        for name, cohort in cohorts.items()
        for sample, patient in zip(cohort.obs_names, patients(cohort), strict=True)
    }
    people = DisjointSet(owner.values())
    for a, b in combinations(cohorts, 2):
        found = overlap(cohorts[a], cohorts[b])
        for table in (found.pairs, found.possible):
            for ours, theirs in zip(table["sample_a"], table["sample_b"], strict=True):
                people.merge(owner[a, ours], owner[b, theirs])
        if len(found.pairs) or len(found.possible):
            doubtful = f", and possibly {len(found.possible)} more" * bool(len(found.possible))
            log.append(
                f"{found.patients} patients of '{a}' are also in '{b}'{doubtful}. Their samples "
                f"now share a patient ID, so that no fold divides them. {found.chance}"
            )
        log.extend(f"'{a}' and '{b}': {note}" for note in found.notes)
    first = {key: min(group) for group in people.subsets() for key in group}
    names = _distinct(sorted(set(first.values())))
    return [names[first[key]] for key in owner.values()]


def _one_unit(
    obs: pd.DataFrame, cohorts: Mapping[str, AnnData], field: str, log: list[str]
) -> str | None:
    """Scale a burden to the first cohort's median, unless all are on its scale."""
    given, member = obs[field].to_numpy(dtype=float, copy=True), obs[MEMBER_COLUMN]
    alike: dict[Burden, list[str]] = {}
    for name in member[given > 0].unique():
        own = Burden.of(given[member == name], info(cohorts[name]).field_units.get(field))
        scale = next((each for each in alike if not each.difference(own)), own)
        alike.setdefault(scale, []).append(name)
    if len(alike) < 2:
        return next((scale.unit for scale in alike), None)
    first, *others = (Burden.of(given[member.isin(names)], s.unit) for s, names in alike.items())
    obs[f"{field}_as_given"] = given
    for other, (scale, names) in zip(others, list(alike.items())[1:], strict=True):
        obs.loc[member.isin(names), field] *= (factor := first.factor(other))
        done = "was scaled to the first cohort's median"
        if np.isnan(factor):
            done = f"is left out, with under {MIN_TO_STANDARDISE} values to scale"
        log.append(
            f"The {field} of {some(names)} {done}: {next(iter(alike)).difference(scale)}. "
            f"'{field}_as_given' has the original values."
        )
    return RELATIVE
