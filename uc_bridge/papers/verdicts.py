"""Whether a value agrees with a claim, and whether its input was the paper's.

The tolerances go by kind, so none can follow a result.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.models.origins import is_origin
from uc_bridge.papers.catalogue import Role
from uc_bridge.papers.claims import Claim
from uc_bridge.pp.scales import TPM, has_scale

_ALPHA = 0.05


@dataclass(frozen=True)
class Tolerance:
    what: str
    rule: str
    agrees: Callable[[float, float], bool]


def _within(what: str, margin: float) -> Tolerance:
    return Tolerance(what, f"within {margin:g}", lambda a, b: abs(a - b) <= margin + 1e-12)


def _is_near(a: float, b: float, factor: float = 1.2) -> bool:
    return a == b or (a * b > 0 and 1 / factor <= a / b <= factor)


def _is_same_hazard(a: float, b: float) -> bool:
    # Near 1, a factor of 1.2 alone would take in no effect, and the opposite one.
    return _is_near(a, b) and (a == 1 or _is_near(math.log(a), math.log(b), 2))


_FACTOR = "within a factor of 1.2"
TOLERANCES = {
    "auc": _within("ROC-AUC, PR-AUC, C-index", 0.03),
    "accuracy": _within("Accuracy", 0.05),
    "share": _within("MCC, F1, any other share", 0.05),
    "hazard": Tolerance(
        "Hazard ratio",
        f"on the same side of 1, {_FACTOR}, and its logarithm within a factor of 2",
        _is_same_hazard,
    ),
    "ratio": Tolerance("Coefficient, median, any other ratio", _FACTOR, _is_near),
    "size": Tolerance("Number of genes or patients that a method selects", _FACTOR, _is_near),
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
    return bool(TOLERANCES[claim.kind].agrees(published, obtained))


def exceeds_bound(claim: Claim, obtained: float) -> bool:
    return str(claim.value).startswith("<") and obtained >= float(str(claim.value)[1:])


def stands_in(cohort: AnnData, role: Role) -> bool:
    return bool(role.origins) and not any(is_origin(cohort, origin) for origin in role.origins)


def departures(
    claim: Claim, roles: Mapping[str, Role], cohorts: Mapping[str, AnnData]
) -> Iterator[str]:
    """How the cohorts behind a claim differ from the paper's."""
    for name in claim.roles:
        role, cohort = roles[name], cohorts[name]
        record = info(cohort)
        if role.default and cohort is cohorts.get(role.default):
            name = role.default
        if stands_in(cohort, role):
            yield f"'{record.name}' stands in for {roles[name].what}"
            continue
        if cohort.n_obs < role.samples:
            yield f"{name} has {cohort.n_obs} of the paper's {role.samples} samples"
        if claim.inputs == "genome" and record.panel:
            yield f"{name} is a panel of {cohort.n_vars:,} genes"
        if claim.inputs != "clinical" and role.scales:
            fitting = [scale for scale in role.scales if has_scale(cohort, scale)]
            if not fitting:
                yield f"{name} has {record.scale} values"
            elif fitting == [TPM] and record.default_lengths:
                yield f"{name} has TPM from default gene lengths"
