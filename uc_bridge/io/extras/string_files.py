"""Protein interactions in STRING's layouts: the website's export, the API's, and the bulk files."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.io.tables.text import key, labelled, lines

_ENDS = (
    ("node1", "node2"),
    ("preferrednamea", "preferrednameb"),
    ("genea", "geneb"),
    ("protein1", "protein2"),
)
_FULL_SCORE = 1000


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
    check_score(min_score)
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


def check_score(min_score: float) -> None:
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
