"""The command `added-value`."""

from typing import Annotated

import typer

from uc_bridge.cli.options import (
    BASELINE,
    AllVisits,
    Cache,
    Categorical,
    CohortFile,
    Continuous,
    Coverage,
    DerivedFrom,
    Endpoint,
    Folds,
    Jobs,
    Methods,
    Output,
    Overwrite,
    Repeats,
    Resistance,
    Response,
    RTimeout,
    Scheduler,
    Scores,
    Seed,
    Subset,
    Validate,
    WeightsUnit,
    about,
    declared,
    wrapped,
)


def added_value(
    cohort: CohortFile,
    output: Output,
    methods: Methods = None,
    baseline: Annotated[str, BASELINE] = "tmb-clinical",
    categorical: Categorical = None,
    continuous: Continuous = None,
    endpoint: Endpoint = "response",
    validate: Validate = None,
    subset: Subset = None,
    all_visits: AllVisits = False,
    scores: Scores = None,
    resistance: Resistance = None,
    response: Response = None,
    derived_from: DerivedFrom = None,
    weights_unit: WeightsUnit = None,
    repeats: Repeats = 5,
    folds: Folds = 5,
    min_coverage: Coverage = 0.8,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure what each method adds to TMB, PD-L1 or any columns."""
    from uc_bridge.api.adding_value import added_value
    from uc_bridge.runtime.settings import running

    with running(scheduler=scheduler, cache=cache, r_timeout=r_timeout):
        result = added_value(
            declared(cohort, output, categorical, continuous),
            ",".join(methods) if methods else None,
            baseline=baseline,
            endpoint=endpoint,
            validate=validate,
            subset=subset,
            all_visits=all_visits,
            scores=scores,
            about=about(resistance, derived_from, weights_unit, response),
            repeats=repeats,
            folds=folds,
            min_coverage=min_coverage,
            seed=seed,
            jobs=jobs,
            output=output,
            overwrite=overwrite,
        )
    typer.echo(wrapped(str(result)))
    for row in result.table.query("status != 'ok'").itertuples():
        typer.echo(f"{row.method} on {row.cohort}: {row.note}", err=True)
    typer.echo(f"\nTable: {output / 'added_value.tsv'}\nReport: {output / 'report.html'}")
    statuses = set(result.table["status"])
    if "failed" in statuses and "ok" not in statuses:
        raise typer.Exit(1)


COMMANDS = {"added-value": added_value}
