"""What the genes that a method keeps choosing have in common."""

import pandas as pd

from uc_bridge.evaluate.feature_enrichment import SET_SIZES
from uc_bridge.pl.enrichment_plots import enrichment_dots
from uc_bridge.report.page import PAGE, Block, Heading, Picture, Section, Table, Text, new_figure

_FDR = 0.05
_ROWS = 10
_NAMED_GENES = 12
_ENRICHMENT_INTRODUCTION = (
    "The genes that a method chose in half of its fits or more, tested against the genes that it "
    "could have chosen: a one-sided Fisher test for each gene set with {} to {} of those, adjusted "
    "by Benjamini and Hochberg. Genes that are expressed together tend to be chosen together, even "
    "by chance, so this describes a method's genes and is no evidence that it predicts."
).format(*SET_SIZES)


def enrichment(table: pd.DataFrame, reason: str = "") -> Section:
    """From the table and the reason that `enrich_features` returns.

    Figures are slow to write, so only the most enriched method and LogitDA can get one.
    """
    blocks: list[Block] = [Text(_ENRICHMENT_INTRODUCTION)] if len(table) else []
    methods = table.sort_values(["p_adjusted", "p_value", "method"]).groupby("method", sort=False)
    for at, (method, rows) in enumerate(methods):
        leading = rows.nsmallest(_ROWS, "p_value")
        blocks += [Heading(str(method)), Text(_finding(rows))]
        if (at == 0 or method == "logitda") and (leading["p_adjusted"] < _FDR).any():
            figure = new_figure(PAGE, 1 + 0.28 * len(leading))
            enrichment_dots(leading, fdr=_FDR, ax=figure.subplots())
            caption = f"The gene sets with the smallest p-values among the genes of {method}."
            blocks.append(Picture(f"Enrichment {method}", figure, caption, _shown(leading)))
        else:
            blocks.append(Table(_shown(leading), f"Leading gene sets of {method}", folded=True))
    gist = "gene sets among the chosen genes"
    return Section("Enrichment", [*blocks, Text(reason)] if reason else blocks, gist)


def _finding(rows: pd.DataFrame) -> str:
    first, passed = rows.iloc[0], int((rows["p_adjusted"] < _FDR).sum())
    sets = {0: "No gene set is", 1: "One gene set is"}.get(passed, f"{passed:,} gene sets are")
    return (
        f"{first['selected']:,} genes of {first['background']:,}. "
        f"{sets} enriched at a false discovery rate of {_FDR:.0%}."
    )


def _shown(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Gene set": rows["gene_set"],
            "Chosen": [f"{row.overlap} of {row.size}" for row in rows.itertuples()],
            "Fold": rows["fold_enrichment"],
            "Adjusted p": rows["p_adjusted"],
            "Genes": rows["genes"].str.split().map(_named),
        }
    )


def _named(genes: list[str]) -> str:
    more = len(genes) - _NAMED_GENES
    return ", ".join(genes[:_NAMED_GENES]) + (f" and {more} more" if more > 0 else "")
