"""The paper's own protocol, in which the ranking has seen the held-out patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from uc_bridge.cohort import info, numeric
from uc_bridge.errors import InputError
from uc_bridge.models.omc import search
from uc_bridge.models.omc.estimator import OMC
from uc_bridge.models.omc.inputs import with_recist
from uc_bridge.models.omc.learners import make_learner


@dataclass(frozen=True)
class PublishedSearch:
    """What `omc_as_published` returns."""

    k: int
    features: list[str]
    """The k best, best first."""
    mcc: pd.Series
    """By k. These are optimistic, and are no estimate of performance in new patients."""
    predictions: pd.DataFrame
    """Pooled held-out predictions of RECIST, samples by k."""
    model: OMC
    """Refitted on all the samples with the chosen k, to score a validation cohort."""


def omc_as_published(cohort: AnnData, method: OMC | None = None) -> PublishedSearch:
    """Rank once on all samples, then search k over unshuffled folds, as the authors' code does.

    The folds are runs of consecutive samples, so the cohort's order matters here, and a patient's
    samples may be split.

    Parameters
    ----------
    cohort
        Patients with RECIST.
    method
        It gives the learner, the features and the number of folds; by default CART on genes with 10
        folds.

    Returns
    -------
    A `PublishedSearch`, whose figures are optimistic. No slot is written.
    """
    method = OMC() if method is None else method
    graded = with_recist(cohort)
    pool, y = method.candidates(graded), numeric(graded, "recist")
    if not pool.names:
        raise InputError(f"No feature varies in cohort '{info(cohort).name}'. Check its values.")
    x = pool.matrix(graded)
    searched = search.candidate_ks(len(x), x.shape[1], method.max_k)
    ks = range(method.k, method.k + 1) if method.k else searched
    if ks[-1] > x.shape[1]:
        raise InputError(f"k={method.k}, but {x.shape[1]} features are usable. Lower it.")
    n_folds = len(y) if method.folds == "loo" else method.folds
    folds = np.sort(np.arange(len(y)) % n_folds)
    ranking, learner = search.rank(x, y, ks[-1]), make_learner(method.learner, method.seed)
    predictions = search.pooled_predictions(learner, x, y, folds, ks, ranking)
    mcc, index = search.pooled_mcc(predictions, y), pd.Index(ks, name="k")
    k, names = search.best_k(ks, mcc), pool.names
    # The refit must keep every graded sample, whatever `responder` holds.
    graded = graded.copy()
    graded.obs["responder"] = y <= search.RESPONDER_UP_TO
    return PublishedSearch(
        k=k,
        features=[names[column] for column in ranking.columns[:k]],
        mcc=pd.Series(mcc, index=index, name="mcc"),
        predictions=pd.DataFrame(predictions, index=graded.obs_names, columns=index),
        model=clone(method).set_params(k=k).fit(graded),
    )
