"""A function for each public cohort. Each is `fetch` with the name filled in."""

from anndata import AnnData

from uc_bridge.datasets.fetching import Location, fetch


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
