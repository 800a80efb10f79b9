"""STRING over the network: the whole human network, or a query that sends genes."""

import csv
import io
import time
import warnings
from collections.abc import Iterable

import pandas as pd
import requests

from uc_bridge.errors import InputError, UcBridgeError, some
from uc_bridge.io.extras.string_files import check_score, edge_table, read_string
from uc_bridge.runtime.download import download

# One fixed release, so that a result can be repeated.
RELEASE = "12.0"
API_URL = f"https://version-{RELEASE.replace('.', '-')}.string-db.org/api"
DOWNLOAD_URL = "https://stringdb-downloads.org/download"
HUMAN = 9606
SECONDS_BETWEEN_CALLS = 1.0  # As STRING asks.
_SECONDS_OF_SILENCE = 60
_REMEDY = "Download the files from string-db.org, and use `ucb.io.read_string`."


def download_string(*, min_score: float = 0.4) -> pd.DataFrame:
    """Download STRING's whole human network. The files are cached; no gene is sent.

    Parameters
    ----------
    min_score
        The least combined score, from 0 to 1.

    Returns
    -------
    The interactions, as from `read_string`.
    """
    check_score(min_score)
    links, names = (
        download(f"{DOWNLOAD_URL}/{kind}/{HUMAN}.{kind}.txt.gz", remedy=_REMEDY)
        for kind in (f"protein.links.v{RELEASE}", f"protein.info.v{RELEASE}")
    )
    try:
        return read_string(links, names=names, min_score=min_score)
    except InputError as error:
        for path in (links, names):  # Such as a proxy's login page, which must not stay cached.
            path.unlink()
        raise UcBridgeError(f"The download is not STRING's network. {_REMEDY}") from error


def send_genes_to_string(genes: Iterable[str], *, min_score: float = 0.4) -> pd.DataFrame:
    """Send a gene list to STRING's server. To keep it private, use `download_string`.

    Parameters
    ----------
    genes
        Symbols. Those that STRING does not know are left out with a warning.
    min_score
        The least combined score, from 0 to 1.

    Returns
    -------
    The interactions among them, as from `read_string`, under the names that were sent.
    """
    check_score(min_score)
    listed = [genes] if isinstance(genes, str) else sorted(set(map(str, genes)))
    if len(listed) < 2 or any(len(gene.split()) != 1 for gene in listed):
        raise InputError("Give a list of two gene symbols or more, with no spaces in them.")
    mapped = _ask("get_string_ids", listed, ["queryItem", "stringId"], limit=1, echo_query=1)
    mapped = mapped.drop_duplicates("queryItem").drop_duplicates("stringId")
    sent_as = {gene.upper(): gene for gene in listed}
    gene_of = {protein: sent_as.get(gene.upper(), gene) for gene, protein in mapped.to_numpy()}
    if len(gene_of) < 2:
        raise InputError(f"STRING knows fewer than two of {some(listed)}. Give human gene symbols.")
    if unknown := [gene for gene in listed if gene not in gene_of.values()]:
        warnings.warn(f"STRING has no protein of its own for {some(unknown)}.", stacklevel=2)
    time.sleep(SECONDS_BETWEEN_CALLS)
    ends = ["stringId_A", "stringId_B"]
    least = round(min_score * 1000)
    found = _ask("network", list(gene_of), [*ends, "score"], required_score=least, add_nodes=0)
    # Some releases leave the taxon off the IDs in this answer.
    gene_of |= {protein.removeprefix(f"{HUMAN}."): gene for protein, gene in gene_of.items()}
    first, second = (found[end].map(gene_of) for end in ends)
    if first.isna().any() or second.isna().any():
        raise UcBridgeError(f"STRING answered with proteins that were not sent. {_REMEDY}")
    return edge_table(first, second, found["score"].to_numpy(dtype=float), min_score)


def _ask(method: str, identifiers: list[str], columns: list[str], **options: int) -> pd.DataFrame:
    url = f"{API_URL}/tsv/{method}"
    form = {"identifiers": "\r".join(identifiers), "species": HUMAN, "caller_identity": "uc-bridge"}
    try:
        # A redirect would hand the list to another host.
        answer = requests.post(
            url, data=form | options, timeout=_SECONDS_OF_SILENCE, allow_redirects=False
        )
    except requests.RequestException as error:
        raise UcBridgeError(f"Cannot reach {url} ({type(error).__name__}). {_REMEDY}") from error
    if answer.status_code != requests.codes.ok:
        said = " ".join(answer.text.split())[:200]
        raise UcBridgeError(f"{url} answered {answer.status_code}: {said!r}. {_REMEDY}")
    if not answer.text.strip():
        return pd.DataFrame(columns=columns)
    try:
        text = io.StringIO(answer.text)
        table = pd.read_csv(text, sep="\t", dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
        return table[columns]
    except (ValueError, KeyError) as error:
        raise UcBridgeError(f"{url} did not answer with STRING's table. {_REMEDY}") from error
