"""The commands `merge` and `overlap`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.cohort_files import write
from uc_bridge.cli.options import OverwriteFile
from uc_bridge.errors import InputError


def merge(
    cohorts: Annotated[list[Path], Argument(help="Two cohorts or more, from `uc-bridge import`.")],
    output: Annotated[Path, Option("-o", "--output", metavar="M.h5ad", help="The merged cohort.")],
    method: Annotated[
        str, Option(metavar="scale|quantile|combat", help="How to correct for the cohort.")
    ] = "scale",
    name: Annotated[
        str | None, Option(help="The cohort's name in reports. Default: that of the output.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Merge cohorts on their shared genes, without using outcomes."""
    _check_output(output, (".h5ad",), cohorts)
    from uc_bridge.api.merging.cohorts import merge

    write(merge(cohorts, method=method, name=name or output.stem), output, overwrite=overwrite)


def overlap(
    a: Annotated[Path, Argument(metavar="C.h5ad")],
    b: Annotated[Path, Argument(metavar="D.h5ad")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="PAIRS.tsv", help="sample_a, sample_b and evidence.")
    ],
    overwrite: OverwriteFile = False,
) -> None:
    """Find the patients who are in both cohorts, whatever their IDs."""
    _check_output(output, (".tsv", ".txt"), (a, b))
    from uc_bridge.io import load_cohort
    from uc_bridge.runtime.output import save_table
    from uc_bridge.tl.identity.matches import overlap

    found = overlap(load_cohort(a), load_cohort(b))
    save_table(found.pairs, output, overwrite=overwrite)
    typer.echo(found.summary())
    for ours, theirs, evidence in found.possible.to_numpy():
        typer.echo(f"Possible: {ours} and {theirs} ({evidence})")
    typer.echo(f"Wrote {output}.")


def _check_output(output: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    is_input = output.resolve() in [path.resolve() for path in inputs]
    if output.suffix.lower() not in suffixes or output.is_dir() or is_input:
        raise InputError(f"Cannot write to {output}. Give -o a new file ending in {suffixes[0]}.")


COMMANDS = {"merge": merge, "overlap": overlap}
