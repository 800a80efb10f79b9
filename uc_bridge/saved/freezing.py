"""Recording what a fitted method reads, and how those values were spread where it was made."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import Method
from uc_bridge.models.needs import Needs
from uc_bridge.pp.scales import best_scale
from uc_bridge.saved.inputs import Inputs, burden_medians, field_limits, typical_value


def inputs_of(method: Method, needs: Needs, training: AnnData, home: AnnData) -> Inputs:
    """`training` is what the method was given. `home` is the whole cohort that scales its genes."""
    reads = method.reads()
    genes, fields, scaling = reads.genes, reads.fields, reads.scaling
    scale = reads.scale or best_scale(training)
    if scaling == "frozen" and needs.scale != "any":
        scaling = "levels"
    elif scaling == "frozen" and scale == "zscore":
        scaling = "within-cohort"
    counted = shares(genes, needs.gene_lists, method.importances().abs().to_dict())
    if weights := needs.gene_weights:
        ours = {name: gene for gene, name in match_genes(weights, pd.Index(genes)).items()}
        counted = {"weight": np.abs([weights[ours[gene]] for gene in genes])}
    if scaling == "ranks":
        del counted["genes"]  # The method checks for itself that it has enough to rank among.
    units = info(training).field_units
    return Inputs(
        genes=genes,
        scale=scale,
        scaling=scaling,
        centre=np.empty(0),
        spread=np.empty(0),
        shares=counted,
        panel=[],
        fields={name: typical_value(training.obs[name]) for name in fields},
        field_units={name: units[name] for name in fields if name in units},
        burden_medians=burden_medians(training, fields),
        blocks=reads.blocks,
        required=[name for name in fields if name in needs.fields],
        field_limits=field_limits(training, fields),
        optional_genes=needs.optional_genes,
    ).measured_on(home)


def shares(
    genes: list[str], lists: Mapping[str, Sequence[str]], weights: Mapping[str, float]
) -> dict[str, Floats]:
    """Coverage counts all genes, and then each published list, or else the learned weights."""
    counted = {"genes": np.ones(len(genes))}
    for name, members in lists.items():
        found = set(match_genes(members, pd.Index(genes)).values())
        counted[f"genes of {name}"] = np.array([gene in found for gene in genes], dtype=float)
    if not lists:
        counted["weight"] = np.array([weights.get(gene, 0.0) for gene in genes])
    return {name: share for name, share in counted.items() if share.any()}
