"""Whether two sets of values are on one scale, and what each task does when they are not.

Expression is on one scale if both sets can be read in one `Unit` and, so read, seem to come from
one `Platform`. `Burden.match` is the rule for a mutation or neoantigen burden, such as TMB.
Every task first converts units where that is exact. Where a difference remains:

==========  ==========================================  ========================================
Task        Expression                                  TMB
==========  ==========================================  ========================================
Validation  Each cohort is z-scored by itself.          Another unit is scaled to the training
                                                        median. If a unit is undeclared or
                                                        contradicted, no model carries it over.
Merging     It is always corrected for the cohort.      It is scaled to the first cohort's
                                                        median.
Training    A unit that new patients could not be put   An undeclared unit is refused.
            in is refused.
Scoring     It is refused, unless the user names a      It is never rescaled: an undeclared or
            reference in which to z-score it.           other unit is refused.
==========  ==========================================  ========================================

Validation and merging describe whole cohorts, so they may rescale by a cohort's own statistics,
and their results are marked transductive. Scoring may not, because a patient's score must never
depend on who else is in the batch. Nor does a reference rescale TMB, whose level is itself the
biomarker. `ucb-response` needs no single input, so it leaves out one that would be refused.

The four tasks come first below, and then the tests that they share. Matrices are samples by genes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    RELATIVE,
    Floats,
    count_patients,
    info,
    numeric,
    set_info,
    values,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes, shared_genes
from uc_bridge.genes.signatures import gene_columns, gene_matrix, lacking_levels
from uc_bridge.pp.units import MILLION, per_million

TPM, PANEL = "log2-tpm", "log2-panel-cpm"
SEQUENCING_SCALES = ("log2-cpm", TPM, "log2-fpkm")
"""The scales on which 0 means that a gene was not detected, in any cohort."""
MIN_TO_STANDARDISE = 10
MANY_GENES = 100
"""With at least this many genes, a shift in most of them shows a platform and not biology."""
BURDEN_UNITS = {"per-mb": "per megabase", "count": "as a count"}
"""The units that can be declared for a mutation or neoantigen burden, and their wording."""
CORRECTIONS = {
    "scale": "z-scoring each cohort by itself",
    "quantile": "quantile normalisation",
    "combat": "ComBat",
}
"""The ways in which a merge can correct expression for the cohort, and their wording."""

# Scales in one set rank a sample's genes alike. The sets differ by correcting for gene length.
_SAME_ORDER = ({"log2-cpm", PANEL}, {TPM, "log2-fpkm"})
_ONE_UNIT = "Import both in one unit, or use `compare`, which rescales a validation cohort."
_GIVE_ALIKE = "Give a reference that was measured and imported as these patients were."
_LANDMARKS = 1000
_MIN_TO_JUDGE = 3
# In standard deviations. benchmarks/platform_shift.py measures what these two pass and catch.
_SHIFT, _STANDARD_ERRORS = 0.6, 2.0
_USUAL_Z = 0.674  # the median size of a normal z-score
_MIN_GENES_FOR_GAIN = 20
_STRAY = 1.5  # standard deviations from a gene's mean
# On TCGA-BLCA, the ready model's scores from counts of 35 genes correlate at 0.96 with those from
# all counts, and from nine immune genes at 0.66.
_FEW_GENES = 30
# Counts per exome are some 30 times those per megabase. Cohorts differ by far less.
_BURDEN_RATIO = 5
# Burdens that a merge has scaled have no unit to vouch for them, so their medians must be closer.
_RELATIVE_BURDEN_RATIO = 2
# Dropping genes with next to no reads leaves a panel's total nearly as it was.
_NEGLIGIBLE_LOSS = 0.01


# Validation


@dataclass
class Harmonised:
    """A training and a validation cohort on the same genes, and what it took to get them there."""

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
    """Keep the inputs that both have. Convert units where that is exact, and else standardise."""
    shared = SharedGenes.of([train, test])
    pair = Harmonised(train[:, shared.names[0]].copy(), test[:, shared.names[1]].copy())
    pair.test.var_names = pair.train.var_names
    _harmonise_expression(pair, shared)
    if pair.train.n_vars < train.n_vars:
        pair.notes.insert(
            0,
            f"'{info(test).name}' has {pair.train.n_vars:,} of {train.n_vars:,} genes of "
            f"'{info(train).name}'. Any model that learns from genes is refitted on those.",
        )
    for name in BURDEN_FIELDS:
        _harmonise_burden(pair, name)
    drop_unshared_fields(pair.train, pair.test)
    return pair


def drop_unshared_fields(train: AnnData, test: AnnData) -> None:
    """Take from `train` the fields for which no test patient has a value."""
    for name in (*BURDEN_FIELDS, *CLINICAL_FIELDS):
        if np.isnan(numeric(test, name)).all():
            train.obs = train.obs.drop(columns=name, errors="ignore")


def _harmonise_expression(pair: Harmonised, shared: SharedGenes) -> None:
    both, name, why = (pair.train, pair.test), info(pair.test).name, shared.difference()
    if why and pair.test.n_obs < MIN_TO_STANDARDISE:
        pair.no_expression = (
            f"needs {MIN_TO_STANDARDISE} samples to standardise, and has {pair.test.n_obs}: {why}"
        )
        return
    pair.standardised = why is not None
    if why:
        pair.notes.append(
            f"For '{name}', each cohort was z-scored by itself: {why}. A score that is learned "
            "from expression then depends on who else is in the validation cohort."
        )
    elif {info(cohort).scale for cohort in both} != set(shared.scales):
        pair.notes.append(f"For '{name}', both cohorts were expressed as {shared.unit}.")
    for cohort, x, scale in zip(both, shared.matrices, shared.scales, strict=True):
        cohort.X = standardise(x) if why else x
        set_info(cohort, replace(info(cohort), scale="zscore" if why else scale))
    _harmonise_tpm_layers(pair)


def _harmonise_tpm_layers(pair: Harmonised) -> None:
    """Keep the layers only if they are comparable, and then only genes that have TPM in both."""
    both = (pair.train, pair.test)
    tpm = Unit(TPM, info(pair.train).default_lengths)
    comparable = all("tpm" in cohort.layers and tpm.fits(cohort) for cohort in both)
    if pair.standardised or not comparable:
        for cohort in both:
            cohort.layers.pop("tpm", None)
        return
    no_length = np.any([np.isnan(values(cohort, "tpm")).all(axis=0) for cohort in both], axis=0)
    if no_length.any():
        pair.train, pair.test = (cohort[:, ~no_length].copy() for cohort in both)


def _harmonise_burden(pair: Harmonised, name: str) -> None:
    both = (pair.train, pair.test)
    ours, theirs = Burden.of(pair.train, name), Burden.of(pair.test, name)
    match = ours.match(theirs)
    if match is Match.SAME or not ours.count or not theirs.count:
        return
    why, factor = ours.difference(theirs), ours.factor(theirs)
    if match is Match.UNDECLARED:
        undeclared = [info(each).name for each in both if name not in info(each).field_units]
        pair.no_scale[name] = (
            f"needs the unit of {name} in {some(undeclared)}, to carry a model from one cohort "
            f"to the other (import with {mapping_advice(name, 'per-mb')} or "
            f"{mapping_advice(name, 'count')})"
        )
    elif match is Match.CONTRADICTED:
        pair.no_scale[name] = f"cannot carry {name} over: {why}. Check each cohort's unit"
    elif np.isnan(factor):
        pair.no_scale[name] = f"needs {MIN_TO_STANDARDISE} values of {name} to scale: {why}"
    else:
        pair.test.obs[name] = numeric(pair.test, name) * factor
        pair.rescaled_fields.append(name)
        pair.notes.append(
            f"The {name} of '{info(pair.test).name}' was scaled to the training median, which "
            f"moves calls and not a marker's AUC: {why}."
        )


# Merging


def check_correction(cohorts: Mapping[str, AnnData], scales: list[str], method: str) -> None:
    """Refuse a batch correction that cannot put these cohorts on one scale."""
    z_scored = [name for name, scale in zip(cohorts, scales, strict=True) if scale == "zscore"]
    if z_scored and method != "scale":
        raise InputError(
            f"Merging by {CORRECTIONS[method]} needs expression levels, and {some(z_scored)} "
            f"holds z-scores. Use {option('method', 'scale')}."
        )
    small = [name for name, c in cohorts.items() if c.n_obs < MIN_TO_STANDARDISE]
    if small and method != "quantile":
        raise InputError(
            f"{some(small)} has under {MIN_TO_STANDARDISE} samples, too few to tell a "
            f"batch from its patients. Use {option('method', 'quantile')}, or leave it out."
        )


def correction_notes(shared: SharedGenes, method: str) -> list[str]:
    """How the cohorts differ, and what the correction leaves of that."""
    why = shared.difference()
    if why is None:
        return []
    notes = [f"The cohorts are not on one scale: {why}."]
    if method == "quantile":
        remedy = " or ".join(option("method", other) for other in ("scale", "combat"))
        notes.append(f"A shift in single genes remains, which {remedy} removes.")
    return notes


def merge_burden(
    cohorts: Mapping[str, AnnData], name: str, log: list[str]
) -> tuple[str | None, dict[str, float]]:
    """The merged burden's unit, and the factor for each cohort that has to be rescaled.

    Cohorts that are on one scale share a factor. It is NaN where they have too few values.
    """
    groups = _cohorts_by_burden_scale(cohorts, name)
    if not groups:
        return None, {}
    pooled = [Burden.pooled([cohorts[label] for label in group], name) for group in groups]
    first, factors = pooled[0], {}
    for group, burden in zip(groups[1:], pooled[1:], strict=True):
        factor = first.factor(burden)
        factors.update(dict.fromkeys(group, factor))
        done = "was scaled to the first cohort's median"
        if np.isnan(factor):
            done = f"is left out, with under {MIN_TO_STANDARDISE} values to scale"
        remedy = f"To keep them, import each cohort with {mapping_advice(name, 'per-mb')}"
        if burden.unit is not None and burden.unit == first.unit:
            remedy = "Check each cohort's unit"
        log.append(
            f"The {name} of {some(group)} {done}: {first.difference(burden)}. "
            f"'{name}_as_given' has the original values. {remedy}."
        )
    return (RELATIVE if factors else first.unit), factors


def _cohorts_by_burden_scale(cohorts: Mapping[str, AnnData], name: str) -> list[list[str]]:
    """The labels of the cohorts that have this burden, grouped where they are on one scale."""
    burdens = {label: Burden.of(cohort, name) for label, cohort in cohorts.items()}
    groups: list[list[str]] = []
    for label, burden in burdens.items():
        if not burden.count:
            continue
        alike = [group for group in groups if burdens[group[0]].match(burden) is Match.SAME]
        if alike:
            alike[0].append(label)
        else:
            groups.append([label])
    return groups


# Training


def convert_for_target(part: AnnData, cohort: AnnData, target: AnnData) -> None:
    """Make `part`, a copy of some of the cohort's genes, use TPM only if the target can too."""
    unit = common_unit([cohort, target])
    if unit and unit.scale == TPM:
        part.X = unit.read(part, part.var_names.tolist())
        set_info(part, replace(info(part), scale=TPM))
    elif info(part).scale != TPM and not Unit(TPM, info(part).default_lengths).fits(target):
        part.layers.pop("tpm", None)


