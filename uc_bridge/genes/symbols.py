"""From any gene identifier to its current symbol, by org.Hs.eg.db, HGNC or the built-in list."""

import gzip
import os
import re
import sqlite3
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.r import installation
from uc_bridge.r.adapters.annotation import longest_transcripts
from uc_bridge.r.calls import require

FILE = "synonyms.tsv.gz"

_UPPER_CASE_ORF = re.compile(r"^(C[\dXY]+)ORF(?=\d)")
# Before a digit, a dot may be a version or the number of a duplicate.
_DOT_FOR_HYPHEN = re.compile(r"\.(?=[A-Za-z])")
_ENSEMBL = re.compile(r"ENSG(?:R|0)(\d{10})(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?")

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

_PLACEHOLDER = re.compile(r"LOC\d+")

_MONTHS = {"mar": 3, "sep": 9, "sept": 9, "dec": 12}
_GENES: dict[tuple[int, int], tuple[str, ...]] = {
    **{(3, number): (f"MARCHF{number}",) for number in range(3, 12)},
    **{(3, number): (f"MARCHF{number}", f"MTARC{number}") for number in (1, 2)},
    **{(9, number): (f"SEPTIN{number}",) for number in (*range(1, 13), 14)},
    (9, 13): ("SEPTIN7P2",),
    (9, 15): ("SELENOF",),
    (12, 1): ("DELEC1",),
}
_MONTH = r"(?P<month>mar|sept?|dec|oct|nov|feb|apr)"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<day>\d\d?)[-. ]+{_MONTH}(?:[- ](?P<year>\d\d|\d{{4}}))?",
        rf"{_MONTH}[- ](?P<day>\d\d)",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:[ T].*)?",
        r"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d\d|\d{4})",
        r"(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.](?P<year>\d\d|\d{4})",
    )
]
_DAY_ZERO = date(1899, 12, 30)
_SERIALS = range(36526, 49310)  # The years 2000 to 2034.

# Names that stand in for a symbol: clones such as RP11-12M5.1, NCBI's LOC numbers, and probes.
_PROVISIONAL = re.compile(r".*\.\d+|LOC\d+|\d.*|.*_.*|ENS.*\d{11}|")
# About 45% of the numbers up to 20,000 are human Entrez IDs, so any numbering would find genes.
_MIN_SHARE_ENTREZ = 0.6
_MIN_NUMBERING = 3

_SYMBOL, _ID, _LOOSE_ID, _OTHER_NAME = range(4)


def bare_id(name: str) -> str:
    """An Ensembl gene ID without its version or its mark for chromosome Y; else the name.

    GENCODE marks the copy on Y by `_PAR_Y`, and in older releases by an R for the first zero.
    """
    found = _ENSEMBL.fullmatch(name)
    return f"ENSG0{found[1]}" if found else name


def standard_spelling(name: str) -> str:
    """C17ORF53 as C17orf53, and R's HLA.A as HLA-A. Other case is kept: it may show the species."""
    name = _DOT_FOR_HYPHEN.sub("-", name) if "." in name else name
    return _UPPER_CASE_ORF.sub(r"\1orf", name) if "ORF" in name else name


@cache
def renamed(section: Literal["previous", "later", "mitochondrial", "ensembl"]) -> dict[str, str]:
    """A section of `renamed.toml`: from the other name to the symbol."""
    text = files(__package__).joinpath("renamed.toml").read_text(encoding="utf-8")
    return dict(pair.split(">") for pair in tomllib.loads(text)[section].split())


