"""The result of `reproduce`, and its claims in words for the report and the manual."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.papers.catalogue import Analysis, Paper, Reason
from uc_bridge.papers.recipe import Sheet, sentence
from uc_bridge.papers.verdicts import TOLERANCES
from uc_bridge.report.background import software_and_inputs
from uc_bridge.report.page import (
    Answer,
    Block,
    Bullets,
    Section,
    TableBlock,
    Text,
    file_stem,
    notebook_html,
    write_page,
)
from uc_bridge.report.wording import listed
from uc_bridge.runtime.output import results_folder, write_table

_UNCERTAIN, _INEXACT = "Too uncertain to tell", " (not the paper's exact data)"
VERDICTS = {
    "Reproduced": "the paper's data and steps give its value, within the tolerance",
    _UNCERTAIN: "they give another value, but its 95% interval includes the paper's",
    "Differs": "they give another value, and no interval reaches the paper's",
    "Not the paper's exact data": "the data or a tool were others, such as a gene panel, so the "
    "verdict neither confirms nor refutes the paper",
    "Not run": "something is missing: a public download, controlled access, or a detail that the "
    "paper does not publish",
}
REASONS = {
    Reason.PUBLIC: "a public download",
    Reason.CONTROLLED: "controlled access",
    Reason.UNPUBLISHED: "what the paper does not publish",
}
"""What a claim needs, for each reason why it did not run."""
PAPER, FOUND = "In the paper", "Found here"
LEAK_FREE = "With nothing learned from test patients"
KEY = {
    "Claim": "What the paper says, of which patients, and where in the paper.",
    PAPER: "The value that the paper prints. 'Our reading' marks one that it gives only in words.",
    FOUND: "The value by the paper's own steps, with its 95% interval. Those steps may learn from "
    "the patients that they are tested on.",
    LEAK_FREE: "The 'leak-free' value: the same method and statistic, when nothing is learned from "
    "the test patients' outcomes. It is the better guide to new patients.",
    "Verdict": "Whether the value found here is the paper's. 'How to read this' has the rules.",
    "Note": "How the data or the steps differ from the paper's. Numbers refer to the caveats.",
}
_SHORT_REMARK = 25  # Up to this many characters, a remark is repeated and not numbered.


def verdict_labels(claims: pd.DataFrame) -> pd.Series:
    """Each claim's verdict in words."""
    labels = pd.Series("Differs", claims.index)
    labels[_is(claims, "compatible")] = _UNCERTAIN
    labels[_is(claims, "agrees")] = "Agrees"
    labels[claims["verdict"] == "approximate"] += _INEXACT
    labels[claims["verdict"] == "reproduced"] = "Reproduced"
    return labels.mask(claims["verdict"] == "not-run", "Not run")


def _is(claims: pd.DataFrame, flag: str) -> pd.Series:
    return claims[flag].isin([True])


def lost_without_leak(claims: pd.DataFrame) -> pd.Series:
    """The claims that agree, but whose leak-free value and its interval both miss the paper's."""
    still_holds = _is(claims, "leak_free_agrees") | _is(claims, "leak_free_compatible")
    return _is(claims, "agrees") & claims["leak_free"].notna() & ~still_holds


def tally(claims: pd.DataFrame) -> str:
    """The counts as a clause, without those that are zero."""
    ran, agreeing = claims["verdict"] != "not-run", _is(claims, "agrees")
    uncertain = ~agreeing & _is(claims, "compatible")
    counts = [
        (agreeing.sum(), "agrees with the paper", "agree with the paper"),
        (uncertain.sum(), "is too uncertain to tell", "are too uncertain to tell"),
        ((ran & ~agreeing & ~uncertain).sum(), "differs", "differ"),
        ((~ran).sum(), "did not run", "did not run"),
    ]
    return listed([_counted(*each) for each in counts if each[0]])


def _counted(count: int, singular: str, plural: str) -> str:
    return f"{count} {singular if count == 1 else plural}"


