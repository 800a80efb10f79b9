"""Tables 1 and 2: known signatures as ridge models, alone and joined to the 49 genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.logitda.study import OURS, Study, absent, logitda, require_most
from uc_bridge.papers.measures import MEASURES, HeldOut, baseline, responses, tested
from uc_bridge.papers.recipe import Sheet, joined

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


@dataclass(frozen=True)
class Row:
    """A row of a table. The 49 genes came from IMvigor210, so a leak-free fit chooses anew."""

    id: str
    name: str
    genes: Sequence[str] = ()
    fields: Sequence[str] = ()
    genes49: Sequence[str] = ()

    @property
    def label(self) -> str:
        return f"{self.name} + {OURS}" if self.genes49 and self.name != OURS else self.name

    @property
    def note(self) -> str:
        return _RESELECTED if self.genes49 else ""

    def published(self, seed: int) -> ucb.models.SignatureRidge:
        genes = [*self.genes, *["logitda49"] * bool(self.genes49)]
        return ucb.models.SignatureRidge(genes, fields=self.fields, seed=seed)

    def leak_free(self) -> ucb.models.Method:
        selected = logitda() if self.genes49 else None
        if selected is not None and self.name == OURS:
            return selected
        return ucb.models.SignatureRidge(self.genes, fields=self.fields, selected=selected)

    def require(self, *cohorts: AnnData) -> None:
        for genes in (self.genes49, self.genes):
            require_most(genes, *cohorts)

    def unlike(self, *cohorts: AnnData) -> str:
        lists = (absent(genes, *cohorts) for genes in (self.genes, self.genes49))
        return joined(_STAND_INS.get(self.id, ""), *lists)


def _known(genes49: Sequence[str] = ()) -> list[Row]:
    rows = [Row("pdl1", "PD-L1", fields=["pdl1_ic"], genes49=genes49)]
    for id, (name, signature) in _KNOWN.items():
        listed = ucb.models.SignatureRidge(signature).needs().gene_lists[signature]
        # The paper's data lacked HLA-E.
        rows.append(Row(id, name, [gene for gene in listed if gene != "HLA-E"], genes49=genes49))
    return rows


class Comparators(Study):
    @property
    def _alone(self) -> list[Row]:
        return [Row("ours", OURS, genes49=self.genes49), *_known()]

    def signatures(self, sheet: Sheet) -> None:
        self._cross_validate(sheet, self._alone, "Table 1")

    def signatures_tested(self, sheet: Sheet) -> None:
        held_out = self._test(sheet, self._alone, "Table 1")
        curves = held_out.predictions()
        caption = "Leak-free ROC curves and AUCs in the test cohort."
        left, right = sheet.figure("Figure 1C", caption, (10, 4.2)).subplots(1, 2)
        if len(shown := curves[curves["method"].isin([OURS, "PD-L1"])]):
            ucb.pl.roc(shown, ax=left)
        ucb.pl.forest(held_out.aucs(), xlabel="ROC-AUC", null=0.5, ax=right)

    def combined(self, sheet: Sheet) -> None:
        self._cross_validate(sheet, _known(self.genes49), "Table 2", sizes=True)

    def combined_tested(self, sheet: Sheet) -> None:
        self._test(sheet, _known(self.genes49), "Table 2")

    def _cross_validate(
        self, sheet: Sheet, rows: list[Row], table: str, *, sizes: bool = False
    ) -> None:
        lines = []
        for row in rows:
            ids = [f"{row.id}_{name}" for name in ("auc", "penalty", "features")[: 2 + sizes]]
            with sheet.attempt(*ids):
                cohort = self.train if row.genes or row.genes49 else self.everyone
                row.require(cohort)
                found, unlike = (
                    self.as_published(row.published(self.seed), cohort),
                    row.unlike(cohort),
                )
                auc = self.nested({row.label: row.leak_free()}, cohort).measure(row.label, "auc")
                penalty, features = found.model.setting_["penalty"], found.model.features_.names
                sheet.claim(ids[0], found.auc, leak_free=auc, approximate=unlike, note=row.note)
                tied = _TIED if len(features) == 1 else ""
                sheet.claim(ids[1], penalty, approximate=unlike, note=tied)
                if sizes:
                    sheet.claim(ids[2], len(features), approximate=unlike)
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

    def _test(self, sheet: Sheet, rows: list[Row], table: str) -> HeldOut:
        held_out, lines = self.validated({row.label: row.leak_free() for row in rows}, sheet), []
        for row in rows:
            with sheet.attempt(*(f"{row.id}_{name}" for name in MEASURES)):
                row.require(self.train, self.test)
                model = row.published(self.seed).set_params(repeats=self.repeats, jobs=self.jobs)
                found = tested(model.fit(self.train, self.test), self.test)
                scored = pd.notna(model.score_samples(self.test))
                sheet.beside[f"{row.id}_accuracy"] = (
                    baseline(responses(self.test)[scored]),
                    found["auc"],
                )
                for name, value in found.items():
                    sheet.claim(
                        f"{row.id}_{name}",
                        value,
                        leak_free=held_out.measure(row.label, name),
                        approximate=row.unlike(self.train, self.test),
                        note=row.note,
                    )
                lines.append({"signature": row.label, **found})
        if lines:
            sheet.table(f"{table}, test cohort", pd.DataFrame(lines), "By the paper's protocol.")
        return held_out
