"""The OMC paper: its cohorts and the optimism of its search here, the other parts mixed in."""

from functools import partial

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.omc.genes import Genes
from uc_bridge.papers.omc.microenvironment import Microenvironment
from uc_bridge.papers.omc.study import LEARNERS, ROLES, measures, responded, row_of
from uc_bridge.papers.omc.validating import Validating
from uc_bridge.papers.optimism import show_optimism
from uc_bridge.papers.recipe import Sheet

_MEASURES = {"MCC": ("mcc", 0.0), "ROC-AUC": ("roc_auc", 0.5)}
_LEVELS = {"recist": "RECIST", "sex": "Sex", "ecog": "ECOG", "pdl1_ic": "PD-L1 on immune cells"}
_BURDENS = {"tmb": "TMB", "tnb": "Neoantigens"}


class Recipe(Validating, Genes, Microenvironment):
    def patients(self, sheet: Sheet) -> None:
        columns = {}
        for role, source in zip(ROLES, ("clinical", "snyder"), strict=True):
            ids = [f"{role}_{what}" for what in ("samples", "graded", "responders", "rate")]
            with sheet.attempt(*ids):
                cohort = self.cohort(source)
                truth = responded(cohort)
                found = (cohort.n_obs, len(truth), truth.sum(), truth.mean())
                for id, value in zip(ids, found, strict=True):
                    sheet.claim(id, value)
                columns[role] = _characteristics(cohort[truth.index])
        if columns:
            table = pd.DataFrame(columns).fillna("").rename_axis("Characteristic").reset_index()
            sheet.table("Table 1, the patients", table, "Those with known response.")
        sheet.text(
            "Figure 1 is a diagram of the steps below. The Methods also name five folds and "
            "leave-one-out, for which the text gives no result; OMC(folds=) runs either."
        )

    def independence(self, sheet: Sheet) -> None:
        found = ucb.overlap(self.cohort("snyder"), self.cohort("imvigor210"))
        shared = bool(found.patients)
        note = "patients who are shared by parts of two cohorts are shared by the whole of them"
        sheet.claim("patients", found.patients, note=note * shared, holds_in_whole=shared)
        sheet.claim("genes", self.merged.n_vars)
        sheet.text(" ".join(found.summary().splitlines()))
        if len(found.pairs):
            pairs = found.pairs.set_axis(["Validation", "Discovery", "Evidence"], axis=1)
            caption = "The as-published models are trained and tested on these patients."
            sheet.table("Patients in both cohorts", pairs, caption)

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
        counts = cohort.obs[field].value_counts().sort_index() if field in cohort.obs else None
        if counts is not None:
            levels = (f"{str(level).removesuffix('.0')}: {n}" for level, n in counts.items())
            cells[label] = ", ".join(levels)
    for field, label in _BURDENS.items():
        if len(known := pd.Series(ucb.cohort.numeric(cohort, field)).dropna()):
            unit = ucb.cohort.info(cohort).field_units.get(field, "unit unknown")
            cells[f"{label}, median"] = f"{known.median():.3g} ({unit}; {len(known)} known)"
    return pd.Series(cells)
