"""The recipe for LogitDA and its 49-gene signature."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.errors import option, some
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.logitda import Balanced, PublishedGrid, summarise_calls
from uc_bridge.models.logitda_fitting import repeated_folds
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.recipe import (
    MEASURES,
    BaseRecipe,
    Interval,
    NoResult,
    Remarks,
    Sheet,
    auc_difference,
    concordance_of,
    directional_p,
    majority_accuracy,
    model_measures,
    proportion,
    remarks,
    responses,
    roc,
    scores_of,
    sentence,
    shared_samples,
    show_optimism,
    with_limits,
    with_response,
)
from uc_bridge.pp.scales import log_expression
from uc_bridge.r.installation import software
from uc_bridge.runtime.executor import run_tasks
from uc_bridge.stats.intervals import Z95

LOGITDA = "LogitDA"
_NO_GENE_SELECTED = "the paper's protocol selects no gene in this cohort"
_NO_TARGET = "without the test cohort, the paper's protocol has no domain adaptation"
_KNOWN = {
    "tge8": ("tGE8", "tge8"),
    "ifng": ("IFN-γ", "ayers-expis"),  # noqa: RUF001
    "inflamed": ("T inflamed", "tcell-inflamed"),
    "cd8t": ("CD8T", "cd8t"),
    "exhaust": ("T exhaust", "tide-t-exhaust"),
}
_STAND_INS = {
    "ifng": "Ayers's expanded immune list stands in for the paper's, which has CXCL9",
    "pdl1": "the paper does not say which PD-L1 score it used, or how it was coded",
}
_TIED = "with one feature every lambda has the same AUC, and the largest is taken"
_RESELECTED = (
    "the 49 genes came from these patients, so the leak-free value chooses genes in each fold"
)
_NO_LEAVE_ONE_OUT = (
    "no leak-free value, as that would choose the genes again for every patient left out"
)
_CHANGED = ("GABRA3", "MAST1", "CXCL9", "NUF2", "LURAP1")
_PROGNOSTIC = ("LYRM1", "RFC4", "CENPL", "SPAG5", "CACYBP")
_SIGNS_NOTE = (
    "the paper may mean the signs of its weights, of which 28 are positive and 21 negative"
)
_FRACTIONS = "the fractions were imported, and are not from the paper's own run of CIBERSORT"
_HALVES = ["low", "high"]
_MONTHS = np.arange(1, 25)
# By claim: the genes, the paper's database, how its term starts there, and the nearest GO term.
_TERMS = {
    "mhc2": ("up", "reactome", "mhc class ii antigen presentation", "GO:0002495"),
    "mitotic_exit": ("up", "reactome", "aberrant regulation of mitotic exit", "GO:0007096"),
    "chemokines": ("up", "reactome", "chemokine receptors bind chemokines", "GO:0070098"),
    "immune": ("up", "reactome", "adaptive immune system", "GO:0002250"),
    "down_cycle": ("down", "reactome", "cell cycle$", "GO:0007049"),
    "kegg_cycle": ("all", "kegg", "cell cycle$", "GO:0007049"),
    "kegg_replication": ("all", "kegg", "dna replication$", "GO:0006260"),
    "kegg_htlv1": ("all", "kegg", "(htlv (i|1)|human t cell leukemia virus 1) infection", ""),
    "kegg_repair": ("all", "kegg", "dna repair$", "GO:0006281"),
}
_GROUPS = {"CR": "CR/PR", "PR": "CR/PR", "SD": "SD", "PD": "PD"}
_PAIRS = {"sd_pd": {"SD", "PD"}, "response_sd": {"CR/PR", "SD"}, "response_pd": {"CR/PR", "PD"}}


@dataclass(frozen=True)
class Comparator:
    """A model of Table 1 or 2. The 49 genes came from IMvigor210, so a leak-free fit reselects."""

    id: str
    name: str
    genes: Sequence[str] = ()
    fields: Sequence[str] = ()
    genes49: Sequence[str] = ()

    @property
    def label(self) -> str:
        return f"{self.name} + {LOGITDA}" if self.genes49 and self.name != LOGITDA else self.name

    @property
    def note(self) -> str:
        return _RESELECTED if self.genes49 else ""

    def published(self, seed: int) -> ucb.models.SignatureRidge:
        genes = [*self.genes, "logitda49"] if self.genes49 else [*self.genes]
        return ucb.models.SignatureRidge(genes, fields=self.fields, seed=seed)

    def with_genes(self, chosen: Sequence[str], seed: int) -> ucb.models.SignatureRidge:
        return ucb.models.SignatureRidge([*self.genes, *chosen], fields=self.fields, seed=seed)

    def require(self, *cohorts: AnnData) -> None:
        for genes in (self.genes49, self.genes):
            require_most(genes, *cohorts)

    def departures(self, *cohorts: AnnData) -> list[str]:
        lists = (coverage_note(genes, *cohorts) for genes in (self.genes, self.genes49))
        return remarks(_STAND_INS.get(self.id, ""), *lists)


@dataclass(frozen=True)
class Refitted:
    """As a `PublishedGrid`, but with every step inside the folds."""

    repeats: pd.DataFrame
    scores: pd.DataFrame
    calls: pd.DataFrame
    models: list[Balanced]


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

    def patients(self, sheet: Sheet) -> None:
        for role, prefix in (("clinical", ""), ("validation", "test_"), ("immotion150", "renal_")):
            ids = [prefix + name for name in ("known", "responders", "others", "pdl1")]
            with sheet.attempt(*(id for id in ids if id in sheet.published)):
                cohort = self.cohort(role)
                responder = responses(cohort)
                pdl1 = ucb.cohort.numeric(cohort[responder.index], "pdl1_ic")
                counts = len(responder), responder.sum(), (~responder).sum()
                for id, count in zip(ids, counts, strict=False):
                    sheet.claim(id, count)
                if ids[-1] not in sheet.published:
                    continue
                if np.isnan(pdl1).all():
                    raise ucb.InputError("needs 'pdl1_ic'")
                sheet.claim(ids[-1], np.isfinite(pdl1).sum())
        if "clinical" not in self.cohorts:
            sheet.not_run["all"] = sheet.not_run["known"]
            return
        cohort = self.cohort("clinical")
        cut = len(responses(cohort)) == cohort.n_obs
        departure = "the cohort holds only patients with a response" if cut else ""
        sheet.claim("all", cohort.n_obs, approximate=departure, note="samples are counted")

    def classifiers(self, sheet: Sheet) -> None:
        with sheet.attempt("renal_ridge", "renal_svm"):
            renal = self.renal_recipe
            for kind in ("ridge", "svm"):
                found, refitted = renal.both_ways(kind)
                sheet.claim(
                    f"renal_{kind}",
                    auc_of(renal.train, found),
                    leak_free=auc_of(renal.train, refitted),
                    approximate=renal._selection_departures,
                )
        names = {"ridge": LOGITDA, "lasso": "Lasso", "svm": "SVM", "rf": "Random forest"}
        rows = []
        for kind, name in names.items():
            found, refitted = self.both_ways(kind)
            means, (auc, low, high) = found.repeats.mean(), auc_of(self.train, refitted)
            rows.append({"classifier": name, **means, "nested_auc": auc, "low": low, "high": high})
            if kind not in ("ridge", "lasso"):
                continue
            baseline = majority_accuracy(responses(self.train))
            sheet.baseline_and_auc[f"{kind}_accuracy"] = baseline, means["auc"]
            for id, measure in ((f"{kind}_auc", auc_of), (f"{kind}_accuracy", accuracy_of)):
                sheet.claim(
                    id,
                    measure(self.train, found),
                    leak_free=measure(self.train, refitted),
                    approximate=self._selection_departures,
                )
        caption = "Means over the repeats of the paper's protocol, and the nested AUC."
        sheet.table("Supplementary Table S1", pd.DataFrame(rows), caption)

    def optimism(self, sheet: Sheet) -> None:
        published, leak_free = self.published.auc, auc_of(self.train, self.refitted_logitda)
        shuffles = self.amount("Shuffles of the labels", full=20, quick=3)
        if self.quick:
            self.cuts["null"] = "The shuffles get no leak-free estimate"
        protocols = partial(
            _on_shuffled, target=self.target, repeats=self.repeats, seed=self.seed, quick=self.quick
        )
        nulls = ucb.shuffled_null(
            self.train, protocols, shuffles=shuffles, seed=self.seed, jobs=self.jobs
        )
        caption = (
            "The paper's protocol, as inferred, chooses genes on all patients and then "
            "cross-validates. Nested, they are chosen in each fold; one with none scores 0.5."
        )
        if self._selection_departures:
            caption += f" Unlike the paper: {sentence(self._selection_departures)}."
        show_optimism(sheet, "Optimism of LogitDA", caption, published, leak_free, nulls)

    def selection(self, sheet: Sheet) -> None:
        self.cohort("validation")
        model, departure = self._model, self._selection_departures
        common = len(ucb.genes.match_genes(self.genes49, pd.Index(model.genes_)))
        note = f"{common} of them are among the paper's 49"
        sheet.claim("genes", len(model.genes_), approximate=departure, note=note)
        sheet.claim("alpha", model.alpha_, approximate=departure)
        sheet.claim("penalty", model.setting_["penalty"], approximate=departure)
        self.claim_tested(sheet, model, {"auc": "auc"}, departure)
        sheet.table("Figure 1A", model.candidates().reset_index(), "Each step's evidence, by gene.")

    def signatures(self, sheet: Sheet) -> None:
        self._cross_validate(sheet, self._single_signatures, "Table 1")

    def _cross_validate(
        self, sheet: Sheet, rows: list[Comparator], table: str, *, sizes: bool = False
    ) -> None:
        lines = []
        for row in rows:
            ids = [f"{row.id}_auc", f"{row.id}_penalty"]
            if sizes:
                ids.append(f"{row.id}_features")
            with sheet.attempt(*ids):
                cohort = self.train if row.genes or row.genes49 else self.everyone
                row.require(cohort)
                found = self.as_published(row.published(self.seed), cohort)
                departure = row.departures(cohort)
                auc = auc_of(cohort, self.refitted_comparator(row, cohort))
                penalty, features = found.model.setting_["penalty"], found.model.features_.names
                sheet.claim(
                    ids[0],
                    auc_of(cohort, found),
                    leak_free=auc,
                    approximate=departure,
                    note=row.note,
                )
                tied = _TIED if len(features) == 1 else ""
                sheet.claim(ids[1], penalty, approximate=departure, note=tied)
                if sizes:
                    sheet.claim(ids[2], len(features), approximate=departure)
                lines.append(
                    {"signature": row.label, "features": len(features), "lambda": penalty}
                    | {"auc": found.auc, "sd_over_repeats": found.repeats["auc"].std()}
                    | dict(zip(("nested_auc", "low", "high"), auc, strict=True))
                )
        if lines:
            sheet.table(f"{table}, cross-validation", pd.DataFrame(lines))
            ax = sheet.figure(
                f"{table}, drawn", "Nested AUCs, and a cross for each as published.", (6.5, 3.6)
            ).subplots()
            drawn = pd.DataFrame(lines).rename(columns={"nested_auc": "estimate"})
            ucb.pl.forest(drawn, label="signature", xlabel="ROC-AUC", null=0.5, ax=ax)
            ax.plot(drawn["auc"], ax.get_yticks(), "x", color="black")

    def signatures_tested(self, sheet: Sheet) -> None:
        if not (scores := self._test_externally(sheet, self._single_signatures, "Table 1")):
            return
        caption = "ROC curves and AUCs in the test cohort."
        left, right = sheet.figure("Figure 1C", caption, (10, 4.2)).subplots(1, 2)
        roc(left, self.test, {name: scores[name] for name in (LOGITDA, "PD-L1") if name in scores})
        aucs = {name: concordance_of(self.test, score) for name, score in scores.items()}
        table = pd.DataFrame(aucs, ["estimate", "low", "high"]).T.reset_index(names="signature")
        ucb.pl.forest(table, label="signature", xlabel="ROC-AUC", null=0.5, ax=right)

    def _test_externally(
        self, sheet: Sheet, rows: list[Comparator], table: str
    ) -> dict[str, pd.Series]:
        """Claim each model's measures in the test cohort, and return its scores there."""
        scores, lines = {}, []
        for row in rows:
            ids = {f"{row.id}_{name}": name for name in MEASURES}
            with sheet.attempt(*ids):
                row.require(self.test, self.train)
                model = row.published(self.seed).set_params(repeats=self.repeats, jobs=self.jobs)
                model.fit(self.train, self.test)
                found = self.claim_tested(sheet, model, ids, row.departures(self.train, self.test))
                scores[row.label] = scores_of(model, self.test)
                lines.append({"signature": row.label} | {k: v[0] for k, v in found.items()})
        if lines:
            sheet.table(f"{table}, test cohort", pd.DataFrame(lines), "By the paper's protocol.")
        return scores

    def combined(self, sheet: Sheet) -> None:
        self._cross_validate(sheet, _known_signatures(self.genes49), "Table 2", sizes=True)

    def combined_tested(self, sheet: Sheet) -> None:
        self._test_externally(sheet, _known_signatures(self.genes49), "Table 2")

    def differential(self, sheet: Sheet) -> None:
        table, departure = self._differential_genes, self.deseq2_departure
        has_change = "log2_fold_change" in table
        for gene in _CHANGED:
            with sheet.attempt(f"{gene}_change", f"{gene}_p"):
                self.require([gene], table.index)
                change = table["log2_fold_change" if has_change else "z_difference"][gene]
                as_claimed = change * float(sheet.published[f"{gene}_change"]) > 0
                # An adjusted p-value has no one-sided form.
                p, against = directional_p(table["p_adjusted"][gene], as_claimed, one_sided=False)
                sheet.claim(f"{gene}_p", p, approximate=departure, note=against)
                if has_change:
                    margin = Z95 * table["se"][gene]
                    interval = change, change - margin, change + margin
                    sheet.claim(f"{gene}_change", interval, approximate=departure)
                else:
                    sheet.not_run[f"{gene}_change"] = "needs values that are not z-scores"
        caption = f"{len(table)} of the 49 genes, in responders against the rest."
        ax = sheet.figure("Supplementary Figure S1", caption).subplots()
        drawn = table.rename(columns={"z_difference": "log2_fold_change"})
        named = drawn.dropna(subset="p_adjusted").index.intersection(list(_CHANGED))
        ucb.pl.volcano(drawn, label=list(named), ax=ax)
        if not has_change:
            ax.set_xlabel("Difference in z-scores")
        shown = table.drop(columns=["group", "reference"]).reset_index(names="gene")
        sheet.table("Differential expression", shown, "Adjusted over all tested genes.")

    def prognosis(self, sheet: Sheet) -> None:
        splits = {}
        for gene, level in self._expression49.items():
            # The paper puts the median itself in the high group.
            halves = pd.cut(level, [-np.inf, level.median(), np.inf], right=False, labels=_HALVES)
            if halves.nunique() == 2:
                splits[str(gene)] = ucb.tl.kaplan_meier(self.train, halves)
        table = pd.DataFrame(
            {
                gene: {"hazard_ratio": split.table["hazard_ratio"].iloc[1], "p": split.p_value}
                for gene, split in splits.items()
            }
        ).T.sort_values("p")
        table["p_adjusted"] = stats.false_discovery_control(table["p"])
        departure = coverage_note(self.genes49, self.train)
        with sheet.attempt("significant", "top"):
            require_most(self.genes49, self.train)
            sheet.claim("significant", (table["p_adjusted"] < 0.01).sum(), approximate=departure)
            sheet.claim("top", table.index[:5].isin(_PROGNOSTIC).sum(), approximate=departure)
        for gene in _PROGNOSTIC:
            with sheet.attempt(gene):
                self.require([gene], splits)
                sheet.claim(gene, table["p_adjusted"][gene], approximate=departure)
                caption = f"Overall survival by {gene}, cut at the median."
                figure = sheet.figure(f"Figure 2{'ABCDE'[_PROGNOSTIC.index(gene)]}", caption)
                ucb.pl.kaplan_meier(**splits[gene].samples, ax=figure.subplots())
        sheet.table("Supplementary Table S2", table.reset_index(names="gene"), "High against low.")
        sheet.text(
            "The genes were chosen for response in these patients, and responders live longer, "
            "so these tests are not independent of that choice."
        )

    def pathways(self, sheet: Sheet) -> None:
        require_most(self.genes49, self.train)
        # A weight's sign is no guide: ridge gives both signs to correlated genes that all rise.
        change = self._differential_genes.filter(["log2_fold_change", "z_difference"]).iloc[:, 0]
        lists = {"up": change[change > 0], "down": change[change < 0], "all": change}
        by_change = remarks(self.deseq2_departure, coverage_note(self.genes49, self.train))
        for side in ("up", "down"):
            sheet.claim(side, len(lists[side]), approximate=by_change, note=_SIGNS_NOTE)
        tables = {}
        for name, part in lists.items():
            if part.empty:
                continue
            genes = list(ucb.genes.match_genes(part.index, self.train.var_names).values())
            # The paper's terms include very large ones, such as the cell cycle.
            tables[name] = pd.concat(
                ucb.tl.over_representation(
                    genes, sets, background=self.train, min_size=5, max_size=self.train.n_vars
                )
                for sets in (*self.collections, *self.downloaded("reactome", "kegg"))
            ).sort_values("p_value", kind="stable")
            caption = f"{len(genes)} genes."
            rows = tables[name].query("overlap > 0")
            sheet.table(f"Supplementary Table S3, {name} genes", rows, caption)
        for id, (name, database, start, go) in _TERMS.items():
            if name not in tables:
                sheet.not_run[id] = f"none of the 49 genes goes {name} in responders"
                continue
            term, stand_in = _term(tables[name], database, start, go)
            if term is None:
                sheet.not_run[id] = f"needs {database} sets with this term ({option('gene_sets')})"
                continue
            p = term["p_adjusted" if database == "kegg" else "p_value"]
            departure = remarks(stand_in, by_change)
            sheet.claim(id, p, approximate=departure, note=f"{term['overlap']} genes in the term")

    def ablation(self, sheet: Sheet) -> None:
        departure = self.deseq2_departure
        model = logitda(
            domain_adaptation=False, repeats=self.repeats, seed=self.seed, jobs=self.jobs
        ).fit(self.train, self.target)
        sheet.claim("genes", len(model.genes_), approximate=departure)
        self.cohort("validation")
        if not model.genes_:
            raise NoResult(_NO_GENE_SELECTED)
        self.claim_tested(sheet, model, {"auc": "auc"}, departure)
        scores = [scores_of(each, self.test) for each in (self._model, model)]
        gain = auc_difference(self.test, *scores)
        leak_free = auc_difference(self.test, *(score.drop(self.seen) for score in scores))
        sheet.claim("gain", gain, leak_free=leak_free, approximate=departure)

    def tmb(self, sheet: Sheet) -> None:
        alone = Comparator("alone", "TMB", fields=["tmb"])
        both = Comparator("joined", "TMB", fields=["tmb"], genes49=self.genes49)
        with sheet.attempt(alone.id):
            self._leave_one_out(sheet, alone, self.everyone)
        both.require(self.train)
        calls = [
            self.as_published(alone.published(self.seed), leave_one_out=True).calls[0],
            self._leave_one_out(sheet, both, self.train),
        ]
        departure = both.departures(self.train)
        table = ucb.tl.reclassification(self.train, before=calls[0], after=calls[1])
        for id, group, other in (
            ("r_to_nr", "non-responder", "nr_to_r"),
            ("nr_to_r", "responder", "r_to_nr"),
        ):
            note = [
                f"{table[other][group]} other calls in this group turn wrong",
                _NO_LEAVE_ONE_OUT,
            ]
            sheet.claim(id, table[id][group], approximate=departure, note=note)
        caption = "Leave-one-out calls by TMB, and by TMB with the genes."
        sheet.table("Supplementary Table S4", table.reset_index(names="truth"), caption)

    def _leave_one_out(self, sheet: Sheet, row: Comparator, cohort: AnnData) -> pd.Series:
        found = self.as_published(row.published(self.seed), cohort, leave_one_out=True)
        five_fold = with_limits("an AUC of", auc_of(cohort, self.refitted_comparator(row, cohort)))
        used = (
            f"{len(found.calls)} of the {cohort.n_obs} patients have a TMB, and the paper does not "
            "say which patients it used"
        )
        note = remarks(
            used,
            _NO_LEAVE_ONE_OUT if row.genes49 else "no leak-free value by leaving one out",
            f"five folds without the leak, which is another statistic, give {five_fold}",
        )
        sheet.claim(row.id, auc_of(cohort, found), approximate=row.departures(cohort), note=note)
        return found.calls[0]

    def cell_types(self, sheet: Sheet) -> None:
        with sheet.attempt("lm22"):
            files = [sets for sets in self.gene_sets if Path(sets).is_file()]
            if not (lm22 := [s["LM22"] for s in map(ucb.io.read_gene_sets, files) if "LM22" in s]):
                raise ucb.InputError(
                    "needs the genes of CIBERSORT's licensed matrix, as a gene set named LM22 "
                    f"({option('gene_sets')})"
                )
            sheet.claim("lm22", len(ucb.genes.match_genes(self.genes49, pd.Index(lm22[0]))))
        if "cell_fractions" not in self.train.obsm:
            raise ucb.InputError("needs CIBERSORT's fractions (`uc-bridge import --fractions`)")
        fractions = pd.DataFrame(self.train.obsm["cell_fractions"])
        responder = responses(self.train)
        fractions = fractions.loc[:, fractions.nunique() > 1]
        test = stats.ttest_ind(
            fractions[responder], fractions[~responder], equal_var=False, nan_policy="omit"
        )
        table = pd.DataFrame({"t": test.statistic, "p": test.pvalue}, fractions.columns).dropna()
        table["p_adjusted"] = stats.false_discovery_control(table["p"])
        for id, pattern in (("plasma", "plasma"), ("m1", r"macrophages?[\W_]*m1")):
            cells = [cell for cell in table.index if re.search(pattern, cell, re.IGNORECASE)]
            if not cells:
                sheet.not_run[id] = "needs this cell type among the cohort's fractions"
                continue
            t, p, fdr = table.loc[cells[0]]
            p, against = directional_p(p, t >= 0)
            note = against or f"higher in responders; FDR {fdr:.2g}, and the paper's is under 0.14"
            sheet.claim(id, p, approximate=_FRACTIONS, note=note)
        caption = "Welch's test on the imported fractions. A positive t means more in responders."
        sheet.table("Cell fractions", table.sort_values("p").reset_index(names="cell"), caption)

    def recist(self, sheet: Sheet) -> None:
        if "recist" not in self.train.obs or self.train.obs["recist"].isna().all():
            raise ucb.InputError("needs 'recist', which the cohort lacks")
        groups = self.train.obs["recist"].astype(object).map(_GROUPS)
        groups = groups.astype(pd.CategoricalDtype(["CR/PR", "SD", "PD"]))
        require_most(self.genes49, self.train)
        model = ucb.models.LogitDA49().fit(self.train)
        held_out = self.refitted_logitda.scores[0]
        scores = {
            "Score by the published weights": pd.Series(
                model.score_samples(self.train), groups.index
            ),
            "Score with the genes chosen in each fold": held_out.reindex(groups.index),
        }
        tests = ucb.tl.compare_groups(pd.DataFrame(scores), groups, pairwise=True)
        tests["pair"] = [{*pair} for pair in zip(tests["first"], tests["second"], strict=True)]
        for id, pair in _PAIRS.items():
            p = tests[tests["pair"] == pair].set_index("variable")["p_value"].reindex(list(scores))
            (value, against), (leak_free, leak_free_against) = (
                directional_p(p[name], _responders_rank_higher(score, groups, pair))
                for name, score in scores.items()
            )
            sheet.claim(
                id,
                value,
                leak_free=(leak_free, math.nan, math.nan),
                approximate=coverage_note(self.genes49, self.train),
                note=remarks(
                    _RESELECTED, against, leak_free_against and f"leak-free: {leak_free_against}"
                ),
            )
        caption = f"The paper's score, and that of {LOGITDA} with genes chosen in each fold."
        axes = sheet.figure("Scores by RECIST", caption, (9, 4.2)).subplots(1, 2)
        for ax, (name, score) in zip(axes, scores.items(), strict=True):
            if score.notna().any():
                ucb.pl.boxes(score, groups, ylabel=name, ax=ax)

    def renal(self, sheet: Sheet) -> None:
        self.cohort("renal_validation")
        renal = self.renal_recipe
        sheet.claim("genes", len(renal._model.genes_), approximate=renal.deseq2_departure)
        ids = {"auc": "auc", "accuracy": "accuracy"}
        renal.claim_tested(sheet, renal._model, ids, renal.deseq2_departure)

    def other_cohorts(self, sheet: Sheet) -> None:
        with sheet.attempt("immotion150"):
            self._published_model(sheet, "immotion150", with_response(self.cohort("immotion150")))
        for role in ("gse176307", "gse111636", "gse91061"):
            with sheet.attempt(f"{role}_patients", role):
                everyone, cohort = self.cohort(role), with_response(self.cohort(role))
                # The paper's n is the whole series, except in GSE91061, of which it takes a part.
                counted = cohort if role == "gse91061" else everyone
                note = f"{cohort.n_obs} of {everyone.n_obs} samples have a response"
                sheet.claim(f"{role}_patients", counted.n_obs, note=note)
                sheet.baseline_and_auc[role] = majority_accuracy(responses(cohort)), math.nan
                self._published_model(sheet, role, cohort)

    def _published_model(self, sheet: Sheet, role: str, cohort: AnnData) -> None:
        require_most(self.genes49, cohort)
        model = ucb.models.LogitDA49().fit(cohort)
        right = (model.predict(cohort) == responses(cohort)).dropna()
        sheet.baseline_and_auc[role] = (
            majority_accuracy(responses(cohort)[right.index]),
            model_measures(model, cohort)["auc"][0],
        )
        leak_free, note = None, "no leak-free value: shared patients need imvigor210 to be found"
        if "imvigor210" in self.cohorts:
            seen = right.index.isin(shared_samples(cohort, self.cohort("imvigor210")))
            leak_free = proportion(right[~seen])
            note = ""
            if seen.any():
                note = f"the leak-free value leaves out {seen.sum()} patients of IMvigor210"
        departure = coverage_note(self.genes49, cohort)
        sheet.claim(role, proportion(right), leak_free=leak_free, approximate=departure, note=note)

    def separation(self, sheet: Sheet) -> None:
        genes = [gene for gene in _PROGNOSTIC if gene in self._expression49]
        self.require(genes or _PROGNOSTIC, genes)
        gaps = pd.DataFrame(index=_MONTHS)
        for gene in genes:
            samples = ucb.tl.kaplan_meier(
                self.train, self._expression49[gene], cut="quartiles"
            ).samples
            groups = [rows for _, rows in samples.groupby("groupby", observed=True)]
            gaps[gene] = np.abs(_survival(groups[-1]) - _survival(groups[0]))
        stand_in = "Kaplan-Meier curves of the outer quartiles stand in for condSURV's smoothing"
        departure = remarks(stand_in, coverage_note(_PROGNOSTIC, self.train))
        sheet.claim("widest", float(gaps.mean(axis=1).idxmax()), approximate=departure)
        caption = "The gap in survival between each gene's highest and lowest quartile."
        ax = sheet.figure("Supplementary Figure S2", caption, (5.5, 3.6)).subplots()
        ax.plot(gaps, label=genes if len(genes) > 1 else genes[0])
        ax.set(xlabel="Months", ylabel="Gap in overall survival", ylim=(0, None))
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)

    def recent_signatures(self, sheet: Sheet) -> None:
        with sheet.attempt("ncoa3"):
            high = self._above_median("NCOA3", "HSP90AA1", "EZH2", "CXCL9")
            self._rule(sheet, "ncoa3", ~high.drop(columns="CXCL9").all(axis=1) | high["CXCL9"])
        with sheet.attempt("pdcd1"):
            self._rule(sheet, "pdcd1", self._above_median("PDCD1", "CD69").all(axis=1))

    def _above_median(self, *genes: str) -> pd.DataFrame:
        levels = self.measured(genes).dropna()
        self.require(genes, levels.columns)
        return levels > levels.median()

    def _rule(self, sheet: Sheet, id: str, call: pd.Series) -> None:
        responder = responses(self.train)[call.index]
        accuracy = proportion(call == responder)
        note = "the rule learns from no outcome, and takes its medians from the whole cohort"
        sheet.claim(id, accuracy, leak_free=accuracy, note=note)
        sheet.baseline_and_auc[id] = majority_accuracy(responder), roc_auc_score(responder, call)

    # The cohorts, fits and helpers that several analyses share.

    def remaining_leaks(self, claim: Claim) -> Iterator[str]:
        is_cross_validated = claim.cohort == "IMvigor210" or claim.id.startswith("renal_")
        if claim.inputs != "clinical" and not is_cross_validated:
            yield "the test patients' expression, but no outcome, helps to scale or filter genes"
        if claim.id.startswith("tge8") and claim.cohort == "IMvigor210":
            yield "tGE8's genes come from an earlier study of IMvigor210"

    @cached_property
    def train(self) -> AnnData:
        return with_response(self.cohort("imvigor210"))

    @cached_property
    def everyone(self) -> AnnData:
        """The patients for claims that need no expression."""
        return with_response(self.cohort("clinical"))

    @cached_property
    def test(self) -> AnnData:
        return with_response(self.cohort("validation"))

    @cached_property
    def genes49(self) -> list[str]:
        return list(ucb.models.LogitDA49.weights().index)

    @property
    def repeats(self) -> int:
        return self.amount("Repeats of the paper's cross-validation", full=100, quick=5)

    @property
    def target(self) -> AnnData | None:
        return self.test if "validation" in self.cohorts else None

    @property
    def deseq2_departure(self) -> str:
        return "" if "counts" in self.train.layers else "limma stands in for DESeq2, without counts"

    def as_published(
        self, method: Any, cohort: AnnData | None = None, **options: Any
    ) -> PublishedGrid:
        cohort = self.train if cohort is None else cohort
        found = ucb.models.logitda_as_published(
            cohort, method, repeats=self.repeats, jobs=self.jobs, **options
        )
        if found.repeats.empty:
            raise NoResult(_NO_GENE_SELECTED)
        return found

    @cached_property
    def published(self) -> PublishedGrid:
        return self.as_published(logitda(seed=self.seed), target=self.target)

    @cached_property
    def renal_recipe(self) -> "Recipe":
        """The same steps, with the renal cohorts in the places of the urothelial ones."""
        cohorts = {"imvigor210": self.cohort("immotion150")}
        if "renal_validation" in self.cohorts:
            cohorts["validation"] = self.cohorts["renal_validation"]
        return replace(self, cohorts=cohorts)

    @property
    def refitted_repeats(self) -> int:
        return self.amount("Repeats of the leak-free cross-validation", full=5, quick=1)

    def refitted(
        self, cohort: AnnData, methods: Sequence[Balanced], target: AnnData | None = None
    ) -> Refitted:
        return refit_in_folds(cohort, methods, target, self.refitted_repeats, self.seed, self.jobs)

    @cached_property
    def refitted_logitda(self) -> Refitted:
        return self.refitted(self.train, [logitda(seed=self.seed)], self.target)

    def both_ways(self, classifier: str) -> tuple[PublishedGrid, Refitted]:
        if classifier == "ridge":
            return self.published, self.refitted_logitda
        method = logitda(classifier, seed=self.seed)
        found = self.as_published(method, target=self.target)
        return found, self.refitted(self.train, [method], self.target)

    def refitted_comparator(self, row: Comparator, cohort: AnnData) -> Refitted:
        """In place of the 49 genes, each fold takes those that LogitDA chose in it."""
        if not row.genes49:
            return self.refitted(cohort, [row.published(self.seed)])
        if not (row.genes or row.fields):
            return self.refitted_logitda
        chosen = [model.features_.names for model in self.refitted_logitda.models]
        return self.refitted(cohort, [row.with_genes(genes, self.seed) for genes in chosen])

    @cached_property
    def seen(self) -> pd.Index:
        """The test samples whose patients are, or may be, in the training cohort."""
        return shared_samples(self.test, self.train)

    def claim_tested(
        self, sheet: Sheet, model: Balanced, ids: Mapping[str, str], departure: Remarks
    ) -> dict[str, Interval]:
        """Claim measures in the test cohort. Only patients who were trained on can leak there."""
        found = leak_free = model_measures(model, self.test)
        note = ""
        if len(self.seen):
            leak_free = model_measures(model, self.test[self.test.obs_names.drop(self.seen)])
            note = f"the leak-free value leaves out {len(self.seen)} samples of training patients"
        baseline = majority_accuracy(responses(self.test)[scores_of(model, self.test).notna()])
        for id, name in ids.items():
            sheet.claim(
                id, found[name], leak_free=leak_free[name], approximate=departure, note=note
            )
            if name == "accuracy":
                sheet.baseline_and_auc[id] = baseline, found["auc"][0]
        return found

    def measured(self, genes: Iterable[str]) -> pd.DataFrame:
        """log2(TPM + 1), or else `X`, for those of the genes that the training cohort has."""
        found = ucb.genes.match_genes(genes, self.train.var_names)
        x = log_expression(self.train, list(found.values()))
        table = pd.DataFrame(x, self.train.obs_names, list(found))
        return table.loc[:, table.nunique() > 1]

    @staticmethod
    def require(genes: Iterable[str], measured: Iterable[str]) -> None:
        have = set(measured)
        if lacking := [gene for gene in genes if gene not in have]:
            raise ucb.InputError(f"needs {some(lacking)}, absent or too low in this cohort")

    @property
    def _selection_departures(self) -> list[str]:
        return remarks(self.deseq2_departure, _NO_TARGET if self.target is None else "")

    @property
    def _model(self) -> ucb.models.LogitDA:
        assert isinstance(self.published.model, ucb.models.LogitDA)
        return self.published.model

    @property
    def _single_signatures(self) -> list[Comparator]:
        return [Comparator("ours", LOGITDA, genes49=self.genes49), *_known_signatures()]

    @cached_property
    def _differential_genes(self) -> pd.DataFrame:
        """Responders against the rest, for those of the 49 genes that are measured."""
        method = "limma" if self.deseq2_departure else "deseq2"
        # Some of the paper's genes, such as GABRA3, are too rare to pass an expression filter.
        table = ucb.tl.differential(
            self.train, "responder", method=method, expressed_only=False, jobs=self.jobs
        )
        found = ucb.genes.match_genes(self.genes49, table.index)
        return table.loc[list(found.values())].set_axis(list(found)).sort_values("p_value")

    @cached_property
    def _expression49(self) -> pd.DataFrame:
        levels = self.measured(self.genes49)
        if not levels.shape[1]:
            raise ucb.InputError("needs the 49 genes, and the cohort has none")
        return levels


