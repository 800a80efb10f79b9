"""GSE176307, whose TPM table names sequencing runs. A key ties those to the series' patients."""

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.datasets.readers import Parts, column
from uc_bridge.datasets.readers.geo import open_series
from uc_bridge.datasets.supply import Supply
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.table import read_table


def read(dataset: Dataset, supply: Supply) -> Parts:
    names = dataset.columns
    samples = open_series(dataset, supply, "clinical").samples
    titles = column(samples, "title")
    patients = titles.str.extract(names["title"], expand=False)
    if patients.isna().any():
        raise InputError(
            f"{samples.label} has titles that name no patient: {some(titles[patients.isna()], 3)}. "
            "The source has changed its layout, so use `uc-bridge import`."
        )
    key = read_table(supply.get("key", dataset.remote("key")))
    runs = column(key, names["runs"]).set_axis(column(key, names["patient"]))
    runs = runs.str.split(",").explode().str.strip().sort_values()
    runs = runs[(runs != "") & (runs.index != "")]
    if (shared := runs.groupby(runs).transform(lambda run: run.index.nunique()) > 1).any():
        raise InputError(
            f"{key.label} gives {some(runs[shared])} to several patients. Download it again."
        )
    first = runs[~runs.index.duplicated()]
    rows = samples.cells.assign(patient=patients, sample=patients.map(first))
    if lacking := sorted(patients[rows["sample"].isna()]):
        supply.log.append(f"The key has no sequencing run for {some(lacking)}.")
    if twice := sorted({*runs.index[runs.index.duplicated()], *patients[patients.duplicated()]}):
        supply.log.append(f"Kept the first run and the first GEO record of {some(twice)}.")
    rows = rows.dropna(subset="sample").drop_duplicates("patient").reset_index(drop=True)
    if rows.empty:
        raise InputError(f"{key.label} names none of the series' patients. Download it again.")
    tpm = supply.get("expression", dataset.remote("tpm"))
    members = rows["sample"].tolist()
    return Parts(tpm, rows, unit=dataset.unit, mapping={"sample": "sample"}, members=members)
