"""Verdicts: each method against chance, and paired against the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.models.registry import is_built_in
from uc_bridge.stats.intervals import Z95, Estimate, wilson
from uc_bridge.stats.multiplicity import SIGNIFICANCE, max_t, optimism
from uc_bridge.stats.ratios import TOO_FEW

BENCHMARKS = {"tmb": "TMB", "pdl1": "PD-L1"}
UNDECIDED = "no difference shown"
POWER = 0.8
PLANNED = {"n_for_05": 0.05, "n_for_10": 0.10}
LEAST_UNPADDED = 7
"""With fewer in the smaller class, their variance is too often near zero by chance."""
DIFFERENCE_COLUMNS = [
    "method_a", "method_b", "metric", "estimate_a", "estimate_b", "difference", "low", "high", "n",
    "p_value", "p_adjusted", "distinguishable", "verdict", "family", "family_size", "test",
    "unadjusted_low", "unadjusted_high", "detectable", *PLANNED,
]  # fmt: skip


def family_of(method: str) -> str:
    """Each family has its own 5%, so that built-in methods cost the user's question nothing."""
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
    estimates: tuple[float, float]
    n: int
    influence: Floats
    """Each cluster's influence through being scored, and then through being trained on."""
    counts: tuple[float, ...]
    """For each cohort, the patients in the smaller class."""
    variances: Floats
    """A row for each class of each cohort: its part of the variance, and its degrees of freedom."""
    refitted: bool

    @classmethod
    def pooled(cls, gaps: Sequence[Self], weights: Floats) -> Self:
        """The weighted mean over cohorts. The weights sum to 1."""
        ours, theirs = weights @ [gap.estimates for gap in gaps]
        return cls(
            gaps[0].names,
            gaps[0].endpoint,
            (ours, theirs),
            sum(gap.n for gap in gaps),
            weights @ [gap.influence for gap in gaps],
            tuple(count for gap in gaps for count in gap.counts),
            np.vstack([gap.variances * [w**2, 1] for gap, w in zip(gaps, weights, strict=True)]),
            any(gap.refitted for gap in gaps),
        )

    @property
    def value(self) -> float:
        return self.estimates[0] - self.estimates[1]

    @property
    def family(self) -> str:
        markers = [name for name in self.names if name in BENCHMARKS]
        if len(markers) != 1:
            return "other pairs"
        (method,) = set(self.names) - set(markers)
        return f"{family_of(method)} against {markers[0]}"

    @property
    def error(self) -> float:
        """For fixed scores and response, DeLong's standard error."""
        return float(np.linalg.norm(self.influence))

    @property
    def class_freedom(self) -> float:
        return sum(self.counts) - len(self.counts)

    def test(self, *, alone: bool) -> tuple[str, float, float]:
        """The test's name, its standard error and its degrees of freedom.

        Welch's degrees of freedom hold the level for one pair. Among many, a pair whose few
        responders happen to agree would win too often.
        """
        if self.refitted or not self.error or self.class_freedom < LEAST_UNPADDED - 1:
            # As if there were one more patient, on whom the two disagree.
            error = float(np.hypot(self.error, 0.5 / sum(self.counts)))
            # A single responder shows nothing of how responders vary.
            return "padded t", error, self.class_freedom or np.nan
        if not alone or self.endpoint != "response":
            return "t", self.error, self.class_freedom
        variance, freedom = self.variances.T
        return "welch", self.error, variance.sum() ** 2 / (variance**2 / freedom).sum()


def everyone_in(methods: Sequence[Scored]) -> NDArray[np.str_]:
    return np.unique(np.concatenate([np.array([], str), *(each.clusters for each in methods)]))


def gaps(pairs: Sequence[tuple[Scored, Scored]]) -> list[Gap]:
    """The gap of each pair whose common patients determine it. Names must tell methods apart."""
    methods = {each.spec.name: each for pair in pairs for each in pair}
    if not methods:
        return []
    everyone = everyone_in(list(methods.values()))
    samples = reduce(pd.Index.union, (each.samples for each in methods.values()))
    places = {name: samples.get_indexer(each.samples) for name, each in methods.items()}
    parts: dict[tuple[str, bytes], Scored] = {}

    def on_common(ours: Scored, theirs: Scored) -> Scored:
        keep = np.isin(places[ours.spec.name], places[theirs.spec.name])
        if (key := (ours.spec.name, keep.tobytes())) not in parts:
            parts[key] = ours.only(keep)
        return parts[key]

    found = (gap_between(on_common(a, b), on_common(b, a), everyone) for a, b in pairs)
    return [gap for gap in found if gap]


