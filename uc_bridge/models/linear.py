"""What all methods with a linear predictor share: state, scores and importances."""

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.models.base import EMPTY_SELECTION, Method
from uc_bridge.models.features import Scaled
from uc_bridge.models.state import Linear
from uc_bridge.models.view import View

LINEAR_STATE = "features_ weights_ intercept_"


class LinearMethod(Method):
    """Logistic regression for response, Cox regression for survival, on z-scored features."""

    searches_cut_off = False
    gives_probability = True

    features_: Scaled
    weights_: Floats
    intercept_: float

    def _keep(self, features: Scaled, weights: Floats, intercept: float = 0.0) -> None:
        """Store the fit, without the features that got no weight."""
        used = weights != 0
        self.features_, self.weights_ = features.only(used), weights[used]
        self.intercept_ = float(intercept)
        if not used.any():
            self.notes_.append(EMPTY_SELECTION)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return super()._threshold(cohort, scores) if self.weights_.size else float(scores[0])

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self.features_.names, dtype=float)

    def view(self, cohort: AnnData) -> View:
        linear = Linear(self.weights_, self.intercept_)
        return self.features_.view(cohort, linear, log_odds=self.endpoint == "response")
