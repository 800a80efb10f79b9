"""A paper's analyses and numeric claims, as its `claims.toml` lists them."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal


@dataclass(frozen=True)
class Claim:
    id: str
    what: str
    value: float | str
    """As printed. Text is a bound on a p-value, such as `"<0.001"`."""
    kind: str
    """A key of `verdicts.TOLERANCES`."""
    cohort: str
    """The paper's name for the patients."""
    place: str
    roles: list[str]
    inputs: Literal["clinical", "genes", "genome"]
    """No expression, some named genes, or the whole transcriptome."""
    predictive: bool = False
    headline: bool = False
    """One of the few that the paper's abstract rests on."""
    inferred: str = ""
    """What the paper leaves unsaid about how this number was made, and what is done here."""
    missing: str = ""
    """The data or software that is not to be had, without which it cannot be run."""

    @property
    def label(self) -> str:
        return f"{self.what} ({'; '.join(filter(None, (self.cohort, self.place)))})"


@dataclass(frozen=True)
class Analysis:
    id: str
    """The recipe's method that runs it."""
    title: str
    place: str
    claims: list[Claim]
    missing: str = ""


_INHERITED = ("cohort", "place", "roles", "inputs", "kind", "predictive", "inferred", "missing")


def analyses(paper: str) -> list[Analysis]:
    """In the paper's order. A claim takes from its analysis what it does not state itself."""
    text = files(__package__).joinpath(paper, "claims.toml").read_text(encoding="utf-8")
    found = []
    for entry in tomllib.loads(text)["analysis"]:
        common = {key: entry[key] for key in _INHERITED if key in entry}
        claims = [Claim(id, **common | own) for id, own in entry.get("claims", {}).items()]
        missing = entry.get("missing", "")
        found.append(Analysis(entry["id"], entry["title"], entry["place"], claims, missing))
    return found