def gap_between(a: Scored, b: Scored, everyone: NDArray[np.str_]) -> Gap | None:
    """Both score the same samples. `everyone` has their clusters, sorted, and perhaps more."""
    if a.primary is None or b.primary is None:
        return None
    ours, theirs = a.influence_by(everyone), b.influence_by(everyone)
    # Only a side that was refitted varies with the training patients, and by no more than the gap.
    scoring, training = ours - theirs, a.refitted * ours - b.refitted * theirs
    if (excess := np.linalg.norm(training)) > np.linalg.norm(scoring):
        training *= np.linalg.norm(scoring) / excess
    place, count = everyone.searchsorted(a.clusters), min(a.primary.count, b.primary.count)
    cases = np.unique(place[a.outcome.event == 1])
    squares = scoring**2 + training**2
    classes = [(squares[side].sum(), len(side) - 1) for side in (cases, np.setdiff1d(place, cases))]
    return Gap(
        (a.spec.name, b.spec.name),
        a.endpoint,
        (a.primary.value, b.primary.value),
        a.n,
        np.r_[scoring, training],
        (count,),
        np.maximum(classes, [0, 1]),
        a.refitted or b.refitted,
    )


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
    tests = [gap.test(alone=len(found) * n_subgroups == 1) for gap in found]
    error, freedom = np.array([test[1:] for test in tests]).T
    value, plain_error, n = np.array([(gap.value, gap.error, gap.n) for gap in found]).T
    p_value = 2 * stdtr(freedom, -np.abs(value) / error)
    adjusted, level = np.full(len(found), np.nan), SIGNIFICANCE
    if (tested := ~np.isnan(p_value)).any():
        z = np.copysign(ndtri(np.maximum(p_value, 1e-300) / 2), value)
        loadings = np.array([gap.influence for gap in found]) / error[:, None]
        adjusted[tested], level = max_t(z[tested], loadings[tested], n_subgroups)
    least, unadjusted = (
        np.nan_to_num(-stdtrit(freedom, each / 2) * error, nan=2) for each in (level, SIGNIFICANCE)
    )
    low, high = np.clip([value - least, value + least], -1, 1)
    # With too few patients, not even a perfect score would be told from a useless one.
    verdict = np.select([low > 0, high < 0, least < 0.5], ["better", "worse", UNDECIDED], TOO_FEW)
    for_unit_gain = n * ((ndtri(POWER) - ndtri(level / 2)) * plain_error) ** 2
    for_unit_gain[plain_error == 0] = np.nan
    table = {
        "method_a": [gap.names[0] for gap in found],
        "method_b": [gap.names[1] for gap in found],
        "metric": primary_metric(found[0].endpoint),
        "estimate_a": [gap.estimates[0] for gap in found],
        "estimate_b": [gap.estimates[1] for gap in found],
        "difference": value,
        "low": low,
        "high": high,
        "n": n.astype(int),
        "p_value": p_value,
        "p_adjusted": adjusted,
        "distinguishable": (low > 0) | (high < 0),
        "verdict": verdict,
        "family": found[0].family,
        "family_size": len(found) * n_subgroups,
        "test": [test[0] for test in tests],
        "unadjusted_low": np.maximum(value - unadjusted, -1),
        "unadjusted_high": np.minimum(value + unadjusted, 1),
        "detectable": np.where(verdict == TOO_FEW, np.nan, least + stdtrit(freedom, POWER) * error),
    }
    sizes = {name: 10 * np.ceil(for_unit_gain / gain**2 / 10) for name, gain in PLANNED.items()}
    return pd.DataFrame(table | sizes)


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


RANKING_COLUMNS = [
    "method", "estimate", "low", "high", "n", "p_chance", "p_chance_adjusted", "verdict", "family",
    "family_size", "common_estimate", "common_n", "optimism", "corrected", "corrected_low",
    "corrected_high",
]  # fmt: skip


