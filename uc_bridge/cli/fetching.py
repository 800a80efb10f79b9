"""The command `fetch`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.cohorts import (
    Maps,
    Recodes,
    check_cohort_output,
    read_maps,
    read_recodes,
    write_and_log,
)
from uc_bridge.cli.options import OverwriteFile

if TYPE_CHECKING:
    from uc_bridge.datasets.catalogue import Dataset


_COLUMNS = "{:<23}{:<17}{:>8}  {:<20}{:<10}{:<8}{}"
_HEADER = ("Name", "Cancer", "Patients", "Outcomes", "Data", "Pooled", "Opened")
_KEY = """\
Pooled: `uc-bridge benchmark` uses it by default.
Opened: uc_bridge has been tested on its real files. The others are read by their known layout.
Response is by RECIST unless stated. OS, PFS and DSS are overall, progression-free and \
disease-specific survival.
Any other GEO series can be fetched by its GSE number, and any study of cBioPortal as \
cbioportal:STUDY."""
_WIDTH = 96


def _list(asked: bool) -> None:
    if not asked:
        return
    from uc_bridge.datasets.catalogue import checkpoint_cohorts, find, names

    everything, treated = list(map(find, names())), checkpoint_cohorts()
    with_expression = [dataset for dataset in treated if dataset.has_expression]
    groups = {
        f"Checkpoint inhibitors, with expression ({len({d.study for d in with_expression})} "
        "studies)": with_expression,
        "Checkpoint inhibitors, with TMB alone": [d for d in treated if not d.has_expression],
        "Other copies of those cohorts": [d for d in everything if d.copy_of],
        "Bladder cancer without checkpoint inhibitors": [d for d in everything if not d.treatment],
    }
    for heading, datasets in groups.items():
        typer.echo(f"{heading}\n\n{_COLUMNS.format(*_HEADER)}")
        for dataset in sorted(datasets, key=lambda d: (d.cancer != "urothelial", d.cancer)):
            typer.echo(_entry(dataset))
        typer.echo()
    typer.echo("\n".join(textwrap.fill(line, _WIDTH) for line in _KEY.splitlines()))
    raise typer.Exit


def _entry(dataset: "Dataset") -> str:
    """A row of the table and, below it, what needs sentences."""
    has = {"RNA": dataset.has_expression, "TMB": dataset.has_tmb}
    is_too_long = len(dataset.name) > 22
    row = _COLUMNS.format(
        "" if is_too_long else dataset.name,
        dataset.cancer,
        dataset.patients or "",
        ", ".join(name if name == "response" else name.upper() for name in dataset.outcomes),
        ", ".join(name for name, is_there in has.items() if is_there),
        "yes" if dataset.in_default_pool else "no",
        "yes" if dataset.opened else "no",
    )
    facts = [f"Treatment: {dataset.treatment}."] if dataset.treatment else []
    facts.append(f"{dataset.citation}. Terms: {dataset.terms}.")
    if "response" in dataset.outcomes and not dataset.is_recist:
        facts.append(f"Response is {dataset.response}.")
    if dataset.left_out:
        facts.append(f"Not pooled: {dataset.left_out}")
    below = textwrap.wrap(" ".join(facts), _WIDTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([dataset.name, row, *below] if is_too_long else [row, *below])


def fetch(
    dataset: Annotated[
        str,
        Argument(
            help="A name from --list, any GEO series such as GSE13507, or cbioportal:STUDY. "
            "GSE19915-GPL3883 picks one platform of a series, and cbioportal:STUDY:PROFILE one "
            "of a study's expression profiles."
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="The cohort to write: .h5ad, or .rds for R. Default: NAME.h5ad."
        ),
    ] = None,
    _: Annotated[
        bool, Option("--list", callback=_list, is_eager=True, help="List the public cohorts.")
    ] = False,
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

    from uc_bridge import datasets
    from uc_bridge.datasets.catalogue import find

    output = output or Path(f"{find(dataset).name.replace(':', '-')}.h5ad")
    check_cohort_output(output, (path, genes))

    cohort = datasets.fetch(
        dataset, path=path, unit=unit, genes=genes, mapping=mapping, recode=read_recodes(recodes)
    )
    write_and_log(cohort, output, overwrite=overwrite)


COMMANDS = {"fetch": fetch}
