"""Dyugay et al.: B-cell behaviour, immune normalisation and the PRIMUS forest."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.stats import kruskal, mannwhitneyu

import uc_bridge as ucb
from uc_bridge.models.primus import PublishedPrimus
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.recipe import (
    BaseRecipe,
    Remarks,
    Sheet,
    directional_p,
    metric,
    observed_over_expected,
    remarks,
    sentence,
    show_optimism,
)

RAW, NORMALISED = "raw CD8", "normalised CD8"
_SIGNATURES = {RAW: "cd8-full-raw", NORMALISED: "cd8-full"}
_NAMED_GENES = (
    "CXCL9", "CXCL10", "CD8A", "CD8B", "GZMA", "GZMB", "PRF1", "TBX21", "IFNG", "KLRC2", "GNLY",
    "CTLA4", "LAG3", "PDCD1",
)  # fmt: skip
_FDR = 0.05
_PUBLISHED_CD8_GENES = ["CXCL9", "CXCL10", "CD8A", "GZMB"]
_MAX_INFLATION = 5
_CHOSEN_ANEW = "the leak-free value chooses the four CD8 genes anew in each fold"
_DESERTS_HELD_OUT = 41
_MANY_TIES = 0.25
SUBTYPES = ("basal_squamous", "luminal_papillary", "luminal_infiltrated", "luminal", "neuronal")
PHENOTYPES = ("desert", "excluded", "inflamed")


@dataclass(frozen=True)
class Association:
    """A two-sided test, and which way the effect runs."""

    p: float
    effect: Remarks
    favourable: bool = True
    """Whether a high value goes with response or longer survival."""
    best: str = ""
    """Of more than two groups, the one that lives longest."""

    def against_claim(self, favourable: bool | None) -> "Association":
        p, against = directional_p(self.p, favourable in (None, self.favourable))
        return Association(p, remarks(self.effect, against), self.favourable)

    def best_in(self, group: str) -> "Association":
        """The test of crossed markers, where the paper says which group lives longest."""
        p, against = directional_p(self.p, self.best == group, one_sided=False)
        return Association(p, remarks(self.effect, against))


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

    def tcga_patients(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        sheet.claim("patients", ucb.cohort.count_patients(tcga))
        for subtype, count in one_per_patient(tcga, subtypes(tcga)).value_counts().items():
            sheet.claim(str(subtype), count)

    def trial_patients(self, sheet: Sheet) -> None:
        cohort = self.cohort("clinical")
        departure = "the paper counted its download from the EGA, not the public table"
        sheet.claim("patients", ucb.cohort.count_patients(cohort), approximate=departure)
        with sheet.attempt(*PHENOTYPES):
            counts = one_per_patient(cohort, phenotypes(cohort)).value_counts()
            note = f"{counts.sum()} patients have a phenotype in this cohort"
            for phenotype, count in counts.items():
                sheet.claim(str(phenotype), count, approximate=departure, note=note)
        responder = patient_responses(cohort)
        held = ucb.models.primus_holdout(cohort, seed=self.seed)[responder.index]
        for name, part in (("holdout", responder[held]), ("train", responder[~held])):
            sheet.claim(name, len(part))
            sheet.claim(f"{name}_responders", part.sum())
            sheet.claim(f"{name}_others", (~part).sum())

    def immune_sets(self, sheet: Sheet) -> None:
        for role in ("tcga", "imvigor210"):
            with sheet.attempt(f"{role}_size", f"{role}_found"):
                learned, listed = self.normaliser(role), ucb.pp.immune_sets()[role]
                found = ucb.genes.match_genes(listed, pd.Index(learned.genes_))
                departure = self.expression_departure if role == "imvigor210" else ""
                sheet.claim(
                    f"{role}_size", len(learned.genes_), approximate=departure, note=learned.notes_
                )
                share, note = len(found) / len(listed), f"{len(found)} of {len(listed)}"
                sheet.claim(f"{role}_found", share, approximate=departure, note=note)
                rows = learned.candidates_.reset_index(names="gene")
                rows["in_paper"] = rows["gene"].isin(
                    ucb.genes.match_genes(listed, pd.Index(rows["gene"])).values()
                )
                sheet.table(f"Immune set, {role}", rows, "The genes that follow PTPRC.")

    def tcga_isotypes(self, sheet: Sheet) -> None:
        tcga, ratio = self.cohort("tcga"), self.ratio("tcga")
        survival(sheet, "Figure S1, all patients", "TCGA-BLCA by IgG1/IgA.", tcga, ratio)
        groups = subtypes(tcga)
        logged = np.log2(one_per_patient(tcga, ratio[ratio > 0])).rename("log2 IgG1/IgA")
        names = groups.cat.rename_categories(lambda name: name.replace("_", " "))
        figure = sheet.figure("Figure 1A, IgG1/IgA", "By subtype, where above zero.", (7, 4.8))
        ucb.pl.boxes(logged, names[logged.index], ax=figure.add_subplot())
        for subtype in SUBTYPES:
            claimed = [subtype] if subtype in ("basal_squamous", "luminal_infiltrated") else []
            place, name = "1B" if subtype == "basal_squamous" else "S1", subtype.replace("_", " ")
            with sheet.attempt(*claimed):
                own = ratio[among(groups, subtype)]
                found = survival(sheet, f"Figure {place}, {name}", "By IgG1/IgA.", tcga, own)
                if claimed:
                    record(sheet, subtype, found, favourable=True)

    def tcga_clonality(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        clones = clonality(tcga)
        sheet.claim("patients", len(one_per_patient(tcga, clones)))
        record(
            sheet, "all", survival(sheet, "Figure S2A, clonality", "All patients.", tcga, clones)
        )
        clones, caption = clones[basal(tcga)], "Basal squamous tumours."
        sheet.claim("basal_patients", len(one_per_patient(tcga, clones)))
        record(sheet, "basal", survival(sheet, "Figure S2B, clonality", caption, tcga, clones))
        name = "Figure 1C, IgG1/IgA and clonality"
        found = survival(sheet, name, caption, tcga, self.ratio("tcga"), clones)
        record(sheet, "crossed", found.best_in("IgG1/IgA high, clonality low"))

    def tertile_genes(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        with sheet.attempt("basal_size", "basal_low", "basal_high", "named"):
            genes = self._tertiles(sheet, "basal", "basal squamous", basal(tcga))
            named = genes.reindex(list(_NAMED_GENES))
            higher = _is_higher(named)
            sheet.table("Table S1, the named genes", named.reset_index(), "Basal squamous tumours.")
            nominal = ((named["p_value"] < _FDR) & (named["log2_fold_change"] > 0)).sum()
            least, most = named["p_adjusted"].agg(["min", "max"])
            note = (
                f"{nominal} of {len(named)} are higher before adjustment; over {len(genes):,} "
                f"genes, their adjusted p-values run from {least:.2g} to {most:.2g}"
            )
            sheet.claim("named", higher.mean(), note=note)
        cd80 = self._tertiles(sheet, "all", "all patients", tcga.obs_names).reindex(["CD80"])
        change, _, p = cd80.iloc[0]
        effect = "CD80 could not be tested" if np.isnan(p) else f"log2 fold change {change:.2f}"
        record(sheet, "cd80", Association(p, effect, not change < 0), favourable=True)

    def _tertiles(self, sheet: Sheet, id: str, who: str, samples: pd.Index) -> pd.DataFrame:
        tcga = self.cohort("tcga")
        ratio = one_per_patient(tcga, self.ratio("tcga")[samples])
        low, high = ratio.quantile([1 / 3, 2 / 3])
        sheet.claim(f"{id}_size", (ratio >= high).sum(), note="a third of the patients, by design")
        for end, cut in (("low", low), ("high", high)):
            sheet.claim(f"{id}_{end}", cut, note="gene lengths set this ratio's scale")
        relative = self.normaliser("tcga").transform(tcga).loc[ratio.index]
        genes = ucb.tl.tertile_contrast(relative, ratio)
        genes = genes[["log2_fold_change", "p_value", "p_adjusted"]].dropna(subset="p_value")
        higher = genes[_is_higher(genes)]
        caption = "Immune-normalised genes that are higher in the top tertile of IgG1/IgA."
        if len(higher):
            sheet.table(f"Table S1, {who}", higher.reset_index(), caption)
        for number, sets in enumerate(self.collections, start=1):
            name = f"Figure S3, {who}" + (f", gene sets {number}" if self.gene_sets else "")
            source = "your gene sets" if self.gene_sets else "GO biological processes"
            caption = f"The {len(higher)} higher genes in {source}; the paper used GO-Slim."
            with sheet.attempt():
                if higher.empty:
                    raise ucb.InputError(f"{name} needs a gene with an adjusted p below {_FDR}")
                enriched = ucb.tl.over_representation(higher.index, sets, background=genes)
                ucb.pl.enrichment_dots(enriched, ax=sheet.figure(name, caption, (9, 5)).subplots())
                sheet.table(name, enriched.drop(columns="genes"))
        return genes

    def tcga_cd8(self, sheet: Sheet) -> None:
        tcga, caption = self.cohort("tcga"), "Basal squamous tumours."
        raw = self.marker("tcga", RAW)[basal(tcga)]
        found = survival(sheet, "Figure 1D, raw CD8", caption, tcga, raw)
        record(sheet, "raw", found, favourable=True)
        cd8 = self.marker("tcga", NORMALISED)[raw.index]
        found = survival(sheet, "Figure 1E, normalised CD8", caption, tcga, cd8)
        record(sheet, "normalised", found, favourable=True)
        ratio = self.ratio("tcga")[raw.index]
        found = survival(sheet, "Figure 1F, IgG1/IgA and CD8", caption, tcga, ratio, cd8)
        record(sheet, "crossed", found.best_in(f"IgG1/IgA high, {NORMALISED} high"))
        found, _ = cox(sheet, "Table S2, TCGA basal squamous", tcga, ratio, cd8)
        record(sheet, "cox_ratio", found, favourable=True)

    def trial_isotypes(self, sheet: Sheet) -> None:
        ratio = self.ratio("imvigor210")
        for phenotype in PHENOTYPES:
            with sheet.attempt(phenotype):
                own = ratio[among(phenotypes(self.trial), phenotype)]
                direction = True if phenotype == "excluded" else None
                record(sheet, phenotype, by_response(self.trial, own), favourable=direction)
                ax = sheet.figure(f"Figure 2A, {phenotype}", "By response.", (4, 4)).subplots()
                response_boxes(ax, self.trial, own)
                ax.set_yscale("log")
        found = survival(sheet, "Figure 2B, IgG1/IgA", "All patients.", self.trial, ratio)
        record(sheet, "survival", found, favourable=True)

    def trial_clonality(self, sheet: Sheet) -> None:
        clones = clonality(self.trial)
        sheet.claim("patients", len(one_per_patient(self.trial, clones)))
        with sheet.attempt("basal"):
            samples, stand_in = self._basal()
            name, caption = "Figure 2C, clonality", "Basal tumours."
            found = survival(sheet, name, caption, self.trial, clones[samples])
            record(sheet, "basal", found, favourable=False, approximate=stand_in)
        name, ratio = "Figure 2D, IgG1/IgA and clonality", self.ratio("imvigor210")
        found = survival(sheet, name, "All patients.", self.trial, ratio, clones)
        record(sheet, "crossed", found.best_in("IgG1/IgA high, clonality low"))

    def _basal(self) -> tuple[pd.Index, str]:
        try:
            return basal(self.trial), ""
        except ucb.InputError:
            if "Lund2" not in self.trial.obs:
                raise
        lund = labels(self.trial, "lund2", ("basal_scc_like",))
        return lund.dropna().index, "Lund's Basal/SCC-like class stands in for basal squamous"

    def trial_cd8(self, sheet: Sheet) -> None:
        panels = {"raw": (RAW, "2E to G", "2H"), "normalised": (NORMALISED, "2I to K", "2I to K")}
        scores = {}
        for id, (name, place, curves) in panels.items():
            scores[name] = score = self.marker("imvigor210", name)
            found = by_response(self.trial, score)
            direction = True if id == "normalised" else None
            record(sheet, id, found, favourable=direction, approximate=self.expression_departure)
            figure = sheet.figure(f"Figure {place}, {name}", "Response.", (9, 4))
            left, right = figure.subplots(1, 2)
            response_boxes(left, self.trial, score)
            roc(right, self.trial, {name: score})
            with sheet.attempt():
                name = f"Figure {curves}, survival by {name}"
                survival(sheet, name, "All patients.", self.trial, score)
        self._auc_table(sheet, "Figure 2G and K, the signatures", pd.DataFrame(scores))
        ratio, cd8 = self.ratio("imvigor210"), scores[NORMALISED]
        name = "Figure 2L, IgG1/IgA and CD8"
        record(sheet, "crossed", survival(sheet, name, "All patients.", self.trial, ratio, cd8))
        tests = cox(sheet, "Table S2, IMvigor210", self.trial, ratio, cd8)
        for id, found in zip(("cox_ratio", "cox_cd8"), tests, strict=True):
            record(sheet, id, found, favourable=True)

    def _auc_table(self, sheet: Sheet, name: str, scores: pd.DataFrame) -> None:
        rows = ucb.compare(
            self.trial, [], scores=scores, repeats=1, seed=self.seed, jobs=self.jobs, progress=False
        ).metrics.query("metric == 'roc_auc'")
        caption = "ROC-AUC for response, with its 95% interval."
        sheet.table(name, rows[["method", "estimate", "low", "high", "n"]], caption)

    def pdl1(self, sheet: Sheet) -> None:
        level = self.pdl1_level
        names = level.map({0: "IC0", 1: "IC1", 2: "IC2/3"}).astype("category").rename("PD-L1")
        responder = patient_responses(self.trial)
        rates = responder.groupby(names[responder.index], observed=True).agg(
            ["size", "sum", "mean"]
        )
        rates.columns = ["patients", "responders", "response_rate"]
        sheet.table("Figure 3, response by PD-L1", rates.reset_index())
        self._auc_table(sheet, "Figure 3, PD-L1 as a score", level.to_frame())
        survival(sheet, "Figure 3, survival by PD-L1", "All patients.", self.trial, names)

    def baselines(self, sheet: Sheet) -> None:
        self._nested_f1(sheet, "raw", RAW, "Figure 4A to C", self.expression_departure)
        self._nested_f1(
            sheet, "normalised", NORMALISED, "Figure 4D to F", self.expression_departure
        )

    def _nested_f1(
        self, sheet: Sheet, id: str, name: str, place: str, approximate: str, caveat: str = ""
    ) -> None:
        fit, title = self.published(name), f"{place}, {self.label(name)}"
        f1, nested = fit.nested["f1"], self.nested(name)
        note = remarks(f"± {f1.std():.2f} over the five outer folds", caveat)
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
                record(sheet, gene, found, approximate=self.expression_departure)
        inputs = ucb.models.primus_features(self.trial, self.method("primus"))
        inflation = ucb.tl.variance_inflation(inputs).rename_axis("feature").reset_index()
        sheet.table(f"Variance inflation, {self.label('primus')}", inflation)

    def _cd8_genes(self, sheet: Sheet) -> None:
        chooser = ucb.models.RefinedPrimus(reduced=self.reduced, seed=self.seed)
        weights = chooser.cd8_importances(self.trial)
        four = weights.index[:4]
        share, note = four.isin(_PUBLISHED_CD8_GENES).mean(), f"chosen here: {', '.join(four)}"
        sheet.claim("genes", share, approximate=self.expression_departure, note=note)
        figure = sheet.figure("The eight CD8 genes", "Importance in one forest.", (5, 3.2))
        ucb.pl.importance(weights, ax=figure.subplots())
        relative = self.normaliser("imvigor210").transform(self.trial, genes=list(weights.index))
        inflation = ucb.tl.variance_inflation(relative)
        note = f"the largest is {inflation.max():.1f}, for {inflation.idxmax()}"
        share = (inflation < _MAX_INFLATION).mean()
        sheet.claim("inflation", share, approximate=self.expression_departure, note=note)

    def forest(self, sheet: Sheet) -> None:
        for name, place in (("primus", "Figure 4G to I"), ("svm", "Check for overfitting")):
            self._nested_f1(sheet, name, name, place, self.model_departure, _CHOSEN_ANEW)
            parts = self.published(name).metrics
            note = f"from one random holdout of {parts.loc['holdout', 'n']:.0f} samples"
            for kind in ("roc_auc", "f1"):
                gap = parts.loc["gap", kind]
                sheet.claim(f"{name}_{kind}", gap, approximate=self.model_departure, note=note)

    def against_pdl1(self, sheet: Sheet) -> None:
        label, model = self.label("primus"), self.published("primus").model
        score = pd.Series(model.score_samples(self.trial), self.trial.obs_names, name="score")
        held_out = held_out_scores(self.nested("primus"))
        caption = f"{label}, on all patients, those that it was trained on too."
        found = survival(sheet, "Figure 3D, as published", caption, self.trial, score)
        caption = f"{label}, from cross-validation on the patients whose response is known."
        leak_free_test = survival(sheet, "Figure 3D, leak-free", caption, self.trial, held_out)
        record(
            sheet,
            "survival",
            found,
            favourable=True,
            leak_free=leak_free_test,
            approximate=self.model_departure,
        )
        level = self.pdl1_level
        curves = {label: held_out, "PD-L1": level}
        curves[self.label(NORMALISED)] = held_out_scores(self.nested(NORMALISED))
        figure = sheet.figure("Figure 3B and C, response", "Held-out scores.", (4.8, 4.8))
        roc(figure.subplots(), self.trial, curves)
        repeats = self.nested("primus").run["parameters"]["repeats"]
        pdl1 = ucb.compare(
            self.trial, ["pdl1"], repeats=repeats, seed=self.seed, jobs=self.jobs, progress=False
        )
        rows = pd.DataFrame(
            metric(result, name)
            for name in ("roc_auc", "f1", "sensitivity", "specificity")
            for result in (self.nested("primus"), self.nested(NORMALISED), pdl1)
        ).filter(["metric", "method", "estimate", "low", "high", "n"])
        caption = "Cross-validated, with 95% intervals. Cut-offs come from the training folds."
        sheet.table("Figure 3B and C, held-out metrics", rows, caption)

    def optimism(self, sheet: Sheet) -> None:
        method = self.method("primus", refine=True)
        published = _published_auc(method, self.trial)
        nested = metric(self.nested("primus"), "roc_auc")
        shuffles = self.amount("Label shuffles", full=40, quick=5)
        null = ucb.shuffled_null(
            self.trial,
            partial(_both_aucs, method),
            shuffles=shuffles,
            seed=self.seed,
            jobs=self.jobs,
        )
        caption = (
            "As published, four of the eight CD8 genes are chosen once, here on all patients, "
            "before the cross-validation within the training part. The paper does not say on which "
            "patients it chose. Nested, they are chosen in each fold. The other features are the "
            "paper's in both, so what their choice adds is not shown."
        )
        name = f"Optimism, {self.label('primus')}"
        show_optimism(sheet, name, caption, published, nested, null)

    def shap(self, sheet: Sheet) -> None:
        noisy = self.method("primus").set_params(noise=3).fit(self.trial)
        explained = ucb.shap_values(self.trial, noisy, interactions=True)
        weight = explained.importance()
        is_noise = weight.index.str.startswith("noise-")
        real = weight[~is_noise]
        above = real > weight[is_noise].mean()
        note = "" if above.all() else f"not above it: {', '.join(real.index[~above])}"
        sheet.claim("above_noise", above.mean(), approximate=self.model_departure, note=note)
        sheet.claim("cd8_rank", real.rank(ascending=False)["cd8"], approximate=self.model_departure)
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

    def deserts(self, sheet: Sheet) -> None:
        groups = phenotypes(self.trial)
        deserts = among(groups, "desert")
        with sheet.attempt("all"):
            score = self.published("primus").predictions["score"].reindex(deserts)
            nested = self.nested("primus")
            held_out = held_out_scores(nested).reindex(deserts)
            auc = metric(nested, "roc_auc", within="=desert]")
            self._in_deserts(sheet, "all", "Figure 6A, all deserts", score, held_out, auc)
        held = ucb.models.primus_holdout(
            self.trial, size=_DESERTS_HELD_OUT, among=groups == "desert", seed=self.seed
        )
        fit = ucb.models.primus_as_published(self.trial, self.method("primus"), holdout=held)
        score = fit.predictions.query("part == 'holdout'")["score"]
        self.trial.obs["desert_holdout"] = held.map({True: "yes", False: "no"})
        external = self.compare("primus", holdout="desert_holdout=yes", repeats=1, folds=2)
        held_out = held_out_scores(external, "external")
        auc = metric(external, "roc_auc", within="[desert_holdout=yes]")
        self._in_deserts(sheet, "held_out", "Figure 6B, 41 deserts held out", score, held_out, auc)

    def _in_deserts(
        self,
        sheet: Sheet,
        id: str,
        name: str,
        score: pd.Series,
        held_out: pd.Series,
        auc: pd.Series,
    ) -> None:
        found = by_response(self.trial, score)
        leak_free_test = replace(
            by_response(self.trial, held_out), effect=with_interval("ROC-AUC", auc)
        )
        record(
            sheet,
            id,
            found,
            favourable=True,
            leak_free=leak_free_test,
            approximate=self.model_departure,
        )
        left, right = sheet.figure(name, f"{self.label('primus')}.", (9, 4)).subplots(1, 2)
        response_boxes(left, self.trial, score.rename("Score, as published"))
        roc(right, self.trial, {"as published": score, "leak-free": held_out})

    def transfer(self, sheet: Sheet) -> None:
        tcga, label = self.cohort("tcga"), self.label("primus")
        score = ucb.models.primus_transfer(self.trial, tcga, self.method("primus"))
        # Without responses, `compare` judges survival: a call is a risk above the training median.
        tcga.obs = tcga.obs.drop(columns=["responder", "recist"], errors="ignore")
        frozen = self.compare("primus", validate=tcga, repeats=1, folds=2)
        rows = frozen.predictions.query("protocol == 'external' and endpoint == 'os'")
        held_out = rows.set_index("sample")["call"].map({1: "low", 0: "high"}).rename("score")
        held_out = held_out.astype(pd.CategoricalDtype(["low", "high"]))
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
                found = replace(found, effect=remarks(ties, found.effect))
            if held_out.reindex(samples).nunique() < 2:
                why = "no leak-free value: the frozen model gives these patients no two groups"
                found, leak_free_test = replace(found, effect=remarks(why, found.effect)), None
            else:
                name, caption = f"Figure S5, {who}, leak-free", "Model and cut-off from IMvigor210."
                leak_free_test = survival(sheet, name, caption, tcga, held_out.reindex(samples))
            record(
                sheet,
                id,
                found,
                favourable=True,
                leak_free=leak_free_test,
                approximate=self.model_departure,
            )

    # The cohorts, fits and helpers that several analyses share.

    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        uses_tpm = "tcga" in claim.roles and claim.inputs != "clinical"
        if uses_tpm and ucb.cohort.info(self.cohort("tcga")).unit == "counts":
            yield "tcga's TPM came from counts and gene lengths, not from the portal's FPKM-UQ"
        for role in claim.roles if claim.inputs == "genome" else ():
            if list(self.normaliser(role).genes_) == ["PTPRC"]:
                yield f"the paper's steps find no immune set in {role}, so PTPRC alone stands in"

    def remaining_leaks(self, claim: Claim) -> Iterator[str]:
        yield from super().remaining_leaks(claim)
        if "tcga" in claim.roles:
            yield "the paper chose some features by their link to IgG1/IgA in TCGA-BLCA"
        elif claim.id in ("raw", "normalised"):
            yield "the eight CD8 genes come from an earlier study of IMvigor210"
        else:
            yield "the features besides CD8 are those that the paper kept after seeing IMvigor210"

    @property
    def trial(self) -> AnnData:
        return self.cohort("imvigor210")

    @cached_property
    def normaliser(self) -> Callable[[str], "ucb.pp.ImmuneNormaliser"]:
        return cache(lambda role: ucb.pp.ImmuneNormaliser().fit(self.cohort(role)))

    def ratio(self, role: str) -> pd.Series:
        return ucb.tl.igg1_iga(self.cohort(role)).rename("IgG1/IgA")

    def marker(self, role: str, name: str) -> pd.Series:
        """A CD8 signature or a normalised gene, learned on the whole cohort without outcomes."""
        if name not in _SIGNATURES and not ucb.genes.match_genes(
            [name], self.cohort(role).var_names
        ):
            raise ucb.InputError(f"needs the gene {name}, which the cohort lacks")
        genes = "learn" if name == RAW else self.normaliser(role).genes_
        one = ucb.models.Primus(
            features=_SIGNATURES.get(name, name), immune_set=genes, reduced=True
        )
        return ucb.models.primus_features(self.cohort(role), one).iloc[:, 0].rename(name)

    @cached_property
    def expression_departure(self) -> str:
        """Why the trial's expression values cannot be the paper's, if its genes show that."""
        try:
            self.ratio("imvigor210")
        except ucb.InputError:
            return (
                "the paper requantified the reads, with immunoglobulin genes that are absent here"
            )
        return ""

    @cached_property
    def reduced(self) -> bool:
        return bool(ucb.models.Primus().needs().lacking(self.trial))

    @cached_property
    def model_departure(self) -> str:
        """How the model that can run here falls short of PRIMUS."""
        if not self.reduced:
            return ""
        notes = self.method("primus").learn_features(self.trial)[1]
        return f"primus-reduced ran in place of PRIMUS: {', and '.join(notes)}"

    def label(self, name: str) -> str:
        reduced = ", reduced" if self.reduced else ""
        own = {"primus": f"PRIMUS{reduced}", "svm": f"Linear SVM{reduced}"}
        return own.get(name, f"Forest on {name}")

    def method(self, name: str, *, refine: bool = False) -> "ucb.models.Primus":
        """`primus`, `svm`, or a forest on one signature. `refine` chooses the CD8 genes anew."""
        if name in _SIGNATURES:
            return ucb.models.Primus(features=_SIGNATURES[name], reduced=True, seed=self.seed)
        kind = ucb.models.RefinedPrimus if refine else ucb.models.Primus
        return kind("svm" if name == "svm" else "forest", reduced=self.reduced, seed=self.seed)

    @cached_property
    def published(self) -> Callable[[str], PublishedPrimus]:
        return cache(lambda name: ucb.models.primus_as_published(self.trial, self.method(name)))

    @cached_property
    def nested(self) -> Callable[[str], "ucb.Comparison"]:
        """Cross-validation in which the immune set, components and CD8 genes are learned anew."""
        return cache(self._nested)

    def _nested(self, name: str) -> "ucb.Comparison":
        try:
            self.trial.obs["phenotype_group"], by = phenotypes(self.trial), "phenotype_group"
        except ucb.InputError:
            by = None
        repeats = self.amount("Repeats of cross-validation", full=5, quick=2)
        return self.compare(name, repeats=repeats, by=by)

    def compare(self, name: str, **options: Any) -> "ucb.Comparison":
        methods = {self.label(name): self.method(name, refine=True)}
        return ucb.compare(
            self.trial, methods, seed=self.seed, jobs=self.jobs, progress=False, **options
        )

    @property
    def pdl1_level(self) -> pd.Series:
        level = np.minimum(ucb.cohort.numeric(self.trial, "pdl1_ic"), 2)
        if np.isnan(level).all():
            raise ucb.InputError("needs the PD-L1 level on immune cells, in the column 'pdl1_ic'")
        return pd.Series(level, index=self.trial.obs_names, name="PD-L1")


def held_out_scores(result: "ucb.Comparison", protocol: str = "nested-cv") -> pd.Series:
    """Each sample's quantile among those scored by the same model, averaged over the repeats."""
    rows = result.predictions[result.predictions["protocol"] == protocol]
    if rows.empty:
        raise ucb.InputError(f"no held-out scores: {result.metrics['note'].iloc[-1]}")
    return rows.groupby("sample")["quantile"].mean().rename("held-out score")


