"""Finding a signature again: as the paper did, and with every step inside the folds."""

import math
from functools import cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.models.features import usable_genes
from uc_bridge.papers.measures import metric
from uc_bridge.papers.optimism import show_optimism
from uc_bridge.papers.recipe import Sheet, joined
from uc_bridge.papers.risk8.scored import Cohorts, above, survival_claims, time_roc
from uc_bridge.tl.immune.infiltration import marker_genes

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


class Derivation(Cohorts):
    @cached_property
    def training(self) -> pd.Index:
        samples = self.followed("tcga").obs_names
        place = np.random.default_rng([self.seed, 1]).permutation(len(samples))
        return samples[place % 4 > 0]

    @cached_property
    def found(self) -> ucb.models.RiskSignature:
        return ucb.models.discover_risk_signature(
            self.searched, fit_on=list(self.training), seed=self.seed, jobs=self.jobs
        )

    @property
    def signature(self) -> ucb.models.RiskSignature:
        if self.found.weights.empty:
            raise ucb.InputError("the paper's protocol selects no gene in this cohort")
        return self.found

    @cached_property
    def folds(self) -> pd.DataFrame:
        """They ignore outcomes, so that shuffles find each fold's DESeq2 result in the cache."""
        samples, rng = self.followed("tcga").obs_names, np.random.default_rng(self.seed)
        count = self.amount("Folds of the nested estimate", full=5, quick=3)
        repeats = range(self.amount("Repeats of the nested estimate", full=3, quick=1))
        return pd.DataFrame({r: rng.permutation(len(samples)) % count for r in repeats}, samples)

    @cached_property
    def searched(self) -> AnnData:
        """Without what no fold can use, which is most of a genome-wide cohort's size."""
        cohort = self.followed("tcga")
        # A fold trains on two thirds of the patients or more.
        wanted = {*usable_genes(cohort, lenience=0.5), *marker_genes(cohort)}
        view = cohort[:, cohort.var_names.isin(wanted)]
        counts = {name: view.layers[name].copy() for name in {"counts"} & set(view.layers)}
        parts = (view.X, view.obs, view.var, view.uns)
        return AnnData(*(each.copy() for each in parts), obsm=dict(cohort.obsm), layers=counts)

    @cached_property
    def by_limma(self) -> bool:
        """Whether a quick run spares the folds their DESeq2."""
        if spared := self.quick and "counts" in self.cohort("tcga").layers:
            self.cuts["nested"] = "Genes of the nested estimate: by limma, not DESeq2"
        return spared

    @cached_property
    def nested(self) -> ucb.Comparison:
        cohort = self.searched
        try:
            tmb = self.tmb("tcga")
            cohort.obs["tmb_half"], by = above(tmb, tmb.median()), "tmb_half"
        except ucb.InputError:
            by = None
        return _nested(cohort, self.folds, self.seed, self.jobs, self.by_limma, by)

    def held_out(self, name: str, tmb_half: str = "") -> pd.Series:
        return metric(self.nested, name, within=tmb_half and f"[tmb_half={tmb_half}]")

    @property
    def held_out_note(self) -> str:
        return f"leak-free is {self.refitted}, split at the training median"

    @property
    def refitted(self) -> str:
        stand_ins = "GO's immune genes" + (" and marker scores" if self.unlike_cells else "")
        return f"the pipeline refitted in each fold, with {'limma, ' * self.by_limma}{stand_ins}"

    @property
    def unlike_cells(self) -> str:
        has_fractions = "cell_fractions" in self.followed("tcga").obsm
        return "" if has_fractions else "marker scores of 14 cell types stand in for CIBERSORT's 22"

    def clusters(self, sheet: Sheet) -> None:
        cohort = self.followed("tcga")
        sizes = ucb.tl.immune_clusters(cohort)["immune_cluster"].value_counts()
        for level in ("high", "low"):
            sheet.claim(level, sizes[level], approximate=self.unlike_cells)
        table = cohort.obsm[cohort.uns["immune_clusters"]["key"]]
        ucb.pl.heatmap(
            AnnData(table, obs=cohort.obs, uns={"uc_bridge": cohort.uns["uc_bridge"]}),
            list(table),
            groupby="immune_cluster",
            annotations=[name for name in ("sex", "age", "stage") if name in cohort.obs],
            ax=sheet.figure("Figure 1", "Immune cell types by cluster.", (10, 6)).subplots(),
        ).set_xlabel(f"{cohort.n_obs} patients")

    def selection(self, sheet: Sheet) -> None:
        cohort, found = self.followed("tcga"), self.found
        funnel, cells = found.funnel, self.unlike_cells
        note = f"of {funnel['expressed']:,} expressed genes; the paper states no such filter"
        sheet.claim("prognostic", funnel["prognostic"], approximate=cells, note=note)
        sheet.claim("immune", funnel["immune"], approximate=joined(cells, _GO))
        for step in ("lasso", "signature"):
            sheet.claim(step, funnel[step], approximate=joined(cells, _GO, _SPLIT))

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
        marks = eight.map(lambda ok: "" if pd.isna(ok) else "yes" if ok else "no")
        caption = "Whether each published gene meets each condition here."
        sheet.table("The eight genes", marks.reset_index(names="gene"), caption)

    def split_survival(self, sheet: Sheet) -> None:
        cohort = self.followed("tcga")
        risk = self.signature.score(cohort)
        sheet.text(
            "The published weights have seen most of any test set that can be drawn now, so these "
            "figures judge the signature that the previous analysis found."
        )
        parts = {"training": self.training, "test": cohort.obs_names.difference(self.training)}
        for (part, samples), panel in zip(parts.items(), "AB", strict=True):
            figure = sheet.figure(f"Figure 3{panel}", f"The {part} set.", (11, 5))
            left, right = figure.subplots(1, 2)
            survival_claims(
                sheet,
                part,
                cohort,
                above(risk[samples], self.found.cut_off),
                left,
                f"TCGA {part} set",
                leak_free=self.held_out("hazard_ratio"),
                approximate=joined(self.unlike_cells, _GO, _SPLIT),
                note=self.held_out_note,
            )
            time_roc(cohort, risk[samples], [12, 36, 60], right)

    def optimism(self, sheet: Sheet) -> None:
        cohort, nested = self.searched, self.held_out("c_index")
        if math.isnan(nested["estimate"]):
            raise ucb.InputError(f"immune-risk gave no nested estimate: {nested['note']}")
        published = _test_c_index(cohort, self.signature, self.training)
        both = partial(_both, self.training, self.folds[[0]], self.seed, self.by_limma)
        null = ucb.shuffled_null(
            cohort,
            both,
            endpoint="os",
            shuffles=self.amount("Shuffles", full=20, quick=4),
            seed=self.seed,
            jobs=self.jobs,
        )
        caption = (
            "The paper does not say that its screen saw only the training set. As inferred, genes "
            "are screened in all patients and the signature is judged on a quarter of them. "
            f"Nested, every step is repeated within each fold. {joined(_GO, self.unlike_cells)}."
        )
        show_optimism(sheet, "Optimism in TCGA", caption, published, nested, null, metric="C-index")


