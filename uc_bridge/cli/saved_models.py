"""The commands `train`, `predict` and `formula`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.options import (
    AllVisits,
    Cache,
    CohortFile,
    DerivedFrom,
    Folds,
    Jobs,
    OverwriteFile,
    Resistance,
    Response,
    RTimeout,
    Scheduler,
    Seed,
    Subset,
    WeightsUnit,
    about,
)

Coverage = Annotated[float, Option(metavar="SHARE", help="How many of the genes must be measured.")]
ModelName = Annotated[
    str, Argument(help="A file from `train` or `discover`, or ucb-response, logitda49 or risk8.")
]


def train(
    cohort: CohortFile,
    method: Annotated[
        str, Option(metavar="M", help="A name from `uc-bridge methods`, or a signature's file.")
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    endpoint: Annotated[
        str | None, Option(metavar="response|os|pfs|dss", help="[default: the method's own]")
    ] = None,
    subset: Subset = None,
    all_visits: AllVisits = False,
    target: Annotated[
        Path | None,
        Option(
            metavar="D.h5ad",
            help="The cohort to be scored. LogitDA adapts to it; others keep to its genes.",
        ),
    ] = None,
    resistance: Resistance = None,
    response: Response = None,
    derived_from: DerivedFrom = None,
    weights_unit: WeightsUnit = None,
    repeats: Annotated[
        int, Option(metavar="N", help="Rounds of cross-validation; 0 skips it.")
    ] = 5,
    folds: Folds = 5,
    min_coverage: Coverage = 0.8,
    keep_ids: Annotated[
        bool,
        Option(
            "--keep-ids",
            help="Store hashes of the training IDs, for `predict` to flag. They can be recovered.",
        ),
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Fit one method on a whole cohort, and save the model."""
    from uc_bridge.api.train import train
    from uc_bridge.runtime.settings import running

    with running(scheduler=scheduler, cache=cache, r_timeout=r_timeout):
        model = train(
            cohort,
            method,
            endpoint=endpoint,
            subset=subset,
            all_visits=all_visits,
            target=target,
            about=about(resistance, derived_from, weights_unit, response),
            repeats=repeats,
            folds=folds,
            min_coverage=min_coverage,
            keep_ids=keep_ids,
            seed=seed,
            jobs=jobs,
            output=output,
            overwrite=overwrite,
        )
    typer.echo(f"{model.summary()}\n\nModel: {output}")


def predict(
    model: ModelName,
    cohort: CohortFile,
    output: Annotated[
        Path, Option("-o", "--output", metavar="SCORES.tsv", help="The table to write.")
    ],
    reference: Annotated[
        Path | None,
        Option(metavar="R.h5ad", help="Scale the genes by these patients, measured alike."),
    ] = None,
    response_rate: Annotated[
        float | None,
        Option(metavar="SHARE", help="The response rate where you work, such as 0.3."),
    ] = None,
    pages: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a printable page for each patient.")
    ] = None,
    top: Annotated[int, Option(metavar="N", help="Contributing features to name.")] = 5,
    min_coverage: Coverage = 0.8,
    overwrite: OverwriteFile = False,
) -> None:
    """Score patients with a saved or a published model."""
    from uc_bridge.api.predict import predict

    table = predict(
        cohort,
        model,
        reference=reference,
        response_rate=response_rate,
        pages=pages,
        top=top,
        min_coverage=min_coverage,
        output=output,
        overwrite=overwrite,
    )
    typer.echo(f"Scored {table['score'].count()} of {len(table)} samples.")
    if table["call"].count():
        typer.echo(f"Above the model's threshold: {table['call'].sum()}.")
    typer.echo(f"Scores: {output}")
    if pages:
        typer.echo(f"Pages: {pages}")


def formula(
    model: ModelName,
    inputs: Annotated[
        str | None,
        Option(metavar="A,B", help="What the patient has, as in genes,tmb. [default: everything]"),
    ] = None,
    z_scores: Annotated[
        bool, Option("--z-scores", help="For ucb-response, the form that goes with a reference.")
    ] = False,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE.tsv", help="Write the coefficients.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Print a model's coefficients, intercept and cut-off, to apply it by hand."""
    from uc_bridge.api.arguments import check_not_an_input
    from uc_bridge.api.train import formula
    from uc_bridge.runtime.output import save_table

    found = formula(model, inputs=inputs, z_scores=z_scores)
    if output is None:
        typer.echo(found)
        return
    check_not_an_input(output, [model])
    save_table(found.table(), output, overwrite=overwrite)
    typer.echo(f"{found.instructions()}\n\nCoefficients: {output}")


COMMANDS = {"train": train, "predict": predict, "formula": formula}
