"""`overlap`: the same patient in two cohorts, whatever the IDs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import check, count_patients, info, patients
from uc_bridge.tl.identity.clinical import Agreement, agreement
from uc_bridge.tl.identity.expression import Likeness, likeness

MIN_Z = 5
COPY_CORRELATION = 0.9
_MIN_NAMESAKES = 5

Pairs = NDArray[np.bool_]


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
    )


def _true_namesakes(named: Pairs, copies: Pairs, alike: Likeness, records: Agreement) -> Pairs:
    """The pairs of one ID, unless the data show that the two cohorts merely number alike."""
    rows, columns = named.any(axis=1), named.any(axis=0)
    count = min(rows.sum(), columns.sum())
    if not count:
        return named
    enough = min(_MIN_NAMESAKES, count / 2)
    if count >= _MIN_NAMESAKES and alike.correlation.any():
        # Strangers are each other's best match once on average, whatever their number.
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
