"""A function for each public cohort and gene-set collection."""

from anndata import AnnData

from uc_bridge.datasets.fetching import Location, fetch
from uc_bridge.errors import InputError, some
from uc_bridge.io.gene_sets import read_gene_sets
from uc_bridge.r.adapters.annotation import go_sets
from uc_bridge.runtime.download import download

# One fixed release, so that a result can be repeated.
_MSIGDB_RELEASE = "2024.1.Hs"
_MSIGDB_URL = "https://data.broadinstitute.org/gsea-msigdb/msigdb/release"
_MSIGDB = {
    "hallmark": "h.all",
    "reactome": "c2.cp.reactome",
    "wikipathways": "c2.cp.wikipathways",
    "kegg": "c2.cp.kegg_legacy",
}
_GO = {"go-bp": "BP", "go-mf": "MF", "go-cc": "CC"}
COLLECTIONS = (*_GO, *_MSIGDB)


def imvigor210(path: Location = None) -> AnnData:
    """IMvigor210, with counts, RECIST, survival, mutations and `uns["gene_sets"]`. This needs R.

    Parameters
    ----------
    path
        The tarball or folder of IMvigor210CoreBiologies, or its `cds.RData`. Without it, the
        installed package is read if there is one.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("imvigor210", path=path)


def snyder2017(path: Location = None) -> AnnData:
    """Snyder et al. 2017: atezolizumab. Most of its patients are also in IMvigor210.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("snyder2017", path=path)


def tcga_blca(path: Location = None) -> AnnData:
    """TCGA-BLCA: counts of one tumour for each patient, with survival.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("tcga-blca", path=path)


def uromol(path: Location = None) -> AnnData:
    """UROMOL (E-MTAB-4321): early-stage tumours, with the time to muscle invasion as `pfs`.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("uromol", path=path)


def gse13507(path: Location = None) -> AnnData:
    """GSE13507's primary tumours, with overall and disease-specific survival.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("GSE13507", path=path)


def gse32894(path: Location = None) -> AnnData:
    """GSE32894, with disease-specific survival.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("GSE32894", path=path)


def gse19915(path: Location = None, *, platform: str = "") -> AnnData:
    """GSE19915's tumours, with disease-specific survival.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.
    platform
        GPL5186 (the default) or GPL3883.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch(f"GSE19915-{platform}", path=path)


def gse120736(path: Location = None) -> AnnData:
    """GSE120736. No outcome is known to be among its columns.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("GSE120736", path=path)


def gse176307(path: Location = None) -> AnnData:
    """GSE176307: PD-1 and PD-L1 inhibitors, with TPM, RECIST, survival and TMB.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("GSE176307", path=path)


def gse111636(path: Location = None) -> AnnData:
    """GSE111636: pembrolizumab, with the submitters' responders and progressors.

    Parameters
    ----------
    path
        Its files, if you have them; otherwise they are downloaded.

    Returns
    -------
    The cohort, as from `fetch`.
    """
    return fetch("GSE111636", path=path)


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
    file = f"{_MSIGDB[key]}.v{_MSIGDB_RELEASE}.symbols.gmt"
    remedy = f"Get {file} from gsea-msigdb.org, and give its path in place of '{name}'."
    path = download(f"{_MSIGDB_URL}/{_MSIGDB_RELEASE}/{file}", remedy=remedy)
    try:
        return read_gene_sets(path)
    except InputError as error:
        path.unlink()  # Such as a proxy's login page, which must not stay in the cache.
        raise InputError(f"The download of '{name}' is not a GMT file. {remedy}") from error
