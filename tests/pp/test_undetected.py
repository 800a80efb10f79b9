import numpy as np
import pandas as pd

from tests.planted_subtypes import cohort_of
from uc_bridge.pp.quantiles import mask_undetected

X = pd.DataFrame(
    {"three": [0] * 3 + [2] * 7, "four": [0] * 3 + [np.nan] + [2] * 6, "none": [1] * 10},
    index=list("abcdefghij"),
)


def test_zeros_go_missing_and_a_gene_goes_above_thirty_percent():
    cohort = cohort_of(X, scale="log2-tpm")
    assert mask_undetected(cohort).to_df().isna().sum().to_dict() == {"three": 3, "none": 0}
    assert cohort.X[0, 0] == 0


def test_zero_is_a_value_on_an_array():
    np.testing.assert_array_equal(mask_undetected(cohort_of(X)).X, X)
