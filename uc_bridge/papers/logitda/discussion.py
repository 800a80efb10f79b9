"""The predictions in the paper's discussion: TMB, RECIST groups, other cohorts and signatures."""

import math

import pandas as pd
from anndata import AnnData
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.papers.direction import directed
from uc_bridge.papers.logitda.comparators import Row
from uc_bridge.papers.logitda.study import OURS, Study, absent, require_most
from uc_bridge.papers.measures import baseline, number, responses, share, tested, with_response
from uc_bridge.papers.recipe import Sheet, joined

_GROUPS = {"CR": "CR/PR", "PR": "CR/PR", "SD": "SD", "PD": "PD"}
_PAIRS = {"sd_pd": {"SD", "PD"}, "response_sd": {"CR/PR", "SD"}, "response_pd": {"CR/PR", "PD"}}


def _responders_lead(score: pd.Series, groups: pd.Series, pair: set[str]) -> bool:
    """Whether responders rank higher in this pair. Of SD and PD, the paper claims no difference."""
    ranks = score[groups.isin(pair)].rank()
    return "CR/PR" not in pair or bool(ranks[groups == "CR/PR"].mean() >= ranks.mean())


class Discussion(Study):
    def tmb(self, sheet: Sheet) -> None:
        alone = Row("alone", "TMB", fields=["tmb"])
        both = Row("joined", "TMB", fields=["tmb"], genes49=self.genes49)
        with sheet.attempt(alone.id):
            self._leave_one_out(sheet, alone, self.everyone)
        both.require(self.train)
        calls = [
            self.as_published(alone.published(self.seed), leave_one_out=True).calls[0],
            self._leave_one_out(sheet, both, self.train),
        ]
        nested = self.nested({row.label: row.leak_free() for row in (alone, both)})
        unlike = both.unlike(self.train)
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
            mended = (held_out[alone.label] != truth) & (held_out[both.label] == truth)
            mended = mended.groupby("sample").mean()
            clean = number(mended[responder[mended.index] == truth], cross_validated=True)
            spoilt = table["r_to_nr" if truth else "nr_to_r"][group]
            note = joined(f"as published, {spoilt} other calls in this group turn wrong", both.note)
            sheet.claim(id, table[id][group], leak_free=clean, approximate=unlike, note=note)
        caption = "Leave-one-out calls by TMB, and by TMB with the genes."
        sheet.table("Supplementary Table S4", table.reset_index(names="truth"), caption)

    def _leave_one_out(self, sheet: Sheet, row: Row, cohort: AnnData) -> pd.Series:
        found = self.as_published(row.published(self.seed), cohort, leave_one_out=True)
        auc = self.nested({row.label: row.leak_free()}, cohort).measure(row.label, "auc")
        used = (
            f"{len(found.calls)} of the {cohort.n_obs} patients have a TMB, and the paper does not "
            "say which patients it used"
        )
        note = joined(used, row.note)
        sheet.claim(row.id, found.auc, leak_free=auc, approximate=row.unlike(cohort), note=note)
        return found.calls[0]

    def recist(self, sheet: Sheet) -> None:
        if "recist" not in self.train.obs or self.train.obs["recist"].isna().all():
            raise ucb.InputError("needs 'recist', which the cohort lacks")
        groups = self.train.obs["recist"].astype(object).map(_GROUPS)
        groups = groups.astype(pd.CategoricalDtype(["CR/PR", "SD", "PD"]))
        require_most(self.genes49, self.train)
        model = ucb.models.LogitDA49().fit(self.train)
        held_out = self.nested_ours.predictions().groupby("sample")["quantile"].mean()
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
            (value, against), (clean, clean_against) = (
                directed(p[name], _responders_lead(score, groups, pair))
                for name, score in scores.items()
            )
            sheet.claim(
                id,
                value,
                leak_free=(clean, math.nan, math.nan),
                approximate=absent(self.genes49, self.train),
                note=joined(against, clean_against and f"leak-free: {clean_against}"),
            )
        caption = f"The paper's score, and that of {OURS} with genes chosen in each fold."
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
                sheet.beside[role] = baseline(responses(cohort)), math.nan
                self._published_model(sheet, role, cohort)

    def _published_model(self, sheet: Sheet, role: str, cohort: AnnData) -> None:
        require_most(self.genes49, cohort)
        model = ucb.models.LogitDA49().fit(cohort)
        right = (model.predict(cohort) == responses(cohort)).dropna()
        sheet.beside[role] = baseline(responses(cohort)[right.index]), tested(model, cohort)["auc"]
        clean, note = None, "no leak-free value: shared patients need imvigor210 to be found"
        if "imvigor210" in self.cohorts:
            found = ucb.overlap(self.cohort("imvigor210"), cohort)
            seen = right.index.isin(pd.concat([found.pairs, found.possible])["sample_b"])
            clean = share(right[~seen])
            note = f"the leak-free value leaves out {seen.sum()} patients of IMvigor210" * bool(
                seen.any()
            )
        unlike = absent(self.genes49, cohort)
        sheet.claim(role, share(right), leak_free=clean, approximate=unlike, note=note)

    def recent_signatures(self, sheet: Sheet) -> None:
        with sheet.attempt("ncoa3"):
            high = self._above_median("NCOA3", "HSP90AA1", "EZH2", "CXCL9")
            self._rule(sheet, "ncoa3", ~high.drop(columns="CXCL9").all(axis=1) | high["CXCL9"])
        with sheet.attempt("pdcd1"):
            self._rule(sheet, "pdcd1", self._above_median("PDCD1", "CD69").all(axis=1))

    def _rule(self, sheet: Sheet, id: str, call: pd.Series) -> None:
        responder = responses(self.train)[call.index]
        accuracy = share(call == responder)
        note = "the rule learns from no outcome, and takes its medians from the whole cohort"
        sheet.claim(id, accuracy, leak_free=accuracy, note=note)
        sheet.beside[id] = baseline(responder), roc_auc_score(responder, call)

    def _above_median(self, *genes: str) -> pd.DataFrame:
        levels = self.measured(genes).dropna()
        self.require(genes, levels.columns)
        return levels > levels.median()
