"""Building the model: Figures 4 and 5, and the optimism of its gene choice."""

from functools import partial

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.measures import metric
from uc_bridge.papers.optimism import show_optimism
from uc_bridge.papers.primus.panels import by_response, record, roc
from uc_bridge.papers.primus.patients import clonality
from uc_bridge.papers.primus.shared import NORMALISED, RAW, Shared, held_out_scores
from uc_bridge.papers.recipe import Sheet, joined

_PAPERS_FOUR = ["CXCL9", "CXCL10", "CD8A", "GZMB"]
_MAX_INFLATION = 5
_CHOSEN_ANEW = "the leak-free value chooses the four CD8 genes anew in each fold"


class Fitting(Shared):
    def baselines(self, sheet: Sheet) -> None:
        self._nested_f1(sheet, "raw", RAW, "Figure 4A to C", self.other_matrix)
        self._nested_f1(sheet, "normalised", NORMALISED, "Figure 4D to F", self.other_matrix)

    def forest(self, sheet: Sheet) -> None:
        for name, place in (("primus", "Figure 4G to I"), ("svm", "Check for overfitting")):
            self._nested_f1(sheet, name, name, place, self.reduction, _CHOSEN_ANEW)
            parts = self.published(name).metrics
            note = f"from one random holdout of {parts.loc['holdout', 'n']:.0f} samples"
            for kind in ("roc_auc", "f1"):
                gap = parts.loc["gap", kind]
                sheet.claim(f"{name}_{kind}", gap, approximate=self.reduction, note=note)

    def _nested_f1(
        self, sheet: Sheet, id: str, name: str, place: str, approximate: str, caveat: str = ""
    ) -> None:
        fit, title = self.published(name), f"{place}, {self.label(name)}"
        f1, nested = fit.nested["f1"], self.nested(name)
        note = joined(f"± {f1.std():.2f} over the five outer folds", caveat)
        sheet.claim(
            id, f1.mean(), leak_free=metric(nested, "f1"), approximate=approximate, note=note
        )
        rows = pd.concat([fit.nested.rename(index="outer fold {}".format), fit.metrics])
        sheet.table(title, rows.reset_index(names="part"), "By the paper's protocol.")
        with sheet.attempt():
            curves = {part: rows["score"] for part, rows in fit.predictions.groupby("part")}
            curves["all, leak-free"] = held_out_scores(nested)
            caption = "The paper's 85/15 split, and cross-validation on all patients."
            roc(sheet.figure(title, caption, (4.8, 4.8)).subplots(), self.trial, curves)

    def refinement(self, sheet: Sheet) -> None:
        with sheet.attempt("genes", "inflation"):
            self._cd8_genes(sheet)
        with sheet.attempt("clonality"):
            record(sheet, "clonality", by_response(self.trial, clonality(self.trial)))
        for gene in ("IL21R", "CD80"):
            with sheet.attempt(gene):
                found = by_response(self.trial, self.marker("imvigor210", gene))
                record(sheet, gene, found, approximate=self.other_matrix)
        inputs = ucb.models.primus_features(self.trial, self.method("primus"))
        inflation = ucb.tl.variance_inflation(inputs).rename_axis("feature").reset_index()
        sheet.table(f"Variance inflation, {self.label('primus')}", inflation)

    def _cd8_genes(self, sheet: Sheet) -> None:
        chooser = ucb.models.RefinedPrimus(reduced=self.reduced, seed=self.seed)
        weights = chooser.cd8_importances(self.trial)
        four = weights.index[:4]
        share, note = four.isin(_PAPERS_FOUR).mean(), f"chosen here: {', '.join(four)}"
        sheet.claim("genes", share, approximate=self.other_matrix, note=note)
        figure = sheet.figure("The eight CD8 genes", "Importance in one forest.", (5, 3.2))
        ucb.pl.importance(weights, ax=figure.subplots())
        relative = self.normaliser("imvigor210").transform(self.trial, genes=list(weights.index))
        inflation = ucb.tl.variance_inflation(relative)
        note = f"the largest is {inflation.max():.1f}, for {inflation.idxmax()}"
        share = (inflation < _MAX_INFLATION).mean()
        sheet.claim("inflation", share, approximate=self.other_matrix, note=note)

    def optimism(self, sheet: Sheet) -> None:
        method = self.method("primus", refine=True)
        chosen_first = _genes_first(method, self.trial)
        nested = metric(self.nested("primus"), "roc_auc")
        shuffles = self.amount("Label shuffles", full=40, quick=5)
        null = ucb.shuffled_null(
            self.trial, partial(_both, method), shuffles=shuffles, seed=self.seed, jobs=self.jobs
        )
        caption = (
            "As published, four of the eight CD8 genes are chosen once, here on all patients, "
            "before the cross-validation within the training part. The paper does not say on which "
            "patients it chose. Nested, they are chosen in each fold. The other features are the "
            "paper's in both, so what their choice adds is not shown."
        )
        name = f"Optimism, {self.label('primus')}"
        show_optimism(sheet, name, caption, chosen_first, nested, null)

    def shap(self, sheet: Sheet) -> None:
        noisy = self.method("primus").set_params(noise=3).fit(self.trial)
        explained = ucb.shap_values(self.trial, noisy, interactions=True)
        weight = explained.importance()
        is_noise = weight.index.str.startswith("noise-")
        real = weight[~is_noise]
        above = real > weight[is_noise].mean()
        note = "" if above.all() else f"not above it: {', '.join(real.index[~above])}"
        sheet.claim("above_noise", above.mean(), approximate=self.reduction, note=note)
        sheet.claim("cd8_rank", real.rank(ascending=False)["cd8"], approximate=self.reduction)
        caption = f"{self.label('primus')}, with three random columns."
        figure = sheet.figure("Figure 5A and B, SHAP values", caption, (10, 4))
        left, right = figure.subplots(1, 2, width_ratios=(2, 1))
        ucb.pl.shap_summary(explained, ax=left)
        ucb.pl.importance(weight, xlabel="Mean absolute SHAP value", ax=right)
        for panel, first in (("5C", "igg1-iga"), ("5D", "cd8")):
            if absent := [name for name in (first, "IL21") if name not in real]:
                sheet.text(f"Figure {panel} is not drawn: the model lacks {' and '.join(absent)}.")
                continue
            ax = sheet.figure(f"Figure {panel}, {first} and IL21", "Their interaction.").subplots()
            ucb.pl.shap_interaction(explained, first, "IL21", ax=ax)
        size, caption = (1 + 2.2 * len(real), 3), "SHAP value against the feature's percentile."
        figure = sheet.figure("Figure S4, each feature", caption, size)
        axes = figure.subplots(1, len(real), sharey=True, squeeze=False)[0]
        for ax, name in zip(axes, real.index, strict=True):
            ax.scatter(100 * explained.features[name].rank(pct=True), explained.values[name], s=6)
            ax.set_xlabel(name)
            ax.spines[["top", "right"]].set_visible(False)
        axes[0].set_ylabel("SHAP value")


def _genes_first(method: "ucb.models.Primus", cohort: AnnData) -> float:
    return float(ucb.models.primus_as_published(cohort, method).nested["roc_auc"].mean())


def _both(method: "ucb.models.Primus", cohort: AnnData) -> tuple[float, float]:
    nested = ucb.compare(cohort, [method], repeats=1, seed=method.seed, jobs=1, progress=False)
    return _genes_first(method, cohort), metric(nested, "roc_auc")["estimate"]
