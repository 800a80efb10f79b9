"""The result of `reproduce`, and its claims in words for the report and the manual."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.papers.catalogue import Analysis, Paper
from uc_bridge.papers.recipe import Sheet, sentence
from uc_bridge.papers.verdicts import TOLERANCES
from uc_bridge.report.background import software_and_inputs
from uc_bridge.report.page import (
    Answer,
    Bullets,
    Section,
    TableBlock,
    Text,
    file_stem,
    notebook_html,
    write_page,
)
from uc_bridge.runtime.output import results_folder, write_table

VERDICTS = {
    "Reproduced": "the paper's input and protocol give its value, within the tolerance",
    "Differs": "they give another value",
    "Agrees on other input": "other input, such as a gene panel, gives the published value",
    "Differs on other input": "it gives another value, which does not refute the paper",
    "Not run": "data or software is missing",
}
_SHORT_REMARK = 25  # Up to this many characters, a remark is repeated and not numbered.


def verdict_labels(claims: pd.DataFrame) -> pd.Series:
    """Each claim's key of `VERDICTS`."""
    reproduced, differs, agrees_elsewhere, differs_elsewhere, not_run = VERDICTS
    names = {
        "reproduced": reproduced,
        "differs": differs,
        "approximate": differs_elsewhere,
        "not-run": not_run,
    }
    named = claims["verdict"].map(names)
    is_close = (claims["verdict"] == "approximate") & claims["agrees"].isin([True])
    return named.mask(is_close, agrees_elsewhere)


def verdict_counts(claims: pd.DataFrame) -> pd.Series:
    return verdict_labels(claims).value_counts().reindex(list(VERDICTS), fill_value=0)


def tally(claims: pd.DataFrame) -> str:
    """The counts as a clause, without those that are zero."""
    verbs = [
        ("is reproduced", "are reproduced"),
        ("differs on the paper's input", "differ on the paper's input"),
        ("agrees on other input", "agree on other input"),
        ("differs on other input", "differ on other input"),
        ("did not run", "did not run"),
    ]
    *first, last = (
        f"{count} {singular if count == 1 else plural}"
        for count, (singular, plural) in zip(verdict_counts(claims), verbs, strict=True)
        if count
    )
    return f"{', '.join(first)} and {last}" if first else last


def what_holds(claims: pd.DataFrame) -> str:
    """One sentence on the headline claims."""
    headlines = claims[claims["headline"]]
    if headlines.empty:
        return ""
    said = f"Of {_claims(len(headlines), 'headline ')}, {tally(headlines)}"
    agreeing = headlines[headlines["agrees"].isin([True])]
    if lost := agreeing["leak_free_agrees"].isin([False]).sum():
        said += f"; {lost} no longer {'agrees' if lost == 1 else 'agree'} when nothing leaks"
    return f"{said}."


def overall(claims: pd.DataFrame) -> str:
    """A sentence on all the claims, unless that on the headline claims has said it."""
    return "" if claims["headline"].all() else f"Of all {_claims(len(claims))}, {tally(claims)}."


def _claims(count: int, kind: str = "") -> str:
    return f"{count} {kind}{'claim' if count == 1 else 'claims'}"


def with_remarks(claims: pd.DataFrame, run: Mapping[str, Any]) -> pd.DataFrame:
    """The claims with a column `remarks`: the list from which each note was made."""
    return claims.assign(remarks=pd.Series(run["remarks"], dtype=object))


def shared_caveats(claims: pd.DataFrame) -> dict[str, int]:
    """A number for each of the `remarks` that several claims share, so that it is printed once."""
    ran = claims[claims["verdict"] != "not-run"]
    uses = Counter(remark for remarks in ran["remarks"] for remark in remarks)
    shared = [remark for remark, n in uses.items() if n > 1 and len(remark) > _SHORT_REMARK]
    return {remark: number for number, remark in enumerate(shared, start=1)}


def printed_claims(claims: pd.DataFrame, numbered: dict[str, int]) -> pd.DataFrame:
    """The claims as they are printed, with the `numbered` caveats by their numbers."""
    rows = claims.assign(label=verdict_labels(claims))
    columns = ["Claim", "Published", "As published", "Leak-free", "Verdict", "Note"]
    return pd.DataFrame([_cells(row, numbered) for _, row in rows.iterrows()], columns=columns)


