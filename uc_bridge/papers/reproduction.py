"""The result of `reproduce`, and its report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.papers import wording
from uc_bridge.papers.catalogue import Paper
from uc_bridge.papers.claims import Analysis
from uc_bridge.papers.recipe import Sheet, joined
from uc_bridge.papers.verdicts import TOLERANCES
from uc_bridge.report.page import (
    Answer,
    Bullets,
    Section,
    Table,
    Text,
    file_stem,
    notebook_html,
    write_page,
)
from uc_bridge.report.sections.software import software_and_inputs
from uc_bridge.runtime.output import write_table
from uc_bridge.runtime.results_folder import results_folder

FLAGS = ["agrees", "papers_input", "leak_free_agrees"]
COLUMNS = [
    "claim", "published", "as_published", "leak_free", "low", "high", "verdict", "note",
    "headline", *FLAGS, "baseline", "auc",
]  # fmt: skip


@dataclass(frozen=True, repr=False)
class Reproduction:
    """What `reproduce` returns. Printing it says what holds.

    Parameters
    ----------
    paper
        The paper's `name`, `title`, `reference` and `roles`.
    claims
        A row per claim: its `analysis`, and the columns of `claims.tsv`. `agrees` says whether
        `as_published` is within the tolerance of `published`, and `papers_input` whether the input
        was the paper's. Both are missing where the claim did not run.
    sheets
        Each analysis, with its figures and `tables`.
    run
        What `run.json` records: inputs, parameters, cuts and versions.
    """

    paper: Paper
    claims: pd.DataFrame
    sheets: Sequence[tuple[Analysis, Sheet]]
    run: dict[str, Any]

    def summary(self) -> str:
        """Say what holds.

        Returns
        -------
        The verdicts on the headline claims and on all, and the data that would unlock the most.
        """
        return "\n".join(filter(None, [str(self._answer()), self.run["most_wanted"]]))

    __repr__ = summary

    def _repr_html_(self) -> str:
        return notebook_html(self._answer(), None)

    def write(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `claims.tsv`, `run.json`, and the report with its figures and tables.

        Parameters
        ----------
        folder
            Where to write them.
        overwrite
            Replace another run's results there.

        Returns
        -------
        The report's path.
        """
        tables = [table for _, sheet in self.sheets for table in sheet.tables.items()]
        with results_folder(Path(folder), self.run, overwrite=overwrite) as draft:
            write_table(self.claims[COLUMNS], draft / "claims.tsv")
            (draft / "tables").mkdir()
            for number, (name, rows) in enumerate(tables, start=1):
                write_table(rows, draft / "tables" / f"{number:02d}-{file_stem(name)}.tsv")
            title, opening = f"Reproducing {self.paper.title}", [*self._opening()]
            write_page(draft, title, [*self._sections()], answer=self._answer(), opening=opening)
        return Path(folder) / "report.html"

    def _answer(self) -> Answer:
        sentences = [wording.what_holds(self.claims), wording.overall(self.claims)]
        cuts = "; ".join(self.run["quick_cuts"])
        warnings = [*self.run["notes"], *[f"This run was cut short. {cuts}."] * bool(cuts)]
        said = [*filter(None, sentences)] or ["These analyses have no numeric claim."]
        return Answer(said, warnings, self.run["simulated"])

    def _opening(self) -> Iterator[Text | Table]:
        if len(top := self.claims[self.claims["headline"]]):
            yield Table(wording.shown(top, {}).drop(columns="Note"), sortable=False)
            yield Text(
                "'As published' follows the paper's protocol. 'Leak-free' learns nothing from the "
                "patients that it is judged on. Intervals are 95%."
            )
        if unlike := joined(*self.run["other_input"]):
            yield Text(f"Other input neither confirms nor refutes a claim. Here, {unlike}.")
        if self.run["most_wanted"]:
            yield Text(self.run["most_wanted"])

    def _sections(self) -> Iterator[Section]:
        numbered = wording.caveats(self.claims)
        caveats = pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})
        listed = [Table(caveats, sortable=False)] if numbered else []
        yield Section("Caveats", listed, "how the input and protocol differ from the paper's")
        for analysis, sheet in self.sheets:
            own = self.claims[self.claims["analysis"] == analysis.id]
            where = f"In the paper: {analysis.place}. " * bool(analysis.place)
            blocks = [Text(f"{where}To run it alone: {option('only', [analysis.id])}.")]
            gist = wording.tally(own) if len(own) else ""
            yield Section(
                analysis.title, [*blocks, *_claim_tables(own, numbered), *sheet.blocks], gist
            )
        rules = pd.DataFrame([(t.what, t.rule) for t in TOLERANCES.values()])
        paper = [Text(f"The paper: {self.paper.reference}.")] * bool(self.paper.reference)
        meanings = Bullets([f"{name}: {meaning}." for name, meaning in wording.STANDINGS.items()])
        rules_table = Table(rules.set_axis(["Kind of claim", "Agrees if"], axis=1))
        yield Section(
            "How to read this", [*paper, meanings, rules_table], "verdicts and tolerances"
        )
        yield software_and_inputs(self.run)


def _claim_tables(claims: pd.DataFrame, numbered: dict[str, int]) -> Iterator[Table]:
    """Those that ran, then the others folded under their reason."""
    ran = claims["verdict"] != "not-run"
    if ran.any():
        yield Table(wording.shown(claims[ran], numbered))
    for reason, rows in claims[~ran].groupby("note", sort=False):
        count = "One claim" if len(rows) == 1 else f"{len(rows)} claims"
        columns = ["Claim", "Published", *["As published"] * bool(rows["baseline"].count())]
        yield Table(wording.shown(rows, {})[columns], f"{count} not run: {reason}", folded=True)