@dataclass(frozen=True)
class Standing:
    """One method's ROC-AUC or C-index."""

    method: str
    n: int
    estimate: Estimate
    """Its influence is each cluster's through being scored, and then through being trained on."""

    @classmethod
    def of(cls, scored: Scored, everyone: NDArray[np.str_]) -> Self:
        own, influence = scored.primary, scored.influence_by(everyone)
        assert own is not None
        assert own.worth is not None
        influence = np.r_[influence, scored.refitted * influence]
        estimate = Estimate(own.value, influence, worth=own.worth / scored.inflation**2)
        return cls(scored.spec.name, scored.n, estimate)

    @classmethod
    def pooled(cls, parts: Sequence[Self], weights: Floats) -> Self:
        """The weighted mean over cohorts. The weights sum to 1."""
        estimate = Estimate(
            round(float(weights @ [part.estimate.value for part in parts]), 14),
            weights @ [part.estimate.influence for part in parts],
            worth=1 / (weights**2 / [part.estimate.worth for part in parts]).sum(),
        )
        return cls(parts[0].method, sum(part.n for part in parts), estimate)

    @property
    def size(self) -> float:
        return self.estimate.effective_size(np.arange(len(self.estimate.influence)))

    @property
    def loadings(self) -> Floats:
        return self.estimate.influence / max(float(np.linalg.norm(self.estimate.influence)), 1e-9)


def against_chance(found: Sequence[Standing], n_subgroups: int = 1) -> pd.DataFrame:
    """A row per method, in their order. `low`, `high` and the verdict allow for its family."""
    value, size = np.array([(each.estimate.value, each.size) for each in found]).T
    family = [family_of(each.method) for each in found]
    # The test against 0.5 that agrees with Wilson's limits. A perfect score would reach `most`.
    most = np.sqrt(size)
    z = (2 * value - 1) * most
    adjusted, level, among = np.empty((3, len(found)))
    for members in families(family):
        loadings = np.array([found[at].loadings for at in members])
        adjusted[members], level[members] = max_t(z[members], loadings, n_subgroups)
        among[members] = len(members) * n_subgroups
    needed = -ndtri(level / 2)
    low, high = np.array(list(map(wilson, value, size, needed))).T
    return pd.DataFrame(
        {
            "method": [each.method for each in found],
            "estimate": value,
            "low": low,
            "high": high,
            "n": [each.n for each in found],
            "p_value": 2 * ndtr(-np.abs(z)),
            "p_adjusted": adjusted,
            "verdict": np.select(
                [low > 0.5, high < 0.5, most > needed], ["better", "worse", UNDECIDED], TOO_FEW
            ),
            "family": family,
            "family_size": among.astype(int),
        }
    )


def ranking(methods: Sequence[Scored], n_subgroups: int = 1) -> pd.DataFrame:
    """The methods, best first. `n_subgroups` subgroups are ranked likewise."""
    values = {each.spec.name: each.primary.value for each in methods if each.primary}
    if not values:
        return pd.DataFrame(columns=RANKING_COLUMNS)
    known = (each for each in methods if each.primary)
    methods = sorted(known, key=lambda each: (-values[each.spec.name], each.spec.name))
    everyone = everyone_in(methods)
    found = [Standing.of(each, everyone) for each in methods]
    table = against_chance(found, n_subgroups)
    value = table["estimate"].to_numpy()
    low, high = np.array([wilson(each.estimate.value, each.size) for each in found]).T
    bias = np.full(len(found), np.nan)
    bias[0] = optimism(value, (high - low) / (2 * Z95), np.array([each.loadings for each in found]))

    common = reduce(pd.Index.intersection, (each.samples for each in methods))
    alike = [each.only(each.samples.isin(common)) for each in methods]
    return table.assign(
        p_chance=table["p_value"],
        p_chance_adjusted=table["p_adjusted"],
        common_estimate=[each.primary.value if each.primary else np.nan for each in alike],
        common_n=alike[0].n,
        optimism=bias,
        corrected=value - bias,
        corrected_low=np.maximum(low - bias, 0),
        # Being picked never lowers a figure, so the upper limit stands.
        corrected_high=np.where(np.isnan(bias), np.nan, high),
    )[RANKING_COLUMNS]
