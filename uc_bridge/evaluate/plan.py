"""The plan of a comparison: its validation schemes, their runs, and the cohorts to pool."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import pandas as pd
from anndata import AnnData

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
from uc_bridge.evaluate.added_value import Baseline, BaselineDesign, is_baseline_model
from uc_bridge.evaluate.chosen_methods import unused
from uc_bridge.evaluate.pooling import NOT_STATED, Source, cancer_of, join_people
from uc_bridge.evaluate.runs import Run, enrol
from uc_bridge.evaluate.splits import shared_patients
from uc_bridge.models import registry
from uc_bridge.models.base import Needs
from uc_bridge.models.registry import MethodSpec
from uc_bridge.pp.overlap import Overlap, overlap
from uc_bridge.pp.scales import CORRECTIONS

_Z_SCORED_INPUT = (
    "Expression came as z-scores. If those were taken over all samples, test patients shaped the "
    "scale of each gene, though not through their outcomes."
)


class Plan:
    """Starts from the cross-validation and any held-out part. The other schemes are added to it.

    `cohort` is what `subset` kept of the `whole` first cohort.
    """

    def __init__(
        self,
        cohort: AnnData,
        whole: AnnData,
        needs: Sequence[Needs],
        endpoint: str,
        *,
        holdout: Mapping[str, list[str]],
        folds: int | pd.Series | pd.DataFrame,
        repeats: int,
        seed: int,
    ) -> None:
        self.needs, self.seed = needs, seed
        self.train, test = subgroups.hold_out(cohort, holdout) if holdout else (cohort, None)
        self.cv = splits.cross_validation(
            self.train, needs, endpoint, folds=folds, repeats=repeats, seed=seed
        )
        self.tested = {self.cv.label: (self.cv, self.train)}
        """By label, each scheme and the cohort, as given, whose samples it scores."""
        if test is not None:
            scheme = splits.held_out(self.train, test, needs, endpoint)
            self.tested[scheme.label] = scheme, test
        self.files: dict[str | None, tuple[AnnData, AnnData]] = {None: (cohort, whole)}
        """Each cohort after and before its subset: the first under None, the others by label."""
        self._overlaps: list[pd.DataFrame] = []
        self._skipped: list[str] = []
        self._holdout_notes = subgroups.holdout_notes(cohort, holdout)
        self._left_out_column: str | None = None
        self._left_out_labels: list[str] = []
        """The labels of the values that were left out."""
        self._shared_with_first: dict[str, Overlap] = {}
        """For each validation cohort, its samples that the first cohort has too."""
        self._shared_between: dict[tuple[str, str], Overlap] = {}
        """The same for each pair of validation cohorts."""
        self._n_excluded: dict[str, int] = {}
        """The training patients that were left out of a cohort's models."""

    def validate(self, other: AnnData, other_whole: AnnData) -> None:
        """Add a validation cohort. Its patients are looked for in the whole first cohort."""
        first, whole = self.files[None]
        label = unused(info(other).name, {*self.tested, info(first).name})
        found = overlap(whole, other)
        self.files[label] = other, other_whole
        scheme = splits.validation(
            self.train, other, self.needs, self.cv.endpoint, label=label, found=found
        )
        self.tested[label] = scheme, other
        shared = shared_patients(self.train, found, label)
        self._overlaps.append(shared.pairs)
        self._relate(self.cv.label, whole, label, found)
        for earlier in self._shared_with_first:
            cohort = self.tested[earlier][1]
            self._shared_between[earlier, label] = between = overlap(cohort, other)
            self._relate(earlier, cohort, label, between)
        self._shared_with_first[label] = found
        self._n_excluded[label] = count_patients(self.train, shared.in_both)

    def _relate(self, earlier: str, cohort: AnnData, later: str, found: Overlap) -> None:
        """Tell two schemes which of their patients are also in the other's cohort."""
        (first, own), (second, other) = self.tested[earlier], self.tested[later]
        pairs = found.pairs[found.pairs["sample_a"].isin(own.obs_names)]
        if len(pairs):
            first.elsewhere.append((other, other.obs_names.isin(pairs["sample_b"])))
        if len(found.pairs):
            second.elsewhere.append((cohort, cohort.obs_names.isin(found.pairs["sample_a"])))

    def leave_out(self, column: str) -> None:
        """Score each value of the column with models fitted on the other samples."""
        before, self._left_out_column = len(self.tested), column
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
            self._left_out_labels.append(label)
            self._n_excluded[label] = count_patients(rest, shared.in_both)
        if len(self.tested) == before:
            raise InputError(f"No value of '{column}' can be left out. {self._skipped[0]}")

    def runs(
        self, specs: Sequence[MethodSpec], min_coverage: float, permutations: int
    ) -> list[Run]:
        """Every method in every scheme, and then in each permutation of the cross-validation."""
        runs = [
            run for scheme, _ in self.tested.values() for run in enrol(scheme, specs, min_coverage)
        ]
        usable = [
            run.spec
            for run in runs
            if run.scheme is self.cv and not run.lacking and not is_baseline_model(run.spec)
        ]
        for number in range(1, permutations + 1):
            shuffled = splits.permuted(self.cv, number, self.seed)
            runs += [Run(shuffled, spec) for spec in usable]
        return runs

    def cohorts(self) -> dict[str, AnnData]:
        """The first cohort and the validation cohorts, by label."""
        return {
            info(part).name if label is None else label: part
            for label, (part, _) in self.files.items()
        }

    def all_samples(self) -> dict[str, pd.DataFrame]:
        """For each scheme, the `obs` of the cohort that it scores."""
        return {label: cohort.obs.copy() for label, (_, cohort) in self.tested.items()}

    def judged_samples(self) -> dict[str, pd.DataFrame]:
        """As `all_samples`, less the samples that lack the outcome."""
        return {
            label: cohort.obs.loc[scheme.test.obs_names]
            for label, (scheme, cohort) in self.tested.items()
        }

    def baseline_designs(self, baseline: Baseline) -> dict[str, BaselineDesign]:
        """The baseline in each scheme whose cohort has it."""
        return {
            label: design
            for label, (scheme, cohort) in self.tested.items()
            if (design := baseline.within(cohort, scheme.judged_on[0]))
        }

    def sources(self, designs: Mapping[str, BaselineDesign]) -> dict[str, Source]:
        """The cohorts to pool. The values that were left out stand in for the first cohort."""
        cohorts = {
            label: cohort
            for label, (scheme, cohort) in self.tested.items()
            if scheme.judged_on == (scheme.endpoint,)
            and not (scheme is self.cv and self._left_out_labels)
        }
        # A held-out part is no second cohort.
        if len(cohorts) < 2 or not (self._left_out_labels or self._shared_with_first):
            return {}
        people = self._people(cohorts)
        return {
            label: Source(
                label,
                people[label],
                cancer_of(cohort),
                label in self._left_out_labels,
                designs.get(label),
                display_name=self.tested[label][0].title,
            )
            for label, cohort in cohorts.items()
        }

    def _people(self, cohorts: Mapping[str, AnnData]) -> dict[str, pd.Series]:
        """For each cohort's samples, names that are equal wherever the patient may be the same."""
        people = {}
        for number, (label, cohort) in enumerate(cohorts.items()):
            whole, prefix = (
                (self.train, "first") if label in self._left_out_labels else (cohort, number)
            )
            names = pd.Series([f"{prefix} {name}" for name in fold_groups(whole)], whole.obs_names)
            people[label] = names[cohort.obs_names]
        for earlier, later in combinations(cohorts, 2):
            if later not in self._shared_with_first:
                continue
            found = self._shared_between.get((earlier, later), self._shared_with_first[later])
            pairs = pd.concat([found.pairs, found.possible])
            join_people(
                people, earlier, later, pairs[pairs["sample_a"].isin(people[earlier].index)]
            )
        return people

    def subgroups(self, by: str | None) -> Mapping[str, Mapping[str, pd.Index]]:
        """For each scheme, the subgroups' labels and samples."""
        if by is None:
            return {}
        found = {}
        for label, (scheme, source) in self.tested.items():
            if scheme is self.cv or (
                subgroups.has_values(source, by) and by != self._left_out_column
            ):
                levels = subgroups.levels(source, by, label)
                # If two cohorts share a name, a subgroup of one is named like a part of the other.
                found[label] = {unused(name, self.tested): rows for name, rows in levels.items()}
        return found

    def overlaps(self) -> pd.DataFrame:
        filled = [table for table in self._overlaps if len(table)]
        columns = ["cohort", "sample_a", "sample_b", "evidence"]
        return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)

    def notes(self) -> list[str]:
        notes = [note for scheme, _ in self.tested.values() for note in scheme.notes] + [
            *self._holdout_notes,
            *self._skipped,
        ]
        if not (method := merged_by(self.train)):
            return [*notes, _Z_SCORED_INPUT] if info(self.train).scale == "zscore" else notes
        notes.append(
            f"The cohorts were merged by {CORRECTIONS[method]}. The test patients' expression, "
            "but not their outcomes, therefore shaped the scale of every gene."
        )
        if members(self.train).nunique() > 1 and self._left_out_column != MEMBER_COLUMN:
            notes.append(
                "ROC-AUCs, C-indices and added value compare patients only within their own "
                "cohort. Figures at a cut-off, such as sensitivity, are over all the cohorts. To "
                "test a model on a cohort that it has never seen, give "
                f"{option('leave_out', MEMBER_COLUMN)}."
            )
        if fields := relative_fields(self.train):
            notes.append(
                f"The merge scaled {' and '.join(fields)} by each cohort's median, so the test "
                "patients' values, but not their outcomes, shaped that scale."
            )
        return notes

    def flow(self) -> pd.DataFrame:
        """A row per scheme, as `Evaluation.flow` describes it."""
        rows = {}
        for label, (scheme, cohort) in self.tested.items():
            part, whole = self.files.get(label, self.files[None])
            rows[label] = {
                "title": info(cohort).title,
                "imported": whole.n_obs,
                "trained_on": count_patients(scheme.train) if scheme.external else None,
                "left_out": self._n_excluded.get(label),
                "genes": scheme.train.n_vars if label in self._shared_with_first else None,
                "standardised": scheme.standardised,
                "rescaled": scheme.rescaled_fields,
                "selected": part.n_obs,
                "units": info(whole).field_units,
            }
        counts = dict.fromkeys(["imported", "trained_on", "left_out", "genes"], "Int64")
        return pd.DataFrame.from_dict(rows, orient="index").astype(counts)


