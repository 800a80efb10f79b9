"""Checking values against their unit, and converting them to the cohort's log2 scale.

An impossible value is refused in a table of any size. A merely implausible pattern is refused only
where there are values enough to show it. Matrices are samples by genes.

Each sample is converted alone, and sums are taken in sorted order, so that neither the other
samples nor the order of the file can change a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from uc_bridge.cohort import UNITS, Floats
from uc_bridge.errors import InputError, option, some

GENOME_WIDE = 12_000
"""Fewer genes than this are a panel."""
MILLION = 1e6
LOG_UNITS = ("log2-counts", "log2-tpm")

_USUAL_PSEUDOCOUNTS = (1, 0.5, 0.25, 0.125, 0.1, 0.05, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)
_ROUNDING = 0.006  # of a logarithm printed to two decimals
_NEGLIGIBLE_PSEUDOCOUNT = 0.01  # moves log2(TPM + 1) by less than 0.015
_LARGEST_LOG = 25

_MIN_SHARE_WITH_LENGTH = 0.9


def sample_totals(x: Floats) -> Floats:
    """As `np.nansum` of each row, which would copy the whole matrix."""
    totals = x.sum(axis=1)
    has_gaps = np.isnan(totals)
    totals[has_gaps] = np.nansum(x[has_gaps], axis=1)
    return np.asarray(totals)


class _Evidence:
    """The few facts about a matrix that tell units apart."""

    def __init__(self, x: Floats) -> None:
        self.x = x
        self.samples, self.genes = x.shape
        self.low, self.high = float(np.nanmin(x)), float(np.nanmax(x))
        self.totals = sample_totals(x)
        self.total = float(np.median(self.totals))
        self.nonzero = int(np.count_nonzero(x > 0) + np.count_nonzero(x < 0))
        # Undoing a logarithm leaves a count not quite whole.
        fractions = sum(np.count_nonzero(np.abs(row - np.rint(row)) > 1e-9) for row in x)
        self.fractional = fractions / max(self.nonzero, 1)

    @property
    def whole(self) -> bool:
        return self.fractional == 0

    @property
    def per_million(self) -> bool:
        tolerance = 0.005 if self.samples > 2 else 0.0005
        return bool(np.all(np.abs(self.totals / MILLION - 1) < tolerance))

    @property
    def compressed(self) -> bool:
        return self.high < _LARGEST_LOG and self.fractional > 0.5

    @cached_property
    def standardised(self) -> bool:
        if self.samples < 3 or self.low >= 0:
            return False
        mean, spread = np.nanmean(self.x, axis=0), np.nanstd(self.x, axis=0)
        # The deviation may have been taken over n or n - 1.
        off = np.minimum(abs(spread - 1), abs(spread * (1 - 1 / self.samples) ** -0.5 - 1))
        fits = ((abs(mean) < 0.02) & (off < 0.02))[spread > 0]
        return bool(fits.size and fits.mean() > 0.9)

    @cached_property
    def levelled(self) -> str | None:
        """The quantile that is the same in every sample, as it never is in raw counts."""
        rows = self.x[:: self.samples // 20 + 1]
        if self.genes < 20 or not (rows > 0).any(axis=1).all():
            return None
        for name, share in (("upper quartile", 75), ("median", 50)):
            for levels in (
                np.array([np.percentile(row[row > 0], share) for row in rows]),
                np.nanpercentile(rows, share, axis=1),
            ):
                level = float(np.median(levels))
                is_enough = len(np.unique(self.totals)) >= 4 or (
                    self.fractional > 0.5 and abs(level - 1000) < 1
                )
                # Rounding makes new zeros, which moves a few samples' quantiles.
                if is_enough and level >= 200 and np.mean(abs(levels / level - 1) < 0.0025) >= 0.8:
                    return f"every sample's {name} is {level:.0f}"
        return None

    @cached_property
    def level_spread(self) -> float:
        """The interquartile range of the genes' medians."""
        return float(np.subtract(*np.percentile(np.nanmedian(self.x, axis=0), [75, 25])))


