"""Relating many features to response and survival, with one adjustment for all the tests."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control, rankdata

from uc_bridge.cohort import Outcome, fold_groups, members, one_per_patient, outcome
from uc_bridge.stats.ratios import Ratio, Stratum

MIN_GROUP = 5
"""The fewest events, responders, non-responders, and patients with or without a feature."""
COLUMNS = ("endpoint", "part", "feature", "is_group", "n", "events", "ratio", "low", "high")


def associations(
    cohort: AnnData, features: pd.DataFrame, endpoints: list[str], usable: np.ndarray
) -> pd.DataFrame:
    """An odds or hazard ratio for each feature and endpoint, the smallest p-value first.

    `features` has a row for each sample, and a column for each (part, feature). A missing value
    leaves that sample out, and a patient counts once, by the first `usable` one left. A column of
    True and False compares two groups. Any other is ranked, and its ratio is per standard
    deviation of the ranks. The cohorts of a merged one are ranked apart, and are strata.
    """
    origin, clusters = members(cohort).to_numpy(), fold_groups(cohort)
    rows = []
    for endpoint in endpoints:
        observed = outcome(cohort, endpoint)
        for at, (part, feature) in enumerate(features.columns):
            column = features.iloc[:, at]
            is_group = pd.api.types.is_bool_dtype(column)
            x = column.to_numpy(dtype=float, na_value=np.nan)
            own = one_per_patient(cohort, usable & observed.known & ~np.isnan(x))
            strata = list(_strata(x[own], observed[own], origin[own], clusters[own], is_group))
            if _is_testable(strata):
                rows.append((endpoint, part, feature, is_group, *_ratio(strata)))
    table = pd.DataFrame(rows, columns=[*COLUMNS, "p_value"]).dropna(subset="p_value")
    table["p_adjusted"] = false_discovery_control(table["p_value"].astype(float))
    return table.sort_values(["p_value", "feature"], ignore_index=True)


def _strata(
    x: np.ndarray, observed: Outcome, origin: np.ndarray, clusters: np.ndarray, is_group: bool
) -> Iterator[Stratum]:
    for name in np.unique(origin):
        own = origin == name
        rest = (np.empty((own.sum(), 0)), observed[own], clusters[own])
        # Ranks, since a few tumours often have many times the others' value.
        stratum = Stratum(x[own], *rest) if is_group else Stratum.of(rankdata(x[own]), *rest)
        if stratum.obstacle is None:
            yield stratum


def _is_testable(strata: list[Stratum]) -> bool:
    if sum(each.events_after_fields for each in strata) < MIN_GROUP:
        return False
    # A fraction that is zero in nearly everyone is as rare as a mutation can be.
    usual = sum(np.unique(each.score, return_counts=True)[1].max() for each in strata)
    return sum(len(each.score) for each in strata) - usual >= MIN_GROUP


def _ratio(strata: list[Stratum]) -> tuple[float, ...]:
    fit = Ratio.fit(strata)
    n = sum(len(each.score) for each in strata)
    events = int(sum(each.outcome.event.sum() for each in strata))
    return (n, events, *np.exp([fit.coefficient, *fit.limits()]), fit.p_value)
