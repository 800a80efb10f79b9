import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.runtime import executor


@pytest.fixture(autouse=True)
def _all_are_large(monkeypatch):
    monkeypatch.setattr(executor, "_PAGED_BYTES", 1)


def is_mapped(matrix):
    return isinstance(matrix.base, np.memmap)


def test_the_matrices_keep_their_values_and_can_be_written():
    cohort = ucb.datasets.simulate(20, 50)
    cohort.X = np.asfortranarray(cohort.X)
    before = cohort.copy()
    executor.page_out(cohort)
    for layer in (None, "counts", "tpm"):
        pd.testing.assert_frame_equal(cohort.to_df(layer), before.to_df(layer), check_exact=True)
    assert all(map(is_mapped, (cohort.X, cohort.layers["counts"])))
    cohort.X[0, 0] = -1
    assert cohort.X[0, 0] == -1


def test_compare_pages_out_a_cohort_that_it_read_and_never_the_callers(tmp_path):
    cohort = ucb.datasets.simulate(60, 50)
    ucb.io.write_cohort(cohort, tmp_path / "c.h5ad")
    own = ucb.compare(cohort, "ridge", repeats=1, jobs=2)
    read = ucb.compare(tmp_path / "c.h5ad", "ridge", repeats=1, jobs=1, output=tmp_path / "out")
    assert is_mapped(read.cohort.X)
    assert not is_mapped(cohort.X)
    pd.testing.assert_frame_equal(read.metrics, own.metrics)
    np.testing.assert_array_equal(ucb.io.load_cohort(tmp_path / "out/cohort.h5ad").X, cohort.X)