def with_interval(what: str, row: pd.Series) -> str:
    if pd.isna(row["estimate"]):
        return f"no {what}: {row['note']}"
    return f"{what} {row['estimate']:.2f} ({row['low']:.2f} to {row['high']:.2f})"


def _is_higher(genes: pd.DataFrame) -> pd.Series:
    return (genes["p_adjusted"] < _FDR) & (genes["log2_fold_change"] > 0)


def _published_auc(method: "ucb.models.Primus", cohort: AnnData) -> float:
    return float(ucb.models.primus_as_published(cohort, method).nested["roc_auc"].mean())


def _both_aucs(method: "ucb.models.Primus", cohort: AnnData) -> tuple[float, float]:
    nested = ucb.compare(cohort, [method], repeats=1, seed=method.seed, jobs=1, progress=False)
    return _published_auc(method, cohort), metric(nested, "roc_auc")["estimate"]


def _snake_case(texts: pd.Series) -> pd.Series:
    return texts.astype("string").str.strip().str.lower().str.replace(r"\W+", "_", regex=True)


def labels(cohort: AnnData, column: str, levels: tuple[str, ...]) -> pd.Series:
    """A column with these levels. Case and punctuation do not count, in it or in its name."""
    named = cohort.obs.columns[_snake_case(cohort.obs.columns.to_series()) == column]
    for name in named:
        if (found := _snake_case(cohort.obs[name])).isin(levels).any():
            return found.where(found.isin(levels)).astype(pd.CategoricalDtype(levels))
    raise ucb.InputError(
        f"needs a clinical column '{column}' in cohort '{ucb.cohort.info(cohort).name}', "
        f"with the values {', '.join(levels)}"
    )


