"""Figures 2 and 3: models searched on the discovery cohort, and tested on the validation cohort."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd

import uc_bridge as ucb
from uc_bridge.models.omc import OMC
from uc_bridge.papers.omc.drawing import chance_levels, draw_runs
from uc_bridge.papers.omc.study import (
    BURDENS,
    GENES,
    LEARNERS,
    WITH_CLINICAL,
    Study,
    measures,
    responded,
    row_of,
)
from uc_bridge.papers.recipe import Sheet, joined

_SEEDED = ("cart", "rf")
_MARKERS = {"tmb": "TMB", "tnb": "Neoantigens", "pdl1_ic": "PD-L1"}
_AS_PUBLISHED = (
    "As published, so shared patients stay in training, and PR-AUC is for non-response. The "
    "authors' folds are not shuffled, so only CART and the forest differ between runs."
)


class Validating(Study):
    @cached_property
    def truth(self) -> pd.Series:
        return responded(self.part("snyder"))

    def expression(self, sheet: Sheet) -> None:
        medians = self._eight_learners(sheet, GENES, ["cart", "xgb", "svm-linear", "lgbm"])
        sheet.claim("passing", (medians > 0.2).sum(), approximate=self._slow_cut())

    def with_clinical(self, sheet: Sheet) -> None:
        medians = self._eight_learners(sheet, WITH_CLINICAL, ["lr", "rf"])
        found, unlike = self.search("lr", WITH_CLINICAL), self.unlike("lr", WITH_CLINICAL)
        of_all = joined(self._slow_cut(), unlike)
        sheet.claim("passing", (medians >= 0.2).sum(), approximate=of_all)
        pool = found.model.candidates(self.discovery)
        sheet.claim("candidates", len(pool.names), approximate=unlike)
        sheet.claim("features", found.k, approximate=unlike)
        sheet.claim("genes", len({*found.features} & {*pool.genes}), approximate=unlike)
        weights = found.model.importances().rename_axis("Feature").reset_index(name="Weight")
        sheet.table("Table S4, the linear model", weights, "Per standard deviation.")

    def biomarkers(self, sheet: Sheet) -> None:
        cart = self._tested("cart", GENES)
        # A fit's seed follows its name, so the name is the one that Figure 2 uses.
        clean = self._leak_free({"cart": self.method("cart")})["cart"]
        sheet.claim("cart", cart["MCC"].max(), leak_free=clean, note=f"runs: {len(cart)}")
        shown = [cart.assign(Model="CART, genes")]
        shown.append(self._tested("lr", WITH_CLINICAL).assign(Model="Linear, genes+clinical"))
        for id, label in {"clinical": "All clinical data", **_MARKERS}.items():
            with sheet.attempt(id):
                method = OMC("lr", features="clinical", clinical=id if id in _MARKERS else None)
                run = self._on_validation(ucb.models.omc_as_published(self.discovery, method).model)
                unlike = {"clinical": self.unlike("lr", "clinical"), "pdl1_ic": ""}.get(id, BURDENS)
                clean = self._leak_free({"line": method})["line"]
                sheet.claim(id, run["MCC"], leak_free=clean, approximate=unlike)
                shown.append(pd.DataFrame([{"Model": label} | run]))
        name = "Figure 3, against single markers"
        draw_runs(sheet, name, _AS_PUBLISHED, pd.concat(shown), chance_levels(self.truth))

    def _eight_learners(self, sheet: Sheet, features: str, claimed: list[str]) -> pd.Series:
        sheet.claim("chance", 1 - responded(self.cohort("snyder")).mean())
        runs = pd.concat(self._tested(learner, features) for learner in LEARNERS)
        medians = runs.groupby("Model")["MCC"].median()
        clean = self._leak_free({name: self.method(name, features) for name in claimed})
        for name in claimed:
            unlike = self.unlike(name, features)
            sheet.claim(name, medians[LEARNERS[name]], leak_free=clean[name], approximate=unlike)
        sheet.text(
            "The leak-free values leave the validation patients out of training, and rank the "
            "features again in each inner fold. A model that calls nobody a responder has an MCC "
            "of 0."
        )
        draw_runs(sheet, f"Figure 2, {features}", _AS_PUBLISHED, runs, chance_levels(self.truth))
        return medians

    def _slow_cut(self) -> str:
        return joined(*map(self.unlike, self.paper.slow))

    def _tested(self, learner: str, features: str) -> pd.DataFrame:
        self.cohort("snyder")
        runs = range(self.runs if learner in _SEEDED else 1)
        found = [self.search(learner, features, run) for run in runs]
        return pd.DataFrame(
            {"Model": LEARNERS[learner], "k": each.k, "MCC in the search": each.mcc[each.k]}
            | self._on_validation(each.model)
            for each in found
        )

    def _on_validation(self, model: OMC) -> dict[str, float]:
        test = self.part("snyder")
        return measures(self.truth, pd.Series(model.score_samples(test), test.obs_names), cut=-2)

    def _leak_free(self, methods: Mapping[str, OMC]) -> dict[str, pd.Series]:
        # Only the external rows are read, so the cross-validation is the least that there can be.
        result = ucb.compare(
            self.cohort("imvigor210"),
            methods,
            validate=self.cohort("snyder"),
            folds=2,
            repeats=1,
            seed=self.seed,
            jobs=self.jobs,
        )
        return {name: row_of(result, name, "external") for name in methods}
