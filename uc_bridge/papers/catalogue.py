"""The papers, and the part that each cohort plays in them. `--help` loads this, so it is light."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uc_bridge.errors import InputError


@dataclass(frozen=True)
class Role:
    what: str
    origins: Sequence[str] = ()
    """As for `is_origin`. Any other cohort in this role is a stand-in."""
    samples: int = 0
    """The fewest samples with which the cohort is the paper's, and not a part of it."""
    scales: Sequence[str] = ()
    """The scales of `X` from which the paper's expression values can be had."""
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
