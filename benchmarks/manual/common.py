"""What the topics' scripts share."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb

Figures = Iterator[tuple[str, object]]


def cohort(name: str) -> AnnData:
    return ucb.io.load_cohort(f"{name}.h5ad")


def protein_coding(data: Path) -> pd.DataFrame:
    """Those rows of TCGA-BLCA's gene table."""
    genes = pd.read_csv(data / "tcga_blca/genes.tsv.gz", sep="\t")
    return genes[genes["biotype"] == "protein_coding"]


def interval(row: pd.Series, column: str, form: str = ".2f") -> str:
    return f"{row[column]:{form}} ({row['low']:{form}} to {row['high']:{form}})"
