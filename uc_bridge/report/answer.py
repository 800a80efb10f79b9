"""The answer of a comparison: how good, against what, whether it held, and what to beware of."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.evaluate.added_value import ADDS, NOT_SHOWN, REVERSED
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS, NOT_STATED
from uc_bridge.evaluate.verdicts import BENCHMARKS, UNDECIDED, against, family_of
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Answer
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    Featured,
    baseline_name,
    cohort_endpoints,
    interval,
    limits,
    listed,
    named,
    p_equals,
    ratio_name,
    rows_of,
)
from uc_bridge.stats.ratios import CONSTANT, NOTHING_NEW, TOO_FEW

_VERDICT_VERBS = {
    "better": ("beats", "and"),
    "worse": ("is worse than", "and"),
    UNDECIDED: ("is not shown to beat", "or"),
    TOO_FEW: ("has too few patients for a verdict against", "or"),
}
_ADDED_VALUE_VERBS = {
    ADDS: "adds to {}",
    REVERSED: "adds to {}, but in the opposite direction to the one that was stated",
    NOT_SHOWN: "is not shown to add to {}",
    TOO_FEW: "has too few patients for a verdict on whether it adds to {}",
    NOTHING_NEW: "tells nothing that is not already in {}",
    CONSTANT: "is the same for every patient, and so cannot add to {}",
}
_CONTROL = "random-genes"
_MOST_COHORTS_NAMED = 4
# With fewer responders or events than this, the answer says that its figures are uncertain.
_FEW = 20
# Published predictors reach about 0.70 on held-out patients.
_SUSPICIOUS_ESTIMATE, _SUSPICIOUS_LOW = 0.85, 0.8


def answer(result: Evaluation) -> Answer:
    featured = Featured.of(result)
    sentences = list(_added_value(result, featured)) if result.baseline.asked else []
    if featured.markers or not result.baseline.asked:
        sentences += _comparison(result, featured)
    sentences += [*_derivation_advice(result, featured), *_few_events(result)]
    warnings = list(dict.fromkeys(_warnings(result, featured)))
    return Answer(list(dict.fromkeys(sentences)), warnings, result.run["simulated"])


def _comparison(result: Evaluation, featured: Featured) -> Iterator[str]:
    if (method := featured.subject) is None:
        yield "No method could be ranked."
        return
    # Reversed, so that each cohort keeps its first endpoint.
    keys = {
        cohort: (cohort, endpoint) for cohort, endpoint in reversed(list(cohort_endpoints(result)))
    }
    ranked = [keys[c] for c in result.patients if _verdicts(result, keys[c], method)]
    leading, others = _pools(result, method, primary_metric(result.endpoint), ranked[0][0])
    # After the sentences on added value, these are about the score without the baseline.
    who = named([method]) + (" by itself" if result.baseline.asked else "")
    if leading:
        yield from _pooled_verdict(result, leading, who)
        yield from _by_cohort(result, ranked, method)
    else:
        yield from _first_cohort_verdict(result, featured, ranked[0], method, who)
        yield from _by_cohort(result, ranked[1:], method)
    for pool in others:
        yield from _pooled_verdict(result, pool, "it")
    compared = {name for key in ranked for name in _verdicts(result, key, method)}
    absent = [marker for marker, name in BENCHMARKS.items() if name not in compared]
    if absent and method not in BENCHMARKS:
        status = rows_of(result.headline, *ranked[0]).set_index("method")["status"]
        why = ", for lack of values" if all(status.get(m) == "not-run" for m in absent) else ""
        names = listed((BENCHMARKS[marker] for marker in absent), last="or")
        yield f"It was not compared with {names}{why}."
    yield from _correction_sentence(
        rows_of(result.ranking, *ranked[0]).set_index("method").loc[method], method
    )
    if unranked := [cohort for cohort in result.patients if keys[cohort] not in ranked]:
        rows = result.headline[result.headline["cohort"].isin(unranked)]
        derived = rows.loc[rows["method"] == method, "derived_here"].all()
        why = "it was derived from those patients" if derived else "the report's notes say why"
        yield f"It is not judged in {named(unranked)}: {why}."
    elif len(result.patients) == 1:
        yield "No other cohort was tested."
    yield from _other_methods(result, featured, ranked[0], method, leading)


def _pools(
    result: Evaluation, method: str, metric: str, first: str
) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """The pooled row that answers for the first cohort's cancer type, if any, and the others."""
    wanted = "method == @method and metric == @metric"
    rows, parts = result.pooled.query(wanted).to_dict("records"), result.pooled_from.query(wanted)
    own = set(parts.loc[parts["cohort"] == first, "cancer"])
    within_a_type = (row for row in rows if row["cancer"] != ACROSS)
    leading = next((row for row in within_a_type if not own or row["cancer"] in own), None)
    return leading, [row for row in rows if row is not leading]


