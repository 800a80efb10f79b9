"""Named gene lists in an `.RData` file."""

from pathlib import Path

from uc_bridge.errors import InputError
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import SCRIPTS
from uc_bridge.r.namespaces import source
from uc_bridge.r.packages import require as require_installed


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
