"""Optimal model complexity (OMC): regress RECIST on the k best features, with k chosen by MCC."""

from collections.abc import Sequence
from itertools import compress
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor

from uc_bridge.cohort import OUTCOME_FIELDS, Floats, fold_groups, info, numeric, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.models.base import EMPTY_SELECTION, Method
from uc_bridge.models.features import usable_genes
from uc_bridge.models.needs import Needs
from uc_bridge.models.omc import inputs, search
from uc_bridge.models.omc.inputs import Chosen, Columns
from uc_bridge.models.omc.learners import Learner, make_learner
from uc_bridge.models.omc.search import RESPONDER_UP_TO
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.stats.folds import assign_folds

FEATURE_SETS = ("genes", "genes+clinical", "clinical")
STANDARD_CLINICAL = ("ecog", "pdl1_ic", "sex", "tmb", "tnb")
"""Those of the paper's eight clinical features that are standard fields of a cohort."""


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
        return inputs.no_recist() if binary_only else self._lacking_clinical(cohort)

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
        fields = list(compress(fields, inputs.varies(inputs.clinical_matrix(cohort, fields))))
        return Columns([] if self.features == "clinical" else sorted(usable_genes(cohort)), fields)

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        graded = inputs.with_recist(cohort)
        y, pool = numeric(graded, "recist"), self.candidates(graded)
        if graded.n_obs < cohort.n_obs:
            self.notes_.append("patients without four-level RECIST were left out of training")
        if ((y <= RESPONDER_UP_TO) != outcome(graded, "response").event).any():
            self.notes_.append("'responder' is not CR or PR in all patients; OMC learned RECIST")
        learner, x = make_learner(self.learner, self.seed), pool.matrix(graded)
        self.k_ = self._choose_k(learner, x, y, fold_groups(graded))
        self.features_ = self._choose_features(graded, pool, search.rank(x, y, self.k_).columns)
        if self.features_.names:
            x = self.features_.matrix(graded)
            self.predictor_ = learner.fit(x, y)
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
        ks = search.candidate_ks(len(x), x.shape[1], self.max_k)
        self.ks_ = np.array(ks)
        self.mcc_ = search.pooled_mcc(search.pooled_predictions(learner, x, y, folds, ks), y)
        if self.mcc_.max() <= 0:
            self.notes_.append("no k reached a positive MCC in the inner folds")
        return search.best_k(ks, self.mcc_)

    def _choose_features(self, cohort: AnnData, pool: Columns, ranked: np.ndarray) -> Chosen:
        """The ranked features, then the columns of the blocks."""
        blocks = {}
        for key in _names(self.obsm):
            frame = inputs.block_frame(cohort, key)
            blocks[key] = sorted(frame.columns[inputs.varies(frame.to_numpy())])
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
    ranking = search.rank(x, y, x.shape[1])
    return -ranking.correlations[ranking.columns.argsort()]