def _pooled_over(row: dict[str, Any]) -> str:
    kind = "" if row["cancer"] in (NOT_STATED, ACROSS) else f" {row['cancer']}"
    opening = "Pooled across cancer types, over" if row["cancer"] == ACROSS else "Pooled over"
    return f"{opening} {row['cohorts']}{kind} cohorts ({row['n']} patients)"


def _pooled_verdict(result: Evaluation, row: dict[str, Any], who: str) -> Iterator[str]:
    pooled, metric = result.pooled, METRIC_LABELS[row["metric"]]
    own = pooled[(pooled["method"] == row["method"]) & (pooled["cancer"] == row["cancer"])]
    pairs = {
        name: pair
        for marker, name in BENCHMARKS.items()
        for pair in own[own["metric"] == row["metric"] + MINUS + marker].to_dict("records")
    }
    everywhere = {
        n: pair["verdict"] for n, pair in pairs.items() if pair["cohorts"] == row["cohorts"]
    }
    yield f"{_pooled_over(row)}, {who} {_verdict_clause({'chance': row['verdict'], **everywhere})}."
    yield f"Its pooled {metric} is {row['estimate']:.2f} (95% interval {limits(row, 0.5)})."
    for name, pair in pairs.items():
        figure = f"{_signed_interval(pair, 'estimate')}, on {pair['n']} patients"
        if name in everywhere:
            yield f"It differs from {name} by {figure}."
        else:
            clause = _verdict_clause({name: pair["verdict"]})
            yield f"In the {pair['cohorts']} cohorts that have {name}, it {clause}: {figure}."
    wins = {
        f"lead over {name}": pair for name, pair in pairs.items() if pair["verdict"] == "better"
    }
    yield from _random_effects_sentence({metric: row, **wins})


def _random_effects_sentence(figures: dict[str, dict[str, Any]]) -> Iterator[str]:
    ranges = [
        f"the average {name} could lie anywhere from {row['random_low']:z.2f} to "
        f"{row['random_high']:z.2f} (I² = {row['i2']:.0%})"
        for name, row in figures.items()
        if pd.notna(row["random_low"])
    ]
    if ranges:
        yield (
            "The verdict is about these cohorts. For other cohorts like them, a random-effects "
            f"model says that {listed(ranges)}."
        )


def _first_cohort_verdict(
    result: Evaluation, featured: Featured, key: tuple[str, str], method: str, who: str
) -> Iterator[str]:
    yield f"In {named(key[:1])}, {who} {_verdict_clause(_verdicts(result, key, method))}."
    yield _estimate_sentence(rows_of(result.ranking, *key), featured, method)
    pairs = _against_markers(result, key, method)
    parts = [
        f"from {BENCHMARKS[pair['method_b']]} by {_signed_interval(pair, 'difference')}"
        for pair in pairs.to_dict("records")
    ]
    if parts:
        yield f"On the patients that have both, it differs {listed(parts)}."
    for row in pairs[pairs["verdict"] == UNDECIDED].head(1).itertuples():
        if row.detectable <= 1 - row.estimate_b:
            gain = f"a gain of {row.detectable:.2f} over {BENCHMARKS[row.method_b]}"
            yield f"With this many patients, it would take {gain} to be shown reliably."


def _signed_interval(row: dict[str, Any], value: str) -> str:
    return f"{row[value]:+z.2f} ({limits(row, 0, sign='+')})"


def _correction_sentence(row: Any, method: str) -> Iterator[str]:
    count, family = row["family_size"], family_of(method)
    if pd.notna(count) and count > 1 and family != "markers":
        tried = f"your {count:.0f}" if family == "yours" else f"{count:.0f} built-in"
        yield f"Intervals and verdicts are corrected for having tried {tried} methods."


