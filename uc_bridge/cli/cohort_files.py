"""What the commands that make a cohort share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uc_bridge.errors import InputError, UcBridgeError

if TYPE_CHECKING:
    from anndata import AnnData

CohortOutput = Annotated[
    Path, typer.Option("--output", "-o", help="The cohort to write: .h5ad, or .rds for R.")
]
Maps = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="The clinical column for a field, such as os_days=futime or sample=ID. "
        "FIELD= leaves the field out. Repeat as needed.",
    ),
]
Recodes = Annotated[
    list[str] | None,
    typer.Option(
        "--recode",
        metavar="FIELD:OLD=NEW",
        help="Read a field's value OLD as NEW, such as recist:MR=SD. FIELD:OLD= makes it missing. "
        "Repeat as needed.",
    ),
]


def read_recodes(recodes: list[str] | None) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for entry in recodes or ():
        field, _, change = entry.partition(":")
        old, equals, new = (part.strip() for part in change.rpartition("="))  # OLD may be `>=5`.
        if not equals:
            raise InputError(f"Write --recode {entry} as FIELD:OLD=NEW, as in recist:MR=SD.")
        if found.setdefault(field.strip().lower(), {}).setdefault(old, new) != new:
            raise InputError(f"--recode gives {field}:{old} twice. Keep one.")
    return found


def read_maps(maps: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for entry in maps or ():
        field, equals, column = (part.strip() for part in entry.partition("="))
        if not equals:
            raise InputError(f"--map {entry} has no '='. Write FIELD=COLUMN, as in os_days=futime.")
        if mapping.setdefault(field.lower(), column) != column:
            raise InputError(f"--map gives {field} twice. Keep one.")
    return mapping


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    from uc_bridge.io.tables.workbooks import split_part

    read = [split_part(path)[0].resolve() for path in inputs if path]
    if (
        output.suffix.lower() not in (".h5ad", ".rds")
        or output.is_dir()
        or output.resolve() in read
    ):
        raise InputError(
            f"Cannot write the cohort to {output}. Give -o a new file ending in .h5ad or .rds."
        )


def write(cohort: "AnnData", output: Path, *, overwrite: bool) -> None:
    """Write the cohort, and show its log. Unasked, it replaces only its own earlier make."""
    from uc_bridge import io
    from uc_bridge.cohort import info
    from uc_bridge.io.contents import seal

    seal(cohort)
    if output.exists() and not overwrite:
        _check_replaceable(output, cohort)
    (io.write_rds if output.suffix.lower() == ".rds" else io.write_cohort)(cohort, output)
    typer.echo("\n".join([*info(cohort).log, f"Wrote {output}."]))


def _check_replaceable(path: Path, cohort: "AnnData") -> None:
    """Pass only an untouched cohort from the same expression files, with no other sample."""
    from uc_bridge import io
    from uc_bridge.io.contents import can_replace
    from uc_bridge.runtime.output import refuse_edits

    other = InputError(
        f"{path} exists, and was not made from the same expression data. Choose another name, or "
        "pass --overwrite to replace it."
    )
    try:
        earlier = (io.read_cohort if path.suffix.lower() == ".rds" else io.load_cohort)(path)
    except UcBridgeError as error:
        raise other from error
    digests = _expression_digests(earlier)
    same_files = bool(digests) and digests == _expression_digests(cohort)
    if not same_files or not earlier.obs_names.isin(cohort.obs_names).all():
        raise other
    if not can_replace(cohort, earlier):
        refuse_edits([path])


def _expression_digests(cohort: "AnnData") -> set[str]:
    from uc_bridge.cohort import info

    sources, main = info(cohort).sources.items(), "expression" if cohort.n_vars else "clinical"
    return {text.split("sha256:")[-1] for role, text in sources if role.startswith(main)}
