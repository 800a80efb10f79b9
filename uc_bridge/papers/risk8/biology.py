"""What goes with the published score: immune cells, TMB, subtypes and pathways."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import spearmanr

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.papers.recipe import Sheet, joined
from uc_bridge.papers.risk8.scored import NAMES, Cohorts, claim_p

# Each claim's cell type, its name in any table, and whether high risk is said to have more.
_CELLS = {
    "cd8": ("CD8 T cells", r"^(?!exhausted).*cd8(?!\d)", False),
    "cd4": ("activated CD4 memory T cells", r"cd4.*activated", False),
    "m0": ("M0 macrophages", r"macrophage.*m0", True),
}
_THEMES = {
    "extracellular matrix": "changed",
    "oxidative phosphorylation": "changed (energy metabolism)",
    "steroid": "up at high risk",
    "P450": "up at high risk",
    "cytokine": "up at low risk",
    "immune response": "up at low risk",
}


class Biology(Cohorts):
    def infiltration(self, sheet: Sheet) -> None:
        for role, panel in zip(NAMES, "EF", strict=True):
            with sheet.attempt(*(f"{role}_{id}" for id in _CELLS)):
                self._infiltration(sheet, role, panel)

    def _infiltration(self, sheet: Sheet, role: str, panel: str) -> None:
        scored = self.scored(role)
        cohort, key, unlike = scored.cohort, "cell_fractions", scored.unlike_group
        if key not in cohort.obsm:
            ucb.tl.score_cell_markers(cohort)
            key, unlike = "cell_markers", joined(unlike, "marker scores stand in for CIBERSORT")
        cohort.obs["risk_group"] = scored.group
        tests = ucb.tl.compare_fractions(cohort, key, groupby="risk_group")
        figure = sheet.figure(f"Figure 3{panel}", f"{NAMES[role]}, by risk group.", (11, 5))
        ylabel = "Fraction" if key == "cell_fractions" else "Marker score"
        ucb.pl.boxes(cohort.obsm[key], scored.group, ylabel=ylabel, ax=figure.subplots())
        for id, (cells, pattern, more) in _CELLS.items():
            with sheet.attempt(f"{role}_{id}"):
                named = [name for name in tests.index if re.search(pattern, name, re.IGNORECASE)]
                if not named:
                    raise ucb.InputError(f"needs CIBERSORT's fraction of {cells} in {NAMES[role]}")
                row = tests.loc[min(named, key=len)]
                claim_p(sheet, f"{role}_{id}", row["p_value"], (row["auc"] > 0.5) == more, unlike)

    def immune_features(self, sheet: Sheet) -> None:
        for role, panel in zip(NAMES, "AB", strict=True):
            with sheet.attempt(f"{role}_tmb"):
                scored, tmb = self.scored(role), self.tmb(role)
                rho, p = spearmanr(scored.risk, tmb, nan_policy="omit")
                note = f"correlation {rho:.2f}"
                unlike = joined(scored.unlike_score, self.unlike_tmb(role))
                claim_p(sheet, f"{role}_tmb", p, rho < 0, unlike, note)
                xlabel = "Protein-changing mutations" if self.unlike_tmb(role) else "TMB"
                ax = sheet.figure(f"Figure 4{panel}", f"{NAMES[role]}.").subplots()
                ax.scatter(tmb, scored.risk, s=10, alpha=0.6, linewidths=0)
                ax.set(xscale="symlog", xlabel=xlabel, ylabel="Risk score")
                ax.set_title(f"Spearman's {note}, p = {p:.2g}", size=9)
                ax.spines[["top", "right"]].set_visible(False)
        with sheet.attempt("phenotype"):
            scored, phenotype = self.scored("imvigor210"), self._column("Immune phenotype")
            p = ucb.tl.compare_groups(scored.risk, phenotype)["p_value"].iloc[0]
            sheet.claim("phenotype", p, approximate=scored.unlike_score)
            ucb.pl.boxes(scored.risk, phenotype, ax=_panel(sheet, "4C", "immune phenotype"))
        with sheet.attempt("subtype"):
            scored, subtype = self.scored("imvigor210"), self._column("TCGA Subtype")
            ranks = scored.risk.groupby(subtype, observed=True).median().rank()
            sheet.claim("subtype", ranks.get("II", float("nan")), approximate=scored.unlike_score)
            ucb.pl.boxes(scored.risk, subtype, ax=_panel(sheet, "4D", "TCGA subtype"))

    def _column(self, name: str) -> pd.Series:
        """R writes a dot for each space of the trial's column names."""
        obs = self.followed("imvigor210").obs
        for column in obs:
            if re.fullmatch(name.replace(" ", "."), column, re.IGNORECASE):
                return obs[column]
        raise ucb.InputError(f"needs the column '{name}' of IMvigor210's clinical table")

    def enrichment(self, sheet: Sheet) -> None:
        scored = self.scored("tcga")
        method = "deseq2" if "counts" in scored.cohort.layers else "limma"
        if self.quick and method == "deseq2":
            method, self.cuts["enrichment"] = "limma", "Genes for enrichment: by limma, not DESeq2"
        table = ucb.tl.differential(
            scored.cohort, scored.group, method=method, group="high", jobs=self.jobs
        )
        changed = table.index[(table["p_adjusted"] < 0.05) & (table["log2_fold_change"].abs() > 1)]
        sheet.text(
            f"{len(changed):,} genes differ between the risk groups of TCGA by {method}, at an "
            "adjusted p below 0.05 and more than twofold. These thresholds are inferred. For "
            f"Figure 6B and the pathways of 6C, give KEGG with {option('gene_sets')}. "
            "The text has no numbers."
        )
        for number, sets in enumerate(self.collections, start=1):
            name = f"{number} ({Path(sets).name})"
            with sheet.attempt():
                over = ucb.tl.over_representation(changed, sets, background=table)
                figure = sheet.figure(f"Figure 6A, sets {name}", "Over-representation.", (9, 5))
                ucb.pl.enrichment_dots(over, ax=figure.subplots())
            # Large sets with tiny p-values take most of GSEA's time.
            largest = self.amount("Genes in the largest set of GSEA", full=500, quick=100)
            ranked = ucb.tl.gsea(table, sets, max_size=largest, seed=self.seed, jobs=self.jobs)
            figure = sheet.figure(f"Figure 6C, sets {name}", "Positive is high risk.", (9, 5))
            ucb.pl.enrichment_dots(ranked, ax=figure.subplots())
            caption = "The sets whose names hold each theme, and how many pass an FDR of 0.05."
            sheet.table(f"The paper's themes in sets {name}", _themes(ranked.table), caption)


def _panel(sheet: Sheet, number: str, by: str) -> Axes:
    return sheet.figure(f"Figure {number}", f"IMvigor210, by {by}.").subplots()


def _themes(gsea: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for theme, stated in _THEMES.items():
        # Whole words, as cytokinesis is no cytokine.
        pattern = f"(?<![a-z]){theme.replace(' ', '.')}(?![a-z])"
        named = gsea[gsea["gene_set"].str.contains(pattern, case=False)]
        nes = named.loc[named["p_adjusted"] < 0.05, "nes"]
        rows.append((theme, stated, len(named), (nes > 0).sum(), (nes < 0).sum()))
    columns = ["theme", "in the paper", "sets", "up at high risk", "up at low risk"]
    return pd.DataFrame(rows, columns=columns)