def infer_unit(x: Floats, label: str) -> str:
    """The unit, where the values leave no doubt. Otherwise an error says what they could be.

    Parameters
    ----------
    x
        Samples by genes.
    label
        What to call the values in that error.

    Returns
    -------
    `counts` or `zscore`.
    """
    seen = _Evidence(x)
    if seen.standardised:
        return "zscore"
    if seen.whole and seen.low >= 0 and seen.high > 2 * _LARGEST_LOG and not seen.per_million:
        return "counts"
    raise InputError(
        f"{label}: the values, from {seen.low:g} to {seen.high:g}, do not settle their unit. "
        f"{_suggestion(seen)} Give {option('unit')}, one of {', '.join(UNITS)}."
    )


def _suggestion(seen: _Evidence) -> str:
    as_intensity = option("unit", "intensity")
    if seen.standardised:
        return "They look like zscore."
    if seen.low >= 0 and seen.per_million:
        return "They look like tpm, though CPM also adds up to a million."
    if seen.levelled:
        return f"Import the raw counts, or take these values' logarithm with {as_intensity}."
    if seen.low >= 0 and seen.whole:
        return "They look like counts."
    if seen.high > _LARGEST_LOG:
        amounts = "They could be tpm, fpkm or estimated counts. " if seen.low >= 0 else ""
        return f"{amounts}If they are unlogged array values, {as_intensity} takes their logarithm."
    return "They could be log2-tpm, log2-counts, log2 (arrays, VST, voom) or zscore."


def check_unit(x: Floats, unit: str, label: str, pseudocount: float | None = None) -> float | None:
    """Refuse values that contradict a unit.

    Parameters
    ----------
    x
        Samples by genes.
    unit
        One of `ucb.cohort.UNITS`.
    label
        What to call the values in an error.
    pseudocount
        What was added before the logarithm. By default it is read from the lowest value.

    Returns
    -------
    The pseudocount of a log unit, or else None.
    """
    if unit not in UNITS:
        raise InputError(f"Unknown unit '{unit}'. Choose one of {', '.join(UNITS)}.")
    if pseudocount is not None and unit not in LOG_UNITS:
        raise InputError(
            f"{option('pseudocount')} goes with {' or '.join(LOG_UNITS)}, not with {unit}."
        )
    seen = _Evidence(x)
    if unit == "zscore":
        problem = _against_zscore(seen)
    elif unit.startswith("log2"):
        problem = _against_logarithm(seen)
    else:
        problem = _against_amounts(seen, unit)
    if not problem and unit in LOG_UNITS:
        pseudocount = _pseudocount(seen, pseudocount, label)
        amounts = _Evidence(_unlog(x, pseudocount))
        if problem := _against_totals(amounts, unit.removeprefix("log2-")):
            problem = f"with the logarithm undone, {problem}"
    if problem:
        raise InputError(
            f"{label} cannot be in the unit {unit}: {problem}. {_suggestion(seen)} "
            f"Correct {option('unit')}, which is one of {', '.join(UNITS)}."
        )
    return pseudocount


def _against_amounts(seen: _Evidence, unit: str) -> str | None:
    if seen.low < 0:
        return f"it has negative values, such as {some(np.unique(seen.x[seen.x < 0])[:3])}"
    enough = seen.nonzero >= 50 if unit == "counts" else seen.genes >= 100
    if enough and seen.compressed:
        return f"its largest value is only {seen.high:g}, as after a logarithm"
    if unit != "counts" and seen.whole and seen.nonzero >= 1000 and not seen.per_million:
        return f"all its values are whole numbers, up to {seen.high:.0f}"
    return _against_totals(seen, unit)


