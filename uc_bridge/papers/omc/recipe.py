"""Optimal model complexity (OMC) for atezolizumab response."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.models.base import Method
from uc_bridge.models.omc import OMC, PublishedSearch, omc_as_published
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.planning import STRING
from uc_bridge.papers.recipe import (
    Z_SCORED,
    BaseRecipe,
    Interval,
    Sheet,
    call_metric,
    remarks,
    shared_samples,
    show_optimism,
)
from uc_bridge.pl.style import COLOURS, GREY
from uc_bridge.pp.scales import TPM, has_scale, standardise
from uc_bridge.runtime.executor import run_tasks

LEARNERS = {
    "cart": "CART",
    "rf": "Forest",
    "xgb": "XGBoost",
    "lgbm": "LightGBM",
    "knn": "KNN",
    "lr": "Linear",
    "svm-linear": "Linear SVM",
    "svm-rbf": "RBF SVM",
}
ROLES = ("imvigor210", "snyder")
GENES, WITH_CLINICAL = "genes", "genes+clinical"
AUTHORS_SEED = 58554051
_BURDEN_CODING = (
    "TMB and neoantigens enter as log2(value + 1), scaled to IMvigor210's median where the units "
    "differ, and a missing one takes the mean"
)
_CLINICAL_DEPARTURES = ("the three treatment-history features are left out", _BURDEN_CODING)
_CUT_K = 10
_MEASURES = {"MCC": ("mcc", 0.0), "ROC-AUC": ("roc_auc", 0.5)}
_LEVELS = {"recist": "RECIST", "sex": "Sex", "ecog": "ECOG", "pdl1_ic": "PD-L1 on immune cells"}
_BURDEN_LABELS = {"tmb": "TMB", "tnb": "Neoantigens"}
_SEEDED = ("cart", "rf")
_MARKERS = {"tmb": "TMB", "tnb": "Neoantigens", "pdl1_ic": "PD-L1"}
_AS_PUBLISHED = (
    "As published, so shared patients stay in training, and PR-AUC is for non-response. The "
    "authors' folds are not shuffled, so only CART and the forest differ between runs."
)
# The text names 13 of the 29. It prints FOXN14, which is read as FOXN4.
_NAMED_GENES = (
    "CXCL9", "GPR12", "FOXN4", "IFNG", "CXCL10", "CXCL13", "NCR1", "GNLY", "LAG3", "ITGAE",
    "RTBDN", "MMP10", "SH3TC1",
)  # fmt: skip
_NAMED_SETS = {
    "interferon": "type ii interferon signaling",
    "membrane": "external side of plasma membrane",
}
_CANCER_SETS = re.compile("wikipathways?.cancer")
_CLUSTERS = 4
BEST = {"lgbm": GENES, "cart": WITH_CLINICAL}
"""The paper's best learners on the merged cohorts, and their features."""
_QUICK_LEARNERS = ("cart", "knn", "lr")
_MODEL_NAME = "model"
_VIEWS = ("cell_fractions", "pathways", "tfs", "lr_pairs", "cc_pairs")
_IMMUNE_SCORES = (
    "cyt", "roh-is", "chemokines", "davoli-is", "ifny", "ayers-expis", "tcell-inflamed", "rir",
    "tls",
)  # fmt: skip
_ALL_BLOCKS = ("descriptors", "scores", "final")
_VARIANTS = {
    "kept": ("kept features", ()),
    "scores": ("+ immune scores", ("scores",)),
    "final": ("+ EaSIeR score", ("final",)),
    "descriptors": ("+ descriptors", ("descriptors",)),
    "all": ("+ all three", _ALL_BLOCKS),
    "blocks": ("all three alone", _ALL_BLOCKS),
}
_UNCLAIMED = ("lgbm_final", "lgbm_descriptors", "lgbm_all")


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

    def patients(self, sheet: Sheet) -> None:
        columns = {}
        for role, source in zip(ROLES, ("clinical", "snyder"), strict=True):
            ids = [f"{role}_{what}" for what in ("samples", "graded", "responders", "rate")]
            with sheet.attempt(*ids):
                cohort = self.cohort(source)
                responder = responded(cohort)
                found = (cohort.n_obs, len(responder), responder.sum(), responder.mean())
                for id, value in zip(ids, found, strict=True):
                    sheet.claim(id, value)
                columns[role] = _characteristics(cohort[responder.index])
        if columns:
            table = pd.DataFrame(columns).fillna("").rename_axis("Characteristic").reset_index()
            key = dict.fromkeys(columns, "The patients of this cohort.")
            sheet.table("Table 1, the patients", table, "Those with known response.", key=key)
        sheet.text(
            "Figure 1 is a diagram of the steps below. The Methods also name five folds and "
            "leave-one-out, for which the text gives no result; OMC(folds=) runs either."
        )

    def independence(self, sheet: Sheet) -> None:
        found = ucb.overlap(self.cohort("snyder"), self.cohort("imvigor210"))
        shared = bool(found.patients)
        note = "patients who are shared by parts of two cohorts are shared by the whole of them"
        sheet.claim("patients", found.patients, note=note if shared else "", conclusive=shared)
        sheet.claim("genes", self.merged.n_vars)
        sheet.text(" ".join(found.summary().splitlines()))
        if len(found.pairs):
            pairs = found.pairs.set_axis(["Validation", "Discovery", "Evidence"], axis=1)
            caption = "The as-published models are trained and tested on these patients."
            sheet.table("Patients in both cohorts", pairs, caption, per_sample=True)

    def expression(self, sheet: Sheet) -> None:
        medians = self._eight_learners(sheet, GENES, ["cart", "xgb", "svm-linear", "lgbm"])
        sheet.claim("passing", (medians > 0.2).sum(), approximate=self._cut_departures())

    def _eight_learners(self, sheet: Sheet, features: str, claimed: list[str]) -> pd.Series:
        sheet.claim("chance", 1 - responded(self.cohort("snyder")).mean())
        by_learner = {name: self._validation_runs(name, features) for name in LEARNERS}
        runs = pd.concat(by_learner.values())
        medians = runs.groupby("Model")["MCC"].median()
        for name in claimed:
            leak_free = self._validation_runs(name, features, leak_free=True)
            sheet.claim(
                name,
                mcc_of(by_learner[name], "median"),
                leak_free=mcc_of(leak_free, "median"),
                approximate=self.model_departures(name, features),
            )
        sheet.text(
            "The leak-free values come from the same search, without the discovery patients who "
            "are also in the validation cohort. A model that calls nobody a responder has an MCC "
            "of 0."
        )
        chance = chance_levels(self.validation_responder)
        draw_runs(sheet, f"Figure 2, {features}", _AS_PUBLISHED, runs, chance)
        return medians

    def optimism(self, sheet: Sheet) -> None:
        cohort = self.discovery
        shuffles = self.amount("Shuffles", full=100, quick=10)
        sheet.text(
            "The published search ranks the genes on all discovery patients, and keeps the k with "
            "the best cross-validated MCC. That MCC serves to choose k, and is set here beside the "
            "nested estimate. All eight learners share the ranking; the paper's two best are shown."
        )
        for learner in ("cart", "lr"):
            protocols = partial(_both_protocols, learner, self.seed)
            real = protocols(cohort)
            null = ucb.shuffled_null(
                cohort, protocols, shuffles=shuffles, seed=self.seed, jobs=self.jobs
            )
            for name, (_, chance) in _MEASURES.items():
                nulls = [(each[name][0], each[name][1]["estimate"]) for each in null]
                title, caption = f"{LEARNERS[learner]}, {name}", "On the discovery cohort."
                show_optimism(sheet, title, caption, *real[name], nulls, metric=name, chance=chance)

    def with_clinical(self, sheet: Sheet) -> None:
        medians = self._eight_learners(sheet, WITH_CLINICAL, ["lr", "rf"])
        found = self.search("lr", WITH_CLINICAL)
        departure = self.model_departures("lr", WITH_CLINICAL)
        all_departures = remarks(self._cut_departures(), departure)
        sheet.claim("passing", (medians >= 0.2).sum(), approximate=all_departures)
        pool = found.model.candidates(self.discovery)
        sheet.claim("candidates", len(pool.names), approximate=departure)
        sheet.claim("features", found.k, approximate=departure)
        sheet.claim("genes", len({*found.features} & {*pool.genes}), approximate=departure)
        weights = found.model.importances().rename_axis("Feature").reset_index(name="Weight")
        sheet.table("Table S4, the linear model", weights, "Per standard deviation.")

    def biomarkers(self, sheet: Sheet) -> None:
        cart = self._validation_runs("cart", GENES)
        leak_free = mcc_of(self._validation_runs("cart", GENES, leak_free=True), "max")
        sheet.claim("cart", mcc_of(cart, "max"), leak_free=leak_free, note=f"runs: {len(cart)}")
        shown = [cart.assign(Model="CART, genes")]
        shown.append(
            self._validation_runs("lr", WITH_CLINICAL).assign(Model="Linear, genes+clinical")
        )
        for id, label in {"clinical": "All clinical data", **_MARKERS}.items():
            with sheet.attempt(id):
                method = OMC("lr", features="clinical", clinical=id if id in _MARKERS else None)
                run, unshared = (
                    pd.DataFrame([self._on_validation(omc_as_published(training, method).model)])
                    for training in (self.discovery, self.unshared)
                )
                if id == "clinical":
                    departure = self.model_departures("lr", "clinical")
                else:
                    departure = [_BURDEN_CODING] if id in _BURDEN_LABELS else []
                sheet.claim(id, mcc_of(run), leak_free=mcc_of(unshared), approximate=departure)
                shown.append(run.assign(Model=label))
        runs, chance = pd.concat(shown), chance_levels(self.validation_responder)
        draw_runs(sheet, "Figure 3, against single markers", _AS_PUBLISHED, runs, chance)

    def chosen_genes(self, sheet: Sheet) -> None:
        found = self.search("cart")
        cohort = self.discovery
        departure = self.model_departures("cart")
        importance = found.model.importances()
        explained = ucb.shap_values(cohort[responded(cohort).index], found.model, seed=self.seed)
        tests = ucb.tl.differential(cohort, "responder", method="welch", expressed_only=False)
        tests = tests.reindex(found.features)
        named = ucb.genes.match_genes(_NAMED_GENES, cohort.var_names)
        measured = f"{len(named)} of the {len(_NAMED_GENES)} are measured"
        sheet.claim("k", found.k, approximate=departure)
        kept = len({*named.values()} & {*found.features})
        sheet.claim("named", kept, approximate=departure, note=measured)
        higher = (tests["statistic"] > 0) & (tests["p_value"] < 0.05)
        sheet.claim("higher", higher.sum(), approximate=departure, note=f"of {found.k} genes")
        ranks = importance.rank(ascending=False, method="min")
        for gene, ids in {"CXCL9": ["CXCL9", "shap"], "GPR12": ["GPR12"]}.items():
            with sheet.attempt(*ids):
                if gene not in named:
                    raise ucb.InputError(f"needs {gene}, which is not measured")
                own = named[gene]
                note = "" if own in ranks else "it was not kept"
                sheet.claim(gene, ranks.get(own, found.k + 1), approximate=departure, note=note)
                if "shap" in ids:
                    size = explained.importance().get(own, 0)
                    sheet.claim("shap", size, approximate=departure, note=note)
        table = {
            "Gene": found.features,
            "Named in the paper": _yes_if_among(found.features, named.values()),
            "Importance": importance,
            "Welch's t, responders higher": tests["statistic"],
            "p": tests["p_value"],
        }
        caption = "They were chosen on these patients' outcomes, so the p-values are too small."
        sheet.table("Table 2, the kept genes", pd.DataFrame(table), caption)
        figure = sheet.figure("Figure S2, importance", "Share of the variance explained.")
        ucb.pl.importance(importance, ax=figure.subplots())
        caption = "Positive values favour response; the paper's sign is the opposite."
        ucb.pl.shap_summary(explained, ax=sheet.figure("Figure S3, SHAP", caption).subplots())
        self._by_response(sheet, list(importance.nlargest(12).index))

    def _by_response(self, sheet: Sheet, genes: list[str]) -> None:
        parts = {"Discovery": self.discovery}
        if "snyder" in self.cohorts:
            parts["Validation"] = self.part("snyder")
        caption = "The most important genes. Stars are for adjusted Mann-Whitney tests."
        figure = sheet.figure("Figure S4, expression by response", caption, (9, 3.2 * len(parts)))
        panels = figure.subplots(len(parts), squeeze=False)[:, 0]
        for ax, (title, part) in zip(panels, parts.items(), strict=True):
            group = responded(part).map({True: "Responder", False: "Non-responder"})
            ucb.pl.boxes(part[group.index, genes].to_df(), group, ylabel=title, ax=ax)

    def clusters(self, sheet: Sheet) -> None:
        both = self.stacked[:, self.search("cart").features].copy()
        sheet.claim("samples", both.n_obs)
        z = np.nan_to_num(standardise(ucb.cohort.values(both)))
        tree = hierarchy.linkage(z, "ward")
        both.obs["cluster"] = pd.Categorical(hierarchy.fcluster(tree, _CLUSTERS, "maxclust"))
        caption = f"Ward's linkage on z-scores, cut into {_CLUSTERS} clusters for the table."
        ucb.pl.heatmap(
            both[hierarchy.leaves_list(tree)],
            list(both.var_names),
            groupby="cluster",
            annotations=["cohort", "recist"],
            cluster_samples=False,
            ax=sheet.figure("Figure S1, all patients", caption, (11, 7)).subplots(),
        )
        known = both.obs["recist"].notna().map({True: ", known response", False: ", unknown"})
        counts = pd.crosstab(both.obs["cluster"], both.obs["cohort"].astype(str) + known)
        key = dict.fromkeys(counts, "How many of the cluster are of this cohort and kind.")
        sheet.table(
            "Patients in each cluster", counts.rename_axis(columns=None).reset_index(), key=key
        )

    def network(self, sheet: Sheet) -> None:
        if STRING not in self.downloads.resources:
            raise ucb.InputError(f"needs STRING's network ({option('download', True)})")
        genes, links = self.search("cart").features, self.downloads.resources[STRING]
        found = ucb.tl.gene_network(genes, links)
        departure = "STRING 12.0 in place of 11.5"
        sheet.claim("nodes", len({*found.nodes.index, "CD274"}), approximate=departure)
        sheet.claim("edges", len(found.edges), approximate=departure)
        connected = {*found.edges["gene_a"], *found.edges["gene_b"]}
        sheet.claim("connected", len(connected), approximate=departure)
        sheet.claim("partners", len(found.neighbours()), approximate=departure)
        draws = self.amount("Random gene sets for the network", full=20_000, quick=1000)
        chance = ucb.tl.network_enrichment(
            [*found.nodes.index, "CD274"],
            links,
            background=self.discovery,
            draws=draws,
            seed=self.seed,
        )
        test = "random genes with as many partners stand in for STRING's own test"
        sheet.claim("p", chance.loc["edges", "p_value"], approximate=[departure, test])
        figure = sheet.figure(
            "Figure S5, interactions", "The kept genes, and CD274 (PD-L1).", (7, 6)
        )
        ucb.pl.network(found, ax=figure.subplots())

    def enrichment(self, sheet: Sheet) -> None:
        genes = self.search("cart").features
        if not self.gene_sets and (reason := ucb.r.unavailable("org.Hs.eg.db", "GO.db")):
            raise ucb.InputError(f"needs {option('gene_sets')}, or GO: {reason}")
        wikipathways = self.downloaded("wikipathways")
        tables = [
            ucb.tl.over_representation(genes, sets, background=self.discovery)
            for sets in self.gene_sets or ("go-bp", "go-mf", "go-cc", *wikipathways)
        ]
        found = pd.concat(tables).sort_values("p_value", kind="stable", ignore_index=True)
        source = "GO and WikiPathways" if wikipathways else "all of GO"
        source = "your gene sets" if self.gene_sets else source
        departure = f"{source} in place of WebGestalt's collections"
        sheet.claim("enriched", (found["p_adjusted"] <= 0.05).sum(), approximate=departure)
        with sheet.attempt("cancer"):
            files = [Path(sets).name.lower() for sets in self.gene_sets]
            if not (places := [at for at, name in enumerate(files) if _CANCER_SETS.search(name)]):
                raise ucb.InputError(
                    "needs WebGestalt's cancer subset of WikiPathways "
                    f"({option('gene_sets', ['wikipathway_cancer.gmt'])})"
                )
            sheet.claim("cancer", (tables[places[0]]["p_adjusted"] <= 0.05).sum())
        names = found["gene_set"].map(lambda name: re.sub(r"[\W_]+", " ", name.lower()))
        for id, name in _NAMED_SETS.items():
            with sheet.attempt(id):
                if (rows := found[names.str.contains(name)]).empty:
                    raise ucb.InputError(f"needs a gene set named '{name}' ({option('gene_sets')})")
                sheet.claim(id, rows["overlap"].iloc[0], approximate=departure)
        figure = sheet.figure("Figure S6, enrichment", f"Among {source}.", (8, 4.5))
        ucb.pl.enrichment_dots(found, ax=figure.subplots())
        shown = found[["gene_set", "size", "overlap", "p_value", "p_adjusted", "genes"]]
        sheet.table("Table S6, enrichment", shown, "Adjusted within each collection.")

    def merged_cohorts(self, sheet: Sheet) -> None:
        responder = responded(self.stacked)
        sheet.claim("graded", len(responder))
        sheet.claim("responders", responder.sum())
        sheet.claim("others", (~responder).sum())
        sheet.claim("chance", 1 - responder.mean())
        burdens = self.stacked.obs.reindex(index=responder.index, columns=["tmb", "tnb"])
        sheet.claim("chance_burdens", 1 - responder[burdens.notna().all(axis=1)].mean())
        for learner, features in BEST.items():
            runs = self.nested_runs(learner, features)
            sheet.claim(
                learner,
                mcc_of(runs, "max"),
                leak_free=mcc_of(self.nested_runs(learner, features, leak_free=True), "max"),
                approximate=remarks(
                    self._look_alikes(learner), self.model_departures(learner, features)
                ),
                note=f"runs: {len(runs)}",
            )
            # Never cut short, or its k would be our limit and not the paper's choice.
            departure = self._feature_departures(features)
            whole = OMC(learner).set_params(features=features)
            kept = omc_as_published(self.stacked, whole).features
            earlier = self.search("cart") if features == GENES else self.search("lr", features)
            sheet.claim(f"{learner}_k", len(kept), approximate=departure)
            shared = set(kept) & set(earlier.features)
            sheet.claim(f"{learner}_shared", len(shared), approximate=departure)
            table = pd.DataFrame({"Feature": kept})
            table["In the discovery model"] = _yes_if_among(kept, earlier.features)
            sheet.table(f"Table S5, {LEARNERS[learner]} on {features}", table)
            if learner == "cart":
                genes = self.stacked.var_names.isin(kept).sum()
                sheet.claim("cart_genes", genes, approximate=departure)
        sheet.text(
            "As published, the two samples of a patient who is in both cohorts may be in different "
            "folds. The leak-free values keep them in one fold, and change nothing else."
        )

    def all_learners(self, sheet: Sheet) -> None:
        responder = responded(self.stacked)
        models = [(name, features) for features in (GENES, WITH_CLINICAL) for name in LEARNERS]
        caption = (
            "As published: a shared patient's two samples may be in different folds, and pooled "
            "predictions are cut at the middle of their range."
        )
        if self.quick:
            every = len(models)
            models = [m for m in models if m[0] in _QUICK_LEARNERS or m in BEST.items()]
            self.cuts["nested"] = f"Models in Figure S7: {len(models)}, not {every}"
        runs = pd.concat(self.nested_runs(*model) for model in models)
        draw_runs(sheet, "Figure S7, merged cohorts", caption, runs, chance_levels(responder))

    def easier(self, sheet: Sheet) -> None:
        found, responder = self._easier, responded(self.stacked)
        for part in (*_VIEWS, "predictions"):
            sheet.claim(part, found[part].shape[1])
        sheet.claim("descriptors", self._block("descriptors").shape[1])
        sheet.claim("added", sum(self._block(name).shape[1] for name in _ALL_BLOCKS))
        easier_runs = pd.DataFrame(
            {"Model": name} | measures(responder, score)
            for name, score in found["predictions"].items()
        )
        omc_runs = pd.DataFrame(self.best_runs().values())
        departure = remarks(*(self.model_departures(*model) for model in BEST.items()))
        beaten = easier_runs["MCC"] < omc_runs["MCC"].min()
        sheet.claim("beaten", beaten.sum(), approximate=departure)
        caption = "The best run of each OMC model, then EaSIeR's predictions."
        runs = pd.concat([omc_runs, easier_runs])
        draw_runs(sheet, "Figure 4, against EaSIeR", caption, runs, chance_levels(responder))

    def added_scores(self, sheet: Sheet) -> None:
        for role in ROLES:
            self.cohort(role)  # Without either cohort, no variant can run.
        shown = []
        for variant in _VARIANTS:
            ids = [id for learner in BEST if (id := f"{learner}_{variant}") not in _UNCLAIMED]
            with sheet.attempt(*ids):
                shown += [self._variant(sheet, learner, variant) for learner in BEST]
        # Variants that lack the same input give the same message.
        sheet.blocks = list(dict.fromkeys(sheet.blocks))
        if shown:
            runs = pd.concat(shown).sort_values("Model", key=lambda m: m.str[0], kind="stable")
            caption = "As published: the kept features were chosen on all these patients."

            draw_runs(sheet, "Figure 5, added features", caption, runs, {"MCC": 0})

    def _variant(self, sheet: Sheet, learner: str, variant: str) -> pd.DataFrame:
        label, names = _VARIANTS[variant]
        blocks = {name: self._block(name) for name in names}
        added = [block.to_numpy() for block in blocks.values()]
        runs = self._standard_folds(learner, added, with_kept=variant != "blocks")
        runs.insert(0, "Model", f"{LEARNERS[learner]}, {label}")
        if (id := f"{learner}_{variant}") in _UNCLAIMED:
            return runs
        departure = self.model_departures(learner, BEST[learner]) if variant != "blocks" else []
        if "scores" in blocks and tuple(blocks["scores"]) != _IMMUNE_SCORES:
            departure.append(f"the immune scores are {', '.join(blocks['scores'])}")
        leak_free = self._standard_folds(
            learner, added, with_kept=variant != "blocks", leak_free=True
        )
        sheet.claim(
            id,
            mcc_of(runs, "median"),
            leak_free=mcc_of(leak_free, "median"),
            approximate=departure,
            note="added features come from the whole cohort, without outcomes" if names else "",
        )
        return runs

    def _standard_folds(
        self, learner: str, added: list[np.ndarray], *, with_kept: bool, leak_free: bool = False
    ) -> pd.DataFrame:
        """Cross-validation on the kept features and those added, a row per run.

        Without the leak, features are kept by a search in each fold, and no patient is divided.
        """
        from lightgbm import LGBMRegressor

        responder, recist = responded(self.stacked), ucb.cohort.numeric(self.stacked, "recist")
        rows = []
        for seed, folds in self._folds(leak_free).items():
            model = (
                DecisionTreeRegressor(random_state=seed)
                if learner == "cart"
                else LGBMRegressor(n_jobs=1, verbose=-1, force_col_wise=True)
            )
            predicted = pd.Series(np.nan, self.stacked.obs_names)
            for fold in np.unique(folds[folds >= 0]):
                kept = [self._kept(learner, leak_free)[seed, fold]] if with_kept else []
                x, train, test = (
                    np.hstack([*kept, *added]),
                    (folds >= 0) & (folds != fold),
                    folds == fold,
                )
                predicted[test] = model.fit(x[train], recist[train]).predict(x[test])
            rows.append(measures(responder, -predicted, cross_validated=True))
        return pd.DataFrame(rows)

    def _folds(self, leak_free: bool) -> dict[int, np.ndarray]:
        """By seed, each sample's fold, or -1 if it has no RECIST."""
        graded = np.flatnonzero(self.stacked.obs_names.isin(responded(self.stacked).index))
        patients = ucb.cohort.patients(self.merged)[graded]
        found = {}
        for seed in range(self.seed, self.seed + self.runs):
            found[seed] = folds = np.full(self.stacked.n_obs, -1)
            splits = KFold(self.outer_folds, shuffle=True, random_state=seed).split(graded)
            for fold, (_, test) in enumerate(splits):
                folds[graded[test]] = fold
            if leak_free:
                folds[graded] = pd.Series(folds[graded]).groupby(patients).transform("first")
        return found

    @cached_property
    def _kept_features(self) -> dict[tuple[str, bool], dict[tuple[int, int], np.ndarray]]:
        return {}

    def _kept(self, learner: str, leak_free: bool) -> dict[tuple[int, int], np.ndarray]:
        """By seed and fold, every sample's values of the features that the search keeps."""
        if (learner, leak_free) not in self._kept_features:
            shared = self.stacked, self.method(learner, BEST[learner])
            training = {
                (seed, fold): folds != fold
                for seed, folds in self._folds(leak_free).items()
                for fold in range(self.outer_folds)
            }
            if leak_free:
                kept = run_tasks(_kept_by, shared, list(training.values()), jobs=self.jobs)
            else:
                kept = [_kept_by(shared, np.ones(self.stacked.n_obs, dtype=bool))] * len(training)
            self._kept_features[learner, leak_free] = dict(zip(training, kept, strict=True))
        return self._kept_features[learner, leak_free]

    def automl(self, sheet: Sheet) -> None:
        departure = "automl stands in for JADBio, and is judged in outer folds grouped by patient"
        fields = self.merged.obs.columns.intersection(["ecog", "pdl1_ic", "sex", "tmb", "tnb"])
        rows = []
        for id, clinical in {"genes": [], "clinical": list(fields)}.items():
            with sheet.attempt(id, f"{id}_size"):
                method = ucb.models.AutoML(clinical=clinical, seed=self.seed)
                result = self._nested(self.merged, method, repeats=1)
                run = self._by_run(result)
                sheet.claim(id, mcc_of(run), leak_free=mcc_of(run), approximate=departure)
                size = len(method.fit(self.merged).importances())
                sheet.claim(f"{id}_size", size, approximate="automl stands in for JADBio")
                label = f"automl, {WITH_CLINICAL if clinical else GENES}"
                rows.append({"Model": label, **run.iloc[0], "Leak-free MCC": run["MCC"].iloc[0]})
        for learner, best in self.best_runs().items():
            leak_free = self.nested_runs(learner, BEST[learner], leak_free=True)
            rows.append({**best, "Leak-free MCC": leak_free["MCC"].max()})
        caption = "For OMC, the run with the highest MCC."
        sheet.table("Table 3, against automl", pd.DataFrame(rows), caption)

    # The cohorts, fits and helpers that several analyses share.

    def remaining_leaks(self, claim: Claim) -> Iterator[str]:
        has_counts = all("counts" in self.cohort(role).layers for role in ROLES)
        if claim.inputs != "clinical" and (not has_counts or claim.id in ("genes", "clinical")):
            yield Z_SCORED
        if claim.id.split("_")[0] in LEARNERS:
            yield "the learner is one that the paper singled out by its result in these patients"

    @cached_property
    def merged(self) -> AnnData:
        """Both cohorts, each z-scored by itself. A patient who is in both has one ID."""
        return ucb.merge({role: self.cohort(role) for role in ROLES})

    @cached_property
    def stacked(self) -> AnnData:
        """Both cohorts as the paper has them: log2(count + 1), and every sample a patient."""
        both = self.merged.copy()
        both.obs["patient"] = both.obs_names
        parts = [self.cohort(role) for role in ROLES]
        if all("counts" in cohort.layers for cohort in parts):
            _set_log_counts(both, np.vstack([_counts(part, both.var_names) for part in parts]))
        return both

    @cached_property
    def grouped(self) -> AnnData:
        """As `stacked`, but a patient who is in both cohorts is one patient."""
        both = self.stacked.copy()
        both.obs["patient"] = self.merged.obs["patient"]
        return both

    @cached_property
    def unshared(self) -> AnnData:
        """The discovery patients who are not in the validation cohort."""
        own = self.cohort("imvigor210")
        is_shared = own.obs_names.isin(shared_samples(own, self.cohort("snyder")))
        return self.discovery[~is_shared].copy()

    def part(self, role: str) -> AnnData:
        return self.stacked[self.stacked.obs["cohort"] == role].copy()

    @cached_property
    def discovery(self) -> AnnData:
        if "snyder" in self.cohorts:
            return self.part("imvigor210")
        alone = self.cohort("imvigor210").copy()
        if "counts" in alone.layers:
            _set_log_counts(alone, ucb.cohort.values(alone, "counts"))
        return alone

    @cached_property
    def runs(self) -> int:
        return self.amount("Runs with different seeds", full=5, quick=2)

    @cached_property
    def outer_folds(self) -> int:
        return self.amount("Folds of cross-validation on the merged cohorts", full=10, quick=5)

    def method(self, learner: str, features: str = GENES, **options: object) -> OMC:
        """An OMC model that searches as far as this run allows."""
        if learner in self.cut:
            names = ", ".join(LEARNERS[name] for name in self.cut)
            self.cuts["k"] = f"Largest k for {names}: {_CUT_K}, not half the patients"
            options["max_k"] = _CUT_K
        return OMC(learner).set_params(features=features, **options)

    def model_departures(self, learner: str, features: str = GENES) -> list[str]:
        """How a model here is not the paper's."""
        cut = f"this run stopped {LEARNERS[learner]} at k = {_CUT_K}" if learner in self.cut else ""
        return remarks(cut, self._feature_departures(features))

    def _feature_departures(self, features: str) -> list[str]:
        found: list[str] = []
        if features != GENES:
            found += _CLINICAL_DEPARTURES
        if "snyder" not in self.cohorts:
            found.append("genes are not limited to those of the validation cohort")
        return found

    @cached_property
    def _searches(self) -> dict[tuple[str, str, int, bool], PublishedSearch]:
        return {}

    def search(
        self, learner: str, features: str = GENES, run: int = 0, *, leak_free: bool = False
    ) -> PublishedSearch:
        """The authors' search on the discovery cohort. Their seed reaches only the learner."""
        if (key := (learner, features, run, leak_free)) not in self._searches:
            seed = self.seed + run if run else AUTHORS_SEED
            method = self.method(learner, features, seed=seed)
            if learner == "cart":
                method.set_params(learner=DecisionTreeRegressor())
            training = self.unshared if leak_free else self.discovery
            self._searches[key] = omc_as_published(training, method)
        return self._searches[key]

    @cached_property
    def validation_responder(self) -> pd.Series:
        return responded(self.part("snyder"))

    def _cut_departures(self) -> list[str]:
        return remarks(*map(self.model_departures, self.paper.slow))

    def _validation_runs(
        self, learner: str, features: str, *, leak_free: bool = False
    ) -> pd.DataFrame:
        self.cohort("snyder")  # Stop before the slow search if there is nobody to test on.
        runs = range(self.runs if learner in _SEEDED else 1)
        found = [self.search(learner, features, run, leak_free=leak_free) for run in runs]
        return pd.DataFrame(
            {"Model": LEARNERS[learner], "k": each.k, "MCC in the search": each.mcc[each.k]}
            | self._on_validation(each.model)
            for each in found
        )

    def _on_validation(self, model: OMC) -> dict[str, float]:
        test = self.part("snyder")
        return measures(
            self.validation_responder, pd.Series(model.score_samples(test), test.obs_names), cut=-2
        )

    def _look_alikes(self, learner: str) -> str:
        """`compare` never divides samples that are near copies, although the paper may have."""
        judged = self._nested(self.stacked, self.method(learner, BEST[learner])).cohort
        if len(set(ucb.cohort.fold_groups(judged))) == judged.n_obs:
            return ""
        return "samples that look like one tumour's were kept in one fold even as published"

    def best_runs(self) -> dict[str, pd.Series]:
        runs = {learner: self.nested_runs(learner, features) for learner, features in BEST.items()}
        return {learner: each.loc[each["MCC"].idxmax()] for learner, each in runs.items()}

    def nested_runs(self, learner: str, features: str, *, leak_free: bool = False) -> pd.DataFrame:
        """The paper's measures in each run of nested cross-validation."""
        cohort = self.grouped if leak_free else self.stacked
        runs = self._by_run(self._nested(cohort, self.method(learner, features)))
        runs.insert(0, "Model", f"{LEARNERS[learner]}, {features}")
        return runs

    @cached_property
    def _nested_results(self) -> dict[tuple[int, str], ucb.Comparison]:
        return {}

    def _nested(self, cohort: AnnData, method: Method, repeats: int = 0) -> ucb.Comparison:
        if (key := (id(cohort), repr(method))) not in self._nested_results:
            repeats = repeats or self.amount("Runs of nested cross-validation", full=5, quick=1)
            with warnings.catch_warnings():
                # Its advice on shared patients is for a user's own cohort, not for this merge.
                warnings.filterwarnings("ignore", "Cohort 'merged': ")
                self._nested_results[key] = ucb.compare(
                    cohort,
                    {_MODEL_NAME: method},
                    folds=self.outer_folds,
                    repeats=repeats,
                    seed=self.seed,
                    jobs=self.jobs,
                )
        return self._nested_results[key]

    def _by_run(self, result: ucb.Comparison) -> pd.DataFrame:
        if (row := row_of(result, _MODEL_NAME, "nested-cv"))["status"] != "ok":
            raise ucb.InputError(row["note"])
        responder, scores = responded(self.stacked), result.predictions.set_index("sample")
        return pd.DataFrame(
            measures(responder, run, cross_validated=True)
            for _, run in scores.groupby("repeat")["score"]
        )

    def _block(self, name: str) -> pd.DataFrame:
        if name == "scores":
            return self._immune_scores
        if name == "final":
            return self._easier["final"][["easier_score"]]
        return pd.concat([self._easier[view].add_prefix(f"{view} ") for view in _VIEWS], axis=1)

    @cached_property
    def _immune_scores(self) -> pd.DataFrame:
        """The nine scores on TPM or, without it, their reduced forms on the merged z-scores."""
        cohorts = [self.cohort(role) for role in ROLES]
        cohorts = cohorts if all(has_scale(each, TPM) for each in cohorts) else [self.merged]
        for cohort in cohorts:
            ucb.tl.score_signatures(cohort)
        scores = self._stack([cohort.obsm["signatures"] for cohort in cohorts])
        scores = scores.filter([form for name in _IMMUNE_SCORES for form in (name, f"{name}-z")])
        if scores.empty:
            raise ucb.InputError("needs the genes of the immune scores")
        return scores

    @cached_property
    def _easier(self) -> dict[str, pd.DataFrame]:
        cohorts = [self.cohort(role) for role in ROLES]
        for cohort in cohorts:
            if reason := ucb.models.Easier().needs().lacking(cohort):
                raise ucb.InputError(f"easier, on '{ucb.cohort.info(cohort).name}': {reason}")
        parts = (*_VIEWS, "predictions", "final")
        found = [ucb.r.easier(cohort, parts, seed=self.seed) for cohort in cohorts]
        return {part: self._stack([each[part] for each in found]) for part in parts}

    def _stack(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, join="inner").set_axis(self.merged.obs_names)


