"""`train`, which fits one method on a whole cohort, and `formula`, which writes a model out."""

from collections.abc import Sequence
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
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate import provenance
from uc_bridge.evaluate.chosen_methods import About, choose_one
from uc_bridge.evaluate.fitting import restrict
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.splits import require_outcomes
from uc_bridge.evaluate.subgroups import Condition, conditions
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.base import Method, name_order
from uc_bridge.models.integrated import NAME as READY_MODEL
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.supplied import SavedModel
from uc_bridge.pp.origins import has_fingerprints
from uc_bridge.pp.sample_digests import with_fingerprints
from uc_bridge.runtime.output import check_free
from uc_bridge.saved.fitting import Training, Validation, require_savable
from uc_bridge.saved.formula import Formula, formula_of
from uc_bridge.saved.model import Model
from uc_bridge.saved.published import as_defined
from uc_bridge.saved.scoring import open_model
from uc_bridge.saved.training import Inputs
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
    if has_fingerprints(spec.derived_from):
        whole = with_fingerprints(whole)  # A target may leave it fewer genes.
    endpoint = endpoint or spec.estimator.endpoint
    (selected,), notes = screen([whole], conditions(subset), [spec.needs], all_visits=all_visits)
    training = Training.of(spec, endpoint, whole, selected, target)
    fitted, inputs = fit_on_all(training, min_coverage, seed)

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
        validation = Validation.skipped(
            spec, fitted, _given_to(spec, training.usable, outcomes=True)
        )

    versions = provenance.versions(spec.needs.r_packages)
    settings = {"repeats": repeats, "folds": folds, "notes": notes, "versions": versions}
    model = training.model(fitted, inputs, validation, settings, keep_ids=keep_ids)
    if output is not None:
        model.save(output, overwrite=overwrite)
    return model


def formula(
    model: Model | str | Path, *, inputs: str | Sequence[str] | None = None, z_scores: bool = False
) -> Formula:
    """A model's coefficients, intercept and cut-off, from which a reader can score a patient.

    They give the `score` of `predict`, for a patient whose values are in the model's unit.

    Parameters
    ----------
    model
        A `Model`, its file, or `ucb-response`, `logitda49` or `risk8`.
    inputs
        What the patient has, if not everything: `genes`, and fields such as `tmb`. The ready model
        has other coefficients for each choice.
    z_scores
        For the ready model, the form that `predict` uses with a `reference`.

    Returns
    -------
    A `Formula`. Printing it says how to apply it.

    Examples
    --------
    >>> print(ucb.formula("ucb-response", inputs=["tmb", "ecog"]))
    """
    opened = open_model(model)
    if z_scores and opened != READY_MODEL:
        raise InputError(f"Only {READY_MODEL} has two forms. Leave out {option('z_scores', True)}.")
    if isinstance(opened, str):
        name, (method, read) = opened, as_defined(opened, z_scores=z_scores)
    else:
        name, method, read = opened.name, opened.method, opened.inputs
    offered = {field: [field] for field in read.fields}
    if read.genes:
        offered["genes"] = read.genes
    given = inputs.replace(",", " ").split() if isinstance(inputs, str) else inputs
    given = list(offered) if given is None else given
    if not given or not set(given) <= set(offered):
        raise InputError(
            f"{name} reads {some(offered, 12)}. Name some, as in {option('inputs', min(offered))}."
        )
    without = [each for key, names in offered.items() if key not in given for each in names]
    if (found := formula_of(method, read, without)) is None:
        cause = "is not a weighted sum of a patient's values"
        if without:
            cause += f", or needs more than {some(given)}"
        raise InputError(f"{name} has no formula: its score {cause}. Use `predict`.")
    return found


def fit_on_all(training: Training, min_coverage: float, seed: int) -> tuple[Method, Inputs]:
    """The method fitted on every training patient, and what it reads of new ones."""
    spec, endpoint = training.spec, training.endpoint
    training.check_needs(min_coverage)
    least = INNER_FOLDS if spec.learns == "outcomes" else 1
    remedy = "Those are the folds that tune the method, so it takes more patients."
    require_outcomes(training.usable, endpoint, least, remedy=remedy)
    given, given_target = _given_to(spec, training.usable, outcomes=True), None
    if training.adapts_to is not None:
        given_target = _given_to(spec, training.adapts_to, outcomes=False)
    fitted = clone(spec.estimator).set_params(endpoint=endpoint, seed=seed).fit(given, given_target)
    return fitted, training.inputs(fitted, given, given_target)


def _one_savable(method: Any, about: About, measured: pd.Index) -> MethodSpec:
    spec = choose_one(method, "response", about, measured)
    if isinstance(spec.estimator, SavedModel) and not spec.unsavable:
        model = spec.estimator.model
        origin = spec.derived_from
        if origin == model.derived_from:
            # A new fit keeps nothing of the patients who trained the old one.
            origin = model.training.get("method_derived_from", origin)
        spec = replace(MethodSpec.of(spec.name, model.method, spec.summary), derived_from=origin)
    require_savable(spec)
    return spec


def _given_to(spec: MethodSpec, cohort: AnnData, *, outcomes: bool) -> AnnData:
    """The method's declared inputs, with the samples in name order."""
    return restrict(cohort, name_order(cohort.obs_names), [spec.needs], outcomes=outcomes)
