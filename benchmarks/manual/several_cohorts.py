"""The patients that other cohorts share with IMvigor210."""

from pathlib import Path

from common import Figures, cohort

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    trial = cohort("panel_z")
    for name in ("snyder", "tcga", "gse13507"):
        other = cohort(name)
        found = ucb.overlap(trial, other)
        yield (
            f"{name} against panel_z",
            f"{other.n_obs} samples, {found.checked} expression matches with survival and "
            f"{len(found.possible)} possible, {found.confirmed} confirmed, "
            f"{found.by_chance:.2g} by chance",
        )
