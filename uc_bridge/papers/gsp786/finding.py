"""Sections 2.1 to 3.2: the classes are found, described, and sought in other cohorts."""

import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.gsp786.classes import CLASSES, ILLUMINA, KEY, Classes
from uc_bridge.papers.gsp786.staging import high_grade_t1, invasive
from uc_bridge.papers.measures import with_response
from uc_bridge.papers.recipe import MissingCohort, Sheet, joined

_NAMED_GENES = ["FGFR3", "CCND1", "E2F1", "FOXM1", "CCNB1", "CCNE1"]
_STAGES = "the stages and grades are this file's; the paper's came from supplements or authors"


class Finding(Classes):
    def patients(self, sheet: Sheet) -> None:
        with sheet.attempt("cnuh", "cnuh_nmibc", "cnuh_mibc", "t1_high", "total"):
            if not self.is_cnuh(self.cnuh):
                raise MissingCohort("validation", "GSE13507")
            cohort = self.cohort(self.cnuh)
            whole = self.paper.roles["discovery"].samples
            part = f"{cohort.n_obs} of {whole} samples were given" if cohort.n_obs < whole else ""
            sheet.claim("cnuh", cohort.n_obs, approximate=part)
            with sheet.attempt("total"):
                others = ("yush", "uhl", "ssh", "tcga", "uromol")
                total = cohort.n_obs + sum(self.cohort(role).n_obs for role in others)
                sheet.claim(
                    "total", total + with_response(self.cohort("clinical")).n_obs, approximate=part
                )
            unlike = joined(part, _STAGES)
            sheet.claim("cnuh_nmibc", (~invasive(cohort)).sum(), approximate=unlike)
            sheet.claim("cnuh_mibc", invasive(cohort).sum(), approximate=unlike)
            sheet.claim("t1_high", len(high_grade_t1(cohort)), approximate=unlike)
        for role in ("yush", "uhl", "ssh", "uromol"):
            with sheet.attempt(f"{role}_nmibc", f"{role}_mibc"):
                deep = invasive(self.cohort(role))
                sheet.claim(f"{role}_nmibc", (~deep).sum(), approximate=_STAGES)
                sheet.claim(f"{role}_mibc", deep.sum(), approximate=_STAGES)
        with sheet.attempt("imvigor210"):
            sheet.claim("imvigor210", with_response(self.cohort("clinical")).n_obs)
        sheet.claim("tcga", self.cohort("tcga").n_obs)
        sheet.claim("pooled", self.cohort("tcga").n_obs + self.cohort("uromol").n_obs)

    def variable_genes(self, sheet: Sheet) -> None:
        roles = ("discovery", *ILLUMINA)
        for role in roles:
            with sheet.attempt(role):
                sheet.claim(role, len(ucb.tl.variable_genes(self.cohort(role))))
        sheet.claim("common", len(ucb.tl.variable_genes(*map(self.cohort, roles))))

    def classifier(self, sheet: Sheet) -> None:
        found = self.subtypes
        chosen = found.sam[found.sam["selected"]]
        self.record(sheet, "matched", len(set(CLASSES) & set(found.pam.classes)))
        self.record(sheet, "union", chosen["gene"].nunique())
        self.record(sheet, "approved", chosen.loc[chosen["approved"], "gene"].nunique())
        self.record(sheet, "genes", len(found.genes))
        self.record(sheet, "threshold", found.pam.threshold)
        sheet.text(
            "The paper's genes and centroids are not available, so the classes are found afresh "
            f"in '{found.cohort_name}'. A cluster takes a name of the paper only by its markers."
            + "".join(f" Note: {note}." for note in found.notes)
        )
        core = found.clusters[found.clusters["core"]].groupby("name")["silhouette"]
        table = core.agg(["size", "mean"]).set_axis(["core samples", "mean silhouette"], axis=1)
        table = found.markers.join(table).reset_index()
        sheet.table("Markers of each class", table, "Mean z-scores; empty if too few are measured.")
        caption = "PAM's error. The same samples gave the clusters and genes, so it is optimistic."
        ax = sheet.figure("Supplementary Figure 3d", caption, (7, 4.5)).subplots()
        ucb.pl.pam_error(found.pam, ax=ax)
        sheet.table(
            "Classifier", found.pam.centroids.rename_axis("gene").reset_index(), "Centroids."
        )

    def classes(self, sheet: Sheet) -> None:
        role = self.cnuh
        cohort = self.classified(role)
        self.heat_map(sheet, "Figure 1a", role, "invasiveness", "grade", "progression")
        self.cross_table(sheet, role, "invasiveness", "grade")
        for number, name in enumerate(CLASSES, start=1):
            with sheet.attempt(f"size_{number}", f"share_{number}"):
                self.record(sheet, f"size_{number}", self.members(role, name).sum(), on=role)
                self.record_share(sheet, f"share_{number}", self.members(role, name), on=role)
        for id, name, wanted in (("mibc_1", "class 1", True), ("nmibc_4", "class 4", False)):
            with sheet.attempt(id):
                inside = self.members(role, name)
                deep = invasive(cohort).filter(inside.index[inside])
                self.record_share(sheet, id, deep == wanted, on=role)
        inside = self.members(role, "class 3").filter(high_grade_t1(cohort))
        self.record_share(sheet, "t1_high_3", inside, on=role)

    def biology(self, sheet: Sheet) -> None:
        cohort, found = self.classified("discovery"), self.subtypes
        with sheet.attempt():
            caption = "The genes that the paper names for classes 2 and 3."
            ax = sheet.figure("Supplementary Figure 5", caption, (10, 4.5)).subplots()
            genes = ucb.genes.match_genes(_NAMED_GENES, cohort.var_names)
            if not genes:
                raise ucb.InputError(f"'{found.cohort_name}' has none of {', '.join(_NAMED_GENES)}")
            values = cohort[:, list(genes.values())].to_df()
            ucb.pl.boxes(values, cohort.obs[KEY], ylabel="Expression", ax=ax)
        chosen = found.sam[found.sam["selected"]]
        tables = []
        for (name, up), rows in chosen.groupby(["class", chosen["score"] > 0]):
            with sheet.attempt():
                table = ucb.tl.over_representation(
                    rows["gene"], self.sets, background=found.variable_genes
                )
                tables.append(table.head(3).assign(group=name, side="up" if up else "down"))
        if tables:
            columns = ["group", "side", "gene_set", "overlap", "fold_enrichment", "p_adjusted"]
            caption = "The three leading sets for each class's raised and lowered genes."
            sheet.table("Supplementary Table 3", pd.concat(tables)[columns], caption)

    def rna_seq(self, sheet: Sheet) -> None:
        for role in ("tcga", "uromol"):
            with sheet.attempt():
                self.heat_map(sheet, "Figure 1b", role, "mrna_subtype", "grade")
                self.cross_table(sheet, role, "mrna_subtype")
        # The paper counts all of TCGA as muscle-invasive.
        all_deep = pd.Series(True, self.cohort("tcga").obs_names)
        for name, id, wanted in (("class 1", "mibc_1", True), ("class 4", "nmibc_4", False)):
            with sheet.attempt(size := f"size_{name[-1]}", id):
                inside = pd.concat([self.members(role, name) for role in ("tcga", "uromol")])
                self.record(sheet, size, inside.sum())
                deep = pd.concat([all_deep, invasive(self.cohort("uromol"))])
                self.record_share(sheet, id, deep.filter(inside.index[inside]) == wanted)

    def other_cohorts(self, sheet: Sheet) -> None:
        for role in ("yush", "uhl", "ssh"):
            with sheet.attempt(role):
                self.record(sheet, role, len(set(CLASSES) & set(self.classified(role).obs[KEY])))
                self.heat_map(sheet, "Supplementary Figure 7", role, "grade")
                self.cross_table(sheet, role)
        if "validation" in self.cohorts and self.cnuh != "validation":
            self.heat_map(sheet, "Supplementary Figure 7", "validation", "grade")
            self.cross_table(sheet, "validation")
