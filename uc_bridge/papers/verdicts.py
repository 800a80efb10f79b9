"""Each claim's verdict, and the data that the claims that did not run are waiting for.

Tolerances are set by the kind of claim, so that none can be adjusted to a result.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from uc_bridge.cohort import info
from uc_bridge.errors import option
from uc_bridge.papers.catalogue import Analysis, Claim, Reason
from uc_bridge.papers.planning import absent_genes
from uc_bridge.papers.recipe import (
    BaseRecipe,
    Interval,
    Obtained,
    Opposite,
    Sheet,
    remarks,
    sentence,
    stands_in,
)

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
    # Near 1, a factor of 1.2 alone would accept a null or an opposite effect.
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


def _exceeds_bound(claim: Claim, obtained: float) -> bool:
    return str(claim.value).startswith("<") and obtained >= float(str(claim.value)[1:])


def is_compatible(claim: Claim, interval: Interval) -> bool:
    """Whether the paper's value lies within this 95% interval."""
    return not isinstance(claim.value, str) and interval[1] <= claim.value <= interval[2]


def claim_row(claim: Claim, sheet: Sheet, recipe: BaseRecipe) -> dict[str, Any]:
    """A claim's row of `claims.tsv`, with the lists `departures` and `remarks` behind its note."""
    baseline, auc = sheet.baseline_and_auc.get(claim.id, (math.nan, math.nan))
    row = {"id": claim.id, "claim": claim.label, "published": claim.value, "kind": claim.kind}
    row |= {"headline": claim.headline, "statement": claim.statement, "measure": claim.measure}
    row |= {"our_reading": claim.our_reading, "baseline": baseline, "auc": auc}
    if claim.missing or claim.id not in sheet.obtained:
        why = f"needs {claim.missing}" if claim.missing else sheet.not_run[claim.id]
        row |= {"verdict": "not-run", "reason": _reason(claim, sheet, recipe).value}
        return row | {"departures": [], "remarks": [why], "note": why}
    if claim.kind == "accuracy" and claim.id not in sheet.baseline_and_auc:
        raise LookupError(f"The accuracy {claim.id} needs its baseline and AUC.")
    obtained = sheet.obtained[claim.id]
    value, low, high = obtained.as_published
    is_close, compatible = agrees(claim, value), is_compatible(claim, obtained.as_published)
    departures = _departures(claim, obtained, recipe)
    if departures:
        verdict = "approximate"
    elif is_close:
        verdict = "reproduced"
    else:
        verdict = "compatible" if compatible else "differs"
    row |= {"verdict": verdict, "agrees": is_close, "compatible": compatible}
    row |= {"papers_input": not departures, "effect": obtained.effect, "variant": sheet.variant}
    row |= {"as_published": value, "as_published_low": low, "as_published_high": high}
    row["opposite"] = any(isinstance(remark, Opposite) for remark in obtained.remarks)

    notes = []
    if is_close and _exceeds_bound(claim, value):
        notes.append("significant, but not below the printed bound")
    if claim.inferred:
        notes.append(f"protocol inferred: {claim.inferred}")
    if obtained.leak_free:
        leak_free, low, high = obtained.leak_free
        row |= {"leak_free": leak_free, "leak_free_agrees": agrees(claim, leak_free)}
        row["leak_free_compatible"] = is_compatible(claim, obtained.leak_free)
        if leaks := list(recipe.remaining_leaks(claim)):
            notes.append(f"even in the leak-free value, {', and '.join(leaks)}")
    elif claim.predictive and not obtained.remarks:
        raise LookupError(f"The claim {claim.id} needs a leak-free value, or a note on why not.")
    notes = remarks(departures, notes, obtained.remarks)
    row |= {"low": low, "high": high}
    return row | {"departures": departures, "remarks": notes, "note": sentence(notes)}


def _reason(claim: Claim, sheet: Sheet, recipe: BaseRecipe) -> Reason:
    """What it would take to run a claim. Of several obstacles, the hardest counts."""
    if claim.missing:
        return Reason.UNPUBLISHED
    roles, downloads = recipe.paper.roles, recipe.downloads
    lacking = _lacking_roles(claim, sheet, recipe)
    if any(roles[name].controlled for name in lacking):
        return Reason.CONTROLLED
    if claim.reason:
        return claim.reason
    if lacking:
        return Reason.CONTROLLED if lacking & downloads.not_public else Reason.PUBLIC
    if claim.id in sheet.reasons:
        return sheet.reasons[claim.id]
    # Something is absent from a cohort. If that is its whole public download, it was not deposited.
    is_whole = bool(downloads.cohorts) and not downloads.failures
    is_whole &= all(name in downloads.cohorts for name in claim.roles)
    return Reason.UNPUBLISHED if is_whole else Reason.PUBLIC


def _departures(claim: Claim, obtained: Obtained, recipe: BaseRecipe) -> list[str]:
    """How the input is not the paper's, unless a part of the paper's own settles the claim."""
    if obtained.conclusive and not any(
        stands_in(recipe.cohort(role), recipe.paper.roles[role]) for role in claim.roles
    ):
        return []
    return remarks([*recipe.departures(claim)], obtained.departures)


def most_wanted(sheets: Iterable[tuple[Analysis, Sheet]], recipe: BaseRecipe) -> str:
    """A line on the data that the most claims that did not run need, and how to get it."""
    waiting = [
        (claim, sheet)
        for step, sheet in sheets
        for claim in step.claims
        if claim.missing or claim.id not in sheet.obtained
    ]
    lacks = [_obstacles(claim, sheet, recipe) for claim, sheet in waiting if not claim.missing]
    if not lacks:
        return "No other cohort would unlock the claims that did not run." if waiting else ""
    # A claim that lacks two things is unlocked by neither alone.
    fewest = min(map(len, lacks))
    needs = Counter(need for own in lacks if len(own) == fewest for need in sorted(own))
    ((need, count),) = needs.most_common(1)
    share = f"{count} of the {len(waiting)} claims that did not run"
    if role := recipe.paper.roles.get(need):
        what = (
            f"{role.what}, and not a panel or a stand-in" if need in recipe.cohorts else role.what
        )
        given = option("cohorts", {need: "FILE"})
        return f"Most wanted, by {share}: {what} ({given}). {role.source}".strip()
    return f"The commonest obstacle, for {share}: {need.rstrip('.')}."


def _obstacles(claim: Claim, sheet: Sheet, recipe: BaseRecipe) -> set[str]:
    """The roles that a claim lacks or, if there are none, why it did not run."""
    return _lacking_roles(claim, sheet, recipe) or {sheet.not_run[claim.id]}


def _lacking_roles(claim: Claim, sheet: Sheet, recipe: BaseRecipe) -> set[str]:
    """A claim on expression also lacks a role that is a stand-in, or is without its genes."""
    lacking = set()
    if claim.id in sheet.missing_roles:
        lacking.add(sheet.missing_roles[claim.id])
    for name in claim.roles:
        role, cohort = recipe.paper.roles[name], recipe.cohorts.get(name)
        if cohort is None:
            lacking.add(role.default or name)
            continue
        is_substitute = info(cohort).panel or stands_in(cohort, role) or absent_genes(cohort, role)
        if is_substitute and claim.inputs != "clinical" and role.source:
            lacking.add(name)
    return lacking