def require_burden_unit(cohort: AnnData, name: str, method: str) -> None:
    """Refuse to train on a burden that scoring would never accept."""
    if not Burden(info(cohort).field_units.get(name)).is_declared:
        raise InputError(
            f"{method} reads {name}, and '{info(cohort).name}' declares no unit for it, so "
            f"new patients could not be put on its scale. {_burden_advice(cohort, name)}"
        )


def require_whole_panel(cohort: AnnData) -> None:
    """Refuse CPM that was computed before genes were dropped: its denominator is lost."""
    if lost_panel_genes(cohort, _NEGLIGIBLE_LOSS).any():
        raise InputError(
            f"'{info(cohort).name}' is per million reads of a panel that has since lost genes, so "
            "new patients could not be put on its scale. Import only the genes that you want, or "
            f"give the whole panel, with {option('target')} to keep to fewer genes."
        )


# Scoring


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


def require_levels(cohort: AnnData, unit: Unit) -> None:
    """A formula in expression levels needs its own unit. No reference can stand in for that."""
    if not unit.fits(cohort):
        raise InputError(
            f"The model reads {unit}, and {unit.mismatch(cohort)}. Its formula needs "
            "expression levels. Import the cohort in the model's unit, or train the method, or its "
            "`-z` variant, on values in this cohort's unit."
        )


