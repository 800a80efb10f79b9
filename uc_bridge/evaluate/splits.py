"""Who is fitted on and who is scored: cross-validation, its permutations, and external cohorts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import (
    POSSIBLE_PATIENT,
    PUBLIC_COHORT,
    SURVIVAL_ENDPOINTS,
    Outcome,
    check_within_life,
    count_patients,
    fold_groups,
    info,
    merged_by,
    numeric,
    one_per_patient,
    outcome,
    patients,
    relative_fields,
    set_info,
    with_obs,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate.fitting import Split, restrict
from uc_bridge.genes.signatures import known_genes
from uc_bridge.models.base import Needs, name_order
from uc_bridge.models.features import usable_genes
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import SignatureMethod
from uc_bridge.models.supplied import VALIDATION_LABEL
from uc_bridge.pp.origins import from_origin, public_patients
from uc_bridge.pp.overlap import Overlap, overlap
from uc_bridge.pp.scales import PANEL, best_scale, drop_unshared_fields, harmonise
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds, shuffled_rows

_LEAST_SHARED = 0.5
"""Refitted on a smaller share of its genes, a method is not the one that was cross-validated."""


@dataclass(frozen=True)
class ValidationScheme:
    """Who is fitted on and who is scored. Both cohorts are in name order."""

    label: str
    train: AnnData
    test: AnnData
    endpoint: str
    """The endpoint that methods are fitted to."""
    judged_on: tuple[str, ...]
    splits: list[Split]
    external: bool = False
    permutation: int | None = None
    standardised: bool = False
    rescaled_fields: tuple[str, ...] = ()
    no_expression: str | None = None
    no_scale: Mapping[str, str] = field(default_factory=dict)
    """For each field that cannot be carried to the test cohort's scale, why not."""
    all_genes: pd.Index = field(default_factory=lambda: pd.Index([]))
    """In a validation, the training cohort's genes before they were cut to the shared ones."""
    usable_genes: tuple[str, ...] = ()
    """Those of them that a method on all genes learns from."""
    ids_collide: bool = False
    elsewhere: list[tuple[AnnData, NDArray[np.bool_]]] = field(default_factory=list)
    """Each other cohort that has some of the test patients, and which of its samples they are."""
    notes: list[str] = field(default_factory=list)
    unjudged: AnnData | None = None
    """In a cross-validation, the samples without an outcome, which still help to scale genes."""
    survival_only: AnnData | None = None
    """A sample of each patient with survival but no response, scored for the survival curves."""
    as_given: AnnData | None = None
    """In a validation, the test cohort before it was brought to the training cohort's scale."""

    @property
    def own_values(self) -> bool:
        """True when a fixed formula reads the test cohort as given."""
        return self.splits[0].blind

    def splits_at_own_median(self, spec: MethodSpec) -> bool:
        return self.own_values and not spec.estimator.has_fixed_cut_off

    @property
    def fitted_on(self) -> AnnData:
        return self.test if self.own_values else self.train

    def for_method(self, spec: MethodSpec) -> "ValidationScheme":
        """The scheme in which this method runs, which is usually this one.

        A formula that learns nothing needs no shared scale, so it reads a validation cohort as
        given. If its inputs then differ from those in training, the training cut-off is not used.
        """
        if self.as_given is None or spec.learns != "nothing" or spec.transductive:
            return self
        rows = self.as_given.obs_names.get_indexer(self.test.obs_names)
        own = restrict(self.as_given, rows, [spec.needs], outcomes=True)
        genes_rescaled = spec.needs.uses_expression and (self.standardised or self.no_expression)
        same_scale = not (
            genes_rescaled or self._unscaled(spec) or spec.estimator.has_fixed_cut_off
        )
        if same_scale and all(
            _inputs_found(own, spec) == _inputs_found(c, spec) for c in (self.train, self.test)
        ):
            return self
        set_info(own, replace(info(own), name=info(self.test).name))
        everyone = np.arange(own.n_obs)
        blind = Split(everyone, everyone, blind=True)
        survival_only = (
            None if self.survival_only is None else _survival_only(self.as_given, [spec.needs])
        )
        alone = replace(self, test=own, splits=[blind], survival_only=survival_only)
        return replace(
            alone, standardised=False, rescaled_fields=(), no_expression=None, no_scale={}
        )

    def _unscaled(self, spec: MethodSpec) -> str | None:
        return next((self.no_scale[n] for n in spec.needs.all_fields if n in self.no_scale), None)

    def genes_kept(self, spec: MethodSpec) -> tuple[int, int] | None:
        """For a method that is refitted on the shared genes, how many of its own those are."""
        if spec.learns != "outcomes" or self.all_genes.empty or not spec.needs.uses_expression:
            return None
        own = spec.needs.genes(self.all_genes) if spec.needs.gene_lists else self.usable_genes
        return int(self.train.var_names.isin(own).sum()), len(own)

    def survival_only_rows(self, split: Split) -> NDArray[np.intp]:
        """The `survival_only` rows that a split scores. Each is in one fold of the first repeat."""
        count = 0 if self.survival_only is None or split.repeat else self.survival_only.n_obs
        return np.arange(split.fold, count, sum(each.repeat == 0 for each in self.splits))

    def outcome(self, endpoint: str) -> Outcome:
        shuffled, observed = self.splits[0].outcome_rows, self._outcomes[endpoint]
        return observed if shuffled is None else observed[shuffled]

    @property
    def title(self) -> str:
        """What a reader is told that its cohort is called."""
        record = info(self.test)
        return record.title if record.name == self.label and not record.part_of else self.label

    def made(self, spec: MethodSpec) -> bool:
        """Whether some of the test patients helped to make the method."""
        # Shared patients were found by their values, so only the other cohort may be recognised.
        for cohort, shared in self.elsewhere:
            if (shared & from_origin(cohort, spec.derived_from)).any():
                return True
        if not isinstance(spec.estimator, SignatureMethod):
            return spec.was_made_with(self._recognised)
        return spec.derived_from is not None and self._has_origin(spec.derived_from)

    @cached_property
    def _has_origin(self) -> Callable[[str], bool]:
        # Many signatures have one origin. A user's is of another type, and is matched by name too.
        cohort = self._recognised
        return lru_cache(typed=True)(lambda origin: any(from_origin(cohort, origin)))

    @cached_property
    def _recognised(self) -> AnnData:
        """The test cohort, which says who is in a public cohort, so that is worked out once."""
        if PUBLIC_COHORT in self.test.obs:
            return self.test
        return with_obs(
            self.test, self.test.obs.assign(**{PUBLIC_COHORT: public_patients(self.test)})
        )

    @cached_property
    def _outcomes(self) -> dict[str, Outcome]:
        return {name: outcome(self.test, name) for name in (self.endpoint, *self.judged_on)}

    @cached_property
    def patients(self) -> NDArray[np.str_]:
        return patients(self.test)

    @cached_property
    def fold_groups(self) -> NDArray[np.str_]:
        return fold_groups(self.test)

    def lacking(self, spec: MethodSpec, min_coverage: float) -> str | None:
        """Why the method cannot take part, or None."""
        if self.endpoint not in spec.endpoints:
            return f"predicts {', '.join(spec.endpoints)}, not {self.endpoint}"
        if self.no_expression and spec.needs.uses_expression:
            return self.no_expression
        if self.ids_collide and spec.needs.by_sample_id:
            return "goes by sample ID, and the two cohorts use the same IDs for different patients"
        reason = spec.needs.lacking(self.test, min_coverage)
        if reason or not self.external:
            return reason
        if reason := spec.needs.lacking(self.fitted_on, min_coverage):
            return f"in the training cohort, {reason}"
        kept, genes = self.genes_kept(spec) or (0, 0)
        least = min(_LEAST_SHARED, min_coverage) if spec.needs.gene_lists else _LEAST_SHARED
        if kept < least * genes:
            return (
                f"has only {kept:,} of its {genes:,} genes here, and refitted on those it would be "
                "another model. To test that one, keep only the shared genes in the first cohort"
            )
        return self._unscaled(spec)

    def is_transductive(self, spec: MethodSpec) -> bool:
        fields = set(spec.needs.all_fields)
        pooled = self.standardised or merged_by(self.test) is not None
        return (
            spec.transductive
            or (spec.learns == "reference" and (self.own_values or not self.external))
            # A block was made before the folds, so it may rest on all samples.
            or bool(spec.needs.obsm)
            or (pooled and spec.needs.uses_expression)
            or not fields.isdisjoint((*self.rescaled_fields, *relative_fields(self.test)))
        )


