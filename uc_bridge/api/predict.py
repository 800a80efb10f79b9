"""`predict` and `shap_values`: the scores of new patients, and the reasons for them."""

import warnings
from numbers import Real
from pathlib import Path

import pandas as pd
from anndata import AnnData

from uc_bridge.api.arguments import CohortSource, check_coverage, check_not_an_input, load, whole
from uc_bridge.errors import InputError, option
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.base import Method
from uc_bridge.runtime.output import save_table
from uc_bridge.saved.model import Model
from uc_bridge.saved.scoring import open_model, predicted
from uc_bridge.saved.shap import Explanation, Subject, attribute, explain_prediction


def predict(
    cohort: CohortSource,
    model: Model | str | Path,
    *,
    reference: CohortSource | None = None,
    response_rate: float | None = None,
    top: int = 5,
    min_coverage: float = MIN_COVERAGE,
    output: str | Path | None = None,
    pages: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score patients with a trained or a published model.

    A patient's numbers do not depend on who else is in `cohort`.

    Parameters
    ----------
    cohort
        The patients to score, or the path of their `.h5ad`. Outcomes shape no score.
    model
        A model, the path of its file, or `ucb-response`, `logitda49` or `risk8`.
    reference
        Ten or more patients measured and imported as `cohort` was; it may be `cohort` itself. Each
        gene's mean and deviation in it are mapped to those in training. That assumes a like mix of
        patients, so never give responders alone. It never rescales TMB.
    response_rate
        The share of such patients who respond where you work, such as 0.3. Probabilities move from
        the training cohort's rate to this one, which is taken as exact. Scores and calls do not.
    top
        How many contributing features to name for each patient.
    min_coverage
        The share that a patient must have of the model's genes, and of each of its published gene
        lists or else of its absolute weight.
    output
        A TSV file to write.
    pages
        A folder in which to write a printable page for each sample, named after it. A page also
        gives the consensus class and FGFR3 status, where the cohort's data show them.
    overwrite
        Replace an `output` or pages that uc_bridge did not write, or that were changed since.

    Returns
    -------
    A row per sample. No slot is written. What a reader should know is warned of, and kept in
    `attrs["notes"]`.

    `sample`, `score`
        Higher means more likely to respond or, for survival, higher risk. Missing where there is a
        `reason`.
    `call`
        Whether the score is above `threshold`. Missing where the model has none.
    `probability`, `probability_low`, `probability_high`
        The chance of response: the score where that is a probability, and otherwise from a curve
        through the held-out scores of `train`. Missing for survival, and without such scores. The
        95% interval allows for the size of the training cohort and, unless `response_rate` is
        given, for a change of hospital.
    `reason`
        Why the sample has no score: another cancer, normal tissue, a biopsy on treatment, a failed
        sample, values that cannot be in their unit or are far outside training, or too few inputs.
    `inputs_used`
        For `integrated` and `ucb-response`, the inputs that this patient was scored from.
    `coverage`, `missing_fields`
        The lowest of the shares that `min_coverage` limits, and the fields that the patient lacks.
    `distance`
        The root mean square of the genes' z-scores against training, each capped at 6. About 1 is
        typical.
    `far_fields`
        The fields that lie over 4 standard deviations from the training mean, and over 1.25 times
        as far as any training patient's; burdens are on a log scale. Also the programmes of
        `integrated` and `ucb-response` that lie over 4.
    `far_from_training`
        There is such a field, or the genes are further from training than any training patient's,
        or most of them lie as on another platform. The manual's page on saved models has the rule.
    `seen_in_training`
        True for a patient of the cohort that a published method came from, and in the unchanged
        training cohort, which is known only whole. Otherwise missing, unless `train` had
        `keep_ids`: then IDs tell. It changes no score.
    `top_features`
        The largest values of `shap_values`; a positive one raises the score.
    `scaled_by`, `model`, `endpoint`, `threshold`
        The reference that scaled the genes, if any, and what was used.

    Examples
    --------
    >>> model = ucb.train(ucb.datasets.simulate(80, 100), "ridge", repeats=0)
    >>> scores = ucb.predict(ucb.datasets.simulate(20, 100, seed=1), model)
    """
    if not isinstance(model, Model | str | Path):
        raise InputError("`predict` takes the cohort first, then a model from `ucb.train`.")
    check_coverage(min_coverage)
    top = whole("top", top, 0)
    _check_response_rate(response_rate)
    if output is not None:
        check_not_an_input(Path(output), (cohort, model, reference))
    model = open_model(model)
    prediction = predicted(load(cohort), model, _loaded(reference), min_coverage, response_rate)
    table, why = prediction.table, None
    if top or pages is not None:
        why = explain_prediction(prediction)
    if why is not None:
        table["top_features"] = table["sample"].map(why.largest(top)).fillna("")
    if pages is not None:
        # Figures' libraries take long to load, and a plain prediction needs none.
        from uc_bridge.report import patient_pages
        from uc_bridge.tl.profile import tumour_facts

        tumours = tumour_facts(prediction.aligned.source)
        rendered = patient_pages.render_pages(prediction, why, response_rate, tumours)
        patient_pages.check_pages(rendered, Path(pages), overwrite=overwrite)
    if output is not None:
        save_table(table, Path(output), overwrite=overwrite)
    if pages is not None:
        patient_pages.write_pages(rendered, Path(pages))
    for note in table.attrs["notes"]:
        warnings.warn(note, stacklevel=2)
    return table


def shap_values(
    cohort: CohortSource,
    method: Method | Model | str | Path,
    *,
    background: CohortSource | None = None,
    reference: CohortSource | None = None,
    interactions: bool = False,
    max_features: int | None = None,
    n_background: int = 50,
    seed: int = 0,
) -> Explanation:
    """Split each sample's score among the features.

    Parameters
    ----------
    cohort
        The samples to explain. Those that get no score are left out.
    method
        A fitted method, or any model that `predict` takes, whose `top_features` these then are.
    background
        The patients to compare with. By default the average training patient or, for a fitted
        method that keeps none (your own, and `Risk8`), `cohort`. Trees always compare with their
        training patients.
    reference
        For a model, as in `predict`.
    interactions
        Also split the values among pairs of features.
    max_features
        Pool all but this many as `other features`. By default 10 with interactions, 30 for sampled
        values, and otherwise no limit. The time of sampling grows with their number, and with its
        square for interactions.
    n_background
        How many background patients sampled values draw.
    seed
        For sampled values.

    Returns
    -------
    An `Explanation`, in which `base_value` and a sample's `values` add up to its score, or to its
    log odds. No slot is written.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(80, 120)
    >>> found = ucb.shap_values(cohort, ucb.models.Ridge().fit(cohort))
    >>> found.importance().head()
    """
    n_background = whole("n_background", n_background, 1)
    max_features = None if max_features is None else whole("max_features", max_features, 1)
    new, others = load(cohort), _loaded(background)
    if isinstance(method, Model | str | Path):
        subject = Subject.of_model(method, new, others, _loaded(reference))
    elif not isinstance(method, Method) or not hasattr(method, "threshold_"):
        raise InputError(
            f"{method!r} is not a fitted method. Fit one first, as in "
            "ucb.models.Ridge().fit(cohort) or ucb.models.UserEstimator(estimator).fit(cohort)."
        )
    elif reference is not None:
        raise InputError(f"{option('reference')} is for a model from `train`. Leave it out.")
    else:
        subject = Subject.of_method(method, new, others)
    return attribute(
        subject,
        interactions=interactions,
        max_features=max_features,
        n_background=n_background,
        seed=seed,
    )


def _loaded(source: CohortSource | None) -> AnnData | None:
    return None if source is None else load(source)


def _check_response_rate(rate: float | None) -> None:
    is_share = isinstance(rate, Real) and 0 < float(rate) < 1
    if rate is not None and not is_share:
        raise InputError(
            f"The response rate is {rate!r}. Give a share between 0 and 1, such as "
            f"{option('response_rate', 0.3)} for 30%."
        )
