"""The command `fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uc_bridge.cli.cohorts import (
    CohortOutput,
    Maps,
    Recodes,
    check_cohort_output,
    read_maps,
    read_recodes,
    write_and_log,
)
from uc_bridge.cli.options import OverwriteFile


def fetch(
    dataset: Annotated[
        str,
        Argument(
            help="imvigor210, snyder2017, tcga-blca, uromol, or a GEO series such as GSE13507. "
            "GSE19915-GPL3883 picks one platform of a series."
        ),
    ],
    output: CohortOutput,
    path: Annotated[
        Path | None,
        Option(
            "--from",
            help="A folder that holds the source's files, or the main one of them. Nothing is "
            "downloaded then.",
        ),
    ] = None,
    unit: Annotated[
        str | None, Option(help="As for import, where a series' values leave it open.")
    ] = None,
    genes: Annotated[
        Path | None, Option(help="A gene table or probe map, in place of the source's.")
    ] = None,
    maps: Maps = None,
    recodes: Recodes = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Download a public cohort, or read its files from disk."""
    mapping = read_maps(maps)
    check_cohort_output(output, (path, genes))

    from uc_bridge import datasets

    cohort = datasets.fetch(
        dataset, path=path, unit=unit, genes=genes, mapping=mapping, recode=read_recodes(recodes)
    )
    write_and_log(cohort, output, overwrite=overwrite)


COMMANDS = {"fetch": fetch}
