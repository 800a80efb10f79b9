"""The command `profile`."""

from typing import Annotated

import typer
from typer import Option

from uc_bridge.cli.options import CohortFile, Output, Overwrite, Subset, wrapped


def profile(
    cohort: CohortFile,
    output: Output,
    genes: Annotated[
        str | None,
        Option(metavar="A,B", help="The genes of the oncoprint. [default: the 20 most altered]"),
    ] = None,
    batch: Annotated[
        str | None, Option(metavar="COLUMN", help="Colour the principal components by this column.")
    ] = None,
    subset: Subset = None,
    overwrite: Overwrite = False,
) -> None:
    """Describe a cohort: quality, subtypes, immune cells, signatures and mutations."""
    import uc_bridge as ucb

    named = [gene.strip() for gene in genes.split(",") if gene.strip()] if genes else None
    found = ucb.profile(
        cohort, genes=named, batch=batch, subset=subset, output=output, overwrite=overwrite
    )
    typer.echo(f"{wrapped(found.summary())}\n\nThe report is {output / 'report.html'}.")


COMMANDS = {"profile": profile}
