"""Checks on each sample: depth, distance from the rest, and recorded against expressed sex."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import median_abs_deviation
from sklearn.utils.extmath import randomized_svd

from uc_bridge.cohort import (
    Floats,
    check_if_cohort,
    fold_groups,
    info,
    library_sizes,
    members,
    numeric,
    patients,
    values,
)
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.pp.patients import exact_copies, near_copies
from uc_bridge.pp.scales import SEQUENCING_SCALES, SharedGenes, moments, standardise

_Y_GENES = ("RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y")
OUTLIER_Z = 3.5
SHALLOW = 0.2
"""A library under this share of its cohort's median is flagged."""
_EXPRESSED = 2.0  # 3 per million
_MIN_FOR_OUTLIERS = 10
_MIN_OF_EACH_SEX = 3

_MOST_VARIABLE = 2000


def quality(cohort: AnnData) -> pd.DataFrame:
    """Check each sample's depth, its distance from the rest, and its recorded sex.

    Flagged are a library under 20% of the median, a sample that lacks over half of the genes, and,
    from 10 patients up, a `distance_z` above 3.5. So are a sex that XIST and six Y genes
    contradict, and a sample with both. A tumour can lose its Y chromosome, so a man with `no Y` is
    not flagged. A marker is on above 2 in log2 CPM, TPM or FPKM, and otherwise halfway between the
    sexes.

    Parameters
    ----------
    cohort
        A cohort. Samples of a merged one are judged within the cohort that they came from.

    Returns
    -------
    A row per sample: `cohort`, `library_size`, the share `missing`, `distance` from the mean
    profile with its robust `distance_z`, `xist`, `y_genes`, `sex`, `expressed_sex`, and in `flags`
    the reasons to look at it. No sample is removed. Writes no slot.

    Examples
    --------
    >>> ucb.tl.quality(cohort).query("flags != ''")
    """
    check_if_cohort(cohort)
    x, has_fixed_zero = values(cohort), info(cohort).scale in SEQUENCING_SCALES
    table = pd.DataFrame(
        {
            "cohort": members(cohort),
            "patient": patients(cohort),
            "library_size": library_sizes(cohort),
            "missing": np.isnan(x).sum(axis=1) / max(cohort.n_vars, 1),
            "xist": _mean_of(cohort, ("XIST",)),
            "y_genes": _mean_of(cohort, _Y_GENES),
            "sex": pd.Series(numeric(cohort, "sex")).map({0: "F", 1: "M"}).to_numpy(dtype=object),
        }
    ).reset_index(drop=True)
    parts = []
    for _, part in table.groupby("cohort"):
        distance = _distances(x, part.index.to_numpy())
        judged = part.assign(distance=distance, distance_z=_robust_z(distance, part["patient"]))
        judged["expressed_sex"] = _expressed_sex(part, has_fixed_zero)
        parts.append(judged.assign(flags=_flags(judged)))
    columns = ["cohort", "library_size", "missing", "distance", "distance_z", "xist", "y_genes"]
    table = pd.concat(parts).sort_index()[[*columns, "sex", "expressed_sex", "flags"]]
    return table.set_axis(cohort.obs_names.rename("sample"))


def _mean_of(cohort: AnnData, genes: tuple[str, ...]) -> Floats:
    found = sorted(set(match_genes(genes, cohort.var_names).values()))
    return pd.DataFrame(gene_matrix(cohort, found)).mean(axis=1).to_numpy(dtype=float)


def _distances(x: Floats, rows: np.ndarray) -> Floats:
    """Each row's root mean square distance from the rows' mean, without a copy of the matrix."""
    total, count = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for row in rows:
        known = ~np.isnan(x[row])
        np.add(total, x[row], out=total, where=known)
        count += known
    mean = total / np.maximum(count, 1)
    gaps = ((x[row] - mean)[~np.isnan(x[row])] for row in rows)
    return np.array([np.sqrt(gap @ gap / len(gap)) if len(gap) else np.nan for gap in gaps])


def _robust_z(distance: Floats, patient: pd.Series) -> Floats:
    logs = np.log(np.where(distance > 0, distance, np.nan))
    known = logs[~np.isnan(logs)]
    is_enough = patient[~np.isnan(logs)].nunique() >= _MIN_FOR_OUTLIERS
    spread = median_abs_deviation(known, scale="normal") if is_enough else 0
    return (logs - np.median(known)) / spread if spread else np.full(len(logs), np.nan)


