"""The papers: their cohorts' roles, analyses and claims. `--help` loads this, so it is light."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Literal

from uc_bridge.errors import InputError


@dataclass(frozen=True)
class Role:
    what: str
    origins: Sequence[str] = ()
    """As for `is_origin`. Any other cohort in this role is a stand-in."""
    samples: int = 0
    """The fewest samples with which the cohort is the paper's, and not a part of it."""
    scales: Sequence[str] = ()
    """The scales of `X` from which the paper's expression values can be computed."""
    source: str = ""
    """How to get the cohort."""
    default: str = ""
    """The role whose cohort serves, if this one is not given."""


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    reference: str
    roles: dict[str, Role]
    slow: Sequence[str] = ()
    """The learners whose search `cut` can shorten."""


# A gene panel often holds only some of the trial's samples, and the clinical table has them all.
_CLINICAL = Role(
    "all 348 samples of IMvigor210, for claims that need no expression",
    origins=["imvigor210"],
    source="uc-bridge import --clinical FILE makes it from the trial's clinical table.",
    default="imvigor210",
)


def papers() -> dict[str, Paper]:
    found = {}
    for path in sorted(Path(__file__).parent.glob("*/paper.toml")):
        entry = tomllib.loads(path.read_text(encoding="utf-8"))
        roles = {name: Role(**role) for name, role in entry.pop("roles").items()}
        roles["clinical"] = replace(_CLINICAL, samples=roles["imvigor210"].samples)
        found[path.parent.name] = Paper(path.parent.name, roles=roles, **entry)
    return found


def paper_named(name: str) -> Paper:
    known = papers()
    if name.lower() not in known:
        raise InputError(
            f"Unknown paper '{name}'. Choose one of {', '.join(known)}, or give a .toml file."
        )
    return known[name.lower()]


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
    """The unavailable data or software without which it cannot be run."""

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
