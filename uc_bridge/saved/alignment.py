"""Bringing new patients to a model's genes and units, or saying why that cannot be done."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info, numeric, patients
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import name_order
from uc_bridge.models.logitda.standardise import MIN_REFERENCE, has_scale
from uc_bridge.pp.merge_record import RELATIVE
from uc_bridge.pp.normalise import per_million
from uc_bridge.pp.undetected import zero_is_undetected
from uc_bridge.saved.inputs import (
    PANEL,
    TPM,
    Inputs,
    burden_medians,
    columns,
    moments,
    read_genes,
)

# Within each set, a sample's genes stand in one order. Between them, gene length changes it.
_SAME_ORDER = ({"log2-cpm", PANEL}, {TPM, "log2-fpkm"})
# Counts per exome are some 30 times those per megabase. Cohorts differ by far less.
_OTHER_UNIT_FOLD = 5
_GIVE_REFERENCE = f"give --reference: {MIN_REFERENCE} or more patients measured in the same way"


@dataclass(frozen=True)
class Aligned:
    cohort: AnnData
    scaled_by: str | None
    """The cohort whose means and deviations scaled the genes, if any did."""
    notes: list[str]
    only_ranks: bool = False
    """True when the values are in another unit, of which the model reads only the order."""


def align(
    inputs: Inputs, cohort: AnnData, reference: AnnData | None, *, keep_zeros: bool = False
) -> Aligned:
    """The cohort with the model's genes and fields only, in the model's units.

    `keep_zeros` is for a model that reads a zero as undetected, which scaling must not hide.
    """
    notes: list[str] = []
    x, scaled_by, tpm = _exactly(inputs, cohort), None, None
    only_ranks = x is None and inputs.scaling == "ranks" and reference is None
    only_ranks &= {inputs.scale, info(cohort).scale} in _SAME_ORDER or (
        inputs.scale == info(cohort).scale
    )
    if only_ranks:
        x = columns(cohort, inputs.genes)
    elif x is None:
        scaled_by = _scaling_cohort(inputs, cohort, reference)
    elif inputs.genes and inputs.scaling != "levels":
        scaled_by = reference
    elif inputs.genes and reference is not None:
        notes.append("This formula reads expression levels, so the reference scaled no gene.")
    if scaled_by is not None:
        x = _standardised(inputs, cohort, scaled_by) * inputs.spread + inputs.centre
        if keep_zeros and zero_is_undetected(cohort):
            x[columns(cohort, inputs.genes) == 0] = 0
        if reference is None:
            notes.append(own_scaling_note(cohort))
    elif inputs.scale == TPM and "tpm" in cohort.layers:
        tpm = columns(cohort, inputs.genes, "tpm")
    assert x is not None
    aligned = inputs.cohort(
        x,
        _fields(inputs, cohort, reference, notes),
        tpm=tpm,
        obsm={key: cohort.obsm[key] for key in inputs.blocks if key in cohort.obsm},
        name=info(cohort).name,
    )
    return Aligned(aligned, None if scaled_by is None else info(scaled_by).name, notes, only_ranks)


def own_scaling_note(cohort: AnnData) -> str:
    return (
        f"Genes were standardised within '{info(cohort).name}', so each score depends on its other "
        "patients. With this cohort as --reference, one patient alone gets the same score."
    )


def require_enough(reference: AnnData) -> None:
    if (count := len(set(patients(reference)))) < MIN_REFERENCE:
        raise InputError(
            f"Scaling within a cohort takes {MIN_REFERENCE} patients, and "
            f"'{info(reference).name}' has {count}, which is too few. To score a small group, "
            f"{_GIVE_REFERENCE}."
        )


def shared_scale(cohort: AnnData, reference: AnnData) -> str:
    """A scale on which the two can be compared."""
    ours, theirs = info(cohort).scale, info(reference).scale
    if has_scale(cohort, TPM) and has_scale(reference, TPM):
        if info(cohort).default_lengths == info(reference).default_lengths:
            return TPM
        if ours != theirs or ours == TPM:
            raise InputError(
                f"The TPM of '{info(cohort).name}' and of the reference '{info(reference).name}' "
                "are not comparable, since only one took default gene lengths. Import both with "
                "their own lengths (--genes), or give a reference imported as these patients were."
            )
    other_panel = ours == PANEL and set(cohort.var_names) != set(reference.var_names)
    if ours != theirs or other_panel:
        found = "counts of another panel" if ours == theirs else f"{theirs} values"
        raise InputError(
            f"The reference '{info(reference).name}' has {found}, and '{info(cohort).name}' has "
            f"{ours}. Give a reference that was measured and imported as these patients were."
        )
    return ours


def _exactly(inputs: Inputs, cohort: AnnData) -> Floats | None:
    """The genes in the model's unit, where that takes nothing from other patients."""
    if not inputs.genes:
        return np.empty((cohort.n_obs, 0))
    if inputs.scale != PANEL:
        convertible = has_scale(cohort, inputs.scale)
        return read_genes(cohort, inputs.genes, inputs.scale) if convertible else None
    if len(match_genes(inputs.panel, cohort.var_names)) < len(inputs.panel):
        return None
    if info(cohort).scale == PANEL and cohort.n_vars == len(inputs.panel):
        return columns(cohort, inputs.genes)
    if "counts" not in cohort.layers:
        return None
    x = np.log2(per_million(columns(cohort, inputs.panel, "counts")) + 1)
    return columns(AnnData(x, var=pd.DataFrame(index=inputs.panel)), inputs.genes)


