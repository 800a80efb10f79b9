"""The merged expression matrix."""

from collections.abc import Mapping

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.pp.combat import combat
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, Shared, standardise, varies

CORRECTIONS = {
    "scale": "z-scoring each cohort by itself",
    "quantile": "quantile normalisation",
    "combat": "ComBat",
}


def merged_expression(
    cohorts: Mapping[str, AnnData], method: str, log: list[str]
) -> tuple[list[str], Floats]:
    """The shared genes, and the cohorts' corrected values one under another."""
    if method not in CORRECTIONS:
        raise InputError(f"Unknown method '{method}'. Choose one of {', '.join(CORRECTIONS)}.")
    shared = Shared.of(list(cohorts.values()))
    genes, matrices, scales = shared.genes, shared.matrices, shared.scales
    _check(cohorts, scales, method)
    for (name, cohort), scale in zip(cohorts.items(), scales, strict=True):
        log.append(
            f"'{name}': {cohort.n_obs:,} samples as {scale}; {len(genes):,} of its "
            f"{cohort.n_vars:,} genes are in every cohort."
        )
    if method == "combat":
        keep = np.all([varies(x) for x in matrices], axis=0)
        genes, matrices = np.array(genes)[keep].tolist(), [x[:, keep] for x in matrices]
        if not keep.all():
            log.append(f"Dropped {(~keep).sum():,} genes that are constant in a cohort.")
    if len(genes) < 2:
        examples = "; ".join(f"'{name}' has {some(c.var_names, 2)}" for name, c in cohorts.items())
        raise InputError(
            f"The cohorts share {len(genes)} usable genes ({examples}). "
            "Import each with gene symbols, or leave out the one that differs."
        )
    if why := shared.difference():
        log.append(f"The cohorts are not on one scale: {why}.")
        if method == "quantile":
            remedy = " or ".join(option("method", other) for other in ("scale", "combat"))
            log.append(f"A shift in single genes remains, which {remedy} removes.")
    log.append(f"Merged by {CORRECTIONS[method]}, with no outcome or other covariate.")
    if method == "scale":
        return genes, np.vstack([standardise(x) for x in matrices])
    if method == "combat":
        return genes, combat(matrices)
    stacked = np.vstack(matrices)
    return genes, Quantiles.learn(AnnData(stacked)).apply(stacked)


def _check(cohorts: Mapping[str, AnnData], scales: list[str], method: str) -> None:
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
