"""Working out from a fitted method what it reads."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import Method
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.logitda.standardise import Reference
from uc_bridge.models.markers import Marker
from uc_bridge.models.primus.estimator import Primus
from uc_bridge.models.spec import Needs
from uc_bridge.saved.inputs import (
    PANEL,
    TPM,
    Inputs,
    Scaling,
    burden_medians,
    typical_value,
)
from uc_bridge.saved.kinds import pieces


def inputs_of(method: Method, needs: Needs, training: AnnData, home: AnnData) -> Inputs:
    """`training` is what the method was given. `home` is the whole cohort that scales its genes."""
    state = list(pieces(method))[1:]
    genes = sorted(
        {gene for piece in state for gene in getattr(piece, "genes", ())}
        | set(getattr(method, "genes_", ()) if not state else ())
    )
    fields = [name for piece in state for name in getattr(piece, "fields", ())]
    if isinstance(method, Marker):
        fields = [method.field]
    elif isinstance(method, Integrated):
        genes, fields = sorted({*genes, *method.programmes_.background}), method.fields_
    scale, scaling = _scale(method, needs, training)
    counted = shares(genes, needs.gene_lists, method.importances().abs().to_dict())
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
        panel=sorted(home.var_names) if scale == PANEL and genes else [],
        fields={name: typical_value(training.obs[name]) for name in fields},
        field_units={name: units[name] for name in fields if name in units},
        burden_medians=burden_medians(training, fields),
        blocks={k: v for piece in state for k, v in getattr(piece, "blocks", {}).items()},
        required=[name for name in fields if name in needs.fields],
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


def _scale(method: Method, needs: Needs, training: AnnData) -> tuple[str, Scaling]:
    if isinstance(features := getattr(method, "features_", None), Reference):
        return features.scale, "within-cohort"
    scale = TPM if "tpm" in training.layers else info(training).scale
    if needs.scale != "any" or isinstance(method, Primus):
        return scale, "levels"
    if isinstance(method, Integrated) and method.programmes_.background:
        return scale, "ranks"
    return scale, "within-cohort" if scale == "zscore" else "frozen"
