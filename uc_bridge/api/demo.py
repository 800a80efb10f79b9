"""The demo: the whole job on simulated trials."""

from dataclasses import replace
from pathlib import Path

from anndata import AnnData

from uc_bridge import datasets, r
from uc_bridge.api.compare import compare
from uc_bridge.api.results import Comparison
from uc_bridge.cohort import info, set_info
from uc_bridge.report.page import Block, Section, TableBlock, Text

_FDR = 0.05
_COLUMNS = {
    "log2_fold_change": "Log2 fold change",
    "p_adjusted": "Adjusted p",
    "programme": "Planted programme",
}
_KEY = {
    "Log2 fold change": "Expression in responders against non-responders. 1 is twice as much.",
    "Planted programme": "The group of genes through which the simulation affects response.",
}
_TRIALS = {"Trial A": 240, "Trial B": 200, "Trial C": 160}


def demo(folder: Path, *, jobs: int | None = None, overwrite: bool = False) -> Comparison:
    """Simulate three trials, compare methods on the first, validate on the others, and report."""
    cohort, *others = (_trial(name, n, seed) for seed, (name, n) in enumerate(_TRIALS.items()))
    differential = _differential_expression(cohort)
    result = compare(cohort, validate=others, repeats=2, jobs=jobs)
    result.write(folder, overwrite=overwrite, sections=[differential])
    return result


def _trial(title: str, n_patients: int, seed: int) -> AnnData:
    cohort = datasets.simulate(n_patients, seed=seed)
    set_info(cohort, replace(info(cohort), display_name=title))
    return cohort


def _differential_expression(cohort: AnnData) -> Section:
    title = "Differential expression"
    if reason := r.unavailable("DESeq2"):
        return Section(title, [Text(f"DESeq2 was not run: {reason}")])
    genes = r.deseq2(cohort, design="~ sex + responder", contrast=("responder", True, False))
    genes["programme"] = cohort.var["programme"]
    hits = genes[genes["p_adjusted"] < _FDR].sort_values("p_value")
    planted = (hits["programme"] != "none").sum()
    text = (
        f"DESeq2, with the design ~ sex + responder, finds {len(hits)} of {len(genes):,} genes at "
        f"an FDR of {_FDR}; {planted} of them belong to a gene programme that the simulation "
        f"planted. This table uses all patients of {info(cohort).title}, so none of the methods "
        "above draws on it."
    )
    shown = hits[list(_COLUMNS)].head(10).rename(columns=_COLUMNS).rename_axis("Gene").reset_index()
    blocks: list[Block] = [Text(text), TableBlock(shown, key=_KEY)]
    return Section(title, blocks, "responders against the rest, by DESeq2 in R")
