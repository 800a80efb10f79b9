"""A fitted method seen as a function of named features, which is how it scores and is explained."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from uc_bridge.cohort import Floats
from uc_bridge.models.state import Linear, TreeEnsemble


@dataclass(frozen=True)
class View:
    """What `Method.view` returns.

    Parameters
    ----------
    names
        The features.
    x
        Samples by features, NaN where a value is missing.
    predictor
        A function of such a matrix, or an object with `predict`. `Linear` and `TreeEnsemble` of
        `uc_bridge.models.state` are explained exactly.
    centre
        The average training patient, whose values also stand in for missing ones.
    sign
        -1 where the score is minus the prediction.
    log_odds
        True where the score is the logistic function of the prediction.
    shown
        The features' values, NaN where missing, if `x` holds something made from them.
    scores
        The method's scores, if they are not simply the predictor's.
    errors
        The standard error of each sample's log odds, if the method knows it. Otherwise a saved
        model goes by its held-out scores.
    """

    names: list[str]
    x: np.ndarray
    predictor: Any
    centre: Floats | None = None
    sign: float = 1.0
    log_odds: bool = False
    shown: Floats | None = None
    scores: Floats | None = None
    errors: Floats | None = None

    @property
    def is_exact(self) -> bool:
        """Whether its SHAP values need no sampling."""
        return isinstance(self.predictor, Linear | TreeEnsemble)

    @property
    def filled(self) -> np.ndarray:
        """`x` as the predictor takes it."""
        return self.x if self.centre is None else np.where(np.isnan(self.x), self.centre, self.x)

    def output(self, x: np.ndarray) -> Floats:
        """The score, or its log odds.

        Parameters
        ----------
        x
            Rows like those of `filled`.

        Returns
        -------
        A value per row.
        """
        if isinstance(self.predictor, TreeEnsemble):
            return self.sign * self.predictor.margin(x)
        return self.sign * np.ravel(getattr(self.predictor, "predict", self.predictor)(x))

    def score(self) -> Floats:
        """Score its samples.

        Returns
        -------
        A score for each, NaN where there is none.
        """
        if self.scores is not None:
            return self.scores
        output = self.output(self.filled)
        return expit(output) if self.log_odds else output

    def without(self, unscorable: ArrayLike) -> Self:
        """Withhold some scores.

        Parameters
        ----------
        unscorable
            For each sample, whether it lacks too much.

        Returns
        -------
        The view in which those samples have no score.
        """
        return replace(self, scores=np.where(unscorable, np.nan, self.score()))

    def gives(self, scores: Floats) -> bool:
        """Whether this view is true to a method.

        Parameters
        ----------
        scores
            The method's scores of the same samples.

        Returns
        -------
        True if the view gives back those that are not missing.
        """
        known = ~np.isnan(scores)
        # Boosting libraries add up in single precision.
        return np.allclose(self.score()[known], scores[known], 1e-5, 1e-6)