def what_holds(claims: pd.DataFrame) -> list[str]:
    """What was found of the paper's main claims, and then how sure that is."""
    main = claims[claims["headline"]]
    ran = main[main["verdict"] != "not-run"]
    if main.empty:
        return []
    total = f"{_in_words(len(main))} main {'claim' if len(main) == 1 else 'claims'}"
    if _is(main, "simulated").any():
        return [
            "This run used simulated values, so it says nothing about the paper.",
            f"It shows only what can be computed: {_in_words(len(ran))} of the paper's {total}.",
        ]
    if ran.empty:
        return [f"Of the paper's {total}, none could be tested with these data."]
    agreeing = _is(ran, "agrees")
    tested = "all" if len(ran) == len(main) > 1 else _in_words(len(ran))
    agreed = _in_words(agreeing.sum())
    if agreeing.all():
        agreed = {1: "it", 2: "both"}.get(len(ran), "all of them")
    conclusion = f"Of the paper's {total}, {tested} could be tested here"
    conclusion += f", and {agreed} came out as the paper says." if agreeing.any() else "."
    details = []
    if count := (~agreeing & _is(ran, "compatible")).sum():
        details.append(
            f"For {_in_words(count)} it is too uncertain to tell: the value is not the paper's, "
            "but its 95% interval includes it."
        )
    if count := (~agreeing & ~_is(ran, "compatible")).sum():
        details.append(f"{_in_words(count).capitalize()} came out differently.")
    if count := lost_without_leak(ran).sum():
        details.append(
            f"Of those that agree, {_in_words(count)} no longer {'does' if count == 1 else 'do'} "
            "when nothing is learned from the patients used for testing."
        )
    return [conclusion, " ".join([*details, _how_sure(ran)])]


def _in_words(count: int) -> str:
    words = ("none", "one", "two", "three", "four", "five", "six")
    return words[count] if count < len(words) else str(count)


def _how_sure(ran: pd.DataFrame) -> str:
    own = _is(ran, "papers_input").sum()
    if own == len(ran):
        return "The data were the paper's own."
    if not own:
        return (
            "None of these main claims was tested with exactly the paper's data and tools, so the "
            "results neither confirm nor refute it."
        )
    return (
        f"Only {_in_words(own)} of these main claims had exactly the paper's data and tools. The "
        "other results neither confirm nor refute it."
    )


def overall(claims: pd.DataFrame) -> str:
    """A paragraph on all the claims, and on what those that did not run need."""
    ran, said = claims[claims["verdict"] != "not-run"], []
    if len(ran) and not claims["headline"].all():
        exact = _is(ran, "papers_input").sum() or "None"
        said.append(
            f"Counting the minor ones, {len(ran)} of {len(claims)} claims ran: {tally(ran)}. "
            f"{exact} of them had exactly the paper's data."
        )
    counts = claims["reason"].value_counts()
    needs = [
        f"{_counted(counts[reason], 'needs', 'need')} {what}"
        for reason, what in REASONS.items()
        if reason in counts
    ]
    return " ".join([*said, f"Of those that did not run, {listed(needs)}."] if needs else said)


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
    rows = claims.assign(
        label=verdict_labels(claims),
        is_lost=lost_without_leak(claims),
        is_opposite=_is(claims, "opposite"),
    )
    return pd.DataFrame([_cells(row, numbered) for _, row in rows.iterrows()], columns=list(KEY))


def printed_headlines(claims: pd.DataFrame) -> pd.DataFrame:
    """The main claims, each as a sentence."""
    main = claims[claims["headline"]]
    return printed_claims(main.assign(claim=main["statement"]), {}).drop(columns="Note")


def _cells(row: pd.Series, numbered: dict[str, int]) -> list[str]:
    as_text = _p_text if row["kind"] == "p" else _with_interval
    published = f"{_text(row['measure'])} {as_text(row['published'])}".strip()
    if row["our_reading"]:
        published += " (our reading)"
    found = as_text(*row[["as_published", "as_published_low", "as_published_high"]])
    if row["is_opposite"]:
        found = "The effect goes the opposite way"
    found = sentence(found, _text(row["effect"]))
    if pd.notna(row["auc"]):
        found = sentence(found, f"AUC {row['auc']:.2f}")
    if pd.notna(row["baseline"]):
        found = sentence(found, f"one call for everyone gives {row['baseline']:.2f}")
    if variant := _text(row["variant"]):
        found = sentence(found, f"by {variant}, which lacks some features")
    leak_free = as_text(*row[["leak_free", "low", "high"]])
    verdict = row["label"]
    if row["is_lost"]:
        verdict += ", but no longer when nothing is learned from test patients"
    if row["verdict"] == "not-run":
        verdict += f": needs {REASONS[Reason(row['reason'])]}"
    notes = [remark for remark in row["remarks"] if remark not in numbered]
    if numbers := sorted(numbered[remark] for remark in row["remarks"] if remark in numbered):
        notes.append(f"caveats {', '.join(map(str, numbers))}")
    return [row["claim"], published, found, leak_free, verdict, sentence(notes)]


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else ""


def _p_text(p: float | str, *_: float) -> str:
    if isinstance(p, str) and p[0] in "<>":
        return f"p {p[0]} {p[1:]}"
    if pd.isna(p):
        return ""
    return "p < 0.0001" if float(p) < 0.0001 else f"p = {float(p):.3g}"


def _with_interval(value: float | str, low: float = math.nan, high: float = math.nan) -> str:
    if pd.isna(value) or pd.isna(low):
        return _number_text(value)
    return f"{_number_text(value)} ({_number_text(low)} to {_number_text(high)})"


