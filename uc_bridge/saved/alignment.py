"""Reading new patients' values of a model's inputs, on the scale that it was trained on."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import BURDEN_FIELDS, Floats, count_patients, info, one_per_patient
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_columns
from uc_bridge.models.base import name_order
from uc_bridge.pp.quantiles import zero_is_undetected
from uc_bridge.pp.scales import (
    BURDEN_UNITS,
    MIN_TO_STANDARDISE,
    TPM,
    Platform,
    Unit,
    common_unit,
    dominate_panel,
    is_standardised,
    landmarks,
    shift_text,
    standardise,
    unit_of,
    varies,
)
from uc_bridge.saved.training import Inputs

_GIVE_ALIKE = "Give a reference that was measured and imported as these patients were."


class NeedsReference(InputError):
    """Genes that only a reference can put on a model's scale."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} To scale the genes, {reference_advice()}")
        self.cause = cause


def reference_advice() -> str:
    return (
        f"give {option('reference')}: {MIN_TO_STANDARDISE} or more unselected patients who were "
        "measured in the same way. It may be the cohort itself."
    )


@dataclass(frozen=True)
class PlatformCheck:
    """New samples' values of the genes that show the training or reference platform."""

    platform: Platform
    x: Floats
    refusal: InputError
    in_order: bool = False
    is_new: NDArray[np.bool_] | bool = True
    """False for the reference's own samples."""

    def strays(self) -> NDArray[np.bool_]:
        """For each sample by itself, whether it is plainly from another platform."""
        return self.platform.strays(self.x) & (not self.in_order)

    def differs(self, samples: NDArray[np.bool_]) -> bool:
        return self.platform.differs(self.x[samples & self.is_new], in_order=self.in_order)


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
        if has_burden and (problem := unit_problem(inputs, cohort, name)):
            raise InputError(problem)
    if not match_genes(inputs.genes, cohort.var_names):
        return
    if inputs.scaling == "levels" and not aligned.in_unit:
        raise InputError(
            f"The model reads {inputs.unit}, and {inputs.unit.mismatch(cohort)}. Its formula needs "
            "expression levels. Import the cohort in the model's unit, or train the method, or its "
            "`-z` variant, on values in this cohort's unit."
        )
    if reference is None:
        _require_training_scale(aligned)
        return
    undetected = (aligned.x == 0) & keep_zeros & zero_is_undetected(cohort)
    x = _z_scores(aligned, reference) * inputs.spread + inputs.centre
    aligned.x, aligned.scaled_by = np.where(undetected, 0, x), info(reference).name


def unit_problem(inputs: Inputs, cohort: AnnData, name: str) -> str | None:
    """Why the model cannot use the cohort's burden, with the remedy; or None if it can."""
    trained, own = inputs.field_units.get(name), info(cohort).field_units.get(name)
    if trained not in BURDEN_UNITS:
        return (
            f"The model does not record the unit of its {name}. Train it again with that unit "
            f"declared, or state it in Python: ucb.load_model(FILE).declare({name}='per-mb')"
            ".save(NEW_FILE), with 'count' for a number of mutations."
        )
    if own not in BURDEN_UNITS:
        advice = burden_advice(cohort, name, trained)
        return f"'{info(cohort).name}' declares no unit for {name}. {advice}"
    if own == trained:
        return None
    remedy = (
        f"Import it with {option('exome_mb')}, the megabases that were sequenced."
        if trained == "per-mb"
        else f"Import the counts with {mapping_advice(name, 'count')}."
    )
    return (
        f"The model reads {name} {BURDEN_UNITS[trained]}, and '{info(cohort).name}' has it "
        f"{BURDEN_UNITS[own]}. {remedy}"
    )


def burden_advice(cohort: AnnData, name: str, wanted: str | None = None) -> str:
    """How to declare the unit of a burden that the cohort has."""
    columns = [column for column, read in info(cohort).field_columns.items() if read == name]
    per_mb, count = (mapping_advice(name, unit, [*columns, name][0]) for unit in BURDEN_UNITS)
    convert = f" and {option('exome_mb')}, the megabases sequenced" if wanted == "per-mb" else ""
    return (
        f"If it is per megabase, import it again with {per_mb}. If it is a count, use "
        f"{count}{convert}."
    )


