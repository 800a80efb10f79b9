"""Running every method in every scheme, the quick ones first."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import numeric
from uc_bridge.errors import some
from uc_bridge.evaluate.added_value import is_baseline_model
from uc_bridge.evaluate.fitting import Fit, FitTask, fit_all, fit_once
from uc_bridge.evaluate.splits import ValidationScheme
from uc_bridge.evaluate.verdicts import BENCHMARKS
from uc_bridge.genes.signatures import gene_matrix, known_genes, lacking_genes, lacking_scale
from uc_bridge.models import registry
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import Marker, SignatureMethod
from uc_bridge.models.supplied import SavedModel
from uc_bridge.pp.origins import is_known_origin, origin_names, unknown_origin
from uc_bridge.runtime.executor import derive_seed, job_count

_COSTS = ("hours", "minutes", "seconds", "instant")
_SECONDS_BEFORE_A_PARTIAL_ANSWER = 15


class Unranked(StrEnum):
    """Why a method has no place in a cohort's ranking, or in a pool. The value suits a table."""

    DERIVED = "the method was derived from these patients"
    GENES = "too many of the method's genes are missing"
    UNIT = "expression is not in the unit that the method needs"
    FIELD = "a value that the method needs was not recorded"
    NO_SCORE = "the model cannot score these patients"
    NOT_RUN = "the method could not be run"
    FAILED = "the method failed"
    TOO_FEW = "too few patients"
    LEFT_OUT = "the cohort is not in the pool"
    COUNTED = "its patients count in another cohort"

    @classmethod
    def lacking(cls, spec: MethodSpec, cohort: AnnData, min_coverage: float) -> "Unranked":
        """For a method that did not run, the first of its inputs that the cohort lacks."""
        if isinstance(spec.estimator, SavedModel):
            return cls.NO_SCORE
        needs = spec.needs
        if any(np.isnan(numeric(cohort, name)).all() for name in needs.fields):
            return cls.FIELD
        if lacking_scale(cohort, needs.scale):
            return cls.UNIT
        lists = {} if needs.optional_genes else needs.gene_lists
        few = lacking_genes(cohort, lists, min_coverage, needs.gene_weights)
        return cls.GENES if few else cls.NOT_RUN


@dataclass
class Run:
    """One method in one scheme."""

    scheme: ValidationScheme
    spec: MethodSpec
    lacking: str | None = None
    fits: list[Fit] = field(default_factory=list)
    lacks: Unranked = Unranked.NOT_RUN
    """The kind of thing that is `lacking`, if anything is."""

    @property
    def status(self) -> str:
        if self.lacking:
            return "not-run"
        return "failed" if any(fit.error for fit in self.fits) else "ok"

    @property
    def protocol(self) -> str:
        if self.scheme.external:
            return "external"
        return "nested-cv" if self.spec.learns == "outcomes" else "fixed"

    @property
    def quick(self) -> bool:
        """Whether it takes seconds even on a whole transcriptome."""
        spec = self.spec
        heavy = spec.needs.r_packages or (spec.needs.all_genes and spec.learns == "outcomes")
        return spec.cost in ("instant", "seconds") and not heavy and self.scheme.permutation is None

    @cached_property
    def is_formula(self) -> bool:
        """Whether it is quick and the same in every fold, and so needs no worker and no cache."""
        spec, method = self.spec, self.spec.estimator
        if spec.learns == "outcomes" or type(method) not in (Marker, SignatureMethod):
            return False
        if self.scheme.external or spec.learns == "reference" or not spec.needs.gene_lists:
            return True
        # A missing value is replaced by the gene's mean in the training fold.
        cohort, genes = self.scheme.train, sorted(spec.needs.listed_genes)
        found = cohort.var_names if spec.needs.all_genes else known_genes(cohort, genes).values()
        held = (None, "tpm") if "tpm" in cohort.layers else (None,)
        return not any(np.isnan(gene_matrix(cohort, list(found), each)).any() for each in held)

    @cached_property
    def derived_here(self) -> bool:
        return self.scheme.made(self.spec)

    @property
    def reference(self) -> dict[str, AnnData]:
        """In a cross-validation, a score that learns no outcomes is scaled on the whole cohort.

        It is then the same in every fold, and so at every seed. Only its cut-off is learned there.
        """
        scheme = self.scheme
        if scheme.external or self.spec.learns != "reference":
            return {}
        parts = {"train": scheme.train, "unjudged": scheme.unjudged}
        return {f"cv/{key}/{scheme.label}": part for key, part in parts.items() if part is not None}

    @property
    def notes(self) -> list[str]:
        if self.lacking:
            return [self.lacking]
        total = len(self.fits)
        if errors := [fit.error for fit in self.fits if fit.error]:
            return [f"{len(errors)} of {total} fits failed: {' '.join(errors[0].split())}"]
        counts = Counter(note for fit in self.fits for note in fit.notes)
        notes = [
            note if n == total else f"{note} ({n} of {total} fits)" for note, n in counts.items()
        ]
        if self.scheme.splits_at_own_median(self.spec):
            notes.append("on this cohort's own values, with calls split at its median")
        if (genes := self.scheme.genes_kept(self.spec)) and not self.spec.needs.listed_genes:
            notes.insert(0, "refitted on {:,} of its {:,} genes".format(*genes))
        if wanted := len(self.spec.needs.listed_genes):
            absent = self.absent_genes
            which = f" (absent: {some(absent)})" if absent else ""
            notes.insert(0, f"{wanted - len(absent)} of {wanted} genes{which}")
        return notes

    @property
    def absent_genes(self) -> list[str]:
        wanted = self.spec.needs.listed_genes
        return sorted(wanted - set(known_genes(self.scheme.fitted_on, wanted))) if wanted else []


