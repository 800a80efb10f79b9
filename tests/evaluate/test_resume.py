import errno
import os
import random
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import uc_bridge as ucb
from tests.processes import is_gone, wait_until
from tests.rscript import library_with_matrix
from uc_bridge.evaluate import fitting
from uc_bridge.evaluate.fitting import FitTask, Split, fit_and_score, restrict
from uc_bridge.models import Method, MethodSpec, Needs
from uc_bridge.models.registry import registry
from uc_bridge.r import session
from uc_bridge.runtime.cache import cache_folder, cache_root

QUICK = {"repeats": 1, "folds": 3, "jobs": 1}


@pytest.fixture
def cohort():
    return ucb.datasets.simulate(90, 100, effect=2)


@pytest.fixture
def fitted(empty_cache, monkeypatch):
    """The names of the methods that were really fitted, once per fit."""
    names, real = [], fitting.fit_and_score

    def watched(cohorts, task):
        names.append(task.spec.name)
        return real(cohorts, task)

    monkeypatch.setattr(fitting, "fit_and_score", watched)
    return names


def assert_same(one, two):
    for table in ("metrics", "predictions", "features"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(two, table), check_exact=True)


def test_adding_a_method_fits_only_that_method(cohort, fitted, capsys):
    other = ucb.datasets.simulate(40, 100, seed=1)
    ucb.compare(cohort, ["ridge"], validate=other, **QUICK)
    resumed = ucb.compare(cohort, ["clinical", "ridge"], validate=other, **QUICK)
    assert fitted == ["ridge"] * 4 + ["clinical"] * 4
    assert capsys.readouterr().err == "4 of 8 fits come from the cache.\n"
    with ucb.running(cache=False):
        assert_same(resumed, ucb.compare(cohort, ["clinical", "ridge"], validate=other, **QUICK))
    assert len(fitted) == 16


@pytest.mark.parametrize(
    "change", ["value", "outcome", "field", "parameter", "seed", "version", "R"]
)
def test_a_stale_fit_is_never_used(cohort, fitted, monkeypatch, tmp_path, change):
    method, options = ucb.models.get("clinical" if change == "field" else "ridge"), dict(QUICK)
    if change == "parameter":
        method = LogisticRegression()
    ucb.compare(cohort, [method], **options)
    ucb.compare(cohort, [method], **options)
    assert len(fitted) == 3
    if change == "value":
        cohort.X[5, 7] += 1e-9
    elif change == "outcome":
        cohort.obs["os_months"] += 1
    elif change == "field":
        cohort.obs["age"] += 1
    elif change == "parameter":
        method.C = 2.0
    elif change == "seed":
        options["seed"] = 1
    elif change == "R":
        library_with_matrix("99.0", tmp_path / "library", monkeypatch)
    else:
        newer = fitting.software() | {"uc_bridge source": "edited"}
        monkeypatch.setattr(fitting, "software", lambda: newer)
    ucb.compare(cohort, [method], **options)
    assert len(fitted) == 6


def one_task(spec):
    return FitTask(spec, "own", "own", Split(np.arange(60), np.arange(60, 90)), "response", 1)


def test_refreshed_easier_data_changes_the_keys_of_easier_alone(cohort, empty_cache):
    tasks, keys = [one_task(registry()[name]) for name in ("easier", "ridge")], []
    for content in (b"old", b"new"):
        (cache_folder("easier") / "opt_models.rds").write_bytes(content)
        keys.append(fitting._keys({"own": cohort}, tasks, {}))
    assert [old == new for old, new in zip(*keys, strict=True)] == [False, True]


class Guessing(Method):
    def _fit(self, cohort, target):
        pass

    def score_samples(self, cohort):
        return np.array([random.random() for _ in range(cohort.n_obs)])


def test_pythons_own_generator_follows_the_seed(cohort):
    task, before = one_task(MethodSpec("guess", Guessing(), "", Needs())), random.getstate()
    first = fit_and_score({"own": cohort}, task).scores
    assert random.getstate() == before
    random.random()
    assert len(set(first)) == 30
    assert list(fit_and_score({"own": cohort}, task).scores) == list(first)


