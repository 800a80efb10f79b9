"""Verdicts: each method against chance, and paired against the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.models.registry import is_built_in
from uc_bridge.stats.intervals import (
    Concordance,
    Estimate,
    PairedDifference,
    chance_tests,
    difference_tests,
    winners_curse,
)
from uc_bridge.stats.pooling import pooled_concordance, pooled_difference
from uc_bridge.stats.ratios import TOO_FEW

BENCHMARKS = {"tmb": "TMB", "pdl1": "PD-L1"}
UNDECIDED = "no difference shown"
POWER = 0.8
PLANNED = {"n_for_05": 0.05, "n_for_10": 0.10}
"""The columns that give the patients needed to show a gain of this size."""
RANKING_COLUMNS = [
    "method", "estimate", "low", "high", "n", "p_chance", "p_chance_adjusted", "verdict", "family",
    "family_size", "common_estimate", "common_n", "optimism", "corrected", "corrected_low",
    "corrected_high",
]  # fmt: skip
DIFFERENCE_COLUMNS = [
    "method_a", "method_b", "metric", "estimate_a", "estimate_b", "difference", "low", "high", "n",
    "p_value", "p_adjusted", "distinguishable", "verdict", "family", "family_size", "test",
    "unadjusted_low", "unadjusted_high", "detectable", *PLANNED,
]  # fmt: skip


def family_of(method: str) -> str:
    """Each family has its own 5% error rate, so built-in methods cost the user's own no power."""
    if method in BENCHMARKS:
        return "markers"
    return "built-in" if is_built_in(method) else "yours"


def families(names: Sequence[str]) -> Iterator[NDArray[np.intp]]:
    """The positions of each family's members."""
    return (np.flatnonzero(np.array(names) == name) for name in dict.fromkeys(names))


@dataclass(frozen=True)
class Gap:
    """One method's primary metric less another's."""

    names: tuple[str, str]
    endpoint: str
    n: int
    difference: PairedDifference

    @classmethod
    def pooled(cls, gaps: Sequence[Self], weights: Floats) -> Self:
        difference = pooled_difference([gap.difference for gap in gaps], weights)
        return cls(gaps[0].names, gaps[0].endpoint, sum(gap.n for gap in gaps), difference)

    @property
    def family(self) -> str:
        markers = [name for name in self.names if name in BENCHMARKS]
        if len(markers) != 1:
            return "other pairs"
        (method,) = set(self.names) - set(markers)
        return f"{family_of(method)} against {markers[0]}"


def clusters_of(methods: Sequence[Scored]) -> NDArray[np.str_]:
    """Every cluster that some method scored, sorted."""
    return np.unique(np.concatenate([np.array([], str), *(each.clusters for each in methods)]))


def gaps(pairs: Sequence[tuple[Scored, Scored]]) -> list[Gap]:
    """Each pair's gap on the patients that both scored, where it has one. Names must be unique."""
    methods = {each.spec.name: each for pair in pairs for each in pair}
    if not methods:
        return []
    all_clusters = clusters_of(list(methods.values()))
    samples = reduce(pd.Index.union, (each.samples for each in methods.values()))
    places = {name: samples.get_indexer(each.samples) for name, each in methods.items()}
    parts: dict[tuple[str, bytes], Scored] = {}

    def on_common(ours: Scored, theirs: Scored) -> Scored:
        keep = np.isin(places[ours.spec.name], places[theirs.spec.name])
        if (key := (ours.spec.name, keep.tobytes())) not in parts:
            parts[key] = ours.only(keep)
        return parts[key]

    found = (gap_between(on_common(a, b), on_common(b, a), all_clusters) for a, b in pairs)
    return [gap for gap in found if gap]


def gap_between(a: Scored, b: Scored, all_clusters: NDArray[np.str_]) -> Gap | None:
    """Both score the same samples. `all_clusters` has their clusters, sorted, and perhaps more."""
    if a.primary is None or b.primary is None:
        return None
    positions = all_clusters.searchsorted(a.clusters)
    with_event = np.unique(positions[a.outcome.event == 1])
    difference = PairedDifference.between(
        replace(a.primary, influence=a.influence_by(all_clusters)),
        replace(b.primary, influence=b.influence_by(all_clusters)),
        (with_event, np.setdiff1d(positions, with_event)),
        refitted=(a.refitted, b.refitted),
        is_auc=a.endpoint == "response",
    )
    return Gap((a.spec.name, b.spec.name), a.endpoint, a.n, difference)


def paired_differences(methods: Sequence[Scored], n_subgroups: int = 1) -> pd.DataFrame:
    """Every pair's difference in the primary metric.

    `n_subgroups` is the number of subgroups in which the same questions are asked.
    """
    return difference_table(gaps(list(combinations(methods, 2))), n_subgroups)


def difference_table(found: Sequence[Gap], n_subgroups: int = 1) -> pd.DataFrame:
    """A row per gap, in their order. `low`, `high` and the verdict allow for its family."""
    if not found:
        return pd.DataFrame(columns=DIFFERENCE_COLUMNS)
    parts = [
        _family_table([found[at] for at in members], n_subgroups).set_axis(members)
        for members in families([gap.family for gap in found])
    ]
    return pd.concat(parts).sort_index()[DIFFERENCE_COLUMNS]


