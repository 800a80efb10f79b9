"""One verdict over all the cohorts that a method learned nothing from.

The stratified estimate carries the verdict: patients are compared only within their own cohort.
Random effects stand beside it, and ask the harder question of cohorts that were not studied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.added_value import BaselineDesign, Tested, ratio_table, stratum, with_fields
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.verdicts import (
    BENCHMARKS,
    UNDECIDED,
    Gap,
    Standing,
    against_chance,
    difference_table,
    gap_between,
)
from uc_bridge.stats.intervals import wilson
from uc_bridge.stats.metrics import comparable_pairs
from uc_bridge.stats.ratios import Ratio, random_effects

COLUMNS = [
    "method", "metric", "estimate", "low", "high", "tau2", "cohorts", "n", "cancer", "verdict",
    "p_value", "p_adjusted", "family_size", "test", "random_estimate", "random_low", "random_high",
    "i2",
]  # fmt: skip
PART_COLUMNS = [
    "method", "metric", "cohort", "estimate", "low", "high", "n", "effect", "variance", "weight",
    "cancer",
]  # fmt: skip
MINUS = "_minus_"
ADDED_VALUE = "added_value"
NOT_STATED, ACROSS = "not stated", "across cancer types"
LEAST_FOR_RANDOM_EFFECTS = 3


def ratio_metric(endpoint: str) -> str:
    return "odds_ratio_per_sd" if endpoint == "response" else "hazard_ratio_per_sd"


@dataclass(frozen=True)
class Source:
    """A cohort that may be pooled."""

    label: str
    people: pd.Series
    """By sample, a name for its cluster, which is the same in every cohort that has the patient."""
    cancer: str = NOT_STATED
    """`ACROSS` for a cohort of several types."""
    left_out: bool = False
    """True when its models were fitted on other sources, whose own models were fitted on it."""
    baseline: BaselineDesign | None = None
    methods: Mapping[str, Scored] = field(default_factory=dict)

    def scored_by(self, methods: Sequence[Scored]) -> "Source":
        """With those of the methods that did not learn from its patients' outcomes."""
        own = {
            each.spec.name: replace(
                each,
                groups=self.people[each.samples].to_numpy(dtype=str),
                # Sources that train each other's models vary together, as folds do.
                external=each.external and not self.left_out,
            )
            for each in methods
            if not each.refitted
        }
        return replace(self, methods=own)


class _Contribution(NamedTuple):
    """What one source puts into one pooled figure."""

    source: Source
    scored: Scored
    """The patients that count there."""
    figure: Any


_Measure = Callable[[Source, Scored], _Contribution | None]
_Pools = dict[str, list[_Contribution]]
"""By method."""


