import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from uc_bridge import r


def worker_id():
    return r.call("Sys.getpid")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


@pytest.fixture
def fresh_worker():
    r.stop()
    yield
    r.stop()


def test_r_stays_out_of_this_process(fresh_worker, tmp_path, monkeypatch):
    (tmp_path / "profile").write_text("options(digits = 3)\n")
    (tmp_path / "environ").write_text("FROM_RENVIRON=1\n")
    monkeypatch.setenv("R_PROFILE_USER", str(tmp_path / "profile"))
    monkeypatch.setenv("R_ENVIRON_USER", str(tmp_path / "environ"))
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    environment = dict(os.environ)
    assert worker_id() == worker_id() != os.getpid()
    assert dict(os.environ) == environment
    assert "rpy2" not in sys.modules
    assert r.call("getOption", "digits") == 7
    assert r.call("Sys.getenv", "FROM_RENVIRON") == ""
    assert r.call("Sys.getenv", "OPENBLAS_NUM_THREADS") == "1"
    assert r.call("l10n_info")["UTF-8"] is True


def test_quitting_fails_one_call():
    with pytest.raises(r.RError, match=r"R ended during quit \(status 0\)"):
        r.call("quit", "no")
    assert r.call("sum", 1, 2) == 3


def test_a_crash_fails_one_call():
    with pytest.raises(r.RError, match="signal 9"):
        r.call("tools::pskill", worker_id(), int(signal.SIGKILL))
    assert r.call("sum", 1, 2) == 3


def test_a_time_out_stops_r_and_leaves_no_files():
    pid, scratch = worker_id(), Path(r.call("tempdir"))
    with pytest.raises(r.RError, match=r"within 0\.2 seconds"), r.using(timeout=0.2):
        r.call("Sys.sleep", 600)
    assert is_gone(pid)
    assert not scratch.exists()
    with r.using(timeout=30):
        assert r.call("sum", 1, 2) == 3


def test_a_time_out_covers_sending_to_an_r_that_does_not_read():
    pid = worker_id()
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(r.RError, match=r"within 0\.2 seconds"), r.using(timeout=0.2):
        r.call("length", bytes(50_000_000))
    assert is_gone(pid)


def test_ctrl_c_interrupts_and_the_next_reply_is_its_own():
    pid = worker_id()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            r.call("Sys.sleep", 600)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert is_gone(pid)
    assert r.call("sum", 1, 2) == 3


def test_threads_get_their_own_replies_and_seeds():
    def draw(seed):
        with r.using(seed=seed):
            return r.call("runif", 1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(40))) == list(map(draw, range(40)))


def test_a_fork_starts_its_own_r_and_spares_its_parents():
    pid = worker_id()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        childs = pool.apply(r.call, ("Sys.getpid",))
    assert childs != pid == worker_id()
    assert eventually(lambda: is_gone(childs))


def test_a_busy_r_and_its_forks_die_with_their_parent(tmp_path):
    (tmp_path / "busy.R").write_text(
        """spin <- function() {
          child <- parallel::mcparallel(Sys.sleep(600))
          writeLines(c(Sys.getpid(), child$pid, tempdir()), "draft")
          file.rename("draft", "started")
          repeat NULL
        }"""
    )
    program = "from uc_bridge import r; r.source('busy.R').spin()"
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent:
        started = eventually((tmp_path / "started").exists)
        parent.kill()
    assert started
    worker, fork, scratch = (tmp_path / "started").read_text().splitlines()
    assert eventually(lambda: is_gone(worker) and is_gone(fork))
    assert not Path(scratch).exists()
