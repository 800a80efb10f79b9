"""The candidate genes: differentially expressed, ranked by BW ratio, and tested for shift."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.cohort import Floats, outcome, values
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.models.features import usable_genes
from uc_bridge.models.logitda.standardise import Domains
from uc_bridge.stats.shift import ks_p_values

PACKAGES = {"deseq2": "DESeq2", "limma": "limma"}

# HGNC has since renamed the HIST genes, and a cohort's choice of names must change nothing.
_UNINFORMATIVE = re.compile(
    r"HIST\d|LOC\d|(H2A|H2B|H3|H4)C\d|(H1-[1-6]|H1-12P|H2ACP1|H2AW|H2BP[126]|H2BU1|H3-[247]"
    r"|H3P4|H3P26|H4-16)$"
)


def is_informative(gene: str) -> bool:
    return not _UNINFORMATIVE.match(gene)


def choose_test(cohort: AnnData, test: str) -> str:
    return test if test != "auto" else "deseq2" if "counts" in cohort.layers else "limma"


def bw_ratio(x: Floats, y: Floats) -> Floats:
    """Each column's sum of squares between the two classes, over that within them."""
    classes = [x[y == label] for label in (0, 1)]
    between = sum(len(part) * (part.mean(axis=0) - x.mean(axis=0)) ** 2 for part in classes)
    within = sum(len(part) * part.var(axis=0) for part in classes)
    with np.errstate(divide="ignore"):
        return np.asarray(between / within)


def rank_candidates(
    domains: Domains, *, test: str, fdr: float, count: int, min_genes: int
) -> tuple[pd.DataFrame, list[str]]:
    """The `count` best genes in order, with the evidence for each, and notes on the selection."""
    cohort, test = domains.training, choose_test(domains.training, test)
    table = _differential(cohort, usable_genes(cohort), test, fdr)
    informative = [gene for gene in table.index[table["p_value"].notna()] if is_informative(gene)]
    table = table.loc[domains.usable(informative)]
    why = "" if "counts" in cohort.layers else ", as the cohort has no counts"
    notes = [f"genes were tested by {PACKAGES[test]}{why}"]
    chosen = table[table["p_adjusted"] < fdr]
    if len(chosen) < min_genes:
        chosen = table.sort_values("p_value", kind="stable").head(min_genes)
        notes.append(
            f"under {min_genes} genes passed FDR < {fdr:g}, "
            f"so the {min_genes} smallest p-values were taken"
        )
    here, there = domains.references(chosen.index.tolist())
    chosen = chosen.assign(
        bw_ratio=bw_ratio(here.matrix(cohort), outcome(cohort, "response").event),
        ks_p=np.nan
        if domains.target is None
        else ks_p_values(here.z_scores(cohort), there.z_scores(domains.target)),
    )
    return chosen.sort_values("bw_ratio", ascending=False, kind="stable").head(count), notes


def _differential(cohort: AnnData, genes: Sequence[str], test: str, fdr: float) -> pd.DataFrame:
    columns = ["log2_fold_change", "p_value", "p_adjusted"]
    by_counts = test == "deseq2" and "counts" in cohort.layers
    if by_counts:
        complete = cohort.var_names[~np.isnan(values(cohort, "counts")).any(axis=0)]
        genes = pd.Index(genes).intersection(complete, sort=False).tolist()
    x: np.ndarray = gene_matrix(cohort, genes, "counts" if by_counts else None)
    if by_counts and np.array_equal(x, single := x.astype(np.float32)):
        x = single  # It waits beside R for most of the fit.
    part = AnnData(
        x,
        obs=pd.DataFrame({"responder": outcome(cohort, "response").event == 1}, cohort.obs_names),
        var=pd.DataFrame(index=pd.Index(genes, dtype=object)),
        layers={"counts": x} if by_counts else None,
    )
    if not part.n_vars:
        return pd.DataFrame(columns=columns, dtype=float)
    contrast = ("responder", True, False)
    if test == "limma":
        table = r.limma(part, design="~ responder", contrast=contrast)
    else:
        table = r.deseq2(part, design="~ responder", contrast=contrast, alpha=fdr, jobs=1)
    table.attrs = {}  # pandas would copy them at every step.
    return table[columns]
