"""B cells and the CD8 signature in TCGA-BLCA: Figure 1 and its supplements."""

import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.primus.panels import Finding, cox, record, survival
from uc_bridge.papers.primus.patients import SUBTYPES, among, basal, clonality, once_each, subtypes
from uc_bridge.papers.primus.shared import NORMALISED, RAW, Shared
from uc_bridge.papers.recipe import Sheet

_NAMED = "CXCL9 CXCL10 CD8A CD8B GZMA GZMB PRF1 TBX21 IFNG KLRC2 GNLY CTLA4 LAG3 PDCD1"
_FDR = 0.05


class Tcga(Shared):
    def tcga_patients(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        sheet.claim("patients", ucb.cohort.count_patients(tcga))
        for subtype, count in once_each(tcga, subtypes(tcga)).value_counts().items():
            sheet.claim(str(subtype), count)

    def tcga_isotypes(self, sheet: Sheet) -> None:
        tcga, ratio = self.cohort("tcga"), self.ratio("tcga")
        survival(sheet, "Figure S1, all patients", "TCGA-BLCA by IgG1/IgA.", tcga, ratio)
        groups = subtypes(tcga)
        logged = np.log2(once_each(tcga, ratio[ratio > 0])).rename("log2 IgG1/IgA")
        names = groups.cat.rename_categories(lambda name: name.replace("_", " "))
        figure = sheet.figure("Figure 1A, IgG1/IgA", "By subtype, where above zero.", (7, 4.8))
        ucb.pl.boxes(logged, names[logged.index], ax=figure.add_subplot())
        for subtype in SUBTYPES:
            claimed = [subtype] if subtype in ("basal_squamous", "luminal_infiltrated") else []
            place, name = "1B" if subtype == "basal_squamous" else "S1", subtype.replace("_", " ")
            with sheet.attempt(*claimed):
                own = ratio[among(groups, subtype)]
                found = survival(sheet, f"Figure {place}, {name}", "By IgG1/IgA.", tcga, own)
                if claimed:
                    record(sheet, subtype, found, favourable=True)

    def tcga_clonality(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        clones = clonality(tcga)
        sheet.claim("patients", len(once_each(tcga, clones)))
        record(
            sheet, "all", survival(sheet, "Figure S2A, clonality", "All patients.", tcga, clones)
        )
        clones, caption = clones[basal(tcga)], "Basal squamous tumours."
        sheet.claim("basal_patients", len(once_each(tcga, clones)))
        record(sheet, "basal", survival(sheet, "Figure S2B, clonality", caption, tcga, clones))
        name = "Figure 1C, IgG1/IgA and clonality"
        found = survival(sheet, name, caption, tcga, self.ratio("tcga"), clones)
        record(sheet, "crossed", found.best_in("IgG1/IgA high, clonality low"))

    def tertile_genes(self, sheet: Sheet) -> None:
        tcga = self.cohort("tcga")
        with sheet.attempt("basal_size", "basal_low", "basal_high", "named"):
            genes = self._tertiles(sheet, "basal", "basal squamous", basal(tcga))
            named = genes.reindex(_NAMED.split())
            higher = _is_higher(named)
            sheet.table("Table S1, the named genes", named.reset_index(), "Basal squamous tumours.")
            nominal = ((named["p_value"] < _FDR) & (named["log2_fold_change"] > 0)).sum()
            least, most = named["p_adjusted"].agg(["min", "max"])
            note = (
                f"{nominal} of {len(named)} are higher before adjustment; over {len(genes):,} "
                f"genes, their adjusted p-values run from {least:.2g} to {most:.2g}"
            )
            sheet.claim("named", higher.mean(), note=note)
        cd80 = self._tertiles(sheet, "all", "all patients", tcga.obs_names).reindex(["CD80"])
        change, _, p = cd80.iloc[0]
        effect = "CD80 could not be tested" if np.isnan(p) else f"log2 fold change {change:.2f}"
        record(sheet, "cd80", Finding(p, effect, not change < 0), favourable=True)

    def _tertiles(self, sheet: Sheet, id: str, who: str, samples: pd.Index) -> pd.DataFrame:
        tcga = self.cohort("tcga")
        ratio = once_each(tcga, self.ratio("tcga")[samples])
        low, high = ratio.quantile([1 / 3, 2 / 3])
        sheet.claim(f"{id}_size", (ratio >= high).sum(), note="a third of the patients, by design")
        for end, cut in (("low", low), ("high", high)):
            sheet.claim(f"{id}_{end}", cut, note="gene lengths set this ratio's scale")
        relative = self.normaliser("tcga").transform(tcga).loc[ratio.index]
        genes = ucb.tl.tertile_contrast(relative, ratio)
        genes = genes[["log2_fold_change", "p_value", "p_adjusted"]].dropna(subset="p_value")
        higher = genes[_is_higher(genes)]
        caption = "Immune-normalised genes that are higher in the top tertile of IgG1/IgA."
        if len(higher):
            sheet.table(f"Table S1, {who}", higher.reset_index(), caption)
        for number, sets in enumerate(self.collections, start=1):
            name = f"Figure S3, {who}" + (f", gene sets {number}" if self.gene_sets else "")
            source = "your gene sets" if self.gene_sets else "GO biological processes"
            caption = f"The {len(higher)} higher genes in {source}; the paper used GO-Slim."
            with sheet.attempt():
                if higher.empty:
                    raise ucb.InputError(f"{name} needs a gene with an adjusted p below {_FDR}")
                enriched = ucb.tl.over_representation(higher.index, sets, background=genes)
                ucb.pl.enrichment_dots(enriched, ax=sheet.figure(name, caption, (9, 5)).subplots())
                sheet.table(name, enriched.drop(columns="genes"))
        return genes

    def tcga_cd8(self, sheet: Sheet) -> None:
        tcga, caption = self.cohort("tcga"), "Basal squamous tumours."
        raw = self.marker("tcga", RAW)[basal(tcga)]
        found = survival(sheet, "Figure 1D, raw CD8", caption, tcga, raw)
        record(sheet, "raw", found, favourable=True)
        cd8 = self.marker("tcga", NORMALISED)[raw.index]
        found = survival(sheet, "Figure 1E, normalised CD8", caption, tcga, cd8)
        record(sheet, "normalised", found, favourable=True)
        ratio = self.ratio("tcga")[raw.index]
        found = survival(sheet, "Figure 1F, IgG1/IgA and CD8", caption, tcga, ratio, cd8)
        record(sheet, "crossed", found.best_in(f"IgG1/IgA high, {NORMALISED} high"))
        found, _ = cox(sheet, "Table S2, TCGA basal squamous", tcga, ratio, cd8)
        record(sheet, "cox_ratio", found, favourable=True)


def _is_higher(genes: pd.DataFrame) -> pd.Series:
    return (genes["p_adjusted"] < _FDR) & (genes["log2_fold_change"] > 0)
