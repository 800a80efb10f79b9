"""Ridge and lasso models: on all genes, on random genes, and on TMB and clinical fields."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge.r as r
from uc_bridge.categories import is_category
from uc_bridge.cohort import CLINICAL_FIELDS, ENDPOINTS, SURVIVAL_ENDPOINTS, numeric, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.models.base import Needs
from uc_bridge.models.features import (
    LINEAR_STATE,
    LinearMethod,
    Scaled,
    usable_genes,
    varying_fields,
)
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import stored
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.ridge import fit_ridge

# (smallest lambda as a share of the largest, number of lambdas). The low end of a path is slow and
# seldom wanted, so the next path is tried only when the best lambda is the last of the one before.
_PATHS = ((0.3, 25), (0.09, 49), (0.0081, 97))

_SELDOM_PUBLISHED = ("pdl1_tc", "stage", "sex", "age")

BASELINE = "tmb-clinical"
REDUCED_BASELINE: str = f"{BASELINE}-reduced"

_FIELDS = ("tmb", *CLINICAL_FIELDS)


@stored("lasso", LINEAR_STATE)
class Lasso(LinearMethod):
    """The lasso on all usable genes, at the lambda with the least deviance in inner folds.

    It runs glmnet. The path stops at 0.3 of the largest lambda, and is extended while the best
    lambda is its last.

    Parameters
    ----------
    endpoint, seed
        As for `Method`.
    """

    endpoints = ENDPOINTS

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        features = Scaled.learn(cohort, usable_genes(cohort))
        x = pd.DataFrame(features.matrix(cohort), columns=features.names, copy=False)
        y = outcome(cohort, self.endpoint)
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        for ratio, n_lambda in _PATHS:
            fit = r.glmnet(
                x, y.event, time=y.time, folds=folds, n_lambda=n_lambda, lambda_min_ratio=ratio
            )
            if fit.lambda_min != np.min(fit.lambdas):
                break
        self.penalty_ = fit.lambda_min
        weights = fit.coefficients.to_numpy(dtype=float)
        # At the top of the path glmnet can leave one weight of rounding size.
        self._keep(features, np.where(np.abs(weights) < 1e-12, 0.0, weights), fit.intercept)

    def needs(self) -> Needs:
        return Needs(all_genes=True, r_packages=("glmnet",))


METHODS = [
    MethodSpec(
        "lasso",
        Lasso(),
        "Lasso logistic regression on all genes, through glmnet",
        endpoints=("response",),
        reference="Friedman et al. 2010, J Stat Softw 33:1",
    ),
    MethodSpec(
        "lasso-cox",
        Lasso(endpoint="os"),
        "LASSO-Cox regression on all genes, through glmnet",
        endpoints=SURVIVAL_ENDPOINTS,
        reference="Simon et al. 2011, J Stat Softw 39:1",
    ),
]


@stored("ridge", LINEAR_STATE)
class Ridge(LinearMethod):
    """Ridge regression on all usable genes: logistic for response, and Cox for survival.

    Parameters
    ----------
    penalty
        glmnet's lambda. By default five inner folds choose it by deviance.
    endpoint, seed
        As for `Method`.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(80, 120)
    >>> ucb.models.Ridge().fit(cohort).importances().head()
    """

    endpoints = ENDPOINTS

    def __init__(
        self, penalty: float | None = None, *, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.penalty = penalty

    def _features(self, cohort: AnnData) -> Scaled:
        return Scaled.learn(cohort, usable_genes(cohort))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        features = self._features(cohort)
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        fit = fit_ridge(
            features.matrix(cohort),
            outcome(cohort, self.endpoint),
            penalty=self.penalty,
            folds=folds,
        )
        self.penalty_ = fit.penalty
        self._keep(features, fit.weights, fit.intercept)


@stored("random-genes", LINEAR_STATE)
class RandomGenes(Ridge):
    """Ridge regression on genes drawn afresh in every fit.

    Parameters
    ----------
    n_genes
        How many of the usable genes to draw.
    endpoint, seed
        As for `Method`.
    """

    def __init__(self, n_genes: int = 50, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.n_genes = n_genes

    def _features(self, cohort: AnnData) -> Scaled:
        usable = usable_genes(cohort)
        drawn = np.random.default_rng(self.seed).permutation(len(usable))[: self.n_genes]
        return Scaled.learn(cohort, [usable[at] for at in sorted(drawn)])

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> None:
        return None


@stored("clinical", LINEAR_STATE)
class Clinical(Ridge):
    """Ridge regression on clinical fields.

    Parameters
    ----------
    fields
        Columns of `obs`, each of which a cohort must have. Only where all the default ones are
        asked for may it lack `pdl1_tc`, `stage`, `sex` and `age`, which few trials publish.
    reduced
        Do without any field but `tmb`.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        fields: Sequence[str] = CLINICAL_FIELDS,
        *,
        reduced: bool = False,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.fields = fields
        self.reduced = reduced

    def _features(self, cohort: AnnData) -> Scaled:
        self._check_no_categories(cohort)
        present = varying_fields(cohort, self.fields)
        absent = ", ".join(name for name in self.fields if name not in present)
        without = f" (absent or constant: {absent})" if absent else ""
        self.notes_.append(f"uses {', '.join(present) or 'no field'}{without}")
        return Scaled.learn(cohort, fields=present)

    def _check_no_categories(self, cohort: AnnData) -> None:
        """Refuse a field of unordered categories, since each field gets only one weight."""
        for name in self.fields:
            if name in CLINICAL_FIELDS or name not in cohort.obs:
                continue
            if cohort.obs[name].nunique() > 2 and is_category(cohort, cohort.obs[name]):
                raise InputError(
                    f"'{name}' holds categories, and the clinical model takes numbers. Give it a "
                    "column of 0 and 1 for each category, as `pandas.get_dummies` makes them."
                )

    def needs(self) -> Needs:
        tmb = ("tmb",) if "tmb" in self.fields else ()
        return Needs(fields=tmb, optional_fields=tuple(self.fields), check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        if not hasattr(self, "features_"):
            self._check_no_categories(cohort)
        advice = f"import with {option('mapping', {'FIELD': 'COLUMN'})}"
        others = [name for name in self.fields if name != "tmb"] or self.fields
        if not varying_fields(cohort, others):
            return f"needs one of {', '.join(others)} ({advice})"
        spared = _SELDOM_PUBLISHED if set(CLINICAL_FIELDS) <= set(others) else ()
        required = [] if self.reduced else [name for name in others if name not in spared]
        if absent := [name for name in required if np.isnan(numeric(cohort, name)).all()]:
            return f"needs {some(absent)}, which the cohort lacks ({advice})"
        return None


METHODS += [
    MethodSpec("ridge", Ridge(), "Ridge logistic regression on all genes", endpoints=("response",)),
    MethodSpec("random-genes", RandomGenes(), "Control: ridge regression on 50 random genes"),
    MethodSpec(
        "clinical",
        Clinical(),
        "Ridge regression on PD-L1, ECOG and liver metastases, with any of stage, sex and age",
        fallback="clinical-reduced",
    ),
    MethodSpec(
        "clinical-reduced",
        Clinical(reduced=True),
        "Ridge regression on those of the clinical fields that the cohort has",
        default=False,
    ),
]


METHODS += [
    MethodSpec(
        BASELINE,
        Clinical(_FIELDS),
        "Ridge regression on TMB, PD-L1, ECOG and liver metastases, with any of stage, sex and age",
        fallback=REDUCED_BASELINE,
    ),
    MethodSpec(
        REDUCED_BASELINE,
        Clinical(_FIELDS, reduced=True),
        "Ridge regression on TMB and those of the clinical fields that the cohort has",
        default=False,
    ),
]
