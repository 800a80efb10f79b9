"""scikit-learn's own checks."""

import numpy as np

from uc_bridge import r


class UncensoredCox(r.GlmnetCox):
    """The checks give one column as `y`, which `GlmnetCox` refuses lest censoring be ignored."""

    def fit(self, X, y):
        return super().fit(X, self._outcome(y))

    def score(self, X, y):
        return super().score(X, self._outcome(y))

    def _outcome(self, y):
        return (
            y if y is None else np.c_[np.asarray(y, dtype=float) + 2, np.ones(len(np.asarray(y)))]
        )


ESTIMATORS = [
    r.GlmnetClassifier(folds=3),
    UncensoredCox(folds=3),
    r.PamClassifier(folds=3),
    r.SamSelector(k=2),
]
