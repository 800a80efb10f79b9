"""A claim's row of `claims.tsv`, and which data the claims that did not run are waiting for."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from uc_bridge.cohort import info
from uc_bridge.errors import option
from uc_bridge.papers import verdicts
from uc_bridge.papers.claims import Analysis, Claim
from uc_bridge.papers.recipe import BaseRecipe, Sheet, joined


def claim_row(claim: Claim, sheet: Sheet, recipe: BaseRecipe) -> dict[str, Any]:
    baseline, auc = sheet.beside.get(claim.id, (math.nan, math.nan))
    row = {"claim": claim.label, "published": claim.value, "headline": claim.headline}
    row |= {"baseline": baseline, "auc": auc}
    if claim.missing:
        return row | {"verdict": "not-run", "note": f"needs {claim.missing}"}
    if claim.id not in sheet.obtained:
        return row | {"verdict": "not-run", "note": sheet.not_run[claim.id]}
    if claim.kind == "accuracy" and claim.id not in sheet.beside:
        raise LookupError(f"The accuracy {claim.id} needs its baseline and AUC.")
    obtained = sheet.obtained[claim.id]
    value, low, high = obtained.as_published
    close = verdicts.agrees(claim, value)
    settled = obtained.holds_in_whole and not any(
        verdicts.stands_in(recipe.cohort(role), recipe.paper.roles[role]) for role in claim.roles
    )
    notes = [] if settled else [*filter(None, [*recipe.departures(claim), obtained.approximate])]
    verdict = "approximate" if notes else "reproduced" if close else "differs"
    row |= {"verdict": verdict, "agrees": close, "papers_input": not notes}
    row["other_input"] = joined(*notes)
    if close and verdicts.exceeds_bound(claim, value):
        notes.append("significant, but not below the printed bound")
    if claim.inferred:
        notes.append(f"protocol inferred: {claim.inferred}")
    if obtained.leak_free:
        if obtained.leak_free != obtained.as_published and not math.isnan(low):
            notes.append(f"as published, 95% interval {low:.3g} to {high:.3g}")
        clean, low, high = obtained.leak_free
        row |= {"leak_free": clean, "leak_free_agrees": verdicts.agrees(claim, clean)}
        if remaining := list(recipe.remaining(claim)):
            notes.append(f"even in the leak-free value, {', and '.join(remaining)}")
    elif claim.predictive and not obtained.note:
        raise LookupError(f"The claim {claim.id} needs a leak-free value, or a note on why not.")
    note = joined(*notes, obtained.note)
    return row | {"as_published": value, "low": low, "high": high, "note": note}


def most_wanted(sheets: Iterable[tuple[Analysis, Sheet]], recipe: BaseRecipe) -> str:
    """A line on the data that the most claims that did not run need, and how to get it."""
    waiting = [
        (claim, sheet)
        for step, sheet in sheets
        for claim in step.claims
        if claim.missing or claim.id not in sheet.obtained
    ]
    lacks = [
        {*_lacking_roles(claim, recipe), *filter(None, [sheet.awaited.get(claim.id)])} or {why}
        for claim, sheet in waiting
        if not claim.missing and (why := sheet.not_run[claim.id])
    ]
    if not lacks:
        return "No other cohort would unlock the claims that did not run." if waiting else ""
    # A claim that lacks two things is unlocked by neither alone.
    fewest = min(map(len, lacks))
    needs = Counter(need for own in lacks if len(own) == fewest for need in sorted(own))
    ((need, count),) = needs.most_common(1)
    share = f"{count} of the {len(waiting)} claims that did not run"
    if role := recipe.paper.roles.get(need):
        what = role.what + " itself, with all its genes" * (need in recipe.cohorts)
        given = option("cohorts", {need: "FILE"})
        return f"Most wanted, by {share}: {what} ({given}). {role.source}".strip()
    return f"The commonest obstacle, for {share}: {need.rstrip('.')}."


def _lacking_roles(claim: Claim, recipe: BaseRecipe) -> list[str]:
    """Those not given or, for a claim on expression, given as a stand-in or a panel."""
    roles, lacking = recipe.paper.roles, []
    for name in claim.roles:
        cohort = recipe.cohorts.get(name)
        if cohort is None:
            lacking.append(roles[name].default or name)
        elif claim.inputs != "clinical" and roles[name].source:
            lacking += [name] * (info(cohort).panel or verdicts.stands_in(cohort, roles[name]))
    return lacking