def _cells(row: pd.Series, numbered: dict[str, int]) -> list[str]:
    as_published, leak_free = _number_text(row["as_published"]), _number_text(row["leak_free"])
    if pd.notna(row["low"]):
        interval = f" ({_number_text(row['low'])} to {_number_text(row['high'])})"
        if leak_free:
            leak_free += interval
        else:
            as_published += interval
    for name, value in (("AUC", row["auc"]), ("one call for all", row["baseline"])):
        if pd.notna(value):
            as_published = sentence(as_published, f"{name} {value:.2f}")
    verdict = row["label"]
    if pd.notna(row["leak_free_agrees"]) and row["agrees"] and not row["leak_free_agrees"]:
        verdict += ", but not leak-free"
    notes = [remark for remark in row["remarks"] if remark not in numbered]
    if numbers := sorted(numbered[remark] for remark in row["remarks"] if remark in numbered):
        notes.append(f"caveats {', '.join(map(str, numbers))}")
    published = _number_text(row["published"])
    return [row["claim"], published, as_published, leak_free, verdict, sentence(notes)]


def _number_text(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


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
        What `run.json` records: inputs, parameters, cuts, versions, and each claim's `remarks`.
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
        sentences = [what_holds(self.claims), overall(self.claims)]
        warnings = [*self.run["notes"]]
        if cuts := self.run["quick_cuts"]:
            warnings.append(f"This run was cut short. {sentence(cuts)}.")
        said = [*filter(None, sentences)] or ["These analyses have no numeric claim."]
        return Answer(said, warnings, self.run["simulated"])

    def _opening(self) -> Iterator[Text | TableBlock]:
        claims = with_remarks(self.claims, self.run)
        if len(headlines := claims[claims["headline"]]):
            yield TableBlock(printed_claims(headlines, {}).drop(columns="Note"), sortable=False)
            yield Text(
                "'As published' follows the paper's protocol. 'Leak-free' learns nothing from the "
                "patients that it is judged on. Intervals are 95%."
            )
        if departure := sentence(self.run["other_input"]):
            yield Text(f"Other input neither confirms nor refutes a claim. Here, {departure}.")
        if self.run["most_wanted"]:
            yield Text(self.run["most_wanted"])

    def _sections(self) -> Iterator[Section]:
        claims = with_remarks(self.claims, self.run)
        numbered = shared_caveats(claims)
        caveats = pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})
        listed = [TableBlock(caveats, sortable=False)] if numbered else []
        yield Section("Caveats", listed, "how the input and protocol differ from the paper's")
        for analysis, sheet in self.sheets:
            own = claims[claims["analysis"] == analysis.id]
            where = f"In the paper: {analysis.place}. " if analysis.place else ""
            blocks = [Text(f"{where}To run it alone: {option('only', [analysis.id])}.")]
            gist = tally(own) if len(own) else ""
            yield Section(
                analysis.title, [*blocks, *_claim_tables(own, numbered), *sheet.blocks], gist
            )
        rules = pd.DataFrame([(t.what, t.rule) for t in TOLERANCES.values()])
        paper = [Text(f"The paper: {self.paper.reference}.")] if self.paper.reference else []
        meanings = Bullets([f"{name}: {meaning}." for name, meaning in VERDICTS.items()])
        rules_table = TableBlock(rules.set_axis(["Kind of claim", "Agrees if"], axis=1))
        yield Section(
            "How to read this", [*paper, meanings, rules_table], "verdicts and tolerances"
        )
        yield software_and_inputs(self.run)


def _claim_tables(claims: pd.DataFrame, numbered: dict[str, int]) -> Iterator[TableBlock]:
    """Those that ran, then the others folded under their reason."""
    ran = claims["verdict"] != "not-run"
    if ran.any():
        yield TableBlock(printed_claims(claims[ran], numbered))
    for reason, rows in claims[~ran].groupby("note", sort=False):
        count = "One claim" if len(rows) == 1 else f"{len(rows)} claims"
        columns = ["Claim", "Published"]
        if rows["baseline"].notna().any():
            columns.append("As published")
        yield TableBlock(
            printed_claims(rows, {})[columns], f"{count} not run: {reason}", folded=True
        )