def require_training_scale(
    cohort: AnnData, x: Floats, unit: Unit, platform: Platform | None, *, by_rank: bool
) -> PlatformCheck | None:
    """Without a reference, the model's genes `x` must be on the training scale already.

    A model that reads only ranks also takes any unit that ranks a sample's genes alike.
    """
    in_unit = unit.fits(cohort)
    if not (in_unit or (by_rank and unit.keeps_order(cohort))):
        if unit.scale == "zscore":
            raise NeedsReference("The model was trained on z-scores.")
        raise NeedsReference(f"The model reads {unit}, and {unit.mismatch(cohort)}.")
    is_small = count_patients(cohort) < MIN_TO_STANDARDISE
    if unit.scale == "zscore" and is_small and _is_standardised(x):
        raise InputError(
            f"'{info(cohort).name}' was z-scored among its own {count_patients(cohort)} patients, "
            f"who are too few to set a scale. Import their expression levels, and "
            f"{reference_advice()}"
        )
    if platform is None:
        return None
    found = (unit if in_unit else unit_of(cohort)).read(cohort, platform.genes)
    where = shift_text(cohort, "its training data")
    refusal = NeedsReference(f"The unit is the model's, but {where}.")
    return PlatformCheck(platform, found, refusal, by_rank)


def require_reference_size(reference: AnnData) -> None:
    if (count := count_patients(reference)) < MIN_TO_STANDARDISE:
        raise InputError(
            f"A reference takes {MIN_TO_STANDARDISE} patients whom the model could score, and "
            f"'{info(reference).name}' has {count}. Give a larger one, measured in the same way."
        )