def _family_table(found: Sequence[Gap], n_subgroups: int) -> pd.DataFrame:
    tests = difference_tests([gap.difference for gap in found], n_subgroups, POWER)
    better, worse = tests["low"] > 0, tests["high"] < 0
    # With a wider margin, not even a perfect score would be told from a useless one.
    has_power = tests["margin"] < 0.5
    verdict = _verdicts(better, worse, has_power)
    n = np.array([gap.n for gap in found])
    for column, gain in PLANNED.items():
        patients = n * tests["planning_error"] ** 2 / gain**2
        tests[column] = 10 * np.ceil(patients / 10)
    return tests.assign(
        method_a=[gap.names[0] for gap in found],
        method_b=[gap.names[1] for gap in found],
        metric=primary_metric(found[0].endpoint),
        estimate_a=[gap.difference.estimates[0] for gap in found],
        estimate_b=[gap.difference.estimates[1] for gap in found],
        n=n,
        distinguishable=better | worse,
        verdict=verdict,
        family=found[0].family,
        family_size=len(found) * n_subgroups,
        detectable=tests["detectable"].mask(verdict == TOO_FEW),
    )


def _verdicts(better: pd.Series, worse: pd.Series, has_power: pd.Series) -> NDArray[np.str_]:
    return np.select([better, worse, has_power], ["better", "worse", UNDECIDED], TOO_FEW)


def against(differences: pd.DataFrame, method: str) -> pd.DataFrame:
    """The pairs that hold a method, turned so that it is `method_b`; the largest gain first."""
    turned = differences[differences["method_a"] == method]
    turned = turned.assign(
        method_a=turned["method_b"],
        method_b=method,
        estimate_a=turned["estimate_b"],
        estimate_b=turned["estimate_a"],
        difference=-turned["difference"],
        low=-turned["high"],
        high=-turned["low"],
        unadjusted_low=-turned["unadjusted_high"],
        unadjusted_high=-turned["unadjusted_low"],
        verdict=turned["verdict"].replace({"better": "worse", "worse": "better"}),
    )
    pairs = pd.concat([differences[differences["method_b"] == method], turned])
    return pairs.astype({"distinguishable": bool}).sort_values("difference", ascending=False)


@dataclass(frozen=True)
class Standing:
    """One method's ROC-AUC or C-index."""

    method: str
    n: int
    concordance: Concordance

    @classmethod
    def of(cls, scored: Scored, all_clusters: NDArray[np.str_]) -> Self:
        own, influence = scored.primary, scored.influence_by(all_clusters)
        assert own is not None
        assert own.worth is not None
        influence = np.r_[influence, scored.refitted * influence]
        estimate = Estimate(own.value, influence, worth=own.worth / scored.inflation**2)
        return cls(scored.spec.name, scored.n, Concordance(estimate))

    @classmethod
    def pooled(cls, parts: Sequence[Self], weights: Floats) -> Self:
        concordance = pooled_concordance([part.concordance for part in parts], weights)
        return cls(parts[0].method, sum(part.n for part in parts), concordance)


def against_chance(found: Sequence[Standing], n_subgroups: int = 1) -> pd.DataFrame:
    """A row per method, in their order. `low`, `high` and the verdict allow for its family."""
    family = [family_of(each.method) for each in found]
    parts = []
    for members in families(family):
        tests = chance_tests([found[at].concordance for at in members], n_subgroups)
        parts.append(tests.assign(family_size=len(members) * n_subgroups).set_axis(members))
    table = pd.concat(parts).sort_index().reset_index(drop=True)
    verdict = _verdicts(table["low"] > 0.5, table["high"] < 0.5, table.pop("has_power"))
    return table.assign(
        method=[each.method for each in found],
        n=[each.n for each in found],
        verdict=verdict,
        family=family,
    )


def ranking(methods: Sequence[Scored], n_subgroups: int = 1) -> pd.DataFrame:
    """The methods, best first. `n_subgroups` subgroups are ranked likewise."""
    values = {each.spec.name: each.primary.value for each in methods if each.primary}
    if not values:
        return pd.DataFrame(columns=RANKING_COLUMNS)
    known = (each for each in methods if each.primary)
    methods = sorted(known, key=lambda each: (-values[each.spec.name], each.spec.name))
    all_clusters = clusters_of(methods)
    found = [Standing.of(each, all_clusters) for each in methods]
    table = against_chance(found, n_subgroups)
    best = pd.DataFrame([winners_curse([each.concordance for each in found])])

    common = reduce(pd.Index.intersection, (each.samples for each in methods))
    on_common = [each.only(each.samples.isin(common)) for each in methods]
    return table.assign(
        p_chance=table["p_value"],
        p_chance_adjusted=table["p_adjusted"],
        common_estimate=[each.primary.value if each.primary else np.nan for each in on_common],
        common_n=on_common[0].n,
    ).join(best)[RANKING_COLUMNS]