def with_fallbacks(specs: Sequence[MethodSpec]) -> list[MethodSpec]:
    """The methods, and every reduced variant that might stand in for one."""
    return [*specs, *(registry.get(spec.fallback) for spec in specs if spec.fallback)]


def enrol(scheme: ValidationScheme, specs: Sequence[MethodSpec], min_coverage: float) -> list[Run]:
    """A run per method, and for one that lacks its inputs, its reduced variant if that has them."""
    runs = []
    names = {spec.name for spec in specs}
    for listed in specs:
        spec = listed.frozen if scheme.external and listed.frozen else listed
        own = scheme.for_method(spec)
        run = Run(own, spec, own.lacking(spec, min_coverage))
        runs.append(run)
        if run.lacking:
            run.lacks = Unranked.lacking(spec, own.test, min_coverage)
        if run.lacking and spec.fallback:
            reduced = registry.get(spec.fallback)
            if reason := scheme.lacking(reduced, min_coverage):
                if reason != run.lacking:
                    run.lacking += f"; {reduced.name} {reason}"
                continue
            run.lacking += f"; {reduced.name} ran in its place"
            if reduced.name not in names:
                runs.append(Run(scheme, reduced))
    return runs


def shortened_lists(runs: Sequence[Run]) -> dict[str, str]:
    """One note for each of the user's gene lists in which a gene was not found, with its method."""
    places: dict[str, dict[str, list[str]]] = {}
    for run in runs:
        is_judged = run.status == "ok" and run.scheme.permutation is None
        if _is_users(run.spec) and is_judged and (absent := run.absent_genes):
            cohorts = places.setdefault(run.spec.name, {}).setdefault(some(absent, 3), [])
            title = run.scheme.title
            cohorts.append(f"'{title}'" if title == run.scheme.label else title)
    titles = {run.spec.name: run.spec.display_name or f"'{run.spec.name}'" for run in runs}
    return {absent_genes_note(titles[name], found): name for name, found in places.items()}


def absent_genes_note(method: str, places: Mapping[str, Sequence[str]]) -> str:
    """`places` gives, for each set of absent genes in words, the cohorts that lack just those."""
    parts = [f"{genes} in {', '.join(cohorts)}" for genes, cohorts in places.items()]
    return f"{method} was scored without {'; '.join(parts)}. Those genes were not found there."


def _is_users(spec: MethodSpec) -> bool:
    return not (registry.is_built_in(spec.name) or is_baseline_model(spec))


def unmatched_origins(specs: Iterable[MethodSpec], matched: Container[str]) -> dict[str, str]:
    """A note for each `derived_from` that names no cohort here, with its method.

    `matched` has the methods that some cohort here did make.
    """
    return {
        (
            f"{spec.title} is said to come from {some(origin_names(spec.derived_from))}, which is "
            "none of these cohorts, so it is ranked in all."
        ): spec.name
        for spec in specs
        if spec.derived_from and not is_known_origin(spec.derived_from)
        if spec.name not in matched and not is_baseline_model(spec)
    }


