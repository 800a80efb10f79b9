"""Section 3.5: class 3 and the response to atezolizumab."""

import re
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

import uc_bridge as ucb
from uc_bridge.papers.gsp786.classes import KEY
from uc_bridge.papers.gsp786.prognosis import Prognosis
from uc_bridge.papers.optimism import show_optimism
from uc_bridge.papers.recipe import Sheet

_NO_REFIT = "no leak-free value: this is a test of classes that were learned without any outcome"
_TGF_BETA = re.compile(r"tgf.?b|transforming.growth.factor.beta", re.IGNORECASE)
_TERMS = {"tc": "pdl1_tc", "ic": "pdl1_ic", "tmb": "log10(tmb + 1)", "subtype": f"{KEY}: class 3"}


class Immunotherapy(Prognosis):
    def response(self, sheet: Sheet) -> None:
        cohort = self.classified("imvigor210")
        self.heat_map(sheet, "Figure 4a", "imvigor210", "recist", "pdl1_ic", "pdl1_tc", "Lund2")
        rates = ucb.tl.subtype_response(cohort, groupby=KEY)
        rows = rates.rename_axis("class").reset_index()
        caption = f"Across all classes, Fisher's p = {rates.attrs['p_value']:.2g}."
        ax = sheet.figure("Figure 4b", caption, (8, 2.8)).subplots()
        ucb.pl.forest(
            rows.assign(estimate=rows["rate"]), label="class", xlabel="Response rate", ax=ax
        )
        sheet.table("Response by class", rows, "Each class is tested against the rest.")
        with sheet.attempt("fisher"):
            if not self.members("imvigor210", "class 3").any():
                raise ucb.InputError("no patient of IMvigor210 falls in class 3")
            row = rates.loc["class 3"]
            note = f"{row['responders']:.0f} of {row['n']:.0f} respond; {_NO_REFIT}"
            self.record_p(
                sheet, "fisher", row["p_value"], as_claimed=row["odds_ratio"] > 1, note=note
            )
        self.curves(sheet, "Figure 4c", "imvigor210", cohort, "os")
        p, more_deaths = self.class_3_against_rest("imvigor210", cohort, "os")
        self.record_p(sheet, "survival", p, as_claimed=not more_deaths, note=_NO_REFIT)

    def tgf_beta(self, sheet: Sheet) -> None:
        inside = self.members("imvigor210", "class 3").map({True: "class 3", False: "rest"})
        sets = {name: genes for name, genes in self.sets.items() if _TGF_BETA.search(name)}
        if not sets:
            raise ucb.InputError("needs a gene set that is named after TGF-beta")
        ranking = ucb.tl.differential(self.treated, inside, group="class 3", jobs=self.jobs)
        result = ucb.tl.gsea(ranking, sets, seed=self.seed, jobs=self.jobs)
        largest = max(result.sets, key=lambda name: len(result.sets[name]))
        caption = (
            "Class 3 against the rest of IMvigor210, in the largest TGF-beta set. Low TGF-beta is "
            "one of the marks by which class 3 is named here, so this is no independent finding."
        )
        ax = sheet.figure("Supplementary Figure 10a", caption, (6, 4)).subplots()
        ucb.pl.running_score(result, largest, ax=ax)
        sheet.table("TGF-beta sets", result.table.drop(columns="genes"))

    def logistic(self, sheet: Sheet) -> None:
        self.members("imvigor210", "class 3")
        fit = ucb.tl.subtype_logistic(self.treated, groupby=KEY, firth=False)
        sheet.table("Table 1", fit.reset_index(), "Logistic regression of response.")
        for id, term in _TERMS.items():
            row, note = fit.loc[term], _NO_REFIT if id == "subtype" else ""
            interval = (row["coefficient"], np.log(row["low"]), np.log(row["high"]))
            self.record(sheet, f"{id}_coefficient", interval, note=note)
            for column in ("se", "z"):
                self.record(sheet, f"{id}_{column}", row[column])
            if id in ("tmb", "subtype"):
                note = note or "more responders at a higher TMB"
                self.record_p(
                    sheet, f"{id}_p_value", row["p_value"], as_claimed=row["z"] > 0, note=note
                )
            else:
                self.record(sheet, f"{id}_p_value", row["p_value"])

    def optimism(self, sheet: Sheet) -> None:
        cohort = self.treated
        sheet.text(
            "The paper's steps are run on IMvigor210 itself, once on all patients and once inside "
            "each training fold, and the posterior of class 3 scores response. These are other "
            "classes than those above, and no claim is read from them."
        )
        whole = ucb.models.Gsp(seed=self.seed).fit(cohort)
        if whole.classifier_ is None:
            sheet.text("On all patients those steps find no class 3, so there is nothing to score.")
            return
        scores = pd.Series(whole.score_samples(cohort), cohort.obs_names, name="all patients")
        repeats = self.amount("Repeats of cross-validation", full=5, quick=1)
        result = ucb.compare(
            cohort, ["gsp"], repeats=repeats, seed=self.seed, jobs=self.jobs, progress=False
        )
        nested = result.metrics.query("metric == 'roc_auc'").iloc[0]
        if nested["status"] != "ok":
            raise ucb.InputError(nested["note"])
        at_once = pd.DataFrame({"sample": scores.index, "score": scores, "repeat": 0, "fold": 0})
        shuffles = self.amount("Shuffles", full=200, quick=50)
        nulls = [
            ucb.shuffled_null(
                cohort[:, :1],
                partial(_auc, each),
                shuffles=shuffles,
                seed=self.seed,
                jobs=self.jobs,
            )
            for each in (at_once, result.predictions)
        ]
        caption = (
            "'As published' is the fit to all patients. The genes are chosen without outcomes, so "
            "shuffling the labels needs no refit, and both nulls should lie at one half."
        ) + (f" Nested: {nested['note']}." if nested["note"] else "")
        pairs = list(zip(*nulls, strict=True))
        show_optimism(
            sheet, "Optimism of the subtypes", caption, _auc(at_once, cohort), nested, pairs
        )


def _auc(predictions: pd.DataFrame, cohort: AnnData) -> float:
    """The ROC-AUC within each fold, averaged."""
    responder = pd.Series(ucb.cohort.outcome(cohort, "response").event == 1, cohort.obs_names)
    areas = []
    for _, fold in predictions.dropna(subset="score").groupby(["repeat", "fold"]):
        responds = responder[fold["sample"]].to_numpy()
        if 0 < responds.sum() < len(fold):
            wins = stats.mannwhitneyu(fold["score"][responds], fold["score"][~responds]).statistic
            areas.append(wins / (responds.sum() * (~responds).sum()))
    return float(np.mean(areas))
