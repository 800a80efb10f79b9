"""A real scheduler and two workers on loopback, each with a folder and a cache of its own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from distributed import Client

import uc_bridge as ucb
from tests.processes import is_gone, wait_until
from tests.rscript import library_with_matrix
from uc_bridge.runtime import cache
from uc_bridge.runtime.executor import run_tasks
from uc_bridge.runtime.fingerprints import python_software

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:

        def start(*arguments):
            folder = tmp_path_factory.mktemp("node")
            own = os.environ | {"TMPDIR": str(folder), "UC_BRIDGE_CACHE": str(folder)}
            process = subprocess.Popen([DASK, *arguments, *LOOPBACK], cwd=folder, env=own)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        record = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", record)
        wait_until(lambda: record.exists() and record.read_text().endswith("}"))
        address = json.loads(record.read_text())["address"]
        workers = [start("worker", address, "--nthreads", "2", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=90)
        yield SimpleNamespace(address=address, client=client, workers=workers)


def test_each_worker_gets_the_data_once_and_runs_one_task_on_one_thread(cluster):
    def describe(shared, task):
        import time

        import threadpoolctl

        shared.setdefault("copy", os.urandom(8))
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        start = time.monotonic()
        time.sleep(0.1)
        r = ucb.r.call("Sys.getpid")
        return task, os.getpid(), shared["copy"], r, threads, start, time.monotonic()

    with ucb.running(scheduler=cluster.client):
        rows = run_tasks(describe, {"cohort": ucb.datasets.simulate(20, 50)}, range(30))
    seen = pd.DataFrame(rows, columns=["task", "pid", "copy", "r", "threads", "start", "end"])
    assert seen["task"].tolist() == list(range(30))
    assert set(seen["pid"]) == {worker.pid for worker in cluster.workers}
    assert (seen.groupby("pid")[["copy", "r"]].nunique() == 1).all(axis=None)
    assert set(seen["threads"]) == {1}
    for _, own in seen.sort_values("start").groupby("pid"):
        assert (own["start"].to_numpy()[1:] >= own["end"].to_numpy()[:-1]).all()


@pytest.mark.parametrize(
    "work",
    [
        lambda cohort: ucb.compare(cohort, "ridge", repeats=1),
        lambda cohort: ucb.shuffled_null(cohort, len, shuffles=2),
    ],
)
def test_workers_with_other_r_packages_are_refused(cluster, monkeypatch, tmp_path, work):
    library_with_matrix("0.1", tmp_path, monkeypatch)
    with (
        pytest.raises(ucb.UcBridgeError, match=r"Matrix \S+ there, 0\.1 here"),
        ucb.running(scheduler=cluster.client),
    ):
        work(ucb.datasets.simulate(60, 50))


def test_any_task_is_refused_by_workers_with_other_python_software(cluster, monkeypatch):
    monkeypatch.setitem(python_software(), "numpy", "0.1")
    with (
        pytest.raises(ucb.UcBridgeError, match=r"numpy \S+ there, 0\.1 here"),
        ucb.running(scheduler=cluster.client),
    ):
        run_tasks(max, 0, [1])


def test_the_numbers_are_those_of_a_local_run_though_a_worker_is_killed(
    cluster, empty_cache, monkeypatch
):
    cohort, methods = ucb.datasets.simulate(90, 100, effect=2), ["lasso", "random-genes", "tmb"]
    victim = psutil.Process(cluster.workers[0].pid)
    saved, real, family = [], cache.save, []

    def save_then_kill(*entry):
        real(*entry)
        saved.append(entry)
        if len(saved) == 4:
            family.extend([victim, *victim.children(recursive=True)])
            victim.kill()

    monkeypatch.setattr(cache, "save", save_then_kill)
    with ucb.running(scheduler=cluster.address):
        remote = ucb.compare(cohort, methods, repeats=3)
    assert family
    wait_until(lambda: all(map(is_gone, family)))
    with ucb.running(cache=False):
        local = ucb.compare(cohort, methods, repeats=3, jobs=1)
    pd.testing.assert_frame_equal(remote.predictions, local.predictions, check_exact=True)
    pd.testing.assert_frame_equal(remote.metrics, local.metrics, check_exact=True)


def test_a_wrong_address_is_one_clear_error():
    with (
        pytest.raises(ucb.UcBridgeError, match="Cannot reach a dask scheduler at no-scheme://"),
        ucb.running(scheduler="no-scheme://127.0.0.1:1"),
    ):
        run_tasks(max, 0, [1])
