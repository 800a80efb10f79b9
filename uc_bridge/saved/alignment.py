"""Reading new patients' values of a model's inputs, on the scale that it was trained on.

`pp.scales` decides what may be converted or rescaled. This file applies that to one model.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import BURDEN_FIELDS, Floats, info, one_per_patient
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_columns
from uc_bridge.models.base import name_order
from uc_bridge.pp.quantiles import zero_is_undetected
from uc_bridge.pp.scales import (
    MIN_TO_STANDARDISE,
    TPM,
    PlatformCheck,
    Unit,
    burden_problem,
    mapping_advice,
    require_levels,
    require_training_scale,
    standardise,
    unit_for_reference,
    unit_of,
    varies,
)
from uc_bridge.saved.training import Inputs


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
    """The reference whose means and deviations scaled the genes, if any did."""
    platform_check: PlatformCheck | None = None
    set_aside: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For each input that the model could not put on its scale, the samples that had it."""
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
            f"Import it with {mapping_advice(lacking[0], inputs.field_units.get(lacking[0]))}."
        )
    in_unit = unit.fits(cohort)
    x = (unit if in_unit else unit_of(cohort)).read(cohort, inputs.genes)
    return Aligned(inputs, cohort, x, cohort.obs.reindex(columns=list(inputs.fields)), in_unit)


def scale(aligned: Aligned, reference: AnnData | None, *, keep_zeros: bool = False) -> None:
    """Put the patients on the model's scale, or refuse. `aligned` records what was done.

    `keep_zeros` is for a model that reads a zero as undetected, which scaling must not hide.
    """
    inputs, cohort = aligned.inputs, aligned.source
    for name in inputs.fields:
        has_burden = name in BURDEN_FIELDS and aligned.obs[name].notna().any()
        if has_burden and (problem := burden_problem(cohort, name, inputs.field_units.get(name))):
            raise InputError(problem)
    if not match_genes(inputs.genes, cohort.var_names):
        return
    if inputs.scaling == "levels":
        require_levels(cohort, inputs.unit)
    if reference is None:
        aligned.platform_check = require_training_scale(
            cohort, aligned.x, inputs.unit, inputs.platform, by_rank=inputs.scaling == "ranks"
        )
        return
    unit = unit_for_reference(cohort, reference, inputs.genes, inputs.unit)
    aligned.platform_check = PlatformCheck.against(reference, cohort, unit)
    x = _z_scores(cohort, reference, inputs.genes, unit) * inputs.spread + inputs.centre
    if keep_zeros:
        x = np.where((aligned.x == 0) & zero_is_undetected(cohort), 0, x)
    aligned.x, aligned.scaled_by = x, info(reference).name


def _z_scores(cohort: AnnData, reference: AnnData, genes: list[str], unit: Unit) -> Floats:
    """NaN for a gene that is constant in the reference, or that too few of its patients have."""
    x, known = unit.read(cohort, genes), unit.read(reference, genes)
    patients_with = (~np.isnan(known[one_per_patient(reference)])).sum(axis=0)
    usable = varies(known) & (patients_with >= 0.8 * MIN_TO_STANDARDISE)
    return np.where(usable, standardise(x, known[name_order(reference.obs_names)]), np.nan)