def _against_totals(seen: _Evidence, unit: str) -> str | None:
    if unit == "tpm" and seen.totals.max() > 1.05 * MILLION:
        return f"a sample adds up to {seen.totals.max():,.0f}, and TPM cannot pass a million"
    # Upper-quartile FPKM adds up to billions, beyond any library.
    if unit == "fpkm" and 1e7 < seen.total < 1e9:
        return f"a typical sample adds up to {seen.total:,.0f}, as read counts do"
    if unit == "counts" and seen.levelled:
        return f"{seen.levelled}, so the counts were normalised"
    if unit == "counts" and seen.fractional > 0.5:
        if seen.per_million:
            return "every sample adds up to a million, so the depth has been divided out"
        tiny = np.count_nonzero((seen.x > 0) & (seen.x < 0.9)) / seen.nonzero
        shallow = seen.genes >= GENOME_WIDE and seen.total < MILLION
        if seen.nonzero >= 500 and (shallow or (tiny > 0.15 and seen.total < 5 * MILLION)):
            return (
                f"a typical sample adds up to only {seen.total:,.0f}, and {tiny:.0%} of the values "
                "above zero are less than one read"
            )
    return None


def _against_logarithm(seen: _Evidence) -> str | None:
    if seen.high > 35:
        return f"it has values as large as {seen.high:g}, which no logarithm of expression reaches"
    if seen.standardised:
        return "its genes have mean 0 and standard deviation 1"
    if seen.whole and seen.nonzero >= 1000:
        return "all its values are whole numbers"
    return None


def _against_zscore(seen: _Evidence) -> str | None:
    middle = float(np.nanmedian(seen.x))
    if abs(middle) > (3 if seen.x.size >= 20 else 10):
        return f"its median is {middle:g}, far from 0"
    if seen.low >= 0 and seen.genes >= 20 and seen.x.size >= 100:
        return f"none of its {seen.x.size:,} values is negative"
    if seen.genes >= 50 and seen.level_spread > (2 if seen.samples >= 10 else 3):
        return f"its genes lie at different levels, from {seen.low:g} to {seen.high:g}"
    return None


def _pseudocount(seen: _Evidence, stated: float | None, label: str) -> float:
    """The pseudocount, read from the floor: every zero becomes the pseudocount's logarithm."""
    on_floor = np.count_nonzero(seen.x == seen.low)
    tolerance = _ROUNDING if on_floor > 1 else 1e-4
    found = next((p for p in _USUAL_PSEUDOCOUNTS if abs(np.log2(p) - seen.low) < tolerance), None)
    if stated is not None:
        if not 0 <= stated < np.inf:
            raise InputError(f"{option('pseudocount', stated)} is not possible. Give 0 or more.")
        overruled = found and on_floor >= max(10, seen.x.size / 100) and stated < 0.99 * found
        if overruled or stated > 2 ** (seen.low + _ROUNDING):
            raise InputError(
                f"{label} cannot have the pseudocount {stated:g}: its lowest value is "
                f"{seen.low:g}, the logarithm of {2**seen.low:.3g}. Correct "
                f"{option('pseudocount')}, or leave it out."
            )
        return float(stated)
    if found:
        return float(found)
    if seen.low >= 0:
        return 1.0  # Any smaller one would put the weakest genes below zero.
    if 2**seen.low <= _NEGLIGIBLE_PSEUDOCOUNT:
        return 0.0
    raise InputError(
        f"{label}: the lowest value, {seen.low:g}, does not show what was added before the "
        f"logarithm. Give it as {option('pseudocount')} (0 if nothing was added), or give "
        f"{option('unit', 'log2')} to take the values as they are."
    )


def _unlog(x: Floats, pseudocount: float) -> Floats:
    """Undo log2(amount + pseudocount). A floor that was rounded for printing is exactly zero."""
    amounts = np.maximum(np.exp2(x) - pseudocount, 0)
    if (
        pseudocount
        and (floor := np.nanmin(x)) < 0
        and abs(floor - np.log2(pseudocount)) < _ROUNDING
    ):
        amounts[x == floor] = 0
    return amounts


@dataclass(frozen=True)
class Normalised:
    """A cohort's matrices, with a column for each distinct name in order of first appearance."""

    x: Floats
    layers: dict[str, Floats]
    scale: str
    panel: bool
    log: list[str]


def per_million(amounts: Floats) -> Floats:
    """Scale each sample to add up to a million.

    Parameters
    ----------
    amounts
        Unlogged values, samples by genes.

    Returns
    -------
    A new matrix. Gaps stay gaps, and a sample of zeros stays so.
    """
    return amounts * _to_a_million(amounts)


