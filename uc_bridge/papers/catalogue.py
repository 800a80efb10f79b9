"""The papers: their cohorts' roles, analyses and claims. `--help` loads this, so it is light."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from typing import Literal

from uc_bridge.errors import InputError

IATLAS = "cbioportal:blca_iatlas_imvigor210_2017"
"""IMvigor210 as iAtlas requantified it from the reads."""


class Reason(StrEnum):
    """Why a claim did not run."""

    PUBLIC = "public-download"
    CONTROLLED = "controlled-access"
    UNPUBLISHED = "not-published"


@dataclass(frozen=True)
class Role:
    what: str
    origins: Sequence[str] = ()
    """As for `is_origin`. Any other cohort in this role is a stand-in."""
    samples: int = 0
    """The fewest samples with which the cohort is the paper's, and not a part of it."""
    scales: Sequence[str] = ()
    """The scales of `X` from which the paper's expression values can be computed."""
    genes: Sequence[str] = ()
    """Those that the paper's cohort has, and some sources lack."""
    datasets: Sequence[str] = ()
    """Its public sources, by the names that `fetch` knows, the best first."""
    controlled: bool = False
    """True if the cohort is released only on application."""
    source: str = ""
    """How to get the cohort."""
    default: str = ""
    """The role whose cohort serves, if this one is not given."""
    filtered_by: Sequence[str] = ()
    """The roles whose cohorts decide which of this one's genes are used."""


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
    datasets=["imvigor210", IATLAS],
    source="uc-bridge import --clinical FILE makes it from the trial's clinical table.",
    default="imvigor210",
)


def papers() -> dict[str, Paper]:
    found = {}
    for path in sorted(Path(__file__).parent.glob("*/paper.toml")):
        entry = tomllib.loads(path.read_text(encoding="utf-8"))
        roles = {name: _role(Role(**role)) for name, role in entry.pop("roles").items()}
        roles["clinical"] = replace(_CLINICAL, samples=roles["imvigor210"].samples)
        found[path.parent.name] = Paper(path.parent.name, roles=roles, **entry)
    return found


def _role(role: Role) -> Role:
    return replace(role, source=role.source or f"uc-bridge fetch {role.datasets[0]} downloads it.")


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
    statement: str = ""
    """For one of the few claims that the paper rests on, what it says, as a sentence."""
    measure: str = ""
    """What to call its number, where the statement does not."""
    our_reading: bool = False
    """True where the paper says it in words, and `value` is how we read them."""
    inferred: str = ""
    """What the paper leaves unsaid about how this number was made, and what is done here."""
    missing: str = ""
    """What the paper does not publish, without which no data could give the number."""
    reason: Reason | None = None
    """Where it needs more than its cohorts' public downloads hold, how the rest can be had."""

    @property
    def headline(self) -> bool:
        return bool(self.statement)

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
    roles: Sequence[str] = ()
    """The cohorts that it reads, besides those of its claims."""
    downloads: Sequence[str] = ()
    """The gene-set collections that it reads, or `string` for STRING's network."""
    repeats: float = 1
    """How many times as many fits it makes in a whole run as in a quick one."""
    searches: Mapping[str, int] = field(default_factory=dict)
    """For each slow learner, how often a whole run searches for its k."""

    @property
    def all_roles(self) -> set[str]:
        return {*self.roles, *(role for claim in self.claims for role in claim.roles)}


_INHERITED = ("cohort", "place", "roles", "inputs", "kind", "predictive", "inferred", "reason")
_OF_AN_ANALYSIS = ("id", "title", "place", "roles", "downloads", "repeats", "searches")


def analyses(paper: str) -> list[Analysis]:
    """In the paper's order. A claim takes from its analysis what it does not state itself."""
    text = files(__package__).joinpath(paper, "claims.toml").read_text(encoding="utf-8")
    found = []
    for entry in tomllib.loads(text)["analysis"]:
        common = {key: entry[key] for key in _INHERITED if key in entry}
        claims = [Claim(id, **common | own) for id, own in entry.get("claims", {}).items()]
        claims = [replace(claim, reason=claim.reason and Reason(claim.reason)) for claim in claims]
        stated = {key: entry[key] for key in _OF_AN_ANALYSIS if key in entry}
        found.append(Analysis(claims=claims, **stated))
    return found