def mapping_advice(name: str, unit: str | None, column: str = "COLUMN") -> str:
    target = f"{name}_{unit.replace('-', '_')}" if unit and unit in BURDEN_UNITS else name
    return option("mapping", {target: column})


def _require_training_scale(aligned: Aligned) -> None:
    inputs, cohort = aligned.inputs, aligned.source
    unit, platform, by_rank = inputs.unit, inputs.platform, inputs.scaling == "ranks"
    if not (aligned.in_unit or (by_rank and unit.keeps_order(cohort))):
        if unit.scale == "zscore":
            raise NeedsReference("The model was trained on z-scores.")
        raise NeedsReference(f"The model reads {unit}, and {unit.mismatch(cohort)}.")
    is_small = count_patients(cohort) < MIN_TO_STANDARDISE
    if unit.scale == "zscore" and is_small and is_standardised(aligned.x):
        raise InputError(
            f"'{info(cohort).name}' was z-scored among its own {count_patients(cohort)} patients, "
            f"who are too few to set a scale. Import their expression levels, and "
            f"{reference_advice()}"
        )
    if platform is not None:
        x = (unit if aligned.in_unit else unit_of(cohort)).read(cohort, platform.genes)
        where = shift_text(cohort, "its training data")
        refusal = NeedsReference(f"The unit is the model's, but {where}.")
        aligned.platform_check = PlatformCheck(platform, x, refusal, by_rank)


def require_enough(reference: AnnData) -> None:
    if (count := count_patients(reference)) < MIN_TO_STANDARDISE:
        raise InputError(
            f"A reference takes {MIN_TO_STANDARDISE} patients whom the model could score, and "
            f"'{info(reference).name}' has {count}. Give a larger one, measured in the same way."
        )


def check_platform(aligned: Aligned, reference: AnnData, unit: Unit) -> None:
    """Record what shows whether the samples were measured as their reference was."""
    cohort, genes = aligned.source, landmarks(reference.var_names)
    platform = Platform.of(unit.read(reference, genes), genes, unit.scale)
    x = unit.read(cohort, platform.genes)
    # The reference's own samples are on its platform, however they were chosen.
    own_rows = {row.tobytes() for row in unit.read(reference, platform.genes)}
    is_new = np.array([row.tobytes() not in own_rows for row in x])
    where = shift_text(cohort, f"the reference '{info(reference).name}'")
    refusal = InputError(f"The reference cannot scale it: {where}. {_GIVE_ALIKE}")
    aligned.platform_check = PlatformCheck(platform, x, refusal, is_new=is_new)


def _z_scores(aligned: Aligned, reference: AnnData) -> Floats:
    inputs, cohort = aligned.inputs, aligned.source
    require_enough(reference)
    if (unit := common_unit([reference, cohort], prefer=inputs.unit)) is None:
        own = unit_of(cohort)
        raise InputError(
            f"The cohort has {own}, and the reference {own.mismatch(reference)}. {_GIVE_ALIKE}"
        )
    known = unit.read(reference, inputs.genes)
    if not inputs.unit.fits(reference) and dominate_panel(reference, known):
        raise InputError(
            f"'{info(reference).name}' holds counts of only {reference.n_vars} genes, and the "
            "model's make up much of their sum, so a high level cannot be told from a deep sample. "
            "Import more genes, such as housekeeping genes, or, if the counts are normalised "
            f"already, use {option('unit', 'intensity')}."
        )
    check_platform(aligned, reference, unit)
    x = unit.read(cohort, inputs.genes)
    patients_with = (~np.isnan(known[one_per_patient(reference)])).sum(axis=0)
    usable = varies(known) & (patients_with >= 0.8 * MIN_TO_STANDARDISE)
    return np.where(usable, standardise(x, known[name_order(reference.obs_names)]), np.nan)
