"""Collections of gene sets by name: the Gene Ontology from R's packages, the rest from MSigDB."""

from uc_bridge.errors import InputError, some
from uc_bridge.io.extras.gene_sets import read_gene_sets
from uc_bridge.r.adapters.gene_ontology import go_sets
from uc_bridge.runtime.download import download

# One fixed release, so that a result can be repeated.
MSIGDB_RELEASE = "2024.1.Hs"
MSIGDB_URL = "https://data.broadinstitute.org/gsea-msigdb/msigdb/release"
_MSIGDB = {
    "hallmark": "h.all",
    "reactome": "c2.cp.reactome",
    "wikipathways": "c2.cp.wikipathways",
    "kegg": "c2.cp.kegg_legacy",
}
_GO = {"go-bp": "BP", "go-mf": "MF", "go-cc": "CC"}
COLLECTIONS = (*_GO, *_MSIGDB)


def gene_sets(name: str) -> dict[str, list[str]]:
    """Load a collection of gene sets.

    Parameters
    ----------
    name
        `go-bp`, `go-mf` and `go-cc` come from org.Hs.eg.db, offline. `hallmark`, `reactome`,
        `wikipathways` and `kegg` are downloaded from MSigDB once, under its terms of use, and
        cached.

    Returns
    -------
    The sets' gene symbols, by name.
    """
    key = name.casefold()
    if key in _GO:
        return go_sets(_GO[key])
    if key not in _MSIGDB:
        raise InputError(f"There is no collection '{name}'. Choose one of {some(COLLECTIONS, 9)}.")
    file = f"{_MSIGDB[key]}.v{MSIGDB_RELEASE}.symbols.gmt"
    remedy = f"Get {file} from gsea-msigdb.org, and give its path in place of '{name}'."
    path = download(f"{MSIGDB_URL}/{MSIGDB_RELEASE}/{file}", remedy=remedy)
    try:
        return read_gene_sets(path)
    except InputError as error:
        path.unlink()  # Such as a proxy's login page, which must not stay in the cache.
        raise InputError(f"The download of '{name}' is not a GMT file. {remedy}") from error
