"""Counts as DESeq2 and edgeR need them, and the kind of size factor that they can support."""

import warnings
from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.errors import InputError, option, some
from uc_bridge.r.wire import LARGEST_INTEGER

_ENOUGH_ZERO_FREE_GENES = 100
_LEAST_TOP_COUNT = 30


@dataclass(frozen=True, eq=False)
class Counts:
    values: NDArray[np.int32]
    """Samples by genes."""
    rounded: bool


def counts_layer(cohort: AnnData) -> str:
    if "counts" not in cohort.layers:
        raise InputError(
            'The method needs read counts, and this cohort has no `layers["counts"]`. '
            f"Import them with {option('unit', 'counts')}, or use `ucb.r.limma` on the log values."
        )
    return "counts"


def read_counts(cohort: AnnData, kept: NDArray[np.bool_] | slice = slice(None)) -> Counts:
    layer = cohort.layers[counts_layer(cohort)][kept]
    raw = layer.toarray() if hasattr(layer, "toarray") else np.asarray(layer)
    # As a Python float: float32 cannot tell the largest integer from the next one.
    if raw.size and not (raw.min() >= 0 and float(raw.max()) <= LARGEST_INTEGER):
        wrong = ~((raw >= 0) & (raw < LARGEST_INTEGER))
        raise InputError(
            f"Counts lie between 0 and {LARGEST_INTEGER}, but {some(raw[wrong][:5])} occur in "
            f"{some(cohort.var_names[wrong.any(axis=0)])}. Correct or remove these genes."
        )
    whole = (np.rint(raw) if raw.dtype.kind == "f" else raw).astype(np.int32)
    rounded = not np.array_equal(whole, raw)
    # Log values would round to counts. Estimated counts are not whole either, but go higher.
    if rounded and raw.max() < _LEAST_TOP_COUNT:
        raise InputError(
            f"These values end at {raw.max():.3g} and are not whole, so they are not read counts. "
            'Give the raw counts, such as `cohort.to_df("counts")`, with no logarithm taken.'
        )
    if (empty := ~whole.any(axis=1)).any():
        raise InputError(
            f"Samples {some(cohort.obs_names[kept][empty])} have no reads in these genes. "
            "Remove them."
        )
    return Counts(whole, rounded)


def size_factor_type(counts: Counts) -> str:
    """DESeq2's usual `ratio`, unless too few genes have a read in every sample.

    It takes the median over those genes alone, and says nothing even if there is just one.
    """
    zero_free = int(counts.values.all(axis=0).sum())
    expressed = int(counts.values.any(axis=0).sum())
    if zero_free >= min(_ENOUGH_ZERO_FREE_GENES, expressed / 2):
        return "ratio"
    warnings.warn(
        f"Only {zero_free} of {expressed} expressed genes have a read in every sample, "
        "so size factors come from DESeq2's `poscounts` method.",
        stacklevel=3,
    )
    return "poscounts"
