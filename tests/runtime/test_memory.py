import os
import resource
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import uc_bridge as ucb
from uc_bridge.errors import OUT_OF_MEMORY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS binds on Linux only")


@pytest.mark.parametrize("megabytes", [240, 420])
def test_a_command_under_a_low_limit_ends_with_a_message(cli, tmp_path, megabytes):
    ucb.io.write_cohort(ucb.datasets.simulate(40, 30), tmp_path / "c.h5ad")
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (megabytes << 20,) * 2)
    options = {"env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}, "timeout": 120}
    run = cli("compare", tmp_path / "c.h5ad", "-o", tmp_path / "out", preexec_fn=limit, **options)
    assert run.returncode == 1
    assert run.stderr.endswith(f"Error: {OUT_OF_MEMORY}\n")
    assert "Traceback" not in run.stderr


class Greedy(BaseEstimator):
    def fit(self, x, y):
        np.empty(1 << 60, dtype=np.uint8)  # More than there are addresses, so none is taken.


def test_a_fit_that_runs_out_says_so_and_the_others_go_on():
    result = ucb.compare(ucb.datasets.simulate(40, 30), [Greedy(), "tmb"], repeats=1, jobs=1)
    assert result.headline["status"].tolist() == ["failed", "ok"]
    assert result.headline["note"].iloc[0] == f"5 of 5 fits failed: {OUT_OF_MEMORY}"
