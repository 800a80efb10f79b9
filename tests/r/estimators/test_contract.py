"""scikit-learn's own checks. None is expected to fail, given the inputs explained here."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

from uc_bridge import r


class UncensoredCox(r.GlmnetCox):
    """The checks give one column as `y`, which `GlmnetCox` refuses lest censoring be ignored."""

    def fit(self, X, y):
        return super().fit(X, self._outcome(y))

    def score(self, X, y):
        return super().score(X, self._outcome(y))

    def _outcome(self, y):
        if y is None:
            return None
        time = np.asarray(y, dtype=float) + 2
        return np.c_[time, np.ones(len(time))]


def as_counts(X):
    """The checks give small fractions, which would be refused as log values."""
    return np.rint(1 + 50 * X.astype(float) ** 2).astype(X.dtype)


def as_logs(X):
    """Three checks give values near 100, which would be refused as not logged."""
    return X - X.min()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("empty_cache")  # The checks fit the same data many times.
@pytest.mark.parametrize(
    ("estimator", "convert"),
    [
        (r.GlmnetClassifier(folds=3), None),
        (UncensoredCox(folds=3), None),
        (r.PamClassifier(folds=3), None),
        (r.SamSelector(k=2), as_logs),
        (r.Deseq2Selector(k=2), as_counts),
        (r.VstTransformer(), as_counts),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_the_checks_pass(estimator, convert, monkeypatch):
    suited = estimator_checks._enforce_estimator_tags_X

    def converted(*arguments, **options):
        found = suited(*arguments, **options)
        return tuple(map(convert, found)) if isinstance(found, tuple) else convert(found)

    if convert:
        monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", converted)
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    failed = {x["check_name"]: repr(x["exception"]) for x in results if x["status"] == "failed"}
    assert not failed, "\n".join(map(str, failed.items()))
    assert sum(x["status"] == "passed" for x in results) > 40
    estimator_checks.check_dataframe_column_names_consistency("estimator", estimator)
