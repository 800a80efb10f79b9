"""How many identifiers resolve, and how good the default gene lengths are."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import Figures, protein_coding

import uc_bridge as ucb
from uc_bridge.genes.symbols import default_lengths, load

TUMOURS = 60


def figures(data: Path) -> Figures:
    coding = protein_coding(data)
    trial = pd.read_csv(data / "imvigor210/genes.csv.gz").dropna(subset="symbol")
    counts = pd.read_csv(
        data / "tcga_blca/counts.tsv.gz", sep="\t", index_col=0, usecols=range(TUMOURS + 1)
    )
    yield from identifiers(counts.index, coding, trial)
    yield from lengths(coding, trial[trial["entrez_id"].isin(coding["entrez"])])
    yield from tpm(counts, data / "tcga_blca/genes.tsv.gz")


def identifiers(ids: pd.Index, coding: pd.DataFrame, trial: pd.DataFrame) -> Figures:
    named = ucb.genes.resolve(ids)["symbol"].notna()
    yield "TCGA-BLCA IDs with a symbol", f"{named.sum():,} of {len(named):,}"
    yield "protein-coding ones", f"{named[coding['gene']].sum():,} of {len(coding):,}"
    by_name, by_id = (ucb.genes.resolve(trial[column]) for column in ("symbol", "entrez_id"))
    renamed = by_name["how"].isin(["alias", "previous"]) & by_id["symbol"].notna()
    astray = (by_name["symbol"] != by_id["symbol"])[renamed].sum()
    yield "renamed IMvigor210 symbols", f"{renamed.sum():,}, with {astray} unlike their Entrez ID"


def lengths(coding: pd.DataFrame, trial: pd.DataFrame) -> Figures:
    def default(ids: pd.Series) -> pd.Series:
        symbols = ucb.genes.resolve(ids)["symbol"].fillna("")
        return pd.Series(default_lengths(list(symbols), list(ids), load()), ids.index)

    of_trial = coding["entrez"].map(trial.set_index("entrez_id")["length"])
    ratios = {
        "default against TCGA-BLCA's": default(coding["gene"]) / coding["length"],
        "default against IMvigor210's": default(trial["entrez_id"].astype(str)) / trial["length"],
        "IMvigor210's against TCGA-BLCA's": of_trial / coding["length"],
    }
    for name, ratio in ratios.items():
        yield f"lengths, {name}", f"{ratio.notna().mean():.0%} have both; {agreement(ratio)}"


def tpm(counts: pd.DataFrame, gene_table: Path) -> Figures:
    default, own = ucb.io.read_cohort(counts), ucb.io.read_cohort(counts, genes=gene_table)
    ours, theirs = (each.to_df("tpm").median() for each in (default, own))
    ratio = (ours / theirs[theirs > 1]).dropna()
    yield f"median TPM of the {len(ratio):,} genes above 1 TPM", agreement(ratio)
    for each in (default, own):
        ucb.tl.score_signatures(each)
    ours, theirs = default.obsm["signatures"], own.obsm["signatures"]
    spearman = ours.corrwith(theirs, method="spearman")
    yield f"least Spearman correlation of {spearman.count()} signatures", f"{spearman.min():.3f}"
    yield "median of cyt", f"{ours['cyt'].median():.1f} against {theirs['cyt'].median():.1f}"


def agreement(ratio: pd.Series) -> str:
    fold = np.maximum(ratio, 1 / ratio).dropna()
    return (
        f"median ratio {ratio.median():.2f}; {(fold < 1.25).mean():.0%} within 1.25-fold, "
        f"{(fold < 2).mean():.0%} within 2-fold"
    )
