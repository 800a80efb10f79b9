"""Optimal model complexity (OMC) regression on RECIST, with the paper's eight learners."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from uc_bridge.cohort import (
    OUTCOME_FIELDS,
    Floats,
    count_patients,
    fold_groups,
    info,
    numeric,
    outcome,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import EMPTY_SELECTION, Method, Needs, View
from uc_bridge.models.features import field_matrix, usable_genes
from uc_bridge.models.omc_learners import Learner, make_learner
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, TreeEnsemble, stored
from uc_bridge.stats.folds import assign_folds

RESPONDER_UP_TO = 2.0
"""CR is 1 and PR is 2, and a prediction of exactly 2 is a responder."""

MIN_PATIENTS = 10
_ANSWERS = {"y": 1.0, "yes": 1.0, "n": 0.0, "no": 0.0}

FEATURE_SETS = ("genes", "genes+clinical", "clinical")
STANDARD_CLINICAL = ("ecog", "pdl1_ic", "sex", "tmb", "tnb")
"""Those of the paper's eight clinical features that are standard fields of a cohort."""

__all__ = ["METHODS", "OMC", "PublishedSearch", "omc_as_published"]


@dataclass(frozen=True)
class Ranking:
    """The best features of a matrix, best first."""

    columns: NDArray[np.intp]
    means: Floats
    """Of the rows ranked on. They stand in for missing values."""
    correlations: Floats

    def matrix(self, x: Floats) -> Floats:
        chosen = x.take(self.columns, axis=1)
        return np.where(np.isnan(chosen), self.means, chosen)


def rank(x: Floats, y: Floats, count: int) -> Ranking:
    """The order of `f_regression`, whose F rises with the correlation. The earlier wins a tie."""
    known = ~np.isnan(x)
    means = x.sum(axis=0, where=known) / known.sum(axis=0).clip(1)
    centred, target = x - means, y - y.mean()
    centred[~known] = 0
    norms = np.sqrt(np.einsum("ij,ij->j", centred, centred) * (target @ target))
    varies = (np.fmax.reduce(x) > np.fmin.reduce(x)) & (norms > 0)
    r = np.divide(target @ centred, norms, out=np.zeros(len(norms)), where=varies)
    # Rounded, so that the last bits of a matrix product do not order equal features.
    columns = np.argsort(np.where(varies, -abs(r).round(12), 1), kind="stable")[:count]
    return Ranking(columns, means[columns], r[columns])


