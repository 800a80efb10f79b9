"""The genes of an expression table: their symbols, their lengths and their transcripts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import is_gene, other_species, symbol_count
from uc_bridge.genes.symbols import PACKAGE, Catalogue, bundled, default_lengths, load, resolve_rows
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.samples import is_row_numbers
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import GENE_LABELS, SYMBOL_LABELS, UNKNOWN, labelled
from uc_bridge.pp.units import GENOME_WIDE
from uc_bridge.r.adapters.annotation import LENGTH_PACKAGE
from uc_bridge.r.installation import unavailable

LENGTH_LABELS = ("length", "genelength", "lengthbp", "exonlength", "exoniclength", "efflength")
ENSEMBL = re.compile(r"ENS[A-Z]*G\d+.*")
STABLE_ID = re.compile(r"ENS[A-Z]*G\d+.*|\d+")
_GENE_ID_LABELS = (
    *("ensemblgeneid", "ensemblid", "ensembl", "geneid", "geneids"),
    *("entrez", "entrezid", "entrezgeneid", "entrezgene", "ncbigeneid"),
)
DESCRIBING_LABELS = frozenset({*SYMBOL_LABELS, *_GENE_ID_LABELS, *LENGTH_LABELS, "gene", "name"})
UNNAMED = "unnamed"

_VERSION = re.compile(r"\.(?<=\d{11}\.)\d+$")

_RENAMED_FROM = {
    "ensembl": "Ensembl IDs",
    "entrez": "Entrez IDs",
    "previous": "previous symbols",
    "alias": "aliases",
    "date": "dates that a spreadsheet made of their symbols",
    "current": "other spellings of their symbols",
}

_MIN_SHARE_MAPPED = 0.5


def describe_genes(table: Table, id_column: str) -> tuple[pd.DataFrame, list[str]]:
    """A table's `source_id`, `symbol`, `gene_id` and `length`, and the columns that gave them."""
    genes = pd.DataFrame({"source_id": table.cells[id_column]})
    used = [id_column]
    if symbols := _symbol_column(table.cells, id_column):
        cells = table.cells[symbols]
        # UNK is a gene. `A /// B` marks a probe that cannot tell two genes apart.
        unknown = cells.str.casefold().isin(UNKNOWN - {"unk"} | {"---"})
        genes["symbol"] = cells.where(~unknown & ~cells.str.contains("///", regex=False))
        used.append(symbols)
    ensembl = [name for name, cells in table.cells.items() if _are_ensembl(cells)]
    for name in (*labelled(table.cells, _GENE_ID_LABELS), *ensembl):
        ids = table.cells[name].where(table.cells[name].str.fullmatch(STABLE_ID))
        if name != id_column and ids.notna().any():
            genes["gene_id"] = ids
            used.append(name)
            break
    for name in labelled(table.cells, LENGTH_LABELS)[:1]:
        lengths = table.numbers(name)
        if (lengths < 0).any():
            raise InputError(
                f"{table.label}, column '{name}' holds {some(lengths[lengths < 0])}. No length is "
                "negative. Correct these cells, or leave them empty."
            )
        genes["length"] = np.where(lengths > 0, lengths, np.nan)
        used.append(name)
    return genes, used


def _are_ensembl(cells: pd.Series) -> bool:
    """Whether most of the cells are Ensembl gene IDs."""
    return _subsample(cells).str.fullmatch(ENSEMBL).mean() > 0.5