def _number_text(value: float | str) -> str:
    if isinstance(value, str):
        return value.removesuffix(".0")  # As read back from claims.tsv.
    if pd.isna(value):
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


FLAGS = ["agrees", "papers_input", "leak_free_agrees", "compatible", "leak_free_compatible"]
COLUMNS = [
    "claim", "published", "as_published", "leak_free", "low", "high", "verdict", "note",
    "headline", *FLAGS[:3], "baseline", "auc", *FLAGS[3:], "as_published_low", "as_published_high",
    "effect", "variant", "reason", "statement", "our_reading", "measure", "opposite", "kind",
    "simulated", "id",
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
        was the paper's. Both are missing where the claim did not run, and `reason` then says
        why: `public-download`, `controlled-access` or `not-published`.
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
        What was found, a line on each main claim, and the data that would unlock the most.
        """
        claims = with_remarks(self.claims, self.run)
        lines = [_in_a_line(row) for _, row in printed_headlines(claims).iterrows()]
        parts = [str(self._answer()), "\n".join(lines), overall(claims), self.run["most_wanted"]]
        return "\n\n".join(filter(None, parts))

    __repr__ = summary

    def _repr_html_(self) -> str:
        return notebook_html(replace(self._answer(), tables=self._headline_table()), None)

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
            write_table(self.claims[[*COLUMNS, "analysis"]], draft / "claims.tsv")
            (draft / "tables").mkdir()
            for number, (name, rows) in enumerate(tables, start=1):
                write_table(rows, draft / "tables" / f"{number:02d}-{file_stem(name)}.tsv")
            title, opening = f"Reproducing {self.paper.title}", [*self._opening()]
            write_page(draft, title, [*self._sections()], answer=self._answer(), opening=opening)
        return Path(folder) / "report.html"

    def _answer(self) -> Answer:
        sentences = what_holds(self.claims)
        if not sentences:
            ran = (self.claims["verdict"] != "not-run").sum()
            sentences = [f"These analyses hold none of the paper's main claims; {ran} others ran."]
        warnings = [*self.run["notes"]]
        if self.run["quick_cuts"]:
            warnings.append("This run was cut short to save time. The report's caveats say how.")
        return Answer(sentences, warnings, self.run["simulated"])

    def _headline_table(self) -> list[TableBlock]:
        rows = printed_headlines(with_remarks(self.claims, self.run))
        return [TableBlock(_without_empty_columns(rows), key=KEY)] if len(rows) else []

    def _opening(self) -> Iterator[Text | TableBlock]:
        yield from self._headline_table()
        if departure := sentence(self.run["other_input"]):
            yield Text(f"How the input of these tests differs from the paper's: {departure}.")
        yield from map(Text, filter(None, [overall(self.claims), self.run["most_wanted"]]))

    def _sections(self) -> Iterator[Section]:
        claims = with_remarks(self.claims, self.run)
        numbered = shared_caveats(claims)
        caveats = pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})
        key = {"Number": "As in the claims' notes.", "Caveat": "What several claims share."}
        table: list[Block] = [TableBlock(caveats, key=key)] if numbered else []
        if cuts := self.run["quick_cuts"]:
            table += [Text("This run was cut short:"), Bullets(cuts)]
        yield Section("Caveats", table, "how the input and protocol differ from the paper's")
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
        key = {
            "Kind of claim": "What is measured.",
            "Agrees if": "How near the paper's it must be.",
        }
        rules_table = TableBlock(rules.set_axis(list(key), axis=1), key=key)
        yield Section(
            "How to read this", [*paper, meanings, rules_table], "verdicts and tolerances"
        )
        yield software_and_inputs(self.run)


def _in_a_line(row: pd.Series) -> str:
    values = [f"{name.lower()}: {row[name]}" for name in (PAPER, FOUND, LEAK_FREE) if row[name]]
    return f"- {row['Claim']} {row['Verdict']} [{' | '.join(values)}]."


def _without_empty_columns(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[:, (rows != "").any()]


def _claim_tables(claims: pd.DataFrame, numbered: dict[str, int]) -> Iterator[TableBlock]:
    """Those that ran, then the others folded under their reason."""
    ran = claims["verdict"] != "not-run"
    if ran.any():
        yield TableBlock(_without_empty_columns(printed_claims(claims[ran], numbered)), key=KEY)
    for why, rows in claims[~ran].groupby("note", sort=False):
        count = "One claim" if len(rows) == 1 else f"{len(rows)} claims"
        table = _without_empty_columns(printed_claims(rows, {}).drop(columns="Note"))
        yield TableBlock(table, f"{count} not run: {why}", folded=True, key=KEY)
