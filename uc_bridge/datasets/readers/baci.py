"""GSE176307, whose TPM table names sequencing runs. A key ties those to the series' patients."""

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.datasets.readers import Parts, column
from uc_bridge.datasets.readers.geo import open_series
from uc_bridge.datasets.supply import Supply
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.samples import match_rows
from uc_bridge.io.tables.table import read_table


def read(dataset: Dataset, supply: Supply) -> Parts:
    """The series' records, each named by its patient's first run."""
    series = open_series(dataset, supply, "clinical").samples
    key = read_table(supply.get("key", dataset.remote("key")))
    runs = column(key, dataset.columns["runs"]).str.findall(r"[^,\s]+")
    runs = runs.set_axis(column(key, dataset.columns["patient"])).explode().dropna().sort_values()
    titles = column(series, "title")
    patients = titles.map(match_rows(titles, list(runs.index.unique())))
    if patients.isna().all():
        raise InputError(f"{key.label} names none of the series' patients. Download it again.")
    if lacking := sorted(titles[patients.isna()]):
        supply.log.append(f"The key has no sequencing run for {some(lacking)}.")
    if (further := runs.index.duplicated()).any():
        supply.log.append(f"Kept the first run of {some(runs.index[further])}.")
    rows = series.cells.assign(patient=patients, sample=patients.map(runs[~further])).dropna()
    rows = rows.reset_index(drop=True)
    tpm = supply.get("expression", dataset.remote("tpm"))
    return Parts(tpm, rows, None, dataset.unit, {"sample": "sample"}, set(rows["sample"]))