def unknown_origins(runs: Sequence[Run]) -> list[str]:
    """A note on each cohort that may, unrecognised, hold the patients that a method came from."""
    unrecognised = {
        (run.scheme.label, run.spec.derived_from): run.scheme.test
        for run in runs
        if run.spec.derived_from and run.scheme.permutation is None
        if run.status == "ok" and not run.derived_here
    }
    notes = (unknown_origin(cohort, origin) for (_, origin), cohort in unrecognised.items())
    return [note for note in notes if note]


def execute(
    runs: Sequence[Run],
    *,
    seed: int,
    jobs: int | None,
    progress: bool,
    answer: Callable[[Sequence[Run]], str] | None = None,
) -> None:
    """Fill in the fits of the runs that have their inputs.

    With `progress`, the `answer` from the quick runs is printed if the slow ones take long.
    """
    job_count(jobs)  # Refuses a wrong number, even where no worker is needed.
    formulas = [run for run in runs if not run.lacking and run.is_formula]
    for run in formulas:
        cohorts, queue = _queued([run], seed)
        run.fits = fit_once(cohorts, [task for _, task in queue])
    to_fit = [run for run in runs if not (run.lacking or run.is_formula)]
    cohorts, queue = _queued(to_fit, seed)
    # The markers alone are no answer.
    early = {run.spec.name for run in runs if run.quick and not run.lacking} - set(BENCHMARKS)
    is_search = any(run.spec.frozen for run in runs)  # A search has no answer until it ends.
    staged = bool(progress and answer and early) and not is_search
    if staged:
        queue.sort(key=lambda entry: not entry[0].quick)
    slow = [run for run, _ in queue if not run.quick]
    names = (run.spec.name if run.scheme.permutation is None else "permutations" for run in slow)
    awaited = some(sorted(set(names)), 12)
    due = time.monotonic() + _SECONDS_BEFORE_A_PARTIAL_ANSWER

    def fill(fits: Sequence[Fit]) -> None:
        for run in to_fit:
            run.fits.clear()
        for (run, _), fit in zip(queue, fits, strict=False):
            run.fits.append(fit)

    def answer_once_due(fits: Sequence[Fit]) -> None:
        nonlocal due
        if answer and staged and time.monotonic() >= due:
            due = float("inf")
            fill(fits)
            text = answer([run for run in runs if run.lacking or run.quick])
            print(f"Partial answer, without {awaited}:\n\n{text}\n", file=sys.stderr)

    tasks = [task for _, task in queue]
    first = len(queue) - len(slow) if staged else 0
    fits = fit_all(
        cohorts,
        tasks,
        jobs=jobs,
        progress=progress,
        brief=not slow,
        first=first,
        meanwhile=answer_once_due,
    )
    fill(fits)


def _queued(runs: Sequence[Run], seed: int) -> tuple[dict[str, AnnData], list[tuple[Run, FitTask]]]:
    cohorts: dict[str, AnnData] = {}
    queue = []
    for run in runs:
        scheme = run.scheme
        kind = "external" if scheme.external else "cv"
        train_key = f"{kind}/train/{scheme.label}"
        test_key = f"{kind}/test/{scheme.label}" if scheme.external else train_key
        if scheme.own_values:
            train_key = test_key = f"own/{run.spec.name}/{scheme.label}"
        cohorts[train_key], cohorts[test_key] = scheme.fitted_on, scheme.test
        cohorts |= run.reference
        for at, split in enumerate(scheme.splits):
            name = (kind, run.spec.name, scheme.permutation, split.repeat, split.fold)
            own_seed = derive_seed(seed, *name)
            task = FitTask(run.spec, train_key, test_key, split, scheme.endpoint, own_seed)
            if scheme.survival_only is not None and len(rows := scheme.survival_only_rows(split)):
                cohorts[key := f"survival_only/{test_key}"] = scheme.survival_only
                task = replace(task, survival_only_key=key, survival_only_rows=tuple(rows.tolist()))
            # Methods alternate, so that the pace so far predicts the time left. The slowest go
            # first in each round, so that no core is left with a long task at the end.
            turn = (at / len(scheme.splits), scheme.permutation or 0, _COSTS.index(run.spec.cost))
            queue.append((turn, run, replace(task, reference_keys=tuple(run.reference))))
    queue.sort(key=lambda entry: entry[0])
    return cohorts, [(run, task) for _, run, task in queue]
