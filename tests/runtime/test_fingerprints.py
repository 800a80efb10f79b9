from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest, chi2, f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from uc_bridge.evaluate.added_value import Baseline
from uc_bridge.models.registry import registry
from uc_bridge.runtime.fingerprints import Opaque, fingerprint


class Own(LogisticRegression):
    pass


def different_things():
    long = np.zeros(5000)
    return [
        *(None, 0, 0.0, False, "0", b"0", [], (), {}, ["ab"], ["a", "b"], [["a"], "b"], {"a": "b"}),
        *(long, np.where(np.arange(5000) == 2500, 1e-300, long), long.reshape(2, -1)),
        *(pd.Series([1.0], ["a"]), pd.Series([1.0], ["b"]), pd.DataFrame({"x": [1.0]}, ["a"])),
        *(pd.Series([True, None], dtype="boolean"), pd.Series([True, False], dtype="boolean")),
        *(KFold(3), KFold(4), np.log1p, np.log2, partial(chi2, 1), partial(chi2, 2)),
        *(LogisticRegression().fit, LogisticRegression().score, LogisticRegression(C=2).fit),
        make_pipeline(SelectKBest(f_classif), LogisticRegression()),
        make_pipeline(SelectKBest(chi2), LogisticRegression()),
        make_pipeline(SelectKBest(chi2), LogisticRegression(C=2)),
    ]


def test_content_alone_decides():
    first, second = ([fingerprint(thing) for thing in different_things()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


@pytest.mark.parametrize(
    "thing",
    [
        Own(),
        Own().fit,
        partial(different_things),
        SelectKBest(lambda x, y: x),
        object(),
        different_things,
    ],
)
def test_code_without_a_version_has_no_fingerprint(thing):
    with pytest.raises(Opaque):
        fingerprint(thing)


def test_every_built_in_method_has_one():
    assert all(fingerprint(spec.estimator) for spec in registry().values())


def test_so_has_each_on_top_of_a_baseline():
    for spec in registry().values():
        assert fingerprint(Baseline(("tmb",)).spec("baseline", spec).estimator)


def test_a_parameter_that_names_a_file_has_none():
    with pytest.raises(Opaque):
        fingerprint(make_pipeline(LogisticRegression(solver=__file__)))
