"""Section 3.3: survival and progression by class."""

from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.direction import directed, relative_deaths
from uc_bridge.papers.gsp786.classes import CLASSES, KEY, Classes
from uc_bridge.papers.gsp786.staging import invasive
from uc_bridge.papers.recipe import Sheet, joined

_ENDPOINTS = {
    "os": "Overall survival",
    "dss": "Cancer-specific survival",
    "pfs": "Progression-free survival",
}


class Prognosis(Classes):
    def survival(self, sheet: Sheet) -> None:
        for panel, id in zip("abcd", ("cnuh", "yush", "uhl", "ssh"), strict=True):
            with sheet.attempt(id):
                role = self.cnuh if id == "cnuh" else id
                p, best = self.curves(sheet, f"Figure 2{panel}", role, self.classified(role), "dss")
                self.members(role, *CLASSES)  # The claim is about these four, not any clusters.
                p, against = directed(p, best == "class 1", one_sided=False)
                self.record(sheet, id, p, on=role, note=joined(f"{best} lives longest", against))
        if "validation" in self.cohorts and self.cnuh != "validation":
            self.curves(sheet, "Figure 2", "validation", self.classified("validation"), "dss")

    def progression(self, sheet: Sheet) -> None:
        for panel, role in zip("efg", ("uhl", "ssh", "uromol"), strict=True):
            with sheet.attempt(role):
                deep = invasive(self.cohort(role))
                early = self.classified(role)[deep.index[~deep]]
                self.curves(sheet, f"Figure 2{panel}", role, early, "pfs")
                p, more_events = self.class_3_against_rest(role, early, "pfs")
                note = f"{early.n_obs} non-muscle-invasive tumours"
                self.record_p(sheet, role, p, as_claimed=more_events, note=note)

    def curves(
        self, sheet: Sheet, name: str, role: str, cohort: AnnData, endpoint: str
    ) -> tuple[float, str]:
        """Draw each class's curve, and return the log-rank p-value and the longest-lived class."""
        groups, label = ucb.tl.kaplan_meier(cohort, KEY, endpoint=endpoint), _ENDPOINTS[endpoint]
        ax = sheet.figure(f"{name}, {role}", f"{label} in '{self.name(role)}'.", (8, 6)).subplots()
        short = groups.samples["groupby"].cat.rename_categories(lambda g: g.removeprefix(f"{KEY} "))
        ucb.pl.kaplan_meier(**groups.samples.assign(groupby=short), ylabel=label, ax=ax)
        return groups.p_value, str(relative_deaths(groups.samples.assign(groupby=short)).idxmin())

    def class_3_against_rest(self, role: str, cohort: AnnData, endpoint: str) -> tuple[float, bool]:
        """The log-rank p-value, and whether class 3 has more events than expected."""
        groups = ucb.tl.kaplan_meier(cohort, self.members(role, "class 3"), endpoint=endpoint)
        return groups.p_value, bool(relative_deaths(groups.samples).iloc[1] > 1)
