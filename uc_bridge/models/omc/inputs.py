"""What OMC reads from a cohort: RECIST, genes, clinical columns and `obsm` blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, count_patients, info, numeric
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.models.features import field_matrix
from uc_bridge.models.omc.search import RESPONDER_UP_TO
from uc_bridge.models.storing import stored

MIN_PATIENTS = 10
_ANSWERS = {"y": 1.0, "yes": 1.0, "n": 0.0, "no": 0.0}


def no_recist() -> str:
    return (
        "needs RECIST as CR, PR, SD and PD, which the cohort lacks; responder or not is too coarse "
        f"(import with {option('mapping', {'recist': 'COLUMN'})})"
    )


def lacking_recist(cohort: AnnData) -> str | None:
    """Why RECIST cannot be learned from this cohort, or None if it can."""
    recist = numeric(cohort, "recist")
    known = ~np.isnan(recist)
    if not known.any():
        return no_recist()
    if (count := count_patients(cohort, known)) < MIN_PATIENTS:
        return f"needs RECIST for at least {MIN_PATIENTS} patients and has it for {count}"
    if len(set(recist[known] <= RESPONDER_UP_TO)) < 2:
        return "needs RECIST for both responders (CR, PR) and non-responders (SD, PD)"
    return None


def with_recist(cohort: AnnData) -> AnnData:
    """The samples whose RECIST is known."""
    if reason := lacking_recist(cohort):
        raise InputError(f"OMC cannot learn from cohort '{info(cohort).name}': it {reason}.")
    known = ~np.isnan(numeric(cohort, "recist"))
    return cohort if known.all() else cohort[known].copy()


def clinical_matrix(cohort: AnnData, names: Sequence[str]) -> Floats:
    """Columns of `obs` as numbers. IMvigor210 records treatment history as Y and N."""
    matrix = np.empty((cohort.n_obs, len(names)))
    for position, name in enumerate(names):
        if name not in cohort.obs:
            raise InputError(
                f"Cohort '{info(cohort).name}' lacks the column '{name}', which the model uses. "
                "Add it, or fit with `clinical=` naming only columns that every cohort has."
            )
        column = cohort.obs[name]
        answers = column.astype(str).str.strip().str.lower().map(_ANSWERS)
        is_answer = (answers.notna() == column.notna()).all()
        matrix[:, position] = answers if is_answer else field_matrix(cohort, [name])[:, 0]
    return matrix


def block_frame(cohort: AnnData, key: str) -> pd.DataFrame:
    """An `obsm` block as floats under text column names. An array's columns are numbered."""
    where = f"Cohort '{info(cohort).name}', obsm['{key}']"
    if key not in cohort.obsm:
        raise InputError(f"{where} is absent, and the model uses it. Compute it first.")
    block = cohort.obsm[key]
    try:
        frame = pd.DataFrame(block.toarray() if hasattr(block, "toarray") else block).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} is not a table of numbers ({error}). Remove the rest.") from None
    frame = frame.rename(columns=str)
    if not frame.columns.is_unique or np.isinf(frame.to_numpy()).any():
        raise InputError(f"{where} repeats a column name or holds infinite values. Correct it.")
    return frame


@stored("columns")
@dataclass(frozen=True)
class Columns:
    """Named features of a cohort, unscaled, NaN where missing."""

    genes: list[str]
    fields: list[str]
    blocks: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        extra = [f"{key}:{name}" for key in sorted(self.blocks) for name in self.blocks[key]]
        return [*self.genes, *self.fields, *extra]

    def matrix(self, cohort: AnnData) -> Floats:
        parts = [gene_matrix(cohort, self.genes), clinical_matrix(cohort, self.fields)]
        for key, names in sorted(self.blocks.items()):
            frame = block_frame(cohort, key)
            if absent := [name for name in names if name not in frame]:
                raise InputError(
                    f"Cohort '{info(cohort).name}', obsm['{key}'] lacks columns that the model "
                    f"uses: {some(absent)}. Compute the block the same way for every cohort."
                )
            parts.append(frame[names].to_numpy())
        return np.hstack(parts)


@stored("chosen-columns")
@dataclass(frozen=True)
class Chosen:
    """A fitted model's features in rank order, with training means for missing values."""

    columns: Columns
    order: np.ndarray
    means: Floats

    @property
    def names(self) -> list[str]:
        names = self.columns.names
        return [names[position] for position in self.order]

    def with_gaps(self, cohort: AnnData) -> Floats:
        return self.columns.matrix(cohort).take(self.order, axis=1)

    def matrix(self, cohort: AnnData) -> Floats:
        x = self.with_gaps(cohort)
        return np.where(np.isnan(x), self.means, x)

    def wholly_missing(self, cohort: AnnData) -> np.ndarray:
        """The samples that have none of the features."""
        missing = np.isnan(self.columns.matrix(cohort))
        return missing.sum(axis=1) == max(len(self.order), 1)


def varies(x: Floats) -> np.ndarray:
    return np.fmax.reduce(x) > np.fmin.reduce(x)
