"""Keeping the patients of a test cohort out of the models that score it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import POSSIBLE_PATIENT, fold_groups, info, patients
from uc_bridge.errors import InputError, option
from uc_bridge.tl.identity.matches import Overlap


@dataclass(frozen=True)
class SharedPatients:
    in_both: NDArray[np.bool_]
    """For each training sample, whether its patient is, or may be, in the test cohort."""
    pairs: pd.DataFrame
    """The test cohort's label, the training and the test sample, and the evidence."""
    notes: list[str]


def shared_patients(
    train: AnnData, found: Overlap | None, label: str, *, same_ids_as: AnnData | None = None
) -> SharedPatients:
    """`found` has the training samples first. A possible match is left out too: that is safe.

    `same_ids_as` is a test cohort cut from the same table, whose patient IDs are taken on trust.
    """
    owner = pd.Series(patients(train), index=train.obs_names)
    sure, doubtful = [], []
    if found is not None:
        sure += found.pairs.to_numpy().tolist()
        doubtful += [[a, b, f"possible: {why}"] for a, b, why in found.possible.to_numpy()]
    if same_ids_as is not None:
        theirs = pd.DataFrame({"b": same_ids_as.obs_names, "patient": patients(same_ids_as)})
        named = pd.DataFrame({"a": owner.index, "patient": owner.array}).merge(theirs)
        sure += [[a, b, "same patient ID"] for a, b in named[["a", "b"]].to_numpy()]
        ours, theirs = (c.obs.filter([POSSIBLE_PATIENT]).dropna() for c in (train, same_ids_as))
        if POSSIBLE_PATIENT in ours:
            alike = ours.reset_index(names="a").merge(theirs.reset_index(names="b"))
            doubtful += [[a, b, "possible: same patient"] for a, b in alike[["a", "b"]].to_numpy()]
    pairs = pd.DataFrame(sure + doubtful, columns=["sample_a", "sample_b", "evidence"])
    pairs = pairs[pairs["sample_a"].isin(owner.index)].drop_duplicates(["sample_a", "sample_b"])
    pairs.insert(0, "cohort", label)
    groups = pd.Series(fold_groups(train), index=train.obs_names)
    in_both = groups.isin(groups[pairs["sample_a"]]).to_numpy()
    left_out = set(owner[in_both])
    if in_both.all():
        raise InputError(
            f"Every patient of '{info(train).name}' is also in '{label}', so it validates nothing. "
            f"Validate on other patients, or set some aside with {option('holdout')}."
        )
    count = len({owner[a] for a, _, _ in sure if a in owner.index})
    notes = []
    if count:
        chance = f" {found.chance}" if found is not None and found.checked else ""
        notes.append(
            f"{count} training patients are also in '{label}', and were left out of its models; "
            f"cross-validation keeps them.{chance} overlap.tsv lists them."
        )
    if possible := len(left_out) - count:
        notes.append(
            f"{possible} training patients may be in '{label}', with too little data to tell. To "
            "be safe they were left out of its models; cross-validation keeps them."
        )
    if found is not None and same_ids_as is None:
        notes += [] if left_out else [f"No training patient was found in '{label}'."]
        notes += [f"For '{label}': {note}" for note in found.notes]
    return SharedPatients(in_both, pairs, notes)
