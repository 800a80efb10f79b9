"""The size of IMvigor210's sequencing panel."""

from pathlib import Path

from common import Figures, cohort


def figures(data: Path) -> Figures:
    yield "genes in fmone.RData", cohort("panel_z").obsm["mutations"].shape[1]
