"""IMvigor210's FoundationOne calls: `fmone.RData` of IMvigor210CoreBiologies."""

import os
import re
from pathlib import Path

from uc_bridge.errors import InputError
from uc_bridge.io.extras.mutations.calls import Mutations
from uc_bridge.r.errors import RError
from uc_bridge.r.namespaces import source
from uc_bridge.r.packages import require
from uc_bridge.runtime.software import SCRIPTS

# The first pattern that a protein change meets gives its kind.
_PATTERNS = {
    "promoter": r"promoter",
    "splice site": r"splice",
    "frameshift": r"fs",
    "other": r"^\*|^M1(?!\d)|\?$",
    "nonsense": r"\*$",
    "in-frame": r"del|ins|dup|>",
    "missense": r"^[A-Z]\d+[A-Z]$",
}


def read_fmone(path: str | os.PathLike[str]) -> Mutations:
    """Read IMvigor210's known and likely drivers, and its copy-number calls. This needs R.

    Parameters
    ----------
    path
        `fmone.RData` of IMvigor210CoreBiologies.

    Returns
    -------
    The calls, for `add_mutations`. They join a cohort by patient, since their sample IDs are not
    those of the expression data.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    require()
    remedy = "Use data/fmone.RData of IMvigor210CoreBiologies."
    try:
        read = source(SCRIPTS / "fmone.R").read_fmone(path.resolve())
    except RError as error:
        raise InputError(f"{path} cannot be read as R data ({error}). {remedy}") from error
    if read is None:
        raise InputError(f"{path} holds no FoundationOne calls. {remedy}")
    calls = read["calls"]
    calls = calls.assign(site=calls["change"].str.split("; *")).explode("site", ignore_index=True)
    is_short = calls["assay"].str.endswith("_short")
    change = calls["site"].str.replace(r"^.*_p\.|\([^()]*\)$", "", regex=True)
    calls["kind"] = change.map(_kind).where(is_short, calls["assay"])
    calls["change"] = change.where(is_short, calls["site"])
    calls["site"] = calls["gene"] + " " + calls["site"]
    patients = dict(read["samples"].to_numpy())
    return Mutations(
        path.name,
        calls[["sample", "gene", "kind", "change", "site"]],
        sorted(patients),
        panel=sorted(read["genes"]["gene"]),
        patients=patients,
        drivers_only=True,
    )


def _kind(change: str) -> str:
    return next((kind for kind, form in _PATTERNS.items() if re.search(form, change)), "other")
