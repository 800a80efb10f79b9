"""NanoString's probes, of which only some measure a gene."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.genes.catalogue import bundled
from uc_bridge.io.expression.source import Expression

CONTROL = re.compile(r"((Positive|Negative)_)?(POS|NEG)_[A-H]([ (._].*)?")

_GENE_CLASS = r"(?i)endogenous|housekeep|reference"


def class_column(cells: pd.DataFrame) -> pd.Series | None:
    """The column that says which probes are endogenous, whatever its heading."""
    for _, column in cells.items():
        if column.head(2000).str.match("(?i)endogenous\\d?s?$").mean() > 0.2:
            return column
    return None


def gene_probes(source: Expression, classes: pd.Series) -> Expression:
    """The endogenous and housekeeping probes, under their genes' names."""
    if classes.str.fullmatch(r"Endogenous\ds").any():
        raise InputError(
            f"{source.label} is a PlexSet lane, which holds eight samples. Export a table with a "
            "column for each sample from nSolver, and import that."
        )
    is_gene = classes.str.match(_GENE_CLASS).to_numpy(dtype=bool)
    kept = source.subset(genes=is_gene)
    names = kept.genes.get("symbol", kept.genes["source_id"]).fillna(kept.genes["source_id"])
    notes = list(source.notes)
    if not is_gene.all():
        notes.append(
            f"Dropped {np.sum(~is_gene)} NanoString controls and other rows that are no genes, of "
            f"the classes {some(sorted(classes[~is_gene]), 10)}."
        )
    genes = kept.genes.assign(symbol=names.map(gene_of))
    return replace(kept, genes=genes, notes=notes, probes=True)


def gene_of(probe: str) -> str:
    """A custom panel's `CD8a` is CD8A and its `HAVCR2/TIM3` is HAVCR2. `FCGR3A/B` is two genes."""
    first, *others = probe.split("/")
    known = bundled()
    if re.fullmatch(r"[A-Z]{2}[A-Z\d]*[a-z]\d?", first) and first.upper() in known.current:
        first = first.upper()
    is_one_gene = not others or any(known.aliases.get(name) == (first,) for name in others)
    return first if is_one_gene else probe
