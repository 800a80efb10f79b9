"""The result of `reproduce`, and its report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.papers import wording
from uc_bridge.papers.catalogue import Paper
from uc_bridge.papers.claims import Analysis
from uc_bridge.papers.recipe import Sheet
from uc_bridge.papers.verdicts import TOLERANCES
from uc_bridge.report.page import (
    SIMULATED,
    Block,
    Bullets,
    Section,
    Table,
    Text,
    file_stem,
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
        lines = [wording.what_holds(self.claims), wording.overall(self.claims)]
        return "\n".join(filter(None, [*lines, self.run["most_wanted"], *self._limits()]))

    __repr__ = summary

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
            banner = SIMULATED if self.run["simulated"] else ""
            write_page(draft, f"Reproducing {self.paper.title}", [*self._sections()], banner=banner)
        return Path(folder) / "report.html"

    def _limits(self) -> list[str]:
        cuts = "; ".join(self.run["quick_cuts"])
        return [*self.run["notes"], *[f"This run was cut short. {cuts}."] * bool(cuts)]

    def _sections(self) -> Iterator[Section]:
        numbered = wording.caveats(self.claims)
        yield Section("What holds", [*self._answer(numbered)])
        caveats = pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})
        yield Section("Caveats", [Table(caveats)] if numbered else [])
        for analysis, sheet in self.sheets:
            own = self.claims[self.claims["analysis"] == analysis.id]
            where = f"In the paper: {analysis.place}. " * bool(analysis.place)
            blocks = [Text(f"{where}To run it alone: --only {analysis.id}.")]
            yield Section(analysis.title, [*blocks, *_claim_tables(own, numbered), *sheet.blocks])
        rules = pd.DataFrame([(t.what, t.rule) for t in TOLERANCES.values()])
        meanings = Bullets([f"{name}: {meaning}." for name, meaning in wording.STANDINGS.items()])
        rules_table = Table(rules.set_axis(["Kind of claim", "Agrees if"], axis=1))
        yield Section("Verdicts and tolerances", [meanings, rules_table])
        yield software_and_inputs(self.run)

    def _answer(self, numbered: dict[str, int]) -> Iterator[Block]:
        if len(top := self.claims[self.claims["headline"]]):
            yield Text(wording.what_holds(self.claims))
            yield Table(wording.shown(top, numbered).drop(columns="Note"))
            yield Text(
                "'As published' follows the paper's protocol. 'Leak-free' learns nothing from the "
                "patients that it is judged on; its interval is 95%. Other input, such as a gene "
                "panel or part of a cohort, neither confirms nor refutes a claim."
            )
        lines = [self.run["most_wanted"], wording.overall(self.claims), *self._limits()]
        reference = self.paper.reference and f"The paper: {self.paper.reference}."
        yield Bullets([*filter(None, [*lines, reference])])


def _claim_tables(claims: pd.DataFrame, numbered: dict[str, int]) -> Iterator[Table]:
    """Those that ran, then the others folded under their reason."""
    ran = claims["verdict"] != "not-run"
    if ran.any():
        yield Table(wording.shown(claims[ran], numbered))
    for reason, rows in claims[~ran].groupby("note", sort=False):
        count = "One claim" if len(rows) == 1 else f"{len(rows)} claims"
        columns = ["Claim", "Published", *["As published"] * bool(rows["baseline"].count())]
        yield Table(wording.shown(rows, {})[columns], f"{count} not run: {reason}", folded=True)
