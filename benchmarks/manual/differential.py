"""IgG1/IgA tertiles in basal squamous TCGA-BLCA."""

from pathlib import Path

from common import Figures, cohort, enriched

import uc_bridge as ucb
from uc_bridge.papers.primus.tcga import _NAMED


def figures(data: Path) -> Figures:
    tcga = cohort("tcga")
    basal = tcga[tcga.obs["mrna_subtype"] == "Basal_squamous"].copy()
    ratio = ucb.tl.igg1_iga(basal)
    table = ucb.tl.differential(basal, ratio, cut="tertiles", method="mann-whitney")
    up = table.query("p_adjusted < 0.05 and log2_fold_change > 0")
    down = table.query("p_adjusted < 0.05 and log2_fold_change < 0")
    yield "patients", table.attrs["patients"]
    yield "genes", f"{len(table):,} tested, {len(up)} higher, {len(down)} lower"
    named = table["p_adjusted"].reindex(_NAMED.split())
    rest = named[~named.index.isin(up.index)]
    yield "the paper's genes that are higher", f"{len(named) - len(rest)} of {len(named)}"
    yield "adjusted p of the others (nan if not tested)", rest.round(3).to_dict()
    for name, sets in (("Hallmark", data / "resources/hallmark.gmt"), ("GO", "go-bp")):
        found = ucb.tl.over_representation(up, sets, background=table)
        yield name, f"of {len(found):,} sets, {enriched(found)}"
