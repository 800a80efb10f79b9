"""The paper's own protocol: features from all samples, an 85/15 split, and a transfer to TCGA."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import rankdata
from sklearn.base import clone

from uc_bridge.cohort import Floats, info, outcome, patients, set_info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import known_genes
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import in_name_order
from uc_bridge.models.primus.estimator import Primus
from uc_bridge.models.primus.features import Features
from uc_bridge.models.primus.tuning import f1
from uc_bridge.pp.linear_scale import amount_unit, amounts
from uc_bridge.stats.folds import cohort_folds
from uc_bridge.stats.ranking import concordance

HOLDOUT_SHARE = 0.15
_OUTER_FOLDS = 5


class _OnGivenFeatures(Primus):
    given_: tuple[Features, list[str]]

    def _features_for(self, training: AnnData) -> tuple[Features, list[str]]:
        return self.given_


@dataclass(frozen=True)
class PublishedPrimus:
    """What `primus_as_published` returns."""

    model: Primus
    """Fitted on the training part."""
    predictions: pd.DataFrame
    """By sample: `part` (train or holdout), `score`, `call` and `responder`."""
    metrics: pd.DataFrame
    """`roc_auc`, `f1` and `n` for `train` and `holdout`, and `gap`, the check for overfitting."""
    nested: pd.DataFrame
    """The same for each outer fold of the nested cross-validation within the training part."""


def primus_holdout(
    cohort: AnnData,
    *,
    size: float = HOLDOUT_SHARE,
    among: pd.Series | None = None,
    seed: int = 0,
) -> pd.Series:
    """Draw a holdout that keeps the response rate and divides no patient.

    Parameters
    ----------
    cohort
        Patients with responses.
    size
        A share, rounded up, or a number of patients.
    among
        True, by sample ID, for those that may be drawn, such as the immune deserts.
    seed
        For the draw.

    Returns
    -------
    By sample, True for the holdout. No slot is written.
    """
    response = outcome(cohort, "response")
    eligible = response.known
    if among is not None:
        eligible = eligible & among.reindex(cohort.obs_names).eq(True).fillna(False).to_numpy(bool)
    label = pd.Series(response.event[eligible]).groupby(patients(cohort)[eligible]).max()
    count = int(np.ceil(size * len(label)) if size < 1 else size)
    if not 0 < count <= len(label):
        raise InputError(
            f"A holdout of size {size} cannot be drawn from {len(label)} eligible patients with a "
            "known response. Give a share between 0 and 1, or a smaller number."
        )
    responders = round(count * label.mean())
    shuffled = label.iloc[np.random.default_rng(seed).permutation(len(label))]
    drawn = [*shuffled.index[shuffled == 1][:responders]]
    drawn += [*shuffled.index[shuffled == 0][: count - responders]]
    return pd.Series(np.isin(patients(cohort), drawn), index=cohort.obs_names, name="holdout")


def primus_as_published(
    cohort: AnnData, method: Primus | None = None, *, holdout: pd.Series | None = None
) -> PublishedPrimus:
    """Fit and judge PRIMUS as the paper did.

    The immune set and the first components see every sample, the holdout's too, though no outcome.

    Parameters
    ----------
    cohort
        Patients with TPM and responses.
    method
        By default the full model.
    holdout
        True, by sample ID, for those to hold out; by default `primus_holdout` at the method's seed.

    Returns
    -------
    A `PublishedPrimus`. No slot is written.
    """
    method = method or Primus()
    given = method.learn_features(cohort)
    holdout = primus_holdout(cohort, seed=method.seed) if holdout is None else holdout
    known = in_name_order(cohort[outcome(cohort, "response").known].copy())
    marked = holdout.reindex(known.obs_names).eq(True).fillna(False).to_numpy(bool)
    held = np.isin(patients(known), patients(known)[marked])
    if held.all() or not held.any():
        raise InputError("The holdout must be true, by sample ID, for some patients but not all.")

    def fitted(training: AnnData) -> Primus:
        model = _OnGivenFeatures(**method.get_params())
        model.given_ = given
        return model.fit(training)

    train = known[~held].copy()
    folds = cohort_folds(train, "response", _OUTER_FOLDS, method.seed)
    nested = {
        fold + 1: _judge(fitted(train[folds != fold].copy()), train[folds == fold].copy())
        for fold in np.unique(folds)
    }
    model = fitted(train)
    parts = {"train": _judge(model, train), "holdout": _judge(model, known[held].copy())}
    metrics = pd.DataFrame.from_dict(parts, orient="index")
    metrics.loc["gap"] = (metrics.loc["train"] - metrics.loc["holdout"]).drop("n")
    predictions = pd.DataFrame(
        {
            "part": np.where(held, "holdout", "train"),
            "score": model.score_samples(known),
            "call": model.predict(known),
            "responder": outcome(known, "response").event == 1,
        }
    )
    by_fold = pd.DataFrame.from_dict(nested, orient="index").rename_axis("fold")
    return PublishedPrimus(model, predictions, metrics, by_fold)


def _judge(model: Primus, cohort: AnnData) -> dict[str, float]:
    scores = model.score_samples(cohort)
    scored = ~np.isnan(scores)
    scores, response = scores[scored], outcome(cohort, "response")[scored]
    auc = concordance(scores[None], np.zeros((1, len(scores)), dtype=int), response)
    return {
        "roc_auc": auc.value if auc else np.nan,
        "f1": f1(scores > model.threshold_, response.event),
        "n": len(scores),
    }


def primus_transfer(cohort: AnnData, other: AnnData, method: Primus | None = None) -> pd.Series:
    """Score another cohort, after quantile normalisation of both and a refit.

    It is transductive: every sample of `other` shapes the common distribution.

    Parameters
    ----------
    cohort
        The training patients.
    other
        The patients to score.
    method
        By default the full model.

    Returns
    -------
    A score for each sample of `other`. No slot is written.
    """
    method = method or Primus()
    for each in (cohort, other):
        if reason := method.needs().lacking(each):
            raise InputError(f"PRIMUS cannot run on cohort '{info(each).name}': it {reason}.")
    ours, theirs = (pd.Index(list(known_genes(each, each.var_names))) for each in (cohort, other))
    shared = match_genes(sorted(ours), theirs)
    both = [amounts(cohort, list(shared))]
    both.append(amounts(other, list(shared.values()), amount_unit(cohort)))
    complete = ~np.isnan(np.vstack(both)).any(axis=0)
    normalised = np.split(_quantile_normalise(np.vstack(both)[:, complete]), [cohort.n_obs])
    genes = pd.DataFrame(index=pd.Index(list(shared))[complete])
    train, test = (
        _holding(each, x, genes) for each, x in zip((cohort, other), normalised, strict=True)
    )
    scores = clone(method).fit(train).score_samples(test)
    return pd.Series(scores, index=other.obs_names, name="score")


def _quantile_normalise(x: Floats) -> Floats:
    """Every row gets the mean distribution, with ties at their mean rank, as in limma."""
    target = np.sort(x, axis=1).mean(axis=0)
    return np.array([np.interp(rankdata(row) - 1, np.arange(len(row)), target) for row in x])


def _holding(source: AnnData, x: Floats, genes: pd.DataFrame) -> AnnData:
    cohort = AnnData(np.log2(x + 1), obs=source.obs.copy(), var=genes.copy())
    if "tpm" in source.layers:
        cohort.layers["tpm"] = x
    scale = "log2-tpm" if "tpm" in source.layers else "log2-cpm"
    set_info(cohort, replace(info(source), scale=scale))
    return cohort
