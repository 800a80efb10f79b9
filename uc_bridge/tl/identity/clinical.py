"""Whether two samples' clinical records can be one patient's."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, Floats, numeric, outcome

EVENT_DAYS = 1.5
CENSORED_DAYS = 30
_DAYS_PER_MONTH = 365.25 / 12


@dataclass(frozen=True)
class Agreement:
    """Matrices have a row per reference sample and a column per query sample."""

    sex_gap: Floats
    """0 for the same sex, 1 for another, NaN where either is not recorded."""
    endpoint: NDArray[np.int_]
    """The place in `SURVIVAL_ENDPOINTS` of the first that both have, or -1."""
    days: Floats
    same_follow_up: NDArray[np.bool_]
    both_events: NDArray[np.bool_]

    @property
    def confirms(self) -> NDArray[np.bool_]:
        return self.same_follow_up & (self.sex_gap != 1)

    @property
    def contradicts(self) -> NDArray[np.bool_]:
        return (self.sex_gap == 1) | ((self.endpoint >= 0) & ~self.same_follow_up)

    @property
    def confirms_if_rounded(self) -> NDArray[np.bool_]:
        return self.both_events & (self.days <= _DAYS_PER_MONTH) & (self.sex_gap != 1)

    @property
    def rules_out(self) -> NDArray[np.bool_]:
        """Differences that neither longer follow-up nor rounding to months explains."""
        return (self.sex_gap == 1) | (self.both_events & (self.days > 2 * _DAYS_PER_MONTH))

    def describe(self, row: int, column: int) -> list[str]:
        cell, found = (row, column), []
        if not np.isnan(self.sex_gap[cell]):
            found.append("sex differs" if self.sex_gap[cell] else "same sex")
        if self.endpoint[cell] >= 0:
            name = SURVIVAL_ENDPOINTS[self.endpoint[cell]].upper()
            same = f"same {name} status, {self.days[cell]:.1f} days apart"
            found.append(same if self.same_follow_up[cell] else f"{name} differs")
        return found


def agreement(reference: AnnData, query: AnnData) -> Agreement:
    shape = (reference.n_obs, query.n_obs)
    endpoint, days = np.full(shape, -1), np.full(shape, np.nan)
    same, both_events = np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool)
    for place, name in enumerate(SURVIVAL_ENDPOINTS):
        ours, theirs = outcome(reference, name), outcome(query, name)
        new = (endpoint < 0) & np.outer(ours.known, theirs.known)
        months = np.subtract.outer(*(numeric(c, f"{name}_months") for c in (reference, query)))
        gap, events = abs(months) * _DAYS_PER_MONTH, np.add.outer(ours.event, theirs.event)
        close = ((events == 2) & (gap <= EVENT_DAYS)) | ((events == 0) & (gap <= CENSORED_DAYS))
        endpoint[new], days[new] = place, gap[new]
        same[new], both_events[new] = close[new], events[new] == 2
    sex_gap = abs(np.subtract.outer(numeric(reference, "sex"), numeric(query, "sex")))
    return Agreement(sex_gap.astype(float), endpoint, days, same, both_events)
