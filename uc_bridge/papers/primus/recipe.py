"""The recipe. Here are the immune sets and the uses of the model; the other parts are mixed in."""

from dataclasses import replace

import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.measures import metric
from uc_bridge.papers.primus.fitting import Fitting
from uc_bridge.papers.primus.panels import by_response, record, response_boxes, roc, survival
from uc_bridge.papers.primus.patients import among, basal, phenotypes
from uc_bridge.papers.primus.shared import NORMALISED, held_out_scores, with_interval
from uc_bridge.papers.primus.tcga import Tcga
from uc_bridge.papers.primus.trial import Trial
from uc_bridge.papers.recipe import Sheet

_DESERTS_HELD_OUT = 41
_MANY_TIES = 0.25


class Recipe(Tcga, Trial, Fitting):
    def immune_sets(self, sheet: Sheet) -> None:
        for role in ("tcga", "imvigor210"):
            with sheet.attempt(f"{role}_size", f"{role}_found"):
                learned, listed = self.normaliser(role), ucb.pp.immune_sets()[role]
                found = ucb.genes.match_genes(listed, pd.Index(learned.genes_))
                unlike = self.other_matrix if role == "imvigor210" else ""
                note = "; ".join(learned.notes_)
                sheet.claim(f"{role}_size", len(learned.genes_), approximate=unlike, note=note)
                share, note = len(found) / len(listed), f"{len(found)} of {len(listed)}"
                sheet.claim(f"{role}_found", share, approximate=unlike, note=note)
                rows = learned.candidates_.reset_index(names="gene")
                rows["in_paper"] = rows["gene"].isin(
                    ucb.genes.match_genes(listed, pd.Index(rows["gene"])).values()
                )
                sheet.table(f"Immune set, {role}", rows, "The genes that follow PTPRC.")

    def against_pdl1(self, sheet: Sheet) -> None:
        label, model = self.label("primus"), self.published("primus").model
        score = pd.Series(model.score_samples(self.trial), self.trial.obs_names, name="score")
        clean = held_out_scores(self.nested("primus"))
        caption = f"{label}, on all patients, those that it was trained on too."
        found = survival(sheet, "Figure 3D, as published", caption, self.trial, score)
        caption = f"{label}, from cross-validation on the patients whose response is known."
        honest = survival(sheet, "Figure 3D, leak-free", caption, self.trial, clean)
        record(
            sheet, "survival", found, favourable=True, leak_free=honest, approximate=self.reduction
        )
        level = self.pdl1_level
        curves = {label: clean, "PD-L1": level}
        curves[self.label(NORMALISED)] = held_out_scores(self.nested(NORMALISED))
        figure = sheet.figure("Figure 3B and C, response", "Held-out scores.", (4.8, 4.8))
        roc(figure.subplots(), self.trial, curves)
        repeats = self.nested("primus").run["parameters"]["repeats"]
        stain = ucb.compare(
            self.trial, ["pdl1"], repeats=repeats, seed=self.seed, jobs=self.jobs, progress=False
        )
        rows = pd.DataFrame(
            metric(result, name)
            for name in ("roc_auc", "f1", "sensitivity", "specificity")
            for result in (self.nested("primus"), self.nested(NORMALISED), stain)
        ).filter(["metric", "method", "estimate", "low", "high", "n"])
        caption = "Cross-validated, with 95% intervals. Cut-offs come from the training folds."
        sheet.table("Figure 3B and C, held-out metrics", rows, caption)

    def deserts(self, sheet: Sheet) -> None:
        groups = phenotypes(self.trial)
        deserts = among(groups, "desert")
        with sheet.attempt("all"):
            score = self.published("primus").predictions["score"].reindex(deserts)
            nested = self.nested("primus")
            clean = held_out_scores(nested).reindex(deserts)
            auc = metric(nested, "roc_auc", within="=desert]")
            self._in_deserts(sheet, "all", "Figure 6A, all deserts", score, clean, auc)
        held = ucb.models.primus_holdout(
            self.trial, size=_DESERTS_HELD_OUT, among=groups == "desert", seed=self.seed
        )
        fit = ucb.models.primus_as_published(self.trial, self.method("primus"), holdout=held)
        score = fit.predictions.query("part == 'holdout'")["score"]
        self.trial.obs["desert_holdout"] = held.map({True: "yes", False: "no"})
        apart = self.compare("primus", holdout="desert_holdout=yes", repeats=1, folds=2)
        clean, auc = (
            held_out_scores(apart, "external"),
            metric(apart, "roc_auc", within="[desert_holdout=yes]"),
        )
        self._in_deserts(sheet, "held_out", "Figure 6B, 41 deserts held out", score, clean, auc)

    def _in_deserts(
        self, sheet: Sheet, id: str, name: str, score: pd.Series, clean: pd.Series, auc: pd.Series
    ) -> None:
        found = by_response(self.trial, score)
        honest = replace(by_response(self.trial, clean), effect=with_interval("ROC-AUC", auc))
        record(sheet, id, found, favourable=True, leak_free=honest, approximate=self.reduction)
        left, right = sheet.figure(name, f"{self.label('primus')}.", (9, 4)).subplots(1, 2)
        response_boxes(left, self.trial, score.rename("Score, as published"))
        roc(right, self.trial, {"as published": score, "leak-free": clean})

    def transfer(self, sheet: Sheet) -> None:
        tcga, label = self.cohort("tcga"), self.label("primus")
        score = ucb.models.primus_transfer(self.trial, tcga, self.method("primus"))
        # Without responses, `compare` judges survival: a call is a risk above the training median.
        tcga.obs = tcga.obs.drop(columns=["responder", "recist"], errors="ignore")
        frozen = self.compare("primus", validate=tcga, repeats=1, folds=2)
        rows = frozen.predictions.query("protocol == 'external' and endpoint == 'os'")
        clean = rows.set_index("sample")["call"].map({1: "low", 0: "high"}).rename("score")
        clean = clean.astype(pd.CategoricalDtype(["low", "high"]))
        rows = frozen.metrics.query("protocol == 'external'")
        rows = rows[(rows["metric"] == "c_index") | (rows["status"] != "ok")]
        shown = ["endpoint", "metric", "estimate", "low", "high", "n", "note"]
        sheet.table("Figure S5, leak-free", rows[shown], "The model frozen on IMvigor210.")
        for id, who in (("all", "all patients"), ("basal", "basal squamous")):
            samples = basal(tcga) if id == "basal" else tcga.obs_names
            caption = f"{label}, after quantile normalisation of both cohorts together."
            found = survival(sheet, f"Figure S5, {who}", caption, tcga, score[samples])
            if (tied := score[samples].value_counts(normalize=True).max()) > _MANY_TIES:
                ties = (
                    f"{tied:.0%} of the patients share one score, as when a cohort's features lie "
                    "outside the range that the forest was trained on"
                )
                found = replace(found, effect=f"{ties}; {found.effect}")
            if clean.reindex(samples).nunique() < 2:
                why = "no leak-free value: the frozen model gives these patients no two groups"
                found, honest = replace(found, effect=f"{why}; {found.effect}"), None
            else:
                name, caption = f"Figure S5, {who}, leak-free", "Model and cut-off from IMvigor210."
                honest = survival(sheet, name, caption, tcga, clean.reindex(samples))
            record(sheet, id, found, favourable=True, leak_free=honest, approximate=self.reduction)
