"""From a source unit to the cohort's scale. Matrices are samples by genes.

Each sample is treated by itself, and sums are taken in sorted order, so that neither the other
samples nor the order of the file can change a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import some
from uc_bridge.pp.units import GENOME_WIDE, MILLION, unlog

_MIN_SHARE_WITH_LENGTH = 0.9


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
    totals = np.array([np.nansum(np.sort(sample)) for sample in amounts])
    return amounts * (MILLION / np.where(totals > 0, totals, 1))[:, None]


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
    source = x if pseudocount is None else unlog(x, pseudocount)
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
    return per_million(counts / lengths)