def pool(sources: Sequence[Source]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pooled figures, and what each cohort put into them."""
    types = list(dict.fromkeys(source.cancer for source in sources))
    groups = {name: [each for each in sources if each.cancer == name] for name in types}
    if len(types) > 1:
        groups.pop(ACROSS, None)
        groups[ACROSS] = list(sources)
    totals, parts = [], []
    for cancer, members in groups.items():
        for total, own in Pool(members, cancer).tables():
            totals.append(total.assign(cancer=cancer).reindex(columns=COLUMNS))
            parts.append(own.assign(cancer=cancer).reindex(columns=PART_COLUMNS))
    if not totals:
        return pd.DataFrame(columns=COLUMNS), pd.DataFrame(columns=PART_COLUMNS)
    return pd.concat(totals, ignore_index=True), pd.concat(parts, ignore_index=True)


@dataclass
class Pool:
    """The cohorts of one cancer type, or all of them."""

    sources: Sequence[Source]
    cancer: str = NOT_STATED

    def tables(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """For each metric, the methods' pooled rows and the cohorts' parts in them."""
        everyone = np.unique(np.concatenate([each.people.to_numpy(str) for each in self.sources]))
        if not (standings := self._parts(partial(_standing, everyone))):
            return
        endpoint = next(iter(standings.values()))[0].scored.endpoint
        metric = primary_metric(endpoint)
        yield _pooled_standings(metric, standings)
        for marker in BENCHMARKS:
            if found := self._parts(partial(_gap, everyone, marker)):
                yield _pooled_gaps(metric + MINUS + marker, found)
        if found := self._parts(_alone):
            yield _pooled_ratios(ratio_metric(endpoint), found, ("better", "worse", UNDECIDED))
        if found := self._parts(_given):
            yield _pooled_ratios(ADDED_VALUE, found)

    def _parts(self, measure: _Measure) -> _Pools:
        """A patient who is in several cohorts counts in the first that gives this figure."""
        found: _Pools = {}
        for source in self.sources:
            for method, scored in source.methods.items():
                earlier = found.setdefault(method, [])
                seen = [name for part in earlier for name in part.scored.clusters]
                if part := measure(source, scored.only(~np.isin(scored.clusters, seen))):
                    earlier.append(part)
        return {method: parts for method, parts in found.items() if self._is_a_pool(parts)}

    def _is_a_pool(self, parts: Sequence[_Contribution]) -> bool:
        types = {part.source.cancer for part in parts}
        has_its_own_row = self.cancer == ACROSS and len(types) == 1 and ACROSS not in types
        return len(parts) > 1 and not has_its_own_row


def _standing(everyone: NDArray[np.str_], source: Source, scored: Scored) -> _Contribution | None:
    return _Contribution(source, scored, Standing.of(scored, everyone)) if scored.primary else None


def _gap(
    everyone: NDArray[np.str_], marker: str, source: Source, scored: Scored
) -> _Contribution | None:
    # The two markers are one pair, which is listed under TMB.
    if scored.spec.name in (marker, "tmb") or marker not in source.methods:
        return None
    other = source.methods[marker]
    ours = scored.only(scored.samples.isin(other.samples))
    gap = gap_between(ours, other.only(other.samples.isin(ours.samples)), everyone)
    return _Contribution(source, ours, gap) if gap and gap.class_freedom else None


def _alone(
    source: Source, scored: Scored, fields: pd.DataFrame | None = None
) -> _Contribution | None:
    own = with_fields(scored, fields)
    patients = stratum(own, fields)
    return None if patients.obstacle else _Contribution(source, own, patients)


def _given(source: Source, scored: Scored) -> _Contribution | None:
    if source.baseline is None or not source.baseline.tests(scored.spec):
        return None
    if source.baseline.holds(scored.spec):
        return None
    return _alone(source, scored, source.baseline.values)


def _weights(parts: Sequence[_Contribution]) -> Floats:
    """Comparable pairs per patient, which for response is responders x non-responders / patients.

    Inverse variances would favour the cohorts in which a score was lucky.
    """
    patients = [part.scored.one_per_patient() for part in parts]
    weights = np.array([comparable_pairs(each.outcome) / each.n for each in patients])
    return weights / weights.sum()


def _pooled_standings(metric: str, pools: _Pools) -> tuple[pd.DataFrame, pd.DataFrame]:
    totals, rows = [], []
    for parts in pools.values():
        weights = _weights(parts)
        totals.append(Standing.pooled([part.figure for part in parts], weights))
        for part, weight in zip(parts, weights, strict=True):
            value, size = part.figure.estimate.value, part.figure.size
            # Half an observation keeps the logit of a perfect score finite.
            inner = np.clip(value, 0.5 / (size + 1), 1 - 0.5 / (size + 1))
            variance = 1 / (size * inner * (1 - inner))
            rows.append(_row(part, (value, *wilson(value, size)), logit(inner), variance, weight))
    return _finished(metric, against_chance(totals), rows, expit)


def _pooled_gaps(metric: str, pools: _Pools) -> tuple[pd.DataFrame, pd.DataFrame]:
    totals, rows = [], []
    for parts in pools.values():
        weights = _weights(parts)
        totals.append(Gap.pooled([part.figure for part in parts], weights))
        for part, weight in zip(parts, weights, strict=True):
            value, (_, error, freedom) = part.figure.value, part.figure.test(alone=True)
            limits = _as_difference(value + stdtrit(freedom, 0.975) * error * np.array([0, -1, 1]))
            rows.append(_row(part, limits, value, error**2, weight))
    table = difference_table(totals).rename(
        columns={"method_a": "method", "difference": "estimate"}
    )
    return _finished(metric, table, rows, _as_difference)


def _as_difference(values: Floats) -> Floats:
    return np.clip(values, -1, 1)


def _pooled_ratios(
    metric: str, pools: _Pools, *verdicts: tuple[str, str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    totals, rows = [], []
    for parts in pools.values():
        widest = max((part.scored for part in parts), key=lambda each: each.inflation)
        totals.append(Tested(widest, Ratio.fit([part.figure for part in parts], widest.inflation)))
        for part in parts:
            own = Tested(part.scored, Ratio.fit([part.figure], part.scored.inflation))
            limits = own.as_defined(*own.ratio.limits())
            rows.append(_row(part, limits, np.log(limits[0]), own.ratio.error**2))
    return _finished(metric, ratio_table(totals, *verdicts), rows, np.exp)


def _row(
    part: _Contribution, limits: Any, effect: float, variance: float, weight: float = np.nan
) -> tuple[Any, ...]:
    scored = part.scored
    return scored.spec.name, part.source.label, *limits, scored.n, effect, variance, weight


def _finished(
    metric: str, totals: pd.DataFrame, rows: Sequence[tuple[Any, ...]], back: Callable[..., Floats]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the random effects. `back` takes an effect to the metric's own scale."""
    parts = pd.DataFrame(rows, columns=["method", *PART_COLUMNS[2:-1]]).assign(metric=metric)
    beside = {}
    for method, own in parts.groupby("method"):
        beside[method] = {"cohorts": len(own), "n": own["n"].sum()}
        if len(own) >= LEAST_FOR_RANDOM_EFFECTS:
            limits, tau2, i2 = random_effects(own["effect"].to_numpy(), own["variance"].to_numpy())
            with np.errstate(over="ignore"):
                beside[method] |= zip(COLUMNS[-4:], (*back(limits), i2), strict=True)
            beside[method]["tau2"] = tau2
    table = totals.drop(columns="n", errors="ignore").assign(metric=metric)
    table = table.join(pd.DataFrame.from_dict(beside, orient="index"), on="method")
    return table.sort_values(["estimate", "method"], ascending=[False, True]), parts
