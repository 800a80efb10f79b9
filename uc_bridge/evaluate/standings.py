"""The ranking of methods: against chance, on the same patients, and less the winner's curse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.differences import TOO_FEW, UNDECIDED, everyone_in, families, family_of
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.estimate import Z95, Estimate, wilson
from uc_bridge.stats.multiplicity import max_t, optimism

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


def against_chance(found: Sequence[Standing], looks: int = 1) -> pd.DataFrame:
    """A row per method, in their order. `low`, `high` and the verdict allow for its family."""
    value, size = np.array([(each.estimate.value, each.size) for each in found]).T
    family = [family_of(each.method) for each in found]
    # The test against 0.5 that agrees with Wilson's limits. A perfect score would reach `most`.
    most = np.sqrt(size)
    z = (2 * value - 1) * most
    adjusted, level, among = np.empty((3, len(found)))
    for members in families(family):
        loadings = np.array([found[at].loadings for at in members])
        adjusted[members], level[members] = max_t(z[members], loadings, looks)
        among[members] = len(members) * looks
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


def ranking(methods: Sequence[Scored], looks: int = 1) -> pd.DataFrame:
    """The methods, best first. `looks` is the number of subgroups that are ranked likewise."""
    values = {each.spec.name: each.primary.value for each in methods if each.primary}
    if not values:
        return pd.DataFrame(columns=RANKING_COLUMNS)
    known = (each for each in methods if each.primary)
    methods = sorted(known, key=lambda each: (-values[each.spec.name], each.spec.name))
    everyone = everyone_in(methods)
    found = [Standing.of(each, everyone) for each in methods]
    table = against_chance(found, looks)
    value = table["estimate"].to_numpy()
    low, high = np.array([wilson(each.estimate.value, each.size) for each in found]).T
    luck = np.full(len(found), np.nan)
    luck[0] = optimism(value, (high - low) / (2 * Z95), np.array([each.loadings for each in found]))

    common = reduce(pd.Index.intersection, (each.samples for each in methods))
    alike = [each.only(each.samples.isin(common)) for each in methods]
    return table.assign(
        p_chance=table["p_value"],
        p_chance_adjusted=table["p_adjusted"],
        common_estimate=[each.primary.value if each.primary else np.nan for each in alike],
        common_n=alike[0].n,
        optimism=luck,
        corrected=value - luck,
        corrected_low=np.maximum(low - luck, 0),
        # Being picked never lowers a figure, so the upper limit stands.
        corrected_high=np.where(np.isnan(luck), np.nan, high),
    )[RANKING_COLUMNS]
