"""`train`: fit one method on a whole cohort, and keep what is needed to score new patients."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from uc_bridge._docs import shared_parameters
from uc_bridge.api import arguments
from uc_bridge.api.arguments import CohortSource, check_coverage, check_not_an_input, load
from uc_bridge.api.compare import compare
from uc_bridge.evaluate import provenance
from uc_bridge.evaluate.chosen_methods import About, choose_one
from uc_bridge.evaluate.fitting import restrict
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.splits import require_outcomes
from uc_bridge.evaluate.subgroups import Condition, conditions
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.base import name_order
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.supplied import SavedModel
from uc_bridge.runtime.output import check_free
from uc_bridge.saved.fitting import Training, Validation, require_savable
from uc_bridge.saved.model import Model
from uc_bridge.stats.folds import INNER_FOLDS


@shared_parameters
def train(
    cohort: CohortSource,
    method: Any,
    *,
    endpoint: str | None = None,
    subset: Condition | None = None,
    all_visits: bool = False,
    target: CohortSource | None = None,
    about: About = None,
    repeats: int = 5,
    folds: int = 5,
    min_coverage: float = MIN_COVERAGE,
    keep_ids: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Model:
    """Fit a method on every sample with a known outcome, to score new patients with `predict`.

    Parameters
    ----------
    cohort
        A cohort, or the path of its `.h5ad`.
    method
        One method, in any form that `compare` takes: a name, an estimator of `ucb.models`, a
        signature (genes, weights, `up` and `down`, or a table), or a saved model, which is
        refitted.
    endpoint
        `response`, `os`, `pfs` or `dss`. By default the method's own.
    subset
        Keep only these samples, as in `compare`.
    {all_visits}
    target
        The cohort to be scored later, whose outcomes shape nothing. LogitDA adapts to it; other
        methods are trained on the genes and fields that it has.
    about
        By a signature's name, its `high_means`, `derived_from` or `unit`, as in `compare`.
    repeats
        Rounds of the cross-validation that measures performance; 0 skips it.
    folds
        Folds in each round.
    {min_coverage}
    keep_ids
        Store hashes of the training IDs, by which `predict` flags those patients. Anyone with the
        file can recover short, numbered or public IDs by trying them.
    seed
        For the fit and the folds.
    jobs
        Processes for the cross-validation; all cores by default.
    progress
        Show a progress bar on a terminal or in a notebook.
    output
        A model file to write. It is checked before any fitting.
    overwrite
        Replace an existing `output`.

    Returns
    -------
    A `Model`. No slot is written.

    Examples
    --------
    >>> model = ucb.train(ucb.datasets.simulate(80, 120), "ridge", repeats=1, jobs=1)
    >>> ucb.predict(ucb.datasets.simulate(12, 120, seed=1), model).head()
    """
    check_coverage(min_coverage)
    repeats, seed = arguments.whole("repeats", repeats, 0), arguments.whole("seed", seed, 0)
    if output is not None:
        check_not_an_input(Path(output), (cohort, target, method))
        check_free(Path(output), overwrite=overwrite)
    whole, target = load(cohort), None if target is None else load(target)
    spec = _one_savable(method, about, whole.var_names)
    endpoint = endpoint or spec.estimator.endpoint
    (selected,), notes = screen([whole], conditions(subset), [spec.needs], all_visits=all_visits)
    training = Training.of(spec, endpoint, whole, selected, target)
    training.check_needs(min_coverage)
    require_outcomes(training.usable, endpoint, INNER_FOLDS if spec.learns == "outcomes" else 1)

    given, given_target = _given_to(spec, training.usable, outcomes=True), None
    if training.adapts_to is not None:
        given_target = _given_to(spec, training.adapts_to, outcomes=False)
    fitted = clone(spec.estimator).set_params(endpoint=endpoint, seed=seed).fit(given, given_target)
    inputs = training.inputs(fitted, given, given_target)

    if repeats:
        result = compare(
            training.usable,
            [spec],
            endpoint=endpoint,
            all_visits=all_visits,
            repeats=repeats,
            folds=folds,
            min_coverage=min_coverage,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
        validation = Validation.of(spec, result.metrics, result.predictions)
    else:
        validation = Validation.skipped(spec, fitted, given)

    versions = provenance.versions(spec.needs.r_packages)
    settings = {"repeats": repeats, "folds": folds, "notes": notes, "versions": versions}
    model = training.model(fitted, inputs, validation, settings, keep_ids=keep_ids)
    if output is not None:
        model.save(output, overwrite=overwrite)
    return model


def _one_savable(method: Any, about: About, measured: pd.Index) -> MethodSpec:
    spec = choose_one(method, "response", about, measured)
    if isinstance(spec.estimator, SavedModel) and not spec.unsavable:
        refitted = MethodSpec.of(spec.name, spec.estimator.model.method, spec.summary)
        spec = replace(refitted, derived_from=spec.derived_from)
    require_savable(spec)
    return spec


def _given_to(spec: MethodSpec, cohort: AnnData, *, outcomes: bool) -> AnnData:
    """The method's declared inputs, with the samples in name order."""
    return restrict(cohort, name_order(cohort.obs_names), [spec.needs], outcomes=outcomes)
