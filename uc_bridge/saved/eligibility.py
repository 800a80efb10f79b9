"""The samples that a model must not score, whatever their values would give.

Each sample is judged alone, by fixed limits or against a reference. A reason is a sentence for the
patient's page, so it quotes nothing from the user's files.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info, values
from uc_bridge.pp import specimens
from uc_bridge.pp.scales import PANEL, SEQUENCING_SCALES, TPM
from uc_bridge.pp.units import GENOME_WIDE, MILLION

Specimens = Mapping[str, Sequence[str]]
"""The values of `cancer`, `tissue` and `visit` that a model's training samples stated."""

OTHER_CANCER = "The sample is from a cancer that the model was not trained on."
NORMAL_TISSUE = "The sample is normal tissue, not tumour."
ON_TREATMENT = "The biopsy was taken after treatment began."
FEW_READS = "The RNA sample failed: it has too few reads."
FEW_GENES = "The RNA sample failed: too few genes were detected."
NOT_IN_UNIT = "The expression values cannot be in their declared unit."

# benchmarks/ready_model.py measures what thinning a library does to a probability.
MIN_READS = 1_000_000
_MIN_READS_PER_GENE = 5  # for a panel
_MIN_SHARE_OF_REFERENCE = 0.05
# The poorest of 696 tumours in six public studies has 14,980.
_MIN_DETECTED = 9_000
_FEW_VALUES, _MANY_VALUES = 5, 100
_LARGEST_LOG = 25
# With this many genes next to no row was dropped. Coding genes alone can hold a fifth of the TPM.
_EVERY_GENE = 50_000


def specimens_of(training: AnnData) -> dict[str, list[str]]:
    facts = {"cancer": specimens.cancers, "tissue": specimens.tissues, "visit": specimens.visits}
    return {fact: sorted(read(training).dropna().unique()) for fact, read in facts.items()}


def obstacles(
    cohort: AnnData, trained_on: Specimens, *, reads_genes: bool, reference: AnnData | None = None
) -> pd.DataFrame:
    """Samples by reasons: whether each reason holds. What a sample does not state is no reason."""
    cancer = specimens.cancers(cohort)
    # A model that records no cancer is taken to be for the one that this package is about.
    known_cancers = trained_on.get("cancer") or [specimens.UROTHELIAL]
    found = {OTHER_CANCER: cancer.notna() & ~cancer.isin(known_cancers)}
    if specimens.NORMAL not in trained_on.get("tissue", ()):
        found[NORMAL_TISSUE] = specimens.tissues(cohort) == specimens.NORMAL
    if specimens.DURING not in trained_on.get("visit", ()):
        found[ON_TREATMENT] = specimens.visits(cohort) == specimens.DURING
    table = pd.DataFrame(found, index=cohort.obs_names)
    if reads_genes and cohort.n_vars:
        table[FEW_READS] = _has_few_reads(cohort, reference)
        table[FEW_GENES] = _has_few_genes(cohort) & ~table[FEW_READS]
        table[NOT_IN_UNIT] = _is_not_in_unit(cohort) & ~table[FEW_READS] & ~table[FEW_GENES]
    return table


def _totals(x: Floats) -> Floats:
    """As `nansum`, which would copy the whole matrix."""
    return np.asarray(x.sum(axis=1, where=~np.isnan(x)))


def _depths(cohort: AnnData) -> Floats:
    """Each library's reads, with those of genes that were dropped later. NaN where unknown."""
    if "counts" not in cohort.layers or info(cohort).scale not in ("log2-cpm", PANEL):
        return np.full(cohort.n_obs, np.nan)
    reads = _totals(values(cohort, "counts"))
    if cohort.n_vars >= GENOME_WIDE:
        return np.where(reads > 0, reads, np.nan)
    share = np.nansum(np.exp2(values(cohort)) - 1, axis=1) / MILLION
    return reads / np.where(share > 0, share, np.nan)


def _has_few_reads(cohort: AnnData, reference: AnnData | None) -> NDArray[np.bool_]:
    is_panel = info(cohort).scale == PANEL
    least = _MIN_READS_PER_GENE * cohort.n_vars if is_panel else MIN_READS
    if is_panel and reference is not None and info(reference).scale == PANEL:
        usual = pd.Series(_depths(reference)).median()
        least = np.fmax(least, _MIN_SHARE_OF_REFERENCE * usual)
    return _depths(cohort) < least


def _has_few_genes(cohort: AnnData) -> NDArray[np.bool_]:
    """Shows a failed sample where there are no counts to tell by."""
    x = values(cohort)
    measured = (~np.isnan(x)).sum(axis=1)
    if info(cohort).scale not in SEQUENCING_SCALES:
        is_flat = np.fmax.reduce(x, axis=1) == np.fmin.reduce(x, axis=1)
        return np.asarray(is_flat & (measured >= _MANY_VALUES))
    is_detected = x > 0
    detected = is_detected.sum(axis=1)
    # Some rows of a good library may be mostly silent too, but then others are barely detected.
    is_coarse = ~(is_detected & (x <= 1)).any(axis=1)
    is_shallow = np.where(measured >= GENOME_WIDE, detected < _MIN_DETECTED, is_coarse)
    is_shallow &= (measured >= _MANY_VALUES) & (detected < measured / 2)
    return np.asarray(is_shallow | ((detected == 0) & (measured >= _FEW_VALUES)))


def _is_not_in_unit(cohort: AnnData) -> NDArray[np.bool_]:
    """Import judges a table whole, so it can miss one sample that was pasted in from another."""
    x, scale = values(cohort), info(cohort).scale
    highest = np.fmax.reduce(x, axis=1)
    if scale in ("log2", "zscore"):
        return np.asarray(highest > 2 * _LARGEST_LOG)
    wrong = np.fmin.reduce(x, axis=1) < 0
    if scale in (TPM, "log2-fpkm"):
        was_logged = highest < np.log2(_LARGEST_LOG + 1)
        wrong |= was_logged & ((x > 0).sum(axis=1) >= _MANY_VALUES)
    if scale == TPM:
        totals = [np.nansum(np.exp2(np.minimum(sample, _LARGEST_LOG)) - 1) for sample in x]
        wrong |= np.array(totals) > 1.05 * MILLION
        is_whole = (~np.isnan(x)).sum(axis=1) >= _EVERY_GENE
        wrong |= is_whole & (np.array(totals) < MILLION / 2)  # As FPKM does.
    return np.asarray(wrong)
