"""A reader for each layout of source files: `read(dataset, supply) -> Parts`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.table import Source, Table
from uc_bridge.io.tables.text import key


@dataclass(frozen=True)
class Parts:
    """What a cohort is made of."""

    expression: Source | None
    clinical: Source | None = None
    genes: Source | None = None
    unit: str | None = None
    mapping: dict[str, str] = field(default_factory=dict)
    members: Collection[str] | None = None
    """The samples that belong to the cohort, if the expression table has others."""
    known_genes: Collection[str] = ()
    """Rows that are genes, although they could pass for clinical values, as CRP does."""
    mutations: Path | None = None
    needs_mutations: bool = True
    """If False, calls that cannot be read are only logged."""
    gene_sets: dict[str, list[str]] = field(default_factory=dict)


def column_name(names: Collection[str], name: str, label: object) -> str:
    """A column that the source is known to have, as this table spells it."""
    for given in names:
        if key(given) == key(name):
            return given
    raise InputError(
        f"{label} has no column '{name}'. It has {some(names, 20)}. Check that it is the right "
        "file. If the source has changed its layout, use `uc-bridge import`."
    )


def column(table: Table, name: str) -> pd.Series:
    return table.cells[column_name(table.cells.columns, name, table.label)]
