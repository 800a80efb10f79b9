"""The ranking of one cohort's methods: against chance, on the same patients, and less its luck."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import ndtr

from uc_bridge.evaluate.differences import TOO_FEW, UNDECIDED, everyone_in
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.estimate import Z95, wilson
from uc_bridge.stats.multiplicity import SIGNIFICANCE, optimism, step_down

COLUMNS = [
    "method", "estimate", "low", "high", "n", "p_chance", "p_chance_adjusted", "verdict",
    "common_estimate", "common_n", "optimism", "corrected", "corrected_low", "corrected_high",
]  # fmt: skip


def ranking(methods: Sequence[Scored], looks: int = 1) -> pd.DataFrame:
    """The methods, best first. `looks` is the number of subgroups that are ranked likewise."""
    known = sorted(
        ((each, each.primary) for each in methods if each.primary),
        key=lambda pair: (-pair[1].value, pair[0].spec.name),
    )
    if not known:
        return pd.DataFrame(columns=COLUMNS)
    methods = [each for each, _ in known]
    value = np.array([estimate.value for _, estimate in known])
    size = np.array([e.effective_size(each.patients, each.inflation) for each, e in known])
    low, high = np.array(list(map(wilson, value, size))).T
    error = (high - low) / (2 * Z95)

    patients = everyone_in(methods)
    influence = np.array([each.influence_by(patients) for each in methods])
    influence = np.c_[influence, influence * [[each.refitted] for each in methods]]
    loadings = influence / np.maximum(np.linalg.norm(influence, axis=1, keepdims=True), 1e-9)
    # The test against 0.5 that agrees with Wilson's limits. A perfect score would reach `most`.
    most = np.sqrt(size)
    z = (2 * value - 1) * most
    adjusted, needed = step_down(z, loadings)
    adjusted = np.minimum(adjusted * looks, 1)
    shown, could = adjusted < SIGNIFICANCE, ndtr(-most) * looks < ndtr(-needed)
    verdict = np.select(
        [shown & (value > 0.5), shown, could], ["better", "worse", UNDECIDED], TOO_FEW
    )

    common = reduce(pd.Index.intersection, (each.samples for each in methods))
    alike = [each.only(each.samples.isin(common)) for each in methods]
    luck = np.r_[optimism(value, error, loadings), np.full(len(value) - 1, np.nan)]
    columns = (
        [each.spec.name for each in methods],
        value,
        low,
        high,
        [each.n for each in methods],
        2 * ndtr(-np.abs(z)),
        adjusted,
        verdict,
        [each.primary.value if each.primary else np.nan for each in alike],
        alike[0].n,
        luck,
        value - luck,
        np.maximum(low - luck, 0),
        # Being picked never lowers a figure, so the upper limit stands.
        np.where(np.isnan(luck), np.nan, high),
    )
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