def _to_a_million(amounts: Floats) -> Floats:
    """A column of factors."""
    totals = np.array([np.nansum(np.sort(sample)) for sample in amounts])
    return (MILLION / np.where(totals > 0, totals, 1))[:, None]


def merge_genes(x: Floats, names: Sequence[str], *, average: bool = False) -> Floats:
    """Add up the known values of columns that share a name.

    Parameters
    ----------
    x
        Samples by genes.
    names
        A name for each column.
    average
        Take their mean, as suits logarithms.

    Returns
    -------
    A column for each distinct name, in order of first appearance.
    """
    index = pd.Index(names)
    if index.is_unique:
        return x
    first = ~index.duplicated()
    merged, distinct = x.compress(first, axis=1), index[first]
    repeated = np.flatnonzero(index.duplicated(keep=False))
    for name, members in pd.Series(repeated).groupby(index[repeated]):
        block = np.sort(x.take(members.to_numpy(), axis=1), axis=1)
        known = np.count_nonzero(~np.isnan(block), axis=1)
        total = np.where(known, np.nancumsum(block, axis=1)[:, -1], np.nan)
        merged[:, distinct.get_loc(name)] = total / np.maximum(known, 1) if average else total
    return merged


def normalise(
    x: Floats,
    names: Sequence[str],
    *,
    unit: str,
    pseudocount: float | None = None,
    lengths: Floats | None = None,
    given_tpm: Floats | None = None,
) -> Normalised:
    """Merge genes that share a name, and put checked values on the log2 scale of their unit."""
    index = pd.Index(names)
    panel = index.nunique() < GENOME_WIDE
    is_amount = unit not in ("log2", "zscore")
    log = []
    if index.has_duplicates:
        repeated = sorted(set(index[index.duplicated()]))
        log.append(
            f"Merged {index.duplicated(keep=False).sum():,} rows into {len(repeated):,} genes by "
            f"their {'sum' if is_amount else 'mean'}: {some(repeated)}."
        )
    if not is_amount:
        return Normalised(merge_genes(x, names, average=True), {}, unit, panel, log)
    source = x if pseudocount is None else _unlog(x, pseudocount)
    amounts = merge_genes(source, names)
    if unit.endswith("counts"):
        layers = {"counts": amounts}
        if given_tpm is not None:
            layers["tpm"] = merge_genes(given_tpm, names)
            log.append("Kept the TPM that came with the counts.")
        elif lengths is not None and (tpm := _tpm(source, lengths, panel, log)) is not None:
            layers["tpm"] = merge_genes(tpm, names)
            del tpm
        scale = "log2-panel-cpm" if panel else "log2-cpm"
        scaled = per_million(amounts)
        scaled += 1
        return Normalised(np.log2(scaled, out=scaled), layers, scale, panel, log)
    if unit == "fpkm" and panel:
        return Normalised(np.log2(amounts + 1), {}, "log2-fpkm", panel, log)
    tpm = per_million(amounts) if unit == "fpkm" else amounts
    return Normalised(np.log2(tpm + 1), {"tpm": tpm}, "log2-tpm", panel, log)


def _tpm(counts: Floats, lengths: Floats, panel: bool, log: list[str]) -> Floats | None:
    known = ~np.isnan(lengths)
    if panel:
        log.append("No TPM: a panel's genes do not add up to the transcriptome.")
        return None
    share = counts.sum(where=known) / counts.sum()
    if known.sum() < GENOME_WIDE or share < _MIN_SHARE_WITH_LENGTH:
        log.append(
            f"No TPM: the {known.sum():,} genes with a length hold {share:.0%} of the reads."
        )
        return None
    log.append("Computed TPM from the gene lengths.")
    if not known.all():
        log.append(
            f"TPM is missing for {(~known).sum():,} rows with no length, which hold "
            f"{1 - share:.1%} of the reads."
        )
    rates = counts / lengths
    rates *= _to_a_million(rates)
    return rates
