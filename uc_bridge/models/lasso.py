"""Lasso logistic and Cox regression through glmnet."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.cohort import ENDPOINTS, SURVIVAL_ENDPOINTS, outcome
from uc_bridge.models.features import Scaled, usable_genes
from uc_bridge.models.linear import LINEAR_STATE, LinearMethod
from uc_bridge.models.needs import Needs
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.storing import stored
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds

# (smallest lambda as a share of the largest, number of lambdas). The low end of a path is slow and
# seldom wanted, so the next path is tried only when the best lambda is the last of the one before.
_PATHS = ((0.3, 25), (0.09, 49), (0.0081, 97))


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
