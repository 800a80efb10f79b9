"""How the counts of all genes follow a selection of them through a pipeline.

Size factors from selected genes alone would take the difference between the classes for depth,
and remove it. So a selector's output refers, in its `attrs`, to the table that it came from.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

_KEY = "all_genes"


@dataclass(frozen=True, eq=False)
class _Shared:
    table: pd.DataFrame

    def __deepcopy__(self, _: object) -> Self:
        # pandas copies `attrs` in every operation.
        return self


def selected(table: pd.DataFrame, columns: np.ndarray, given: Any) -> pd.DataFrame:
    """Some columns of `table`, which is `given` as checked."""
    part = table.loc[:, columns]
    part.attrs = {_KEY: _Shared(with_all_genes(table, given))}
    return part


def with_all_genes(table: pd.DataFrame, given: Any) -> pd.DataFrame:
    """The table from which `given` was selected, if its values are unchanged; otherwise `table`."""
    if (shared := getattr(given, "attrs", {}).get(_KEY)) is None:
        return table
    whole = shared.table
    if whole.index.is_unique and not whole.index.equals(table.index):
        whole = whole.reindex(table.index)
    return whole if whole.reindex(columns=table.columns).equals(table) else table