def _counts(cohort: AnnData, genes: pd.Index) -> np.ndarray:
    own = ucb.genes.match_genes(genes, cohort.var_names)
    return ucb.cohort.values(cohort[:, [own[gene] for gene in genes]], "counts")


def _set_log_counts(cohort: AnnData, counts: np.ndarray) -> None:
    cohort.X = np.log2(counts + 1)
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), unit="log2", scale="log2"))


def responded(cohort: AnnData) -> pd.Series:
    """True for CR or PR, by sample, for those whose RECIST is known."""
    recist = pd.Series(ucb.cohort.numeric(cohort, "recist"), cohort.obs_names).dropna()
    if recist.empty:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(
            f"needs RECIST in '{name}' (import with {option('mapping', {'recist': 'COLUMN'})})"
        )
    return recist <= 2


def measures(
    responder: pd.Series,
    score: pd.Series,
    cut: float | None = None,
    *,
    cross_validated: bool = False,
) -> dict[str, float]:
    """The paper's three measures, and the MCC's limits.

    Its PR-AUC is trapezoidal, and for non-response. A score of `cut` or more is a responder; by
    default, from the middle of the scores' range.
    """
    score = score.reindex(responder.index).dropna()
    responder = responder[score.index]
    if responder.nunique() < 2:
        raise ucb.InputError("needs scores for both responders and non-responders")
    cut = (score.min() + score.max()) / 2 if cut is None else cut
    precision, recall, _ = metrics.precision_recall_curve(~responder, -score)
    mcc, low, high = call_metric("mcc", responder, score >= cut, cross_validated=cross_validated)
    return {
        "MCC": mcc,
        "MCC, lower limit": low,
        "MCC, upper limit": high,
        "ROC-AUC": metrics.roc_auc_score(responder, score),
        "PR-AUC": metrics.auc(recall, precision),
    }