def logitda(classifier: str = "ridge", **options: Any) -> ucb.models.LogitDA:
    """The paper's method, without this project's fallback to genes that fail the FDR."""
    return ucb.models.LogitDA(classifier, min_genes=0, **options)


def require_most(genes: Sequence[str], *cohorts: AnnData) -> None:
    """Refuse a gene list of which too little is measured to approximate the paper's."""
    if genes and len(_measured_in_all(genes, cohorts)) < MIN_COVERAGE * len(genes):
        raise ucb.InputError(
            f"needs {MIN_COVERAGE:.0%} of a list, and {coverage_note(genes, *cohorts)}"
        )


def _measured_in_all(genes: Sequence[str], cohorts: Sequence[AnnData]) -> set[str]:
    return set(genes).intersection(*(ucb.genes.match_genes(genes, c.var_names) for c in cohorts))


def coverage_note(genes: Sequence[str], *cohorts: AnnData) -> str:
    """Says how many of a list's genes the cohorts have, unless they have all."""
    found = _measured_in_all(genes, cohorts)
    return f"{len(found)} of the {len(genes)} genes are measured" if set(genes) - found else ""


def refit_in_folds(
    cohort: AnnData,
    methods: Sequence[Balanced],
    target: AnnData | None,
    repeats: int,
    seed: int,
    jobs: int | None,
) -> Refitted:
    """The first rounds of the paper's folds. `methods` has one method for all, or one for each.

    As in the paper's cross-validation, genes are filtered against `target` and never against the
    held-out fold, and that fold is scaled as the training patients are.
    """
    folds = repeated_folds(cohort, repeats, seed)
    tests = [(r, own == fold) for r, own in enumerate(folds) for fold in np.unique(own)]
    tasks = [(method, test) for method, (_, test) in zip(cycle(methods), tests)]
    # Only repeated choices of genes take long enough to count.
    label = "Fitting" if isinstance(methods[0], ucb.models.LogitDA) and repeats > 1 else None
    models = run_tasks(
        _fit_without, (cohort, target), tasks, jobs=jobs, progress=label, software=software
    )
    scores = pd.DataFrame(np.nan, cohort.obs_names, range(repeats))
    calls = scores > 0
    for model, (repeat, test) in zip(models, tests, strict=True):
        scores.loc[test, repeat] = own = model.score_samples(cohort[test])
        calls.loc[test, repeat] = own > model.threshold_
    used, y = scores.notna().all(axis=1).to_numpy(), responses(cohort).to_numpy(dtype=float)
    scores, calls = scores[used], calls[used]
    rows = [
        summarise_calls(scores[r].to_numpy(), calls[r].to_numpy(), y[used], folds[r][used])
        for r in range(repeats)
    ]
    return Refitted(pd.DataFrame(rows), scores, calls, models)