def _subsample(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // 200 + 1]


def _symbol_column(cells: pd.DataFrame, id_column: str) -> str | None:
    """The column with the most symbols. One headed `symbol` wins with half as many."""
    if len(cells.columns) == 1:
        return None
    counts = {name: symbol_count(column) for name, column in cells.items()}
    best = max(counts, key=counts.__getitem__)
    for name in labelled(cells, SYMBOL_LABELS):
        # A `gene name` may be written out, as in "granzyme B".
        is_prose = _subsample(cells[name]).str.contains(r"\w \w").mean() > 0.5
        if 2 * counts[name] >= counts[best] and not is_prose:
            return name
    is_enough = counts[best] > max(2 * counts[id_column], cells[id_column].nunique() / 20)
    return str(best) if is_enough else None


def _unversioned(ids: pd.Series) -> pd.Series:
    return ids.str.replace(_VERSION, "", regex=True)


def matching_column(table: Table, ids: pd.Series) -> tuple[str, int]:
    """The column of a gene table that holds most of `ids`, and how many."""
    wanted = set(_unversioned(ids)) - {""}
    named = labelled(table.cells, (*GENE_LABELS, "id", *SYMBOL_LABELS))
    # Lengths, positions and row numbers can equal Entrez IDs by chance.
    others = [
        name
        for position, name in enumerate(table.cells)
        if not all(cell.isdecimal() for cell in table.cells[name] if cell)
        or not (position or is_row_numbers(table.cells[name]))
    ]
    found = {}
    for name in dict.fromkeys([*named, *others]):
        found[name] = len(wanted.intersection(_unversioned(table.cells[name])))
        if found[name] == len(wanted):
            break
    return max(found.items(), key=lambda item: item[1], default=(table.cells.columns[0], 0))


def annotate(genes: pd.DataFrame, table: Table, log: list[str]) -> pd.DataFrame:
    """Add a gene table's symbols and lengths, joined by identifier. Ensembl versions may differ."""
    ids = genes["source_id"]
    column, found = matching_column(table, ids)
    if not found:
        raise InputError(
            f"{table.label} names none of the expression table's genes, such as {some(ids, 3)}; "
            f"its column '{column}' holds {some(table.cells[column].head(3))}. Give a table with "
            f"the same kind of identifier as {option('genes')}."
        )
    known, used = describe_genes(table, column)
    if len(known.columns) == 1:
        raise InputError(
            f"{table.label} has no symbols or lengths among its columns {some(table.cells)}. "
            "Name them 'symbol' and 'length'."
        )
    log += table.notes
    log.append(
        f"The gene table describes {found:,} of {ids.nunique():,} genes, joined on '{column}'; "
        f"read {some(used[1:])}."
    )
    known = known[known["source_id"] != ""]
    genes = genes.copy()
    bare_ids, bare_keys = _unversioned(ids), _unversioned(known["source_id"])
    for name in known.columns[1:]:
        stated = known.dropna(subset=name)
        exact, _ = _lookup(ids, stated["source_id"], stated[name])
        loose, ambiguous = _lookup(bare_ids, bare_keys[stated.index], stated[name])
        if name != "gene_id" and (ambiguous := ambiguous & exact.isna()).any():
            log.append(
                f"The gene table gives more than one {name} for {ambiguous.sum():,} genes, so none "
                f"is used: {some(sorted(ids[ambiguous]))}."
            )
        given = exact.where(exact.notna(), loose)
        genes[name] = given.where(given.notna(), genes[name]) if name in genes else given
    return genes


def _lookup(ids: pd.Series, keys: pd.Series, values: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each ID's value where the table gives just one, and whether it gives several."""
    pairs = pd.DataFrame({"key": keys, "value": values}).drop_duplicates()
    several = pairs["key"].duplicated(keep=False)
    return ids.map(pairs[~several].set_index("key")["value"]), ids.isin(pairs["key"][several])


def gene_records(genes: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """`var`: a row per name in order of first appearance, with `source_id` and `length`."""
    records = genes.drop(columns=["symbol", "gene_id"], errors="ignore").set_index(
        names.rename(None)
    )
    var = records[~records.index.duplicated()].copy()
    merged = records[records.index.duplicated(keep=False)].groupby(level=0)
    if merged.ngroups:
        joined = merged["source_id"].agg(lambda ids: ";".join(sorted(set(ids))))
        var.loc[joined.index, "source_id"] = joined
        if "length" in var:
            length = merged["length"].max().where(merged["length"].nunique(dropna=False) == 1)
            var.loc[length.index, "length"] = length
    return var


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
            changes = some(sorted(map("{} to {}".format, given[rows], names[rows])), 3)
            log.append(f"Named {rows.sum():,} rows from {origin}, by {catalogue.label}: {changes}.")
    for how, reason in (
        ("ambiguous", "several genes fit"),
        ("taken", "another row is, or may be, the same gene"),
    ):
        if (rows := found["how"] == how).any():
            options = found["candidates"][rows].str.replace(" ", " or ")
            shown = some(sorted(given[rows] + " (" + options + ")"))
            log.append(f"{rows.sum():,} rows keep their names, since {reason}: {shown}.")


def to_genes(source: Expression, table: Table | None) -> Expression:
    """Add up each gene's counts and TPM. Its length is its transcripts', weighted by their TPM."""
    if source.tpm is None or source.transcript_lengths is None:
        return source
    ids = source.genes["source_id"]
    described = _own_genes(source) if table is None else _mapped_genes(ids, table)
    known = (described["source_id"].fillna("") != "").to_numpy()
    share = source.values[:, known].sum() / max(source.values.sum(), 1)
    if not known.any() or share < _MIN_SHARE_MAPPED:
        raise InputError(
            f"The transcript-to-gene map covers {share:.0%} of the reads of {source.label}; it "
            f"lacks {some(ids[~known], 3)}. Give the map of the index that was used, as "
            f"{option('genes')}."
        )
    genes = described["source_id"][known].to_numpy()

    def by_gene(values: Floats) -> "pd.api.typing.DataFrameGroupBy":
        return pd.DataFrame(values[:, known].T).groupby(genes)

    tpm = by_gene(source.tpm).sum()
    lengths = by_gene(source.tpm * source.transcript_lengths).sum() / tpm
    # Where a gene is silent, tximport takes the other samples' geometric mean, or a plain mean.
    usual = np.exp(np.log(lengths.where(lengths > 0)).mean(axis=1))
    usual = usual.fillna(by_gene(source.transcript_lengths).mean().mean(axis=1))
    length = lengths.mask(lengths.isna(), usual, axis=0).mean(axis=1)
    records = described[known].drop_duplicates("source_id").set_index("source_id").loc[tpm.index]
    notes = [*source.notes, f"Summed {known.sum():,} transcripts into {len(tpm):,} genes."]
    if not known.all():
        notes.append(
            f"Dropped {(~known).sum():,} transcripts with no gene, which hold {1 - share:.1%} of "
            f"the reads: {some(ids[~known])}."
        )
    return replace(
        source,
        values=by_gene(source.values).sum().to_numpy().T,
        tpm=tpm.to_numpy().T,
        genes=records.assign(length=length.where(length > 0)).reset_index(names="source_id"),
        transcript_lengths=None,
        notes=notes,
    )


def _own_genes(source: Expression) -> pd.DataFrame:
    """The genes that RSEM lists, or that GENCODE's names hold between bars."""
    if "gene" in source.genes:
        return source.genes[["gene"]].set_axis(["source_id"], axis=1)
    fields = source.genes["source_id"].str.split("|")
    if not fields.str[1].fillna("").astype(str).str.startswith("ENSG").any():
        raise InputError(
            f"{source.label} holds transcripts, such as {some(source.genes['source_id'], 3)}. "
            f"Give a table with a column of transcripts and one of genes, as {option('genes')}."
        )
    return pd.DataFrame({"source_id": fields.str[1], "symbol": fields.str[5]})


def _bare(ids: pd.Series) -> pd.Series:
    return ids.str.replace(r"\|.*", "", regex=True).str.replace(r"\.\d+$", "", regex=True)


def _mapped_genes(ids: pd.Series, table: Table) -> pd.DataFrame:
    wanted = set(_bare(ids))
    found = {name: _bare(cells).isin(wanted).sum() for name, cells in table.cells.items()}
    column = max(found, key=found.__getitem__)
    others = [name for name in table.cells if not found[name]]
    named = [
        *(name for name in others if _are_ensembl(table.cells[name])),
        *labelled(others, (*GENE_LABELS, *SYMBOL_LABELS)),
        *(name for name in others if symbol_count(table.cells[name])),
    ]
    is_headless = _bare(pd.Series([column]))[0] in wanted
    if not found[column] or not (named or len(others) == 1 or (others and is_headless)):
        raise InputError(
            f"{table.label} needs a column of transcripts, such as {some(ids, 3)}, and one named "
            f"'gene'. Its columns are {some(table.cells)}."
        )
    gene = (named or others)[0]
    cells = table.cells[list(dict.fromkeys([column, gene, *named]))]
    if is_headless:
        top = cells.columns.to_series().str.removesuffix(" (2)")  # An ID may be its own symbol.
        cells = pd.concat([top.to_frame().T, cells], ignore_index=True)
    rows, _ = describe_genes(replace(table, cells=cells), gene)
    keys = cells[column]
    if not ids.isin(keys).all():
        keys, ids = _bare(keys), _bare(ids)
    rows = rows.assign(key=keys)[keys.isin(ids) & (rows["source_id"] != "")]
    rows = rows.drop_duplicates(["key", "source_id"])
    if (several := rows["key"].duplicated()).any():
        raise InputError(
            f"{table.label} gives more than one gene for {some(rows['key'][several])}. Keep one."
        )
    return rows.set_index("key").reindex(ids).reset_index(drop=True)
