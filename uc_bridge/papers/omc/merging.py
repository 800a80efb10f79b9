"""Figure S7 and Table 3: nested cross-validation on both cohorts together."""

from functools import cached_property

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.models.base import Method
from uc_bridge.models.omc import PublishedSearch
from uc_bridge.papers.omc.drawing import chance_levels, draw_runs
from uc_bridge.papers.omc.study import (
    GENES,
    LEARNERS,
    WITH_CLINICAL,
    Study,
    measures,
    responded,
    row_of,
)
from uc_bridge.papers.recipe import Sheet

BEST = {"lgbm": GENES, "cart": WITH_CLINICAL}
"""The paper's best learners on the merged cohorts, and their features."""
_QUICK_LEARNERS = ("cart", "knn", "lr")
_NAME = "model"


class Merging(Study):
    def merged_cohorts(self, sheet: Sheet) -> None:
        truth = responded(self.stacked)
        sheet.claim("graded", len(truth))
        sheet.claim("responders", truth.sum())
        sheet.claim("others", (~truth).sum())
        sheet.claim("chance", 1 - truth.mean())
        burdens = self.stacked.obs.reindex(index=truth.index, columns=["tmb", "tnb"])
        sheet.claim("chance_burdens", 1 - truth[burdens.notna().all(axis=1)].mean())
        for learner, features in BEST.items():
            mcc = self.nested_runs(learner, features)["MCC"]
            clean, unlike = self.leak_free(learner), self.unlike(learner, features)
            note = f"runs: {len(mcc)}"
            sheet.claim(learner, mcc.max(), leak_free=clean, approximate=unlike, note=note)
            if learner in self.cut:  # Its k would be our limit, not the paper's choice.
                reason = f"needs {LEARNERS[learner]}'s whole search, which this run cut"
                sheet.not_run |= dict.fromkeys([f"{learner}_k", f"{learner}_shared"], reason)
                continue
            kept = self.kept[learner].features
            earlier = self.search("cart") if features == GENES else self.search("lr", features)
            sheet.claim(f"{learner}_k", len(kept), approximate=unlike)
            sheet.claim(f"{learner}_shared", len({*kept} & {*earlier.features}), approximate=unlike)
            table = pd.DataFrame({"Feature": kept})
            table["In the discovery model"] = ["yes" * (name in earlier.features) for name in kept]
            sheet.table(f"Table S5, {LEARNERS[learner]} on {features}", table)
        genes = self.stacked.var_names.isin(self.kept["cart"].features).sum()
        sheet.claim("cart_genes", genes, approximate=self.unlike("cart", WITH_CLINICAL))
        self._all_learners(sheet, truth)

    def _all_learners(self, sheet: Sheet, truth: pd.Series) -> None:
        models = [(name, features) for features in (GENES, WITH_CLINICAL) for name in LEARNERS]
        caption = (
            "As published: a shared patient's two samples may be in different folds, and pooled "
            "predictions are cut at the middle of their range. The leak-free values keep each "
            "patient in one fold, and cut at a predicted RECIST of 2."
        )
        if self.quick:
            every = len(models)
            models = [m for m in models if m[0] in _QUICK_LEARNERS or m in BEST.items()]
            self.cuts["nested"] = f"Models in Figure S7: {len(models)}, not {every}"
        runs = pd.concat(self.nested_runs(*model) for model in models)
        draw_runs(sheet, "Figure S7, merged cohorts", caption, runs, chance_levels(truth))

    def automl(self, sheet: Sheet) -> None:
        unlike = "automl stands in for JADBio, and is judged in outer folds grouped by patient"
        fields = self.merged.obs.columns.intersection(["ecog", "pdl1_ic", "sex", "tmb", "tnb"])
        rows = []
        for id, clinical in {"genes": [], "clinical": list(fields)}.items():
            with sheet.attempt(id, f"{id}_size"):
                method = ucb.models.AutoML(clinical=clinical, seed=self.seed)
                result = self._nested(self.merged, method, repeats=1)
                run, clean = self._by_run(result).iloc[0], row_of(result, _NAME, "nested-cv")
                sheet.claim(id, run["MCC"], leak_free=clean, approximate=unlike)
                size = len(method.fit(self.merged).importances())
                sheet.claim(f"{id}_size", size, approximate="automl stands in for JADBio")
                label = f"automl, {WITH_CLINICAL if clinical else GENES}"
                rows.append({"Model": label, **run, "Leak-free MCC": clean["estimate"]})
        for learner, best in self.best_runs().items():
            rows.append({**best, "Leak-free MCC": self.leak_free(learner)["estimate"]})
        caption = (
            "For OMC, the run with the highest MCC. Leak-free calls use each method's own cut-off: "
            "a predicted RECIST of 2 for OMC, and the best one in the inner folds for automl."
        )
        sheet.table("Table 3, against automl", pd.DataFrame(rows), caption)

    @cached_property
    def kept(self) -> dict[str, PublishedSearch]:
        """Each best model's search on all the merged patients."""
        return {
            learner: ucb.models.omc_as_published(self.stacked, self.method(learner, features))
            for learner, features in BEST.items()
        }

    def best_runs(self) -> dict[str, pd.Series]:
        runs = {learner: self.nested_runs(learner, features) for learner, features in BEST.items()}
        return {learner: each.loc[each["MCC"].idxmax()] for learner, each in runs.items()}

    def nested_runs(self, learner: str, features: str) -> pd.DataFrame:
        """The paper's measures in each run of nested cross-validation."""
        runs = self._by_run(self._nested(self.stacked, self.method(learner, features)))
        runs.insert(0, "Model", f"{LEARNERS[learner]}, {features}")
        return runs

    def leak_free(self, learner: str, blocks: tuple[str, ...] = ()) -> pd.Series:
        method = self.method(learner, BEST[learner], obsm=blocks)
        return row_of(self._nested(self.merged, method), _NAME, "nested-cv")

    @cached_property
    def _results(self) -> dict[tuple[int, str], ucb.Comparison]:
        return {}

    def _nested(self, cohort: AnnData, method: Method, repeats: int = 0) -> ucb.Comparison:
        if (key := (id(cohort), repr(method))) not in self._results:
            self._results[key] = ucb.compare(
                cohort,
                {_NAME: method},
                folds=self.amount("Outer folds of nested cross-validation", full=10, quick=5),
                repeats=repeats or self.amount("Runs of nested cross-validation", full=5, quick=1),
                seed=self.seed,
                jobs=self.jobs,
            )
        return self._results[key]

    def _by_run(self, result: ucb.Comparison) -> pd.DataFrame:
        if (row := row_of(result, _NAME, "nested-cv"))["status"] != "ok":
            raise ucb.InputError(row["note"])
        truth, scores = responded(self.stacked), result.predictions.set_index("sample")
        return pd.DataFrame(measures(truth, run) for _, run in scores.groupby("repeat")["score"])
