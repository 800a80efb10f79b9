"""The published score on TCGA-BLCA, and what the inferred settings rest on."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import Figures, cohort, interval

import uc_bridge as ucb
from uc_bridge.models.risk import CUT_OFF, WEIGHTS


def figures(data: Path) -> Figures:
    tcga = cohort("tcga")
    ucb.models.risk8_scores(tcga)
    for split, variable in (("the median", "risk8"), (CUT_OFF, "risk8_group")):
        table = ucb.tl.kaplan_meier(tcga, variable).table
        high = table.iloc[-1]
        yield (
            f"split at {split}",
            f"{table['n'].sum()} patients, {high['n']:.0f} at high risk, "
            f"hazard ratio {interval(high, 'hazard_ratio')}",
        )
    reads = np.median(tcga.layers["counts"].sum(axis=1))
    yield "median library", f"{reads / 1e6:.1f} million reads"
    on_tpm = np.log2(tcga[:, list(WEIGHTS)].to_df("tpm") + 1) @ pd.Series(WEIGHTS)
    yield "above the cut-off on log2(TPM + 1)", f"{(on_tpm > CUT_OFF).sum()} of {len(on_tpm)}"

    fractions = cohort("panel_z").obsm["cell_fractions"]
    scaled = ((fractions - fractions.mean()) / fractions.std()).dropna(axis=1)
    membership = ucb.r.cmeans(scaled).to_numpy()
    yield (
        "memberships from IMvigor210's scaled fractions",
        f"{membership.min():.3f} to {membership.max():.3f}",
    )
