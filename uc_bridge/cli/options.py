"""Options that several commands share, and their wording in advice."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

from typer import Argument, Option

from uc_bridge.errors import InputError, some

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
    Option(metavar="A,B", help="Method names, `default`, and files: signatures, GMT or models."),
]
Endpoint = Annotated[str, Option(metavar="response|os|pfs|dss")]
Validate = Annotated[
    list[Path] | None, Option(metavar="D.h5ad", help="Also score this cohort; repeatable.")
]
Subset = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=VALUE",
        help="Keep these samples. Also as 'age>=65' or 'stage!=4'; repeatable.",
    ),
]
AllVisits = Annotated[
    bool, Option("--all-visits", help="Go on although patients have samples from several visits.")
]
Scores = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your scores by sample ID; higher means response, or risk."),
]
Resistance = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A signature or column of scores in which high means resistance."),
]
Response = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A signature or column of scores in which high means response."),
]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column whose numbers label groups, as batches 1, 2 and 3."),
]
Continuous = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column whose few whole numbers are a quantity."),
]
DerivedFrom = Annotated[
    list[str] | None,
    Option(metavar="NAME=COHORT", help="The cohort that it was made on, where it is not ranked."),
]
WeightsUnit = Annotated[
    list[str] | None,
    Option(metavar="NAME=UNIT", help="What its weights multiply, as log2-tpm. [default: zscore]"),
]
Repeats = Annotated[int, Option(metavar="N", help="Rounds of cross-validation.")]
Folds = Annotated[int, Option(metavar="N", help="Folds in each round.")]
Coverage = Annotated[
    float, Option(metavar="SHARE", help="How much of a gene list must be measured.")
]
Show = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The methods that the figures show. [default: the leading ones]"),
]
Seed = Annotated[int, Option(metavar="N")]
BASELINE = Option(
    metavar="A,B", help="Test what each method adds to these: tmb, pdl1, clinical, or any columns."
)

_FLAG_OF_KEYWORD = {"mapping": "map", "cohorts": "cohort", "path": "from"}


def declared(
    path: Path, output: Path, categorical: list[str] | None, continuous: list[str] | None
) -> Any:
    """The cohort's path, or the cohort itself with these columns declared."""
    if not (categorical or continuous):
        return path
    from uc_bridge.api.arguments import load
    from uc_bridge.categories import declare

    cohort = load(path, output)
    declare(cohort, categorical=categorical or (), continuous=continuous or ())
    return cohort


def wrapped(text: str) -> str:
    """An indented line is a table's row, and stays whole."""
    fill = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    return "\n".join(line if line.startswith("  ") else fill(line) for line in text.splitlines())


def about(
    resistance: list[str] | None,
    derived_from: list[str] | None,
    weights_unit: list[str] | None,
    response: list[str] | None = None,
) -> dict[str, dict[str, str]]:
    """The `about` argument of the Python functions, from the flags that describe a signature."""
    if both := set(response or ()) & set(resistance or ()):
        raise InputError(
            f"{some(sorted(both))} is given to both --response and --resistance. Keep one."
        )
    stated = {name: {"high_means": "resistance"} for name in resistance or ()}
    stated |= {name: {"high_means": "response"} for name in response or ()}
    for fact, pairs in (("derived_from", derived_from), ("unit", weights_unit)):
        for pair in pairs or ():
            name, equals, value = pair.rpartition("=")
            if not equals:
                raise InputError(
                    f"Say what '{pair}' is about, as in NAME={pair}. A signature is named after "
                    "its file, without the ending, and scores after their column."
                )
            stated.setdefault(name, {})[fact] = value
    return stated


def as_flags(name: str, value: Any) -> str:
    """A Python keyword and its value as flags that can be pasted into a shell."""
    flag = _FLAG_OF_KEYWORD.get(name, name).replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if name == "about":
        return " ".join(_about(value))
    return " ".join(f"--{flag} {quote(text)}" for text in _arguments(value))


def _arguments(value: Any) -> list[str]:
    """The text after the flag, for each time that the flag is repeated."""
    if isinstance(value, Mapping):
        return [
            f"{key}{':' if isinstance(entry, Mapping) else '='}{text}"
            for key, entry in value.items()
            for text in _arguments(entry)
        ]
    if isinstance(value, list | tuple):
        return [str(entry) for entry in value]
    return ["" if value is None else str(value)]


def _about(facts_by_name: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for name, facts in facts_by_name.items():
        for fact, value in facts.items():
            if fact == "high_means":
                yield as_flags(value, name)
            else:
                yield as_flags("weights_unit" if fact == "unit" else fact, {name: value})
