"""What an annotation knows about gene names: org.Hs.eg.db, or a table from HGNC."""

import re
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.genes import synonyms
from uc_bridge.r import installation
from uc_bridge.r.calls import require

PACKAGE = "org.Hs.eg.db"

Candidates = Mapping[str, tuple[str, ...]]

# Aliases such as G1, p53 or B7 are ignored: they are as likely to be row labels as genes.
NICKNAME = re.compile(r"[A-Za-z]?\d*")
_HGNC_COLUMNS = {
    "symbol": ("approvedsymbol", "symbol"),
    "previous": ("prevsymbol", "previoussymbols", "previoussymbol"),
    "alias": ("aliassymbol", "aliassymbols", "synonyms"),
    "entrez": ("entrezid", "ncbigeneid", "ncbigeneidsuppliedbyncbi"),
    "ensembl": ("ensemblgeneid", "ensemblidsuppliedbyensembl"),
}


@dataclass(frozen=True, eq=False)
class Catalogue:
    """For each kind of name, the current symbols that it may stand for."""

    label: str
    current: frozenset[str]
    previous: Candidates
    aliases: Candidates
    ids: Candidates = field(default_factory=dict)
    """By Entrez ID, and by Ensembl ID without its version."""
    loose_ids: Candidates = field(default_factory=dict)
    """Ensembl IDs that only one of NCBI and Ensembl may link to a gene."""


def load(hgnc: pd.DataFrame | None = None) -> Catalogue:
    """The catalogue of an HGNC table, or else of org.Hs.eg.db."""
    return _from_database(database()) if hgnc is None else _from_hgnc(hgnc)


@cache
def bundled() -> Catalogue:
    """The names that come with uc_bridge, for a machine without org.Hs.eg.db. It has no IDs."""
    table = synonyms.symbol_of()
    later = synonyms.renamed("later")
    return Catalogue(
        "the built-in synonyms",
        frozenset({*table.values(), *later}),
        _grouped(synonyms.renamed("previous").items()),
        _grouped(table.items()),
    )


def database() -> Path:
    """org.Hs.eg.db's SQLite file. Reading it directly saves the seconds that R takes to load it."""
    require(PACKAGE)
    folders = (library / PACKAGE for library in installation.find().libraries)
    return next(folder for folder in folders if folder.is_dir()) / "extdata" / "org.Hs.eg.sqlite"


def _grouped(pairs: Iterable[tuple[str, str]]) -> Candidates:
    found: dict[str, tuple[str, ...]] = {}
    for name, symbol in pairs:
        found[name] = tuple(sorted({*found[name], symbol})) if name in found else (symbol,)
    return found


def _aliases(pairs: Iterable[tuple[str, str]]) -> Candidates:
    return _grouped(pair for pair in pairs if not NICKNAME.fullmatch(pair[0]))


@cache
def _from_database(path: Path) -> Catalogue:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        symbols = dict(connection.execute("SELECT _id, symbol FROM gene_info"))
        mitochondrial = synonyms.renamed("mitochondrial")
        symbols = {key: mitochondrial.get(symbol, symbol) for key, symbol in symbols.items()}

        def pairs(column: str, table: str) -> list[tuple[str, str]]:
            rows = connection.execute(f"SELECT {column}, _id FROM {table}")
            return [(name, symbols[key]) for name, key in rows]

        (date,) = connection.execute(
            "SELECT value FROM metadata WHERE name = 'EGSOURCEDATE'"
        ).fetchone()
        current = frozenset(symbols.values())
        by_ncbi = pairs("ensembl_id", "ncbi2ensembl")
        agreed = set(pairs("ensembl_id", "ensembl2ncbi")).intersection(by_ncbi)
        corrected = {
            key: (symbol,) if symbol else ()
            for key, symbol in synonyms.renamed("ensembl").items()
            if not symbol or symbol in current
        }
        return Catalogue(
            label=f"{PACKAGE} ({date})",
            current=current.union(synonyms.renamed("later")),
            previous=_grouped(
                pair for pair in synonyms.renamed("previous").items() if pair[1] in current
            ),
            aliases=_aliases([*pairs("alias_symbol", "alias"), *mitochondrial.items()]),
            ids={**_grouped([*pairs("gene_id", "genes"), *agreed]), **corrected},
            loose_ids={**_grouped(pairs("ensembl_id", "ensembl")), **_grouped(by_ncbi)},
        )


def _from_hgnc(table: pd.DataFrame) -> Catalogue:
    columns = {re.sub(r"[\W_]", "", str(name).casefold()): name for name in table.columns}
    named = {
        kind: [columns[label] for label in labels if label in columns]
        for kind, labels in _HGNC_COLUMNS.items()
    }
    if not named["symbol"]:
        raise InputError(
            f"The HGNC table has no column 'symbol' or 'Approved symbol' among {some(table)}. "
            "Use the complete set from genenames.org."
        )
    if "status" in columns:
        table = table[~table[columns["status"]].astype(str).str.contains("withdrawn", case=False)]
    table = table[table[named["symbol"][0]].fillna("") != ""]
    symbols = table[named["symbol"][0]].tolist()
    if not symbols:
        raise InputError(
            "The HGNC table holds no approved symbol. Use the complete set from genenames.org."
        )

    def pairs(kind: str) -> list[tuple[str, str]]:
        # pandas reads a column of Entrez IDs with gaps as floats.
        return [
            (name.removesuffix(".0"), symbol)
            for column in named[kind]
            for cell, symbol in zip(table[column].tolist(), symbols, strict=True)
            if pd.notna(cell)
            for name in re.findall(r'[^|,"\s](?:[^|,"]*[^|,"\s])?', str(cell))
        ]

    return Catalogue(
        label="the HGNC table",
        current=frozenset(symbols),
        previous=_grouped(pairs("previous")),
        aliases=_aliases(pairs("alias")),
        ids=_grouped(pairs("entrez") + pairs("ensembl")),
    )
