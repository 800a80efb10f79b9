"""Current symbols and default lengths for an expression table's rows, with the log of both."""

import pandas as pd

from uc_bridge.errors import option, some
from uc_bridge.genes.catalogue import PACKAGE, Catalogue, bundled, load
from uc_bridge.genes.lengths import default_lengths
from uc_bridge.genes.recognition import is_gene, other_species
from uc_bridge.genes.resolution import resolve_rows
from uc_bridge.io.expression.annotation import ENSEMBL, STABLE_ID, UNNAMED
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.pp.units import GENOME_WIDE
from uc_bridge.r.adapters.gene_lengths import LENGTH_PACKAGE
from uc_bridge.r.packages import unavailable

_RENAMED_FROM = {
    "ensembl": "Ensembl IDs",
    "entrez": "Entrez IDs",
    "previous": "previous symbols",
    "alias": "aliases",
    "date": "dates that a spreadsheet made of their symbols",
    "current": "other spellings of their symbols",
}


def read_catalogue(hgnc: Source | None) -> Catalogue:
    """The user's HGNC table, or else org.Hs.eg.db, or else the built-in synonyms."""
    if hgnc is not None:
        return load(read_table(hgnc, "HGNC table").cells)
    return bundled() if unavailable(PACKAGE) else load()


def gene_names(genes: pd.DataFrame, catalogue: Catalogue, log: list[str]) -> pd.Series:
    """Each row's current symbol, or else the name it came with. Rows may get the same name."""
    given, ids = genes["source_id"], _stable_ids(genes)
    if "symbol" in genes:
        given = given.where(genes["symbol"].isna(), genes["symbol"])
    elif "gene_id" not in genes:
        ids = None
    found = resolve_rows(given.tolist(), catalogue, None if ids is None else ids.tolist())
    found = found.set_axis(genes.index)
    names = given.where(found["symbol"].isna(), found["symbol"])
    _log_changes(given, names, found, catalogue, log)

    if foreign := other_species(given):
        log.append(
            f"These are not human genes, but another species' or in another case: "
            f"{some(foreign, 3)}. No signature will find them. Give a table with each one's "
            f"human 'symbol' as {option('genes')}."
        )
    elif unknown := _unknown(names, found):
        log.append(f"Kept {len(unknown):,} rows that are no known genes: {some(unknown, 10)}.")
    bare = names[names.str.fullmatch(STABLE_ID)]
    if bare.size:
        log.append(f"{bare.size:,} genes have no symbol and keep their ID: {some(sorted(bare))}.")
    if bare.size > names.size / 2:
        remedy = option("genes")
        if not catalogue.ids:
            remedy += f" or {option('hgnc')}, or run `uc-bridge setup-r`"
        log.append(f"Most genes have no symbol, so signatures will not find them. Give {remedy}.")
    if blank := (names == "").sum():
        log.append(f"Rows with no identifier ({blank:,}) are kept as the gene '{UNNAMED}'.")
    return names.where(names != "", UNNAMED)


def _unknown(names: pd.Series, found: pd.DataFrame) -> list[str]:
    unknown = names[(found["how"] == "unknown") & ~names.str.fullmatch(STABLE_ID)]
    if len(names) >= GENOME_WIDE:  # List only words, which thousands of clone names would hide.
        unknown = unknown[~unknown.str.contains(r"\d")]
    return sorted({name for name in unknown if name and not is_gene(name)})


def with_default_lengths(genes: pd.DataFrame, names: pd.Series, log: list[str]) -> pd.DataFrame:
    """The genes with a `length`, if they are a whole transcriptome's and came with none."""
    if names.nunique() < GENOME_WIDE or ("length" in genes and genes["length"].notna().any()):
        return genes
    if reason := unavailable(PACKAGE, LENGTH_PACKAGE):
        log.append(f"No TPM: there are no gene lengths. Give them with {option('genes')}. {reason}")
        return genes
    lengths = default_lengths(names.tolist(), _stable_ids(genes).tolist(), load())
    if pd.isna(lengths).all():
        return genes
    log.append(
        f"No gene lengths were given, so each is the longest hg19 transcript in {LENGTH_PACKAGE}. "
        f"TPM from these is approximate: give your own pipeline's lengths with {option('genes')}."
    )
    return genes.assign(length=lengths)


def _stable_ids(genes: pd.DataFrame) -> pd.Series:
    if "gene_id" not in genes:
        return genes["source_id"]
    # With a column of gene IDs, a number in the first column may be a probe ID, so it is not used.
    is_ensembl = genes["source_id"].str.fullmatch(ENSEMBL)
    return genes["source_id"].where(is_ensembl, genes["gene_id"].fillna(""))


def _log_changes(
    given: pd.Series, names: pd.Series, found: pd.DataFrame, catalogue: Catalogue, log: list[str]
) -> None:
    for how, origin in _RENAMED_FROM.items():
        if (rows := (found["how"] == how) & (given != names)).any():
            changes = some(sorted(given[rows] + " to " + names[rows]), 3)
            log.append(f"Named {rows.sum():,} rows from {origin}, by {catalogue.label}: {changes}.")
    for how, reason in (
        ("ambiguous", "several genes fit"),
        ("taken", "another row is, or may be, the same gene"),
    ):
        if (rows := found["how"] == how).any():
            options = found["candidates"][rows].str.replace(" ", " or ")
            shown = some(sorted(given[rows] + " (" + options + ")"))
            log.append(f"{rows.sum():,} rows keep their names, since {reason}: {shown}.")
