"""An ArrayExpress experiment: a processed table of genes, and the SDRF that describes samples."""

import re
from pathlib import Path

import pandas as pd

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.datasets.readers import Parts, column_name
from uc_bridge.datasets.supply import Supply
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.layout import split_rows
from uc_bridge.io.tables.text import UNKNOWN, key, lines

_MOST_BROKEN_ROWS = 5


def read(dataset: Dataset, supply: Supply) -> Parts:
    clinical = _read_sdrf(supply.get("clinical", dataset.remote("clinical")), dataset.columns)
    table = _whole_rows(supply.main("expression", dataset.remote("expression")), dataset, supply)
    return Parts(table, clinical, unit=dataset.unit, mapping={"sample": dataset.columns["sample"]})


def _read_sdrf(path: Path, names: dict[str, str]) -> pd.DataFrame:
    """The samples' characteristics. An SDRF repeats column names, and a sample for each file."""
    header, *rows = [row for _, row in split_rows(lines(path), "\t", path)] or [[]]
    if not rows:
        raise InputError(f"{path} describes no samples. Delete it and download it again.")
    cells = pd.DataFrame(rows).reindex(columns=range(len(header) + 1)).fillna("")
    at = {names["sample"]: header.index(column_name(header, names["sample"], path))}
    for position, name in enumerate(header):
        if found := re.fullmatch(r"\s*characteristics\s*\[(.+)\]\s*", name, re.IGNORECASE):
            at.setdefault(found[1].strip(), position)
    time = column_name(at, names["months"], path)
    # A value's unit is in the next column.
    units = set(cells[at[time] + 1].str.strip().str.casefold()) - UNKNOWN
    if not units or not set(map(key, units)) <= {"month", "months"}:
        raise InputError(
            f"{path} does not give '{time}' in months: the column after it holds "
            f"{some(sorted(units)) or 'nothing'}. Use the SDRF as published."
        )
    kept = pd.DataFrame({name: cells[position] for name, position in at.items()})
    return kept.drop_duplicates().reset_index(drop=True)


def _whole_rows(path: Path, dataset: Dataset, supply: Supply) -> Path:
    """A copy without the rows that lack fields, whose values cannot be tied to samples."""
    copy = supply.scratch / path.name.removesuffix(".gz")
    text = (line for line in lines(path) if line.strip())
    broken, whole, ends_broken = [], 0, False
    with copy.open("w", encoding="utf-8", newline="") as out:
        out.write(header := next(text, ""))
        width = header.rstrip().count("\t")
        for line in text:
            if ends_broken := line.rstrip().count("\t") < width:
                broken.append(line.partition("\t")[0].strip())
            else:
                whole += 1
                out.write(line)
    if len(broken) > _MOST_BROKEN_ROWS or (ends_broken and whole + len(broken) < dataset.rows):
        raise InputError(
            f"{path} is damaged or cut short: the rows {some(broken)} lack values. Delete it and "
            "download it again."
        )
    if broken:
        supply.log.append(f"Dropped {len(broken)} genes whose rows lack values: {some(broken)}.")
    return copy if broken else path
