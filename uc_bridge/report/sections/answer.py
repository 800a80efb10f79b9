"""The answer, in plain words."""

from collections.abc import Iterator

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS, SIGNIFICANCE, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.page import Block, Bullets, Heading, Section, Text
from uc_bridge.report.wording import heading, judged, listed, of

_FEW = 20
_REASONS_SHOWN = 3
# Published predictors reach about 0.70 on held-out patients.
_SUSPICIOUS_ESTIMATE, _SUSPICIOUS_LOW = 0.85, 0.8


def answer(result: Evaluation) -> Section:
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        lead, *rest = sentences(result, cohort, endpoint)
        blocks += [Heading(heading(result, cohort, endpoint)), Text(lead), Bullets(rest)]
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
    clear = ranking[ranking["p_chance_adjusted"] < SIGNIFICANCE]
    above, below = (clear.loc[side * (clear["estimate"] - 0.5) > 0, "method"] for side in (1, -1))
    if len(ranking) == 1:
        yield f"{best['method']} has {figures}."
        yield "That is better than chance." if len(above) else "It is not shown to beat chance."
    else:
        yield f"Of {len(ranking)} methods, {best['method']} scored highest: {figures}."
        allowing = "Allowing for the number of methods tried"
        if above.empty:
            yield f"{allowing}, none is shown to beat chance."
        else:
            yield f"{allowing}, {listed(above)} beat{'s' if len(above) == 1 else ''} chance."
        yield from _pairs(best["method"], differences)
        yield from _benchmarks(ranking, differences)
    if len(below):
        yield f"Worse than chance, in the direction fixed in advance: {listed(below)}."


def _pairs(best: str, differences: pd.DataFrame) -> Iterator[str]:
    rivals = against(differences, best)
    tied = rivals.loc[~rivals["distinguishable"], "method_a"]
    clear = rivals[rivals["distinguishable"]]
    if len(behind := clear.loc[clear["difference"] < 0, "method_a"]):
        yield f"{best} is clearly better than {listed(behind, 5)}."
    if len(ahead := clear.loc[clear["difference"] > 0, "method_a"]):
        yield f"On the patients that both can score, it is clearly worse than {listed(ahead, 5)}."
    if len(tied):
        others = "any other method" if len(tied) == len(rivals) > 1 else listed(tied, 5)
        yield f"These data cannot tell {best} apart from {others}."


def _benchmarks(ranking: pd.DataFrame, differences: pd.DataFrame) -> Iterator[str]:
    """Who beats each marker, and how the best of the other methods stands to it."""
    challenger = ranking.loc[~ranking["method"].isin(BENCHMARKS), "method"].head(1)
    for method, name in BENCHMARKS.items():
        if (rivals := against(differences, method)).empty:
            continue
        better = rivals.loc[rivals["distinguishable"] & (rivals["difference"] > 0), "method_a"]
        if better.empty:
            allowing = f", allowing for the {len(rivals)} tried" * (len(rivals) > 1)
            yield f"No method is shown to beat {name}{allowing}."
        else:
            yield f"Clearly better than {name}: {listed(better)}."
        for row in rivals[rivals["method_a"].isin(challenger)].itertuples():
            yield (
                f"On the {row.n} patients that both can score, {row.method_a} has "
                f"{row.estimate_a:.2f} and {name} {row.estimate_b:.2f}, a difference of "
                f"{row.difference:+.2f} ({row.low:+.2f} to {row.high:+.2f}, for this pair alone)."
            )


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