def subtypes(cohort: AnnData) -> pd.Series:
    return labels(cohort, "mrna_subtype", SUBTYPES)


def phenotypes(cohort: AnnData) -> pd.Series:
    return labels(cohort, "immune_phenotype", PHENOTYPES)


def among(groups: pd.Series, level: str) -> pd.Index:
    if not (groups == level).any():
        raise ucb.InputError(f"needs patients whose '{groups.name}' is {level}")
    return groups.index[groups == level]


def basal(cohort: AnnData) -> pd.Index:
    return among(subtypes(cohort), "basal_squamous")


def one_per_patient(cohort: AnnData, values: pd.Series) -> pd.Series:
    """The known values, with only the first sample by name of each patient."""
    rows = ucb.cohort.one_per_patient(cohort, cohort.obs_names.isin(values.dropna().index))
    return values[cohort.obs_names[rows]]


def patient_responses(cohort: AnnData) -> pd.Series:
    """True for a responder, for each patient whose response is known."""
    event = pd.Series(ucb.cohort.outcome(cohort, "response").event, index=cohort.obs_names)
    if event.nunique() < 2:
        raise ucb.InputError("needs responders and non-responders")
    return one_per_patient(cohort, event) == 1


def clonality(cohort: AnnData) -> pd.Series:
    if "igh_clonality" not in cohort.obs:
        raise ucb.InputError(
            "needs clonotype tables, which MiXCR or TRUST4 make from the raw reads: run "
            "ucb.tl.clonality(cohort, tables) and save the cohort with its column 'igh_clonality'"
        )
    return pd.Series(
        ucb.cohort.numeric(cohort, "igh_clonality"), cohort.obs_names, name="clonality"
    )


