"""The result of `compare`, and the folder that it is written to."""

import re
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from uc_bridge import io
from uc_bridge.api.sharing import shared_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.comparison import write_report
from uc_bridge.report.page import Section
from uc_bridge.report.sections.answer import cautions, pooled_sentences, sentences
from uc_bridge.report.wording import POOLED, heading, judged
from uc_bridge.runtime.output import write_table
from uc_bridge.runtime.results_folder import results_folder

_TABLES = (
    "metrics",
    "differences",
    "ranking",
    "pooled",
    "pooled_from",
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
class Comparison(Evaluation):
    """The result of `compare`: tidy tables, whose columns docs/compare.md describes.

    Printing it gives the answer in plain words.
    """

    def summary(self) -> str:
        """The answer in plain words, as the report opens with it.

        Returns
        -------
        A paragraph for each cohort, then the notes.
        """
        parts = [
            f"{heading(self, *key)}\n{' '.join(sentences(self, *key))}" for key in judged(self)
        ]
        if len(self.pooled):
            parts.append(f"{POOLED}\n{' '.join(pooled_sentences(self))}")
        notes = "\n".join(f"Note: {note}" for note in cautions(self))
        return "\n\n".join(filter(None, [*parts, notes]))

    __repr__ = summary

    def write(
        self,
        folder: str | Path,
        *,
        overwrite: bool = False,
        sections: Sequence[Section] = (),
        tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> Path:
        """Write the report, tables, figures and cohort.

        Parameters
        ----------
        folder
            Where to write. Other files in it are left alone.
        overwrite
            Replace the results of another run.
        sections
            Added to the report.
        tables
            Added to the folder, each as a TSV file under its name.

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
        record = {**self.run, "notes": self.notes}
        every = {name: getattr(self, name) for name in _TABLES} | dict(tables or {})
        with results_folder(Path(folder), record, overwrite=overwrite) as draft:
            for name, table in every.items():
                write_table(table, draft / f"{name}.tsv")
            # The report shows the cohort's log. A copy keeps the enrichment that was worked out.
            public = copy(self)
            vars(public)["cohort"] = shared_cohort(self)
            try:
                io.write_cohort(public.cohort, draft / "cohort.h5ad")
            except InputError as error:
                warnings.warn(f"The results have no cohort.h5ad. {error}", stacklevel=2)
            write_report(public, draft, sections)
        return Path(folder) / "report.html"