def _inputs_found(cohort: AnnData, spec: MethodSpec) -> tuple[str | None, set[str], list[str]]:
    """The scale, the listed genes and the fields that a formula finds in a cohort."""
    needs = spec.needs
    scale = best_scale(cohort) if "tpm" in needs.layers else info(cohort).scale
    genes = known_genes(cohort, needs.listed_genes)
    fields = [name for name in needs.fields if not np.isnan(numeric(cohort, name)).all()]
    return scale if needs.uses_expression else None, set(genes), fields


def cross_validation(
    cohort: AnnData,
    needs: Sequence[Needs],
    endpoint: str,
    *,
    folds: int | pd.Series | pd.DataFrame,
    repeats: int,
    seed: int,
) -> ValidationScheme:
    """Repeated folds that all methods share, on the samples whose outcome is known."""
    require_outcomes(cohort, endpoint, folds if isinstance(folds, int) else 2)
    part = _known_rows(cohort, needs, (endpoint,))
    if isinstance(folds, int):
        event, groups = outcome(part, endpoint).event, fold_groups(part)
        seeds = [derive_seed(seed, "folds", repeat) for repeat in range(repeats)]
        assignments = [assign_folds(event, groups, folds, each) for each in seeds]
    else:
        assignments = _given_folds(part, pd.DataFrame(folds))
    splits = [split for repeat, row in enumerate(assignments) for split in _splits(row, repeat)]
    scheme = ValidationScheme(info(cohort).name, part, part, endpoint, (endpoint,), splits)
    if unknown := cohort.n_obs - part.n_obs:
        note = (
            f"{unknown} of {cohort.n_obs} samples of '{scheme.label}' have no {endpoint} outcome."
        )
        rows = np.flatnonzero(~outcome(cohort, endpoint).known)
        unjudged = restrict(cohort, rows, [*needs, Needs(all_genes=True)], outcomes=False)
        survival_only = _survival_only(cohort, needs) if endpoint == "response" else None
        return replace(scheme, notes=[note], unjudged=unjudged, survival_only=survival_only)
    return scheme


