"""Dyugay et al.: B-cell behaviour, immune normalisation and the PRIMUS forest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.stats import kruskal

import uc_bridge as ucb
from uc_bridge.models.primus import PublishedPrimus
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.recipe import (
    BaseRecipe,
    Interval,
    Remarks,
    Sheet,
    call_metric,
    concordance_of,
    directional_p,
    observed_over_expected,
    one_per_patient,
    patient_responses,
    remarks,
    roc,
    scores_of,
    sentence,
    show_optimism,
    with_limits,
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
# A gene with a lower correlation to PTPRC in all patients does not reach 0.9 in a random half.
_FAR_FROM_IMMUNE = 0.4
SUBTYPES = ("basal_squamous", "luminal_papillary", "luminal_infiltrated", "luminal", "neuronal")
_PATHOLOGY = ("immune_phenotype", "pdl1_ic", "lund2")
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
    estimate: str = ""
    """The size of the effect, with its interval."""

    def against_claim(self, favourable: bool | None) -> "Association":
        p, against = directional_p(self.p, favourable in (None, self.favourable))
        return replace(self, p=p, effect=remarks(self.effect, against))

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
        with sheet.attempt("basal_squamous"):
            found = survival(
                sheet, "Figure 1B, basal squamous", "By IgG1/IgA.", tcga, ratio[self.tcga_basal]
            )
            record(sheet, "basal_squamous", found, favourable=True)
        groups = subtypes(tcga)
        logged = np.log2(one_per_patient(tcga, ratio[ratio > 0])).rename("log2 IgG1/IgA")
        names = groups.cat.rename_categories(lambda name: name.replace("_", " "))
        figure = sheet.figure("Figure 1A, IgG1/IgA", "By subtype, where above zero.", (7, 4.8))
        ucb.pl.boxes(logged, names[logged.index], ax=figure.add_subplot())
        for subtype in SUBTYPES[1:]:
            claimed = [subtype] if subtype == "luminal_infiltrated" else []
            with sheet.attempt(*claimed):
                own, name = ratio[among(groups, subtype)], subtype.replace("_", " ")
                found = survival(sheet, f"Figure S1, {name}", "By IgG1/IgA.", tcga, own)
                if claimed:
                    record(sheet, subtype, found, favourable=True)

    def tcga_clonality(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        clones = clonality(tcga)
        sheet.claim("patients", len(one_per_patient(tcga, clones)))
        record(
            sheet, "all", survival(sheet, "Figure S2A, clonality", "All patients.", tcga, clones)
        )
        clones, caption = clones[self.tcga_basal], "Basal squamous tumours."
        sheet.claim("basal_patients", len(one_per_patient(tcga, clones)))
        record(sheet, "basal", survival(sheet, "Figure S2B, clonality", caption, tcga, clones))
        name = "Figure 1C, IgG1/IgA and clonality"
        found = survival(sheet, name, caption, tcga, self.ratio("tcga"), clones)
        record(sheet, "crossed", found.best_in("IgG1/IgA high, clonality low"))

    def tertile_genes(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        with sheet.attempt("basal_size", "basal_low", "basal_high", "named"):
            genes = self._tertiles(sheet, "basal", "basal squamous", self.tcga_basal)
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
        raw = self.marker("tcga", RAW)[self.tcga_basal]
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
        leak_free = self.leak_free(name)
        note = remarks(f"± {fit.nested['f1'].std():.2f} over the five outer folds", caveat)
        sheet.claim(id, f1_of(fit), leak_free=f1_of(leak_free), approximate=approximate, note=note)
        rows = pd.concat([fit.nested.rename(index="outer fold {}".format), fit.metrics])
        sheet.table(title, rows.reset_index(names="part"), "By the paper's protocol.")
        with sheet.attempt():
            curves = {str(part): rows["score"] for part, rows in fit.predictions.groupby("part")}
            curves["all, leak-free"] = leak_free.predictions["out_of_fold"]
            caption = "The paper's 85/15 split, and every patient by a model that did not see them."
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
        sheet.variant = self.variant
        for name, place in (("primus", "Figure 4G to I"), ("svm", "Check for overfitting")):
            self._nested_f1(sheet, name, name, place, self.model_departure, _CHOSEN_ANEW)
            fit = self.published(name)
            held = fit.predictions.query("part == 'holdout'").dropna(subset="score")
            in_holdout = {
                "roc_auc": concordance_of(self.trial, held["score"]),
                "f1": call_metric("f1", held["responder"], held["call"]),
            }
            note = f"from one random holdout of {len(held)} samples, which sets the interval"
            for kind, (value, low, high) in in_holdout.items():
                trained = fit.metrics.loc["train", kind]
                gap = trained - value, trained - high, trained - low
                sheet.claim(f"{name}_{kind}", gap, approximate=self.model_departure, note=note)

    def against_pdl1(self, sheet: Sheet) -> None:
        sheet.variant = self.variant
        label, leak_free = self.label("primus"), self.leak_free("primus")
        score = scores_of(self.published("primus").model, self.trial).rename("score")
        held_out = scores_of(leak_free.model, self.trial).rename("score")
        held_out.update(leak_free.predictions["out_of_fold"])
        caption = f"{label}, on all patients, those that it was trained on too."
        found = survival(sheet, "Figure 3D, as published", caption, self.trial, score)
        caption = f"{label}, with each patient scored by a model that did not see them."
        leak_free_test = survival(sheet, "Figure 3D, leak-free", caption, self.trial, held_out)
        record(
            sheet,
            "survival",
            found,
            favourable=True,
            leak_free=leak_free_test,
            approximate=self.model_departure,
        )
        curves = {label: held_out, "PD-L1": self.pdl1_level}
        curves[self.label(NORMALISED)] = self.leak_free(NORMALISED).predictions["out_of_fold"]
        figure = sheet.figure("Figure 3B and C, response", "Held-out scores.", (4.8, 4.8))
        roc(figure.subplots(), self.trial, curves)
        self._auc_table(sheet, "Figure 3B and C, held-out scores", pd.DataFrame(curves))

    def optimism(self, sheet: Sheet) -> None:
        method, fit = self.method("primus", refine=True), self.leak_free("primus")
        published = _nested_auc(method, self.modelled)
        scores = fit.predictions.query("part == 'train'")["out_of_fold"]
        mean = fit.nested["roc_auc"].mean()
        nested = concordance_of(self.trial, scores, value=mean, cross_validated=True)
        shuffles = self.amount("Label shuffles", full=40, quick=3)
        null = ucb.shuffled_null(
            self.modelled,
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
        sheet.variant = self.variant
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
        sheet.variant = self.variant
        groups = phenotypes(self.trial)
        deserts = among(groups, "desert")
        with sheet.attempt("all"):
            score = self.published("primus").predictions["score"].reindex(deserts)
            held_out = self.leak_free("primus").predictions["out_of_fold"].reindex(deserts)
            self._in_deserts(sheet, "all", "Figure 6A, all deserts", score, held_out)
        held = ucb.models.primus_holdout(
            self.trial, size=_DESERTS_HELD_OUT, among=groups == "desert", seed=self.seed
        )
        fits = (self._fit("primus", leak_free, holdout=held) for leak_free in (False, True))
        score, held_out = (fit.predictions.query("part == 'holdout'")["score"] for fit in fits)
        self._in_deserts(sheet, "held_out", "Figure 6B, 41 deserts held out", score, held_out)

    def _in_deserts(
        self, sheet: Sheet, id: str, name: str, score: pd.Series, held_out: pd.Series
    ) -> None:
        found, leak_free_test = by_response(self.trial, score), by_response(self.trial, held_out)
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
        tcga, label, method = self.cohort("tcga"), self.label("primus"), self.method("primus")
        sheet.variant = self.variant
        score = ucb.models.primus_transfer(self.trial, tcga, method)
        held_out = ucb.models.primus_transfer(self.trial, tcga, method, leak_free=True)
        for id, who in (("all", "all patients"), ("basal", "basal squamous")):
            samples = self.tcga_basal if id == "basal" else tcga.obs_names
            caption = f"{label}, after quantile normalisation of both cohorts together."
            found = survival(sheet, f"Figure S5, {who}", caption, tcga, score[samples])
            if (tied := score[samples].value_counts(normalize=True).max()) > _MANY_TIES:
                ties = (
                    f"{tied:.0%} of the patients share one score, as when a cohort's features lie "
                    "outside the range that the forest was trained on"
                )
                found = replace(found, effect=remarks(ties, found.effect))
            name, caption = f"Figure S5, {who}, leak-free", "Quantiles from IMvigor210 alone."
            leak_free_test = survival(sheet, name, caption, tcga, held_out[samples])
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
        if "TCGA basal" in claim.cohort and not _has_subtypes(self.cohort("tcga")):
            yield "the consensus class Ba/Sq stands in for TCGA's basal squamous subtype"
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

    @cached_property
    def trial(self) -> AnnData:
        """IMvigor210. A requantified copy takes its missing pathology from the clinical table."""
        trial, clinical = self.cohort("imvigor210"), self.cohort("clinical")
        if all(ucb.models.is_origin(each, "imvigor210") for each in (trial, clinical)):
            wanted = _snake_case(clinical.obs.columns.to_series()).isin(_PATHOLOGY).to_numpy()
            table = clinical.obs.loc[:, wanted & ~clinical.obs.columns.isin(trial.obs.columns)]
            table = table.set_axis(ucb.cohort.patients(clinical))
            table = table[~table.index.duplicated()].reindex(ucb.cohort.patients(trial))
            trial.obs = trial.obs.join(table.set_axis(trial.obs_names))
        return trial

    @cached_property
    def modelled(self) -> AnnData:
        """The trial without the genes that no fit can use, to save time and memory."""
        trial, normaliser = self.trial, ucb.pp.ImmuneNormaliser(min_correlation=_FAR_FROM_IMMUNE)
        named = [*self.method("primus", refine=True).named_genes(), "PTPRC"]
        wanted = {
            *normaliser.fit(trial).candidates_.index,
            *ucb.genes.match_genes(named, trial.var_names).values(),
        }
        return trial[:, trial.var_names.isin(wanted)].copy()

    @cached_property
    def tcga_basal(self) -> pd.Index:
        """TCGA's own subtypes are in no download, so the consensus class may stand in."""
        if _has_subtypes(tcga := self.cohort("tcga")):
            return basal(tcga)
        return among(ucb.tl.consensus_subtypes(tcga, key="primus_consensus")["class"], "Ba/Sq")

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

    @property
    def variant(self) -> str:
        return "primus-reduced" if self.reduced else ""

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
        return cache(partial(self._fit, leak_free=False))

    @cached_property
    def leak_free(self) -> Callable[[str], PublishedPrimus]:
        """The same split and folds, with the features and the CD8 genes learned in each."""
        return cache(partial(self._fit, leak_free=True))

    def _fit(self, name: str, leak_free: bool, holdout: pd.Series | None = None) -> PublishedPrimus:
        method = self.method(name, refine=leak_free)
        return ucb.models.primus_as_published(
            self.modelled, method, holdout=holdout, leak_free=leak_free
        )

    @property
    def pdl1_level(self) -> pd.Series:
        level = np.minimum(ucb.cohort.numeric(self.trial, "pdl1_ic"), 2)
        if np.isnan(level).all():
            raise ucb.InputError("needs the PD-L1 level on immune cells, in the column 'pdl1_ic'")
        return pd.Series(level, index=self.trial.obs_names, name="PD-L1")