def require_reference_in(unit: Unit, reference: AnnData) -> None:
    """A reference that only sets a formula's cut-off must be in the cohort's own unit."""
    require_reference_size(reference)
    if not unit.is_of(reference):
        raise InputError(
            f"The cohort has {unit}, and the reference {unit_of(reference)}. {_GIVE_ALIKE}"
        )


def unit_for_reference(
    cohort: AnnData, reference: AnnData, genes: Sequence[str], trained: Unit
) -> Unit:
    """The unit in which the reference can z-score the cohort's genes: the model's, if possible."""
    require_reference_size(reference)
    unit = common_unit([reference, cohort], prefer=trained)
    if unit is None:
        own = unit_of(cohort)
        raise InputError(
            f"The cohort has {own}, and the reference {own.mismatch(reference)}. {_GIVE_ALIKE}"
        )
    if not trained.fits(reference) and _dominate_panel(reference, unit.read(reference, genes)):
        raise InputError(
            f"'{info(reference).name}' holds counts of only {reference.n_vars} genes, and the "
            "model's make up much of their sum, so a high level cannot be told from a deep sample. "
            "Import more genes, such as housekeeping genes, or, if the counts are normalised "
            f"already, use {option('unit', 'intensity')}."
        )
    return unit


@dataclass(frozen=True)
class PlatformCheck:
    """New samples' values of the genes that show the training or reference platform."""

    platform: Platform
    x: Floats
    refusal: InputError
    by_rank: bool = False
    is_new: NDArray[np.bool_] | bool = True
    """False for the reference's own samples, which are on its platform by definition."""

    @classmethod
    def against(cls, reference: AnnData, cohort: AnnData, unit: Unit) -> Self:
        """The check of whether the cohort was measured as its reference was."""
        genes = landmarks(reference.var_names)
        platform = Platform.of(unit.read(reference, genes), genes, unit.scale)
        x = unit.read(cohort, platform.genes)
        own_rows = {row.tobytes() for row in unit.read(reference, platform.genes)}
        is_new = np.array([row.tobytes() not in own_rows for row in x])
        where = shift_text(cohort, f"the reference '{info(reference).name}'")
        refusal = InputError(f"The reference cannot scale it: {where}. {_GIVE_ALIKE}")
        return cls(platform, x, refusal, is_new=is_new)

    def strays(self) -> NDArray[np.bool_]:
        """For each sample by itself, whether it is plainly from another platform."""
        if self.by_rank:
            return np.zeros(len(self.x), dtype=bool)
        return self.platform.strays(self.x)

    def enforce(self, eligible: NDArray[np.bool_], scored: NDArray[np.bool_]) -> list[str]:
        """Stop if the samples that would be scored are, together, from another platform.

        A shift can be too small to show in one sample and still make every score wrong. If no
        sample has a score, all eligible ones are judged. Returns a note if only unscored ones
        differ.
        """
        if self._differs(scored if scored.any() else eligible):
            raise self.refusal
        has_strays = (self.strays() & self.is_new & eligible).any()
        if not has_strays and not self._differs(eligible):
            return []
        return [
            "Some samples get no score because they look as if from another platform. If they are, "
            f"run `predict` on that platform's samples alone, and {reference_advice()}"
        ]

    def _differs(self, samples: NDArray[np.bool_]) -> bool:
        return self.platform.differs(self.x[samples & self.is_new], in_order=self.by_rank)


