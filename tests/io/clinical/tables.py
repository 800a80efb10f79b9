"""Small clinical tables, and what importing them gives."""

import numpy as np
import pandas as pd

from uc_bridge.cli.options import as_flags
from uc_bridge.cohort import info
from uc_bridge.errors import options_worded
from uc_bridge.io import read_cohort

MONTH = 365.25 / 12


def expression(samples, genes=("CD8A",)):
    values = np.random.default_rng(0).normal(6, 1, (len(genes), len(samples)))
    return pd.DataFrame(values, index=list(genes), columns=list(samples))


def cohort_with(columns, recode=None, **mapping):
    clinical = pd.DataFrame(columns)
    if "sample" not in clinical:
        clinical["sample"] = [f"s{i}" for i in clinical.index]
    values = expression(clinical["sample"].unique())
    clinical = clinical.iloc[::-1].reset_index(drop=True)
    with options_worded(as_flags):
        return read_cohort(values, clinical=clinical, unit="log2", mapping=mapping, recode=recode)


def listed(column):
    return column.astype(object).where(column.notna(), None).tolist()


def log_of(cohort):
    return "\n".join(info(cohort).log)
