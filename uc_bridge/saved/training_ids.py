"""Recognising training patients: by hashes of their IDs if asked, or else only all together."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import patients, values


@dataclass(frozen=True, repr=False)
class TrainingIds:
    """Anyone can recover short, numbered or public IDs from these, by trying them."""

    salt: str
    digests: list[str]

    @classmethod
    def of(cls, cohort: AnnData, aliases: Iterable[str] = ()) -> Self:
        """`aliases` are IDs under which another cohort holds these patients."""
        salt = secrets.token_hex(16)
        names = {*cohort.obs_names, *patients(cohort), *aliases}
        return cls(salt, sorted({_digest(salt, name) for name in names}))

    def holds(self, cohort: AnnData) -> list[bool]:
        """For each sample, whether its ID or its patient's was in training."""
        known = set(self.digests)
        return [
            any(_digest(self.salt, name) in known for name in names)
            for names in zip(cohort.obs_names, patients(cohort), strict=True)
        ]


def values_digest(cohort: AnnData) -> str:
    """One hash of all samples' total expression. Only who has the whole cohort can match it."""
    totals = np.sort(np.nansum(values(cohort), axis=1)).round(4) + 0.0
    return hashlib.sha256(totals.tobytes()).hexdigest() if totals.any() else ""


def _digest(salt: str, name: str) -> str:
    # R turns the hyphens of an ID into dots.
    spelling = re.sub(r"[-._ ]", "-", name.upper())
    return hmac.new(salt.encode(), spelling.encode(), "sha256").hexdigest()[:32]
