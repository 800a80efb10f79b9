"""Bringing new patients to a model's inputs: `align` by name, and then `scale`."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info, numeric, patients
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import gene_columns
from uc_bridge.models.base import name_order
from uc_bridge.pp.scales import (
    MIN_TO_STANDARDISE,
    TPM,
    Burden,
    Platform,
    common_unit,
    sets_own_depth,
    shift_text,
    standardise,
    unit_of,
    varies,
)
from uc_bridge.pp.undetected import zero_is_undetected
from uc_bridge.saved.inputs import Inputs

_GIVE_REFERENCE = (
    f"give --reference: {MIN_TO_STANDARDISE} or more patients measured in the same way "
    "(the cohort itself will do)"
)
_GIVE_ALIKE = "Give a reference that was measured and imported as these patients were."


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
    """The cohort whose means and deviations scaled the genes, if any did."""
    shifted: bool = False
    """True when the values are from another platform, so that the threshold does not apply."""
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
            f"Import it with --map {lacking[0]}=COLUMN."
        )
    in_unit = unit.fits(cohort)
    x = (unit if in_unit else unit_of(cohort)).read(cohort, inputs.genes)
    aligned = Aligned(inputs, cohort, x, cohort.obs.reindex(columns=list(inputs.fields)), in_unit)
    if absent := [each for each in aligned.obs if aligned.obs[each].isna().all()]:
        aligned.notes.append(f"'{name}' has no {some(absent, 10)}, which the model reads.")
    if not in_unit and sets_own_depth(cohort, x):
        raise InputError(
            f"'{name}' holds counts of only {cohort.n_vars} genes, and the model's make up much of "
            "their sum, so a high level cannot be told from a deep sample. Import more genes, such "
            "as housekeeping genes, or, if the counts are normalised already, use --unit intensity."
        )
    return aligned


def scale(aligned: Aligned, reference: AnnData | None, *, keep_zeros: bool = False) -> None:
    """Put the patients on the model's scale, or refuse. `aligned` records what was done.

    `keep_zeros` is for a model that reads a zero as undetected, which scaling must not hide.
    """
    cohort = aligned.source
    has_genes = not np.isnan(aligned.x).all()
    if has_genes and (by := _scaling_cohort(aligned, reference)) is not None:
        undetected = (aligned.x == 0) & keep_zeros & zero_is_undetected(cohort)
        x = _z_scores(aligned.inputs, cohort, by) * aligned.inputs.spread + aligned.inputs.centre
        aligned.x, aligned.scaled_by = np.where(undetected, 0, x), info(by).name
        if by is cohort:
            aligned.notes.append(
                f"Genes were standardised within '{info(by).name}', so each score depends on its "
                "other patients. With this cohort as --reference, one patient gets the same score."
            )
    for name in aligned.inputs.burden_medians:
        if aligned.obs[name].notna().any():
            _scale_burden(aligned, name, reference)


def _scaling_cohort(aligned: Aligned, reference: AnnData | None) -> AnnData | None:
    """Who must standardise the genes, or None if they are taken as they are."""
    inputs, cohort = aligned.inputs, aligned.source
    scaling, unit, platform = inputs.scaling, inputs.unit, inputs.platform
    if reference is not None and scaling != "levels":
        return reference
    if reference is not None:
        aligned.notes.append("This formula reads expression levels: the reference scaled no gene.")
    readable = aligned.in_unit or (scaling == "ranks" and unit.keeps_order(cohort))
    if not readable:
        why = f"The model reads {unit}, and {unit.mismatch(cohort)}."
    elif platform is not None and platform.differs(
        (unit if aligned.in_unit else unit_of(cohort)).read(cohort, platform.genes),
        in_order=scaling == "ranks",
    ):
        why = f"The unit is the model's, but {shift_text(cohort, 'its training data')}."
    else:
        return None
    if scaling == "within-cohort":
        # Z-scores are no unit that a cohort could be expected to come in.
        aligned.notes += [why] if readable or unit.scale != "zscore" else []
        return cohort
    if readable and scaling in ("levels", "ranks"):
        # Such a score still means what it says.
        remedy = _GIVE_REFERENCE if scaling == "ranks" else "train on this platform"
        aligned.notes.append(f"{why} The threshold does not carry over; for calls, {remedy}.")
        aligned.shifted = True
        return None
    if scaling == "levels":
        raise InputError(
            f"{why} Its formula needs expression levels. Import the cohort in the model's "
            "unit, or train the method, or its `-z` variant, on values in this cohort's unit."
        )
    raise InputError(f"{why} To match each gene's mean and spread to training, {_GIVE_REFERENCE}.")


def require_enough(reference: AnnData) -> None:
    if (count := len(set(patients(reference)))) < MIN_TO_STANDARDISE:
        raise InputError(
            f"Scaling within a cohort takes {MIN_TO_STANDARDISE} patients, and "
            f"'{info(reference).name}' has {count}, which is too few. To score a small group, "
            f"give --reference: {MIN_TO_STANDARDISE} or more patients measured in the same way."
        )


def _z_scores(inputs: Inputs, cohort: AnnData, reference: AnnData) -> Floats:
    require_enough(reference)
    if (unit := common_unit([reference, cohort], prefer=inputs.unit)) is None:
        own = unit_of(cohort)
        raise InputError(
            f"The cohort has {own}, and the reference {own.mismatch(reference)}. {_GIVE_ALIKE}"
        )
    genes = inputs.platform.genes if inputs.platform else inputs.genes
    platform = Platform.of(unit.read(reference, genes), genes, unit.scale)
    if platform.differs(unit.read(cohort, platform.genes)):
        where = shift_text(cohort, f"the reference '{info(reference).name}'")
        raise InputError(f"The reference cannot scale it: {where}. {_GIVE_ALIKE}")
    known = unit.read(reference, inputs.genes)[name_order(reference.obs_names)]
    usable = varies(known) & ((~np.isnan(known)).sum(axis=0) >= 0.8 * MIN_TO_STANDARDISE)
    return np.where(usable, standardise(unit.read(cohort, inputs.genes), known), np.nan)


def _scale_burden(aligned: Aligned, name: str, reference: AnnData | None) -> None:
    inputs, cohort = aligned.inputs, aligned.source
    trained = Burden(inputs.field_units.get(name), inputs.burden_medians[name])
    own, guide = (
        Burden.of(numeric(each, name), info(each).field_units.get(name))
        for each in (cohort, cohort if reference is None else reference)
    )
    alike = guide.unit == own.unit
    if inputs.presumes_units and own.unit is None and trained.could_be(guide if alike else own):
        aligned.notes.append(f"{name} records no unit, and was taken as {trained.unit}.")
        own = replace(own, unit=trained.unit)
        guide = replace(guide, unit=guide.unit or trained.unit)
        alike = guide.unit == own.unit
    why = trained.difference(guide if alike else own)
    if not why and trained.recorded:
        return
    if not why and reference is None:
        aligned.notes.append(f"No unit is recorded for {name}. Check that it is as in training.")
    elif reference is None:
        first = (
            "Check the unit, and convert the values if you can."
            if own.recorded and trained.recorded
            else f"If both are in one unit, say so on import with --map {name}_per_mb=COLUMN or "
            f"--map {name}_count=COLUMN."
        )
        raise InputError(
            f"The model and '{info(cohort).name}' count {name} differently: {why}. {first} "
            f"Otherwise, to match its median to training, {_GIVE_REFERENCE}."
        )
    elif not alike or np.isnan(factor := trained.factor(guide)):
        raise InputError(
            f"The reference '{info(reference).name}' cannot scale {name}. Give one with "
            f"{MIN_TO_STANDARDISE} values above zero, in the unit of '{info(cohort).name}'."
        )
    else:
        aligned.obs[name] = numeric(cohort, name) * factor
        aligned.notes.append(f"{name} was scaled so that the reference's median is training's.")
