"""The command `discover`."""

from typing import Annotated

import typer
from typer import Option

from uc_bridge.cli.options import (
    AllVisits,
    Cache,
    Categorical,
    CohortFile,
    Continuous,
    Endpoint,
    Folds,
    Jobs,
    Output,
    Overwrite,
    Repeats,
    RTimeout,
    Scheduler,
    Seed,
    Subset,
    Validate,
    declared,
    wrapped,
)


def discover(
    cohort: CohortFile,
    output: Output,
    endpoint: Endpoint = "response",
    max_genes: Annotated[
        int, Option(metavar="N", help="The most genes that the signature may have.")
    ] = 20,
    candidates: Annotated[
        str | None,
        Option(
            metavar="FILE|A,B",
            help="Choose only among these genes, which you picked without these patients.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="A,B", help="Look for genes that add to these: tmb, pdl1, or any columns."),
    ] = None,
    categorical: Categorical = None,
    continuous: Continuous = None,
    validate: Validate = None,
    holdout: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Search without these samples, then test on them."),
    ] = None,
    subset: Subset = None,
    all_visits: AllVisits = False,
    repeats: Repeats = 5,
    folds: Folds = 5,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: Overwrite = False,
) -> None:
    """Find a small gene signature, and measure it on patients that it has not seen."""
    from uc_bridge.api.discover import discover
    from uc_bridge.runtime.settings import running

    with running(scheduler=scheduler, cache=cache, r_timeout=r_timeout):
        found = discover(
            declared(cohort, output, categorical, continuous),
            endpoint=endpoint,
            max_genes=max_genes,
            candidates=candidates,
            baseline=baseline,
            validate=validate,
            holdout=holdout,
            subset=subset,
            all_visits=all_visits,
            repeats=repeats,
            folds=folds,
            seed=seed,
            jobs=jobs,
            output=output,
            overwrite=overwrite,
        )
    typer.echo(wrapped(found.summary()))
    typer.echo(f"\nSignature: {output / 'signature.csv'}")
    typer.echo(f"Model: {output / 'model.ucb'}")
    typer.echo(f"Report: {output / 'report.html'}")


COMMANDS = {"discover": discover}
