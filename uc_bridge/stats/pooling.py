"""Stratified estimates over cohorts, in which patients are compared only within their own cohort.

Pooled odds and hazard ratios, and random effects, are in `stats.ratios`.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.stats.intervals import Concordance, Estimate, PairedDifference
from uc_bridge.stats.metrics import comparable_pairs


def cohort_weight(outcome: Outcome) -> float:
    """A cohort's weight in a pool, from an outcome that has one row per patient.

    It is the comparable pairs per patient: for response, responders x non-responders / patients.
    Inverse variances would favour the cohorts in which a score did well by chance.
    """
    return comparable_pairs(outcome) / len(outcome.event)


def pooled_concordance(parts: Sequence[Concordance], weights: Floats) -> Concordance:
    """The weighted mean over cohorts."""
    estimates = [part.estimate for part in parts]
    value = round(float(weights @ [each.value for each in estimates]), 14)
    influence = weights @ [each.influence for each in estimates]
    worth = 1 / (weights**2 / [each.worth for each in estimates]).sum()
    return Concordance(Estimate(value, influence, worth=worth))


def pooled_difference(parts: Sequence[PairedDifference], weights: Floats) -> PairedDifference:
    """The weighted mean over cohorts."""
    first, second = weights @ [part.estimates for part in parts]
    # A weight scales a variance, and leaves its degrees of freedom alone.
    variances = [part.variances * [w**2, 1] for part, w in zip(parts, weights, strict=True)]
    return PairedDifference(
        (first, second),
        weights @ [part.influence for part in parts],
        tuple(count for part in parts for count in part.counts),
        np.vstack(variances),
        any(part.refitted for part in parts),
        parts[0].is_auc,
    )


def logit_effect(concordance: Concordance) -> tuple[float, float]:
    """Its logit and the variance of that, which is the scale on which random effects pool it."""
    size = concordance.size
    # Half an observation keeps the logit of a perfect score finite.
    share = np.clip(concordance.value, 0.5 / (size + 1), 1 - 0.5 / (size + 1))
    return logit(share), 1 / (size * share * (1 - share))
