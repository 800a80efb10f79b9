"""How much of a model's input new patients have."""

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.saved.model import Model


def coverages(model: Model, x: Floats) -> pd.DataFrame:
    """Rows of the model's genes, by ways of counting: the share that has a value."""
    table, known = model.inputs.coverages(x), pd.DataFrame(~np.isnan(x), columns=model.genes)
    if (weight := model.method.weight_covered(known)) is not None:
        table["weight"] = weight
    return table


def absent_gene_notes(model: Model, x: Floats, name: str, min_coverage: float) -> list[str]:
    """Name the genes that no patient has, or refuse if they count for too much."""
    absent = np.isnan(x + model.inputs.centre).all(axis=0)
    if not absent.any():
        return []
    shares = coverages(model, np.where(absent, np.nan, 0.0)[None]).iloc[0]
    found = (
        f"'{name}' has {(~absent).sum():,} of the model's {absent.size:,} genes: "
        f"{', '.join(f'{share:.1%} of the {what}' for what, share in shares.items())} "
        f"(absent or unusable: {some(np.array(model.genes)[absent])})."
    )
    if absent.all() or shares.min() < min_coverage:
        raise InputError(
            f"{found} That is too little coverage: it takes {min_coverage:.0%}. Check that the "
            "cohort has gene symbols, or train with it as --target, which keeps to shared genes."
        )
    return [found]
