"""Protein interactions from STRING, in its files and over the network."""

import csv
import io
import os
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import requests

from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.io.tables.text import key, labelled, lines
from uc_bridge.runtime.download import download

_ENDS = (
    ("node1", "node2"),
    ("preferrednamea", "preferrednameb"),
    ("genea", "geneb"),
    ("protein1", "protein2"),
)
_FULL_SCORE = 1000

# One fixed release, so that a result can be repeated.
_RELEASE = "12.0"
API_URL = f"https://version-{_RELEASE.replace('.', '-')}.string-db.org/api"
_DOWNLOAD_URL = "https://stringdb-downloads.org/download"
_HUMAN = 9606
SECONDS_BETWEEN_CALLS = 1.0  # As STRING asks.
_SECONDS_OF_SILENCE = 60
_REMEDY = "Download the files from string-db.org, and use `ucb.io.read_string`."


def read_string(
    source: Source, *, names: str | os.PathLike[str] | None = None, min_score: float = 0.4
) -> pd.DataFrame:
    """Read interactions from STRING.

    Parameters
    ----------
    source
        A table exported from its website or API, or the bulk file `9606.protein.links`. Either may
        be gzipped.
    names
        The path of `9606.protein.info`, for the bulk file.
    min_score
        The least combined score, from 0 to 1.

    Returns
    -------
    `gene_a`, `gene_b` and a `score` from 0 to 1, each pair once.
    """
    _check_score(min_score)
    if names is not None and not isinstance(source, pd.DataFrame):
        return _bulk(Path(source), Path(names), min_score)
    if not isinstance(source, pd.DataFrame):
        source = _export(Path(source))
    table = read_table(source, "STRING table")
    ends = next((found for pair in _ENDS if len(found := labelled(table.cells, pair)) == 2), None)
    scores = labelled(table.cells, ("combinedscore", "score"))
    if not ends or not scores:
        raise InputError(
            f"{table.label} has the columns {some(table.cells)}. An export from STRING has "
            "'node1', 'node2' and 'combined_score'."
        )
    first, second = (table.cells[end] for end in ends)
    score = table.numbers(scores[0])
    if (incomplete := (first == "") | (second == "") | np.isnan(score)).any():
        raise InputError(
            f"{table.label} lacks a gene or a score in rows {some(np.flatnonzero(incomplete) + 1)} "
            "of its data. Export it again."
        )
    if first.str.match(r"\d+\.ENSP").all():
        raise InputError(
            f"{table.label} has protein IDs. Give 9606.protein.info as {option('names')}."
        )
    is_whole = (score % 1 == 0).all() and score.max() > 1
    score = score / _FULL_SCORE if is_whole else score
    if (wrong := (score < 0) | (score > 1)).any():
        raise InputError(
            f"{table.label} has the scores {some(score[wrong])}. STRING's all lie between 0 and 1, "
            "or are all whole numbers up to 1000. Export it again."
        )
    return edge_table(first, second, score, min_score)


def _check_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise InputError(f"{option('min_score')} is {min_score}. Give 0 to 1: STRING's 400 is 0.4.")


def edge_table(a: pd.Series, b: pd.Series, score: np.ndarray, min_score: float) -> pd.DataFrame:
    """Each pair of different genes once, in name order, with its highest score."""
    codes, genes = pd.factorize(np.concatenate([a, b]), sort=True)
    first, second = np.sort(codes.reshape(2, -1), axis=0)
    pairs = pd.DataFrame({"a": first, "b": second, "score": score})
    kept = pairs[(first != second) & (pairs["score"] >= min_score)]
    best = kept.groupby(["a", "b"], as_index=False)["score"].max()
    return pd.DataFrame(
        {"gene_a": genes[best["a"]], "gene_b": genes[best["b"]], "score": best["score"]}
    )


def _export(path: Path) -> Path:
    """The path, unless it is a bulk file, which is too large to read as a table of text."""
    if path.suffix != ".parquet" and next(lines(path), "").startswith("protein1 protein2 "):
        raise InputError(f"{path} has protein IDs. Give 9606.protein.info as {option('names')}.")
    return path


def _bulk(links: Path, names: Path, min_score: float) -> pd.DataFrame:
    columns = {"protein1": "category", "protein2": "category", "combined_score": "int16"}
    try:
        text = io.StringIO("".join(lines(names)))
        described = pd.read_csv(text, sep="\t", usecols=[0, 1], na_filter=False, quoting=3)
        if key(described.columns[1]) != "preferredname":
            raise ValueError(f"{names.name} has no column 'preferred_name'")
        edges = pd.read_csv(links, sep=" ", usecols=list(columns), dtype=columns)
    except (OSError, EOFError, ValueError) as error:
        raise InputError(
            f"Cannot read {links} with {names} ({error}). Give STRING's protein.links and "
            "protein.info files as they were downloaded."
        ) from error
    edges = edges[edges["combined_score"] / _FULL_SCORE >= min_score]
    gene = dict(described.to_numpy())
    if unknown := sorted({*edges["protein1"].unique(), *edges["protein2"].unique()} - set(gene)):
        raise InputError(f"{names} does not name {some(unknown, 3)}. Use files of one release.")
    first, second = (edges[end].astype(object).map(gene) for end in ("protein1", "protein2"))
    return edge_table(first, second, edges["combined_score"].to_numpy() / _FULL_SCORE, min_score)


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
    _check_score(min_score)
    links, names = (
        download(f"{_DOWNLOAD_URL}/{kind}/{_HUMAN}.{kind}.txt.gz", remedy=_REMEDY)
        for kind in (f"protein.links.v{_RELEASE}", f"protein.info.v{_RELEASE}")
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
    _check_score(min_score)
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
    gene_of |= {protein.removeprefix(f"{_HUMAN}."): gene for protein, gene in gene_of.items()}
    first, second = (found[end].map(gene_of) for end in ends)
    if first.isna().any() or second.isna().any():
        raise UcBridgeError(f"STRING answered with proteins that were not sent. {_REMEDY}")
    return edge_table(first, second, found["score"].to_numpy(dtype=float), min_score)


def _ask(method: str, identifiers: list[str], columns: list[str], **options: int) -> pd.DataFrame:
    url = f"{API_URL}/tsv/{method}"
    form = {
        "identifiers": "\r".join(identifiers),
        "species": _HUMAN,
        "caller_identity": "uc-bridge",
    }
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
