"""The commands `compare`, `added-value` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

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
    Show,
    Subset,
    Validate,
    WeightsUnit,
    about,
    declared,
    wrapped,
)

if TYPE_CHECKING:
    from uc_bridge.api.results import Comparison


def compare(
    cohort: CohortFile,
    output: Output,
    methods: Methods = None,
    endpoint: Endpoint = "response",
    validate: Validate = None,
    baseline: Annotated[str | None, BASELINE] = None,
    categorical: Categorical = None,
    continuous: Continuous = None,
    subset: Subset = None,
    all_visits: AllVisits = False,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also judge each subgroup.")] = None,
    holdout: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE",
            help="Fit without these samples, then score them. Written as for --subset.",
        ),
    ] = None,
    leave_out: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also score each value with models fitted on the others."),
    ] = None,
    scores: Scores = None,
    resistance: Resistance = None,
    response: Response = None,
    derived_from: DerivedFrom = None,
    weights_unit: WeightsUnit = None,
    repeats: Repeats = 5,
    folds: Folds = 5,
    permutations: Annotated[int, Option(metavar="N", help="Refits with shuffled outcomes.")] = 0,
    min_coverage: Coverage = 0.8,
    gene_sets: Annotated[
        str | None, Option(metavar="GMT", help="Gene sets for enrichment, in place of GO.")
    ] = None,
    show: Show = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare predictors on a cohort, and write a report."""
    from uc_bridge.api.compare import compare
    from uc_bridge.runtime.settings import running

    with running(scheduler=scheduler, cache=cache, r_timeout=r_timeout):
        result = compare(
            declared(cohort, output, categorical, continuous),
            ",".join(methods) if methods else None,
            endpoint=endpoint,
            validate=validate,
            baseline=baseline,
            subset=subset,
            all_visits=all_visits,
            by=by,
            holdout=holdout,
            leave_out=leave_out,
            scores=scores,
            about=about(resistance, derived_from, weights_unit, response),
            repeats=repeats,
            folds=folds,
            permutations=permutations,
            min_coverage=min_coverage,
            gene_sets=gene_sets,
            show=",".join(show) if show else None,
            seed=seed,
            jobs=jobs,
            output=output,
            overwrite=overwrite,
        )
    _show(result, output)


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
    show: Show = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure what each method adds to TMB, PD-L1 or any columns."""
    from uc_bridge.api.compare import added_value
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
            show=",".join(show) if show else None,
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


def demo(output: Output = Path("demo"), jobs: Jobs = None, overwrite: Overwrite = False) -> None:
    """Compare and validate the default methods on three simulated trials."""
    from uc_bridge.api.demo import demo

    typer.echo(
        "Simulating three trials. Methods are compared in one, and validated in the others.\n"
    )
    _show(demo(output, jobs=jobs, overwrite=overwrite), output)


def _show(result: "Comparison", output: Path) -> None:
    typer.echo(wrapped(result.summary()))
    rows = result.headline
    nothing_ran = (rows["status"] != "ok").all()
    for row in rows[(rows["status"] == "failed") | nothing_ran].itertuples():
        typer.echo(f"{row.method} on {row.cohort}: {row.note}", err=True)
    typer.echo(f"\nReport: {output / 'report.html'}")
    if nothing_ran and (rows["status"] == "failed").any():
        raise typer.Exit(1)


COMMANDS = {
    "added-value": added_value,
    "compare": compare,
    "demo": demo,
}