def burden_problem(cohort: AnnData, name: str, trained_unit: str | None) -> str | None:
    """Why a model cannot score the cohort's burden, with the remedy; or None if it can.

    Only the units are compared. The batch's median must not decide whether a patient is scored.
    """
    trained, own = Burden(trained_unit), Burden(info(cohort).field_units.get(name))
    if not trained.is_declared:
        return (
            f"The model does not record the unit of its {name}. Train it again with that unit "
            f"declared, or state it in Python: ucb.load_model(FILE).declare({name}='per-mb')"
            ".save(NEW_FILE), with 'count' for a number of mutations."
        )
    if trained.match(own) is Match.SAME:
        return None
    if not own.is_declared:
        advice = _burden_advice(cohort, name, trained_unit)
        return f"'{info(cohort).name}' declares no unit for {name}. {advice}"
    if trained_unit == "per-mb":
        remedy = f"Import it with {option('exome_mb')}, the megabases that were sequenced."
    else:
        remedy = f"Import the counts with {mapping_advice(name, 'count')}."
    return (
        f"The model reads {name} {BURDEN_UNITS[str(trained.unit)]}, and '{info(cohort).name}' has "
        f"it {BURDEN_UNITS[str(own.unit)]}. {remedy}"
    )


# The scale of a mutation or neoantigen burden


class Match(Enum):
    """How two burdens' scales compare."""

    SAME = auto()
    UNDECLARED = auto()
    OTHER_UNIT = auto()
    CONTRADICTED = auto()
    """They declare one unit, but their medians are too far apart for that."""


@dataclass(frozen=True)
class Burden:
    """A burden's unit, with the median and the number of its values above zero."""

    unit: str | None
    median: float = np.nan
    count: int = 0

    @classmethod
    def of(cls, cohort: AnnData, name: str) -> Self:
        return cls.pooled([cohort], name)

    @classmethod
    def pooled(cls, cohorts: Sequence[AnnData], name: str) -> Self:
        """Of cohorts that are on one scale."""
        x = np.concatenate([numeric(cohort, name) for cohort in cohorts])
        positive = x[x > 0]
        median = float(np.median(positive)) if positive.size else np.nan
        return cls(info(cohorts[0]).field_units.get(name), median, positive.size)

    @property
    def is_declared(self) -> bool:
        return self.unit in BURDEN_UNITS

    def match(self, other: Burden) -> Match:
        """Burdens are on one scale if they have one unit, and their medians do not belie it."""
        units = {self.unit, other.unit}
        # A merge has already scaled a RELATIVE burden by medians, so the other needs no unit.
        if None in units and RELATIVE not in units:
            return Match.UNDECLARED
        if self.unit != other.unit:
            return Match.OTHER_UNIT
        if other.count < MIN_TO_STANDARDISE:
            return Match.SAME
        ratio = _BURDEN_RATIO if self.is_declared else _RELATIVE_BURDEN_RATIO
        sampling_error = 3.5 / np.sqrt(other.count)
        limit = np.hypot(np.log(ratio), sampling_error)
        return Match.CONTRADICTED if abs(np.log(other.median / self.median)) > limit else Match.SAME

    def difference(self, other: Burden) -> str:
        """In words, how a burden that does not match differs."""
        if self.unit is not None and self.unit == other.unit:
            return f"the medians are {self.median:.3g} and {other.median:.3g}, as in another unit"
        return f"the units are '{self.unit or 'unrecorded'}' and '{other.unit or 'unrecorded'}'"

    def factor(self, other: Burden) -> float:
        """What brings the other's median to this one. NaN if it has too few values to tell."""
        return self.median / other.median if other.count >= MIN_TO_STANDARDISE else np.nan


def mapping_advice(name: str, unit: str | None, column: str = "COLUMN") -> str:
    """The option that imports a column as this field, in this unit if it is a burden's."""
    target = f"{name}_{unit.replace('-', '_')}" if unit and unit in BURDEN_UNITS else name
    return option("mapping", {target: column})


def _burden_advice(cohort: AnnData, name: str, wanted: str | None = None) -> str:
    """How to declare the unit of a burden that the cohort has."""
    columns = [column for column, read in info(cohort).field_columns.items() if read == name]
    column = columns[0] if columns else name
    as_count = mapping_advice(name, "count", column)
    if wanted == "per-mb":
        as_count += f" and {option('exome_mb')}, the megabases sequenced"
    return (
        f"If it is per megabase, import it again with {mapping_advice(name, 'per-mb', column)}. "
        f"If it is a count, use {as_count}."
    )


# The scale of expression: units