def _expressed_sex(part: pd.DataFrame, has_fixed_zero: bool) -> pd.Series:
    """Bladder tumours often lose Y, so a sample is called female only if it expresses XIST."""
    y_cut, xist_cut = (
        _EXPRESSED if has_fixed_zero else _midpoint(part[marker], part["sex"], part["patient"])
        for marker in ("y_genes", "xist")
    )
    called = pd.Series(None, index=part.index, dtype=object)
    called[part["y_genes"] <= y_cut] = "no Y"
    called[part["xist"] > xist_cut] = "F"
    called[part["y_genes"] > y_cut] = "M"
    called[(part["y_genes"] > y_cut) & (part["xist"] > xist_cut)] = "both"
    # Genes that are on in nearly everyone do not mark sex in these data.
    return called.mask(called.notna()) if (called == "both").mean() > 0.5 else called


def _midpoint(level: pd.Series, sex: pd.Series, patient: pd.Series) -> float:
    """A cut-off for scales with no fixed zero: halfway between the sexes. NaN if they overlap."""
    groups = [level[sex == each].dropna() for each in "FM"]
    if min(patient[group.index].nunique() for group in groups) < _MIN_OF_EACH_SEX:
        return np.nan
    low, high = sorted(group.median() for group in groups)
    spread = sum(median_abs_deviation(group, scale="normal") for group in groups)
    return float(low + high) / 2 if high - low > spread else np.nan


def _flags(part: pd.DataFrame) -> list[str]:
    size, sex, expressed = part["library_size"], part["sex"], part["expressed_sex"]
    raised = pd.DataFrame(
        {
            "small library": size < SHALLOW * size.dropna().median(),
            "mostly missing": part["missing"] > 0.5,
            "outlier": part["distance_z"] > OUTLIER_Z,
            "sex mismatch": sex.notna() & expressed.isin(["F", "M"]) & (sex != expressed),
            "both XIST and Y": expressed == "both",
        }
    )
    return ["; ".join(raised.columns[row]) for row in raised.to_numpy()]


def likely_copies(cohort: AnnData) -> pd.DataFrame:
    """Pairs that seem to be one tumour: `sample`, `other_sample` and their `likeness`."""
    names, owners = cohort.obs_names, patients(cohort)
    groups = pd.Series(names).groupby(fold_groups(cohort)).indices.values()
    suspected = [
        (a, b) for own in groups for a, b in combinations(own, 2) if owners[a] != owners[b]
    ]
    found: dict[tuple[str, ...], str] = {}
    for likeness, pairs in (
        ("identical", exact_copies(cohort)),
        ("nearly identical", near_copies(cohort)),
        ("may be one patient", suspected),
    ):
        for pair in pairs:
            found.setdefault(tuple(sorted(names[list(pair)])), likeness)
    rows = sorted((*pair, likeness) for pair, likeness in found.items())
    return pd.DataFrame(rows, columns=["sample", "other_sample", "likeness"])


@dataclass(frozen=True)
class Components:
    scores: Floats
    """A column for each component, and the cohorts' samples one after another."""
    explained: Floats
    genes: int
    standardised: bool
    """True when the cohorts share no unit, so that each was z-scored by itself."""


def components(cohorts: Sequence[AnnData], count: int = 2) -> Components | None:
    """On the most variable shared genes, in time linear in the data. None with too little."""
    shared = SharedGenes.of(cohorts)
    # A shift between platforms stays in, because it is what the components should show.
    matrices, units_differ = shared.matrices, shared.unit is None
    spread = moments(matrices[0] if units_differ or len(cohorts) == 1 else np.vstack(matrices))[1]
    varying = np.flatnonzero(spread > 0)
    # Rounded, so that z-scores, which all vary alike, are not ranked by their last digits.
    chosen = varying[np.argsort(-spread[varying].round(6), kind="stable")[:_MOST_VARIABLE]]
    x = np.vstack([standardise(m[:, chosen]) if units_differ else m[:, chosen] for m in matrices])
    if min(x.shape) < 3:
        return None
    centred = np.nan_to_num(x - moments(x)[0])
    vectors, lengths, _ = randomized_svd(
        centred, min(count, min(x.shape) - 1), n_iter=7, random_state=0
    )
    return Components(
        vectors * lengths, lengths**2 / np.square(centred).sum(), len(chosen), units_differ
    )
