"""Single markers in IMvigor210: Figures 2 and 3."""

import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.primus.panels import by_response, cox, record, response_boxes, roc, survival
from uc_bridge.papers.primus.patients import (
    PHENOTYPES,
    among,
    basal,
    clonality,
    labels,
    once_each,
    phenotypes,
    responses,
)
from uc_bridge.papers.primus.shared import NORMALISED, RAW, Shared
from uc_bridge.papers.recipe import Sheet


class Trial(Shared):
    def trial_patients(self, sheet: Sheet) -> None:
        cohort = self.cohort("clinical")
        unlike = "the paper counted its download from the EGA, not the public table"
        sheet.claim("patients", ucb.cohort.count_patients(cohort), approximate=unlike)
        with sheet.attempt(*PHENOTYPES):
            counts = once_each(cohort, phenotypes(cohort)).value_counts()
            note = f"{counts.sum()} patients have a phenotype in this cohort"
            for phenotype, count in counts.items():
                sheet.claim(str(phenotype), count, approximate=unlike, note=note)
        responder = responses(cohort)
        held = ucb.models.primus_holdout(cohort, seed=self.seed)[responder.index]
        for name, part in (("holdout", responder[held]), ("train", responder[~held])):
            sheet.claim(name, len(part))
            sheet.claim(f"{name}_responders", part.sum())
            sheet.claim(f"{name}_others", (~part).sum())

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
        sheet.claim("patients", len(once_each(self.trial, clones)))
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
            found, direction = by_response(self.trial, score), True if id == "normalised" else None
            record(sheet, id, found, favourable=direction, approximate=self.other_matrix)
            left, right = sheet.figure(f"Figure {place}, {name}", "Response.", (9, 4)).subplots(
                1, 2
            )
            response_boxes(left, self.trial, score)
            roc(right, self.trial, {name: score})
            with sheet.attempt():
                name = f"Figure {curves}, survival by {name}"
                survival(sheet, name, "All patients.", self.trial, score)
        self._judge(sheet, "Figure 2G and K, the signatures", pd.DataFrame(scores))
        ratio, cd8 = self.ratio("imvigor210"), scores[NORMALISED]
        name = "Figure 2L, IgG1/IgA and CD8"
        record(sheet, "crossed", survival(sheet, name, "All patients.", self.trial, ratio, cd8))
        tests = cox(sheet, "Table S2, IMvigor210", self.trial, ratio, cd8)
        for id, found in zip(("cox_ratio", "cox_cd8"), tests, strict=True):
            record(sheet, id, found, favourable=True)

    def pdl1(self, sheet: Sheet) -> None:
        level = self.pdl1_level
        names = level.map({0: "IC0", 1: "IC1", 2: "IC2/3"}).astype("category").rename("PD-L1")
        responder = responses(self.trial)
        rates = responder.groupby(names[responder.index], observed=True).agg(
            ["size", "sum", "mean"]
        )
        rates.columns = ["patients", "responders", "response_rate"]
        sheet.table("Figure 3, response by PD-L1", rates.reset_index())
        self._judge(sheet, "Figure 3, PD-L1 as a score", level.to_frame())
        survival(sheet, "Figure 3, survival by PD-L1", "All patients.", self.trial, names)

    @property
    def pdl1_level(self) -> pd.Series:
        level = np.minimum(ucb.cohort.numeric(self.trial, "pdl1_ic"), 2)
        if np.isnan(level).all():
            raise ucb.InputError("needs the PD-L1 level on immune cells, in the column 'pdl1_ic'")
        return pd.Series(level, index=self.trial.obs_names, name="PD-L1")

    def _judge(self, sheet: Sheet, name: str, scores: pd.DataFrame) -> None:
        rows = ucb.compare(
            self.trial, [], scores=scores, repeats=1, seed=self.seed, jobs=self.jobs, progress=False
        ).metrics.query("metric == 'roc_auc'")
        caption = "ROC-AUC for response, with its 95% interval."
        sheet.table(name, rows[["method", "estimate", "low", "high", "n"]], caption)