def mcc_of(runs: pd.DataFrame, statistic: str = "max") -> Interval:
    """The highest or the median MCC of the runs, with the interval of the run nearest to it."""
    value = float(runs["MCC"].agg(statistic))
    nearest = runs.iloc[np.abs(runs["MCC"].to_numpy() - value).argmin()]
    shift = value - nearest["MCC"]
    return value, nearest["MCC, lower limit"] + shift, nearest["MCC, upper limit"] + shift


def _kept_by(shared: tuple[AnnData, OMC], training: np.ndarray) -> np.ndarray:
    cohort, method = shared
    return omc_as_published(cohort[training].copy(), method).model.features_.matrix(cohort)


def row_of(result: ucb.Comparison, method: str, protocol: str, metric: str = "mcc") -> pd.Series:
    """A row of `metrics`, or the row that says why the method has none."""
    own = result.metrics[result.metrics["method"] == method]
    own = own[(own["protocol"] == "external") == (protocol == "external")]
    if (own["status"] == "failed").any():
        raise ucb.UcBridgeError(f"{method} failed: {own['note'].iloc[0]}")
    wanted = own[own["metric"] == metric]
    return (wanted if len(wanted) else own).iloc[0]


def _both_protocols(learner: str, seed: int, cohort: AnnData) -> dict[str, tuple[float, pd.Series]]:
    method = ucb.models.OMC(learner)
    found = ucb.models.omc_as_published(cohort, method)
    published = measures(responded(cohort), -found.predictions[found.k], cut=-2)
    nested = ucb.compare(cohort, {learner: method}, repeats=1, seed=seed, jobs=1, progress=False)
    return {
        name: (published[name], row_of(nested, learner, "nested-cv", metric))
        for name, (metric, _) in _MEASURES.items()
    }


