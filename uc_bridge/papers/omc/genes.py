"""Table 2 and Figures S1 to S6: the genes that the CART model keeps here."""

import re

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.papers.omc.study import Study, responded
from uc_bridge.papers.recipe import Sheet
from uc_bridge.pp.scales import standardise

# The text names 13 of the 29. It prints FOXN14, which is read as FOXN4.
_NAMED = (
    "CXCL9", "GPR12", "FOXN4", "IFNG", "CXCL10", "CXCL13", "NCR1", "GNLY", "LAG3", "ITGAE",
    "RTBDN", "MMP10", "SH3TC1",
)  # fmt: skip
_NAMED_SETS = {
    "interferon": "type ii interferon signaling",
    "membrane": "external side of plasma membrane",
}
_CLUSTERS = 4


class Genes(Study):
    def chosen_genes(self, sheet: Sheet) -> None:
        found, cohort, unlike = self.search("cart"), self.discovery, self.unlike("cart")
        importance = found.model.importances()
        explained = ucb.shap_values(cohort[responded(cohort).index], found.model, seed=self.seed)
        tests = ucb.tl.differential(cohort, "responder", method="welch", expressed_only=False)
        tests = tests.reindex(found.features)
        named = ucb.genes.match_genes(_NAMED, cohort.var_names)
        measured = f"{len(named)} of the {len(_NAMED)} are measured"
        sheet.claim("k", found.k, approximate=unlike)
        kept = len({*named.values()} & {*found.features})
        sheet.claim("named", kept, approximate=unlike, note=measured)
        higher = (tests["statistic"] > 0) & (tests["p_value"] < 0.05)
        sheet.claim("higher", higher.sum(), approximate=unlike, note=f"of {found.k} genes")
        ranks = importance.rank(ascending=False, method="min")
        for gene, ids in {"CXCL9": ["CXCL9", "shap"], "GPR12": ["GPR12"]}.items():
            with sheet.attempt(*ids):
                if gene not in named:
                    raise ucb.InputError(f"needs {gene}, which is not measured")
                own = named[gene]
                note = "" if own in ranks else "it was not kept"
                sheet.claim(gene, ranks.get(own, found.k + 1), approximate=unlike, note=note)
                if "shap" in ids:
                    size = explained.importance().get(own, 0)
                    sheet.claim("shap", size, approximate=unlike, note=note)
        table = {
            "Gene": found.features,
            "Named in the paper": ["yes" * (gene in named.values()) for gene in found.features],
            "Importance": importance,
            "Welch's t, responders higher": tests["statistic"],
            "p": tests["p_value"],
        }
        caption = "They were chosen on these patients' outcomes, so the p-values are too small."
        sheet.table("Table 2, the kept genes", pd.DataFrame(table), caption)
        figure = sheet.figure("Figure S2, importance", "Share of the variance explained.")
        ucb.pl.importance(importance, ax=figure.subplots())
        caption = "Positive values favour response; the paper's sign is the opposite."
        ucb.pl.shap_summary(explained, ax=sheet.figure("Figure S3, SHAP", caption).subplots())
        self._by_response(sheet, list(importance.nlargest(12).index))

    def _by_response(self, sheet: Sheet, genes: list[str]) -> None:
        parts = {"Discovery": self.discovery}
        if "snyder" in self.cohorts:
            parts["Validation"] = self.part("snyder")
        caption = "The most important genes. Stars are for adjusted Mann-Whitney tests."
        figure = sheet.figure("Figure S4, expression by response", caption, (9, 3.2 * len(parts)))
        panels = figure.subplots(len(parts), squeeze=False)[:, 0]
        for ax, (title, part) in zip(panels, parts.items(), strict=True):
            group = responded(part).map({True: "Responder", False: "Non-responder"})
            ucb.pl.boxes(part[group.index, genes].to_df(), group, ylabel=title, ax=ax)

    def clusters(self, sheet: Sheet) -> None:
        both = self.stacked[:, self.search("cart").features].copy()
        sheet.claim("samples", both.n_obs)
        z = np.nan_to_num(standardise(ucb.cohort.values(both)))
        tree = hierarchy.linkage(z, "ward")
        both.obs["cluster"] = pd.Categorical(hierarchy.fcluster(tree, _CLUSTERS, "maxclust"))
        caption = f"Ward's linkage on z-scores, cut into {_CLUSTERS} clusters for the table."
        ucb.pl.heatmap(
            both[hierarchy.leaves_list(tree)],
            list(both.var_names),
            groupby="cluster",
            annotations=["cohort", "recist"],
            cluster_samples=False,
            ax=sheet.figure("Figure S1, all patients", caption, (11, 7)).subplots(),
        )
        known = both.obs["recist"].notna().map({True: ", known response", False: ", unknown"})
        counts = pd.crosstab(both.obs["cluster"], both.obs["cohort"].astype(str) + known)
        sheet.table("Patients in each cluster", counts.rename_axis(columns=None).reset_index())

    def enrichment(self, sheet: Sheet) -> None:
        genes = self.search("cart").features
        if reason := not self.gene_sets and ucb.r.unavailable("org.Hs.eg.db", "GO.db"):
            raise ucb.InputError(f"needs {option('gene_sets')}, or GO: {reason}")
        found = pd.concat(
            ucb.tl.over_representation(genes, sets, background=self.discovery)
            for sets in self.gene_sets or ("go-bp", "go-mf", "go-cc")
        ).sort_values("p_value", kind="stable", ignore_index=True)
        source = "your gene sets" if self.gene_sets else "all of GO"
        unlike = f"{source} in place of WebGestalt's collections"
        sheet.claim("enriched", (found["p_adjusted"] <= 0.05).sum(), approximate=unlike)
        names = found["gene_set"].map(lambda name: re.sub(r"[\W_]+", " ", name.lower()))
        for id, name in _NAMED_SETS.items():
            with sheet.attempt(id):
                if (rows := found[names.str.contains(name)]).empty:
                    raise ucb.InputError(f"needs a gene set named '{name}' ({option('gene_sets')})")
                sheet.claim(id, rows["overlap"].iloc[0], approximate=unlike)
        figure = sheet.figure("Figure S6, enrichment", f"Among {source}.", (8, 4.5))
        ucb.pl.enrichment_dots(found, ax=figure.subplots())
        shown = found[["gene_set", "size", "overlap", "p_value", "p_adjusted", "genes"]]
        sheet.table("Table S6, enrichment", shown, "Adjusted within each collection.")
