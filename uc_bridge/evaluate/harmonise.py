"""Putting a training and a validation cohort on the same genes and the same scale."""

from dataclasses import dataclass, field, replace

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    RELATIVE,
    info,
    numeric,
    set_info,
    values,
)
from uc_bridge.errors import option, some
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, TPM, Burden, SharedGenes, Unit, standardise


@dataclass
class Harmonised:
    train: AnnData
    test: AnnData
    standardised: bool = False
    """True when each cohort's expression was z-scored by itself."""
    rescaled_fields: list[str] = field(default_factory=list)
    no_expression: str | None = None
    """Why expression cannot be carried from one cohort to the other."""
    no_scale: dict[str, str] = field(default_factory=dict)
    """For each burden whose values cannot be carried over, why not. Their order still can."""
    notes: list[str] = field(default_factory=list)


def harmonise(train: AnnData, test: AnnData) -> Harmonised:
    """Keep the inputs that both have. Convert units where that is exact; else standardise."""
    shared = SharedGenes.of([train, test])
    pair = Harmonised(train[:, shared.names[0]].copy(), test[:, shared.names[1]].copy())
    pair.test.var_names = pair.train.var_names
    _align_expression(pair, shared)
    if pair.train.n_vars < train.n_vars:
        pair.notes.insert(
            0,
            f"'{info(test).name}' has {pair.train.n_vars:,} of {train.n_vars:,} genes of "
            f"'{info(train).name}'. Any model that learns from genes is refitted on those.",
        )
    _align_fields(pair)
    return pair


def _align_expression(pair: Harmonised, shared: SharedGenes) -> None:
    both, name, why = (pair.train, pair.test), info(pair.test).name, shared.difference()
    if why and pair.test.n_obs < MIN_TO_STANDARDISE:
        pair.no_expression = (
            f"needs {MIN_TO_STANDARDISE} samples to standardise, and has {pair.test.n_obs}: {why}"
        )
        return
    pair.standardised = why is not None
    if why:
        pair.notes.append(
            f"For '{name}', each cohort was z-scored by itself: {why}. What is learned from "
            "expression is then transductive: each score depends on the other validation patients."
        )
    elif {info(cohort).scale for cohort in both} != set(shared.scales):
        pair.notes.append(f"For '{name}', both cohorts were expressed as {shared.unit}.")
    for cohort, x, scale in zip(both, shared.matrices, shared.scales, strict=True):
        cohort.X = standardise(x) if why else x
        set_info(cohort, replace(info(cohort), scale="zscore" if why else scale))
    tpm = Unit(TPM, info(pair.train).default_lengths)
    if why or not all("tpm" in cohort.layers and tpm.fits(cohort) for cohort in both):
        for cohort in both:
            cohort.layers.pop("tpm", None)
    elif (no_length := np.any([np.isnan(values(c, "tpm")).all(axis=0) for c in both], 0)).any():
        pair.train, pair.test = (cohort[:, ~no_length].copy() for cohort in both)


def drop_unshared_fields(train: AnnData, test: AnnData) -> None:
    """Take from `train` the fields for which no test patient has a value."""
    for name in (*BURDEN_FIELDS, *CLINICAL_FIELDS):
        if np.isnan(numeric(test, name)).all():
            train.obs = train.obs.drop(columns=name, errors="ignore")


def _align_fields(pair: Harmonised) -> None:
    for name in BURDEN_FIELDS:
        both = (pair.train, pair.test)
        ours, theirs = (Burden.of(numeric(c, name), info(c).field_units.get(name)) for c in both)
        if not (ours.count and theirs.count):
            continue
        # A merge has divided its burdens by their median, whatever their unit was.
        is_relative = RELATIVE in (ours.unit, theirs.unit)
        undeclared = [info(c).name for c in both if name not in info(c).field_units]
        if undeclared and not is_relative:
            per_mb, count = (
                option("mapping", {f"{name}_{u}": "COLUMN"}) for u in ("per_mb", "count")
            )
            pair.no_scale[name] = (
                f"needs the unit of {name} in {some(undeclared)}, to carry a model from one cohort "
                f"to the other (import with {per_mb} or {count})"
            )
        elif not (why := ours.difference(theirs)):
            continue
        elif ours.unit == theirs.unit:
            pair.no_scale[name] = f"cannot carry {name} over: {why}. Check each cohort's unit"
        elif np.isnan(factor := ours.factor(theirs)):
            pair.no_scale[name] = f"needs {MIN_TO_STANDARDISE} values of {name} to scale: {why}"
        else:
            pair.test.obs[name] = numeric(pair.test, name) * factor
            pair.rescaled_fields.append(name)
            pair.notes.append(
                f"The {name} of '{info(pair.test).name}' was scaled to the training median, which "
                f"moves calls and not a marker's AUC: {why}."
            )
    drop_unshared_fields(pair.train, pair.test)
