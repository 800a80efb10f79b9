"""The genes that several cohorts have in common, under old or new symbols."""

from collections.abc import Sequence

import pandas as pd

from uc_bridge.genes.matching import match_genes


def shared_genes(measured: Sequence[pd.Index]) -> list[list[str]]:
    """For each cohort, its own names for the shared genes, in the order of the first's names."""
    matches = [_one_to_one(measured[0], other) for other in measured[1:]]
    common = sorted(set(measured[0]).intersection(*matches))
    return [common, *([match[gene] for gene in common] for match in matches)]


def _one_to_one(ours: pd.Index, theirs: pd.Index) -> dict[str, str]:
    """Match genes one to one. If two of ours match one of theirs, the identical name wins."""
    found = pd.Series(match_genes(ours, theirs), dtype=object)
    return dict(found[~found.duplicated(keep=False) | (found.index == found)].items())
