"""A fitted method seen as a function of named features, which is how it is explained."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from uc_bridge.cohort import Floats
from uc_bridge.models.state import TreeEnsemble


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
    """

    names: list[str]
    x: np.ndarray
    predictor: Any
    centre: Floats | None = None
    sign: float = 1.0
    log_odds: bool = False
    shown: Floats | None = None

    @classmethod
    def of_z_scores(cls, names: list[str], z: Floats, predictor: Any, log_odds: bool) -> Self:
        """The view of features that are centred on the training patients.

        Parameters
        ----------
        names, z, predictor, log_odds
            As for the class, with `z` as `x`.

        Returns
        -------
        The view, whose centre is 0.
        """
        return cls(names, z, predictor, np.zeros(len(names)), log_odds=log_odds)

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

    def gives(self, scores: Floats) -> bool:
        """Whether this view is true to a method.

        Parameters
        ----------
        scores
            The method's scores of the same samples.

        Returns
        -------
        True if the view gives them back.
        """
        output = self.output(self.filled)
        # Boosting libraries add up in single precision.
        return np.allclose(expit(output) if self.log_odds else output, scores, 1e-5, 1e-6)
