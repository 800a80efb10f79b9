"""Whether two sets of values are on one scale, and how to get them there.

They are if both can be read in one `Unit` and, so read, look as if from one `Platform`. Otherwise
only `standardise` joins them, which makes each patient's values depend on others'. Matrices are
samples by genes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import RELATIVE, Floats, info, values
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import match_genes, shared_genes
from uc_bridge.genes.signatures import gene_columns, gene_matrix, lacking_scale
from uc_bridge.pp.units import MILLION, per_million

TPM, PANEL = "log2-tpm", "log2-panel-cpm"
SEQUENCING_SCALES = ("log2-cpm", TPM, "log2-fpkm")
"""The scales on which a value says, in any cohort, whether a gene is expressed."""
MIN_TO_STANDARDISE = 10
MANY_GENES = 100
"""From this many on, one sample's genes say more of its platform than of its biology."""
BURDEN_UNITS = {"per-mb": "per megabase", "count": "as a count"}
"""The units that can be declared for a mutation or neoantigen burden, and their wording."""

# Within each set, a sample's genes stand in one order. Between them, gene length changes it.
_SAME_ORDER = ({"log2-cpm", PANEL}, {TPM, "log2-fpkm"})
_ONE_UNIT = "Import both in one unit, or use `compare`, which rescales a validation cohort."
_LANDMARKS = 1000
_MIN_TO_JUDGE = 3
# In standard deviations. benchmarks/platform_shift.py measures what these two pass and catch.
_SHIFT, _STANDARD_ERRORS = 0.6, 2.0
_USUAL_Z = 0.674  # the median size of a normal z-score
_MIN_GENES_FOR_GAIN = 20
_STRAY = 1.5
# On TCGA-BLCA, the ready model's scores from counts of 35 genes correlate at 0.96 with those from
# all counts, and from nine immune genes at 0.66.
_FEW_GENES = 30
# Counts per exome are some 30 times those per megabase. Cohorts differ by far less.
_BURDEN_RATIO = 5


@dataclass(frozen=True)
class Unit:
    """A scale, with what else must be equal for its values to mean the same."""

    scale: str
    default_lengths: bool = False
    """TPM from default gene lengths is off from other TPM by a factor for each gene."""
    panel: Sequence[str] = ()
    """For counts per million of a panel, its genes."""
    whole_panel: bool = True
    """False when genes that are now gone helped to make up that million."""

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
    from_tpm = "tpm" in cohort.layers and (scale is None or scale == TPM != info(cohort).scale)
    return "tpm" if from_tpm else None


def log_expression(cohort: AnnData, genes: Sequence[str], scale: str | None = None) -> Floats:
    """The genes on a scale that the cohort has: by default log2(TPM + 1), or else `X`."""
    x = gene_matrix(cohort, genes, layer := _layer(cohort, scale))
    return np.log2(x + 1) if layer else x


def read_genes(cohort: AnnData, genes: Sequence[str], scale: str | None = None) -> Floats:
    """As `log_expression`, with NaN for a gene that the cohort lacks."""
    x = gene_columns(cohort, genes, layer := _layer(cohort, scale))
    return np.log2(x + 1) if layer else x


def lost_panel_genes(cohort: AnnData, loss: float = 1e-5) -> NDArray[np.bool_]:
    """The samples of a panel whose genes lack more than that share of their million."""
    shares = np.nansum(np.exp2(values(cohort)) - 1, axis=1) / MILLION
    return np.asarray((info(cohort).scale == PANEL) & (shares > 0) & (shares < 1 - loss))


def dominate_panel(cohort: AnnData, x: Floats) -> bool:
    """Whether genes read as `x` are so much of a small panel that its total moves with them."""
    if info(cohort).scale != PANEL or cohort.n_vars >= _FEW_GENES:
        return False
    return bool(np.median(np.nansum(np.exp2(x) - 1, axis=1)) > MILLION / 4)


def varies(x: Floats) -> NDArray[np.bool_]:
    """For each column, whether it takes more than one value."""
    return np.asarray(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))


def moments(x: Floats, ddof: int = 1) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, without gaps. A constant's is exactly 0."""
    known = ~np.isnan(x)
    count = known.sum(axis=0)
    mean = x.sum(axis=0, where=known) / np.where(count, count, np.nan)
    squares = np.square(x - mean).sum(axis=0, where=known)
    return mean, np.where(varies(x), np.sqrt(squares / np.maximum(count - ddof, 1)), 0.0)


def standardise(x: Floats, reference: Floats | None = None, ddof: int = 1) -> Floats:
    """Z-scores within `reference`, or `x`. A constant there becomes 0, and gaps stay gaps."""
    mean, spread = moments(x if reference is None else reference, ddof)
    return (x - mean) / np.where(spread > 0, spread, np.inf)