def _characteristics(cohort: AnnData) -> pd.Series:
    cells = {"Patients": str(cohort.n_obs)}
    for field, label in _LEVELS.items():
        if field in cohort.obs:
            counts = cohort.obs[field].value_counts().sort_index()
            levels = (f"{str(level).removesuffix('.0')}: {n}" for level, n in counts.items())
            cells[label] = ", ".join(levels)
    for field, label in _BURDEN_LABELS.items():
        if len(known := pd.Series(ucb.cohort.numeric(cohort, field)).dropna()):
            unit = ucb.cohort.info(cohort).field_units.get(field, "unit unknown")
            cells[f"{label}, median"] = f"{known.median():.3g} ({unit}; {len(known)} known)"
    return pd.Series(cells)


def draw_runs(
    sheet: Sheet, name: str, caption: str, runs: pd.DataFrame, chance: Mapping[str, float]
) -> None:
    """`runs` has `Model` and the measures that `chance` names. It is also written as a table."""
    codes, models = pd.factorize(runs["Model"])
    caption += " A dot is a run, a bar their median, and the dashed line chance."
    figure = sheet.figure(name, caption, (4 + 1.9 * len(chance), 1 + 0.26 * len(models)))
    panels = figure.subplots(1, len(chance), sharey=True, squeeze=False)[0]
    for ax, (measure, level) in zip(panels, chance.items(), strict=True):
        medians = runs[measure].groupby(codes).median()
        ax.vlines(medians, medians.index - 0.3, medians.index + 0.3, color="black", linewidth=1)
        ax.scatter(runs[measure], codes, s=22, color=COLOURS[0], alpha=0.7, linewidths=0)
        ax.axvline(level, color=GREY, linestyle="--", linewidth=0.8)
        ax.set(xlabel=measure, ylim=(len(models) - 0.4, -0.6))
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(models)), models)
    sheet.tables[name] = runs


def _yes_if_among(names: Iterable[str], listed: Collection[str]) -> list[str]:
    return ["yes" if name in listed else "" for name in names]


def chance_levels(responder: pd.Series) -> dict[str, float]:
    return {"MCC": 0, "ROC-AUC": 0.5, "PR-AUC": 1 - responder.mean()}