def permuted(scheme: ValidationScheme, number: int, seed: int) -> ValidationScheme:
    """One round of the cross-validation, with all outcomes shuffled between patients."""
    rows = shuffled_rows(fold_groups(scheme.test), derive_seed(seed, "permutation", number))
    n_folds = sum(split.repeat == 0 for split in scheme.splits)
    event = scheme.outcome(scheme.endpoint).event[rows]
    folds = assign_folds(
        event, fold_groups(scheme.test), n_folds, derive_seed(seed, "permuted folds", number)
    )
    splits = [replace(split, outcome_rows=rows) for split in _splits(folds, 0)]
    return replace(scheme, splits=splits, permutation=number, notes=[], survival_only=None)


def validation(
    train: AnnData,
    test: AnnData,
    needs: Sequence[Needs],
    endpoint: str,
    *,
    label: str,
    found: Overlap | None = None,
) -> ValidationScheme:
    """Fit once on `train`, less any patient of `test`, and score that other cohort."""
    test = with_obs(test, test.obs.copy())
    test.uns[VALIDATION_LABEL] = label
    # Patients are matched on the cohorts as given, before any method's needs cut them down.
    found = found or overlap(train, test)
    shared = shared_patients(train, found, label)
    # Layers are kept whoever needs them, so that no method's scale depends on which others run.
    layers = ("tpm", "counts") if info(train).scale == PANEL else ("tpm",)
    inputs = [*needs, Needs(all_genes=True, layers=layers)]
    ours, theirs = name_order(train.obs_names), name_order(test.obs_names)
    pair = harmonise(
        restrict(train, ours[~shared.in_both[ours]], inputs, outcomes=True),
        restrict(test, theirs, inputs, outcomes=True),
    )
    return replace(
        _external(pair.train, pair.test, needs, endpoint, label),
        standardised=pair.standardised,
        rescaled_fields=tuple(pair.rescaled_fields),
        no_expression=pair.no_expression,
        no_scale=pair.no_scale,
        all_genes=train.var_names,
        usable_genes=tuple(usable_genes(train)),
        ids_collide=found.ids_collide,
        notes=pair.notes + shared.notes,
        as_given=test,
    )


