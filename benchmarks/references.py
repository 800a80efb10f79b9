"""Agreement with the authors' R code, and speed. Usage: references.py COHORT.h5ad SOURCES

SOURCES holds clones of consensusMIBC, quantiseqr and MCPcounter, under those names. R needs the
package limSolve. The R code finds genes letter by letter, so it gets them as its own tables spell
them.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.genes.matching import match_genes
from uc_bridge.io.references import consensus_centroids, quantiseq_symbols, til10

OURS = {
    "consensus": ucb.tl.consensus_subtypes,
    "mcp-counter": lambda cohort: ucb.tl.deconvolve(cohort, method="mcp-counter"),
    "quantiseq": ucb.tl.deconvolve,
}


def respelt(table: pd.DataFrame, names) -> pd.DataFrame:
    return table.rename(
        columns={ours: theirs for theirs, ours in match_genes(names, table.columns).items()}
    )


def as_in_2017(tpm: pd.DataFrame, sources: Path) -> pd.DataFrame:
    """Genes that were renamed after quanTIseq's table of symbols was made get a name from it."""
    table = pd.read_csv(
        sources / "quantiseqr/inst/extdata/HGNC_genenames_20170418.txt.gz", sep="\t"
    )
    approved = pd.Index(table.loc[table["Status"] == "Approved", "ApprovedSymbol"]).unique()
    tpm = respelt(tpm, til10().profiles.index)
    renamed = [gene for gene in tpm if gene not in approved and gene in quantiseq_symbols()]
    # Outside the signature, a gene's name only decides whether it counts in the total.
    free = approved.difference(tpm.columns).difference(til10().profiles.index)
    # R takes minutes to look for all the unknown symbols, so it gets only the most expressed.
    unknown = tpm.columns.difference([*quantiseq_symbols(), *til10().profiles.index])
    tpm = tpm.drop(columns=tpm[unknown].mean().sort_values().index[:-100])
    return tpm.rename(columns=dict(zip(renamed, free, strict=False)))


def write_inputs(cohort, sources: Path, work: Path) -> None:
    markers = pd.read_csv(sources / "MCPcounter/Signatures/genes.txt", sep="\t")["HUGO symbols"]
    tables = {
        "consensus": respelt(cohort.to_df(), consensus_centroids().index),
        "mcp-counter": respelt(cohort.to_df(), markers.drop(markers.index[markers == "C"])).rename(
            columns={"CAVIN2": "C"}
        ),
        "quantiseq": as_in_2017(cohort.to_df("tpm").dropna(axis=1), sources),
    }
    for name, table in tables.items():
        np.ascontiguousarray(table, dtype=float).tofile(work / name)
        (work / f"{name}.genes").write_text("\n".join(table.columns) + "\n")


def main(path: str, sources: Path, work: Path) -> None:
    cohort = ucb.io.load_cohort(path)
    write_inputs(cohort, sources, work)
    script = Path(__file__).with_suffix(".R")
    printed = subprocess.check_output(["Rscript", script, sources, work], text=True)
    for name, r_seconds in map(str.split, printed.splitlines()):
        seconds = []
        for _ in range(3):
            start = time.process_time()
            ours = OURS[name](cohort)
            seconds.append(time.process_time() - start)
        theirs = pd.read_csv(work / f"{name}.csv").set_axis(ours.index)
        theirs = theirs.rename(columns={"separationLevel": "separation"})
        if name == "consensus":
            same = theirs["consensusClass"].fillna("") == ours["class"].astype(object).fillna("")
            print(f"The class is the same for {same.sum()} of {len(same)} tumours.")
        shared = ours.columns.intersection(theirs.columns)
        print(
            f"{name}: {len(shared)} columns differ by at most "
            f"{(ours[shared] - theirs[shared]).abs().max(axis=None):.0e}; {min(seconds):.3f} s "
            f"against {float(r_seconds):.3f} s in R, "
            f"{float(r_seconds) / min(seconds):.1f} times as fast"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(sys.argv[2]), Path(folder))