def f1_of(fit: PublishedPrimus) -> Interval:
    """The mean F1 of the outer folds."""
    rows = fit.predictions.query("part == 'train'").dropna(subset="out_of_fold")
    call, mean = rows["out_of_fold"] > fit.model.threshold_, fit.nested["f1"].mean()
    return call_metric("f1", rows["responder"], call, value=mean, cross_validated=True)


def _is_higher(genes: pd.DataFrame) -> pd.Series:
    return (genes["p_adjusted"] < _FDR) & (genes["log2_fold_change"] > 0)


def _nested_auc(method: "ucb.models.Primus", cohort: AnnData, leak_free: bool = False) -> float:
    fit = ucb.models.primus_as_published(cohort, method, leak_free=leak_free)
    return float(fit.nested["roc_auc"].mean())


def _both_aucs(method: "ucb.models.Primus", cohort: AnnData) -> tuple[float, float]:
    return _nested_auc(method, cohort), _nested_auc(method, cohort, leak_free=True)


def _snake_case(texts: pd.Series) -> pd.Series:
    return texts.astype("string").str.strip().str.lower().str.replace(r"\W+", "_", regex=True)


def labels(cohort: AnnData, column: str, levels: tuple[str, ...], source: str = "") -> pd.Series:
    """A column with these levels. Case and punctuation do not count, in it or in its name."""
    named = cohort.obs.columns[_snake_case(cohort.obs.columns.to_series()) == column]
    for name in named:
        if (found := _snake_case(cohort.obs[name])).isin(levels).any():
            return found.where(found.isin(levels)).astype(pd.CategoricalDtype(levels))
    raise ucb.InputError(
        f"needs a clinical column '{column}' in cohort '{ucb.cohort.info(cohort).name}', "
        f"with the values {sentence(', '.join(levels), source)}"
    )


