"""The trials of a comparison: who is fitted on and who is scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from anndata import AnnData

from uc_bridge.api.chosen_methods import unused
from uc_bridge.api.merging.expression import CORRECTIONS
from uc_bridge.cohort import info, patients
from uc_bridge.errors import InputError
from uc_bridge.evaluate import subgroups, trials
from uc_bridge.evaluate.shared_patients import shared_patients
from uc_bridge.evaluate.trials import Trial
from uc_bridge.models.needs import Needs
from uc_bridge.pp.merge_record import MEMBER_COLUMN, members, merged_by, relative_fields
from uc_bridge.tl.identity.matches import overlap

_Z_SCORED_INPUT = (
    "Expression came as z-scores. If those were taken over all samples, test patients shaped the "
    "scale of each gene, though not through their outcomes."
)


@dataclass
class Plan:
    """Starts from the cross-validation, to which the other trials are added."""

    cv: Trial
    train: AnnData
    needs: Sequence[Needs]

    def __post_init__(self) -> None:
        self.tested = {self.cv.label: (self.cv, self.train)}
        """By label, each trial and the cohort, as given, whose samples it scores."""
        self._overlaps: list[pd.DataFrame] = []
        self._skipped: list[str] = []
        self._left_out: str | None = None

    def hold_out(self, test: AnnData) -> None:
        trial = trials.held_out(self.train, test, self.needs, self.cv.endpoint)
        self.tested[trial.label] = trial, test

    def validate(self, other: AnnData, whole: AnnData) -> str:
        """Return the trial's label. Patients are sought in the `whole` cohort, not a subset."""
        label, found = unused(info(other).name, self.tested), overlap(whole, other)
        trial = trials.validation(
            self.train, other, self.needs, self.cv.endpoint, label=label, found=found
        )
        self.tested[label] = trial, other
        self._overlaps.append(shared_patients(self.train, found, label).pairs)
        return label

    def leave_out(self, column: str) -> None:
        """Score each value of the column with models fitted on the other samples."""
        before, self._left_out = len(self.tested), column
        for rest, test in subgroups.each_left_out(self.train, column):
            label = info(test).name
            try:
                # A merge has already joined its patients, and on uncorrected values.
                found = None if merged_by(test) else overlap(rest, test)
                shared = shared_patients(rest, found, label, same_ids_as=test)
                trial = trials.held_out(
                    rest[~shared.in_both], test, self.needs, self.cv.endpoint, notes=shared.notes
                )
            except InputError as error:
                self._skipped.append(f"'{label}' was not scored. {error}")
                continue
            self.tested[label] = trial, test
            self._overlaps.append(shared.pairs)
        if len(self.tested) == before:
            raise InputError(f"No value of '{column}' can be left out. {self._skipped[0]}")

    def subgroups(self, by: str | None) -> Mapping[str, Mapping[str, pd.Index]]:
        """For each trial, the subgroups' labels and samples."""
        if by is None:
            return {}
        return {
            label: subgroups.levels(source, by, label)
            for label, (trial, source) in self.tested.items()
            if trial is self.cv or (by in source.obs and by != self._left_out)
        }

    def overlaps(self) -> pd.DataFrame:
        filled = [table for table in self._overlaps if len(table)]
        columns = ["cohort", "sample_a", "sample_b", "evidence"]
        return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)

    def notes(self) -> list[str]:
        notes = [note for trial, _ in self.tested.values() for note in trial.notes] + self._skipped
        if not (method := merged_by(self.train)):
            return notes + [_Z_SCORED_INPUT] * (info(self.train).scale == "zscore")
        notes.append(
            f"The cohorts were merged by {CORRECTIONS[method]}. Test patients shaped that, though "
            "not through their outcomes, so scores from expression are transductive."
        )
        if fields := relative_fields(self.train):
            notes.append(
                f"The merge scaled {' and '.join(fields)} by each cohort's median, so scores that "
                "use such a field are transductive."
            )
        return notes

    def cautions(self) -> list[str]:
        note = (
            "Cross-validation pools the cohorts, so a method can gain by telling them apart; "
            f"with --leave-out {MEMBER_COLUMN} it cannot."
        )
        return [note] if merged_by(self.train) and members(self.train).nunique() > 1 else []

    def flow(self, imported: Mapping[str, int]) -> pd.DataFrame:
        """`imported` has the samples that each file had. The other trials are of the first file."""
        rows = {
            label: (
                imported.get(label, imported[self.cv.label]),
                len(set(patients(trial.train))) if trial.external else None,
            )
            for label, (trial, _) in self.tested.items()
        }
        return pd.DataFrame(rows.values(), list(rows), ["imported", "trained_on"], dtype="Int64")
