"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Output = Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where the results go.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Processes to use. [default: all cores]")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace other results in the folder.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace an existing file.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the fits on this dask scheduler's workers.")
]
Cache = Annotated[bool, Option(help="Keep finished fits, and go on from those of earlier runs.")]
RTimeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Fail a fit whose R call takes longer. [default: 3600]"),
]
CohortFile = Annotated[Path, Argument(help="A cohort from `uc-bridge import`.")]
Methods = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Method names, gene list or GMT files, and `default`."),
]
Endpoint = Annotated[str, Option(metavar="response|os|pfs|dss")]
Validate = Annotated[
    list[Path] | None, Option(metavar="D.h5ad", help="Also score this cohort; repeatable.")
]
Subset = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Keep these samples; repeatable.")
]
AllVisits = Annotated[
    bool, Option("--all-visits", help="Go on although patients have samples from several visits.")
]
Scores = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your scores by sample ID; higher means response, or risk."),
]
Repeats = Annotated[int, Option(metavar="N", help="Rounds of cross-validation.")]
Folds = Annotated[int, Option(metavar="N", help="Folds in each round.")]
Coverage = Annotated[
    float, Option(metavar="SHARE", help="How much of a gene list must be measured.")
]
Seed = Annotated[int, Option(metavar="N")]