def _against_markers(result: Evaluation, key: tuple[str, str], method: str) -> pd.DataFrame:
    pairs = rows_of(result.differences, *key)
    pairs = pairs[(pairs["method_a"] == method) | (pairs["method_b"] == method)]
    by_marker = [against(pairs, marker) for marker in BENCHMARKS if marker != method]
    return pd.concat([each for each in by_marker if len(each)] or by_marker[:1])


def _verdicts(result: Evaluation, key: tuple[str, str], method: str) -> dict[str, str]:
    """The method's verdict against chance and against each marker. Empty if it is not ranked."""
    ranking, pairs = rows_of(result.ranking, *key), _against_markers(result, key, method)
    if (own := ranking.loc[ranking["method"] == method, "verdict"]).empty:
        return {}
    markers = dict(zip(pairs["method_b"].map(BENCHMARKS), pairs["verdict"], strict=True))
    return {"chance": own.item(), **markers}


def _verdict_clause(verdicts: dict[str, str]) -> str:
    parts = [
        f"{verb} {listed(names, last=last)}"
        for verdict, (verb, last) in _VERDICT_VERBS.items()
        if (names := [name for name, own in verdicts.items() if own == verdict])
    ]
    if "better" in verdicts.values() and len(parts) > 1:
        return f"{parts[0]} but {listed(parts[1:])}"
    return listed(parts)


def _estimate_sentence(ranking: pd.DataFrame, featured: Featured, method: str) -> str:
    row = ranking.set_index("method").loc[method]
    figure = (
        f"{METRIC_LABELS[primary_metric(row['endpoint'])]} is {row['estimate']:.2f} (95% interval "
        f"{limits(row, 0.5)}) on {row['n']} patients"
    )
    rivals = ranking[ranking["family"] == row["family"]]
    if len(rivals) < 2 or method in BENCHMARKS or rivals["method"].iloc[0] != method:
        return f"Its {figure}."
    among = f"your {len(rivals)}" if method in featured.own else f"{len(rivals)} built-in methods"
    if pd.isna(row["optimism"]):
        return f"Its {figure}. It is the best of {among}, which flatters that figure."
    if row["optimism"] < 0.005:
        return f"Its {figure}, the best of {among}."
    return (
        f"Its {figure}, the best of {among}. Corrected for the winner's curse, that is "
        f"{row['corrected']:.2f}."
    )


def _by_cohort(result: Evaluation, keys: list[tuple[str, str]], method: str) -> Iterator[str]:
    if len(keys) > _MOST_COHORTS_NAMED:
        # A cohort whose patients all appear in earlier ones is not an independent replication.
        pooled = set(result.pooled_from.loc[result.pooled_from["method"] == method, "cohort"])
        keys = [key for key in keys if key[0] in pooled] or keys
        table = pd.DataFrame([_verdicts(result, key, method) for key in keys])
        wins = (f"{name} in {(v == 'better').sum()} of {v.count()}" for name, v in table.items())
        yield f"Taking the cohorts one at a time, it beats {listed(wins)}."
        return
    for cohort, endpoint in keys:
        row = rows_of(result.ranking, cohort, endpoint).set_index("method").loc[method]
        metric = METRIC_LABELS[primary_metric(endpoint)]
        if endpoint != result.endpoint:
            metric += f" for {ENDPOINT_NAMES[endpoint]}"
        clause = _verdict_clause(_verdicts(result, (cohort, endpoint), method))
        figure = interval(row, null=0.5)
        yield f"In {named([cohort])} alone, its {metric} is {figure}, and it {clause}."


def _pooled_others(result: Evaluation, row: dict[str, Any], metric: str) -> pd.DataFrame:
    """The other methods' rows in the same pool."""
    rows = result.pooled[result.pooled["metric"] == metric]
    others = ~rows["method"].isin([row["method"], *BENCHMARKS])
    return rows[others & (rows["cancer"] == row["cancer"])]


def _winners(rows: pd.DataFrame, verdict: str, verb: str, rest: str) -> Iterator[str]:
    """Which of the other methods have this verdict. `verb` and `rest` say what it means."""
    if len(names := rows.loc[rows["verdict"] == verdict, "method"].unique()):
        ending = "s" if len(names) == 1 else ""
        yield f"Of the other methods, {named(names)} {verb}{ending}{rest}."
    elif (rows["verdict"] != TOO_FEW).any():
        yield f"No other method is shown to {verb}{rest}."


