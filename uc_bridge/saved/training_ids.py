"""Recognising training patients without listing their IDs."""

import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from anndata import AnnData

from uc_bridge.cohort import patients


@dataclass(frozen=True, repr=False)
class TrainingIds:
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


def _digest(salt: str, name: str) -> str:
    # R turns the hyphens of an ID into dots.
    spelling = re.sub(r"[-._ ]", "-", name.upper())
    return hmac.new(salt.encode(), spelling.encode(), "sha256").hexdigest()[:32]
