"""The schemes of a comparison: who is fitted on and who is scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import pandas as pd
from anndata import AnnData

from uc_bridge.api.chosen_methods import unused
from uc_bridge.cohort import (
    MEMBER_COLUMN,
    count_patients,
    fold_groups,
    info,
    members,
    merged_by,
    relative_fields,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate import splits, subgroups
from uc_bridge.evaluate.added_value import BaselineDesign
from uc_bridge.evaluate.pooling import ACROSS, NOT_STATED, Source
from uc_bridge.evaluate.splits import ValidationScheme, shared_patients
from uc_bridge.models.base import Needs
from uc_bridge.pp.overlap import Overlap, overlap
from uc_bridge.pp.scales import CORRECTIONS
from uc_bridge.pp.specimens import cohort_cancers

_Z_SCORED_INPUT = (
    "Expression came as z-scores. If those were taken over all samples, test patients shaped the "
    "scale of each gene, though not through their outcomes."
)


@dataclass
class Plan:
    """Starts from the cross-validation, to which the other schemes are added."""

    cv: ValidationScheme
    train: AnnData
    needs: Sequence[Needs]

    def __post_init__(self) -> None:
        self.tested = {self.cv.label: (self.cv, self.train)}
        """By label, each scheme and the cohort, as given, whose samples it scores."""
        self._overlaps: list[pd.DataFrame] = []
        self._skipped: list[str] = []
        self._left_out: str | None = None
        self._parts: list[str] = []
        """The labels of the values that were left out."""
        self._matches: dict[str, Overlap] = {}
        """For each validation cohort, its samples that the first cohort has too."""
        self._untrained: dict[str, int] = {}
        """The training patients that were left out of a cohort's models."""

    def hold_out(self, test: AnnData) -> None:
        scheme = splits.held_out(self.train, test, self.needs, self.cv.endpoint)
        self.tested[scheme.label] = scheme, test

    def validate(self, other: AnnData, whole: AnnData) -> str:
        """Return the scheme's label. Patients are sought in the `whole` cohort, not a subset."""
        label, found = unused(info(other).name, self.tested), overlap(whole, other)
        scheme = splits.validation(
            self.train, other, self.needs, self.cv.endpoint, label=label, found=found
        )
        self.tested[label] = scheme, other
        shared = shared_patients(self.train, found, label)
        self._overlaps.append(shared.pairs)
        self._matches[label] = found
        self._untrained[label] = count_patients(self.train, shared.in_both)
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
                scheme = splits.held_out(
                    rest[~shared.in_both], test, self.needs, self.cv.endpoint, notes=shared.notes
                )
            except InputError as error:
                self._skipped.append(f"'{label}' was not scored. {error}")
                continue
            self.tested[label] = scheme, test
            self._overlaps.append(shared.pairs)
            self._parts.append(label)
            self._untrained[label] = count_patients(rest, shared.in_both)
        if len(self.tested) == before:
            raise InputError(f"No value of '{column}' can be left out. {self._skipped[0]}")

    def sources(self, designs: Mapping[str, BaselineDesign]) -> dict[str, Source]:
        """The cohorts to pool. The values that were left out stand in for the first cohort."""
        cohorts = {
            label: cohort
            for label, (scheme, cohort) in self.tested.items()
            if scheme.judged_on == (scheme.endpoint,) and not (scheme is self.cv and self._parts)
        }
        # A held-out part is no second cohort.
        if len(cohorts) < 2 or not (self._parts or self._matches):
            return {}
        people = self._people(cohorts)
        return {
            label: Source(
                label, people[label], _cancer(cohort), label in self._parts, designs.get(label)
            )
            for label, cohort in cohorts.items()
        }

    def _people(self, cohorts: Mapping[str, AnnData]) -> dict[str, pd.Series]:
        """For each cohort's samples, names that are equal wherever the patient may be the same."""
        people = {}
        for number, (label, cohort) in enumerate(cohorts.items()):
            whole, prefix = (self.train, "first") if label in self._parts else (cohort, number)
            names = pd.Series([f"{prefix} {name}" for name in fold_groups(whole)], whole.obs_names)
            people[label] = names[cohort.obs_names]
        for earlier, later in combinations(cohorts, 2):
            if later not in self._matches:
                continue
            is_file = earlier in self._matches
            found = overlap(cohorts[earlier], cohorts[later]) if is_file else self._matches[later]
            pairs = pd.concat([found.pairs, found.possible])
            pairs = pairs[pairs["sample_a"].isin(people[earlier].index)]
            for a, b in pairs[["sample_a", "sample_b"]].to_numpy():
                kept, dropped = people[earlier][a], people[later][b]
                for names in people.values():
                    names[names == dropped] = kept
        return people

    def subgroups(self, by: str | None) -> Mapping[str, Mapping[str, pd.Index]]:
        """For each scheme, the subgroups' labels and samples."""
        if by is None:
            return {}
        return {
            label: subgroups.levels(source, by, label)
            for label, (scheme, source) in self.tested.items()
            if scheme is self.cv or (by in source.obs and by != self._left_out)
        }

    def overlaps(self) -> pd.DataFrame:
        filled = [table for table in self._overlaps if len(table)]
        columns = ["cohort", "sample_a", "sample_b", "evidence"]
        return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)

    def notes(self) -> list[str]:
        notes = [
            note for scheme, _ in self.tested.values() for note in scheme.notes
        ] + self._skipped
        if not (method := merged_by(self.train)):
            return [*notes, _Z_SCORED_INPUT] if info(self.train).scale == "zscore" else notes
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
            "Cross-validation mixes the cohorts, so a method can gain by telling them apart; "
            f"with {option('leave_out', MEMBER_COLUMN)} it cannot."
        )
        return [note] if merged_by(self.train) and members(self.train).nunique() > 1 else []

    def flow(self, imported: Mapping[str, int]) -> pd.DataFrame:
        """`imported` has the samples that each file had. The other rows are of the first file."""
        rows = {}
        for label, (scheme, _) in self.tested.items():
            rows[label] = {
                "imported": imported.get(label, imported[self.cv.label]),
                "trained_on": count_patients(scheme.train) if scheme.external else None,
                "left_out": self._untrained.get(label),
                "genes": scheme.train.n_vars if label in self._matches else None,
                "standardised": scheme.standardised,
                "rescaled": scheme.rescaled_fields,
            }
        counts = dict.fromkeys(["imported", "trained_on", "left_out", "genes"], "Int64")
        return pd.DataFrame.from_dict(rows, orient="index").astype(counts)


def pooling_cautions(sources: Mapping[str, Source]) -> list[str]:
    """On cohorts that share patients with an earlier one, or alone state no cancer type."""
    seen: set[str] = set()
    notes = []
    for label, source in sources.items():
        if twice := seen & set(source.people):
            notes.append(
                f"{len(twice)} patients of '{label}' are, or may be, in an earlier cohort. "
                "They count once in each pooled figure."
            )
        seen |= set(source.people)
    unstated = [label for label, source in sources.items() if source.cancer == NOT_STATED]
    if 0 < len(unstated) < len(sources):
        notes.append(
            f"No cancer type is stated for {some(unstated)}, so the other cohorts are pooled with "
            f"that only across types. State it on import, with {option('cancer', 'TYPE')}."
        )
    return notes


def _cancer(cohort: AnnData) -> str:
    first, *others = cohort_cancers(cohort) or (NOT_STATED,)
    return ACROSS if others else first
