"""Li et al. 2021: an eight-gene immune risk signature."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.stats import spearmanr

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.models.features import usable_genes
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.recipe import (
    NO_VALUE,
    BaseRecipe,
    Interval,
    NoResult,
    Remarks,
    Sheet,
    concordance_of,
    directional_p,
    metric,
    observed_over_expected,
    remarks,
    sentence,
    show_optimism,
    with_limits,
)
from uc_bridge.runtime.executor import page_out
from uc_bridge.stats.intervals import Z95
from uc_bridge.tl.immune import marker_genes

_COHORT_NAMES = {"tcga": "TCGA", "imvigor210": "IMvigor210"}
_NOT_TRAINED_HERE = "none of these patients shaped the score, so the two values are one"
_TRAINED_HERE = (
    "no leak-free value: the published weights were fitted on three quarters of these patients, "
    "and the paper does not say which. Its own held-out hazard ratio is 2.56"
)
_GO = "GO's immune terms stand in for ImmPort and InnateDB"
_SPLIT = "the paper's split is not published, so this is another"
_STEPS = {
    "expressed": "Expressed",
    "differential": "Differ between clusters",
    "prognostic": "and prognostic",
    "immune": "and immune",
    "lasso": "Kept by LASSO",
    "signature": "Kept by stepwise Cox",
}
_GENES = ("ANXA1", "IL22", "IL9R", "KLRK1", "LRP1", "NRG3", "SEMA6D", "STAP2")
# Each claim's cell type, its name in any table, and whether high risk is said to have more.
_CELLS = {
    "cd8": ("CD8 T cells", r"^(?!exhausted).*cd8(?!\d)", False),
    "cd4": ("activated CD4 memory T cells", r"cd4.*activated", False),
    "m0": ("M0 macrophages", r"macrophage.*m0", True),
}
_THEMES = {
    "extracellular matrix": "changed",
    "oxidative phosphorylation": "changed (energy metabolism)",
    "steroid": "up at high risk",
    "P450": "up at high risk",
    "cytokine": "up at low risk",
    "immune response": "up at low risk",
}


@dataclass(frozen=True)
class RiskScores:
    cohort: AnnData
    risk: pd.Series
    group: pd.Series
    score_departure: str
    """How the score departs from the paper's, if it does."""
    group_departures: Remarks


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

    def patients(self, sheet: Sheet) -> None:
        for role, source in zip(_COHORT_NAMES, ("tcga", "clinical"), strict=True):
            with sheet.attempt(role):
                cohort = self.cohort(source)
                known = ucb.cohort.outcome(cohort, "os").known.sum()
                sheet.claim(role, known, note=f"the file has {cohort.n_obs} samples")

    def clusters(self, sheet: Sheet) -> None:
        cohort = self.with_survival("tcga")
        sizes = ucb.tl.immune_clusters(cohort)["immune_cluster"].value_counts()
        for level in ("high", "low"):
            sheet.claim(level, sizes[level], approximate=self.cells_departure)
        table = cohort.obsm[cohort.uns["immune_clusters"]["key"]]
        ucb.pl.heatmap(
            AnnData(table, obs=cohort.obs, uns={"uc_bridge": cohort.uns["uc_bridge"]}),
            list(table),
            groupby="immune_cluster",
            annotations=[name for name in ("sex", "age", "stage") if name in cohort.obs],
            ax=sheet.figure("Figure 1", "Immune cell types by cluster.", (10, 6)).subplots(),
        ).set_xlabel(f"{cohort.n_obs} patients")

    def selection(self, sheet: Sheet) -> None:
        cohort, found = self.with_survival("tcga"), self.discovered
        funnel, cells = found.funnel, self.cells_departure
        note = f"of {funnel['expressed']:,} expressed genes; the paper states no such filter"
        sheet.claim("prognostic", funnel["prognostic"], approximate=cells, note=note)
        sheet.claim("immune", funnel["immune"], approximate=remarks(cells, _GO))
        for step in ("lasso", "signature"):
            sheet.claim(step, funnel[step], approximate=remarks(cells, _GO, _SPLIT))

        cohort.obs["immune_cluster"] = found.clusters["immune_cluster"]
        passed = found.genes.index[found.genes["differential"] & found.genes["prognostic"]]
        if len(passed):
            figure = sheet.figure("Figure 2A", "The differential, prognostic genes.", (10, 6))
            ucb.pl.heatmap(cohort, list(passed), groupby="immune_cluster", ax=figure.subplots())
        caption = "High against low immunity, and the genes left after each step."
        left, right = sheet.figure("Figures 2B and 2C", caption, (11, 4.5)).subplots(1, 2)
        ucb.pl.volcano(found.differential, ax=left)
        right.bar_label(right.barh(list(_STEPS.values()), [funnel[s] for s in _STEPS]), padding=3)
        right.set(xlabel="Genes", ylim=(len(_STEPS) - 0.4, -0.6))
        right.spines[["top", "right"]].set_visible(False)
        if found.lasso is not None:
            figure = sheet.figure("Figure 2D, LASSO", "In the training set.", (11, 4.5))
            left, right = figure.subplots(1, 2)
            ucb.pl.lasso_path(found.lasso, ax=left)
            ucb.pl.lasso_error(found.lasso, ax=right)
        if len(found.weights):
            model = ucb.tl.cox(cohort[self.training], list(found.weights.index))
            size = (8, 1.5 + 0.28 * len(found.weights))
            figure = sheet.figure("Figure 2D, Cox", "The signature found here.", size)
            ucb.pl.cox_forest(model, ax=figure.subplots())
        eight = found.genes.reindex(ucb.models.risk8_expression(cohort).columns)
        eight.insert(0, "expressed", eight["immune"].notna())
        marks = eight.map(lambda ok: "yes" if ok else "no", na_action="ignore").fillna("")
        caption = "Whether each published gene meets each condition here."
        sheet.table("The eight genes", marks.reset_index(names="gene"), caption)

    def single_genes(self, sheet: Sheet) -> None:
        for role in _COHORT_NAMES:
            if role not in self.cohorts:
                continue
            if (table := ucb.models.risk8_expression(self.with_survival(role))).size:
                ax = sheet.figure(
                    f"Supplementary Figure 1, {_COHORT_NAMES[role]}", "", (7, 3.2)
                ).subplots()
                ax.boxplot([table[gene].dropna() for gene in table], tick_labels=list(table))
                ax.set_ylabel("Expression, as scored")
        cohort = self.with_survival("tcga")
        table = ucb.models.risk8_expression(cohort)
        figure = sheet.figure("Supplementary Figure 2", "TCGA, split at the median.", (13, 13))
        note = "no leak-free value, as these patients' outcomes chose the gene"
        for place, gene in enumerate(_GENES, start=1):
            with sheet.attempt(f"{gene}_hr", f"{gene}_p"):
                if gene not in table:
                    raise ucb.InputError(f"needs {gene} in TCGA")
                ax = figure.add_subplot(3, 3, place)
                survival_claims(sheet, gene, cohort, halves(table[gene]), ax, gene, note=note)

    def weights(self, sheet: Sheet) -> None:
        cohort = self.with_survival("tcga")
        table = ucb.models.risk8_expression(cohort)
        if absent := [gene for gene in _GENES if gene not in table]:
            raise ucb.InputError(f"needs {', '.join(absent)} in TCGA")
        model = ucb.tl.cox(cohort, [table[gene] for gene in table])
        departure = "fitted on all patients, as the paper's training set is not published"
        for gene, row in model.table.iterrows():
            weight, margin = row["coefficient"], Z95 * row["se"]
            interval = weight, weight - margin, weight + margin
            sheet.claim(f"{gene}_weight", interval, approximate=departure)
            sheet.claim(f"{gene}_hr", hazard_interval(row), approximate=departure)
            hazard_p(sheet, str(gene), row["p_value"], weight > 0, departure, hazard_interval(row))
        ax = sheet.figure("Table 1", "The eight genes in one Cox model.", (8, 3.8)).subplots()
        ucb.pl.cox_forest(model, ax=ax)

    def split_survival(self, sheet: Sheet) -> None:
        cohort = self.with_survival("tcga")
        risk = self.signature.score(cohort)
        sheet.text(
            "The published weights have seen most of any test set that can be drawn now, so these "
            "figures judge the signature that the previous analysis found."
        )
        parts = {"training": self.training, "test": cohort.obs_names.difference(self.training)}
        leak_free = {"training": self.cross_validated(), "test": self.in_test_set(parts["test"])}
        notes = {
            "training": "the leak-free value repeats every step in folds of the training set",
            "test": "the leak-free value screens the genes in the training set alone",
        }
        for (part, samples), panel in zip(parts.items(), "AB", strict=True):
            figure = sheet.figure(f"Figure 3{panel}", f"The {part} set.", (11, 5))
            left, right = figure.subplots(1, 2)
            survival_claims(
                sheet,
                part,
                cohort,
                above(risk[samples], self.discovered.cut_off),
                left,
                f"TCGA {part} set",
                leak_free=leak_free[part],
                approximate=remarks(self.cells_departure, _GO, _SPLIT),
                note=notes[part],
            )
            time_roc(cohort, risk[samples], [12, 36, 60], right)

    def tcga_survival(self, sheet: Sheet) -> None:
        self._survival(sheet, "tcga", "3C", [12, 36, 60])

    def _survival(self, sheet: Sheet, role: str, number: str, horizons: list[int]) -> None:
        scored = self.scored(role)
        figure = sheet.figure(f"Figure {number}", "The published score.", (11, 5))
        left, right = figure.subplots(1, 2)
        survival_claims(
            sheet,
            "risk",
            scored.cohort,
            scored.group,
            left,
            _COHORT_NAMES[role],
            leak_free=role != "tcga",
            approximate=scored.group_departures,
            note=_TRAINED_HERE if role == "tcga" else _NOT_TRAINED_HERE,
        )
        time_roc(scored.cohort, scored.risk, horizons, right)

    def treated_survival(self, sheet: Sheet) -> None:
        self._survival(sheet, "imvigor210", "3D", [6, 12, 18])

    def independence(self, sheet: Sheet) -> None:
        scored = self.scored("tcga")
        cohort, factors = scored.cohort, ["age", "sex", "stage"]
        for id, others in (("alone", []), ("adjusted", factors)):
            with sheet.attempt(id):
                row = ucb.tl.cox(cohort, [scored.risk, *others]).table.loc["risk score"]
                p, against = directional_p(row["p_value"], row["coefficient"] > 0, one_sided=False)
                sheet.claim(
                    id,
                    p,
                    approximate=scored.score_departure,
                    note=remarks(against, _TRAINED_HERE),
                    effect=with_limits("hazard ratio per unit", hazard_interval(row)),
                )
        models = {
            "alone": pd.concat(ucb.tl.cox(cohort, [t]).table for t in (scored.risk, *factors)),
            "together": ucb.tl.cox(cohort, [scored.risk, *factors]).table,
        }
        rows = pd.concat(models, names=["model", "term"])[
            ["hazard_ratio", "low", "high", "p_value"]
        ]
        sheet.table("Supplementary Table 1", rows.reset_index(), "The published score in TCGA.")

    def infiltration(self, sheet: Sheet) -> None:
        for role, panel in zip(_COHORT_NAMES, "EF", strict=True):
            with sheet.attempt(*(f"{role}_{id}" for id in _CELLS)):
                self._infiltration(sheet, role, panel)

    def _infiltration(self, sheet: Sheet, role: str, panel: str) -> None:
        scored = self.scored(role)
        cohort, key, departure = scored.cohort, "cell_fractions", scored.group_departures
        if key not in cohort.obsm:
            ucb.tl.score_cell_markers(cohort)
            key, departure = (
                "cell_markers",
                remarks(departure, "marker scores stand in for CIBERSORT"),
            )
        cohort.obs["risk_group"] = scored.group
        tests = ucb.tl.compare_fractions(cohort, key, groupby="risk_group")
        figure = sheet.figure(f"Figure 3{panel}", f"{_COHORT_NAMES[role]}, by risk group.", (11, 5))
        ylabel = "Fraction" if key == "cell_fractions" else "Marker score"
        ucb.pl.boxes(cohort.obsm[key], scored.group, ylabel=ylabel, ax=figure.subplots())
        for id, (cells, pattern, more) in _CELLS.items():
            with sheet.attempt(f"{role}_{id}"):
                named = [name for name in tests.index if re.search(pattern, name, re.IGNORECASE)]
                if not named:
                    raise ucb.InputError(
                        f"needs CIBERSORT's fraction of {cells} in {_COHORT_NAMES[role]}"
                    )
                row = tests.loc[min(named, key=len)]
                claim_p(
                    sheet, f"{role}_{id}", row["p_value"], (row["auc"] > 0.5) == more, departure
                )

    def immune_features(self, sheet: Sheet) -> None:
        for role, panel in zip(_COHORT_NAMES, "AB", strict=True):
            with sheet.attempt(f"{role}_tmb"):
                scored, tmb = self.scored(role), self.tmb(role)
                rho, p = spearmanr(scored.risk, tmb, nan_policy="omit")
                note = f"correlation {rho:.2f}"
                departure = remarks(scored.score_departure, self.tmb_departure(role))
                claim_p(sheet, f"{role}_tmb", p, rho < 0, departure, note)
                xlabel = "Protein-changing mutations" if self.tmb_departure(role) else "TMB"
                ax = sheet.figure(f"Figure 4{panel}", f"{_COHORT_NAMES[role]}.").subplots()
                ax.scatter(tmb, scored.risk, s=10, alpha=0.6, linewidths=0)
                ax.set(xscale="symlog", xlabel=xlabel, ylabel="Risk score")
                ax.set_title(f"Spearman's {note}, p = {p:.2g}", size=9)
                ax.spines[["top", "right"]].set_visible(False)
        with sheet.attempt("phenotype"):
            scored, phenotype = self.scored("imvigor210"), self._column("Immune phenotype")
            p = ucb.tl.compare_groups(scored.risk, phenotype)["p_value"].iloc[0]
            sheet.claim("phenotype", p, approximate=scored.score_departure)
            ucb.pl.boxes(scored.risk, phenotype, ax=_panel(sheet, "4C", "immune phenotype"))
        with sheet.attempt("subtype"):
            scored, subtype = self.scored("imvigor210"), self._column("TCGA Subtype")
            ranks = scored.risk.groupby(subtype, observed=True).median().rank()
            sheet.claim(
                "subtype", ranks.get("II", float("nan")), approximate=scored.score_departure
            )
            ucb.pl.boxes(scored.risk, subtype, ax=_panel(sheet, "4D", "TCGA subtype"))

    def _column(self, name: str) -> pd.Series:
        """R writes a dot for each space of the trial's column names."""
        obs = self.with_survival("imvigor210").obs
        for column in obs:
            if re.fullmatch(name.replace(" ", "."), column, re.IGNORECASE):
                return obs[column]
        raise ucb.InputError(f"needs the column '{name}' of IMvigor210's clinical table")

    def tcga_tmb(self, sheet: Sheet) -> None:
        self._within_tmb(sheet, "tcga", "tcga", "5A to 5C")

    def _within_tmb(self, sheet: Sheet, role: str, everyone: str, numbers: str) -> None:
        """TMB alone is judged in `everyone`, since it needs no expression."""
        cohort, tmb = self.with_survival(everyone), halves(self.tmb(everyone))
        caption = f"{_COHORT_NAMES[role]} by TMB, and by risk group within each half of TMB."
        figure = sheet.figure(f"Figures {numbers}", caption, (13, 4.8))
        ax, departure = figure.add_subplot(1, 3, 1), self.tmb_departure(everyone)
        note = "only TMB's median comes from these patients, so the two values are one"
        survival_claims(
            sheet,
            "tmb",
            cohort,
            tmb,
            ax,
            "By TMB",
            leak_free=True,
            approximate=departure,
            note=note,
        )
        scored, tmb, departure = self.scored(role), halves(self.tmb(role)), self.tmb_departure(role)
        for place, half in enumerate(("high", "low"), start=2):
            survival_claims(
                sheet,
                half,
                scored.cohort,
                scored.group.where(tmb == half),
                figure.add_subplot(1, 3, place),
                f"By risk, at {half} TMB",
                leak_free=role != "tcga",
                approximate=remarks(scored.group_departures, departure),
                note=_TRAINED_HERE if role == "tcga" else _NOT_TRAINED_HERE,
            )

    def treated_tmb(self, sheet: Sheet) -> None:
        self._within_tmb(sheet, "imvigor210", "clinical", "5D to 5F")

    def joint_model(self, sheet: Sheet) -> None:
        scored = self.scored("imvigor210")
        model = ucb.tl.cox(scored.cohort, [scored.risk, self.tmb("imvigor210")])
        per_mb = ucb.cohort.info(scored.cohort).field_units.get("tmb") == "per-mb"
        departure = remarks(
            scored.score_departure, "" if per_mb else "TMB is not known to be per Mb"
        )
        for id, (_, row) in zip(("risk", "tmb"), model.table.iterrows(), strict=True):
            hazard = hazard_interval(row)
            sheet.claim(
                f"{id}_hr", hazard, leak_free=hazard, approximate=departure, note=_NOT_TRAINED_HERE
            )
            hazard_p(sheet, id, row["p_value"], row["coefficient"] > 0, departure, hazard)
        ucb.pl.cox_forest(model, ax=sheet.figure("Table 2", "IMvigor210.", (8, 2.2)).subplots())

    def enrichment(self, sheet: Sheet) -> None:
        scored = self.scored("tcga")
        method = "deseq2" if "counts" in scored.cohort.layers else "limma"
        if self.quick and method == "deseq2":
            method, self.cuts["enrichment"] = "limma", "Genes for enrichment: by limma, not DESeq2"
        table = ucb.tl.differential(
            scored.cohort, scored.group, method=method, group="high", jobs=self.jobs
        )
        changed = table.index[(table["p_adjusted"] < 0.05) & (table["log2_fold_change"].abs() > 1)]
        sheet.text(
            f"{len(changed):,} genes differ between the risk groups of TCGA by {method}, at an "
            "adjusted p below 0.05 and more than twofold. These thresholds are inferred. For "
            f"Figure 6B and the pathways of 6C, give KEGG with {option('gene_sets')}. "
            "The text has no numbers."
        )
        for number, sets in enumerate(self.collections, start=1):
            name = f"{number} ({Path(sets).name})"
            with sheet.attempt():
                over = ucb.tl.over_representation(changed, sets, background=table)
                figure = sheet.figure(f"Figure 6A, sets {name}", "Over-representation.", (9, 5))
                ucb.pl.enrichment_dots(over, ax=figure.subplots())
            # Large sets with tiny p-values take most of GSEA's time.
            largest = self.amount("Genes in the largest set of GSEA", full=500, quick=100)
            ranked = ucb.tl.gsea(table, sets, max_size=largest, seed=self.seed, jobs=self.jobs)
            figure = sheet.figure(f"Figure 6C, sets {name}", "Positive is high risk.", (9, 5))
            ucb.pl.enrichment_dots(ranked, ax=figure.subplots())
            caption = "The sets whose names hold each theme, and how many pass an FDR of 0.05."
            sheet.table(f"The paper's themes in sets {name}", _themes(ranked.table), caption)

    def response(self, sheet: Sheet) -> None:
        sheet.text("The paper says that a low score goes with response, and gives no number.")
        cohort = self.cohort("imvigor210")
        metrics = ucb.compare(cohort, "risk8,tmb", seed=self.seed, jobs=self.jobs).metrics
        rows = metrics[(metrics["metric"] == "roc_auc") | (metrics["status"] != "ok")]
        rows = rows[["method", "estimate", "low", "high", "n", "note"]]
        sheet.table("ROC-AUC for response", rows, "Above 0.5, responders have the lower risk.")

    def optimism(self, sheet: Sheet) -> None:
        cohort = self.search_cohort
        published = _test_c_index(cohort, self.signature, self.training)[0]
        leak_free = _test_c_index(cohort, self.from_training_alone, self.training)
        both = partial(_both_c_indices, self.training, self.seed)
        null = ucb.shuffled_null(
            cohort,
            both,
            endpoint="os",
            shuffles=self.amount("Shuffles", full=20, quick=3),
            seed=self.seed,
            jobs=self.jobs,
        )
        caption = (
            "The paper does not say that its screen saw only the training set. As inferred, genes "
            "are screened in all patients and the signature is judged on a quarter of them. "
            "Nested, they are screened in the other three quarters alone. "
            f"{sentence(_GO, self.cells_departure)}."
        )
        show_optimism(
            sheet, "Optimism in TCGA", caption, published, leak_free, null, metric="C-index"
        )

    # The cohorts, fits and helpers that several analyses share.

    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        for role in claim.roles:
            cohort, whole = self.cohort(role), self.paper.roles[role].samples
            # Every analysis takes only the patients whose survival is known.
            if (known := ucb.cohort.outcome(cohort, "os").known.sum()) < min(whole, cohort.n_obs):
                yield f"{role} has survival for {known} of the paper's {whole} patients"

    def with_survival(self, role: str) -> AnnData:
        if role not in self._survival_cohorts:
            self._survival_cohorts[role] = _with_survival(self.cohort(role))
            page_out(self.cohort(role), self._survival_cohorts[role])
        return self._survival_cohorts[role]

    @cached_property
    def _survival_cohorts(self) -> dict[str, AnnData]:
        return {}

    def scored(self, role: str) -> RiskScores:
        cohort = self.with_survival(role)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "risk8: ")  # The claims' notes say it.
            table = ucb.models.risk8_scores(cohort)
        risk, group = table["risk8"].rename("risk score"), table["risk8_group"].rename("risk")
        measured = ucb.models.risk8_expression(cohort).shape[1]
        coverage = f"scored on {measured} of the 8 genes" if measured < 8 else ""
        if group.notna().any():
            return RiskScores(cohort, risk, group, coverage, coverage)
        median = "split at the median, as 1.54 needs genome-wide counts of all eight genes"
        return RiskScores(
            cohort, risk, halves(risk).rename("risk"), coverage, remarks(coverage, median)
        )

    def tmb(self, role: str) -> pd.Series:
        cohort = self.with_survival(role)
        own = ucb.tl.mutation_load(cohort) if self.tmb_departure(role) else cohort.obs["tmb"]
        return own.rename("TMB")

    def tmb_departure(self, role: str) -> str:
        obs = self.with_survival(role).obs
        if "tmb" in obs and obs["tmb"].notna().any():
            return ""
        return "protein-changing calls stand in for the paper's TMB, whose source is not given"

    @cached_property
    def training(self) -> pd.Index:
        samples = self.with_survival("tcga").obs_names
        place = np.random.default_rng([self.seed, 1]).permutation(len(samples))
        return samples[place % 4 > 0]

    @cached_property
    def discovered(self) -> ucb.models.RiskSignature:
        return ucb.models.discover_risk_signature(
            self.search_cohort, fit_on=list(self.training), seed=self.seed, jobs=self.jobs
        )

    @property
    def signature(self) -> ucb.models.RiskSignature:
        if self.discovered.weights.empty:
            raise NoResult("the paper's protocol selects no gene in this cohort")
        return self.discovered

    @cached_property
    def from_training_alone(self) -> ucb.models.RiskSignature:
        training = self.search_cohort[self.training].copy()
        return ucb.models.discover_risk_signature(training, seed=self.seed, jobs=self.jobs)

    def in_test_set(self, samples: pd.Index) -> Interval:
        """The hazard ratio of the signature that never saw these patients."""
        cohort, found = self.search_cohort, self.from_training_alone
        group = above(found.score(cohort)[samples], found.cut_off)
        if group.nunique() < 2:
            return NO_VALUE
        return hazard_interval(ucb.tl.kaplan_meier(cohort, group).table.iloc[1])

    def cross_validated(self) -> pd.Series:
        """The hazard ratio in the training set, with each patient grouped by a fit without them."""
        result = ucb.compare(
            self.search_cohort[self.training].copy(),
            "immune-risk",
            endpoint="os",
            folds=self.amount("Folds of the training set", full=5, quick=3),
            repeats=1,
            seed=self.seed,
            jobs=self.jobs,
        )
        return metric(result, "hazard_ratio")

    @cached_property
    def search_cohort(self) -> AnnData:
        """TCGA without the genes and layers that no fold can use, to save memory."""
        cohort = self.with_survival("tcga")
        # A fold trains on half of the patients or more.
        wanted = {*usable_genes(cohort, lenience=0.45), *marker_genes(cohort)}
        view = cohort[:, cohort.var_names.isin(wanted)]
        counts = {name: view.layers[name].copy() for name in {"counts"} & set(view.layers)}
        parts = (view.X, view.obs, view.var, view.uns)
        return AnnData(*(each.copy() for each in parts), obsm=dict(cohort.obsm), layers=counts)

    @property
    def cells_departure(self) -> str:
        has_fractions = "cell_fractions" in self.with_survival("tcga").obsm
        return "" if has_fractions else "marker scores of 14 cell types stand in for CIBERSORT's 22"