@cache
def symbol_of() -> Mapping[str, str]:
    """The symbol for each name that belongs to just one gene."""
    text = gzip.decompress(files(__package__).joinpath(FILE).read_bytes()).decode()
    table = dict(line.split("\t") for line in text.splitlines()[1:])
    return table | renamed("previous") | renamed("later")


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
    table = symbol_of()
    later = renamed("later")
    return Catalogue(
        "the built-in synonyms",
        frozenset({*table.values(), *later}),
        _grouped(renamed("previous").items()),
        {name: (symbol,) for name, symbol in table.items()},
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
        mitochondrial = renamed("mitochondrial")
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
            for key, symbol in renamed("ensembl").items()
            if not symbol or symbol in current
        }
        return Catalogue(
            label=f"{PACKAGE} ({date})",
            current=current.union(renamed("later")),
            previous=_grouped(pair for pair in renamed("previous").items() if pair[1] in current),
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


def approved_symbols(hgnc: pd.DataFrame | None = None) -> frozenset[str]:
    """The approved symbols of an HGNC table (the complete set, or a custom download).

    Without one, the symbols of org.Hs.eg.db, less NCBI's `LOC` placeholders.
    """
    return frozenset(name for name in load(hgnc).current if not _PLACEHOLDER.fullmatch(name))


def genes_of_date(name: str) -> tuple[str, ...] | None:
    """The genes that could have become this date, or this day number. None if it is neither."""
    if name.startswith("ENS"):  # Most of a table's unknown names, and five patterns are slow.
        return None
    if name.isdecimal() and len(name) == 5 and int(name) in _SERIALS:
        name = (_DAY_ZERO + timedelta(int(name))).isoformat()
    readings = [found.groupdict() for form in _FORMS if (found := form.fullmatch(name))]
    genes: set[str] = set()
    for parts in readings:
        month = int(parts["month"]) if parts["month"].isdecimal() else parts["month"].lower()
        month = month if isinstance(month, int) else _MONTHS.get(month, 0)
        genes.update(_GENES.get((month, int(parts["day"])), ()))
        if parts.get("year") and int(parts["day"]) == 1:
            # In some locales SEPT7 becomes 1 September 2007.
            genes.update(_GENES.get((month, int(parts["year"]) % 100), ()))
    return tuple(sorted(genes)) if readings else None


class _Reading(NamedTuple):
    how: str
    candidates: tuple[str, ...] = ()
    rank: int = _OTHER_NAME
    """When different rows lead to one symbol, the lowest rank gets it."""


def resolve(
    ids: Iterable[object], *, hgnc: pd.DataFrame | str | os.PathLike[str] | None = None
) -> pd.DataFrame:
    """The current symbol for each Ensembl ID, Entrez ID, symbol, alias or spreadsheet date.

    Parameters
    ----------
    ids
        The names to resolve.
    hgnc
        HGNC's table, or the path of its tab-separated file, to use in place of org.Hs.eg.db.

    Returns
    -------
    A row for each of `ids`, indexed by them or by a Series' own index. `symbol` is missing where
    there is none. `how` is `current`, `ensembl`, `entrez`, `previous`, `alias` or `date`; or, with
    no symbol, `unknown`, `ambiguous` (several genes fit) or `taken` (another of `ids` has as good
    a claim to the gene). `candidates` lists the genes that fit those two.

    Examples
    --------
    >>> ucb.genes.resolve(["ENSG00000120217.14", "925", "IL8"])["symbol"].tolist()
    ['CD274', 'CD8A', 'CXCL8']
    """
    listed = [ids] if isinstance(ids, str) else list(ids)
    if hgnc is not None and not isinstance(hgnc, pd.DataFrame):
        try:
            hgnc = pd.read_csv(hgnc, sep="\t", dtype=str, keep_default_na=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read the HGNC table {hgnc}: {error}. "
                "Give the tab-separated complete set from genenames.org."
            ) from error
    found = resolve_rows([_text(name) for name in listed], load(hgnc))
    return found.set_axis(ids.index if isinstance(ids, pd.Series) else pd.Index(listed))


def symbols_of_ids(names: Iterable[str]) -> dict[str, str]:
    """The symbols for the Ensembl and Entrez IDs in a list of genes.

    Parameters
    ----------
    names
        Symbols and IDs. Symbols alone need no annotation, and so no R.

    Returns
    -------
    A symbol for each ID that has one.
    """
    ids = sorted({name for name in names if name.isdecimal() or name.startswith("ENSG")})
    return resolve(ids)["symbol"].dropna().to_dict() if ids else {}


def resolve_rows(
    names: Sequence[str], catalogue: Catalogue, ids: Sequence[str] | None = None
) -> pd.DataFrame:
    """As `resolve`. A row's entry in `ids` decides where its name is not a current symbol."""
    rows = list(zip(names, ids or [""] * len(names), strict=True))
    distinct = set(rows)
    mostly_numbers = sum(name.isdecimal() for name in names) > len(names) / 2
    names_are_entrez = entrez_share(names, catalogue) > 0
    use_ids = ids is not None and _ids_fit(distinct, catalogue)

    def read(name: str, stable: str) -> _Reading:
        if symbol := _symbol_of_placeholder(name, catalogue):
            return _Reading("entrez", (symbol,), _LOOSE_ID)
        if (symbol := standard_spelling(name)) in catalogue.current:
            return _Reading("current", (symbol,), _SYMBOL)
        is_entrez = names_are_entrez if ids is None else use_ids and name == stable
        by_name = _by_other_name(name, catalogue, mostly_numbers, is_entrez)
        # Any other unknown name may be a symbol newer than the catalogue.
        replaceable = by_name.how != "unknown" or _PROVISIONAL.fullmatch(name)
        if use_ids and replaceable and len((by_id := _by_id(stable, catalogue)).candidates) == 1:
            return by_id
        return by_name

    readings = {row: read(*row) for row in distinct}
    _narrow_dates(readings, rows)
    _resolve_collisions(readings)
    records = [_record(readings[row]) for row in rows]
    return pd.DataFrame(records, columns=["symbol", "how", "candidates"])


def _symbol_of_placeholder(name: str, catalogue: Catalogue) -> str | None:
    """NCBI calls a gene LOC and its Entrez ID until it has a symbol."""
    genes = catalogue.ids.get(name[3:], ()) if name.startswith("LOC") else ()
    return genes[0] if len(genes) == 1 and genes[0] != name else None


def _record(found: _Reading) -> tuple[str | None, str, str]:
    if len(found.candidates) == 1 and found.how != "taken":
        return found.candidates[0], found.how, ""
    return None, "ambiguous" if len(found.candidates) > 1 else found.how, " ".join(found.candidates)


def _text(name: object) -> str:
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    return "" if pd.isna(name) else str(name).strip()


def _by_other_name(
    name: str, catalogue: Catalogue, mostly_numbers: bool, numbers_are_entrez: bool
) -> _Reading:
    if not (mostly_numbers and name.isdecimal()) and (genes := genes_of_date(name)):
        return _Reading("date", genes)
    if name.isdecimal() and not numbers_are_entrez:
        return _Reading("unknown")
    for how, table in (("previous", catalogue.previous), ("alias", catalogue.aliases)):
        if genes := table.get(standard_spelling(name)):
            return _Reading(how, genes)
    return _by_id(name, catalogue)


def _by_id(name: str, catalogue: Catalogue) -> _Reading:
    key = bare_id(name)
    how = "entrez" if key.isdecimal() else "ensembl"
    if (genes := catalogue.ids.get(key)) is not None:
        return _Reading(how if genes else "unknown", genes, _ID)
    if key in catalogue.loose_ids:
        return _Reading(how, catalogue.loose_ids[key], _LOOSE_ID)
    return _Reading("unknown")


def entrez_share(names: Iterable[str], catalogue: Catalogue) -> float:
    """The share of the numbers that are Entrez IDs; 0 if they seem to number rows or probes."""
    numbers = {name for name in names if name.isdecimal()}
    values = sorted(map(int, numbers))
    if len(values) >= _MIN_NUMBERING and values[0] <= 1 and values[-1] <= len(values):
        return 0
    share = sum(number in catalogue.ids for number in numbers) / len(numbers) if numbers else 1
    return share if share >= _MIN_SHARE_ENTREZ else 0


def _ids_fit(rows: set[tuple[str, str]], catalogue: Catalogue) -> bool:
    """Whether the IDs beside the names are gene IDs: most must agree with the current symbols."""
    agree = [
        name in genes
        for name, stable in rows
        if name in catalogue.current and (genes := _by_id(stable, catalogue).candidates)
    ]
    if agree:
        return sum(agree) >= len(agree) / 2
    return entrez_share((stable for _, stable in rows), catalogue) > 0


def _narrow_dates(readings: dict[tuple[str, str], _Reading], rows: list[tuple[str, str]]) -> None:
    """1-Mar is MARCHF1 if it comes once, and MTARC1 has a row of its own."""
    present = {found.candidates[0] for found in readings.values() if len(found.candidates) == 1}
    for row, found in readings.items():
        if found.how == "date" and len(found.candidates) > 1 and rows.count(row) == 1:
            free = tuple(gene for gene in found.candidates if gene not in present)
            readings[row] = found._replace(candidates=free or found.candidates)


def _resolve_collisions(readings: dict[tuple[str, str], _Reading]) -> None:
    """Where differently named rows lead to one symbol, merge them only if their IDs agree."""
    claims = defaultdict(list)
    for row, found in readings.items():
        if len(found.candidates) == 1:
            claims[found.candidates[0]].append(row)
    for colliding in claims.values():
        if len(colliding) == 1:
            continue
        best = min(readings[row].rank for row in colliding)
        leaders = {name for name, stable in colliding if readings[name, stable].rank == best}
        by_id_alone = all(name.isdecimal() or bare_id(name).startswith("ENSG") for name in leaders)
        one_name = len({standard_spelling(bare_id(name)) for name in leaders}) == 1
        winners = leaders if one_name or (best == _ID and by_id_alone) else set()
        for row in colliding:
            if row[0] not in winners:
                readings[row] = readings[row]._replace(how="taken")


def default_lengths(names: Sequence[str], ids: Sequence[str], catalogue: Catalogue) -> Floats:
    """Each gene's longest hg19 transcript, by its current symbol or else its ID. NaN if unknown.

    Gene-level counts cover all exons, and the longest transcript comes nearer to their total than
    the median one does.
    """
    by_id = {**longest_transcripts("ensGene"), **longest_transcripts("knownGene")}
    by_symbol: dict[str, float] = {}
    for key, length in by_id.items():
        genes = catalogue.ids.get(key, catalogue.loose_ids.get(key, ()))
        if len(genes) == 1:
            by_symbol[genes[0]] = max(length, by_symbol.get(genes[0], 0))
    for name, length in longest_transcripts("geneSymbol").items():
        by_symbol.setdefault(symbol_of().get(name, name), length)
    by_ensembl = longest_transcripts("ensGene")
    return np.array(
        [
            by_symbol.get(name)
            or by_symbol.get(symbol_of().get(name, name))
            or by_ensembl.get(bare_id(stable), np.nan)
            for name, stable in zip(names, ids, strict=True)
        ]
    )
