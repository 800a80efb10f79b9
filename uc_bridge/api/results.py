"""The result of `compare`, which prints its answer and writes the results folder."""

import re
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from uc_bridge import io
from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.runs import with_fallbacks
from uc_bridge.evaluate.sharing import pseudonyms, shared_cohort
from uc_bridge.models.registry import MethodSpec
from uc_bridge.report.answer import answer
from uc_bridge.report.comparison import write_report
from uc_bridge.report.page import Answer, Picture, Result, Section
from uc_bridge.report.performance import overview
from uc_bridge.runtime.output import results_folder, write_table

_TABLES = (
    "metrics",
    "differences",
    "ranking",
    "added_value",
    "pooled",
    "pooled_from",
    "response_rates",
    "predictions",
    "unjudged",
    "features",
    "enrichment",
    "permutations",
    "quality",
    "overlap",
)
FILES = ("cohort.h5ad", *(f"{name}.tsv" for name in _TABLES))


@dataclass(frozen=True, repr=False)
class Comparison(Result, Evaluation):
    """The result of `compare`: tidy tables, whose columns docs/compare.md describes.

    Printing it gives the answer in plain words; a notebook adds the report's first figure.
    """

    def _answer(self) -> Answer:
        return answer(self)

    def _overview(self) -> Picture | None:
        return overview(self)

    @shared_parameters
    def write(
        self,
        folder: str | Path,
        *,
        overwrite: bool = False,
        sections: Sequence[Section] = (),
        tables: Mapping[str, pd.DataFrame] | None = None,
        show: str | Sequence[str] | None = None,
    ) -> Path:
        """Write the report, tables, figures and cohort.

        Parameters
        ----------
        {results_folder}
        sections
            Added to the report.
        tables
            Added to the folder, each as a TSV file under its name.
        {show}

        Returns
        -------
        The path of `report.html`.
        """
        names = [str(name) for name in tables or {}]
        if unusable := [
            n for n in names if n.lower() in _TABLES or not re.fullmatch(r"\w[\w .-]*", n)
        ]:
            raise InputError(
                f"The tables {some(unusable)} cannot be files of their own in the folder. Use "
                f"letters, digits, `-` and `_`, and none of {', '.join(_TABLES)}."
            )
        result = copy(self)
        if show is not None:
            vars(result)["run"] = self.run | {"show": methods_to_show(show, self.specs)}
        record = {**result.run, "notes": self.notes}
        with results_folder(Path(folder), record, overwrite=overwrite) as draft:
            write_report(write_tables(result, draft, tables or {}), draft, sections)
        return Path(folder) / "report.html"


def methods_to_show(show: str | Sequence[str], specs: Sequence[MethodSpec]) -> list[str]:
    """The names of the methods that the user wants in the figures, given by name or title."""
    every = with_fallbacks(specs)
    known = {spec.title: spec.name for spec in every} | {spec.name: spec.name for spec in every}
    wanted = show
    if isinstance(show, str):
        wanted = [show] if show in known else [name.strip() for name in show.split(",")]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(
            f"The figures cannot show {some(unknown)}, which this run does not have. Give "
            f"{option('show', ...)} any of {some((spec.name for spec in specs), 40)}."
        )
    return list(dict.fromkeys(known[name] for name in wanted))


def write_tables(result: Evaluation, folder: Path, extra: Mapping[str, pd.DataFrame]) -> Evaluation:
    """Write the tables and the cohort. Returns the result as a report may show it."""
    every = {name: getattr(result, name) for name in _TABLES} | dict(extra)
    if numbered := pseudonyms(result):
        for name in ("predictions", "unjudged"):
            every[name] = every[name].assign(patient=every[name]["patient"].map(numbered))
    for name, table in every.items():
        write_table(table, folder / f"{name}.tsv")
    # The report shows the cohort's log. A copy keeps the tables that were worked out.
    public = copy(result)
    vars(public)["cohort"] = shared_cohort(result)
    try:
        io.write_cohort(public.cohort, folder / "cohort.h5ad")
    except InputError as error:
        warnings.warn(f"The results have no cohort.h5ad. {error}", stacklevel=3)
    return public
