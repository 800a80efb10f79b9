"""Determining and checking the unit of a table's values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import INTENSITY, Expression
from uc_bridge.pp.units import check_unit, infer_unit

_SMALLEST_TOP_INTENSITY = 100


def settle_unit(
    source: Expression, unit: str | None, pseudocount: float | None, log: list[str]
) -> tuple[Expression, str, float | None]:
    """The values to use, their checked unit, and the pseudocount of a log unit."""
    unit = unit or source.unit
    if source.unit_is_fixed and pseudocount is None:
        if unit == "tpm" and source.tpm is not None:
            source = replace(source, values=source.tpm, tpm=None)
        elif unit != source.unit:
            offered = source.unit if source.tpm is None else f"{source.unit} and tpm"
            raise InputError(
                f"{source.label} holds {offered}, not {unit}. Leave {option('unit')} out."
            )
    if unit == INTENSITY:
        if (top := np.nanmax(source.values)) < _SMALLEST_TOP_INTENSITY:
            raise InputError(
                f"{source.label} cannot hold unlogged intensities: its largest value is only "
                f"{top:g}. If the values are logarithms, give {option('unit', 'log2')}."
            )
        raised = np.count_nonzero(source.values < 1)
        log.append(f"Took log2 of the intensities, after raising {raised:,} below 1 to 1.")
        source, unit = replace(source, values=np.log2(np.maximum(source.values, 1))), "log2"
    return source, *_check(source, unit, pseudocount, log)


def _check(
    source: Expression, unit: str | None, pseudocount: float | None, log: list[str]
) -> tuple[str, float | None]:
    x, label = source.values, source.label

    def where(mask: np.ndarray) -> str:
        ids = source.genes["source_id"]
        samples = pd.Index(source.samples)[mask.any(axis=1)]
        return f"in samples {some(samples, 3)}, genes {some(ids[mask.any(axis=0)], 3)}"

    if (infinite := np.isinf(x)).any():
        raise InputError(
            f"{label} has infinite values {where(infinite)}, as from a logarithm of zero. "
            "Import the unlogged values instead."
        )
    if unit is None:
        unit = infer_unit(x, label)
        log.append(f"The values show that the unit is {unit}.")
    if unit in ("counts", "tpm", "fpkm") and (negative := x < 0).any():
        label = f"{label} (negative {where(negative)})"
    is_trusted = source.unit_is_fixed and pseudocount is None
    found = None if is_trusted else check_unit(x, unit, label, pseudocount)
    if found is not None and pseudocount is None:
        log.append(f"Took the pseudocount as {found:g}, from the lowest value, {np.nanmin(x):g}.")
    if (missing := np.isnan(x)).any():
        if unit not in ("log2", "zscore"):
            raise InputError(
                f"{label} lacks {missing.sum():,} values, {where(missing)}. In {unit} every gene "
                "needs one: write zeros where nothing was detected, or remove those genes."
            )
        log.append(f"{missing.sum():,} expression values are missing, and stay so.")
    if unit not in ("log2", "zscore") and x.shape[1] >= 100:
        # The value that stands for no expression, with a margin for rounding.
        if found is None:
            floor = 0.0
        elif found == 0:
            floor = -np.inf
        else:
            floor = np.log2(found) + 0.01
        if empty := [
            s for s, top in zip(source.samples, x.max(axis=1), strict=True) if top <= floor
        ]:
            raise InputError(f"{label} has only zeros for {some(empty)}. Remove these samples.")
    return unit, found
