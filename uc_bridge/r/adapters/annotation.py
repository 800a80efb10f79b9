"""Annotation packages: the Gene Ontology's terms, and transcript lengths."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, UcBridgeError, some
from uc_bridge.r import installation
from uc_bridge.r.calls import call_package_script, require
from uc_bridge.r.installation import installed_version
from uc_bridge.runtime.cache import cache_folder
from uc_bridge.runtime.output import staged

GO_PACKAGES = ("org.Hs.eg.db", "GO.db")
IMMUNE_TERMS = {
    "GO:0002376": "immune system process",
    "GO:0006954": "inflammatory response",
    "GO:0001816": "cytokine production",
    "GO:0005125": "cytokine activity",
    "GO:0004896": "cytokine receptor activity",
}
_ONTOLOGIES = ("BP", "MF", "CC")
_MEMBER_TABLES = {ontology: f"go_{ontology.lower()}_all" for ontology in _ONTOLOGIES}

LENGTH_PACKAGE = "geneLenDataBase"


def go_genes(
    terms: str | Iterable[str] | None = None, *, ontology: str | None = None
) -> pd.DataFrame:
    """The human genes of Gene Ontology terms, with those of their descendants, on any evidence.

    Parameters
    ----------
    terms
        IDs such as `"GO:0006955"`; by default all.
    ontology
        Keep `BP`, `MF` or `CC`.

    Returns
    -------
    A row for each gene of each term: `term`, `name`, `ontology`, `gene` (its symbol).
    """
    if ontology not in (None, *_ONTOLOGIES):
        raise InputError(f"Unknown ontology '{ontology}'. Choose one of {some(_ONTOLOGIES)}.")
    listed = [terms] if isinstance(terms, str) else terms
    wanted = None if listed is None else tuple(sorted(set(listed)))
    if wanted == ():
        raise InputError("No GO term was given. Name some, or leave `terms` out for all.")
    require(*GO_PACKAGES)
    return _look_up(wanted, ontology).copy()


def go_immune_genes() -> list[str]:
    """The genes of Gene Ontology's immune, inflammatory and cytokine terms.

    Returns
    -------
    Their symbols, sorted.
    """
    return sorted(set(go_genes(IMMUNE_TERMS)["gene"]))


def go_sets(ontology: str) -> dict[str, list[str]]:
    """The genes of every term of `BP`, `MF` or `CC`, under names like `cell cycle (GO:0007049)`.

    These are the members that `go_genes` gives. They are read from the packages' SQLite files,
    without starting R, and kept in the cache for as long as the versions stay the same.
    """
    return _kept(f"go-{ontology}", GO_PACKAGES, partial(_read_go_sets, ontology))


def _read_go_sets(ontology: str) -> dict[str, list[str]]:
    terms = dict(_query("GO.db", "SELECT go_id, term FROM go_term"))
    grouped = (
        f"SELECT go_id, group_concat(symbol, ' ') FROM {_MEMBER_TABLES[ontology]} "
        "JOIN gene_info USING (_id) GROUP BY go_id"
    )
    return {
        f"{terms[term]} ({term})": sorted(set(genes.split()))
        for term, genes in _query("org.Hs.eg.db", grouped)
        if term in terms
    }


def _kept(name: str, packages: Sequence[str], read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `read` takes from these packages, from the cache while their versions stay the same."""
    require(*packages)
    file = "-".join([name, *(str(installed_version(package)) for package in packages)]) + ".json"
    with suppress(OSError, ValueError, UcBridgeError):
        return dict(json.loads((cache_folder("gene-sets") / file).read_text(encoding="utf-8")))
    found = read()
    # A cache that cannot be written costs only time.
    with suppress(UcBridgeError), staged(cache_folder("gene-sets") / file) as draft:
        draft.write_text(json.dumps(found), encoding="utf-8")
    return found


def _query(package: str, statement: str) -> list[tuple[str, str]]:
    folders = (library / package for library in installation.find().libraries)
    folder = next(folder for folder in folders if folder.is_dir())
    path = folder / "extdata" / f"{package.removesuffix('.db')}.sqlite"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(statement).fetchall()


# Every fold of a comparison asks for the same terms.
@lru_cache(maxsize=4)
def _look_up(terms: tuple[str, ...] | None, ontology: str | None) -> pd.DataFrame:
    ids = None if terms is None else np.array(terms)
    found = call_package_script("org.Hs.eg.db", "go_genes", ids, ontology)
    if len(found["unknown"]):
        raise InputError(
            f"GO.db has no term {some(found['unknown'])}. Give current IDs, such as 'GO:0006955'."
        )
    return found["table"].astype(str).sort_values(["term", "gene"], ignore_index=True)


@cache
def longest_transcripts(track: str) -> Mapping[str, float]:
    """Bases by gene: by Ensembl ID in `ensGene`, Entrez ID in `knownGene`, or in `geneSymbol`."""

    def read() -> dict[str, float]:
        table = call_package_script(LENGTH_PACKAGE, "longest_transcripts", track)
        return dict(zip(table["gene"].tolist(), table["length"].tolist(), strict=True))

    # In name order, since the first of two names for one gene gives its length.
    return dict(sorted(_kept(f"lengths-{track}", [LENGTH_PACKAGE], read).items()))
