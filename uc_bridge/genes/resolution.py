"""From any gene identifier to the current symbol."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.genes.catalogue import Catalogue, load
from uc_bridge.genes.dates import genes_of_date
from uc_bridge.genes.synonyms import bare_id, standard_spelling

# Names that stand in for a symbol: clones such as RP11-12M5.1, NCBI's LOC numbers, and probes.
_PROVISIONAL = re.compile(r".*\.\d+|LOC\d+|\d.*|.*_.*|ENS.*\d{11}|")
# About 45% of the numbers up to 20,000 are human Entrez IDs, so any numbering would find genes.
_MIN_SHARE_ENTREZ = 0.6
_MIN_NUMBERING = 3

_SYMBOL, _ID, _LOOSE_ID, _OTHER_NAME = range(4)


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