@dataclass(frozen=True)
class Unit:
    """A scale, with what else must be equal for its values to mean the same."""

    scale: str
    default_lengths: bool = False
    """TPM from default gene lengths is off from other TPM by a factor for each gene."""
    panel: Sequence[str] = ()
    """For counts per million of a panel, its genes."""
    whole_panel: bool = True
    """False when CPM was computed before some of the panel's genes were dropped."""

    def __str__(self) -> str:
        if self.scale == PANEL:
            return f"counts per million of a panel of {len(self.panel):,} genes"
        if self.scale == TPM and self.default_lengths:
            return f"{self.scale} values from default gene lengths"
        return f"{self.scale} values"

    def fits(self, cohort: AnnData) -> bool:
        """Whether the cohort can be read in this unit exactly, each sample by itself."""
        if self.scale != PANEL:
            lengths = self.scale != TPM or info(cohort).default_lengths == self.default_lengths
            return lengths and has_scale(cohort, self.scale)
        has_genes = len(match_genes(self.panel, cohort.var_names)) == len(self.panel)
        return has_genes and ("counts" in cohort.layers or not self._to_recount(cohort).any())

    def is_of(self, cohort: AnnData) -> bool:
        """Whether it fits, and `X` is on its scale already."""
        return info(cohort).scale == self.scale and self.fits(cohort)

    def keeps_order(self, cohort: AnnData) -> bool:
        """Whether the cohort's `X` ranks a sample's genes as this unit would."""
        scales = {self.scale, info(cohort).scale}
        return scales != {TPM} and any(scales <= alike for alike in _SAME_ORDER)

    def read(self, cohort: AnnData, genes: Sequence[str]) -> Floats:
        """The genes of a cohort that `fits`, NaN for those that it lacks."""
        x = read_genes(cohort, genes, self.scale)
        if self.scale == PANEL and (rows := self._to_recount(cohort)).any():
            own = np.log2(per_million(gene_matrix(cohort, self.panel, "counts")) + 1)
            panel = AnnData(own, var=pd.DataFrame(index=list(self.panel)))
            x = np.where(rows[:, None] & ~np.isnan(x), read_genes(panel, genes), x)
        return x

    def _to_recount(self, cohort: AnnData) -> NDArray[np.bool_]:
        if info(cohort).scale != PANEL or cohort.n_vars != len(self.panel):
            return np.ones(cohort.n_obs, dtype=bool)
        return lost_panel_genes(cohort) & self.whole_panel

    def mismatch(self, cohort: AnnData) -> str:
        """What a cohort that does not fit has instead."""
        record, found = info(cohort), str(unit_of(cohort))
        could_be_tpm = self.scale in (TPM, "log2-cpm") and has_scale(cohort, TPM)
        if could_be_tpm and record.default_lengths != self.default_lengths:
            which = f"'{record.name}'" if record.default_lengths else "the other"
            found = f"TPM, where only {which} took default gene lengths"
        elif self.scale == record.scale == PANEL:
            found = (
                "counts of a larger panel" if lost_panel_genes(cohort).any() else "another panel"
            )
        return f"'{record.name}' has {found}, with no exact conversion"


def unit_of(cohort: AnnData) -> Unit:
    """The unit of `X`."""
    record = info(cohort)
    if record.scale != PANEL:
        return Unit(record.scale, record.default_lengths)
    whole = "counts" in cohort.layers or not lost_panel_genes(cohort).any()
    return Unit(PANEL, record.default_lengths, sorted(cohort.var_names), whole)


def common_unit(cohorts: Sequence[AnnData], prefer: Unit | None = None) -> Unit | None:
    """The unit that fits them all: the preferred one, the first cohort's, or TPM."""
    lengths = info(cohorts[0]).default_lengths
    preferred = [replace(prefer, default_lengths=lengths)] if prefer else []
    candidates = (*preferred, unit_of(cohorts[0]), Unit(TPM, lengths))
    return next((unit for unit in candidates if all(map(unit.fits, cohorts))), None)


def has_scale(cohort: AnnData, scale: str) -> bool:
    return info(cohort).scale == scale or (scale == TPM and "tpm" in cohort.layers)


def best_scale(*cohorts: AnnData) -> str:
    """log2(TPM + 1) if every cohort has it; else what the first one's `X` holds."""
    return TPM if all(has_scale(cohort, TPM) for cohort in cohorts) else info(cohorts[0]).scale


def require_scale(
    cohort: AnnData, scale: str, fit: str, remedy: str = _ONE_UNIT, *, in_x: bool = False
) -> None:
    """Refuse a cohort that cannot be read on the scale of a fit, or does not have it `in_x`."""
    record = info(cohort)
    if not (record.scale == scale if in_x else has_scale(cohort, scale)):
        raise InputError(
            f"{fit} was made on {scale} values, and '{record.name}' holds {record.scale}. {remedy}"
        )


def _layer(cohort: AnnData, scale: str | None) -> str | None:
    """Where a scale is read from: by default the TPM, if the cohort has any."""
    wants_layer = scale is None or (scale == TPM and info(cohort).scale != TPM)
    return "tpm" if wants_layer and "tpm" in cohort.layers else None


