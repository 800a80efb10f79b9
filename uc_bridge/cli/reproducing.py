"""The command `reproduce`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.options import Cache, Jobs, Output, Overwrite, RTimeout, Scheduler, Seed, wrapped
from uc_bridge.errors import InputError
from uc_bridge.papers.catalogue import papers


def reproduce(
    paper: Annotated[str, Argument(help="One of the papers above, or your own .toml file.")],
    output: Output,
    cohort: Annotated[
        list[str] | None, Option(metavar="ROLE=FILE", help="A cohort and its role; repeatable.")
    ] = None,
    download: Annotated[
        bool | None,
        Option(help="Fetch what is public and was not given. [default: if a cohort is missing]"),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer repeats and shuffles.")] = False,
    cut: Annotated[
        list[str] | None,
        Option(metavar="LEARNER", help="Stop omc's xgb or lgbm at 10 genes; repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="ANALYSIS", help="Run just this; repeatable.")
    ] = None,
    gene_sets: Annotated[
        list[str] | None,
        Option(metavar="GMT", help="Gene sets for enrichment, in place of GO; repeatable."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Cache = True,
    r_timeout: RTimeout = None,
    overwrite: Overwrite = False,
) -> None:
    files: dict[str, Path] = {}
    for entry in cohort or ():
        role, _, file = entry.partition("=")
        if not file or role.lower() in files:
            raise InputError(f"--cohort {entry}: write ROLE=FILE, and give each role once.")
        files[role.lower()] = Path(file).expanduser()

    from uc_bridge.papers.reproducing import reproduce
    from uc_bridge.runtime.settings import running

    with running(scheduler=scheduler, cache=cache, r_timeout=r_timeout):
        result = reproduce(
            paper,
            files,
            download=download,
            quick=quick,
            cut=cut or (),
            only=only or (),
            gene_sets=gene_sets or (),
            seed=seed,
            jobs=jobs,
            output=output,
            overwrite=overwrite,
        )
    typer.echo(f"{wrapped(result.summary())}\n\nReport: {output / 'report.html'}")


def _reproduce_help() -> str:
    # `\b` keeps a paragraph's lines as they are.
    roles = [
        "\n".join(
            [
                f"\b\n{paper.name}: {paper.title}",
                *(f"  {name:<18}{role.what}" for name, role in paper.roles.items()),
            ]
        )
        for paper in papers().values()
    ]
    intro = (
        "The public cohorts that you do not give are downloaded. A claim whose cohort cannot be "
        "had is reported as not run, with the reason. The roles are:"
    )
    return "\n\n".join(["Run a paper's analyses, and judge its claims.", intro, *roles])


reproduce.__doc__ = _reproduce_help()


COMMANDS = {"reproduce": reproduce}
