"""LogitDA's analyses: here the cohorts and the method itself, and the rest in the mixins."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.logitda.biology import Biology
from uc_bridge.papers.logitda.comparators import Comparators
from uc_bridge.papers.logitda.discussion import Discussion
from uc_bridge.papers.logitda.study import NOTHING, OURS, logitda
from uc_bridge.papers.measures import HeldOut, baseline, responses, tested
from uc_bridge.papers.optimism import show_optimism
from uc_bridge.papers.recipe import Sheet, joined

_NO_TARGET = "without the test cohort, the paper's protocol has no domain adaptation"


def _both(
    cohort: AnnData, *, target: AnnData | None, repeats: int, seed: int
) -> tuple[float, float]:
    method = logitda(seed=seed)
    found = ucb.models.logitda_as_published(cohort, method, target=target, repeats=repeats, jobs=1)
    nested = ucb.compare(cohort, {OURS: method}, repeats=1, seed=seed, jobs=1, progress=False)
    return found.auc, HeldOut(nested).measure(OURS, "auc")["estimate"]


class Recipe(Comparators, Biology, Discussion):
    @property
    def _unlike_selection(self) -> str:
        return joined(self.unlike_deseq2, _NO_TARGET if self.target is None else "")

    def patients(self, sheet: Sheet) -> None:
        for role, prefix in (("clinical", ""), ("validation", "test_")):
            ids = [prefix + name for name in ("known", "responders", "others", "pdl1")]
            with sheet.attempt(*ids):
                cohort = self.cohort(role)
                responder = responses(cohort)
                pdl1 = ucb.cohort.numeric(cohort[responder.index], "pdl1_ic")
                counts = len(responder), responder.sum(), (~responder).sum()
                for id, count in zip(ids, counts, strict=False):
                    sheet.claim(id, count)
                stained = np.isfinite(pdl1).sum() or np.nan
                sheet.claim(ids[-1], stained, note="needs 'pdl1_ic'" if np.isnan(stained) else "")
        if "clinical" not in self.cohorts:
            sheet.not_run["all"] = sheet.not_run["known"]
            return
        cohort = self.cohort("clinical")
        cut = len(responses(cohort)) == cohort.n_obs
        unlike = "the cohort holds only patients with a response" if cut else ""
        sheet.claim("all", cohort.n_obs, approximate=unlike, note="samples are counted")

    def classifiers(self, sheet: Sheet) -> None:
        names = {"ridge": OURS, "lasso": "Lasso", "svm": "SVM", "rf": "Random forest"}
        others = {
            name: logitda(kind, seed=self.seed) for kind, name in names.items() if name != OURS
        }
        ours, nested, rows = self.published, self.nested(others), []
        for kind, name in names.items():
            held_out = self.nested_ours if name == OURS else nested
            found = ours if name == OURS else self.as_published(others[name], target=self.target)
            means, auc = found.repeats.mean(), held_out.measure(name, "auc")
            rows.append(
                {"classifier": name, **means, "nested_auc": auc["estimate"], **auc[["low", "high"]]}
            )
            sheet.beside[f"{kind}_accuracy"] = baseline(responses(self.train)), means["auc"]
            for measure in ("auc", "accuracy") if kind in ("ridge", "lasso") else ():
                sheet.claim(
                    f"{kind}_{measure}",
                    means[measure],
                    leak_free=held_out.measure(name, measure),
                    approximate=self._unlike_selection,
                )
        caption = "Means over the repeats of the paper's protocol, and the nested AUC."
        sheet.table("Supplementary Table S1", pd.DataFrame(rows), caption)

    def optimism(self, sheet: Sheet) -> None:
        published = self.published.auc
        shuffles = self.amount("Shuffles of the labels", full=20, quick=10)
        both = partial(_both, target=self.target, repeats=self.repeats, seed=self.seed)
        nulls = ucb.shuffled_null(
            self.train, both, shuffles=shuffles, seed=self.seed, jobs=self.jobs
        )
        caption = (
            "The paper's protocol, as inferred, chooses genes on all patients and then "
            "cross-validates. Nested, they are chosen in each fold; one with none scores 0.5."
        )
        if self._unlike_selection:
            caption += f" Unlike the paper: {self._unlike_selection}."
        nested = self.nested_ours.measure(OURS, "auc")
        show_optimism(sheet, "Optimism of LogitDA", caption, published, nested, nulls)

    def selection(self, sheet: Sheet) -> None:
        test, model, unlike = self.test, self._model, self._unlike_selection
        common = len(ucb.genes.match_genes(self.genes49, pd.Index(model.genes_)))
        note = f"{common} of them are among the paper's 49"
        sheet.claim("genes", len(model.genes_), approximate=unlike, note=note)
        sheet.claim("alpha", model.alpha_, approximate=unlike)
        sheet.claim("penalty", model.setting_["penalty"], approximate=unlike)
        auc = self.validated({OURS: logitda()}, sheet).measure(OURS, "auc")
        sheet.claim("auc", tested(model, test)["auc"], leak_free=auc, approximate=unlike)
        sheet.table("Figure 1A", model.candidates().reset_index(), "Each step's evidence, by gene.")

    @property
    def _model(self) -> ucb.models.LogitDA:
        assert isinstance(self.published.model, ucb.models.LogitDA)
        return self.published.model

    def ablation(self, sheet: Sheet) -> None:
        unlike = self.unlike_deseq2
        model = logitda(
            domain_adaptation=False, repeats=self.repeats, seed=self.seed, jobs=self.jobs
        ).fit(self.train, self.target)
        sheet.claim("genes", len(model.genes_), approximate=unlike)
        if not model.genes_:
            raise ucb.InputError(NOTHING)
        without = tested(model, self.test)["auc"]
        methods = {OURS: logitda(), "No filter": model.set_params(repeats=1, jobs=1)}
        held_out = self.validated(methods, sheet)
        auc = held_out.measure("No filter", "auc")
        sheet.claim("auc", without, leak_free=auc, approximate=unlike)
        gain = tested(self._model, self.test)["auc"] - without
        sheet.claim("gain", gain, leak_free=held_out.lead(OURS, "No filter"), approximate=unlike)
