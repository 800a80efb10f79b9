"""Paired differences between methods, on the patients that both can score."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import norm

from uc_bridge.evaluate.scored import Scored, primary_metric
from uc_bridge.stats.estimate import Z95, Estimate

SIGNIFICANCE = 0.05
BENCHMARKS = {"tmb": "TMB", "pdl1": "PD-L1"}
COLUMNS = [
    "method_a", "method_b", "metric", "estimate_a", "estimate_b", "difference", "low", "high", "n",
    "p_value", "p_adjusted", "distinguishable",
]  # fmt: skip


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's adjusted p-values, under the same index."""
    return (p_values.sort_values() * np.arange(len(p_values), 0, -1)).cummax().clip(upper=1)


def paired_differences(methods: Sequence[Scored]) -> pd.DataFrame:
    """Every pair's difference in the primary metric, corrected for multiplicity."""
    restricted: dict[tuple[str, bytes], Scored] = {}

    def on_common(ours: Scored, theirs: Scored) -> Scored:
        keep = ours.samples.isin(theirs.samples)
        key = (ours.spec.name, keep.tobytes())
        if key not in restricted:
            restricted[key] = ours if keep.all() else ours.only(keep)
        return restricted[key]

    pairs = [_difference(on_common(a, b), on_common(b, a)) for a, b in combinations(methods, 2)]
    table = pd.DataFrame([pair for pair in pairs if pair], columns=COLUMNS)
    table["p_adjusted"] = _adjusted(table)
    table["distinguishable"] = table["p_adjusted"] < SIGNIFICANCE
    return table


def _adjusted(pairs: pd.DataFrame) -> pd.Series:
    """Holm over all pairs. Who beats a benchmark is asked in advance, so its pairs count alone."""
    names = pairs[["method_a", "method_b"]]
    own = {name: holm(pairs["p_value"][(names == name).any(axis=1)]) for name in BENCHMARKS}
    among_own = pd.DataFrame(own, index=pairs.index, dtype=float).max(axis=1)
    return among_own.where(among_own.notna(), holm(pairs["p_value"]))


def _difference(a: Scored, b: Scored) -> dict[str, object] | None:
    if a.primary is None or b.primary is None:
        return None
    gap = Estimate(a.primary.value - b.primary.value, a.primary.influence - b.primary.influence)
    error = gap.standard_error(a.patients, max(a.inflation, b.inflation))
    if error < 1e-12:
        # A perfect score against a constant one shows no variation, however few the patients.
        error = abs(gap.value) / np.sqrt(a.primary.count)
    return {
        "method_a": a.spec.name,
        "method_b": b.spec.name,
        "metric": primary_metric(a.endpoint),
        "estimate_a": a.primary.value,
        "estimate_b": b.primary.value,
        "difference": gap.value,
        "low": max(gap.value - Z95 * error, -1),
        "high": min(gap.value + Z95 * error, 1),
        "n": a.n,
        "p_value": 2 * norm.sf(abs(gap.value) / error) if abs(gap.value) > 1e-12 else 1.0,
    }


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
    )
    pairs = pd.concat([differences[differences["method_b"] == method], turned])
    return pairs.astype({"distinguishable": bool}).sort_values("difference", ascending=False)