def record(
    sheet: Sheet,
    id: str,
    found: Association,
    *,
    favourable: bool | None = None,
    leak_free: Association | None = None,
    approximate: str = "",
) -> None:
    """`favourable` is the direction that the paper claims, if it claims one."""
    found = found.against_claim(favourable)
    if leak_free is None:
        sheet.claim(id, found.p, approximate=approximate, note=found.effect)
        return
    leak_free = leak_free.against_claim(favourable)
    sheet.claim(
        id,
        found.p,
        leak_free=(leak_free.p, np.nan, np.nan),
        approximate=approximate,
        note=remarks(found.effect, f"leak-free: {sentence(leak_free.effect)}"),
    )


def survival(sheet: Sheet, name: str, caption: str, cohort: AnnData, *by: pd.Series) -> Association:
    """Curves for one marker, or two crossed, cut at the medians of the samples that they hold."""
    groups = ucb.tl.kaplan_meier(cohort, list(by))
    table = groups.table
    size = (5.5 + 1.7 * (len(by) - 1), 4.2 + 0.2 * len(table))
    ax = sheet.figure(name, caption, size).add_subplot()
    ucb.pl.kaplan_meier(**groups.samples, ylabel="Overall survival", ax=ax)
    deaths = observed_over_expected(groups.samples)
    if len(table) > 2:
        best = str(deaths.idxmin())
        return Association(groups.p_value, f"the hazard is lowest with {best}", best=best)
    ratio, low, high = table.iloc[1][["hazard_ratio", "low", "high"]]
    if np.isnan(ratio):
        died = table["events"] / table["n"]
        effect = f"{died.iloc[1]:.0%} died in the high group, and {died.iloc[0]:.0%} in the low"
        return Association(groups.p_value, effect, bool(deaths.iloc[1] < 1))
    effect = f"hazard ratio of high to low {ratio:.2f} ({low:.2f} to {high:.2f})"
    effect += f", {table['n'].iloc[1]} against {table['n'].iloc[0]} patients"
    return Association(groups.p_value, effect, bool(ratio < 1))


