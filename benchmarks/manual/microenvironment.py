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
    found = ucb.tl.deconvolve(tumours, data / "resources/til10_signature.tsv")
    correlation = found.set_axis(expected.columns, axis=1).corrwith(expected)
    yield f"correlation with easier in {tumours.n_obs} tumours", correlation.round(3).to_dict()
    expected = reference_table(data.parent, "pathways")
    error = (ucb.tl.pathway_activity(tumours, as_easier=True) / expected - 1).abs()
    yield "largest relative difference from easier's pathways", f"{error.max(axis=None):.0e}"
