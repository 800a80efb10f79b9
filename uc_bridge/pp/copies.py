"""How alike the samples of one cohort are. `pp/patients.py` decides what follows from that."""

from collections.abc import Callable

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import special

from uc_bridge.cohort import Floats, values

# The work grows with the square of the samples, so a large cohort is judged on fewer genes.
_MOST_GENES, _FEWEST_GENES, _VALUES, _BLOCK = 2000, 300, 2_000_000, 500
_ROUNDING = 0.01  # root mean square, in log2 units; printing two decimals gives 0.003
_MIN_DISTINCT_VALUES = 5
# A near copy's squared distance, as a share of that to the sixth nearest sample.
# In public cohorts, two patients come as close as 0.11, and closer the fewer the genes.
_NEAR_GENES, _NEAR, _NEIGHBOUR = (20, 100), (0.05, 0.1), 6
_NEAR_SAMPLES, _NEAR_DISTINCT_VALUES = 8, 15
# A library that was sequenced again differs by counting noise, here allowed twice its variance.
_COUNTED_SAMPLES, _COUNTED_GENES, _READS, _NOISE = 4, 8, 20, 2
# In public cohorts, the partial correlation of two patients seldom reaches 0.5. That of two
# biopsies of one patient is mostly above it.
_ALIKE, _STANDS_OUT = 0.5, 2.5
_REPEATED, _FEWEST_FOR_REPEATS = 0.4, 30
# A cluster's gap is the squared distance to the nearest outsider, over that to its farthest member.
_LARGEST_CLUSTER, _GAP, _WIDE_GAP, _FEWEST_CLUSTERS = 20, 1.15, 2.5, 8
_MOST_CORRELATED = 3000  # samples; the work grows with their cube

Pairs = NDArray[np.intp]


def identical(ours: Floats, theirs: Floats) -> NDArray[np.bool_]:
    """Which rows have the same values up to rounding. Two empty libraries are not one patient."""
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    same = _squared_distances(ours, theirs) < _ROUNDING**2 * ours.shape[1]
    return same & (_distinct_values(ours) >= _MIN_DISTINCT_VALUES)[:, None]


def exact_copies(cohort: AnnData) -> Pairs:
    """The pairs of samples, by position, whose expression is the same up to rounding."""
    x = _telling_genes(values(cohort))
    if x.shape[1] < _MIN_DISTINCT_VALUES:
        return _distinct_pairs([])
    starts = range(0, len(x), _BLOCK)
    return _distinct_pairs(
        [np.argwhere(identical(x[at : at + _BLOCK], x[at:])) + at for at in starts]
    )


def near_copies(cohort: AnnData) -> Pairs:
    """The pairs that differ as little as two measurements of one library do."""
    x, found = _telling_genes(values(cohort)), []
    if len(x) >= _NEAR_SAMPLES and x.shape[1] >= _NEAR_GENES[0]:
        found.append(_near_pairs(x))
    if len(x) >= _COUNTED_SAMPLES and "counts" in cohort.layers:
        counts = _telling_genes(values(cohort, "counts"))
        counts = counts[:, np.median(counts, axis=0) >= _READS]
        if counts.shape[1] >= _COUNTED_GENES:
            found.append(_resequenced(counts))
    return _distinct_pairs(found)


