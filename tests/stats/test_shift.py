import numpy as np
import pandas as pd

from tests.rscript import rscript
from uc_bridge.models.logitda_fitting import ks_p_values


def test_p_values_equal_those_of_r_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(80, 6)), rng.normal(size=(23, 6)) + np.linspace(0, 1.5, 6)
    first[:, :2], second[:, :2] = first[:, :2].round(), second[:, :2].round()
    first[:7, 3] = second[:3, 4] = np.nan
    code = "list(p = unname(mapply(function(a, b) ks.test(a, b, exact = FALSE)$p.value, x, y)))"
    expected = rscript(code, x=pd.DataFrame(first), y=pd.DataFrame(second))["p"]
    # R stops its series early.
    np.testing.assert_allclose(ks_p_values(first, second), expected.iloc[:, 0], atol=5e-5)


def test_equal_samples_give_one_and_an_empty_one_nothing():
    first = np.c_[np.arange(10.0), np.arange(10.0)]
    second = np.c_[np.arange(10.0), np.full(10, np.nan)]
    np.testing.assert_array_equal(ks_p_values(first, second), [1, np.nan])
