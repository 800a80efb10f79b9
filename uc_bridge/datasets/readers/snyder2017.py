"""The tables that Snyder et al. published, whose counts have a row per gene and patient."""

import pandas as pd

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.datasets.readers import Parts, column
from uc_bridge.datasets.supply import Supply
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.io.tables.table import Table, read_table


def read(dataset: Dataset, supply: Supply) -> Parts:
    names = dataset.columns
    clinical, burdens = (
        read_table(supply.get(role, dataset.remote(role))) for role in ("clinical", "burdens")
    )
    long = read_table(supply.main("expression", dataset.remote("expression")))
    genes, patients, values = (column(long, names[role]) for role in ("gene", "patient", "value"))
    counts = pd.Series(long.numbers(str(values.name)), [genes.rename("gene"), patients])
    if counts.index.has_duplicates:
        repeated = counts.index[counts.index.duplicated()].map(" in ".join)
        raise InputError(f"{long.label} repeats {some(repeated, 3)}. Use the file as published.")
    wide = counts.unstack().rename_axis(columns=None)
    return Parts(wide, _joined(clinical, burdens, names["patient"]), unit=dataset.unit)


def _joined(clinical: Table, burdens: Table, patient: str) -> pd.DataFrame:
    ours, theirs = column(clinical, patient), column(burdens, patient)
    spelling = match_samples(theirs, ours)
    if absent := sorted(set(ours) - set(spelling.values())):
        raise InputError(f"{burdens.label} has no row for {some(absent)}. Download it again.")
    added = burdens.cells.drop(columns=theirs.name).assign(**{str(ours.name): theirs.map(spelling)})
    return clinical.cells.merge(added, "left", on=str(ours.name))
