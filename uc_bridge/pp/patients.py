"""Who is one patient. This file alone decides it.

A declaration makes samples one patient: a header that names patients, the user's mapping, a named
format, or exact copies. Anything less is a suspicion, which goes to `obs["possible_patient"]`. It
keeps samples in one fold and one cluster of every interval, and merges and refuses nothing.
Outcomes play no part in either.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse, special

from uc_bridge.cohort import (
    FIELDS,
    POSSIBLE_PATIENT,
    Floats,
    count_patients,
    fold_groups,
    info,
    joined_labels,
    numeric,
    patients,
    set_info,
    two_outcomes,
    values,
    with_obs,
)
from uc_bridge.errors import InputError, option, some

# The work grows with the square of the samples, so a large cohort is judged on fewer genes.
_MOST_GENES, _FEWEST_GENES, _VALUES, _BLOCK = 2000, 300, 2_000_000, 500
_ROUNDING = 0.01  # root mean square, in log2 units; printing two decimals gives 0.003
_MIN_DISTINCT_VALUES = 5
_MOST_MISSING = 0.2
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

# Words in the header of a column of patient IDs.
_PERSON = (
    "pa[tcz]ien[ct](e|en|in|s|es)?|pid|subj(ect)?s?|participants?|donors?|individual|person|proband"
    "|mrn|usubjid"
)
# Alone, these mean other things: `pT` is a stage, and `case` the opposite of a control.
_PERSON_IF_NUMBERED = "pat|pt|case|record"
_NUMBER = "id|identifier|no|nr|num|nummer|number|code|name|barcode"
_QUALIFIER = "study|trial|anon|anonymi[sz]ed|unique|bcr|submitter|medical|ch1"
_SOMETHING_ELSE = re.compile(
    r"\b(site|cent(er|re)|hospital|clinic|institut\w*|country|post ?code|zip|batch|plate|well|lane|"
    r"run|flowcell|chip|slide|pool|date|time|day|days|age|year|arm|cohort|group|dose|score|count|"
    r"[pc]?tnm|stage|grade|regimen|treatment|therapy|mutation|variant|subtype)\b"
)
_VISIT_FIRST = re.compile(r"(?i)^(pre|post|on|baseline|before|after)[\W_]+")
_FEWEST_GROUPS, _LARGEST_MEAN_SIZE = 4, 5
_AGE_GAP_YEARS, _MOST_CONTRADICTED = 5, 0.2


def identical(ours: Floats, theirs: Floats) -> NDArray[np.bool_]:
    """Which rows have the same values up to rounding. Two empty libraries are not one patient."""
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    same = _squared_distances(ours, theirs) < _ROUNDING**2 * ours.shape[1]
    return same & (_distinct_values(ours) >= _MIN_DISTINCT_VALUES)[:, None]


def exact_copies(cohort: AnnData) -> Pairs:
    """The pairs of samples, by position, whose expression is the same up to rounding."""
    x = _most_expressed_genes(values(cohort))
    if x.shape[1] < _MIN_DISTINCT_VALUES:
        return _distinct_pairs([])
    starts = range(0, len(x), _BLOCK)
    return _distinct_pairs(
        [np.argwhere(identical(x[at : at + _BLOCK], x[at:])) + at for at in starts]
    )


def near_copies(cohort: AnnData) -> Pairs:
    """The pairs that differ as little as two measurements of one library do."""
    x, found = _most_expressed_genes(values(cohort)), []
    if len(x) >= _NEAR_SAMPLES and x.shape[1] >= _NEAR_GENES[0]:
        found.append(_near_pairs(x))
    if len(x) >= _COUNTED_SAMPLES and "counts" in cohort.layers:
        counts = _most_expressed_genes(values(cohort, "counts"))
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
    x = _most_expressed_genes(x, max(_MOST_GENES, x.shape[1] // 4))
    x = x[:, np.argsort(-x.var(axis=0))[:_MOST_GENES]]
    if x.shape[1] < _NEAR_GENES[0]:
        return _distinct_pairs([])
    is_measured = _distinct_values(x) >= _NEAR_DISTINCT_VALUES
    likeness = _partial_correlations(_standardised(x)) * np.outer(is_measured, is_measured)
    # A sample's usual similarity is taken to be that to its seventh nearest neighbour.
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
    # Every member must have the same set of nearest neighbours.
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


def _most_expressed_genes(x: Floats, count: int | None = None) -> Floats:
    """The most expressed genes that vary. Counting adds the least noise to them."""
    count = count or int(np.clip(_VALUES // max(len(x), 1), _FEWEST_GENES, _MOST_GENES))
    # A gene with a few gaps keeps its place, or scattered gaps would leave only silent genes.
    totals = x.sum(axis=0)
    gappy = np.flatnonzero(np.isnan(totals))
    gappy = gappy[np.isnan(x[:, gappy]).mean(axis=0) <= _MOST_MISSING]
    totals[gappy] = np.nanmean(x[:, gappy], axis=0) * len(x)
    x = x[:, np.argsort(-totals)[:count]]
    if np.isnan(x).any():
        x = x[:, np.isnan(x).mean(axis=0) <= _MOST_MISSING]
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
    """The pairs whose counts differ by no more than counting noise.

    The root of a Poisson count has variance 1/4, so these distances are chi-squared.
    """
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


def names_patients(header: str) -> bool:
    """Whether a column's header says that it holds patients' IDs, as `Pt. No.` and `MRN` do."""
    letters = re.sub(r"[\W_]", "", header.casefold())
    extra = f"({_NUMBER}|{_QUALIFIER})*"
    person = f"{_PERSON}|({_PERSON_IF_NUMBERED})({_QUALIFIER})?({_NUMBER})"
    return re.fullmatch(f"{extra}({person}){extra}", letters) is not None


def without_confirmation(
    mapping: Mapping[str, str | None] | None,
) -> tuple[dict[str, str | None], str | None]:
    """The mapping for the clinical table, and what it says of patients other than a column.

    That is `possible_patient`, which confirms every suspicion, or empty, which declares each
    sample a patient. None means neither.
    """
    rest, said = dict(mapping or {}), None
    for field in [field for field in rest if field.strip().lower() == "patient"]:
        if rest[field] == POSSIBLE_PATIENT:
            said = rest.pop(field)
        elif not rest[field]:
            said = ""
    return rest, said


def settle_patients(cohort: AnnData, said: str | None = None) -> AnnData:
    """Make one patient of exact copies, and mark the samples that may be one patient's.

    Parameters
    ----------
    cohort
        It is not changed.
    said
        As `without_confirmation` gives it.

    Returns
    -------
    The cohort itself if it shows all that already. Otherwise one with the same matrices, whose
    `obs` and log have what was found.
    """
    obs, log, confirmed = cohort.obs.copy(), [], said == POSSIBLE_PATIENT
    if said == "":
        obs["patient"] = cohort.obs_names
    # Similar IDs raise a suspicion only where the patients have not been declared.
    named = None if "patient" in obs else _alike_names(cohort)

    declared = patients(cohort)
    if len(copies := _between(exact_copies(cohort), declared)):
        declared = joined_labels(declared, _linked(copies, cohort.n_obs))
        obs["patient"] = pd.Categorical(declared)
        _refuse_two_outcomes(obs)
        log.append(
            f"Samples with the same expression are one patient, which leaves {len(set(declared))} "
            f"of {count_patients(cohort)} patients: {_listed(cohort, copies)}."
        )

    groups = before = joined_labels(declared, fold_groups(cohort))
    if named is not None:
        groups = joined_labels(before, named.labels)
        if not np.array_equal(groups, before):
            log.append(named.log_line(confirmed=confirmed))
    alike = np.concatenate([near_copies(cohort), alike_samples(cohort, declared)])
    if len(alike := _between(alike, groups)):
        groups = joined_labels(groups, _linked(alike, cohort.n_obs))
        log.append(
            f"Some samples are much more like each other than the rest: {_listed(cohort, alike)}. "
            + _consequence(POSSIBLE_PATIENT, confirmed=confirmed)
        )

    if confirmed:
        obs["patient"] = pd.Categorical(groups)
        _refuse_two_outcomes(obs)
    elif not np.array_equal(groups, before):
        # Named after samples, because a patient's ID may be a name or a record number.
        obs[POSSIBLE_PATIENT] = pd.Categorical(joined_labels(cohort.obs_names, groups))
    if not log and obs.columns.equals(cohort.obs.columns) and said is None:
        return cohort
    settled, record = with_obs(cohort, obs), info(cohort)
    set_info(settled, replace(record, log=(*record.log, *log)))
    return settled


def suspicion_notes(cohort: AnnData) -> list[str]:
    """A note for a report, if some samples are kept together on suspicion alone."""
    owners = pd.Series(patients(cohort), cohort.obs_names)
    suspected = owners.groupby(groups := fold_groups(cohort)).transform("nunique") > 1
    if not suspected.any():
        return []
    # A report may be sent on, so it names no sample.
    return [
        f"In '{info(cohort).name}', {suspected.sum()} samples form {len(set(groups[suspected]))} "
        f"groups that may each be one patient, marked in the cohort's column '{POSSIBLE_PATIENT}'. "
        f"{_consequence(POSSIBLE_PATIENT)}"
    ]


def _consequence(column: str, *, confirmed: bool = False) -> str:
    if confirmed:
        return "As you confirmed, each such group is one patient."
    return (
        "They are counted as different patients, but share a fold and are one cluster in "
        f"intervals. Import with {option('mapping', {'patient': column})} if each group is one "
        "patient."
    )


def _refuse_two_outcomes(obs: pd.DataFrame) -> None:
    if clash := two_outcomes(obs):
        raise InputError(
            "Samples that are copies of each other, or were confirmed as one patient, have two "
            f"outcomes: {clash}. One sample may have been copied over another. Remove the wrong "
            "one, or correct the outcomes."
        )


def _between(pairs: Pairs, groups: np.ndarray) -> Pairs:
    """The pairs that are not in one group yet."""
    pairs = np.unique(pairs, axis=0)
    return pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]


def _linked(pairs: Pairs, count: int) -> np.ndarray:
    """A label for each sample, shared by those that the pairs connect."""
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def _listed(cohort: AnnData, pairs: Pairs) -> str:
    return some(sorted(" = ".join(sorted(cohort.obs_names[pair])) for pair in pairs), 10)


@dataclass(frozen=True)
class _AlikeNames:
    """Labels that repeat as patients' IDs would."""

    labels: pd.Series
    source: str
    column: str
    """What to map as the patient, to confirm it."""

    def log_line(self, *, confirmed: bool) -> str:
        repeats = some(sorted(self.labels.dropna()[self.labels.dropna().duplicated()]), 3)
        line = f"{self.source} repeats in small groups ({repeats}), as patients' IDs do. "
        line += _consequence(self.column, confirmed=confirmed)
        if not confirmed:
            line += f" If none is, {option('mapping', {'patient': None})} says so."
        return line