def test_a_sparse_block_reaches_a_fit(cohort):
    cohort.obsm["calls"] = sparse.csr_matrix(np.eye(90))
    part = restrict(cohort, np.array([4, 2]), [Needs(obsm=("calls",))], outcomes=False)
    assert list(part.obsm["calls"].toarray().argmax(axis=1)) == [4, 2]


def test_a_users_own_class_is_fitted_every_time(cohort, fitted):
    class Edited(LogisticRegression):
        pass

    for _ in range(2):
        ucb.compare(cohort, [Edited()], **QUICK)
    assert len(fitted) == 6


def test_deseq2_runs_once_for_the_same_counts(cohort, empty_cache, monkeypatch):
    options = {"design": "~ responder", "contrast": ("responder", True, False)}
    first = ucb.r.deseq2(cohort, **options, jobs=1)
    asked, real = [], session.exchange
    monkeypatch.setattr(session, "exchange", lambda *a: asked.append(a[1]) or real(*a))
    again = ucb.r.deseq2(cohort, **options, jobs=2)
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert "DESeq2" not in asked
    cohort.layers["counts"][0, 0] += 50
    assert not ucb.r.deseq2(cohort, **options, jobs=1).equals(first)


def test_a_full_disk_is_one_clear_error(cohort, empty_cache, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(ucb.UcBridgeError, match=r"No space left.*uc-bridge cache clear"):
        ucb.compare(cohort, ["ridge"], **QUICK)
    assert not [path for path in cache_root().rglob("*") if path.is_file()]


class Troubled(Method):
    """Makes an R call in the one fold that does not train on the first patient."""

    def __init__(self, call, *, endpoint="response", seed=0):
        super().__init__(endpoint=endpoint, seed=seed)
        self.call = call

    def _fit(self, cohort, target):
        if "SIM0-0001" not in cohort.obs_names:
            ucb.r.call(*self.call)

    def score_samples(self, cohort):
        return cohort.X[:, 0]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (("quit", "no", 3), r"R ended during quit \(status 3\)"),
        (("Sys.sleep", 600), "did not finish within 5 seconds"),
        (("system", "kill -SEGV $PPID"), "R ended during system"),
    ],
)
def test_trouble_in_r_fails_one_fit_and_so_its_method(cohort, call, reason):
    spec = MethodSpec("troubled", Troubled(call), "", Needs(all_genes=True))
    with ucb.running(r_timeout=5):
        result = ucb.compare(cohort, [spec, "tmb"], **QUICK)
    rows = result.headline.set_index("method")
    assert rows["status"].to_dict() == {"troubled": "failed", "tmb": "ok"}
    assert rows["note"].str.contains(f"1 of 3 fits failed: .*{reason}")["troubled"]
    assert pd.isna(rows.loc["troubled", "estimate"])


def test_an_interrupted_run_leaves_no_process_and_goes_on(cohort, fitted, tmp_path):
    path, scratch = tmp_path / "cohort.h5ad", tmp_path / "scratch"
    ucb.io.write_cohort(cohort, path)
    scratch.mkdir()
    command = [Path(sys.executable).with_name("uc-bridge"), "compare", path, "-o", tmp_path / "out"]
    command += ["--methods", "lasso", "--repeats", "5", "--jobs", "2"]

    def finished():
        return len(list(cache_root().glob("fits/[0-9a-f]*")))

    for how in (signal.SIGINT, signal.SIGKILL):
        enough = finished() + 3
        environment = os.environ | {"TMPDIR": str(scratch)}
        # A test run in a shell's background would hand on its deafness to Ctrl-C.
        listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        options = {"env": environment, "stderr": subprocess.PIPE, "preexec_fn": listen}
        with subprocess.Popen(command, **options) as run:
            wait_until(lambda enough=enough: finished() >= enough)
            family = psutil.Process(run.pid).children(recursive=True)
            assert any("worker.py" in " ".join(each.cmdline()) for each in family)
            run.send_signal(how)
            wait_until(lambda family=family: all(map(is_gone, family)), 20)
            assert b"Traceback" not in run.stderr.read()
        assert not list(scratch.glob("*uc-bridge-*"))
        assert not (tmp_path / "out").exists()
    done = finished()
    resumed = ucb.compare(path, "lasso", repeats=5, jobs=1)
    assert 0 < len(fitted) == 25 - done
    with ucb.running(cache=False):
        assert_same(resumed, ucb.compare(path, "lasso", repeats=5, jobs=1))