def is_standardised(x: Floats) -> bool:
    """Whether these few samples were z-scored among themselves: nearly every gene's mean is 0."""
    mean = moments(x)[0][varies(x)]
    return bool(mean.size >= _MIN_TO_JUDGE and np.mean(np.abs(mean) < 0.01) > 0.9)


def landmarks(genes: Iterable[str]) -> list[str]:
    """Enough of the genes to show a platform, evenly spaced in name order."""
    names = sorted(genes)
    return names[:: len(names) // _LANDMARKS + 1]


@dataclass(frozen=True, eq=False)
class Platform:
    """Where some expressed genes lie in one cohort. A unit says nothing of that."""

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
        loud = (self.centre > 1) | (scale not in (*SEQUENCING_SCALES, PANEL))
        at = np.flatnonzero(loud & (self.spread > 0))
        genes = [self.genes[each] for each in at]
        return replace(self, genes=genes, centre=self.centre[at], spread=self.spread[at])

    def strays(self, x: Floats) -> NDArray[np.bool_]:
        """For each sample by itself, whether most of these genes plainly lie elsewhere."""
        known = (~np.isnan(x)).sum(axis=1)
        outside = (np.abs(x - self.centre) > _STRAY * self.spread).sum(axis=1)
        return np.asarray((known >= MANY_GENES) & (outside > known / 2))

    def differs(self, x: Floats, *, in_order: bool = False) -> bool:
        """Whether other values of these genes plainly lie elsewhere.

        `in_order` forgives whatever leaves the genes of a sample in their order.
        """
        counts = (~np.isnan(x)).sum(axis=0)
        if not (known := counts >= _MIN_TO_JUDGE).any():
            return False
        x, centre, spread = x[:, known], self.centre[known], self.spread[known]
        if in_order:
            x = np.interp(x, np.sort(moments(x)[0]), np.sort(centre))
        mean, deviation = moments(x)
        # An odd sample widens its cohort's deviation, so it cannot make a shift by itself.
        shift = np.median(np.abs(mean - centre) / np.sqrt((spread**2 + deviation**2) / 2))
        error = np.sqrt(1 / self.samples + 1 / np.median(counts[known]))
        if shift > np.hypot(_SHIFT, _STANDARD_ERRORS * error):
            return True
        # Centred values, such as log ratios, show another platform only in their gain.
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
        find, genes = pd.Index(self.genes).get_indexer, landmarks(self.genes)
        platform = Platform.of(self.matrices[0][:, find(pd.Index(genes))], genes, self.unit.scale)
        at = find(pd.Index(platform.genes))
        pairs = zip(others, self.matrices[1:], strict=True)
        shifted = [other for other, x in pairs if platform.differs(x[:, at])]
        return "; ".join(shift_text(c, f"'{info(first).name}'") for c in shifted) or None


def shift_text(cohort: AnnData, other: str) -> str:
    return f"most genes of '{info(cohort).name}' lie outside {other}, as on another platform"


@dataclass(frozen=True)
class Burden:
    """The scale of a mutation or neoantigen burden in one cohort."""

    unit: str | None
    median: float
    """Of the values above zero."""
    count: int = MIN_TO_STANDARDISE

    @classmethod
    def of(cls, x: Floats, unit: str | None) -> Self:
        positive = x[x > 0]
        return cls(unit, float(np.median(positive)) if positive.size else np.nan, positive.size)

    @property
    def recorded(self) -> bool:
        return self.unit not in (None, RELATIVE)

    def difference(self, other: "Burden") -> str | None:
        """Why the other is not on this scale, or None if it is."""
        if self.unit != other.unit:
            units = (f"'{each.unit or 'unrecorded'}'" for each in (self, other))
            return "the units are " + " and ".join(units)
        usual = _BURDEN_RATIO if self.recorded else 2
        limit = np.hypot(np.log(usual), 3.5 / np.sqrt(max(other.count, 1)))
        if other.count >= MIN_TO_STANDARDISE and abs(np.log(other.median / self.median)) > limit:
            return f"the medians are {self.median:.3g} and {other.median:.3g}, as in another unit"
        return None

    def factor(self, other: "Burden") -> float:
        """What brings the other's median to this one. NaN if it has too few values to tell."""
        return self.median / other.median if other.count >= MIN_TO_STANDARDISE else np.nan


def amount_unit(cohort: AnnData) -> str:
    """What `amounts` gives for this cohort: `tpm`, `cpm`, `panel-cpm`, `fpkm` or `unlogged`."""
    scale = best_scale(cohort)
    if scale != TPM and (reason := lacking_scale(cohort, "log")):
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
    return np.exp2(gene_matrix(cohort, genes)) - (unit != "unlogged")