def candidate_ks(n_samples: int, n_features: int, max_k: int | None = None) -> range:
    """From 2 to half the samples, as far as there are features."""
    highest = min(n_samples // 2, n_features, max_k or n_features)
    return range(min(2, highest), highest + 1)


def pooled_predictions(
    learner: Learner,
    x: Floats,
    y: Floats,
    folds: NDArray[np.int_],
    ks: range,
    ranking: Ranking | None = None,
) -> Floats:
    """Each sample's held-out prediction for each k. Without `ranking`, each fold makes its own."""
    predictions = np.empty((len(y), len(ks)))
    for fold in np.unique(folds):
        held = folds == fold
        train, target = x[~held], y[~held]
        best = ranking or rank(train, target, ks[-1])
        predictions[held] = learner.sweep(best.matrix(train), target, best.matrix(x[held]), ks)
    return predictions


def pooled_mcc(predictions: Floats, y: Floats) -> Floats:
    """The MCC of each column's calls; 0 where all calls are alike."""
    called, responds, n = predictions <= RESPONDER_UP_TO, y <= RESPONDER_UP_TO, len(y)
    calls, responders = called.sum(axis=0).astype(float), float(responds.sum())
    excess = n * called[responds].sum(axis=0) - calls * responders
    scale = np.sqrt(calls * (n - calls) * responders * (n - responders))
    return np.divide(excess, scale, out=np.zeros(len(calls)), where=scale > 0)


def best_k(ks: range, mcc: Floats) -> int:
    """The authors' rule: the highest MCC to three decimals, and the smallest k among equals."""
    return ks[int(mcc.round(3).argmax())]


def _no_recist() -> str:
    return (
        "needs RECIST as CR, PR, SD and PD, which the cohort lacks; responder or not is too coarse "
        f"(import with {option('mapping', {'recist': 'COLUMN'})})"
    )


def _lacking_recist(cohort: AnnData) -> str | None:
    """Why RECIST cannot be learned from this cohort, or None if it can."""
    recist = numeric(cohort, "recist")
    known = ~np.isnan(recist)
    if not known.any():
        return _no_recist()
    if (count := count_patients(cohort, known)) < MIN_PATIENTS:
        return f"needs RECIST for at least {MIN_PATIENTS} patients and has it for {count}"
    if len(set(recist[known] <= RESPONDER_UP_TO)) < 2:
        return "needs RECIST for both responders (CR, PR) and non-responders (SD, PD)"
    return None


def _with_recist(cohort: AnnData) -> AnnData:
    """The samples whose RECIST is known."""
    if reason := _lacking_recist(cohort):
        raise InputError(f"OMC cannot learn from cohort '{info(cohort).name}': it {reason}.")
    known = ~np.isnan(numeric(cohort, "recist"))
    return cohort if known.all() else cohort[known].copy()


def _clinical_matrix(cohort: AnnData, names: Sequence[str]) -> Floats:
    """Columns of `obs` as numbers. IMvigor210 records treatment history as Y and N."""
    matrix = np.empty((cohort.n_obs, len(names)))
    for position, name in enumerate(names):
        if name not in cohort.obs:
            raise InputError(
                f"Cohort '{info(cohort).name}' lacks the column '{name}', which the model uses. "
                "Add it, or fit with `clinical=` naming only columns that every cohort has."
            )
        column = cohort.obs[name]
        answers = column.astype(str).str.strip().str.lower().map(_ANSWERS)
        is_answer = (answers.notna() == column.notna()).all()
        matrix[:, position] = answers if is_answer else field_matrix(cohort, [name])[:, 0]
    return matrix


def _block_frame(cohort: AnnData, key: str) -> pd.DataFrame:
    """An `obsm` block as floats under text column names. An array's columns are numbered."""
    where = f"Cohort '{info(cohort).name}', obsm['{key}']"
    if key not in cohort.obsm:
        raise InputError(f"{where} is absent, and the model uses it. Compute it first.")
    block = cohort.obsm[key]
    try:
        frame = pd.DataFrame(block.toarray() if hasattr(block, "toarray") else block).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} is not a table of numbers ({error}). Remove the rest.") from None
    frame = frame.rename(columns=str)
    if not frame.columns.is_unique or np.isinf(frame.to_numpy()).any():
        raise InputError(f"{where} repeats a column name or holds infinite values. Correct it.")
    return frame


@stored("columns")
@dataclass(frozen=True)
class Columns:
    """Named features of a cohort, unscaled, NaN where missing."""

    genes: list[str]
    fields: list[str]
    blocks: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        extra = [f"{key}:{name}" for key in sorted(self.blocks) for name in self.blocks[key]]
        return [*self.genes, *self.fields, *extra]

    def matrix(self, cohort: AnnData) -> Floats:
        parts = [gene_matrix(cohort, self.genes), _clinical_matrix(cohort, self.fields)]
        for key, names in sorted(self.blocks.items()):
            frame = _block_frame(cohort, key)
            if absent := [name for name in names if name not in frame]:
                raise InputError(
                    f"Cohort '{info(cohort).name}', obsm['{key}'] lacks columns that the model "
                    f"uses: {some(absent)}. Compute the block the same way for every cohort."
                )
            parts.append(frame[names].to_numpy())
        return np.hstack(parts)


@stored("chosen-columns")
@dataclass(frozen=True)
class Chosen:
    """A fitted model's features in rank order, with training means for missing values."""

    columns: Columns
    order: np.ndarray
    means: Floats

    @property
    def names(self) -> list[str]:
        names = self.columns.names
        return [names[position] for position in self.order]

    def with_gaps(self, cohort: AnnData) -> Floats:
        return self.columns.matrix(cohort).take(self.order, axis=1)

    def matrix(self, cohort: AnnData) -> Floats:
        x = self.with_gaps(cohort)
        return np.where(np.isnan(x), self.means, x)

    def wholly_missing(self, cohort: AnnData) -> np.ndarray:
        """The samples that have none of the features."""
        missing = np.isnan(self.columns.matrix(cohort))
        return missing.sum(axis=1) == max(len(self.order), 1)