def _scaling_cohort(inputs: Inputs, cohort: AnnData, reference: AnnData | None) -> AnnData:
    record = info(cohort)
    found = "counts of another panel" if record.scale == inputs.scale else f"{record.scale} values"
    mismatch = (
        f"The model reads {inputs.scale} values, and '{record.name}' has {found}, "
        "with no exact conversion between these units."
    )
    if inputs.scaling == "levels":
        raise InputError(
            f"{mismatch} Its formula needs expression levels. Import the cohort in the model's "
            "unit, or train the method, or its `-z` variant, on values in this cohort's unit."
        )
    if reference is None and inputs.scaling != "within-cohort":
        raise InputError(
            f"{mismatch} Import it in the model's unit or, to match each gene's mean and spread "
            f"to training, {_GIVE_REFERENCE} (the cohort itself will do)."
        )
    return cohort if reference is None else reference


def _standardised(inputs: Inputs, cohort: AnnData, reference: AnnData) -> Floats:
    require_enough(reference)
    x, known = _exactly(inputs, cohort), _exactly(inputs, reference)
    if x is None or known is None:
        own = info(cohort).scale
        alike = own == info(reference).scale and own not in (PANEL, TPM)
        scale = own if alike else shared_scale(cohort, reference)
        x, known = (read_genes(each, inputs.genes, scale) for each in (cohort, reference))
    centre, spread = moments(known[name_order(reference.obs_names)])
    usable = (spread > 0) & ((~np.isnan(known)).sum(axis=0) >= 0.8 * MIN_REFERENCE)
    return (x - centre) / np.where(usable, spread, np.nan)


def _fields(
    inputs: Inputs, cohort: AnnData, reference: AnnData | None, notes: list[str]
) -> pd.DataFrame:
    obs, record = cohort.obs.reindex(columns=list(inputs.fields)), info(cohort)
    if absent := [name for name in obs if obs[name].isna().all()]:
        notes.append(f"'{record.name}' has no {some(absent, 10)}, which the model reads.")
    if lacking := [name for name in inputs.required if name in absent]:
        raise InputError(
            f"The model needs {some(lacking)}, which '{record.name}' lacks. "
            f"Import it with --map {lacking[0]}=COLUMN."
        )
    for name, median in inputs.burden_medians.items():
        ours, theirs = inputs.field_units.get(name), record.field_units.get(name)
        if name in absent or (ours == theirs and ours not in (None, RELATIVE)):
            continue
        if reference is None and ours == theirs:
            _check_size(cohort, name, median)
            notes.append(f"No unit is recorded for {name}. Check that it is as in training.")
            continue
        if reference is None:
            raise InputError(
                f"The model reads {name} in the unit '{ours or 'unrecorded'}', and "
                f"'{record.name}' has it in '{theirs or 'unrecorded'}'. Import it in the model's "
                f"unit, which a column named {name}_per_mb or {name}_count records, or, to match "
                f"its median to training, {_GIVE_REFERENCE}."
            )
        same_unit = info(reference).field_units.get(name) == theirs
        if not same_unit or (numeric(reference, name) > 0).sum() < MIN_REFERENCE:
            raise InputError(
                f"The reference '{info(reference).name}' cannot scale {name}. Give one with "
                f"{MIN_REFERENCE} values above zero, in the unit of '{record.name}'."
            )
        obs[name] = numeric(cohort, name) * (median / burden_medians(reference, [name])[name])
        notes.append(f"{name} was scaled so that the reference's median is the training median.")
    return obs


def _check_size(cohort: AnnData, name: str, median: float) -> None:
    """With no unit recorded, only the values can show that it is another."""
    own = burden_medians(cohort, [name])[name]
    enough = (numeric(cohort, name) > 0).sum() >= MIN_REFERENCE
    if enough and max(own / median, median / own) > _OTHER_UNIT_FOLD:
        raise InputError(
            f"The median {name} is {own:.3g} in '{info(cohort).name}' and was {median:.3g} in "
            f"training, as if in another unit. Convert it or {_GIVE_REFERENCE}."
        )