def _other_methods(
    result: Evaluation,
    featured: Featured,
    key: tuple[str, str],
    method: str,
    pool: dict[str, Any] | None,
) -> Iterator[str]:
    ranking, differences = rows_of(result.ranking, *key), rows_of(result.differences, *key)
    where = f" in {named(key[:1])}" if len(result.patients) > 1 else ""
    for marker, name in BENCHMARKS.items():
        if pool and len(rivals := _pooled_others(result, pool, pool["metric"] + MINUS + marker)):
            yield from _winners(rivals, "better", "beat", f" {name} when pooled")
            break
        rivals = against(differences, marker).rename(columns={"method_a": "method"})
        if len(rivals := rivals[~rivals["method"].isin([method, *BENCHMARKS])]):
            yield from _winners(rivals, "better", "beat", f" {name}{where}")
            break
    if method not in featured.own:
        return
    rest = ranking[~ranking["method"].isin([method, *BENCHMARKS])]
    if (control := rest["method"] == _CONTROL).any():
        yield f"Random genes reach {rest.loc[control, 'estimate'].item():.2f}{where}."
        rest = rest[~control]
    mine, verdicts = rest["method"].isin(featured.own), against(differences, method)
    ahead = set(verdicts.loc[verdicts["verdict"] == "better", "method_a"])
    for who, rows in (("Your next best", rest[mine]), ("The best built-in method", rest[~mine])):
        for best in rows.head(1).itertuples():
            wins = f", and beats {named([method])}" if best.method in ahead else ""
            yield f"{who}, {named([best.method])}, has {best.estimate:.2f}{where}{wins}."


def _added_value(result: Evaluation, featured: Featured) -> Iterator[str]:
    table = result.added_value[result.added_value["verdict"].isin(list(_ADDED_VALUE_VERBS))]
    if table.empty:
        yield f"No method could be tested against {baseline_name(result)}."
        return
    tested = list(table["method"])
    method: str = tested[tested.index(featured.subject) if featured.subject in tested else 0]
    rows = table[table["method"] == method].drop_duplicates("cohort").to_dict("records")
    first = rows[0]
    leading, others = _pools(result, method, ADDED_VALUE, first["cohort"])
    if leading:
        yield from _pooled_added_value(result, leading, named([method]))
    else:
        yield from _first_cohort_added_value(result, rows.pop(0))
    if len(rows) > _MOST_COHORTS_NAMED:
        wins = sum(row["verdict"] == ADDS for row in rows)
        yield f"Taking the cohorts one at a time, it adds in {wins} of {len(rows)}."
    else:
        for row in rows:
            verdict = _ADDED_VALUE_VERBS[row["verdict"]].format("the baseline")
            if row["endpoint"] != result.endpoint:
                verdict += f" for {ENDPOINT_NAMES[row['endpoint']]}"
            if figure := interval(_as_ratio(row), null=1):
                verdict += f": {ratio_name(row['endpoint'])} {figure}"
            yield f"In {named([row['cohort']])} alone, it {verdict}."
    for pool in others:
        yield from _pooled_added_value(result, pool, "it")
    yield from _correction_sentence(leading or first, method)
    if leading:
        yield from _winners(
            _pooled_others(result, leading, ADDED_VALUE), ADDS, "add", " when pooled"
        )
    else:
        rest = table[(table["cohort"] == first["cohort"]) & (table["method"] != method)]
        where = f" in {named([first['cohort']])}" if len(result.patients) > 1 else ""
        yield from _winners(rest, ADDS, "add", where)


def _as_ratio(row: dict[str, Any]) -> dict[str, float]:
    return {"estimate": row["ratio"], "low": row["ratio_low"], "high": row["ratio_high"]}


def _ratio_sentence(endpoint: str, ratio: dict[str, Any], p_value: float) -> str:
    return (
        f"Given the baseline, its {ratio_name(endpoint)} per standard deviation is "
        f"{ratio['estimate']:.2f} (95% interval {limits(ratio, 1)}; {p_equals(p_value)})."
    )


def _pooled_added_value(result: Evaluation, row: dict[str, Any], who: str) -> Iterator[str]:
    parts = result.pooled_from.merge(pd.DataFrame([row])[["method", "metric", "cancer"]])
    baseline = baseline_name(result, parts["cohort"])
    yield f"{_pooled_over(row)}, {who} {_ADDED_VALUE_VERBS[row['verdict']].format(baseline)}."
    yield _ratio_sentence(result.endpoint, row, row["p_adjusted"])
    yield from _random_effects_sentence({ratio_name(result.endpoint): row})