def held_out(
    train: AnnData,
    test: AnnData,
    needs: Sequence[Needs],
    endpoint: str,
    *,
    notes: Sequence[str] = (),
) -> ValidationScheme:
    """Fit once on one part of a cohort and score the other."""
    scheme = _external(train, test, needs, endpoint, info(test).name)
    drop_unshared_fields(scheme.train, scheme.test)
    return replace(scheme, notes=list(notes))


def _external(
    train: AnnData, test: AnnData, needs: Sequence[Needs], endpoint: str, label: str
) -> ValidationScheme:
    judged_on: tuple[str, ...] = (endpoint,)
    if endpoint == "response" and not outcome(test, endpoint).known.any():
        judged_on = (
            tuple(e for e in SURVIVAL_ENDPOINTS if outcome(test, e).known.any()) or judged_on
        )
    require_outcomes(train, endpoint, INNER_FOLDS, remedy="Train on more patients.")
    for name in judged_on:
        require_outcomes(test, name, 1)
    fitted, scored = _known_rows(train, needs, (endpoint,)), _known_rows(test, needs, judged_on)
    split = Split(np.arange(fitted.n_obs), np.arange(scored.n_obs))
    scheme = ValidationScheme(label, fitted, scored, endpoint, judged_on, [split], external=True)
    return (
        replace(scheme, survival_only=_survival_only(test, needs))
        if judged_on == ("response",)
        else scheme
    )


