"""The answer of a comparison: how good, against what, whether it held, and how sure."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS, TOO_FEW, UNDECIDED, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.scored import primary_metric
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.brevity import Line, Rank, within_limit
from uc_bridge.report.doubts import doubts
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import Answer
from uc_bridge.report.wording import ENDPOINT_NAMES, interval, judged, listed, named, of

_PHRASES = {
    "better": ("beats", "and"),
    "worse": ("is worse than", "and"),
    UNDECIDED: ("is not shown to beat", "or"),
    TOO_FEW: ("has too few patients for a verdict against", "or"),
}
_CONTROL = "random-genes"
LEAST_POOLED = 3
"""With fewer cohorts, a pooled interval is too wide to say anything."""


def answer(result: Evaluation) -> Answer:
    featured = Featured.of(result)
    lines = [*_findings(result, featured), *doubts(result, featured, featured.subject)]
    return within_limit(lines, simulated=result.run["simulated"])


def _findings(result: Evaluation, featured: Featured) -> Iterator[Line]:
    if (method := featured.subject) is None:
        yield Line("No method could be ranked.", Rank.VERDICT)
        return
    key = next(key for key in judged(result) if method in set(of(result.ranking, *key)["method"]))
    ranking, verdicts = of(result.ranking, *key), _verdicts(result, key, method)
    yield Line(f"In {named(key[:1])}, {named([method])} {_standing(verdicts)}.", Rank.VERDICT)
    yield Line(_figure(ranking, featured, method), Rank.FIGURE)
    pairs = _against_markers(result, key, method)
    if len(pairs):
        yield Line(_differences(pairs), Rank.COMPARISON)
    absent = [name for name in BENCHMARKS.values() if name not in verdicts]
    if absent and method not in BENCHMARKS:
        status = of(result.headline, *key).set_index("method")["status"].rename(BENCHMARKS)
        why = ", for lack of values" * all(status.get(name) == "not-run" for name in absent)
        yield Line(f"It was not compared with {listed(absent, last='or')}{why}.", Rank.FIGURE)
    for row in pairs[pairs["verdict"] == UNDECIDED].head(1).itertuples():
        if row.detectable <= 1 - row.estimate_b:
            gain = f"a gain of {row.detectable:.2f} over {BENCHMARKS[row.method_b]}"
            yield Line(f"It would take {gain} to show in so many patients.", Rank.DETAIL)
    yield from _elsewhere(result, key[0], method)
    yield from _despite_interval(result, method, pairs)
    yield from _others(ranking, of(result.differences, *key), featured, method)


def _despite_interval(result: Evaluation, method: str, pairs: pd.DataFrame) -> Iterator[Line]:
    """Said where an interval that clears chance or a marker would seem to contradict a verdict."""
    rows = result.ranking[result.ranking["method"] == method]
    rows = rows[rows["cohort"].isin(list(result.patients))]
    clears_chance = (rows["low"] > 0.5) & (rows["verdict"] == UNDECIDED)
    clears_marker = (pairs["low"] * pairs["high"] > 0) & ~pairs["distinguishable"].astype(bool)
    if clears_chance.any() or clears_marker.any():
        yield Line("Verdicts allow for all the methods tried; intervals do not.", Rank.ELSEWHERE)


def _against_markers(result: Evaluation, key: tuple[str, str], method: str) -> pd.DataFrame:
    pairs = of(result.differences, *key)
    pairs = pairs[(pairs["method_a"] == method) | (pairs["method_b"] == method)]
    turned = [against(pairs, marker) for marker in BENCHMARKS if marker != method]
    return pd.concat([each for each in turned if len(each)] or turned[:1])


def _verdicts(result: Evaluation, key: tuple[str, str], method: str) -> dict[str, str]:
    """By what the method was held against. Empty where it is not ranked."""
    ranking, pairs = of(result.ranking, *key), _against_markers(result, key, method)
    if (own := ranking.loc[ranking["method"] == method, "verdict"]).empty:
        return {}
    markers = dict(zip(pairs["method_b"].map(BENCHMARKS), pairs["verdict"], strict=True))
    return {"chance": own.item(), **markers}


def _standing(verdicts: dict[str, str]) -> str:
    parts = [
        f"{verb} {listed(names, last=last)}"
        for verdict, (verb, last) in _PHRASES.items()
        if (names := [name for name, own in verdicts.items() if own == verdict])
    ]
    return listed(parts, last="but" if "better" in verdicts.values() else "and")


def _figure(ranking: pd.DataFrame, featured: Featured, method: str) -> str:
    row = ranking.set_index("method").loc[method]
    figure = (
        f"{METRIC_LABELS[primary_metric(row['endpoint'])]} is {row['estimate']:.2f} (95% interval "
        f"{row['low']:.2f} to {row['high']:.2f}) on {row['n']} patients"
    )
    mine = method in featured.own
    rivals = ranking["method"].isin(featured.own) if mine else ~ranking["method"].isin(BENCHMARKS)
    if rivals.sum() < 2:
        return f"Its {figure}."
    among = f"your {rivals.sum()}" if mine else f"{len(ranking)} methods"
    if not mine and ranking["method"].iloc[0] != method:
        among = f"{rivals.sum()} methods besides the markers"
    if pd.isna(row["optimism"]):
        return f"As the best of {among}, which flatters it, its {figure}."
    fair = f", or {row['corrected']:.2f} allowing for that choice" * bool(row["optimism"] >= 0.005)
    return f"As the best of {among}, its {figure}{fair}."


def _differences(pairs: pd.DataFrame) -> str:
    parts = [
        f"from {BENCHMARKS[row.method_b]} by {row.difference:+z.2f} "
        f"({row.low:+z.2f} to {row.high:+z.2f})"
        for row in pairs.itertuples()
    ]
    return f"On shared patients it differs {listed(parts)}."


def _elsewhere(result: Evaluation, first: str, method: str) -> Iterator[Line]:
    keys = {cohort: (cohort, e) for cohort, e in reversed(list(judged(result))) if cohort != first}
    found = {c: _verdicts(result, keys[c], method) for c in result.patients if c in keys}
    ranked = {cohort: verdicts for cohort, verdicts in found.items() if verdicts}
    # A cohort whose patients were all counted already adds nothing to the pool.
    pooled = set(result.pooled_from.loc[result.pooled_from["method"] == method, "cohort"])
    ranked = {
        c: v
        for c, v in ranked.items()
        if c in pooled or keys[c][1] != result.endpoint or not pooled
    }
    if len(ranked) < LEAST_POOLED:
        alike: dict[str, list[str]] = {}
        for cohort, verdicts in ranked.items():
            row = of(result.ranking, *keys[cohort]).set_index("method").loc[method]
            on = f"{ENDPOINT_NAMES[row['endpoint']]}: " * (row["endpoint"] != result.endpoint)
            figures = f"{on}{row['estimate']:.2f}, {row['low']:.2f} to {row['high']:.2f}"
            alike.setdefault(_standing(verdicts), []).append(f"{named([cohort])} ({figures})")
        for standing, cohorts in alike.items():
            yield Line(f"In {listed(cohorts)} it {standing}.", Rank.ELSEWHERE)
    else:
        table = pd.DataFrame(ranked.values())
        wins = (f"{name} in {(v == 'better').sum()} of {v.count()}" for name, v in table.items())
        yield Line(f"In other cohorts it beats {listed(wins)}.", Rank.ELSEWHERE)
        rows = result.pooled[result.pooled["metric"] == primary_metric(result.endpoint)]
        for _, row in rows[rows["method"] == method].iterrows():
            yield Line(f"Pooled over {row['cohorts']}, it has {interval(row)}.", Rank.ELSEWHERE)
    if unranked := [cohort for cohort in found if cohort not in ranked]:
        rows = result.headline[result.headline["cohort"].isin(unranked)]
        derived = rows.loc[rows["method"] == method, "derived_here"].all()
        why = ", from which it was derived" * bool(derived)
        yield Line(f"It is not judged in {named(unranked)}{why}.", Rank.TROUBLE)
    elif not found:
        yield Line("No other cohort was tested.", Rank.DETAIL)


def _others(
    ranking: pd.DataFrame, differences: pd.DataFrame, featured: Featured, method: str
) -> Iterator[Line]:
    for marker, name in BENCHMARKS.items():
        rivals = against(differences, marker)
        rivals = rivals[~rivals["method_a"].isin([method, *BENCHMARKS])]
        if len(better := rivals.loc[rivals["verdict"] == "better", "method_a"]):
            verb = "beats" if len(better) == 1 else "beat"
            yield Line(f"Of the others, {named(better)} {verb} {name}.", Rank.ELSEWHERE)
        elif len(rivals) and (rivals["verdict"] != TOO_FEW).any():
            yield Line(f"No other method is shown to beat {name}.", Rank.DETAIL)
        if len(rivals):
            break
    rest = ranking[~ranking["method"].isin([method, *BENCHMARKS])]
    if method in featured.own and (control := rest["method"] == _CONTROL).any():
        yield Line(f"Random genes reach {rest.loc[control, 'estimate'].item():.2f}.", Rank.DETAIL)
        rest = rest[~control]
    mine = rest["method"].isin(featured.own)
    for who, rows in (("Your next best", rest[mine]), ("The best built-in method", rest[~mine])):
        if len(rows) and method in featured.own:
            best, rivals = rows.iloc[0], against(differences, method).set_index("method_a")
            ahead = rivals["verdict"].get(best["method"]) == "better"
            text = f"{who}, {named([best['method']])}, has {best['estimate']:.2f}"
            yield Line(
                f"{text}{' and beats it' * ahead}.", Rank.COMPARISON if ahead else Rank.DETAIL
            )