def _fit_without(
    shared: tuple[AnnData, AnnData | None], task: tuple[Balanced, np.ndarray]
) -> Balanced:
    (cohort, target), (method, test) = shared, task
    model: Balanced = clone(method).fit(cohort[~test].copy(), target)
    model.features_ = model.training_features_
    return model


def auc_of(cohort: AnnData, found: PublishedGrid | Refitted) -> Interval:
    mean = float(found.repeats["auc"].mean())
    return concordance_of(cohort, found.scores[0], value=mean, cross_validated=True)


def accuracy_of(cohort: AnnData, found: PublishedGrid | Refitted) -> Interval:
    is_right = found.calls.eq(responses(cohort)[found.calls.index], axis=0)
    return proportion(is_right.mean(axis=1), cross_validated=True)


def _on_shuffled(
    cohort: AnnData, *, target: AnnData | None, repeats: int, seed: int, quick: bool
) -> tuple[float, ...]:
    method = logitda(seed=seed)
    found = ucb.models.logitda_as_published(cohort, method, target=target, repeats=repeats, jobs=1)
    if quick:
        return (found.auc,)
    return found.auc, refit_in_folds(cohort, [method], target, 1, seed, 1).repeats["auc"].item()


def _known_signatures(genes49: Sequence[str] = ()) -> list[Comparator]:
    rows = [Comparator("pdl1", "PD-L1", fields=["pdl1_ic"], genes49=genes49)]
    for id, (name, signature) in _KNOWN.items():
        listed = ucb.models.SignatureRidge(signature).needs().gene_lists[signature]
        # The paper's data lacked HLA-E.
        rows.append(
            Comparator(id, name, [gene for gene in listed if gene != "HLA-E"], genes49=genes49)
        )
    return rows


def _term(table: pd.DataFrame, database: str, start: str, go: str) -> tuple[pd.Series | None, str]:
    """The paper's term under MSigDB's name for it, or else a stand-in, which is then named."""
    words = table["gene_set"].str.lower().str.replace(r"[\W_]+", " ", regex=True)
    if len(own := table[words.str.match(f"{database} {start}")]):
        return own.iloc[0], ""
    is_go = table["gene_set"].str.endswith(f"({go})")
    for near in (table[is_go], table[words.str.match(rf"(\w+ )?{start}")]):
        if len(near):
            return near.iloc[0], f"'{near['gene_set'].iloc[0]}' stands in for the paper's term"
    return None, ""


def _survival(rows: pd.DataFrame) -> np.ndarray:
    times = stats.CensoredData.right_censored(rows["time"], rows["event"] == 0)
    return np.asarray(stats.ecdf(times).sf.evaluate(_MONTHS))


def _responders_rank_higher(score: pd.Series, groups: pd.Series, pair: set[str]) -> bool:
    """Whether responders rank higher in this pair. Of SD and PD, the paper claims no difference."""
    ranks = score[groups.isin(pair)].rank()
    return "CR/PR" not in pair or bool(ranks[groups == "CR/PR"].mean() >= ranks.mean())