def _first_cohort_added_value(result: Evaluation, row: dict[str, Any]) -> Iterator[str]:
    verdict = _ADDED_VALUE_VERBS[row["verdict"]].format(baseline_name(result, [row["cohort"]]))
    yield f"In {named([row['cohort']])}, {named([row['method']])} {verdict}."
    if pd.isna(row["ratio"]):
        return
    yield _ratio_sentence(row["endpoint"], _as_ratio(row), row["p_adjusted"])
    scored = result.scored[row["cohort"], row["endpoint"]][row["method"]].n
    if row["n"] < scored:
        yield f"The test is on the {row['n']} of {scored} patients who have the whole baseline."
    if pd.notna(row["gain"]):
        yield (
            f"Adding the score moves the baseline's held-out {METRIC_LABELS[row['metric']]} from "
            f"{row['baseline']:.2f} to {row['estimate']:.2f}."
        )


def _derivation_advice(result: Evaluation, featured: Featured) -> Iterator[str]:
    """A signature is often derived from the first cohort, which only the user can declare."""
    spec = next((spec for spec in result.specs if spec.name == featured.subject), None)
    if spec is None or spec.name not in featured.own or spec.derived_from:
        return
    pooled = set(result.pooled_from.loc[result.pooled_from["method"] == spec.name, "cohort"])
    if next(iter(result.patients)) in pooled:
        first = result.run["inputs"][0]["name"]
        advice = option("about", {spec.name: {"derived_from": first}})
        yield (
            f"If {named([spec.name])} was derived from {named([first])}, leave that cohort out of "
            f"the pool with {advice}."
        )


def _events(result: Evaluation) -> dict[str, int]:
    return {
        cohort: rows.loc[rows["outcome"] == 1, "patient"].nunique()
        for cohort, endpoint in reversed(list(cohort_endpoints(result)))
        if len(rows := rows_of(result.predictions, cohort, endpoint))
    }


def _few_events(result: Evaluation) -> Iterator[str]:
    events = _events(result)
    few = [cohort for cohort in result.patients if events.get(cohort, _FEW) < _FEW]
    kind = "responders" if result.endpoint == "response" else "events"
    if len(few) == len(events) == 1:
        yield f"With only {events[few[0]]} {kind}, these figures are very uncertain."
    elif len(few) == 1:
        yield f"With only {events[few[0]]} {kind}, the figures of {named(few)} are very uncertain."
    elif few:
        where = "each cohort" if len(few) == len(events) else named(few)
        yield f"With under {_FEW} {kind} in {where}, their separate figures are very uncertain."


def _warnings(result: Evaluation, featured: Featured) -> Iterator[str]:
    ranking = result.ranking[result.ranking["cohort"].isin(list(result.patients))]
    is_high = (ranking["estimate"] >= _SUSPICIOUS_ESTIMATE) | (ranking["low"] > _SUSPICIOUS_LOW)
    if len(high := ranking[is_high]):
        or_chance = ", or chance" if (high["cohort"].map(_events(result)) < _FEW).all() else ""
        where = f" in {named(high['cohort'], 2)}" if len(result.patients) > 1 else ""
        yield (
            f"The figure for {named(high['method'])}{where} is far above published results, which "
            f"are near 0.70. Suspect a leak or a batch{or_chance}."
        )
    yield from (n for n, method in result.cautions.items() if method in (None, featured.subject))
    rows = result.headline[result.headline["cohort"].isin(list(result.patients))]
    if len(failed := rows.loc[rows["status"] == "failed", "method"]):
        yield f"Failed: {named(failed)}."
    rows = rows[~rows["method"].isin([*result.ranking["method"], *failed, *featured.models])]
    own = rows[rows["method"].isin(featured.own) | (featured.subject is None)]
    if len(derived := own[own["estimate"].notna()]):
        scores = named(f"{row.method} ({row.estimate:.2f})" for row in derived.itertuples())
        yield f"Derived from these patients, so optimistic here and not ranked: {scores}."
    if len(left := own[~own["method"].isin(derived["method"])]):
        why = f" ({left['note'].iloc[0].rstrip('.')})" if left["method"].nunique() == 1 else ""
        yield f"Not run: {named(left['method'])}{why}."
