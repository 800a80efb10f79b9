"""The demo: the whole job on simulated trials."""

from pathlib import Path

from anndata import AnnData

from uc_bridge import datasets, r
from uc_bridge.api.compare import compare
from uc_bridge.api.results import Comparison
from uc_bridge.report.page import Block, Section, TableBlock, Text

_FDR = 0.05


def demo(folder: Path, *, jobs: int | None = None, overwrite: bool = False) -> Comparison:
    """Simulate two trials, test the first's genes with DESeq2, compare methods, and report."""
    cohort, other = datasets.simulate(240), datasets.simulate(120, seed=1)
    differential = _differential_expression(cohort)
    result = compare(cohort, validate=other, repeats=3, jobs=jobs)
    result.write(folder, overwrite=overwrite, sections=[differential])
    return result


def _differential_expression(cohort: AnnData) -> Section:
    title = "Differential expression"
    if reason := r.unavailable("DESeq2"):
        return Section(title, [Text(f"DESeq2 was not run: {reason}")])
    genes = r.deseq2(cohort, design="~ sex + responder", contrast=("responder", True, False))
    genes["planted programme"] = cohort.var["programme"]
    hits = genes[genes["p_adjusted"] < _FDR].sort_values("p_value")
    planted = (hits["planted programme"] != "none").sum()
    text = (
        f"DESeq2, with the design ~ sex + responder, finds {len(hits)} of {len(genes):,} genes at "
        f"an FDR of {_FDR}; {planted} of them belong to a planted programme. This table uses all "
        "patients, so none of the methods above draws on it."
    )
    shown = hits[["log2_fold_change", "p_adjusted", "planted programme"]].head(10)
    blocks: list[Block] = [Text(text), TableBlock(shown.rename_axis("gene").reset_index())]
    return Section(title, blocks, "responders against the rest, by DESeq2 in R")