def varies(x: Floats) -> np.ndarray:
    return np.fmax.reduce(x) > np.fmin.reduce(x)


@stored("omc", "features_ predictor_ importances_", renamed={"cv": "folds"})
class OMC(Method):
    """Regression on RECIST (CR 1 to PD 4) with the number of features chosen by cross-validation.

    The score is minus the predicted RECIST, and a prediction of 2 or less is a responder.

    Parameters
    ----------
    learner
        `cart`, `rf`, `xgb`, `lgbm`, `knn`, `lr`, `svm-linear`, `svm-rbf`, or any scikit-learn
        regressor, which is refitted for each k.
    features
        What competes in the ranking: `genes`, `genes+clinical` or `clinical`.
    clinical
        Columns of `obs`, numeric or yes/no. By default, whichever of ECOG, PD-L1 on immune cells,
        sex, TMB and neoantigen burden the cohort has.
    obsm
        Blocks whose columns join the chosen features in the final fit.
    folds
        The number of inner folds, or `loo` to leave out one patient at a time.
    max_k
        Stop the search here, rather than at half the number of samples.
    k
        Take this many features and skip the search.
    endpoint, seed
        As for `Method`.
    """

    searches_cut_off = False
    k_: int
    ks_: np.ndarray
    """The values of k searched, and in `mcc_` the pooled MCC that each reached."""
    mcc_: Floats
    features_: Chosen
    predictor_: Any
    """Predicts RECIST from `features_.matrix(cohort)`. Plain arrays for the named learners."""
    importances_: Floats

    def __init__(
        self,
        learner: str | BaseEstimator = "cart",
        *,
        features: Literal["genes", "genes+clinical", "clinical"] = "genes",
        clinical: str | Sequence[str] | None = None,
        obsm: str | Sequence[str] = (),
        folds: int | Literal["loo"] = 10,
        max_k: int | None = None,
        k: int | None = None,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.learner = learner
        self.features = features
        self.clinical = clinical
        self.obsm = obsm
        self.folds = folds
        self.max_k = max_k
        self.k = k

    def needs(self) -> Needs:
        self._check_parameters()
        return Needs(
            all_genes=self.features != "clinical",
            optional_fields=self._clinical_names(),
            obsm=_names(self.obsm),
            check=self._lacking,
        )

    def _clinical_names(self) -> tuple[str, ...]:
        if self.features == "genes":
            return ()
        return STANDARD_CLINICAL if self.clinical is None else _names(self.clinical)

    def _lacking_clinical(self, cohort: AnnData) -> str | None:
        wanted = self._clinical_names()
        absent = [n for n in wanted if n not in cohort.obs or cohort.obs[n].isna().all()]
        if absent and self.clinical is not None:
            return f"needs the columns {some(absent)}, which the cohort lacks"
        if absent and len(absent) == len(wanted):
            remedy = option("mapping", {"FIELD": "COLUMN"})
            return f"needs one of {some(wanted)} (import with {remedy})"
        return None

    def _lacking(self, cohort: AnnData) -> str | None:
        # Validation cohorts are checked too, and they may be small or have survival alone.
        known = outcome(cohort, "response").known.any()
        binary_only = known and np.isnan(numeric(cohort, "recist")).all()
        return _no_recist() if binary_only else self._lacking_clinical(cohort)

    def _check_parameters(self) -> None:
        make_learner(self.learner, self.seed)
        if self.endpoint != "response":
            raise InputError(f"OMC predicts RECIST, not '{self.endpoint}'. Use endpoint response.")
        if self.features not in FEATURE_SETS:
            raise InputError(f"Unknown features={self.features!r}. Choose {some(FEATURE_SETS)}.")
        if self.clinical is not None and (self.features == "genes" or not _names(self.clinical)):
            raise InputError(
                "`clinical=` must name columns, and goes with features='genes+clinical' or "
                "features='clinical'."
            )
        if outcomes := set(self._clinical_names()) & set(OUTCOME_FIELDS):
            raise InputError(f"An outcome is not a feature. Drop {some(sorted(outcomes))}.")
        if self.folds != "loo" and not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise InputError(f"folds={self.folds!r} is not usable. Give 2 or more folds, or 'loo'.")
        for name, value in (("k", self.k), ("max_k", self.max_k)):
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise InputError(f"{name}={value!r} is not usable. Give a whole number from 1.")

    def candidates(self, cohort: AnnData) -> Columns:
        """The features that compete in the ranking.

        Parameters
        ----------
        cohort
            The training patients.

        Returns
        -------
        Their `genes`, `fields` and `names`, in name order.
        """
        self._check_parameters()
        if reason := self._lacking_clinical(cohort):
            raise InputError(f"OMC cannot learn from cohort '{info(cohort).name}': it {reason}.")
        fields = [name for name in self._clinical_names() if name in cohort.obs]
        fields = list(compress(fields, varies(_clinical_matrix(cohort, fields))))
        return Columns([] if self.features == "clinical" else sorted(usable_genes(cohort)), fields)

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        graded = _with_recist(cohort)
        y, pool = numeric(graded, "recist"), self.candidates(graded)
        if graded.n_obs < cohort.n_obs:
            self.notes_.append("patients without four-level RECIST were left out of training")
        if ((y <= RESPONDER_UP_TO) != outcome(graded, "response").event).any():
            self.notes_.append("'responder' is not CR or PR in all patients; OMC learned RECIST")
        learner, x = make_learner(self.learner, self.seed), pool.matrix(graded)
        self.k_ = self._choose_k(learner, x, y, fold_groups(graded))
        self.features_ = self._choose_features(graded, pool, rank(x, y, self.k_).columns)
        if self.features_.names:
            x = self.features_.matrix(graded)
            self.predictor_ = learner.fit(x, y)
            from sklearn.tree import DecisionTreeRegressor  # Slow to load.

            if type(self.predictor_) is DecisionTreeRegressor:
                # The authors' learner. As plain arrays it has importances and exact SHAP values.
                self.predictor_ = TreeEnsemble.from_sklearn(self.predictor_)
            self.importances_ = _importances(self.predictor_, x, y)
        else:
            self.predictor_, self.importances_ = Linear(np.empty(0), float(y.mean())), np.empty(0)
            self.notes_.append(EMPTY_SELECTION)

    def _choose_k(self, learner: Learner, x: Floats, y: Floats, groups: np.ndarray) -> int:
        self.ks_, self.mcc_ = np.empty(0, dtype=int), np.empty(0)
        if self.k is not None and self.k > x.shape[1]:
            raise InputError(f"k={self.k}, but {x.shape[1]} features are usable. Lower it.")
        if self.k is not None or not x.shape[1]:
            return int(self.k or 0)
        n_folds = len(y) if self.folds == "loo" else self.folds
        folds = assign_folds(y <= RESPONDER_UP_TO, groups, n_folds, self.seed)
        ks = candidate_ks(len(x), x.shape[1], self.max_k)
        self.ks_ = np.array(ks)
        self.mcc_ = pooled_mcc(pooled_predictions(learner, x, y, folds, ks), y)
        if self.mcc_.max() <= 0:
            self.notes_.append("no k reached a positive MCC in the inner folds")
        return best_k(ks, self.mcc_)

    def _choose_features(self, cohort: AnnData, pool: Columns, ranked: np.ndarray) -> Chosen:
        """The ranked features, then the columns of the blocks."""
        blocks = {}
        for key in _names(self.obsm):
            frame = _block_frame(cohort, key)
            blocks[key] = sorted(frame.columns[varies(frame.to_numpy())])
        kept = np.sort(ranked)
        names, n_genes = pool.names, (kept < len(pool.genes)).sum()
        chosen = [names[position] for position in kept]
        columns = Columns(chosen[:n_genes], chosen[n_genes:], blocks)
        order = np.r_[kept.searchsorted(ranked), len(kept) : len(columns.names)].astype(np.intp)
        x = columns.matrix(cohort).take(order, axis=1)
        if np.isnan(x).any():
            self.notes_.append("missing values were replaced by the training mean")
        return Chosen(columns, order, np.nanmean(x, axis=0))

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        # A call is "above the threshold", and a prediction of exactly 2 must pass.
        return float(np.nextafter(-RESPONDER_UP_TO, -np.inf))

    def score_samples(self, cohort: AnnData) -> Floats:
        recist = np.ravel(self.predictor_.predict(self.features_.matrix(cohort))).astype(float)
        return np.where(self.features_.wholly_missing(cohort), np.nan, -recist)

    def view(self, cohort: AnnData) -> View:
        chosen = self.features_
        return View(chosen.names, chosen.with_gaps(cohort), self.predictor_, chosen.means, sign=-1)

    def importances(self) -> pd.Series:
        """The chosen features in rank order.

        Returns
        -------
        For trees, the share of explained variance; for linear models, the change in score per
        standard deviation; for other learners, the correlation with a better response.
        """
        return pd.Series(self.importances_, index=self.features_.names, dtype=float)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(sorted(set(given)))


def _importances(predictor: Any, x: Floats, y: Floats) -> Floats:
    if isinstance(predictor, TreeEnsemble):
        return predictor.importances(x.shape[1])
    if isinstance(predictor, Linear):
        return -predictor.weights * x.std(axis=0)
    ranking = rank(x, y, x.shape[1])
    return -ranking.correlations[ranking.columns.argsort()]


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
    graded = _with_recist(cohort)
    pool, y = method.candidates(graded), numeric(graded, "recist")
    if not pool.names:
        raise InputError(f"No feature varies in cohort '{info(cohort).name}'. Check its values.")
    x = pool.matrix(graded)
    searched = candidate_ks(len(x), x.shape[1], method.max_k)
    ks = range(method.k, method.k + 1) if method.k else searched
    if ks[-1] > x.shape[1]:
        raise InputError(f"k={method.k}, but {x.shape[1]} features are usable. Lower it.")
    n_folds = len(y) if method.folds == "loo" else method.folds
    folds = np.sort(np.arange(len(y)) % n_folds)
    ranking, learner = rank(x, y, ks[-1]), make_learner(method.learner, method.seed)
    predictions = pooled_predictions(learner, x, y, folds, ks, ranking)
    mcc, index = pooled_mcc(predictions, y), pd.Index(ks, name="k")
    k, names = best_k(ks, mcc), pool.names
    # The refit must keep every graded sample, whatever `responder` holds.
    graded = graded.copy()
    graded.obs["responder"] = y <= RESPONDER_UP_TO
    return PublishedSearch(
        k=k,
        features=[names[column] for column in ranking.columns[:k]],
        mcc=pd.Series(mcc, index=index, name="mcc"),
        predictions=pd.DataFrame(predictions, index=graded.obs_names, columns=index),
        model=clone(method).set_params(k=k).fit(graded),
    )


def _entry(learner: str, label: str, cost: Literal["seconds", "minutes", "hours"]) -> MethodSpec:
    return MethodSpec(
        name=f"omc-{learner}",
        estimator=OMC(learner),
        summary=f"{label} of RECIST on the k best genes, with k chosen by MCC",
        cost=cost,
        default=learner in ("cart", "rf"),
        reference="Piyawajanusorn et al. 2025, npj Precis Oncol 9:170",
    )


METHODS = [
    _entry("cart", "Regression tree", "seconds"),
    _entry("rf", "Random forest", "seconds"),
    _entry("xgb", "XGBoost regression", "hours"),
    _entry("lgbm", "LightGBM regression", "minutes"),
    _entry("knn", "Nearest-neighbour regression", "seconds"),
    _entry("lr", "Linear regression", "seconds"),
    _entry("svm-linear", "Linear support vector regression", "minutes"),
    _entry("svm-rbf", "RBF support vector regression", "minutes"),
]