def log_expression(cohort: AnnData, genes: Sequence[str], scale: str | None = None) -> Floats:
    """The genes on a scale that the cohort has: by default log2(TPM + 1), or else `X`."""
    x = gene_matrix(cohort, genes, layer := _layer(cohort, scale))
    return np.log2(x + 1) if layer else x


def read_genes(cohort: AnnData, genes: Sequence[str], scale: str | None = None) -> Floats:
    """As `log_expression`, with NaN for a gene that the cohort lacks."""
    x = gene_columns(cohort, genes, layer := _layer(cohort, scale))
    return np.log2(x + 1) if layer else x


def lost_panel_genes(cohort: AnnData, loss: float = 1e-5) -> NDArray[np.bool_]:
    """For each sample of a panel, whether dropped genes held more than this share of its CPM."""
    shares = np.nansum(np.exp2(values(cohort)) - 1, axis=1) / MILLION
    return np.asarray((info(cohort).scale == PANEL) & (shares > 0) & (shares < 1 - loss))


def _dominate_panel(cohort: AnnData, x: Floats) -> bool:
    """Whether the genes in `x` hold so many of a small panel's reads that CPM hides their level."""
    if info(cohort).scale != PANEL or cohort.n_vars >= _FEW_GENES:
        return False
    return bool(np.median(np.nansum(np.exp2(x) - 1, axis=1)) > MILLION / 4)


def amount_unit(cohort: AnnData) -> str:
    """What `amounts` gives for this cohort: `tpm`, `cpm`, `panel-cpm`, `fpkm` or `unlogged`."""
    scale = best_scale(cohort)
    if scale != TPM and (reason := lacking_levels(cohort)):
        raise InputError(
            f"Cohort '{info(cohort).name}': a ratio of genes {reason}. Import it as counts or TPM."
        )
    return "unlogged" if scale == "log2" else scale.removeprefix("log2-")


def amounts(cohort: AnnData, genes: Sequence[str], unit: str | None = None) -> Floats:
    """The genes unlogged, in a fit's `unit` or else the cohort's own."""
    unit = unit or amount_unit(cohort)
    require_scale(cohort, "log2" if unit == "unlogged" else f"log2-{unit}", "The fit")
    if unit == "tpm" and "tpm" in cohort.layers:
        return gene_matrix(cohort, genes, "tpm")
    pseudocount = 0 if unit == "unlogged" else 1
    return np.exp2(gene_matrix(cohort, genes)) - pseudocount


# The scale of expression: z-scores and platforms


def varies(x: Floats) -> NDArray[np.bool_]:
    """For each column, whether it takes more than one value."""
    return np.asarray(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))


def known_counts(x: Floats) -> NDArray[np.int_]:
    """How many of each column's values are not missing."""
    gaps = np.isnan(x)
    return np.asarray(len(x) - gaps.sum(axis=0)) if gaps.any() else np.full(x.shape[1:], len(x))


def moments(x: Floats, ddof: int = 1) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, without gaps. A constant's is exactly 0."""
    known = ~np.isnan(x)
    is_whole = bool(known.all())  # A sum without a mask is much the faster.
    count = np.full(x.shape[1:], len(x)) if is_whole else known.sum(axis=0)
    mean = x.sum(axis=0, where=is_whole or known) / np.where(count, count, np.nan)
    deviations = x - mean
    squares = np.square(deviations, out=deviations).sum(axis=0, where=is_whole or known)
    return mean, np.where(varies(x), np.sqrt(squares / np.maximum(count - ddof, 1)), 0.0)


def standardise(x: Floats, reference: Floats | None = None, ddof: int = 1) -> Floats:
    """Z-scores within `reference`, or `x`. A constant there becomes 0, and gaps stay gaps."""
    mean, spread = moments(x if reference is None else reference, ddof)
    return (x - mean) / np.where(spread > 0, spread, np.inf)


def _is_standardised(x: Floats) -> bool:
    """Whether these few samples were z-scored among themselves: nearly every gene's mean is 0."""
    mean = moments(x)[0][varies(x)]
    return bool(mean.size >= _MIN_TO_JUDGE and np.mean(np.abs(mean) < 0.01) > 0.9)


