"""What the 49 genes do: differential expression, survival, pathways, and immune cells."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.papers.direction import directed
from uc_bridge.papers.logitda.study import Study, absent, require_most
from uc_bridge.papers.measures import responses
from uc_bridge.papers.recipe import Sheet, joined

_CHANGED = ("GABRA3", "MAST1", "CXCL9", "NUF2", "LURAP1")
_PROGNOSTIC = ("LYRM1", "RFC4", "CENPL", "SPAG5", "CACYBP")
_SIGNS = "the paper may mean the signs of its weights, of which 28 are positive and 21 negative"
_FRACTIONS = "the fractions were imported, and are not from the paper's own run of CIBERSORT"
_HALVES = ["low", "high"]
_MONTHS = np.arange(1, 25)
# By claim: the genes, the paper's database, how its term starts there, and the nearest GO term.
_TERMS = {
    "mhc2": ("up", "reactome", "mhc class ii antigen presentation", "GO:0002495"),
    "mitotic_exit": ("up", "reactome", "aberrant regulation of mitotic exit", "GO:0007096"),
    "chemokines": ("up", "reactome", "chemokine receptors bind chemokines", "GO:0070098"),
    "immune": ("up", "reactome", "adaptive immune system", "GO:0002250"),
    "down_cycle": ("down", "reactome", "cell cycle$", "GO:0007049"),
    "kegg_cycle": ("all", "kegg", "cell cycle$", "GO:0007049"),
    "kegg_replication": ("all", "kegg", "dna replication$", "GO:0006260"),
    "kegg_htlv1": ("all", "kegg", "(htlv (i|1)|human t cell leukemia virus 1) infection", ""),
    "kegg_repair": ("all", "kegg", "dna repair$", "GO:0006281"),
}


def _term(table: pd.DataFrame, database: str, start: str, go: str) -> tuple[pd.Series | None, str]:
    """The paper's term under MSigDB's name for it, or else a stand-in, which is then named."""
    words = table["gene_set"].str.lower().str.replace(r"[\W_]+", " ", regex=True)
    if len(own := table[words.str.match(f"{database} {start}")]):
        return own.iloc[0], ""
    is_go = table["gene_set"].str.endswith(f"({go})")
    for near in (table[is_go], table[words.str.match(rf"(\w+ )?{start}")]):
        if len(near):
            return near.iloc[0], f"'{near['gene_set'].iloc[0]}' stands in for the paper's term"
    return None, ""


class Biology(Study):
    @cached_property
    def _changes(self) -> pd.DataFrame:
        """Responders against the rest, for those of the 49 genes that are measured."""
        method = "limma" if self.unlike_deseq2 else "deseq2"
        # Some of the paper's genes, such as GABRA3, are too rare to pass an expression filter.
        table = ucb.tl.differential(
            self.train, "responder", method=method, expressed_only=False, jobs=self.jobs
        )
        found = ucb.genes.match_genes(self.genes49, table.index)
        return table.loc[list(found.values())].set_axis(list(found)).sort_values("p_value")

    def differential(self, sheet: Sheet) -> None:
        table, unlike = self._changes, self.unlike_deseq2
        has_change = "log2_fold_change" in table
        for gene in _CHANGED:
            with sheet.attempt(f"{gene}_change", f"{gene}_p"):
                self.require([gene], table.index)
                change = table["log2_fold_change" if has_change else "z_difference"][gene]
                as_claimed = change * float(sheet.published[f"{gene}_change"]) > 0
                # An adjusted p-value has no one-sided form.
                p, against = directed(table["p_adjusted"][gene], as_claimed, one_sided=False)
                sheet.claim(f"{gene}_p", p, approximate=unlike, note=against)
                if has_change:
                    sheet.claim(f"{gene}_change", change, approximate=unlike)
                else:
                    sheet.not_run[f"{gene}_change"] = "needs values that are not z-scores"
        caption = f"{len(table)} of the 49 genes, in responders against the rest."
        ax = sheet.figure("Supplementary Figure S1", caption).subplots()
        drawn = table.rename(columns={"z_difference": "log2_fold_change"})
        named = drawn.dropna(subset="p_adjusted").index.intersection(list(_CHANGED))
        ucb.pl.volcano(drawn, label=list(named), ax=ax)
        if not has_change:
            ax.set_xlabel("Difference in z-scores")
        shown = table.drop(columns=["group", "reference"]).reset_index(names="gene")
        sheet.table("Differential expression", shown, "Adjusted over all tested genes.")

    @cached_property
    def _levels(self) -> pd.DataFrame:
        levels = self.measured(self.genes49)
        if not levels.shape[1]:
            raise ucb.InputError("needs the 49 genes, and the cohort has none")
        return levels

    def prognosis(self, sheet: Sheet) -> None:
        splits = {}
        for gene, level in self._levels.items():
            # The paper puts the median itself in the high group.
            halves = pd.cut(level, [-np.inf, level.median(), np.inf], right=False, labels=_HALVES)
            if halves.nunique() == 2:
                splits[str(gene)] = ucb.tl.kaplan_meier(self.train, halves)
        table = pd.DataFrame(
            {
                gene: {"hazard_ratio": split.table["hazard_ratio"].iloc[1], "p": split.p_value}
                for gene, split in splits.items()
            }
        ).T.sort_values("p")
        table["p_adjusted"] = stats.false_discovery_control(table["p"])
        unlike = absent(self.genes49, self.train)
        with sheet.attempt("significant", "top"):
            require_most(self.genes49, self.train)
            sheet.claim("significant", (table["p_adjusted"] < 0.01).sum(), approximate=unlike)
            sheet.claim("top", table.index[:5].isin(_PROGNOSTIC).sum(), approximate=unlike)
        for gene in _PROGNOSTIC:
            with sheet.attempt(gene):
                self.require([gene], splits)
                sheet.claim(gene, table["p_adjusted"][gene], approximate=unlike)
                caption = f"Overall survival by {gene}, cut at the median."
                figure = sheet.figure(f"Figure 2{'ABCDE'[_PROGNOSTIC.index(gene)]}", caption)
                ucb.pl.kaplan_meier(**splits[gene].samples, ax=figure.subplots())
        sheet.table("Supplementary Table S2", table.reset_index(names="gene"), "High against low.")
        sheet.text(
            "The genes were chosen for response in these patients, and responders live longer, "
            "so these tests are not independent of that choice."
        )

    def pathways(self, sheet: Sheet) -> None:
        require_most(self.genes49, self.train)
        # A weight's sign is no guide: ridge gives both signs to correlated genes that all rise.
        change = self._changes.filter(["log2_fold_change", "z_difference"]).iloc[:, 0]
        lists = {"up": change[change > 0], "down": change[change < 0], "all": change}
        by_change = joined(self.unlike_deseq2, absent(self.genes49, self.train))
        for side in ("up", "down"):
            sheet.claim(side, len(lists[side]), approximate=by_change, note=_SIGNS)
        tables = {}
        for name, part in lists.items():
            if part.empty:
                continue
            genes = list(ucb.genes.match_genes(part.index, self.train.var_names).values())
            # The paper's terms include very large ones, such as the cell cycle.
            tables[name] = pd.concat(
                ucb.tl.over_representation(
                    genes, sets, background=self.train, min_size=5, max_size=self.train.n_vars
                )
                for sets in self.collections
            ).sort_values("p_value", kind="stable")
            caption = f"{len(genes)} genes."
            rows = tables[name].query("overlap > 0")
            sheet.table(f"Supplementary Table S3, {name} genes", rows, caption)
        for id, (name, database, start, go) in _TERMS.items():
            if name not in tables:
                sheet.not_run[id] = f"none of the 49 genes goes {name} in responders"
                continue
            term, unlike = _term(tables[name], database, start, go)
            if term is None:
                sheet.not_run[id] = f"needs {database} sets with this term ({option('gene_sets')})"
                continue
            p = term["p_adjusted" if database == "kegg" else "p_value"]
            unlike = joined(unlike, by_change)
            sheet.claim(id, p, approximate=unlike, note=f"{term['overlap']} genes in the term")

    def cell_types(self, sheet: Sheet) -> None:
        if "cell_fractions" not in self.train.obsm:
            raise ucb.InputError("needs CIBERSORT's fractions (`uc-bridge import --fractions`)")
        fractions, responder = (
            pd.DataFrame(self.train.obsm["cell_fractions"]),
            responses(self.train),
        )
        fractions = fractions.loc[:, fractions.nunique() > 1]
        test = stats.ttest_ind(
            fractions[responder], fractions[~responder], equal_var=False, nan_policy="omit"
        )
        table = pd.DataFrame({"t": test.statistic, "p": test.pvalue}, fractions.columns).dropna()
        table["p_adjusted"] = stats.false_discovery_control(table["p"])
        for id, pattern in (("plasma", "plasma"), ("m1", r"macrophages?[\W_]*m1")):
            cells = [cell for cell in table.index if re.search(pattern, cell, re.IGNORECASE)]
            if not cells:
                sheet.not_run[id] = "needs this cell type among the cohort's fractions"
                continue
            t, p, fdr = table.loc[cells[0]]
            p, against = directed(p, t >= 0)
            note = against or f"higher in responders; FDR {fdr:.2g}, and the paper's is under 0.14"
            sheet.claim(id, p, approximate=_FRACTIONS, note=note)
        caption = "Welch's test on the imported fractions. A positive t means more in responders."
        sheet.table("Cell fractions", table.sort_values("p").reset_index(names="cell"), caption)

    def separation(self, sheet: Sheet) -> None:
        genes = [gene for gene in _PROGNOSTIC if gene in self._levels]
        self.require(genes or _PROGNOSTIC, genes)
        gaps = pd.DataFrame(index=_MONTHS)
        for gene in genes:
            samples = ucb.tl.kaplan_meier(self.train, self._levels[gene], cut="quartiles").samples
            groups = [rows for _, rows in samples.groupby("groupby", observed=True)]
            gaps[gene] = np.abs(_survival(groups[-1]) - _survival(groups[0]))
        unlike = "Kaplan-Meier curves of the outer quartiles stand in for condSURV's smoothing"
        unlike = joined(unlike, absent(_PROGNOSTIC, self.train))
        sheet.claim("widest", float(gaps.mean(axis=1).idxmax()), approximate=unlike)
        caption = "The gap in survival between each gene's highest and lowest quartile."
        ax = sheet.figure("Supplementary Figure S2", caption, (5.5, 3.6)).subplots()
        ax.plot(gaps, label=genes if len(genes) > 1 else genes[0])
        ax.set(xlabel="Months", ylabel="Gap in overall survival", ylim=(0, None))
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)


def _survival(rows: pd.DataFrame) -> np.ndarray:
    times = stats.CensoredData.right_censored(rows["time"], rows["event"] == 0)
    return np.asarray(stats.ecdf(times).sf.evaluate(_MONTHS))
