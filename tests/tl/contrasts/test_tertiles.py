import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from uc_bridge import InputError
from uc_bridge.tl.differential_expression import tertile_contrast


def test_worked_example():
    by = pd.Series(np.arange(1.0, 16), index=[f"s{i}" for i in range(15)])
    expression = pd.DataFrame({"flat": 1.0, "up": by, "mixed": by % 2 + 1})
    table = tertile_contrast(expression, by[::-1])
    # Five against five without overlap: U is 25, its mean 12.5 and its variance 25 * 11 / 12.
    p = 2 * norm.sf(12 / np.sqrt(25 * 11 / 12))
    assert table.index.tolist() == ["up", "mixed", "flat"]
    found = table.loc["up", ["log2_fold_change", "statistic", "p_value", "p_adjusted"]]
    assert found.tolist() == pytest.approx([np.log2(13 / 3), norm.isf(p / 2), p, 2 * p])
    assert np.isnan(table.loc["flat", "p_value"])
    with pytest.raises(InputError, match="same sample IDs"):
        tertile_contrast(expression, by.reset_index(drop=True))
    with pytest.raises(InputError, match="unlogged"):
        tertile_contrast(expression - 2, by)