def alike_samples(cohort: AnnData, owners: NDArray[np.str_]) -> Pairs:
    """The pairs that are much more like each other than the rest, as biopsies of one tumour are.

    Likeness is the partial correlation of two samples given all the others, which leaves out what
    they share with a whole subtype or batch. Samples with one of the `owners` are not paired.
    """
    if not _NEAR_SAMPLES <= cohort.n_obs <= _MOST_CORRELATED:
        return _distinct_pairs([])
    x = values(cohort)
    x = _telling_genes(x, max(_MOST_GENES, x.shape[1] // 4))
    x = x[:, np.argsort(-x.var(axis=0))[:_MOST_GENES]]
    if x.shape[1] < _NEAR_GENES[0]:
        return _distinct_pairs([])
    is_measured = _distinct_values(x) >= _NEAR_DISTINCT_VALUES
    likeness = _partial_correlations(_standardised(x)) * np.outer(is_measured, is_measured)
    # What is usual for a sample is its likeness to its seventh most alike.
    usual = np.sort(np.abs(likeness), axis=1)[:, -1 - min(_NEIGHBOUR, len(x) // 2)].clip(1e-9)
    likeness[np.equal.outer(owners, owners)] = 0
    excess = likeness / np.maximum.outer(usual, usual)
    alike = (likeness > _ALIKE) & (excess > _STANDS_OUT)
    # Where most samples stand out with a partner, the cohort is made of repeats: take them all.
    if len(x) >= _FEWEST_FOR_REPEATS and (excess > _STANDS_OUT).any(axis=1).mean() >= _REPEATED:
        of_best = likeness / np.maximum.outer(best := likeness.max(axis=1), best).clip(1e-9)
        alike |= ((excess > _STANDS_OUT) & (of_best > 0.5)) | ((excess > 1) & (of_best > 0.999))
    alike |= _in_one_cluster(x) & np.outer(is_measured, is_measured)
    return _distinct_pairs([np.argwhere(alike & np.not_equal.outer(owners, owners))])


def _in_one_cluster(x: Floats) -> NDArray[np.bool_]:
    """Which samples are in one small cluster that stands apart, as many copies of one sample do.

    Partial correlation misses these, because the other copies explain what any two of them share.
    """
    largest = min(_LARGEST_CLUSTER, len(x) // _FEWEST_CLUSTERS)
    if largest < 3:
        return np.zeros((len(x), len(x)), dtype=bool)
    x = x - x.mean(axis=1, keepdims=True)
    distances = _squared_distances(x, x).clip(1e-9)
    nearest = np.sort(np.partition(distances, largest, axis=1)[:, : largest + 1], axis=1)
    gaps = nearest[:, 3:] / nearest[:, 2:-1]
    radius = nearest[np.arange(len(x)), gaps.argmax(axis=1) + 2]
    members = distances <= radius[:, None]
    # Every member must draw the cluster's edge in the same place.
    _, cluster, agreeing = np.unique(
        np.packbits(members, axis=1), axis=0, return_inverse=True, return_counts=True
    )
    gap = np.where(members, gaps.max(axis=1), np.inf).min(axis=1)
    is_apart = (agreeing[cluster] == members.sum(axis=1)) & (gap > _GAP)
    # A few such clusters may be batches or rare subtypes, unless they are very tight.
    if is_apart.mean() < _REPEATED or len(set(cluster[is_apart])) < _FEWEST_CLUSTERS:
        is_apart &= gap > _WIDE_GAP
    return np.asarray(members & is_apart[:, None])


def _partial_correlations(z: Floats) -> Floats:
    samples, genes = z.shape
    z = z / np.linalg.norm(z, axis=1, keepdims=True).clip(1e-9)
    # Centring took away the direction that all samples share, and `1 / samples` puts it back.
    # The ridge keeps the inverse steady where there are few genes for the samples.
    ridge = 0.02 + 0.2 * samples / genes
    precision = np.linalg.inv(z @ z.T + 1 / samples + ridge * np.eye(samples))
    scale = np.sqrt(np.diag(precision))
    return np.asarray(np.eye(samples) - precision / np.outer(scale, scale))


def _distinct_pairs(found: list[Pairs]) -> Pairs:
    pairs = np.unique(np.concatenate([np.empty((0, 2), dtype=np.intp), *found]), axis=0)
    return pairs[pairs[:, 0] < pairs[:, 1]]


def _telling_genes(x: Floats, count: int | None = None) -> Floats:
    """The most expressed genes that vary. Counting adds the least noise to them."""
    count = count or int(np.clip(_VALUES // max(len(x), 1), _FEWEST_GENES, _MOST_GENES))
    x = x[:, np.argsort(-x.sum(axis=0))[:count]]  # Genes with missing values sort last.
    if np.isnan(x).any():
        x = x[:, np.isnan(x).mean(axis=0) <= 0.2]
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    return x[:, (x != x[:1]).any(axis=0)]


def _standardised(x: Floats) -> Floats:
    x = x - x.mean(axis=1, keepdims=True)  # Another depth shifts all of a sample's logarithms.
    return np.asarray((x - x.mean(axis=0)) / np.maximum(x.std(axis=0), _ROUNDING))


def _near_pairs(x: Floats) -> Pairs:
    is_measured, z = _distinct_values(x) >= _NEAR_DISTINCT_VALUES, _standardised(x)
    share = np.interp(z.shape[1], _NEAR_GENES, _NEAR)
    return _closest(lambda rows: _squared_distances(z[rows], z), share * is_measured)


def _resequenced(counts: Floats) -> Pairs:
    """The root of a Poisson count has variance 1/4, so these distances are chi-squared."""
    depth = counts.sum(axis=1).clip(1)
    roots, noise = np.sqrt(counts / depth[:, None]), 1 / (4 * depth)
    return _closest(
        lambda rows: _squared_distances(roots[rows], roots) / (noise[rows, None] + noise),
        np.where(_distinct_values(counts) >= _MIN_DISTINCT_VALUES, _NEAR[1], 0.0),
        _NOISE * special.chdtri(counts.shape[1] - 1, 0.01),
    )


def _closest(distances_of: Callable[[slice], Floats], share: Floats, most: float = np.inf) -> Pairs:
    """Distance is judged by each sample's own neighbours, so that a subtype is not a copy."""
    place = min(_NEIGHBOUR, len(share) // 2)
    # scikit-learn finds neighbours too, but takes longer to load than this takes to run.
    blocks = []
    for start in range(0, len(share), _BLOCK):
        block = distances_of(slice(start, start + _BLOCK))
        at = np.argpartition(block, place, axis=1)[:, : place + 1].copy()
        blocks.append((at, np.take_along_axis(block, at, axis=1).clip(1e-9)))
    nearest, distances = map(np.concatenate, zip(*blocks, strict=True))
    limit = np.minimum(share * distances[:, -1], most)
    rows, places = np.nonzero(distances < np.minimum(limit[:, None], limit[nearest]))
    return np.column_stack([rows, nearest[rows, places]])


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * (a @ b.T)


def _distinct_values(x: Floats) -> NDArray[np.int_]:
    return (np.diff(np.sort(x, axis=1), axis=1) > 0).sum(axis=1) + 1
