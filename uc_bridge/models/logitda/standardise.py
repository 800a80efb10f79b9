"""Z-scores within a cohort, frozen so that each patient can then be scored alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.features import Scaled, field_matrix
from uc_bridge.models.needs import Reads
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.pp.scales import (
    MIN_TO_STANDARDISE,
    TPM,
    Unit,
    best_scale,
    common_unit,
    log_expression,
    moments,
    require_scale,
    varies,
)

_MAX_MISSING = 0.2


def scale_notes(scale: str) -> list[str]:
    return [] if scale == TPM else [f"computed on {scale} values, for want of TPM"]


def expression(cohort: AnnData, genes: Sequence[str], scale: str) -> Floats:
    """The genes' values on that scale, whichever of its names the cohort gives each."""
    if genes:
        remedy = f"Fit it with this cohort as `target`, or {MIN_TO_STANDARDISE} samples like it."
        require_scale(cohort, scale, "The model", remedy)
    return log_expression(cohort, genes, scale)


def measured(cohort: AnnData, genes: Sequence[str], scale: str) -> list[str]:
    """Those of the genes that vary in the cohort and are known in most of its samples."""
    found = match_genes(genes, cohort.var_names)
    present = [gene for gene in genes if gene in found]
    x = expression(cohort, present, scale)
    good = varies(x) & (np.isnan(x).mean(axis=0) <= _MAX_MISSING)
    return list(compress(present, good))


def coverage_notes(wanted: Sequence[str], found: Sequence[str], min_coverage: float) -> list[str]:
    """Name the genes of a list that cannot be used, or refuse if they are too many."""
    rest = some(gene for gene in wanted if gene not in found)
    if not found or len(found) / len(wanted) < min_coverage:
        raise InputError(
            f"Only {len(found)} of {len(wanted)} genes can be used: the rest are absent or "
            f"constant ({rest}). Use cohorts that have them, or lower `min_coverage`."
        )
    return [f"absent or constant, so left out: {rest}"] if rest else []


@stored("cohort-scaling")
@dataclass(frozen=True)
class Reference(Scaled):
    """Z-scores whose genes are read in a stated unit, and can be moved to another cohort."""

    scale: str

    @classmethod
    def within(
        cls, cohort: AnnData, genes: Sequence[str], scale: str, fields: Sequence[str] = ()
    ) -> Self:
        """Each feature must vary. The deviation is over n - 1, as in R's `scale`."""
        x = np.hstack([expression(cohort, genes, scale), field_matrix(cohort, fields)])
        return cls(list(genes), list(fields), *moments(x), scale)

    def moved_to(self, cohort: AnnData, scale: str) -> Self:
        """With the genes standardised in another cohort. Fields have units, and stay."""
        there, count = self.within(cohort, self.genes, scale), len(self.genes)
        centre = np.r_[there.centre, self.centre[count:]]
        spread = np.r_[there.spread, self.spread[count:]]
        return type(self)(self.genes, self.fields, centre, spread, scale)

    def reads(self) -> Reads:
        return Reads(sorted(self.genes), self.fields, {}, "within-cohort", self.scale)

    def _expression(self, cohort: AnnData) -> Floats:
        return expression(cohort, self.genes, self.scale)

    def view(self, cohort: AnnData, predictor: Any, *, log_odds: bool = False) -> View:
        """A sample that lacks a field, or every gene, has no score."""
        view = super().view(cohort, predictor, log_odds=log_odds)
        genes, fields = np.split(np.isnan(view.x), [len(self.genes)], axis=1)
        return view.without(fields.any(axis=1) | (genes.all(axis=1) & bool(self.genes)))


@dataclass(frozen=True)
class Domains:
    """A training cohort and, where it can stand by itself, the cohort to be scored."""

    training: AnnData
    training_scale: str
    target: AnnData | None
    target_scale: str
    notes: list[str]
    small_target: AnnData | None = None
    """A target too small to stand by itself. It only limits the genes to those that it has."""

    @classmethod
    def of(cls, training: AnnData, target: AnnData | None) -> Self:
        if target is not None and training.n_vars:
            _check_shared_genes(training, target)
        given = [training] if target is None else [training, target]
        scale = best_scale(*given)
        notes = scale_notes(scale)
        if target is not None and target.n_obs >= MIN_TO_STANDARDISE:
            own_scale = best_scale(target, training)
            notes += scale_notes(own_scale) if own_scale != scale else []
            return cls(training, scale, target, own_scale, notes)
        if (unit := common_unit(given, prefer=Unit(TPM))) is None:
            assert target is not None
            raise InputError(
                f"The target '{info(target).name}' has {info(target).scale} values and the "
                f"training cohort {scale}, so it must be standardised by itself. That takes "
                f"{MIN_TO_STANDARDISE} samples, and it has {target.n_obs}. Give a larger target."
            )
        why = "no target" if target is None else f"a target of under {MIN_TO_STANDARDISE} samples"
        note = f"{why}: no domain adaptation, and scaling comes from the training patients"
        return cls(training, unit.scale, None, unit.scale, [*scale_notes(unit.scale), note], target)

    def usable(self, genes: Sequence[str]) -> list[str]:
        """Those of the genes that can be standardised here, and scored in the target."""
        genes = measured(self.training, genes, self.training_scale)
        if self.small_target is not None:
            found = match_genes(genes, self.small_target.var_names)
            return [gene for gene in genes if gene in found]
        return genes if self.target is None else measured(self.target, genes, self.target_scale)

    def references(
        self, genes: Sequence[str], fields: Sequence[str] = ()
    ) -> tuple[Reference, Reference]:
        """For the training patients, and for those to be scored."""
        here = Reference.within(self.training, genes, self.training_scale, fields)
        return here, here if self.target is None else here.moved_to(self.target, self.target_scale)


def _check_shared_genes(training: AnnData, target: AnnData) -> None:
    if not match_genes(training.var_names, target.var_names):
        raise InputError(
            f"The target '{info(target).name}' shares no gene with the training cohort: it has "
            f"{some(target.var_names, 3)}, not {some(training.var_names, 3)}. Import both with "
            "gene symbols."
        )