def landmarks(genes: Iterable[str]) -> list[str]:
    """Enough of the genes to show a platform, evenly spaced in name order."""
    names = sorted(genes)
    return names[:: len(names) // _LANDMARKS + 1]


@dataclass(frozen=True, eq=False)
class Platform:
    """The means and deviations of some expressed genes, which differ by platform within a unit."""

    genes: list[str]
    centre: Floats
    spread: Floats
    samples: int

    @classmethod
    def of(cls, x: Floats, genes: Sequence[str], scale: str) -> Self:
        """`x` need hold only the genes that `landmarks` picks."""
        return cls(list(genes), *moments(x), len(x)).expressed(scale)

    @classmethod
    def measured(cls, cohort: AnnData, genes: Iterable[str], scale: str) -> Self:
        """From the landmarks among these genes."""
        return cls.of(read_genes(cohort, names := landmarks(genes), scale), names, scale)

    def expressed(self, scale: str) -> Self:
        """Without the genes that are constant, or next to silent."""
        keep = self.spread > 0
        if scale in (*SEQUENCING_SCALES, PANEL):
            keep &= self.centre > 1
        at = np.flatnonzero(keep)
        genes = [self.genes[each] for each in at]
        return replace(self, genes=genes, centre=self.centre[at], spread=self.spread[at])

    def strays(self, x: Floats) -> NDArray[np.bool_]:
        """For each sample by itself, whether most of these genes plainly lie elsewhere."""
        known = (~np.isnan(x)).sum(axis=1)
        outside = (np.abs(x - self.centre) > _STRAY * self.spread).sum(axis=1)
        return np.asarray((known >= MANY_GENES) & (outside > known / 2))

    def differs(self, x: Floats, *, in_order: bool = False) -> bool:
        """Whether other values of these genes plainly lie elsewhere.

        With `in_order`, a difference that keeps the ranks of a sample's genes is ignored.
        """
        counts = (~np.isnan(x)).sum(axis=0)
        if not (known := counts >= _MIN_TO_JUDGE).any():
            return False
        x, centre, spread = x[:, known], self.centre[known], self.spread[known]
        if in_order:
            x = np.interp(x, np.sort(moments(x)[0]), np.sort(centre))
        mean, deviation = moments(x)
        # An outlier also widens its cohort's deviation, so it cannot make a shift by itself.
        shift = np.median(np.abs(mean - centre) / np.sqrt((spread**2 + deviation**2) / 2))
        error = np.sqrt(1 / self.samples + 1 / np.median(counts[known]))
        if shift > np.hypot(_SHIFT, _STANDARD_ERRORS * error):
            return True
        # Centred values, such as log ratios, show another platform only by their spread.
        enough = min(len(x), self.samples) >= MIN_TO_STANDARDISE and not in_order
        gain = np.nanmedian(np.abs(x - centre) / spread) / _USUAL_Z
        return bool(enough and len(centre) >= _MIN_GENES_FOR_GAIN and not 0.5 < gain < 2)


@dataclass(frozen=True, eq=False)
class SharedGenes:
    """Several cohorts' values of the genes that all have, in one unit if there is one."""

    cohorts: Sequence[AnnData]
    names: list[list[str]]
    """Each cohort's own names for the genes."""
    matrices: list[Floats]
    unit: Unit | None
    scales: list[str]

    @classmethod
    def of(cls, cohorts: Sequence[AnnData]) -> Self:
        unit, first = common_unit(cohorts), unit_of(cohorts[0])
        units = [
            unit or common_unit([cohort], prefer=first) or unit_of(cohort) for cohort in cohorts
        ]
        measured = []
        for cohort, own in zip(cohorts, units, strict=True):
            x = values(cohort, _layer(cohort, own.scale))
            measured.append(cohort.var_names[~np.isnan(x).all(axis=0)])
        names = shared_genes(measured)
        matrices = list(map(Unit.read, units, cohorts, names))
        return cls(cohorts, names, matrices, unit, [own.scale for own in units])

    @property
    def genes(self) -> list[str]:
        return self.names[0]

    def difference(self) -> str | None:
        """Why the cohorts are not on one scale, or None if they are."""
        first, *others = self.cohorts
        if self.unit is None:
            own = unit_of(first)
            found = "; ".join(own.mismatch(other) for other in others if not own.fits(other))
            return f"'{info(first).name}' has {own}, and {found}"
        index, genes = pd.Index(self.genes), landmarks(self.genes)
        of_first = self.matrices[0][:, index.get_indexer(pd.Index(genes))]
        platform = Platform.of(of_first, genes, self.unit.scale)
        at = index.get_indexer(pd.Index(platform.genes))
        pairs = zip(others, self.matrices[1:], strict=True)
        shifted = [other for other, x in pairs if platform.differs(x[:, at])]
        return "; ".join(shift_text(c, f"'{info(first).name}'") for c in shifted) or None


def shift_text(cohort: AnnData, other: str) -> str:
    return f"most genes of '{info(cohort).name}' lie outside {other}, as on another platform"
