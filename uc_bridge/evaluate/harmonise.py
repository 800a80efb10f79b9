"""Putting a training and a validation cohort on the same genes and the same scale."""

from dataclasses import dataclass, field, replace

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, info, numeric, set_info, values
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, TPM, Burden, Shared, Unit, standardise


@dataclass
class Harmonised:
    train: AnnData
    test: AnnData
    standardised: bool = False
    """True when each cohort's expression was z-scored by itself."""
    rescaled_fields: list[str] = field(default_factory=list)
    no_expression: str | None = None
    """Why expression cannot be carried from one cohort to the other."""
    notes: list[str] = field(default_factory=list)


def harmonise(train: AnnData, test: AnnData) -> Harmonised:
    """Keep the inputs that both have. Convert units where that is exact; else standardise."""
    shared = Shared.of([train, test])
    pair = Harmonised(train[:, shared.names[0]].copy(), test[:, shared.names[1]].copy())
    pair.test.var_names = pair.train.var_names
    _align_expression(pair, shared)
    pair.notes.insert(
        0,
        f"Models for '{info(test).name}' were refitted on the {pair.train.n_vars:,} of "
        f"{train.n_vars:,} genes that it shares with '{info(train).name}'.",
    )
    _align_fields(pair)
    return pair


def _align_expression(pair: Harmonised, shared: Shared) -> None:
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
        ours, theirs = (
            Burden.of(numeric(cohort, name), info(cohort).field_units.get(name))
            for cohort in (pair.train, pair.test)
        )
        if not (ours.count and theirs.count and (why := ours.difference(theirs))):
            continue
        pair.test.obs[name] = numeric(pair.test, name) * (factor := ours.factor(theirs))
        if np.isnan(factor):
            done = f"is left out of its models, with under {MIN_TO_STANDARDISE} values to scale"
        else:
            done = "was scaled to the training median, which moves calls and not a marker's AUC"
            pair.rescaled_fields.append(name)
        pair.notes.append(f"The {name} of '{info(pair.test).name}' {done}: {why}.")
    drop_unshared_fields(pair.train, pair.test)
