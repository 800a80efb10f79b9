"""The answer, in plain words."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS, POWER, TOO_FEW, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.pooling import MINUS
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Block, Bullets, Heading, Section, Text
from uc_bridge.report.wording import POOLED, heading, interval, judged, listed, of

_FEW = 20
_REASONS_SHOWN = 3
# Published predictors reach about 0.70 on held-out patients.
_SUSPICIOUS_ESTIMATE, _SUSPICIOUS_LOW = 0.85, 0.8


def answer(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        lead, *rest = sentences(result, cohort, endpoint)
        blocks += [Heading(heading(result, cohort, endpoint)), Text(lead), Bullets(rest)]
    if len(result.pooled):
        blocks += [Heading(POOLED), Bullets(list(pooled_sentences(result)))]
    if notes := cautions(result):
        blocks += [Heading("Read it with this in mind"), Bullets(notes)]
    return Section("The answer", blocks)


def cautions(result: Evaluation) -> list[str]:
    """What bears on every result."""
    flagged = int((result.quality["flags"] != "").sum())
    checks = (
        f"The quality checks flag {flagged} of {len(result.quality)} samples; none was removed."
    )
    return [*result.notes, *[checks] * bool(flagged)]


def sentences(result: Evaluation, cohort: str, endpoint: str) -> Iterator[str]:
    rows = of(result.headline, cohort, endpoint)
    ranking = of(result.ranking, cohort, endpoint)
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    if ranking.empty:
        yield "No method could be ranked."
    else:
        yield from _ranked(ranking, of(result.differences, cohort, endpoint), metric)
        yield from _cautions(result, cohort, endpoint, ranking)
    derived = rows[rows["derived_here"] & rows["estimate"].notna()]
    if len(derived):
        scores = listed(f"{row.method} ({row.estimate:.2f})" for row in derived.itertuples())
        yield f"Derived from patients of this cohort, so optimistic here and not ranked: {scores}."
    for status, verb in (("failed", "Failed"), ("not-run", "Not run")):
        left = rows[rows["status"] == status]
        if status == "not-run" and len(left) <= _REASONS_SHOWN:
            yield from (
                f"{verb}: {row.method} ({row.note.rstrip('.')})." for row in left.itertuples()
            )
        elif len(left):
            yield f"{verb}: {listed(left['method'], 5)}. The report gives the reasons."


def _ranked(ranking: pd.DataFrame, differences: pd.DataFrame, metric: str) -> Iterator[str]:
    best = ranking.iloc[0]
    figures = (
        f"{metric} {best['estimate']:.2f} (95% interval {best['low']:.2f} to {best['high']:.2f}) "
        f"on {best['n']} patients, where 0.5 is chance"
    )
    above, below = (ranking.loc[ranking["verdict"] == v, "method"] for v in ("better", "worse"))
    if len(ranking) == 1:
        yield f"{best['method']} has {figures}."
    else:
        yield f"Of {len(ranking)} methods, {best['method']} scored highest: {figures}."
        yield from _fairly(ranking)
    if (ranking["verdict"] == TOO_FEW).all():
        yield "There are too few patients for a verdict: not even a perfect score would get one."
    elif len(ranking) == 1:
        yield "That is better than chance." if len(above) else "It is not shown to beat chance."
    else:
        verb = "is shown to beat" if above.empty else "beats" if len(above) == 1 else "beat"
        yield f"Allowing for the number of methods tried, {listed(above) or 'none'} {verb} chance."
    yield from _pairs(best["method"], differences)
    yield from _benchmarks(ranking, differences)
    if len(below):
        yield f"Worse than chance, in the direction fixed in advance: {listed(below)}."


def _fairly(ranking: pd.DataFrame) -> Iterator[str]:
    best = ranking.iloc[0]
    if best["optimism"] >= 0.005:
        yield (
            f"Being picked as the highest flatters it by about {best['optimism']:.2f}; corrected, "
            f"it has {best['corrected']:.2f} ({best['corrected_low']:.2f} to "
            f"{best['corrected_high']:.2f})."
        )
    if (ranking["n"] > best["common_n"]).any():
        lead = ranking.dropna(subset="common_estimate").nlargest(1, "common_estimate")
        alike = [
            f"on the {row.common_n} that all can score, {row.method} is highest with "
            f"{row.common_estimate:.2f}"
            for row in lead.itertuples()
        ] or ["too few are common to all for one order"]
        yield f"The methods were scored on different patients; {alike[0]}."


def _pairs(best: str, differences: pd.DataFrame) -> Iterator[str]:
    rivals = against(differences, best)
    if len(rivals) and (rivals["verdict"] == TOO_FEW).all():
        yield f"There are too few patients to tell {best} from any other method."
        return
    behind, ahead = (rivals.loc[rivals["verdict"] == v, "method_a"] for v in ("worse", "better"))
    if len(behind):
        yield f"{best} is clearly better than {listed(behind, 5)}."
    if len(ahead):
        yield f"On the patients that both can score, it is clearly worse than {listed(ahead, 5)}."
    if len(tied := rivals.loc[~rivals["distinguishable"], "method_a"]):
        others = "any other method" if len(tied) == len(rivals) > 1 else listed(tied, 5)
        yield f"These data cannot tell {best} apart from {others}."


def _benchmarks(ranking: pd.DataFrame, differences: pd.DataFrame) -> Iterator[str]:
    """Who beats each marker, and how the best of the other methods stands to it."""
    challenger = ranking.loc[~ranking["method"].isin(BENCHMARKS), "method"].head(1)
    for method, name in BENCHMARKS.items():
        if (rivals := against(differences, method)).empty:
            continue
        if len(better := rivals.loc[rivals["verdict"] == "better", "method_a"]):
            yield f"Clearly better than {name}: {listed(better)}."
        elif (rivals["verdict"] == TOO_FEW).all():
            yield f"There are too few patients to say whether any method beats {name}."
        else:
            allowing = f", allowing for the {len(rivals)} tried" * (len(rivals) > 1)
            yield f"No method is shown to beat {name}{allowing}."
        for row in rivals[rivals["method_a"].isin(challenger)].itertuples():
            yield (
                f"On the {row.n} patients that both can score, {row.method_a} has "
                f"{row.estimate_a:.2f} and {name} {row.estimate_b:.2f}, a difference of "
                f"{row.difference:+.2f} ({row.low:+.2f} to {row.high:+.2f}, for this pair alone)."
            )
            if not row.distinguishable and pd.notna(row.n_for_10):
                reach = f"They could show a gain of {row.detectable:.2f} ({POWER:.0%} power). "
                yield reach * (row.detectable <= 1 - row.estimate_b) + (
                    f"A gain of 0.10 needs about {row.n_for_10:,.0f} patients, and 0.05 about "
                    f"{row.n_for_05:,.0f}."
                )


def pooled_sentences(result: Evaluation) -> Iterator[str]:
    for metric, rows in result.pooled.groupby("metric", sort=False):
        own, _, marker = str(metric).partition(MINUS)
        best = rows.iloc[0]
        what = f"gain over {BENCHMARKS[marker]}" if marker else METRIC_LABELS[own]
        uneven = ", which is not the same for every method" * (rows["n"].nunique() > 1)
        yield (
            f"{best['method']} has the highest {what}: {interval(best)}, on {best['n']} patients "
            f"of {best['cohorts']} cohorts{uneven}."
        )
    yield "Each interval is for one method alone, and allows for cohorts that differ."
    if result.pooled["cohorts"].max() == 2:
        yield "Two cohorts cannot show how much cohorts differ, so these intervals are very wide."


def _cautions(
    result: Evaluation, cohort: str, endpoint: str, ranking: pd.DataFrame
) -> Iterator[str]:
    patients = of(result.predictions, cohort, endpoint).drop_duplicates("patient")
    events = int(patients["outcome"].sum())
    if events < _FEW:
        kind = "responders" if endpoint == "response" else "events"
        yield f"With only {events} {kind}, every figure here is very uncertain."
    high = (ranking["estimate"] >= _SUSPICIOUS_ESTIMATE) | (ranking["low"] > _SUSPICIOUS_LOW)
    if high.any():
        luck = " In so few patients it can also be luck." * (events < _FEW)
        yield (
            f"The figure for {listed(ranking.loc[high, 'method'], 5)} is far above published "
            "results, which lie near 0.70: check that no input was made with these patients' "
            f"outcomes, or follows a batch that does.{luck}"
        )
