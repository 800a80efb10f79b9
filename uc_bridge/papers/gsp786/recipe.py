"""Song et al. 2019: four molecular subtypes, of which class 3 responds to atezolizumab."""

import re
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

import uc_bridge as ucb
from uc_bridge.papers.recipe import (
    BaseRecipe,
    Interval,
    MissingCohort,
    NoResult,
    Remarks,
    Sheet,
    directional_p,
    observed_over_expected,
    proportion,
    remarks,
    show_optimism,
    with_limits,
    with_response,
)

if TYPE_CHECKING:
    from uc_bridge.tl.subtypes import Subtypes

KEY = "gsp_class"
"""The column of `obs` for the class. A user's cohort may well have a `subtype` of its own."""
CLASSES = ("class 1", "class 2", "class 3", "class 4")
ILLUMINA = ("yush", "ssh")
_MARKER_GENES = ["FGFR3", "CCND1", "E2F1", "FOXM1", "CCNB1", "CCNE1"]
_STAGES = "the stages and grades are this file's; the paper's came from supplements or authors"
_ENDPOINTS = {
    "os": "Overall survival",
    "dss": "Cancer-specific survival",
    "pfs": "Progression-free survival",
}
_MUTATED_GENES = ["TP53", "RB1", "FGFR3", "BRCA1"]
_NO_REFIT = "no leak-free value: this is a test of classes that were learned without any outcome"
_TGF_BETA = re.compile(r"tgf.?b|transforming.growth.factor.beta", re.IGNORECASE)
_TERMS = {"tc": "pdl1_tc", "ic": "pdl1_ic", "tmb": "log10(tmb + 1)", "subtype": f"{KEY}: class 3"}


