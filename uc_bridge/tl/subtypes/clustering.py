"""Centroid-linkage clustering as Gene Cluster 3.0 does it, with a silhouette filter."""

from math import ceil

import numpy as np
import pandas as pd
from Bio import Cluster
from numpy.typing import NDArray
from sklearn.metrics import silhouette_samples

from uc_bridge.errors import InputError

# Fewer patients than this cannot be tested by SAM and spread over folds.
MIN_CLASS_SIZE = 3
_DISTANCES = {"pearson": "c", "uncentred": "u"}


class NoSubtypes(InputError):
    """The data are in order, but hold no classes to train a classifier on."""


def cluster_samples(
    centred: pd.DataFrame,
    n_classes: int,
    min_share: float,
    distance: str,
    patients: pd.Series | None = None,
) -> pd.DataFrame:
    """Each sample's `cluster` (1 is the largest; 0 is none), `silhouette`, `core` and `leaf`.

    The tree is cut deeper until `n_classes` clusters each hold `min_share` of the patients, or else
    where most do. Core samples have a positive silhouette. `leaf` is the place in the tree.
    """
    if distance not in _DISTANCES:
        raise InputError(f"`distance` is 'pearson' or 'uncentred', not {distance!r}.")
    if not (2 <= n_classes <= 26 and 0 <= min_share <= 1 / n_classes):
        raise InputError(
            f"`n_classes` is from 2 to 26 and `min_share` at most 1 / n_classes, not {n_classes} "
            f"and {min_share}."
        )
    n = len(centred)
    owner = np.arange(n) if patients is None else pd.factorize(patients[centred.index])[0]
    n_patients = len(set(owner))
    least = max(MIN_CLASS_SIZE, ceil(min_share * n_patients))
    if n_patients < 2 * least:
        raise NoSubtypes(f"{n_patients} patients are too few to form classes. Use a larger cohort.")
    data = {
        "data": np.ascontiguousarray(centred.fillna(0.0)),
        "mask": np.ascontiguousarray(centred.notna(), dtype=np.intc),
        "dist": _DISTANCES[distance],
    }
    tree = Cluster.treecluster(method="c", **data)
    cluster = _cut(tree, owner, n_classes, least)
    placed = cluster > 0
    if cluster.max() < 2:
        raise NoSubtypes(
            f"No cut of the tree gives two clusters of {least} patients. Lower `min_share`."
        )
    distances = np.zeros((n, n))
    for row, earlier in enumerate(Cluster.distancematrix(**data)):
        distances[row, :row] = distances[:row, row] = np.maximum(earlier, 0)
    silhouette = np.full(n, np.nan)
    silhouette[placed] = silhouette_samples(
        distances[np.ix_(placed, placed)], cluster[placed], metric="precomputed"
    )
    core = silhouette > 0
    core &= (_patients_in(cluster * core, owner, n + 1) >= MIN_CLASS_SIZE)[cluster]
    if len(set(cluster[core])) < 2:
        raise NoSubtypes("Fewer than two clusters pass the silhouette filter. Try fewer classes.")
    table = {"cluster": cluster, "silhouette": silhouette, "core": core}
    return pd.DataFrame({**table, "leaf": np.argsort(tree.sort())}, index=centred.index)


def _patients_in(cluster: np.ndarray, owner: np.ndarray, n_clusters: int) -> NDArray[np.int_]:
    return np.bincount(np.unique([cluster, owner], axis=1)[0], minlength=n_clusters)


def _cut(tree: Cluster.Tree, owner: np.ndarray, n_classes: int, least: int) -> NDArray[np.int_]:
    best, most = np.zeros(len(owner), dtype=int), 0
    for pieces in range(2, len(owner)):
        piece = tree.cut(pieces)
        sizes = _patients_in(piece, owner, pieces)
        large = [p for p in np.argsort(-sizes, kind="stable") if sizes[p] >= least]
        if len(large) > most:
            number = np.zeros(pieces, dtype=int)
            number[large] = np.arange(1, len(large) + 1)
            best, most = number[piece], len(large)
        if most == n_classes:
            break
    return best