def baseline_specs(
    baseline: Baseline,
    specs: Sequence[MethodSpec],
    cohort: AnnData,
    endpoint: str,
    min_coverage: float,
) -> list[MethodSpec]:
    """The baseline's model, alone and with each method that has something to add."""
    design, added = baseline.within(cohort, endpoint), {}
    for spec in specs:
        if spec.fallback and spec.needs.lacking(cohort, min_coverage):
            spec = registry.get(spec.fallback)
        if not (design and design.holds(spec)):
            added[spec.name] = spec
    name = unused("baseline", [spec.name for spec in specs])
    return [baseline.spec(name), *(baseline.spec(name, spec) for spec in added.values())]


def pooling_cautions(sources: Mapping[str, Source]) -> list[str]:
    """Notes on cohorts that share patients with an earlier one, or that state no cancer type."""
    first_seen: dict[str, str] = {}
    repeats, notes = [], []
    for source in sources.values():
        title = f"'{source.title}'" if source.title == source.label else source.title
        if earlier := [first_seen[one] for one in source.people.unique() if one in first_seen]:
            who = f"{len(earlier)} patients of {title} are"
            if len(earlier) == 1:
                who = f"One patient of {title} is"
            repeats.append(f"{who}, or may be, also in {' or '.join(dict.fromkeys(earlier))}.")
        first_seen = dict.fromkeys(source.people, title) | first_seen
    if repeats:
        notes.append(f"{' '.join(repeats)} No patient counts twice in a pooled figure.")
    unstated = [source.title for source in sources.values() if source.cancer == NOT_STATED]
    if 0 < len(unstated) < len(sources):
        notes.append(
            f"No cancer type is stated for {some(unstated)}, so the other cohorts are pooled with "
            f"that only across types. State it on import (option {option('cancer', 'TYPE')})."
        )
    return notes
