"""Agreement with easier's stored output."""

from pathlib import Path

from common import Figures

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    if (data.parent / "reference").is_dir():
        yield from against_easier(data)
    else:
        yield "agreement with easier", "not measured: there is no folder `reference` beside DATA"


def against_easier(data: Path) -> Figures:
    from tests.easier_reference import reference_cohort, reference_table

    tumours = reference_cohort(data.parent)
    expected = reference_table(data.parent, "cell_fractions")
    expected["CD4 T"] -= expected["Treg"]
    error = abs(ucb.tl.deconvolve(tumours).to_numpy() - expected.to_numpy()).max()
    yield f"largest difference from easier's fractions in {tumours.n_obs} tumours", f"{error:.0e}"
    expected = reference_table(data.parent, "pathways")
    error = (ucb.tl.pathway_activity(tumours, as_easier=True) / expected - 1).abs()
    yield "largest relative difference from easier's pathways", f"{error.max(axis=None):.0e}"
