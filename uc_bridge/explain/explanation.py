"""SHAP values as a result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some

OTHER = "other features"
MISSING = "missing values"
POOLS = [OTHER, MISSING]
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, repr=False)
class Explanation:
    """SHAP values: a sample's `base_value` plus its row of `values` is its `output`."""

    values: pd.DataFrame
    """Samples by features, the most important first. A positive value raises the score.
    A value that a sample lacks has 0: whatever its stand-in does is under `missing values`."""
    features: pd.DataFrame
    """The same cells as the model saw them, NaN where missing."""
    base_value: float
    output: pd.Series
    scale: str
    """What `output` is: the `score`, or its `log odds`."""
    algorithm: str
    """`linear` and `tree` are exact; `sampled` is an estimate."""
    interactions: Floats | None = None
    """Samples by features by features. Main effects are on the diagonal; rows sum to `values`."""

    def __repr__(self) -> str:
        samples, features = self.values.shape
        return f"<{self.algorithm} SHAP values of the {self.scale}: {samples} x {features}>"

    def importance(self) -> pd.Series:
        """How much each feature moves the scores.

        Returns
        -------
        By feature, the mean absolute value. `missing values` is no feature, and is left out.
        """
        return (
            self.values.drop(columns=MISSING, errors="ignore").abs().mean().rename("mean_abs_shap")
        )

    def largest(self, count: int = 5) -> pd.Series:
        """The features that move each sample's score most, as `predict` names them.

        Parameters
        ----------
        count
            How many to name.

        Returns
        -------
        By sample, text such as `CXCL9 +0.41; TGFB1 -0.2`.
        """
        values = self.values.drop(columns=MISSING, errors="ignore").sort_index(axis=1)
        names, effects = values.columns.tolist(), values.to_numpy()
        orders = np.argsort(-np.abs(effects).round(12), axis=1, kind="stable")[:, :count]
        texts = [
            "; ".join(f"{names[at]} {row[at]:+.3g}" for at in order if abs(row[at]) > _NEGLIGIBLE)
            for row, order in zip(effects, orders, strict=True)
        ]
        return pd.Series(texts, values.index, dtype=object)

    def interaction(self, first: str, second: str) -> pd.Series:
        """What two features add together beyond their main effects.

        Parameters
        ----------
        first, second
            Columns of `values`.

        Returns
        -------
        A value per sample.
        """
        if absent := [name for name in (first, second) if name not in self.values]:
            raise InputError(
                f"No SHAP values for {some(absent)}. Choose among {some(self.values.columns)}, "
                f"or raise {option('max_features')}."
            )
        row, column = self.values.columns.get_indexer([first, second])
        halves = 1 if first == second else 2
        return pd.Series(halves * self._pairs()[:, row, column], index=self.values.index)

    def strongest_interactions(self) -> pd.DataFrame:
        """Rank the pairs of features.

        Returns
        -------
        A row per pair, the strongest first: `first`, `second` and `mean_abs_interaction`.
        """
        names = self.values.columns
        rows, columns = np.triu_indices(len(names.drop(POOLS, errors="ignore")), k=1)
        strength = 2 * np.abs(self._pairs()).mean(axis=0)[rows, columns]
        table = pd.DataFrame({"first": names[rows], "second": names[columns]})
        return table.assign(mean_abs_interaction=strength).sort_values(
            "mean_abs_interaction", ascending=False, kind="stable", ignore_index=True
        )

    def _pairs(self) -> Floats:
        if self.interactions is None:
            raise InputError(
                f"This has no interaction values. Explain with {option('interactions', True)}."
            )
        return self.interactions