def _alike_names(cohort: AnnData) -> _AlikeNames | None:
    """The first column, or stem of the IDs, that makes many small groups."""
    sex, age = (pd.Series(numeric(cohort, name), cohort.obs_names) for name in ("sex", "age"))
    for found in _candidates(cohort):
        sizes = found.labels.value_counts()
        largest = np.clip(cohort.n_obs / 8, 4, 10)
        if len(sizes) < _FEWEST_GROUPS or not 1 < sizes.max() <= largest:
            continue
        if sizes.mean() > _LARGEST_MEAN_SIZE:
            continue
        ages = age.groupby(found.labels)
        differ = (sex.groupby(found.labels).nunique() > 1) | (
            ages.max() - ages.min() > _AGE_GAP_YEARS
        )
        if differ.sum() <= _MOST_CONTRADICTED * (sizes > 1).sum():
            return found
    return None


def _candidates(cohort: AnnData) -> Iterator[_AlikeNames]:
    taken = {*FIELDS, *info(cohort).field_columns}
    for name, column in sorted(cohort.obs.items(), key=lambda entry: str(entry[0])):
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))).casefold()
        if name in taken or _SOMETHING_ELSE.search(words) or column.isna().mean() > 0.2:
            continue
        text = column.astype(object).map(str, na_action="ignore")
        is_code = not pd.api.types.is_numeric_dtype(column) and all(map(_is_code, text.dropna()))
        if (
            is_code
            or re.search(rf"\b({_NUMBER}|{_PERSON_IF_NUMBERED})\b", words)
            or _is_run(column)
        ):
            yield _AlikeNames(text, f"The column '{name}'", str(name))
    names = {"the sample IDs": cohort.obs_names.to_series()}
    if "title" in cohort.obs and cohort.obs["title"].notna().all():  # GEO names samples there.
        names["the samples' titles"] = cohort.obs["title"].astype(str)
    for source, ids in names.items():
        for stems in _stems(ids):
            yield _AlikeNames(stems, f"The start of {source}", POSSIBLE_PATIENT)


def _is_code(text: str) -> bool:
    return bool(re.search(r"\d", text) and re.search(r"[^\W\d_]", text))


def _is_run(column: pd.Series) -> bool:
    """Whether these are the numbers 1, 2, 3 and so on, as people are numbered."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    numbers = np.unique(column.dropna().to_numpy(dtype=float))
    return len(numbers) >= 10 and np.array_equal(numbers, np.arange(len(numbers)) + 1)


def _stems(ids: pd.Series) -> Iterator[pd.Series]:
    """The IDs up to their first, second and later part. `P01a` has the stem `P01` too."""
    parts = [re.findall(r"[\W_]*[^\W_]+", _VISIT_FIRST.sub("", name)) for name in ids]
    for count in range(1, max(map(len, parts), default=0) + 1):
        stems = pd.Series(["".join(own[:count]) for own in parts], ids.index)
        yield stems.str.replace(r"(?<=\d)[A-Za-z]+\d?$", "", regex=True)
        yield stems