def _with_survival(cohort: AnnData) -> AnnData:
    """One sample of each patient whose survival is known, in name order."""
    known = ucb.cohort.outcome(cohort, "os").known
    if not known.any():
        raise ucb.InputError(f"needs overall survival in '{ucb.cohort.info(cohort).name}'")
    return cohort[ucb.cohort.one_per_patient(cohort, known)].copy()


def halves(values: pd.Series) -> pd.Series:
    return above(values, values.median())


def above(values: pd.Series, cut: float) -> pd.Series:
    return pd.cut(values, [-math.inf, cut, math.inf], labels=["low", "high"])


def hazard_interval(row: pd.Series) -> Interval:
    return row["hazard_ratio"], row["low"], row["high"]


def survival_claims(
    sheet: Sheet,
    id: str,
    cohort: AnnData,
    group: pd.Series,
    ax: Axes,
    title: str,
    *,
    leak_free: Interval | pd.Series | bool = False,
    approximate: Remarks = "",
    note: str = "",
) -> None:
    """Draw high against low, and claim `ID_hr` and `ID_p`.

    `leak_free` is that value, or True if this hazard ratio is itself leak-free.
    """
    with sheet.attempt(f"{id}_hr", f"{id}_p"):
        groups = ucb.tl.kaplan_meier(cohort, group)
        hazard = hazard_interval(groups.table.iloc[1])
        if math.isnan(hazard[0]):
            note = "these groups give no finite hazard ratio"
        ucb.pl.kaplan_meier(**groups.samples, ylabel="Overall survival", ax=ax)
        ax.set_title(f"{title}: HR {hazard[0]:.2f}", size=10)
        held_out: Interval | pd.Series | None = None
        if not isinstance(leak_free, bool):
            held_out = leak_free
        elif leak_free:
            held_out = hazard
        sheet.claim(f"{id}_hr", hazard, leak_free=held_out, approximate=approximate, note=note)
        worse = observed_over_expected(groups.samples).iloc[1] > 1
        hazard_p(sheet, id, groups.p_value, worse, approximate, hazard)


