from itertools import permutations

import numpy as np
import pytest
from scipy.stats import zscore

import uc_bridge as ucb
from uc_bridge.pp.scales import Platform, SharedGenes, standardise

NAMES = [f"G{number}" for number in range(100)]


def test_standardising_keeps_gaps_and_zeroes_constants():
    x = np.random.default_rng(0).normal(5, 2, (12, 3))
    x[0, 0], x[:, 2] = np.nan, 0.1
    np.testing.assert_allclose(standardise(x)[:, :2], zscore(x[:, :2], ddof=1, nan_policy="omit"))
    assert not standardise(x)[:, 2].any()


def test_what_is_and_is_not_another_platform():
    rng = np.random.default_rng(0)
    levels = rng.uniform(2, 12, 100)
    first, second = (rng.normal(levels, 1, (size, 100)) for size in (80, 12))
    platform, failed = Platform.of(first, NAMES, "log2"), second.copy()
    failed[0] = 0
    assert not platform.differs(second)
    assert not platform.differs(failed)
    assert platform.differs(second + np.resize([-1.5, 1.5], 100))
    assert platform.differs(levels + (second - levels) * 0.3)
    assert not platform.differs(second * 2 + 3, in_order=True)
    assert platform.differs(second + np.resize([-3, 3], 100), in_order=True)


@pytest.fixture(scope="module")
def studies(shared):
    files = ("imvigor210/panel_log2tpm", "gide2019/log2tpm", "hugo2016/log2tpm")
    return [ucb.io.read_cohort(shared / f"data/{f}.tsv.gz", unit="log2-tpm") for f in files]


def test_real_studies_in_one_unit_are_other_platforms(studies):
    for pair in permutations(studies, 2):
        assert "another platform" in SharedGenes.of(pair).difference()


@pytest.mark.parametrize("size", [3, 10, 139])
def test_parts_of_one_real_study_are_one_platform(studies, size):
    rng, trial = np.random.default_rng(0), studies[0]
    for _ in range(20):
        rows = rng.permutation(trial.n_obs)
        assert SharedGenes.of([trial[rows[size:]], trial[rows[:size]]]).difference() is None
