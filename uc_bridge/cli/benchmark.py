"""The command `benchmark`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.options import (
    AllVisits,
    Coverage,
    DerivedFrom,
    Output,
    Overwrite,
    Resistance,
    Response,
    Seed,
    WeightsUnit,
    about,
    wrapped,
)


def benchmark(
    output: Output,
    signatures: Annotated[
        list[str] | None,
        Argument(
            metavar="[SIGNATURE]...",
            help="Files of genes, weights or gene sets; genes, as CXCL9,IFNG; published "
            "signatures; or saved models. With none, the published signatures are ranked.",
        ),
    ] = None,
    cancer: Annotated[
        str | None, Option(metavar="NAME", help="Use only the public cohorts of this cancer.")
    ] = None,
    also: Annotated[
        list[Path] | None, Option(metavar="COHORT.h5ad", help="Add a cohort of yours; repeatable.")
    ] = None,
    cohort: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Use only this public cohort; repeatable. '' uses none."),
    ] = None,
    all_treatments: Annotated[
        bool, Option("--all-treatments", help="Also pool CTLA-4 blockade and combinations.")
    ] = False,
    subset: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Keep these samples of your cohorts; repeatable."),
    ] = None,
    all_visits: AllVisits = False,
    resistance: Resistance = None,
    response: Response = None,
    derived_from: DerivedFrom = None,
    weights_unit: WeightsUnit = None,
    min_coverage: Coverage = 0.8,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Test a signature on the public immunotherapy cohorts, and write a report."""
    from uc_bridge.api.benchmark import benchmark

    result = benchmark(
        signatures[0] if signatures and len(signatures) == 1 else signatures or None,
        cancer=cancer,
        also=also,
        cohorts=",".join(cohort) if cohort else None,
        all_treatments=all_treatments,
        subset=subset,
        all_visits=all_visits,
        about=about(resistance, derived_from, weights_unit, response),
        min_coverage=min_coverage,
        seed=seed,
        output=output,
        overwrite=overwrite,
    )
    typer.echo(f"{wrapped(result.summary())}\n\nReport: {output / 'report.html'}")


COMMANDS = {"benchmark": benchmark}