def _nested(
    cohort: AnnData,
    folds: pd.DataFrame,
    seed: int,
    jobs: int | None,
    by_limma: bool,
    by: str | None = None,
) -> ucb.Comparison:
    if by_limma:
        cohort = AnnData(cohort.X, cohort.obs, cohort.var, cohort.uns, obsm=cohort.obsm)
    return ucb.compare(
        cohort, "immune-risk", endpoint="os", folds=folds, by=by, seed=seed, jobs=jobs
    )


def _test_c_index(cohort: AnnData, found: ucb.models.RiskSignature, training: pd.Index) -> float:
    if found.weights.empty:
        return math.nan
    risk = found.score(cohort).drop(training)
    return ucb.tl.c_index(cohort.obs["os_months"], cohort.obs["os_event"], risk)


def _both(
    training: pd.Index, folds: pd.DataFrame, seed: int, by_limma: bool, cohort: AnnData
) -> tuple[float, float]:
    found = ucb.models.discover_risk_signature(cohort, fit_on=list(training), seed=seed, jobs=1)
    nested = metric(_nested(cohort, folds, seed, 1, by_limma), "c_index")
    if math.isnan(nested["estimate"]):
        raise ucb.InputError(f"immune-risk gave no estimate on shuffled labels: {nested['note']}")
    return _test_c_index(cohort, found, training), nested["estimate"]
