"""Paired differences between methods, on the patients that both can score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.scored import Scored, primary_metric
from uc_bridge.stats.multiplicity import SIGNIFICANCE, step_down

BENCHMARKS = {"tmb": "TMB", "pdl1": "PD-L1"}
UNDECIDED = "no difference shown"
TOO_FEW = "too few patients"
POWER = 0.8
# The share of a benchmark's error rate that goes to wins over it; losses get the rest.
_FOR_WINS = 0.8
PLANNED = {"n_for_05": 0.05, "n_for_10": 0.10}
COLUMNS = [
    "method_a", "method_b", "metric", "estimate_a", "estimate_b", "difference", "low", "high", "n",
    "p_value", "p_adjusted", "distinguishable", "verdict", "detectable", *PLANNED,
]  # fmt: skip


@dataclass(frozen=True)
class Gap:
    """One method's primary metric less another's."""

    a: Scored
    b: Scored
    estimates: tuple[float, float]
    error: float
    count: float
    """The patients in the smaller class."""
    loadings: Floats
    """Each patient's influence through being scored and through being trained on, over `error`."""

    @property
    def value(self) -> float:
        return self.estimates[0] - self.estimates[1]


def everyone_in(methods: Sequence[Scored]) -> NDArray[np.str_]:
    return np.unique(np.concatenate([np.array([], str), *(each.patients for each in methods)]))


def gaps(pairs: Sequence[tuple[Scored, Scored]]) -> list[Gap]:
    """The gap of each pair whose common patients determine it. Names must tell methods apart."""
    methods = {each.spec.name: each for pair in pairs for each in pair}
    if not methods:
        return []
    patients = everyone_in(list(methods.values()))
    samples = reduce(pd.Index.union, (each.samples for each in methods.values()))
    places = {name: samples.get_indexer(each.samples) for name, each in methods.items()}
    parts: dict[tuple[str, bytes], Scored] = {}

    def on_common(ours: Scored, theirs: Scored) -> Scored:
        keep = np.isin(places[ours.spec.name], places[theirs.spec.name])
        return parts.setdefault((ours.spec.name, keep.tobytes()), ours.only(keep))

    found = (_gap(on_common(a, b), on_common(b, a), patients) for a, b in pairs)
    return [gap for gap in found if gap]


def _gap(a: Scored, b: Scored, patients: NDArray[np.str_]) -> Gap | None:
    if a.primary is None or b.primary is None:
        return None
    ours, theirs = a.influence_by(patients), b.influence_by(patients)
    # Only a side that was refitted varies with the training patients, and by no more than the gap.
    scoring, training = ours - theirs, a.refitted * ours - b.refitted * theirs
    if (excess := np.linalg.norm(training)) > np.linalg.norm(scoring):
        training *= np.linalg.norm(scoring) / excess
    influence, count = np.r_[scoring, training], min(a.primary.count, b.primary.count)
    # One more patient, on whom the two disagree, keeps a few alike ones from showing no error.
    error = float(np.hypot(np.linalg.norm(influence), 0.5 / count))
    return Gap(a, b, (a.primary.value, b.primary.value), error, count, influence / error)


def paired_differences(methods: Sequence[Scored], looks: int = 1) -> pd.DataFrame:
    """Every pair's difference in the primary metric, corrected for multiplicity.

    `looks` is the number of subgroups in which the same questions are asked.
    """
    return difference_table(gaps(list(combinations(methods, 2))), looks)


def difference_table(found: Sequence[Gap], looks: int = 1) -> pd.DataFrame:
    if not found:
        return pd.DataFrame(columns=COLUMNS)
    value, error, count, n = np.array([(g.value, g.error, g.count, g.a.n) for g in found]).T
    # A single responder shows nothing of how responders vary.
    freedom = np.where(count > 1, count - 1, np.nan)
    half = np.nan_to_num(stdtrit(freedom, 0.975) * error, nan=2)
    p_value = 2 * stdtr(freedom, -np.abs(value) / error)
    adjusted, needed = _adjusted(found, np.copysign(ndtri(np.maximum(p_value, 1e-300) / 2), value))
    adjusted, tail = np.minimum(adjusted * looks, 1), ndtr(-needed) / looks
    shown, least = adjusted < SIGNIFICANCE, -stdtrit(freedom, tail) * error
    # With too few patients, not even a perfect score would be told from a useless one.
    verdict = np.select(
        [shown & (value > 0), shown, least < 0.5], ["better", "worse", UNDECIDED], TOO_FEW
    )
    for_unit_gain = n * ((ndtri(POWER) - ndtri(tail)) * error) ** 2
    table = {
        "method_a": [gap.a.spec.name for gap in found],
        "method_b": [gap.b.spec.name for gap in found],
        "metric": primary_metric(found[0].a.endpoint),
        "estimate_a": [gap.estimates[0] for gap in found],
        "estimate_b": [gap.estimates[1] for gap in found],
        "difference": value,
        "low": np.maximum(value - half, -1),
        "high": np.minimum(value + half, 1),
        "n": n.astype(int),
        "p_value": p_value,
        "p_adjusted": adjusted,
        "distinguishable": shown,
        "verdict": verdict,
        "detectable": np.where(verdict == TOO_FEW, np.nan, least + stdtrit(freedom, POWER) * error),
    }
    sizes = {name: 10 * np.ceil(for_unit_gain / gain**2 / 10) for name, gain in PLANNED.items()}
    return pd.DataFrame(table | sizes)


def _adjusted(found: Sequence[Gap], z: Floats) -> tuple[Floats, Floats]:
    """Each pair's adjusted p-value, and the size of `z` that a gain has to pass.

    Who beats a benchmark is asked in advance, so its pairs are a family of their own.
    """
    tested, loadings = ~np.isnan(z), np.array([gap.loadings for gap in found])
    first, second = np.array([(gap.a.spec.name, gap.b.spec.name) for gap in found]).T
    adjusted, needed = np.full((2, len(found)), np.nan)
    if (tested & ~np.isin(first, list(BENCHMARKS)) & ~np.isin(second, list(BENCHMARKS))).any():
        adjusted[tested], needed[tested] = step_down(z[tested], loadings[tested])
    # Wins come last, so that one benchmark beating the other counts as that.
    for direction, share in ((-1, 1 - _FOR_WINS), (1, _FOR_WINS)):
        for name in BENCHMARKS:
            side = direction * ((second == name).astype(int) - (first == name))
            if (own := np.flatnonzero(tested & (side != 0))).size:
                toward = side[own] * z[own]
                among, needed[own] = step_down(toward, side[own, None] * loadings[own], share)
                adjusted[own[toward >= 0]] = among[toward >= 0]
    return adjusted, needed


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
        verdict=turned["verdict"].replace({"better": "worse", "worse": "better"}),
    )
    pairs = pd.concat([differences[differences["method_b"] == method], turned])
    return pairs.astype({"distinguishable": bool}).sort_values("difference", ascending=False)
