"""The cohorts with the published score, and the comparison of survival that most figures make."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

import uc_bridge as ucb
from uc_bridge.papers.claims import Claim
from uc_bridge.papers.direction import directed, relative_deaths
from uc_bridge.papers.recipe import BaseRecipe, Interval, Sheet, joined
from uc_bridge.runtime.paging import page_out

NAMES = {"tcga": "TCGA", "imvigor210": "IMvigor210"}
UNSEEN = "none of these patients shaped the score, so the two values are one"


@dataclass(frozen=True)
class Scored:
    cohort: AnnData
    risk: pd.Series
    group: pd.Series
    unlike_score: str
    """How the score departs from the paper's, if it does."""
    unlike_group: str


class Cohorts(BaseRecipe):
    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        for role in claim.roles:
            cohort, whole = self.cohort(role), self.paper.roles[role].samples
            # Every analysis takes only the patients whose survival is known.
            if (known := ucb.cohort.outcome(cohort, "os").known.sum()) < min(whole, cohort.n_obs):
                yield f"{role} has survival for {known} of the paper's {whole} patients"

    def followed(self, role: str) -> AnnData:
        if role not in self._followed:
            self._followed[role] = _followed(self.cohort(role))
            page_out(self.cohort(role), self._followed[role])
        return self._followed[role]

    @cached_property
    def _followed(self) -> dict[str, AnnData]:
        return {}

    def scored(self, role: str) -> Scored:
        cohort = self.followed(role)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "risk8: ")  # The claims' notes say it.
            table = ucb.models.risk8_scores(cohort)
        risk, group = table["risk8"].rename("risk score"), table["risk8_group"].rename("risk")
        measured = ucb.models.risk8_expression(cohort).shape[1]
        fewer = f"scored on {measured} of the 8 genes" if measured < 8 else ""
        if group.notna().any():
            return Scored(cohort, risk, group, fewer, fewer)
        median = "split at the median, as 1.54 needs genome-wide counts of all eight genes"
        return Scored(cohort, risk, halves(risk).rename("risk"), fewer, joined(fewer, median))

    def tmb(self, role: str) -> pd.Series:
        cohort = self.followed(role)
        own = ucb.tl.mutation_load(cohort) if self.unlike_tmb(role) else cohort.obs["tmb"]
        return own.rename("TMB")

    def unlike_tmb(self, role: str) -> str:
        obs = self.followed(role).obs
        if "tmb" in obs and obs["tmb"].notna().any():
            return ""
        return "protein-changing calls stand in for the paper's TMB, whose source is not given"


def _followed(cohort: AnnData) -> AnnData:
    """One sample of each patient whose survival is known, in name order."""
    known = ucb.cohort.outcome(cohort, "os").known
    if not known.any():
        raise ucb.InputError(f"needs overall survival in '{ucb.cohort.info(cohort).name}'")
    return cohort[ucb.cohort.one_per_patient(cohort, known)].copy()


def halves(values: pd.Series) -> pd.Series:
    return above(values, values.median())


def above(values: pd.Series, cut: float) -> pd.Series:
    return pd.cut(values, [-math.inf, cut, math.inf], labels=["low", "high"])


def ratio(row: pd.Series) -> Interval:
    return row["hazard_ratio"], row["low"], row["high"]


def survival_claims(
    sheet: Sheet,
    id: str,
    cohort: AnnData,
    group: pd.Series,
    ax: Axes,
    title: str,
    *,
    leak_free: pd.Series | bool = False,
    approximate: str = "",
    note: str = "",
) -> None:
    """Draw high against low, and claim `ID_hr` and `ID_p`. True means leak-free as it stands."""
    with sheet.attempt(f"{id}_hr", f"{id}_p"):
        groups = ucb.tl.kaplan_meier(cohort, group)
        hazard = ratio(groups.table.iloc[1])
        if math.isnan(hazard[0]):
            note = "these groups give no finite hazard ratio"
        ucb.pl.kaplan_meier(**groups.samples, ylabel="Overall survival", ax=ax)
        ax.set_title(f"{title}: HR {hazard[0]:.2f}", size=10)
        clean = leak_free if isinstance(leak_free, pd.Series) else hazard if leak_free else None
        sheet.claim(f"{id}_hr", hazard, leak_free=clean, approximate=approximate, note=note)
        worse = relative_deaths(groups.samples).iloc[1] > 1
        hazard_p(sheet, id, groups.p_value, worse, approximate)


def hazard_p(sheet: Sheet, id: str, p: float, worse: bool, approximate: str) -> None:
    """Claim `ID_p`. Where the paper's is significant, the hazard must go the way of `ID_hr`."""
    printed = sheet.published[f"{id}_p"]
    has_direction = isinstance(printed, str) or printed < 0.05
    as_claimed = not has_direction or worse == (float(sheet.published[f"{id}_hr"]) > 1)
    claim_p(sheet, f"{id}_p", p, as_claimed, approximate)


def claim_p(
    sheet: Sheet, id: str, p: float, as_claimed: bool, approximate: str, note: str = ""
) -> None:
    p, against = directed(p, as_claimed, one_sided=False)
    sheet.claim(id, p, approximate=approximate, note=joined(note, against))


def time_roc(cohort: AnnData, risk: pd.Series, horizons: list[int], ax: Axes) -> None:
    time, event = cohort.obs["os_months"], cohort.obs["os_event"]
    ucb.pl.time_roc(time, event, risk, horizons=horizons, ax=ax)
