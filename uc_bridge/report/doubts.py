"""The warnings that change an answer."""

from collections.abc import Iterator

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.brevity import Line, Rank
from uc_bridge.report.featured import Featured
from uc_bridge.report.wording import judged, named, of

_FEW = 20
# Published predictors reach about 0.70 on held-out patients.
_SUSPICIOUS_ESTIMATE, _SUSPICIOUS_LOW = 0.85, 0.8


def doubts(result: Evaluation, featured: Featured, subject: str | None) -> Iterator[Line]:
    events = {
        cohort: int(rows.drop_duplicates("patient")["outcome"].sum())
        for cohort, endpoint in reversed(list(judged(result)))
        if len(rows := of(result.predictions, cohort, endpoint))
    }
    few = [cohort for cohort in result.patients if events.get(cohort, _FEW) < _FEW]
    ranking = result.ranking[result.ranking["cohort"].isin(list(result.patients))]
    high = ranking[
        (ranking["estimate"] >= _SUSPICIOUS_ESTIMATE) | (ranking["low"] > _SUSPICIOUS_LOW)
    ]
    if len(high):
        luck = ", or luck" * bool(high["cohort"].isin(few).all())
        where = f" in {named(high['cohort'], 2)}" * (len(result.patients) > 1)
        text = (
            f"The figure for {named(high['method'])}{where} is far above published results, near "
            f"0.70: suspect a leak or a batch{luck}."
        )
        yield Line(text, Rank.DOUBT, warning=True)
    for note, method in result.cautions.items():
        if method in (None, subject):
            yield Line(note, Rank.TROUBLE if method else Rank.DOUBT, warning=True)
    yield from _unranked(result, featured)
    if few:
        kind = "responders" if result.endpoint == "response" else "events"
        if len(few) == 1:
            who = f"only {events[few[0]]} {kind}" + f" in {named(few)}" * (len(events) > 1)
        else:
            where = "each cohort" if len(few) == len(events) else named(few)
            who = f"under {_FEW} {kind} in {where}"
        yield Line(f"With {who}, figures there are very uncertain.", Rank.COMPARISON)


def _unranked(result: Evaluation, featured: Featured) -> Iterator[Line]:
    rows = result.headline[result.headline["cohort"].isin(list(result.patients))]
    if len(failed := rows.loc[rows["status"] == "failed", "method"]):
        yield Line(f"Failed: {named(failed)}.", Rank.TROUBLE, warning=True)
    rows = rows[~rows["method"].isin([*result.ranking["method"], *failed])]
    own = rows[rows["method"].isin(featured.own) | (featured.subject is None)]
    derived = own[own["estimate"].notna()]
    if len(derived):
        scores = named(f"{row.method} ({row.estimate:.2f})" for row in derived.itertuples())
        text = f"Derived from these patients, so optimistic here and not ranked: {scores}."
        yield Line(text, Rank.TROUBLE, warning=True)
    left = own[~own["method"].isin(derived["method"])]
    if len(left):
        why = f" ({left['note'].iloc[0].split('. ')[0].rstrip('.')})" * (
            left["method"].nunique() == 1
        )
        yield Line(f"Not run: {named(left['method'])}{why}.", Rank.TROUBLE, warning=True)
