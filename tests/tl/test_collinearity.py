import numpy as np
import pandas as pd
import pytest

from uc_bridge import InputError
from uc_bridge.tl.group_tests import variance_inflation


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(10 + rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)), columns=[*"abcd"])


def test_equals_the_diagonal_of_the_inverse_correlation(table):
    table.iloc[0, 1] = np.nan
    expected = np.diag(np.linalg.inv(table.dropna().corr()))
    np.testing.assert_allclose(variance_inflation(table), expected)


def test_only_the_dependent_columns_are_infinite(table):
    factors = variance_inflation(table.assign(e=table["a"] - table["b"]))
    assert factors.index[np.isinf(factors)].tolist() == ["a", "b", "e"]


@pytest.mark.parametrize(("value", "cause"), [(1, "constant"), ("x", "numbers"), (np.nan, "rows")])
def test_refusals(table, value, cause):
    with pytest.raises(InputError, match=cause):
        variance_inflation(table.assign(e=value))
