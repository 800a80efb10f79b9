"""The recipe for LogitDA and its 49-gene signature."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.errors import option, some
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.logitda import PublishedGrid
from uc_bridge.papers.catalogue import Claim
from uc_bridge.papers.recipe import (
    MEASURES,
    BaseRecipe,
    HeldOut,
    Sheet,
    directional_p,
    majority_accuracy,
    model_measures,
    patient_count,
    proportion,
    remarks,
    responses,
    sentence,
    show_optimism,
    with_response,
)
from uc_bridge.pp.scales import log_expression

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
_RESELECTED = "the leak-free model chooses its own genes in place of the 49"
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

    def leak_free(self) -> ucb.models.Method:
        selected = logitda() if self.genes49 else None
        if selected is not None and self.name == LOGITDA:
            return selected
        return ucb.models.SignatureRidge(self.genes, fields=self.fields, selected=selected)

    def require(self, *cohorts: AnnData) -> None:
        for genes in (self.genes49, self.genes):
            require_most(genes, *cohorts)

    def departures(self, *cohorts: AnnData) -> list[str]:
        lists = (coverage_note(genes, *cohorts) for genes in (self.genes, self.genes49))
        return remarks(_STAND_INS.get(self.id, ""), *lists)


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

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
        names = {"ridge": LOGITDA, "lasso": "Lasso", "svm": "SVM", "rf": "Random forest"}
        others = {
            name: logitda(kind, seed=self.seed) for kind, name in names.items() if name != LOGITDA
        }
        published, nested, rows = self.published, self.nested(others), []
        for kind, name in names.items():
            held_out = self.nested_logitda if name == LOGITDA else nested
            found = (
                published
                if name == LOGITDA
                else self.as_published(others[name], target=self.target)
            )
            means, auc = found.repeats.mean(), held_out.measure(name, "auc")
            rows.append(
                {"classifier": name, **means, "nested_auc": auc["estimate"], **auc[["low", "high"]]}
            )
            sheet.baseline_and_auc[f"{kind}_accuracy"] = (
                majority_accuracy(responses(self.train)),
                means["auc"],
            )
            for measure in ("auc", "accuracy") if kind in ("ridge", "lasso") else ():
                sheet.claim(
                    f"{kind}_{measure}",
                    means[measure],
                    leak_free=held_out.measure(name, measure),
                    approximate=self._selection_departures,
                )
        caption = "Means over the repeats of the paper's protocol, and the nested AUC."
        sheet.table("Supplementary Table S1", pd.DataFrame(rows), caption)

    def optimism(self, sheet: Sheet) -> None:
        published = self.published.auc
        shuffles = self.amount("Shuffles of the labels", full=20, quick=10)
        both = partial(_both_aucs, target=self.target, repeats=self.repeats, seed=self.seed)
        nulls = ucb.shuffled_null(
            self.train, both, shuffles=shuffles, seed=self.seed, jobs=self.jobs
        )
        caption = (
            "The paper's protocol, as inferred, chooses genes on all patients and then "
            "cross-validates. Nested, they are chosen in each fold; one with none scores 0.5."
        )
        if self._selection_departures:
            caption += f" Unlike the paper: {sentence(self._selection_departures)}."
        nested = self.nested_logitda.measure(LOGITDA, "auc")
        show_optimism(sheet, "Optimism of LogitDA", caption, published, nested, nulls)

    def selection(self, sheet: Sheet) -> None:
        test, model, departure = self.test, self._model, self._selection_departures
        common = len(ucb.genes.match_genes(self.genes49, pd.Index(model.genes_)))
        note = f"{common} of them are among the paper's 49"
        sheet.claim("genes", len(model.genes_), approximate=departure, note=note)
        sheet.claim("alpha", model.alpha_, approximate=departure)
        sheet.claim("penalty", model.setting_["penalty"], approximate=departure)
        auc = self.validated({LOGITDA: logitda()}, sheet).measure(LOGITDA, "auc")
        sheet.claim("auc", model_measures(model, test)["auc"], leak_free=auc, approximate=departure)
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
                auc = self.nested({row.label: row.leak_free()}, cohort).measure(row.label, "auc")
                penalty, features = found.model.setting_["penalty"], found.model.features_.names
                sheet.claim(ids[0], found.auc, leak_free=auc, approximate=departure, note=row.note)
                tied = _TIED if len(features) == 1 else ""
                sheet.claim(ids[1], penalty, approximate=departure, note=tied)
                if sizes:
                    sheet.claim(ids[2], len(features), approximate=departure)
                lines.append(
                    {"signature": row.label, "features": len(features), "lambda": penalty}
                    | {"auc": found.auc, "sd_over_repeats": found.repeats["auc"].std()}
                    | {"nested_auc": auc["estimate"], "low": auc["low"], "high": auc["high"]}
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
        held_out = self._test_externally(sheet, self._single_signatures, "Table 1")
        curves = held_out.predictions()
        caption = "Leak-free ROC curves and AUCs in the test cohort."
        left, right = sheet.figure("Figure 1C", caption, (10, 4.2)).subplots(1, 2)
        if len(shown := curves[curves["method"].isin([LOGITDA, "PD-L1"])]):
            ucb.pl.roc(shown, ax=left)
        ucb.pl.forest(held_out.aucs(), xlabel="ROC-AUC", null=0.5, ax=right)

    def _test_externally(self, sheet: Sheet, rows: list[Comparator], table: str) -> HeldOut:
        held_out, lines = self.validated({row.label: row.leak_free() for row in rows}, sheet), []
        for row in rows:
            with sheet.attempt(*(f"{row.id}_{name}" for name in MEASURES)):
                row.require(self.train, self.test)
                model = row.published(self.seed).set_params(repeats=self.repeats, jobs=self.jobs)
                found = model_measures(model.fit(self.train, self.test), self.test)
                scored = pd.notna(model.score_samples(self.test))
                sheet.baseline_and_auc[f"{row.id}_accuracy"] = (
                    majority_accuracy(responses(self.test)[scored]),
                    found["auc"],
                )
                for name, value in found.items():
                    sheet.claim(
                        f"{row.id}_{name}",
                        value,
                        leak_free=held_out.measure(row.label, name),
                        approximate=row.departures(self.train, self.test),
                        note=row.note,
                    )
                lines.append({"signature": row.label, **found})
        if lines:
            sheet.table(f"{table}, test cohort", pd.DataFrame(lines), "By the paper's protocol.")
        return held_out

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
                    sheet.claim(f"{gene}_change", change, approximate=departure)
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
                for sets in self.collections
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
        if not model.genes_:
            raise ucb.InputError(_NO_GENE_SELECTED)
        without = model_measures(model, self.test)["auc"]
        methods = {LOGITDA: logitda(), "No filter": model.set_params(repeats=1, jobs=1)}
        held_out = self.validated(methods, sheet)
        auc = held_out.measure("No filter", "auc")
        sheet.claim("auc", without, leak_free=auc, approximate=departure)
        gain = model_measures(self._model, self.test)["auc"] - without
        sheet.claim(
            "gain",
            gain,
            leak_free=held_out.auc_difference(LOGITDA, "No filter"),
            approximate=departure,
        )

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
        nested = self.nested({row.label: row.leak_free() for row in (alone, both)})
        departure = both.departures(self.train)
        table = ucb.tl.reclassification(self.train, before=calls[0], after=calls[1])
        held_out = nested.predictions().pivot(
            index=["sample", "repeat"], columns="method", values="call"
        )
        held_out = held_out.reindex(columns=[alone.label, both.label]).dropna().astype(bool)
        responder = responses(self.train)
        for id, group, truth in (
            ("r_to_nr", "non-responder", False),
            ("nr_to_r", "responder", True),
        ):
            corrected = (held_out[alone.label] != truth) & (held_out[both.label] == truth)
            corrected = corrected.groupby("sample").mean()
            leak_free = patient_count(
                corrected[responder[corrected.index] == truth], cross_validated=True
            )
            turned_wrong = table["r_to_nr" if truth else "nr_to_r"][group]
            note = remarks(
                f"as published, {turned_wrong} other calls in this group turn wrong", both.note
            )
            sheet.claim(id, table[id][group], leak_free=leak_free, approximate=departure, note=note)
        caption = "Leave-one-out calls by TMB, and by TMB with the genes."
        sheet.table("Supplementary Table S4", table.reset_index(names="truth"), caption)

    def _leave_one_out(self, sheet: Sheet, row: Comparator, cohort: AnnData) -> pd.Series:
        found = self.as_published(row.published(self.seed), cohort, leave_one_out=True)
        auc = self.nested({row.label: row.leak_free()}, cohort).measure(row.label, "auc")
        used = (
            f"{len(found.calls)} of the {cohort.n_obs} patients have a TMB, and the paper does not "
            "say which patients it used"
        )
        note = remarks(used, row.note)
        sheet.claim(row.id, found.auc, leak_free=auc, approximate=row.departures(cohort), note=note)
        return found.calls[0]

    def cell_types(self, sheet: Sheet) -> None:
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
        held_out = self.nested_logitda.predictions().groupby("sample")["quantile"].mean()
        scores = {
            "Score by the published weights": pd.Series(
                model.score_samples(self.train), groups.index
            ),
            "Nested score, as a rank in its fold": held_out.reindex(groups.index),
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
                note=remarks(against, leak_free_against and f"leak-free: {leak_free_against}"),
            )
        caption = f"The paper's score, and that of {LOGITDA} with genes chosen in each fold."
        axes = sheet.figure("Scores by RECIST", caption, (9, 4.2)).subplots(1, 2)
        for ax, (name, score) in zip(axes, scores.items(), strict=True):
            if score.notna().any():
                ucb.pl.boxes(score, groups, ylabel=name, ax=ax)

    def other_cohorts(self, sheet: Sheet) -> None:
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
            model_measures(model, cohort)["auc"],
        )
        leak_free, note = None, "no leak-free value: shared patients need imvigor210 to be found"
        if "imvigor210" in self.cohorts:
            found = ucb.overlap(self.cohort("imvigor210"), cohort)
            seen = right.index.isin(pd.concat([found.pairs, found.possible])["sample_b"])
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
        if claim.inputs != "clinical":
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
            raise ucb.InputError(_NO_GENE_SELECTED)
        return found

    @cached_property
    def published(self) -> PublishedGrid:
        return self.as_published(logitda(seed=self.seed), target=self.target)

    def _compare(
        self, cohort: AnnData, methods: Mapping[str, Any], **options: Any
    ) -> ucb.Comparison:
        return ucb.compare(
            cohort, methods, seed=self.seed, jobs=self.jobs, progress=False, **options
        )

    def nested(
        self, methods: Mapping[str, Any], cohort: AnnData | None = None, **options: Any
    ) -> HeldOut:
        repeats = self.amount("Repeats of nested cross-validation", full=5, quick=1)
        cohort = self.train if cohort is None else cohort
        return HeldOut(self._compare(cohort, methods, **{"repeats": repeats} | options))

    @cached_property
    def nested_logitda(self) -> HeldOut:
        return self.nested({LOGITDA: logitda()})

    def validated(self, methods: Mapping[str, Any], sheet: Sheet) -> HeldOut:
        # Only the external rows are read, so cross-validation is minimal.
        result = self._compare(self.train, methods, validate=self.test, repeats=1, folds=2)
        if shared := result.overlap["sample_b"].nunique():
            sheet.text(
                f"{shared} of the {self.test.n_obs} test samples are, or may be, of patients in "
                "the training cohort. The as-published models were fitted on them too, and the "
                "leak-free ones were not."
            )
        return HeldOut(result, external=True)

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


def _both_aucs(
    cohort: AnnData, *, target: AnnData | None, repeats: int, seed: int
) -> tuple[float, float]:
    method = logitda(seed=seed)
    found = ucb.models.logitda_as_published(cohort, method, target=target, repeats=repeats, jobs=1)
    nested = ucb.compare(cohort, {LOGITDA: method}, repeats=1, seed=seed, jobs=1, progress=False)
    return found.auc, HeldOut(nested).measure(LOGITDA, "auc")["estimate"]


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
