"""The same patient in two cohorts, whatever the IDs: by expression and by clinical records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import median_abs_deviation

from uc_bridge.cohort import (
    DAYS_PER_MONTH,
    SURVIVAL_ENDPOINTS,
    Floats,
    check,
    count_patients,
    info,
    numeric,
    outcome,
    patients,
)
from uc_bridge.pp.patients import identical
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, SharedGenes, standardise, varies

EVENT_DAYS = 1.5
CENSORED_DAYS = 30

COMPONENTS = 20
MIN_GENES = 50
MIN_REFERENCE = 10

MIN_Z = 5
COPY_CORRELATION = 0.9
_MIN_NAMESAKES = 5

Pairs = NDArray[np.bool_]


@dataclass(frozen=True)
class Agreement:
    """How clinical records agree. Matrices are reference samples by query samples."""

    sex_gap: Floats
    """0 for the same sex, 1 for another, NaN where either is not recorded."""
    endpoint: NDArray[np.int_]
    """The place in `SURVIVAL_ENDPOINTS` of the first that both have, or -1."""
    days: Floats
    same_follow_up: NDArray[np.bool_]
    both_events: NDArray[np.bool_]

    @property
    def confirms(self) -> NDArray[np.bool_]:
        return self.same_follow_up & (self.sex_gap != 1)

    @property
    def contradicts(self) -> NDArray[np.bool_]:
        return (self.sex_gap == 1) | ((self.endpoint >= 0) & ~self.same_follow_up)

    @property
    def confirms_if_rounded(self) -> NDArray[np.bool_]:
        return self.both_events & (self.days <= DAYS_PER_MONTH) & (self.sex_gap != 1)

    @property
    def rules_out(self) -> NDArray[np.bool_]:
        """Differences that neither longer follow-up nor rounding to months explains."""
        return (self.sex_gap == 1) | (self.both_events & (self.days > 2 * DAYS_PER_MONTH))

    def describe(self, row: int, column: int) -> list[str]:
        cell, found = (row, column), []
        if not np.isnan(self.sex_gap[cell]):
            found.append("sex differs" if self.sex_gap[cell] else "same sex")
        if self.endpoint[cell] >= 0:
            name = SURVIVAL_ENDPOINTS[self.endpoint[cell]].upper()
            same = f"same {name} status, {self.days[cell]:.1f} days apart"
            found.append(same if self.same_follow_up[cell] else f"{name} differs")
        return found


def agreement(reference: AnnData, query: AnnData) -> Agreement:
    shape = (reference.n_obs, query.n_obs)
    endpoint, days = np.full(shape, -1), np.full(shape, np.nan)
    same, both_events = np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool)
    for place, name in enumerate(SURVIVAL_ENDPOINTS):
        ours, theirs = outcome(reference, name), outcome(query, name)
        new = (endpoint < 0) & np.outer(ours.known, theirs.known)
        months = np.subtract.outer(*(numeric(c, f"{name}_months") for c in (reference, query)))
        gap, events = abs(months) * DAYS_PER_MONTH, np.add.outer(ours.event, theirs.event)
        close = ((events == 2) & (gap <= EVENT_DAYS)) | ((events == 0) & (gap <= CENSORED_DAYS))
        endpoint[new], days[new] = place, gap[new]
        same[new], both_events[new] = close[new], events[new] == 2
    sex_gap = abs(np.subtract.outer(numeric(reference, "sex"), numeric(query, "sex")))
    return Agreement(sex_gap.astype(float), endpoint, days, same, both_events)


@dataclass(frozen=True)
class Likeness:
    """How alike expression is. Matrices are reference samples by query samples."""

    genes: int
    identical: NDArray[np.bool_]
    correlation: Floats
    z: Floats
    """How far a correlation stands out among the reference samples; NaN with too few of them."""
    shortfall: str | None = None
    """Why a patient who was measured twice could be missed."""

    @property
    def mutual_best(self) -> NDArray[np.bool_]:
        r = self.correlation
        return (r > 0) & (r == r.max(axis=0)) & (r == r.max(axis=1, keepdims=True))


def likeness(reference: AnnData, query: AnnData) -> Likeness:
    """How alike each pair of samples is. The reference, the larger cohort, sets what is usual."""
    shared = SharedGenes.of([reference, query])
    genes, (ours, theirs), scales = shared.genes, shared.matrices, shared.scales
    same = identical(ours, theirs)
    unknown = np.full(same.shape, np.nan)
    if (usable := int(varies(ours).sum())) < MIN_GENES and reference.n_obs > 1:
        few = f"the cohorts share {usable} genes that vary, and matching needs {MIN_GENES}"
        return Likeness(len(genes), same, np.zeros(same.shape), unknown, few)
    shortfall = None
    # A few samples estimate their own means poorly, so the reference's are used where possible.
    small = query.n_obs < MIN_TO_STANDARDISE
    borrow = small and (scales[0] == scales[1] or query.n_obs < 3)
    if small:
        shortfall = f"the smaller cohort has under {MIN_TO_STANDARDISE} samples"
    correlation = _residual_correlation(
        np.nan_to_num(standardise(ours), copy=False),
        np.nan_to_num(standardise(theirs, ours if borrow else None), copy=False),
    )
    if reference.n_obs < MIN_REFERENCE:
        few = f"both cohorts have under {MIN_REFERENCE} samples"
        return Likeness(len(genes), same, correlation, unknown, few)
    spread = median_abs_deviation(correlation, axis=0, scale="normal")
    z = (correlation - np.median(correlation, axis=0)) / np.maximum(spread, 1e-12)
    return Likeness(len(genes), same, correlation, z, shortfall)


def _residual_correlation(reference: Floats, query: Floats) -> Floats:
    """Cosines after the reference's top components are taken from both, from inner products."""
    gram, cross = reference @ reference.T, reference @ query.T
    variances, vectors = np.linalg.eigh(gram)
    # A small cohort has few components, and most must be left to tell its patients apart.
    count = min(COMPONENTS, min(reference.shape) // 4, int((variances > 1e-8).sum()))
    top = slice(len(variances) - count, None)
    lengths = np.sqrt(variances[top])
    ours, theirs = vectors[:, top] * lengths, cross.T @ vectors[:, top] / lengths
    left = np.diag(gram) - np.square(ours).sum(axis=1)
    right = np.einsum("ij,ij->i", query, query) - np.square(theirs).sum(axis=1)
    return (cross - ours @ theirs.T) / np.sqrt(np.outer(left.clip(1e-6), right.clip(1e-6)))


@dataclass(frozen=True, repr=False)
class Overlap:
    """Both tables have the columns `sample_a`, `sample_b` and `evidence`."""

    names: tuple[str, str]
    pairs: pd.DataFrame
    possible: pd.DataFrame
    """Pairs that the data suggest, and can neither confirm nor contradict."""
    patients: int
    """How many patients of the first cohort are in `pairs`."""
    checked: int
    """Expression matches whose survival could be compared."""
    confirmed: int
    by_chance: float
    """How many of `checked` would be confirmed if each partner were a random other patient."""
    ids_collide: bool
    """True when the cohorts use the same IDs for different patients."""
    notes: tuple[str, ...]
    could_miss: bool = False
    """True when there are too few genes or samples to find a patient under another ID."""

    @property
    def chance(self) -> str:
        if not self.checked:
            return "No pair rests on agreement of survival, so chance would give 0 of that kind."
        return (
            f"Survival confirms {self.confirmed} of {self.checked} expression matches, where "
            f"chance would give {self.by_chance:.2g}."
        )

    def summary(self) -> str:
        """The result in plain words.

        Returns
        -------
        How many patients were found, what chance would give, and any notes.
        """
        count = "1 patient" if self.patients == 1 else f"{self.patients} patients"
        lines = [f"Found {count} of '{self.names[0]}' in '{self.names[1]}'.", self.chance]
        if len(self.possible):
            lines.append(
                f"Possible, with too little data to confirm or reject: {len(self.possible)} more. "
                "Expression alone also pairs different patients."
            )
        return "\n".join([*lines, *self.notes])

    __repr__ = summary


def overlap(a: AnnData, b: AnnData) -> Overlap:
    """Find the patients who are in both cohorts, by ID, expression and clinical agreement.

    Parameters
    ----------
    a, b
        The cohorts, in any units. docs/several-cohorts.md gives the rules.

    Returns
    -------
    An `Overlap`, whose `pairs` has a row per pair of samples. No slot is written.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(60, 200)
    >>> ucb.overlap(cohort[:40], cohort[35:]).patients
    5
    """
    check(a)
    check(b)
    # Neither the order of the arguments nor that of the samples changes who is found.
    turned = (b.n_obs, min(b.obs_names, default="")) > (a.n_obs, min(a.obs_names, default=""))
    reference, query = (b, a) if turned else (a, b)
    alike, records = likeness(reference, query), agreement(reference, query)
    named = np.equal.outer(patients(reference), patients(query))
    named |= np.equal.outer(*(c.obs_names.to_numpy(dtype=str) for c in (reference, query)))

    mutual = alike.mutual_best
    standing_out = mutual & (alike.z > MIN_Z)
    copies = alike.identical | ((alike.z > MIN_Z) & (alike.correlation > COPY_CORRELATION))
    same_id = _true_namesakes(named, copies, alike, records)
    found = copies | same_id | (standing_out & records.confirms)
    too_few_for_z = mutual & np.isnan(alike.z)
    # Cohorts that do share patients may have followed them for different times.
    doubtful = ~(records.rules_out if found.any() else records.contradicts)
    possible = (standing_out & (doubtful | records.confirms_if_rounded)) | (
        too_few_for_z & (records.confirms | (alike.correlation > COPY_CORRELATION))
    )
    checked = standing_out & (records.endpoint >= 0)

    def table(chosen: Pairs) -> pd.DataFrame:
        rows = []
        for i, j in zip(*np.nonzero(chosen), strict=True):
            samples = (reference.obs_names[i], query.obs_names[j])
            evidence = ["same ID"] * int(same_id[i, j])
            if alike.identical[i, j]:
                evidence.append("identical expression")
            elif mutual[i, j] or copies[i, j]:
                z = "" if np.isnan(alike.z[i, j]) else f", z = {alike.z[i, j]:.1f}"
                evidence.append(f"expression r = {alike.correlation[i, j]:.2f}{z}")
            evidence += records.describe(int(i), int(j))
            rows.append((*(samples[::-1] if turned else samples), "; ".join(evidence)))
        return pd.DataFrame(sorted(rows), columns=["sample_a", "sample_b", "evidence"])

    ids_collide = bool((named & ~found).any())
    notes = []
    if ids_collide:
        notes.append("The cohorts use the same IDs for samples that are from other patients.")
    if alike.shortfall:
        notes.append(f"A patient under another ID could be missed: {alike.shortfall}.")
    return Overlap(
        names=(info(a).name, info(b).name),
        pairs=table(found),
        possible=table(possible & ~found),
        patients=count_patients(a, found.any(axis=0 if turned else 1)),
        checked=int(checked.sum()),
        confirmed=int((checked & records.confirms).sum()),
        by_chance=_by_chance(checked, records),
        ids_collide=ids_collide,
        notes=tuple(notes),
        could_miss=alike.shortfall is not None,
    )


def _true_namesakes(named: Pairs, copies: Pairs, alike: Likeness, records: Agreement) -> Pairs:
    """The pairs that share an ID, unless the data show the IDs to be of different patients."""
    rows, columns = named.any(axis=1), named.any(axis=0)
    count = min(rows.sum(), columns.sum())
    if not count:
        return named
    enough = min(_MIN_NAMESAKES, count / 2)
    if count >= _MIN_NAMESAKES and alike.correlation.any():
        # By chance, about one sample's best match has its ID, however large the cohorts are.
        among = np.where(np.expand_dims(rows, 1), alike.correlation, -np.inf)
        best_match_is_namesake = (named & (among == among.max(axis=0))).any(axis=0)
        same_records = (named & records.confirms).any(axis=0)
        believed = best_match_is_namesake.sum() >= enough or same_records.sum() >= count / 2
    else:
        believed = (named & records.rules_out).any(axis=0).sum() < count / 2
    return named if believed else named & copies


def _by_chance(checked: Pairs, records: Agreement) -> float:
    rows, columns = np.nonzero(checked)
    agreeing = records.confirms[:, columns].sum(axis=0) - records.confirms[rows, columns]
    others = (records.endpoint[:, columns] >= 0).sum(axis=0) - 1
    return float((agreeing / np.maximum(others, 1)).sum())
