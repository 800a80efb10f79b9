"""Whether a value agrees with a claim. The tolerances go by kind, so none can follow a result."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.models.origins import is_origin
from uc_bridge.papers.catalogue import Role
from uc_bridge.papers.claims import Claim
from uc_bridge.pp.scales import has_scale

_ALPHA = 0.05


@dataclass(frozen=True)
class Tolerance:
    what: str
    rule: str
    agrees: Callable[[float, float], bool]


def _within(what: str, margin: float) -> Tolerance:
    return Tolerance(what, f"within {margin:g}", lambda a, b: abs(a - b) <= margin + 1e-12)


def _factor(what: str, factor: float) -> Tolerance:
    def agrees(a: float, b: float) -> bool:
        return a == b or (a * b > 0 and 1 / factor <= a / b <= factor)

    return Tolerance(what, f"within a factor of {factor:g}", agrees)


TOLERANCES = {
    "auc": _within("ROC-AUC, PR-AUC, C-index", 0.03),
    "share": _within("MCC, F1, accuracy, any other share", 0.05),
    "correlation": _within("Correlation", 0.1),
    "ratio": _factor("Hazard, odds or other ratio; coefficient; median", 1.2),
    "size": _factor("Number of genes or patients that a method selects", 1.2),
    "count": Tolerance("Number of patients in the data", "equal", lambda a, b: a == b),
    "p": Tolerance(
        "P-value", f"on the same side of {_ALPHA}", lambda a, b: (a < _ALPHA) == (b < _ALPHA)
    ),
}


def agrees(claim: Claim, obtained: float) -> bool:
    published = claim.value
    if isinstance(published, str):
        towards = {"<": -math.inf, ">": math.inf}[published[0]]
        published = math.nextafter(float(published[1:]), towards)
    return TOLERANCES[claim.kind].agrees(published, obtained)


def exceeds_bound(claim: Claim, obtained: float) -> bool:
    return str(claim.value).startswith("<") and obtained >= float(str(claim.value)[1:])


def departures(
    claim: Claim, roles: Mapping[str, Role], cohorts: Mapping[str, AnnData]
) -> Iterator[str]:
    """How the cohorts behind a claim differ from the paper's."""
    for name in claim.roles:
        role, cohort = roles[name], cohorts[name]
        record = info(cohort)
        if not any(is_origin(cohort, origin) for origin in role.origins):
            yield f"'{record.name}' stands in for {role.what}"
            continue
        if cohort.n_obs < role.samples:
            yield f"{name} has {cohort.n_obs} of the paper's {role.samples} samples"
        if claim.inputs == "genome" and record.panel:
            yield f"{name} is a panel of {cohort.n_vars:,} genes"
        if claim.inputs != "clinical" and not any(has_scale(cohort, each) for each in role.scales):
            yield f"{name} has {record.scale} values"