def hazard_p(
    sheet: Sheet, id: str, p: float, worse: bool, approximate: Remarks, hazard: Interval
) -> None:
    """Claim `ID_p`. Where the paper's is significant, the hazard must go the way of `ID_hr`."""
    printed = sheet.published[f"{id}_p"]
    has_direction = isinstance(printed, str) or printed < 0.05
    as_claimed = not has_direction or worse == (float(sheet.published[f"{id}_hr"]) > 1)
    effect = "" if math.isnan(hazard[0]) else with_limits("hazard ratio", hazard)
    claim_p(sheet, f"{id}_p", p, as_claimed, approximate, effect)


def claim_p(
    sheet: Sheet, id: str, p: float, as_claimed: bool, approximate: Remarks, effect: str = ""
) -> None:
    p, against = directional_p(p, as_claimed, one_sided=False)
    sheet.claim(id, p, approximate=approximate, note=against, effect=effect)


def time_roc(cohort: AnnData, risk: pd.Series, horizons: list[int], ax: Axes) -> None:
    time, event = cohort.obs["os_months"], cohort.obs["os_event"]
    ucb.pl.time_roc(time, event, risk, horizons=horizons, ax=ax)


def _test_c_index(cohort: AnnData, found: ucb.models.RiskSignature, training: pd.Index) -> Interval:
    if found.weights.empty:
        return NO_VALUE
    return concordance_of(cohort, found.score(cohort).drop(training), endpoint="os")


def _both_c_indices(training: pd.Index, seed: int, cohort: AnnData) -> tuple[float, ...]:
    """The clusters owe nothing to outcomes, so every shuffle finds their DESeq2 in the cache."""
    discover = partial(ucb.models.discover_risk_signature, seed=seed, jobs=1)
    found = discover(cohort, fit_on=list(training)), discover(cohort[training].copy())
    return tuple(_test_c_index(cohort, each, training)[0] for each in found)


def _panel(sheet: Sheet, number: str, by: str) -> Axes:
    return sheet.figure(f"Figure {number}", f"IMvigor210, by {by}.").subplots()


def _themes(gsea: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for theme, stated in _THEMES.items():
        # Whole words, as cytokinesis is no cytokine.
        pattern = f"(?<![a-z]){theme.replace(' ', '.')}(?![a-z])"
        named = gsea[gsea["gene_set"].str.contains(pattern, case=False)]
        nes = named.loc[named["p_adjusted"] < 0.05, "nes"]
        rows.append((theme, stated, len(named), (nes > 0).sum(), (nes < 0).sum()))
    columns = ["theme", "in the paper", "sets", "up at high risk", "up at low risk"]
    return pd.DataFrame(rows, columns=columns)
