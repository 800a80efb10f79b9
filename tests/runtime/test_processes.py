import importlib
import os
import sys

import uc_bridge as ucb
from uc_bridge.r import session
from uc_bridge.runtime import executor
from uc_bridge.runtime.executor import run_tasks

MODULE = """import os

def work(shared, task):
    return {!r}, os.getcwd(), os.environ["UC_BRIDGE_CACHE"]
"""


def test_workers_never_keep_what_the_user_has_changed(tmp_path, monkeypatch):
    file = tmp_path / "own_method.py"
    file.write_text(MODULE.format("old"))
    monkeypatch.syspath_prepend(tmp_path)
    own = importlib.import_module("own_method")
    monkeypatch.setitem(sys.modules, "own_method", own)

    def in_workers():
        return set(run_tasks(own.work, None, range(4), jobs=2))

    assert in_workers() == {own.work(None, 0)}
    file.write_text(MODULE.format("edited"))
    importlib.reload(own)
    assert in_workers() == {("edited", *own.work(None, 0)[1:])}
    monkeypatch.chdir(tmp_path)
    assert in_workers() == {own.work(None, 0)}
    monkeypatch.setenv("UC_BRIDGE_CACHE", str(tmp_path))
    assert in_workers() == {own.work(None, 0)}


def test_r_has_one_thread_here_as_in_a_worker(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    session.stop()
    assert ucb.r.call("Sys.getenv", "OPENBLAS_NUM_THREADS") == "1"


def test_the_seed_of_r_reaches_shuffles_in_workers():
    def seed_in_use(cohort):
        from uc_bridge.r.calls import current_seed

        return current_seed()

    with ucb.r.using(seed=7):
        seeds = ucb.shuffled_null(ucb.datasets.simulate(40, 30), seed_in_use, shuffles=2, jobs=2)
    assert seeds == [7, 7]


def square_and_process(offset, task):
    return task**2 + offset, os.getpid()


def test_brief_tasks_move_to_workers_only_when_that_pays(monkeypatch):
    monkeypatch.setattr(executor, "job_count", lambda jobs: jobs or 2)

    def run_here(**options):
        found = run_tasks(square_and_process, 1, range(6), brief=True, **options)
        assert [value for value, _ in found] == [1, 2, 5, 10, 17, 26]
        return [process == os.getpid() for _, process in found]

    assert all(run_here())
    assert not any(run_here(jobs=2))
    monkeypatch.setattr(executor, "_SECONDS_TO_JUDGE_PACE", 0)
    monkeypatch.setattr(executor, "_SECONDS_TO_START_WORKERS", 0)
    assert run_here() == [True, *[False] * 5]