def subtypes(cohort: AnnData) -> pd.Series:
    return labels(
        cohort, "mrna_subtype", SUBTYPES, "TCGA's are in Table S1 of Robertson et al. 2017"
    )


def _has_subtypes(cohort: AnnData) -> bool:
    return bool((_snake_case(cohort.obs.columns.to_series()) == "mrna_subtype").any())


def phenotypes(cohort: AnnData) -> pd.Series:
    return labels(cohort, "immune_phenotype", PHENOTYPES)


def among(groups: pd.Series, level: str) -> pd.Index:
    if not (groups == level).any():
        raise ucb.InputError(f"needs patients whose '{groups.name}' is {level}")
    return groups.index[groups == level]


def basal(cohort: AnnData) -> pd.Index:
    return among(subtypes(cohort), "basal_squamous")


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
        sheet.claim(id, found.p, approximate=approximate, note=found.effect, effect=found.estimate)
        return
    leak_free = leak_free.against_claim(favourable)
    sheet.claim(
        id,
        found.p,
        leak_free=(leak_free.p, np.nan, np.nan),
        approximate=approximate,
        note=remarks(found.effect, f"leak-free: {sentence(leak_free.estimate, leak_free.effect)}"),
        effect=found.estimate,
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
    estimate = with_limits("hazard ratio of high to low", (ratio, low, high))
    sizes = f"{table['n'].iloc[1]} against {table['n'].iloc[0]} patients"
    return Association(groups.p_value, sizes, bool(ratio < 1), estimate=estimate)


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
        Association(p, "", ratio < 1, estimate=with_limits("hazard ratio", (ratio, low, top)))
        for ratio, low, top, p in models["both"].table[shown].itertuples(index=False)
    ]


def by_response(cohort: AnnData, values: pd.Series) -> Association:
    """Responders against the rest by Kruskal-Wallis, the paper's test for its box plots."""
    values, responder = values.dropna().align(patient_responses(cohort), join="inner")
    if responder.nunique() < 2 or values.nunique() < 2:
        raise ucb.InputError(f"needs responders and non-responders who vary in {values.name}")
    yes, no = values[responder], values[~responder]
    auc, sizes = concordance_of(cohort, values), f"{len(yes)} responders and {len(no)} others"
    p = float(kruskal(yes, no).pvalue)
    return Association(p, sizes, auc[0] >= 0.5, estimate=with_limits("ROC-AUC", auc))


def response_boxes(ax: Axes, cohort: AnnData, values: pd.Series) -> None:
    responder = patient_responses(cohort).map({False: "No response", True: "Response"})
    values, responder = values.dropna().align(responder, join="inner")
    ucb.pl.boxes(values, responder, ax=ax)
