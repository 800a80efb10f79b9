"""The objects and gene lists in `.rds` and `.RData` files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from uc_bridge.errors import InputError
from uc_bridge.r import experiments
from uc_bridge.r.calls import call_package_script, require, source
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import SCRIPTS
from uc_bridge.r.installation import require as require_installed


@dataclass(frozen=True)
class Stored:
    """An object in a file."""

    content: Any
    """A cohort's parts, for `experiments.to_anndata`; otherwise an `RObject`."""
    name: str
    r_class: str
    kind: str
    """`experiment` (assays with samples and genes), `table` (matrix or data frame) or `other`."""
    shape: list[int]
    assays: list[str]
    is_cohort: bool
    on_array: bool


def list_objects(file: Path) -> list[Stored]:
    require("base")
    try:
        listed = call_package_script("base", "list_objects", file, file.suffix.lower() == ".rds")
        return [Stored(**found) for found in listed]
    except RError as error:
        raise InputError(
            f"R cannot open {file}. {error}\nA file from saveRDS() must end in .rds, and one from "
            "save() in .RData. If it does, copy it again or install the package that R names."
        ) from error


def read_frame(file: Path, stored: Stored) -> pd.DataFrame:
    """A matrix or data frame, indexed by its row names if it has them."""
    found = call_package_script("base", "read_frame", stored.content)
    if "table" in found:
        frame = found["table"]
    elif found["columns"]:
        columns = ["" if name is pd.NA else name for name in found["columns"]]
        frame = pd.DataFrame(found["values"], columns=columns)
    else:
        raise _unnamed(file, "column")
    return frame.set_axis(found["rows"]) if found["rows"] else frame


def read_experiment(
    file: Path, stored: Stored, assays: Sequence[str]
) -> tuple[dict[str, np.ndarray], pd.DataFrame, pd.DataFrame]:
    """These assays (dense, samples by genes), the samples and the genes."""
    parts = stored.content
    if not stored.is_cohort:
        parts = call_package_script("base", "read_experiment", parts, list(assays))
    for side, name in (("obs", "column"), ("var", "row")):
        if parts[f"{side}_names"] is None:
            raise _unnamed(file, name)
    dense = {
        name: experiments.by_sample(assay.toarray() if issparse(assay) else assay)
        for name, assay in dict(parts["assays"]).items()
        if name in assays
    }
    return dense, experiments.annotations(parts, "obs"), experiments.annotations(parts, "var")


def _unnamed(file: Path, side: str) -> InputError:
    return InputError(f"{file} has a matrix with no {side} names. Set its dimnames in R.")


def read_gene_lists(file: Path) -> dict[str, list[str]]:
    require_installed()
    try:
        rows = source(SCRIPTS / "gene_lists.R").read_gene_lists(file.resolve())
    except RError as error:
        raise InputError(f"{file} cannot be read as R data ({error}). Copy it again.") from error
    if rows is None:
        raise InputError(f"{file} does not hold one named list of gene symbols. Copy it again.")
    by_set = rows.groupby("set", sort=False)["gene"]
    return {str(name): list(dict.fromkeys(genes)) for name, genes in by_set}
