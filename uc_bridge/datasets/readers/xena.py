"""A TCGA study at UCSC Xena: GDC's STAR counts, and outcomes from the Clinical Data Resource."""

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.datasets.readers import Parts, column
from uc_bridge.datasets.supply import Supply
from uc_bridge.errors import InputError
from uc_bridge.io.tables.table import read_table


def read(dataset: Dataset, supply: Supply) -> Parts:
    table = read_table(supply.get("clinical", dataset.remote("clinical")))
    study = dataset.columns["study_value"]
    rows = table.cells[column(table, dataset.columns["study"]).str.upper() == study]
    if rows.empty:
        raise InputError(f"{table.label} has no rows of the study {study}. Download it again.")
    rows = rows.loc[:, (rows != "").any()].reset_index(drop=True)
    genes = supply.get("genes", dataset.remote("genes"))
    counts = supply.main("expression", dataset.remote("expression"))
    return Parts(counts, rows, genes, dataset.unit)
