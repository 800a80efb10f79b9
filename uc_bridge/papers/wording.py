"""The claims in words, for the report and the manual alike."""

from collections import Counter

import pandas as pd

from uc_bridge.papers.recipe import CLAUSES

STANDINGS = {
    "Reproduced": "the paper's input and protocol give its value, within the tolerance",
    "Differs": "they give another value",
    "Agrees on other input": "other input, such as a gene panel, gives the published value",
    "Differs on other input": "it gives another value, which does not refute the paper",
    "Not run": "data or software is missing",
}
_WORTH_A_NUMBER = 25  # characters


def standings(claims: pd.DataFrame) -> pd.Series:
    """Each claim's key of `STANDINGS`."""
    reproduced, differs, near, far, not_run = STANDINGS
    names = {"reproduced": reproduced, "differs": differs, "approximate": far, "not-run": not_run}
    named = claims["verdict"].map(names)
    return named.mask((named == far) & claims["agrees"].isin([True]), near)


def counts(claims: pd.DataFrame) -> pd.Series:
    return standings(claims).value_counts().reindex(list(STANDINGS), fill_value=0)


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
        f"{n} {verb[n > 1]}" for n, verb in zip(counts(claims), verbs, strict=True) if n
    )
    return f"{', '.join(first)} and {last}" if first else last


def what_holds(claims: pd.DataFrame) -> str:
    """One sentence on the headline claims."""
    top = claims[claims["headline"]]
    if top.empty:
        return ""
    judged = top.loc[top["agrees"].isin([True]), "leak_free_agrees"].dropna()
    lost = len(judged) - judged.sum()
    lasting = f"; {lost} no longer agree{'s' * int(lost == 1)} when nothing leaks" if lost else ""
    return f"Of {_claims(len(top), 'headline ')}, {tally(top)}{lasting}."


def overall(claims: pd.DataFrame) -> str:
    """A sentence on all the claims, unless that on the headline claims has said it."""
    return "" if claims["headline"].all() else f"Of all {_claims(len(claims))}, {tally(claims)}."


def _claims(count: int, kind: str = "") -> str:
    return f"{count} {kind}claim{'s' * (count != 1)}"


def caveats(claims: pd.DataFrame) -> dict[str, int]:
    """A number for each remark that several claims share, so that it is printed once."""
    notes = claims.loc[claims["verdict"] != "not-run", "note"].fillna("")
    found = Counter(clause for note in notes for clause in clauses(note))
    shared = [clause for clause, n in found.items() if n > 1 and len(clause) > _WORTH_A_NUMBER]
    return {clause: number for number, clause in enumerate(shared, start=1)}


def clauses(note: str) -> list[str]:
    return list(dict.fromkeys(filter(None, note.split(CLAUSES))))


def shown(claims: pd.DataFrame, numbered: dict[str, int]) -> pd.DataFrame:
    """The claims as they are printed, with the `numbered` caveats by their numbers."""
    rows = claims.assign(note=claims["note"].fillna(""), standing=standings(claims))
    columns = ["Claim", "Published", "As published", "Leak-free", "Verdict", "Note"]
    return pd.DataFrame([_cells(row, numbered) for _, row in rows.iterrows()], columns=columns)


def _cells(row: pd.Series, numbered: dict[str, int]) -> list[str]:
    published, clean = number(row["as_published"]), number(row["leak_free"])
    interval = f" ({number(row['low'])} to {number(row['high'])})" * pd.notna(row["low"])
    published, clean = (published, clean + interval) if clean else (published + interval, clean)
    beside = {"AUC": row["auc"], "one call for all": row["baseline"]}
    beside_text = (f"{name} {value:.2f}" for name, value in beside.items() if pd.notna(value))
    verdict = row["standing"]
    if pd.notna(row["leak_free_agrees"]) and row["agrees"] and not row["leak_free_agrees"]:
        verdict += ", but not leak-free"
    said = clauses(row["note"])
    numbers = ", ".join(map(str, sorted(numbered[c] for c in said if c in numbered)))
    own = [clause for clause in said if clause not in numbered]
    return [
        row["claim"],
        number(row["published"]),
        CLAUSES.join(filter(None, [published, *beside_text])),
        clean,
        verdict,
        CLAUSES.join(filter(None, [*own, numbers and f"caveats {numbers}"])),
    ]


def number(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"
