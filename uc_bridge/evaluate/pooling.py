"""One verdict over all the cohorts that a method learned nothing from.

The verdict is that of the stratified estimate, which compares patients only within their cohort.
Random effects are also given. They estimate what to expect in cohorts that were not studied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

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
from uc_bridge.stats.pooling import cohort_weights, logit_effect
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
_RANDOM_EFFECTS_COLUMNS = ["random_estimate", "random_low", "random_high", "i2"]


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
        """This source, with the methods that did not learn from its patients' outcomes."""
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
        all_clusters = np.unique(
            np.concatenate([each.people.to_numpy(str) for each in self.sources])
        )
        if not (standings := self._parts(partial(_standing, all_clusters))):
            return
        endpoint = next(iter(standings.values()))[0].scored.endpoint
        metric = primary_metric(endpoint)
        yield _pooled_standings(metric, standings)
        for marker in BENCHMARKS:
            if found := self._parts(partial(_gap, all_clusters, marker)):
                yield _pooled_gaps(metric + MINUS + marker, found)
        if found := self._parts(_unadjusted_ratio):
            yield _pooled_ratios(ratio_metric(endpoint), found, ("better", "worse", UNDECIDED))
        if found := self._parts(_adjusted_ratio):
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
        """Two cohorts or more, which are not already pooled under their one cancer type."""
        types = {part.source.cancer for part in parts}
        has_its_own_row = self.cancer == ACROSS and len(types) == 1 and ACROSS not in types
        return len(parts) > 1 and not has_its_own_row


def _standing(
    all_clusters: NDArray[np.str_], source: Source, scored: Scored
) -> _Contribution | None:
    return (
        _Contribution(source, scored, Standing.of(scored, all_clusters)) if scored.primary else None
    )


def _gap(
    all_clusters: NDArray[np.str_], marker: str, source: Source, scored: Scored
) -> _Contribution | None:
    # The two markers are one pair, which is listed under TMB.
    if scored.spec.name in (marker, "tmb") or marker not in source.methods:
        return None
    other = source.methods[marker]
    ours = scored.only(scored.samples.isin(other.samples))
    gap = gap_between(ours, other.only(other.samples.isin(ours.samples)), all_clusters)
    return _Contribution(source, ours, gap) if gap and gap.difference.class_freedom else None


def _unadjusted_ratio(
    source: Source, scored: Scored, fields: pd.DataFrame | None = None
) -> _Contribution | None:
    own = with_fields(scored, fields)
    patients = stratum(own, fields)
    return None if patients.obstacle else _Contribution(source, own, patients)


def _adjusted_ratio(source: Source, scored: Scored) -> _Contribution | None:
    if source.baseline is None or not source.baseline.tests(scored.spec):
        return None
    if source.baseline.holds(scored.spec):
        return None
    return _unadjusted_ratio(source, scored, source.baseline.values)


def _weights(parts: Sequence[_Contribution]) -> Floats:
    return cohort_weights([part.scored.one_per_patient().outcome for part in parts])


def _pooled_standings(metric: str, pools: _Pools) -> tuple[pd.DataFrame, pd.DataFrame]:
    totals, rows = [], []
    for parts in pools.values():
        weights = _weights(parts)
        totals.append(Standing.pooled([part.figure for part in parts], weights))
        for part, weight in zip(parts, weights, strict=True):
            own = part.figure.concordance
            rows.append(_row(part, own.interval(), *logit_effect(own), weight))
    return _with_random_effects(metric, against_chance(totals), rows, expit)


def _pooled_gaps(metric: str, pools: _Pools) -> tuple[pd.DataFrame, pd.DataFrame]:
    totals, rows = [], []
    for parts in pools.values():
        weights = _weights(parts)
        totals.append(Gap.pooled([part.figure for part in parts], weights))
        for part, weight in zip(parts, weights, strict=True):
            own = part.figure.difference
            variance = own.test(alone=True).error ** 2
            rows.append(_row(part, own.interval(), own.value, variance, weight))
    table = difference_table(totals).rename(
        columns={"method_a": "method", "difference": "estimate"}
    )
    return _with_random_effects(metric, table, rows, _as_difference)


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
    return _with_random_effects(metric, ratio_table(totals, *verdicts), rows, np.exp)


def _row(
    part: _Contribution, limits: Any, effect: float, variance: float, weight: float = np.nan
) -> tuple[Any, ...]:
    scored = part.scored
    return scored.spec.name, part.source.label, *limits, scored.n, effect, variance, weight


def _with_random_effects(
    metric: str, totals: pd.DataFrame, rows: Sequence[tuple[Any, ...]], back: Callable[..., Floats]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pooled rows and the cohorts' rows. `back` takes an effect to the metric's own scale."""
    parts = pd.DataFrame(rows, columns=["method", *PART_COLUMNS[2:-1]]).assign(metric=metric)
    by_method = {}
    for method, own in parts.groupby("method"):
        by_method[method] = {"cohorts": len(own), "n": own["n"].sum()}
        if len(own) >= LEAST_FOR_RANDOM_EFFECTS:
            limits, tau2, i2 = random_effects(own["effect"].to_numpy(), own["variance"].to_numpy())
            with np.errstate(over="ignore"):
                by_method[method] |= zip(_RANDOM_EFFECTS_COLUMNS, (*back(limits), i2), strict=True)
            by_method[method]["tau2"] = tau2
    table = totals.drop(columns="n", errors="ignore").assign(metric=metric)
    table = table.join(pd.DataFrame.from_dict(by_method, orient="index"), on="method")
    return table.sort_values(["estimate", "method"], ascending=[False, True]), parts
