"""`shap_values`: why each patient has their score."""

from pathlib import Path

from uc_bridge.api.arguments import CohortSource, load, whole
from uc_bridge.api.predicting import predicted
from uc_bridge.errors import InputError, option
from uc_bridge.explain.attribution import attribute
from uc_bridge.explain.explanation import Explanation
from uc_bridge.models.base import Method, scoring
from uc_bridge.saved.model import Model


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
    new, others = load(cohort), None if background is None else load(background)
    if isinstance(method, Model | str | Path):
        model, _, scored, _ = predicted(new, method, reference)
        # The ready model converts each cohort by itself. The others keep the first one's unit.
        again = method if model.is_published and model.inputs.optional_genes else model
        compared = None if others is None else predicted(others, again, reference).scored
        method, inputs = model.method, model.inputs
    elif not isinstance(method, Method) or not hasattr(method, "threshold_"):
        raise InputError(
            f"{method!r} is not a fitted method. Fit one first, as in "
            "ucb.models.Ridge().fit(cohort) or ucb.models.UserEstimator(estimator).fit(cohort)."
        )
    elif reference is not None:
        raise InputError(f"{option('reference')} is for a model from `train`. Leave it out.")
    else:
        scored, inputs = scoring(method, new), None
        compared = None if others is None else scoring(method, others)
    return attribute(
        method,
        scored,
        inputs,
        background=compared,
        interactions=interactions,
        max_features=max_features,
        n_background=n_background,
        seed=seed,
    )
