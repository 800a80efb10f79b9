"""The published score against survival. `derivation` and `biology` hold the other analyses."""

import math

import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.direction import directed
from uc_bridge.papers.recipe import Sheet, joined
from uc_bridge.papers.risk8.biology import Biology
from uc_bridge.papers.risk8.derivation import Derivation
from uc_bridge.papers.risk8.scored import (
    NAMES,
    UNSEEN,
    halves,
    hazard_p,
    ratio,
    survival_claims,
    time_roc,
)

_GENES = ("ANXA1", "IL22", "IL9R", "KLRK1", "LRP1", "NRG3", "SEMA6D", "STAP2")


def _risk_p(model: pd.DataFrame) -> tuple[float, str]:
    row = model.loc["risk score"]
    return directed(row["p_value"], row["coefficient"] > 0, one_sided=False)


class Recipe(Derivation, Biology):
    def patients(self, sheet: Sheet) -> None:
        for role, source in zip(NAMES, ("tcga", "clinical"), strict=True):
            with sheet.attempt(role):
                cohort = self.cohort(source)
                known = ucb.cohort.outcome(cohort, "os").known.sum()
                sheet.claim(role, known, note=f"the file has {cohort.n_obs} samples")

    def single_genes(self, sheet: Sheet) -> None:
        for role in filter(self.cohorts.__contains__, NAMES):
            if (table := ucb.models.risk8_expression(self.followed(role))).size:
                ax = sheet.figure(f"Supplementary Figure 1, {NAMES[role]}", "", (7, 3.2)).subplots()
                ax.boxplot([table[gene].dropna() for gene in table], tick_labels=list(table))
                ax.set_ylabel("Expression, as scored")
        cohort = self.followed("tcga")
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
        cohort = self.followed("tcga")
        table = ucb.models.risk8_expression(cohort)
        if absent := [gene for gene in _GENES if gene not in table]:
            raise ucb.InputError(f"needs {', '.join(absent)} in TCGA")
        model = ucb.tl.cox(cohort, [table[gene] for gene in table])
        unlike = "fitted on all patients, as the paper's training set is not published"
        for gene, row in model.table.iterrows():
            sheet.claim(f"{gene}_weight", row["coefficient"], approximate=unlike)
            sheet.claim(f"{gene}_hr", ratio(row), approximate=unlike)
            hazard_p(sheet, str(gene), row["p_value"], row["coefficient"] > 0, unlike)
        ax = sheet.figure("Table 1", "The eight genes in one Cox model.", (8, 3.8)).subplots()
        ucb.pl.cox_forest(model, ax=ax)

    def tcga_survival(self, sheet: Sheet) -> None:
        self._survival(sheet, "tcga", "3C", [12, 36, 60])

    def treated_survival(self, sheet: Sheet) -> None:
        self._survival(sheet, "imvigor210", "3D", [6, 12, 18])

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
            NAMES[role],
            leak_free=self.held_out("hazard_ratio") if role == "tcga" else True,
            approximate=scored.unlike_group,
            note=self.held_out_note if role == "tcga" else UNSEEN,
        )
        time_roc(scored.cohort, scored.risk, horizons, right)

    def independence(self, sheet: Sheet) -> None:
        scored = self.scored("tcga")
        cohort, factors = scored.cohort, ["age", "sex", "stage"]
        ranks = self.nested.predictions.groupby("sample")["quantile"].mean().rename("risk score")
        note = f"leak-free is the p-value of held-out ranks from {self.refitted}"
        for id, others in (("alone", []), ("adjusted", factors)):
            with sheet.attempt(id):
                p, against = _risk_p(ucb.tl.cox(cohort, [scored.risk, *others]).table)
                clean = math.nan
                if ranks.nunique() > 1:
                    clean, _ = _risk_p(ucb.tl.cox(cohort, [ranks, *others]).table)
                sheet.claim(
                    id,
                    p,
                    leak_free=(clean, math.nan, math.nan),
                    approximate=scored.unlike_score,
                    note=joined(against, note),
                )
        models = {
            "alone": pd.concat(ucb.tl.cox(cohort, [t]).table for t in (scored.risk, *factors)),
            "together": ucb.tl.cox(cohort, [scored.risk, *factors]).table,
        }
        rows = pd.concat(models, names=["model", "term"])[
            ["hazard_ratio", "low", "high", "p_value"]
        ]
        sheet.table("Supplementary Table 1", rows.reset_index(), "The published score in TCGA.")

    def tcga_tmb(self, sheet: Sheet) -> None:
        self._within_tmb(sheet, "tcga", "tcga", "5A to 5C")

    def treated_tmb(self, sheet: Sheet) -> None:
        self._within_tmb(sheet, "imvigor210", "clinical", "5D to 5F")

    def _within_tmb(self, sheet: Sheet, role: str, everyone: str, numbers: str) -> None:
        """TMB alone is judged in `everyone`, since it needs no expression."""
        cohort, tmb = self.followed(everyone), halves(self.tmb(everyone))
        caption = f"{NAMES[role]} by TMB, and by risk group within each half of TMB."
        figure = sheet.figure(f"Figures {numbers}", caption, (13, 4.8))
        ax, unlike = figure.add_subplot(1, 3, 1), self.unlike_tmb(everyone)
        note = "only TMB's median comes from these patients, so the two values are one"
        survival_claims(
            sheet, "tmb", cohort, tmb, ax, "By TMB", leak_free=True, approximate=unlike, note=note
        )
        scored, tmb, unlike = self.scored(role), halves(self.tmb(role)), self.unlike_tmb(role)
        for place, half in enumerate(("high", "low"), start=2):
            survival_claims(
                sheet,
                half,
                scored.cohort,
                scored.group.where(tmb == half),
                figure.add_subplot(1, 3, place),
                f"By risk, at {half} TMB",
                leak_free=self.held_out("hazard_ratio", half) if role == "tcga" else True,
                approximate=joined(scored.unlike_group, unlike),
                note=self.held_out_note if role == "tcga" else UNSEEN,
            )

    def joint_model(self, sheet: Sheet) -> None:
        scored = self.scored("imvigor210")
        model = ucb.tl.cox(scored.cohort, [scored.risk, self.tmb("imvigor210")])
        per_mb = ucb.cohort.info(scored.cohort).field_units.get("tmb") == "per-mb"
        unlike = joined(scored.unlike_score, "" if per_mb else "TMB is not known to be per Mb")
        for id, (_, row) in zip(("risk", "tmb"), model.table.iterrows(), strict=True):
            hazard = ratio(row)
            sheet.claim(f"{id}_hr", hazard, leak_free=hazard, approximate=unlike, note=UNSEEN)
            hazard_p(sheet, id, row["p_value"], row["coefficient"] > 0, unlike)
        ucb.pl.cox_forest(model, ax=sheet.figure("Table 2", "IMvigor210.", (8, 2.2)).subplots())

    def response(self, sheet: Sheet) -> None:
        sheet.text("The paper says that a low score goes with response, and gives no number.")
        cohort = self.cohort("imvigor210")
        metrics = ucb.compare(cohort, "risk8,tmb", seed=self.seed, jobs=self.jobs).metrics
        rows = metrics[(metrics["metric"] == "roc_auc") | (metrics["status"] != "ok")]
        rows = rows[["method", "estimate", "low", "high", "n", "note"]]
        sheet.table("ROC-AUC for response", rows, "Above 0.5, responders have the lower risk.")
