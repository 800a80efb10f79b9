"""The integrated model on IMvigor210: how far a panel moves its ranks."""

from pathlib import Path

import numpy as np
from common import Figures, cohort

import uc_bridge as ucb
from uc_bridge.genes.inputs import known_genes
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.models.programmes import Programmes


def figures(data: Path) -> Figures:
    """Learn on every other tumour by name, and cut the rest down to the panel."""
    genome = cohort("genome_log2tpm_86")
    samples = genome.obs_names.sort_values()
    training, whole = genome[samples[::2]].copy(), genome[samples[1::2]].copy()
    # A programme of one gene is that gene's rank, less a constant.
    singly = {gene: [gene] for genes in PROGRAMMES.values() for gene in known_genes(genome, genes)}
    frozen = Programmes.learn(training, singly)
    kept = ucb.genes.match_genes([*cohort("panel_log2tpm").var_names, *singly], whole.var_names)
    cut = whole[:, whole.var_names.isin(kept.values())].copy()
    yield "background", f"{len(frozen.background):,} genes from {training.n_obs} tumours"
    moved = np.abs(frozen.matrix(cut) - frozen.matrix(whole)).mean()
    yield f"mean move of a rank in {whole.n_obs} others, cut down to the panel", f"{moved:.3f}"
    members = list(ucb.genes.match_genes(singly, whole.var_names).values())
    before, after = (
        each.to_df("tpm")
        .filter([*frozen.background, *members])
        .rank(axis=1, pct=True)[members]
        .to_numpy()
        for each in (whole, cut)
    )
    yield "the same for plain ranks among those genes", f"{np.abs(after - before).mean():.3f}"
