"""Cell fractions against response, and agreement with easier's stored output."""

from pathlib import Path

from common import Figures, cohort, protein_coding

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    table = ucb.tl.compare_fractions(cohort("panel_z"))
    passed = table.query("p_adjusted < 0.05")
    yield "fractions that differ", f"{len(passed)} of {len(table)}, {table['n'].max()} patients"
    for name, row in passed.iterrows():
        yield str(name), f"auc {row['auc']:.2f}, adjusted p {row['p_adjusted']:.2g}"

    tcga = cohort("tcga")
    coding = tcga[:5, tcga.var["source_id"].isin(protein_coding(data)["gene"])].copy()
    ucb.tl.pathway_activity(coding)
    found = coding.uns["pathways"]["found"]
    yield "fewest of a pathway's genes among TCGA's coding ones", f"{found.idxmin()} {found.min()}"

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