def cox(sheet: Sheet, name: str, cohort: AnnData, *markers: pd.Series) -> list[Association]:
    """Each marker alone, together, and with their interaction. Returns the joint model's tests."""
    both = pd.concat(markers, axis=1).dropna()
    high = [(both[m] > both[m].median()).astype(float).rename(f"high {m}") for m in both]
    models = {f"{term.name} alone": ucb.tl.cox(cohort, [term]) for term in high}
    models["both"] = ucb.tl.cox(cohort, high)
    with sheet.attempt():
        models["with interaction"] = ucb.tl.cox(cohort, [tuple(high)])
    shown = ["hazard_ratio", "low", "high", "p_value"]
    rows = {
        k: m.table[shown].assign(n=m.n, aic=m.aic, c_index=m.c_index) for k, m in models.items()
    }
    sheet.table(name, pd.concat(rows, names=["model"]).reset_index(), "Cox models of survival.")
    return [
        Association(p, f"hazard ratio {ratio:.2f} ({low:.2f} to {top:.2f})", ratio < 1)
        for ratio, low, top, p in models["both"].table[shown].itertuples(index=False)
    ]


def by_response(cohort: AnnData, values: pd.Series) -> Association:
    """Responders against the rest by Kruskal-Wallis, the paper's test for its box plots."""
    values, responder = values.dropna().align(patient_responses(cohort), join="inner")
    if responder.nunique() < 2 or values.nunique() < 2:
        raise ucb.InputError(f"needs responders and non-responders who vary in {values.name}")
    yes, no = values[responder], values[~responder]
    auc = mannwhitneyu(yes, no).statistic / (len(yes) * len(no))
    effect = f"ROC-AUC {auc:.2f} in {len(yes)} responders and {len(no)} others"
    return Association(float(kruskal(yes, no).pvalue), effect, bool(auc >= 0.5))


def response_boxes(ax: Axes, cohort: AnnData, values: pd.Series) -> None:
    responder = patient_responses(cohort).map({False: "No response", True: "Response"})
    values, responder = values.dropna().align(responder, join="inner")
    ucb.pl.boxes(values, responder, ax=ax)


def roc(ax: Axes, cohort: AnnData, scores: Mapping[str, pd.Series]) -> None:
    """A curve for each set of scores, on the patients that it holds."""
    curves = [
        pd.DataFrame(
            {"quantile": one_per_patient(cohort, values), "outcome": patient_responses(cohort)}
        )
        .dropna()
        .astype(float)
        .assign(method=name, cohort="", endpoint="response")
        for name, values in scores.items()
    ]
    ucb.pl.roc(pd.concat(curves), ax=ax)