def require_outcomes(
    cohort: AnnData,
    endpoint: str,
    least: int,
    *,
    remedy: str = "",
) -> None:
    """Refuse a cohort with fewer than `least` patients in either class, or with an event."""
    check_within_life(cohort, endpoint)
    record, observed = info(cohort), outcome(cohort, endpoint)
    files = (record.sources.get(role, "").split(" sha256")[0] for role in ("cohort", "clinical"))
    source = ", from ".join(filter(None, files))
    where = f"Cohort '{record.name}'" + (f" ({source})" if source else "")
    column = "responder" if endpoint == "response" else f"{endpoint}_event"
    if not observed.known.any():
        others = [e for e in ("response", *SURVIVAL_ENDPOINTS) if outcome(cohort, e).known.any()]
        fields = ["recist"] if endpoint == "response" else [f"{endpoint}_months", column]
        choice = f"Use {' or '.join(option('endpoint', e) for e in others)}, or import"
        raise InputError(
            f"{where} has no {endpoint} outcome in column '{column}'. "
            f"{choice if others else 'Import'} it with its clinical table and "
            f"{option('mapping', dict.fromkeys(fields, 'COLUMN'))}."
        )
    ones, zeros = (count_patients(cohort, observed.known & (observed.event == v)) for v in (1, 0))
    smallest = min(ones, zeros) if endpoint == "response" else ones
    kinds = ("responders", "non-responders") if endpoint == "response" else ("events", "censored")
    counts = f"{where}, column '{column}' has {ones} {kinds[0]} and {zeros} {kinds[1]}"
    if smallest == 0:
        raise InputError(
            f"{counts}: one class only, so nothing can be told apart. "
            "Check how the outcome was mapped at import, or widen the subset."
        )
    if smallest < least:
        fewer = f"Use fewer folds ({option('folds', smallest)}), or more patients."
        alone = f"With one, it can only validate a larger cohort, through {option('validate')}."
        remedy = remedy or (fewer if smallest > 1 else alone)
        raise InputError(
            f"{counts}, and {least} folds need at least {least} in the smaller group. {remedy}"
        )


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
    """The training patients who are in a test cohort. To be safe, a possible match counts too.

    In the pairs of `found`, `sample_a` is the training sample.
    `same_ids_as` is a test cohort cut from the same table, whose patient IDs are taken on trust.
    """
    owner = pd.Series(patients(train), index=train.obs_names)
    certain_pairs, possible_pairs = [], []
    if found is not None:
        certain_pairs += found.pairs.to_numpy().tolist()
        possible_pairs += [[a, b, f"possible: {why}"] for a, b, why in found.possible.to_numpy()]
    if same_ids_as is not None:
        theirs = pd.DataFrame({"b": same_ids_as.obs_names, "patient": patients(same_ids_as)})
        named = pd.DataFrame({"a": owner.index, "patient": owner.array}).merge(theirs)
        certain_pairs += [[a, b, "same patient ID"] for a, b in named[["a", "b"]].to_numpy()]
        ours, theirs = (c.obs.filter([POSSIBLE_PATIENT]).dropna() for c in (train, same_ids_as))
        if POSSIBLE_PATIENT in ours:
            alike = ours.reset_index(names="a").merge(theirs.reset_index(names="b"))
            possible_pairs += [
                [a, b, "possible: same patient"] for a, b in alike[["a", "b"]].to_numpy()
            ]
    pairs = pd.DataFrame(
        certain_pairs + possible_pairs, columns=["sample_a", "sample_b", "evidence"]
    )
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
    count = len({owner[a] for a, _, _ in certain_pairs if a in owner.index})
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
        if not left_out:
            notes.append(f"No training patient was found in '{label}'.")
        notes += [f"For '{label}': {note}" for note in found.notes]
    return SharedPatients(in_both, pairs, notes)


def _survival_only(cohort: AnnData, needs: Sequence[Needs]) -> AnnData | None:
    """One sample of each patient who has survival but no response, and so trains no model."""
    owner = pd.Index(patients(cohort))
    has_survival = np.any([outcome(cohort, name).known for name in SURVIVAL_ENDPOINTS], axis=0)
    wanted = has_survival & ~owner.isin(owner[outcome(cohort, "response").known])
    rows = one_per_patient(cohort, wanted)
    inputs = [*needs, Needs(all_genes=True)]
    return restrict(cohort, rows, inputs, outcomes=False) if len(rows) else None


def _known_rows(cohort: AnnData, needs: Sequence[Needs], endpoints: Sequence[str]) -> AnnData:
    known = np.any([outcome(cohort, endpoint).known for endpoint in endpoints], axis=0)
    order = name_order(cohort.obs_names)
    # All genes stay, because a method's conditions may concern genes that it does not use.
    return restrict(cohort, order[known[order]], [*needs, Needs(all_genes=True)], outcomes=True)


def _splits(folds: NDArray[np.int_], repeat: int) -> list[Split]:
    return [
        Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold), repeat, int(fold))
        for fold in np.unique(folds)
    ]


def _given_folds(cohort: AnnData, table: pd.DataFrame) -> list[NDArray[np.int_]]:
    table = table.reindex(cohort.obs_names)
    if (unassigned := table.isna().any(axis=1)).any():
        raise InputError(
            f"The folds leave out samples {some(table.index[unassigned])}. "
            "Give a fold for every sample, indexed by sample ID."
        )
    if (divided := (table.groupby(patients(cohort)).nunique() > 1).any(axis=1)).any():
        raise InputError(
            f"The folds divide the samples of patients {some(divided.index[divided])}, which "
            "would leak. Put each patient in one fold."
        )
    if (table.nunique() < 2).any():
        raise InputError("The folds put all samples together. Give at least two folds.")
    return [pd.factorize(column, sort=True)[0] for _, column in table.items()]
