"""The integrated model on IMvigor210: ranks in a panel, performance and added value."""

from pathlib import Path

import numpy as np
from common import Figures, cohort, interval

import uc_bridge as ucb
from uc_bridge.evaluate.gains import gains
from uc_bridge.genes.inputs import known_genes
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.models.programmes import Programmes

METHODS = ["integrated", "integrated-rna", "tmb-clinical"]


def figures(data: Path) -> Figures:
    yield from ranks()
    yield from performance("panel_z", min_coverage=0.8)
    yield from performance("panel_log2tpm", min_coverage=0.4)
    panel = cohort("panel_log2tpm")
    for name, genes in PROGRAMMES.items():
        yield f"{name} genes in the TPM panel", f"{len(known_genes(panel, genes))} of {len(genes)}"


def ranks() -> Figures:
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


def performance(panel: str, min_coverage: float) -> Figures:
    result = ucb.compare(cohort(panel), METHODS, min_coverage=min_coverage, progress=False)
    metrics = result.metrics.set_index(["method", "metric"])
    for method in METHODS:
        auc, slope = (metrics.loc[method, metric] for metric in ("roc_auc", "calibration_slope"))
        yield (
            f"{method} on {panel}, {auc['n']} patients",
            f"ROC-AUC {interval(auc, 'estimate')}, calibration slope {slope['estimate']:.2f}",
        )
    for _, row in gains(result).iterrows():
        yield f"{row['method']} less tmb-clinical on {panel}", interval(row, "gain", "+.2f")