class Recipe(BaseRecipe):
    # The analyses, in the paper's order.

    def patients(self, sheet: Sheet) -> None:
        with sheet.attempt("cnuh", "cnuh_nmibc", "cnuh_mibc", "t1_high", "total"):
            if not self.is_cnuh(self.cnuh_role):
                raise MissingCohort("validation", "GSE13507")
            cohort = self.cohort(self.cnuh_role)
            whole = self.paper.roles["discovery"].samples
            part = f"{cohort.n_obs} of {whole} samples were given" if cohort.n_obs < whole else ""
            sheet.claim("cnuh", cohort.n_obs, approximate=part)
            with sheet.attempt("total"):
                others = ("yush", "uhl", "ssh", "tcga", "uromol")
                total = cohort.n_obs + sum(self.cohort(role).n_obs for role in others)
                total += with_response(self.cohort("clinical")).n_obs
                sheet.claim("total", total, approximate=part)
            departure = remarks(part, _STAGES)
            sheet.claim("cnuh_nmibc", (~invasive(cohort)).sum(), approximate=departure)
            sheet.claim("cnuh_mibc", invasive(cohort).sum(), approximate=departure)
            sheet.claim("t1_high", len(high_grade_t1(cohort)), approximate=departure)
        for role in ("yush", "uhl", "ssh", "uromol"):
            with sheet.attempt(f"{role}_nmibc", f"{role}_mibc"):
                is_invasive = invasive(self.cohort(role))
                sheet.claim(f"{role}_nmibc", (~is_invasive).sum(), approximate=_STAGES)
                sheet.claim(f"{role}_mibc", is_invasive.sum(), approximate=_STAGES)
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
        key = dict.fromkeys(found.markers, "The class's mean z-score over this programme's genes.")
        sheet.table(
            "Markers of each class", table, "Empty where too few genes are measured.", key=key
        )
        caption = "PAM's error. The same samples gave the clusters and genes, so it is optimistic."
        ax = sheet.figure("Supplementary Figure 3d", caption, (7, 4.5)).subplots()
        ucb.pl.pam_error(found.pam, ax=ax)
        sheet.table(
            "Classifier", found.pam.centroids.rename_axis("gene").reset_index(), "Centroids."
        )

    def classes(self, sheet: Sheet) -> None:
        role = self.cnuh_role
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
                is_invasive = invasive(cohort).filter(inside.index[inside])
                self.record_share(sheet, id, is_invasive == wanted, on=role)
        inside = self.members(role, "class 3").filter(high_grade_t1(cohort))
        self.record_share(sheet, "t1_high_3", inside, on=role)

    def biology(self, sheet: Sheet) -> None:
        cohort, found = self.classified("discovery"), self.subtypes
        with sheet.attempt():
            caption = "The genes that the paper names for classes 2 and 3."
            ax = sheet.figure("Supplementary Figure 5", caption, (10, 4.5)).subplots()
            genes = ucb.genes.match_genes(_MARKER_GENES, cohort.var_names)
            if not genes:
                raise ucb.InputError(
                    f"'{found.cohort_name}' has none of {', '.join(_MARKER_GENES)}"
                )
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
        tcga_invasive = pd.Series(True, self.cohort("tcga").obs_names)
        for name, id, wanted in (("class 1", "mibc_1", True), ("class 4", "nmibc_4", False)):
            size = f"size_{name[-1]}"
            with sheet.attempt(size, id):
                inside = pd.concat([self.members(role, name) for role in ("tcga", "uromol")])
                self.record(sheet, size, inside.sum())
                is_invasive = pd.concat([tcga_invasive, invasive(self.cohort("uromol"))])
                self.record_share(sheet, id, is_invasive.filter(inside.index[inside]) == wanted)
        inside = pd.concat([self.members(role, "class 1") for role in ("tcga", "uromol")])
        is_invasive = pd.concat([tcga_invasive, invasive(self.cohort("uromol"))])
        counted = inside.index[inside].intersection(is_invasive.index[is_invasive])
        self.record_share(sheet, "papillary_1", papillary(self.cohort("tcga")).filter(counted))

    def other_cohorts(self, sheet: Sheet) -> None:
        for role in ("yush", "uhl", "ssh"):
            with sheet.attempt(role):
                self.record(sheet, role, len(set(CLASSES) & set(self.classified(role).obs[KEY])))
                self.heat_map(sheet, "Supplementary Figure 7", role, "grade")
                self.cross_table(sheet, role)
        if "validation" in self.cohorts and self.cnuh_role != "validation":
            self.heat_map(sheet, "Supplementary Figure 7", "validation", "grade")
            self.cross_table(sheet, "validation")

    def survival(self, sheet: Sheet) -> None:
        for panel, id in zip("abcd", ("cnuh", "yush", "uhl", "ssh"), strict=True):
            with sheet.attempt(id):
                role = self.cnuh_role if id == "cnuh" else id
                p, best = self.curves(sheet, f"Figure 2{panel}", role, self.classified(role), "dss")
                self.require_classes(*CLASSES)
                p, against = directional_p(p, best == "class 1", one_sided=False)
                self.record(sheet, id, p, on=role, note=remarks(f"{best} lives longest", against))
        if "validation" in self.cohorts and self.cnuh_role != "validation":
            self.curves(sheet, "Figure 2", "validation", self.classified("validation"), "dss")

    def progression(self, sheet: Sheet) -> None:
        for panel, role in zip("efg", ("uhl", "ssh", "uromol"), strict=True):
            with sheet.attempt(role):
                is_invasive = invasive(self.cohort(role))
                early = self.classified(role)[is_invasive.index[~is_invasive]]
                self.curves(sheet, f"Figure 2{panel}", role, early, "pfs")
                p, more_events, effect = self.class_3_against_rest(role, early, "pfs")
                note = f"{early.n_obs} non-muscle-invasive tumours"
                self.record_p(sheet, role, p, as_claimed=more_events, note=note, effect=effect)

    def mutations(self, sheet: Sheet) -> None:
        frequent = ucb.tl.frequent_genes(self.cohort("tcga"))
        departure = "the paper does not say which of UCSC Xena's sets of calls it used"
        sheet.claim("frequent", len(frequent), approximate=departure)
        cohort = self.classified("tcga")
        named = {gene: [gene] for gene in _MUTATED_GENES}
        repair = {"DNA repair": ucb.tl.mutation_groups()["DNA repair"]}
        shown = {gene: [gene] for gene in frequent[:15]} | named | repair
        caption = "The most often mutated genes, those that the paper names, and any repair gene."
        ax = sheet.figure("Figure 3", caption, (12, 7)).subplots()
        ucb.pl.oncoprint(cohort, shown, groupby=KEY, ax=ax)
        table = ucb.tl.mutation_frequency(cohort, named | repair, groupby=KEY, seed=self.seed)
        sheet.table("Mutations by class", table.filter(regex="^(frequency|test|p_)").reset_index())

        with sheet.attempt("load_3"):
            loads = ucb.tl.load_by_group(cohort, groupby=KEY)
            sheet.table("Mutation load by class", loads.rename_axis("class").reset_index())
            if not self.members("tcga", "class 3").any() or "class 3" not in loads.index:
                raise NoResult("no sequenced patient falls in class 3")
            row = loads.loc["class 3"]
            effect = f"a median of {row['median']:g} mutations"
            self.record_p(
                sheet,
                "load_3",
                row["p_value"],
                as_claimed=row["statistic"] > 0,
                note="",
                effect=effect,
            )
        tp53 = ucb.tl.mutation_status(cohort, "TP53")["TP53"]
        for number in (3, 4):
            with sheet.attempt(f"tp53_{number}"):
                inside = self.members("tcga", f"class {number}")
                self.record_share(sheet, f"tp53_{number}", tp53[inside.index[inside]])

        self._between_pairs(sheet, "fgfr3", "tcga", "FGFR3", more_in="1-2")

    def _between_pairs(self, sheet: Sheet, id: str, role: str, gene: str, *, more_in: str) -> None:
        """Claim that a gene is mutated more often in classes 1 and 2, or in 3 and 4."""
        cohort = self.classified(role)
        self.require_classes(*CLASSES)
        early = self.members(role, "class 1", "class 2")
        cohort.obs["gsp_pair"] = pd.Series(np.where(early, "1-2", "3-4"), early.index)
        row = ucb.tl.mutation_frequency(cohort, gene, groupby="gsp_pair").iloc[0]
        first, second = row["frequency: 1-2"], row["frequency: 3-4"]
        note = f"{first:.0%} against {second:.0%}"
        as_claimed = (first > second) == (more_in == "1-2")
        self.record_p(sheet, id, row["p_value"], as_claimed=as_claimed, note=note)

    def uromol_mutations(self, sheet: Sheet) -> None:
        if "sequenced" not in self.cohort("uromol").obs:
            raise ucb.InputError(
                "needs UROMOL's variant calls, which are under controlled access at the EGA "
                "(`uc-bridge import --mutations`)"
            )
        self._between_pairs(sheet, "tp53", "uromol", "TP53", more_in="3-4")
        cohort, inside = self.classified("uromol"), self.members("uromol", "class 1")
        mutated = ucb.tl.mutation_status(cohort, "FGFR3")["FGFR3"]
        self.record_share(sheet, "fgfr3_1", mutated[inside.index[inside]])
        table = ucb.tl.mutation_frequency(cohort, "FGFR3", groupby=KEY, seed=self.seed)
        self.record(sheet, "fgfr3", table["p_value"].iloc[0])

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
                raise NoResult("no patient of IMvigor210 falls in class 3")
            row = rates.loc["class 3"]
            note = [f"{row['responders']:.0f} of {row['n']:.0f} respond", _NO_REFIT]
            self.record_p(
                sheet,
                "fisher",
                row["p_value"],
                as_claimed=row["odds_ratio"] > 1,
                note=note,
                effect=with_limits("response rate", tuple(row[["rate", "low", "high"]])),
            )
        self.curves(sheet, "Figure 4c", "imvigor210", cohort, "os")
        p, more_deaths, effect = self.class_3_against_rest("imvigor210", cohort, "os")
        self.record_p(
            sheet, "survival", p, as_claimed=not more_deaths, note=_NO_REFIT, effect=effect
        )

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
        cohort = self.classified("imvigor210")
        self.require_classes("class 3")
        fit = ucb.tl.subtype_logistic(cohort, groupby=KEY, firth=False)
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
                    sheet,
                    f"{id}_p_value",
                    row["p_value"],
                    as_claimed=row["z"] > 0,
                    note=note,
                    effect=with_limits("odds ratio", tuple(np.exp(interval))),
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
        in_sample = pd.DataFrame({"sample": scores.index, "score": scores, "repeat": 0, "fold": 0})
        shuffles = self.amount("Shuffles", full=200, quick=50)
        nulls = [
            ucb.shuffled_null(
                cohort[:, :1],
                partial(_mean_fold_auc, each),
                shuffles=shuffles,
                seed=self.seed,
                jobs=self.jobs,
            )
            for each in (in_sample, result.predictions)
        ]
        caption = (
            "'As published' is the fit to all patients. The genes are chosen without outcomes, so "
            "shuffling the labels needs no refit, and both nulls should lie at one half."
        )
        if nested["note"]:
            caption += f" Nested: {nested['note']}."
        pairs = list(zip(*nulls, strict=True))
        show_optimism(
            sheet,
            "Optimism of the subtypes",
            caption,
            _mean_fold_auc(in_sample, cohort),
            nested,
            pairs,
        )

    # The cohorts, fits and helpers that several analyses share.

    @cached_property
    def subtypes(self) -> "Subtypes":
        return ucb.tl.train_subtypes(
            self.cohort("discovery"),
            also_variable_in=[self.cohorts[role] for role in ILLUMINA if role in self.cohorts],
            permutations=self.amount("SAM's permutations", full=100, quick=20),
            seed=self.seed,
            key=KEY,
        )

    @cached_property
    def cnuh_role(self) -> str:
        """The role that holds the CNUH cohort (GSE13507), or else their stand-in."""
        given = (role for role in ("discovery", "validation") if role in self.cohorts)
        return next((role for role in given if self.is_cnuh(role)), "discovery")

    @cached_property
    def treated(self) -> AnnData:
        """The paper's part of IMvigor210: the patients with a known response."""
        return with_response(self.cohort("imvigor210"))

    @cached_property
    def sets(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for given in self.collections:
            is_file = Path(given).is_file()
            found |= ucb.io.read_gene_sets(given) if is_file else ucb.datasets.gene_sets(given)
        return found

    @cached_property
    def _classified_roles(self) -> set[str]:
        return {"discovery"}

    def is_cnuh(self, role: str) -> bool:
        return ucb.models.is_origin(self.cohort(role), "gse13507")

    def name(self, role: str) -> str:
        return ucb.cohort.info(self.cohort(role)).name

    def classified(self, role: str) -> AnnData:
        """The cohort, with each sample's class in `obs[KEY]`."""
        cohort = self.treated if role == "imvigor210" else self.cohort(role)
        subtypes, discovery = self.subtypes, self.cohort("discovery")
        if role not in self._classified_roles:
            if set(cohort.obs_names) == set(discovery.obs_names):
                cohort.obs[KEY] = discovery.obs[KEY]
            else:
                same_scale = subtypes.unit.is_of(cohort)
                centre = role in ILLUMINA and self.is_cnuh("discovery") and same_scale
                ucb.tl.transfer_subtypes(
                    cohort, subtypes, scaling="median" if centre else "zscore", key=KEY
                )
            self._classified_roles.add(role)
        return cohort

    def members(self, role: str, *names: str) -> pd.Series:
        """Whether each sample is in one of these classes."""
        classes = self.classified(role).obs[KEY].dropna()
        self.require_classes(*names)
        return classes.isin(names)

    def require_classes(self, *names: str) -> None:
        """A claim on one of the paper's classes is never read off another cluster."""
        for name in names:
            if name not in self.subtypes.pam.classes:
                raise NoResult(
                    f"in '{self.name('discovery')}', no class matches the paper's {name}"
                )

    def record(
        self,
        sheet: Sheet,
        id: str,
        value: float | Interval,
        *,
        on: str = "",
        note: Remarks = "",
        effect: str = "",
    ) -> None:
        """A claim that rests on the classifier. `on` is the role whose patients were counted."""
        departure = []
        if absent := [role.upper() for role in ILLUMINA if role not in self.cohorts]:
            departure.append(f"the genes were not filtered in {' and '.join(absent)}")
        if absent := [name for name in CLASSES if name not in self.subtypes.pam.classes]:
            departure.append(f"no cluster matches {' or '.join(absent)}")
        if on == "validation":
            departure.append(f"the classes were carried over to '{self.name(on)}'")
        sheet.claim(id, value, approximate=departure, note=note, effect=effect)

    def record_p(
        self, sheet: Sheet, id: str, p: float, *, as_claimed: bool, note: Remarks, effect: str = ""
    ) -> None:
        p, against = directional_p(p, as_claimed)
        self.record(sheet, id, p, note=remarks(note, against), effect=effect)

    def record_share(self, sheet: Sheet, id: str, holds: pd.Series, *, on: str = "") -> None:
        count, total = int(holds.sum()), int(holds.count())
        if not total:
            raise NoResult("no patient is in the group that this share is taken of")
        self.record(sheet, id, proportion(holds.dropna()), on=on, note=f"{count} of {total}")

    def heat_map(self, sheet: Sheet, name: str, role: str, *annotations: str) -> None:
        cohort = self.classified(role)
        genes = self.subtypes.top_genes(len(self.subtypes.genes))
        caption = f"The genes that the classifier raises in each class, in '{self.name(role)}'."
        if "n_shared" in (transfer := cohort.uns.get(KEY, {})):
            caption += (
                f" Retrained on {transfer['n_shared']} shared genes, its cross-validated error "
                f"among the discovery samples is {transfer['cv_error']:.1%}."
            )
        ax = sheet.figure(f"{name}, {role}", caption, (11, 7)).subplots()
        shown = [column for column in annotations if column in cohort.obs]
        ucb.pl.heatmap(cohort, genes, groupby=KEY, annotations=shown, ax=ax)

    def cross_table(self, sheet: Sheet, role: str, *columns: str) -> None:
        obs = self.classified(role).obs
        parts = [obs[KEY].value_counts(sort=False).rename("samples")]
        parts += [
            pd.crosstab(obs[KEY], obs[column], dropna=False).add_prefix(f"{column}: ")
            for column in columns
            if column in obs
        ]
        table = pd.concat(parts, axis=1).rename_axis("class").reset_index()
        key = dict.fromkeys(table.columns[2:], "How many of the class's samples have this value.")
        sheet.table(f"Classes of {role}", table, f"Samples of '{self.name(role)}'.", key=key)

    def curves(
        self, sheet: Sheet, name: str, role: str, cohort: AnnData, endpoint: str
    ) -> tuple[float, str]:
        """Draw each class's curve, and return the log-rank p-value and the longest-lived class."""
        groups, label = ucb.tl.kaplan_meier(cohort, KEY, endpoint=endpoint), _ENDPOINTS[endpoint]
        ax = sheet.figure(f"{name}, {role}", f"{label} in '{self.name(role)}'.", (8, 6)).subplots()
        short = groups.samples["groupby"].cat.rename_categories(lambda g: g.removeprefix(f"{KEY} "))
        ucb.pl.kaplan_meier(**groups.samples.assign(groupby=short), ylabel=label, ax=ax)
        return groups.p_value, str(
            observed_over_expected(groups.samples.assign(groupby=short)).idxmin()
        )

    def class_3_against_rest(
        self, role: str, cohort: AnnData, endpoint: str
    ) -> tuple[float, bool, str]:
        """The log-rank p-value, whether class 3 has excess events, and its hazard ratio."""
        groups = ucb.tl.kaplan_meier(cohort, self.members(role, "class 3"), endpoint=endpoint)
        hazard = groups.table.iloc[1][["hazard_ratio", "low", "high"]]
        effect = with_limits("hazard ratio", tuple(hazard)) if hazard.notna().all() else ""
        return groups.p_value, bool(observed_over_expected(groups.samples).iloc[1] > 1), effect


def _mean_fold_auc(predictions: pd.DataFrame, cohort: AnnData) -> float:
    """The ROC-AUC within each fold, averaged."""
    responder = pd.Series(ucb.cohort.outcome(cohort, "response").event == 1, cohort.obs_names)
    areas = []
    for _, fold in predictions.dropna(subset="score").groupby(["repeat", "fold"]):
        responds = responder[fold["sample"]].to_numpy()
        if 0 < responds.sum() < len(fold):
            wins = stats.mannwhitneyu(fold["score"][responds], fold["score"][~responds]).statistic
            areas.append(wins / (responds.sum() * (~responds).sum()))
    return float(np.mean(areas))


def t_stage(cohort: AnnData) -> pd.Series:
    """`a`, `is` or `1` to `4`, from the first stage column that is written like `T1` or `pTaN0`."""
    for name in cohort.obs.filter(regex="(?i)tnm|stag"):
        text = cohort.obs[name].astype("string").str.strip().str.lower()
        stage = text.str.extract(r"^[pc]?t(a|is|[1-4])", expand=False)
        if stage.notna().any():
            return stage.dropna()
    raise ucb.InputError(
        f"needs the T stages of '{ucb.cohort.info(cohort).name}' (a column t_stage: Ta, T1, T2...)"
    )


def invasive(cohort: AnnData) -> pd.Series:
    """Whether each tumour of known depth invades the muscle."""
    if "invasiveness" in cohort.obs:
        label = cohort.obs["invasiveness"].astype("string").str.strip().str.upper()
        if (known := label.isin(["NMIBC", "MIBC"])).any():
            return (label[known] == "MIBC").astype(bool)
    return t_stage(cohort).isin(["2", "3", "4"])


def papillary(cohort: AnnData) -> pd.Series:
    """Whether each tumour of known histology is papillary."""
    for name in cohort.obs.filter(regex=r"(?i)(histolog\w*|diagnosis).subtype"):
        text = cohort.obs[name].astype("string").str.lower().dropna()
        if len(known := text[text.str.contains("papillary")]):
            return ~known.str.contains("non").astype(bool)
    raise ucb.InputError(
        "needs TCGA's papillary histology, from Table S1 of Robertson et al. 2017 (a column "
        "histologic_subtype: Papillary or Non-Papillary)"
    )


def high_grade_t1(cohort: AnnData) -> pd.Index:
    grade = cohort.obs.get("grade", pd.Series()).astype("string").str.lower()
    high = grade.index[grade.str.startswith("high", na=False)]
    if high.empty:
        raise ucb.InputError(
            f"needs the grades of '{ucb.cohort.info(cohort).name}' (a column grade: low or high)"
        )
    stage = t_stage(cohort)
    return stage.index[stage == "1"].intersection(high)
