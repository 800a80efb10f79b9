"""Cutting a cohort down to what a method declared, so that nothing else can reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.categories import DECLARED
from uc_bridge.cohort import IDENTITY_FIELDS, OUTCOME_FIELDS, info, set_info, values
from uc_bridge.models.base import name_order
from uc_bridge.models.needs import Needs
from uc_bridge.pp.merge_record import MEMBER_COLUMN, merged_by

GENE_COLUMNS = ["length", "source_id"]


@dataclass(frozen=True)
class Declared:
    """The parts of a cohort that some methods may see."""

    columns: NDArray[np.intp]
    """The genes' positions, in name order."""
    fields: list[str]
    layers: list[str]
    blocks: list[str]


def declared(cohort: AnnData, needs: Sequence[Needs], *, outcomes: bool) -> Declared:
    """Columns are chosen, not dropped: a clinical table repeats its outcomes under many names."""
    if any(need.all_genes for need in needs):
        names = cohort.var_names
        columns = np.arange(len(names)) if names.is_monotonic_increasing else name_order(names)
    else:
        genes = sorted({gene for need in needs for gene in need.genes(cohort.var_names)})
        columns = cohort.var_names.get_indexer(genes)
    named = {name for need in needs for name in (*need.fields, *need.optional_fields)}
    fields = [*IDENTITY_FIELDS, *sorted(named - {*IDENTITY_FIELDS, *OUTCOME_FIELDS})]
    if merged_by(cohort) and MEMBER_COLUMN not in fields:
        fields.append(MEMBER_COLUMN)
    if outcomes:
        fields += OUTCOME_FIELDS
    layers = {layer for need in needs for layer in need.layers}
    if any(need.scale == "tpm" for need in needs):
        layers.add("tpm")
    blocks = {name for need in needs for name in need.obsm}
    return Declared(
        columns,
        [name for name in fields if name in cohort.obs],
        sorted(layers & set(cohort.layers)),
        sorted(blocks & set(cohort.obsm)),
    )


def restrict(
    cohort: AnnData, rows: NDArray[np.intp], needs: Sequence[Needs], *, outcomes: bool
) -> AnnData:
    """A copy of those rows with the declared inputs only, genes in name order."""
    wanted = declared(cohort, needs, outcomes=outcomes)
    cells = np.ix_(rows, wanted.columns)
    part = AnnData(
        np.asarray(values(cohort)[cells]),
        obs=cohort.obs[wanted.fields].iloc[rows].copy(),
        var=cohort.var.filter(GENE_COLUMNS).iloc[wanted.columns].copy(),
        layers={name: values(cohort, name)[cells] for name in wanted.layers},
        obsm={name: _block_rows(cohort.obsm[name], rows) for name in wanted.blocks},
    )
    set_info(part, replace(info(cohort), log=()))
    if DECLARED in cohort.uns:
        part.uns[DECLARED] = cohort.uns[DECLARED]
    return part


def take_outcomes(cohort: AnnData, source: AnnData, rows: NDArray[np.intp]) -> None:
    """Give each sample all the outcomes of its row in `source`."""
    for name in cohort.obs.columns.intersection(OUTCOME_FIELDS):
        cohort.obs[name] = source.obs[name].array[rows]


def _block_rows(block: Any, rows: NDArray[np.intp]) -> Any:
    return block.tocsr()[rows] if hasattr(block, "tocsr") else block.take(rows, axis=0)
